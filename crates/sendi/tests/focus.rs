//! What happens to the long messages of other ranks while a blocking receive waits for one.

use std::path::PathBuf;
use std::time::Duration;

use sendi::raw::runtime;
use sendi::{Communicator, Result};

const LEN: usize = 64 << 10;

/// Three messages from each sender fit the transport. Files say that they are there, as a receive would take them.
#[sendi::test(ranks = 3)]
fn they_stay_in_the_transport(world: &Communicator) -> Result<()> {
    let mut job = std::process::id();
    world.broadcast(&mut job, 0)?;
    let sign = |rank| PathBuf::from(env!("CARGO_TARGET_TMPDIR")).join(format!("sent-{job}-{rank}"));
    if world.rank() > 0 {
        (0..3).try_for_each(|number| world.send(&vec![number + world.rank() as u8; LEN], 0, 0))?;
        std::fs::write(sign(world.rank()), "").unwrap();
        return world.recv_into(&mut 0u8, 0, 0).map(drop);
    }
    for rank in [1, 2] {
        while std::fs::remove_file(sign(rank)).is_err() {
            std::thread::sleep(Duration::from_millis(1));
        }
    }
    let mut bytes = vec![0; LEN];
    for (rank, number) in [2, 1].into_iter().flat_map(|rank| (0..3).map(move |number| (rank, number))) {
        world.recv_into(&mut bytes, rank, 0)?;
        assert!(bytes == [number + rank as u8; LEN]);
        assert_eq!(runtime::with(|pml| pml.unexpected().count())?, 0, "a message was copied aside");
    }
    [1, 2].into_iter().try_for_each(|rank| world.send(&0u8, rank, 0))
}

/// Rank 1 sends more than the transport holds before it lets rank 2 send what rank 0 waits for.
#[sendi::test(ranks = 3)]
fn they_are_taken_if_the_awaited_one_depends_on_them(world: &Communicator) -> Result<()> {
    match world.rank() {
        0 => {
            world.recv_into(&mut 0u8, 2, 0)?;
            for number in 0..100u8 {
                assert!(world.recv::<u8>(1, 0)?.0 == [number; LEN]);
            }
            Ok(())
        }
        1 => {
            (0..100u8).try_for_each(|number| world.send(&vec![number; LEN], 0, 0))?;
            world.send(&0u8, 2, 0)
        }
        _ => world.recv_into(&mut 0u8, 1, 0).and_then(|_| world.send(&0u8, 0, 0)),
    }
}
