//! What sends cost in memory and in system calls.

use std::alloc::System;

use sendi::raw::runtime::Path;
use sendi::{Communicator, Result};
use sendi_tests::{Flags, sent_on};
use stats_alloc::{INSTRUMENTED_SYSTEM, Region, StatsAlloc};

use crate::seccomp::allow_only_exit;

#[global_allocator]
static ALLOCATOR: &StatsAlloc<System> = &INSTRUMENTED_SYSTEM;

/// Rank 0 starts `count` sends of `len` bytes. Rank 1 takes the last first, and must hold the others in no
/// more than the budget and 128 bytes for each.
fn check_backlog(world: &Communicator, count: usize, len: usize, budget: usize) -> Result<()> {
    let mut words = vec![0; len / 8];
    world.barrier()?;
    let region = Region::new(ALLOCATOR);
    if world.rank() == 0 {
        world.recv_into(&mut 0u8, 1, 0)?;
        let sends = (0..count).map(|number| world.isend(vec![number; len / 8], 1, number as i32));
        return sendi::wait_all(&sends.collect::<Result<Vec<_>>>()?);
    }
    world.send(&0u8, 0, 0)?;
    for number in (0..count).rev() {
        world.recv_into(&mut words, 0, number as i32)?;
        assert_eq!([words[0], words[len / 8 - 1]], [number; 2]);
        if number == count - 1 {
            let held = region.change().bytes_allocated - region.change().bytes_deallocated;
            println!("{count} messages of {len} bytes are held in {held} bytes");
            assert!(held <= budget + 128 * count);
        }
    }
    Ok(())
}

#[sendi::test(ranks = 2, env = [("SENDI_UNEXPECTED_BUDGET", "64K")])]
fn the_last_of_a_hundred_thousand_sends_can_be_matched_first(world: &Communicator) -> Result<()> {
    check_backlog(world, 100_000, 8, 64 << 10)
}

#[sendi::test(ranks = 2, env = [("SENDI_UNEXPECTED_BUDGET", "2M")])]
fn unexpected_payload_stays_within_the_budget(world: &Communicator) -> Result<()> {
    check_backlog(world, 1000, 32 << 10, 2 << 20)
}

/// Rank 0 runs `deed` where a system call is fatal, while rank 1 is not asleep in the library. It cannot
/// finalize from there, so it reports success by its exit status.
fn without_system_calls(world: &Communicator, deed: impl FnOnce()) -> Result<()> {
    let (flags, peer) = (Flags::new(world)?, world.rank() ^ 1);
    (0..100).try_for_each(|_| world.sendrecv(&0u64, peer, &mut 0u64, peer, 0).map(drop))?;
    if world.rank() == 1 {
        flags.raise("awake");
        flags.wait("seen");
        drop(flags);
        loop {
            std::thread::park();
        }
    }
    flags.wait("awake");
    flags.raise("seen");
    flags.wait_until_dropped();
    allow_only_exit();
    deed();
    std::process::exit(77)
}

#[sendi::test(ranks = 2, fails_with = "status 77")]
fn a_send_that_sendi_accepts_allocates_nothing_and_makes_no_system_call(world: &Communicator) -> Result<()> {
    without_system_calls(world, || {
        let (before, region) = (sent_on(&[Path::Sendi]), Region::new(ALLOCATOR));
        for len in 0..200 {
            world.send(&[7u8; 200][..len], 1, 0).unwrap();
        }
        assert_eq!((region.change().allocations, region.change().reallocations), (0, 0));
        assert_eq!(sent_on(&[Path::Sendi]) - before, 200);
    })
}

#[sendi::test(ranks = 2, fails_with = "SIGSYS")]
fn a_system_call_would_be_noticed(world: &Communicator) -> Result<()> {
    without_system_calls(world, std::thread::yield_now)
}
