//! The signals that the launcher passes on.

use std::io;

use nix::sys::signal::{SigSet, SigmaskHow, Signal};
use nix::sys::signalfd::{SfdFlags, SignalFd};

use crate::sys;

/// Those that ask the job to end.
pub const ENDING: [Signal; 4] = [Signal::SIGINT, Signal::SIGTERM, Signal::SIGHUP, Signal::SIGQUIT];
const OTHERS: [Signal; 3] = [Signal::SIGUSR1, Signal::SIGUSR2, Signal::SIGTSTP];

/// While this lives, the signals come by a descriptor, for this thread and those that it starts.
pub struct Signals {
    pub fd: SignalFd,
    previous: SigSet,
}

impl Signals {
    pub fn catch() -> io::Result<Self> {
        let under_nohup = |signal| signal == Signal::SIGHUP && sys::is_ignored(signal);
        let caught: SigSet =
            ENDING.into_iter().chain(OTHERS).filter(|&signal| !under_nohup(signal)).collect();
        let fd = SignalFd::with_flags(&caught, SfdFlags::SFD_CLOEXEC | SfdFlags::SFD_NONBLOCK)?;
        Ok(Self { fd, previous: caught.thread_swap_mask(SigmaskHow::SIG_BLOCK)? })
    }

    pub fn next(&self) -> Option<Signal> {
        Signal::try_from(self.fd.read_signal().ok()??.ssi_signo as i32).ok()
    }
}

impl Drop for Signals {
    fn drop(&mut self) {
        let _ = self.previous.thread_set_mask();
    }
}
