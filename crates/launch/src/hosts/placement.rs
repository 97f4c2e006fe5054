//! Dealing ranks to hosts.

use std::iter::repeat_n;

use super::{MAX_RANKS, MapBy};
use crate::{Failure, Program};

/// The program of each rank. One with no count takes the slots that the others leave, and at least one.
pub fn programs_of_ranks(programs: &[Program], slots: &[u32]) -> Result<Vec<usize>, Failure> {
    let claimed: u64 = programs.iter().filter_map(|program| program.ranks).map(u64::from).sum();
    let left = slots.iter().copied().map(u64::from).sum::<u64>().saturating_sub(claimed);
    let sharers = programs.iter().filter(|program| program.ranks.is_none()).count() as u64;
    let count = |program: &Program| program.ranks.map_or_else(|| (left / sharers).max(1), u64::from);
    let size: u64 = programs.iter().map(count).sum();
    if !(1..=MAX_RANKS.into()).contains(&size) {
        return Err(Failure::usage(format!("a job has from 1 to {MAX_RANKS} ranks, not {size}")));
    }
    let ranks =
        programs.iter().enumerate().flat_map(|(index, program)| repeat_n(index, count(program) as usize));
    Ok(ranks.collect())
}

/// The host of each rank. Once every slot is taken, dealing starts over. The hosts used are the first ones.
pub fn hosts_of_ranks(size: usize, slots: &[u32], map_by: MapBy) -> Vec<u32> {
    let hosts = (0..).zip(slots.iter().copied());
    match map_by {
        MapBy::Slot => {
            hosts.flat_map(|(host, slots)| repeat_n(host, slots as usize)).cycle().take(size).collect()
        }
        MapBy::Node => {
            let rounds = 0..slots.iter().copied().max().unwrap_or(0);
            let round = |round| hosts.clone().filter(move |&(_, slots)| round < slots).map(|(host, _)| host);
            rounds.flat_map(round).cycle().take(size).collect()
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ranks_fill_slots_and_then_start_over() {
        assert_eq!(hosts_of_ranks(6, &[3, 1], MapBy::Slot), [0, 0, 0, 1, 0, 0]);
        assert_eq!(hosts_of_ranks(6, &[3, 1], MapBy::Node), [0, 1, 0, 0, 0, 1]);
    }

    #[test]
    fn a_program_without_a_count_takes_what_is_left() {
        let place = |counts: &[Option<u32>]| {
            let programs: Vec<_> =
                counts.iter().map(|&ranks| Program { ranks, ..Program::default() }).collect();
            programs_of_ranks(&programs, &[2, 2]).ok()
        };
        assert_eq!(place(&[Some(1), None]), Some(vec![0, 1, 1, 1]));
        assert_eq!(place(&[None, Some(4)]), Some(vec![0, 1, 1, 1, 1]));
        assert_eq!(place(&[Some(0)]), None);
        assert_eq!(place(&[Some(u32::MAX), Some(2)]), None);
    }
}
