//! `PMI_process_mapping`, which says on which host each rank runs.
//!
//! In `(vector,(0,2,4),(2,1,1))` each block is a first host, a number of hosts and the ranks on each of
//! them. The blocks repeat until every rank is placed.

use std::collections::HashMap;
use std::hash::Hash;

use crate::wire::MAX_LINE;

/// The key under which a launcher stores the mapping.
pub const KEY: &str = "PMI_process_mapping";

/// The host of each of `size` ranks; `None` if the text is no mapping.
pub fn parse(text: &str, size: u32) -> Option<Vec<u32>> {
    let blocks = text.strip_circumfix("(vector,(", "))")?.split("),(").map(|block| {
        let numbers: Vec<u32> = block.split(',').map(|number| number.parse().ok()).collect::<Option<_>>()?;
        let [first, hosts, each] = numbers.try_into().ok()?;
        (hosts > 0 && each > 0).then_some((first..first.checked_add(hosts)?, each as usize))
    });
    let blocks: Vec<_> = blocks.collect::<Option<_>>()?;
    let ranks = blocks.into_iter().cycle();
    let ranks = ranks.flat_map(|(hosts, each)| hosts.flat_map(move |host| std::iter::repeat_n(host, each)));
    Some(numbered(ranks.take(size as usize)))
}

/// The mapping for each rank's host; `None` if it is too irregular to fit in a line.
pub fn format(hosts: &[u32]) -> Option<String> {
    let mut blocks: Vec<(u32, u32, usize)> = Vec::new();
    for run in hosts.chunk_by(|a, b| a == b) {
        match blocks.last_mut() {
            Some((first, count, each)) if *first + *count == run[0] && *each == run.len() => *count += 1,
            _ => blocks.push((run[0], 1, run.len())),
        }
    }
    let text = |blocks: &[(u32, u32, usize)]| {
        let blocks = blocks.iter().map(|(first, count, each)| format!(",({first},{count},{each})"));
        format!("(vector{})", blocks.collect::<String>())
    };
    // Blocks repeat, so the first says it all for hosts with equal slots, however the last round ends.
    let first = text(blocks.get(..1)?);
    if parse(&first, hosts.len() as u32).is_some_and(|placed| placed == hosts) {
        return Some(first);
    }
    Some(text(&blocks)).filter(|text| text.len() < MAX_LINE - 64)
}

/// Numbers distinct hosts from 0, in order of appearance.
pub(crate) fn numbered<T: Hash + Eq>(hosts: impl IntoIterator<Item = T>) -> Vec<u32> {
    let mut numbers = HashMap::new();
    let number = |host| {
        let next = numbers.len() as u32;
        *numbers.entry(host).or_insert(next)
    };
    hosts.into_iter().map(number).collect()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn blocks_repeat_until_every_rank_is_placed() {
        assert_eq!(parse("(vector,(0,2,2),(2,1,1))", 7), Some(vec![0, 0, 1, 1, 2, 0, 0]));
        assert_eq!(parse("(vector,(5,4000000000,4000000000))", 2), Some(vec![0, 0]));
    }

    #[test]
    fn a_mapping_that_places_nothing_is_refused() {
        for text in ["", "(vector)", "(vector,(0,0,1))", "(vector,(0,1,0))", "(vector,(4294967295,2,1))"] {
            assert_eq!(parse(text, 4), None, "{text}");
        }
    }

    #[test]
    fn a_large_round_robin_job_has_a_short_mapping() {
        for size in [100_000, 100_003] {
            let hosts: Vec<u32> = (0..size).map(|rank| rank % 10).collect();
            assert_eq!(format(&hosts).unwrap(), "(vector,(0,10,1))");
        }
    }

    proptest! {
        #[test]
        fn any_placement_survives(hosts in prop::collection::vec(0..5u32, 1..40).prop_map(numbered)) {
            prop_assert_eq!(parse(&format(&hosts).unwrap(), hosts.len() as u32), Some(hosts));
        }
    }
}
