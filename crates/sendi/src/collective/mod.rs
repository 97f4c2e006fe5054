//! Collective operations on typed buffers (MPI 5.0, chapter 6).

#[allow(unsafe_code)]
mod blocking;
pub mod op;
#[allow(unsafe_code)]
mod owned;
#[allow(unsafe_code)]
mod plan;

pub use owned::OwnedCollective;
