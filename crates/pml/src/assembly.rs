//! Joining the fragments of an eager message, in its receive's buffer as soon as it has one.

use sendi_btl::{Flow, Rank};

use crate::recv::Content;
use crate::{Envelope, Outcome, Request, State};

/// An eager message of which some fragments have arrived.
pub struct Assembly {
    envelope: Envelope,
    len: usize,
    sender: Option<Request>,
    destination: Destination,
}

enum Destination {
    Receive {
        request: Request,
        filled: usize,
    },
    /// No receive has matched so far.
    Unexpected(Vec<u8>),
}

/// The memory of the last long unexpected payload. Freeing each would have `malloc` return its pages each time.
#[derive(Default)]
pub struct Spare(Vec<u8>);

impl Spare {
    /// A shorter payload's memory is not kept.
    pub const SHORTEST: usize = 16 << 10;

    pub fn keep(&mut self, bytes: Vec<u8>) {
        if bytes.capacity() >= Self::SHORTEST {
            self.0 = bytes;
        }
    }

    /// Room for `len` bytes, and not much more, unless memory is short.
    fn take(&mut self, len: usize) -> Option<Vec<u8>> {
        let fits = (len..=len + len / 4).contains(&self.0.capacity());
        let mut bytes = if fits { std::mem::take(&mut self.0) } else { Vec::new() };
        bytes.clear();
        bytes.try_reserve_exact(len).ok().map(|()| bytes)
    }
}

impl State {
    /// Handles the first fragment of a message of `len` bytes. `None` if memory is short or it makes no sense.
    pub(crate) fn start_assembly(
        &mut self,
        envelope: Envelope,
        len: usize,
        sender: Option<Request>,
        payload: &[u8],
    ) -> Option<Flow> {
        let destination = Destination::Unexpected(Vec::new());
        self.peers.get(envelope.peer()).assembly = Some(Assembly { envelope, len, sender, destination });
        // A probe can see it from now on.
        self.requests.events += 1;
        self.continue_assembly(envelope.peer(), payload)
    }

    pub(crate) fn continue_assembly(&mut self, from: Rank, payload: &[u8]) -> Option<Flow> {
        self.seek_receive(from)?;
        let in_progress = &mut self.peers.get(from).assembly;
        let assembly = in_progress.as_mut()?;
        let (filled, flow) = match &mut assembly.destination {
            Destination::Receive { request, filled } => {
                self.requests.slot(*request).buffer.write(*filled, payload);
                *filled += payload.len();
                (*filled, Flow::Continue)
            }
            Destination::Unexpected(bytes) => {
                // Stopping after the first fragment lets a caller that probes post its receive.
                let flow = if bytes.capacity() == 0 { Flow::Enough } else { Flow::Continue };
                if flow == Flow::Enough {
                    *bytes = self.spare.take(assembly.len)?;
                }
                bytes.extend_from_slice(payload);
                (bytes.len(), flow)
            }
        };
        if filled != assembly.len {
            return (filled < assembly.len).then_some(flow);
        }
        let Assembly { envelope, len, sender, destination } = in_progress.take()?;
        Some(match destination {
            Destination::Receive { request, .. } => {
                self.finish_eager(request, from, len, sender);
                self.appetite()
            }
            Destination::Unexpected(bytes) => self.kept_message(envelope, Content::Whole { bytes, sender }),
        })
    }

    /// Moves `from`'s message under way into a posted receive, if it has none and one accepts it.
    fn seek_receive(&mut self, from: Rank) -> Option<()> {
        let Assembly { envelope, len, ref destination, .. } = *self.peers.get(from).assembly.as_ref()?;
        if matches!(destination, Destination::Unexpected(_))
            && let Some(request) = self.take_receive(envelope)
        {
            self.bind(request, envelope, len);
            let destination = &mut self.peers.get(from).assembly.as_mut()?.destination;
            let Destination::Unexpected(bytes) = destination else { return None };
            let bytes = std::mem::take(bytes);
            *destination = Destination::Receive { request, filled: bytes.len() };
            self.requests.slot(request).buffer.write(0, &bytes);
            self.spare.keep(bytes);
        }
        Some(())
    }

    /// The envelope and length of the message under way from `peer`, unless a receive has it or will take it.
    pub(crate) fn unclaimed_assembly(&mut self, peer: Rank) -> Option<(Envelope, usize)> {
        let Assembly { envelope, len, ref destination, .. } = *self.peers.known(peer)?.assembly.as_ref()?;
        let is_unclaimed =
            matches!(destination, Destination::Unexpected(_)) && self.posted.find_receive(envelope).is_none();
        is_unclaimed.then_some((envelope, len))
    }

    /// The message under way that a receive with this envelope would take, if it names its source.
    pub(crate) fn probe_assembly(&mut self, receive: Envelope) -> Option<Outcome> {
        let (envelope, len) = self.unclaimed_assembly(receive.peer())?;
        receive.accepts(envelope).then(|| Outcome::of(envelope, len))
    }
}
