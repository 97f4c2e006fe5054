//! What travels on a rank's line to the launcher: a datagram socket, with one note in each datagram.
//! The launcher sends only the number of a survey, as four bytes with the lowest first.

use serde::{Deserialize, Serialize};

use crate::{Event, Snapshot};

/// The variable that holds the descriptor of a rank's line.
pub const LINE_VARIABLE: &str = "_SENDI_LINE";
/// The variable that holds the [`Options`].
pub const OPTIONS_VARIABLE: &str = "_SENDI_DIAGNOSIS";

/// What the user asked of the ranks, beyond what they always do.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Options {
    /// Every standard send is synchronous.
    pub strict: bool,
    /// Waits are timed.
    pub stats: bool,
    /// Waits and messages are recorded.
    pub trace: bool,
}

impl Options {
    /// The value for [`OPTIONS_VARIABLE`].
    pub fn encode(self) -> String {
        format!("{},{},{}", self.strict, self.stats, self.trace)
    }

    /// The inverse of [`encode`](Self::encode).
    pub fn decode(text: &str) -> Option<Self> {
        let mut words = text.split(',').map(|word| word.parse().ok());
        Some(Self { strict: words.next()??, stats: words.next()??, trace: words.next()?? })
    }
}

/// From a rank to the launcher.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum Note {
    /// The rank has been asleep for a while with nothing happening. It says so again only after something
    /// has happened, or after a snapshot that was not [`stalled`](Snapshot::stalled).
    Stalled,
    /// The answer to the survey with this number.
    Answer(u32, Box<Snapshot>),
    /// The rank as it leaves the job, if any of the [`Options`] is on.
    Farewell(Box<Snapshot>),
    /// A piece of the timeline.
    Events(Vec<Event>),
}

impl Note {
    /// The datagram.
    pub fn encode(&self) -> Vec<u8> {
        postcard::to_vec(self).expect("plain data")
    }

    /// `None` if the bytes are no note.
    pub fn decode(bytes: &[u8]) -> Option<Self> {
        postcard::from_bytes(bytes).ok()
    }
}
