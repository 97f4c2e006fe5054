//! Which ranks share a host.

use std::collections::HashMap;

use crate::Op;
use crate::team::Members;

/// A group as one of its ranks sees it.
#[derive(Debug)]
pub struct Topology {
    everyone: Members<'static>,
    remote_size: Option<usize>,
    /// Present when there are several hosts, and one of them has several ranks.
    hosts: Option<Hosts>,
}

/// Hosts are numbered in the order of their lowest ranks.
#[derive(Debug)]
pub struct Hosts {
    of_rank: Vec<u32>,
    /// The lowest rank of each.
    leaders: Vec<u32>,
    /// The ranks on this rank's host, in order.
    neighbours: Vec<u32>,
    /// All ranks, host by host.
    tour: Vec<u32>,
    place_in_tour: usize,
    in_rank_order: bool,
    rank: usize,
}

impl Topology {
    /// `hosts` has a number for each rank of the group, equal for ranks that share a host. An operation
    /// between two groups also needs the size of the other one.
    pub fn new(rank: usize, hosts: impl IntoIterator<Item = u32>, remote_size: Option<usize>) -> Self {
        let mut numbers = HashMap::new();
        let mut leaders = Vec::new();
        let number = |(rank, host)| {
            *numbers.entry(host).or_insert_with(|| {
                leaders.push(rank);
                leaders.len() as u32 - 1
            })
        };
        let of_rank: Vec<_> = (0..).zip(hosts).map(number).collect();
        let (size, on_one_host) = (of_rank.len(), leaders.len() == 1);
        assert!(rank < size, "a rank belongs to its own group");
        let hosts = (!on_one_host && leaders.len() < size).then(|| Hosts::new(rank, of_rank, leaders));
        Self { everyone: Members::range(0..size, rank, on_one_host), remote_size, hosts }
    }

    #[inline]
    pub(crate) fn rank(&self) -> usize {
        self.everyone.me
    }

    #[inline]
    pub(crate) fn size(&self) -> usize {
        self.everyone.size
    }

    #[inline]
    pub(crate) fn remote_size(&self) -> Option<usize> {
        self.remote_size
    }

    /// The hosts, if working within each and then between them saves crossing the network.
    #[inline]
    pub(crate) fn hosts(&self) -> Option<&Hosts> {
        self.hosts.as_ref()
    }

    /// As [`hosts`](Self::hosts), if that also keeps the order of operands that `op` needs.
    #[inline]
    pub(crate) fn hosts_for(&self, op: &Op) -> Option<&Hosts> {
        self.hosts().filter(|hosts| op.is_commutative() || hosts.in_rank_order)
    }

    #[inline]
    pub(crate) fn everyone(&self) -> Members<'_> {
        self.everyone
    }

    /// The other group, in which this rank has no place; the number it gets is its own.
    pub(crate) fn other_group(&self) -> Members<'_> {
        Members::range(self.size()..self.size() + self.remote_size.unwrap_or(0), self.rank(), false)
    }

    /// Everyone, in an order that enters and leaves each host once.
    pub(crate) fn ring(&self) -> Members<'_> {
        self.hosts().map_or(self.everyone(), |hosts| Members::list(&hosts.tour, hosts.place_in_tour, false))
    }
}

/// The two stages of an operation that starts or ends at a root.
pub struct Stages<'a> {
    /// The ranks of this host, and the place among them of the one that speaks for it.
    pub within: (Members<'a>, usize),
    /// For that rank: one rank of each host, and the place of the root among them.
    pub between: Option<(Members<'a>, usize)>,
}

impl Hosts {
    fn new(rank: usize, of_rank: Vec<u32>, leaders: Vec<u32>) -> Self {
        let mut tour: Vec<_> = (0..of_rank.len() as u32).collect();
        let neighbours =
            tour.iter().copied().filter(|&other| of_rank[other as usize] == of_rank[rank]).collect();
        tour.sort_by_key(|&other| of_rank[other as usize]);
        let place_in_tour = tour.iter().take_while(|&&other| other as usize != rank).count();
        Self { in_rank_order: of_rank.is_sorted(), of_rank, leaders, neighbours, tour, place_in_tour, rank }
    }

    /// The root speaks for its host, and the lowest rank for every other.
    pub fn stages(&self, root: usize) -> Stages<'_> {
        let (host, root_host) = (self.of_rank[self.rank] as usize, self.of_rank[root] as usize);
        let place = |rank| self.neighbours.partition_point(|&other| (other as usize) < rank);
        let (me, speaker) = (place(self.rank), if host == root_host { place(root) } else { 0 });
        let speakers = Members::list(&self.leaders, host, false).with_stand_in(root_host, root);
        Stages {
            within: (Members::list(&self.neighbours, me, true), speaker),
            between: (me == speaker).then_some((speakers, root_host)),
        }
    }
}
