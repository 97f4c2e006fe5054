//! `sendi run`, with real processes.

mod bench;
mod endings;
mod hosts;
mod mpirun;
mod options;
mod programs;
mod streams;
mod support;
