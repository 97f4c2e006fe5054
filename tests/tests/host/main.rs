//! What holds for a job on one host.

mod attach;
mod footprint;
mod lending;
mod manners;
mod scale;
mod seccomp;
