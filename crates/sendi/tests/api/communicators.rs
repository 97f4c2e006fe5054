use std::assert_matches;

use sendi::raw::Comm;
use sendi::raw::runtime::{self, Call};
use sendi::{Any, Communicator, Error, Likeness, Request, Result};

fn world_ranks(comm: &Communicator) -> Vec<u32> {
    comm.group().world_ranks().collect()
}

/// Each rank sends its world rank to every peer, and checks who the senders say they are.
fn greet_every_peer(comm: &Communicator) -> Result<()> {
    let peers = comm.raw().peers();
    let me = comm.group().world_rank(comm.rank())?;
    (0..peers.size()).try_for_each(|peer| comm.send(&me, peer, 0))?;
    for _ in 0..peers.size() {
        let (greeting, status) = comm.recv::<u32>(Any, Any)?;
        assert_eq!(greeting, [peers.world_rank(status.source)?]);
    }
    Ok(())
}

/// Gives each rank a different lowest free context.
fn stagger_contexts(world: &Communicator) -> Result<Vec<Comm>> {
    (0..world.rank()).map(|_| Comm::alone()?.duplicate(Call::here("duplicate"))).collect()
}

fn context(comm: &Communicator) -> Result<u32> {
    Ok(comm.raw().from(None, None)?.context())
}

#[sendi::test(ranks = 5)]
fn splits_and_subsets_have_the_right_members(world: &Communicator) -> Result<()> {
    let _held = stagger_contexts(world)?;
    let half = world.split(world.rank() % 2, -(world.rank() as i64))?;
    assert_eq!(world_ranks(&half), [&[4, 2, 0][..], &[3, 1]][world.rank() % 2]);
    greet_every_peer(&half)?;

    let group = world.group().include([3, 0, 1])?;
    let created = world.raw().create(Call::here("create"), &group)?.map(Communicator::from);
    assert_eq!(created.is_some(), group.rank().is_some());
    if let Some(created) = created {
        let subset = world.subset(&group, i32::MAX)?.unwrap();
        assert_eq!((world_ranks(&subset), subset.compare(&created)), (vec![3, 0, 1], Likeness::Congruent));
        greet_every_peer(&subset)?;
    }
    assert_matches!(half.subset(world.group(), 0), Err(Error::Group(_)));

    let others = [world.clone(), world.split_by_host()?, world.split(0, -(world.rank() as i64))?, half];
    let likeness = [Likeness::Identical, Likeness::Congruent, Likeness::Similar, Likeness::Unequal];
    assert_eq!(others.map(|other| world.compare(&other)), likeness);
    Ok(())
}

#[sendi::test(ranks = 2)]
fn a_duplicate_is_a_separate_message_space(world: &Communicator) -> Result<()> {
    let wildcard = world.irecv::<u8>(Any, Any)?;
    let started = [world.raw().start_duplicate()?, world.raw().start_duplicate()?].map(runtime::spawn);
    let last = world.duplicate()?;
    for mut task in started.into_iter().rev() {
        greet_every_peer(&runtime::wait_until(Call::here("wait"), |_| task.take())??.into())?;
    }
    greet_every_peer(&last)?;
    assert!(!wildcard.test()?);
    Ok(())
}

#[sendi::test(ranks = 5)]
fn intercommunicators_connect_split_and_merge(world: &Communicator) -> Result<()> {
    let call = Call::here("test");
    let _held = stagger_contexts(world)?;
    let odd = world.rank() % 2 == 1;
    let half = world.split(odd.into(), 0)?;
    let inter = half.raw().connect(call, 1, Some((world.raw(), if odd { 2 } else { 3 })), 7)?;
    assert_eq!((inter.size(), inter.peers().size()), if odd { (2, 3) } else { (3, 2) });
    greet_every_peer(&inter.clone().into())?;
    greet_every_peer(&inter.duplicate(call)?.into())?;

    let pair = inter.split(call, Some(inter.rank() as u64), 0)?;
    assert_eq!(pair.is_none(), world.rank() == 4, "it has no partner");
    pair.map_or(Ok(()), |pair| greet_every_peer(&pair.into()))?;

    let merged = inter.merge(call, !odd)?.into();
    assert_eq!(world_ranks(&merged), [1, 3, 0, 2, 4]);
    greet_every_peer(&merged)?;
    greet_every_peer(&inter.merge(call, true)?.into())
}

/// Makes and frees communicators for longer than a round of farewells takes, and gives their contexts.
fn churn(parent: &Communicator) -> Result<Vec<u32>> {
    let fresh_context = |_| {
        let comm = parent.duplicate()?;
        assert_eq!(comm.try_probe(Any, Any)?, None, "no message is inherited");
        context(&comm)
    };
    (0..600).map(fresh_context).collect()
}

#[sendi::test(ranks = 2)]
fn a_context_is_not_reused_while_a_receive_is_posted(world: &Communicator) -> Result<()> {
    let from = world.duplicate()?.raw().from(None, Some(1))?;
    let posted = runtime::with(|pml| pml.recv(from, runtime::Buffer::empty()))?;
    assert!(!churn(world)?.contains(&from.context()));
    assert!(runtime::with(|pml| pml.cancel(posted) && pml.take(posted).is_some())?);
    assert_eq!(context(&world.duplicate()?)?, from.context());
    Ok(())
}

#[sendi::test(ranks = 2)]
fn a_late_message_to_a_freed_communicator_reaches_no_other(world: &Communicator) -> Result<()> {
    let first = world.duplicate()?;
    let lowest = context(&first)?;
    let kept = (world.rank() == 0).then_some(first);
    assert!(!churn(world)?.contains(&lowest), "rank 0 can still send there");
    if let Some(first) = kept {
        first.send(&1u8, 1, 0)?;
    }
    assert!(churn(world)?.contains(&lowest));
    Ok(())
}

#[sendi::test(ranks = 3)]
fn the_contexts_of_intercommunicators_are_reused(world: &Communicator) -> Result<()> {
    let side = world.split(world.rank().min(1), 0)?;
    let other_leader = usize::from(world.rank() == 0);
    let connect = |_| side.raw().connect(Call::here("connect"), 0, Some((world.raw(), other_leader)), 0);
    let contexts = (0..300).map(|round| context(&connect(round)?.into())).collect::<Result<Vec<_>>>()?;
    assert!(!contexts.is_sorted());
    Ok(())
}
