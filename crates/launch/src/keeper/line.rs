//! The keeper's end of a rank's line for diagnosis. It passes surveys down and notes up, unread.

use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixDatagram;

use sendi_diagnose::{Note, Snapshot, Stage};

use super::Keeper;
use super::session::Standing;
use crate::protocol::{CHUNK, Report};
use crate::sys;

/// The keeper's end and the rank's.
pub fn open() -> io::Result<(UnixDatagram, OwnedFd)> {
    let (ours, theirs) = UnixDatagram::pair()?;
    ours.set_nonblocking(true)?;
    Ok((ours, sys::above_shell_range(theirs)?))
}

impl Keeper {
    /// Asks the ranks that are in the job, and answers for the others.
    pub(super) fn survey(&mut self, survey: u32) {
        for rank in &self.ranks {
            let stage = match rank.session.standing {
                Standing::Fresh => Stage::Outside,
                Standing::Finalized => Stage::Finalized,
                Standing::Joined => {
                    // A rank that has died or has not read the last hundreds would not answer anyway.
                    let _ = rank.line.send(&survey.to_le_bytes());
                    continue;
                }
            };
            let bytes = Note::Answer(survey, Box::new(Snapshot::of_absent(stage))).encode();
            self.front.send(&Report::Note { rank: rank.number, bytes });
        }
    }

    /// Whether there was a note to relay.
    pub(super) fn relay_note(&mut self, index: usize) -> bool {
        let (rank, mut bytes) = (&self.ranks[index], [0; 2 * CHUNK]);
        let Ok(len) = rank.line.recv(&mut bytes) else { return false };
        self.front.send(&Report::Note { rank: rank.number, bytes: bytes[..len].to_vec() });
        true
    }
}
