//! Whom a message goes to, and which messages a receive accepts.

use sendi_runtime::Mode;

/// In place of a source or a tag: accepts them all.
///
/// ```
/// use sendi::Any;
/// # let world = sendi::init()?;
/// world.send(&1.5, world.rank(), 7)?;
/// let (_, status) = world.recv::<f64>(Any, Any)?;
/// assert_eq!((status.source, status.tag), (world.rank(), 7));
/// # world.finalize()?; Ok::<(), sendi::Error>(())
/// ```
#[derive(Debug, Clone, Copy)]
pub struct Any;

/// In place of a destination: the send completes only once this rank has a receive that matches it.
///
/// ```
/// use sendi::{Request, Synchronous};
/// # let world = sendi::init()?;
/// let sending = world.isend(vec![1u8], Synchronous(world.rank()), 0)?;
/// assert!(!sending.test()?);
/// world.recv::<u8>(world.rank(), 0)?;
/// sending.wait()?;
/// # world.finalize()?; Ok::<(), sendi::Error>(())
/// ```
#[derive(Debug, Clone, Copy)]
pub struct Synchronous(pub usize);

/// Where a send goes: made from a rank, or from [`Synchronous`].
#[derive(Debug, Clone, Copy)]
pub struct Destination {
    pub(crate) rank: usize,
    pub(crate) mode: Mode,
}

/// The senders that a receive accepts: made from a rank, or from [`Any`].
#[derive(Debug, Clone, Copy)]
pub struct Source(pub(crate) Option<usize>);

/// The tags that a receive accepts: made from an `i32` that is not negative, or from [`Any`].
#[derive(Debug, Clone, Copy)]
pub struct Tag(pub(crate) Option<i32>);

impl From<usize> for Destination {
    #[inline]
    fn from(rank: usize) -> Self {
        Self { rank, mode: Mode::Standard }
    }
}

impl From<Synchronous> for Destination {
    #[inline]
    fn from(Synchronous(rank): Synchronous) -> Self {
        Self { rank, mode: Mode::Synchronous }
    }
}

impl From<usize> for Source {
    #[inline]
    fn from(rank: usize) -> Self {
        Self(Some(rank))
    }
}

impl From<Any> for Source {
    #[inline]
    fn from(Any: Any) -> Self {
        Self(None)
    }
}

impl From<i32> for Tag {
    #[inline]
    fn from(tag: i32) -> Self {
        Self(Some(tag))
    }
}

impl From<Any> for Tag {
    #[inline]
    fn from(Any: Any) -> Self {
        Self(None)
    }
}
