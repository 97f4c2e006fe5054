//! `sendi status`: how a user reaches a running job.
//!
//! Each front end listens on an abstract Unix socket, which is no file and ends with the process. Such a name
//! has no permissions, so both ends ask the kernel who the other is, and hang up on any other user.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::hash::{BuildHasher, RandomState};
use std::io::{self, ErrorKind, Write};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixListener, UnixStream};
use std::time::Duration;

use nix::sys::socket::{AddressFamily, SockFlag, SockType, UnixAddr, connect, getsockopt, socket, sockopt};
use nix::unistd::geteuid;

use crate::Failure;
use crate::failure::explain;

/// How long a launcher has to answer.
const PATIENCE: Duration = Duration::from_secs(5);

fn prefix() -> String {
    format!("sendi-status/{}/", geteuid())
}

fn is_this_user(stream: &UnixStream) -> bool {
    getsockopt(stream, sockopt::PeerCredentials).is_ok_and(|peer| peer.uid() == geteuid().as_raw())
}

/// What each of this user's jobs on this host is doing, or only the one whose launcher has the id `job`.
pub fn status(job: Option<u32>) -> Result<String, Failure> {
    let sockets = std::fs::read("/proc/net/unix")
        .map_err(|error| Failure::new(1, format!("cannot read /proc/net/unix: {}", explain(&error))))?;
    let (sockets, prefix) = (String::from_utf8_lossy(&sockets), prefix());
    let launcher_of = |name: &str| name.strip_prefix(&prefix)?.split_once('/')?.0.parse::<u32>().ok();
    let names = sockets.lines().filter_map(|line| Some(line.rsplit_once(" @")?.1));
    let desks: BTreeMap<_, _> = names.filter_map(|name| Some((name, launcher_of(name)?))).collect();
    let chosen = desks.into_iter().filter(|(_, launcher)| job.is_none_or(|job| job == *launcher));
    let answers: Vec<_> = chosen.filter_map(|(name, launcher)| ask(name, launcher)).collect();
    match job {
        _ if !answers.is_empty() => Ok(answers.join("\n")),
        None => Err(Failure::new(1, "no job of yours was started from this host and still runs")),
        Some(job) => Err(Failure::new(
            1,
            format!("process {job} is no `sendi run` of yours; `sendi status` lists them"),
        )),
    }
}

/// `None` if the job has ended meanwhile, or the socket is another user's.
fn ask(name: &str, launcher: u32) -> Option<String> {
    let desk = call(name).ok().filter(is_this_user)?;
    desk.set_read_timeout(Some(PATIENCE)).ok()?;
    match io::read_to_string(desk) {
        Err(error) if error.kind() == ErrorKind::WouldBlock => {
            Some(format!("job {launcher}: its launcher does not answer, and may be stopped\n"))
        }
        answer => answer.ok().filter(|text| !text.is_empty()),
    }
}

/// Fails if the socket's queue is full. It may be another user's, who could keep it so for ever.
fn call(name: &str) -> io::Result<UnixStream> {
    let flags = SockFlag::SOCK_CLOEXEC | SockFlag::SOCK_NONBLOCK;
    let desk = UnixStream::from(socket(AddressFamily::Unix, SockType::Stream, flags, None)?);
    connect(desk.as_raw_fd(), &UnixAddr::new_abstract(name.as_bytes())?)?;
    desk.set_nonblocking(false)?;
    Ok(desk)
}

/// The front end's socket.
pub(crate) struct Desk {
    listener: UnixListener,
    /// Set when it cannot accept, as for lack of descriptors. It would then stay readable.
    is_broken: Cell<bool>,
}

impl Desk {
    /// The name has a random end, so that nobody can take it first.
    pub fn open() -> io::Result<Self> {
        let name = format!("{}{}/{:x}", prefix(), std::process::id(), RandomState::new().hash_one(()));
        let listener = UnixListener::bind_addr(&SocketAddr::from_abstract_name(name)?)?;
        listener.set_nonblocking(true)?;
        Ok(Self { listener, is_broken: Cell::new(false) })
    }

    pub fn accept(&self) -> Option<UnixStream> {
        let is_passing =
            |error: &io::Error| matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::ConnectionAborted);
        let accepted = self.listener.accept().inspect_err(|error| self.is_broken.set(!is_passing(error)));
        Some(accepted.ok()?.0).filter(is_this_user)
    }

    pub fn is_broken(&self) -> bool {
        self.is_broken.get()
    }
}

impl AsFd for Desk {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.listener.as_fd()
    }
}

/// Never waits: a picture is folded to far less than a socket holds.
pub(crate) fn reply(mut caller: UnixStream, text: &str) {
    let _ = caller.set_nonblocking(true).and_then(|()| caller.write_all(text.as_bytes()));
}
