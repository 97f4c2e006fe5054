//! Stores that go past the cache.

/// Whether [`uncached`] differs from an ordinary copy.
pub const CAN_BYPASS_CACHE: bool = cfg!(target_arch = "x86_64");

/// `copy_from_slice`, for bytes that would leave the cache before they are read. Storing them straight to memory saves
/// fetching their lines first, and pushes nothing else out.
pub fn uncached(from: &[u8], to: &mut [u8]) {
    cfg_select! {
        target_arch = "x86_64" => stream(from, to),
        // Arm's cores find out by themselves when whole lines are being written.
        _ => crate::slice(from, to),
    }
}

#[cfg(target_arch = "x86_64")]
fn stream(from: &[u8], to: &mut [u8]) {
    use std::arch::x86_64::{__m128i, _mm_loadu_si128, _mm_sfence, _mm_stream_si128};

    use crate::LINE;

    assert!(from.len() == to.len());
    // Only whole lines skip the fetch.
    let ragged = to.as_ptr().align_offset(LINE).min(to.len());
    let (from, to) = (from.split_at(ragged), to.split_at_mut(ragged));
    let ((sources, last_from), (lines, last_to)) = (from.1.as_chunks::<LINE>(), to.1.as_chunks_mut::<LINE>());
    to.0.copy_from_slice(from.0);
    last_to.copy_from_slice(last_from);
    // SAFETY: every access lies within a line, and those stored to are aligned. The fence precedes any other use
    // of them, and orders these stores as ordinary ones are.
    unsafe {
        for (source, line) in sources.iter().zip(lines) {
            let (source, line) = (source.as_ptr().cast::<__m128i>(), line.as_mut_ptr().cast::<__m128i>());
            for quarter in 0..LINE / size_of::<__m128i>() {
                _mm_stream_si128(line.add(quarter), _mm_loadu_si128(source.add(quarter)));
            }
        }
        _mm_sfence();
    }
}
