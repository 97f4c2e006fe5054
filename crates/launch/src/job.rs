//! What to run.

use std::ffi::OsString;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::{Diagnosis, Failure, HostOptions};

/// The only argument of a keeper that is started the default way.
pub const KEEPER_FLAG: &str = "--keeper";

/// A command, and how many ranks run it.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Program {
    /// The number of ranks; `None` for every slot that is left.
    pub ranks: Option<u32>,
    /// A path, or a name to look for in `PATH` and then in the working directory.
    pub path: OsString,
    /// The arguments.
    pub args: Vec<OsString>,
    /// Variables to set, on top of the launcher's own. A later one wins.
    pub env: Vec<(OsString, OsString)>,
    /// The working directory, if it is not the launcher's.
    pub directory: Option<OsString>,
}

/// One of a rank's two outputs.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Stream {
    /// Standard output.
    Out,
    /// Standard error.
    Err,
}

type Sink = Box<dyn FnMut(u32, Stream, &[u8]) + Send>;

/// Where the ranks' output goes.
pub enum Output {
    /// To the launcher's own streams, in whole lines.
    Merged {
        /// Whether each line starts with its rank.
        tagged: bool,
    },
    /// To a function, on another thread, in pieces of any size that come with their rank.
    Captured(Sink),
}

/// A job to launch.
pub struct Job {
    /// The programs, which get consecutive ranks.
    pub programs: Vec<Program>,
    /// Where they run.
    pub hosts: HostOptions,
    /// How long the job may take.
    pub timeout: Option<Duration>,
    /// What to find out about it.
    pub diagnosis: Diagnosis,
    /// Where the output goes.
    pub output: Output,
    /// Whether rank 0 gets the launcher's standard input.
    pub forward_input: bool,
    /// Whether the signals that the calling thread gets are passed on to the ranks.
    pub forward_signals: bool,
    /// The command that calls [`keep`](crate::keep) on each host. `None` is this executable with
    /// [`KEEPER_FLAG`].
    pub keeper: Option<Vec<OsString>>,
}

impl Job {
    /// A job on this host or the Slurm allocation, with merged output, no input and signals passed on.
    pub fn new(programs: Vec<Program>) -> Self {
        Self {
            programs,
            hosts: HostOptions::default(),
            timeout: None,
            diagnosis: Diagnosis::default(),
            output: Output::Merged { tagged: false },
            forward_input: false,
            forward_signals: true,
            keeper: None,
        }
    }

    /// Runs the job until its last process has gone and its output is delivered.
    pub fn run(self) -> Result<(), Failure> {
        crate::front::run(self)
    }
}
