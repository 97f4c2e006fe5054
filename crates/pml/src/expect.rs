//! The blocking receive's fast path: a message that is here already, or comes at once, needs no request.

use sendi_btl::{Error, Flow, Rank, Sink};

use crate::assembly::Spare;
use crate::recv::Content;
use crate::wire::Head;
use crate::{ANY_SOURCE, Buffer, Envelope, Outcome, Pml, Request, State};

/// How far a blocking receive has come. It is no enum, whose copies would be wide loads of narrow stores.
#[derive(Debug, Clone, Copy)]
pub struct Reception {
    /// The request as which it goes on, unless the whole message is in the buffer.
    pub pending: Option<Request>,
    envelope: Envelope,
    len: usize,
}

impl Reception {
    #[inline(always)]
    fn pending(request: Request) -> Self {
        Self { pending: Some(request), envelope: Envelope::new(0, 0, 0), len: 0 }
    }

    /// How it ended, or the request that will say so.
    #[inline(always)]
    pub fn outcome(self) -> Result<Outcome, Request> {
        self.pending.map_or(Ok(Outcome::of(self.envelope, self.len)), Err)
    }
}

/// Stands in for the state during a poll, for as long as the one receive of the rank is not posted.
struct Expecting<'a> {
    state: &'a mut State,
    /// What it accepts, until that is the envelope of what it has taken.
    envelope: Envelope,
    into: Buffer,
    is_open: bool,
    len: usize,
    pending: Option<Request>,
}

impl Pml {
    /// Receives within `polls` polls if it can, and otherwise posts the receive.
    #[inline(always)]
    pub fn recv_soon(&mut self, from: Envelope, mut into: Buffer, polls: impl FnOnce() -> u32) -> Reception {
        let state = &mut self.state;
        if !state.unexpected.is_empty()
            && let Some(position) = state.unexpected.find_message(from)
        {
            let copied = self.tries_early.then(|| state.copy_waiting(position, &mut into)).flatten();
            let Some((envelope, len)) = copied else {
                return Reception::pending(self.recv_waiting(position, into));
            };
            self.do_chores();
            return Reception { pending: None, envelope, len };
        }
        if !self.tries_early || !state.posted.is_empty() || !state.blocked.is_empty() {
            return Reception::pending(self.recv_otherwise(from, into, 0));
        }
        let mut expecting = Expecting { state, envelope: from, into, is_open: true, len: 0, pending: None };
        for _ in 0..polls() {
            if self.transports.poll(&mut expecting, false) {
                break;
            }
        }
        expecting.give_way();
        let Expecting { envelope, len, pending, .. } = expecting;
        self.do_chores();
        Reception { pending, envelope, len }
    }
}

impl State {
    /// Receives the waiting message at `position`, if a copy is all that it takes.
    #[inline(always)]
    fn copy_waiting(&mut self, position: usize, into: &mut Buffer) -> Option<(Envelope, usize)> {
        let (envelope, Content::Tiny { len, bytes }) = self.unexpected.get(position) else {
            return self.copy_longer(position, into.clone());
        };
        let bytes = &bytes[..usize::from(*len)];
        sendi_copy::slice(bytes, into.room_for(bytes)?);
        let len = bytes.len();
        // It owns nothing, and is not even read this way.
        std::mem::forget(self.unexpected.take(position));
        self.return_credit(envelope.peer(), len);
        Some((envelope, len))
    }

    #[inline(never)]
    fn copy_longer(&mut self, position: usize, mut into: Buffer) -> Option<(Envelope, usize)> {
        let (envelope, Content::Whole { bytes, sender: None }) = self.unexpected.get(position) else {
            return None;
        };
        into.room_for(bytes).filter(|room| room.len() < Spare::SHORTEST)?.copy_from_slice(bytes);
        let len = self.unexpected.take(position).1.len();
        self.return_credit(envelope.peer(), len);
        Some((envelope, len))
    }
}

impl Expecting<'_> {
    /// Nothing has been matched since the unexpected queue was searched, so it need not be again.
    #[inline(never)]
    fn post(&mut self) {
        let into = std::mem::replace(&mut self.into, Buffer::empty());
        (self.is_open, self.pending) = (false, Some(self.state.post(self.envelope, into)));
    }

    #[inline(always)]
    fn give_way(&mut self) -> &mut State {
        if self.is_open {
            self.post();
        }
        self.state
    }

    #[inline(never)]
    fn pass_on(&mut self, from: Rank, head: u64, body: &[u8]) -> Flow {
        self.give_way().fragment(from, head, body)
    }
}

impl Sink for Expecting<'_> {
    fn fragment(&mut self, from: Rank, head: u64, body: &[u8]) -> Flow {
        let envelope = Head(head).envelope(from);
        if self.is_open
            && self.envelope.accepts(envelope)
            && let Some(room) = self.into.room_for(body)
            && self.state.admit_short(from, Head(head))
        {
            (self.is_open, self.envelope, self.len) = (false, envelope, body.len());
            sendi_copy::slice(body, room);
            self.state.return_credit(from, body.len());
            return Flow::Enough;
        }
        self.pass_on(from, head, body)
    }

    fn fragments(&mut self, from: Rank, run: &[(u64, &[u8])]) -> (usize, Flow) {
        self.give_way().fragments(from, run)
    }

    fn can_wait(&mut self, from: Rank, head: u64) -> bool {
        if self.is_open && [from, ANY_SOURCE].contains(&self.envelope.peer()) {
            self.state.peers.get(from).deferrals = 0;
            return false;
        }
        self.give_way();
        self.state.focus.request = self.pending;
        self.state.can_wait(from, head)
    }

    fn transferred(&mut self, token: u64) {
        self.state.transferred(token);
    }

    fn links_changed(&mut self, peer: Rank) {
        self.state.links_changed(peer);
    }

    fn fault(&mut self, error: Error) {
        self.state.fault(error);
    }
}
