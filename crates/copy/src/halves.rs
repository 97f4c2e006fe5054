//! Copying the two halves of a run side by side.
//!
//! Up to Zen 3, one stream fetches too few lines at a time from a core with another cache. Two are a seventh faster
//! there, and never slower than `rep movsb`, which has spells at half its speed. Later cores are better served by
//! that, as it need not fetch its target.

use std::mem::MaybeUninit;

use crate::LINE;

/// Only AMD has SSE4a, and AVX-512 came with Zen 4.
pub fn suit_this_core() -> bool {
    is_x86_feature_detected!("sse4a")
        && is_x86_feature_detected!("avx2")
        && !is_x86_feature_detected!("avx512f")
}

/// # Safety
/// As for [`raw`](crate::raw), of at least two lines, where they [`suit_this_core`].
#[target_feature(enable = "avx2")]
pub unsafe fn copy(from: *const u8, to: *mut u8, len: usize) {
    let first = to.align_offset(LINE);
    let half = (len - first) / 2 / LINE * LINE;
    // SAFETY: each line lies within the `len` bytes that the caller vouches for.
    let copy_line = |start: usize| unsafe {
        let line = from.add(start).cast::<MaybeUninit<[u8; LINE]>>().read_unaligned();
        to.add(start).cast::<MaybeUninit<[u8; LINE]>>().write_unaligned(line);
    };
    for start in (first..first + half).step_by(LINE) {
        copy_line(start);
        copy_line(start + half);
    }
    // Less than a line is left at the start, and less than two at the end.
    [0, len - 2 * LINE, len - LINE].into_iter().for_each(copy_line);
}
