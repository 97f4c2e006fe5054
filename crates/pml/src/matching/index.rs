//! A hash index over a queue's entries, at 4 bytes an entry and at most 8 more for its bucket.

use super::Entry;
use crate::{ANY_SOURCE, ANY_TAG, Envelope};

/// Which parts of an envelope a receive leaves open.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Wildcards(u8);

impl Wildcards {
    pub const NONE: Self = Self(0);
    pub const ALL: [Self; 4] = [Self(0), Self(1), Self(2), Self(3)];

    pub fn of(receive: Envelope) -> Self {
        Self(u8::from(receive.peer == ANY_SOURCE) | u8::from(receive.tag == ANY_TAG) << 1)
    }

    pub fn number(self) -> usize {
        self.0.into()
    }

    pub fn applied_to(self, envelope: Envelope) -> Envelope {
        let peer = if self.0 & 1 == 0 { envelope.peer } else { ANY_SOURCE };
        let tag = if self.0 & 2 == 0 { envelope.tag } else { ANY_TAG };
        Envelope { peer, tag, ..envelope }
    }
}

const EMPTY: u32 = u32::MAX;

/// Each bucket is a circle of positions in rising order, held by its last.
pub struct Index {
    /// Applied to each entry's envelope to give its key.
    wildcards: Wildcards,
    lasts: Vec<u32>,
    /// The position that follows each. Entries past its length are not indexed yet.
    next: Vec<u32>,
    holds_wildcards: bool,
}

impl Index {
    pub fn new(wildcards: Wildcards) -> Self {
        Self { wildcards, lasts: Vec::new(), next: Vec::new(), holds_wildcards: false }
    }

    pub fn holds_wildcards(&self) -> bool {
        self.holds_wildcards
    }

    pub fn clear(&mut self, kept: usize) {
        for positions in [&mut self.lasts, &mut self.next] {
            positions.clear();
            positions.shrink_to(kept);
        }
        self.holds_wildcards = false;
    }

    /// The lowest position whose key is `key`. Gaps met on the way are unlinked, so each costs once.
    #[inline]
    pub fn find<T>(&mut self, entries: &[Entry<T>], key: Envelope) -> Option<usize> {
        if self.next.len() < entries.len() {
            self.catch_up(entries);
        }
        let bucket = self.bucket_of(key);
        let last = self.lasts[bucket];
        if last == EMPTY {
            return None;
        }
        let mut before = last;
        loop {
            let position = self.next[before as usize];
            let entry = &entries[position as usize];
            if entry.item.is_none() {
                self.next[before as usize] = self.next[position as usize];
                if position == last {
                    self.lasts[bucket] = if before == last { EMPTY } else { before };
                }
            } else if self.wildcards.applied_to(entry.envelope) == key {
                return Some(position as usize);
            } else {
                before = position;
            }
            if position == last {
                return None;
            }
        }
    }

    fn catch_up<T>(&mut self, entries: &[Entry<T>]) {
        if self.lasts.len() < entries.len() {
            self.clear(usize::MAX);
            self.lasts.resize(entries.len().next_power_of_two(), EMPTY);
        }
        for (position, entry) in entries.iter().enumerate().skip(self.next.len()) {
            self.next.push(position as u32);
            if entry.item.is_some() {
                self.holds_wildcards |= Wildcards::of(entry.envelope) != Wildcards::NONE;
                let bucket = self.bucket_of(self.wildcards.applied_to(entry.envelope));
                let last = std::mem::replace(&mut self.lasts[bucket], position as u32);
                if last != EMPTY {
                    self.next.swap(last as usize, position);
                }
            }
        }
    }

    /// Fibonacci hashing, which spreads runs of tags or ranks evenly and so avoids mispredicted branches.
    fn bucket_of(&self, key: Envelope) -> usize {
        let origin = (u64::from(key.context) << 32 | u64::from(key.peer)).wrapping_mul(0xD6E8_FEB8_6659_FD93);
        let hash = origin.wrapping_add(u64::from(key.tag as u32).wrapping_mul(0x9E37_79B9_7F4A_7C15));
        (((hash >> 32) * self.lasts.len() as u64) >> 32) as usize
    }
}
