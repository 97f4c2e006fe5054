//! Stores that go past the cache.
//!
//! Bytes that many more will follow are pushed out of the cache before anyone reads them. Storing them straight to
//! memory saves fetching their lines first, and leaves the cache to the sender's buffer and to the last bytes.

/// About what one core can count on keeping in the shared cache.
pub const CACHED_BYTES: usize = 4 << 20;

/// `copy_from_slice`, for bytes that will not be read soon.
#[cfg(target_arch = "x86_64")]
pub fn copy(from: &[u8], to: &mut [u8]) {
    use std::arch::x86_64::{__m128i, _mm_loadu_si128, _mm_sfence, _mm_stream_si128};

    const LINE: usize = 64;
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

/// Arm's cores find out by themselves when whole lines are being written.
#[cfg(not(target_arch = "x86_64"))]
pub fn copy(from: &[u8], to: &mut [u8]) {
    to.copy_from_slice(from);
}

#[cfg(test)]
mod tests {
    #[test]
    fn every_length_is_copied_exactly_at_every_alignment() {
        let from: Vec<u8> = (1..=255).collect();
        for (start, len) in (0..64).flat_map(|start| (0..250).map(move |len| (start, len))) {
            let (mut to, mut expected) = ([0; 320], [0; 320]);
            super::copy(&from[3..][..len], &mut to[start..][..len]);
            expected[start..][..len].copy_from_slice(&from[3..][..len]);
            assert_eq!(to, expected, "{len} bytes at {start}");
        }
    }
}
