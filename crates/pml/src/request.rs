//! The table of sends and receives in progress, and how their ends are heard of.

use std::num::NonZeroU64;
use std::task::Waker;

use rustc_hash::FxHashMap;

use crate::wire::ARGUMENT_BITS;
use crate::{Allocation, Buffer, Envelope, Outcome, Pml};

/// Names a send or a receive. Once it has been taken, the name is stale and names nothing.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Request(NonZeroU64);

/// A name holds its slot's index below these bits, and the slot's generation above.
const GENERATION: u64 = 1 << 32;

impl Request {
    /// The name as a number: at least 2^32 and below 2^60.
    #[inline]
    pub fn to_bits(self) -> u64 {
        self.0.get()
    }

    /// The inverse of [`to_bits`](Self::to_bits). Any other number gives `None` or a stale name.
    #[inline]
    pub fn from_bits(bits: u64) -> Option<Self> {
        NonZeroU64::new(bits).map(Self)
    }

    #[inline]
    fn index(self) -> usize {
        self.0.get() as u32 as usize
    }

    /// The next name of the same slot, which still fits a header word.
    #[inline]
    fn successor(self) -> Self {
        let next = self.0.saturating_add(GENERATION);
        if next.get() >> ARGUMENT_BITS == 0 { Self(next) } else { Self::first(self.index()) }
    }

    fn first(index: usize) -> Self {
        Self(NonZeroU64::new(GENERATION | index as u64).expect("has a generation"))
    }
}

/// Where a request stands.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Stage {
    Free,
    /// A send in its peer's backlog.
    Queued,
    /// An eager send whose first fragment has left.
    Sending,
    /// A synchronous send whose bytes have left.
    Unacknowledged,
    /// A send whose envelope has left without its bytes.
    Offered,
    /// A send of which the receiver has fetched `remaining` bytes, and whose key is still out.
    Fetched,
    /// A send whose bytes are leaving after the receiver asked for them.
    Streaming,
    /// A receive in the posted queue.
    Posted,
    /// A receive whose bytes are arriving.
    Matched,
    Complete,
    Cancelled,
}

pub struct Slot {
    /// The one name that is not stale.
    name: Request,
    pub stage: Stage,
    pub synchronous: bool,
    /// Whether `Requests::watchers` has an entry for it.
    watched: bool,
    /// For a receive with no buffer, the logarithm of its alignment.
    pub allocates: Option<u8>,
    /// What was asked for; once a receive has matched, the message's own.
    pub envelope: Envelope,
    /// A receive's number in the posted queue; once it has matched, its message's in the unexpected one.
    pub number: u32,
    /// The message's length.
    pub len: usize,
    /// The bytes still to move.
    pub remaining: usize,
    /// The request on the other side that this one must tell of its progress.
    pub partner: Option<Request>,
    pub buffer: Buffer,
}

const _: () = assert!(size_of::<Slot>() == 80);

impl Slot {
    #[inline]
    fn outcome(&self) -> Option<Outcome> {
        let (cancelled, truncated) = (self.stage == Stage::Cancelled, self.len > self.buffer.len());
        (cancelled || self.stage == Stage::Complete).then_some(Outcome {
            cancelled,
            truncated,
            ..Outcome::of(self.envelope, self.len)
        })
    }
}

enum Watcher {
    Wake(Waker),
    /// Nobody will take the request. This is dropped once its buffer is free.
    Release(#[allow(dead_code)] Box<dyn Send>),
}

#[derive(Default)]
pub struct Requests {
    slots: Vec<Slot>,
    /// The first free slot, or their count if there is none. Each free one has the next in `remaining`.
    free: usize,
    watchers: FxHashMap<Request, Watcher>,
    allocations: FxHashMap<Request, Allocation>,
    to_wake: Vec<Waker>,
    /// Counts completions and unexpected arrivals: all that a wait can be waiting for.
    pub events: u64,
    needs_attention: bool,
}

impl Requests {
    #[inline(always)]
    pub fn insert(&mut self, stage: Stage, envelope: Envelope, buffer: Buffer) -> (Request, &mut Slot) {
        if self.free >= self.slots.len() {
            self.grow();
        }
        let slot = &mut self.slots[self.free];
        (self.free, slot.stage, slot.envelope) = (slot.remaining, stage, envelope);
        // It was released when the slot was freed.
        std::mem::forget(std::mem::replace(&mut slot.buffer, buffer));
        (slot.name, slot)
    }

    #[cold]
    fn grow(&mut self) {
        let index = u32::try_from(self.slots.len()).expect("memory runs out before 2^32 requests");
        self.slots.push(Slot {
            name: Request::first(index as usize),
            stage: Stage::Free,
            synchronous: false,
            watched: false,
            allocates: None,
            envelope: Envelope { context: 0, peer: 0, tag: 0 },
            number: 0,
            len: 0,
            remaining: index as usize + 1,
            partner: None,
            buffer: Buffer::empty(),
        });
    }

    /// The slot of a name from outside, which may be stale.
    #[inline]
    pub fn get(&self, request: Request) -> Option<&Slot> {
        self.slots.get(request.index()).filter(|slot| slot.name == request && slot.stage != Stage::Free)
    }

    /// The slot of a name that the PML holds itself.
    #[inline]
    pub fn slot(&mut self, request: Request) -> &mut Slot {
        let slot = &mut self.slots[request.index()];
        debug_assert_eq!(slot.name, request);
        slot
    }

    pub fn slots(&self) -> &[Slot] {
        &self.slots
    }

    /// The requests that nobody will take.
    pub fn detached(&self) -> impl Iterator<Item = &Slot> {
        let detached = self.watchers.iter().filter(|(_, watcher)| matches!(watcher, Watcher::Release(_)));
        detached.map(|(request, _)| &self.slots[request.index()])
    }

    /// Whether a receive has matched and is not complete.
    pub fn any_matched(&self) -> bool {
        self.slots.iter().any(|slot| slot.stage == Stage::Matched)
    }

    /// Gives a receive with no buffer one of `len` bytes. If memory is short, it ends as truncated.
    #[cold]
    pub fn allocate(&mut self, request: Request, len: usize) {
        let slot = self.slot(request);
        if let Some(mut bytes) = slot.allocates.and_then(|log| Allocation::new(len, 1 << log)) {
            slot.buffer = bytes.buffer();
            self.allocations.insert(request, bytes);
        }
    }

    /// Completes a receive with a whole message, unless it has a watcher or needs a buffer made.
    #[inline(always)]
    pub fn fill(&mut self, request: Request, envelope: Envelope, number: u32, bytes: &[u8]) -> bool {
        let slot = &mut self.slots[request.index()];
        slot.number = number;
        if slot.watched || slot.allocates.is_some() {
            return false;
        }
        (slot.stage, slot.envelope, slot.len) = (Stage::Complete, envelope, bytes.len());
        self.events += 1;
        slot.buffer.write(0, bytes);
        true
    }

    #[inline(always)]
    pub fn finish(&mut self, request: Request, stage: Stage) {
        self.events += 1;
        let slot = self.slot(request);
        slot.stage = stage;
        if slot.watched {
            self.tell_watcher(request);
        }
    }

    #[cold]
    fn tell_watcher(&mut self, request: Request) {
        self.slot(request).watched = false;
        match self.watchers.remove(&request) {
            Some(Watcher::Wake(waker)) => {
                self.to_wake.push(waker);
                self.call_attention();
            }
            _ => self.remove(request),
        }
    }

    fn watch(&mut self, request: Request, watcher: Watcher) {
        let Some(slot) = self.get(request) else { return };
        let complete = slot.outcome().is_some();
        self.slot(request).watched = true;
        // Dropping a waker runs other people's code too, so a different one leaves by being woken.
        if let Some(Watcher::Wake(earlier)) = self.watchers.insert(request, watcher)
            && !matches!(&self.watchers[&request], Watcher::Wake(waker) if waker.will_wake(&earlier))
        {
            self.to_wake.push(earlier);
            self.call_attention();
        }
        if complete {
            self.tell_watcher(request);
        }
    }

    #[inline(always)]
    pub fn remove(&mut self, request: Request) {
        let slot = &mut self.slots[request.index()];
        slot.remaining = std::mem::replace(&mut self.free, request.index());
        (slot.name, slot.stage, slot.synchronous) = (request.successor(), Stage::Free, false);
        slot.buffer.release();
        if slot.allocates.take().is_some() {
            self.drop_allocation(request);
        }
    }

    #[cold]
    fn drop_allocation(&mut self, request: Request) {
        self.allocations.remove(&request);
    }

    pub fn call_attention(&mut self) {
        self.needs_attention = true;
    }
}

impl Pml {
    /// Whether the request has been made and not yet taken.
    #[inline]
    pub fn is_known(&self, request: Request) -> bool {
        self.state.requests.get(request).is_some()
    }

    /// Whether [`take`](Self::take) would succeed.
    #[inline]
    pub fn is_complete(&self, request: Request) -> bool {
        self.peek(request).is_some()
    }

    /// How the request ended, if it has.
    #[inline]
    pub fn peek(&self, request: Request) -> Option<Outcome> {
        let outcome =
            self.state.requests.slots.get(request.index()).filter(|slot| slot.name == request)?.outcome();
        if outcome.is_none() {
            self.sought_request.set(Some(request));
        }
        outcome
    }

    /// How the request ended, if it has; it is then freed.
    #[inline(always)]
    pub fn take(&mut self, request: Request) -> Option<Outcome> {
        let outcome = self.peek(request)?;
        self.state.requests.remove(request);
        Some(outcome)
    }

    /// [`take`](Self::take) for a receive with no buffer. The bytes are empty if it was cancelled, or
    /// truncated for lack of memory.
    pub fn take_allocated(&mut self, request: Request) -> Option<(Outcome, Allocation)> {
        let outcome = self.peek(request)?;
        let bytes = self.state.requests.allocations.remove(&request).or_else(|| Allocation::new(0, 1))?;
        self.state.requests.remove(request);
        Some((outcome, bytes))
    }

    /// Lets the request run on with nobody to take it, and drops `keep` once its buffer is free.
    pub fn detach(&mut self, request: Request, keep: Box<dyn Send>) {
        self.state.requests.watch(request, Watcher::Release(keep));
    }

    /// Has [`take_wakers`](Self::take_wakers) give `waker` once the request is complete.
    pub fn wake_on_completion(&mut self, request: Request, waker: &Waker) {
        self.state.requests.watch(request, Watcher::Wake(waker.clone()));
    }

    /// Whether a request that is not complete has a waker or is detached, so that no caller may poll for it.
    pub fn has_watchers(&self) -> bool {
        !self.state.requests.watchers.is_empty()
    }

    /// Whether there are wakers to take, or a [`fault`](Self::fault) has occurred since they were last taken.
    #[inline]
    pub fn needs_attention(&self) -> bool {
        self.state.requests.needs_attention
    }

    /// The wakers of completed requests. They run other people's code, so the caller wakes them unlocked.
    pub fn take_wakers(&mut self) -> Vec<Waker> {
        self.state.requests.needs_attention = false;
        std::mem::take(&mut self.state.requests.to_wake)
    }

    /// Changes whenever a request completes or an unexpected message arrives.
    #[inline]
    pub fn events(&self) -> u64 {
        self.state.requests.events
    }
}
