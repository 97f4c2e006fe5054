//! The blocking receive's fast path: a short message that comes at once needs no request.

use sendi_btl::{Error, Flow, Rank, Sink};

use crate::wire::Head;
use crate::{Buffer, Envelope, Outcome, Pml, Request, State};

/// Stands in for the state during a poll, for as long as the one receive of the rank is not posted.
struct Expecting<'a> {
    state: &'a mut State,
    from: Envelope,
    into: Buffer,
    result: Option<Result<Outcome, Request>>,
}

impl Pml {
    /// Receives within `polls` polls if it can, and otherwise gives the request of the posted receive.
    #[inline(always)]
    pub fn recv_soon(&mut self, from: Envelope, into: Buffer, polls: u32) -> Result<Outcome, Request> {
        let state = &mut self.state;
        if let Some(position) = state.unexpected.find_message(from) {
            return self.recv_waiting(position, into.moved());
        }
        if !self.tries_early || !state.posted.is_empty() || !state.blocked.is_empty() {
            return Err(self.recv(from, into));
        }
        let mut expecting = Expecting { state, from, into, result: None };
        for _ in 0..polls {
            if self.transports.poll(&mut expecting, false) {
                break;
            }
        }
        let result = match expecting.result {
            Some(result) => result,
            None => Err(expecting.post()),
        };
        self.do_chores();
        result
    }
}

impl Expecting<'_> {
    /// Nothing has been matched since the unexpected queue was searched, so it need not be again.
    #[inline(never)]
    fn post(&mut self) -> Request {
        self.state.post_new(self.from, std::mem::replace(&mut self.into, Buffer::empty()))
    }

    #[inline(never)]
    fn give_way(&mut self, from: Rank, head: u64, body: &[u8]) -> Flow {
        if self.result.is_none() {
            self.result = Some(Err(self.post()));
        }
        self.state.fragment(from, head, body)
    }
}

impl Sink for Expecting<'_> {
    fn fragment(&mut self, from: Rank, head: u64, body: &[u8]) -> Flow {
        let envelope = Head(head).envelope(from);
        if self.result.is_some()
            || !self.from.accepts(envelope)
            || !self.state.is_next_short(from, Head(head))
        {
            return self.give_way(from, head, body);
        }
        self.result = Some(Ok(self.into.fill(envelope, body)));
        self.state.return_credit(from, body.len());
        Flow::Enough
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
