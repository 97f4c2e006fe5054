//! What holds for a job on one host.

mod attach;
mod footprint;
mod manners;
mod scale;
mod seccomp;
