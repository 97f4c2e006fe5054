use std::collections::BTreeMap;
use std::time::Duration;

use sendi::{Any, Communicator, Result, Shared, Synchronous};

use crate::{BRIEFLY, LARGE, SIZES, meet, pattern, peer};

#[sendi::test(ranks = 2)]
fn every_size_arrives_whole_and_in_order(world: &Communicator) -> Result<()> {
    for size in SIZES {
        if world.rank() == 0 {
            world.send(&pattern(size, 1), 1, 3)?;
            world.send(&pattern(size, 2), Synchronous(1), 3)?;
        } else {
            let mut roomy = vec![0u8; size + 9];
            let status = world.recv_into(&mut roomy, 0, 3)?;
            assert_eq!((status.source, status.tag, status.bytes), (0, 3, size));
            assert!(roomy == [pattern(size, 1), vec![0; 9]].concat());
            assert!(world.recv::<u8>(Any, Any)?.0 == pattern(size, 2));
        }
    }
    Ok(())
}

#[sendi::test(ranks = 3)]
fn a_ring_of_large_sendrecvs_does_not_deadlock(world: &Communicator) -> Result<()> {
    let (left, right) = ((world.rank() + 2) % 3, (world.rank() + 1) % 3);
    let mut heard = vec![0u8; LARGE];
    assert_eq!(world.sendrecv(&pattern(LARGE, world.rank()), right, &mut heard, Any, 0)?.source, left);
    assert!(heard == pattern(LARGE, left));
    Ok(())
}

#[sendi::test(ranks = 2)]
fn try_send_sends_all_or_nothing(world: &Communicator) -> Result<()> {
    assert!(!world.try_send(&pattern(LARGE, 0), peer(world), 0)?);
    while !world.try_send(&[7u32], peer(world), 0)? {}
    assert_eq!(world.recv::<u32>(Any, 0)?.0, [7]);
    meet(world)?;
    assert_eq!(world.try_probe(Any, 0)?, None);
    Ok(())
}

#[sendi::test(ranks = 2)]
fn a_claimed_message_is_hidden_until_it_is_dropped(world: &Communicator) -> Result<()> {
    for size in SIZES {
        if world.rank() == 0 {
            let sends = [1, 2].map(|seed| world.isend(pattern(size, seed), 1, seed as i32));
            sends.into_iter().try_for_each(|send| send?.wait().map(drop))?;
            continue;
        }
        assert_eq!(world.probe(0, Any)?.count::<u8>(), size);
        let first = world.claim(Any, Any)?;
        assert_eq!((first.status().tag, world.probe(0, Any)?.tag), (1, 2));
        drop(first);
        assert!(world.try_claim(0, Any)?.unwrap().recv::<u8>()?.0 == pattern(size, 1));
        let mut second = vec![0u8; size];
        world.claim(0, Any)?.recv_into(&mut second)?;
        assert!(second == pattern(size, 2));
    }
    Ok(())
}

#[sendi::test(ranks = 2)]
fn time_outs_that_race_with_messages_lose_none(world: &Communicator) -> Result<()> {
    assert!(world.recv_timeout::<u8>(Any, 0, BRIEFLY)?.is_none());
    meet(world)?;
    for (index, size) in SIZES.into_iter().cycle().take(40).enumerate() {
        if world.rank() == 0 {
            world.send(&pattern(size, index), Synchronous(1), 0)?;
            continue;
        }
        let mut waits = (0..).map(|step| world.recv_timeout::<u8>(0, 0, Duration::from_micros(step)));
        assert!(waits.find_map(Result::transpose).unwrap()?.0 == pattern(size, index));
    }
    world.send(&1u8, peer(world), 1)?;
    assert!(world.recv_timeout::<u8>(Any, 1, Duration::MAX)?.is_some());
    Ok(())
}

#[sendi::test(ranks = 2)]
fn values_of_any_length_arrive(world: &Communicator) -> Result<()> {
    for entries in [0, 1, 20_000] {
        let value = BTreeMap::from_iter((0..entries).map(|key| (key, Some(format!("é{key}")))));
        match world.rank() {
            0 => world.send_value(&value, 1, 0)?,
            _ => assert!(world.recv_value::<BTreeMap<i32, Option<String>>>(0, 0)?.0 == value),
        }
    }
    Ok(())
}

#[sendi::test(ranks = 2)]
fn shared_buffers_start_as_zeros_and_carry_messages(world: &Communicator) -> Result<()> {
    for size in SIZES {
        let [mut sent, mut heard] = [Shared::<u8>::zeroed(size)?, Shared::zeroed(size)?];
        assert!(*sent == vec![0; size] && *heard == *sent, "an earlier buffer shows through");
        sent.copy_from_slice(&pattern(size, world.rank()));
        world.sendrecv(&sent, peer(world), &mut heard, peer(world), 0)?;
        assert!(*heard == pattern(size, peer(world)));
    }
    Ok(())
}
