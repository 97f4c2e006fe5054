//! `Lines` for the models: every word is one of loom's, so that a read that nothing orders can be stale.

use std::sync::Arc;

use loom::sync::atomic::AtomicU64;
use loom::sync::atomic::Ordering::Relaxed;

/// The least that holds a stamp, a header word and one word of body. Each word multiplies the schedules.
pub const LINE: usize = 24;
pub const STAMP: usize = 8;

#[derive(Clone)]
pub struct Lines(Arc<[AtomicU64]>);

impl Lines {
    pub fn zeroed(count: usize) -> Self {
        Self((0..count * LINE / 8).map(|_| AtomicU64::new(0)).collect())
    }

    pub fn stamp(&self, line: usize) -> &AtomicU64 {
        &self.0[line * LINE / 8]
    }

    fn words(&self, line: usize, len: usize) -> &[AtomicU64] {
        &self.0[line * LINE / 8 + 1..][..len / 8]
    }

    pub fn write(&mut self, line: usize, len: usize, fill: impl FnOnce(&mut [u8])) {
        let mut values = vec![0u64; len / 8];
        fill(bytemuck::cast_slice_mut(&mut values));
        // Relaxed, here and below: these stand for plain memory, which only the stamps order.
        self.words(line, len).iter().zip(values).for_each(|(word, value)| word.store(value, Relaxed));
    }

    pub fn read<T>(&self, line: usize, len: usize, look: impl FnOnce(&[u8]) -> T) -> T {
        let values: Vec<u64> = self.words(line, len).iter().map(|word| word.load(Relaxed)).collect();
        look(bytemuck::cast_slice(&values))
    }
}
