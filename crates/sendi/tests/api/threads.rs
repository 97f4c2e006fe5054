use std::thread;

use sendi::{Any, Communicator, Result, Synchronous};

use crate::{BRIEFLY, SIZES, pattern, peer};

/// The waiting thread's message is sent only once the other thread's have all gone through.
#[sendi::test(ranks = 2)]
fn a_waiting_thread_does_not_starve_a_sending_one(world: &Communicator) -> Result<()> {
    thread::scope(|threads| {
        let waiter = threads.spawn(|| world.recv::<u8>(peer(world), 1));
        thread::sleep(BRIEFLY);
        for round in 0..500 {
            let mut heard = -1;
            world.sendrecv(&round, Synchronous(peer(world)), &mut heard, peer(world), 0)?;
            assert_eq!(heard, round);
        }
        world.send(&1u8, peer(world), 1)?;
        assert_eq!(waiter.join().unwrap()?.0, [1]);
        Ok(())
    })
}

fn on_threads<T: Send>(
    inputs: impl IntoIterator<Item = T>,
    work: impl Fn(T) -> Result<()> + Sync,
) -> Result<()> {
    thread::scope(|threads| {
        let running = Vec::from_iter(inputs.into_iter().map(|input| threads.spawn(|| work(input))));
        running.into_iter().try_for_each(|thread| thread.join().unwrap())
    })
}

#[sendi::test(ranks = 2)]
fn threads_share_a_communicator(world: &Communicator) -> Result<()> {
    on_threads(0..4, |tag| {
        for size in SIZES {
            let mut heard = vec![0u8; size];
            world.sendrecv(&pattern(size, tag as usize), peer(world), &mut heard, Any, tag)?;
            assert!(heard == pattern(size, tag as usize));
        }
        Ok(())
    })
}

#[sendi::test(ranks = 2)]
fn threads_make_communicators_at_the_same_time(world: &Communicator) -> Result<()> {
    on_threads(0..4, |tag| {
        for round in 0..20 {
            let own = world.subset(world.group(), tag)?.unwrap().duplicate()?;
            let mut heard = [-1; 2];
            own.sendrecv(&[tag, round], peer(world), &mut heard, Any, 0)?;
            assert_eq!(heard, [tag, round]);
        }
        Ok(())
    })
}
