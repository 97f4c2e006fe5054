//! Arrivals: fragments are put in order, and their messages matched with posted receives.

use sendi_btl::{Error, Flow, Rank, Sink};

use crate::lead::Lead;
use crate::progress::{Chore, Control};
use crate::recv::{Content, INLINE};
use crate::rendezvous::Offer;
use crate::wire::{self, Head, Kind, Long, RailKey};
use crate::{Envelope, Passage, Request, SEQUENCE_SPAN, State};

impl Sink for State {
    fn fragment(&mut self, from: Rank, head: u64, body: &[u8]) -> Flow {
        let head = Head(head);
        if self.tracer.is_some() || !self.admit_short(from, head) {
            return self.any_fragment(from, head, body);
        }
        self.whole_message(head.envelope(from), body)
    }

    fn fragments(&mut self, from: Rank, run: &[(u64, &[u8])]) -> (usize, Flow) {
        self.take_run(from, run)
    }

    fn can_wait(&mut self, from: Rank, head: u64) -> bool {
        self.defer(from, Head(head))
    }

    fn transferred(&mut self, token: u64) {
        self.chores.push_back(Chore::Transferred(token));
    }

    fn links_changed(&mut self, peer: Rank) {
        self.chores.push_back(Chore::Reroute(peer));
    }

    fn fault(&mut self, error: Error) {
        self.fail(error);
    }
}

impl State {
    /// Whether this is a whole message whose turn has come, with none waiting behind it. If so, its turn is spent.
    #[inline(always)]
    pub(crate) fn admit_short(&mut self, from: Rank, head: Head) -> bool {
        let peer = self.peers.known(from).filter(|peer| head.is_short(peer.next_in) && peer.early.is_empty());
        let Some(peer) = peer else { return false };
        peer.next_in.advance();
        self.fragments_received += 1;
        true
    }

    #[inline(never)]
    fn any_fragment(&mut self, from: Rank, head: Head, body: &[u8]) -> Flow {
        self.fragments_received += 1;
        let understood = match head.kind() {
            Some(
                Kind::Short
                | Kind::Eager
                | Kind::More
                | Kind::Offer
                | Kind::Starved
                | Kind::Lead
                | Kind::Recall,
            ) => self.sequenced(from, head, body),
            Some(Kind::Credit) => {
                let peer = self.peers.get(from);
                peer.credit = peer.credit.saturating_add(head.argument() as usize);
                Some(Flow::Continue)
            }
            // The answer to the last synchronous message often follows its acknowledgement.
            Some(Kind::Done) if Request::from_bits(head.argument()) == self.last_synchronous => {
                self.answer(from, Kind::Done, head, body).map(|()| self.appetite())
            }
            Some(kind) => self.answer(from, kind, head, body).map(|()| Flow::Continue),
            None => None,
        };
        understood.unwrap_or_else(|| {
            self.fail(Error::Failed(format!(
                "rank {from} sent a fragment that makes no sense here (header {:#x}, {} bytes); \
                 check that all ranks use the same version of sendi",
                head.0,
                body.len()
            )));
            Flow::Enough
        })
    }

    /// Handles the fragment if its turn has come, and then those that were waiting for it.
    fn sequenced(&mut self, from: Rank, head: Head, body: &[u8]) -> Option<Flow> {
        let peer = self.peers.get(from);
        if head.sequence() != peer.next_in {
            let repeated = peer.early.insert(head.sequence(), (head, body.into())).is_some();
            // Past half the span, a number could be mistaken for one of the next lap.
            return (!repeated && peer.early.len() < SEQUENCE_SPAN as usize / 2).then_some(Flow::Continue);
        }
        let mut flow = self.in_turn(from, head, body)?;
        loop {
            let peer = self.peers.get(from);
            peer.next_in.advance();
            if peer.early.is_empty() {
                return Some(flow);
            }
            let Some((head, body)) = peer.early.remove(&peer.next_in) else { return Some(Flow::Continue) };
            flow = self.in_turn(from, head, &body)?;
        }
    }

    fn in_turn(&mut self, from: Rank, head: Head, body: &[u8]) -> Option<Flow> {
        let kind = head.kind()?;
        match kind {
            Kind::Short => {
                self.trace(Passage::Arrived, head.envelope(from), body.len());
                return Some(self.whole_message(head.envelope(from), body));
            }
            Kind::Recall => {
                self.drop_recalled(from, Request::from_bits(wire::split::<u64>(body)?.1)?);
                return Some(Flow::Continue);
            }
            Kind::More => return self.continue_assembly(from, body),
            Kind::Lead => return self.take_lead(from, body).map(|()| Flow::Continue),
            _ => {}
        }
        let (payload, long) = wire::split::<Long>(body)?;
        let (envelope, len, sender) =
            (long.envelope(from), long.len as usize, Request::from_bits(long.sender));
        self.trace(Passage::Arrived, envelope, len);
        if kind != Kind::Eager {
            if kind == Kind::Starved
                && let Some(credit) = self.peers.get(from).account.starved(&mut self.spare_credit)
            {
                self.tell(from, Control::Credit(credit));
            }
            let offer = Offer { len, sender: sender?, key: RailKey::all_in(payload).next() };
            self.peers.get(from).lead = Lead::Due(offer.sender);
            return Some(self.kept_message(envelope, Content::Offered(offer)));
        }
        if payload.len() == len {
            return Some(match sender {
                None => self.whole_message(envelope, payload),
                Some(_) => self.synchronous_message(envelope, payload, sender),
            });
        }
        self.start_assembly(envelope, len, sender, payload)
    }

    /// A message whose payload is still in the transport.
    #[inline(always)]
    fn whole_message(&mut self, envelope: Envelope, payload: &[u8]) -> Flow {
        match self.posted.head() {
            Some((position, receive, &request)) if receive == envelope => {
                self.fill(position, request, envelope, payload)
            }
            _ => self.whole_message_out_of_order(envelope, payload),
        }
    }

    #[inline(never)]
    fn whole_message_out_of_order(&mut self, envelope: Envelope, payload: &[u8]) -> Flow {
        self.search_and_fill(envelope, payload)
    }

    #[inline(always)]
    pub(crate) fn search_and_fill(&mut self, envelope: Envelope, payload: &[u8]) -> Flow {
        match self.posted.find_receive(envelope) {
            Some(position) => self.fill(position, *self.posted.get(position).1, envelope, payload),
            None => self.keep_payload(envelope, payload),
        }
    }

    /// A whole message whose sender waits to hear of the match.
    fn synchronous_message(&mut self, envelope: Envelope, payload: &[u8], sender: Option<Request>) -> Flow {
        let Some(request) = self.take_receive(envelope) else {
            return self.keep(envelope, Content::Whole { bytes: payload.to_vec(), sender });
        };
        self.deliver_bytes(request, envelope, payload, sender);
        self.appetite()
    }

    /// Completes the posted receive at `position` with `payload`.
    #[inline(always)]
    fn fill(&mut self, position: usize, request: Request, envelope: Envelope, payload: &[u8]) -> Flow {
        let number = self.unexpected.skip(1);
        if !self.requests.slot(request).fill(envelope, number, payload) {
            return self.fill_slowly(position, envelope, payload);
        }
        self.requests.events += 1;
        self.return_credit(envelope.peer(), payload.len());
        self.posted.take(position);
        self.appetite()
    }

    #[inline(never)]
    fn fill_slowly(&mut self, position: usize, envelope: Envelope, payload: &[u8]) -> Flow {
        let request = self.take_receive_at(position);
        self.deliver_bytes(request, envelope, payload, None);
        self.appetite()
    }

    #[inline(always)]
    fn keep_payload(&mut self, envelope: Envelope, payload: &[u8]) -> Flow {
        if payload.len() > INLINE {
            return self.keep(envelope, Content::Whole { bytes: payload.to_vec(), sender: None });
        }
        if !self.unexpected.has_room() {
            self.unexpected.make_room();
        }
        // Filled where it stays, since a wide load of bytes that were just stored in parts stalls.
        let blank = Content::Tiny { len: payload.len() as u8, bytes: [0; INLINE] };
        if let (_, Some(Content::Tiny { bytes, .. })) = self.unexpected.push_in_room(envelope, blank) {
            sendi_copy::slice(payload, &mut bytes[..payload.len()]);
        }
        self.requests.events += 1;
        Flow::Continue
    }

    /// A message whose content is ours already.
    pub(crate) fn kept_message(&mut self, envelope: Envelope, content: Content) -> Flow {
        let Some(request) = self.take_receive(envelope) else { return self.keep(envelope, content) };
        self.deliver(request, envelope, &content);
        self.appetite()
    }

    fn keep(&mut self, envelope: Envelope, content: Content) -> Flow {
        self.unexpected.push(envelope, content);
        self.requests.events += 1;
        Flow::Continue
    }

    pub(crate) fn take_receive(&mut self, message: Envelope) -> Option<Request> {
        self.posted.find_receive(message).map(|position| self.take_receive_at(position))
    }

    fn take_receive_at(&mut self, position: usize) -> Request {
        let (_, request) = self.posted.take(position);
        self.requests.slot(request).number = self.unexpected.skip(1);
        request
    }

    /// With no receive left, the next message would only be copied into the unexpected queue.
    #[inline(always)]
    pub(crate) fn appetite(&self) -> Flow {
        if self.posted.is_empty() { Flow::Enough } else { Flow::Continue }
    }
}
