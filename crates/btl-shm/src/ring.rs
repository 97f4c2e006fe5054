//! A ring of records from one rank to another, with a second ring behind it for their long bodies.

use arrayvec::ArrayVec;
use sendi_btl::Body;

use crate::atomic::AtomicU64;
use crate::atomic::Ordering::{Acquire, Relaxed, Release};
use crate::lines::Lines;
use crate::record::{self, LARGEST_FORESEEN, Place, Position, SHORT_BODY, Stamp};

/// How far past the tail a writer takes over lines: clear of those that the reader polls.
const WRITE_AHEAD: usize = 4;
const BODY_AHEAD: usize = 8;
/// The most short records that are lent together.
const LONGEST_RUN: usize = 32;
/// A longer body is bulky.
const LONGEST_LIGHT: usize = 8 << 10;

/// The sizes of the two rings, in lines. They are powers of two.
#[derive(Debug, Clone, Copy)]
pub struct Capacity {
    pub records: u32,
    /// At least twice the longest body.
    pub bodies: u32,
    /// The first lines of those, in which every bulky body starts. At least twice the longest body too.
    ///
    /// A stream of a few KiB each is fastest over lines that have left the reader's own cache by the next lap.
    /// A bulky one is fastest over lines that stay there, and so push nothing out of the shared cache.
    pub bulky_bodies: u32,
}

impl Capacity {
    /// A body that passes the end of its ring runs on into spare lines, so that it stays in one piece.
    pub fn lines(self, longest_body: usize) -> usize {
        (self.records + self.bodies) as usize + record::body_lines(longest_body)
    }
}

/// How far one side has come in both rings.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
struct Cursor {
    records: u64,
    /// Wraps around.
    body_lines: u32,
}

impl Cursor {
    #[inline(always)]
    fn position(self) -> Position {
        self.records + 1
    }

    #[inline(always)]
    fn place(self, capacity: Capacity) -> Place {
        let line = self.records as u32 & (capacity.records - 1);
        Place {
            line: line as usize,
            body_line: (capacity.records + (self.body_lines & (capacity.bodies - 1))) as usize,
        }
    }

    /// Where a body of `len` bytes starts: here, or on the next lap.
    #[inline(always)]
    fn before(self, len: usize, capacity: Capacity) -> Self {
        let within_lap = capacity.bodies - 1;
        if len <= LONGEST_LIGHT || self.body_lines & within_lap < capacity.bulky_bodies {
            return self;
        }
        Self { body_lines: (self.body_lines | within_lap).wrapping_add(1), ..self }
    }

    #[inline(always)]
    fn after(self, len: usize) -> Self {
        Self {
            records: self.records + 1,
            body_lines: self.body_lines.wrapping_add(record::body_lines(len) as u32),
        }
    }

    /// The low halves of both counts, which is how the reader tells the writer.
    #[inline(always)]
    fn packed(self) -> u64 {
        self.records << 32 | u64::from(self.body_lines)
    }

    /// The records and the body lines between a [packed](Self::packed) cursor and this.
    #[inline(always)]
    fn since(self, earlier: u64) -> (u32, u32) {
        (
            (self.records as u32).wrapping_sub((earlier >> 32) as u32),
            self.body_lines.wrapping_sub(earlier as u32),
        )
    }
}

pub struct Writer {
    lines: Lines,
    capacity: Capacity,
    tail: Cursor,
    /// The reader's packed cursor when it was last looked at.
    freed: u64,
}

impl Writer {
    pub fn new(lines: Lines, capacity: Capacity) -> Self {
        Self { lines, capacity, tail: Cursor::default(), freed: 0 }
    }

    /// The position of the next record.
    #[inline(always)]
    pub fn tail(&self) -> Position {
        self.tail.position()
    }

    /// Whether the reader has freed lines since the last refusal.
    pub fn has_new_room(&self, freed: &AtomicU64) -> bool {
        // Relaxed: `push` loads it again before it writes.
        freed.load(Relaxed) != self.freed
    }

    #[inline(always)]
    fn has_room_up_to(&self, end: Cursor) -> bool {
        let (records, body_lines) = end.since(self.freed);
        records <= self.capacity.records && body_lines <= self.capacity.bodies
    }

    /// Appends a record, unless the ring is full.
    #[inline(always)]
    pub fn push(&mut self, freed: &AtomicU64, letters: u8, flag: bool, head: u64, body: Body) -> bool {
        let start = self.tail.before(body.len(), self.capacity);
        let end = start.after(body.len());
        if !self.has_room_up_to(end) {
            // PAIR(ring-freed): the reader has finished with the lines before its cursor.
            self.freed = freed.load(Acquire);
            if !self.has_room_up_to(end) {
                return false;
            }
        }
        self.tail = start;
        self.push_in_room(letters, flag, head, body);
        true
    }

    /// Whether a short record fits, without asking the reader.
    #[inline(always)]
    pub fn has_room_for_short(&self) -> bool {
        self.tail.since(self.freed).0 < self.capacity.records
    }

    /// Appends a record that is known to fit.
    #[inline(always)]
    pub fn push_in_room(&mut self, letters: u8, flag: bool, head: u64, body: Body) {
        let (place, len) = (self.tail.place(self.capacity), body.len());
        let stamp = Stamp::new(self.tail(), letters, flag, len);
        self.tail.records += 1;
        // Stores leave a core in order, so one that must first fetch its line holds up all that follow.
        self.lines.prefetch_to_write(place.line + WRITE_AHEAD);
        if len > SHORT_BODY {
            self.tail.body_lines = self.tail.body_lines.wrapping_add(record::body_lines(len) as u32);
            let foreseen = if len <= LARGEST_FORESEEN { record::body_lines(len) } else { 0 };
            (0..foreseen).for_each(|line| self.lines.prefetch_to_write(place.body_line + BODY_AHEAD + line));
        }
        place.write(&mut self.lines, stamp, head, body);
    }
}

pub struct Reader {
    lines: Lines,
    capacity: Capacity,
    head: Cursor,
    /// The packed cursor that the writer was last told.
    freed: u64,
}

impl Reader {
    pub fn new(lines: Lines, capacity: Capacity) -> Self {
        Self { lines, capacity, head: Cursor::default(), freed: 0 }
    }

    /// The position of the next record.
    #[inline(always)]
    pub fn head(&self) -> Position {
        self.head.position()
    }

    /// The stamp of the next record, if it is there.
    #[inline(always)]
    pub fn peek(&self) -> Option<Stamp> {
        Some(self.head.place(self.capacity).stamp(&self.lines)).filter(|stamp| stamp.is_at(self.head()))
    }

    /// The header word of the record that [`peek`](Self::peek) found.
    #[inline(always)]
    pub fn peek_header(&self) -> u64 {
        self.head.place(self.capacity).read(&self.lines, 0).0
    }

    /// Asks for the line of the next record.
    #[inline(always)]
    pub fn foresee(&self) {
        self.lines.prefetch(self.head.place(self.capacity).line);
    }

    /// Lends up to `most` of the plain, short records that come next, and moves past as many as `look` says that
    /// it took. Streams of small messages spend their time here.
    #[inline(always)]
    pub fn pop_short(
        &mut self,
        letters: u8,
        most: usize,
        look: impl FnOnce(&[(u64, &[u8])]) -> usize,
    ) -> usize {
        let first = self.head.place(self.capacity).line;
        let mut due = Stamp::new(self.head(), letters, false, 0);
        let count = most.min(LONGEST_RUN).min(self.capacity.records as usize - first);
        let lines = self.lines.part(first, count);
        let mut run = ArrayVec::<_, LONGEST_RUN>::new();
        run.extend((0..count).map_while(|line| {
            let place = Place { line, body_line: 0 };
            let len = place.stamp(&lines).short_len(due)?;
            due = due.advanced();
            Some(place.read(&lines, len))
        }));
        if run.is_empty() {
            return 0;
        }
        let taken = look(&run);
        self.head.records += taken as u64;
        taken
    }

    /// Lends the record that [`peek`](Self::peek) found, and moves past it.
    #[inline(always)]
    pub fn pop(&mut self, stamp: Stamp) -> (u64, &[u8]) {
        let start = self.head.before(stamp.len(), self.capacity);
        self.head = start.after(stamp.len());
        if stamp.flag() {
            // The record names a chunk, and the next ones can be fetched while that is copied.
            (0..2).for_each(|line| self.lines.prefetch(self.head.place(self.capacity).line + line));
        }
        start.place(self.capacity).read(&self.lines, stamp.len())
    }

    /// Gives lines back a quarter of the records or of the bulky part at a time, and returns whether it did.
    #[inline(always)]
    pub fn free(&mut self, freed: &AtomicU64) -> bool {
        let (records, body_lines) = self.head.since(self.freed);
        let due = records > self.capacity.records / 4 || body_lines > self.capacity.bulky_bodies / 4;
        if due {
            self.freed = self.head.packed();
            // PAIR(ring-freed)
            freed.store(self.freed, Release);
        }
        due
    }
}
