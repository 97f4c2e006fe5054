//! What is handed to a transport, and why it may hand it back.

/// The bytes of a fragment that follow its header word.
pub enum Body<'a> {
    /// Bytes that lie in one piece.
    Bytes(&'a [u8]),
    /// Bytes that a closure writes in place, so that strided data is packed once and never for a refusal.
    Packed {
        /// How many bytes `write` fills.
        len: usize,
        /// Called at most once, with exactly `len` bytes.
        write: &'a mut dyn FnMut(&mut [u8]),
    },
}

impl Body<'_> {
    /// The length in bytes.
    #[inline]
    pub fn len(&self) -> usize {
        match self {
            Self::Bytes(bytes) => bytes.len(),
            Self::Packed { len, .. } => *len,
        }
    }

    /// Whether the fragment is its header word alone.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The same body for one attempt, so that it can be offered again after a refusal.
    #[inline]
    pub fn reborrow(&mut self) -> Body<'_> {
        match self {
            Self::Bytes(bytes) => Body::Bytes(bytes),
            Self::Packed { len, write } => Body::Packed { len: *len, write },
        }
    }

    /// Fills `room`, which must be [`len`](Self::len) bytes long.
    #[inline(always)]
    pub fn write_to(self, room: &mut [u8]) {
        match self {
            Self::Bytes(bytes) => sendi_copy::slice(bytes, room),
            Self::Packed { write, .. } => write(room),
        }
    }

    /// Adds the bytes to the end of `buffer`.
    #[inline]
    pub fn append_to(self, buffer: &mut Vec<u8>) {
        match self {
            Self::Bytes(bytes) => buffer.extend_from_slice(bytes),
            Self::Packed { len, write } => {
                let start = buffer.len();
                buffer.resize(start + len, 0);
                write(&mut buffer[start..]);
            }
        }
    }
}

/// Why a transport did not take a fragment. A refusal has no effect: the body was not written.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Refused {
    /// The body is over the link's limit.
    TooLarge,
    /// The ring, queue or credit is used up for now, or the connection is not made yet.
    NoRoom,
    /// Earlier fragments to this endpoint still wait, and this one would overtake them.
    Backlog,
    /// The transport does not offer the operation.
    Unsupported,
}
