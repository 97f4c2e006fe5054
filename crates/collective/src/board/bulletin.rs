//! Collectives in which the root writes the next slot of a ring, and goes on without waiting for its readers.
//!
//! Every rank gives a receipt after the first bulletin in each half of the ring. A root enters a half only once it
//! has all the receipts for the half before, and so knows that nobody still uses the slots of this one.

use super::{Attendant, Board, Posting, Round, deliver};
use crate::{Error, View};

/// So many that a root which shares its core seldom has to give it up.
pub const SLOTS: usize = 128;
const HALF: u32 = SLOTS as u32 / 2;

impl Board {
    /// A broadcast or a scatter. Only the root's `posting` has bytes.
    pub(super) fn announce(
        &mut self,
        posting: Posting,
        into: View,
        root: usize,
        tag: i32,
        attendant: &mut impl Attendant,
    ) -> Result<(), Error> {
        let earlier = self.bulletins;
        let slot = self.slot(2 * self.size + earlier as usize % SLOTS);
        let (round, mut mismatch) = (Round::new(tag, root, earlier / SLOTS as u32, into.len()), None);
        let opens_half = earlier.is_multiple_of(HALF);
        if root == self.me {
            // Later roots in this half come after this one, and so need not look.
            if let Some(receipt_tag) = self.receipt_tag.filter(|_| opens_half) {
                let (first, receipts) = self.receipts(earlier.wrapping_sub(HALF), receipt_tag);
                self.wait_for_all(first, receipts, attendant)?;
            }
            self.post(slot, posting, round, attendant);
            if let Posting::Parts(parts) = posting {
                deliver(parts.part(root), root, into, &mut mismatch);
            }
        } else {
            // The root may be waiting for any rank, and so for this core.
            if !attendant.linger(|| (!slot.notice().is_of(round)).then_some(true)) {
                // A root that has gone by messages instead does not count this bulletin either.
                slot.sleep_for(round, root, self.me, attendant)?;
            }
            deliver(self.read(slot, slot.len(), posting), root, into, &mut mismatch);
        }
        if opens_half {
            let (first, receipts) = self.receipts(earlier, tag);
            self.slot(first + self.me).publish(receipts, 0, attendant);
            self.receipt_tag = Some(tag);
        }
        self.bulletins = earlier.wrapping_add(1);
        mismatch.map_or(Ok(()), Err)
    }

    /// The first slot and the round of the receipts for a bulletin, which had `tag` and so many before it.
    fn receipts(&self, earlier: u32, tag: i32) -> (usize, Round) {
        let first = Self::first_receipt(self.size) + (earlier / HALF % 2) as usize * self.size;
        (first, Round::new(tag, 0, earlier / SLOTS as u32, 0))
    }
}
