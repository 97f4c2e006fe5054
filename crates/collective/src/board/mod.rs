//! Blocking collectives on a few bytes, through memory that all the ranks of a host's group share.
//!
//! A rank writes its bytes once and the others read them there, where messages would move a line for every pair
//! or take several steps. Where ranks outnumber cores, each so needs its core only once. All hear from all at a
//! [`meeting`], and from the root by a [`bulletin`].

mod bulletin;
mod meeting;
mod slot;

use self::slot::{BODY, Head, Slot};
use crate::reduce::Operands;
use crate::team::note_length;
use crate::tuning::READ_AT_A_MEETING;
use crate::{Collective, Data, Error, Parts, Root, Topology, View};

const MOST_RANKS: usize = 64;
/// Two ranks are better served by messages, whose lines change hands.
const RANKS: std::ops::RangeInclusive<usize> = 3..=MOST_RANKS;
const CALLS_PER_PROGRESS: u32 = 8;

/// How a rank at a board waits, and wakes others.
pub trait Attendant {
    /// The number of the core that this thread runs on. It is only a hint.
    fn core(&self) -> u16;

    /// Waits briefly until `missing` gives `None`, and returns whether it did. Until then, that says whether a
    /// missing rank may need this very core.
    fn linger(&mut self, missing: impl FnMut() -> Option<bool>) -> bool;

    /// Polls for messages once.
    fn make_progress(&mut self);

    /// Sends an empty message of the collective with this tag.
    fn wake(&mut self, rank: usize, tag: i32);

    /// Receives one, and gives the length that was sent.
    fn sleep(&mut self, rank: usize, tag: i32) -> usize;
}

/// One rank's view of a group's board: the heads of all slots, then the bodies of all but the receipts.
pub struct Board {
    start: *mut u8,
    size: usize,
    me: usize,
    /// How many of each this rank has got through.
    meetings: u32,
    bulletins: u32,
    /// The tag of the bulletin for which this rank last gave a receipt.
    receipt_tag: Option<i32>,
}

// SAFETY: the memory is shared with other processes anyway, under a protocol that no thread is special to.
unsafe impl Send for Board {}

/// One collective's use of a slot.
#[derive(Clone, Copy)]
struct Round {
    tag: i32,
    /// Differs from what the slot bore before. Ranks that disagree on the operation or its root disagree on this.
    stamp: u32,
    /// The bytes that this rank expects of each writer.
    len: usize,
}

impl Round {
    /// `lap` counts the earlier uses of the slot. Tags have at most 23 bits.
    #[inline(always)]
    fn new(tag: i32, root: usize, lap: u32, len: usize) -> Self {
        Self { tag, stamp: (tag as u32) << 9 | (root as u32) << 3 | lap.wrapping_add(1) & 7, len }
    }
}

/// What a rank writes.
#[derive(Clone, Copy)]
enum Posting<'a> {
    /// The same bytes for every reader.
    Whole(View<'a>),
    /// Even parts, one for each reader.
    Parts(&'a Parts),
    /// The same, end to end.
    Shares(View<'a>),
}

impl Collective {
    /// Whether a [`Board`] can serve it. All ranks that agree on the operation agree on this.
    #[inline(always)]
    pub fn suits_board(&self, topology: &Topology) -> bool {
        let size = topology.size();
        if !RANKS.contains(&size) || !topology.everyone().on_one_host || topology.remote_size().is_some() {
            return false;
        }
        let each = |parts: &Parts| parts.part(0).len();
        let own = |own: &Option<Data>| own.as_ref().map_or(0, Data::len);
        let for_all = |len| len <= BODY && len * size <= READ_AT_A_MEETING;
        let for_each = |len| len <= BODY && len * size <= BODY;
        match self {
            Self::Barrier => true,
            Self::Broadcast { data, root: Root::Rank(root) } => *root < size && data.len() <= BODY,
            Self::Scatter { from, into, root: Root::Rank(root) } if *root < size && from.is_even() => {
                for_each(own(into)) && (*root != topology.rank() || for_each(each(from)))
            }
            Self::Allgather { from, into } => into.is_even() && for_all(each(into).max(own(from))),
            Self::Alltoall { from, into } => [from.as_ref().unwrap_or(into), into]
                .iter()
                .all(|parts| parts.is_even() && for_each(each(parts))),
            Self::Allreduce { from, .. } => for_all(from.len()),
            Self::ReduceScatter { from, shares: None, .. } => from.len() <= BODY,
            _ => false,
        }
    }
}

impl Board {
    /// The memory that a board of `size` ranks needs.
    pub fn bytes(size: usize) -> usize {
        Self::bytes_to_clear(size) + Self::first_receipt(size) * BODY
    }

    /// How many of the first bytes must begin as zeros.
    #[inline(always)]
    pub fn bytes_to_clear(size: usize) -> usize {
        (Self::first_receipt(size) + 2 * size) * size_of::<Head>()
    }

    /// The slots are two for each rank's meetings, then the bulletins, then two for each rank's receipts.
    #[inline(always)]
    fn first_receipt(size: usize) -> usize {
        2 * size + bulletin::SLOTS
    }

    /// # Safety
    /// `start` is aligned to 64 bytes, and has [`bytes`](Self::bytes) that were [cleared](Self::bytes_to_clear),
    /// outlast this, and are used by this group's boards alone.
    pub unsafe fn new(start: *mut u8, topology: &Topology) -> Self {
        let (size, me) = (topology.size(), topology.rank());
        Self { start, size, me, meetings: 0, bulletins: 0, receipt_tag: None }
    }

    /// Takes part in a collective that [suits](Collective::suits_board) it, and has passed its check.
    #[inline]
    pub fn run(
        &mut self,
        collective: &Collective,
        tag: i32,
        attendant: &mut impl Attendant,
    ) -> Result<(), Error> {
        let me = self.me;
        // A rank that never has to wait here might otherwise leave its messages where they are for ever.
        if self.meetings.wrapping_add(self.bulletins).is_multiple_of(CALLS_PER_PROGRESS) {
            attendant.make_progress();
        }
        match collective {
            Collective::Barrier => {
                self.reduce(Operands::NOTHING, Posting::Whole(View::EMPTY), tag, attendant)
            }
            Collective::Broadcast { data, root: Root::Rank(root) } => {
                self.announce(Posting::Whole(data.view()), data.view(), *root, tag, attendant)
            }
            Collective::Scatter { from, into, root: Root::Rank(root) } => {
                let into = into.as_ref().map_or_else(|| from.part(me), Data::view);
                self.announce(Posting::Parts(from), into, *root, tag, attendant)
            }
            Collective::Allgather { from, into } => {
                let from = from.as_ref().map_or_else(|| into.part(me), Data::view);
                self.collect(Posting::Whole(from), into, tag, attendant)
            }
            Collective::Alltoall { from, into } => {
                self.collect(Posting::Parts(from.as_ref().unwrap_or(into)), into, tag, attendant)
            }
            Collective::Allreduce { from, into, op } | Collective::ReduceScatter { from, into, op, .. } => {
                let data = Operands { from: from.view(), into: into.view(), op };
                let posting = if from.len() == into.len() { Posting::Whole } else { Posting::Shares };
                self.reduce(data, posting(data.from), tag, attendant)
            }
            _ => unreachable!("no other suits a board"),
        }
    }

    #[inline(always)]
    fn slot(&self, number: usize) -> Slot<'_> {
        debug_assert!(number * size_of::<Head>() < Self::bytes_to_clear(self.size));
        let body = self.start.wrapping_add(Self::bytes_to_clear(self.size) + number * BODY);
        // SAFETY: `new` was promised all the heads and bodies. Receipts, which lack a body, hold no bytes.
        unsafe { Slot::new(&*self.start.cast::<Head>().add(number), body) }
    }

    #[inline(always)]
    fn post(&self, slot: Slot, posting: Posting, round: Round, attendant: &mut impl Attendant) {
        let len = match posting {
            Posting::Whole(bytes) => {
                slot.room(bytes.len()).copy_from(bytes);
                bytes.len()
            }
            Posting::Shares(bytes) => {
                slot.room(bytes.len()).copy_from(bytes);
                round.len
            }
            Posting::Parts(parts) => {
                let len = parts.part(0).len();
                let room = slot.room(len * self.size);
                match parts.as_run(self.size) {
                    Some(run) => room.copy_from(run),
                    None => (0..self.size).for_each(|rank| room.chunk(rank, len).copy_from(parts.part(rank))),
                }
                len
            }
        };
        slot.publish(round, len, attendant);
    }

    /// What a published slot holds for this rank, if that is `len` bytes and the same kind of thing as `ours`.
    #[inline(always)]
    fn read<'a>(&self, slot: Slot<'a>, len: usize, ours: Posting) -> View<'a> {
        match ours {
            Posting::Whole(_) => slot.room(len),
            Posting::Parts(_) | Posting::Shares(_) => slot.room(len * self.size).chunk(self.me, len),
        }
    }

    /// Waits until each rank has published `round` in its own slot, of those from `first` on.
    #[inline(always)]
    fn wait_for_all(&self, first: usize, round: Round, attendant: &mut impl Attendant) -> Result<(), Error> {
        let (core, mut there) = (attendant.core(), 0);
        let notice = |rank| self.slot(first + rank).notice();
        let missing = || {
            there = (there..self.size).find(|&rank| !notice(rank).is_of(round))?;
            Some((there..self.size).map(notice).any(|late| !late.is_of(round) && late.core == core))
        };
        if attendant.linger(missing) {
            return Ok(());
        }
        (there..self.size)
            .try_for_each(|rank| self.slot(first + rank).sleep_for(round, rank, self.me, attendant))
    }
}

/// Copies what `writer` has for this rank, and notes if it has another length than `into`.
#[inline(always)]
fn deliver(bytes: View, writer: usize, into: View, mismatch: &mut Option<Error>) {
    into.copy_from(bytes);
    note_length(mismatch, writer, bytes.len(), into.len());
}
