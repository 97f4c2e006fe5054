//! The table of sends and receives in progress.

mod completion;

use std::num::NonZeroU64;
use std::task::Waker;

use rustc_hash::FxHashMap;

use crate::wire::ARGUMENT_BITS;
use crate::{Allocation, Buffer, Envelope, Outcome};

/// Names a send or a receive. Once it has been taken, the name is stale and names nothing.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Request(NonZeroU64);

/// A name holds its slot's index below these bits, and the slot's generation above.
const GENERATION: u64 = 1 << 32;
/// Set in every name.
const MARK: NonZeroU64 = NonZeroU64::new(1 << (ARGUMENT_BITS - 1)).unwrap();

impl Request {
    /// The name as a number: at least 2^59 and below 2^60.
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
    pub(crate) fn index(self) -> usize {
        self.0.get() as u32 as usize
    }

    /// The next name of the same slot, which still fits a header word.
    #[inline]
    fn successor(self) -> Self {
        Self(MARK | ((self.0.get() + GENERATION) % (1 << ARGUMENT_BITS)))
    }

    fn first(index: usize) -> Self {
        Self(MARK | index as u64)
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
    /// A complete receive whose whole message lies in the one piece of memory that it was given.
    Filled,
    /// Any other complete request.
    Complete,
    Cancelled,
}

impl Stage {
    #[inline]
    pub fn is_complete(self) -> bool {
        matches!(self, Self::Filled | Self::Complete)
    }
}

pub struct Slot {
    /// The one name that is not stale.
    name: Request,
    pub stage: Stage,
    pub synchronous: bool,
    /// Whether `Requests::watchers` has an entry for it.
    watched: bool,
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
    /// See [`Pml::set_memo`](crate::Pml::set_memo).
    pub memo: u64,
}

const _: () = assert!(size_of::<Slot>() == 80);

impl Slot {
    /// Completes a receive with the whole message of that `number`, if a copy is all that it takes.
    #[inline(always)]
    pub fn fill(&mut self, envelope: Envelope, number: u32, payload: &[u8]) -> bool {
        let (false, Some(room)) = (self.watched, self.buffer.room_for(payload)) else { return false };
        (self.stage, self.envelope, self.number, self.len) = (Stage::Filled, envelope, number, payload.len());
        sendi_copy::slice(payload, room);
        true
    }

    /// How many of the message's bytes the buffer has room for.
    pub fn accepted(&self) -> usize {
        self.len.min(self.buffer.len())
    }

    #[inline(always)]
    fn vacate(&mut self, free: &mut usize) {
        self.remaining = std::mem::replace(free, self.name.index());
        (self.name, self.stage) = (self.name.successor(), Stage::Free);
    }

    #[inline]
    fn outcome(&self) -> Option<Outcome> {
        let (cancelled, truncated) = (self.stage == Stage::Cancelled, self.len > self.buffer.len());
        (cancelled || self.stage.is_complete()).then_some(Outcome {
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

/// The first free slot.
pub struct Vacancy<'a> {
    slot: &'a mut Slot,
    free: &'a mut usize,
}

impl<'a> Vacancy<'a> {
    #[inline(always)]
    pub fn name(&self) -> Request {
        self.slot.name
    }

    #[inline(always)]
    pub fn occupy(self, stage: Stage, envelope: Envelope, buffer: Buffer) -> &'a mut Slot {
        let Self { slot, free } = self;
        (*free, slot.stage, slot.envelope) = (slot.remaining, stage, envelope);
        // A free slot's buffer owns nothing.
        std::mem::forget(std::mem::replace(&mut slot.buffer, buffer));
        slot
    }
}

impl Requests {
    #[inline]
    pub fn insert(&mut self, stage: Stage, envelope: Envelope, buffer: Buffer) -> (Request, &mut Slot) {
        if self.free >= self.slots.len() {
            self.grow();
        }
        let slot = self.vacancy().expect("there is a free slot").occupy(stage, envelope, buffer);
        (slot.name, slot)
    }

    /// A free slot, unless the table has to grow for it.
    #[inline(always)]
    pub fn vacancy(&mut self) -> Option<Vacancy<'_>> {
        Some(Vacancy { slot: self.slots.get_mut(self.free)?, free: &mut self.free })
    }

    #[cold]
    fn grow(&mut self) {
        let index = u32::try_from(self.slots.len()).expect("memory runs out before 2^32 requests");
        self.slots.push(Slot {
            name: Request::first(index as usize),
            stage: Stage::Free,
            synchronous: false,
            watched: false,
            envelope: Envelope::new(0, 0, 0),
            number: 0,
            len: 0,
            remaining: index as usize + 1,
            partner: None,
            buffer: Buffer::empty(),
            memo: 0,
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

    #[inline(always)]
    pub fn slots_mut(&mut self) -> &mut [Slot] {
        &mut self.slots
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
        if let Some(mut bytes) = slot.buffer.wanted_alignment().and_then(|align| Allocation::new(len, align))
        {
            slot.buffer = bytes.buffer();
            self.allocations.insert(request, bytes);
        }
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

    #[inline]
    pub fn remove(&mut self, request: Request) {
        let slot = &mut self.slots[request.index()];
        (slot.synchronous, slot.buffer) = (false, Buffer::empty());
        slot.vacate(&mut self.free);
        if !self.allocations.is_empty() {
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
