//! Sets of ranks in words.

use std::collections::BTreeMap;

use crate::Rank;

/// Runs past this many are only counted.
const MOST_RUNS: usize = 8;

/// `rank 3`, or `ranks 0-2, 5`.
pub fn list(ranks: &[Rank]) -> String {
    let runs: Vec<_> = ranks.chunk_by(|&one, &next| one + 1 == next).collect();
    let (shown, hidden) = runs.split_at(runs.len().min(MOST_RUNS));
    let run = |run: &&[Rank]| match run {
        [first, .., last] => format!("{first}-{last}"),
        _ => run[0].to_string(),
    };
    let noun = if ranks.len() == 1 { "rank" } else { "ranks" };
    let text = format!("{noun} {}", shown.iter().map(run).collect::<Vec<_>>().join(", "));
    if hidden.is_empty() { text } else { format!("{text} and {} more", hidden.concat().len()) }
}

/// Gathers the ranks that have the same key, in the order of the lowest of each.
pub fn fold<K: Ord>(keyed: impl IntoIterator<Item = (Rank, K)>) -> Vec<(Vec<Rank>, K)> {
    let mut groups = BTreeMap::<K, Vec<Rank>>::new();
    keyed.into_iter().for_each(|(rank, key)| groups.entry(key).or_default().push(rank));
    let mut groups: Vec<_> = groups.into_iter().map(|(key, ranks)| (ranks, key)).collect();
    groups.iter_mut().for_each(|(ranks, _)| ranks.dedup());
    groups.sort();
    groups
}

#[test]
fn runs_are_joined_and_long_lists_cut() {
    assert_eq!(list(&[3]), "rank 3");
    assert_eq!(list(&[0, 1, 2, 5, 4]), "ranks 0-2, 5, 4");
    assert_eq!(list(&Vec::from_iter((0..100).step_by(2))), "ranks 0, 2, 4, 6, 8, 10, 12, 14 and 42 more");
}
