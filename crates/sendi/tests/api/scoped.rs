use std::panic::{AssertUnwindSafe, catch_unwind};

use sendi::{Any, Communicator, Error, Request, Result, Synchronous};

use crate::{BRIEFLY, LARGE, SIZES, meet, pattern, peer};

#[sendi::test(ranks = 2)]
fn the_scope_waits_for_requests_given_to_forget(world: &Communicator) -> Result<()> {
    let sent = SIZES.map(|size| pattern(size, world.rank()));
    let mut heard = SIZES.map(|size| vec![0u8; size]);
    world.scope(|scope| {
        for (data, buffer) in sent.iter().zip(&mut heard) {
            #[expect(clippy::forget_non_drop, reason = "it must stay harmless")]
            std::mem::forget((scope.isend(data, peer(world), 0)?, scope.irecv_into(buffer, peer(world), 0)?));
        }
        Ok(())
    })?;
    assert!(heard == SIZES.map(|size| pattern(size, peer(world))));
    Ok(())
}

#[sendi::test(ranks = 2)]
fn a_waited_buffer_can_be_used_again_in_the_scope(world: &Communicator) -> Result<()> {
    let mut word = 0usize;
    world.scope(|scope| {
        let mut word = &mut word;
        for round in 0..100 {
            let receiving = scope.irecv_into(word, Any, 0)?;
            world.send(&round, peer(world), 0)?;
            let status;
            (word, status) = receiving.wait()?;
            assert_eq!((*word, status.source), (round, peer(world)));
        }
        Ok(())
    })
}

#[sendi::test(ranks = 1)]
fn requests_are_tested_awaited_and_cancelled_one_by_one(world: &Communicator) -> Result<()> {
    let other = world.duplicate()?;
    let [mut first, mut second, mut never] = [0u8; 3];
    world.scope(|scope| {
        let sending = scope.on(&other).isend(&2u8, Synchronous(0), 0)?;
        let first = scope.irecv_into(&mut first, 0, 0)?;
        assert!(!sending.test()? && !first.wait_timeout(BRIEFLY)?);
        let second = scope.on(&other).irecv_into(&mut second, 0, 0)?;
        assert_eq!(sendi::wait_any(&[&first, &second])?, Some(1));
        sendi::wait_all(&[&sending as &dyn Request, &second])?;
        assert_eq!(scope.irecv_into(&mut never, 0, 9)?.cancel()?, (&mut 0, None));
        scope.isend(&1u8, 0, 0)?;
        scope.wait_all()?;
        assert!(first.cancel()?.1.is_some(), "a matched receive finishes");
        sending.wait()
    })?;
    assert_eq!([first, second, never], [1, 2, 0]);
    Ok(())
}

/// Leaves a scope by `fail` with a large send, a matched large receive and an unmatched receive open.
fn leave_early(world: &Communicator, fail: fn() -> Result<()>) -> Result<()> {
    let (sent, mut matched, mut unmatched) = (pattern(LARGE, world.rank()), vec![0u8; LARGE], vec![0u8; 1]);
    let left = catch_unwind(AssertUnwindSafe(|| {
        world.scope(|scope| {
            scope.irecv_into(&mut unmatched, Any, 1)?;
            scope.irecv_into(&mut matched, Any, 0)?;
            scope.isend(&sent, peer(world), 0)?;
            meet(world)?;
            fail()
        })
    }));
    assert!(!matches!(left, Ok(Ok(()))));
    assert!(matched == pattern(LARGE, peer(world)));
    drop((sent, matched, unmatched));
    meet(world)?;
    world.send(&5u8, peer(world), 1)?;
    assert_eq!(world.recv::<u8>(Any, 1)?.0, [5], "the cancelled receive takes nothing");
    Ok(())
}

/// On one rank, since a busy machine can keep a peer from answering in the half second that a panic allows.
#[sendi::test(ranks = 1)]
fn a_panic_in_a_scope_is_harmless(world: &Communicator) -> Result<()> {
    leave_early(world, || panic!("on purpose"))
}

#[sendi::test(ranks = 2)]
fn an_error_in_a_scope_is_harmless(world: &Communicator) -> Result<()> {
    leave_early(world, || Err(Error::Other("on purpose".into())))
}
