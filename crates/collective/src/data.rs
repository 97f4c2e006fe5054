//! The memory that a collective reads and writes.

use std::ops::Range;
use std::sync::Arc;
use std::{ptr, slice};

use bytemuck::Pod;
use sendi_layout::Layout;

use crate::scratch::Scratch;

/// An address whose owner has promised, to a constructor of [`Data`], that any thread may use it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct Address(*mut u8);

// SAFETY: see the type.
unsafe impl Send for Address {}
// SAFETY: see the type.
unsafe impl Sync for Address {}

/// A buffer, contiguous or not.
#[derive(Clone, Debug)]
pub struct Data {
    base: Address,
    len: usize,
    layout: Option<Arc<Layout>>,
}

impl Data {
    /// No bytes.
    pub const EMPTY: Self = Self { base: Address(ptr::dangling_mut()), len: 0, layout: None };

    /// `len` adjacent bytes.
    ///
    /// # Safety
    /// From the start of each collective that is given this value to its end, which must be reached, the
    /// bytes are valid and nothing else writes them. If it writes them, nothing else reads them either.
    #[inline]
    pub unsafe fn bytes(base: *const u8, len: usize) -> Self {
        Self { base: Address(base.cast_mut()), len, layout: None }
    }

    /// `count` elements of `layout`.
    ///
    /// # Safety
    /// As for [`bytes`](Self::bytes), for the bytes of the elements.
    #[inline]
    pub unsafe fn new(base: *const u8, count: usize, layout: &Arc<Layout>) -> Self {
        let (base, len) = (base.cast_mut(), count * layout.size());
        match layout.run_offset(count).or((len == 0).then_some(0)) {
            Some(offset) => Self { base: Address(base.wrapping_offset(offset)), len, layout: None },
            None => Self { base: Address(base), len, layout: Some(layout.clone()) },
        }
    }

    #[inline]
    pub(crate) fn len(&self) -> usize {
        self.len
    }

    #[inline]
    pub(crate) fn view(&self) -> View<'_> {
        View { base: self.base, len: self.len, layout: self.layout.as_ref() }
    }
}

/// A buffer with one part for each rank.
#[derive(Clone, Debug)]
pub struct Parts(pub(crate) Split);

#[derive(Clone, Debug)]
pub(crate) enum Split {
    Even { first: Data, stride: isize },
    Uneven(Vec<Data>),
}

impl Parts {
    /// Even parts of no bytes.
    pub const EMPTY: Self = Self(Split::Even { first: Data::EMPTY, stride: 0 });

    /// `first`, and others like it every `stride` bytes: for MPI, its count times its extent.
    ///
    /// # Safety
    /// As for [`Data::bytes`], for as many parts as there are ranks.
    #[inline]
    pub unsafe fn even(first: Data, stride: isize) -> Self {
        Self(Split::Even { first, stride })
    }

    /// Any parts, as in MPI's `v` and `w` forms.
    pub fn uneven(parts: Vec<Data>) -> Self {
        Self(Split::Uneven(parts))
    }

    /// The number of uneven parts.
    #[inline]
    pub(crate) fn count(&self) -> Option<usize> {
        match &self.0 {
            Split::Even { .. } => None,
            Split::Uneven(parts) => Some(parts.len()),
        }
    }

    #[inline]
    pub(crate) fn is_even(&self) -> bool {
        self.count().is_none()
    }

    #[inline]
    pub(crate) fn part(&self, rank: usize) -> View<'_> {
        match &self.0 {
            Split::Even { first, stride } => {
                let base = Address(first.base.0.wrapping_offset(stride.wrapping_mul(rank as isize)));
                View { base, ..first.view() }
            }
            Split::Uneven(parts) => parts[rank].view(),
        }
    }

    /// The first `ranks` parts as one run, if that is what they are.
    pub(crate) fn as_run(&self, ranks: usize) -> Option<View<'_>> {
        match &self.0 {
            Split::Even { first, stride } if first.layout.is_none() && *stride == first.len as isize => {
                Some(View { len: first.len * ranks, ..first.view() })
            }
            _ => None,
        }
    }
}

/// The bytes of one message, valid until the [`Port`](crate::Port) has finished with it.
#[derive(Clone, Copy, Debug)]
pub struct View<'a> {
    base: Address,
    len: usize,
    layout: Option<&'a Arc<Layout>>,
}

impl<'a> View<'a> {
    pub(crate) const EMPTY: Self = Self { base: Address(ptr::dangling_mut()), len: 0, layout: None };

    /// A view of `len` adjacent bytes.
    ///
    /// # Safety
    /// The bytes are valid for `'a`, and are reached only through views. One that it is copied to or from starts at
    /// the same byte, or does not overlap it.
    #[inline]
    pub unsafe fn from_raw(base: *mut u8, len: usize) -> Self {
        Self { base: Address(base), len, layout: None }
    }

    /// The first byte, or the base of the layout.
    #[inline]
    pub fn base(self) -> *mut u8 {
        self.base.0
    }

    /// The number of packed bytes.
    #[inline]
    pub fn len(self) -> usize {
        self.len
    }

    /// Whether there are no bytes.
    #[inline]
    pub fn is_empty(self) -> bool {
        self.len == 0
    }

    /// The layout, unless the bytes are adjacent.
    #[inline]
    pub fn layout(self) -> Option<&'a Arc<Layout>> {
        self.layout
    }

    #[inline]
    pub(crate) fn starts_with(self, other: View) -> bool {
        self.base == other.base && self.layout.map(Arc::as_ptr) == other.layout.map(Arc::as_ptr)
    }

    #[inline]
    pub(crate) fn slice(self, range: Range<usize>) -> Self {
        assert!(self.layout.is_none() && range.start <= range.end && range.end <= self.len);
        Self { base: Address(self.base.0.wrapping_add(range.start)), len: range.len(), layout: None }
    }

    /// The `index`th piece of `len` bytes; the last is shorter, and those after it are empty.
    #[inline]
    pub(crate) fn chunk(self, index: usize, len: usize) -> Self {
        self.slice((index * len).min(self.len)..((index + 1) * len).min(self.len))
    }

    /// Copies as many bytes as both have, unless they are the same bytes.
    #[inline]
    pub fn copy_from(self, from: View) {
        let len = self.len.min(from.len);
        if len == 0 || self.starts_with(from) {
        } else if self.layout.is_none() && from.layout.is_none() {
            // SAFETY: both views are valid for `len` bytes, and those of a collective are the same or apart.
            unsafe { sendi_copy::raw(from.base.0, self.base.0, len) }
        } else {
            self.repack(from, len);
        }
    }

    fn repack(self, from: View, len: usize) {
        const BOUNCE: usize = 16 << 10;
        match (from.layout, self.layout) {
            (_, None) => from.read_at(0, self),
            (None, _) => self.write_at(0, from),
            _ => {
                let bounce = Scratch::new(len.min(BOUNCE));
                for offset in (0..len).step_by(BOUNCE) {
                    let piece = bounce.view().chunk(0, len - offset);
                    from.read_at(offset, piece);
                    self.write_at(offset, piece);
                }
            }
        }
    }

    /// Copies the packed bytes from `offset` on, or as many as fit, to other, adjacent bytes.
    pub(crate) fn read_at(self, offset: usize, into: View) {
        let into = into.chunk(0, self.len.saturating_sub(offset));
        match self.layout {
            _ if into.is_empty() => {}
            None => into.copy_from(self.slice(offset..self.len)),
            // SAFETY: both views are valid, and `into` has been cut to what this one holds.
            Some(layout) => unsafe {
                layout.pack(self.base.0, offset, slice::from_raw_parts_mut(into.base.0, into.len))
            },
        }
    }

    /// The reverse of [`read_at`](Self::read_at).
    pub(crate) fn write_at(self, offset: usize, from: View) {
        let from = from.chunk(0, self.len.saturating_sub(offset));
        match self.layout {
            _ if from.is_empty() => {}
            None => self.slice(offset..self.len).copy_from(from),
            // SAFETY: both views are valid, and `from` has been cut to what this one holds.
            Some(layout) => unsafe {
                layout.unpack(self.base.0, offset, slice::from_raw_parts(from.base.0, from.len))
            },
        }
    }

    pub(crate) fn load<T: Pod>(self) -> T {
        // SAFETY: the slice is valid for a `T`, and any bytes are one.
        unsafe { self.slice(0..size_of::<T>()).base.0.cast::<T>().read_unaligned() }
    }

    pub(crate) fn store<T: Pod>(self, value: T) {
        // SAFETY: the slice is valid for a `T`.
        unsafe { self.slice(0..size_of::<T>()).base.0.cast::<T>().write_unaligned(value) }
    }
}

/// Adjacent bytes that stand for a view: its own, or a packed copy.
pub(crate) struct Packed<'a> {
    original: View<'a>,
    copy: Option<Scratch>,
}

impl<'a> Packed<'a> {
    #[inline]
    pub fn for_writing(original: View<'a>) -> Self {
        Self { original, copy: original.layout.map(|_| Scratch::new(original.len)) }
    }

    #[inline]
    pub fn for_reading(original: View<'a>) -> Self {
        Self { original, copy: original.layout.map(|_| Scratch::copy_of(original)) }
    }

    #[inline]
    pub fn view(&self) -> View<'_> {
        self.copy.as_ref().map_or(self.original, Scratch::view)
    }

    #[inline]
    pub fn write_back(&self) {
        if let Some(copy) = &self.copy {
            self.original.copy_from(copy.view());
        }
    }
}
