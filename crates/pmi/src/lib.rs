//! PMI-1, the line protocol by which the ranks of a job find each other.
//!
//! `sendi run`, Slurm's `srun --mpi=pmi2` and Hydra's `mpiexec` all serve it on the socket that `PMI_FD`
//! names, so one [`Client`] works under each. [`wire`] holds the format for both ends.

mod abort;
mod client;
mod connection;
mod environment;
pub mod mapping;
#[allow(unsafe_code)]
mod sys;
pub mod wire;

pub use abort::{Aborter, exit_status};
pub use client::Client;

/// Why a rank could not talk to its launcher.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The process was started by a launcher that does not serve PMI-1.
    #[error("this program was started by {launcher}, which it cannot join: {remedy}")]
    Foreign {
        /// Who started it.
        launcher: &'static str,
        /// What to do instead.
        remedy: &'static str,
    },
    /// A `PMI_` variable is missing or wrong.
    #[error(
        "{name} {problem}: start the program with `sendi run` and let any wrapper keep its descriptors \
         open, or unset the PMI_ variables to run it alone"
    )]
    Variable {
        /// The variable.
        name: &'static str,
        /// What is wrong with it.
        problem: String,
    },
    /// The launcher has gone.
    #[error("lost the connection to the launcher: {0}")]
    Lost(#[from] std::io::Error),
    /// The launcher's answer makes no sense.
    #[error("the launcher does not follow PMI-1: {0}")]
    Protocol(#[from] wire::Malformed),
    /// No rank put this key before the last barrier.
    #[error("the launcher has no value for the key {0:?}")]
    Missing(String),
    /// The key cannot be carried by the protocol.
    #[error("{0:?} cannot be a PMI key: use up to 48 letters, digits or characters of `-_./:`")]
    Key(String),
}
