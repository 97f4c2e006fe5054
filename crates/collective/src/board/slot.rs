//! A place on a board, which one rank writes in each round and any may wait for.
//!
//! A rank that has waited long asks for a message instead, and so sleeps, and is diagnosed, as any receiver is.

use std::cell::UnsafeCell;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::SeqCst;

use super::{Attendant, MOST_RANKS, Round};
use crate::{Error, View};

/// The most bytes in a slot.
pub const BODY: usize = 1 << 10;
/// So few lie beside the notice. The length also keeps neighbouring heads from being fetched as a pair.
const SHORT: usize = 112;

/// All zeros is one that has never been written.
#[repr(C, align(64))]
pub struct Head {
    /// A [`Notice`].
    notice: AtomicU64,
    /// A bit for each rank that wants a message once the next notice is up.
    askers: AtomicU64,
    short: UnsafeCell<[u8; SHORT]>,
}

const _: () = assert!(MOST_RANKS <= u64::BITS as usize);

#[derive(Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
pub struct Notice {
    stamp: u32,
    len: u16,
    /// Where its writer ran.
    pub core: u16,
}

impl Notice {
    #[inline(always)]
    pub fn is_of(self, round: Round) -> bool {
        self.stamp == round.stamp
    }
}

#[derive(Clone, Copy)]
pub struct Slot<'a> {
    head: &'a Head,
    body: *mut u8,
}

impl<'a> Slot<'a> {
    /// # Safety
    /// `body` has [`BODY`] bytes for `'a`, unless the slot is only ever asked for no room.
    #[inline(always)]
    pub unsafe fn new(head: &'a Head, body: *mut u8) -> Self {
        Self { head, body }
    }

    /// Where `len` bytes lie. They are the writer's before the notice, and the readers' after it.
    #[inline(always)]
    pub fn room(self, len: usize) -> View<'a> {
        let start = if len <= SHORT { self.head.short.get().cast() } else { self.body };
        // SAFETY: either has so many bytes, and the rounds of a board give them to one side at a time.
        unsafe { View::from_raw(start, len.min(BODY)) }
    }

    #[inline(always)]
    pub fn notice(self) -> Notice {
        // PAIR(notice)
        bytemuck::cast(self.head.notice.load(SeqCst))
    }

    /// The bytes that it has for each reader.
    #[inline(always)]
    pub fn len(self) -> usize {
        self.notice().len.into()
    }

    /// Puts up the notice of `round`, and wakes those who have asked.
    #[inline(always)]
    pub fn publish(self, round: Round, len: usize, attendant: &mut impl Attendant) {
        let notice = Notice { stamp: round.stamp, len: len as u16, core: attendant.core() };
        // PAIR(notice): the bytes, and our reading of earlier rounds, precede it.
        self.head.notice.store(bytemuck::cast(notice), SeqCst);
        // PAIR(ask): either we see the bit, or its rank sees the notice.
        if self.head.askers.load(SeqCst) != 0 {
            self.wake_askers(round, attendant);
        }
    }

    #[cold]
    fn wake_askers(self, round: Round, attendant: &mut impl Attendant) {
        // PAIR(ask)
        let askers = self.head.askers.swap(0, SeqCst);
        (0..MOST_RANKS)
            .filter(|rank| askers >> rank & 1 != 0)
            .for_each(|rank| attendant.wake(rank, round.tag));
    }

    /// Sleeps until `writer` has published `round`, unless it already has.
    #[cold]
    pub fn sleep_for(
        self,
        round: Round,
        writer: usize,
        me: usize,
        attendant: &mut impl Attendant,
    ) -> Result<(), Error> {
        let (askers, bit) = (&self.head.askers, 1 << me);
        if self.notice().is_of(round) {
            return Ok(());
        }
        // PAIR(ask), here and below. Whoever clears the bit decides whether a message comes.
        askers.fetch_or(bit, SeqCst);
        if self.notice().is_of(round) && askers.fetch_and(!bit, SeqCst) & bit != 0 {
            return Ok(());
        }
        let sent = attendant.sleep(writer, round.tag);
        if self.notice().is_of(round) {
            return Ok(());
        }
        // The writer's data is too long for a board, and it has sent that instead.
        askers.fetch_and(!bit, SeqCst);
        Err(Error::Mismatch { rank: writer, sent, expected: round.len })
    }
}
