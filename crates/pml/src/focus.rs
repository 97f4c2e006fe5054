//! While a blocking receive waits for one peer, the long messages of others stay in the transport.
//!
//! Their receives usually come next, and then take them with no copy in between. Their senders are held back
//! meanwhile, and so do not fill this rank's memory and cache with messages that it has no time for.

use sendi_btl::Rank;

use crate::request::Stage;
use crate::{ANY_SOURCE, Request, State};

/// How often a receive lets others wait. Its own message may depend on their sends' completing.
const PATIENCE: u32 = 512;

/// The latest blocking receive.
pub struct Focus {
    receive: Request,
    patience: u32,
}

impl State {
    #[inline]
    pub(crate) fn focus_on(&mut self, receive: Request) -> Request {
        self.focus = Some(Focus { receive, patience: PATIENCE });
        receive
    }

    pub(crate) fn is_out_of_focus(&mut self, from: Rank) -> bool {
        if !self.has_unexpected_assembly(from) {
            return false;
        }
        let Some(Focus { receive, patience: patience @ 1.. }) = &mut self.focus else { return false };
        let pending =
            self.requests.get(*receive).filter(|it| matches!(it.stage, Stage::Posted | Stage::Matched));
        let waits_elsewhere = pending.is_some_and(|it| ![from, ANY_SOURCE].contains(&it.envelope.peer()));
        *patience -= u32::from(waits_elsewhere);
        waits_elsewhere
    }
}
