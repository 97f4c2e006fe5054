//! A connection's send queue: few signalled requests, and what each completion sets free.

use std::collections::VecDeque;
use std::sync::Arc;

use sendi_btl::{Body, Error, Region, Sink};

use super::pins::Pins;
use crate::sys::{Adapter, Buffers, Operation, Payload, QueuePair, Request};

/// The requests that a send queue holds.
pub const DEPTH: u32 = 128;
/// One request in this many asks for a completion, so a full queue always has one to come.
const SIGNAL_INTERVAL: u32 = 32;
/// A transfer goes in chunks, a few at a time, so that fragments get through in between.
const CHUNK: usize = 1 << 20;
const CHUNKS_IN_FLIGHT: u32 = 4;
/// The periodic ones, the chunks, and one that is signalled because no other is.
pub const MOST_SIGNALLED: usize = (DEPTH / SIGNAL_INTERVAL + CHUNKS_IN_FLIGHT + 1) as usize;

/// The bytes of a fragment's header word.
pub const HEAD: usize = size_of::<u64>();

/// Where one port's outgoing fragments are put together. All its connections share it.
pub struct Outbox {
    inline: Box<[u8]>,
    buffers: Buffers,
    free: Vec<usize>,
    /// The connection that last took each buffer.
    pub holders: [usize; Self::BUFFERS],
    pub requests: u64,
    pub inline_requests: u64,
}

impl Outbox {
    pub const BUFFERS: usize = 128;

    pub fn new(adapter: &Arc<Adapter>, inline: u32) -> Result<Self, Error> {
        Ok(Self {
            inline: vec![0; inline as usize].into(),
            buffers: Buffers::new(adapter, Self::BUFFERS)?,
            free: (0..Self::BUFFERS).collect(),
            holders: [0; Self::BUFFERS],
            requests: 0,
            inline_requests: 0,
        })
    }

    #[inline]
    pub fn has_buffer(&self) -> bool {
        !self.free.is_empty()
    }
}

/// A `get` or a `put`, or what is left of it.
pub struct Rdma {
    pub reads: bool,
    pub local: Region,
    pub pin: usize,
    pub address: u64,
    pub key: u32,
    pub token: u64,
}

enum Held {
    Buffer(usize),
    Chunk,
    LastChunk { pin: usize, token: u64 },
}

/// Requests are numbered from 1, modulo 2³².
pub struct SendQueue {
    pub pair: QueuePair,
    connection: usize,
    posted: u32,
    signalled: u32,
    completed: u32,
    held: VecDeque<(u32, Held)>,
    transfers: VecDeque<Rdma>,
    chunks: u32,
}

impl SendQueue {
    pub fn new(pair: QueuePair, connection: usize) -> Self {
        // Just below the wrap, so that every connection crosses it early.
        let start = u32::MAX - 100;
        let (held, transfers) = Default::default();
        Self {
            pair,
            connection,
            posted: start,
            signalled: start,
            completed: start,
            held,
            transfers,
            chunks: 0,
        }
    }

    /// Each method that posts needs this to hold, unless it says otherwise.
    #[inline]
    pub fn has_room(&self) -> bool {
        self.posted.wrapping_sub(self.completed) < DEPTH
    }

    #[inline]
    pub fn send_inline(
        &mut self,
        outbox: &mut Outbox,
        word: u32,
        head: u64,
        body: Body,
    ) -> Result<(), Error> {
        let bytes = &mut outbox.inline[..HEAD + body.len()];
        assemble(head, body, bytes);
        outbox.requests += 1;
        outbox.inline_requests += 1;
        self.post(Operation::Send { immediate: word }, Payload::Inline(bytes), false)
    }

    pub fn send_copy(&mut self, outbox: &mut Outbox, word: u32, head: u64, body: Body) -> Result<(), Error> {
        let buffer = outbox.free.pop().expect("the caller saw a free buffer");
        let span = outbox.buffers.fill(buffer, HEAD + body.len(), |room| assemble(head, body, room));
        outbox.requests += 1;
        outbox.holders[buffer] = self.connection;
        // An unsignalled send keeps its buffer for as long as its connection is idle.
        let scarce = outbox.free.len() < Outbox::BUFFERS / 2 && self.signalled == self.completed;
        self.post(Operation::Send { immediate: word }, Payload::Registered(span), scarce)?;
        self.held.push_back((self.posted, Held::Buffer(buffer)));
        Ok(())
    }

    pub fn send_notice(&mut self, outbox: &mut Outbox, word: u32) -> Result<(), Error> {
        outbox.requests += 1;
        self.post(Operation::Send { immediate: word }, Payload::Empty, false)
    }

    /// Sees to it that a completion is to come, which frees buffers or shows that the peer is gone. A write
    /// of no bytes needs neither a key nor a buffer there. Needs no room.
    pub fn probe(&mut self, outbox: &mut Outbox) -> Result<(), Error> {
        if self.signalled != self.completed {
            return Ok(());
        }
        outbox.requests += 1;
        self.post(Operation::Write { address: 0, key: 0 }, Payload::Empty, true)
    }

    pub fn enqueue(&mut self, transfer: Rdma) {
        self.transfers.push_back(transfer);
    }

    /// Posts as many chunks as may be in flight. Needs no room.
    pub fn pump(&mut self, outbox: &mut Outbox, pins: &Pins) -> Result<(), Error> {
        while self.chunks < CHUNKS_IN_FLIGHT
            && self.has_room()
            && let Some(transfer) = self.transfers.pop_front()
        {
            let Rdma { reads, local, pin, address, key, token } = transfer;
            let len = local.len().min(CHUNK);
            let operation =
                if reads { Operation::Read { address, key } } else { Operation::Write { address, key } };
            self.post(operation, Payload::Registered(pins.get(pin).span(local.start().addr(), len)), true)?;
            outbox.requests += 1;
            self.chunks += 1;
            let rest = local.part(len, local.len() - len);
            if rest.is_empty() {
                self.held.push_back((self.posted, Held::LastChunk { pin, token }));
            } else {
                self.held.push_back((self.posted, Held::Chunk));
                self.transfers.push_front(Rdma { local: rest, address: address + len as u64, ..transfer });
            }
        }
        Ok(())
    }

    /// Frees what the requests up to `number` held. Returns how many transfers that ended.
    pub fn complete(
        &mut self,
        number: u32,
        outbox: &mut Outbox,
        pins: &mut Pins,
        sink: &mut dyn Sink,
    ) -> usize {
        self.completed = number;
        let mut ended = 0;
        while let Some((_, held)) = self.held.pop_front_if(|(own, _)| number.wrapping_sub(*own) < DEPTH) {
            match held {
                Held::Buffer(buffer) => outbox.free.push(buffer),
                Held::Chunk => self.chunks -= 1,
                Held::LastChunk { pin, token } => {
                    self.chunks -= 1;
                    pins.release(pin);
                    sink.transferred(token);
                    ended += 1;
                }
            }
        }
        ended
    }

    #[inline]
    fn post(&mut self, operation: Operation, payload: Payload, signal: bool) -> Result<(), Error> {
        self.posted = self.posted.wrapping_add(1);
        let signal = signal || self.posted.wrapping_sub(self.signalled) >= SIGNAL_INTERVAL;
        if signal {
            self.signalled = self.posted;
        }
        self.pair.post(Request { operation, payload, signal: signal.then_some(self.posted) })
    }
}

#[inline]
fn assemble(head: u64, body: Body, room: &mut [u8]) {
    let (front, back) = room.split_at_mut(HEAD);
    front.copy_from_slice(&head.to_le_bytes());
    body.write_to(back);
}
