//! All the rails of a rank: which to write, which to read, and how to sleep on them.

use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::time::Instant;

use nix::sys::epoll::{Epoll, EpollCreateFlags, EpollEvent, EpollFlags, EpollTimeout};
use nix::sys::eventfd::{EfdFlags, EventFd};
use rustc_hash::FxHashMap;
use sendi_btl::{
    Access, Armed, Body, Endpoint, Error, Key, Link, Rank, Refused, Region, ServiceBell, Sink, Transfer,
};

use crate::connect::Connection;
use crate::frame::FRAGMENT_LIMIT;
use crate::meter::Meter;
use crate::rail::{Common, Intake, Rail};

/// A rail refuses fragments while it holds this many bytes.
const OUTBOX_LIMIT: usize = 128 << 10;
const EAGER_LIMIT: usize = 64 << 10;
/// With no more rails than this, trying each socket costs less than asking `epoll` first.
const FEW_RAILS: usize = 2;
/// The token of `wake` in the `epoll`. Those of rails are their endpoints.
const WAKE: u64 = u64::MAX;

pub struct Rails {
    bell: ServiceBell,
    /// By endpoint.
    rails: Vec<Rail>,
    by_peer: FxHashMap<Rank, Vec<usize>>,
    common: Common,
    /// The rails that have something to write.
    unwritten: Vec<usize>,
    /// The rail whose delivery the sink interrupted.
    interrupted: Option<usize>,
    polls: usize,
    faults: Vec<Error>,
    /// Holds the sockets of few rails only during a sleep, since it adds to the cost of every packet.
    epoll: Epoll,
    /// Ends a sleep for work that no socket shows.
    wake: EventFd,
    armed: bool,
    woken: bool,
    /// Whether a refused sender has got room since the last sleep.
    room_made: bool,
}

impl Rails {
    pub fn new(bell: ServiceBell) -> io::Result<Self> {
        let epoll = Epoll::new(EpollCreateFlags::EPOLL_CLOEXEC)?;
        let wake = EventFd::from_flags(EfdFlags::EFD_CLOEXEC | EfdFlags::EFD_NONBLOCK)?;
        epoll.add(&wake, EpollEvent::new(EpollFlags::EPOLLIN, WAKE))?;
        Ok(Self {
            bell,
            rails: Vec::new(),
            by_peer: FxHashMap::default(),
            common: Common::default(),
            unwritten: Vec::new(),
            interrupted: None,
            polls: 0,
            faults: Vec::new(),
            epoll,
            wake,
            armed: false,
            woken: false,
            room_made: false,
        })
    }

    /// A rail that waits for its connection.
    pub fn add(&mut self, peer: Rank) -> usize {
        self.by_peer.entry(peer).or_default().push(self.rails.len());
        self.rails.push(Rail::new(peer));
        self.enrol_few();
        self.rails.len() - 1
    }

    /// Gives a new connection to the rail that waits for one, or to a further rail.
    pub fn adopt(&mut self, connection: Connection) {
        let peer = connection.peer.rank;
        let first = self.by_peer.get(&peer).map(|rails| rails[0]);
        let waiting = first.filter(|&at| self.rails[at].connection.is_none() && !self.rails[at].lost);
        let at = waiting.unwrap_or_else(|| self.add(peer));
        self.rails[at].connection = Some(connection);
        if let [_, _, ..] = self.by_peer[&peer][..] {
            for &at in &self.by_peer[&peer] {
                let Rail { meter, connection, .. } = &mut self.rails[at];
                meter.get_or_insert_with(|| {
                    Meter::new(connection.as_ref().map_or(0, |made| made.speed)).into()
                });
            }
        }
        self.work(at, Rail::flush);
    }

    /// Brings the `epoll` up to date for the first few rails. Any later one is always in it.
    fn enrol_few(&mut self) {
        for at in 0..self.rails.len().min(FEW_RAILS) {
            self.work(at, |_, _| Ok(()));
        }
    }

    /// Runs `action` on a rail, then brings all that depends on the rail's state up to date.
    #[inline]
    fn work<T>(
        &mut self,
        at: usize,
        action: impl FnOnce(&mut Rail, &mut Common) -> io::Result<T>,
    ) -> Option<T> {
        let enrolled = self.armed || self.rails.len() > FEW_RAILS;
        let rail = &mut self.rails[at];
        let result = action(rail, &mut self.common)
            .and_then(|value| rail.enrol(&self.epoll, at as u64, enrolled).map(|()| value));
        let lose = |error| self.faults.push(rail.lose(&error, &self.epoll, &mut self.common));
        let value = result.map_err(lose).ok();
        if !rail.listed && !rail.outbox.is_empty() {
            rail.listed = true;
            self.unwritten.push(at);
            self.bell.ring();
        }
        if rail.refused && rail.connection.is_some() && rail.outbox.held() < OUTBOX_LIMIT {
            (rail.refused, self.room_made) = (false, true);
            self.rouse();
        }
        if self.has_news() {
            self.bell.ring();
            self.rouse();
        }
        value
    }

    fn has_news(&self) -> bool {
        !self.faults.is_empty() || !self.common.done.is_empty()
    }

    fn rouse(&mut self) {
        if self.armed && !self.woken {
            self.woken = self.wake.write(1).is_ok();
        }
    }

    #[inline]
    pub fn accept(
        &mut self,
        to: Endpoint,
        head: u64,
        body: Body<'_>,
        immediate: bool,
    ) -> Result<(), Refused> {
        let rail = &mut self.rails[to.0 as usize];
        if body.len() > FRAGMENT_LIMIT {
            Err(Refused::TooLarge)
        } else if immediate && rail.full {
            Err(Refused::Backlog)
        } else if rail.lost || rail.outbox.held() >= OUTBOX_LIMIT || immediate && rail.connection.is_none() {
            rail.refused = true;
            Err(Refused::NoRoom)
        } else {
            self.work(to.0 as usize, |rail, common| rail.send(head, body, common));
            Ok(())
        }
    }

    /// Writes what was held back. A full socket is left until `epoll` says that it has room.
    fn write_held(&mut self, even_if_full: bool) -> bool {
        let mut moved = false;
        for index in (0..self.unwritten.len()).rev() {
            let at = self.unwritten[index];
            if even_if_full || !self.rails[at].full {
                moved |= self.work(at, Rail::flush) == Some(true);
            }
            if self.rails[at].outbox.is_empty() {
                self.rails[at].listed = false;
                self.unwritten.swap_remove(index);
            }
        }
        moved
    }

    fn read(&mut self, at: usize, from_socket: bool, sink: &mut dyn Sink) -> bool {
        let intake = self.work(at, |rail, common| rail.receive(from_socket, common, sink));
        if intake == Some(Intake::Interrupted) {
            self.interrupted = Some(at);
            self.rouse();
        }
        intake != Some(Intake::Nothing)
    }

    fn read_sockets(&mut self, sink: &mut dyn Sink) -> bool {
        let mut moved = false;
        if self.rails.len() <= FEW_RAILS {
            // The start rotates, so that a rail whose frames keep satisfying the sink does not starve another.
            for turn in 0..self.rails.len() {
                let at = (self.polls % FEW_RAILS + turn) % self.rails.len();
                moved |= self.interrupted.is_none() && self.read(at, true, sink);
            }
            return moved;
        }
        let mut events = [EpollEvent::empty(); 32];
        let count = self.epoll.wait(&mut events, EpollTimeout::ZERO).unwrap_or(0);
        events[..count].rotate_left(self.polls % count.max(1));
        for event in events[..count].iter().filter(|event| event.data() != WAKE) {
            let at = event.data() as usize;
            if event.events() != EpollFlags::EPOLLOUT && self.interrupted.is_none() {
                moved |= self.read(at, true, sink);
            }
            if event.events().contains(EpollFlags::EPOLLOUT) {
                moved |= self.work(at, Rail::flush) == Some(true);
            }
        }
        moved
    }

    pub fn report(&mut self, sink: &mut dyn Sink) -> bool {
        let news = self.has_news();
        if news {
            self.common.done.drain(..).for_each(|token| sink.transferred(token));
            self.faults.drain(..).for_each(|fault| sink.fault(fault));
        }
        news
    }

    /// The rails to `peer`, none if it has neither been called nor called.
    pub fn links(&self, peer: Rank) -> Vec<Link> {
        self.by_peer.get(&peer).into_iter().flatten().map(|&at| self.link(at)).collect()
    }

    fn link(&self, at: usize) -> Link {
        let Rail { connection, meter, .. } = &self.rails[at];
        let stated = connection.as_ref().map_or(1, |connection| connection.speed);
        Link {
            endpoint: Endpoint(at as u32),
            id: connection.as_ref().map_or(0, |connection| connection.id),
            rail: connection.as_ref().map_or_default(|connection| connection.interface.clone()),
            bandwidth: meter.as_ref().map_or(stated, |meter| meter.bandwidth()),
            sendi_limit: Some(FRAGMENT_LIMIT),
            fragment_limit: FRAGMENT_LIMIT,
            eager_limit: EAGER_LIMIT,
            get: false,
            put: true,
        }
    }

    pub fn expose(&mut self, to: Endpoint, region: Region, access: Access) -> Option<Key> {
        let peer = self.rails[to.0 as usize].peer;
        (access == Access::Write).then(|| Key([self.common.exposed.insert(peer, region), 0]))
    }

    pub fn conceal(&mut self, key: Key) {
        self.common.exposed.remove(key.0[0]);
    }

    pub fn put(&mut self, to: Endpoint, transfer: Transfer) {
        self.work(to.0 as usize, |rail, common| {
            rail.put(transfer, common);
            Ok(())
        });
    }

    #[inline]
    pub fn poll(&mut self, sink: &mut dyn Sink) -> bool {
        self.polls = self.polls.wrapping_add(1);
        self.common.bursts.polled(Instant::now);
        let mut moved = self.write_held(self.rails.len() <= FEW_RAILS);
        moved |= match self.interrupted.take() {
            Some(at) => self.read(at, false, sink),
            None => self.read_sockets(sink),
        };
        // Receipts, which are being timed.
        moved |= self.write_held(false);
        moved | self.report(sink)
    }

    pub fn descriptor(&self) -> BorrowedFd<'_> {
        self.epoll.0.as_fd()
    }

    pub fn arm(&mut self) -> Armed {
        self.armed = true;
        self.enrol_few();
        let writable = |&at: &usize| !self.rails[at].full && self.rails[at].connection.is_some();
        let busy = self.interrupted.is_some() || self.has_news() || self.unwritten.iter().any(writable);
        if std::mem::take(&mut self.room_made) || busy { Armed::Busy } else { Armed::Indefinitely }
    }

    pub fn disarm(&mut self) {
        self.armed = false;
        self.enrol_few();
        if std::mem::take(&mut self.woken) {
            // Only empties the counter, and cannot block.
            _ = self.wake.read();
        }
    }

    pub fn has_deferred_work(&self) -> bool {
        !self.unwritten.is_empty() || self.has_news() || self.common.unreceipted > 0
    }
}
