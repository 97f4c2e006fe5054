//! A whole transport, over Unix datagram sockets: they keep order and boundaries, and lose nothing.

use std::io::{self, ErrorKind};
use std::os::fd::{AsFd, BorrowedFd};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixDatagram};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use sendi::btl::{
    Armed, Body, Btl, Component, Endpoint, Error, LatencyClass, Link, Rank, Refused, Setup, Sink,
};

pub const COMPONENT: Component = Component {
    name: "datagram",
    class: LatencyClass::Socket,
    settings: &[],
    by_default: |_| false,
    open: |setup| Ok(Box::new(Datagram::open(setup).map_err(|cause| Error::os("bind a socket", cause))?)),
};

/// The bytes that this process has sent by datagram. A statistic, so `Relaxed` will do.
pub static SENT: AtomicUsize = AtomicUsize::new(0);

const FRAGMENT_LIMIT: usize = 32 << 10;
/// An address is the socket's name, then a password, since any user can send to the socket.
const NAME: usize = 16;
const PASSWORD: usize = 16;
/// A datagram is the receiver's password, the sender's rank, the header word and the body.
const PREFIX: usize = PASSWORD + size_of::<Rank>() + size_of::<u64>();

struct Datagram {
    setup: Setup,
    address: [u8; NAME + PASSWORD],
    socket: UnixDatagram,
    /// The addresses of the peers reached so far, by endpoint.
    peers: Vec<(Rank, Vec<u8>)>,
    outgoing: Vec<u8>,
    incoming: Vec<u8>,
    refused: bool,
    fault: Option<Error>,
}

impl Datagram {
    fn open(setup: &Setup) -> io::Result<Self> {
        let mut address = [0; NAME + PASSWORD];
        getrandom::fill(&mut address)?;
        let socket = UnixDatagram::bind_addr(&SocketAddr::from_abstract_name(&address[..NAME])?)?;
        socket.set_nonblocking(true)?;
        let (setup, incoming) = (setup.clone(), vec![0; PREFIX + FRAGMENT_LIMIT]);
        let (peers, outgoing) = Default::default();
        Ok(Self { setup, address, socket, peers, outgoing, incoming, refused: false, fault: None })
    }

    fn parse(&self, len: usize) -> Option<(Rank, u64, &[u8])> {
        let (rank, rest) = self.incoming[..len].strip_prefix(&self.address[NAME..])?.split_first_chunk()?;
        let (head, body) = rest.split_first_chunk()?;
        Some((Rank::from_ne_bytes(*rank), u64::from_ne_bytes(*head), body))
    }

    /// Writes out the datagram in `outgoing`, if there is one. Returns whether the way is clear.
    fn flush(&mut self) -> bool {
        let Some((endpoint, datagram)) = self.outgoing.split_first_chunk() else { return true };
        let (peer, address) = &self.peers[u32::from_ne_bytes(*endpoint) as usize];
        let name = SocketAddr::from_abstract_name(&address[..NAME]);
        match name.and_then(|name| self.socket.send_to_addr(datagram, &name)) {
            Ok(len) => _ = SENT.fetch_add(len - PREFIX, Ordering::Relaxed),
            Err(error) if error.kind() == ErrorKind::WouldBlock => return false,
            Err(error) => self.fault = Some(Error::PeerLost { peer: *peer, cause: error.to_string() }),
        }
        self.outgoing.clear();
        true
    }
}

impl Btl for Datagram {
    fn address(&self) -> Vec<u8> {
        self.address.into()
    }

    fn reach(&mut self, peer: Rank) -> Result<Vec<Link>, Error> {
        if self.setup.job.is_local(peer) && self.peers.iter().all(|known| known.0 != peer) {
            self.peers.extend(self.setup.directory.address_of(peer)?.map(|address| (peer, address)));
        }
        let link = |endpoint| Link {
            endpoint: Endpoint(endpoint as u32),
            id: 0,
            rail: String::new(),
            bandwidth: 2500,
            sendi_limit: None,
            fragment_limit: FRAGMENT_LIMIT,
            eager_limit: FRAGMENT_LIMIT,
            get: false,
            put: false,
        };
        Ok(self.peers.iter().position(|known| known.0 == peer).map(link).into_iter().collect())
    }

    fn send(&mut self, to: Endpoint, head: u64, body: Body<'_>) -> Result<(), Refused> {
        if body.len() > FRAGMENT_LIMIT {
            return Err(Refused::TooLarge);
        }
        // A refusal must leave the body unwritten, so the queue holds one datagram that the kernel refused.
        if !self.flush() {
            self.refused = true;
            return Err(Refused::NoRoom);
        }
        self.outgoing.extend(to.0.to_ne_bytes());
        self.outgoing.extend(&self.peers[to.0 as usize].1[NAME..]);
        self.outgoing.extend(self.setup.job.rank.to_ne_bytes());
        self.outgoing.extend(head.to_ne_bytes());
        body.append_to(&mut self.outgoing);
        self.flush();
        if self.has_deferred_work() {
            self.setup.bell.ring();
        }
        Ok(())
    }

    fn poll(&mut self, sink: &mut dyn Sink) -> bool {
        let flushed = !self.outgoing.is_empty() && self.flush();
        self.fault.take().into_iter().for_each(|fault| sink.fault(fault));
        let Ok(len) = self.socket.recv(&mut self.incoming) else { return flushed };
        if let Some((from, head, body)) = self.parse(len) {
            sink.fragment(from, head, body);
        }
        true
    }

    fn descriptor(&self) -> Option<BorrowedFd<'_>> {
        Some(self.socket.as_fd())
    }

    fn arm(&mut self) -> Armed {
        // The descriptor does not tell of room at a peer, so a sender that waits for it sleeps only briefly.
        let waits = std::mem::take(&mut self.refused) || self.has_deferred_work();
        if waits { Armed::For(Duration::from_millis(1)) } else { Armed::Indefinitely }
    }

    fn has_deferred_work(&self) -> bool {
        !self.outgoing.is_empty() || self.fault.is_some()
    }
}

#[cfg(test)]
mod conformance {
    use sendi::btl::conformance::Suite;

    sendi::btl::conformance_tests!(Suite::new(super::COMPONENT, &[0, 0, 0]));
}
