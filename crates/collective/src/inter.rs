//! Operations between two groups (MPI 5.0, section 6.2.2). The first rank of a group speaks for it.

use crate::data::Packed;
use crate::reduce::{Operands, Shares};
use crate::scratch::Scratch;
use crate::team::{Batch, Link};
use crate::{Collective, Data, Op, Port, Root, Topology, View, broadcast, reduce};

pub async fn run<P: Port>(collective: &Collective, topology: &Topology, link: &mut Link<'_, P>) {
    use Collective::*;
    let (speaks, others) = (topology.rank() == 0, topology.other_group());
    let mut team = link.team(others);
    let mut batch = Batch::<P>::new();
    match collective {
        Barrier => allreduce(link, topology, View::EMPTY, View::EMPTY, Operands::NOTHING.op).await,
        Allreduce { from, into, op } => allreduce(link, topology, from.view(), into.view(), op).await,
        ReduceScatter { from, into, shares, op } => {
            let theirs = Scratch::new(if speaks { from.len() } else { 0 });
            swap_totals(link, topology, from.view(), theirs.view(), op).await;
            let shares = Shares::new(shares.as_deref(), into.len());
            shares.scatter(&mut link.team(topology.everyone()), theirs.view(), into.view()).await;
        }
        Broadcast { data, root: Root::Here } => team.send(0, data.view()).await,
        Broadcast { data, root: Root::Rank(root) } => {
            if speaks {
                team.recv(*root, data.view()).await;
            }
            broadcast::by_host(link, topology, data.view(), 0).await;
        }
        Reduce { into, root: Root::Here, .. } => team.recv(0, into.view()).await,
        Reduce { from, op, root: Root::Rank(root), .. } => {
            let total = total(link, topology, from.view(), op).await;
            if speaks {
                link.team(others).send(*root, total.view()).await;
            }
        }
        Gather { from, root: Root::Rank(root), .. } => team.send(*root, given(from)).await,
        Scatter { into, root: Root::Rank(root), .. } => team.recv(*root, given(into)).await,
        Gather { into, root: Root::Here, .. } => {
            (0..others.size).for_each(|rank| team.start_recv(&mut batch, rank, into.part(rank)));
        }
        Scatter { from, root: Root::Here, .. } => {
            (0..others.size).for_each(|rank| team.start_send(&mut batch, rank, from.part(rank)));
        }
        Allgather { from, into } => (0..others.size).for_each(|rank| {
            team.start_recv(&mut batch, rank, into.part(rank));
            team.start_send(&mut batch, rank, given(from));
        }),
        Alltoall { from: Some(from), into } => (0..others.size).for_each(|rank| {
            team.start_recv(&mut batch, rank, into.part(rank));
            team.start_send(&mut batch, rank, from.part(rank));
        }),
        Broadcast { root: Root::Neighbour, .. }
        | Reduce { root: Root::Neighbour, .. }
        | Gather { root: Root::Neighbour, .. }
        | Scatter { root: Root::Neighbour, .. } => {}
        Alltoall { from: None, .. } | Scan { .. } | Exscan { .. } | Exchange { .. } => {
            unreachable!("`check` refuses these")
        }
    }
    link.team(others).finish(&mut batch).await;
}

fn given(data: &Option<Data>) -> View<'_> {
    data.as_ref().expect("`check` refuses to work in place").view()
}

/// This group's reduction, at its first rank.
async fn total<P: Port>(link: &mut Link<'_, P>, topology: &Topology, from: View<'_>, op: &Op) -> Scratch {
    let total = Scratch::new(if topology.rank() == 0 { from.len() } else { 0 });
    let from = Packed::for_reading(from);
    reduce::by_host(link, topology, Operands { from: from.view(), into: total.view(), op }, 0).await;
    total
}

/// Leaves the other group's reduction in the first rank's `into`.
async fn swap_totals<P: Port>(
    link: &mut Link<'_, P>,
    topology: &Topology,
    from: View<'_>,
    into: View<'_>,
    op: &Op,
) {
    let total = total(link, topology, from, op).await;
    if topology.rank() == 0 {
        link.team(topology.other_group()).sendrecv(0, total.view(), 0, into).await;
    }
}

async fn allreduce<P: Port>(
    link: &mut Link<'_, P>,
    topology: &Topology,
    from: View<'_>,
    into: View<'_>,
    op: &Op,
) {
    swap_totals(link, topology, from, into, op).await;
    broadcast::by_host(link, topology, into, 0).await;
}
