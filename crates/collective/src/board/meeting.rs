//! Collectives in which every rank writes its slot, and reads all the others'.
//!
//! Meetings take turns with two sets of slots: nobody can be two ahead of a rank that still reads.

use std::mem::MaybeUninit;

use super::slot::BODY;
use super::{Attendant, Board, Posting, Round, deliver};
use crate::reduce::Operands;
use crate::team::note_length;
use crate::tuning::{SEVERAL, SMALL};
use crate::{Error, Parts, View};

// The general algorithms then fold in a tree of two levels, which `Board::reduce` follows to get the same bits.
const _: () = assert!(BODY <= SMALL && super::MOST_RANKS <= SEVERAL * SEVERAL);

/// A running total, aligned for any element that a user's function may read.
#[repr(align(64))]
struct Total(MaybeUninit<[u8; BODY]>);

impl Total {
    /// Its bytes are to be written first.
    #[inline(always)]
    fn view(&mut self, len: usize) -> View<'_> {
        // SAFETY: in bounds, and borrowed exclusively.
        unsafe { View::from_raw(self.0.as_mut_ptr().cast(), len.min(BODY)) }
    }
}

impl Board {
    /// Writes this rank's slot and waits for every other, of each of which it expects `len` bytes. Gives the
    /// number of the first.
    #[inline(always)]
    fn meet(
        &mut self,
        posting: Posting,
        len: usize,
        tag: i32,
        attendant: &mut impl Attendant,
    ) -> Result<usize, Error> {
        let (first, round) =
            (self.meetings as usize % 2 * self.size, Round::new(tag, 0, self.meetings / 2, len));
        self.post(self.slot(first + self.me), posting, round, attendant);
        // A rank that has gone by messages instead does not count this meeting either.
        self.wait_for_all(first, round, attendant)?;
        self.meetings = self.meetings.wrapping_add(1);
        Ok(first)
    }

    /// An allgather or an alltoall.
    pub(super) fn collect(
        &mut self,
        posting: Posting,
        into: &Parts,
        tag: i32,
        attendant: &mut impl Attendant,
    ) -> Result<(), Error> {
        let (first, mut mismatch) = (self.meet(posting, into.part(0).len(), tag, attendant)?, None);
        for rank in 0..self.size {
            let slot = self.slot(first + rank);
            deliver(self.read(slot, slot.len(), posting), rank, into.part(rank), &mut mismatch);
        }
        mismatch.map_or(Ok(()), Err)
    }

    /// An allreduce or a reduce-scatter.
    pub(super) fn reduce(
        &mut self,
        Operands { into, op, .. }: Operands,
        posting: Posting,
        tag: i32,
        attendant: &mut impl Attendant,
    ) -> Result<(), Error> {
        let (first, mut mismatch) = (self.meet(posting, into.len(), tag, attendant)?, None);
        (0..self.size)
            .for_each(|rank| note_length(&mut mismatch, rank, self.slot(first + rank).len(), into.len()));
        if mismatch.is_some() || into.is_empty() {
            return mismatch.map_or(Ok(()), Err);
        }
        let operand = |rank| self.read(self.slot(first + rank), into.len(), posting);
        let mut totals = [const { Total(MaybeUninit::uninit()) }; 2];
        let [total, subtotal] = totals.each_mut().map(|total| total.view(into.len()));
        for leader in (0..self.size).step_by(SEVERAL) {
            let sum = if leader == 0 { total } else { subtotal };
            sum.copy_from(operand(leader));
            (leader + 1..self.size.min(leader + SEVERAL)).for_each(|rank| op.apply(sum, operand(rank), sum));
            if leader > 0 {
                op.apply(total, subtotal, total);
            }
        }
        into.copy_from(total);
        Ok(())
    }
}
