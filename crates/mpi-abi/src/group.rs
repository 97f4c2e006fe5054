//! Groups (MPI 5.0, section 7.3).

use sendi::raw::{self, Likeness};

use crate::argument::{Array, Out};
use crate::constants::*;
use crate::error::{Error, Result, ensure};
use crate::table::{Handle, Object, Ref, object};

pub struct Group(pub raw::Group);

object!(Group, GROUP_NULL, ERR_GROUP, "group");

pub fn predefine() {
    Group::table().predefine(GROUP_EMPTY, Group(raw::Group::EMPTY));
}

impl Group {
    pub fn give(group: raw::Group, out: Out<Handle>) -> Result {
        if group.size() == 0 { out.give(GROUP_EMPTY) } else { Self(group).publish(out) }
    }
}

/// Checks that `rank`, from the argument called `name`, is in `group`.
pub fn rank_in(group: &raw::Group, rank: i32, name: &str) -> Result<usize> {
    let size = group.size();
    ensure!(
        (rank as usize) < size,
        ERR_RANK,
        "{name} is {rank}, but there are {size} ranks, numbered from 0"
    );
    Ok(rank as usize)
}

/// A rank, or `MPI_UNDEFINED`.
pub fn or_undefined(rank: Option<usize>) -> i32 {
    rank.map_or(UNDEFINED, |rank| rank as i32)
}

pub fn likeness(likeness: Likeness) -> i32 {
    match likeness {
        Likeness::Identical => IDENT,
        Likeness::Congruent => CONGRUENT,
        Likeness::Similar => SIMILAR,
        Likeness::Unequal => UNEQUAL,
    }
}

pub fn group_size(group: Ref<Group>, size: Out<i32>) -> Result {
    size.give(group.0.size() as i32)
}

pub fn group_rank(group: Ref<Group>, rank: Out<i32>) -> Result {
    rank.give(or_undefined(group.0.rank()))
}

pub fn group_free(group: Out<Handle>) -> Result {
    Group::free(group, "group")
}

pub fn group_compare(first: Ref<Group>, second: Ref<Group>, result: Out<i32>) -> Result {
    result.give(likeness(first.0.compare(&second.0)))
}

pub fn group_translate_ranks(
    from: Ref<Group>,
    n: usize,
    ranks: Array<i32>,
    to: Ref<Group>,
    translated: Array<i32>,
) -> Result {
    let translate = |&rank| match rank {
        PROC_NULL => Ok(PROC_NULL),
        _ => Ok(or_undefined(from.0.translate(rank_in(&from.0, rank, "an entry of ranks1")?, &to.0)?)),
    };
    translated.write(n, ranks.read(n)?.iter().map(translate).collect::<Result<Vec<_>>>()?)
}

pub fn group_union(first: Ref<Group>, second: Ref<Group>, out: Out<Handle>) -> Result {
    Group::give(first.0.union(&second.0), out)
}

pub fn group_intersection(first: Ref<Group>, second: Ref<Group>, out: Out<Handle>) -> Result {
    Group::give(first.0.intersection(&second.0), out)
}

pub fn group_difference(first: Ref<Group>, second: Ref<Group>, out: Out<Handle>) -> Result {
    Group::give(first.0.difference(&second.0), out)
}

fn listed(group: &raw::Group, ranks: impl Iterator<Item = i32>) -> Result<raw::Group> {
    // One more than the group has is enough to find a repeat.
    let ranks = ranks.take(group.size() + 1).map(|rank| rank_in(group, rank, "a listed rank"));
    group
        .include(ranks.collect::<Result<Vec<_>>>()?)
        .map_err(|repeat| Error::new(ERR_RANK, repeat.to_string()))
}

fn in_ranges(group: &raw::Group, ranges: &[[i32; 3]]) -> Result<raw::Group> {
    for &[first, last, stride] in ranges {
        let leads_there = stride != 0 && (first == last || (first < last) == (stride > 0));
        ensure!(leads_there, ERR_ARG, "a stride of {stride} does not lead from {first} to {last}");
    }
    let ranks = ranges.iter().map(|range| range.map(i64::from)).flat_map(|[first, last, stride]| {
        (0..=(last - first) / stride).map(move |step| (first + step * stride) as i32)
    });
    listed(group, ranks)
}

pub fn group_incl(group: Ref<Group>, n: usize, ranks: Array<i32>, out: Out<Handle>) -> Result {
    Group::give(listed(&group.0, ranks.read(n)?.iter().copied())?, out)
}

pub fn group_excl(group: Ref<Group>, n: usize, ranks: Array<i32>, out: Out<Handle>) -> Result {
    Group::give(group.0.difference(&listed(&group.0, ranks.read(n)?.iter().copied())?), out)
}

pub fn group_range_incl(group: Ref<Group>, n: usize, ranges: Array<[i32; 3]>, out: Out<Handle>) -> Result {
    Group::give(in_ranges(&group.0, ranges.read(n)?)?, out)
}

pub fn group_range_excl(group: Ref<Group>, n: usize, ranges: Array<[i32; 3]>, out: Out<Handle>) -> Result {
    Group::give(group.0.difference(&in_ranges(&group.0, ranges.read(n)?)?), out)
}
