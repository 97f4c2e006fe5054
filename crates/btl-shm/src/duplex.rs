//! Both directions of a pair as one ordered stream each way, over two rings, a mailbox and a pool.
//!
//! A record in a ring has its flag set if its body is a [`Receipt`], or is empty and its header word a signal.

use sendi_btl::Body;

use crate::atomic::AtomicU64;
use crate::lines::Lines;
use crate::mailbox::Mailbox;
use crate::pool::{self, Chunks, Pool, Receipt};
use crate::record::{LARGEST_FORESEEN, Stamp};
use crate::ring::{Capacity, Reader, Writer};
use crate::stores::{self, Stores};

/// The lines of a pair, as one of its ranks sees them.
pub struct PairLines {
    pub mailbox: Lines,
    pub pool: Lines,
    pub incoming: Lines,
    pub outgoing: Lines,
}

/// The record that is next in a stream.
#[derive(Clone, Copy)]
pub enum Next {
    InRing(Stamp),
    /// With its length.
    InMailbox(usize),
}

/// Where a record was put.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Placed {
    Ring,
    Mailbox,
}

pub struct Duplex {
    mailbox: Mailbox,
    pool: Pool,
    /// Without it, every body goes through the caches.
    stores: Option<Stores>,
    /// Records sent since one last came, and how many the run before that had.
    run: u32,
    last_run: u32,
    pub writer: Writer,
    pub reader: Reader,
}

impl Duplex {
    /// `side` says whether this is the higher rank.
    pub fn new(
        lines: PairLines,
        capacity: Capacity,
        chunks: Chunks,
        stores: Option<Stores>,
        side: bool,
    ) -> Self {
        Self {
            mailbox: Mailbox::new(lines.mailbox, side),
            pool: Pool::new(lines.pool, chunks, side),
            stores,
            run: 0,
            last_run: 0,
            writer: Writer::new(lines.outgoing, capacity),
            reader: Reader::new(lines.incoming, capacity),
        }
    }

    /// Publishes a record, unless there is no room.
    #[inline(always)]
    pub fn push(&mut self, freed: &AtomicU64, head: u64, mut body: Body) -> Option<Placed> {
        self.run = self.run.wrapping_add(1);
        // Where several records go at once, the peer polls so early that a long letter is slower.
        if self.mailbox.takes(body.len()) && (body.len() <= LARGEST_FORESEEN || self.last_run <= 1) {
            self.mailbox.post(self.writer.tail(), head, body);
            return Some(Placed::Mailbox);
        }
        if body.len() >= pool::SHORTEST {
            return self.push_long(freed, head, body.reborrow()).then_some(Placed::Ring);
        }
        self.writer.push(freed, self.mailbox.posted, false, head, body).then_some(Placed::Ring)
    }

    /// The fast path of [`push`](Self::push) for a body of one line, which gives up where that would ask the
    /// reader for room.
    #[inline(always)]
    pub fn push_short(&mut self, head: u64, bytes: &[u8]) -> Option<Placed> {
        let placed = if self.mailbox.takes(bytes.len()) {
            self.mailbox.post(self.writer.tail(), head, Body::Bytes(bytes));
            Placed::Mailbox
        } else if self.writer.has_room_for_short() {
            self.writer.push_in_room(self.mailbox.posted, false, head, Body::Bytes(bytes));
            Placed::Ring
        } else {
            return None;
        };
        self.run = self.run.wrapping_add(1);
        Some(placed)
    }

    #[inline(never)]
    fn push_long(&mut self, freed: &AtomicU64, head: u64, mut body: Body) -> bool {
        let (len, letters) = (body.len(), self.mailbox.posted);
        if self.pool.has_chunk() {
            return self.push_in_chunk(freed, head, body);
        }
        let Some(stores) = self.stores.as_mut().filter(|_| len >= stores::SHORTEST) else {
            return self.writer.push(freed, letters, false, head, body);
        };
        let write = &mut |room: &mut [u8]| stores.write(body.reborrow(), room);
        self.writer.push(freed, letters, false, head, Body::Packed { len, write })
    }

    fn push_in_chunk(&mut self, freed: &AtomicU64, head: u64, mut body: Body) -> bool {
        // Written only once the ring has room, and before the stamp.
        let write = &mut |room: &mut [u8]| {
            room.copy_from_slice(bytemuck::bytes_of(&self.pool.fill(body.reborrow())));
        };
        self.writer.push(
            freed,
            self.mailbox.posted,
            true,
            head,
            Body::Packed { len: size_of::<Receipt>(), write },
        )
    }

    /// Publishes a signal for the peer's transport, unless there is no room.
    pub fn signal(&mut self, freed: &AtomicU64, head: u64) -> bool {
        self.writer.push(freed, self.mailbox.posted, true, head, Body::Bytes(&[]))
    }

    /// The next record, if it has come. The mailbox is left alone while the ring has it.
    #[inline(always)]
    pub fn peek(&self) -> Option<Next> {
        match self.reader.peek() {
            Some(record) if record.follows(self.mailbox.taken) => Some(Next::InRing(record)),
            _ => self.mailbox.peek(self.reader.head()).map(Next::InMailbox),
        }
    }

    /// Whether a record of the ring has a body that is worth a chunk, be it in one or not.
    #[inline(always)]
    pub fn is_long(record: Stamp) -> bool {
        if record.flag() { record.len() > 0 } else { record.len() >= pool::SHORTEST }
    }

    /// Asks for the lines that the answers to this rank's latest records are likely to fill.
    #[inline(always)]
    pub fn foresee_answers(&self) {
        if self.run > 0 {
            self.mailbox.foresee(self.run > 1);
        }
    }

    /// Asks for the lines that [`peek`](Self::peek) reads.
    #[inline(always)]
    pub fn foresee_next(&self) {
        self.reader.foresee();
        self.mailbox.foresee(false);
    }

    /// See [`Reader::pop_short`].
    #[inline(always)]
    pub fn pop_short(&mut self, most: usize, look: impl FnOnce(&[(u64, &[u8])]) -> usize) -> usize {
        self.reader.pop_short(self.mailbox.taken, most, look)
    }

    /// Lends the letter that [`peek`](Self::peek) found: its header word and its body.
    #[inline(always)]
    pub fn pop_letter(&mut self, len: usize) -> (u64, &[u8]) {
        self.end_run();
        self.mailbox.take(len)
    }

    /// The same for a record of the ring. A signal has no body.
    #[inline(always)]
    pub fn pop_record(&mut self, record: Stamp) -> (u64, Option<&[u8]>) {
        self.end_run();
        match self.reader.pop(record) {
            (head, body) if !record.flag() => (head, Some(body)),
            (signal, []) => (signal, None),
            (head, receipt) => (head, Some(self.pool.take(bytemuck::pod_read_unaligned(receipt)))),
        }
    }

    #[inline(always)]
    fn end_run(&mut self) {
        if self.run > 0 {
            self.last_run = std::mem::take(&mut self.run);
        }
    }
}
