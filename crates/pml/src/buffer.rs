//! The memory that a message leaves from or lands in. All of the PML's `unsafe` is here.

use std::alloc;
use std::mem::ManuallyDrop;
use std::ptr::NonNull;
use std::sync::Arc;

use bytemuck::Pod;
use sendi_btl::Region;
use sendi_layout::Layout;

/// The caller's memory for one send or receive, addressed by offset in the message.
#[derive(Debug, Clone)]
pub struct Buffer {
    start: *mut u8,
    len: usize,
    layout: ManuallyDrop<Option<Arc<Layout>>>,
}

impl Drop for Buffer {
    /// The derived drop would take the buffer's address, which keeps it out of registers on the fast paths.
    #[inline(always)]
    fn drop(&mut self) {
        #[cold]
        #[inline(never)]
        fn release(_: Arc<Layout>) {}
        if let Some(layout) = self.layout.take() {
            release(layout);
        }
    }
}

// SAFETY: the constructors' callers promise that the memory is valid, whichever thread makes progress.
unsafe impl Send for Buffer {}

impl Buffer {
    /// No bytes.
    #[inline]
    pub const fn empty() -> Self {
        Self { start: NonNull::dangling().as_ptr(), len: 0, layout: ManuallyDrop::new(None) }
    }

    /// `len` bytes in one piece. `start` may be null if there are none.
    ///
    /// # Safety
    /// Until the request is complete, the bytes must stay readable and unchanged for a send, and writable
    /// and otherwise untouched for a receive.
    #[inline]
    pub unsafe fn contiguous(start: *mut u8, len: usize) -> Self {
        Self {
            start: if len == 0 { NonNull::dangling().as_ptr() } else { start },
            len,
            layout: ManuallyDrop::new(None),
        }
    }

    /// `packed_len` bytes, placed around `base` as `layout` says.
    ///
    /// # Safety
    /// As for [`contiguous`](Self::contiguous), of the bytes that the layout names.
    #[inline]
    pub unsafe fn strided(base: *mut u8, packed_len: usize, layout: Arc<Layout>) -> Self {
        match layout.dense_offset() {
            // SAFETY: these are the same bytes.
            Some(offset) => unsafe { Self::contiguous(base.wrapping_offset(offset), packed_len) },
            None if packed_len == 0 => Self::empty(),
            None => Self { start: base, len: packed_len, layout: ManuallyDrop::new(Some(layout)) },
        }
    }

    /// The length in bytes, packed.
    #[inline]
    pub fn len(&self) -> usize {
        self.len
    }

    /// Whether it has no bytes.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// The same buffer in a new place. A fast path passes this to a slow one, so that its own stays in registers.
    #[inline(always)]
    pub(crate) fn moved(mut self) -> Self {
        Self { start: self.start, len: self.len, layout: ManuallyDrop::new(self.layout.take()) }
    }

    /// Lets go of the layout, once the request is over.
    #[inline]
    pub(crate) fn release(&mut self) {
        if self.layout.is_some() {
            *self = Self::empty();
        }
    }

    /// The bytes of a send, if they lie in one piece.
    #[inline]
    pub(crate) fn bytes(&self) -> Option<&[u8]> {
        // SAFETY: readable and unchanged by the constructor's promise, and never null.
        self.layout.is_none().then(|| unsafe { std::slice::from_raw_parts(self.start, self.len) })
    }

    /// The memory itself, if it lies in one piece. Its request must outlast every transfer and key.
    pub(crate) fn region(&self) -> Option<Region> {
        // SAFETY: `rendezvous` completes a request only after its transfers are done and its keys concealed.
        self.layout.is_none().then(|| unsafe { Region::new(self.start, self.len) })
    }

    /// Copies the message's bytes from `offset` on into `room`.
    #[inline]
    pub(crate) fn read(&self, offset: usize, room: &mut [u8]) {
        assert!(offset + room.len() <= self.len);
        match &*self.layout {
            // SAFETY: in bounds by the assertion, and readable by the constructor's promise.
            None => room
                .copy_from_slice(unsafe { std::slice::from_raw_parts(self.start.add(offset), room.len()) }),
            // SAFETY: as above.
            Some(layout) => unsafe { layout.pack(self.start, offset, room) },
        }
    }

    /// Stores `bytes` at `offset` in the message, dropping whatever lies past the buffer's end.
    #[inline(always)]
    pub(crate) fn write(&mut self, offset: usize, bytes: &[u8]) {
        let Some(room) = self.len.checked_sub(offset) else { return };
        let bytes = &bytes[..bytes.len().min(room)];
        match &*self.layout {
            None => {
                // SAFETY: clipped to the buffer, which is ours to write by the constructor's promise.
                let room = unsafe { std::slice::from_raw_parts_mut(self.start.add(offset), bytes.len()) };
                sendi_btl::copy(bytes, room);
            }
            // SAFETY: as above.
            Some(layout) => unsafe { layout.unpack(self.start, offset, bytes) },
        }
    }
}

/// The bytes of a message that was received with no buffer.
#[derive(Debug)]
pub struct Allocation {
    start: NonNull<u8>,
    shape: alloc::Layout,
}

// SAFETY: it owns its bytes as a `Box<[u8]>` does.
unsafe impl Send for Allocation {}
// SAFETY: as above.
unsafe impl Sync for Allocation {}

impl Allocation {
    /// `len` zeroed bytes, or `None` if memory is short. `align` is a power of two.
    pub(crate) fn new(len: usize, align: usize) -> Option<Self> {
        let shape = alloc::Layout::from_size_align(len, align).ok()?;
        let start = if len == 0 {
            std::ptr::without_provenance_mut(align)
        } else {
            // SAFETY: the size is not zero.
            unsafe { alloc::alloc_zeroed(shape) }
        };
        Some(Self { start: NonNull::new(start)?, shape })
    }

    /// A buffer over the bytes, for the request that holds this allocation until it is complete.
    pub(crate) fn buffer(&mut self) -> Buffer {
        // SAFETY: the request hands the allocation out only once it is complete.
        unsafe { Buffer::contiguous(self.start.as_ptr(), self.shape.size()) }
    }

    /// The same bytes as elements, with no copy if they were received with `T`'s alignment.
    /// Fails if they are no whole number of elements.
    pub fn into_vec<T: Pod>(self) -> Result<Vec<T>, Self> {
        if self.is_empty() {
            return Ok(Vec::new());
        }
        if !self.len().is_multiple_of(size_of::<T>()) {
            return Err(self);
        }
        if self.shape.align() != align_of::<T>() {
            return Ok(bytemuck::pod_collect_to_vec(&self));
        }
        let (start, count) = (self.start.as_ptr().cast(), self.len() / size_of::<T>());
        std::mem::forget(self);
        // SAFETY: the global allocator gave exactly the layout of `count` elements, and any bytes are a `T`.
        Ok(unsafe { Vec::from_raw_parts(start, count, count) })
    }
}

impl std::ops::Deref for Allocation {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        // SAFETY: owned and initialised.
        unsafe { std::slice::from_raw_parts(self.start.as_ptr(), self.shape.size()) }
    }
}

impl Drop for Allocation {
    fn drop(&mut self) {
        if !self.is_empty() {
            // SAFETY: allocated in `new` with this layout.
            unsafe { alloc::dealloc(self.start.as_ptr(), self.shape) }
        }
    }
}
