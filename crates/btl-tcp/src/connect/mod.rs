//! Everything about a connection but its data: listening, dialing, proof, and noticing a lost peer.
//!
//! All of it hangs on one `epoll`, the transport's service descriptor, so none waits for the program.

mod handshake;
pub mod listen;
mod search;
mod sentinel;
#[cfg(test)]
mod tests;

use std::collections::VecDeque;
use std::io::{self, ErrorKind};
use std::net::{IpAddr, TcpStream};
use std::os::fd::{AsFd, BorrowedFd};
use std::time::{Duration, Instant};

use nix::sys::epoll::{Epoll, EpollCreateFlags, EpollEvent, EpollFlags, EpollTimeout};
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use nix::sys::timerfd::{ClockId, Expiration, TimerFd, TimerFlags, TimerSetTimeFlags};
use rustc_hash::{FxHashMap, FxHashSet};
use sendi_btl::{Error, Rank, Setup};
use slab::Slab;

pub use self::handshake::Party;
use self::handshake::{Handshake, Stage};
use self::listen::Listener;
pub use self::search::Purpose;
use self::search::{Dial, Search};
use self::sentinel::Sentinel;
pub use self::sentinel::ended;
use crate::address::Address;
use crate::interface::{self, Interface};
use crate::{INTERFACES, LINK_TIMEOUT};

/// How often deadlines are checked and dials repeated, while there are any.
const TICK: Duration = Duration::from_millis(100);
/// How long a peer's other addresses are tried once one works.
const FURTHER_RAILS: Duration = Duration::from_secs(3);
/// How many of the latest connections may be unproven. A rank that strays push out dials again.
const STRANGERS: usize = 64;
/// The timer's token in the `epoll`. Listeners count down from it, and slots up from zero.
const TIMER: u64 = u64::MAX;

/// A proven connection that is to carry data.
pub struct Connection {
    pub socket: TcpStream,
    pub peer: Party,
    /// The number of the lower rank's interface, which no other rail between the two takes.
    pub id: u32,
    /// The name of the interface on this side.
    pub interface: String,
    /// The stated speed of the slower end.
    pub speed: u32,
}

enum Slot {
    Shaking(Box<Attempt>),
    Standing(Sentinel),
}

struct Attempt {
    handshake: Handshake,
    /// `None` if the peer dialed.
    dial: Option<Dial>,
    since: Instant,
}

pub struct Connector {
    setup: Setup,
    address: Address,
    interfaces: Vec<Interface>,
    timeout: Duration,
    epoll: Epoll,
    timer: TimerFd,
    ticking: bool,
    listeners: Vec<Listener>,
    slots: Slab<Slot>,
    /// The slots and arrival times of the latest connections accepted.
    latest: VecDeque<(usize, Instant)>,
    redials: Vec<Dial>,
    searches: FxHashMap<Rank, Search>,
    /// For each peer, the interfaces here and there that its rails take.
    rails: FxHashMap<Rank, Vec<(u32, u32)>>,
    /// One sentinel for each remote address is enough, however many ranks are behind it.
    guarded: FxHashSet<IpAddr>,
    /// What has happened and the transport has yet to take.
    pub news: Vec<Result<Connection, Error>>,
}

impl Connector {
    pub fn open(setup: &Setup) -> Result<Self, Error> {
        let interfaces = interface::survey(setup.settings.text(&INTERFACES))?;
        let listeners = listen::open(&interfaces, setup.job.spans_hosts())?;
        Self::new(setup, interfaces, listeners).map_err(|cause| Error::os("start the TCP transport", cause))
    }

    fn new(setup: &Setup, interfaces: Vec<Interface>, listeners: Vec<Listener>) -> io::Result<Self> {
        // The usual soft limit of 1024 descriptors is too low for a large job.
        let (soft, hard) = getrlimit(Resource::RLIMIT_NOFILE)?;
        let wanted = 4 * u64::from(setup.job.size()) * listeners.len() as u64 + 256;
        setrlimit(Resource::RLIMIT_NOFILE, wanted.clamp(soft, hard), hard)?;

        let mut address = Address {
            host: nix::unistd::gethostname()?.to_string_lossy().into(),
            secret: [0; 32],
            listeners: listeners.iter().map(|listener| listener.address).collect(),
        };
        getrandom::fill(&mut address.secret)?;
        let epoll = Epoll::new(EpollCreateFlags::EPOLL_CLOEXEC)?;
        let timer =
            TimerFd::new(ClockId::CLOCK_MONOTONIC, TimerFlags::TFD_CLOEXEC | TimerFlags::TFD_NONBLOCK)?;
        epoll.add(&timer, EpollEvent::new(EpollFlags::EPOLLIN, TIMER))?;
        for (number, listener) in (1..).zip(&listeners) {
            epoll.add(&listener.socket, EpollEvent::new(EpollFlags::EPOLLIN, TIMER - number))?;
        }
        Ok(Self {
            setup: setup.clone(),
            address,
            interfaces,
            timeout: Duration::from_secs(setup.settings.number(&LINK_TIMEOUT).expect("it has a default")),
            epoll,
            timer,
            ticking: false,
            listeners,
            slots: Slab::new(),
            latest: VecDeque::new(),
            redials: Vec::new(),
            searches: FxHashMap::default(),
            rails: FxHashMap::default(),
            guarded: FxHashSet::default(),
            news: Vec::new(),
        })
    }

    pub fn address(&self) -> &Address {
        &self.address
    }

    pub fn descriptor(&self) -> BorrowedFd<'_> {
        self.epoll.0.as_fd()
    }

    /// Starts to dial all of `peer`'s addresses together. Returns false if it has none.
    pub fn call(&mut self, peer: Rank, purpose: Purpose) -> Result<bool, Error> {
        let published = (peer != self.setup.job.rank).then(|| self.setup.directory.address_of(peer));
        let Some(bytes) = published.transpose()?.flatten() else { return Ok(false) };
        let address = Address::decode(&bytes).ok_or_else(|| {
            Error::Failed(format!("rank {peer} has another version of sendi: use one build on every host"))
        })?;
        let is_ours = |ip| self.interfaces.iter().any(|interface| interface.ip == ip);
        let targets = address.targets(self.setup.job.is_local(peer), is_ours);
        if purpose == Purpose::Rail {
            self.searches.insert(peer, Search::new(targets.len()));
        }
        for &target in &targets {
            let (host, secret) = (address.host.clone(), address.secret);
            self.dial(Dial { peer, host, target, secret, purpose, since: Instant::now() });
        }
        Ok(!targets.is_empty())
    }

    /// Does a bounded share of what the descriptor announced.
    pub fn service(&mut self) {
        let mut events = [EpollEvent::empty(); 64];
        let count = self.epoll.wait(&mut events, EpollTimeout::ZERO).unwrap_or(0);
        for token in events[..count].iter().map(EpollEvent::data) {
            match (TIMER - token) as usize {
                0 => self.tick(),
                number if number <= self.listeners.len() => self.accept(number - 1),
                _ => self.advance(token as usize),
            }
        }
    }

    fn dial(&mut self, dial: Dial) {
        let slot = self.connect(&dial).and_then(|handshake| self.admit(handshake, Some(dial.clone())));
        if let Err(cause) = slot {
            self.failed(dial, &cause);
        }
    }

    fn connect(&self, dial: &Dial) -> io::Result<Handshake> {
        let socket = listen::stream_socket(dial.target)?;
        match socket.connect(&dial.target.into()) {
            Err(error) if error.raw_os_error() == Some(libc::EINPROGRESS) => {}
            result => result?,
        }
        let socket = TcpStream::from(socket);
        let source = socket.local_addr()?.ip();
        let allowed = |found: &&Interface| found.ip == source && (found.chosen || source.is_loopback());
        let interface = self.interfaces.iter().find(allowed);
        let interface =
            interface.ok_or_else(|| io::Error::other(format!("the route is through {source}")))?;
        let us = Party::new(self.setup.job.rank, &self.address.host, interface);
        Ok(Handshake::dial(socket, us, dial.target, dial.secret, dial.purpose != Purpose::Rail))
    }

    fn accept(&mut self, listener: usize) {
        for _ in 0..STRANGERS / 4 {
            let Listener { socket, address, interface } = &self.listeners[listener];
            let us = Party::new(self.setup.job.rank, &self.address.host, interface);
            let answered = socket.accept().and_then(|(socket, _)| {
                socket.set_nonblocking(true)?;
                Ok(Handshake::answer(socket, us, *address, self.address.secret))
            });
            match answered.and_then(|handshake| self.admit(handshake, None)) {
                Ok(slot) => self.advance(slot),
                Err(cause) if is_shortage(&cause) => {
                    if !std::iter::from_fn(|| self.forget_oldest()).any(|dropped| dropped) {
                        return self.news.push(Err(Error::os("accept a connection", cause)));
                    }
                }
                // Nobody waits, or the connection has failed already.
                Err(_) => return,
            }
            if self.latest.len() > STRANGERS {
                self.forget_oldest();
            }
        }
    }

    /// Forgets the oldest of the latest connections, and says whether it was a stranger's and so is closed.
    fn forget_oldest(&mut self) -> Option<bool> {
        let (slot, since) = self.latest.pop_front()?;
        let is_stranger = matches!(self.slots.get(slot), Some(Slot::Shaking(attempt))
            if attempt.since == since && attempt.dial.is_none() && attempt.handshake.peer.is_none());
        if is_stranger {
            self.slots.remove(slot);
        }
        Some(is_stranger)
    }

    fn admit(&mut self, handshake: Handshake, dial: Option<Dial>) -> io::Result<usize> {
        let (slot, since) = (self.slots.vacant_key(), Instant::now());
        let changes = EpollFlags::EPOLLIN | EpollFlags::EPOLLOUT | EpollFlags::EPOLLET;
        self.epoll.add(&handshake.socket, EpollEvent::new(changes, slot as u64))?;
        if !self.ticking {
            self.timer.set(Expiration::Interval(TICK.into()), TimerSetTimeFlags::empty())?;
            self.ticking = true;
        }
        if dial.is_none() {
            self.latest.push_back((slot, since));
        }
        Ok(self.slots.insert(Slot::Shaking(Box::new(Attempt { handshake, dial, since }))))
    }

    fn advance(&mut self, slot: usize) {
        let stage = match self.slots.get_mut(slot) {
            Some(Slot::Shaking(attempt)) => attempt.handshake.advance(),
            Some(Slot::Standing(sentinel)) => {
                if let Some(loss) = sentinel.alarm() {
                    self.slots.remove(slot);
                    self.news.push(Err(loss));
                }
                return;
            }
            None => return,
        };
        if matches!(stage, Ok(Stage::Waiting)) {
            return;
        }
        let Slot::Shaking(attempt) = self.slots.remove(slot) else { unreachable!("it was just advanced") };
        let Attempt { handshake, dial, .. } = *attempt;
        let was_answered = handshake.peer.is_some() && !handshake.sentinel;
        let outcome = stage.and_then(|stage| self.conclude(handshake, stage, dial.as_ref()));
        match (outcome, dial) {
            // Pushed out by strays, or passed over for another connection.
            (Err(cause), Some(dial))
                if matches!(cause.kind(), ErrorKind::ConnectionReset | ErrorKind::BrokenPipe) =>
            {
                // Strays push out only the unanswered, and a verdict would be the same next time.
                if !(was_answered && self.rails.contains_key(&dial.peer)) {
                    self.redials.push(dial);
                }
            }
            (Err(cause), Some(dial)) => self.failed(dial, &cause),
            (Err(cause), None) => tracing::debug!("dropped an incoming connection: {cause}"),
            (Ok(()), _) => {}
        }
    }

    fn conclude(&mut self, mut handshake: Handshake, stage: Stage, dial: Option<&Dial>) -> io::Result<()> {
        let peer = handshake.peer.clone().expect("a proven peer has greeted");
        if peer.rank >= self.setup.job.size() || dial.is_some_and(|dial| dial.peer != peer.rank) {
            return Err(io::Error::other(format!("rank {} answers there", peer.rank)));
        }
        if handshake.sentinel {
            let token = self.slots.vacant_key() as u64;
            self.epoll.modify(&handshake.socket, &mut EpollEvent::new(EpollFlags::EPOLLIN, token))?;
            self.slots.insert(Slot::Standing(Sentinel::post(handshake.socket, peer, self.timeout)?));
            return Ok(());
        }
        let ends = (handshake.us.interface, peer.interface);
        if stage == Stage::Judging {
            // A second connection through one interface adds no bandwidth.
            let mut taken = self.rails.get(&peer.rank).into_iter().flatten();
            if taken.any(|rail| rail.0 == ends.0 || rail.1 == ends.1) {
                return Ok(());
            }
            handshake.keep()?;
        }
        self.epoll.delete(&handshake.socket)?;
        self.rails.entry(peer.rank).or_default().push(ends);
        self.searches.remove(&peer.rank);
        let (interface, speed) =
            (self.interfaces[ends.0 as usize].name.clone(), handshake.us.speed.min(peer.speed));
        let id = if stage == Stage::Judging { ends.0 } else { ends.1 };
        self.news.push(Ok(Connection { socket: handshake.socket, peer, id, interface, speed }));
        if let Some(dial) = dial
            && !dial.target.ip().is_loopback()
            && self.guarded.insert(dial.target.ip())
        {
            self.dial(Dial { purpose: Purpose::Guard, since: Instant::now(), ..dial.clone() });
        }
        Ok(())
    }

    fn failed(&mut self, dial: Dial, cause: &io::Error) {
        tracing::debug!("cannot reach rank {} at {}: {cause}", dial.peer, dial.target);
        let error = match (dial.purpose, cause.raw_os_error()) {
            (_, Some(code)) if is_shortage(cause) => Some(Error::os(
                format_args!("connect to rank {}", dial.peer),
                io::Error::from_raw_os_error(code),
            )),
            (Purpose::Rail, _) => {
                self.searches.get_mut(&dial.peer).and_then(|search| search.failed(&dial, cause))
            }
            (Purpose::Guard, _) => Search::new(1).failed(&dial, cause),
            (Purpose::Watch, _) => None,
        };
        self.news.extend(error.map(Err));
    }

    fn is_overdue(&self, dial: &Dial) -> bool {
        let further = dial.purpose == Purpose::Rail && self.rails.contains_key(&dial.peer);
        dial.since.elapsed() > if further { FURTHER_RAILS } else { self.timeout }
    }

    fn tick(&mut self) {
        // Only empties the counter, and cannot block.
        _ = self.timer.wait();
        let mut dials = std::mem::take(&mut self.redials);
        let overdue = |attempt: &Attempt| match &attempt.dial {
            // The judge may have kept a connection on which it has answered, so that one must not be hurried.
            Some(dial) if attempt.handshake.peer.is_none() => self.is_overdue(dial),
            _ => attempt.since.elapsed() > self.timeout,
        };
        let overdue = |slot: &Slot| matches!(slot, Slot::Shaking(attempt) if overdue(attempt));
        let expired: Vec<_> =
            self.slots.iter().filter(|(_, slot)| overdue(slot)).map(|(key, _)| key).collect();
        for slot in expired {
            if let Slot::Shaking(attempt) = self.slots.remove(slot) {
                dials.extend(attempt.dial);
            }
        }
        for dial in dials {
            if self.is_overdue(&dial) {
                let silence = format!("no answer in {} s, the {}", self.timeout.as_secs(), LINK_TIMEOUT.name);
                self.failed(dial, &io::Error::other(silence));
            } else {
                self.dial(dial);
            }
        }
        if !self.slots.iter().any(|(_, slot)| matches!(slot, Slot::Shaking(_))) {
            self.ticking = self.timer.unset().is_err();
        }
    }
}

fn is_shortage(cause: &io::Error) -> bool {
    matches!(cause.raw_os_error(), Some(libc::EMFILE | libc::ENFILE | libc::ENOBUFS | libc::ENOMEM))
}
