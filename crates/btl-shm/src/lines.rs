//! Cache lines of shared memory, each of which can start a record: a stamp, a header word and a body.

use std::ptr::NonNull;
use std::sync::atomic::AtomicU64;

/// The unit in which records are placed.
pub const LINE: usize = 64;
/// The bytes of a line that its stamp takes.
pub const STAMP: usize = 8;

/// A run of lines in a mapping that outlives it.
///
/// The protocol on top gives each record's bytes to one side at a time. The other process is trusted to
/// keep to it, as it is trusted with this one's memory anyway.
pub struct Lines {
    start: NonNull<u8>,
    count: usize,
}

// SAFETY: it is only an address range, and the protocol does not depend on which thread follows it.
unsafe impl Send for Lines {}

impl Lines {
    /// # Safety
    /// `count` aligned lines from `start` must stay mapped for as long as this lives.
    pub unsafe fn new(start: NonNull<u8>, count: usize) -> Self {
        Self { start, count }
    }

    /// The first word of `line`.
    #[inline(always)]
    pub fn stamp(&self, line: usize) -> &AtomicU64 {
        assert!(line < self.count);
        // SAFETY: in bounds and aligned. A word is part of a body only while neither side uses it as a stamp.
        unsafe { self.start.add(line * LINE).cast().as_ref() }
    }

    /// Lends the `len` bytes after the stamp of `line`, which may run on over the following lines.
    #[inline(always)]
    pub fn write(&mut self, line: usize, len: usize, fill: impl FnOnce(&mut [u8])) {
        // SAFETY: in bounds, and the reader keeps away until the stamp says otherwise.
        fill(unsafe { self.after_stamp(line, len).as_mut() })
    }

    /// Lends what [`write`](Self::write) filled.
    #[inline(always)]
    pub fn read<T>(&self, line: usize, len: usize, look: impl FnOnce(&[u8]) -> T) -> T {
        // SAFETY: in bounds, and the writer keeps away until it is told that the record has been read.
        look(unsafe { self.after_stamp(line, len).as_ref() })
    }

    #[inline(always)]
    fn after_stamp(&self, line: usize, len: usize) -> NonNull<[u8]> {
        let offset = line * LINE + STAMP;
        assert!(offset + len <= self.count * LINE);
        // SAFETY: in bounds.
        NonNull::slice_from_raw_parts(unsafe { self.start.add(offset) }, len)
    }
}
