//! Merging one stream of many ranks in whole lines.
//!
//! An unfinished line, such as a prompt, is shown after a moment. It then has the stream to itself until it
//! ends, or until another rank's line has waited too long. The bytes of a lone writer are never changed.
//!
//! A program that buffers by block, as C does on a pipe, stops in the middle of a line for as long as it
//! computes. What follows the last line of a large piece is therefore no prompt, and waits for its end.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

/// How long an unfinished line waits for its end.
const PROMPT_DELAY: Duration = Duration::from_millis(50);
/// How long a whole line waits for another rank's unfinished one.
const MAX_HOLD: Duration = Duration::from_secs(1);
/// The smallest buffer of a program that buffers by block.
const BLOCK: usize = 4096;
/// The most bytes that wait, over all ranks.
const MAX_HELD: usize = 32 << 20;

struct Held {
    bytes: Vec<u8>,
    /// How many of them are whole lines, or all of them once the rank's stream has ended.
    whole: usize,
    ended: bool,
    /// Whether the unfinished line may be a prompt.
    prompts: bool,
    /// When the first whole line came, or else the first byte.
    since: Instant,
}

impl Held {
    fn prompt_at(&self) -> Option<Instant> {
        self.prompts.then(|| self.since + PROMPT_DELAY)
    }
}

#[derive(Default)]
pub struct Merger {
    tagged: bool,
    /// Whether ranks may buffer by block, and there are others to get in between.
    expects_blocks: bool,
    held: BTreeMap<u32, Held>,
    /// The rank that wrote last, if its line is unfinished.
    unfinished: Option<u32>,
    /// Whether that rank may yet finish it.
    reserved: bool,
    ready: Vec<u8>,
}

impl Merger {
    pub fn new(tagged: bool, expects_blocks: bool) -> Self {
        Self { tagged, expects_blocks, ..Self::default() }
    }

    /// Takes a rank's next bytes; none at the end of its stream.
    pub fn push(&mut self, rank: u32, bytes: &[u8], now: Instant) {
        let held = self.held.entry(rank).or_insert(Held {
            bytes: Vec::new(),
            whole: 0,
            ended: false,
            prompts: true,
            since: now,
        });
        held.ended = bytes.is_empty();
        held.prompts = !self.expects_blocks || bytes.len() < BLOCK;
        let last_line_end = bytes.iter().rposition(|&byte| byte == b'\n').map(|newline| newline + 1);
        if let Some(end) = last_line_end.or(held.ended.then_some(0)) {
            held.since = if held.whole == 0 { now } else { held.since };
            held.whole = held.bytes.len() + end;
        }
        held.bytes.extend(bytes);
    }

    /// When `take` may have more to give, without another push.
    pub fn deadline(&self) -> Option<Instant> {
        let due = |held: &Held| match self.reserved {
            true => (held.whole > 0).then(|| held.since + MAX_HOLD),
            false => held.prompt_at(),
        };
        self.held.values().filter_map(due).min()
    }

    /// What is to be written now.
    pub fn take(&mut self, now: Instant) -> Vec<u8> {
        if let Some(owner) = self.unfinished.filter(|_| self.reserved) {
            self.release(owner, now);
        }
        let is_full = self.held.values().map(|held| held.bytes.len()).sum::<usize>() > MAX_HELD;
        if !self.reserved || is_full || self.deadline().is_some_and(|deadline| deadline <= now) {
            let whole =
                self.held.iter().filter(|(_, held)| held.whole > 0 || held.ended).map(|(&rank, _)| rank);
            whole.collect::<Vec<_>>().into_iter().for_each(|rank| self.release(rank, now));
            let due =
                self.held.iter().filter(|(_, held)| is_full || held.prompt_at().is_some_and(|at| at <= now));
            if let Some((&rank, _)) = due.max_by_key(|(_, held)| held.bytes.len()) {
                self.release(rank, now);
            }
        }
        std::mem::take(&mut self.ready)
    }

    /// Everything that is left.
    pub fn finish(&mut self, now: Instant) -> Vec<u8> {
        let ranks: Vec<u32> = self.held.keys().copied().chain(self.unfinished).collect();
        ranks.into_iter().for_each(|rank| self.push(rank, &[], now));
        self.take(now)
    }

    /// Makes a rank's whole lines ready, or its unfinished one if it has no others.
    fn release(&mut self, rank: u32, now: Instant) {
        let Some(mut held) = self.held.remove(&rank) else { return };
        let rest = held.bytes.split_off(if held.whole > 0 { held.whole } else { held.bytes.len() });
        for line in held.bytes.split_inclusive(|&byte| byte == b'\n') {
            if self.unfinished.is_some_and(|writer| writer != rank) {
                self.ready.push(b'\n');
            }
            if self.tagged && self.unfinished != Some(rank) {
                self.ready.extend(format!("[{rank}] ").bytes());
            }
            self.ready.extend(line);
            self.reserved = !line.ends_with(b"\n");
            self.unfinished = self.reserved.then_some(rank);
        }
        self.reserved &= !(held.ended && self.unfinished == Some(rank));
        if !rest.is_empty() {
            self.held.insert(rank, Held { bytes: rest, whole: 0, since: now, ..held });
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    /// What is written after each push of (milliseconds, rank, text), and at the end.
    fn merge<'a>(tagged: bool, pushes: impl IntoIterator<Item = (u64, u32, &'a str)>) -> Vec<String> {
        let (mut merger, start, mut written) = (Merger::new(tagged, true), Instant::now(), Vec::new());
        for (time, rank, text) in pushes {
            let now = start + Duration::from_millis(time);
            let mut bytes = merger.take(now);
            merger.push(rank, text.as_bytes(), now);
            bytes.extend(merger.take(now));
            assert!(merger.deadline().is_none_or(|deadline| deadline > now), "the printer would spin");
            written.push(bytes);
        }
        written.push(merger.finish(start));
        written.into_iter().map(|bytes| String::from_utf8(bytes).unwrap()).collect()
    }

    #[test]
    fn a_prompt_is_shown_and_keeps_its_line() {
        let written = merge(true, [(0, 0, "n? "), (100, 1, "hi\n"), (200, 0, "4\n")]);
        assert_eq!(written, ["", "[0] n? ", "4\n[1] hi\n", ""]);
    }

    #[test]
    fn an_unfinished_line_holds_others_up_only_so_long() {
        let written = merge(true, [(0, 0, "..."), (100, 1, "hi\n"), (1100, 0, "done\n")]);
        assert_eq!(written, ["", "[0] ...", "\n[1] hi\n[0] done\n", ""]);
    }

    #[test]
    fn a_line_that_a_full_buffer_cut_waits_for_its_end() {
        let block = format!("{}par", "\n".repeat(BLOCK));
        let written = merge(false, [(0, 0, &*block), (5000, 1, "hi\n"), (9000, 0, "ted\n")]);
        assert_eq!(written[1..], ["hi\n", "parted\n", ""]);
    }

    #[test]
    fn last_lines_without_an_end_are_kept_apart() {
        assert_eq!(merge(false, [(0, 0, "a"), (0, 1, "b"), (0, 0, "")]), ["", "", "a", "\nb"]);
    }

    proptest! {
        #[test]
        fn a_lone_writer_is_unchanged(pieces in prop::collection::vec("[a\n]{1,5}", 0..20), step in 0..900u64) {
            let pushes = (0..).zip(&pieces).map(|(index, piece)| (index * step, 3, piece.as_str()));
            prop_assert_eq!(merge(false, pushes).concat(), pieces.concat());
        }

        #[test]
        fn lines_stay_whole(pieces in prop::collection::vec((0..3u32, "[a-c\n]{1,5}"), 0..30), step in 0..30u64) {
            let pushes = (0..).zip(&pieces).map(|(index, (rank, piece))| (index * step, *rank, piece.as_str()));
            let merged = merge(true, pushes).concat();
            for rank in 0..3 {
                let sent: String = pieces.iter().filter(|piece| piece.0 == rank).map(|piece| &*piece.1).collect();
                let shown = merged.lines().filter_map(|line| line.strip_prefix(&format!("[{rank}] ")));
                prop_assert!(shown.eq(sent.lines()), "{merged:?}");
            }
        }
    }
}
