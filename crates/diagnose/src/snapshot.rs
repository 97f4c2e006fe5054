//! One rank at one moment.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::{Rank, Statistics};

/// The most items of any list in a snapshot, which has to fit a datagram.
pub const LISTED: usize = 64;

/// One rank at one moment.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Snapshot {
    /// The process, for a debugger.
    pub pid: u32,
    /// How far it has come.
    pub stage: Stage,
    /// Whether its last [`Note::Stalled`](crate::Note::Stalled) still holds.
    pub stalled: bool,
    /// Its counts.
    pub pulse: Pulse,
    /// Whether sends wait for room, or bytes are being moved.
    pub has_deferred_work: bool,
    /// Why it might go on although it is blocked.
    pub doubt: Option<Doubt>,
    /// The processor time that the process has used.
    pub cpu_time: Duration,
    /// The calls in which threads sleep, having seen all that has happened.
    pub waits: Vec<Wait>,
    /// The sends and receives that are not complete.
    pub pending: Sample,
    /// Those that are complete, but that the program has not waited for or tested.
    pub untaken: Sample,
    /// The messages that have arrived and that no receive has matched.
    pub unreceived: Sample,
    /// What it calls the contexts on which it receives any of the above.
    pub contexts: BTreeMap<u32, Context>,
    /// What it has done so far.
    pub statistics: Statistics,
}

/// How far a rank has come.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Stage {
    /// It has not initialised. Its keeper answers for it.
    Outside,
    /// It can send.
    #[default]
    Running,
    /// It has finalized, and at most waits for the others to do so.
    Finalized,
}

/// Counts that only grow. While they stand still, the rank has neither said nor heard anything.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Pulse {
    /// Fragments handed to transports.
    pub sent: u64,
    /// Fragments taken from transports.
    pub received: u64,
    /// Anything that can end a wait.
    pub events: u64,
}

/// Why a blocked rank might go on by itself.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Doubt {
    /// It has threads outside sendi that are allowed to call it.
    OtherThreads,
    /// A debugger is attached.
    Debugger,
}

/// A call in which a thread sleeps.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Wait {
    /// Its name.
    pub call: String,
    /// The file and line, for a Rust program.
    pub location: Option<String>,
    /// Whether it will end by itself.
    pub has_timeout: bool,
    /// What it last looked for in vain.
    pub awaited: Option<Operation>,
}

/// Which end of a message an operation is.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Direction {
    /// A send.
    Send,
    /// A receive or a probe, or a message as its receiver sees it.
    Receive,
}

/// A send, a receive, or a message that has arrived.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Operation {
    /// Which end it is.
    pub direction: Direction,
    /// The other rank, or `None` for any.
    pub peer: Option<Rank>,
    /// `None` for any.
    pub tag: Option<i32>,
    /// In the numbering of the rank that receives.
    pub context: u32,
    /// The bytes of the message, where there is one.
    pub len: Option<u64>,
}

/// The first [`LISTED`] different operations of a list, and the length of the whole.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Sample {
    /// No two are alike.
    pub listed: Vec<Operation>,
    /// Counts the others too.
    pub total: usize,
}

impl FromIterator<Operation> for Sample {
    fn from_iter<T: IntoIterator<Item = Operation>>(operations: T) -> Self {
        let mut sample = Self::default();
        for operation in operations {
            sample.total += 1;
            if sample.listed.len() < LISTED && !sample.listed.contains(&operation) {
                sample.listed.push(operation);
            }
        }
        sample
    }
}

/// What a context stands for.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Context {
    /// The communicator, in words that fit after "on".
    pub communicator: String,
    /// Whether it carries the messages of collectives, whose tags mean nothing to the user.
    pub is_collective: bool,
}

impl Snapshot {
    /// What a keeper answers for a rank that is not in the job.
    pub fn of_absent(stage: Stage) -> Self {
        Self { stage, ..Self::default() }
    }

    /// Whether only a message can make it go on, apart from any [`doubt`](Self::doubt).
    pub(crate) fn is_blocked(&self) -> bool {
        self.stage == Stage::Running
            && !self.waits.is_empty()
            && !self.waits.iter().any(|wait| wait.has_timeout)
    }

    /// What its calls are known to wait for, or else all that is pending.
    pub(crate) fn awaited(&self) -> Vec<Operation> {
        let known: Option<Vec<_>> = self.waits.iter().map(|wait| wait.awaited).collect();
        known.unwrap_or_else(|| self.pending.listed.clone())
    }
}
