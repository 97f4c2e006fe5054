//! What holds on every transport. `SENDI_BTL` chooses the one to test.

use sendi::raw::runtime::{self, Path};
use sendi::{Any, Communicator, Request, Result};
use sendi_tests::{Flags, check_order, check_truncation, pattern, sent_on};

fn order_holds(world: &Communicator, tries_sendi: bool) -> Result<()> {
    check_order(world)?;
    if world.rank() > 0 && runtime::with(|pml| pml.routes(0))?.sendi_limit.is_some() {
        assert_eq!(sent_on(&[Path::Sendi]) > 0, tries_sendi);
        assert!(sent_on(&[Path::Eager]) > 0 && sent_on(&[Path::Get, Path::Put, Path::Copy]) > 0);
    }
    Ok(())
}

#[sendi::test(ranks = [2, 3], env = [("SENDI_IMMEDIATE", "early")])]
fn order_holds_with_sendi_early(world: &Communicator) -> Result<()> {
    order_holds(world, true)
}

#[sendi::test(ranks = 2, env = [("SENDI_IMMEDIATE", "late")])]
fn order_holds_with_sendi_late(world: &Communicator) -> Result<()> {
    order_holds(world, true)
}

#[sendi::test(ranks = 2, env = [("SENDI_IMMEDIATE", "off")])]
fn order_holds_with_sendi_off(world: &Communicator) -> Result<()> {
    order_holds(world, false)
}

#[sendi::test(ranks = 3, env = [("SENDI_UNEXPECTED_BUDGET", "4K")])]
fn order_holds_when_credit_runs_out(world: &Communicator) -> Result<()> {
    check_order(world)
}

#[sendi::test(ranks = 2)]
fn a_long_message_writes_nothing_past_its_buffer(world: &Communicator) -> Result<()> {
    check_truncation(world, |len| vec![0; len])
}

/// Rank 2 hands out the flags, so the first message is also the first contact between ranks 0 and 1.
#[sendi::test(ranks = 3)]
fn messages_arrive_while_their_sender_makes_no_call(world: &Communicator) -> Result<()> {
    const BURST: usize = 200;
    let flags = Flags::new(world)?;
    let lengths = [8, 5000, 100_000, 1 << 20];
    if world.rank() == 0 {
        for len in lengths {
            world.send(&pattern(len, len), 1, 0)?;
            flags.wait(&len.to_string());
        }
        let burst = (0..BURST).map(|number| world.isend(vec![number], 1, 0)).collect::<Result<Vec<_>>>()?;
        flags.wait("burst");
        sendi::wait_all(&burst)?;
    } else if world.rank() == 1 {
        for len in lengths {
            assert!(world.recv::<u8>(0, 0)?.0 == pattern(len, len));
            flags.raise(&len.to_string());
        }
        for number in 0..BURST {
            assert_eq!(world.recv::<usize>(0, 0)?.0, [number]);
        }
        flags.raise("burst");
    }
    world.barrier()
}

#[sendi::test(ranks = 2, env = [("SENDI_UNEXPECTED_BUDGET", "64K")])]
fn past_the_budget_payloads_wait_and_envelopes_flow(world: &Communicator) -> Result<()> {
    const LEN: usize = 1024;
    const LAST: i32 = 499;
    if world.rank() == 1 {
        assert_eq!(world.recv::<u8>(0, LAST)?.0, pattern(LAST as usize, LEN));
        world.barrier()?;
        for tag in 0..LAST {
            assert_eq!(world.recv::<u8>(0, Any)?.0, pattern(tag as usize, LEN));
        }
        return Ok(());
    }
    let sends = (0..=LAST).map(|tag| world.isend(pattern(tag as usize, LEN), 1, tag));
    let mut sends = sends.collect::<Result<Vec<_>>>()?;
    sends.pop().unwrap().wait()?;
    let complete = sends.iter().filter(|send| send.test().unwrap()).count();
    assert!((1..=64).contains(&complete), "{complete} KiB have left");
    world.barrier()?;
    sendi::wait_all(&sends)
}

#[sendi::test(ranks = 5)]
fn a_flood_from_every_rank_loses_nothing(world: &Communicator) -> Result<()> {
    const EACH: usize = 1000;
    let message = |number: usize| pattern(number, number % 7 * 100);
    if world.rank() > 0 {
        return (0..EACH).try_for_each(|number| world.send(&message(number), 0, number as i32));
    }
    let mut next = vec![0; world.size()];
    for _ in 0..EACH * (world.size() - 1) {
        let (bytes, status) = world.recv::<u8>(Any, Any)?;
        assert_eq!((status.tag as usize, bytes), (next[status.source], message(next[status.source])));
        next[status.source] += 1;
    }
    Ok(())
}
