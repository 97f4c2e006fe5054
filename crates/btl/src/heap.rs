//! The shared heap: memory that ranks on one host can map, and that an adapter can keep registered.
//!
//! Its pages are reused but never given back, so a mapping or a registration of any part of it stays true
//! for the life of the process.

use std::fs::File;
use std::ops::Range;
use std::os::fd::{AsRawFd, RawFd};
use std::ptr::NonNull;

use memmap2::MmapRaw;
use nix::fcntl::{FallocateFlags, fallocate};
use nix::sys::memfd::{MFdFlags, memfd_create};
use nix::sys::resource::{Resource, getrlimit};
use parking_lot::RwLock;
use range_alloc::RangeAllocator;

use crate::{Error, Region};

/// Every block starts on a multiple of this.
pub const ALIGNMENT: usize = 64;
const FIRST_ARENA: usize = 64 << 20;

struct Arena {
    file: File,
    map: MmapRaw,
    free: RangeAllocator<usize>,
    /// Pages below this offset exist already.
    reserved: usize,
}

static ARENAS: RwLock<Vec<Arena>> = RwLock::new(Vec::new());

/// Owned bytes in the shared heap. They hold zeros or what an earlier block left.
#[derive(Debug)]
pub struct Block {
    start: NonNull<u8>,
    arena: usize,
    range: Range<usize>,
}

// SAFETY: a block owns its bytes as a `Box<[u8]>` does, and hands out only a raw pointer.
unsafe impl Send for Block {}
// SAFETY: as above.
unsafe impl Sync for Block {}

impl Block {
    /// Takes at least `len` bytes, reserving their pages so that a shortage is an error and not a signal.
    pub fn new(len: usize) -> Result<Self, Error> {
        let failed = |cause| Error::os(format_args!("take {len} bytes from the shared heap"), cause);
        let memory = nix::sys::sysinfo::sysinfo().map_err(|cause| failed(cause.into()))?;
        if len as u64 > memory.ram_total() + memory.swap_total() {
            return Err(failed(nix::Error::ENOMEM.into()));
        }
        let len = len.max(1).next_multiple_of(ALIGNMENT);
        let mut arenas = ARENAS.write();
        let mut index = 0;
        let range = loop {
            if index == arenas.len() {
                arenas.push(Arena::new(len.next_power_of_two().max(FIRST_ARENA << index)).map_err(failed)?);
            }
            match arenas[index].free.allocate_range(len) {
                Ok(range) => break range,
                Err(_) => index += 1,
            }
        };
        let arena = &mut arenas[index];
        if let Err(cause) = arena.reserve_up_to(range.end) {
            arena.free.free_range(range);
            return Err(failed(cause.into()));
        }
        let start = NonNull::new(arena.map.as_mut_ptr().wrapping_add(range.start)).expect("a mapping");
        Ok(Self { start, arena: index, range })
    }

    /// The first byte.
    pub fn start(&self) -> NonNull<u8> {
        self.start
    }
}

impl Drop for Block {
    fn drop(&mut self) {
        ARENAS.write()[self.arena].free.free_range(self.range.clone());
    }
}

impl Arena {
    fn new(len: usize) -> std::io::Result<Self> {
        let file = private_file("sendi-heap", len)?;
        Ok(Self { map: MmapRaw::map_raw(&file)?, file, free: RangeAllocator::new(0..len), reserved: 0 })
    }

    fn reserve_up_to(&mut self, end: usize) -> nix::Result<()> {
        if end > self.reserved {
            reserve(&self.file, self.reserved..end)?;
            self.reserved = end;
        }
        Ok(())
    }
}

/// A nameless file in memory of `len` bytes, with no pages yet, that only this user can open.
pub fn private_file(label: &str, len: usize) -> std::io::Result<File> {
    use std::os::unix::fs::PermissionsExt;
    // Past this limit the kernel would send SIGXFSZ, which kills, ahead of the error.
    if len as u64 > getrlimit(Resource::RLIMIT_FSIZE)?.0 {
        return Err(nix::Error::EFBIG.into());
    }
    let file = File::from(memfd_create(label, MFdFlags::MFD_CLOEXEC)?);
    file.set_permissions(PermissionsExt::from_mode(0o600))?;
    file.set_len(len as u64)?;
    Ok(file)
}

/// Gives `range` of a [`private_file`] its pages.
pub fn reserve(file: &File, mut range: Range<usize>) -> nix::Result<()> {
    let mut step = range.len();
    while !range.is_empty() {
        step = step.min(range.len());
        match fallocate(file, FallocateFlags::empty(), range.start as _, step as _) {
            Ok(()) => range.start += step,
            // A signal undoes the whole call, so under a profiler's timer a long one would never end.
            Err(nix::Error::EINTR) => step = step.div_ceil(2),
            Err(cause) => return Err(cause),
        }
    }
    Ok(())
}

/// Where a region lies in the shared heap.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Place {
    /// The file that holds it, which stays open.
    pub file: RawFd,
    /// Its offset in that file.
    pub offset: usize,
}

/// Finds `region` in the shared heap, if all of it is there.
pub fn locate(region: Region) -> Option<Place> {
    ARENAS.read().iter().find_map(|arena| {
        let offset = region.start().addr().checked_sub(arena.map.as_ptr().addr())?;
        (offset + region.len() <= arena.reserved).then(|| Place { file: arena.file.as_raw_fd(), offset })
    })
}
