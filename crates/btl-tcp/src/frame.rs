//! What a connection carries after its handshake.
//!
//! A frame starts with twelve bytes, little-endian: a 24-bit length, a kind, and a 64-bit word.

/// The bytes before a frame's body.
pub const HEADER: usize = 12;
/// The largest body of a fragment: 64 KiB of payload, and room for a header of the layer above.
pub const FRAGMENT_LIMIT: usize = (64 << 10) + 64;
/// The most bytes in one frame of a `put`, and so the most that a fragment waits behind.
pub const PUT_LIMIT: usize = 1 << 20;

const FRAGMENT: u8 = 0;
const PUT: u8 = 1;
const MARK: u8 = 2;
const RECEIPT: u8 = 3;

/// A frame, without the bytes that follow a `Put`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Frame<'a> {
    /// A header word and a body.
    Fragment(u64, &'a [u8]),
    /// Announces bytes for an exposed region.
    Put(Put),
    /// Asks for a `Receipt` as soon as it is read.
    Mark,
    /// Answers the oldest `Mark`.
    Receipt,
}

/// Where the next bytes of a connection belong.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Put {
    /// Names the region.
    pub key: u64,
    /// Where in it they start.
    pub offset: u64,
    /// How many they are, from 1 to [`PUT_LIMIT`].
    pub len: usize,
}

/// Bytes that are no frame.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Malformed;

fn header(kind: u8, len: usize, word: u64) -> [u8; HEADER] {
    let mut bytes = [0; HEADER];
    bytes[..4].copy_from_slice(&(len as u32 | u32::from(kind) << 24).to_le_bytes());
    bytes[4..].copy_from_slice(&word.to_le_bytes());
    bytes
}

/// What precedes a fragment's body of `len` bytes.
pub fn fragment_header(head: u64, len: usize) -> [u8; HEADER] {
    header(FRAGMENT, len, head)
}

impl<'a> Frame<'a> {
    /// Adds the frame to the end of `bytes`.
    pub fn append_to(self, bytes: &mut Vec<u8>) {
        let (header, body) = match self {
            Self::Fragment(head, body) => (fragment_header(head, body.len()), body),
            Self::Put(Put { key, offset, len }) => (header(PUT, len, key), &offset.to_le_bytes()[..]),
            Self::Mark => (header(MARK, 0, 0), &[][..]),
            Self::Receipt => (header(RECEIPT, 0, 0), &[][..]),
        };
        bytes.extend_from_slice(&header);
        bytes.extend_from_slice(body);
    }

    /// The frame at the start of `bytes` and the bytes that it takes, or `None` if it is not all there yet.
    /// A bad length is refused from the header alone.
    #[inline]
    pub fn parse(bytes: &'a [u8]) -> Result<Option<(Self, usize)>, Malformed> {
        let Some((&[low, middle, high, kind, word @ ..], rest)) = bytes.split_first_chunk::<HEADER>() else {
            return Ok(None);
        };
        let (len, word) = (u32::from_le_bytes([low, middle, high, 0]) as usize, u64::from_le_bytes(word));
        Ok(match (kind, len, word) {
            (FRAGMENT, ..=FRAGMENT_LIMIT, head) => {
                rest.get(..len).map(|body| (Self::Fragment(head, body), HEADER + len))
            }
            (PUT, 1..=PUT_LIMIT, key) => rest.first_chunk().map(|offset| {
                (Self::Put(Put { key, offset: u64::from_le_bytes(*offset), len }), HEADER + offset.len())
            }),
            (MARK, 0, 0) => Some((Self::Mark, HEADER)),
            (RECEIPT, 0, 0) => Some((Self::Receipt, HEADER)),
            _ => return Err(Malformed),
        })
    }
}

/// Panics unless whatever parses from `bytes` is within the limits and encodes to the same bytes.
/// Property tests and the fuzzer share it.
pub fn check_any(mut bytes: &[u8]) {
    while let Ok(Some((frame, taken))) = Frame::parse(bytes) {
        let mut again = Vec::new();
        frame.append_to(&mut again);
        assert_eq!(again, bytes[..taken]);
        assert!(taken <= HEADER + FRAGMENT_LIMIT);
        assert_eq!(Frame::parse(&bytes[..taken - 1]), Ok(None));
        bytes = &bytes[taken..];
    }
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn a_frame_survives_and_no_prefix_of_it_parses(
            kind in 0..4usize, word: u64, offset: u64, len in 1..=PUT_LIMIT, body in vec(any::<u8>(), 0..100),
        ) {
            let put = Frame::Put(Put { key: word, offset, len });
            let frame = [Frame::Fragment(word, &body), put, Frame::Mark, Frame::Receipt][kind];
            let mut bytes = Vec::new();
            frame.append_to(&mut bytes);
            prop_assert_eq!(Frame::parse(&bytes), Ok(Some((frame, bytes.len()))));
            prop_assert!((0..bytes.len()).all(|end| Frame::parse(&bytes[..end]) == Ok(None)));
        }

        #[test]
        fn noise_parses_faithfully_or_not_at_all(bytes in vec(prop_oneof![4 => Just(0), 2 => 0..5u8, 1 => any::<u8>()], 0..200)) {
            check_any(&bytes);
        }
    }

    #[test]
    fn a_length_past_the_limit_is_refused_before_its_body() {
        for (kind, len) in [(FRAGMENT, FRAGMENT_LIMIT + 1), (PUT, PUT_LIMIT + 1), (PUT, 0), (MARK, 1), (4, 0)]
        {
            assert_eq!(Frame::parse(&header(kind, len, 0)), Err(Malformed));
        }
    }
}
