//! The pipe on which a rank sleeps, and how long it may sleep before the second look that `doorbell` asks for.

use std::fs::File;
use std::io::{self, Read};
use std::os::fd::OwnedFd;
use std::time::{Duration, Instant};

use nix::fcntl::OFlag;

/// Each nap that runs its full length is followed by a longer one, up to the longest.
const FIRST: Duration = Duration::from_millis(4);
const LONGEST: Duration = Duration::from_secs(1);

pub struct Naps {
    pub reader: File,
    /// Peers open this end, through `/proc`.
    pub writer: OwnedFd,
    /// Bytes that peers have taken on to write to the pipe, and that have not been read.
    wakings_due: usize,
    length: Duration,
    began: Instant,
}

impl Naps {
    pub fn new() -> io::Result<Self> {
        let (reader, writer) = nix::unistd::pipe2(OFlag::O_CLOEXEC | OFlag::O_NONBLOCK)?;
        Ok(Self { reader: reader.into(), writer, wakings_due: 0, length: FIRST, began: Instant::now() })
    }

    /// Whether the last nap passed with nothing happening.
    pub fn is_idle(&self) -> bool {
        self.length > FIRST
    }

    /// The longest that this one may take.
    pub fn begin(&mut self) -> Duration {
        self.began = Instant::now();
        self.length
    }

    pub fn end(&mut self, woken_by_peer: bool) {
        let ran_out = !woken_by_peer && self.began.elapsed() >= self.length;
        self.length = if ran_out { LONGEST.min(self.length * 8) } else { FIRST };
        self.wakings_due += usize::from(woken_by_peer);
        if self.wakings_due > 0 {
            // A byte that is not there yet ends the next nap early, and is read then.
            self.wakings_due -= self.reader.read(&mut [0; 64]).unwrap_or(0).min(self.wakings_due);
        }
    }
}
