//! Moves bytes between a layout and its packed stream.
//!
//! Addresses are computed with wrapping arithmetic, because a base may be null and displacements absolute.

use crate::Layout;
use crate::shape::{Kind, Shape};

impl Layout {
    /// Fills `into` with the packed stream of the elements at `base`, from `offset` bytes into it.
    ///
    /// # Safety
    /// The bytes that this piece of the stream maps to are readable, and do not overlap `into`.
    ///
    /// # Panics
    /// If the layout has no bytes and `into` has some.
    pub unsafe fn pack(&self, base: *const u8, offset: usize, into: &mut [u8]) {
        // SAFETY: the caller vouches for the elements, which packing only reads.
        unsafe { Cursor::<true>(into.as_mut_ptr()).elements(self, base.cast_mut(), offset, into.len()) }
    }

    /// Stores `from`, which lies `offset` bytes into the packed stream, in the elements at `base`.
    ///
    /// # Safety
    /// The bytes that this piece of the stream maps to are writable, and do not overlap `from`.
    ///
    /// # Panics
    /// If the layout has no bytes and `from` has some.
    pub unsafe fn unpack(&self, base: *mut u8, offset: usize, from: &[u8]) {
        // SAFETY: the caller vouches for the elements, and unpacking only reads the stream.
        unsafe { Cursor::<false>(from.as_ptr().cast_mut()).elements(self, base, offset, from.len()) }
    }
}

/// The next byte of the packed stream. Every method requires that the bytes it is asked to move are valid
/// on both sides and do not overlap.
struct Cursor<const PACK: bool>(*mut u8);

impl<const PACK: bool> Cursor<PACK> {
    unsafe fn elements(mut self, layout: &Layout, base: *mut u8, skip: usize, len: usize) {
        if len > 0 {
            let (first, extent) = (base.wrapping_offset(layout.shape.offset), layout.extent());
            // SAFETY: these are the bytes that the caller named.
            unsafe {
                match layout.dense_offset() {
                    Some(_) if extent > 0 => self.bytes(first.wrapping_add(skip), len),
                    _ => self.items(&layout.shape, strided(first, extent), skip, len),
                }
            }
        }
    }

    /// Moves `len` bytes, at least one, from `skip` bytes into the `shape` whose first byte is at `first`.
    unsafe fn shape(&mut self, shape: &Shape, first: *mut u8, skip: usize, mut len: usize) {
        // SAFETY: each arm moves exactly the bytes that the caller named. An index into `offsets` is that
        // of an item holding one of them, and `skip + len` is at most the size of all the items.
        unsafe {
            match &shape.kind {
                Kind::Run => self.bytes(first.wrapping_add(skip), len),
                Kind::Strided { stride, item, .. } => self.items(item, strided(first, *stride), skip, len),
                Kind::Scattered { offsets, item } => {
                    let offsets = &**offsets;
                    self.items(
                        item,
                        move |index| first.wrapping_offset(*offsets.get_unchecked(index)),
                        skip,
                        len,
                    )
                }
                Kind::List(parts) => {
                    let from =
                        if skip == 0 { 0 } else { parts.partition_point(|part| part.start <= skip) - 1 };
                    let mut skip = skip - parts[from].start;
                    for part in &parts[from..] {
                        let (at, taken) =
                            (first.wrapping_offset(part.shape.offset), len.min(part.shape.size - skip));
                        if part.shape.is_run() {
                            self.bytes(at.wrapping_add(skip), taken);
                        } else {
                            self.shape(&part.shape, at, skip, taken);
                        }
                        (skip, len) = (0, len - taken);
                        if len == 0 {
                            break;
                        }
                    }
                }
            }
        }
    }

    /// As [`shape`](Self::shape), for a series of `item`s whose first bytes `place` gives.
    unsafe fn items(&mut self, item: &Shape, place: impl Fn(usize) -> *mut u8, skip: usize, mut len: usize) {
        let size = item.size;
        let (mut index, skip) = if skip == 0 { (0, 0) } else { (skip / size, skip % size) };
        // SAFETY: the end of one item, whole items and the start of another make up the bytes named.
        unsafe {
            if skip > 0 {
                let taken = len.min(size - skip);
                self.shape(item, place(index), skip, taken);
                (index, len) = (index + 1, len - taken);
            }
            let end = index + len / size;
            let places = (index..end).map(&place);
            match size {
                _ if !item.is_run() => places.for_each(|at| self.shape(item, at, 0, size)),
                1 => self.runs(places, 1),
                2 => self.runs(places, 2),
                4 => self.runs(places, 4),
                8 => self.runs(places, 8),
                16 => self.runs(places, 16),
                32 => self.runs(places, 32),
                _ => self.runs(places, size),
            }
            if !len.is_multiple_of(size) {
                self.shape(item, place(end), 0, len % size);
            }
        }
    }

    /// Inlined, so that a constant `size` gives a loop of plain loads and stores.
    #[inline(always)]
    unsafe fn runs(&mut self, places: impl Iterator<Item = *mut u8>, size: usize) {
        // A local copy stays in a register, where `self` would have to be reloaded after each store.
        let mut cursor = Self(self.0);
        for at in places {
            // SAFETY: the caller named these runs.
            unsafe { cursor.bytes(at, size) };
        }
        *self = cursor;
    }

    #[inline(always)]
    unsafe fn bytes(&mut self, at: *mut u8, len: usize) {
        let (from, to) = if PACK { (at, self.0) } else { (self.0, at) };
        self.0 = self.0.wrapping_add(len);
        // SAFETY: the caller named these bytes.
        unsafe { sendi_copy::raw(from, to, len) }
    }
}

fn strided(first: *mut u8, stride: isize) -> impl Fn(usize) -> *mut u8 {
    move |index| first.wrapping_offset(stride.wrapping_mul(index as isize))
}
