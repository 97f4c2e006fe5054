//! Memory that a transport reads or writes in place.

/// Bytes that stay valid for as long as a transport works on them.
#[derive(Debug, Clone, Copy)]
pub struct Region {
    start: *mut u8,
    len: usize,
}

// SAFETY: a region is an address range whose validity `new` promises for every thread.
unsafe impl Send for Region {}

impl Region {
    /// # Safety
    /// The bytes must stay allocated, and otherwise untouched if a transport is to write them, until each
    /// transfer that is given the region has been reported done and each key to it has been concealed.
    pub unsafe fn new(start: *mut u8, len: usize) -> Self {
        Self { start, len }
    }

    /// The first byte.
    pub fn start(self) -> *mut u8 {
        self.start
    }

    /// The length in bytes.
    pub fn len(self) -> usize {
        self.len
    }

    /// Whether it has no bytes.
    pub fn is_empty(self) -> bool {
        self.len == 0
    }

    /// The `len` bytes from `offset` on. Panics if they are not all inside.
    pub fn part(self, offset: usize, len: usize) -> Self {
        assert!(offset <= self.len && len <= self.len - offset, "part outside its region");
        Self { start: self.start.wrapping_add(offset), len }
    }
}

/// What a peer may do with an exposed region.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Access {
    /// Fetch from it with `get`.
    Read,
    /// Store into it with `put`.
    Write,
}

/// Names an exposed region to a peer. Only the transport that made it knows what the words mean.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Key(pub [u64; 2]);

/// One `get` or `put`, of any length: the transport splits it as its device needs.
#[derive(Debug, Clone, Copy)]
pub struct Transfer {
    /// The bytes on this side.
    pub local: Region,
    /// The region on the other side.
    pub remote: Key,
    /// Where in the remote region the bytes start.
    pub offset: usize,
    /// Handed back in [`Sink::transferred`](crate::Sink::transferred).
    pub token: u64,
}
