//! Progress: polling the transports, doing what arrivals asked for, and draining backlogs.

use std::ops::Range;

use sendi_btl::{Armed, Body, Rank};

use crate::rendezvous::Offer;
use crate::request::Stage;
use crate::routes::Route;
use crate::wire::{Head, Kind, RailKey};
use crate::{Pml, Request, State};

/// Work that is found during a poll, when the transports cannot be called.
pub enum Chore {
    Tell(Rank, Control),
    /// With whether the receive takes the lead.
    Accept(Request, Offer, bool),
    Stream(Request, Range<usize>, Box<[RailKey]>),
    Transferred(u64),
    Settle(Request),
    Recalled(Request),
    Reroute(Rank),
}

/// A fragment that needs neither credit nor a sequence number. Its request is the peer's.
pub enum Control {
    Credit(usize),
    Done(Request),
    /// The exception: it is numbered, and its request is ours.
    Recall(Request),
    Recalled(Request),
    /// Ends an offered send, of which this many bytes were taken.
    Fetched(Request, usize),
    Ready(Request, Box<[u8]>),
    /// Follows the bytes on the rail that they were put on.
    Written(Request, Route, usize),
}

impl State {
    #[cold]
    pub(crate) fn tell(&mut self, rank: Rank, control: Control) {
        self.chores.push_back(Chore::Tell(rank, control));
    }
}

impl Pml {
    /// One round over every transport and backlog. Returns whether anything moved.
    #[inline]
    pub fn progress(&mut self) -> bool {
        self.progress_for(None, true)
    }

    /// The same for a spin loop, which waits for the request that it last found incomplete.
    /// Unless `thorough`, sockets are seldom polled while memory has the traffic.
    #[inline(always)]
    pub fn progress_as(&mut self, thorough: bool) -> bool {
        let is_probing = self.sought_message.is_some();
        self.progress_for(self.sought_request.get().filter(|_| !is_probing), thorough)
    }

    #[inline(always)]
    fn progress_for(&mut self, focus: Option<Request>, thorough: bool) -> bool {
        self.state.focus.request = focus;
        let moved = self.transports.poll(&mut self.state, thorough);
        self.do_chores();
        moved | (!self.state.blocked.is_empty() && self.drain_all())
    }

    /// Lets each transport answer what cannot wait for the program, then makes progress.
    pub fn service(&mut self) -> bool {
        self.transports.iter_mut().for_each(|transport| transport.btl.service(&mut self.state));
        self.progress()
    }

    #[inline(always)]
    pub(crate) fn do_chores(&mut self) {
        if !self.state.chores.is_empty() {
            self.do_each_chore();
        }
    }

    fn do_each_chore(&mut self) {
        while let Some(chore) = self.state.chores.pop_front() {
            match chore {
                Chore::Tell(rank, control) => {
                    if self.route(rank)
                        && !(self.state.peers.get(rank).controls.is_empty()
                            && self.send_control(rank, &control))
                    {
                        self.state.peers.get(rank).controls.push_back(control);
                        self.drain(rank);
                    }
                }
                Chore::Accept(request, offer, takes_lead) => self.accept(request, offer, takes_lead),
                Chore::Stream(request, unsent, keys) => self.stream(request, unsent, &keys),
                Chore::Transferred(token) => self.transferred(token),
                Chore::Settle(request) => self.settle(request),
                Chore::Recalled(request) => self.end_as_cancelled(request),
                Chore::Reroute(rank) => {
                    if !self.state.peers.get(rank).routes.eager.is_empty() {
                        self.reroute(rank);
                    }
                }
            }
        }
    }

    fn drain_all(&mut self) -> bool {
        let mut moved = false;
        for place in (0..self.state.blocked.len()).rev() {
            let rank = self.state.blocked[place];
            moved |= self.drain(rank);
            let peer = self.state.peers.get(rank);
            if !peer.has_backlog() {
                peer.is_blocked = false;
                self.state.blocked.swap_remove(place);
            }
        }
        moved
    }

    /// Sends what `rank`'s rails have room for, control first. Returns whether anything left.
    pub(crate) fn drain(&mut self, rank: Rank) -> bool {
        let mut moved = false;
        while let Some(control) = self.state.peers.get(rank).controls.pop_front() {
            if !self.send_control(rank, &control) {
                self.state.peers.get(rank).controls.push_front(control);
                break;
            }
            moved = true;
        }
        let sequence = self.state.peers.get(rank).next_out;
        while let Some(&request) = self.state.peers.get(rank).sends.front()
            && self.advance_send(rank, request)
        {
            self.state.peers.get(rank).sends.pop_front();
        }
        if !self.state.peers.get(rank).stripes.is_empty() {
            moved |= self.advance_stripes(rank);
        }
        let peer = self.state.peers.get(rank);
        if peer.has_backlog() && !peer.is_blocked {
            peer.is_blocked = true;
            self.state.blocked.push(rank);
            self.bell.ring();
        }
        moved || peer.next_out != sequence
    }

    fn send_control(&mut self, rank: Rank, control: &Control) -> bool {
        let to = |kind, request: &Request| Head::new(kind, request.to_bits());
        match control {
            Control::Credit(bytes) => self.emit_anywhere(rank, Head::new(Kind::Credit, *bytes as u64), &[]),
            Control::Done(sender) => self.emit_anywhere(rank, to(Kind::Done, sender), &[]),
            Control::Recall(request) => self.send_recall(rank, *request),
            Control::Recalled(sender) => self.emit_anywhere(rank, to(Kind::Recalled, sender), &[]),
            Control::Fetched(sender, len) => {
                self.emit_anywhere(rank, to(Kind::Done, sender), &(*len as u64).to_ne_bytes())
            }
            Control::Ready(sender, body) => self.emit_anywhere(rank, to(Kind::Ready, sender), body),
            Control::Written(receiver, route, len) => {
                let body = Body::Bytes(&(*len as u64).to_ne_bytes());
                self.transports.emit(route, self.immediate, to(Kind::Written, receiver), body).is_ok()
            }
        }
    }

    /// Hands a small fragment to the first of `rank`'s rails that has room.
    pub(crate) fn emit_anywhere(&mut self, rank: Rank, head: Head, body: &[u8]) -> bool {
        let mut routes = self.state.peers.get(rank).routes.eager.iter();
        routes.any(|route| self.transports.emit(route, self.immediate, head, Body::Bytes(body)).is_ok())
    }

    /// Prepares every transport for a sleep on its descriptor. [`disarm`](Self::disarm) must follow.
    pub fn arm(&mut self) -> Armed {
        let armed = self.transports.iter_mut().fold(Armed::Indefinitely, |armed, it| armed.and(it.btl.arm()));
        // Room that appeared since the last refusal has not been announced to a rank that was awake.
        if self.drain_all() { Armed::Busy } else { armed }
    }

    /// Ends the sleep that [`arm`](Self::arm) prepared.
    pub fn disarm(&mut self) {
        self.transports.iter_mut().for_each(|transport| transport.btl.disarm());
    }

    /// Whether anything waits for progress on this rank that a peer may depend on.
    pub fn has_deferred_work(&self) -> bool {
        !self.state.blocked.is_empty()
            || self.loans.has_transfers()
            || self.transports().iter().any(|transport| transport.btl.has_deferred_work())
    }

    /// Whether the rank may leave: no work is deferred, no message is half received, and no send that nobody
    /// will take is under way. Takes time in proportion to the requests.
    pub fn is_settled(&self) -> bool {
        let requests = &self.state.requests;
        !self.has_deferred_work()
            && !requests.any_matched()
            && requests.detached().all(|slot| slot.stage == Stage::Posted)
    }
}
