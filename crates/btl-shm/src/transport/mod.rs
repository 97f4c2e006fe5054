//! The transport: the `Btl` trait over a rank's channels.

mod polling;
mod sending;

use std::collections::hash_map::Entry;
use std::io;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::os::unix::fs::MetadataExt;

use nix::libc;
use nix::sys::epoll::{Epoll, EpollCreateFlags, EpollEvent, EpollFlags, EpollTimeout};
use rustc_hash::FxHashMap;
use sendi_btl::settings::{Range, Setting};
use sendi_btl::{
    Access, Armed, Body, Btl, Component, Endpoint, Error, Key, LatencyClass, Link, Rank, Refused, Region,
    Setup, Sink, Transfer, heap,
};

use crate::attach::{self, Direction, Whereabouts};
use crate::channel::{Address, Channel, Home, peer_error};
use crate::nap::Naps;
use crate::rhythm::Rhythm;
use crate::roster::Roster;
use crate::segment::{Front, Geometry};
use crate::transfer::Exposed;

/// Opened by a rank that shares its host with another.
pub const COMPONENT: Component = Component {
    name: "shm",
    class: LatencyClass::Memory,
    settings: &[ATTACH],
    by_default: |job| job.local_ranks().nth(1).is_some(),
    open: |setup| {
        check_proc()?;
        Ok(Box::new(Shm::open(setup).map_err(|cause| Error::os("create shared memory", cause))?))
    },
};

/// Peers open a segment by its owner's process id, which another PID namespace's `/proc` gives to a stranger.
fn check_proc() -> Result<(), Error> {
    match std::fs::read_link("/proc/self") {
        Ok(own) if *own == *std::process::id().to_string() => Ok(()),
        _ => Err(Error::Failed(
            "/proc is not that of this PID namespace; mount it anew, or set SENDI_BTL=tcp".into(),
        )),
    }
}

const ATTACH: Setting = Setting {
    name: "SENDI_SHM_ATTACH",
    default: "auto",
    range: Range::OneOf(&["auto", "on", "off"]),
    help: "Whether large messages use cross-memory attach where the kernel allows it; `auto` times it first.",
};

const SENDI_LIMIT: usize = 8 << 10;
const EAGER_LIMIT: usize = 256 << 10;

struct Shm {
    /// An endpoint is a place in this list.
    channels: Vec<Channel>,
    roster: Roster,
    rhythm: Rhythm,
    /// Whether the last poll of several channels found nothing.
    was_idle: bool,
    /// A longer message needs a request, as it may be better cut up.
    sendi_limit: usize,
    /// The channels with transfers or a fault.
    errands: Vec<usize>,
    /// The channels whose ring has been full.
    refused: Vec<usize>,
    home: Home,
    local_ranks: Vec<Rank>,
    channel_of: FxHashMap<Rank, usize>,
    exposed: Exposed,
    attaches: Option<bool>,
    naps: Naps,
    /// Holds a descriptor for each watched process, with its rank.
    deaths: Epoll,
    watched: Vec<OwnedFd>,
    setup: Setup,
}

impl Shm {
    fn open(setup: &Setup) -> io::Result<Self> {
        let local_ranks: Vec<Rank> = setup.job.local_ranks().collect();
        let geometry = Geometry::new(local_ranks.len());
        let file = geometry.create()?;
        let naps = Naps::new()?;
        let address = Address {
            pid: std::process::id().into(),
            segment: file.as_raw_fd() as u64,
            segment_inode: file.metadata()?.ino(),
            wake_pipe: naps.writer.as_raw_fd() as u64,
            probe: (&raw const attach::PROBE).expose_provenance() as u64,
            pid_namespace: std::fs::metadata("/proc/self/ns/pid")?.ino(),
        };
        let attaches = setup.settings.text(&ATTACH).filter(|&it| it != "auto").map(|it| it == "on");
        if let Some(keeper) = setup.keeper.filter(|_| attaches != Some(false)) {
            attach::admit_descendants_of(keeper);
        }
        let number = local_ranks.partition_point(|&rank| rank < setup.job.rank);
        Ok(Self {
            channels: Vec::new(),
            roster: Roster::new(setup.is_crowded),
            rhythm: Rhythm::new(),
            was_idle: true,
            sendi_limit: geometry.fragment_limit.min(SENDI_LIMIT),
            errands: Vec::new(),
            refused: Vec::new(),
            home: Home {
                number,
                address,
                is_crowded: setup.is_crowded,
                geometry,
                front: Front::map(&file, geometry)?,
                file,
            },
            local_ranks,
            channel_of: FxHashMap::default(),
            exposed: Exposed::default(),
            attaches,
            naps,
            deaths: Epoll::new(EpollCreateFlags::EPOLL_CLOEXEC)?,
            watched: Vec::new(),
            setup: setup.clone(),
        })
    }

    fn add_channel(&mut self, number: usize, address: Address) -> Result<usize, Error> {
        let peer = self.local_ranks[number];
        self.channels.push(Channel::open(&self.home, peer, number, address)?);
        self.channel_of.insert(peer, self.channels.len() - 1);
        tracing::debug!(peer, "opened a shared-memory channel");
        Ok(self.channels.len() - 1)
    }

    fn add_errand(&mut self, channel: usize) {
        if self.channels[channel].has_errands() && !self.errands.contains(&channel) {
            self.errands.push(channel);
            self.setup.bell.ring();
        }
    }
}

impl Btl for Shm {
    fn address(&self) -> Vec<u8> {
        bytemuck::bytes_of(&self.home.address).to_vec()
    }

    fn reach(&mut self, peer: Rank) -> Result<Vec<Link>, Error> {
        let number = self.local_ranks.binary_search(&peer).ok().filter(|&number| number != self.home.number);
        let Some(number) = number else { return Ok(Vec::new()) };
        let channel = match self.channel_of.get(&peer) {
            Some(&channel) => channel,
            None => {
                let published = self.setup.directory.address_of(peer)?;
                let address = published.and_then(|bytes| bytemuck::try_pod_read_unaligned(&bytes).ok());
                let Some(address) = address else { return Ok(Vec::new()) };
                self.add_channel(number, address)?
            }
        };
        let fragment_limit = self.home.geometry.fragment_limit;
        Ok(vec![Link {
            endpoint: Endpoint(channel as u32),
            id: 0,
            rail: String::new(),
            bandwidth: 20_000,
            sendi_limit: Some(self.sendi_limit),
            fragment_limit,
            eager_limit: EAGER_LIMIT,
            get: true,
            put: false,
        }])
    }

    fn sendi(&mut self, to: Endpoint, head: u64, body: Body<'_>) -> Result<(), Refused> {
        self.push(to, head, body, self.sendi_limit)
    }

    fn sendi_bytes(&mut self, to: Endpoint, head: u64, bytes: &[u8]) -> Result<(), Refused> {
        self.push_short(to, head, bytes)
    }

    fn facts(&self) -> Vec<(String, String)> {
        let attach = self.attaches.map_or("undecided", |tried| if tried { "tried" } else { "not used" });
        vec![
            ("fragment limit".into(), self.home.geometry.fragment_limit.to_string()),
            ("cross-memory attach".into(), attach.into()),
        ]
    }

    /// The ring is the queue.
    fn send(&mut self, to: Endpoint, head: u64, body: Body<'_>) -> Result<(), Refused> {
        self.push(to, head, body, self.home.geometry.fragment_limit)
    }

    fn expose(&mut self, _: Endpoint, region: Region, _: Access) -> Option<Key> {
        let whereabouts = Whereabouts::of(region);
        if matches!(whereabouts, Whereabouts::Address(_))
            && !*self.attaches.get_or_insert_with(attach::beats_two_copies)
        {
            return None;
        }
        let key = whereabouts.to_key();
        self.exposed.entry(key).or_insert((region.start().expose_provenance(), 0)).1 += 1;
        Some(key)
    }

    fn conceal(&mut self, _: Endpoint, key: Key) {
        if let Entry::Occupied(mut exposed) = self.exposed.entry(key) {
            exposed.get_mut().1 -= 1;
            if exposed.get().1 == 0 {
                exposed.remove();
            }
        }
    }

    fn get(&mut self, from: Endpoint, transfer: Transfer) -> Result<(), Refused> {
        let channel = &mut self.channels[from.0 as usize];
        if !channel.memory.reaches(Whereabouts::in_key(transfer.remote, 0), Direction::FromPeer) {
            return Err(Refused::Unsupported);
        }
        channel.start_fetch(transfer);
        self.add_errand(from.0 as usize);
        Ok(())
    }

    fn shares_heap(&self) -> bool {
        true
    }

    fn map(&mut self, of: Endpoint, place: heap::Place, len: usize) -> Result<Region, Error> {
        let Channel { memory, peer, .. } = &mut self.channels[of.0 as usize];
        memory.mapped(place, len).map_err(|cause| peer_error(*peer, "map the shared heap of", cause))
    }

    fn poll(&mut self, sink: &mut dyn Sink) -> bool {
        self.poll_all(sink)
    }

    fn descriptor(&self) -> Option<BorrowedFd<'_>> {
        Some(self.naps.reader.as_fd())
    }

    fn arm(&mut self) -> Armed {
        self.home.front.doorbell().announce_sleep();
        if self.naps.is_idle() {
            self.roster.look_again(0..self.channels.len(), &mut self.channels);
        }
        let refused = self.refused.len();
        self.refused.retain(|&channel| !self.channels[channel].take_new_room());
        let has_work = self.refused.len() < refused
            || self.home.front.doorbell().has_knocks()
            || self.roster.polled.iter().any(|&channel| self.channels[channel].has_mail())
            || self
                .errands
                .iter()
                .map(|&it| &self.channels[it])
                .any(|it| it.can_copy() || it.fault.is_some());
        let nap = self.naps.begin();
        if has_work { Armed::Busy } else { Armed::For(nap) }
    }

    fn disarm(&mut self) {
        self.naps.end(!self.home.front.doorbell().claim_waking());
    }

    fn service_descriptor(&self) -> Option<BorrowedFd<'_>> {
        Some(self.deaths.0.as_fd())
    }

    fn service(&mut self, sink: &mut dyn Sink) {
        let mut death = [EpollEvent::empty()];
        if !self.watched.is_empty() && self.deaths.wait(&mut death, EpollTimeout::ZERO) == Ok(1) {
            sink.fault(Error::PeerLost {
                peer: death[0].data() as Rank,
                cause: "its process has ended".into(),
            });
        }
    }

    fn has_deferred_work(&self) -> bool {
        !self.errands.is_empty()
    }

    fn watch(&mut self, peer: Rank) -> Result<(), Error> {
        let pid = self.channels[self.channel_of[&peer]].peer_address.pid;
        let failed = |cause| peer_error(peer, "watch", cause);
        let process = attach::open_process(pid).map_err(|cause| match cause.raw_os_error() {
            Some(libc::ENOSYS | libc::EPERM) => Error::Failed(format!(
                "cannot watch rank {peer}: pidfd_open needs Linux 5.3 and a seccomp profile that allows it \
                 ({cause}); start the job with `sendi run`, which watches the ranks itself"
            )),
            _ => failed(cause),
        })?;
        let event = EpollEvent::new(EpollFlags::EPOLLIN | EpollFlags::EPOLLONESHOT, peer.into());
        self.deaths.add(&process, event).map_err(|cause| failed(cause.into()))?;
        self.watched.push(process);
        Ok(())
    }
}
