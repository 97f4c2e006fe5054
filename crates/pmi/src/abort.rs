//! Ending the whole job from one rank.

use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::sync::Arc;

use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, poll};

use crate::wire::{MAX_LINE, Request};
use crate::{connection, sys};

/// How long an aborting rank waits to be killed before it exits by itself, in milliseconds.
const KILL_WAIT_MS: u16 = 2000;

/// The exit status for an abort code. A failure never reads as success, as 256 would.
pub fn exit_status(code: i32) -> u8 {
    (code as u8).max(u8::from(code != 0))
}

/// Ends the job, from any thread and without a lock.
#[derive(Debug, Clone)]
pub struct Aborter {
    pub(crate) socket: Arc<UnixStream>,
    pub(crate) rank: u32,
    pub(crate) has_keeper: bool,
}

impl Aborter {
    /// Ends the job with the status `code`. The message gets the rank and the host put before it, and
    /// `sendi run` prints only the first of a job.
    pub fn abort(&self, code: i32, message: &str) -> ! {
        let cause = message[..message.floor_char_boundary(MAX_LINE / 2 - 64)].to_owned();
        if !self.has_keeper || connection::send(&self.socket, &Request::Abort { code, cause }).is_err() {
            let line = format!("sendi: rank {} on {}: {message}\n", self.rank, crate::client::host_name());
            // Not through `io::stderr()`, whose lock another thread may hold.
            let _ = nix::unistd::write(std::io::stderr(), line.as_bytes());
            let _ = connection::send(&self.socket, &Request::Abort { code, cause: String::new() });
        }
        // Were this rank to exit now, its peers could report their loss ahead of the real cause.
        let mut hang_up = [PollFd::new(self.socket.as_fd(), PollFlags::empty())];
        while poll(&mut hang_up, KILL_WAIT_MS) == Err(Errno::EINTR) {}
        sys::exit_now(exit_status(code))
    }
}
