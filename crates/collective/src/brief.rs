//! The fast path of a collective on a few bytes among a few ranks, where each rank sends straight to the others.
//!
//! Solvers do little else between their steps. It sends the same messages as the general algorithms, so a rank
//! whose buffers do not qualify takes part through those, and it folds in the same order.

use std::ops::Range;

use crate::data::Split;
use crate::kernel::Kernel;
use crate::team::note_length;
use crate::tuning::{TINY, is_direct};
use crate::{Collective, Data, Error, Op, Parts, Root, Topology, View};

const LONGEST_FOLDED: usize = 64;

/// A rank's part in a collective that needs no scratch memory, no future and no further check.
pub struct Brief<'a> {
    from: Side<'a>,
    into: Side<'a>,
    /// The length of every part that is not listed.
    len: usize,
    /// Folds what comes into one result.
    kernel: Option<Kernel>,
    /// The rank that the result goes on to.
    relay: Option<usize>,
    /// Whether this rank keeps what came, and only relays the result.
    is_exclusive: bool,
    /// Whether an empty part needs no message.
    is_sparse: bool,
}

// SAFETY: its addresses are those of `Data`, which any thread may use.
unsafe impl Send for Brief<'_> {}

/// The ranks that are sent to or received from, this one among them perhaps, and where the bytes of each are.
struct Side<'a> {
    ranks: Range<usize>,
    base: *mut u8,
    stride: isize,
    /// Uneven parts. If there are any, they count instead.
    listed: &'a [Data],
}

impl<'a> Side<'a> {
    /// The same bytes for each of `ranks`, if they are `len` adjacent ones or there are no ranks.
    #[inline(always)]
    fn whole(view: View, len: usize, ranks: Range<usize>) -> Option<Self> {
        let qualifies = view.layout().is_none() && view.len() == len;
        (qualifies || ranks.is_empty()).then_some(Self { ranks, base: view.base(), stride: 0, listed: &[] })
    }

    /// A part for each of `ranks`, which are all or none.
    #[inline(always)]
    fn divided(parts: &'a Parts, len: usize, ranks: Range<usize>) -> Option<Self> {
        match &parts.0 {
            _ if ranks.is_empty() => Self::whole(View::EMPTY, len, ranks),
            &Split::Even { stride, .. } => Some(Self { stride, ..Self::whole(parts.part(0), len, ranks)? }),
            Split::Uneven(listed) => (listed.len() == ranks.len()
                && listed.iter().all(|part| part.len() <= TINY))
            .then_some(Self { ranks, base: View::EMPTY.base(), stride: 0, listed }),
        }
    }

    #[inline(always)]
    fn at(&self, rank: usize) -> *mut u8 {
        self.base.wrapping_offset(self.stride.wrapping_mul(rank as isize))
    }

    /// Its parts, unless it borrows them.
    #[inline(always)]
    fn detached(self) -> Option<Side<'static>> {
        let Self { ranks, base, stride, listed } = self;
        listed.is_empty().then_some(Side { ranks, base, stride, listed: &[] })
    }
}

impl Collective {
    /// Its fast path, if it has one.
    #[inline(always)]
    pub fn as_brief(&self, topology: &Topology) -> Option<Brief<'_>> {
        if topology.hosts().is_some()
            || topology.remote_size().is_some()
            || !is_direct(&topology.everyone(), TINY)
        {
            return None;
        }
        let (me, size) = (topology.rank(), topology.size());
        // The root alone, and everyone as the root sees them.
        let around = |root: &Root| match *root {
            Root::Rank(root) if root < size => Some((root..root + 1, 0..if root == me { size } else { 0 })),
            _ => None,
        };
        let (whole, divided) = (Side::whole, Side::divided);
        match self {
            Self::Barrier => {
                Brief::moving(0, whole(View::EMPTY, 0, 0..size)?, whole(View::EMPTY, 0, 0..size)?)
            }
            Self::Broadcast { data, root } => {
                let ((root, everyone), len) = (around(root)?, data.len());
                let (targets, sources) = match size {
                    2 if root.start == me => (1 - me..2 - me, 0..0),
                    _ => (everyone, root),
                };
                Brief::moving(len, whole(data.view(), len, targets)?, whole(data.view(), len, sources)?)
            }
            Self::Gather { from: Some(from), into, root } => {
                let ((root, everyone), len) = (around(root)?, from.len());
                Brief::moving(len, whole(from.view(), len, root)?, divided(into, len, everyone)?)
            }
            Self::Scatter { from, into: Some(into), root } => {
                let ((root, everyone), len) = (around(root)?, into.len());
                Brief::moving(len, divided(from, len, everyone)?, whole(into.view(), len, root)?)
            }
            Self::Allgather { from: Some(from), into } => Brief::moving(
                from.len(),
                whole(from.view(), from.len(), 0..size)?,
                divided(into, from.len(), 0..size)?,
            ),
            Self::Alltoall { from: Some(from), into } if from.is_even() == into.is_even() => {
                let len = if into.is_even() { into.part(0).len() } else { 0 };
                let brief = Brief::moving(len, divided(from, len, 0..size)?, divided(into, len, 0..size)?)?;
                Some(Brief { is_sparse: !into.is_even(), ..brief })
            }
            Self::Reduce { from, into, op, root } => {
                // A tree folds outwards from its root, which is from the left only in these cases.
                let (root, everyone) =
                    around(root).filter(|(root, _)| root.start != me || me < 1 || size == 2)?;
                Brief::folding(from, root, into, everyone, op)
            }
            Self::Allreduce { from, into, op } => Brief::folding(from, 0..size, into, 0..size, op),
            Self::ReduceScatter { from, into, shares: None, op } if from.len() == size * into.len() => {
                let from = Side { stride: into.len() as isize, ..whole(from.view(), from.len(), 0..size)? };
                Some(Brief { from, ..Brief::folding(into, 0..0, into, 0..size, op)? })
            }
            // An exclusive scan's first rank only sends, and its last only receives.
            Self::Exscan { from, into, op } if me == 0 => {
                Brief::folding(from, 1..size.min(2), into, 0..0, op)
            }
            Self::Exscan { from, into, op } if me == size - 1 => {
                Brief::folding(from, 0..0, into, me - 1..me, op)
            }
            Self::Scan { from, into, op } | Self::Exscan { from, into, op } => {
                let brief = Brief::folding(from, me..me + 1, into, me.saturating_sub(1)..me + 1, op)?;
                let is_exclusive = matches!(self, Self::Exscan { .. });
                Some(Brief { relay: Some(me + 1).filter(|&next| next < size), is_exclusive, ..brief })
            }
            _ => None,
        }
    }
}

impl<'a> Brief<'a> {
    #[inline(always)]
    fn moving(len: usize, from: Side<'a>, into: Side<'a>) -> Option<Self> {
        (len <= TINY).then_some(Self {
            from,
            into,
            len,
            kernel: None,
            relay: None,
            is_exclusive: false,
            is_sparse: false,
        })
    }

    #[inline(always)]
    fn folding(
        from: &Data,
        targets: Range<usize>,
        into: &Data,
        sources: Range<usize>,
        op: &Op,
    ) -> Option<Self> {
        let (op, len) = (op.as_predefined()?, from.len());
        let (from, into) = (Side::whole(from.view(), len, targets)?, Side::whole(into.view(), len, sources)?);
        let is_whole = len <= LONGEST_FOLDED && (len == op.unit || len.is_multiple_of(op.unit));
        Self::moving(len, from, into)
            .filter(|_| is_whole)
            .map(|brief| Self { kernel: Some(op.kernel), ..brief })
    }

    #[inline(always)]
    fn view(&self, start: *mut u8) -> View<'_> {
        // SAFETY: every caller's `start` has so many bytes. Those of `Data` are valid until its collective ends.
        unsafe { View::from_raw(start, self.len) }
    }

    #[inline(always)]
    fn part(&self, side: &Side<'a>, rank: usize) -> View<'_> {
        side.listed.get(rank).map_or_else(|| self.view(side.at(rank)), Data::view)
    }

    /// The same for a nonblocking call, which can neither borrow nor send again after it has received.
    #[inline(always)]
    pub fn detached(self) -> Option<Brief<'static>> {
        let Self { from, into, len, kernel, relay: None, is_exclusive, is_sparse } = self else {
            return None;
        };
        Some(Brief {
            from: from.detached()?,
            into: into.detached()?,
            len,
            kernel,
            relay: None,
            is_exclusive,
            is_sparse,
        })
    }

    /// The destination and the bytes of its one message, if sending that is all there is to do.
    #[inline(always)]
    pub fn lone_send(&self) -> Option<(usize, View<'_>)> {
        self.lone(&self.from, &self.into)
    }

    /// The same for receiving. Another length than the view's is a mismatch.
    #[inline(always)]
    pub fn lone_receive(&self) -> Option<(usize, View<'_>)> {
        self.lone(&self.into, &self.from)
    }

    #[inline(always)]
    fn lone(&self, side: &Side<'a>, other: &Side) -> Option<(usize, View<'_>)> {
        let rank = side.ranks.start;
        (other.ranks.is_empty() && side.ranks.end == rank + 1).then(|| (rank, self.part(side, rank)))
    }

    /// The first step: gives `send` each message, with its destination.
    #[inline(always)]
    pub fn send(&self, me: usize, mut send: impl FnMut(usize, View)) {
        for to in self.from.ranks.clone().filter(|&to| to != me) {
            let part = self.part(&self.from, to);
            if !(self.is_sparse && part.is_empty()) {
                send(to, part);
            }
        }
    }

    /// The ranks that it receives from, and the length of each message.
    #[inline(always)]
    pub fn sources(&self, me: usize) -> (impl Iterator<Item = usize>, usize) {
        (self.into.ranks.clone().filter(move |&from| from != me), self.len)
    }

    /// The second step: has `recv` fetch each message and give the length that was sent. `flush` must see this
    /// rank's sends to their end, since a result may replace their bytes. `relay` must do so for a last message.
    #[inline(always)]
    pub fn receive(
        &self,
        me: usize,
        mut recv: impl FnMut(usize, View) -> usize,
        flush: impl FnOnce(),
        relay: impl FnOnce(usize, View),
    ) -> Result<(), Box<Error>> {
        let mut mismatch = None;
        if let Some(kernel) = self.kernel {
            self.fold(
                me,
                kernel,
                #[inline(always)]
                |rank, into| note_length(&mut mismatch, rank, recv(rank, into), self.len),
                flush,
                relay,
            );
        } else {
            for rank in self.into.ranks.clone().filter(|&rank| rank != me) {
                let part = self.part(&self.into, rank);
                if !(self.is_sparse && part.is_empty()) {
                    note_length(&mut mismatch, rank, recv(rank, part), part.len());
                }
            }
            if self.into.ranks.contains(&me) {
                let (own, place) = (self.part(&self.from, me), self.part(&self.into, me));
                place.copy_from(own);
                note_length(&mut mismatch, me, own.len(), place.len());
            }
            flush();
        }
        mismatch.as_ref().map_or(Ok(()), |error| Err(Box::new(*error)))
    }

    #[inline(always)]
    fn fold(
        &self,
        me: usize,
        kernel: Kernel,
        mut fetch: impl FnMut(usize, View),
        flush: impl FnOnce(),
        relay: impl FnOnce(usize, View),
    ) {
        let mut spare = [[0u8; LONGEST_FOLDED]; 2];
        let [total, incoming] = spare.each_mut().map(|bytes| bytes.as_mut_ptr());
        let (own, first) = (self.from.at(me), self.into.ranks.start);
        // The operands that are still to be folded.
        let (mut left, mut right) = (own, own);
        for rank in self.into.ranks.clone() {
            if rank > first + 1 {
                // SAFETY: all are valid for `len` bytes, and the result is an operand or overlaps none.
                unsafe { kernel(left, right, total, self.len) };
                right = total;
            }
            let place = if rank == first { total } else { incoming };
            (left, right) = (right, if rank == me { own } else { place });
            if rank != me {
                fetch(rank, self.view(place));
            }
        }
        flush();
        let result = if self.is_exclusive { incoming } else { self.into.base };
        match self.into.ranks.len() {
            0 => {}
            1 => self.view(result).copy_from(self.view(right)),
            // SAFETY: as above.
            _ => unsafe { kernel(left, right, result, self.len) },
        }
        if self.is_exclusive {
            self.view(self.into.base).copy_from(self.view(left));
        }
        if let Some(next) = self.relay {
            relay(next, self.view(result));
        }
    }
}
