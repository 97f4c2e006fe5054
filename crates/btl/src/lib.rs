//! The byte transfer layer (BTL): what a transport must do to carry sendi's messages.
//!
//! A transport moves *fragments*, each one header word and a body, to an [`Endpoint`]. It knows nothing
//! of tags, communicators or matching. Implement [`Btl`], describe it with a [`Component`], and check it
//! with the `conformance` suite.

mod component;
#[cfg(feature = "conformance")]
pub mod conformance;
mod fragment;
#[allow(unsafe_code)]
pub mod heap;
mod link;
#[allow(unsafe_code)]
mod region;
pub mod settings;
mod transport;

pub use component::{Component, Directory, Job, ServiceBell, Setup};
pub use fragment::{Body, Refused};
pub use link::{Endpoint, LatencyClass, Link};
pub use region::{Access, Key, Region, Transfer};
pub use sendi_copy::slice as copy;
pub use transport::{Armed, Btl, Flow, Sink};

/// A process's number in the whole job.
pub type Rank = u32;

/// Why a transport cannot start or go on. The text names the cause and the remedy.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    /// The transport cannot run on this host. Unless the user asked for it by name, the job does without.
    #[error("{0}")]
    Unusable(String),
    /// A peer died or can no longer be reached.
    #[error("lost rank {peer}: {cause}")]
    PeerLost {
        /// The rank that is gone.
        peer: Rank,
        /// How it was noticed.
        cause: String,
    },
    /// Anything else that ends the job.
    #[error("{0}")]
    Failed(String),
}

impl Error {
    /// The failure of a system call made in order to `action`, with the remedy where a limit is the cause.
    pub fn os(action: impl std::fmt::Display, cause: impl Into<std::io::Error>) -> Self {
        use nix::errno::Errno;
        let cause = cause.into();
        let remedy = match cause.raw_os_error().map(Errno::from_raw) {
            Some(Errno::EMFILE) => "; too few file descriptors: raise the limit with `ulimit -n`",
            Some(Errno::ENOMEM | Errno::ENOSPC) => {
                "; raise the memory limit or `ulimit -v`, or run fewer ranks on this host"
            }
            Some(Errno::EFBIG) => "; raise the file size limit with `ulimit -f`",
            _ => "",
        };
        Self::Failed(format!("cannot {action}: {cause}{remedy}"))
    }
}
