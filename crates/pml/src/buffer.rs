//! The memory that a message leaves from or lands in. All of the PML's `unsafe` is here.

use std::alloc;
use std::num::NonZero;
use std::ptr::NonNull;
use std::sync::Arc;

use bytemuck::Pod;
use sendi_btl::Region;
use sendi_layout::Layout;

/// The caller's memory for one send or receive, addressed by offset in the message.
///
/// It has only two fields, so that calls pass it in registers.
#[derive(Debug)]
pub struct Buffer {
    /// The bytes; or a boxed [`Strided`]; or, for one that is still to be allocated, the alignment wanted.
    start: NonNull<u8>,
    /// The length, or [`STRIDED`], or [`UNALLOCATED`]. So one comparison says that a payload simply fits.
    len: isize,
}

const STRIDED: isize = -1;
const UNALLOCATED: isize = -2;

#[derive(Clone)]
struct Strided {
    base: *mut u8,
    len: usize,
    layout: Arc<Layout>,
}

impl Drop for Buffer {
    #[inline(always)]
    fn drop(&mut self) {
        #[cold]
        #[inline(never)]
        fn release(_: Box<Strided>) {}
        if self.len == STRIDED {
            // SAFETY: `boxed` made it, and this buffer alone has it.
            release(unsafe { Box::from_raw(self.start.cast().as_ptr()) });
        }
    }
}

impl Clone for Buffer {
    #[inline]
    fn clone(&self) -> Self {
        self.as_strided().map_or_else(|| Self { ..*self }, |strided| Self::boxed(strided.clone()))
    }
}

// SAFETY: the constructors' callers promise that the memory is valid, whichever thread makes progress.
unsafe impl Send for Buffer {}

impl Buffer {
    /// No bytes.
    #[inline]
    pub const fn empty() -> Self {
        Self { start: NonNull::dangling(), len: 0 }
    }

    /// `len` bytes in one piece. `start` may be null if there are none.
    ///
    /// # Safety
    /// Until the request is complete, the bytes must stay readable and unchanged for a send, and writable
    /// and otherwise untouched for a receive.
    #[inline(always)]
    pub unsafe fn contiguous(start: *mut u8, len: usize) -> Self {
        // SAFETY: no object is longer.
        unsafe { std::hint::assert_unchecked(len <= isize::MAX as usize) };
        Self { start: NonNull::new(start).unwrap_or(NonNull::dangling()), len: len as isize }
    }

    /// `packed_len` bytes, placed around `base` as `layout` says.
    ///
    /// # Safety
    /// As for [`contiguous`](Self::contiguous), of the bytes that the layout names.
    pub unsafe fn strided(base: *mut u8, packed_len: usize, layout: Arc<Layout>) -> Self {
        match layout.dense_offset() {
            // SAFETY: these are the same bytes.
            Some(offset) => unsafe { Self::contiguous(base.wrapping_offset(offset), packed_len) },
            None if packed_len == 0 => Self::empty(),
            None => Self::boxed(Strided { base, len: packed_len, layout }),
        }
    }

    fn boxed(strided: Strided) -> Self {
        Self { start: NonNull::from(Box::leak(Box::new(strided))).cast(), len: STRIDED }
    }

    /// Stands for the bytes of a receive that allocates them once it has matched. It holds none.
    pub(crate) fn unallocated(align: usize) -> Self {
        let align = NonZero::new(align.next_power_of_two()).expect("a power of two");
        Self { start: NonNull::without_provenance(align), len: UNALLOCATED }
    }

    /// The alignment that [`unallocated`](Self::unallocated) was given.
    #[inline]
    pub(crate) fn wanted_alignment(&self) -> Option<usize> {
        (self.len == UNALLOCATED).then(|| self.start.addr().get())
    }

    #[inline(always)]
    fn as_strided(&self) -> Option<&Strided> {
        // SAFETY: `boxed` made it, and it lives until this buffer is dropped.
        (self.len == STRIDED).then(|| unsafe { self.start.cast().as_ref() })
    }

    /// The length in bytes, packed.
    #[inline(always)]
    pub fn len(&self) -> usize {
        usize::try_from(self.len).unwrap_or_else(|_| self.as_strided().map_or(0, |strided| strided.len))
    }

    /// Whether it has no bytes.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The bytes of a send, if they lie in one piece.
    #[inline(always)]
    pub(crate) fn bytes(&self) -> Option<&[u8]> {
        let len = usize::try_from(self.len).ok()?;
        // SAFETY: readable and unchanged by the constructor's promise.
        Some(unsafe { std::slice::from_raw_parts(self.start.as_ptr(), len) })
    }

    /// Where `payload` goes in a receive, if it fits and in one piece.
    #[inline(always)]
    pub(crate) fn room_for(&mut self, payload: &[u8]) -> Option<&mut [u8]> {
        // SAFETY: in bounds, and ours to write by the constructor's promise.
        (payload.len() as isize <= self.len)
            .then(|| unsafe { std::slice::from_raw_parts_mut(self.start.as_ptr(), payload.len()) })
    }

    /// The memory itself, if it lies in one piece. Its request must outlast every transfer and key.
    pub(crate) fn region(&self) -> Option<Region> {
        let len = usize::try_from(self.len).ok()?;
        // SAFETY: `rendezvous` completes a request only after its transfers are done and its keys concealed.
        Some(unsafe { Region::new(self.start.as_ptr(), len) })
    }

    /// Copies the message's bytes from `offset` on into `room`.
    #[inline]
    pub(crate) fn read(&self, offset: usize, room: &mut [u8]) {
        assert!(offset + room.len() <= self.len());
        match self.as_strided() {
            None => sendi_copy::slice(&self.bytes().unwrap_or_default()[offset..][..room.len()], room),
            // SAFETY: in bounds by the assertion, and readable by the constructor's promise.
            Some(Strided { base, layout, .. }) => unsafe { layout.pack(*base, offset, room) },
        }
    }

    /// Stores `bytes` at `offset` in the message, dropping whatever lies past the buffer's end.
    #[inline]
    pub(crate) fn write(&mut self, offset: usize, bytes: &[u8]) {
        self.write_by(offset, bytes, sendi_copy::slice);
    }

    /// The same, by `copy` if the buffer is in one piece.
    #[inline(always)]
    pub(crate) fn write_by(&mut self, offset: usize, bytes: &[u8], copy: impl FnOnce(&[u8], &mut [u8])) {
        let Some(room) = self.len().checked_sub(offset) else { return };
        let bytes = &bytes[..bytes.len().min(room)];
        // SAFETY: clipped to the buffer, which is ours to write by the constructor's promise.
        unsafe {
            match self.as_strided() {
                None => {
                    copy(bytes, std::slice::from_raw_parts_mut(self.start.as_ptr().add(offset), bytes.len()))
                }
                Some(Strided { base, layout, .. }) => layout.unpack(*base, offset, bytes),
            }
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
