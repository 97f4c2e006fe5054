//! Sorts keys that are spread over all ranks, so that each rank ends with one stretch of the whole order.

use rand::rngs::SmallRng;
use rand::{RngExt, SeedableRng};
use sendi::op::{Max, Sum};
use sendi::{Communicator, Result};

const KEYS_PER_RANK: usize = 50_000;

/// Sorting by regular sampling. `keys` must not be empty.
fn sort(world: &Communicator, mut keys: Vec<u64>) -> Result<Vec<u64>> {
    let size = world.size();
    keys.sort_unstable();
    let samples = Vec::from_iter((0..size).map(|part| keys[part * keys.len() / size]));
    let mut all_samples = vec![0; size * size];
    world.allgather(&samples, &mut all_samples)?;
    all_samples.sort_unstable();

    let splitters = all_samples.iter().step_by(size).skip(1);
    let cuts = splitters.map(|splitter| keys.partition_point(|key| key < splitter));
    let cuts = Vec::from_iter([0].into_iter().chain(cuts).chain([keys.len()]));
    let leaving = Vec::from_iter(cuts.array_windows().map(|[start, end]| end - start));
    let mut arriving = vec![0; size];
    world.alltoall(&leaving, &mut arriving)?;

    let mut stretch = vec![0; arriving.iter().sum()];
    world.alltoallv(&keys, &leaving, &mut stretch, &arriving)?;
    // The stable sort merges runs that are in order already.
    stretch.sort();
    Ok(stretch)
}

/// The number of keys on all ranks, and a checksum of them that ignores their order.
fn fingerprint(world: &Communicator, keys: &[u64]) -> Result<[u64; 2]> {
    let checksum = keys.iter().map(|key| key.wrapping_mul(0x9E37_79B9_7F4A_7C15) >> 32).sum();
    let mut totals = [keys.len() as u64, checksum];
    world.allreduce_in_place(&mut totals, Sum)?;
    Ok(totals)
}

fn main() -> Result<()> {
    let world = sendi::init()?;
    sort_and_check(&world)?;
    world.finalize()
}

fn sort_and_check(world: &Communicator) -> Result<()> {
    let mut random = SmallRng::seed_from_u64(world.rank() as u64);
    // Squares crowd at the low end, so equal ranges of keys would give very unequal shares.
    let keys = Vec::from_iter((0..KEYS_PER_RANK).map(|_| u64::from(random.random::<u32>()).pow(2)));
    let before = fingerprint(world, &keys)?;

    let stretch = sort(world, keys)?;

    let mut greatest_before = 0;
    world.exscan(stretch.last().unwrap_or(&0), &mut greatest_before, Max)?;
    assert!([&greatest_before].into_iter().chain(&stretch).is_sorted());
    assert_eq!(fingerprint(world, &stretch)?, before);
    let largest = world.allreduce_value(stretch.len(), Max)?;
    if world.rank() == 0 {
        println!("sorted {} keys; the largest share is {largest}", before[0]);
    }
    Ok(())
}

#[sendi::test(ranks = 5)]
fn the_keys_end_in_order(world: &Communicator) -> Result<()> {
    sort_and_check(world)
}
