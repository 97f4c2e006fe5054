//! Random collective operations, each with the result that a serial program would give.
//!
//! Ranks that draw from the same seed get their parts of the same operation. Each picks its own layouts.

use std::sync::Arc;

use rand::rngs::SmallRng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use sendi_layout::Layout;

use crate::{Collective, Data, Op, Operator, Parts, Root, Scalar};

/// What a word holds that the operation must leave alone.
const UNTOUCHED: u64 = 0xdead_dead_dead_dead;

/// Where a rank stands. Ranks are numbered through both groups, if there are two.
#[derive(Clone, Copy, Debug)]
pub struct Seat {
    /// This rank.
    pub rank: usize,
    /// The ranks of the first group.
    pub first_group: usize,
    /// All ranks.
    pub ranks: usize,
}

/// One rank's part in an operation, and the memory that it works on.
pub struct Trial {
    collective: Collective,
    buffers: Vec<Buffer>,
}

struct Buffer {
    words: Vec<u64>,
    expected: Vec<u64>,
}

impl Trial {
    /// Draws an operation in which a rank gives up to about `most` words.
    pub fn new(seed: u64, seat: Seat, most: usize) -> Self {
        let own = SmallRng::seed_from_u64(mix(seed, seat.rank));
        let mut builder = Builder { seed, seat, shared: SmallRng::seed_from_u64(seed), own, buffers: vec![] };
        Self { collective: builder.collective(most), buffers: builder.buffers }
    }

    /// The operation.
    ///
    /// # Safety
    /// The trial is neither verified nor dropped while the operation runs.
    pub unsafe fn collective(&self) -> &Collective {
        &self.collective
    }

    /// Checks every word of every buffer, gaps and inputs included.
    pub fn verify(&self) -> Result<(), String> {
        match self.buffers.iter().find(|buffer| buffer.words != buffer.expected) {
            None => Ok(()),
            Some(Buffer { words, expected }) => {
                let right =
                    words.iter().zip(expected).take_while(|(found, expected)| found == expected).count();
                Err(format!("word {right} of {} is wrong after {:?}", words.len(), self.collective))
            }
        }
    }
}

fn mix(seed: u64, value: usize) -> u64 {
    (seed ^ seed >> 29).wrapping_add(value as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15)
}

/// Composes two affine maps, which is associative and not commutative.
fn compose(left: u64, right: u64) -> u64 {
    let (a, b, c, d) = ((left >> 32) as u32 | 1, left as u32, (right >> 32) as u32 | 1, right as u32);
    u64::from(a.wrapping_mul(c)) << 32 | u64::from(b.wrapping_mul(c).wrapping_add(d))
}

fn word_layout(step: usize) -> Arc<Layout> {
    Arc::new(Layout::of::<u64>().resized(0, 8 * step as isize).expect("a few bytes"))
}

type Words = Vec<u64>;

struct Builder {
    seed: u64,
    seat: Seat,
    /// Every rank draws the same numbers from this one.
    shared: SmallRng,
    own: SmallRng,
    buffers: Vec<Buffer>,
}

impl Builder {
    fn collective(&mut self, most: usize) -> Collective {
        let Seat { rank: me, first_group, ranks } = self.seat;
        let (seed, two_groups) = (self.seed, first_group < ranks);
        let (first, second) = (0..first_group, first_group..ranks);
        let (group, other) = if me < first_group { (first, second) } else { (second, first) };
        let peers = if two_groups { other } else { group.clone() };

        let kind = self.shared.random_range(0..if two_groups { 9 } else { 11 });
        let scale = *[0, 2, 30, 300, most / 16, most, most].choose(&mut self.shared).expect("some");
        let count = self.shared.random_range(scale / 2..=scale).min(most);
        let (even, root_rank) = (self.shared.random_bool(0.5), self.shared.random_range(0..ranks));
        let all_in_place = self.shared.random_bool(0.3) && !two_groups;
        let in_place = self.own.random_bool(0.3) && !two_groups;
        let root = match me {
            _ if peers.contains(&root_rank) => Root::Rank(root_rank - peers.start),
            _ if me == root_rank => Root::Here,
            _ => Root::Neighbour,
        };
        let (at_root, has_root) = (me == root_rank, matches!(root, Root::Rank(_)));

        let words =
            |from, to, len| (0..len).map(|index| mix(mix(mix(seed, from), to), index)).collect::<Words>();
        let share = count.div_ceil(ranks);
        let len = |from: usize, to: usize| match even {
            true => share,
            // An exchange in place needs the same length both ways.
            false => {
                (mix(seed, if all_in_place { from + to } else { 7 * from + to }) >> 40) as usize % 3 * share
            }
        };
        let part = |from, to| words(from, to, len(from, to));
        let all = |part: &dyn Fn(usize) -> Words| peers.clone().map(part).collect::<Vec<_>>();
        let (op, serial) = self.op();
        let total = |ranks: std::ops::Range<usize>, len| {
            let combine = |a: Words, b: Words| a.into_iter().zip(b).map(|(a, b)| serial(a, b)).collect();
            ranks.map(|rank| words(rank, 0, len)).reduce(combine)
        };

        match kind {
            0 => Collective::Barrier,
            1 => {
                let sent = words(root_rank, 0, count);
                let before = if at_root { sent.clone() } else { blank(&sent) };
                Collective::Broadcast {
                    data: self.data(&before, if has_root { &sent } else { &before }),
                    root,
                }
            }
            2 | 3 => {
                let (receives, key) = if kind == 2 { (at_root, root_rank) } else { (true, 0) };
                let after = if receives { all(&|from| part(from, key)) } else { vec![] };
                let in_place = if kind == 2 { in_place && at_root } else { all_in_place };
                let before = after.iter().enumerate().map(|(rank, part)| match in_place && rank == me {
                    true => part.clone(),
                    false => blank(part),
                });
                let into = self.parts(&before.collect::<Vec<_>>(), &after, even);
                let from = (!in_place).then(|| self.data(&part(me, key), &part(me, key)));
                if kind == 2 {
                    Collective::Gather { from, into, root }
                } else {
                    Collective::Allgather { from, into }
                }
            }
            4 => {
                let sent = if at_root { all(&|to| part(me, to)) } else { vec![] };
                let mine = if has_root { part(root_rank, me) } else { vec![] };
                let into = (!(in_place && at_root)).then(|| self.data(&blank(&mine), &mine));
                Collective::Scatter { from: self.parts(&sent, &sent, even), into, root }
            }
            5 => {
                let (sent, after) = (all(&|to| part(me, to)), all(&|from| part(from, me)));
                let from = (!all_in_place).then(|| self.parts(&sent, &sent, even));
                let before = if all_in_place { sent } else { after.iter().map(blank).collect() };
                Collective::Alltoall { from, into: self.parts(&before, &after, even) }
            }
            6 => {
                let result = total(peers, count).filter(|_| at_root);
                let (from, into) = self.operands(words(me, 0, count), result, in_place && at_root);
                Collective::Reduce { from, into, op, root }
            }
            7 => {
                let (from, into) = self.operands(words(me, 0, count), total(peers, count), in_place);
                Collective::Allreduce { from, into, op }
            }
            8 => {
                // Both groups must deal out the same number of words.
                let each = share.div_ceil(ranks) * peers.len();
                let lens: Vec<_> =
                    group.clone().map(|rank| if two_groups { each } else { len(rank, 0) }).collect();
                let (whole, start) = (lens.iter().sum(), lens[..me - group.start].iter().sum::<usize>());
                let mine = total(peers, whole).map(|all| all[start..][..lens[me - group.start]].to_vec());
                let (from, into) = self.operands(words(me, 0, whole), mine, in_place);
                let shares = (!even).then(|| lens.iter().map(|len| 8 * len).collect());
                Collective::ReduceScatter { from, into, shares, op }
            }
            _ => {
                let result = total(0..if kind == 9 { me + 1 } else { me }, count);
                let (from, into) = self.operands(words(me, 0, count), result, in_place);
                if kind == 9 {
                    Collective::Scan { from, into, op }
                } else {
                    Collective::Exscan { from, into, op }
                }
            }
        }
    }

    fn op(&mut self) -> (Op, fn(u64, u64) -> u64) {
        let step = self.own.random_range(1..3);
        let accumulate = move |left: *const u8, right: *mut u8, count| {
            for index in (0..count).map(|element| element * step) {
                // SAFETY: both hold `count` words that lie `step` apart.
                unsafe {
                    let right = right.cast::<u64>().add(index);
                    *right = compose(*left.cast::<u64>().add(index), *right);
                }
            }
        };
        match self.shared.random_range(0..4) {
            0 => (Op::elementwise(false, compose), compose),
            1 => (Op::accumulating(word_layout(step), false, accumulate), compose),
            _ => (Op::predefined(Operator::Sum, Scalar::U64).expect("defined"), u64::wrapping_add),
        }
    }

    /// Lays the words out with or without gaps, and gives a way to name any range of them.
    fn buffer(&mut self, before: &[u64], after: &[u64]) -> (impl Fn(usize, usize) -> Data + use<>, usize) {
        let step = if self.own.random_bool(0.25) { 2 } else { 1 };
        let spread = |words: &[u64]| {
            let mut spread = vec![UNTOUCHED; words.len() * step + 1];
            spread.iter_mut().step_by(step).zip(words).for_each(|(slot, word)| *slot = *word);
            spread
        };
        let mut buffer = Buffer { words: spread(before), expected: spread(after) };
        let (base, layout) = (buffer.words.as_mut_ptr(), word_layout(step));
        self.buffers.push(buffer);
        // SAFETY: callers name words of the buffer, which the trial keeps and leaves alone.
        (move |start, len| unsafe { Data::new(base.add(start * step).cast(), len, &layout) }, step)
    }

    fn data(&mut self, before: &[u64], after: &[u64]) -> Data {
        self.buffer(before, after).0(0, before.len())
    }

    fn parts(&mut self, before: &[Words], after: &[Words], even: bool) -> Parts {
        if !even {
            return Parts::uneven(
                before.iter().zip(after).map(|(before, after)| self.data(before, after)).collect(),
            );
        }
        let (data, step) = self.buffer(&before.concat(), &after.concat());
        let len = before.first().map_or(0, Vec::len);
        // SAFETY: the buffer has a part for each rank, unless the operation ignores it.
        unsafe { Parts::even(data(0, len), (8 * len * step) as isize) }
    }

    fn operands(&mut self, input: Words, result: Option<Words>, in_place: bool) -> (Data, Data) {
        let result = result.unwrap_or_default();
        if !in_place {
            return (self.data(&input, &input), self.data(&blank(&result), &result));
        }
        let (data, _) = self.buffer(&input, &[&result, &input[result.len()..]].concat());
        (data(0, input.len()), data(0, result.len()))
    }
}

fn blank(words: &Words) -> Words {
    vec![UNTOUCHED; words.len()]
}
