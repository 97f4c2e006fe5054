//! The datagrams by which two ranks agree on a connection.

use std::collections::VecDeque;
use std::net::Ipv6Addr;
use std::os::fd::{AsFd, BorrowedFd};
use std::sync::Arc;

use rustc_hash::FxHashSet;
use sendi_btl::{Error, Rank};
use serde::{Deserialize, Serialize};

use crate::path::{Path, Terminal};
use crate::sys::{
    Adapter, AddressHandle, Buffers, CompletionQueue, Inbox, Kind, Operation, Outcome, Payload, QueuePair,
    ReceiveQueue, Request,
};

/// How to reach one port of a rank. Its published address is the list of these.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub struct Contact {
    /// Only the job's ranks can read an address, so knowing this proves membership.
    pub secret: [u8; 16],
    /// The place in that list.
    pub rail: u8,
    pub terminal: Terminal,
    /// The number of the datagram queue pair.
    pub datagrams: u32,
}

/// How far one end of a connection has come. Both ends follow the same rule, so either or both may start.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Stage {
    /// It has a queue pair, and does not know the other's.
    Alone,
    /// It can receive.
    Paired,
    /// It knows that the other can receive too, so it may send.
    Ready,
}

impl Stage {
    /// Where an end stands once it has heard that the other is at `theirs`.
    pub fn hearing(self, theirs: Self) -> Self {
        if self != Self::Ready && theirs == Self::Alone { Self::Paired } else { Self::Ready }
    }

    /// Whether an end at this stage repeats its hello until it is answered.
    pub fn wants_answer(self) -> bool {
        self != Self::Ready
    }
}

/// All that the receiver needs to connect and to answer, without the directory.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub struct Hello {
    /// The receiver's secret.
    pub secret: [u8; 16],
    pub rank: Rank,
    pub sender: Contact,
    /// The number of the sender's reliable queue pair.
    pub pair: u32,
    pub stage: Stage,
}

/// The buffers that a [`Greeter`] pins.
pub const SENDS: usize = 16;
pub const RECEIVES: usize = 64;

/// One port's datagram queue pair. Datagrams may be lost.
pub struct Greeter {
    pair: QueuePair,
    completions: CompletionQueue,
    inbox: Inbox,
    outbox: Buffers,
    next_buffer: usize,
    in_flight: VecDeque<AddressHandle>,
    waiting: VecDeque<(Path, u32, Hello)>,
    /// On Ethernet the search for a neighbour that is not there blocks for seconds, so it is seldom repeated.
    unroutable: FxHashSet<Ipv6Addr>,
    pub route_failures: u64,
}

impl Greeter {
    pub fn new(adapter: &Arc<Adapter>, port: u8) -> Result<Self, Error> {
        let mut completions = CompletionQueue::new(adapter, SENDS + RECEIVES)?;
        completions.arm()?;
        let pair = QueuePair::new(&completions, port, Kind::Datagram, SENDS, RECEIVES)?;
        let mut inbox = Inbox::default();
        inbox.grow(adapter, RECEIVES)?;
        inbox.post(ReceiveQueue::Own(&pair))?;
        let outbox = Buffers::new(adapter, SENDS)?;
        let (in_flight, waiting, unroutable, route_failures) = Default::default();
        Ok(Self {
            pair,
            completions,
            inbox,
            outbox,
            next_buffer: 0,
            in_flight,
            waiting,
            unroutable,
            route_failures,
        })
    }

    pub fn number(&self) -> u32 {
        self.pair.number()
    }

    pub fn send(&mut self, path: Path, to: u32, hello: Hello) -> Result<(), Error> {
        self.waiting.push_back((path, to, hello));
        self.flush()
    }

    /// The hellos that have come with `secret`. The descriptor turns readable when there may be more.
    pub fn receive(&mut self, secret: [u8; 16]) -> Result<Vec<Hello>, Error> {
        /// Every datagram's buffer starts with room for a global route header.
        const GRH: usize = 40;
        self.completions.arm()?;
        let mut hellos = Vec::new();
        while let Some((_, outcome)) = self.completions.next() {
            match outcome {
                Outcome::Sent(_) => drop(self.in_flight.pop_front()),
                Outcome::Received(arrival) => {
                    let bytes = self.inbox.open(arrival).get(GRH..).unwrap_or_default();
                    let hello = postcard::from_bytes::<Hello>(bytes).ok();
                    hellos.extend(hello.filter(|hello| hello.secret == secret));
                }
                Outcome::Failed { cause, .. } => {
                    return Err(Error::Failed(format!("an RDMA connection request failed: {cause}")));
                }
            }
        }
        self.inbox.post(ReceiveQueue::Own(&self.pair))?;
        self.flush().map(|()| hellos)
    }

    pub fn has_route(&mut self, path: &Path) -> bool {
        self.route(path).is_some()
    }

    pub fn forget_unroutable(&mut self) {
        self.unroutable.clear();
    }

    fn route(&mut self, path: &Path) -> Option<AddressHandle> {
        let gid = path.global.map(|(_, gid)| gid);
        if gid.is_some_and(|gid| self.unroutable.contains(&gid)) {
            return None;
        }
        let handle = AddressHandle::new(&self.pair, path).ok();
        if handle.is_none() {
            self.unroutable.extend(gid);
            self.route_failures += 1;
        }
        handle
    }

    fn flush(&mut self) -> Result<(), Error> {
        while self.in_flight.len() < SENDS
            && let Some((path, pair, hello)) = self.waiting.pop_front()
        {
            // Without a route the datagram is as good as lost, and its rail is given up in time.
            let Some(to) = self.route(&path) else { continue };
            let bytes = postcard::to_vec(&hello).expect("plain data");
            let span = self.outbox.fill(self.next_buffer, bytes.len(), |room| room.copy_from_slice(&bytes));
            let operation = Operation::Datagram { to: &to, pair };
            self.pair.post(Request { operation, payload: Payload::Registered(span), signal: Some(0) })?;
            self.in_flight.push_back(to);
            self.next_buffer = (self.next_buffer + 1) % SENDS;
        }
        Ok(())
    }
}

impl AsFd for Greeter {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.completions.as_fd()
    }
}

#[cfg(test)]
mod tests {
    use super::Stage::{self, *};

    /// Explores every order of delivery, loss and repetition from a start by one end or both.
    fn explore(ends: [Stage; 2], in_flight: &[(usize, Stage)], steps: u32) -> bool {
        for end in 0..2 {
            assert!(ends[end] != Ready || ends[1 - end] != Alone, "sending to an end that cannot receive");
        }
        let mut connects = ends == [Ready; 2];
        for &(to, theirs) in in_flight.iter().filter(|_| steps > 0) {
            let mut after = ends;
            after[to] = ends[to].hearing(theirs);
            let answer = theirs.wants_answer().then_some((1 - to, after[to]));
            connects |= explore(after, &[in_flight, answer.as_slice()].concat(), steps - 1);
        }
        connects
    }

    #[test]
    fn no_end_sends_before_the_other_can_receive() {
        assert!(explore([Alone; 2], &[(1, Alone)], 6));
        assert!(explore([Alone; 2], &[(1, Alone), (0, Alone)], 6));
    }
}
