//! One process's messaging engine: the PML behind a lock, started through PMI, with ways to wait for it.
//!
//! The Rust and C libraries are both written on this. A failure of a transport ends the job, so the only
//! errors that callers see are those of start-up, and use before it or after [`finalize`].

mod diagnosis;
mod directory;
mod engine;
mod future;
mod lifecycle;
mod linger;
#[allow(unsafe_code)]
mod lock;
mod pace;
mod placement;
mod selection;
mod service;
mod sleep;
mod task;
mod wait;

use std::panic::Location;

pub use diagnosis::name_context;
pub use engine::{quickly, with};
pub use future::{Patience, poll_request};
pub use lifecycle::{Phase, ThreadLevel, abort, app_number, finalize, init, job, phase, thread_level};
pub use linger::{core, linger};
pub use selection::{BTL, IMMEDIATE, settings};
pub use sendi_btl::{Component, Job, Rank};
pub use sendi_diagnose::list_ranks;
pub use sendi_pml::*;
pub use task::{Task, completion, spawn};
pub use wait::{
    finish_recv, finish_send, make_progress, progress, recv, send, start_recv, wait_until,
    wait_until_deadline,
};

/// Why the engine cannot be used.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    /// [`init`] has not succeeded yet.
    #[error("sendi is not initialised: initialise it before any other call")]
    NotInitialised,
    /// [`finalize`] has been called.
    #[error("sendi has been finalized: make every call before finalizing")]
    Finalized,
    /// [`init`] was called before.
    #[error("sendi was initialised before: a process does that once")]
    AlreadyInitialised,
    /// Start-up or shutdown failed. The text names the cause and the remedy.
    #[error("{0}")]
    Failed(Box<String>),
}

impl Error {
    fn failed(cause: impl ToString) -> Self {
        Self::Failed(Box::new(cause.to_string()))
    }
}

/// The user's call on whose behalf a thread waits.
#[derive(Debug, Clone, Copy)]
pub struct Call {
    /// Its name, such as `recv` or `MPI_Recv`.
    pub name: &'static str,
    /// Where a Rust program made it.
    pub location: Option<&'static Location<'static>>,
}

impl Call {
    /// A call made where the caller's own caller stands, if that is `#[track_caller]` too.
    #[inline]
    #[track_caller]
    pub const fn here(name: &'static str) -> Self {
        Self { name, location: Some(Location::caller()) }
    }
}
