//! Collectives that go through a board, between real processes.
#![allow(unsafe_code)]

use std::sync::Arc;
use std::time::Duration;

use sendi::op::{Custom, Sum};
use sendi::raw::collective;
use sendi::raw::runtime::{self, Call};
use sendi::{Communicator, Request, Result, Synchronous};
use sendi_collective::trials::{Seat, Trial};

fn messages_sent() -> Result<u64> {
    Ok(runtime::with(|pml| pml.counters().fragments_sent)?)
}

fn set_up_board(comm: &Communicator) -> Result<()> {
    (0..40).try_for_each(|_| comm.barrier())
}

/// Now and then a third of the ranks are so late that the others go to sleep.
fn dawdle(world: &Communicator, round: usize) {
    if round % 50 == 49 && (round / 50 + world.rank()).is_multiple_of(3) {
        std::thread::sleep(Duration::from_millis(1 + world.rank() as u64 % 3));
    }
}

fn assert_no_stray_message(world: &Communicator) -> Result<()> {
    world.barrier()?;
    assert_eq!(runtime::with(|pml| pml.unexpected().count())?, 0, "a message that nobody had asked for");
    Ok(())
}

#[sendi::test(ranks = [3, 7, 18])]
fn every_kind_gives_the_right_result_with_any_layout(world: &Communicator) -> Result<()> {
    let (comm, mut at_board) = (world.raw(), 0);
    let seat = Seat { rank: world.rank(), first_group: world.size(), ranks: world.size() };
    for seed in 0..2000 {
        let trial = Trial::new(seed as u64, seat, if seed % 2 == 0 { 6 } else { 140 });
        // SAFETY: the trial is left alone until it has ended.
        let collective = unsafe { trial.collective() };
        if collective::suits_board(comm, collective) {
            dawdle(world, at_board);
            collective::run(Call::here("trial"), comm, collective)?;
            assert_eq!(trial.verify(), Ok(()), "seed {seed}, {seat:?}");
            at_board += 1;
        }
    }
    assert!(at_board > 400, "only {at_board} suited a board");
    assert_no_stray_message(world)
}

/// The bits of these sums depend on the order of folding. Nonblocking calls use messages.
#[sendi::test(ranks = [3, 16, 35])]
fn sums_have_the_same_bits_as_by_messages(world: &Communicator) -> Result<()> {
    for round in 0..60 {
        let term = |place: usize| 10f64.powi((world.rank() * 7 + round + place) as i32 % 19 - 9) / 3.0;
        let terms: Vec<f64> = (0..world.size()).map(term).collect();
        let (mut sums, mut share) = (terms.clone(), [0.0]);
        world.allreduce_in_place(&mut sums, Sum)?;
        assert_eq!(sums, world.iallreduce(terms.clone(), Sum)?.wait()?);
        world.reduce_scatter(&terms, &mut share, Sum)?;
        assert_eq!(share[..], world.ireduce_scatter(terms, vec![0.0], Sum)?.wait()?.1);
    }
    Ok(())
}

/// Roots run laps ahead of late readers, and readers sleep for late roots.
#[sendi::test(ranks = [3, 6])]
fn no_bulletin_is_overwritten_before_it_is_read(world: &Communicator) -> Result<()> {
    for round in 0..6000 {
        dawdle(world, round / 3);
        let root = if round < 3000 { round / 700 } else { round / 5 } % world.size();
        let sent = vec![round as u32; 1 + round % 200];
        let mut data = if world.rank() == root { sent.clone() } else { vec![u32::MAX; sent.len()] };
        world.broadcast(&mut data, root)?;
        assert_eq!(data, sent);
    }
    assert_no_stray_message(world)
}

/// The board is set up in one of these, too.
#[sendi::test(ranks = 3)]
fn a_root_need_not_wait_for_its_readers(world: &Communicator) -> Result<()> {
    if world.rank() == 0 {
        world.recv_into(&mut 0u8, 2, 0)?;
    }
    for round in 0..90u32 {
        let mut value = if world.rank() == 2 { round } else { u32::MAX };
        world.broadcast(&mut value, 2)?;
        assert_eq!(value, round);
    }
    if world.rank() == 2 {
        world.send(&0u8, 0, 0)?;
    }
    Ok(())
}

#[sendi::test(ranks = 3)]
fn other_lengths_are_errors(world: &Communicator) -> Result<()> {
    set_up_board(world)?;
    let is_mismatch = |result: Result<()>| result.is_err_and(|error| error.to_string().contains("bytes"));
    // One lies beside its notice, and the other does not.
    let mut numbers = vec![1u8; if world.rank() == 1 { 200 } else { 1 }];
    assert!(is_mismatch(world.allreduce_in_place(&mut numbers, Sum)));
    assert!(is_mismatch(world.allgather(&numbers, &mut numbers.repeat(3))));
    assert!(is_mismatch(world.alltoall(&numbers.repeat(3), &mut numbers.repeat(3))));
    assert_eq!(is_mismatch(world.broadcast(&mut numbers, 0)), world.rank() == 1);
    assert_eq!(is_mismatch(world.scatter(&numbers.repeat(3), &mut numbers, 1)), world.rank() != 1);
    assert_eq!(world.allreduce_value(1, Sum)?, 3);
    Ok(())
}

/// Far more of them than a rank may have at once. Only a rank that has slept gets a message at a board.
#[sendi::test(ranks = 3)]
fn a_board_is_used_again_once_its_communicator_is_gone(world: &Communicator) -> Result<()> {
    for round in 0..200 {
        let comm = world.duplicate()?;
        set_up_board(&comm)?;
        let before = messages_sent()?;
        for step in 0..100 {
            assert_eq!(comm.allreduce_value(round + step, Sum)?, 3 * (round + step));
        }
        assert!(messages_sent()? - before < 200, "communicator {round} has no board");
    }
    Ok(())
}

/// The root's data is once too long for a board.
#[sendi::test(ranks = 3)]
fn readers_stay_in_step_with_a_root_that_sent_messages(world: &Communicator) -> Result<()> {
    for round in 0..=255u8 {
        let mut data =
            if world.rank() == 0 { vec![round; 1024 + usize::from(round == 200)] } else { vec![0; 1024] };
        assert_eq!(world.broadcast(&mut data, 0).is_err(), round == 200 && world.rank() > 0);
        assert!(round == 200 || data == [round; 1024], "round {round}");
    }
    Ok(())
}

/// Rank 1 is so slow that each bulletin is there when it looks, and only its progress can end the send.
#[sendi::test(ranks = 3)]
fn a_rank_that_never_waits_makes_progress(world: &Communicator) -> Result<()> {
    set_up_board(world)?;
    let receiving = (world.rank() == 1).then(|| world.irecv::<u8>(0, 0)).transpose()?;
    let mut sending = None;
    for round in 0.. {
        if world.rank() == 0 && round == 200 {
            sending = Some(world.isend(vec![7u8], Synchronous(1), 0)?);
        } else if world.rank() == 1 {
            std::thread::sleep(Duration::from_micros(200));
        }
        let mut is_sent = u8::from(sending.as_ref().map_or(Ok(false), Request::test)?);
        world.broadcast(&mut is_sent, 0)?;
        if is_sent == 1 {
            break;
        }
        assert!(round < 200 + 200, "the receiver has made no progress");
    }
    receiving.map_or(Ok(()), |receiving| receiving.wait().map(drop))
}

/// Each rank comes again from within its operation, as a second thread might.
#[sendi::test(ranks = 3)]
fn two_collectives_at_once_are_refused(world: &Communicator) -> Result<()> {
    let comm = Arc::new(world.duplicate()?);
    set_up_board(&comm)?;
    let inner = comm.clone();
    let refusals = Custom::new(move |count: u32, _| count + u32::from(inner.barrier().is_err()));
    assert_eq!(comm.allreduce_value(0, &refusals)?, 2);
    Ok(())
}

/// That this compiles is most of the point.
#[sendi::test(ranks = 3)]
fn a_communicator_with_a_board_may_cross_an_unwind(world: &Communicator) -> Result<()> {
    set_up_board(world)?;
    assert_eq!(std::panic::catch_unwind(|| world.allreduce_value(1, Sum)).unwrap()?, 3);
    Ok(())
}

/// Only the first rank's operand would suit a board.
#[sendi::test(ranks = 3)]
fn a_mismatch_does_not_put_the_ranks_out_of_step_for_a_board(world: &Communicator) -> Result<()> {
    let mut numbers = vec![1.0; if world.rank() == 0 { 128 } else { 129 }];
    assert!(world.allreduce_in_place(&mut numbers, Sum).is_err());
    (0..100).try_for_each(|_| world.barrier())
}

/// The last rank is kept from the barrier by a long message that only the first can move on.
#[sendi::test(ranks = 3, env = [("SENDI_SHM_ATTACH", "off")])]
fn a_rank_at_a_board_makes_progress(world: &Communicator) -> Result<()> {
    set_up_board(world)?;
    let sending = (world.rank() == 0).then(|| world.isend(vec![7u8; 8 << 20], 2, 0)).transpose()?;
    if world.rank() == 2 {
        assert_eq!(world.recv::<u8>(0, 0)?.0, vec![7; 8 << 20]);
    }
    world.barrier()?;
    sending.map_or(Ok(()), |sending| sending.wait().map(drop))
}

#[sendi::test(ranks = 3, env = [("SENDI_BTL", "self,tcp"), ("SENDI_TCP_INTERFACES", "lo")])]
fn ranks_that_share_no_memory_do_without_a_board(world: &Communicator) -> Result<()> {
    let before = messages_sent()?;
    for round in 0..100 {
        assert_eq!(world.allreduce_value(round + world.rank(), Sum)?, 3 * round + 3);
    }
    assert!(messages_sent()? - before >= 200);
    Ok(())
}
