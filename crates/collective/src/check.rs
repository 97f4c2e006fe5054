//! What one rank can tell about its arguments before it sends anything.

use crate::{Collective, Data, Error, Op, Parts, Root, Topology};

impl Collective {
    /// Checks the arguments of this rank.
    #[inline]
    pub fn check(&self, topology: &Topology) -> Result<(), Error> {
        let between_groups = topology.remote_size().is_some();
        let peers = topology.remote_size().unwrap_or(topology.size());
        let in_place =
            |used: bool, allowed: bool| (!used || allowed && !between_groups).ok_or(Error::InPlace);
        match self {
            Self::Barrier => Ok(()),
            Self::Broadcast { root, .. } => is_root(*root, topology).map(drop),
            Self::Gather { from: own, into: parts, root }
            | Self::Scatter { from: parts, into: own, root } => {
                let at_root = is_root(*root, topology)?;
                in_place(own.is_none() && matches!(root, Root::Rank(_)), at_root)?;
                if at_root { one_each(parts, peers) } else { Ok(()) }
            }
            Self::Allgather { from, into } => {
                in_place(from.is_none(), true)?;
                one_each(into, peers)
            }
            Self::Alltoall { from, into } => {
                in_place(from.is_none(), true)?;
                one_each(into, peers).and(one_each(from.as_ref().unwrap_or(into), peers))
            }
            Self::Reduce { from, into, op, root } => match (is_root(*root, topology)?, root) {
                (true, Root::Rank(_)) => operands(from, into, op),
                (false, Root::Rank(_)) => whole(from.len(), op),
                _ => Ok(()),
            },
            Self::Scan { .. } | Self::Exscan { .. } | Self::Exchange { .. } if between_groups => {
                Err(Error::BetweenGroups)
            }
            Self::Exchange { to, from } => to
                .iter()
                .chain(from)
                .try_for_each(|&(rank, _)| (rank < peers).ok_or(Error::Rank { rank, size: peers })),
            Self::Allreduce { from, into, op } | Self::Scan { from, into, op } => operands(from, into, op),
            Self::Exscan { from, op, .. } if topology.rank() == 0 => whole(from.len(), op),
            Self::Exscan { from, into, op } => operands(from, into, op),
            Self::ReduceScatter { from, into, shares: None, op } => {
                whole(into.len(), op).and(length(from, into.len().saturating_mul(topology.size())))
            }
            Self::ReduceScatter { from, into, shares: Some(shares), op } => {
                let (found, expected) = (shares.len(), topology.size());
                (found == expected).ok_or(Error::PartCount { found, expected })?;
                shares.iter().try_for_each(|&share| whole(share, op))?;
                length(from, shares.iter().fold(0, |sum, share| share.saturating_add(sum)))?;
                length(into, shares[topology.rank()])
            }
        }
    }
}

#[inline]
fn is_root(root: Root, topology: &Topology) -> Result<bool, Error> {
    let size = topology.remote_size().unwrap_or(topology.size());
    match (root, topology.remote_size()) {
        (Root::Rank(rank), remote) if rank < size => Ok(remote.is_none() && rank == topology.rank()),
        (Root::Here | Root::Neighbour, Some(_)) => Ok(root == Root::Here),
        _ => Err(Error::Root { root, size }),
    }
}

#[inline]
fn one_each(parts: &Parts, expected: usize) -> Result<(), Error> {
    let found = parts.count().unwrap_or(expected);
    (found == expected).ok_or(Error::PartCount { found, expected })
}

#[inline]
fn length(data: &Data, expected: usize) -> Result<(), Error> {
    (data.len() == expected).ok_or(Error::Length { found: data.len(), expected })
}

#[inline]
fn whole(len: usize, op: &Op) -> Result<(), Error> {
    len.is_multiple_of(op.unit()).ok_or(Error::Ragged { len, unit: op.unit() })
}

#[inline]
fn operands(from: &Data, into: &Data, op: &Op) -> Result<(), Error> {
    whole(from.len(), op).and(length(into, from.len()))
}
