//! Context ids, which keep the messages of different communicators apart.
//!
//! A context means something only to the receiver. Each process takes its own lowest free one for a new
//! communicator and tells the others, so nothing has to be agreed and threads cannot race.

use std::collections::BTreeSet;
use std::sync::Arc;

use parking_lot::Mutex;
use sendi_runtime::{ANY_SOURCE, ANY_TAG, Buffer, Envelope, Pml};

use crate::Result;

/// The consecutive contexts of one communicator.
#[derive(Debug, Clone, Copy)]
pub(super) enum Lane {
    PointToPoint,
    Collective,
    /// Making a communicator among only some of the ranks, under the program's own tag.
    Creation,
}

const LANES: [Lane; 3] = [Lane::PointToPoint, Lane::Collective, Lane::Creation];
const WIDTH: u32 = LANES.len() as u32;

struct Pool {
    returned: BTreeSet<u32>,
    never_used: u32,
}

/// Taken inside the engine's lock or alone, never around it.
static POOL: Mutex<Pool> = Mutex::new(Pool { returned: BTreeSet::new(), never_used: 2 * WIDTH });

/// This process's contexts for one communicator, returned when dropped.
#[derive(Debug)]
pub(super) struct Lease(u32);

impl Lease {
    pub const WORLD: Self = Self(0);
    pub const ALONE: Self = Self(WIDTH);

    /// The lowest contexts that are free, since low ones fit the short header.
    pub fn take() -> Result<Self> {
        Ok(sendi_runtime::with(|pml| {
            let mut pool = POOL.lock();
            // A receive may outlive its communicator, and must not match the next one's messages.
            let idle = |&first: &u32| LANES.iter().all(|&lane| !pml.has_posted(first + lane as u32));
            if let Some(first) = pool.returned.iter().copied().find(idle) {
                pool.returned.remove(&first);
                discard_unreceived(pml, first + Lane::PointToPoint as u32);
                return Self(first);
            }
            pool.never_used += WIDTH;
            Self(pool.never_used - WIDTH)
        })?)
    }

    /// Tells the reports what these contexts stand for.
    pub fn name(&self, given: &str, members: impl FnOnce() -> Vec<u32>) {
        let name = match (given, self.0 / WIDTH) {
            ("", 0) => "world".into(),
            ("", 1) => "self".into(),
            ("", number) => format!("communicator {number} ({})", sendi_runtime::list_ranks(&members())),
            _ => given.to_owned(),
        };
        for lane in LANES {
            sendi_runtime::name_context(self.0 + lane as u32, &name, !matches!(lane, Lane::PointToPoint));
        }
    }

    pub fn context(&self) -> u32 {
        self.0
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        POOL.lock().returned.insert(self.0);
    }
}

/// Nobody can receive what was sent to a freed communicator, and its successor must not.
fn discard_unreceived(pml: &mut Pml, context: u32) {
    while let Some(message) = pml.claim(Envelope { context, peer: ANY_SOURCE, tag: ANY_TAG }) {
        let request = pml.recv_claimed(message, Buffer::empty());
        pml.detach(request, Box::new(()));
    }
}

/// The first context of each member of a group.
#[derive(Debug, Clone)]
pub(super) enum Contexts {
    Same(u32),
    Each(Arc<[u32]>),
}

impl Contexts {
    pub fn of(contexts: Vec<u32>) -> Self {
        match contexts.first() {
            Some(&first) if contexts.iter().all(|&context| context == first) => Self::Same(first),
            _ => Self::Each(contexts.into()),
        }
    }

    #[inline]
    pub fn get(&self, rank: usize) -> u32 {
        match self {
            Self::Same(context) => *context,
            Self::Each(contexts) => contexts[rank],
        }
    }
}
