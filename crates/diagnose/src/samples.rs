//! Snapshots for tests. Context 0 is the world, 1 its collectives, and 6 another communicator.

use crate::{Context, Direction, Operation, Picture, Rank, Snapshot, Stage, Wait};

pub fn receive(peer: Rank, tag: i32) -> Operation {
    Operation { direction: Direction::Receive, peer: Some(peer), tag: Some(tag), context: 0, len: None }
}

pub fn finalized() -> Snapshot {
    let context =
        |communicator: &str, is_collective| Context { communicator: communicator.into(), is_collective };
    let contexts = [(0, context("world", false)), (1, context("world", true)), (6, context("rows", false))];
    Snapshot {
        pid: 9,
        stage: Stage::Finalized,
        stalled: true,
        contexts: contexts.into(),
        ..Snapshot::default()
    }
}

pub fn blocked(call: &str, awaited: Operation) -> Snapshot {
    let location = Some("a.rs:3".into());
    let waits = vec![Wait { call: call.into(), location, has_timeout: false, awaited: Some(awaited) }];
    Snapshot { stage: Stage::Running, waits, pending: [awaited].into_iter().collect(), ..finalized() }
}

pub fn words(ranks: impl IntoIterator<Item = Snapshot>, of: impl Fn(&Picture) -> String) -> String {
    of(&Picture { ranks: &ranks.into_iter().map(Some).collect::<Vec<_>>(), host_of: &|_| "here".into() })
}
