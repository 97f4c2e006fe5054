//! The cases, and the choice among them.

mod collective;
mod point_to_point;
mod standard;
mod timing;

use std::ops::RangeInclusive;

use anyhow::{bail, ensure};
use sendi::Communicator;

use crate::memory::Memory;
use crate::report::{Event, Report, Timing};

/// What a case works with.
struct Rig<'a> {
    comm: &'a Communicator,
    outgoing: &'a mut [u8],
    incoming: &'a mut [u8],
    /// The number after the slash in its name.
    size: usize,
}

/// Gives the nanoseconds that one operation takes.
type Run = fn(Rig) -> sendi::Result<f64>;

/// A name, the numbers of ranks that it suits, its sizes and its code.
struct Family(&'static str, RangeInclusive<usize>, &'static [usize], Run);

const PAIR: RangeInclusive<usize> = 2..=2;
const ANY: RangeInclusive<usize> = 1..=usize::MAX;
const SMALL_AND_LARGE: &[usize] = &[8, 1 << 20];

const STANDARD: &[Family] = &[
    Family("latency", PAIR, &[8, 256, 1024, 4096, 32768, 262144, 4 << 20], standard::latency),
    Family("stream", PAIR, &[8, 256, 4096, 65536, 1 << 20], standard::stream),
    Family("posted", PAIR, &[1024], standard::posted),
    Family("unexpected", PAIR, &[1024], standard::unexpected),
    Family("halo", ANY, &[64, 16384], standard::halo),
    Family("allreduce", ANY, SMALL_AND_LARGE, standard::allreduce),
];

const ON_REQUEST: &[Family] = &[
    Family("blocking", PAIR, SMALL_AND_LARGE, standard::latency),
    Family("async", PAIR, SMALL_AND_LARGE, point_to_point::awaited),
    Family("wildcard", PAIR, SMALL_AND_LARGE, point_to_point::wildcard),
    Family("probe", PAIR, SMALL_AND_LARGE, point_to_point::probe),
    Family("claim", PAIR, SMALL_AND_LARGE, point_to_point::claim),
    Family("polling", PAIR, SMALL_AND_LARGE, point_to_point::polling),
    Family("synchronous", PAIR, SMALL_AND_LARGE, point_to_point::synchronous),
    Family("any-length", PAIR, SMALL_AND_LARGE, point_to_point::any_length),
    Family("timeout", PAIR, SMALL_AND_LARGE, point_to_point::timeout),
    Family("persistent", PAIR, SMALL_AND_LARGE, point_to_point::persistent),
    Family("strided", PAIR, &[64, 1 << 20], point_to_point::strided),
    Family("serde", PAIR, SMALL_AND_LARGE, point_to_point::value),
    Family("shared-heap", PAIR, SMALL_AND_LARGE, point_to_point::shared_heap),
    Family("communicator", PAIR, SMALL_AND_LARGE, point_to_point::communicator),
    Family("idle-peers", 2..=usize::MAX, &[8], point_to_point::idle_peers),
    Family("duplicate", ANY, &[0], collective::duplicate),
    Family("split", ANY, &[0], collective::split),
    Family("barrier", ANY, &[0], collective::barrier),
    Family("broadcast", ANY, SMALL_AND_LARGE, collective::broadcast),
    Family("reduce", ANY, SMALL_AND_LARGE, collective::reduce),
    Family("reduce-scatter", ANY, SMALL_AND_LARGE, collective::reduce_scatter),
    Family("scan", ANY, SMALL_AND_LARGE, collective::scan),
    Family("exscan", ANY, SMALL_AND_LARGE, collective::exscan),
    Family("custom-op", ANY, SMALL_AND_LARGE, collective::custom_op),
    Family("iallreduce", ANY, SMALL_AND_LARGE, collective::iallreduce),
    Family("gather", ANY, SMALL_AND_LARGE, collective::gather),
    Family("gatherv", ANY, SMALL_AND_LARGE, collective::gatherv),
    Family("scatter", ANY, SMALL_AND_LARGE, collective::scatter),
    Family("scatterv", ANY, SMALL_AND_LARGE, collective::scatterv),
    Family("allgather", ANY, SMALL_AND_LARGE, collective::allgather),
    Family("allgatherv", ANY, SMALL_AND_LARGE, collective::allgatherv),
    Family("alltoall", ANY, SMALL_AND_LARGE, collective::alltoall),
    Family("alltoallv", ANY, SMALL_AND_LARGE, collective::alltoallv),
    // Last, since a second thread ends the lock's bias for the cases after it.
    Family("threads", PAIR, SMALL_AND_LARGE, point_to_point::threads),
];

/// One family at one size.
pub struct Case {
    pub name: String,
    ranks: RangeInclusive<usize>,
    size: usize,
    run: Run,
}

fn cases_of(families: &'static [Family]) -> impl Iterator<Item = Case> {
    families.iter().flat_map(|Family(name, ranks, sizes, run)| {
        sizes.iter().map(move |&size| Case {
            name: format!("{name}/{size}"),
            ranks: ranks.clone(),
            size,
            run: *run,
        })
    })
}

pub fn all() -> impl Iterator<Item = Case> {
    cases_of(STANDARD).chain(cases_of(ON_REQUEST))
}

/// The cases that start with one of `prefixes`, or with none the standard ones, if they suit `ranks`.
pub fn select(prefixes: &[String], ranks: usize) -> anyhow::Result<Vec<Case>> {
    if let Some(prefix) = prefixes.iter().find(|prefix| !all().any(|case| case.name.starts_with(*prefix))) {
        bail!("no case starts with {prefix:?}: `sendi bench --list` names them all");
    }
    let mut cases: Vec<_> = match prefixes {
        [] => cases_of(STANDARD).collect(),
        _ => all().filter(|case| prefixes.iter().any(|prefix| case.name.starts_with(prefix))).collect(),
    };
    cases.retain(|case| case.ranks.contains(&ranks));
    ensure!(!cases.is_empty(), "these cases are for 2 ranks, and the job has {ranks}: start it with -n 2");
    Ok(cases)
}

pub fn run(
    comm: &Communicator,
    cases: Vec<Case>,
    mut memory: Memory,
    report: &mut Report,
) -> anyhow::Result<()> {
    report(Event::Steps(cases.len()))?;
    for Case { name, size, run, .. } in cases {
        let [outgoing, incoming] = memory.buffers();
        let nanoseconds = run(Rig { comm, outgoing, incoming, size })?;
        report(Event::Timing(Timing { case: name, ns: (nanoseconds * 10.0).round() / 10.0 }))?;
        report(Event::Step)?;
    }
    Ok(())
}
