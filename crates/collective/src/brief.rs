//! The fast path of a collective on a few bytes among a few ranks, where each rank sends straight to the others.
//!
//! Solvers do little else between their steps. It sends the same messages as the general algorithms, so a rank
//! whose buffers do not qualify takes part through those, and it folds in the same order.

use std::ops::Range;

use crate::kernel::Kernel;
use crate::team::note_length;
use crate::tuning::{TINY, is_direct};
use crate::{Collective, Data, Error, Op, Parts, Root, Topology, View};

const LONGEST_FOLDED: usize = 64;

/// A rank's part in a collective that needs no scratch memory, no future and no further check.
pub struct Brief {
    from: Side,
    into: Side,
    len: usize,
    /// Folds what comes into one result.
    kernel: Option<Kernel>,
    /// The rank that the result goes on to.
    relay: Option<usize>,
    /// Whether this rank keeps what came, and only relays the result.
    is_exclusive: bool,
}

// SAFETY: its addresses are those of `Data`, which any thread may use.
unsafe impl Send for Brief {}

/// The ranks that are sent to or received from, this one among them perhaps, and where the bytes of each are.
struct Side {
    ranks: Range<usize>,
    base: *mut u8,
    stride: isize,
}

impl Side {
    /// The same bytes for each of `ranks`, if they are `len` adjacent ones or there are no ranks.
    #[inline(always)]
    fn whole(view: View, len: usize, ranks: Range<usize>) -> Option<Self> {
        let qualifies = view.layout().is_none() && view.len() == len;
        (qualifies || ranks.is_empty()).then_some(Self { ranks, base: view.base(), stride: 0 })
    }

    #[inline(always)]
    fn divided(parts: &Parts, len: usize, ranks: Range<usize>) -> Option<Self> {
        if ranks.is_empty() {
            return Self::whole(View::EMPTY, len, ranks);
        }
        Some(Self { stride: parts.stride()?, ..Self::whole(parts.part(0), len, ranks)? })
    }

    #[inline(always)]
    fn at(&self, rank: usize) -> *mut u8 {
        self.base.wrapping_offset(self.stride.wrapping_mul(rank as isize))
    }
}

impl Collective {
    /// Its fast path, if it has one.
    #[inline(always)]
    pub fn as_brief(&self, topology: &Topology) -> Option<Brief> {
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
            Self::Alltoall { from: Some(from), into } if into.is_even() => {
                let len = into.part(0).len();
                Brief::moving(len, divided(from, len, 0..size)?, divided(into, len, 0..size)?)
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

impl Brief {
    #[inline(always)]
    fn moving(len: usize, from: Side, into: Side) -> Option<Self> {
        (len <= TINY).then_some(Self { from, into, len, kernel: None, relay: None, is_exclusive: false })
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
        is_whole.then_some(Self {
            from,
            into,
            len,
            kernel: Some(op.kernel),
            relay: None,
            is_exclusive: false,
        })
    }

    #[inline(always)]
    fn view(&self, start: *mut u8) -> View<'_> {
        // SAFETY: every caller's `start` has so many bytes. Those of `Data` are valid until its collective ends.
        unsafe { View::from_raw(start, self.len) }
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
    fn lone(&self, side: &Side, other: &Side) -> Option<(usize, View<'_>)> {
        let rank = side.ranks.start;
        (other.ranks.is_empty() && side.ranks.end == rank + 1).then(|| (rank, self.view(side.at(rank))))
    }

    /// The first step: gives `send` each message, with its destination.
    #[inline(always)]
    pub fn send(&self, me: usize, mut send: impl FnMut(usize, View)) {
        for to in self.from.ranks.clone().filter(|&to| to != me) {
            send(to, self.view(self.from.at(to)));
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
        let (mut spare, mut mismatch) = ([[0u8; LONGEST_FOLDED]; 2], None);
        let [total, incoming] = spare.each_mut().map(|bytes| bytes.as_mut_ptr());
        let (own, first) = (self.from.at(me), self.into.ranks.start);
        // The operands that are still to be folded.
        let (mut left, mut right) = (own, own);
        for rank in self.into.ranks.clone() {
            let place = match self.kernel {
                None => self.into.at(rank),
                Some(_) if rank == first => total,
                Some(kernel) => {
                    left = if rank == first + 1 {
                        right
                    } else {
                        // SAFETY: all are valid for `len` bytes, and the result is an operand or overlaps none.
                        unsafe { kernel(left, right, total, self.len) };
                        total
                    };
                    incoming
                }
            };
            right = if rank == me { own } else { place };
            if rank != me {
                note_length(&mut mismatch, rank, recv(rank, self.view(place)), self.len);
            } else if self.kernel.is_none() {
                self.view(place).copy_from(self.view(own));
            }
        }
        flush();
        let result = if self.is_exclusive { incoming } else { self.into.base };
        match (self.kernel, self.into.ranks.len()) {
            (None, _) | (_, 0) => {}
            (Some(_), 1) => self.view(self.into.base).copy_from(self.view(right)),
            // SAFETY: as above.
            (Some(kernel), _) => unsafe { kernel(left, right, result, self.len) },
        }
        if let Some(next) = self.relay {
            if self.is_exclusive {
                self.view(self.into.base).copy_from(self.view(left));
            }
            relay(next, self.view(result));
        }
        mismatch.as_ref().map_or(Ok(()), |error| Err(Box::new(*error)))
    }

    /// Whether it sends again after it has received, as only a scan does.
    #[inline(always)]
    pub fn relays(&self) -> bool {
        self.relay.is_some()
    }
}
