//! Large data among the ranks of one host, through memory that they all map.
//!
//! A message is copied in and out of the transport before it can be reduced or passed on. Here each rank
//! copies its data once, to a stage of its own, and the others work on it where it lies. Empty messages say
//! when, so waiting and ordering remain the port's business. Rounds use the banks of a stage in turn.

use std::ops::Range;

use bytemuck::Zeroable;
use smallvec::SmallVec;

use crate::reduce::Operands;
use crate::scratch::Scratch;
use crate::team::{Label, Team};
use crate::tuning::{FOLD, STAGE_BYTES, STAGED};
use crate::{Data, Op, Operator, Port, Scalar, View, allreduce};

/// Names a stage to the other ranks. It is never all zeros.
pub type Ticket = [u64; 2];

/// While slow ranks still read one round's results, fast ones fold the next and fill the one after.
const BANKS: usize = 3;
const BANK: usize = STAGE_BYTES / BANKS;

/// Whether a reduction of `len` bytes should try a window. It then folds from the left even if there is
/// none, so that its bits do not depend on that.
#[inline]
pub fn suits<P: Port>(team: &Team<'_, P>, len: usize, op: &Op) -> bool {
    len >= team.size() * STAGED && team.members.on_one_host && team.size() > 1 && slot(team.size(), op) > 0
}

/// Equal shares of whole elements.
pub fn even_shares(ranks: usize, data: &Operands) -> impl Fn(usize) -> Range<usize> + use<> {
    let (len, line) = (data.len(), data.op.round(64));
    let share = len.div_ceil(ranks * line) * line;
    move |place| len.min(place * share)..len.min((place + 1) * share)
}

/// The bytes that a round has for each of `ranks` shares: whole elements and, if it can, whole cache lines.
fn slot(ranks: usize, op: &Op) -> usize {
    let most = BANK / ranks;
    most - most % if most >= 64 * op.unit() { 64 * op.unit() } else { op.unit() }
}

/// Every member's stage, unless this rank could not map them all.
struct Window {
    own: Data,
    stages: Option<SmallVec<Data, 8>>,
}

impl Window {
    /// Lets `fill` write the first bank of this rank's stage, and returns once every member has done so.
    /// They all get `None` if one lacks a stage, or has another `len` for the data.
    async fn open<P: Port>(team: &mut Team<'_, P>, len: usize, fill: impl FnOnce(View)) -> Option<Self> {
        let (size, me, (own, ticket)) = (team.size(), team.me(), team.stage().unzip());
        if let Some(own) = &own {
            fill(own.view().chunk(0, BANK));
        }

        let labels = Scratch::new(size * size_of::<Label>());
        let label = |place| labels.view().chunk(place, size_of::<Label>());
        (0..size).for_each(|place| label(place).store(Label::zeroed()));
        if let Some(ticket) = ticket {
            label(me).store(Label { ticket, len: len as u64 });
        }
        merge(team, labels.view()).await;

        let own = own.filter(|_| (0..size).all(|place| label(place).load::<Label>().len == len as u64))?;
        let stage = |place| {
            if place == me {
                Some(own.clone())
            } else {
                team.visit(place, label(place).load::<Label>().ticket)
            }
        };
        Some(Self { stages: (0..size).map(stage).collect(), own })
    }

    /// Waits for every member, and tells whether they all have the stages mapped.
    async fn meet<P: Port>(&self, team: &mut Team<'_, P>) -> bool {
        let failed = Scratch::new(size_of::<u64>());
        failed.view().store(u64::from(self.stages.is_none()));
        merge(team, failed.view()).await;
        failed.view().load::<u64>() == 0
    }
}

fn bank_of(stage: &Data, round: usize) -> View<'_> {
    stage.view().chunk(round % BANKS, BANK)
}

/// Leaves in `bits` those that any member has set.
async fn merge<P: Port>(team: &mut Team<'_, P>, bits: View<'_>) {
    let op = Op::predefined(Operator::BitOr, Scalar::U64).expect("defined for integers");
    allreduce::short(team, Operands { from: bits, into: bits, op: &op }).await;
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
/// Returns `false`, with `from` unchanged, if there is no window. For `Owners` it must not be in place.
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
        |bank: View, round| others().for_each(|place| bank.chunk(place, slot).copy_from(input(place, round)));
    // A total replaces its first foreign operand, whose cache lines have to be fetched anyway.
    let keeper = |place| usize::from(place == 0);

    let Some(window) = Window::open(team, data.len(), |bank| fill(bank, 0)).await else { return false };
    let longest = (0..size).map(|place| share(place).len()).fold(0, usize::max);
    for round in 0..longest.div_ceil(slot) {
        let staged = |owner: usize, place| {
            window
                .stages
                .as_ref()
                .map_or(View::EMPTY, |stages| bank_of(&stages[owner], round).chunk(place, slot))
        };
        let (mine, len) = (input(me, round), data.op.round(FOLD));
        // The input must survive until it is known that every member can go on.
        let holds_back = round == 0 && data.in_place();
        for block in (0..mine.len().div_ceil(len)).filter(|_| window.stages.is_some()) {
            let operand = |place| {
                if place == me { mine } else { staged(place, me).chunk(0, mine.len()) }.chunk(block, len)
            };
            let result = if holds_back { staged(me, me) } else { output(me, round) }.chunk(block, len);
            let total = if takers == Takers::Owners { result } else { operand(keeper(me)) };
            data.op.apply(operand(0), operand(1), total);
            (2..size).for_each(|place| data.op.apply(total, operand(place), total));
            result.copy_from(total);
        }
        fill(bank_of(&window.own, round + 1), round + 1);
        if !window.meet(team).await {
            return false;
        }
        if holds_back {
            output(me, round).copy_from(staged(me, me));
        }
        if takers != Takers::Owners {
            others().for_each(|place| output(place, round).copy_from(staged(keeper(place), place)));
        }
    }
    // No rank may leave while another still reads its stage. Of two, each finds the other's total in its own.
    takers == Takers::Owners || size == 2 || window.meet(team).await
}

/// Copies each member's `part(place)` to all others. Returns `false` if there is no window.
pub async fn spread<'v, P: Port>(
    team: &mut Team<'_, P>,
    own: View<'_>,
    part: impl Fn(usize) -> View<'v>,
) -> bool {
    let (size, me) = (team.size(), team.me());
    let len = (0..size).map(|place| part(place).len()).sum();
    let Some(window) = Window::open(team, len, |bank| own.read_at(0, bank)).await else { return false };
    let longest = (0..size).map(|place| part(place).len()).fold(0, usize::max);
    for round in 0..longest.div_ceil(BANK) {
        own.read_at((round + 1) * BANK, bank_of(&window.own, round + 1));
        if let Some(stages) = &window.stages {
            for place in (me + 1..size).chain(0..me) {
                part(place).write_at(round * BANK, bank_of(&stages[place], round));
            }
        }
        if !window.meet(team).await {
            return false;
        }
    }
    true
}
