//! All-to-all.

use crate::scratch::Scratch;
use crate::team::Team;
use crate::tuning::{SEVERAL, SMALL, TINY};
use crate::{Parts, Port, View};

pub async fn alltoall<P: Port>(team: &mut Team<'_, P>, from: Option<&Parts>, into: &Parts) {
    let (size, me) = (team.size(), team.me());
    if size > SEVERAL && into.is_even() && into.part(0).len() <= TINY {
        return bruck(team, from.unwrap_or(into), into).await;
    }
    match from {
        Some(from) => {
            team.keep(from.part(me), into.part(me));
            team.exchange(|to| message(from, to), |source| message(into, source)).await;
        }
        None => in_place(team, into).await,
    }
}

/// Uneven parts are often mostly empty, and both ends know which.
fn message(parts: &Parts, rank: usize) -> Option<View<'_>> {
    Some(parts.part(rank)).filter(|part| parts.is_even() || !part.is_empty())
}

/// Swaps with one partner after another, so that only one part needs a copy.
async fn in_place<P: Port>(team: &mut Team<'_, P>, parts: &Parts) {
    let (size, me) = (team.size(), team.me());
    if parts.is_even() && parts.part(0).len() <= SMALL {
        let len = parts.part(0).len();
        let copy = Scratch::new(size * len);
        (0..size).for_each(|rank| copy.view().chunk(rank, len).copy_from(parts.part(rank)));
        return team.exchange(|to| Some(copy.view().chunk(to, len)), |source| Some(parts.part(source))).await;
    }
    for round in 0..size {
        let partner = (round + size - me) % size;
        if let Some(part) = message(parts, partner).filter(|_| partner != me) {
            team.sendrecv(partner, Scratch::copy_of(part).view(), partner, part).await;
        }
    }
}

/// Bruck's algorithm: a part that has `distance` ranks to go takes one hop for each bit of that number.
async fn bruck<P: Port>(team: &mut Team<'_, P>, from: &Parts, into: &Parts) {
    let (size, me, len) = (team.size(), team.me(), into.part(0).len());
    let (parts, bundles) = (Scratch::new(size * len), Scratch::new(size * len));
    let part = |distance| parts.view().chunk(distance, len);
    (0..size).for_each(|distance| team.keep(from.part((me + distance) % size), part(distance)));
    for bit in 0..(size - 1).bit_width() {
        let hop = 1 << bit;
        let moving = || (hop..size).filter(|distance| distance & hop != 0).enumerate();
        let bundle_len = moving().count() * len;
        let (outgoing, incoming) = (bundles.view().chunk(0, bundle_len), bundles.view().chunk(1, bundle_len));
        moving().for_each(|(index, distance)| outgoing.chunk(index, len).copy_from(part(distance)));
        team.sendrecv((me + hop) % size, outgoing, (me + size - hop) % size, incoming).await;
        moving().for_each(|(index, distance)| part(distance).copy_from(incoming.chunk(index, len)));
    }
    (0..size).for_each(|distance| into.part((me + size - distance) % size).copy_from(part(distance)));
}
