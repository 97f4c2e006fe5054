//! Blocks of the shared heap that a rank lends to others on its host, and uses again once all have let go.

use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use parking_lot::Mutex;
use sendi_btl::heap::{self, Block};
use sendi_collective::{Ticket, View};
use sendi_runtime::{Error, Pml};

use super::stage;

/// A block starts with the number of its borrowers that have yet to let go, in a cache line of its own.
const HEADER: usize = heap::ALIGNMENT;

pub struct Shelf {
    most_bytes: usize,
    most_blocks: usize,
    stock: Mutex<Vec<Stocked>>,
}

struct Stocked {
    block: Block,
    len: usize,
    ticket: Ticket,
}

impl Stocked {
    fn new(len: usize) -> Option<Self> {
        let block = Block::new(HEADER + len).ok()?;
        Some(Self { ticket: stage::ticket_of(&block, HEADER + len)?, block, len })
    }

    fn borrowers(&self) -> &'static AtomicU32 {
        // SAFETY: the heap stays mapped, the block is aligned, and its header is only ever used as this.
        unsafe { AtomicU32::from_ptr(self.block.start().as_ptr().cast()) }
    }

    fn is_idle(&self) -> bool {
        // PAIR(let-go)
        self.borrowers().load(Acquire) == 0
    }
}

/// The use of a block, until this is dropped. It is aligned to a cache line.
pub struct Loan {
    borrowers: &'static AtomicU32,
    len: usize,
    bytes: std::ptr::NonNull<u8>,
}

// SAFETY: it hands out only views, whose users take turns with the bytes as the processes do.
unsafe impl Send for Loan {}
// SAFETY: as above.
unsafe impl Sync for Loan {}

impl Shelf {
    pub const fn new(most_bytes: usize, most_blocks: usize) -> Self {
        Self { most_bytes, most_blocks, stock: Mutex::new(Vec::new()) }
    }

    /// Takes `len` bytes for this process and those with the world ranks `peers`, each of which must
    /// [borrow](Loan::borrow) them once. `None` if one of them cannot, or the shelf is full.
    pub fn lend(&self, len: usize, mut peers: impl Iterator<Item = u32>) -> Option<(Loan, Ticket)> {
        let count =
            |pml: &mut Pml| peers.try_fold(1, |count, peer| pml.shares_heap(peer).then_some(count + 1));
        let borrowers = sendi_runtime::with(count).ok()??;
        let mut stock = self.stock.lock();
        // The first, so that few are in use and those stay in the cache.
        let idle = stock.iter().position(|it| it.len == len && it.is_idle());
        let place = idle.or_else(|| self.add(&mut stock, len))?;
        // Relaxed: threads see it through the lock, and peers through the message with the ticket.
        stock[place].borrowers().store(borrowers, Relaxed);
        // SAFETY: the block has room, and has just counted this loan.
        Some((unsafe { Loan::new(stock[place].block.start().as_ptr(), len) }, stock[place].ticket))
    }

    /// Returns its place.
    fn add(&self, stock: &mut Vec<Stocked>, len: usize) -> Option<usize> {
        let has_room = |stock: &[Stocked]| {
            let used: usize = stock.iter().map(|it| it.len).sum();
            stock.len() < self.most_blocks && used + len <= self.most_bytes
        };
        if !has_room(stock) {
            stock.retain(|it| !it.is_idle());
        }
        if !has_room(stock) {
            return None;
        }
        stock.push(Stocked::new(len)?);
        Some(stock.len() - 1)
    }
}

impl Loan {
    /// # Safety
    /// `block` is a shelf's, stays mapped, has `len` bytes after its header, and counts this among its borrowers.
    unsafe fn new(block: *mut u8, len: usize) -> Self {
        // SAFETY: the caller's promise.
        unsafe {
            let bytes = std::ptr::NonNull::new_unchecked(block.add(HEADER));
            Self { borrowers: AtomicU32::from_ptr(block.cast()), len, bytes }
        }
    }

    /// The `len` bytes that the process with world rank `peer` has lent.
    ///
    /// The lender has gone on, so a block that cannot be mapped ends the job, and gives `None` meanwhile.
    pub fn borrow(peer: u32, ticket: Ticket, len: usize) -> Result<Option<Self>, Error> {
        let place = stage::place_of(ticket).expect("the ticket is not blank");
        let mapped =
            sendi_runtime::with(|pml| pml.map(peer, place, HEADER + len).map_err(|error| pml.fail(error)))?;
        // SAFETY: a mapping lasts as long as the process, and the peer has counted us.
        Ok(mapped.ok().map(|block| unsafe { Self::new(block.start(), len) }))
    }

    pub fn view(&self) -> View<'_> {
        // SAFETY: the lender keeps the block until every loan of it has been dropped.
        unsafe { View::from_raw(self.bytes.as_ptr(), self.len) }
    }
}

impl Drop for Loan {
    fn drop(&mut self) {
        // PAIR(let-go): our use of the block precedes its next.
        self.borrowers.fetch_sub(1, Release);
    }
}
