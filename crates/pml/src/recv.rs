//! Receiving: a receive takes the first waiting message that it accepts, or waits for one.

use sendi_btl::Rank;

use crate::progress::{Chore, Control};
use crate::rendezvous::Offer;
use crate::request::{Slot, Stage};
use crate::{Buffer, Envelope, Outcome, Pml, Request, State, matching};

const INLINE: usize = 32;

/// What is kept of a message until it is received.
#[derive(Debug)]
pub enum Content {
    /// Needs no allocation.
    Tiny {
        len: u8,
        bytes: [u8; INLINE],
    },
    Whole {
        bytes: Vec<u8>,
        sender: Option<Request>,
    },
    Offered(Offer),
}

// With its place in all four indexes, a waiting envelope stays within 128 bytes.
const _: () = assert!(size_of::<matching::Entry<Content>>() <= 64);

impl Content {
    #[inline]
    pub fn of(payload: &[u8], sender: Option<Request>) -> Self {
        if payload.len() > INLINE || sender.is_some() {
            return Self::Whole { bytes: payload.to_vec(), sender };
        }
        let mut bytes = [0; INLINE];
        sendi_btl::copy(payload, &mut bytes[..payload.len()]);
        Self::Tiny { len: payload.len() as u8, bytes }
    }

    pub fn len(&self) -> usize {
        match self {
            Self::Tiny { len, .. } => usize::from(*len),
            Self::Whole { bytes, .. } => bytes.len(),
            Self::Offered(offer) => offer.len,
        }
    }
}

/// A message that a matched probe took out of matching. It must be received.
#[derive(Debug)]
pub struct Message {
    envelope: Envelope,
    content: Content,
}

impl Message {
    /// Its source, tag and length.
    pub fn outcome(&self) -> Outcome {
        Outcome::of(self.envelope, self.content.len())
    }
}

impl Pml {
    /// Starts a receive into `into`.
    #[inline(always)]
    pub fn recv(&mut self, from: Envelope, into: Buffer) -> Request {
        let (request, _) = self.state.requests.insert(Stage::Posted, from, into);
        self.post(request, from)
    }

    /// Starts a receive with no buffer. One is made once the length is known, aligned to `align`.
    pub fn recv_allocating(&mut self, from: Envelope, align: usize) -> Request {
        let request = self.state.insert_allocating(from, align);
        self.post(request, from)
    }

    #[inline(always)]
    fn post(&mut self, request: Request, from: Envelope) -> Request {
        match self.state.unexpected.find_message(from) {
            None => self.state.requests.slot(request).number = self.state.posted.push(from, request),
            Some(position) => self.receive_waiting(request, position),
        }
        request
    }

    fn receive_waiting(&mut self, request: Request, position: usize) {
        let (envelope, content) = self.state.unexpected.take(position);
        self.receive(request, Message { envelope, content });
    }

    #[inline]
    fn receive(&mut self, request: Request, message: Message) -> Request {
        self.state.deliver(request, message.envelope, &message.content);
        self.do_chores();
        request
    }

    /// The message that a receive from `from` would take now.
    pub fn probe(&mut self, from: Envelope) -> Option<Outcome> {
        let position = self.state.unexpected.find_message(from)?;
        let (envelope, content) = self.state.unexpected.get(position);
        Some(Outcome::of(envelope, content.len()))
    }

    /// A matched probe: no other receive can take the message that it finds.
    pub fn claim(&mut self, from: Envelope) -> Option<Message> {
        let position = self.state.unexpected.find_message(from)?;
        let (envelope, content) = self.state.unexpected.take(position);
        Some(Message { envelope, content })
    }

    /// Starts to receive a claimed message into `into`.
    pub fn recv_claimed(&mut self, message: Message, into: Buffer) -> Request {
        let (request, _) = self.state.requests.insert(Stage::Posted, message.envelope, into);
        self.receive(request, message)
    }

    /// Starts to receive a claimed message with no buffer.
    pub fn recv_claimed_allocating(&mut self, message: Message, align: usize) -> Request {
        let request = self.state.insert_allocating(message.envelope, align);
        self.receive(request, message)
    }

    /// Completes a receive that has not matched, as cancelled. Anything else goes on, and gives `false`.
    pub fn cancel(&mut self, request: Request) -> bool {
        let State { requests, posted, .. } = &mut self.state;
        let slot = requests.get(request).filter(|slot| slot.stage == Stage::Posted);
        let Some(position) = slot.and_then(|slot| posted.find_numbered(slot.number, &request)) else {
            return false;
        };
        posted.take(position);
        requests.slot(request).len = 0;
        requests.finish(request, Stage::Cancelled);
        true
    }

    /// Whether a receive is posted on `context`. Takes time in proportion to the posted queue.
    pub fn has_posted(&self, context: u32) -> bool {
        self.state.posted.iter().any(|(envelope, _)| envelope.context == context)
    }

    /// The messages that wait for a receive, oldest first, each with its length.
    pub fn unexpected(&self) -> impl Iterator<Item = (Envelope, usize)> {
        self.state.unexpected.iter().map(|(envelope, content)| (envelope, content.len()))
    }
}

impl State {
    fn insert_allocating(&mut self, from: Envelope, align: usize) -> Request {
        let (request, slot) = self.requests.insert(Stage::Posted, from, Buffer::empty());
        slot.allocates = Some(align.next_power_of_two().ilog2() as u8);
        request
    }

    /// Tells a receive which message it has matched.
    #[inline(always)]
    pub(crate) fn bind(&mut self, request: Request, envelope: Envelope, len: usize) -> &mut Slot {
        if self.requests.slot(request).allocates.is_some() {
            self.requests.allocate(request, len);
        }
        let slot = self.requests.slot(request);
        (slot.stage, slot.envelope, slot.len) = (Stage::Matched, envelope, len);
        slot
    }

    #[inline]
    pub(crate) fn deliver(&mut self, request: Request, envelope: Envelope, content: &Content) {
        let (bytes, sender) = match content {
            Content::Tiny { len, bytes } => (&bytes[..usize::from(*len)], None),
            Content::Whole { bytes, sender } => (&bytes[..], *sender),
            Content::Offered(offer) => {
                self.bind(request, envelope, offer.len);
                return self.chores.push_back(Chore::Accept(request, *offer));
            }
        };
        self.bind(request, envelope, bytes.len()).buffer.write(0, bytes);
        self.finish_eager(request, envelope.peer, bytes.len(), sender);
    }

    /// Completes the receive of an eager message, and gives its sender what it is owed.
    #[inline(always)]
    pub(crate) fn finish_eager(&mut self, request: Request, from: Rank, len: usize, sender: Option<Request>) {
        self.requests.finish(request, Stage::Complete);
        if let Some(credit) = self.peers.get(from).account.received(len) {
            self.tell(from, Control::Credit(credit));
        }
        if let Some(sender) = sender {
            self.tell(from, Control::Done(sender));
        }
    }
}
