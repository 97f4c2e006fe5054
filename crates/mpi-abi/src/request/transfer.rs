//! The handles of single sends and receives, which cost no allocation.
//!
//! The handle of a receive is the PML's own name for it, and that of a send is the same with a mark. One that
//! was over as it began has a constant handle.

use sendi_runtime::{Buffer, Envelope, Mode, Outcome, Pml, Request};

use super::{Ending, Operation};
use crate::comm::Comm;
use crate::constants::{ERR_REQUEST, REQUEST_NULL};
use crate::engine_cell::EngineCell;
use crate::error::Result;
use crate::status::Status;
use crate::table::{Handle, IN_TABLE, Kept, Object, PREDEFINED, Ref, bad_handle};

/// A send or a receive that has started.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Transfer(pub Handle);

const SEND: u64 = 1 << 62;

/// What only a status or an error needs to know of a receive.
#[derive(Clone, Copy)]
struct Note {
    request: Request,
    comm: Ref<Comm>,
    capacity: usize,
}

/// By the index in the request's name. A note is stale, and its communicator may be gone, once its request is.
static NOTES: EngineCell<Vec<Note>> = EngineCell::new(Vec::new());

/// Communicators that were freed while a note needed them.
static RETIRED: EngineCell<Vec<Kept<Comm>>> = EngineCell::new(Vec::new());

/// Keeps a communicator whose handle is gone for as long as a receive needs it.
pub fn retire(comm: Kept<Comm>) -> Result {
    /// Looking through the notes is put off until it costs no more than this many for each communicator.
    const NOTES_PER_SWEEP: usize = 64;
    let unneeded: Vec<_> = sendi_runtime::with(|pml| {
        let waiting = RETIRED.with(pml, |_, retired| {
            retired.push(comm);
            retired.len()
        });
        if waiting * NOTES_PER_SWEEP < NOTES.with(pml, |_, notes| notes.len()) {
            return Vec::new();
        }
        let needed = NOTES.with(pml, |pml, notes| {
            let live = notes.iter().filter(|note| pml.is_known(note.request));
            live.map(|note| note.comm.handle.0).collect::<std::collections::BTreeSet<_>>()
        });
        RETIRED.with(pml, |_, retired| {
            retired.extract_if(.., |comm| !needed.contains(&comm.found.handle.0)).collect()
        })
    })?;
    drop(unneeded);
    Ok(())
}

impl Transfer {
    pub const DONE: Self = Self(Handle(PREDEFINED as u64));
    pub const NO_PROCESS: Self = Self(Handle(PREDEFINED as u64 + 1));

    /// Whether `handle` has the form of a transfer's.
    #[inline(always)]
    pub fn of(handle: Handle) -> Option<Self> {
        (Self::DONE.0.0..IN_TABLE).contains(&handle.0).then_some(Self(handle))
    }

    /// Starts a send, unless it is to `MPI_PROC_NULL`.
    #[inline(always)]
    pub fn send(pml: &mut Pml, to: Option<Envelope>, from: Buffer, mode: Mode) -> Self {
        to.and_then(|to| pml.send(to, from, mode))
            .map_or(Self::DONE, |request| Self(Handle(request.to_bits() | SEND)))
    }

    /// Starts a receive, unless it is from `MPI_PROC_NULL`.
    #[inline(always)]
    pub fn recv(pml: &mut Pml, from: Option<Envelope>, into: Buffer, comm: Ref<Comm>) -> Self {
        let Some(from) = from else { return Self::NO_PROCESS };
        let capacity = into.len();
        let request = pml.recv(from, into);
        Self::receiving(pml, request, capacity, comm)
    }

    #[inline(always)]
    pub fn receiving(pml: &mut Pml, request: Request, capacity: usize, comm: Ref<Comm>) -> Self {
        #[cold]
        fn grow(notes: &mut Vec<Note>, request: Request, comm: Ref<Comm>, capacity: usize) {
            notes.resize(Handle(request.to_bits()).index() + 1, Note { request, comm, capacity });
        }
        let handle = Handle(request.to_bits());
        NOTES.with(pml, |_, notes| match notes.get_mut(handle.index()) {
            Some(place) => *place = Note { request, comm, capacity },
            None => grow(notes, request, comm, capacity),
        });
        Self(handle)
    }

    /// `None` for the constant handles.
    #[inline(always)]
    fn request(self) -> Option<Request> {
        Request::from_bits(self.0.0 & !SEND).filter(|_| self.0.0 > Self::NO_PROCESS.0.0)
    }

    #[inline(always)]
    pub fn is_complete(self, pml: &Pml) -> Result<bool> {
        match self.request() {
            Some(request) if !pml.is_complete(request) => self.check(pml, request).map(|()| false),
            _ => Ok(true),
        }
    }

    #[inline(always)]
    fn check(self, pml: &Pml, request: Request) -> Result {
        match pml.is_known(request) {
            true => Ok(()),
            false => Err(bad_handle(self.0, "request", REQUEST_NULL, ERR_REQUEST, Operation::NOUN)),
        }
    }

    /// Frees it if it has ended without an error. This is all that a wait with no status has to do.
    #[inline(always)]
    pub fn take_if_fine(self, pml: &mut Pml) -> bool {
        self.request().is_none_or(|request| {
            pml.peek(request).is_some_and(|outcome| !outcome.truncated) && pml.take(request).is_some()
        })
    }

    /// How a complete transfer ended. `free` makes its handle stale.
    #[inline(always)]
    pub fn ending(self, pml: &mut Pml, free: bool) -> Ending {
        let outcome =
            self.request().and_then(|request| if free { pml.take(request) } else { pml.peek(request) });
        match outcome {
            Some(Outcome { cancelled: true, .. }) => Status::CANCELLED.into(),
            Some(outcome) if self.0.0 & SEND == 0 => {
                let note = NOTES.with(pml, |_, notes| notes[self.0.index()]);
                Ending::of_receive(note.comm, outcome, note.capacity)
            }
            _ if self == Self::NO_PROCESS => Status::NO_PROCESS.into(),
            _ => Status::EMPTY.into(),
        }
    }

    pub fn cancel(self, pml: &mut Pml) -> Result {
        self.request().map_or(Ok(()), |request| self.check(pml, request).map(|()| _ = pml.cancel(request)))
    }

    /// Lets it finish unobserved, and drops `keep` when it has.
    pub fn detach(self, pml: &mut Pml, keep: impl Send + 'static) -> Result {
        self.request()
            .map_or(Ok(()), |request| self.check(pml, request).map(|()| pml.detach(request, Box::new(keep))))
    }
}
