//! One connection to one peer: when to write, and what to do with each frame read.

use std::collections::VecDeque;
use std::io::{self, ErrorKind};
use std::time::Instant;

use nix::sys::epoll::{Epoll, EpollEvent, EpollFlags};
use sendi_btl::{Body, Error, Flow, Rank, Sink, Transfer};

use crate::burst::{self, Bursts};
use crate::conduit::{self, Conduit};
use crate::connect::{self, Connection};
use crate::frame::Frame;
use crate::inbox::{self, Inbox};
use crate::memory::Exposed;
use crate::meter::Meter;
use crate::outbox::{Handling, Outbox};

/// A burst is written whenever it has grown to this.
const BURST_BYTES: usize = 32 << 10;
/// From this size on, copying a body to join it to others costs more than it saves.
const LARGE_BODY: usize = 8 << 10;

/// What all rails of a rank share.
#[derive(Default)]
pub struct Common {
    pub exposed: Exposed,
    pub bursts: Bursts,
    /// Transfers that are done and not reported yet.
    pub done: Vec<u64>,
    /// How many transfers wait for a receipt.
    pub unreceipted: usize,
    /// Opened for the first long transfer, if it can be, and missing while a rail has bytes in it.
    conduit: Option<Box<Conduit>>,
    has_tried_conduit: bool,
    inboxes: Spares,
    outboxes: Spares,
}

/// Buffers that no rail needs now, so that an idle rail holds none.
#[derive(Default)]
struct Spares(Vec<Vec<u8>>);

impl Spares {
    #[inline]
    fn lend(&mut self, buffer: &mut Vec<u8>) {
        if buffer.capacity() == 0 {
            *buffer = self.0.pop().unwrap_or_default();
        }
    }

    #[inline]
    fn reclaim(&mut self, buffer: &mut Vec<u8>) {
        let buffer = std::mem::take(buffer);
        if self.0.len() < 4 && buffer.capacity() > 0 {
            self.0.push(buffer);
        }
    }
}

/// How reading a rail ended.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Intake {
    Nothing,
    Something,
    /// The sink has had enough, and whole frames may be left in the inbox.
    Interrupted,
}

pub struct Rail {
    pub peer: Rank,
    /// `None` until it is made, and after it is lost.
    pub connection: Option<Connection>,
    pub outbox: Outbox,
    inbox: Inbox,
    /// The tokens of the transfers whose marks are not answered yet, oldest first.
    marked: VecDeque<u64>,
    /// The bytes put since the peer was last heard from with none of those left.
    run: usize,
    /// Present if the peer has several rails.
    pub meter: Option<Box<Meter>>,
    burst: burst::Part,
    /// Whether the socket did not take all of the last write.
    pub full: bool,
    /// Whether a send was refused and its caller has not been told of room since.
    pub refused: bool,
    /// Whether it is on the transport's list of rails with something to write.
    pub listed: bool,
    pub lost: bool,
    /// What the transport's `epoll` watches the socket for.
    interest: EpollFlags,
}

const _: () = assert!(size_of::<Rail>() <= 384);

impl Rail {
    pub fn new(peer: Rank) -> Self {
        Self {
            peer,
            connection: None,
            outbox: Outbox::default(),
            inbox: Inbox::default(),
            marked: VecDeque::new(),
            run: 0,
            meter: None,
            burst: burst::Part::default(),
            full: false,
            refused: false,
            listed: false,
            lost: false,
            interest: EpollFlags::empty(),
        }
    }

    /// Takes a fragment. It goes straight to the socket unless it is to wait for the rest of a burst.
    #[inline]
    pub fn send(&mut self, head: u64, body: Body<'_>, common: &mut Common) -> io::Result<()> {
        common.outboxes.lend(&mut self.outbox.frames);
        let Some(connection) = self.connection.as_ref().filter(|_| !self.full) else {
            self.outbox.push(head, body);
            return Ok(());
        };
        match body {
            Body::Bytes(bytes) if bytes.len() >= LARGE_BODY => {
                self.outbox.push_through(&connection.socket, head, bytes);
            }
            body => {
                self.outbox.push(head, body);
                if common.bursts.holds(&mut self.burst, Instant::now()) && self.outbox.held() < BURST_BYTES {
                    return Ok(());
                }
            }
        }
        self.flush(common)?;
        common.bursts.wrote(Instant::now());
        Ok(())
    }

    /// Takes a transfer. If it is lent, or the rail is measured, it is done only when the peer has read it.
    pub fn put(&mut self, transfer: Transfer, common: &mut Common) {
        self.run = self.run.saturating_add(transfer.local.len());
        let is_lent = transfer.local.len() >= conduit::SHORTEST && self.run > conduit::COPIED_FIRST;
        if is_lent && !std::mem::replace(&mut common.has_tried_conduit, true) {
            common.conduit = Conduit::open().ok().map(Box::new);
        }
        if let Some(meter) = &mut self.meter {
            meter.start(transfer.token, transfer.local.len(), Instant::now());
        }
        let handling = match (is_lent, &self.meter) {
            (true, _) => Handling::Lent,
            (false, Some(_)) => Handling::Marked,
            (false, None) => Handling::Plain,
        };
        if handling != Handling::Plain {
            self.marked.push_back(transfer.token);
            common.unreceipted += 1;
        }
        self.outbox.push_put(transfer, handling);
    }

    /// Writes what the socket takes. Returns whether that was anything.
    pub fn flush(&mut self, common: &mut Common) -> io::Result<bool> {
        let Some(connection) = &self.connection else { return Ok(false) };
        common.outboxes.lend(&mut self.outbox.frames);
        let wrote = self.outbox.flush(&connection.socket, &mut common.conduit, &mut common.done)?;
        self.full = !self.outbox.is_empty();
        if !self.full {
            common.outboxes.reclaim(&mut self.outbox.frames);
        }
        Ok(wrote)
    }

    /// Delivers the frames that an interruption left or, with `read`, those that the socket has.
    pub fn receive(&mut self, read: bool, common: &mut Common, sink: &mut dyn Sink) -> io::Result<Intake> {
        let Some(connection) = &self.connection else { return Ok(Intake::Nothing) };
        common.inboxes.lend(&mut self.inbox.buffer);
        if self.inbox.buffer.is_empty() {
            self.inbox.buffer = vec![0; inbox::BUFFER];
        }
        let came = !read || self.inbox.fill(&connection.socket, self.peer, &mut common.exposed)?;
        let intake = if came { self.deliver(common, sink)? } else { Intake::Nothing };
        if came && self.marked.is_empty() {
            self.run = 0;
        }
        if self.inbox.is_empty() {
            common.inboxes.reclaim(&mut self.inbox.buffer);
        }
        Ok(intake)
    }

    fn deliver(&mut self, common: &mut Common, sink: &mut dyn Sink) -> io::Result<Intake> {
        while let Some(frame) = self.inbox.next(self.peer, &mut common.exposed)? {
            match frame {
                Frame::Fragment(head, body) => {
                    if sink.fragment(self.peer, head, body) == Flow::Enough && !self.inbox.is_empty() {
                        return Ok(Intake::Interrupted);
                    }
                }
                Frame::Put(_) => {}
                Frame::Mark => Frame::Receipt.append_to(&mut self.outbox.frames),
                Frame::Receipt => {
                    let token = self
                        .marked
                        .pop_front()
                        .ok_or_else(|| inbox::invalid("it sent a receipt for nothing"))?;
                    if self.meter.as_mut().is_some_and(|meter| meter.finish(token, Instant::now())) {
                        sink.links_changed(self.peer);
                    }
                    common.unreceipted -= 1;
                    sink.transferred(token);
                }
            }
        }
        Ok(Intake::Something)
    }

    /// Has `epoll` report, if `wanted`, arrivals and the room that a full socket gets.
    #[inline]
    pub fn enrol(&mut self, epoll: &Epoll, token: u64, wanted: bool) -> io::Result<()> {
        let Some(Connection { socket, .. }) = &self.connection else { return Ok(()) };
        let mut interest = EpollFlags::empty();
        interest.set(EpollFlags::EPOLLIN, wanted);
        interest.set(EpollFlags::EPOLLOUT, wanted && self.full);
        match std::mem::replace(&mut self.interest, interest) {
            before if before == interest => {}
            before if before.is_empty() => epoll.add(socket, EpollEvent::new(interest, token))?,
            _ if wanted => epoll.modify(socket, &mut EpollEvent::new(interest, token))?,
            _ => epoll.delete(socket)?,
        }
        Ok(())
    }

    /// Gives up the connection and all that waits for it.
    #[cold]
    pub fn lose(&mut self, error: &io::Error, epoll: &Epoll, common: &mut Common) -> Error {
        // Closing is not enough while a child process holds a copy of the socket.
        _ = self.enrol(epoll, 0, false);
        common.unreceipted -= self.marked.len();
        let host = self.connection.as_ref().map_or("its host", |connection| &connection.peer.host);
        let cause = match error.kind() {
            ErrorKind::UnexpectedEof | ErrorKind::ConnectionReset | ErrorKind::BrokenPipe => {
                connect::ended(host)
            }
            _ => format!("the connection to {host} failed: {error}"),
        };
        *self = Self { lost: true, listed: self.listed, ..Self::new(self.peer) };
        Error::PeerLost { peer: self.peer, cause }
    }
}
