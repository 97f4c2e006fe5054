//! Temporary memory, kept between calls because fresh pages cost more than the copies into them.

use std::cell::RefCell;
use std::ptr::NonNull;
use std::{alloc, mem};

use crate::View;

/// A cache line, which also suits any element that a user's function may read here.
const ALIGN: usize = 64;
const SPARE_BLOCKS: usize = 16;
const SPARE_BYTES: usize = 64 << 20;

thread_local! {
    static SPARE: RefCell<Spare> = const { RefCell::new(Spare { blocks: Vec::new(), bytes: 0 }) };
}

struct Spare {
    blocks: Vec<Block>,
    bytes: usize,
}

struct Block {
    start: NonNull<u8>,
    capacity: usize,
}

// SAFETY: a block owns its bytes, and only hands out their address.
unsafe impl Send for Block {}
// SAFETY: as above.
unsafe impl Sync for Block {}

impl Block {
    const EMPTY: Self = Self { start: NonNull::dangling(), capacity: 0 };

    #[cold]
    fn new(len: usize) -> Self {
        let layout = Self::layout(len.max(ALIGN));
        // SAFETY: the size is not zero.
        let start = NonNull::new(unsafe { alloc::alloc_zeroed(layout) });
        Self { start: start.unwrap_or_else(|| alloc::handle_alloc_error(layout)), capacity: layout.size() }
    }

    fn layout(capacity: usize) -> alloc::Layout {
        alloc::Layout::from_size_align(capacity, ALIGN).expect("the data fits in the address space")
    }
}

impl Drop for Block {
    #[inline]
    fn drop(&mut self) {
        if self.capacity > 0 {
            // SAFETY: `new` allocated it with this layout.
            unsafe { alloc::dealloc(self.start.as_ptr(), Self::layout(self.capacity)) }
        }
    }
}

/// Initialised bytes of no particular value.
pub struct Scratch {
    block: Block,
    len: usize,
}

impl Scratch {
    #[inline]
    pub fn new(len: usize) -> Self {
        Self { block: if len == 0 { Block::EMPTY } else { take(len) }, len }
    }

    pub fn copy_of(original: View) -> Self {
        let copy = Self::new(original.len());
        copy.view().copy_from(original);
        copy
    }

    #[inline]
    pub fn view(&self) -> View<'_> {
        // SAFETY: the block holds at least `len` bytes, and outlives the view.
        unsafe { View::from_raw(self.block.start.as_ptr(), self.len) }
    }
}

impl Drop for Scratch {
    #[inline]
    fn drop(&mut self) {
        if self.len > 0 {
            give_back(mem::replace(&mut self.block, Block::EMPTY));
        }
    }
}

/// Blocks are taken and given back in stack order, so a repeated call finds each at the size it needs.
fn take(len: usize) -> Block {
    let spare = SPARE.try_with(|spare| {
        let mut spare = spare.borrow_mut();
        spare.blocks.pop().inspect(|block| spare.bytes -= block.capacity)
    });
    spare.ok().flatten().filter(|block| block.capacity >= len).unwrap_or_else(|| Block::new(len))
}

fn give_back(block: Block) {
    // A thread that is ending has no spare list, and the block is simply freed.
    let _ = SPARE.try_with(|spare| {
        let mut spare = spare.borrow_mut();
        if spare.blocks.len() < SPARE_BLOCKS && spare.bytes + block.capacity <= SPARE_BYTES {
            spare.bytes += block.capacity;
            spare.blocks.push(block);
        }
    });
}
