//! Two boxes that both directions of a pair share. Whoever read a box last may write it next.
//!
//! Reading a letter brings its lines into the reader's cache, so an answer that is written there needs no
//! transfer between cores, where a ring needs one to take the line and another to hand it over. With two
//! boxes, ranks that send at the same time each have one. A letter's flag is its sender's side.

use sendi_btl::Body;

use crate::lines::Lines;
use crate::record::{self, Place, Position, Stamp};

/// The largest body that a box holds.
pub const LARGEST_LETTER: usize = if cfg!(loom) { 8 } else { 8 << 10 };
/// The lines of each box. The first lines of the two are not fetched as a pair.
pub const BOX_LINES: usize = 2 + record::body_lines(LARGEST_LETTER);

#[inline(always)]
fn place_of(number: u8) -> Place {
    let line = usize::from(number) * BOX_LINES;
    Place { line, body_line: line + 2 }
}

pub struct Mailbox {
    lines: Lines,
    /// Whether this is the higher rank of the pair.
    side: bool,
    /// Bit `n` says that box `n` is ours to write.
    ours: u8,
    /// The box that we would rather write: the one that we read last.
    warm: u8,
    /// The letters written and read so far, modulo 256.
    pub posted: u8,
    pub taken: u8,
}

/// A letter that is next in its stream.
#[derive(Clone, Copy)]
pub struct Letter {
    number: u8,
    stamp: Stamp,
}

impl Mailbox {
    pub fn new(lines: Lines, side: bool) -> Self {
        Self { lines, side, ours: 1 << u8::from(side), warm: side.into(), posted: 0, taken: 0 }
    }

    #[inline(always)]
    pub fn takes(&self, len: usize) -> bool {
        self.ours != 0 && len <= LARGEST_LETTER
    }

    /// Writes a letter that the mailbox [`takes`](Self::takes), to be read before the record at `tail`.
    #[inline(always)]
    pub fn post(&mut self, tail: Position, head: u64, body: Body) {
        let (place, stamp) = (place_of(self.warm), Stamp::new(tail, self.posted, self.side, body.len()));
        self.ours ^= 1 << self.warm;
        self.warm ^= 1;
        self.posted = self.posted.wrapping_add(1);
        place.write(&mut self.lines, stamp, head, body);
    }

    /// The letter that is due, if the ring has been read up to `head`.
    #[inline(always)]
    pub fn peek(&self, head: Position) -> Option<Letter> {
        let due = Stamp::new(head, self.taken, !self.side, 0);
        let look = |number: u8| {
            let stamp = (self.ours & 1 << number == 0).then(|| place_of(number).stamp(&self.lines))?;
            stamp.is_like(due).then_some(Letter { number, stamp })
        };
        look(0).or_else(|| look(1))
    }

    /// Lends the letter that [`peek`](Self::peek) found, and takes over its box.
    #[inline(always)]
    pub fn take<T>(&mut self, letter: Letter, look: impl FnOnce(u64, &[u8]) -> T) -> T {
        self.ours |= 1 << letter.number;
        self.warm = letter.number;
        self.taken = self.taken.wrapping_add(1);
        place_of(letter.number).read(&self.lines, letter.stamp.len(), look)
    }
}
