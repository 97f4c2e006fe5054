//! Where one algorithm gives way to another.

use crate::team::Members;

/// Up to this many bytes, the number of messages decides the time, and not their length.
pub const SMALL: usize = 2 << 10;

/// The bytes that are reduced at a time, so that they are still in the cache from their arrival.
pub const SEGMENT: usize = 64 << 10;

/// The least share of each rank for which it pays to split data among all of them.
pub const SHARE: usize = 8 << 10;

/// Up to this many ranks, each sends small data straight to every other.
pub const FEW: usize = 4;

/// Up to this many ranks, none forwards another's part.
pub const SEVERAL: usize = 16;

/// Up to this many bytes for each pair, an all-to-all among many ranks forwards them in bundles.
pub const BUNDLED: usize = 256;

/// The fan-out of a tree that carries `len` bytes on each edge.
///
/// On one host a small message costs its sender far less than its latency, and where ranks outnumber cores
/// each level costs a context switch. So the tree is flat, as it is for a rank's small share of a network's
/// latency.
#[inline]
pub fn radix(members: &Members, len: usize) -> usize {
    match (members.on_one_host, len <= SMALL) {
        (true, true) => SEVERAL,
        (true, false) | (false, true) => 4,
        (false, false) => 2,
    }
}

/// The length of a [stage](crate::Port::stage).
pub const STAGE_BYTES: usize = 1 << 20;

/// From this many bytes, the copies that stages save outweigh the messages that set them up.
pub const STAGED: usize = 32 << 10;

/// The bytes of a total that stay in the first-level cache while every operand is folded in.
pub const FOLD: usize = 8 << 10;
