//! A `get` in one copy, shared between both ranks.
//!
//! The receiver posts a job and claims its chunks from the front. The sender, if it is polling, claims them
//! from the back. Neither waits for the other to turn up, only for a chunk that it has claimed.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicU64, fence};

use rustc_hash::FxHashMap;
use sendi_btl::{Key, Sink, Transfer};

use crate::attach::{self, Direction, Whereabouts};
use crate::channel::{Channel, peer_error};
use crate::segment;

/// How many jobs a receiver has posted to one sender at most.
pub const JOBS: usize = 16;
/// Few chunks, since each claim moves a cache line; but bounded, since a poll copies one.
const CHUNK: Range<usize> = 16 << 10..512 << 10;

/// A posted `get`, in shared memory. Its description is stable while any chunk is unclaimed or unfinished.
#[repr(C, align(64))]
pub struct Job {
    /// The chunks not yet claimed: the first in the low half, and the end in the high half.
    unclaimed: AtomicU64,
    /// How many chunks the sender has copied.
    helped: AtomicU64,
    len: AtomicU64,
    /// How far into the source's key the bytes start.
    offset: AtomicU64,
    source: [AtomicU64; 2],
    target: [AtomicU64; 2],
}

fn chunk_len(len: usize) -> usize {
    len.div_ceil(2).next_multiple_of(4096).clamp(CHUNK.start, CHUNK.end)
}

fn chunk_of(len: usize, chunk: u64) -> Range<usize> {
    let start = chunk as usize * chunk_len(len);
    start..len.min(start + chunk_len(len))
}

impl Job {
    fn post(&self, transfer: &Transfer) -> u64 {
        let len = transfer.local.len();
        let [source, target] = [transfer.remote.0, Whereabouts::of(transfer.local).to_key().0];
        let cells =
            [&self.helped, &self.len, &self.offset].into_iter().chain(&self.source).chain(&self.target);
        let values = [0, len as u64, transfer.offset as u64].into_iter().chain(source).chain(target);
        // Relaxed: published by the store below.
        cells.zip(values).for_each(|(cell, value)| cell.store(value, Relaxed));
        let chunks = len.div_ceil(chunk_len(len)) as u64;
        // PAIR(job-posted)
        self.unclaimed.store(chunks << 32, Release);
        chunks
    }

    fn claim(&self, from_back: bool) -> Option<u64> {
        let halves = |word: u64| (word & u64::from(u32::MAX), word >> 32);
        let shrink = |word| {
            (halves(word).0 < halves(word).1).then(|| if from_back { word - (1 << 32) } else { word + 1 })
        };
        // PAIR(job-posted): a claim sees the description of the job that it is a claim on.
        let (first, end) = halves(self.unclaimed.try_update(AcqRel, Acquire, shrink).ok()?);
        Some(if from_back { end - 1 } else { first })
    }

    /// Relaxed: after a claim, see there.
    fn key(words: &[AtomicU64; 2]) -> Key {
        Key(words.each_ref().map(|word| word.load(Relaxed)))
    }
}

struct Fetch {
    transfer: Transfer,
    /// The chunks that this rank has not claimed itself.
    left: u64,
}

/// A channel's gets, in order. The first [`JOBS`] are posted.
#[derive(Default)]
pub struct Fetches {
    queue: VecDeque<Fetch>,
    posted: usize,
    /// Those before this have no unclaimed chunks.
    claiming: usize,
    /// The job that holds the first.
    first_job: usize,
}

impl Fetches {
    #[inline(always)]
    pub fn is_empty(&self) -> bool {
        self.queue.is_empty()
    }
}

/// The address behind each key that this rank has out, and how many regions share that key.
pub type Exposed = FxHashMap<Key, (usize, u32)>;

impl Drop for Channel {
    /// The buffers of unfinished gets are freed next, so the peer must have stopped writing to them.
    fn drop(&mut self) {
        let Fetches { queue, posted, first_job, .. } = &self.fetches;
        let peer_is_there = || segment::open_peers(self.peer_address.pid, self.peer_address.segment).is_ok();
        for (place, fetch) in queue.iter().enumerate().take(*posted) {
            let job = &self.pair.incoming().jobs[(first_job + place) % JOBS];
            let claimed_by_peer = fetch.left - std::iter::from_fn(|| job.claim(false)).count() as u64;
            // PAIR(chunk-helped)
            while job.helped.load(Acquire) < claimed_by_peer && peer_is_there() {
                std::thread::yield_now();
            }
        }
    }
}

impl Channel {
    pub fn start_fetch(&mut self, transfer: Transfer) {
        self.fetches.queue.push_back(Fetch { transfer, left: 0 });
        self.post_jobs();
    }

    fn post_jobs(&mut self) {
        while self.fetches.posted < self.fetches.queue.len().min(JOBS) {
            let job = (self.fetches.first_job + self.fetches.posted) % JOBS;
            let fetch = &mut self.fetches.queue[self.fetches.posted];
            fetch.left = self.pair.incoming().jobs[job].post(&fetch.transfer);
            self.fetches.posted += 1;
            if fetch.left > 1 {
                self.ask_for_help(job);
            }
        }
    }

    fn first_fetch_is_done(&self) -> bool {
        // PAIR(chunk-helped): the sender's bytes have landed, and it reads the job no more.
        let helped = || self.pair.incoming().jobs[self.fetches.first_job].helped.load(Acquire);
        self.fetches.queue.front().is_some_and(|fetch| fetch.left == helped())
    }

    /// Whether a poll would get anywhere with a transfer.
    pub fn can_copy(&self) -> bool {
        !self.helping.is_empty() || self.fetches.claiming < self.fetches.posted || self.first_fetch_is_done()
    }

    /// Copies one chunk of ours, and reports the gets that are done. Returns whether anything moved.
    pub fn fetch(&mut self, sink: &mut dyn Sink) -> bool {
        let mut moved = false;
        while !moved && self.fetches.claiming < self.fetches.posted {
            let job = &self.pair.incoming().jobs[(self.fetches.first_job + self.fetches.claiming) % JOBS];
            let Some(chunk) = job.claim(false) else {
                self.fetches.claiming += 1;
                continue;
            };
            let Fetch { transfer, left } = &mut self.fetches.queue[self.fetches.claiming];
            let part = chunk_of(transfer.local.len(), chunk);
            let there = Whereabouts::in_key(transfer.remote, transfer.offset + part.start);
            match self.memory.copy(transfer.local.part(part.start, part.len()), there, Direction::FromPeer) {
                Ok(()) => *left -= 1,
                Err(cause) => self.fault = Some(peer_error(self.peer, "read a message from", cause)),
            }
            moved = true;
        }
        while self.first_fetch_is_done() {
            let fetches = &mut self.fetches;
            sink.transferred(fetches.queue.pop_front().expect("it is done").transfer.token);
            fetches.first_job = (fetches.first_job + 1) % JOBS;
            (fetches.posted, fetches.claiming) = (fetches.posted - 1, fetches.claiming.saturating_sub(1));
            self.post_jobs();
            moved = true;
        }
        moved
    }

    /// Copies one chunk for the peer. Returns whether there was one.
    pub fn help(&mut self, exposed: &Exposed) -> bool {
        while let Some(&number) = self.helping.front() {
            let job = &self.pair.outgoing().jobs[number % JOBS];
            // By now the job may be a later one, so what is claimed must be within reach whatever it is.
            let reachable = self.memory.reaches(Whereabouts::Address(0), Direction::ToPeer);
            let Some(chunk) = reachable.then(|| job.claim(true)).flatten() else {
                self.helping.pop_front();
                continue;
            };
            // Relaxed: after a claim, see there.
            let (part, offset) =
                (chunk_of(job.len.load(Relaxed) as usize, chunk), job.offset.load(Relaxed) as usize);
            let (source, _) = exposed[&Job::key(&job.source)];
            let here = attach::exposed(source + offset + part.start, part.len());
            let there = Whereabouts::in_key(Job::key(&job.target), part.start);
            match self.memory.copy(here, there, Direction::ToPeer) {
                // PAIR(chunk-helped)
                Ok(()) => drop(job.helped.fetch_add(1, Release)),
                Err(cause) => self.fault = Some(peer_error(self.peer, "write a message to", cause)),
            }
            // PAIR(sleep): either the peer sees the count, or we see that it sleeps.
            fence(SeqCst);
            self.wake_peer();
            return true;
        }
        false
    }
}
