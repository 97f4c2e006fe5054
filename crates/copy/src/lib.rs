//! Copying bytes, where a plain `memcpy` is too slow: for the very short, the unluckily placed and the very long.
#![allow(unsafe_code)]

#[cfg(target_arch = "x86_64")]
mod halves;
mod uncached;

pub use uncached::{CAN_BYPASS_CACHE, uncached};

#[cfg(target_arch = "x86_64")]
const LINE: usize = 64;

/// `copy_from_slice`.
#[inline(always)]
pub fn slice(from: &[u8], to: &mut [u8]) {
    assert!(from.len() == to.len());
    // SAFETY: two slices of that length, of which one is borrowed exclusively.
    unsafe { raw(from.as_ptr(), to.as_mut_ptr(), from.len()) }
}

/// `copy_nonoverlapping`, which calls nothing for up to 64 bytes.
///
/// # Safety
/// As for that.
#[inline(always)]
pub unsafe fn raw(from: *const u8, to: *mut u8, len: usize) {
    // SAFETY: the caller's promise. Each width is at most `len`, and at least half of it.
    unsafe {
        if (8..=16).contains(&len) {
            ends::<8>(from, to, len);
        } else if len > 64 {
            long(from, to, len);
        } else if len > 32 {
            ends::<32>(from, to, len);
        } else if len > 16 {
            ends::<16>(from, to, len);
        } else if len >= 4 {
            ends::<4>(from, to, len);
        } else if len >= 2 {
            ends::<2>(from, to, len);
        } else if len == 1 {
            ends::<1>(from, to, len);
        }
    }
}

/// The first and the last `WIDTH` bytes.
#[inline(always)]
unsafe fn ends<const WIDTH: usize>(from: *const u8, to: *mut u8, len: usize) {
    // SAFETY: both moves lie within the `len` bytes that the caller vouches for.
    unsafe {
        to.copy_from_nonoverlapping(from, WIDTH);
        to.add(len - WIDTH).copy_from_nonoverlapping(from.add(len - WIDTH), WIDTH);
    }
}

/// Up to this length glibc copies with vectors, and beyond it with `rep movsb`.
const LONGEST_BY_VECTORS: usize = 2 << 10;

#[inline(never)]
unsafe fn long(from: *const u8, to: *mut u8, len: usize) {
    // From Zen 3 on, `rep movsb` is up to 30 times slower if the target lies just past the source within their
    // pages. That is where `malloc` puts a large block, as seen from one that starts a page.
    let is_just_past =
        cfg!(target_arch = "x86_64") && (1..32).contains(&(to.addr().wrapping_sub(from.addr()) % 4096));
    // SAFETY: the caller's promise, and the guard of each arm.
    unsafe {
        match len {
            ..=LONGEST_BY_VECTORS => to.copy_from_nonoverlapping(from, len),
            #[cfg(target_arch = "x86_64")]
            _ if halves::suit_this_core() => halves::copy(from, to, len),
            _ if is_just_past => in_short_pieces(from, to, len),
            _ => to.copy_from_nonoverlapping(from, len),
        }
    }
}

#[inline(never)]
unsafe fn in_short_pieces(from: *const u8, to: *mut u8, len: usize) {
    for start in (0..len).step_by(LONGEST_BY_VECTORS) {
        // SAFETY: the piece lies within the `len` bytes that the caller vouches for.
        unsafe {
            to.add(start).copy_from_nonoverlapping(from.add(start), LONGEST_BY_VECTORS.min(len - start))
        };
    }
}

#[cfg(test)]
mod tests {
    /// Within one buffer, so that the distance from source to target is known.
    fn assert_exact(copy: fn(&[u8], &mut [u8]), distance: usize, len: usize) {
        let mut bytes: Vec<u8> = (0..distance + len + 64).map(|place| (place % 251) as u8).collect();
        let mut expected = bytes.clone();
        expected.copy_within(..len, distance);
        let (from, to) = bytes.split_at_mut(distance);
        copy(&from[..len], &mut to[..len]);
        assert!(bytes == expected, "{len} bytes, {distance} apart");
    }

    #[test]
    fn every_length_is_copied_exactly_at_every_alignment() {
        // SAFETY: the slices are apart, and of one length.
        let in_pieces = |from: &[u8], to: &mut [u8]| unsafe {
            super::in_short_pieces(from.as_ptr(), to.as_mut_ptr(), to.len())
        };
        for copy in [super::slice, super::uncached, in_pieces] {
            (0..200).for_each(|len| (256..320).for_each(|distance| assert_exact(copy, distance, len)));
            for len in [2048, 2049, 2175, 4096, 7001] {
                (12_287..12_352).for_each(|distance| assert_exact(copy, distance, len));
            }
        }
    }
}
