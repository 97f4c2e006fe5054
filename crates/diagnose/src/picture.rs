//! A job's snapshots in words: who waits for whom, and what was left undone.

use crate::{Context, Direction, Doubt, Operation, Rank, Sample, Snapshot, Stage, ranks};

/// The operations of one list that are spelt out for a rank.
const SHOWN: usize = 3;
/// The groups of ranks that are spelt out for a job.
const MOST_GROUPS: usize = 32;

/// The answers to one survey. Every text that it gives is indented lines, each after a line break.
pub struct Picture<'a> {
    /// By rank; `None` where no answer came.
    pub ranks: &'a [Option<Snapshot>],
    /// The name of a rank's host.
    pub host_of: &'a dyn Fn(Rank) -> String,
}

/// How a rank's peers are named.
#[derive(Clone, Copy)]
pub(crate) enum Naming {
    Absolute,
    /// By their distance around the ring of all ranks, under which the ranks of a stencil look alike.
    Relative,
}

impl Picture<'_> {
    /// What each rank is doing, then any cycle and near misses.
    pub fn state(&self) -> String {
        let hints: String = self.hints().iter().map(|hint| format!("\n  {hint}")).collect();
        self.folded(|rank, naming| Some(self.activity(rank, naming))) + &hints
    }

    /// Why blocked ranks might yet go on.
    pub fn doubts(&self) -> String {
        let line = |(ranks, doubt): (Vec<Rank>, Doubt)| {
            let reason = match doubt {
                Doubt::OtherThreads => "a thread outside sendi might yet send",
                Doubt::Debugger => "a debugger is attached",
            };
            format!("\n  not certain: in {}, {reason}", ranks::list(&ranks))
        };
        let doubts = self.answered().filter_map(|(rank, snapshot)| Some((rank, snapshot.doubt?)));
        ranks::fold(doubts).into_iter().map(line).collect()
    }

    /// The messages and requests that ranks left behind as they finalized. Empty if there are none.
    pub fn leftovers(&self) -> String {
        self.folded(|rank, naming| {
            let snapshot = self.ranks[rank as usize].as_ref()?;
            let lines = [
                self.sample("never received:", rank, &snapshot.unreceived, &[], naming),
                self.sample("never completed:", rank, &snapshot.pending, &[], naming),
                self.sample("never waited for:", rank, &snapshot.untaken, &[], naming),
            ];
            lines.iter().any(|it| !it.is_empty()).then(|| format!("left behind{}", lines.concat()))
        })
    }

    pub(crate) fn answered(&self) -> impl Iterator<Item = (Rank, &Snapshot)> {
        (0..).zip(self.ranks).filter_map(|(rank, snapshot)| Some((rank, snapshot.as_ref()?)))
    }

    pub(crate) fn snapshot(&self, rank: Rank) -> Option<&Snapshot> {
        self.ranks.get(rank as usize)?.as_ref()
    }

    /// One entry for all ranks of which `describe` says the same, under either naming.
    fn folded(&self, describe: impl Fn(Rank, Naming) -> Option<String>) -> String {
        let fold = |ranks: Vec<Rank>, naming| {
            ranks::fold(ranks.into_iter().filter_map(|rank| Some((rank, describe(rank, naming)?))))
        };
        let split = |groups: Vec<(Vec<Rank>, String)>, least| {
            let (large, small): (Vec<_>, Vec<_>) = groups.into_iter().partition(|it| it.0.len() >= least);
            (large, small.into_iter().flat_map(|(ranks, _)| ranks).collect())
        };
        let (alike, rest) = split(fold((0..self.ranks.len() as Rank).collect(), Naming::Absolute), 2);
        let (shifted, rest) = split(fold(rest, Naming::Relative), 3);
        let mut groups = [alike, shifted, fold(rest, Naming::Absolute)].concat();
        groups.sort();
        let hidden = groups.split_off(groups.len().min(MOST_GROUPS));
        let mut hidden: Vec<_> = hidden.into_iter().flat_map(|(ranks, _)| ranks).collect();
        hidden.sort();
        groups.extend((!hidden.is_empty()).then(|| (hidden, "not shown".into())));
        groups.iter().map(|(ranks, text)| format!("\n  {}: {text}", self.heading(ranks))).collect()
    }

    fn heading(&self, ranks: &[Rank]) -> String {
        let &[rank] = ranks else { return ranks::list(ranks) };
        let pid = self.snapshot(rank).filter(|it| it.pid != 0).map(|it| format!(", pid {}", it.pid));
        format!("rank {rank} ({}{})", (self.host_of)(rank), pid.unwrap_or_default())
    }

    fn activity(&self, rank: Rank, naming: Naming) -> String {
        let Some(snapshot) = self.snapshot(rank) else {
            return "no answer: initialising, stopped or in a debugger".into();
        };
        let waits = snapshot.waits.iter().map(|wait| {
            let location = wait.location.as_ref().map_or(String::new(), |place| format!(" at {place}"));
            let timeout = if wait.has_timeout { ", with a time-out" } else { "" };
            let awaited = wait.awaited.map(|it| format!(", {}", self.waiting_for(rank, it, naming)));
            format!("in {}{location}{timeout}{}", wait.call, awaited.unwrap_or_default())
        });
        let mut waits: Vec<_> = waits.collect();
        waits.sort();
        waits.dedup();
        let summary = match snapshot.stage {
            Stage::Outside => "not initialised".into(),
            Stage::Finalized => "finalized".into(),
            Stage::Running if waits.is_empty() => "running".into(),
            Stage::Running => waits.join("\n    another thread: "),
        };
        let awaited: Vec<_> = snapshot.waits.iter().filter_map(|wait| wait.awaited).collect();
        summary
            + &self.sample("pending:", rank, &snapshot.pending, &awaited, naming)
            + &self.sample("not received:", rank, &snapshot.unreceived, &[], naming)
    }

    fn sample(&self, label: &str, rank: Rank, sample: &Sample, said: &[Operation], naming: Naming) -> String {
        let (said, unsaid): (Vec<_>, Vec<_>) = sample.listed.iter().partition(|it| said.contains(it));
        let line = |it: &&Operation| format!("\n    {label} {}", self.operation(rank, **it, naming));
        let lines: Vec<_> = unsaid.iter().take(SHOWN).map(line).collect();
        match sample.total.saturating_sub(said.len() + lines.len()) {
            0 => lines.concat(),
            more => format!("{}\n    {label} {more} more", lines.concat()),
        }
    }

    fn waiting_for(&self, rank: Rank, operation: Operation, naming: Naming) -> String {
        match self.context(rank, operation).filter(|context| context.is_collective) {
            Some(context) => format!("a collective on {}", context.communicator),
            None => self.operation(rank, operation, naming),
        }
    }

    fn operation(&self, rank: Rank, operation: Operation, naming: Naming) -> String {
        let peer = operation.peer.map_or("any rank".into(), |peer| self.peer(rank, peer, naming));
        let what = match (operation.direction, operation.len) {
            (Direction::Send, len) => format!("sending {} to {peer}", bytes(len.unwrap_or(0))),
            (Direction::Receive, None) => format!("receiving from {peer}"),
            (Direction::Receive, Some(len)) => format!("{} from {peer}", bytes(len)),
        };
        let communicator = self.communicator(rank, operation);
        match self.context(rank, operation) {
            Some(Context { is_collective: true, .. }) => format!("{what} in a collective on {communicator}"),
            _ => format!("{what} with {} on {communicator}", tag(operation)),
        }
    }

    fn peer(&self, rank: Rank, peer: Rank, naming: Naming) -> String {
        let size = self.ranks.len() as i64;
        let ahead = (i64::from(peer) - i64::from(rank)).rem_euclid(size);
        match naming {
            Naming::Absolute => format!("rank {peer}"),
            Naming::Relative if ahead == 0 => "itself".into(),
            Naming::Relative => format!("rank{:+}", if ahead > size / 2 { ahead - size } else { ahead }),
        }
    }

    /// Only the receiver knows what a context stands for.
    pub(crate) fn context(&self, rank: Rank, operation: Operation) -> Option<&Context> {
        let receiver = if operation.direction == Direction::Send { operation.peer? } else { rank };
        self.snapshot(receiver)?.contexts.get(&operation.context)
    }

    pub(crate) fn communicator(&self, rank: Rank, operation: Operation) -> &str {
        self.context(rank, operation).map_or("some communicator", |context| &context.communicator)
    }
}

pub(crate) fn tag(operation: Operation) -> String {
    operation.tag.map_or("any tag".into(), |tag| format!("tag {tag}"))
}

fn bytes(len: u64) -> String {
    format!("{len} byte{}", if len == 1 { "" } else { "s" })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::samples::{blocked, finalized, receive, words};

    #[test]
    fn a_ring_of_any_size_is_one_line() {
        let ring = (0..1000).map(|rank| blocked("recv", receive((rank + 999) % 1000, 7)));
        let expected = "
  ranks 0-999: in recv at a.rs:3, receiving from rank-1 with tag 7 on world
  cycle: rank 0 waits for 999, which waits for 998, which waits for 997, and so on through 1000 ranks to 0";
        assert_eq!(words(ring, |it| it.state()), expected);
    }

    #[test]
    fn ranks_that_wait_for_the_same_one_are_one_line() {
        let ranks = [finalized(), blocked("recv", receive(0, 1)), blocked("recv", receive(0, 1))];
        let expected = "
  rank 0 (here, pid 9): finalized
  ranks 1-2: in recv at a.rs:3, receiving from rank 0 with tag 1 on world
  dead end: rank 0 has finalized, and is awaited by ranks 1-2";
        assert_eq!(words(ranks, |it| it.state()), expected);
    }

    #[test]
    fn the_words_stay_few_when_all_ranks_differ() {
        let unreceived: Sample = (0..500).map(|tag| Operation { len: Some(1), ..receive(0, tag) }).collect();
        let ranks = (0..500)
            .map(|tag| Snapshot { unreceived: unreceived.clone(), ..blocked("recv", receive(0, 999 + tag)) });
        let text = words(ranks, |it| it.state());
        assert!(text.lines().count() < 200 && text.contains("ranks 32-499: not shown"), "{text}");
        assert!(text.contains("not received: 497 more"), "{text}");
    }

    #[test]
    fn only_ranks_that_left_something_are_named() {
        assert_eq!(words([finalized(), finalized()], |it| it.leftovers()), "");
        let untidy = Snapshot { pending: [receive(0, 4)].into_iter().collect(), ..finalized() };
        let expected = "
  rank 1 (here, pid 9): left behind
    never completed: receiving from rank 0 with tag 4 on world";
        assert_eq!(words([finalized(), untidy], |it| it.leftovers()), expected);
    }
}
