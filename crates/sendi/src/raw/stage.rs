//! Blocks of the shared heap in which large collectives stage their data.

use parking_lot::Mutex;
use sendi_btl::Region;
use sendi_btl::heap::{self, Block, Place};
use sendi_collective::{Data, STAGE_BYTES, Ticket};

/// Collectives in flight beyond this many send messages instead.
const MOST_STAGES: usize = 4;

struct Pool {
    spare: Vec<(Block, Ticket)>,
    made: usize,
}

static POOL: Mutex<Pool> = Mutex::new(Pool { spare: Vec::new(), made: 0 });

/// A block on loan from the pool.
pub struct Stage(Option<(Block, Ticket)>);

impl Stage {
    pub const NONE: Self = Self(None);

    /// The block, which the first call borrows.
    pub fn get(&mut self) -> Option<(Data, Ticket)> {
        if self.0.is_none() {
            self.0 = POOL.lock().take();
        }
        // SAFETY: the block is kept to the end of the collective, whose ranks take turns with its bytes.
        self.0
            .as_ref()
            .map(|(block, ticket)| (unsafe { Data::bytes(block.start().as_ptr(), STAGE_BYTES) }, *ticket))
    }
}

impl Drop for Stage {
    #[inline]
    fn drop(&mut self) {
        if let Some(block) = self.0.take() {
            POOL.lock().spare.push(block);
        }
    }
}

impl Pool {
    fn take(&mut self) -> Option<(Block, Ticket)> {
        if !self.spare.is_empty() || self.made == MOST_STAGES {
            return self.spare.pop();
        }
        let block = Block::new(STAGE_BYTES).ok()?;
        let ticket = ticket_of(&block, STAGE_BYTES)?;
        self.made += 1;
        Some((block, ticket))
    }
}

/// What peers need to map a block of `len` bytes.
pub fn ticket_of(block: &Block, len: usize) -> Option<Ticket> {
    // SAFETY: the region is only located.
    let place = heap::locate(unsafe { Region::new(block.start().as_ptr(), len) })?;
    Some([place.file as u64 + 1, place.offset as u64])
}

pub fn place_of([file, offset]: Ticket) -> Option<Place> {
    Some(Place { file: file.checked_sub(1)?.try_into().ok()?, offset: offset.try_into().ok()? })
}

/// The stage of the process with world rank `peer`, if a transport can map it.
pub fn visit(peer: u32, ticket: Ticket) -> Option<Data> {
    let place = place_of(ticket)?;
    let region = sendi_runtime::with(|pml| pml.map(peer, place, STAGE_BYTES)).ok()?.ok()?;
    // SAFETY: a mapping lasts as long as the process, and the ranks take turns with its bytes.
    Some(unsafe { Data::bytes(region.start(), region.len()) })
}
