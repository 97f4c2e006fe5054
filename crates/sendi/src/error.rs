//! What can go wrong in a call.

/// The result of every call that can fail.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// A call that was refused, or a message that did not fit its receive.
///
/// The job can go on after any of them. The death of a rank or of a link is not here: it ends the job.
#[derive(thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// Start-up failed, or the library was used before `init` or after `finalize`.
    #[error(transparent)]
    Runtime(#[from] sendi_runtime::Error),
    /// A rank that the communicator or group does not have.
    #[error("rank {rank} is out of range: there are {size} ranks, numbered from 0")]
    Rank {
        /// The rank given.
        rank: usize,
        /// The number of ranks.
        size: usize,
    },
    /// A negative tag.
    #[error("tag {0} is out of range: use 0 to {max}", max = i32::MAX)]
    Tag(i32),
    /// A message longer than its receive buffer. The buffer holds the start of it, and the rest is gone.
    #[error(
        "the message from world rank {world_rank} with tag {tag} has {bytes} bytes, but the buffer holds \
         {capacity}: use a larger buffer, or `recv`, which takes any length"
    )]
    Truncated {
        /// The sender's rank in the whole job.
        world_rank: usize,
        /// The message's tag.
        tag: i32,
        /// The message's length.
        bytes: usize,
        /// The buffer's length in bytes.
        capacity: usize,
    },
    /// A message that ends in the middle of an element.
    #[error(
        "a message of {bytes} bytes is no whole number of {element}-byte elements: receive it as the \
         type that was sent"
    )]
    PartialElement {
        /// The message's length.
        bytes: usize,
        /// The size of an element.
        element: usize,
    },
    /// A value that `serde` could not write, or a message that is not a value of the type asked for.
    #[error("{0}")]
    Value(String),
    /// A rank listed twice, or a group that does not suit the communicator.
    #[error("{0}")]
    Group(String),
    /// A call that this kind of communicator does not have.
    #[error("{0}")]
    Communicator(&'static str),
    /// Any other bad argument.
    #[error("{0}")]
    Argument(String),
    /// Bad arguments to a collective, or ranks that disagree about a length.
    #[error(transparent)]
    Collective(#[from] sendi_collective::Error),
    /// There is no memory for a buffer.
    #[error("{0}")]
    Memory(String),
    /// The program's own error, on its way out of a scope.
    #[error(transparent)]
    Other(#[from] Box<dyn std::error::Error + Send + Sync>),
}

/// The message, since this is what `unwrap` and a `main` that returns the error print.
impl std::fmt::Debug for Error {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        std::fmt::Display::fmt(self, f)
    }
}
