//! What the front end and a keeper say to each other.

use std::ffi::OsString;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::{BindTo, Program, Stream};

/// Starts a keeper's first line, and marks the end of whatever a login script printed. The rest of that
/// line is [`VERSION`]. Every version must greet this way.
pub const GREETING: &str = "\nsendi keeper, version ";
pub const VERSION: &str = env!("CARGO_PKG_VERSION");

/// The most input or output in one message.
pub const CHUNK: usize = 64 * 1024;

/// From the front end to a keeper.
#[derive(Debug, Serialize, Deserialize)]
pub enum Order {
    /// A heartbeat, with how long the keeper may go without another; `None` for ever.
    Alive(Option<Duration>),
    Start(Plan),
    /// For rank 0; empty at the end. The next waits for `InputTaken`.
    Input(#[serde(with = "serde_bytes")] Vec<u8>),
    /// This much output has left the front end, so the keeper may send as much again.
    Printed(usize),
    /// The answer to `Get`.
    Value {
        key: String,
        value: Option<String>,
    },
    /// Every rank of the job has entered the barrier.
    Release,
    /// Passes a signal on to every rank.
    Signal(i32),
    /// Asks every rank for a snapshot, under this number.
    Survey(u32),
    /// Ends the ranks.
    Stop,
}

/// From a keeper to the front end.
#[derive(Debug, Serialize, Deserialize)]
pub enum Report {
    Alive,
    /// Empty at the end of the stream.
    Output {
        rank: u32,
        stream: Stream,
        #[serde(with = "serde_bytes")]
        bytes: Vec<u8>,
    },
    InputTaken,
    Put {
        key: String,
        value: String,
    },
    Get {
        key: String,
    },
    /// The first of this host's ranks has entered the barrier.
    BarrierOpened,
    /// The last of them has.
    BarrierFilled,
    /// A rank has exited, and will enter no more barriers.
    Left {
        rank: u32,
    },
    /// What a rank said on its line for diagnosis.
    Note {
        rank: u32,
        #[serde(with = "serde_bytes")]
        bytes: Vec<u8>,
    },
    Failed(Fault),
    /// The keeper's last word: no process of the job is left on its host.
    Finished,
}

/// A failure as a keeper sees it.
#[derive(Debug, Serialize, Deserialize)]
pub struct Fault {
    pub rank: Option<u32>,
    pub status: u8,
    pub cause: String,
    /// False if the other ranks can finish regardless.
    pub fatal: bool,
}

impl Fault {
    pub fn new(rank: impl Into<Option<u32>>, status: u8, cause: impl Into<String>) -> Self {
        Self { rank: rank.into(), status, cause: cause.into(), fatal: true }
    }
}

/// One host's part of the job.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Plan {
    pub size: u32,
    pub seats: Vec<Seat>,
    pub programs: Vec<Program>,
    /// The launcher's variables, where the keeper has not inherited them.
    pub env: Vec<(OsString, OsString)>,
    /// The launcher's working directory. A `PathBuf` is only serialized if it is UTF-8.
    pub directory: OsString,
    pub bind_to: BindTo,
    /// For each `Stream`, whether it ends at a terminal.
    pub terminals: [bool; 2],
    pub has_input: bool,
    pub diagnosis: sendi_diagnose::Options,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Seat {
    pub rank: u32,
    /// An index into the programs.
    pub program: usize,
}
