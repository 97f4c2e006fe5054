//! Large data among the ranks of one host, through memory that they all map.
//!
//! A message is copied in and out of the transport before it can be reduced or passed on. Here each rank
//! copies its data once, to a stage of its own, and the others work on it where it lies. Empty messages say
//! when, so waiting and ordering remain the port's business. A stage has two halves, which rounds use in turn.

use std::ops::Range;

use bytemuck::{Pod, Zeroable};
use smallvec::SmallVec;

use crate::reduce::Operands;
use crate::scratch::Scratch;
use crate::team::Team;
use crate::tuning::{FOLD, STAGE_BYTES, STAGED};
use crate::{Data, Op, Operator, Port, Scalar, View, allreduce};

/// Names a stage to the other ranks. It is never all zeros.
pub type Ticket = [u64; 2];

const HALF: usize = STAGE_BYTES / 2;

/// Whether a reduction of `len` bytes should try a window. It then folds from the left even if there is
/// none, so that its bits do not depend on that.
#[inline]
pub fn suits<P: Port>(team: &Team<'_, P>, len: usize, op: &Op) -> bool {
    len >= STAGED && team.members.on_one_host && team.size() > 1 && slot(team.size(), op) > 0
}

/// Equal shares of whole elements.
pub fn even_shares(ranks: usize, data: &Operands) -> impl Fn(usize) -> Range<usize> + use<> {
    let (len, line) = (data.len(), data.op.round(64));
    let share = len.div_ceil(ranks * line) * line;
    move |place| len.min(place * share)..len.min((place + 1) * share)
}

/// The bytes that a round has for each of `ranks` shares: whole elements and, if it can, whole cache lines.
fn slot(ranks: usize, op: &Op) -> usize {
    let most = HALF / ranks;
    most - most % if most >= 64 * op.unit() { 64 * op.unit() } else { op.unit() }
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Offer {
    ticket: Ticket,
    len: u64,
}

/// Every member's stage.
struct Window(SmallVec<[Data; 8]>);

impl Window {
    /// Lets `fill` write the first half of this rank's stage, and returns once every member has done so.
    /// They all get `None` if one lacks a stage, cannot map another's, or has another `len` for the data.
    async fn open<P: Port>(team: &mut Team<'_, P>, len: usize, fill: impl FnOnce(View)) -> Option<Self> {
        let (me, (own, ticket)) = (team.me(), team.stage().unzip());
        if let Some(own) = &own {
            fill(own.view().chunk(0, HALF));
        }

        let offers = Scratch::new(team.size() * size_of::<Offer>());
        let offer = |place| offers.view().chunk(place, size_of::<Offer>());
        (0..team.size()).for_each(|place| offer(place).store(Offer::zeroed()));
        offer(me).store(Offer { ticket: ticket.unwrap_or_default(), len: len as u64 });
        merge(team, offers.view()).await;

        let stages: Option<_> = (0..team.size())
            .map(|place| {
                let theirs = Some(offer(place).load::<Offer>()).filter(|theirs| theirs.len == len as u64)?;
                if place == me { own.clone() } else { team.visit(place, theirs.ticket) }
            })
            .collect();
        let failed = offers.view().chunk(0, size_of::<u64>());
        failed.store(u64::from(stages.is_none()));
        merge(team, failed).await;
        stages.filter(|_| failed.load::<u64>() == 0).map(Self)
    }

    fn half(&self, place: usize, round: usize) -> View<'_> {
        self.0[place].view().chunk(round % 2, HALF)
    }
}

/// Leaves in `bits` those that any member has set.
async fn merge<P: Port>(team: &mut Team<'_, P>, bits: View<'_>) {
    let op = Op::predefined(Operator::BitOr, Scalar::U64).expect("defined for integers");
    allreduce::short(team, Operands { from: bits, into: bits, op: &op }).await;
}

async fn barrier<P: Port>(team: &mut Team<'_, P>) {
    merge(team, View::EMPTY).await;
}

/// Who gets the result of a reduction.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Takers {
    All,
    Root(usize),
    /// Each member gets its own share.
    Owners,
}

/// Each member folds the bytes `share(place)` of all members from the left, as `combine_all` does.
/// Returns `false`, having changed nothing, if there is no window.
pub async fn reduce<P: Port>(
    team: &mut Team<'_, P>,
    data: Operands<'_>,
    share: impl Fn(usize) -> Range<usize>,
    takers: Takers,
) -> bool {
    let (size, me, slot) = (team.size(), team.me(), slot(team.size(), data.op));
    let others = || (me + 1..size).chain(0..me);
    let input = |place, round| data.from.slice(share(place)).chunk(round, slot);
    let output = |place, round| match takers {
        Takers::Owners => data.into.chunk(round, slot),
        Takers::Root(root) if root != me => View::EMPTY,
        _ => data.into.slice(share(place)).chunk(round, slot),
    };
    let fill =
        |half: View, round| others().for_each(|place| half.chunk(place, slot).copy_from(input(place, round)));
    // A total replaces its first foreign operand, whose cache lines have to be fetched anyway.
    let keeper = |place| usize::from(place == 0);

    let Some(window) = Window::open(team, data.len(), |half| fill(half, 0)).await else { return false };
    let longest = (0..size).map(|place| share(place).len()).fold(0, usize::max);
    for round in 0..longest.div_ceil(slot) {
        if round > 0 {
            fill(window.half(me, round), round);
            barrier(team).await;
        }
        let (mine, result, len) = (input(me, round), output(me, round), data.op.round(FOLD));
        for block in 0..mine.len().div_ceil(len) {
            let staged = |place| window.half(place, round).chunk(me, slot).slice(0..mine.len());
            let operand = |place| if place == me { mine } else { staged(place) }.chunk(block, len);
            let result = result.chunk(block, len);
            let total = if takers == Takers::Owners { result } else { operand(keeper(me)) };
            (1..size).for_each(|place| {
                data.op.apply(if place == 1 { operand(0) } else { total }, operand(place), total)
            });
            result.copy_from(total);
        }
        if takers != Takers::Owners {
            barrier(team).await;
            others().for_each(|place| {
                output(place, round).copy_from(window.half(keeper(place), round).chunk(place, slot))
            });
        }
    }
    // Of two members, each has read the last totals from its own stage.
    if size > 2 || takers == Takers::Owners {
        barrier(team).await;
    }
    true
}

/// Copies each member's `part(place)` to all others. Returns `false` if there is no window.
pub async fn spread<'v, P: Port>(
    team: &mut Team<'_, P>,
    own: View<'_>,
    part: impl Fn(usize) -> View<'v>,
) -> bool {
    let (size, me) = (team.size(), team.me());
    let len = (0..size).map(|place| part(place).len()).sum();
    let Some(window) = Window::open(team, len, |half| own.read_at(0, half)).await else { return false };
    let longest = (0..size).map(|place| part(place).len()).fold(0, usize::max);
    for round in 0..longest.div_ceil(HALF) {
        own.read_at((round + 1) * HALF, window.half(me, round + 1));
        (me + 1..size)
            .chain(0..me)
            .for_each(|place| part(place).write_at(round * HALF, window.half(place, round)));
        barrier(team).await;
    }
    true
}
