//! The trait that transports implement, and the one through which they report.

use std::os::fd::BorrowedFd;
use std::time::Duration;

use crate::{Access, Body, Endpoint, Error, Key, Link, Rank, Refused, Region, Transfer, heap};

/// A transport. One thread at a time calls it, and no method blocks.
///
/// Fragments that one endpoint accepted arrive whole, once and in order. An accepted fragment arrives
/// even if its sender makes no further call: a transport that holds one back rings the
/// [`ServiceBell`](crate::ServiceBell). A failure is reported to the sink of the next poll or service.
pub trait Btl: Send {
    /// What peers need in order to reach this rank. They read it from the [`Directory`](crate::Directory).
    fn address(&self) -> Vec<u8>;

    /// The rails to `peer`, none if it is out of reach. Called before the first send to it, and again after
    /// [`Sink::links_changed`]; an endpoint once given stays usable. Connecting may start here.
    fn reach(&mut self, peer: Rank) -> Result<Vec<Link>, Error>;

    /// Send-immediate: the cheapest way to send, which takes the fragment now or leaves no trace.
    fn sendi(&mut self, _to: Endpoint, _head: u64, _body: Body<'_>) -> Result<(), Refused> {
        Err(Refused::Unsupported)
    }

    /// [`sendi`](Self::sendi) of bytes that lie in one piece, which a call passes in registers. It is worth
    /// overriding only where nanoseconds count.
    fn sendi_bytes(&mut self, to: Endpoint, head: u64, bytes: &[u8]) -> Result<(), Refused> {
        self.sendi(to, head, Body::Bytes(bytes))
    }

    /// Copies the fragment into the transport's own bounded queue. After [`Refused::NoRoom`] the caller
    /// tries again later, and the descriptor of an armed transport turns readable once that is worthwhile.
    fn send(&mut self, to: Endpoint, head: u64, body: Body<'_>) -> Result<(), Refused>;

    /// Lets the peer behind `to` use `region` until [`conceal`](Self::conceal). Without a key, the bytes
    /// travel in fragments.
    fn expose(&mut self, _to: Endpoint, _region: Region, _access: Access) -> Option<Key> {
        None
    }

    /// Whether a key that was exposed on one rail to a peer serves on all of them, later ones too.
    fn shares_keys(&self) -> bool {
        false
    }

    /// Withdraws a key that [`expose`](Self::expose) gave.
    fn conceal(&mut self, _to: Endpoint, _key: Key) {}

    /// Starts to fetch bytes that the peer exposed, queueing without bound. After a refusal the bytes
    /// travel another way. Once it is reported done, neither side touches either buffer.
    fn get(&mut self, _from: Endpoint, _transfer: Transfer) -> Result<(), Refused> {
        Err(Refused::Unsupported)
    }

    /// Starts to store bytes into a region that the peer exposed, queueing without bound. After a refusal
    /// the bytes travel another way. Once it is reported done the local bytes are free, and any fragment
    /// then sent to the same endpoint arrives after them.
    fn put(&mut self, _to: Endpoint, _transfer: Transfer) -> Result<(), Refused> {
        Err(Refused::Unsupported)
    }

    /// Whether both ends of its links can [`map`](Self::map) each other's shared heap.
    fn shares_heap(&self) -> bool {
        false
    }

    /// Maps `len` bytes of the peer's shared heap, to read and write for as long as the process lives.
    /// What a rank did to them before it sent a fragment happens before what its receiver does afterwards.
    fn map(&mut self, _of: Endpoint, _place: heap::Place, _len: usize) -> Result<Region, Error> {
        Err(Error::Failed("this transport shares no memory".into()))
    }

    /// Sends what was held back and reports what has happened. Returns whether anything moved.
    /// This is the spin loop: its cost must not grow with idle peers.
    fn poll(&mut self, sink: &mut dyn Sink) -> bool;

    /// Turns readable when an armed transport has work. `None` if only local calls give it work.
    fn descriptor(&self) -> Option<BorrowedFd<'_>> {
        None
    }

    /// Prepares for a sleep on the [`descriptor`](Self::descriptor). Another thread may send and poll
    /// before [`disarm`](Self::disarm); the descriptor must still turn readable for later work.
    fn arm(&mut self) -> Armed;

    /// Follows every [`arm`](Self::arm), whatever it returned.
    fn disarm(&mut self) {}

    /// Is readable while something cannot wait for the program's next call, such as a request to connect or
    /// a dead peer. The rank's service thread then calls [`service`](Self::service).
    fn service_descriptor(&self) -> Option<BorrowedFd<'_>> {
        None
    }

    /// Does the work that the service descriptor or the service bell announced. A poll follows.
    fn service(&mut self, _sink: &mut dyn Sink) {}

    /// Whether accepted fragments, transfers or connection attempts still need polls or service from this
    /// rank. While so, the service thread keeps calling, and the rank does not finalize.
    fn has_deferred_work(&self) -> bool {
        false
    }

    /// Asks for [`Error::PeerLost`] should `peer` die, even if the two never talk. Used under launchers that
    /// let a job outlive one of its ranks. Follows a [`reach`](Self::reach) that gave a link.
    fn watch(&mut self, _peer: Rank) -> Result<(), Error> {
        Ok(())
    }

    /// Named facts for people to read, such as the device and the inline size granted.
    fn facts(&self) -> Vec<(String, String)> {
        Vec::new()
    }
}

/// Takes what a transport has to report. It never calls back into a transport.
pub trait Sink {
    /// A fragment has arrived. The body has no particular alignment.
    fn fragment(&mut self, from: Rank, head: u64, body: &[u8]) -> Flow;

    /// Several fragments have arrived from one rank. Returns how many it took, which is at least one, and what
    /// the last of them gave. A stream of small messages costs less this way.
    fn fragments(&mut self, from: Rank, run: &[(u64, &[u8])]) -> (usize, Flow) {
        let last = run.iter().position(|&(head, body)| self.fragment(from, head, body) == Flow::Enough);
        last.map_or((run.len(), Flow::Continue), |last| (last + 1, Flow::Enough))
    }

    /// Whether the next fragment from this peer, which has this header word, is better left where it is for this
    /// poll, as it would only be copied aside. A transport need not ask. If it keeps asking, the answer soon turns to no.
    fn can_wait(&mut self, _from: Rank, _head: u64) -> bool {
        false
    }

    /// The `get` or `put` with this token is done.
    fn transferred(&mut self, token: u64);

    /// The rails to `peer`, or their bandwidths, are no longer what [`Btl::reach`] said.
    fn links_changed(&mut self, peer: Rank);

    /// The transport cannot go on, and the job must end.
    fn fault(&mut self, error: Error);
}

/// Whether the sink wants more fragments from this poll.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Flow {
    /// Go on.
    Continue,
    /// The caller has what it waits for. Fragments that can stay where they are save a copy by staying.
    Enough,
}

/// How long the rank may sleep on a transport's descriptor.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Armed {
    /// Not at all: there is work to poll.
    Busy,
    /// Until the descriptor is readable, and no longer than this.
    For(Duration),
    /// Until the descriptor is readable.
    Indefinitely,
}

impl Armed {
    /// The shorter of two sleeps.
    pub fn and(self, other: Self) -> Self {
        match (self, other) {
            (Self::Busy, _) | (_, Self::Busy) => Self::Busy,
            (Self::For(one), Self::For(other)) => Self::For(one.min(other)),
            (Self::Indefinitely, shorter) | (shorter, Self::Indefinitely) => shorter,
        }
    }
}
