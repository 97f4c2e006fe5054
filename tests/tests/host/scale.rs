//! Very large messages and jobs. They take too much memory and time to run unasked.

use sendi::op::Max;
use sendi::{Communicator, Result};
use sendi_tests::pattern;

const MIB: usize = 1 << 20;

fn check_past_four_gibibytes(world: &Communicator) -> Result<()> {
    const LEN: usize = (4096 + 1) * MIB + 5;
    let block = pattern(0, 251 * 4096);
    if world.rank() == 0 {
        return world.send(&pattern(0, LEN), 1, 0);
    }
    let (message, status) = world.recv::<u8>(0, 0)?;
    assert_eq!((status.bytes, message.len()), (LEN, LEN));
    assert_eq!(message.chunks(block.len()).position(|chunk| chunk != &block[..chunk.len()]), None);
    Ok(())
}

#[sendi::test(ranks = 2, timeout = 300, env = [("SENDI_SHM_ATTACH", "on")])]
#[ignore = "needs 8 GiB of memory"]
fn a_message_past_four_gibibytes_is_attached(world: &Communicator) -> Result<()> {
    check_past_four_gibibytes(world)
}

#[sendi::test(ranks = 2, timeout = 300, env = [("SENDI_SHM_ATTACH", "off")])]
#[ignore = "needs 8 GiB of memory"]
fn a_message_past_four_gibibytes_is_copied(world: &Communicator) -> Result<()> {
    check_past_four_gibibytes(world)
}

/// This process's share of all the memory that it maps, other than the files of its code.
fn proportional_set_size() -> usize {
    let rollup = std::fs::read_to_string("/proc/self/smaps_rollup").unwrap();
    let kibibytes = |name| -> usize {
        let value = rollup.lines().find_map(|line| line.strip_prefix(name)).unwrap();
        value.trim().trim_end_matches(" kB").parse().unwrap()
    };
    (kibibytes("Pss_Anon:") + kibibytes("Pss_Shmem:")) << 10
}

/// Every rank sends to the ranks at these distances. All that it then holds beside the two buffers here counts
/// as the library's.
fn check_memory(world: &Communicator, distances: impl Iterator<Item = usize>, limit: usize) -> Result<()> {
    const LARGEST: usize = 300 << 10;
    let (rank, size) = (world.rank(), world.size());
    let (bytes, mut incoming) = (pattern(0, LARGEST + size), vec![1u8; LARGEST]);
    for distance in distances {
        let (to, from) = ((rank + distance) % size, (rank + size - distance) % size);
        for len in [8, 4096, 65536, LARGEST] {
            world.sendrecv(&bytes[rank..][..len], to, &mut incoming[..len], from, 0)?;
            assert!(incoming[..len] == bytes[from..][..len], "{len} bytes from rank {from}");
        }
    }
    world.barrier()?;
    let most = world.allreduce_value(proportional_set_size() - 2 * LARGEST, Max)?;
    if rank == 0 {
        println!("the most that a rank holds is {} KiB", most >> 10);
        assert!(most <= limit);
    }
    Ok(())
}

#[sendi::test(ranks = 128, timeout = 300)]
#[ignore = "starts 128 ranks"]
fn all_pairs_take_sixteen_mebibytes_a_rank_at_most(world: &Communicator) -> Result<()> {
    check_memory(world, 1..world.size(), 16 * MIB)
}

#[sendi::test(ranks = 128, timeout = 300)]
#[ignore = "starts 128 ranks"]
fn a_ring_takes_two_mebibytes_a_rank_at_most(world: &Communicator) -> Result<()> {
    check_memory(world, [1, world.size() - 1].repeat(10).into_iter(), 2 * MIB)
}
