use std::assert_matches;

use sendi::raw::runtime::{self, Error::Finalized};
use sendi::{Any, Communicator, Error, Request, Result, Synchronous};

use crate::{BRIEFLY, peer};

#[sendi::test(ranks = 2, fails_with = "panicked in the scope at")]
fn a_scope_that_cannot_drain_ends_the_job(world: &Communicator) -> Result<()> {
    if world.rank() == 0 {
        return world.recv::<u8>(1, 1).map(drop);
    }
    world.scope(|scope| {
        scope.isend(&1u8, Synchronous(0), 0)?;
        panic!("on purpose")
    })
}

#[sendi::test(ranks = 2, fails_with = "every call was refused")]
fn a_call_after_finalize_is_an_error(world: &Communicator) -> Result<()> {
    assert_matches!(sendi::init(), Err(Error::Runtime(runtime::Error::AlreadyInitialised)));
    let (peer, mut byte) = (peer(world), 0u8);
    let [waited, awaited, dropped] = [0; 3].map(|tag| world.irecv_into(vec![0u8], Any, tag).unwrap());
    let results = [
        // Finalizes, with a receive open.
        world.scope(|scope| scope.irecv_into(&mut byte, Any, 0).and_then(|_| Ok(runtime::finalize()?))),
        world.send(&0u8, peer, 0),
        world.try_send(&[0u8], peer, 0).map(drop),
        world.recv::<u8>(Any, 0).map(drop),
        world.recv_into(&mut 0u8, Any, 0).map(drop),
        world.try_probe(Any, 0).map(drop),
        world.scope(|scope| scope.isend(&0u8, peer, 0).map(drop)),
        world.isend_value("late", peer, 0).map(drop),
        world.duplicate().map(drop),
        world.barrier(),
        waited.wait().map(drop),
        pollster::block_on(awaited).map(drop),
        dropped.test().map(drop),
    ];
    drop(dropped);
    assert!(results.iter().all(|result| matches!(result, Err(Error::Runtime(Finalized)))), "{results:?}");
    // The harness now fails in its turn, as it finalizes a second time.
    println!("every call was refused");
    Ok(())
}

/// Leaves a receive to the engine, which must answer its sender from within the last barrier.
#[sendi::test(ranks = 2, timeout = 20, env = [("SENDI_BTL", "tcp")])]
fn a_finalizing_rank_answers_a_new_peer_of_its_forgotten_receive(world: &Communicator) -> Result<()> {
    if world.rank() == 0 {
        std::mem::forget(world.irecv_into(vec![0u8], 1, 0)?);
        return Ok(());
    }
    std::thread::sleep(20 * BRIEFLY);
    world.send(&1u8, Synchronous(0), 0)
}
