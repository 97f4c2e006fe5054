//! Cutting a message into the bodies of fragments.

use std::ops::Range;

use sendi_btl::Body;

use crate::Buffer;
use crate::routes::Route;

/// Through shared memory, the receiver copies one piece out while the sender copies the next in, so nothing
/// overlaps with the first or the last. But each piece also has a cost of its own, so those between are longer.
const FIRST_PIECE: Range<usize> = 12 << 10..16 << 10;
/// Packing takes so much longer than copying that the overlap is worth more pieces.
const PACKED_PIECE: usize = 8 << 10;

/// How much of `unsent` goes in the next fragment, with `trailer` bytes. Cuts fall between cache lines if they can.
/// In an exchange the peer is likely to be sending too, and short pieces would find nobody waiting for them.
#[inline]
pub fn next_part(
    route: &Route,
    buffer: &Buffer,
    unsent: Range<usize>,
    trailer: usize,
    is_exchange: bool,
) -> Range<usize> {
    let wanted = match buffer.bytes() {
        _ if !route.is_memory => unsent.len(),
        None if !is_exchange => PACKED_PIECE,
        _ if unsent.start == 0 => {
            (unsent.len() / 8 * 3).clamp(FIRST_PIECE.start, FIRST_PIECE.end << u8::from(is_exchange))
        }
        _ if is_exchange => unsent.len(),
        _ => (FIRST_PIECE.end + unsent.start / 4).min(FIRST_PIECE.start + unsent.len() / 8),
    };
    // A short rest is not worth a fragment of its own.
    let wanted = if unsent.len() <= wanted + wanted / 2 { unsent.len() } else { wanted };
    let len = match wanted.min(route.fragment_limit - trailer) {
        room if room == unsent.len() || room < 64 => room,
        room => room & !63,
    };
    unsent.start..unsent.start + len
}

/// Lends `emit` a body that holds `part` of the buffer, then `trailer`.
#[inline]
pub fn with_body<T>(buffer: &Buffer, part: Range<usize>, trailer: &[u8], emit: impl FnOnce(Body) -> T) -> T {
    let write = &mut |room: &mut [u8]| {
        let (payload, rest) = room.split_at_mut(part.len());
        buffer.read(part.start, payload);
        sendi_copy::slice(trailer, rest);
    };
    emit(match buffer.bytes() {
        Some(bytes) if trailer.is_empty() => Body::Bytes(&bytes[part.clone()]),
        _ => Body::Packed { len: part.len() + trailer.len(), write },
    })
}
