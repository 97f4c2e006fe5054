//! Collectives in which every rank writes its slot, and reads all the others'.
//!
//! Meetings take turns with two sets of slots: nobody can be two ahead of a rank that still reads.

use std::mem::MaybeUninit;

use super::slot::BODY;
use super::{Attendant, Board, Posting, Round, count, deliver};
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
    /// Waits for every rank, and lends what each has for this one, of which it expects `len` bytes.
    #[inline(always)]
    fn meet<'a, A: Attendant>(
        &'a self,
        posting: Posting<'a>,
        len: usize,
        tag: i32,
        attendant: &mut A,
    ) -> Result<impl Fn(usize) -> View<'a> + use<'a, A>, Error> {
        let earlier = count(&self.meetings);
        let (first, round) = (earlier as usize % 2 * self.size, Round::new(tag, 0, earlier / 2, len));
        self.post(self.slot(first + self.me), posting, round, attendant);
        self.wait_for_all(first, round, attendant)?;
        Ok(move |rank| self.read(self.slot(first + rank), posting))
    }

    /// An allgather or an alltoall.
    pub(super) fn collect(
        &self,
        posting: Posting,
        into: &Parts,
        tag: i32,
        attendant: &mut impl Attendant,
    ) -> Result<(), Error> {
        let (from, mut mismatch) = (self.meet(posting, into.part(0).len(), tag, attendant)?, None);
        (0..self.size).for_each(|rank| deliver(from(rank), rank, into.part(rank), &mut mismatch));
        mismatch.map_or(Ok(()), Err)
    }

    /// An allreduce or a reduce-scatter.
    pub(super) fn reduce(
        &self,
        Operands { into, op, .. }: Operands,
        posting: Posting,
        tag: i32,
        attendant: &mut impl Attendant,
    ) -> Result<(), Error> {
        let (operand, mut mismatch) = (self.meet(posting, into.len(), tag, attendant)?, None);
        (0..self.size).for_each(|rank| note_length(&mut mismatch, rank, operand(rank).len(), into.len()));
        if mismatch.is_some() || into.is_empty() {
            return mismatch.map_or(Ok(()), Err);
        }
        let mut totals = [const { Total(MaybeUninit::uninit()) }; 2];
        let [total, subtotal] = totals.each_mut().map(|total| total.view(into.len()));
        for first in (0..self.size).step_by(SEVERAL) {
            let sum = if first == 0 { total } else { subtotal };
            sum.copy_from(operand(first));
            (first + 1..self.size.min(first + SEVERAL)).for_each(|rank| op.apply(sum, operand(rank), sum));
            if first > 0 {
                op.apply(total, subtotal, total);
            }
        }
        into.copy_from(total);
        Ok(())
    }
}
