//! Chunks for long bodies, which belong to whichever rank of a pair read them last.
//!
//! As in the mailbox, a rank so writes lines that are in its own cache already. A chunk needs no polling: a
//! record in the ring names it. Traffic in one direction soon leaves its sender with none, and uses the ring.

use sendi_btl::Body;

use crate::lines::{LINE, Lines};

/// A shorter body has too few lines to be worth a chunk.
pub const SHORTEST: usize = if cfg!(loom) { 40 } else { 2 << 10 };

/// A chunk's number and the length of the body in it: what the record that names it holds.
pub type Receipt = [u32; 2];

/// How many chunks a pair has, an even number up to 32, and the longest body for each.
#[derive(Debug, Clone, Copy)]
pub struct Chunks {
    pub count: u32,
    pub len: usize,
}

impl Chunks {
    /// Not a power of two, or the chunks' first lines would compete for the same places in the cache.
    fn stride(self) -> usize {
        self.len.div_ceil(LINE) + 2
    }

    pub fn lines(self) -> usize {
        self.count as usize * self.stride()
    }
}

pub struct Pool {
    lines: Lines,
    stride: usize,
    /// A bit for each of our chunks. The lowest is written first, so few are in use, and each in the same turn.
    ours: u32,
}

impl Pool {
    pub fn new(lines: Lines, chunks: Chunks, side: bool) -> Self {
        let ours = (u32::from(side)..chunks.count).step_by(2).map(|chunk| 1 << chunk).sum();
        Self { lines, stride: chunks.stride() * LINE, ours }
    }

    #[inline(always)]
    pub fn has_chunk(&self) -> bool {
        self.ours != 0
    }

    /// Gives away a chunk, which the pool [has](Self::has_chunk), filled with a body.
    pub fn fill(&mut self, body: Body) -> Receipt {
        let (chunk, len) = (self.ours.trailing_zeros(), body.len());
        self.ours ^= 1 << chunk;
        self.lines.write(chunk as usize * self.stride, len, |room| body.write_to(room));
        [chunk, len as u32]
    }

    /// Lends the body in a chunk, and takes the chunk over.
    pub fn take(&mut self, [chunk, len]: Receipt) -> &[u8] {
        self.ours |= 1 << chunk;
        let (start, len) = (chunk as usize * self.stride, len as usize);
        // The reader may look at a trailer before it copies, and would wait for the two in turn.
        let lines = [(start + len - 1) / LINE].into_iter().chain(start / LINE..(start + SHORTEST) / LINE);
        lines.for_each(|line| self.lines.prefetch(line));
        self.lines.read(start, len)
    }
}
