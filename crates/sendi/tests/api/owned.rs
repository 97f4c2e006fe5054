use std::assert_matches;
use std::time::Duration;

use sendi::{Any, Communicator, Error, Request, Result, Synchronous};

use crate::{BRIEFLY, LARGE, SIZES, meet, pattern, peer};

async fn ping_pong(world: Communicator, tag: i32) -> Result<()> {
    for size in SIZES {
        let mut ball = pattern(size, tag as usize);
        if world.rank() == 0 {
            ball = world.isend(ball, 1, tag)?.await?;
            assert!(world.irecv::<u8>(1, tag)?.await?.0 == ball);
        } else {
            ball.fill(0);
            // So that the other side has gone to sleep, and must be woken.
            std::thread::sleep(BRIEFLY);
            let (ball, _) = world.irecv_into(ball, Any, tag)?.await?;
            world.isend(ball, Synchronous(0), tag)?.await?;
        }
    }
    Ok(())
}

#[sendi::test(ranks = 2)]
fn requests_are_futures_on_a_bare_executor(world: &Communicator) -> Result<()> {
    pollster::block_on(ping_pong(world.clone(), 0))
}

#[sendi::test(ranks = 2)]
fn requests_are_futures_on_tokio(world: &Communicator) -> Result<()> {
    use tokio::runtime::Builder;
    for tokio in
        [Builder::new_current_thread().build(), Builder::new_multi_thread().worker_threads(2).build()]
    {
        let tokio = tokio.unwrap();
        for task in [0, 1, 2].map(|tag| tokio.spawn(ping_pong(world.clone(), tag))) {
            tokio.block_on(task).unwrap()?;
        }
    }
    Ok(())
}

#[sendi::test(ranks = 2)]
fn tokio_time_outs_lose_no_message(world: &Communicator) -> Result<()> {
    tokio::runtime::Builder::new_current_thread().enable_time().build().unwrap().block_on(async {
        for (index, size) in SIZES.into_iter().cycle().take(40).enumerate() {
            if world.rank() == 0 {
                std::thread::sleep(Duration::from_micros(70 * index as u64));
                world.send(&pattern(size, index), 1, 0)?;
                continue;
            }
            let (message, _) = loop {
                if let Ok(message) = tokio::time::timeout(Duration::ZERO, world.irecv::<u8>(0, 0)?).await {
                    break message?;
                }
            };
            assert!(message == pattern(size, index));
        }
        Ok(())
    })
}

#[sendi::test(ranks = 2)]
fn dropped_receives_put_their_messages_back_in_order(world: &Communicator) -> Result<()> {
    for size in SIZES {
        if world.rank() == 0 {
            meet(world)?;
            (0..5).try_for_each(|tag| world.isend(pattern(size, tag as usize), 1, tag).map(drop))?;
            meet(world)?;
            continue;
        }
        let early = [world.irecv_into(vec![0u8; size + 1], 0, 3)?, world.irecv(Any, 2)?];
        meet(world)?;
        meet(world)?;
        drop((world.irecv::<u8>(0, 1)?, early));
        for tag in 0..5 {
            let (message, status) = world.recv::<u8>(0, Any)?;
            assert_eq!(status.tag, tag);
            assert!(message == pattern(size, tag as usize));
        }
    }
    Ok(())
}

#[sendi::test(ranks = 1)]
fn a_message_put_back_goes_to_a_receive_that_is_waiting(world: &Communicator) -> Result<()> {
    let [first, second] = [world.irecv_into(vec![0u8], 0, 0)?, world.irecv(0, 0)?];
    world.send(&4u8, 0, 0)?;
    assert!(first.wait_timeout(Duration::MAX)? && !second.test()?);
    assert!(first.cancel().is_some());
    assert_eq!(second.wait()?.0, [4]);
    Ok(())
}

#[sendi::test(ranks = 2)]
fn dropped_and_forgotten_requests_are_harmless(world: &Communicator) -> Result<()> {
    std::mem::forget(world.irecv_into(vec![0u8; LARGE], Any, 0)?);
    world.send(&pattern(LARGE, 0), peer(world), 0)?;
    drop(world.isend(pattern(LARGE, 1), peer(world), 1)?);
    std::mem::forget(world.isend(pattern(LARGE, 2), peer(world), 1)?);
    // If the sends' buffers had been freed, these would take their place.
    let others = [vec![0xEEu8; LARGE], vec![0xEE; LARGE]];
    meet(world)?;
    assert!(
        world.recv::<u8>(Any, 1)?.0 == pattern(LARGE, 1) && world.recv::<u8>(Any, 1)?.0 == pattern(LARGE, 2)
    );
    drop(std::hint::black_box(others));
    meet(world)
}

#[sendi::test(ranks = 2)]
fn persistent_requests_start_again_and_guard_their_buffers(world: &Communicator) -> Result<()> {
    for size in [8, LARGE] {
        let mut send = world.send_init(vec![0u8; size], peer(world), 0)?;
        let mut recv = world.recv_init(vec![0u8; size], Any, 0)?;
        assert_eq!(recv.wait()?, None, "nothing has started");
        for round in 0..3 {
            send.buffer()?.copy_from_slice(&pattern(size, round));
            recv.start()?;
            send.start()?;
            assert_matches!((recv.buffer(), send.start()), (Err(Error::Argument(_)), Err(_)));
            sendi::wait_all(&[&send, &recv])?;
            assert_eq!((send.wait()?, recv.wait()?.unwrap().source), (None, peer(world)));
            assert!(*recv.buffer()? == pattern(size, round));
        }
        recv.start()?;
        send.start()?;
        drop((send, recv));
        assert!(world.recv::<u8>(Any, 0)?.0 == pattern(size, 2));
    }
    Ok(())
}

#[sendi::test(ranks = 1, timeout = 20)]
fn a_message_from_another_thread_wakes_whoever_waits_for_it(world: &Communicator) -> Result<()> {
    for size in SIZES {
        for as_future in [false, true] {
            let receiving = world.irecv::<u8>(0, 0)?;
            let waiter =
                std::thread::spawn(
                    move || {
                        if as_future { pollster::block_on(receiving) } else { receiving.wait() }
                    },
                );
            std::thread::sleep(10 * BRIEFLY);
            // This thread makes no further call until the other has the message.
            let sending = world.isend(pattern(size, 0), 0, 0)?;
            assert!(waiter.join().unwrap()?.0 == pattern(size, 0));
            sending.wait()?;
        }
    }
    Ok(())
}
