//! Registered memory.

use std::slice;
use std::sync::Arc;

use ibverbs_sys::*;
use memmap2::{MmapOptions, MmapRaw};
use sendi_btl::{Error, Region};

use super::{Adapter, Owned};

/// The size of every send and receive buffer: a page of payload, and a cache line for headers.
pub const BUFFER_LEN: usize = 4096 + 64;

/// What an adapter may do with registered memory, beyond reading it for its own rank.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Use {
    LocalRead,
    LocalWrite,
    RemoteRead,
    RemoteWrite,
}

/// Memory that is pinned and known to an adapter.
pub(crate) struct Registration {
    region: Owned<ibv_mr>,
    _adapter: Arc<Adapter>,
}

/// Registered bytes, as a work request names them. The adapter checks the key and the bounds.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Span(pub(super) ibv_sge);

impl Registration {
    /// A [`Region`] stays valid while a transport works on it, and a registration does not outlast that,
    /// unless the memory is the shared heap's, which is never given back.
    pub fn new(adapter: &Arc<Adapter>, region: Region, usage: Use) -> Result<Self, Error> {
        use ibv_access_flags as Flags;
        let access = match usage {
            Use::LocalRead => Flags(0),
            Use::LocalWrite => Flags::IBV_ACCESS_LOCAL_WRITE,
            Use::RemoteRead => Flags::IBV_ACCESS_REMOTE_READ,
            Use::RemoteWrite => Flags::IBV_ACCESS_LOCAL_WRITE | Flags::IBV_ACCESS_REMOTE_WRITE,
        };
        // SAFETY: the domain is alive, and the result is paired with its destructor.
        let region = unsafe {
            let raw = ibv_reg_mr(adapter.domain.as_ptr(), region.start().cast(), region.len(), access.0 as _);
            Owned::new(raw, ibv_dereg_mr, "pin memory for RDMA")?
        };
        Ok(Self { region, _adapter: adapter.clone() })
    }

    #[inline]
    fn fields(&self) -> &ibv_mr {
        // SAFETY: the structure lives as long as `self`, and never changes.
        unsafe { &*self.region.as_ptr() }
    }

    pub fn len(&self) -> usize {
        self.fields().length
    }

    pub fn covers(&self, region: Region) -> bool {
        let offset = region.start().addr().checked_sub(self.fields().addr.addr());
        offset.is_some_and(|offset| offset + region.len() <= self.len())
    }

    pub fn remote_key(&self) -> u32 {
        self.fields().rkey
    }

    #[inline]
    pub fn span(&self, address: usize, len: usize) -> Span {
        Span(ibv_sge { addr: address as u64, length: len as u32, lkey: self.fields().lkey })
    }
}

/// Registered buffers of [`BUFFER_LEN`] bytes.
pub(crate) struct Buffers {
    // Declared first, so that it ends before the mapping.
    pub(super) registration: Registration,
    pub(super) map: MmapRaw,
}

impl Buffers {
    pub fn new(adapter: &Arc<Adapter>, count: usize) -> Result<Self, Error> {
        let map = MmapOptions::new().len(count * BUFFER_LEN).map_anon();
        let map = MmapRaw::from(map.map_err(|cause| Error::os("map RDMA buffers", cause))?);
        // SAFETY: the mapping outlives the registration, and an `Inbox` lends out no buffer that is posted.
        let region = unsafe { Region::new(map.as_mut_ptr(), map.len()) };
        Ok(Self { registration: Registration::new(adapter, region, Use::LocalWrite)?, map })
    }

    /// Has `write` fill the first `len` bytes of a buffer, for sending.
    #[inline]
    pub fn fill(&mut self, index: usize, len: usize, write: impl FnOnce(&mut [u8])) -> Span {
        // SAFETY: only an `Inbox` posts buffers for the adapter to write, and it never calls this.
        let all = unsafe { slice::from_raw_parts_mut(self.map.as_mut_ptr(), self.map.len()) };
        let bytes = &mut all[index * BUFFER_LEN..][..BUFFER_LEN][..len];
        write(bytes);
        self.registration.span(bytes.as_ptr().addr(), len)
    }
}
