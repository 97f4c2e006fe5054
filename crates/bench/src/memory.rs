//! The memory that messages are sent from and received into.

use std::ops::DerefMut;

use sendi::{Result, Shared};

/// The length of each buffer.
pub const MAX_BYTES: usize = 16 << 20;
const PAGE: usize = 4096;

/// Two buffers whose pages have all been touched.
pub struct Memory([Box<dyn DerefMut<Target = [u8]>>; 2]);

impl Memory {
    pub fn new(shared_heap: bool) -> Result<Self> {
        let buffer = |fill| -> Result<_> {
            let len = MAX_BYTES + PAGE;
            let mut buffer: Box<dyn DerefMut<Target = [u8]>> =
                if shared_heap { Box::new(Shared::zeroed(len)?) } else { Box::new(vec![0; len]) };
            buffer.fill(fill);
            Ok(buffer)
        };
        Ok(Self([buffer(1)?, buffer(2)?]))
    }

    /// The outgoing buffer and the incoming one, each from the start of a page.
    pub fn buffers(&mut self) -> [&mut [u8]; 2] {
        self.0.each_mut().map(|buffer| {
            let start = buffer.as_ptr().align_offset(PAGE);
            &mut buffer[start..][..MAX_BYTES]
        })
    }
}
