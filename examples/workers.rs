//! A manager hands ranges of numbers to workers as they come free, and they find the primes in each.
//!
//! Orders and reports are `serde` values. The manager runs one tokio task for each worker, and rank 0 is a
//! worker too, on a thread of its own.

use std::ops::Range;
use std::sync::{Arc, Mutex};

use sendi::{Communicator, Result};
use serde::{Deserialize, Serialize};

const MANAGER: usize = 0;
const ORDER: i32 = 0;
const REPORT: i32 = 1;
const LIMIT: u32 = 100_000;
const PRIMES_BELOW_LIMIT: usize = 9592;
const BATCH: u32 = 2000;

#[derive(Serialize, Deserialize)]
enum Order {
    Search(Range<u32>),
    Stop,
}

#[derive(Serialize, Deserialize)]
struct Report {
    primes: Vec<u32>,
}

fn is_prime(&number: &u32) -> bool {
    number >= 2 && (2..=number.isqrt()).all(|divisor| !number.is_multiple_of(divisor))
}

fn work(world: &Communicator) -> Result<()> {
    while let (Order::Search(range), _) = world.recv_value(MANAGER, ORDER)? {
        world.send_value(&Report { primes: range.filter(is_prime).collect() }, MANAGER, REPORT)?;
    }
    Ok(())
}

/// Keeps one worker busy until no range is left, and returns what it found.
async fn supervise(
    world: Communicator,
    worker: usize,
    ranges: Arc<Mutex<Vec<Range<u32>>>>,
) -> Result<Vec<u32>> {
    let next_range = || ranges.lock().expect("no task panics").pop();
    let mut primes = Vec::new();
    while let Some(range) = next_range() {
        world.isend_value(&Order::Search(range), worker, ORDER)?.await?;
        let (report, _) = world.irecv_value::<Report>(worker, REPORT)?.await?;
        primes.extend(report.primes);
    }
    world.isend_value(&Order::Stop, worker, ORDER)?.await?;
    Ok(primes)
}

async fn manage(world: &Communicator) -> Result<()> {
    let ranges = (0..LIMIT / BATCH).map(|batch| batch * BATCH..(batch + 1) * BATCH);
    let ranges = Arc::new(Mutex::new(ranges.collect()));
    let tasks =
        (0..world.size()).map(|worker| tokio::spawn(supervise(world.clone(), worker, ranges.clone())));
    let mut primes = Vec::new();
    for task in Vec::from_iter(tasks) {
        primes.extend(task.await.expect("no task panics")?);
    }
    primes.sort_unstable();
    assert!(primes.len() == PRIMES_BELOW_LIMIT && primes.is_sorted_by(|a, b| a < b));
    println!("{} workers found the {} primes below {LIMIT}", world.size(), primes.len());
    Ok(())
}

fn main() -> Result<()> {
    let world = sendi::init()?;
    find_primes(&world)?;
    world.finalize()
}

fn find_primes(world: &Communicator) -> Result<()> {
    if world.rank() != MANAGER {
        return work(world);
    }
    let tokio = tokio::runtime::Builder::new_current_thread().build().expect("a runtime with no drivers");
    let own_worker = std::thread::spawn({
        let world = world.clone();
        move || work(&world)
    });
    tokio.block_on(manage(world))?;
    own_worker.join().expect("the worker does not panic")
}

#[sendi::test(ranks = 3)]
fn every_prime_is_found_once(world: &Communicator) -> Result<()> {
    find_primes(world)
}
