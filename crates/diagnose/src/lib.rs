//! Explains a job that hangs or is slow. It opens nothing and reads no clock: ranks and launcher do that.
//!
//! Each rank has a line to the launcher, on which it sends [`Note`]s. Once every rank has said that it has
//! stalled, the launcher's [`Inquiry`] asks all for a [`Snapshot`], twice, and judges them. A [`Picture`]
//! puts snapshots into words, and a [`Timeline`] writes what ranks recorded for Perfetto.

mod hints;
mod inquiry;
mod note;
mod picture;
mod ranks;
#[cfg(test)]
mod samples;
mod snapshot;
mod stats;
mod timeline;

pub use inquiry::{Inquiry, Verdict};
pub use note::{LINE_VARIABLE, Note, OPTIONS_VARIABLE, Options};
pub use picture::Picture;
pub use ranks::list as list_ranks;
pub use snapshot::{Context, Direction, Doubt, LISTED, Operation, Pulse, Sample, Snapshot, Stage, Wait};
pub use stats::{Statistics, TransportUse};
pub use timeline::{Event, Happening, Timeline};

/// A process's number in the whole job.
pub type Rank = u32;
