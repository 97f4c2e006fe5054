//! How a case is timed: the median of several batches, on rank 0's clock.

use std::time::{Duration, Instant};

use sendi::{Communicator, Result};

const BATCHES: usize = 9;
const SHORTEST_BATCH: Duration = Duration::from_millis(10);

/// Nanoseconds for each of the `operations` in a `round`, which gets its number within the batch.
#[inline]
pub fn time_rounds(
    comm: &Communicator,
    operations: usize,
    mut round: impl FnMut(u64) -> Result<()>,
) -> Result<f64> {
    time_batches(comm, operations, &mut |rounds| (0..rounds).try_for_each(&mut round))
}

/// As [`time_rounds`], for a `batch` that runs the given number of rounds itself.
pub fn time_batches(
    comm: &Communicator,
    operations: usize,
    batch: &mut dyn FnMut(u64) -> Result<()>,
) -> Result<f64> {
    let mut timed = |rounds| -> Result<Duration> {
        comm.barrier()?;
        let start = Instant::now();
        batch(rounds)?;
        let mut nanoseconds = start.elapsed().as_nanos() as u64;
        comm.broadcast(&mut nanoseconds, 0)?;
        Ok(Duration::from_nanos(nanoseconds))
    };
    timed(2)?;
    let mut rounds = 1;
    while timed(rounds)? < SHORTEST_BATCH {
        rounds *= 2;
    }
    let mut batches = (0..BATCHES).map(|_| timed(rounds)).collect::<Result<Vec<_>>>()?;
    batches.sort();
    Ok(batches[BATCHES / 2].as_nanos() as f64 / (rounds as f64 * operations as f64))
}
