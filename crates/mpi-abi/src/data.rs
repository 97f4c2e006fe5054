//! The program's buffers. The standard makes it keep each valid, and leave it alone, until its operation ends.

use sendi_runtime::Buffer;

use crate::argument::Address;
use crate::constants::{BYTE, DATATYPE_NULL, ERR_BUFFER, ERR_COUNT, ERR_NO_MEM, ERR_TYPE};
use crate::datatype::Datatype;
use crate::datatype::predefined::scalar_size;
use crate::error::{Error, Result, ensure};
use crate::table::{Handle, Ref};

/// No memory lies below this. `MPI_IN_PLACE` and the other special addresses do.
const LOWEST_ADDRESS: usize = 4096;

/// `count` elements of a committed datatype at a plausible address.
#[derive(Clone, Copy)]
pub struct Data {
    pub base: Address,
    pub count: usize,
    pub datatype: Ref<Datatype>,
    /// The length in bytes, packed.
    pub len: usize,
}

/// An array of a named type, at a plausible address.
#[derive(Clone, Copy)]
pub struct Plain {
    base: Address,
    pub len: usize,
}

impl Plain {
    /// Stands for arguments that make no array. It is longer than any shortcut takes, so it is never touched.
    pub const UNUSABLE: Self = Self { base: Address(LOWEST_ADDRESS), len: i32::MAX as usize };

    #[inline(always)]
    pub fn named(base: Address, count: i64, datatype: Handle) -> Option<Self> {
        let count = u32::try_from(count).ok()? as usize;
        let len = scalar_size(datatype)?.get() * count;
        if base.0 >= LOWEST_ADDRESS {
            return Some(Self { base, len });
        }
        std::hint::cold_path();
        (len == 0).then_some(Self { base: Address(LOWEST_ADDRESS), len })
    }

    #[inline(always)]
    pub fn buffer(self) -> Buffer {
        // SAFETY: see the module's first line. `named` gives no null address.
        unsafe {
            std::hint::assert_unchecked(!self.base.pointer().is_null());
            Buffer::contiguous(self.base.pointer(), self.len)
        }
    }

    #[inline(always)]
    pub fn shared(self) -> sendi_collective::Data {
        // SAFETY: see the module's first line.
        unsafe { sendi_collective::Data::bytes(self.base.pointer(), self.len) }
    }

    /// For a collective: this, and one after another as many like it as there are ranks.
    #[inline(always)]
    pub fn for_each_rank(self) -> sendi_collective::Parts {
        // SAFETY: see the module's first line.
        unsafe { sendi_collective::Parts::even(self.shared(), self.len as isize) }
    }
}

/// The datatype of a buffer. Programs give the null one for an empty buffer, which other libraries let pass.
#[inline(always)]
pub fn type_of(count: impl Into<i64>, datatype: Handle) -> Handle {
    if datatype == DATATYPE_NULL && count.into() == 0 { BYTE } else { datatype }
}

pub fn buffer(base: Address, count: usize, datatype: Ref<Datatype>) -> Result<Buffer> {
    Data::new(base, count, datatype).map(Data::buffer)
}

/// The length of a plain array that passes every check.
#[inline(always)]
fn plain_len(base: Address, count: usize, datatype: Ref<Datatype>) -> Option<usize> {
    let len = datatype.plain_size()?.checked_mul(count)?;
    (isize::try_from(len).is_ok() && (base.0 >= LOWEST_ADDRESS || len == 0)).then_some(len)
}

/// The packed length of `count` elements.
pub fn packed_len(count: usize, datatype: Ref<Datatype>) -> Result<usize> {
    let len = count.checked_mul(datatype.layout.size()).filter(|&len| isize::try_from(len).is_ok());
    len.ok_or_else(|| too_large(count))
}

fn too_large(count: usize) -> Error {
    Error::new(ERR_COUNT, format!("count is {count}, and so many elements exceed the address space"))
}

impl Data {
    #[inline(always)]
    pub fn new(base: Address, count: usize, datatype: Ref<Datatype>) -> Result<Self> {
        let len =
            plain_len(base, count, datatype).map_or_else(|| Self::checked_len(base, count, datatype), Ok)?;
        Ok(Self { base, count, datatype, len })
    }

    fn checked_len(base: Address, count: usize, datatype: Ref<Datatype>) -> Result<usize> {
        ensure!(datatype.is_committed(), ERR_TYPE, "datatype is not committed; call MPI_Type_commit first");
        let len = packed_len(count, datatype)?;
        let span = datatype.layout.span(count).ok_or_else(|| too_large(count))?;
        let plausible = len == 0 || base.offset(span.start).0 >= LOWEST_ADDRESS;
        ensure!(plausible, ERR_BUFFER, "buf is null, or is MPI_IN_PLACE where that is not allowed");
        Ok(len)
    }

    pub fn buffer(self) -> Buffer {
        let layout = &self.datatype.layout;
        // SAFETY: see the module's first line.
        unsafe {
            match layout.run_offset(self.count) {
                Some(offset) => Buffer::contiguous(self.base.offset(offset).pointer(), self.len),
                None => Buffer::strided(self.base.pointer(), self.len, layout.clone()),
            }
        }
    }

    /// For a collective.
    #[inline]
    pub fn shared(self) -> sendi_collective::Data {
        // SAFETY: see the module's first line.
        unsafe { sendi_collective::Data::new(self.base.pointer(), self.count, &self.datatype.layout) }
    }

    /// For a collective: this, and one after another as many like it as there are ranks.
    #[inline]
    pub fn for_each_rank(self) -> sendi_collective::Parts {
        let stride = self.datatype.layout.extent().wrapping_mul(self.count as isize);
        // SAFETY: see the module's first line.
        unsafe { sendi_collective::Parts::even(self.shared(), stride) }
    }

    pub fn pack(self, into: &mut [u8]) {
        // SAFETY: see the module's first line; the slice keeps the piece within the elements.
        unsafe { self.datatype.layout.pack(self.base.pointer(), 0, &mut into[..self.len]) }
    }

    pub fn unpack(self, from: &[u8]) {
        // SAFETY: as in `pack`.
        unsafe { self.datatype.layout.unpack(self.base.pointer(), 0, &from[..self.len]) }
    }

    /// The bytes to read, if they are adjacent.
    pub fn as_run<'call>(self) -> Option<&'call [u8]> {
        let start = self.base.offset(self.datatype.layout.run_offset(self.count)?);
        if self.len == 0 {
            return Some(&[]);
        }
        // SAFETY: see the module's first line. `new` has refused a null address for any bytes.
        Some(unsafe { std::slice::from_raw_parts(start.pointer(), self.len) })
    }

    pub fn packed(self) -> Result<Vec<u8>> {
        let mut bytes = Vec::new();
        let short =
            |_| Error::new(ERR_NO_MEM, format!("there is no memory for a copy of {} bytes", self.len));
        bytes.try_reserve_exact(self.len).map_err(short)?;
        if let Some(run) = self.as_run() {
            bytes.extend_from_slice(run);
        } else {
            bytes.resize(self.len, 0);
            self.pack(&mut bytes);
        }
        Ok(bytes)
    }

    /// A copy to send from. The caller must keep the bytes until the send is complete.
    pub fn snapshot(self) -> Result<(Vec<u8>, Buffer)> {
        let mut bytes = self.packed()?;
        // SAFETY: moving a `Vec` does not move its bytes, and the caller keeps them.
        let buffer = unsafe { Buffer::contiguous(bytes.as_mut_ptr(), bytes.len()) };
        Ok((bytes, buffer))
    }
}

/// The `len` bytes at `start`, which is the argument called `name`.
pub fn bytes<'call>(start: Address, len: usize, name: &str) -> Result<&'call mut [u8]> {
    if len == 0 {
        return Ok(&mut []);
    }
    ensure!(start.0 >= LOWEST_ADDRESS, ERR_BUFFER, "{name} is a null pointer");
    // SAFETY: see the module's first line. Callers only read what the standard declares `const`.
    Ok(unsafe { std::slice::from_raw_parts_mut(start.pointer(), len) })
}
