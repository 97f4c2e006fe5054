//! Where one algorithm gives way to another.

use crate::team::Members;

/// Up to this many bytes, the number of messages decides the time, and not their length.
pub const SMALL: usize = 2 << 10;

/// The bytes that are reduced at a time, so that they are still in the cache from their arrival.
pub const SEGMENT: usize = 64 << 10;

/// The least share of each rank for which it pays to split data among all of them.
pub const SHARE: usize = 8 << 10;

/// Up to this many ranks, a tree is no faster than sending straight to each.
pub const FEW: usize = 4;

/// Up to this many ranks, none forwards another's part.
pub const SEVERAL: usize = 16;

/// Up to this many bytes, a message costs about as much as an empty one.
pub const TINY: usize = 256;

/// The most bytes that a rank reads from all the others at a [board](crate::Board). A tree moves fewer.
pub const READ_AT_A_MEETING: usize = 16 << 10;

/// The fan-out of a tree that carries `len` bytes on each edge.
///
/// On one host a small message costs its sender far less than its latency, and where ranks outnumber cores
/// each level costs a context switch. So the tree is nearly flat there.
#[inline]
pub fn radix(members: &Members, len: usize) -> usize {
    match (members.on_one_host, len <= SMALL) {
        (true, true) => SEVERAL,
        (true, false) => SEVERAL / 2,
        (false, true) => FEW,
        (false, false) => 2,
    }
}

/// From this many bytes, an operand is reduced where it lies in a [parcel](crate::parcel).
pub const PARCEL_OPERAND: usize = 16 << 10;

/// Above this many bytes for all its readers together, a broadcast goes in a parcel.
pub const PARCEL_IN_ALL: usize = 256 << 10;

/// From this many bytes in all, the parts of a gather or a scatter outgrow the room that the transport has for each
/// pair. They go in parcels, so that few ranks wait for another's turn on a core.
pub const PARCEL_PARTS: usize = 2 << 20;

/// Longer data would take too much of a rank's room for parcels.
pub const LONGEST_PARCEL: usize = 2 << 20;

/// The length of a [stage](crate::Port::stage).
pub const STAGE_BYTES: usize = 3 * (512 << 10);

/// From this many bytes for each rank, the copies that stages save outweigh the meetings they need.
pub const STAGED: usize = 16 << 10;

/// From this many bytes, a broadcast gains by having its readers start before it is all copied.
pub const STAGED_BROADCAST: usize = 1 << 20;

/// A reduce or an allgather saves fewer copies than an allreduce, and needs this many bytes in all.
pub const STAGED_IN_ALL: usize = 256 << 10;

/// The bytes of a total that stay in the first-level cache while every operand is folded in.
pub const FOLD: usize = 8 << 10;

/// Whether every member should send its `len` bytes straight to every other.
///
/// That takes one step where a tree takes two. On one host the extra messages are cheap, and where ranks
/// outnumber cores each rank then needs the core only once.
#[inline]
pub fn is_direct(members: &Members, len: usize) -> bool {
    members.size <= FEW && len <= SMALL || members.on_one_host && members.size <= 2 * FEW && len <= TINY
}

// `brief` counts on every general algorithm being flat, and a scan a chain, wherever `is_direct` holds of `TINY`.
const _: () = assert!(2 * FEW <= SEVERAL / 2 && TINY <= SMALL);
