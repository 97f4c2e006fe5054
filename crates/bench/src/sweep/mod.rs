//! Latency from 0 bytes to just past the eager limit, with the way that each size really travelled.

mod result;
mod tally;

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
pub use result::{End, Point, Series, Sweep};
use sendi::Communicator;
use sendi::op::Max;
use sendi::raw::runtime::{self, Immediate, RouteNames};

use self::tally::Tally;
use crate::memory::Memory;
use crate::report::{Event, Report};
use crate::stamp::{consume, produce};

/// Each pass visits every size and variant, so that a drift in the machine's speed hits all alike.
const PASSES: usize = 16;
/// No pass starts after this.
const TIME_LIMIT: Duration = Duration::from_secs(5);
const BLOCK_TIME: Duration = Duration::from_micros(1500);
const FEWEST_TRIPS: usize = 8;
/// Keeps a lucky block on a busy machine from making the next one very long.
const FASTEST_GROWTH: f64 = 8.0;
const PING: i32 = 0;
const RESULTS: i32 = 1;

/// One of the configurations that are measured side by side.
#[derive(Debug, Clone)]
pub enum Variant {
    AsSet,
    Policy(&'static str, Immediate),
    Only(String),
}

impl Variant {
    pub const POLICIES: [Self; 3] = [
        Self::Policy("early", Immediate::Early),
        Self::Policy("late", Immediate::Late),
        Self::Policy("off", Immediate::Off),
    ];

    fn name(&self) -> &str {
        match self {
            Self::AsSet => "eager",
            Self::Policy(name, _) => name,
            Self::Only(name) => name,
        }
    }

    /// Puts both ranks in this configuration.
    fn apply(&self, comm: &Communicator) -> Result<RouteNames> {
        let peer = comm.rank() as u32 ^ 1;
        let routes = runtime::with(|pml| {
            match self {
                Self::AsSet => {}
                Self::Policy(_, immediate) => pml.set_immediate(*immediate),
                Self::Only(name) => pml.restrict(peer, name),
            }
            pml.routes(peer)
        })?;
        comm.barrier()?;
        Ok(routes)
    }
}

/// One size in one variant.
struct Cell {
    bytes: usize,
    /// The round trips of one block.
    trips: usize,
    samples: Vec<Duration>,
    tally: Tally,
}

pub fn run(comm: &Communicator, variants: &[Variant], mut memory: Memory, report: &mut Report) -> Result<()> {
    report(Event::Steps(PASSES))?;
    let routes = variants.iter().map(|variant| variant.apply(comm)).collect::<Result<Vec<_>>>()?;
    let sizes = agreed_sizes(comm, &routes)?;
    let cell = |&bytes| Cell { bytes, trips: FEWEST_TRIPS, samples: Vec::new(), tally: Tally::default() };
    let mut cells: Vec<Vec<Cell>> =
        sizes.iter().map(|size| variants.iter().map(|_| cell(size)).collect()).collect();
    let mut buffers = memory.buffers();
    let start = Instant::now();
    for pass in 0..PASSES {
        for row in &mut cells {
            // The order turns, so that no variant always meets the caches that another has left.
            for variant in (0..variants.len()).map(|turn| (turn + pass) % variants.len()) {
                variants[variant].apply(comm)?;
                row[variant].measure(comm, &mut buffers)?;
            }
        }
        report(Event::Step)?;
        if comm.allreduce_value(u8::from(start.elapsed() > TIME_LIMIT), Max)? > 0 {
            break;
        }
    }

    let end = End::here()?;
    if comm.rank() == 1 {
        let tallies: Vec<_> = cells.iter().flatten().map(|cell| &cell.tally).collect();
        return Ok(comm.send_value(&(end, tallies), 0, RESULTS)?);
    }
    let ((far_end, tallies), _) = comm.recv_value::<(End, Vec<Tally>)>(1, RESULTS)?;
    cells.iter_mut().flatten().zip(tallies).for_each(|(cell, tally)| cell.tally.merge(tally));
    let series = variants.iter().zip(routes).enumerate().map(|(column, (variant, routes))| Series {
        name: variant.name().into(),
        sendi_limit: routes.sendi_limit,
        eager_limit: routes.eager_limit,
        points: cells.iter_mut().map(|row| row[column].point(&routes)).collect(),
    });
    report(Event::Sweep(Sweep::new([end, far_end], series.collect())))
}

/// Rank 0's sizes, since the limits of two ends can differ.
fn agreed_sizes(comm: &Communicator, routes: &[RouteNames]) -> Result<Vec<usize>> {
    if comm.rank() == 1 {
        return Ok(comm.recv(0, RESULTS)?.0);
    }
    let limits = routes.iter().flat_map(|routes| routes.sendi_limit.into_iter().chain([routes.eager_limit]));
    let sizes = sizes_around(&limits.collect::<Vec<_>>());
    ensure!(
        sizes.iter().all(|&size| size <= crate::memory::MAX_BYTES),
        "the eager limit is too large to sweep"
    );
    comm.send(&sizes, 1, RESULTS)?;
    Ok(sizes)
}

/// Zero, the powers of two, and both sides of each limit.
fn sizes_around(limits: &[usize]) -> Vec<usize> {
    let highest = limits.iter().copied().max().unwrap_or(0);
    let powers = (0..usize::BITS).map(|power| 1 << power).take_while(|&size| size < highest);
    let mut sizes: Vec<_> =
        limits.iter().flat_map(|&limit| [limit, limit + 1]).chain(powers).chain([0]).collect();
    sizes.sort();
    sizes.dedup();
    sizes
}

type Buffers<'a> = [&'a mut [u8]; 2];

impl Cell {
    /// Plays one block, and sizes the next by how long this one took.
    fn measure(&mut self, comm: &Communicator, buffers: &mut Buffers) -> Result<()> {
        let before = Tally::now()?;
        let samples = self.play(comm, buffers)?;
        self.tally.merge(Tally::now()?.since(&before));
        let growth = BLOCK_TIME.div_duration_f64(samples.iter().sum()).min(FASTEST_GROWTH);
        self.trips = FEWEST_TRIPS.max((self.trips as f64 * growth) as usize);
        self.samples.extend(samples);
        Ok(comm.broadcast(&mut self.trips, 0)?)
    }

    /// Plays one block, and gives rank 0 the time of each round trip.
    ///
    /// The clock is read once a trip, just after the send, so its cost hides behind the message's flight.
    fn play(&self, comm: &Communicator, [outgoing, incoming]: &mut Buffers) -> Result<Vec<Duration>> {
        /// Untimed, since the peer may still be on its way here.
        const LEAD_IN: usize = 2;
        let (outgoing, incoming) = (&mut outgoing[..self.bytes], &mut incoming[..self.bytes]);
        let rounds = LEAD_IN + self.trips + 1;
        let mut sent = Vec::new();
        if comm.rank() == 0 {
            // Filled now, so that no page fault lands in a timed trip.
            sent.resize(rounds, Instant::now());
            for (moment, stamp) in sent.iter_mut().zip(0..) {
                produce(outgoing, stamp);
                comm.send(outgoing, 1, PING)?;
                *moment = Instant::now();
                comm.recv_into(incoming, 1, PING)?;
                consume(incoming, stamp);
            }
        } else {
            for stamp in 0..rounds as u64 {
                comm.recv_into(incoming, 0, PING)?;
                consume(incoming, stamp);
                produce(outgoing, stamp);
                comm.send(outgoing, 0, PING)?;
            }
        }
        Ok(sent.array_windows().skip(LEAD_IN).map(|&[one, next]| next - one).collect())
    }

    fn point(&mut self, routes: &RouteNames) -> Point {
        self.samples.sort();
        let one_way = |percent| percentile(&self.samples, percent).as_nanos() as f64 / 2.0;
        let (btl, path, share) = self.tally.commonest();
        let fits = routes.sendi_limit.is_some_and(|limit| self.bytes <= limit);
        Point {
            bytes: self.bytes,
            median_ns: one_way(50),
            p99_ns: one_way(99),
            samples: self.samples.len(),
            // A longer message's control fragments go inline too, so the count alone would mislead.
            inline: self.tally.has_inline_send_per_message(&btl).map(|counted| counted && fits),
            btl,
            path,
            share,
        }
    }
}

/// By nearest rank.
fn percentile(sorted: &[Duration], percent: usize) -> Duration {
    sorted[(sorted.len() * percent).div_ceil(100) - 1]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_sizes_straddle_every_limit() {
        assert_eq!(sizes_around(&[5, 16, 16]), [0, 1, 2, 4, 5, 6, 8, 16, 17]);
    }

    #[test]
    fn a_percentile_is_the_least_sample_that_covers_its_share() {
        let samples: Vec<_> = (1..=200).map(Duration::from_nanos).collect();
        assert_eq!([50, 99].map(|percent| percentile(&samples, percent).as_nanos()), [100, 198]);
        assert_eq!(percentile(&samples[..1], 99).as_nanos(), 1);
    }
}
