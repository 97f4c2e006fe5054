//! A ring of records from one rank to another.
//!
//! A record starts a line, and its stamp says both that it is there and how long it is, so a small message
//! costs one line and no shared index. A record that passes the ring's end runs on into spare lines.

use sendi_btl::Body;

use crate::atomic::AtomicU64;
use crate::atomic::Ordering::{Acquire, Relaxed, Release};
use crate::lines::{LINE, Lines, STAMP};

const HEAD: usize = size_of::<u64>();
/// The largest body that shares one line with its stamp and header word.
pub const ONE_LINE_BODY: usize = LINE - STAMP - HEAD;
/// A larger body starts a line of its own: it copies faster, and leaves alone the line that is being polled.
const LARGEST_UNALIGNED: usize = if cfg!(loom) { 2 * LINE } else { 496 };

/// Counts lines since the ring was made. The first is 1, so that a zeroed ring holds no record.
pub type Position = u64;
const FIRST: Position = 1;

/// A record's position, modulo 2^44, above its flag and its body's length.
#[derive(Debug, Clone, Copy)]
pub struct Stamp(pub u64);

impl Stamp {
    const FLAG: u64 = 1 << 19;
    const POSITION_SHIFT: u32 = 20;

    #[inline(always)]
    pub fn new(position: Position, flag: bool, len: usize) -> Self {
        Self(position << Self::POSITION_SHIFT | if flag { Self::FLAG } else { 0 } | len as u64)
    }

    #[inline(always)]
    pub fn is_at(self, position: Position) -> bool {
        (self.0 ^ position << Self::POSITION_SHIFT) >> Self::POSITION_SHIFT == 0
    }

    #[inline(always)]
    pub fn flag(self) -> bool {
        self.0 & Self::FLAG != 0
    }

    #[inline(always)]
    pub fn len(self) -> usize {
        (self.0 % Self::FLAG) as usize
    }
}

/// Where a body of `len` bytes starts, counted from the end of the stamp.
#[inline(always)]
const fn body_offset(len: usize) -> usize {
    if len > LARGEST_UNALIGNED { LINE - STAMP } else { HEAD }
}

/// The lines that a record with a body of `len` bytes takes.
#[inline(always)]
pub const fn lines_for(len: usize) -> usize {
    (STAMP + body_offset(len) + len).div_ceil(LINE)
}

/// Writes all of a record but its stamp.
#[inline(always)]
pub fn write_record(lines: &mut Lines, line: usize, head: u64, body: Body) {
    let (offset, len) = (body_offset(body.len()), body.len());
    lines.write(
        line,
        offset + len,
        #[inline(always)]
        |room| {
            body.write_to(&mut room[offset..]);
            room[..HEAD].copy_from_slice(&head.to_ne_bytes());
        },
    );
}

/// Lends a record's header word and body.
#[inline(always)]
pub fn read_record<T>(lines: &Lines, line: usize, len: usize, look: impl FnOnce(u64, &[u8]) -> T) -> T {
    let offset = body_offset(len);
    lines.read(line, offset + len, |bytes| {
        look(bytemuck::pod_read_unaligned(&bytes[..HEAD]), &bytes[offset..])
    })
}

pub struct Writer {
    lines: Lines,
    /// The lines in a lap: a power of two, and at least four times the longest record.
    capacity: u64,
    tail: Position,
    /// The reader's position when it was last looked at.
    freed: Position,
}

impl Writer {
    pub fn new(lines: Lines, capacity: usize) -> Self {
        Self { lines, capacity: capacity as u64, tail: FIRST, freed: FIRST }
    }

    /// The position of the next record.
    #[inline(always)]
    pub fn tail(&self) -> Position {
        self.tail
    }

    /// Whether the reader has freed lines since the last refusal.
    pub fn has_new_room(&self, freed: &AtomicU64) -> bool {
        // Relaxed: `push` loads it again before it writes.
        freed.load(Relaxed) > self.freed
    }

    /// Appends a record, unless the ring is full.
    #[inline(always)]
    pub fn push(&mut self, freed: &AtomicU64, flag: bool, head: u64, body: Body) -> bool {
        let len = body.len();
        let end = self.tail + lines_for(len) as u64;
        // The line at `end` must be ours too.
        if end - self.freed >= self.capacity {
            // PAIR(ring-freed): the reader has finished with the lines before this position.
            self.freed = freed.load(Acquire).max(FIRST);
            if end - self.freed >= self.capacity {
                return false;
            }
        }
        let (line, next) = ((self.tail & (self.capacity - 1)) as usize, (end & (self.capacity - 1)) as usize);
        // A body from an earlier lap may happen to hold the very stamp that the reader will look for next.
        // Relaxed: only we write these lines, and the release below covers the store.
        if Stamp(self.lines.stamp(next).load(Relaxed)).is_at(end) {
            self.lines.stamp(next).store(Stamp::new(end - 1, false, 0).0, Relaxed);
        }
        write_record(&mut self.lines, line, head, body);
        // PAIR(record-written): the bytes above precede this stamp.
        self.lines.stamp(line).store(Stamp::new(self.tail, flag, len).0, Release);
        self.tail = end;
        true
    }
}

pub struct Reader {
    lines: Lines,
    capacity: u64,
    head: Position,
    /// The position at which the writer is next told.
    free_at: Position,
}

impl Reader {
    pub fn new(lines: Lines, capacity: usize) -> Self {
        Self { lines, capacity: capacity as u64, head: FIRST, free_at: FIRST + capacity as u64 / 4 }
    }

    /// The position of the next record.
    #[inline(always)]
    pub fn head(&self) -> Position {
        self.head
    }

    #[inline(always)]
    fn line(&self) -> usize {
        (self.head & (self.capacity - 1)) as usize
    }

    /// The stamp of the next record, if it is there.
    #[inline(always)]
    pub fn peek(&self) -> Option<Stamp> {
        // PAIR(record-written): having seen the stamp, we also see the record and all that was sent before.
        Some(Stamp(self.lines.stamp(self.line()).load(Acquire))).filter(|stamp| stamp.is_at(self.head))
    }

    /// Lends the record that [`peek`](Self::peek) found, and moves past it.
    #[inline(always)]
    pub fn pop<T>(&mut self, stamp: Stamp, look: impl FnOnce(u64, &[u8]) -> T) -> T {
        let result = read_record(&self.lines, self.line(), stamp.len(), look);
        self.head += lines_for(stamp.len()) as u64;
        result
    }

    /// Gives lines back a quarter of the ring at a time, and returns whether it did.
    #[inline(always)]
    pub fn free(&mut self, freed: &AtomicU64) -> bool {
        let due = self.head >= self.free_at;
        if due {
            // PAIR(ring-freed)
            freed.store(self.head, Release);
            self.free_at = self.head + self.capacity / 4;
        }
        due
    }
}
