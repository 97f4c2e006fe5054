//! Buffers in the shared heap.

use std::fmt;
use std::marker::PhantomData;
use std::ops::{Deref, DerefMut};

use bytemuck::Pod;
use sendi_btl::heap::{ALIGNMENT, Block};

use crate::{Error, Result};

/// A boxed slice in the library's shared heap (`MPI_Alloc_mem`).
///
/// Large messages from or into it move by a plain copy on one host, and its pages stay registered for RDMA.
/// Making one costs more than making a `Vec`, so keep it for many messages.
///
/// ```
/// # let world = sendi::init()?;
/// let mut field = sendi::Shared::<f64>::zeroed(1 << 20)?;
/// field[7] = 1.0;
/// let sending = world.isend(field, world.rank(), 0)?;
/// assert_eq!(world.recv::<f64>(world.rank(), 0)?.0[7], 1.0);
/// let field = sending.wait()?;
/// # world.finalize()?; Ok::<(), sendi::Error>(())
/// ```
pub struct Shared<T> {
    block: Block,
    len: usize,
    element: PhantomData<T>,
}

impl<T: Pod> Shared<T> {
    /// `len` elements whose bytes are all zero.
    pub fn zeroed(len: usize) -> Result<Self> {
        const { assert!(align_of::<T>() <= ALIGNMENT, "the shared heap aligns to 64 bytes at most") };
        let bytes = len.saturating_mul(size_of::<T>());
        let block = Block::new(bytes).map_err(|cause| Error::Memory(cause.to_string()))?;
        // SAFETY: the block has that many bytes. They may be an earlier block's, which must not be sent on.
        unsafe { block.start().write_bytes(0, bytes) };
        Ok(Self { block, len, element: PhantomData })
    }
}

impl<T: Pod> Deref for Shared<T> {
    type Target = [T];

    #[inline]
    fn deref(&self) -> &[T] {
        // SAFETY: the block is ours, is aligned, and holds `len` initialised elements of plain data.
        unsafe { std::slice::from_raw_parts(self.block.start().as_ptr().cast(), self.len) }
    }
}

impl<T: Pod> DerefMut for Shared<T> {
    #[inline]
    fn deref_mut(&mut self) -> &mut [T] {
        // SAFETY: as in `deref`, and `self` is borrowed exclusively.
        unsafe { std::slice::from_raw_parts_mut(self.block.start().as_ptr().cast(), self.len) }
    }
}

impl<T: Pod + fmt::Debug> fmt::Debug for Shared<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.deref().fmt(f)
    }
}
