//! `SENDI_LOG`: what a rank chose and why, on standard error.

use std::fmt;
use std::time::Instant;

use sendi_btl::settings::{Range, Setting, Settings};
use tracing::Level;
use tracing_subscriber::fmt::format::Writer;
use tracing_subscriber::fmt::time::FormatTime;

use crate::Rank;

pub const LOG: Setting = Setting {
    name: "SENDI_LOG",
    default: "off",
    range: Range::OneOf(&["off", "error", "warn", "info", "debug", "trace"]),
    help: "How much each rank says on standard error about start-up, connections and choices.",
};

/// Starts each line.
struct Stamp(Rank, Instant);

impl FormatTime for Stamp {
    fn format_time(&self, line: &mut Writer) -> fmt::Result {
        write!(line, "rank {} {:.6}s", self.0, self.1.elapsed().as_secs_f64())
    }
}

pub fn start(settings: &Settings, rank: Rank) {
    if let Some(level) = settings.text(&LOG).and_then(|level| level.parse::<Level>().ok()) {
        let format = tracing_subscriber::fmt().with_max_level(level).with_timer(Stamp(rank, Instant::now()));
        // A program that has a subscriber of its own gets the events there.
        let _ = format.with_writer(std::io::stderr).try_init();
    }
}
