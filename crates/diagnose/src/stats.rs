//! Where a job's time and messages went.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::Picture;

/// A larger job shows only the ranks that waited least and most, this many of each.
const EXTREMES: usize = 16;

/// What one rank has done.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Statistics {
    /// From the end of start-up to now, or to the call that finalized.
    pub elapsed: Duration,
    /// In blocking calls, summed over threads.
    pub waited: Duration,
    /// The most receives that were posted at once.
    pub deepest_posted: usize,
    /// The most messages that waited for a receive at once.
    pub deepest_unexpected: usize,
    /// Each open transport.
    pub transports: Vec<TransportUse>,
}

/// What a rank has sent on one transport.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct TransportUse {
    /// Its name.
    pub name: String,
    /// Each path's name, messages and bytes.
    pub paths: Vec<(String, [u64; 2])>,
    /// Sends that its send-immediate accepted, then refused as too large, for lack of room, and for a backlog.
    pub sendi: [u64; 4],
}

impl Picture<'_> {
    /// Three tables: time and queues by rank, traffic by transport and path, and the fate of send-immediate.
    pub fn statistics(&self) -> String {
        let mut ranks: Vec<_> = self.answered().map(|(rank, it)| (rank, &it.statistics)).collect();
        let transports: Vec<_> = ranks.iter().flat_map(|(_, it)| &it.transports).collect();
        let hidden = ranks.len().saturating_sub(2 * EXTREMES);
        if hidden > 0 {
            ranks.sort_by_key(|(_, it)| it.waited);
            ranks.drain(EXTREMES..EXTREMES + hidden);
        }
        let times = ranks.iter().map(|(rank, it)| {
            let (elapsed, waited) = (it.elapsed.as_secs_f64(), it.waited.as_secs_f64());
            let share = 100.0 * waited / elapsed.max(f64::MIN_POSITIVE);
            let (posted, unexpected) = (it.deepest_posted, it.deepest_unexpected);
            format!("{rank}\t{elapsed:.3} s\t{waited:.3} s\t{share:.0}%\t{posted}\t{unexpected}")
        });
        let paths = transports
            .iter()
            .flat_map(|it| it.paths.iter().map(|path| (format!("{} {}", it.name, path.0), path.1)));
        let sendi = transports.iter().map(|it| (it.name.clone(), it.sendi));
        let note = format!("\n  ({hidden} ranks in between are not shown)");
        [
            table("rank\telapsed\twaiting\tshare\tdeepest posted\tdeepest unexpected", times)
                + if hidden > 0 { &note } else { "" },
            table("transport and path\tmessages\tbytes", totals(paths)),
            table("sendi\taccepted\ttoo large\tno room\tbacklog", totals(sendi)),
        ]
        .join("\n")
    }
}

/// A row for each name whose counts are not all zero, in order of appearance.
fn totals<const N: usize>(counts: impl Iterator<Item = (String, [u64; N])>) -> impl Iterator<Item = String> {
    let mut rows = Vec::<(String, [u64; N])>::new();
    for (name, counts) in counts {
        match rows.iter_mut().find(|row| row.0 == name) {
            Some((_, sums)) => sums.iter_mut().zip(counts).for_each(|(sum, count)| *sum += count),
            None => rows.push((name, counts)),
        }
    }
    rows.retain(|(_, sums)| *sums != [0; N]);
    rows.into_iter().map(|(name, sums)| sums.iter().fold(name, |row, sum| format!("{row}\t{sum}")))
}

/// Aligns cells that tabs separate: the first column to the left, and the others to the right.
fn table(heading: &str, rows: impl Iterator<Item = String>) -> String {
    let rows: Vec<_> = [heading.into()].into_iter().chain(rows).collect();
    let width = |column| rows.iter().filter_map(|row| row.split('\t').nth(column)).map(str::len).max();
    let cell = |(column, cell): (usize, &str)| match (column, width(column).unwrap_or(0)) {
        (0, width) => format!("\n  {cell:<width$}"),
        (_, width) => format!("  {cell:>width$}"),
    };
    rows.iter().flat_map(|row| row.split('\t').enumerate()).map(cell).collect()
}

#[test]
fn ranks_get_a_row_each_and_traffic_is_summed() {
    let rank = |waited| {
        let paths = vec![("sendi".into(), [10, 80]), ("eager".into(), [0, 0])];
        let transports = vec![TransportUse { name: "shm".into(), paths, sendi: [10, 1, 2, 3] }];
        let (elapsed, waited) = (Duration::from_secs(2), Duration::from_millis(waited));
        let statistics = Statistics { elapsed, waited, deepest_posted: 1, deepest_unexpected: 5, transports };
        crate::Snapshot { statistics, ..Default::default() }
    };
    let expected = "
  rank  elapsed  waiting  share  deepest posted  deepest unexpected
  0     2.000 s  1.500 s    75%               1                   5
  1     2.000 s  0.020 s     1%               1                   5

  transport and path  messages  bytes
  shm sendi                 20    160

  sendi  accepted  too large  no room  backlog
  shm          20          2        4        6";
    assert_eq!(crate::samples::words([1500, 20].map(rank), |it| it.statistics()), expected);
    let many = crate::samples::words((0..100).map(rank), |it| it.statistics());
    assert!(many.contains("68 ranks in between") && many.contains("\n  99 "), "{many}");
}
