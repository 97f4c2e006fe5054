//! Every message carries a stamp that its receiver checks, so that a lost or reordered one ends the run.

const LINE: usize = 64;
const WRONG_DATA_STATUS: i32 = 3;

/// Writes one word in every cache line, as a program that has just computed its message has.
#[inline]
pub fn produce(buffer: &mut [u8], stamp: u64) {
    let (lines, rest) = buffer.as_chunks_mut::<LINE>();
    for line in lines {
        line[..8].copy_from_slice(&stamp.to_ne_bytes());
    }
    if let Some(word) = rest.first_chunk_mut() {
        *word = stamp.to_ne_bytes();
    }
}

/// Reads the words that [`produce`] wrote.
#[inline]
pub fn consume(buffer: &[u8], stamp: u64) {
    expect(bears(buffer, stamp), "a payload");
}

#[inline]
fn bears(buffer: &[u8], stamp: u64) -> bool {
    let difference = |line: &[u8]| line.first_chunk().map_or(0, |word| u64::from_ne_bytes(*word) ^ stamp);
    let (lines, rest) = buffer.as_chunks::<LINE>();
    lines.iter().fold(difference(rest), |bits, line| bits | difference(line)) == 0
}

#[inline]
pub fn expect(holds: bool, what: &str) {
    if !holds {
        wrong_data(what);
    }
}

#[cold]
fn wrong_data(what: &str) -> ! {
    sendi::abort(WRONG_DATA_STATUS, &format!("received wrong data in {what}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_stale_word_in_any_line_is_noticed() {
        for len in [8, 63, 64, 71, 72, 4096] {
            let mut buffer = vec![0; len];
            produce(&mut buffer, 7);
            assert!(bears(&buffer, 7));
            for at in (0..=len - 8).step_by(LINE) {
                buffer[at] ^= 1;
                assert!(!bears(&buffer, 7), "byte {at} of {len}");
                buffer[at] ^= 1;
            }
        }
    }
}
