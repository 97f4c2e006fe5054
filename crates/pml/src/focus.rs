//! While a blocking call waits for a receive from one peer, the long messages of others stay in the transport.
//!
//! Their receives usually come next, and then take them with no copy in between. Their senders are held back
//! meanwhile, and so do not fill this rank's memory and cache with messages that it has no time for.

use sendi_btl::Rank;

use crate::request::Stage;
use crate::wire::{Head, Kind};
use crate::{ANY_SOURCE, Request, State};

/// How often one receive has others wait, as its own message may depend on their sends' completing. It is also how
/// often one fragment waits, as something that is wanted may be behind it.
const PATIENCE: u32 = 512;

#[derive(Default)]
pub struct Focus {
    /// What the current poll is made for.
    pub request: Option<Request>,
    /// The last request to have had others wait, and how often.
    deferrals: (Option<Request>, u32),
}

impl State {
    /// Whether the fragment with this header is to wait, which is counted.
    pub(crate) fn defer(&mut self, from: Rank, head: Head) -> bool {
        if self.focus.deferrals.0 != self.focus.request {
            self.focus.deferrals = (self.focus.request, 0);
        }
        let is_patient = self.focus.deferrals.1.max(self.peers.get(from).deferrals) < PATIENCE;
        let waits = is_patient && self.is_focused_elsewhere(from) && self.is_unexpected(from, head);
        let peer = self.peers.get(from);
        peer.deferrals = if waits { peer.deferrals + 1 } else { 0 };
        self.focus.deferrals.1 += u32::from(waits);
        waits
    }

    fn is_focused_elsewhere(&self, from: Rank) -> bool {
        self.focus.request.and_then(|request| self.requests.get(request)).is_some_and(|slot| {
            matches!(slot.stage, Stage::Posted | Stage::Matched)
                && ![from, ANY_SOURCE].contains(&slot.envelope.peer())
        })
    }

    fn is_unexpected(&mut self, from: Rank, head: Head) -> bool {
        match head.kind() {
            Some(Kind::Short) => self.posted.find_receive(head.envelope(from)).is_none(),
            Some(Kind::More) => self.unclaimed_assembly(from).is_some(),
            _ => false,
        }
    }
}
