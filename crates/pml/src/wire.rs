//! The format of fragments: a header word, then the payload, then a trailer if the kind has one.
//!
//! What does not fit the header word follows the payload, which so keeps the transport's alignment.
//! All ranks of a job have the same byte order.

use bytemuck::{Pod, Zeroable};
use sendi_btl::{Key, Link, Rank};

use crate::{Envelope, Request};

const KIND_BITS: u32 = 4;
pub const SEQUENCE_BITS: u32 = 22;
const CONTEXT_BITS: u32 = 15;
const TAG_BITS: u32 = 23;
/// What a header word has room for beside its kind.
pub const ARGUMENT_BITS: u32 = u64::BITS - KIND_BITS;

const _: () = assert!(SEQUENCE_BITS + CONTEXT_BITS + TAG_BITS == ARGUMENT_BITS);
const _: () = assert!(size_of::<Head>() == 8 && size_of::<Long>() == 24);
const _: () = assert!(size_of::<Long>() + size_of::<RailKey>() <= Link::LEAST_FRAGMENT);
const _: () = assert!(size_of::<Ready>() + size_of::<RailKey>() <= Link::LEAST_FRAGMENT);

/// The first seven kinds carry a sequence number and are handled in its order; the rest as they come.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    /// A whole message, whose envelope fits the header word.
    Short,
    /// The start of an eager message, and a [`Long`].
    Eager,
    /// The next bytes of the eager message in progress.
    More,
    /// A message whose bytes wait at the sender: perhaps a [`RailKey`] to fetch them by, and a [`Long`].
    Offer,
    /// The offer of a message that would have been eager, had its sender had the credit.
    Starved,
    /// The first bytes of the message that has just been offered.
    Lead,
    /// Asks to drop the message of the send that the body names.
    Recall,
    /// To the named send: its message has been dropped.
    Recalled,
    /// To the named send: a receive has matched. Any [`RailKey`]s to its buffer, and a [`Ready`].
    Ready,
    /// To the named receive: bytes, and their offset.
    Data,
    /// To the named receive: the bytes that follow all those it has. Without a trailer, they need no packing.
    Next,
    /// To the named receive: the number of bytes that were put into its buffer.
    Written,
    /// To the named send: it has been received. If it was offered, the body counts the bytes fetched.
    Done,
    /// Credit for this many bytes.
    Credit,
}

#[derive(Debug, Clone, Copy)]
pub struct Head(pub u64);

impl Head {
    #[inline]
    pub fn new(kind: Kind, argument: u64) -> Self {
        Self(argument << KIND_BITS | kind as u64)
    }

    /// The header of a [`Kind::Short`] still without its sequence number, if the envelope fits.
    #[inline]
    pub fn short(to: Envelope) -> Option<Self> {
        let (context, tag) = (u64::from(to.context()), u64::from(to.tag as u32));
        (context >> CONTEXT_BITS | tag >> TAG_BITS == 0)
            .then(|| Self::new(Kind::Short, (tag << CONTEXT_BITS | context) << SEQUENCE_BITS))
    }

    #[inline]
    pub fn numbered(self, sequence: Sequence) -> Self {
        Self(self.0 | u64::from(sequence.0))
    }

    #[inline]
    pub fn kind(self) -> Option<Kind> {
        use Kind::*;
        const KINDS: [Kind; 14] = [
            Short, Eager, More, Offer, Starved, Lead, Recall, Recalled, Ready, Data, Next, Written, Done,
            Credit,
        ];
        KINDS.get((self.0 % (1 << KIND_BITS)) as usize).copied()
    }

    /// Whether this is the [`Kind::Short`] with that number, in one comparison.
    #[inline]
    pub fn is_short(self, sequence: Sequence) -> bool {
        self.0 as u32 & (Sequence::MASK | ((1 << KIND_BITS) - 1)) == sequence.0 | Kind::Short as u32
    }

    #[inline]
    pub fn argument(self) -> u64 {
        self.0 >> KIND_BITS
    }

    #[inline]
    pub fn sequence(self) -> Sequence {
        Sequence(self.0 as u32 & Sequence::MASK)
    }

    /// The envelope of a [`Kind::Short`].
    #[inline]
    pub fn envelope(self, from: Rank) -> Envelope {
        let rest = self.argument() >> SEQUENCE_BITS;
        Envelope::new((rest % (1 << CONTEXT_BITS)) as u32, from, (rest >> CONTEXT_BITS) as i32)
    }
}

/// A sequence number, kept where it sits in a header word. It is only ever compared for equality.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Sequence(u32);

impl Sequence {
    const MASK: u32 = ((1 << SEQUENCE_BITS) - 1) << KIND_BITS;

    pub fn new(number: u32) -> Self {
        Self(number << KIND_BITS & Self::MASK)
    }

    #[inline]
    pub fn advance(&mut self) {
        self.0 = (self.0 + (1 << KIND_BITS)) & Self::MASK;
    }
}

/// The long form of an envelope.
#[derive(Debug, Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Long {
    pub context: u32,
    pub tag: i32,
    pub len: u64,
    /// The send that waits for an answer, or zero.
    pub sender: u64,
}

impl Long {
    pub fn new(to: Envelope, len: usize, sender: Option<Request>) -> Self {
        Self {
            context: to.context(),
            tag: to.tag,
            len: len as u64,
            sender: sender.map_or(0, Request::to_bits),
        }
    }

    pub fn envelope(&self, from: Rank) -> Envelope {
        Envelope::new(self.context, from, self.tag)
    }
}

#[derive(Debug, Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Ready {
    pub receiver: u64,
    /// How many of the message's bytes the receive has room for.
    pub accepted: u64,
    /// 1 if it takes the [`Kind::Lead`], should one have been sent.
    pub takes_lead: u64,
}

/// A key, with the rail on which it is valid. Packed, since every waiting envelope has room for one.
#[derive(Debug, Clone, Copy, Pod, Zeroable)]
#[repr(C, packed(4))]
pub struct RailKey {
    pub words: [u64; 2],
    pub rail: u32,
}

impl RailKey {
    pub fn key(self) -> Key {
        Key(self.words)
    }

    pub fn all_in(bytes: &[u8]) -> impl Iterator<Item = Self> {
        bytes.as_chunks::<{ size_of::<Self>() }>().0.iter().map(|key| bytemuck::pod_read_unaligned(key))
    }
}

/// Parts a body into its payload and its trailer.
#[inline]
pub fn split<T: Pod>(body: &[u8]) -> Option<(&[u8], T)> {
    let (payload, trailer) = body.split_at(body.len().checked_sub(size_of::<T>())?);
    Some((payload, bytemuck::pod_read_unaligned(trailer)))
}
