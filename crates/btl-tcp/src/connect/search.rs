//! The attempts to reach one peer, and what to say when all have failed.

use std::io;
use std::net::SocketAddr;
use std::time::Instant;

use sendi_btl::{Error, Rank};

use crate::INTERFACES;
use crate::address::Secret;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Purpose {
    /// To carry data.
    Rail,
    /// A sentinel beside a rail that works, so that failing to post it is a loss.
    Guard,
    /// A sentinel to a watched peer, by an address that may not work.
    Watch,
}

/// The wish to connect to one listener, which may take several connections.
#[derive(Clone)]
pub struct Dial {
    pub peer: Rank,
    pub host: String,
    pub target: SocketAddr,
    pub secret: Secret,
    pub purpose: Purpose,
    pub since: Instant,
}

/// The dials to a peer that has no rail yet.
pub struct Search {
    open: usize,
    failures: Vec<String>,
}

impl Search {
    pub fn new(dials: usize) -> Self {
        Self { open: dials, failures: Vec::new() }
    }

    /// Notes a failure. After the last, returns the error for all.
    pub fn failed(&mut self, dial: &Dial, cause: &io::Error) -> Option<Error> {
        self.failures.push(format!("{}: {cause}", dial.target));
        self.open -= 1;
        (self.open == 0).then(|| Error::PeerLost {
            peer: dial.peer,
            cause: format!(
                "no address of its host {} leads to it ({}); if it still runs, check the firewall and {}",
                dial.host,
                self.failures.join("; "),
                INTERFACES.name
            ),
        })
    }
}
