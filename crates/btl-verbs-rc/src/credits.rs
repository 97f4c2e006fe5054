//! Flow control for one connection. A credit is a buffer that the peer has posted.
//!
//! Every message returns the credits that its sender owes. When traffic is one-way, an empty message, a
//! *notice*, returns them. It needs no credit itself: each holds half the window or more, so at most two are
//! ever unread, and two buffers are set aside for them.

const WINDOW: u32 = 64;
/// The buffers of one connection.
pub const BUFFERS: usize = WINDOW as usize + 2;
const REPOST_BATCH: u32 = 8;

/// One end's account.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Credits {
    /// The fragments that this end may send.
    held: u32,
    /// Buffers that the peer's fragments filled, and that are not posted again yet.
    spent: u32,
    /// Buffers posted again, of which the peer has not been told.
    owed: u32,
}

impl Credits {
    pub const FULL: Self = Self { held: WINDOW, spent: 0, owed: 0 };

    /// Takes a credit for a fragment, and gives those that it returns.
    #[inline]
    pub fn spend(&mut self) -> Option<u32> {
        self.held = self.held.checked_sub(1)?;
        Some(std::mem::take(&mut self.owed))
    }

    /// The credits to return in a notice, if one is due.
    #[inline]
    pub fn take_notice(&mut self) -> Option<u32> {
        (self.owed >= WINDOW / 2).then(|| std::mem::take(&mut self.owed))
    }

    /// Accounts for a message. Returns whether all spent buffers must be posted before the next send.
    #[inline]
    pub fn receive(&mut self, returned: u32, is_notice: bool) -> bool {
        self.held += returned;
        self.spent += u32::from(!is_notice);
        // A notice's buffer must be back before its credits can call forth another notice.
        let repost = is_notice || self.spent == REPOST_BATCH;
        if repost {
            self.owed += std::mem::take(&mut self.spent);
        }
        repost
    }
}

#[cfg(test)]
mod tests {
    use std::collections::VecDeque;

    use rand::rngs::SmallRng;
    use rand::{RngExt, SeedableRng};

    use super::*;

    #[derive(Clone)]
    struct End {
        credits: Credits,
        arrived: VecDeque<(u32, bool)>,
        posted: usize,
    }

    impl End {
        fn accept(&mut self, returned: Option<u32>, is_notice: bool) {
            if let Some(returned) = returned {
                self.posted = self.posted.checked_sub(1).expect("a send met an empty queue");
                self.arrived.push_back((returned, is_notice));
            }
        }

        fn poll(&mut self, peer: &mut Self) {
            if let Some((returned, is_notice)) = self.arrived.pop_front() {
                if self.credits.receive(returned, is_notice) {
                    self.posted = BUFFERS - self.arrived.len();
                }
                peer.accept(self.credits.take_notice(), true);
            }
        }
    }

    #[test]
    fn no_send_meets_an_empty_queue_and_none_waits_for_ever() {
        let mut random = SmallRng::seed_from_u64(1);
        let mut one = End { credits: Credits::FULL, arrived: VecDeque::new(), posted: BUFFERS };
        let mut other = one.clone();
        for _ in 0..20_000 {
            let (sends, burst) = (random.random(), random.random_range(1..100));
            for _ in 0..burst {
                if sends { other.accept(one.credits.spend(), false) } else { one.poll(&mut other) }
            }
            if one.arrived.is_empty() && other.arrived.is_empty() {
                assert!(one.credits.held > 0 && other.credits.held > 0, "no credit, and none on its way");
            }
            if random.random() {
                std::mem::swap(&mut one, &mut other);
            }
        }
    }
}
