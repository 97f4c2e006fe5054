//! Who sleeps in which call, and telling the launcher once that has lasted.
//!
//! The sleeper itself wakes once to say so. After that an idle rank costs nothing until all have stalled.

use std::time::{Duration, Instant};

use sendi_diagnose::Note;
use sendi_pml::Sought;

use super::LINE;
use crate::Call;

/// How long nothing must have happened before a rank says that it has stalled.
const PATIENCE: Duration = Duration::from_millis(300);

/// A thread that goes to sleep in a call.
#[derive(Debug, Clone, Copy)]
pub struct Sleeper {
    pub call: Call,
    pub has_timeout: bool,
    pub sought: Option<Sought>,
    /// The engine's event count when it last found that it must wait.
    pub events_seen: u64,
}

#[derive(Default)]
pub struct Stall {
    sleepers: Vec<(u64, Sleeper)>,
    last_ticket: u64,
    /// The event count of the latest sleeper, and when it was first seen.
    quiet: Option<(u64, Instant)>,
    is_announced: bool,
}

impl Stall {
    /// Gives the ticket for [`get_up`](Self::get_up), and the longest that the thread may sleep.
    pub fn lie_down(&mut self, sleeper: Sleeper) -> (u64, Option<Duration>) {
        self.last_ticket += 1;
        self.sleepers.push((self.last_ticket, sleeper));
        (self.last_ticket, self.announce_when_due(sleeper))
    }

    fn announce_when_due(&mut self, sleeper: Sleeper) -> Option<Duration> {
        let (line, now) = (LINE.get().filter(|_| !sleeper.has_timeout)?, Instant::now());
        self.quiet.take_if(|(events, _)| *events != sleeper.events_seen);
        self.is_announced &= self.quiet.is_some();
        let (_, since) = *self.quiet.get_or_insert((sleeper.events_seen, now));
        let left = (since + PATIENCE).checked_duration_since(now);
        if left.is_none() && !std::mem::replace(&mut self.is_announced, true) {
            line.tell(&Note::Stalled);
        }
        left
    }

    pub fn get_up(&mut self, ticket: u64) {
        self.sleepers.retain(|(other, _)| *other != ticket);
    }

    /// The threads that sleep on, and whether the announcement still holds. If not, it will be made again.
    ///
    /// A thread that has missed an event is left out: it has been woken, however long it takes to run.
    pub fn review(&mut self, events: u64) -> (Vec<Sleeper>, bool) {
        let sleepers = self.sleepers.iter().map(|(_, sleeper)| *sleeper);
        let sleepers: Vec<_> = sleepers.filter(|sleeper| sleeper.events_seen == events).collect();
        self.is_announced &= sleepers.iter().any(|sleeper| !sleeper.has_timeout);
        (sleepers, self.is_announced)
    }
}
