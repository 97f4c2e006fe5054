//! Messages on every path of the protocol.

use sendi::{Communicator, Result};
use sendi_btl::conformance::pattern;

use crate::count;

/// Inline, one buffer, several, the largest eager message, and rendezvous in one chunk and in more.
const SIZES: [usize; 9] = [0, 8, 1 << 20 | 3, 300, 4152, 70_001, 4153, 32 << 10, 1];

#[sendi::test(ranks = 4)]
fn all_pairs_exchange_every_size_in_order(world: &Communicator) -> Result<()> {
    let (rank, size) = (world.rank(), world.size());
    let message = |from: usize, to: usize, len| pattern((from * size + to) as u64, len);
    for distance in 1..size {
        let (to, from) = ((rank + distance) % size, (rank + size - distance) % size);
        let sends = SIZES.map(|len| world.isend(message(rank, to, len), to, 0));
        for len in SIZES {
            assert!(world.recv::<u8>(from, 0)?.0 == message(from, rank, len), "{len} bytes from rank {from}");
        }
        for send in sends {
            send?.wait()?;
        }
    }
    assert!(count("registrations") > 0, "nothing went by RDMA");
    Ok(())
}

#[sendi::test(ranks = 2)]
fn a_stream_of_small_messages_costs_about_one_request_each(world: &Communicator) -> Result<()> {
    const MESSAGES: u64 = 2000;
    let costs = || ["work requests", "completions"].map(count);
    world.barrier()?;
    let before = costs();
    // Or the receiver could reap completions of the stream before it has counted.
    world.barrier()?;
    for number in 0..MESSAGES {
        if world.rank() == 0 {
            world.send(&number, 1, 0)?;
        } else {
            assert_eq!(world.recv::<u64>(0, 0)?.0, [number]);
        }
    }
    world.barrier()?;
    let after = costs();
    let mut both_ends = [after[0] - before[0], after[1] - before[1]];
    world.allreduce_in_place(&mut both_ends, sendi::op::Sum)?;
    if world.rank() == 0 {
        println!("work requests and completions for {MESSAGES} messages: {both_ends:?}");
    }
    assert!(both_ends.iter().all(|cost| (MESSAGES..MESSAGES * 11 / 10).contains(cost)), "{both_ends:?}");
    Ok(())
}
