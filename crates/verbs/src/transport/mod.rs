//! The transport, for either way of receiving.

mod connect;
mod facts;
mod hello;
mod pins;
mod rail;
mod receiving;
mod sends;
mod silence;
mod traffic;

use std::os::fd::{AsFd, BorrowedFd};
use std::sync::Arc;

use nix::sys::epoll::{Epoll, EpollCreateFlags, EpollEvent, EpollFlags, EpollTimeout};
use nix::sys::eventfd::{EfdFlags, EventFd};
use rustc_hash::FxHashMap;
use sendi_btl::{
    Access, Armed, Body, Btl, Directory, Endpoint, Error, Flow, Key, Link, Rank, Refused, Region,
    ServiceBell, Setup, Sink, Transfer,
};

use self::hello::{Contact, Stage};
use self::pins::Pins;
use self::rail::Rail;
pub use self::receiving::Receiving;
use self::sends::{HEAD, SendQueue};
use self::silence::Vigil;
use crate::path::{Path, Retries};
use crate::sys::{BUFFER_LEN, Event};
use crate::{host, inventory, memlock, settings};

const FRAGMENT_LIMIT: usize = BUFFER_LEN - HEAD;
/// The completions that one poll takes from a rail, so that a flood on one cannot starve the rest.
const POLL_LIMIT: usize = 64;
/// About what an adapter's driver pins for the queues of one connection.
const PAIR_MEMORY: usize = 40 << 10;

/// One reliable connection: a rail to a peer.
struct Connection<P> {
    sends: SendQueue,
    receiving: P,
    /// The bytes, header word included, that go inline.
    inline: usize,
    stage: Stage,
    failed: bool,
    /// Whether this rank asked for it, and did not only accept it.
    wanted: bool,
    peer: Rank,
    rail: usize,
    path: Path,
    remote: Contact,
}

impl<P> Connection<P> {
    #[inline]
    fn is_open(&self) -> bool {
        self.stage == Stage::Ready && !self.failed
    }
}

struct Transport<R: Receiving> {
    /// First, so that the queue pairs stop before any buffer goes.
    connections: Vec<Connection<R::Peer>>,
    /// The connection that serves each endpoint: the one of the same index, unless that never got through.
    routes: Vec<usize>,
    rails: Vec<Rail<R>>,
    pins: Pins,
    faults: Vec<Error>,
    /// The gets and puts that are not done.
    transfers: usize,
    completions: u64,

    by_peer: FxHashMap<(Rank, usize), usize>,
    /// The endpoints of each peer that was asked for.
    reached: FxHashMap<Rank, Vec<usize>>,
    vigil: Vigil,
    retries: Retries,

    /// Holds the completion channels and the nudge.
    sleep: Epoll,
    /// Holds the greeters, the adapters' events and the timer.
    service: Epoll,
    /// Wakes a sleeper for news that no completion brings.
    nudge: EventFd,
    nudged: bool,

    rank: Rank,
    inline_request: u32,
    directory: Arc<dyn Directory>,
    bell: ServiceBell,
}

/// What is readable in the service descriptor. Rail `n` has `n` for its greeter.
const ADAPTER_EVENTS: u64 = 1 << 32;
const TIMER: u64 = u64::MAX;

/// Opens every usable port, to receive as `R` does.
pub fn open<R: Receiving>(setup: &Setup) -> Result<Box<dyn Btl>, Error> {
    let transport =
        Transport::<R>::open(setup).inspect_err(|cause| host::report_unused_port(setup, cause))?;
    Ok(Box::new(transport))
}

impl<R: Receiving> Transport<R> {
    fn open(setup: &Setup) -> Result<Self, Error> {
        let Setup { job, settings, directory, bell, keeper, .. } = setup;
        let choices = inventory::choose(&host::survey(settings)?, settings)?;
        let peers = job.size() as usize - 1;
        let need = choices.len() * Rail::<R>::most_memory(peers, settings);
        // Most programs talk to few peers, so a limit too low for all their queue pairs only ends zero-copy.
        let pairs = choices.len() * peers * memlock::whole_pages(PAIR_MEMORY);
        let pins = Pins::new(memlock::headroom(need)?.saturating_sub(pairs));
        let mut secret = [0; 16];
        getrandom::fill(&mut secret)
            .map_err(|cause| Error::Failed(format!("cannot draw a secret: {cause}")))?;
        let rails = (0..=u8::MAX)
            .zip(choices)
            .map(|(index, choice)| Rail::open(index, choice, secret, peers, settings));
        // Not every adapter offers all that a rail needs, such as datagrams.
        let rails =
            rails.collect::<Result<Vec<_>, _>>().map_err(|cause| Error::Unusable(cause.to_string()))?;

        let descriptors = || {
            let vigil = Vigil::new(setup)?;
            let nudge = EventFd::from_flags(EfdFlags::EFD_CLOEXEC | EfdFlags::EFD_NONBLOCK)?;
            let sleep = Epoll::new(EpollCreateFlags::EPOLL_CLOEXEC)?;
            let service = Epoll::new(EpollCreateFlags::EPOLL_CLOEXEC)?;
            let readable = |token| EpollEvent::new(EpollFlags::EPOLLIN, token);
            sleep.add(&nudge, readable(0))?;
            service.add(&vigil, readable(TIMER))?;
            for (index, rail) in (0..).zip(&rails) {
                sleep.add(&rail.completions, readable(0))?;
                service.add(&rail.greeter, readable(index))?;
                service.add(&*rail.adapter, readable(ADAPTER_EVENTS + index))?;
            }
            nix::Result::Ok((vigil, nudge, sleep, service))
        };
        let (vigil, nudge, sleep, service) =
            descriptors().map_err(|cause| Error::os("make the descriptors of an RDMA transport", cause))?;

        Ok(Self {
            connections: Vec::new(),
            routes: Vec::new(),
            rails,
            pins,
            faults: Vec::new(),
            transfers: 0,
            completions: 0,
            by_peer: FxHashMap::default(),
            reached: FxHashMap::default(),
            vigil,
            // Without a keeper, a request that fails is how a rank's death is noticed.
            retries: keeper.map_or(Retries::QUICK, |_| Retries::within(settings.link_timeout())),
            sleep,
            service,
            nudge,
            nudged: false,
            rank: job.rank,
            inline_request: settings::inline(settings),
            directory: directory.clone(),
            bell: bell.clone(),
        })
    }

    fn nudge(&mut self) -> Result<(), Error> {
        if !std::mem::replace(&mut self.nudged, true) {
            self.nudge.write(1).map_err(|cause| Error::os("wake a sleeping rank", cause))?;
        }
        Ok(())
    }

    fn handle_events(&mut self, index: usize, sink: &mut dyn Sink) -> Result<(), Error> {
        while let Some(event) = self.rails[index].adapter.next_event() {
            match event {
                Event::RunningLow => {
                    // A queue that is empty when its limit is set need never raise the event again, so
                    // buffers go back after that too.
                    self.drain(index, sink);
                    let rail = &mut self.rails[index];
                    rail.receiving.running_low(&rail.adapter)?;
                    self.drain(index, sink);
                }
                Event::Fatal(cause) => {
                    let port = self.rails[index].label();
                    return Err(Error::Failed(format!("RDMA port {port} has failed ({cause}): see `dmesg`")));
                }
                Event::Other => {}
            }
        }
        Ok(())
    }

    fn drain(&mut self, rail: usize, sink: &mut dyn Sink) {
        let most = self.rails[rail].most_completions();
        std::iter::from_fn(|| self.complete_next(rail, sink)).take(most).for_each(drop);
    }
}

impl<R: Receiving> Btl for Transport<R> {
    fn address(&self) -> Vec<u8> {
        let contacts: Vec<_> = self.rails.iter().map(|rail| rail.contact).collect();
        postcard::to_vec(&contacts).expect("plain data")
    }

    fn reach(&mut self, peer: Rank) -> Result<Vec<Link>, Error> {
        self.links(peer)
    }

    fn sendi(&mut self, to: Endpoint, head: u64, body: Body<'_>) -> Result<(), Refused> {
        match self.connections[to.0 as usize].inline.checked_sub(HEAD) {
            None => Err(Refused::Unsupported),
            Some(limit) if body.len() > limit => Err(Refused::TooLarge),
            Some(_) => self.send_fragment(to, head, body),
        }
    }

    fn send(&mut self, to: Endpoint, head: u64, body: Body<'_>) -> Result<(), Refused> {
        if body.len() > FRAGMENT_LIMIT {
            return Err(Refused::TooLarge);
        }
        // Only a poll finds room, and the program may make no further call.
        self.send_fragment(to, head, body).inspect_err(|_| self.bell.ring())
    }

    fn expose(&mut self, to: Endpoint, region: Region, access: Access) -> Option<Key> {
        self.expose_region(to, region, access)
    }

    fn conceal(&mut self, _: Endpoint, key: Key) {
        self.conceal_region(key);
    }

    fn get(&mut self, from: Endpoint, transfer: Transfer) -> Result<(), Refused> {
        self.start_transfer(from, transfer, true)
    }

    fn put(&mut self, to: Endpoint, transfer: Transfer) -> Result<(), Refused> {
        self.start_transfer(to, transfer, false)
    }

    fn poll(&mut self, sink: &mut dyn Sink) -> bool {
        let before = self.completions;
        for rail in 0..self.rails.len() {
            for _ in 0..POLL_LIMIT {
                if self.complete_next(rail, sink) != Some(Flow::Continue) {
                    break;
                }
            }
        }
        if !self.faults.is_empty() {
            self.faults.drain(..).for_each(|fault| sink.fault(fault));
        }
        self.completions != before
    }

    fn descriptor(&self) -> Option<BorrowedFd<'_>> {
        Some(self.sleep.0.as_fd())
    }

    fn arm(&mut self) -> Armed {
        let mut busy = std::mem::take(&mut self.nudged) && self.nudge.read().is_ok();
        for rail in &mut self.rails {
            self.faults.extend(rail.completions.arm().err());
            busy |= rail.completions.has_next();
        }
        if busy || !self.faults.is_empty() { Armed::Busy } else { Armed::Indefinitely }
    }

    fn service_descriptor(&self) -> Option<BorrowedFd<'_>> {
        Some(self.service.0.as_fd())
    }

    fn service(&mut self, sink: &mut dyn Sink) {
        let mut events = [EpollEvent::empty(); 16];
        // Whatever is missed, after a signal or beyond these, keeps the descriptor readable.
        let count = self.service.wait(&mut events, EpollTimeout::ZERO).unwrap_or(0);
        for event in &events[..count] {
            let result = match event.data() {
                TIMER => self.tick(sink),
                token @ ADAPTER_EVENTS.. => self.handle_events((token - ADAPTER_EVENTS) as usize, sink),
                rail => self.answer_hellos(rail as usize),
            };
            self.note(result);
        }
    }

    fn has_deferred_work(&self) -> bool {
        self.transfers > 0 || !self.faults.is_empty() || self.is_connecting()
    }

    fn watch(&mut self, peer: Rank) -> Result<(), Error> {
        self.links(peer)?.iter().try_for_each(|link| self.vigil.watch(link.endpoint.0 as usize))
    }

    fn facts(&self) -> Vec<(String, String)> {
        self.describe()
    }
}
