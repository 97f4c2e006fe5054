//! Pack and unpack (MPI 5.0, sections 5.2 and 5.3).

use super::Datatype;
use super::external::{Direction, convert};
use crate::argument::{Address, IntegerOut, non_negative};
use crate::comm::Comm;
use crate::constants::{ERR_TRUNCATE, ERR_UNSUPPORTED_DATAREP, ERR_VALUE_TOO_LARGE};
use crate::data::{self, Data};
use crate::error::{Result, ensure};
use crate::table::Ref;

/// The next `len` bytes of the packed buffer called `name`. Moves `position` past them.
fn advance<'call>(
    start: Address,
    size: usize,
    position: IntegerOut,
    len: usize,
    name: &str,
) -> Result<&'call mut [u8]> {
    let at = non_negative(position.get(), "position")?;
    ensure!(
        at + len <= size,
        ERR_TRUNCATE,
        "{name} has {size} bytes, but {len} are needed from position {at}"
    );
    let bytes = data::bytes(start, size, name)?;
    position.give(at + len)?;
    Ok(&mut bytes[at..at + len])
}

pub fn pack(
    from: Address,
    count: usize,
    of: Ref<Datatype>,
    into: Address,
    size: usize,
    position: IntegerOut,
    _: Ref<Comm>,
) -> Result {
    let data = Data::new(from, count, of)?;
    advance(into, size, position, data.len, "outbuf").map(|room| data.pack(room))
}

pub fn unpack(
    from: Address,
    size: usize,
    position: IntegerOut,
    into: Address,
    count: usize,
    of: Ref<Datatype>,
    _: Ref<Comm>,
) -> Result {
    let data = Data::new(into, count, of)?;
    advance(from, size, position, data.len, "inbuf").map(|bytes| data.unpack(bytes))
}

pub fn pack_size(count: usize, of: Ref<Datatype>, _: Ref<Comm>, size: IntegerOut) -> Result {
    let len = data::packed_len(count, of)?;
    size.give(len)?;
    ensure!(size.get() >= 0, ERR_VALUE_TOO_LARGE, "the size is {len}, which needs this call's _c form");
    Ok(())
}

fn external_len(representation: &[u8], count: usize, of: Ref<Datatype>) -> Result<usize> {
    let given = representation.escape_ascii();
    ensure!(
        representation == b"external32",
        ERR_UNSUPPORTED_DATAREP,
        "datarep is \"{given}\", not \"external32\""
    );
    data::packed_len(count, of).map(|_| count * of.signature.external_size)
}

pub fn pack_external(
    representation: &[u8],
    from: Address,
    count: usize,
    of: Ref<Datatype>,
    into: Address,
    size: usize,
    position: IntegerOut,
) -> Result {
    let native = Data::new(from, count, of)?.packed()?;
    let room = advance(into, size, position, external_len(representation, count, of)?, "outbuf")?;
    convert(&of.signature, count, Direction::ToExternal, &native, room);
    Ok(())
}

pub fn unpack_external(
    representation: &[u8],
    from: Address,
    size: usize,
    position: IntegerOut,
    into: Address,
    count: usize,
    of: Ref<Datatype>,
) -> Result {
    let data = Data::new(into, count, of)?;
    let bytes = advance(from, size, position, external_len(representation, count, of)?, "inbuf")?;
    let mut native = vec![0; data.len];
    convert(&of.signature, count, Direction::ToNative, bytes, &mut native);
    data.unpack(&native);
    Ok(())
}

pub fn pack_external_size(
    representation: &[u8],
    count: usize,
    of: Ref<Datatype>,
    size: IntegerOut,
) -> Result {
    size.give(external_len(representation, count, of)?)
}
