//! The untyped layer under both the Rust API and the C library. It is not a stable interface.
//!
//! A point-to-point call is an envelope from [`Comm::to`] or [`Comm::from`], handed to [`runtime`].

#[allow(unsafe_code)]
pub mod collective;
mod comm;
mod context;
mod create;
mod group;
mod request;
#[allow(unsafe_code)]
mod stage;

pub use comm::Comm;
pub use group::{Group, Likeness};
pub use request::{NOTHING, Persistent, Request, run, sendrecv, test, wait_all};
pub use sendi_btl::heap;
pub use sendi_layout as layout;
pub use sendi_runtime as runtime;

use crate::Result;
pub use crate::btls::built_in;

/// The job, once the library has started.
pub fn job() -> Result<&'static sendi_btl::Job> {
    sendi_runtime::with(|_| ())?;
    Ok(sendi_runtime::job().expect("the library is running"))
}
