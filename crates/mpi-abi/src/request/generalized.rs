//! Generalized requests (MPI 5.0, section 13.2).
//!
//! Each is a receive that nothing will match. Completing the request cancels the receive, which wakes a thread
//! that waits for it in the way that any other completion does.

use std::sync::atomic::{AtomicU8, Ordering};

use sendi::raw;
use sendi_runtime::Buffer;

use super::{Activity, Ending, Kind, Operation, Transfer};
use crate::argument::{Address, Out};
use crate::callback::Optional;
use crate::comm::Comm;
use crate::constants::{COMM_SELF, ERR_REQUEST};
use crate::error::{Error, Result, ensure};
use crate::status::Status;
use crate::table::{Handle, Object, Ref};

/// Above the tag of any collective.
const UNSENT_TAG: i32 = i32::MAX;

const COMPLETED: u8 = 1;
const ABANDONED: u8 = 2;

pub struct Generalized {
    query: Optional,
    free: Optional,
    cancel: Optional,
    state: Address,
    /// Whichever of `COMPLETED` and `ABANDONED` comes second frees the request.
    events: AtomicU8,
}

impl Generalized {
    /// Adds `event`, and returns the earlier ones.
    fn record(&self, event: u8) -> u8 {
        // The thread that frees the request sees all that the other did.
        self.events.fetch_or(event, Ordering::AcqRel)
    }

    pub(super) fn ending(&self, free: bool) -> Ending {
        let mut status = Status::EMPTY;
        let queried = self.query.query_request(self.state, &mut status);
        let freed = if free { self.free.free_request(self.state) } else { Ok(()) };
        Ending { status, error: queried.and(freed).err() }
    }

    pub(super) fn cancel(&self) -> Result {
        self.cancel.cancel_request(self.state, self.record(0) & COMPLETED != 0)
    }

    /// The handle stays valid for `MPI_Grequest_complete`.
    pub(super) fn abandon(&self, operation: Ref<Operation>) -> Result {
        if self.record(ABANDONED) & COMPLETED == 0 { Ok(()) } else { self.destroy(operation) }
    }

    fn destroy(&self, operation: Ref<Operation>) -> Result {
        let _alive = Operation::table().release(operation.handle);
        operation.detach()?;
        self.free.free_request(self.state)
    }
}

pub fn grequest_start(
    query: Optional,
    free: Optional,
    cancel: Optional,
    state: Address,
    request: Out<Handle>,
) -> Result {
    let (comm, nobody) = (Comm::find(COMM_SELF, "comm")?, raw::Comm::alone()?.collective_from(0, UNSENT_TAG));
    let signal = sendi_runtime::with(|pml| Transfer::recv(pml, Some(nobody), Buffer::empty(), comm))?;
    let kind = Kind::Generalized(Generalized { query, free, cancel, state, events: AtomicU8::new(0) });
    Operation::new(None, kind, Some(Activity::Transfer(signal))).publish(request)
}

pub fn grequest_complete(operation: Ref<Operation>) -> Result {
    // A waiting thread frees the request as soon as it is complete.
    let _alive = operation.keep();
    let Kind::Generalized(callbacks) = &operation.kind else {
        return Err(Error::new(ERR_REQUEST, "request did not come from MPI_Grequest_start"));
    };
    let earlier = callbacks.record(COMPLETED);
    ensure!(earlier & COMPLETED == 0, ERR_REQUEST, "request is complete already");
    // The only failure is that another thread has freed the request meanwhile.
    _ = operation.cancel();
    if earlier & ABANDONED == 0 { Ok(()) } else { callbacks.destroy(operation) }
}
