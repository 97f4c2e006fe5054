//! The programs under diagnosis, for three ranks. They need a process with no thread but their own.

use std::io::{Read, stdin};
use std::thread::{self, sleep};
use std::time::{Duration, Instant};

use sendi::{Any, Communicator, Request, Result, op};

/// Longer than it takes to reach a verdict.
const WHILE: Duration = Duration::from_millis(1200);
const LARGE: usize = 1 << 20;

pub const SLOW: [&str; 8] =
    ["computes", "sleeps", "reads-input", "times-out", "thread-sends", "polls", "relays", "slow-operation"];

pub fn run(name: &str) -> Result<()> {
    let world = sendi::init()?;
    if SLOW.contains(&name) { slow(name, &world) } else { other(name, &world) }?;
    world.finalize()
}

fn other(name: &str, world: &Communicator) -> Result<()> {
    let (rank, next) = (world.rank(), (world.rank() + 1) % world.size());
    let receive = |comm: &Communicator, from: usize, tag: i32| comm.recv::<u8>(from, tag).map(drop);
    match (name, rank) {
        ("cycle", _) => receive(world, next, 7),
        ("large-sends", 0 | 1) => world.send(&vec![0u8; LARGE][..], 1 - rank, 3),
        ("small-sends", 0 | 1) => world.send(&1u8, 1 - rank, 3).and_then(|()| receive(world, 1 - rank, 3)),
        ("wrong-tag", 0) => world.probe(1, 7).map(drop),
        ("wrong-tag", 1) => world.send(&1u64, 0, 8),
        ("wrong-communicator", _) => match (rank, world.duplicate()?) {
            (0, copy) => receive(&copy, 1, 7),
            (1, _) => world.send(&1u64, 0, 7),
            _ => Ok(()),
        },
        ("missing-barrier", 0 | 1) | ("mixed-collectives", 0) => world.barrier(),
        ("mixed-collectives", _) => world.allreduce_value(1, op::Sum).map(drop),
        ("finalized-peer", 0 | 1) => receive(world, 2, 0),
        ("one-of-two-requests", 0) => {
            let (_other, awaited) = (world.irecv::<u8>(1, 1)?, world.irecv::<u8>(2, 2)?);
            awaited.wait().map(drop)
        }
        ("forgotten-send", 0) => world.isend(vec![0u8; LARGE], 1, 5).map(drop),
        ("all-threads", _) => thread::scope(|scope| {
            scope.spawn(|| receive(world, next, 1));
            receive(world, next, 2)
        }),
        ("idle-thread", _) => {
            thread::spawn(|| sleep(Duration::MAX));
            receive(world, next, 7)
        }
        ("cycle-after-input", _) => {
            stdin().read_to_end(&mut Vec::new()).unwrap();
            receive(world, next, 7)
        }
        ("waits-for-input", 0) => {
            let pending = world.irecv::<u8>(Any, 4)?;
            println!("ready");
            stdin().read_to_end(&mut Vec::new()).unwrap();
            drop(pending);
            (1..world.size()).try_for_each(|to| world.send(&1u8, to, 9))
        }
        ("waits-for-input", _) => receive(world, 0, 9),
        ("untidy", 0) => world.isend(vec![0u8; 5], 1, 6).map(std::mem::forget),
        ("untidy", 2) => world.irecv::<u8>(0, 4).map(std::mem::forget),
        ("late-sender", 0) => {
            sleep(WHILE / 2);
            (0..100).try_for_each(|tag| world.send(&1u64, 1, tag))?;
            world.send(&vec![0u8; LARGE][..], 1, 100)
        }
        ("late-sender", 1) => (0..=100).try_for_each(|tag| receive(world, 0, tag)),
        _ => Ok(()),
    }
}

/// All ranks wait for rank 0, which takes its time.
fn slow(name: &str, world: &Communicator) -> Result<()> {
    let (rank, start) = (world.rank(), Instant::now());
    let release = || (0..world.size()).try_for_each(|to| world.send(&1u8, to, 0));
    let wait = || world.recv::<u8>(0, 0).map(drop);
    match (name, rank) {
        // Every rank stalls again and again, and each has said so while the message goes round.
        ("relays", _) => {
            for turn in 0..2 * world.size() {
                if turn % world.size() == rank {
                    sleep(WHILE / 3);
                }
                world.barrier()?;
            }
            return Ok(());
        }
        // The time passes inside a call of sendi.
        ("slow-operation", _) => {
            let add = |one: u8, other: u8| {
                sleep(WHILE / 2);
                one + other
            };
            return world.iallreduce(vec![1u8], &op::Custom::commutative(add))?.wait().map(drop);
        }
        (_, 1..) => return wait(),
        ("computes", _) => while start.elapsed() < WHILE {},
        ("sleeps", _) => sleep(WHILE),
        ("reads-input", _) => drop(stdin().read_to_end(&mut Vec::new())),
        ("times-out", _) => assert!(world.recv_timeout::<u8>(1, 0, WHILE)?.is_none()),
        ("polls", _) => {
            let never = world.irecv::<u8>(1, 0)?;
            while !never.test()? && start.elapsed() < WHILE {}
        }
        _ => {
            return thread::scope(|scope| {
                scope.spawn(|| (sleep(WHILE), release()));
                wait()
            });
        }
    }
    release().and_then(|()| wait())
}
