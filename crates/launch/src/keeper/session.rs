//! One rank's PMI socket, and whether the process behind it is still in the job.

use std::io::{self, ErrorKind, IoSliceMut, Read, Write};
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::time::{Duration, Instant};

use nix::errno::Errno;
use nix::sys::socket::{ControlMessageOwned, MsgFlags, UnixCredentials, recvmsg, setsockopt, sockopt};
use nix::unistd::Pid;
use sendi_pmi::wire::{Lines, Malformed, Reply, Request};

use crate::protocol::Seat;
use crate::sys;

/// How long a wrapper has to exit with its program's status, which says more than the keeper can.
const WRAPPER_GRACE: Duration = Duration::from_millis(300);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Standing {
    /// It may never join, as `hostname` does not.
    Fresh,
    Joined,
    Finalized,
}

pub struct Session {
    pub seat: Seat,
    pub standing: Standing,
    pub socket: Option<UnixStream>,
    /// The pidfd of the process that joined. A wrapper can outlive it and hold the socket open.
    pub member: Option<OwnedFd>,
    /// When to report that the process that joined has gone.
    pub lost_at: Option<Instant>,
    sender: Option<Pid>,
    lines: Lines,
}

impl Session {
    /// The session, and the rank's end of its socket.
    pub fn open(seat: Seat) -> io::Result<(Self, UnixStream)> {
        let (ours, theirs) = UnixStream::pair()?;
        ours.set_nonblocking(true)?;
        setsockopt(&ours, sockopt::PassCred, &true)?;
        let (standing, lines) = (Standing::Fresh, Lines::default());
        Ok((
            Self { seat, standing, socket: Some(ours), member: None, lost_at: None, sender: None, lines },
            theirs,
        ))
    }

    /// The next request that has come whole.
    pub fn next_request(&mut self) -> Result<Option<Request>, Malformed> {
        while let Some(socket) = &self.socket {
            if let Some(request) = self.lines.take()? {
                return Ok(Some(request));
            }
            match self.lines.fill(Signed { socket, sender: &mut self.sender }) {
                Ok(1..) => {}
                Err(error) if error.kind() == ErrorKind::WouldBlock => break,
                Ok(0) | Err(_) => {
                    self.socket = None;
                    self.lose_member();
                }
            }
        }
        Ok(None)
    }

    /// A rank waits for each reply, so there is room for it. One that has gone is noticed elsewhere.
    pub fn reply(&self, reply: &Reply) {
        if let Some(mut socket) = self.socket.as_ref() {
            let _ = socket.write_all(reply.to_string().as_bytes());
        }
    }

    pub fn join(&mut self) {
        self.standing = Standing::Joined;
        match self.sender.map(sys::pidfd) {
            Some(Ok(member)) => self.member = Some(member),
            Some(Err(Errno::ESRCH)) => self.lose_member(),
            _ => {}
        }
    }

    pub fn finalize(&mut self) {
        (self.standing, self.member, self.lost_at) = (Standing::Finalized, None, None);
    }

    pub fn lose_member(&mut self) {
        self.member = None;
        if self.standing == Standing::Joined {
            self.lost_at.get_or_insert(Instant::now() + WRAPPER_GRACE);
        }
    }
}

/// Reads from a socket, and notes which process wrote.
struct Signed<'a> {
    socket: &'a UnixStream,
    sender: &'a mut Option<Pid>,
}

impl Read for Signed<'_> {
    fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
        let (mut into, mut control) = ([IoSliceMut::new(into)], nix::cmsg_space!(UnixCredentials));
        let message =
            recvmsg::<()>(self.socket.as_raw_fd(), &mut into, Some(&mut control), MsgFlags::empty())?;
        if let Some(ControlMessageOwned::ScmCredentials(sender)) = message.cmsgs()?.next() {
            *self.sender = Some(Pid::from_raw(sender.pid()));
        }
        Ok(message.bytes)
    }
}
