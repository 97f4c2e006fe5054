//! One line that both directions of a pair share.
//!
//! Whoever read it last may write it next. An answer so goes into the line that its question has just
//! brought into the cache, and a hop costs one transfer between cores where a ring costs two.
//!
//! A letter's stamp holds its sender's side as the flag, and the position that the sender's ring had reached,
//! which puts the letter in order among the ring's records.

use sendi_btl::Body;

use crate::atomic::Ordering::{Acquire, Release};
use crate::lines::Lines;
use crate::ring::{self, ONE_LINE_BODY, Position, Stamp};

pub struct Mailbox {
    line: Lines,
    /// Whether this is the higher rank of the pair. The zeroed line reads as the lower one's own last letter.
    side: bool,
    our_turn: bool,
}

impl Mailbox {
    pub fn new(line: Lines, side: bool) -> Self {
        Self { line, side, our_turn: side }
    }

    #[inline(always)]
    pub fn takes(&self, len: usize) -> bool {
        self.our_turn && len <= ONE_LINE_BODY
    }

    /// Writes a letter that the mailbox [`takes`](Self::takes), to be read before the record at `tail`.
    #[inline(always)]
    pub fn post(&mut self, tail: Position, head: u64, body: Body) {
        let stamp = Stamp::new(tail, self.side, body.len());
        ring::write_record(&mut self.line, 0, head, body);
        // PAIR(letter-written): this letter's bytes, and our reading of the last one, precede the stamp.
        self.line.stamp(0).store(stamp.0, Release);
        self.our_turn = false;
    }

    /// The stamp of a letter that is due before the record at `head`.
    #[inline(always)]
    pub fn peek(&self, head: Position) -> Option<Stamp> {
        if self.our_turn {
            return None;
        }
        // PAIR(letter-written)
        Some(Stamp(self.line.stamp(0).load(Acquire)))
            .filter(|stamp| stamp.flag() != self.side && stamp.is_at(head))
    }

    /// Lends the letter that [`peek`](Self::peek) found, and takes the turn.
    #[inline(always)]
    pub fn take<T>(&mut self, stamp: Stamp, look: impl FnOnce(u64, &[u8]) -> T) -> T {
        self.our_turn = true;
        ring::read_record(&self.line, 0, stamp.len(), look)
    }
}
