//! The rank's part in explaining a job: its line to `sendi run`, and what it says there.
//!
//! Nothing here runs on the fast path. A thread notes its call only on the way to sleep, and the service
//! thread takes a snapshot only when the launcher asks.

pub mod log;
mod record;
mod snapshot;
mod stall;

use std::os::fd::{AsFd, AsRawFd, BorrowedFd};
use std::os::unix::net::UnixDatagram;
use std::sync::OnceLock;
use std::time::Instant;

use nix::errno::Errno;
use nix::sys::socket::{MsgFlags, recv, send};
pub use record::Stopwatch;
use sendi_diagnose::{LINE_VARIABLE, Note, OPTIONS_VARIABLE, Options};
use sendi_pmi::Client;
use sendi_pml::Pml;
pub use snapshot::name_context;
pub use stall::{Sleeper, Stall};

use crate::ThreadLevel;

struct Line {
    socket: UnixDatagram,
    options: Options,
    threads: ThreadLevel,
    opened: Instant,
    /// When the rank entered the last barrier.
    finalized: OnceLock<Instant>,
}

static LINE: OnceLock<Line> = OnceLock::new();

/// Takes up the line, if the launcher gave one. It is readable when [`answer`] has work.
pub fn open(client: Option<&Client>, threads: ThreadLevel, pml: &mut Pml) -> Option<BorrowedFd<'static>> {
    let socket = UnixDatagram::from(client?.inherit(LINE_VARIABLE)?);
    // A wrapper may have put something else under that number.
    socket.peer_addr().ok()?;
    let options = Options::decode(&std::env::var(OPTIONS_VARIABLE).ok()?)?;
    pml.diagnose(options.strict, options.trace.then_some(record::message));
    if options.stats || options.trace {
        record::start();
    }
    let line = Line { socket, options, threads, opened: Instant::now(), finalized: OnceLock::new() };
    Some(LINE.get_or_init(|| line).socket.as_fd())
}

/// For the service thread: answers the latest survey, if there is any.
pub fn answer() {
    let Some(line) = LINE.get() else { return };
    let next = || {
        let mut number = [0; 4];
        recv(line.socket.as_raw_fd(), &mut number, MsgFlags::MSG_DONTWAIT).ok().filter(|&len| len > 0)?;
        Some(u32::from_le_bytes(number))
    };
    if let Some(survey) = std::iter::from_fn(next).last() {
        record::flush();
        snapshot::tell(line, |snapshot| Note::Answer(survey, snapshot));
    }
}

/// The rank will start nothing more.
pub fn finalizing() {
    LINE.get().map(|line| line.finalized.get_or_init(Instant::now));
}

/// Every rank has finalized, and the engine is about to go.
pub fn farewell() {
    if let Some(line) = LINE.get().filter(|line| line.options != Options::default()) {
        while crate::with(Pml::progress) == Ok(true) {}
        record::flush();
        snapshot::tell(line, Note::Farewell);
    }
}

impl Line {
    /// Waits for room. If the keeper has gone, this process is about to be killed.
    fn tell(&self, note: &Note) {
        let bytes = note.encode();
        while send(self.socket.as_raw_fd(), &bytes, MsgFlags::MSG_NOSIGNAL) == Err(Errno::EINTR) {}
    }
}
