//! Collective operations on untyped buffers: describe one as a [`Collective`], then [`run`] or [`start`] it.

use std::pin::pin;
use std::task::{Context, Poll, Waker};

pub use sendi_collective::{Collective, Data, Error, Op, Operator, Parts, Root, Scalar};
use sendi_collective::{Port, Ticket, Topology, View};
use sendi_runtime::{Buffer, Call, Envelope, Mode, Phase, Request, Task};

use super::Comm;
pub use super::brief::Started;
use super::comm::TAG_BITS;
use super::shelf::{Loan, Shelf};
use super::stage::{self, Stage};
use crate::Result;

/// Puts a persistent collective's tag beyond those of the others, which come round again while it lives.
const PERSISTENT: i32 = 1 << TAG_BITS;
/// Marks the tag of a parcel's label.
const LABEL: i32 = PERSISTENT << 1;
/// Marks that of a board's ticket, which the bytes of a program must never be taken for.
pub(super) const TICKET: i32 = LABEL << 1;

/// While its readers lag by more than these bytes or parcels, a rank sends messages.
static PARCELS: Shelf = Shelf::new(8 << 20, 64);

/// Takes part in `collective`, and returns once this rank's part is over.
#[inline(always)]
pub fn run(call: Call, comm: &Comm, collective: &Collective) -> Result<()> {
    match run_briefly(&call, comm, collective) {
        Some(result) => result.map_err(|error| *error),
        None => run_in_full(&call, comm, collective),
    }
}

/// The fast path of [`run`], or `None` if the collective does not qualify.
#[inline(always)]
pub fn run_briefly(
    call: &Call,
    comm: &Comm,
    collective: &Collective,
) -> Option<Result<(), Box<crate::Error>>> {
    let brief = collective.as_brief(comm.topology())?;
    if suits_board(comm, collective) {
        return None;
    }
    Some(super::brief::perform(call, comm, take_tag(comm, collective), brief))
}

/// Whether [`run_in_full`] has a fast path of its own for it.
#[inline(always)]
pub fn suits_board(comm: &Comm, collective: &Collective) -> bool {
    collective.suits_board(comm.topology())
}

/// What [`run`] does if [`run_briefly`] declines.
pub fn run_in_full(call: &Call, comm: &Comm, collective: &Collective) -> Result<()> {
    if suits_board(comm, collective) {
        ensure_running()?;
        collective.check(comm.topology())?;
        if comm.board().run(call, comm, collective)? {
            return Ok(());
        }
    }
    run_by_messages(call, comm, collective, 0)
}

/// `mark` is set in their tag.
pub(super) fn run_by_messages(call: &Call, comm: &Comm, collective: &Collective, mark: i32) -> Result<()> {
    let (topology, tag) = begin(comm, collective)?;
    let mut port = Messages::new(comm, tag | mark, Blocking(*call));
    let poll = pin!(collective.run(topology, &mut port)).poll(&mut Context::from_waker(Waker::noop()));
    let Poll::Ready(result) = poll else { unreachable!("every wait blocks") };
    port.end(result)
}

/// Starts `collective`, which every wait and test then advances, whether or not the task is kept.
///
/// `keep` is handed back once the buffers are no longer in use.
pub fn start<T: Send + 'static>(comm: &Comm, collective: Collective, keep: T) -> Result<Task<Result<T>>> {
    let (_, tag) = begin(comm, &collective)?;
    Ok(spawn(comm.clone(), tag, collective, keep))
}

/// The fast path of [`start`], or `None` if the collective does not qualify. It must be finished.
#[inline]
pub fn start_briefly(comm: &Comm, collective: &Collective) -> Option<Result<Started>> {
    let brief = collective.as_brief(comm.topology())?.detached()?;
    Some(Started::new(comm, take_tag(comm, collective), brief))
}

/// Sets up a persistent collective, and gives the function that starts it.
///
/// Ranks set these up in one order but may start them in any (MPI 5.0, section 6.13), so each keeps one tag.
pub fn prepare(comm: &Comm, collective: Collective) -> Result<impl Fn() -> Task<Result<()>> + use<>> {
    let (comm, (_, tag)) = (comm.clone(), begin(comm, &collective)?);
    Ok(move || spawn(comm.clone(), tag | PERSISTENT, collective.clone(), ()))
}

fn spawn<T: Send + 'static>(comm: Comm, tag: i32, collective: Collective, keep: T) -> Task<Result<T>> {
    sendi_runtime::spawn(async move { perform(&comm, tag, &collective).await.map(|()| keep) })
}

/// Each rank's words, end to end.
pub(super) async fn allgather_words(comm: &Comm, tag: i32, mine: &[u64]) -> Result<Vec<u64>> {
    let (mut all, len) = (mine.repeat(comm.size()), size_of_val(mine));
    // SAFETY: `all` has a part for each rank, and a task runs to its end.
    let into = unsafe { Parts::even(Data::bytes(all.as_mut_ptr().cast(), len), len as isize) };
    perform(comm, tag, &Collective::Allgather { from: None, into }).await.map(|()| all)
}

pub(super) async fn broadcast_words(comm: &Comm, tag: i32, words: &mut [u64], root: usize) -> Result<()> {
    // SAFETY: the words are borrowed throughout, and a task runs to its end.
    let data = unsafe { Data::bytes(words.as_mut_ptr().cast(), size_of_val(words)) };
    let broadcast = Collective::Broadcast { data, root: Root::Rank(root) };
    broadcast.check(comm.topology())?;
    perform(comm, tag, &broadcast).await
}

/// Checks the arguments and takes a tag.
#[inline(always)]
fn begin<'a>(comm: &'a Comm, collective: &Collective) -> Result<(&'a Topology, i32)> {
    ensure_running()?;
    collective.check(comm.topology())?;
    Ok((comm.topology(), take_tag(comm, collective)))
}

#[inline]
fn ensure_running() -> Result<()> {
    if sendi_runtime::phase() == Phase::Running { Ok(()) } else { super::job().map(drop) }
}

/// The kind is part of it, so that ranks which call different operations never take each other's data.
#[inline(always)]
pub(super) fn take_tag(comm: &Comm, collective: &Collective) -> i32 {
    const KIND_SHIFT: u32 = TAG_BITS - Collective::KINDS.ilog2();
    comm.next_collective_tag() ^ (collective.kind() << KIND_SHIFT) as i32
}

async fn perform(comm: &Comm, tag: i32, collective: &Collective) -> Result<()> {
    let mut port = Messages::new(comm, tag, Suspending);
    let result = collective.run(comm.topology(), &mut port).await;
    port.end(result)
}

/// The messages of one collective, which all carry its tag.
struct Messages<'a, W> {
    comm: &'a Comm,
    /// The local group of an intercommunicator.
    local: Option<Comm>,
    tag: i32,
    waiting: W,
    stage: Stage,
    /// Set if another thread finalized meanwhile. Nothing moves after that, so the rest runs idle.
    failure: Option<sendi_runtime::Error>,
}

impl<'a, W> Messages<'a, W> {
    #[inline]
    fn new(comm: &'a Comm, tag: i32, waiting: W) -> Self {
        Self {
            comm,
            local: comm.is_inter().then(|| comm.local_part(tag)),
            tag,
            waiting,
            stage: Stage::NONE,
            failure: None,
        }
    }

    #[inline]
    fn envelope(&self, peer: usize, address: impl Fn(&Comm, usize, i32) -> Envelope) -> Envelope {
        let (comm, rank) = match &self.local {
            None => (self.comm, peer),
            Some(local) if peer < local.size() => (local, peer),
            Some(local) => (self.comm, peer - local.size()),
        };
        address(comm, rank, self.tag)
    }

    #[inline]
    fn note<T>(&mut self, result: Result<T, sendi_runtime::Error>) -> Option<T> {
        result.map_err(|failure| self.failure = Some(failure)).ok()
    }

    #[inline]
    fn end(self, result: Result<(), Error>) -> Result<()> {
        match self.failure {
            Some(failure) => Err(failure.into()),
            None => Ok(result?),
        }
    }
}

impl<W: Waiting> Port for Messages<'_, W> {
    type Request = Option<Request>;

    fn stage(&mut self) -> Option<(Data, Ticket)> {
        self.stage.get()
    }

    fn visit(&mut self, peer: usize, ticket: Ticket) -> Option<Data> {
        stage::visit(self.envelope(peer, Comm::collective_to).peer(), ticket)
    }

    fn pack(&mut self, data: View, readers: impl Iterator<Item = usize>) -> Option<Ticket> {
        let peers = readers.map(|reader| self.envelope(reader, Comm::collective_to).peer());
        // Few lengths, so that a parcel is soon used again.
        let (parcel, ticket) = PARCELS.lend(data.len().next_power_of_two(), peers)?;
        parcel.view().copy_from(data);
        Some(ticket)
    }

    fn unpack(&mut self, peer: usize, ticket: Ticket, len: usize, read: impl FnOnce(View)) {
        let parcel = Loan::borrow(self.envelope(peer, Comm::collective_to).peer(), ticket, len);
        self.note(parcel).flatten().inspect(|parcel| read(parcel.view()));
    }

    fn use_labels(&mut self, labels: bool) {
        // There any tag may be taken, and the lengths are the library's own, so that they agree.
        if self.comm.has_programs_tag() {
            return;
        }
        self.tag = if labels { self.tag | LABEL } else { self.tag & !LABEL };
    }

    #[inline]
    fn start_send(&mut self, to: usize, data: View) -> Option<Self::Request> {
        let to = self.envelope(to, Comm::collective_to);
        self.note(sendi_runtime::with(|pml| pml.send(to, buffer(data), Mode::Standard)))?.map(Some)
    }

    #[inline]
    fn start_recv(&mut self, from: usize, into: View) -> Self::Request {
        let from = self.envelope(from, Comm::collective_from);
        self.note(sendi_runtime::with(|pml| pml.recv(from, buffer(into))))
    }

    #[inline]
    async fn finish(&mut self, request: Self::Request) -> usize {
        match (request, self.waiting.blocks_in()) {
            (None, _) => 0,
            (Some(request), None) => sendi_runtime::completion(request).await.len,
            (Some(request), Some(call)) => {
                self.note(sendi_runtime::wait_until(call, |pml| pml.take(request))).map_or(0, |done| done.len)
            }
        }
    }

    #[inline]
    async fn recv(&mut self, from: usize, into: View<'_>) -> usize {
        let Some(call) = self.waiting.blocks_in() else {
            let request = self.start_recv(from, into);
            return self.finish(request).await;
        };
        let from = self.envelope(from, Comm::collective_from);
        self.note(sendi_runtime::recv(call, from, buffer(into))).map_or(0, |done| done.len)
    }
}

/// How a collective waits. It is a type, so that the blocking form is compiled with no way to suspend.
trait Waiting {
    fn blocks_in(&self) -> Option<Call>;
}

struct Blocking(Call);
struct Suspending;

impl Waiting for Blocking {
    #[inline]
    fn blocks_in(&self) -> Option<Call> {
        Some(self.0)
    }
}

impl Waiting for Suspending {
    #[inline]
    fn blocks_in(&self) -> Option<Call> {
        None
    }
}

#[inline(always)]
pub(super) fn buffer(view: View) -> Buffer {
    // SAFETY: a view is valid until its request has been finished.
    unsafe {
        match view.layout() {
            None => Buffer::contiguous(view.base(), view.len()),
            Some(layout) => Buffer::strided(view.base(), view.len(), layout.clone()),
        }
    }
}
