//! How a job went wrong.

use std::io;
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;

use nix::errno::Errno;
use nix::sys::signal::Signal;

/// The first thing that went wrong in a job.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct Failure {
    /// The exit status for the launcher. It is 0 only if a rank aborted with that code.
    pub status: u8,
    /// The place and the cause. It is empty when the only news is that nobody reads the output.
    pub message: String,
    /// The rank at fault, if one was.
    pub rank: Option<u32>,
    /// The signal that the launcher passed on, if that is what ended the job.
    pub interrupt: Option<i32>,
}

impl Failure {
    /// The status when the job ran out of time, as that of `timeout`.
    pub const TIMED_OUT: u8 = 124;
    /// The status when no rank could ever go on.
    pub const DEADLOCKED: u8 = 123;

    /// A failure that is no rank's fault.
    pub fn new(status: u8, message: impl Into<String>) -> Self {
        Self { status, message: message.into(), rank: None, interrupt: None }
    }

    /// A request that cannot be carried out as given.
    pub fn usage(message: impl Into<String>) -> Self {
        Self::new(2, message)
    }

    pub(crate) fn interrupted(signal: Signal) -> Self {
        let failure = Self::new(signal_status(signal as i32), format!("the job was ended by {signal}"));
        Self { interrupt: Some(signal as i32), ..failure }
    }
}

impl From<io::Error> for Failure {
    fn from(error: io::Error) -> Self {
        Self::new(1, format!("cannot run the job: {}", explain(&error)))
    }
}

/// The error, with the remedy if it is a limit of the process.
pub fn explain(error: &io::Error) -> String {
    match error.raw_os_error().map(Errno::from_raw) {
        Some(Errno::EMFILE) => "too few file descriptors; raise the limit with `ulimit -n`".into(),
        Some(Errno::EAGAIN) => "too many processes; raise the limit with `ulimit -u`".into(),
        Some(errno) => errno.desc().to_lowercase(),
        None => error.to_string(),
    }
}

/// The status that a shell gives a process killed by this signal.
pub fn signal_status(signal: i32) -> u8 {
    128 | signal as u8
}

/// A shell's status for the way that a process ended, and the same in words.
pub fn describe(exit: ExitStatus) -> (u8, String) {
    let Some(number) = exit.signal() else {
        let code = exit.code().unwrap_or(1);
        return (code as u8, format!("exited with status {code}"));
    };
    let name = Signal::try_from(number).map_or(format!("signal {number}"), |signal| signal.to_string());
    let core = if exit.core_dumped() { " and dumped core" } else { "" };
    (signal_status(number), format!("was killed by {name}{core}"))
}
