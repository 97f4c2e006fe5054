//! How a rank learns of records in channels that it does not poll, and how it is woken.
//!
//! A knock is fenced on both sides and is never missed. A sender on a polled channel pays for no fence: it
//! publishes its record and then only reads the flags. So it can miss a flag that was set in the instant
//! before its record became visible, and whoever sets one looks at the rings again a little later.

use crossbeam_utils::CachePadded;

use crate::atomic::Ordering::{AcqRel, Relaxed, Release, SeqCst};
use crate::atomic::{AtomicU64, fence};

/// A rank's doorbell, at the start of its segment. All zeros is a rank that is awake and has no knocks.
#[derive(Default)]
#[repr(C)]
pub struct Doorbell {
    /// 1 from the announcement of a sleep until someone takes on the waking. Senders read it at every send.
    asleep: CachePadded<AtomicU64>,
    /// Bit `n % 64` is set if the visitor numbered `n` may have knocked.
    knocks: CachePadded<AtomicU64>,
}

impl Doorbell {
    /// Points the owner to `visitor`, whose own flag is `knocked`.
    pub fn knock(&self, visitor: usize, knocked: &AtomicU64) {
        // PAIR(knock): whoever takes the flag sees the records, and the address, written before it.
        knocked.swap(1, Release);
        self.knocks.fetch_or(1 << (visitor % 64), Release);
        // PAIR(sleep): either the sleeper sees the knock, or we see that it sleeps.
        fence(SeqCst);
    }

    #[inline(always)]
    pub fn has_knocks(&self) -> bool {
        // Relaxed: `take_knocks` synchronises.
        self.knocks.load(Relaxed) != 0
    }

    /// The visitors that have knocked, out of `count`, whose flags `knocked` gives.
    pub fn take_knocks<'a>(
        &self,
        count: usize,
        knocked: impl Fn(usize) -> &'a AtomicU64,
    ) -> impl Iterator<Item = usize> {
        // PAIR(knock), here and below.
        let mut bits = self.knocks.swap(0, AcqRel);
        let lowest = std::iter::from_fn(move || {
            let bit = bits.lowest_one().map(|bit| bit as usize);
            bits &= bits.wrapping_sub(1);
            bit
        });
        lowest
            .flat_map(move |bit| (bit..count).step_by(64))
            .filter(move |&it| knocked(it).swap(0, AcqRel) != 0)
    }

    #[inline(always)]
    pub fn is_asleep(&self) -> bool {
        // Relaxed: ordered by the fence in `knock`, or else covered by the sleeper's second look.
        self.asleep.load(Relaxed) != 0
    }

    /// Returns whether the caller is the one that must wake the owner.
    pub fn claim_waking(&self) -> bool {
        // Relaxed: the wake-up's system calls order what the owner then reads.
        self.is_asleep() && self.asleep.swap(0, Relaxed) != 0
    }

    /// The owner must look for work once more after this.
    pub fn announce_sleep(&self) {
        // Relaxed: the fence orders it. PAIR(sleep)
        self.asleep.swap(1, Relaxed);
        fence(SeqCst);
    }
}
