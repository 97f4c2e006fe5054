//! Which transport and path carried a rank's messages, from the library's own counters.

use std::collections::BTreeMap;

use sendi::raw::runtime::{self, Path};
use serde::{Deserialize, Serialize};

#[derive(Default, Serialize, Deserialize)]
pub struct Tally {
    /// By transport and path.
    messages: BTreeMap<(String, String), u64>,
    /// By transport, for those that have inline sends.
    inline_sends: BTreeMap<String, u64>,
}

impl Tally {
    /// All that this rank has sent.
    pub fn now() -> sendi::Result<Self> {
        Ok(runtime::with(|pml| {
            let mut tally = Self::default();
            for (btl, counters) in pml.counters().transports {
                for (path, traffic) in Path::ALL.into_iter().zip(counters.paths) {
                    tally.messages.insert((btl.into(), path.name().into()), traffic.messages);
                }
            }
            for transport in pml.transports() {
                let count = transport.btl.facts().into_iter().find(|(name, _)| name == "inline sends");
                let count = count.and_then(|(_, count)| count.parse::<u64>().ok());
                tally.inline_sends.extend(count.map(|count| (transport.name.into(), count)));
            }
            tally
        })?)
    }

    pub fn since(mut self, earlier: &Self) -> Self {
        self.messages.iter_mut().for_each(|(way, count)| *count -= earlier.messages[way]);
        self.inline_sends.iter_mut().for_each(|(btl, count)| *count -= earlier.inline_sends[btl]);
        self
    }

    pub fn merge(&mut self, other: Self) {
        for (way, count) in other.messages {
            *self.messages.entry(way).or_default() += count;
        }
        for (btl, count) in other.inline_sends {
            *self.inline_sends.entry(btl).or_default() += count;
        }
    }

    fn total(&self) -> u64 {
        self.messages.values().sum()
    }

    /// The transport and path that carried the most messages, and their share of all.
    pub fn commonest(&self) -> (String, String, f64) {
        let ((btl, path), count) =
            self.messages.iter().max_by_key(|(_, count)| **count).expect("has a transport");
        (btl.clone(), path.clone(), *count as f64 / self.total() as f64)
    }

    /// `None` if `btl` has no inline sends.
    pub fn has_inline_send_per_message(&self, btl: &str) -> Option<bool> {
        self.inline_sends.get(btl).map(|&count| count >= self.total())
    }
}
