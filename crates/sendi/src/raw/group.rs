//! Ordered sets of the job's ranks.

use std::sync::Arc;

use rustc_hash::FxHashMap;
use sendi_btl::Rank;

use crate::{Error, Result};

/// An ordered set of processes (MPI 5.0, section 7.3), from which a communicator can be made.
///
/// Evenly spaced ranks take no memory, however many they are.
///
/// ```
/// # let world = sendi::init()?;
/// let everyone = world.group();
/// let first = everyone.include([0])?;
/// assert_eq!(everyone.difference(&first).size(), world.size() - 1);
/// # world.finalize()?; Ok::<(), sendi::Error>(())
/// ```
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Group {
    len: usize,
    members: Members,
}

/// Each sequence has one form only, so that equal groups compare equal.
#[derive(Debug, Clone, PartialEq, Eq)]
enum Members {
    Spaced { first: Rank, step: i32 },
    Listed(Arc<List>),
}

#[derive(Debug, PartialEq, Eq)]
struct List {
    world_ranks: Vec<Rank>,
    positions: FxHashMap<Rank, u32>,
}

/// How alike two groups or communicators are.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Likeness {
    /// The same communicator, or groups with the same members in the same order.
    Identical,
    /// Different communicators with the same members in the same order.
    Congruent,
    /// The same members in another order.
    Similar,
    /// Different members.
    Unequal,
}

impl Group {
    /// The group with no members.
    pub const EMPTY: Self = Self::consecutive(0, 0);

    pub(crate) const fn consecutive(first: Rank, len: usize) -> Self {
        Self { len, members: Members::Spaced { first, step: 1 } }
    }

    /// The group of these distinct ranks of the job.
    pub(crate) fn of(world_ranks: impl IntoIterator<Item = Rank>) -> Self {
        let world_ranks: Vec<Rank> = world_ranks.into_iter().collect();
        let len = world_ranks.len();
        let gap = |pair: &[Rank]| pair[1].wrapping_sub(pair[0]) as i32;
        let step = world_ranks.get(..2).map_or(1, gap);
        let members = if world_ranks.windows(2).all(|pair| gap(pair) == step) {
            Members::Spaced { first: world_ranks.first().copied().unwrap_or(0), step }
        } else {
            let positions = world_ranks.iter().copied().zip(0..).collect();
            Members::Listed(Arc::new(List { world_ranks, positions }))
        };
        Self { len, members }
    }

    /// The number of members.
    #[inline]
    pub fn size(&self) -> usize {
        self.len
    }

    /// This process's rank in the group, if it is a member.
    pub fn rank(&self) -> Option<usize> {
        self.rank_of(sendi_runtime::job()?.rank)
    }

    /// The rank in `other` of the process that is `rank` here, if it is a member there.
    pub fn translate(&self, rank: usize, other: &Self) -> Result<Option<usize>> {
        Ok(other.rank_of(self.world_rank(rank)?))
    }

    /// The members with these ranks, in the order given.
    pub fn include(&self, ranks: impl IntoIterator<Item = usize>) -> Result<Self> {
        let mut seen = vec![false; self.len];
        let chosen = ranks.into_iter().map(|rank| {
            let world_rank = self.world_rank(rank)?;
            match std::mem::replace(&mut seen[rank], true) {
                false => Ok(world_rank),
                true => Err(Error::Group(format!("rank {rank} is listed twice: list each rank once"))),
            }
        });
        Ok(Self::of(chosen.collect::<Result<Vec<_>>>()?))
    }

    /// All members but those with these ranks.
    pub fn exclude(&self, ranks: impl IntoIterator<Item = usize>) -> Result<Self> {
        Ok(self.difference(&self.include(ranks)?))
    }

    /// The members of this group, then those of `other` that are not among them.
    pub fn union(&self, other: &Self) -> Self {
        Self::of(self.world_ranks().chain(other.difference(self).world_ranks()))
    }

    /// The members that are also in `other`, in this group's order.
    pub fn intersection(&self, other: &Self) -> Self {
        Self::of(self.world_ranks().filter(|&member| other.rank_of(member).is_some()))
    }

    /// The members that are not in `other`.
    pub fn difference(&self, other: &Self) -> Self {
        Self::of(self.world_ranks().filter(|&member| other.rank_of(member).is_none()))
    }

    /// Whether the members and their order are the same.
    pub fn compare(&self, other: &Self) -> Likeness {
        if self == other {
            Likeness::Identical
        } else if self.len == other.len && self.is_within(other) {
            Likeness::Similar
        } else {
            Likeness::Unequal
        }
    }

    pub(crate) fn is_within(&self, other: &Self) -> bool {
        self.world_ranks().all(|member| other.rank_of(member).is_some())
    }

    #[doc(hidden)]
    #[inline]
    pub fn world_rank(&self, rank: usize) -> Result<Rank> {
        if rank >= self.len {
            std::hint::cold_path();
            return Err(Error::Rank { rank, size: self.len });
        }
        Ok(self.member(rank))
    }

    /// The world rank of a `rank` that is known to be in range.
    #[inline]
    pub(crate) fn member(&self, rank: usize) -> Rank {
        debug_assert!(rank < self.len);
        match &self.members {
            Members::Spaced { first, step } => first.wrapping_add_signed(step.wrapping_mul(rank as i32)),
            Members::Listed(list) => list.world_ranks[rank],
        }
    }

    #[doc(hidden)]
    pub fn world_ranks(&self) -> impl ExactSizeIterator<Item = Rank> {
        (0..self.len).map(|rank| self.member(rank))
    }

    #[doc(hidden)]
    #[inline]
    pub fn rank_of(&self, world_rank: Rank) -> Option<usize> {
        match self.members {
            Members::Spaced { first, step: 1 } => Some(world_rank.wrapping_sub(first) as usize),
            _ => self.scattered_rank_of(world_rank),
        }
        .filter(|&rank| rank < self.len)
    }

    fn scattered_rank_of(&self, world_rank: Rank) -> Option<usize> {
        match &self.members {
            &Members::Spaced { first, step } => {
                let (distance, step) = (i64::from(world_rank) - i64::from(first), i64::from(step));
                usize::try_from(distance / step).ok().filter(|_| distance % step == 0)
            }
            Members::Listed(list) => list.positions.get(&world_rank).map(|&rank| rank as usize),
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn distinct_ranks() -> impl Strategy<Value = Vec<Rank>> {
        proptest::sample::subsequence(Vec::from_iter(0..7), 0..=7).prop_shuffle()
    }

    proptest! {
        #[test]
        fn set_operations_agree_with_lists(a in distinct_ranks(), b in distinct_ranks()) {
            let (left, right) = (Group::of(a.clone()), Group::of(b.clone()));
            let members = |group: Group| Vec::from_iter(group.world_ranks());
            let (shared, own): (Vec<Rank>, Vec<Rank>) = a.iter().partition(|rank| b.contains(rank));
            for rank in 0..9 {
                prop_assert_eq!(left.rank_of(rank), a.iter().position(|&member| member == rank));
            }
            prop_assert_eq!(members(right.union(&left)), [&b[..], &own].concat());
            prop_assert_eq!(members(left.intersection(&right)), shared);
            prop_assert_eq!(left.compare(&right) == Likeness::Identical, a == b);
            prop_assert_eq!(left.compare(&right) != Likeness::Unequal, a.len() == b.len() && own.is_empty());
            prop_assert_eq!(members(left.difference(&right)), own);
        }
    }

    #[test]
    fn evenly_spaced_ranks_keep_no_list() {
        let odd = Group::consecutive(0, 100_000).include((0..100_000).rev().step_by(2)).unwrap();
        assert_eq!(odd.members, Members::Spaced { first: 99_999, step: -2 });
        assert_eq!((odd.rank_of(1), odd.rank_of(2)), (Some(49_999), None));
    }

    #[test]
    fn a_bad_list_is_refused() {
        let group = Group::consecutive(0, 4);
        assert!(matches!(group.include([1, 1]), Err(Error::Group(_))));
        assert!(matches!(group.exclude(0..), Err(Error::Rank { rank: 4, size: 4 })));
    }
}
