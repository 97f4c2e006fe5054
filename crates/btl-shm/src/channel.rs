//! One rank's end of a pair: records out, records in, and getting the peer's attention.

use std::collections::VecDeque;
use std::fs::File;
use std::io::{self, Write};
use std::os::unix::fs::MetadataExt;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::compiler_fence;

use bytemuck::{Pod, Zeroable};
use sendi_btl::{Body, Error, Flow, Rank, Sink};

use crate::attach::PeerMemory;
use crate::duplex::{Duplex, Next, Placed};
use crate::record::Stamp;
use crate::roster::Attention;
use crate::segment::{self, Front, Geometry, Pair};
use crate::stores::Stores;
use crate::transfer::Fetches;

/// A poll takes at most this many records, or runs of short ones, from one channel, so that a flood starves nobody.
const BATCH: usize = 32;
const RUNS: [usize; 4] = [8, 32, 32, 32];

/// How a rank is found by others on its host.
#[derive(Debug, Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Address {
    pub pid: u64,
    pub segment: u64,
    /// Tells the segment from whatever else `/proc` may show under that number in another container.
    pub segment_inode: u64,
    /// The pipe on which it sleeps. An `eventfd` cannot be opened through `/proc`.
    pub wake_pipe: u64,
    /// Where `attach::PROBE` lies in its memory.
    pub probe: u64,
    pub pid_namespace: u64,
}

/// This rank, as channels need to know it.
pub struct Home {
    /// Its place among the host's ranks.
    pub number: usize,
    pub address: Address,
    pub is_crowded: bool,
    pub geometry: Geometry,
    pub file: File,
    pub front: Front,
}

pub struct Channel {
    pub peer: Rank,
    pub duplex: Duplex,
    pub pair: Pair,
    peer_front: Front,
    pub attention: Attention,
    /// Whether a record has come since the flag was last cleared.
    pub heard: bool,
    /// Whether the ring has refused a record, and has not been seen to have more room since.
    refused: bool,
    home_number: usize,
    pub peer_address: Address,
    wake_pipe: Option<File>,
    pub memory: PeerMemory,
    pub fetches: Fetches,
    /// The peer's jobs that it has asked for help with.
    pub helping: VecDeque<usize>,
    pub fault: Option<Error>,
}

impl Channel {
    pub fn open(home: &Home, peer: Rank, number: usize, address: Address) -> Result<Self, Error> {
        if address.pid_namespace != home.address.pid_namespace {
            return Err(Error::Failed(format!(
                "rank {peer} is on this host but in another PID namespace, where shared memory cannot reach it; \
                 let the containers share one, or set SENDI_BTL=tcp"
            )));
        }
        let failed = |cause| peer_error(peer, "map the shared memory of", cause);
        let file = segment::open_peers(address.pid, address.segment).map_err(failed)?;
        if file.metadata().map_err(failed)?.ino() != address.segment_inode {
            return Err(failed(io::ErrorKind::NotFound.into()));
        }
        let peer_front = Front::map(&file, home.geometry).map_err(failed)?;
        let words: [u64; 6] = bytemuck::cast(home.address);
        for (cell, word) in peer_front.visitor(home.number).address.iter().zip(words) {
            // Relaxed: it is read after a knock.
            cell.store(word, Relaxed);
        }
        let side = home.number > number;
        let lower = if side { &file } else { &home.file };
        let (pair, lines) = Pair::map(lower, home.geometry, home.number.max(number), side).map_err(failed)?;
        // Ranks that take turns on a core find the ring cold, which would pass for a sign of distance.
        let stores = (sendi_copy::CAN_BYPASS_CACHE && !home.is_crowded).then(Stores::default);
        Ok(Self {
            peer,
            duplex: Duplex::new(lines, home.geometry.ring, home.geometry.chunks, stores, side),
            pair,
            peer_front,
            attention: Attention::Cold,
            heard: false,
            refused: false,
            home_number: home.number,
            peer_address: address,
            wake_pipe: None,
            memory: PeerMemory::new(address.pid, address.probe),
            fetches: Fetches::default(),
            helping: VecDeque::new(),
            fault: None,
        })
    }

    /// Publishes a fragment, unless there is no room. The peer may then [need telling](Self::needs_telling).
    #[inline(always)]
    pub fn push(&mut self, head: u64, body: Body) -> Option<Placed> {
        self.duplex.push(&self.pair.outgoing().freed, head, body)
    }

    /// Asks the peer to help with one of our jobs, if the ring has room for the request.
    pub fn ask_for_help(&mut self, job: usize) {
        if self.duplex.signal(&self.pair.outgoing().freed, job as u64) && self.needs_telling() {
            self.tell();
        }
    }

    #[inline(always)]
    pub fn needs_telling(&self) -> bool {
        // The record goes first. For the processor's own reordering, see `doorbell`.
        compiler_fence(SeqCst);
        !self.is_polled_by_peer() | self.peer_front.doorbell().is_asleep()
    }

    #[inline(always)]
    fn is_polled_by_peer(&self) -> bool {
        // Relaxed: a stale 0 costs a knock, and a stale 1 is covered by the peer's second look.
        self.pair.outgoing().polled.load(Relaxed) != 0
    }

    #[inline(never)]
    pub fn tell(&mut self) {
        if !self.is_polled_by_peer() {
            self.peer_front
                .doorbell()
                .knock(self.home_number, &self.peer_front.visitor(self.home_number).knocked);
        }
        self.wake_peer();
    }

    #[inline(never)]
    pub fn wake_peer(&mut self) {
        if self.peer_front.doorbell().claim_waking()
            && let Err(cause) = self.write_wake_pipe()
        {
            self.fault = Some(peer_error(self.peer, "wake", cause));
        }
    }

    fn write_wake_pipe(&mut self) -> io::Result<()> {
        let pipe = match &mut self.wake_pipe {
            Some(pipe) => pipe,
            // Open for reading too, so that a dead peer raises no SIGPIPE.
            none => none.insert(segment::open_peers(self.peer_address.pid, self.peer_address.wake_pipe)?),
        };
        pipe.write_all(&[1])
    }

    /// Says whether the peer must knock.
    pub fn set_polled(&self, polled: bool) {
        // Relaxed: see `is_polled_by_peer`.
        self.pair.incoming().polled.store(polled.into(), Relaxed);
    }

    /// Returns whether the channel had not refused before.
    pub fn note_refusal(&mut self) -> bool {
        !std::mem::replace(&mut self.refused, true)
    }

    /// Says once that a ring that refused a record has room again.
    pub fn take_new_room(&mut self) -> bool {
        self.refused = !self.duplex.writer.has_new_room(&self.pair.outgoing().freed);
        !self.refused
    }

    #[inline(always)]
    pub fn has_mail(&self) -> bool {
        self.duplex.peek().is_some()
    }

    /// Hands over the letter that has come, of `len` bytes.
    #[inline(always)]
    pub fn deliver_letter(&mut self, len: usize, sink: &mut dyn Sink) -> Flow {
        self.heard = true;
        let (head, body) = self.duplex.pop_letter(len);
        sink.fragment(self.peer, head, body)
    }

    /// Hands over `record` and those that have come after it in the ring, unless the very first can wait for the
    /// sake of other channels.
    pub fn deliver_records(
        &mut self,
        mut record: Stamp,
        has_rivals: bool,
        sink: &mut dyn Sink,
    ) -> Option<Flow> {
        self.heard = true;
        for delivered in 0..BATCH {
            if has_rivals
                && Duplex::is_long(record)
                && sink.can_wait(self.peer, self.duplex.reader.peek_header())
            {
                return (delivered > 0).then_some(Flow::Continue);
            }
            let flow = match self.duplex.pop_record(record) {
                (head, Some(body)) => sink.fragment(self.peer, head, body),
                (job, None) => {
                    self.helping.push_back(job as usize);
                    Flow::Continue
                }
            };
            let is_enough = flow == Flow::Enough || self.deliver_short(sink) == Flow::Enough;
            // It may be asleep for want of room.
            if self.duplex.reader.free(&self.pair.incoming().freed) {
                self.wake_peer();
            }
            if is_enough {
                return Some(Flow::Enough);
            }
            let Some(Next::InRing(after)) = self.duplex.peek() else { break };
            record = after;
        }
        Some(Flow::Continue)
    }

    /// The runs grow, so that few records are looked at in vain for a sink that soon has enough.
    #[inline(always)]
    fn deliver_short(&mut self, sink: &mut dyn Sink) -> Flow {
        let (peer, mut flow) = (self.peer, Flow::Continue);
        for most in RUNS {
            let taken = self.duplex.pop_short(most, |run| {
                let taken;
                (taken, flow) = sink.fragments(peer, run);
                taken
            });
            if taken < most || flow == Flow::Enough {
                break;
            }
        }
        flow
    }

    /// Whether there is more to do than polling the rings.
    #[inline(always)]
    pub fn has_errands(&self) -> bool {
        !self.helping.is_empty() || !self.fetches.is_empty() || self.fault.is_some()
    }
}

/// The failure to `action` a peer through `/proc` or its process id.
pub fn peer_error(peer: Rank, action: &str, cause: io::Error) -> Error {
    if cause.kind() == io::ErrorKind::NotFound || cause.raw_os_error() == Some(nix::libc::ESRCH) {
        return Error::PeerLost { peer, cause: "its process has gone".into() };
    }
    if cause.kind() == io::ErrorKind::PermissionDenied {
        return Error::Failed(format!(
            "cannot {action} rank {peer}: {cause}; run all ranks as one user and not set-uid, or set SENDI_BTL=tcp"
        ));
    }
    if cause.raw_os_error() == Some(nix::libc::EFAULT) {
        return Error::Failed(format!(
            "cannot {action} rank {peer}: a buffer is unmapped, or is memory that the kernel will not copy for \
             another process, such as a device's; check the count, or set SENDI_SHM_ATTACH=off"
        ));
    }
    Error::os(format_args!("{action} rank {peer}"), cause)
}
