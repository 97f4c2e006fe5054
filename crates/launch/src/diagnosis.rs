//! What the user can ask for in order to understand a job.

use std::path::PathBuf;

use sendi_diagnose::Options;

/// What to find out about a job. By default, only whether it is deadlocked.
#[derive(Debug, Clone, Default)]
#[cfg_attr(feature = "clap", derive(clap::Args), command(next_help_heading = "Diagnosis"))]
pub struct Diagnosis {
    /// Make every standard send synchronous, and fail for messages and requests left at the end
    #[cfg_attr(feature = "clap", arg(long))]
    pub strict: bool,
    /// At the end, print the time spent waiting, the traffic on each path, and the deepest queues
    #[cfg_attr(feature = "clap", arg(long))]
    pub stats: bool,
    /// Write a timeline of waits and messages, for ui.perfetto.dev
    #[cfg_attr(feature = "clap", arg(long, value_name = "FILE"))]
    pub trace: Option<PathBuf>,
    /// Report a deadlock but leave the ranks alive, to attach a debugger
    #[cfg_attr(feature = "clap", arg(long))]
    pub keep_deadlocked: bool,
}

impl Diagnosis {
    pub(crate) fn for_ranks(&self) -> Options {
        Options { strict: self.strict, stats: self.stats, trace: self.trace.is_some() }
    }
}
