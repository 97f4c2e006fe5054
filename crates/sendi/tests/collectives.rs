//! Collectives between real processes.
#![allow(unsafe_code)]

use std::assert_matches;

use sendi::op::{Custom, Max, Sum};
use sendi::raw::runtime::{self, Call};
use sendi::raw::{Comm, collective};
use sendi::{Communicator, Error, Request, Result};
use sendi_collective::trials::{Seat, Trial};

/// Runs a trial for each seed: the first of every four blocks, while the other three are in flight.
fn trials(comm: &Comm, seat: Seat, seeds: std::ops::Range<u64>, most: usize) -> Result<()> {
    let call = Call::here("trial");
    for first in seeds.step_by(4) {
        let trials = [0, 1, 2, 3].map(|index| Trial::new(first + index, seat, most));
        // SAFETY: the trials are left alone until all four have ended.
        let [blocking, others @ ..] = trials.each_ref().map(|trial| unsafe { trial.collective() });
        let tasks = others.map(|other| collective::start(comm, other.clone(), ()).unwrap());
        collective::run(call, comm, blocking).unwrap();
        for mut task in tasks.into_iter().rev() {
            runtime::wait_until(call, |_| task.take())?.unwrap();
        }
        for (seed, trial) in (first..).zip(&trials) {
            assert_eq!(trial.verify(), Ok(()), "seed {seed}, {seat:?}");
        }
    }
    Ok(())
}

#[sendi::test(ranks = 9)]
fn every_collective_at_one_to_nine_ranks(world: &Communicator) -> Result<()> {
    for first_part in 5..=9 {
        let part = world.split(usize::from(world.rank() < first_part), -(world.rank() as i64))?;
        let seat = Seat { rank: part.rank(), first_group: part.size(), ranks: part.size() };
        let first = 1000 * part.size() as u64;
        trials(part.raw(), seat, first..first + 120, 600)?;
        trials(part.raw(), seat, first + 120..first + 144, 70_000)?;
    }
    Ok(())
}

/// A third of the ranks block, a third start it with no task, and the rest take the general algorithms.
#[sendi::test(ranks = [2, 3, 5, 8])]
fn the_fast_paths_agree_with_the_general_algorithms(world: &Communicator) -> Result<()> {
    let (call, comm, mut briefs) = (Call::here("trial"), world.raw(), 0);
    let seat = Seat { rank: world.rank(), first_group: world.size(), ranks: world.size() };
    for seed in 0..900 {
        let trial = Trial::new(seed, seat, 6);
        // SAFETY: the trial is left alone until it has ended.
        let collective = unsafe { trial.collective() };
        // Only blocking calls meet at a board, so there all ranks must make the same call.
        let is_alike = collective::suits_board(comm, collective);
        let manner = (seed as usize + if is_alike { 0 } else { world.rank() }) % 3;
        if manner == 0 {
            collective::run(call, comm, collective)?;
        } else if let Some(started) =
            (manner == 1).then(|| collective::start_briefly(comm, collective)).flatten()
        {
            let mut started = started?;
            runtime::wait_until(call, |pml| started.is_complete(pml).then(|| started.finish(pml)))??;
            briefs += 1;
        } else {
            let mut task = collective::start(comm, collective.clone(), ())?;
            runtime::wait_until(call, |_| task.take())??;
        }
        assert_eq!(trial.verify(), Ok(()), "seed {seed}, {seat:?}");
    }
    assert!(briefs > 20, "only {briefs} took the fast path");
    Ok(())
}

/// One reader is held back while the root fills every parcel that it may have, and then has to send messages.
#[sendi::test(ranks = 4)]
fn a_parcel_is_not_used_again_before_its_last_reader_is_done(world: &Communicator) -> Result<()> {
    for round in 0..80u32 {
        match (world.rank(), round) {
            (3, 0) => drop(world.recv_into(&mut 0u8, 0, 0)?),
            (0, 36) => world.send(&0u8, 3, 0)?,
            _ => {}
        }
        let sent = vec![round; if round < 40 { 50_000 } else { 100_000 }];
        let mut data = if world.rank() == 0 { sent.clone() } else { vec![u32::MAX; sent.len()] };
        world.broadcast(&mut data, 0)?;
        assert!(data == sent, "round {round}");
    }
    let bytes_sent = || {
        runtime::with(|pml| {
            pml.counters().transports.iter().flat_map(|(_, it)| it.paths).map(|it| it.bytes).sum::<u64>()
        })
    };
    assert!(world.rank() > 0 || bytes_sent()? > 200_000, "the root never ran out");
    world.barrier()?;
    let before = bytes_sent()?;
    world.broadcast(&mut vec![0u32; 100_000], 0)?;
    assert!(bytes_sent()? - before < 1000, "the parcels did not come back");
    Ok(())
}

#[sendi::test(ranks = 17)]
fn long_parts_among_many_ranks_go_there_and_back(world: &Communicator) -> Result<()> {
    const LEN: usize = 32 << 10;
    let whole: Vec<u32> = (0..17 * LEN as u32).collect();
    for root in [0, 9] {
        let (mut part, mut back) = (vec![0; LEN], vec![0; whole.len()]);
        world.scatter(&whole, &mut part, root)?;
        assert!(part == whole[world.rank() * LEN..][..LEN]);
        world.gather(&part, &mut back, root)?;
        assert!(world.rank() != root || back == whole);
    }
    Ok(())
}

#[sendi::test(ranks = 5)]
fn every_collective_between_two_groups(world: &Communicator) -> Result<()> {
    for first_group in [1, 3] {
        let is_first = world.rank() < first_group;
        let group = world.split(usize::from(is_first), 0)?;
        let other_leader = if is_first { first_group } else { 0 };
        let both = group.raw().connect(Call::here("connect"), 0, Some((world.raw(), other_leader)), 0)?;
        let seat = Seat { rank: world.rank(), first_group, ranks: world.size() };
        trials(&both, seat, 0..120, 600)?;
        trials(&both, seat, 120..144, 40_000)?;
    }
    Ok(())
}

/// The sum of each rank's number plus one, over `ranks`.
fn triangle(ranks: usize) -> usize {
    ranks * (ranks + 1) / 2
}

#[sendi::test(ranks = 3)]
fn uneven_parts(world: &Communicator) -> Result<()> {
    let (rank, counts, whole) = (world.rank(), [0, 1, 2], [1, 2, 2]);
    let (mine, mut all, mut part) = (vec![rank; rank], [0; 3], vec![0; rank]);
    world.allgatherv(&mine, &mut all, &counts)?;
    assert_eq!(all, whole);
    all.fill(0);
    world.gatherv(&mine, &mut all, &counts, 1)?;
    assert_eq!(all, if rank == 1 { whole } else { [0; 3] });
    world.scatterv(&all, &counts, &mut part, 1)?;
    assert_eq!(part, mine);
    world.reduce_scatterv(&whole, &counts, &mut part, Sum)?;
    assert_eq!(part, vec![3 * rank; rank]);
    let mut heard = vec![0; 3 * rank];
    world.alltoallv(&whole, &counts, &mut heard, &[rank; 3])?;
    assert_eq!(heard, vec![rank; 3 * rank]);
    Ok(())
}

#[sendi::test(ranks = 3)]
fn every_owned_form_in_flight_at_once(world: &Communicator) -> Result<()> {
    let (rank, counts) = (world.rank(), [0, 1, 2]);
    let (one, three, uneven) = (|| vec![rank + 1], || vec![rank, 10 + rank, 20 + rank], || vec![rank; rank]);
    let at_root = |there: &[usize], elsewhere| if rank == 2 { there.to_vec() } else { elsewhere };
    let in_place = [
        (world.ibroadcast(one(), 2)?, vec![3]),
        (world.ireduce(one(), Sum, 2)?, at_root(&[6], one())),
        (world.iallreduce(one(), Max)?, vec![3]),
        (world.iscan(one(), Sum)?, vec![triangle(rank + 1)]),
        (world.iexscan(one(), Sum)?, vec![triangle(rank).max(1)]),
    ];
    let with_two_buffers = [
        (world.igather(one(), three(), 2)?, at_root(&[1, 2, 3], three())),
        (world.igatherv(uneven(), three(), &counts, 2)?, at_root(&[1, 2, 2], three())),
        (world.iscatter(three(), one(), 2)?, vec![10 * rank + 2]),
        (world.iscatterv(vec![1, 2, 2], &counts, vec![0; rank], 2)?, uneven()),
        (world.iallgather(one(), three())?, vec![1, 2, 3]),
        (world.iallgatherv(uneven(), three(), &counts)?, vec![1, 2, 2]),
        (world.ialltoall(three(), three())?, Vec::from_iter(10 * rank..10 * rank + 3)),
        (world.ialltoallv(vec![1, 2, 2], &counts, vec![0; 3 * rank], &[rank; 3])?, uneven().repeat(3)),
        (world.ireduce_scatter(three(), one(), Sum)?, vec![30 * rank + 3]),
        (world.ireduce_scatterv(vec![1, 2, 2], &counts, vec![0; rank], Sum)?, vec![3 * rank; rank]),
    ];
    for (request, expected) in with_two_buffers.into_iter().rev() {
        assert_eq!(pollster::block_on(request)?.1, expected);
    }
    for (request, expected) in in_place {
        assert_eq!(request.wait()?, expected);
    }
    Ok(())
}

#[sendi::test(ranks = 2)]
fn a_barrier_is_incomplete_until_all_have_begun(world: &Communicator) -> Result<()> {
    if world.rank() == 1 {
        world.recv::<u8>(0, 0)?;
        return world.barrier();
    }
    let meeting = world.ibarrier()?;
    assert!(!meeting.wait_timeout(std::time::Duration::from_millis(20))?);
    world.send(&0u8, 1, 0)?;
    sendi::wait_all(&[&meeting])?;
    assert!(meeting.test()?);
    Ok(())
}

#[sendi::test(ranks = 3)]
fn more_large_reductions_in_flight_than_stages_some_dropped(world: &Communicator) -> Result<()> {
    let start = |round: usize| world.iallreduce(vec![round * (world.rank() + 1); 20_000], Sum);
    for (round, request) in (0..12).map(start).collect::<Vec<_>>().into_iter().enumerate() {
        if round % 3 != world.rank() {
            assert!(request?.wait()?.iter().all(|&sum| sum == 6 * round));
        }
    }
    world.barrier()
}

#[sendi::test(ranks = 5)]
fn a_custom_operation_keeps_rank_order(world: &Communicator) -> Result<()> {
    let append = Custom::new(|[digits, scale]: [u64; 2], [more, by]| [digits * by + more, scale * by]);
    let mut numbers = vec![[world.rank() as u64 + 1, 10]; 5000];
    assert_eq!(world.allreduce_value(numbers[0], &append)?[0], 12345);
    world.allreduce_in_place(&mut numbers, &append)?;
    assert!(numbers.iter().all(|number| number[0] == 12345));
    Ok(())
}

#[sendi::test(ranks = 2)]
fn misuse_is_an_error(world: &Communicator) -> Result<()> {
    let refusal = |result: Result<()>| result.unwrap_err().to_string();
    assert!(refusal(world.broadcast(&mut 0, 2)).contains("root"));
    assert!(refusal(world.allreduce(&[0; 2], &mut [0; 3], Sum)).contains("holds 12 bytes"));
    assert!(refusal(world.alltoall(&[0; 3], &mut [0; 3])).contains("evenly"));
    assert!(refusal(world.allgatherv(&0, &mut [0; 2], &[1, 2])).contains("add up to 3"));
    assert!(refusal(world.allgatherv(&0, &mut [0; 2], &[2])).contains("one for each"));
    let disagreeing = world.allreduce_in_place(&mut vec![0; 1 + world.rank()], Sum);
    assert_matches!(disagreeing, Err(Error::Collective(_)));
    assert_eq!(world.allreduce_value(1, Sum)?, 2);
    Ok(())
}

#[sendi::test(ranks = 2, fails_with = "panicked in a reduction")]
fn a_panic_in_an_operation_ends_the_job(world: &Communicator) {
    let sum = std::panic::AssertUnwindSafe(|| world.allreduce_value(1, &Custom::new(|_: u8, _| panic!())));
    _ = std::panic::catch_unwind(sum);
}

#[sendi::test(ranks = 3, env = [("SENDI_BTL", "self,tcp")])]
fn large_data_needs_no_shared_memory(world: &Communicator) -> Result<()> {
    trials(world.raw(), Seat { rank: world.rank(), first_group: 3, ranks: 3 }, 0..40, 40_000)
}

/// A sum in which every rank has steps left to take when the last one begins.
fn late_sum(world: &Communicator) -> Result<sendi::OwnedCollective<Vec<u64>>> {
    if world.rank() == world.size() - 1 {
        std::thread::sleep(std::time::Duration::from_millis(300));
    }
    world.iallreduce(vec![1; 10_000], Sum)
}

#[sendi::test(ranks = 3)]
fn a_dropped_collective_ends_before_its_rank_does(world: &Communicator) -> Result<()> {
    let summing = late_sum(world)?;
    if world.rank() > 0 {
        assert_eq!(summing.wait()?, [3; 10_000]);
    }
    Ok(())
}

#[sendi::test(ranks = 3)]
fn a_collective_advances_while_its_rank_awaits_a_message(world: &Communicator) -> Result<()> {
    let summing = late_sum(world)?;
    if world.rank() == 0 {
        assert_eq!(pollster::block_on(world.irecv::<u64>(1, 0)?)?.0, [3]);
    }
    let sums = summing.wait()?;
    if world.rank() == 1 { world.send(&sums[0], 0, 0) } else { Ok(()) }
}
