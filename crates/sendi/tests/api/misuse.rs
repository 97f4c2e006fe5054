use std::assert_matches;

use sendi::{Any, Communicator, Error, Result, Shared};

use crate::{SIZES, meet, pattern};

#[sendi::test(ranks = 2)]
fn a_rank_or_tag_out_of_range_is_refused_and_posts_nothing(world: &Communicator) -> Result<()> {
    let me = world.rank();
    let error = world.send(&0u8, 2, 0).unwrap_err();
    assert_eq!(format!("{error:?}"), "rank 2 is out of range: there are 2 ranks, numbered from 0");
    // These would be the wildcards, if they were narrowed or taken as they are.
    assert_matches!(world.recv::<u8>(usize::MAX, 0), Err(Error::Rank { .. }));
    assert_matches!(world.probe(1 << 32, 0), Err(Error::Rank { .. }));
    assert_matches!(world.recv::<u8>(me, -1), Err(Error::Tag(-1)));
    assert_matches!(world.isend(vec![0u8], me, i32::MIN), Err(Error::Tag(_)));
    assert_matches!(world.sendrecv(&0u8, 2, &mut 0u8, me, 0), Err(Error::Rank { .. }));
    assert_matches!(world.sendrecv(&0u8, me, &mut 0u8, 2, 0), Err(Error::Rank { .. }));
    world.send(&5u8, me, 0)?;
    assert_eq!(world.recv::<u8>(Any, Any)?.0, [5]);
    Ok(())
}

type Receive = fn(&Communicator, &mut [u8]) -> Result<()>;

const RECEIVES: [Receive; 4] = [
    |world, buffer| world.recv_into(buffer, 0, 1).map(drop),
    |world, buffer| world.scope(|scope| scope.irecv_into(buffer, 0, 1).map(drop)),
    |world, buffer| world.scope(|scope| scope.irecv_into(buffer, 0, 1)?.wait().map(drop)),
    // The message is always here before this receive.
    |world, buffer| world.claim(0, 1)?.recv_into(buffer).map(drop),
];

#[sendi::test(ranks = 2)]
fn a_long_message_stops_at_the_end_of_its_buffer(world: &Communicator) -> Result<()> {
    for (size, receive) in SIZES[1..].iter().flat_map(|&size| RECEIVES.map(|receive| (size, receive))) {
        for room in [0, size / 2, size - 1] {
            meet(world)?;
            if world.rank() == 0 {
                world.send(&pattern(size, 0), 1, 1)?;
                world.send(&room, 1, 1)?;
                continue;
            }
            let mut memory = vec![0xEE; size + 64];
            let error = receive(world, &mut memory[..room]).unwrap_err();
            assert!(
                matches!(error, Error::Truncated { bytes, capacity, .. } if (bytes, capacity) == (size, room)),
                "{error}"
            );
            assert!(memory == [pattern(room, 0), vec![0xEE; size + 64 - room]].concat());
            assert_eq!(world.recv::<usize>(0, 1)?.0, [room]);
        }
    }
    Ok(())
}

#[sendi::test(ranks = 1)]
fn a_message_of_the_wrong_type_is_an_error(world: &Communicator) -> Result<()> {
    let partial = |result| matches!(result, Err(Error::PartialElement { bytes: 7, element: 4 }));
    (0..7).try_for_each(|_| world.send(&[0xFFu8; 7], 0, 0))?;
    assert!(partial(world.recv::<u32>(0, 0).map(drop)));
    assert!(partial(world.recv_into(&mut [0u32; 2], 0, 0).map(drop)));
    assert!(partial(world.irecv_into(vec![0f32; 2], 0, 0)?.wait().map(drop)));
    let mut words = [0u32; 2];
    assert!(partial(world.scope(|scope| scope.irecv_into(&mut words, 0, 0).map(drop))));
    assert_matches!(world.irecv_into(vec![0u8; 2], 0, 0)?.wait(), Err(Error::Truncated { .. }));
    let error = world.recv_value::<String>(0, 0).unwrap_err().to_string();
    assert!(error.contains("not a `alloc::string::String`"), "{error}");
    let error = world.irecv_value::<u8>(0, 0)?.wait().unwrap_err().to_string();
    assert!(error.contains("6 bytes are left over"), "{error}");
    Ok(())
}

#[test]
fn an_impossible_shared_buffer_is_an_error() {
    assert_matches!(Shared::<u64>::zeroed(usize::MAX), Err(Error::Memory(_)));
}
