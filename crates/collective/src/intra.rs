//! Operations within one group.

use crate::data::Packed;
use crate::reduce::{Operands, Shares};
use crate::team::{Batch, Link};
use crate::{Collective, Data, Op, Port, Root, Topology, View};
use crate::{allreduce, alltoall, broadcast, gather, reduce, scan};

#[inline]
pub async fn run<P: Port>(collective: &Collective, topology: &Topology, link: &mut Link<'_, P>) {
    let (me, everyone) = (topology.rank(), topology.everyone());
    match collective {
        Collective::Barrier => allreduce::by_host(link, topology, Operands::NOTHING).await,
        Collective::Broadcast { data, root } => {
            broadcast::by_host(link, topology, data.view(), rank(root)).await
        }
        Collective::Gather { from, into, root } => {
            let from = from.as_ref().map_or_else(|| into.part(me), Data::view);
            gather::gather(&mut link.team(everyone), from, into, rank(root)).await;
        }
        Collective::Scatter { from, into, root } => {
            let into = into.as_ref().map_or_else(|| from.part(me), Data::view);
            gather::scatter(&mut link.team(everyone), from, into, rank(root)).await;
        }
        Collective::Allgather { from, into } => {
            let from = from.as_ref().map_or_else(|| into.part(me), Data::view);
            gather::allgather(link, topology, from, into).await;
        }
        Collective::Alltoall { from, into } => {
            alltoall::alltoall(&mut link.team(everyone), from.as_ref(), into).await
        }
        Collective::Exchange { to, from } => {
            let (mut team, mut batch) = (link.team(everyone), Batch::<P>::new());
            from.iter().for_each(|(rank, data)| team.start_recv(&mut batch, *rank, data.view()));
            to.iter().for_each(|(rank, data)| team.start_send(&mut batch, *rank, data.view()));
            team.finish(&mut batch).await;
        }
        Collective::Reduce { from, into, op, root } => {
            let staged = Staged::new(from, (me == rank(root)).then_some(into), op);
            reduce::by_host(link, topology, staged.operands(), rank(root)).await;
            staged.finish();
        }
        Collective::Allreduce { from, into, op } => {
            let staged = Staged::new(from, Some(into), op);
            allreduce::by_host(link, topology, staged.operands()).await;
            staged.finish();
        }
        Collective::ReduceScatter { from, into, shares, op } => {
            let (staged, shares) =
                (Staged::new(from, Some(into), op), Shares::new(shares.as_deref(), into.len()));
            reduce::reduce_scatter(link, topology, staged.operands(), &shares).await;
            staged.finish();
        }
        Collective::Scan { from, into, op } | Collective::Exscan { from, into, op } => {
            let inclusive = matches!(collective, Collective::Scan { .. });
            let staged = Staged::new(from, (inclusive || me > 0).then_some(into), op);
            scan::scan(&mut link.team(everyone), staged.operands(), inclusive).await;
            staged.finish();
        }
    }
}

#[inline]
fn rank(root: &Root) -> usize {
    match root {
        Root::Rank(rank) => *rank,
        Root::Here | Root::Neighbour => unreachable!("`check` allows these only between two groups"),
    }
}

impl Operands<'static> {
    /// What a barrier reduces.
    pub const NOTHING: Self = Self { from: View::EMPTY, into: View::EMPTY, op: &Op::NOTHING };
}

/// The operands of a reduction as adjacent bytes.
struct Staged<'a> {
    from: Packed<'a>,
    into: Packed<'a>,
    op: &'a Op,
}

impl<'a> Staged<'a> {
    #[inline(always)]
    fn new(from: &'a Data, into: Option<&'a Data>, op: &'a Op) -> Self {
        let into = Packed::for_writing(into.map_or(View::EMPTY, Data::view));
        Self { from: Packed::for_reading(from.view()), into, op }
    }

    #[inline(always)]
    fn operands(&self) -> Operands<'_> {
        Operands { from: self.from.view(), into: self.into.view(), op: self.op }
    }

    #[inline(always)]
    fn finish(&self) {
        self.into.write_back();
    }
}
