//! A peer's memory: its shared heap, which is mapped, and the rest, by cross-memory attach.

use std::collections::hash_map::Entry;
use std::hint::black_box;
use std::io;
use std::mem::ManuallyDrop;
use std::time::{Duration, Instant};

use memmap2::MmapRaw;
use nix::libc;
use rustc_hash::FxHashMap;
use sendi_btl::{Key, Region, heap};

use crate::segment;

/// Peers read this to learn whether the kernel lets them.
pub static PROBE: u64 = u64::from_ne_bytes(*b"sendishm");

/// Where some bytes of a process are.
#[derive(Debug, Clone, Copy)]
pub enum Whereabouts {
    Address(usize),
    Heap(heap::Place),
}

impl Whereabouts {
    pub fn of(region: Region) -> Self {
        heap::locate(region).map_or(Self::Address(region.start().expose_provenance()), Self::Heap)
    }

    pub fn to_key(self) -> Key {
        Key(match self {
            Self::Address(address) => [0, address as u64],
            Self::Heap(place) => [place.file as u64 + 1, place.offset as u64],
        })
    }

    /// `offset` bytes into what `key` names.
    pub fn in_key(Key([file, start]): Key, offset: usize) -> Self {
        let offset = start as usize + offset;
        file.checked_sub(1)
            .map_or(Self::Address(offset), |file| Self::Heap(heap::Place { file: file as _, offset }))
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Direction {
    FromPeer,
    ToPeer,
}

pub struct PeerMemory {
    pid: u64,
    probe: usize,
    /// Whether the kernel allows each direction, once tried.
    attaches: [Option<bool>; 2],
    /// Never unmapped: a collective on another thread may be working in one when this is dropped.
    arenas: FxHashMap<i32, ManuallyDrop<MmapRaw>>,
}

impl PeerMemory {
    pub fn new(pid: u64, probe: u64) -> Self {
        Self { pid, probe: probe as usize, attaches: [None; 2], arenas: FxHashMap::default() }
    }

    /// Whether [`copy`](Self::copy) can work. Yama, seccomp and capabilities all have a say, so it is tried.
    pub fn reaches(&mut self, there: Whereabouts, direction: Direction) -> bool {
        let (pid, probe) = (self.pid, self.probe);
        let tries = || {
            let mut word = 0u64;
            // SAFETY: `word` outlives both calls.
            let here = unsafe { Region::new((&raw mut word).cast(), size_of::<u64>()) };
            let reads = kernel_copy(pid, here, probe, Direction::FromPeer).is_ok() && word == PROBE;
            // A filter may refuse the one call and not the other. Writing no bytes shows that, harmlessly.
            reads
                && (direction == Direction::FromPeer
                    || kernel_copy_once(pid, here.part(0, 0), probe, direction).is_ok())
        };
        matches!(there, Whereabouts::Heap(_)) || *self.attaches[direction as usize].get_or_insert_with(tries)
    }

    /// `len` bytes of the peer's shared heap, which stay mapped.
    pub fn mapped(&mut self, place: heap::Place, len: usize) -> io::Result<Region> {
        let arena = match self.arenas.entry(place.file) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(new) => new.insert(ManuallyDrop::new(MmapRaw::map_raw(&segment::open_peers(
                self.pid,
                place.file as u64,
            )?)?)),
        };
        if place.offset.checked_add(len).is_none_or(|end| end > arena.len()) {
            return Err(io::ErrorKind::InvalidInput.into());
        }
        // SAFETY: inside a mapping that is never removed.
        Ok(unsafe { Region::new(arena.as_mut_ptr().add(place.offset), len) })
    }

    /// Copies between `here` and as many bytes of the peer's.
    pub fn copy(&mut self, here: Region, there: Whereabouts, direction: Direction) -> io::Result<()> {
        let there = match there {
            Whereabouts::Address(address) => return kernel_copy(self.pid, here, address, direction),
            Whereabouts::Heap(place) => self.mapped(place, here.len())?,
        };
        let (from, to) = if direction == Direction::FromPeer { (there, here) } else { (here, there) };
        // SAFETY: both are valid regions of this length, of different processes.
        unsafe { sendi_copy::raw(from.start(), to.start(), here.len()) };
        Ok(())
    }
}

/// A region of this process that the PML exposed, as its key came back from the peer.
pub fn exposed(address: usize, len: usize) -> Region {
    // SAFETY: the key stays exposed until the peer's job is done, which waits for every claimed part.
    unsafe { Region::new(std::ptr::with_exposed_provenance_mut(address), len) }
}

fn kernel_copy(pid: u64, here: Region, there: usize, direction: Direction) -> io::Result<()> {
    let mut done = 0;
    while done < here.len() {
        match kernel_copy_once(pid, here.part(done, here.len() - done), there + done, direction)? {
            0 => return Err(io::ErrorKind::UnexpectedEof.into()),
            copied => done += copied,
        }
    }
    Ok(())
}

fn kernel_copy_once(pid: u64, here: Region, there: usize, direction: Direction) -> io::Result<usize> {
    let here = libc::iovec { iov_base: here.start().cast(), iov_len: here.len() };
    let there = libc::iovec { iov_base: std::ptr::without_provenance_mut(there), iov_len: here.iov_len };
    let call =
        if direction == Direction::FromPeer { libc::process_vm_readv } else { libc::process_vm_writev };
    // SAFETY: `here` is a valid region. The peer holds `there` for this transfer, and the kernel checks it.
    usize::try_from(unsafe { call(pid as _, &here, 1, &there, 1, 0) }).map_err(|_| io::Error::last_os_error())
}

/// Lets the descendants of `ancestor` attach to this process, where Yama would let only its own ancestors.
pub fn admit_descendants_of(ancestor: u32) {
    // SAFETY: the call takes no pointer. Without Yama it fails, and is not needed.
    unsafe { libc::prctl(libc::PR_SET_PTRACER, libc::c_ulong::from(ancestor), 0, 0, 0) };
}

/// Whether one copy by the kernel, which pins every page, beats two by `memcpy` on this machine.
pub fn beats_two_copies() -> bool {
    // Whole pages apart, since `memcpy` and the kernel's copy both have slow distances.
    let mut bytes = vec![1u8; 2 * (96 << 10)];
    let (from, to) = bytes.split_at_mut(96 << 10);
    // SAFETY: `to` outlives the copies, and is not otherwise used during them.
    let here = unsafe { Region::new(to.as_mut_ptr(), to.len()) };
    let best_time = |copy: &dyn Fn() -> bool| {
        let time = |_| {
            let start = Instant::now();
            copy().then(|| start.elapsed())
        };
        (0..4).filter_map(time).min().unwrap_or(Duration::MAX)
    };
    let own = std::process::id().into();
    let kernel =
        best_time(&|| kernel_copy(own, here, from.as_ptr().expose_provenance(), Direction::FromPeer).is_ok());
    let plain = best_time(&|| {
        // SAFETY: the two halves of one allocation.
        unsafe { sendi_copy::raw(from.as_ptr(), black_box(here.start()), from.len()) };
        true
    });
    tracing::debug!(?kernel, ?plain, "timed cross-memory attach against memcpy");
    // Copies between cores are slower than this one within a cache. Where the kernel took four times as long, two
    // still won by a fifth.
    kernel < plain * 3
}

/// A descriptor that turns readable when process `pid` ends.
pub fn open_process(pid: u64) -> io::Result<std::os::fd::OwnedFd> {
    // SAFETY: the call takes no pointer.
    let descriptor = unsafe { libc::syscall(libc::SYS_pidfd_open, pid as libc::pid_t, 0) };
    if descriptor < 0 {
        return Err(io::Error::last_os_error());
    }
    // SAFETY: it is new, so nothing else owns it.
    Ok(unsafe { std::os::fd::FromRawFd::from_raw_fd(descriptor as _) })
}
