//! Memory from the shared heap, and address arithmetic (MPI 5.0, sections 9.2 and 5.1.5).

use std::collections::BTreeMap;

use parking_lot::Mutex;
use sendi_btl::heap::{ALIGNMENT, Block};

use crate::argument::{Address, Out};
use crate::constants::{ERR_BASE, ERR_NO_MEM};
use crate::error::{Error, Result, ensure};
use crate::info::Hints;

/// By the address that the program was given.
static BLOCKS: Mutex<BTreeMap<usize, Block>> = Mutex::new(BTreeMap::new());

pub fn alloc_mem(size: usize, hints: Hints, base: Out<Address>) -> Result {
    let asked =
        hints.get("mpi_minimum_memory_alignment").and_then(|text| str::from_utf8(&text).ok()?.parse().ok());
    let alignment = asked.filter(|&asked: &usize| asked.is_power_of_two()).unwrap_or(0).max(ALIGNMENT);
    let block = Block::new(size.max(1).saturating_add(alignment - ALIGNMENT));
    let block = block.map_err(|cause| Error::new(ERR_NO_MEM, cause.to_string()))?;
    let start = Address::of(block.start().as_ptr()).0.next_multiple_of(alignment);
    BLOCKS.lock().insert(start, block);
    base.give(Address(start))
}

pub fn free_mem(Address(base): Address) -> Result {
    let known = base == 0 || BLOCKS.lock().remove(&base).is_some();
    ensure!(known, ERR_BASE, "base ({base:#x}) has been freed or did not come from MPI_Alloc_mem");
    Ok(())
}

pub fn get_address(location: Address, address: Out<isize>) -> Result {
    address.give(location.0 as isize)
}

pub fn aint_add(base: isize, displacement: isize) -> isize {
    base.wrapping_add(displacement)
}

pub fn aint_diff(first: isize, second: isize) -> isize {
    first.wrapping_sub(second)
}
