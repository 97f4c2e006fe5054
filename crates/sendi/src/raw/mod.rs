//! The untyped layer under both the Rust API and the C library. It is not a stable interface.
//!
//! A point-to-point call is an envelope from [`Comm::to`] or [`Comm::from`], handed to [`runtime`].

#[allow(unsafe_code)]
mod board;
#[allow(unsafe_code)]
mod brief;
#[allow(unsafe_code)]
pub mod collective;
mod comm;
mod context;
mod create;
mod group;
mod reuse;
#[allow(unsafe_code)]
mod shelf;
#[allow(unsafe_code)]
mod stage;
mod wait;

pub use comm::Comm;
pub use group::{Group, Likeness};
pub use sendi_runtime as runtime;
pub use wait::{run, sendrecv, test, wait_all};

use crate::Result;
pub use crate::btls::built_in;

/// The job, once the library has started.
pub fn job() -> Result<&'static sendi_btl::Job> {
    sendi_runtime::with(|_| ())?;
    Ok(sendi_runtime::job().expect("the library is running"))
}
