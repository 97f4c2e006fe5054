//! A program's buffers, in one piece or strided, between guard bytes.

use std::sync::Arc;

use sendi_layout::Layout;
use sendi_pml::Buffer;

const GUARD: usize = 8;
const UNTOUCHED: u8 = 0xEE;

pub struct Memory {
    bytes: Vec<u8>,
    len: usize,
    stride: usize,
}

impl Memory {
    /// Room for `len` bytes, one in every `stride`, that starts with `content`.
    pub fn new(len: usize, stride: usize, content: &[u8]) -> Self {
        let mut bytes = vec![UNTOUCHED; GUARD + len * stride + GUARD];
        if stride == 1 {
            bytes[GUARD..][..content.len()].copy_from_slice(content);
        } else {
            bytes[GUARD..].iter_mut().step_by(stride).zip(content).for_each(|(to, from)| *to = *from);
        }
        Self { bytes, len, stride }
    }

    pub fn len(&self) -> usize {
        self.len
    }

    /// The simulation keeps the memory until its request has been taken.
    pub fn lend(&mut self) -> Buffer {
        let layout = Layout::of::<u8>().resized(0, self.stride as isize).unwrap();
        // SAFETY: the layout names `len` bytes within the guards, and the heap block does not move.
        unsafe { Buffer::strided(self.bytes.as_mut_ptr().add(GUARD), self.len, Arc::new(layout)) }
    }

    /// What it holds now. It is overwritten, as a program may once its request is complete.
    pub fn reuse(&mut self) -> Self {
        let copy = Self { bytes: self.bytes.clone(), ..*self };
        self.bytes.fill(0);
        copy
    }

    /// Whether it holds what fits of `content`, and no other byte has changed.
    pub fn holds(&self, content: &[u8]) -> bool {
        self.bytes == Self::new(self.len, self.stride, &content[..content.len().min(self.len)]).bytes
    }
}
