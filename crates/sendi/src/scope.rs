//! Nonblocking calls on borrowed buffers.
//!
//! The scope, and not the request, answers for each borrow. A request can be dropped or forgotten, but the
//! scope's end cannot be skipped, and it does not pass until the engine has let go of every buffer.

use std::cell::RefCell;
use std::marker::PhantomData;
use std::ptr::NonNull;
use std::time::{Duration, Instant};

use sendi_runtime::{self as runtime, Call, Outcome, Pml};
use slab::Slab;

use crate::request::InFlight;
use crate::status::Room;
use crate::world::PANIC_STATUS;
use crate::{Communicator, Data, DataMut, Destination, Result, Source, Status, Tag, raw};

/// How long a scope that fails waits for transfers that cannot be cancelled.
const GRACE_AFTER_ERROR: Duration = Duration::from_secs(5);
/// Shorter, since a rank that panics must end the job within a second.
const GRACE_AFTER_PANIC: Duration = Duration::from_millis(500);

impl Communicator {
    /// Runs `body`, which may start sends and receives on borrowed buffers, and then waits for them all.
    ///
    /// ```
    /// # let world = sendi::init()?;
    /// let (rank, size) = (world.rank(), world.size());
    /// let (edge, mut ghost) = ([1.0; 64], [0.0; 64]);
    /// world.scope(|scope| {
    ///     scope.irecv_into(&mut ghost, (rank + size - 1) % size, 0)?;
    ///     scope.isend(&edge, (rank + 1) % size, 0)?;
    ///     Ok(())
    /// })?;
    /// assert_eq!(ghost, edge);
    /// # world.finalize()?; Ok::<(), sendi::Error>(())
    /// ```
    ///
    /// If `body` fails or panics, receives that have not matched are cancelled. Sends are not, and their
    /// buffers cannot be given back while a peer may read them: if one is still not complete five seconds
    /// after an error, or half a second after a panic, the job ends.
    #[inline]
    #[track_caller]
    pub fn scope<'env, T>(&'env self, body: impl for<'s> FnOnce(Scope<'s, 'env>) -> Result<T>) -> Result<T> {
        let open = Open::new(Call::here("scope"));
        let value = body(Scope { comm: self, open: &open, scope: PhantomData, env: PhantomData })?;
        open.finish()?;
        Ok(value)
    }
}

/// Starts sends and receives within [`Communicator::scope`].
///
/// Their requests may be ignored. A buffer in flight cannot be read,
///
/// ```compile_fail,E0503
/// # let world = sendi::init()?;
/// let mut numbers = [0; 4];
/// world.scope(|scope| {
///     std::mem::forget(scope.irecv_into(&mut numbers, 0, 0)?);
///     Ok(numbers[0])
/// })?;
/// # world.finalize()?; Ok::<(), sendi::Error>(())
/// ```
///
/// changed,
///
/// ```compile_fail,E0506
/// # let world = sendi::init()?;
/// let mut numbers = [0; 4];
/// world.scope(|scope| {
///     scope.isend(&numbers, 0, 0)?;
///     numbers[0] = 1;
///     Ok(())
/// })?;
/// # world.finalize()?; Ok::<(), sendi::Error>(())
/// ```
///
/// or freed:
///
/// ```compile_fail,E0597
/// # let world = sendi::init()?;
/// world.scope(|scope| {
///     let numbers = vec![0; 4];
///     scope.isend(&numbers, 0, 0)?;
///     Ok(())
/// })?;
/// # world.finalize()?; Ok::<(), sendi::Error>(())
/// ```
#[derive(Debug, Clone, Copy)]
pub struct Scope<'s, 'env: 's> {
    comm: &'s Communicator,
    open: &'s Open,
    /// Invariant, as in `std::thread::Scope`: if `'s` could shrink, a borrow could end before the scope.
    scope: PhantomData<&'s mut &'s ()>,
    env: PhantomData<&'env mut &'env ()>,
}

impl<'s> Scope<'s, '_> {
    /// The same scope, on another communicator.
    pub fn on(self, comm: &'s Communicator) -> Self {
        Self { comm, ..self }
    }

    /// Starts a send.
    #[inline(always)]
    pub fn isend(
        self,
        data: &'s (impl Data + ?Sized),
        to: impl Into<Destination>,
        tag: i32,
    ) -> Result<ScopedSend<'s>> {
        let (to, mode) = self.comm.outgoing(to, tag)?;
        let span = data.span();
        // SAFETY: `data` is borrowed until the scope ends, which waits for the send.
        let from = unsafe { span.buffer() };
        let request = runtime::with(
            #[inline(always)]
            move |pml| pml.send(to, from, mode),
        )?;
        Ok(ScopedSend(request.map(|request| self.open.add(request, Room::of(span)))))
    }

    /// Starts a receive into the start of `buffer`.
    #[inline(always)]
    pub fn irecv_into<D: DataMut + ?Sized>(
        self,
        buffer: &'s mut D,
        from: impl Into<Source>,
        tag: impl Into<Tag>,
    ) -> Result<ScopedRecv<'s, D>> {
        let from = self.comm.incoming(from, tag)?;
        let mut buffer = NonNull::from(buffer);
        // SAFETY: it came from a reference just now. Going through it keeps it valid for `wait`.
        let span = unsafe { buffer.as_mut() }.span_mut();
        // SAFETY: it is borrowed exclusively until the scope ends, and is lent back only after the receive.
        let into = unsafe { span.buffer() };
        let request = runtime::with(
            #[inline(always)]
            move |pml| pml.recv(from, into),
        )?;
        let entry = self.open.add(request, Room::of(span));
        Ok(ScopedRecv { entry, comm: self.comm, buffer, borrow: PhantomData })
    }

    /// Waits until everything started so far is complete. The end of the scope does so too.
    #[track_caller]
    pub fn wait_all(self) -> Result<()> {
        let transfers = self.open.transfers.borrow();
        raw::wait_all(Call::here("wait_all"), &*transfers, |pml, (_, open)| pml.is_complete(open.request))
    }
}

/// A send in a [`Scope`].
#[derive(Debug)]
pub struct ScopedSend<'s>(Option<Entry<'s>>);

impl ScopedSend<'_> {
    /// Waits until it is complete.
    #[inline]
    #[track_caller]
    pub fn wait(self) -> Result<()> {
        let call = Call::here("wait");
        self.0.map_or(Ok(()), |entry| entry.wait(call).map(drop))
    }
}

/// A receive in a [`Scope`], which can give its buffer back before the scope ends.
#[derive(Debug)]
pub struct ScopedRecv<'s, D: ?Sized> {
    entry: Entry<'s>,
    comm: &'s Communicator,
    /// Not a reference, which would claim that nothing else writes there.
    buffer: NonNull<D>,
    borrow: PhantomData<&'s mut D>,
}

impl<'s, D: ?Sized> ScopedRecv<'s, D> {
    /// Waits for the message.
    #[inline]
    #[track_caller]
    pub fn wait(self) -> Result<(&'s mut D, Status)> {
        let comm = self.comm;
        let (buffer, outcome) = self.finish(Call::here("wait"))?;
        Ok((buffer, Status::new(comm, &outcome)))
    }

    /// Withdraws the receive. If it has matched already, it finishes instead and gives a status.
    #[track_caller]
    pub fn cancel(self) -> Result<(&'s mut D, Option<Status>)> {
        let comm = self.comm;
        let cancelled = runtime::with(|pml| pml.cancel(self.entry.request))?;
        let (buffer, outcome) = self.finish(Call::here("cancel"))?;
        Ok((buffer, (!cancelled).then(|| Status::new(comm, &outcome))))
    }

    #[inline]
    fn finish(mut self, call: Call) -> Result<(&'s mut D, Outcome)> {
        let outcome = self.entry.wait(call)?;
        // SAFETY: the receive is over, so the exclusive borrow for `'s` is ours alone again.
        Ok((unsafe { self.buffer.as_mut() }, outcome))
    }
}

impl InFlight for ScopedSend<'_> {
    #[inline]
    fn is_complete(&self, pml: &Pml) -> bool {
        self.0.as_ref().is_none_or(|entry| pml.is_complete(entry.request))
    }
}

impl<D: ?Sized> InFlight for ScopedRecv<'_, D> {
    #[inline]
    fn is_complete(&self, pml: &Pml) -> bool {
        pml.is_complete(self.entry.request)
    }
}

/// One transfer's place in its scope.
#[derive(Debug)]
struct Entry<'s> {
    open: &'s Open,
    key: usize,
    request: runtime::Request,
}

impl Entry<'_> {
    #[inline]
    fn wait(self, call: Call) -> Result<Outcome> {
        let outcome = runtime::wait_until(call, |pml| pml.take(self.request))?;
        self.open.transfers.borrow_mut().remove(self.key).room.check(&outcome)?;
        Ok(outcome)
    }
}

#[derive(Debug)]
struct Transfer {
    request: runtime::Request,
    room: Room,
}

impl Transfer {
    /// Takes it if it is complete, and keeps the first error.
    #[inline(always)]
    fn take(&self, pml: &mut Pml, verdict: &mut Result<()>) -> bool {
        pml.take_filled(self.request, |len| len == self.room.capacity()) || self.take_otherwise(pml, verdict)
    }

    #[inline(never)]
    fn take_otherwise(&self, pml: &mut Pml, verdict: &mut Result<()>) -> bool {
        let Some(outcome) = pml.take(self.request) else { return false };
        if verdict.is_ok() {
            *verdict = self.room.check(&outcome);
        }
        true
    }
}

thread_local! {
    /// The empty lists of this thread's earlier scopes, so that a scope allocates nothing.
    static SPARE: RefCell<Vec<Slab<Transfer>>> = const { RefCell::new(Vec::new()) };
}

/// The transfers of a scope whose results have not been taken.
#[derive(Debug)]
struct Open {
    transfers: RefCell<Slab<Transfer>>,
    call: Call,
}

impl Open {
    #[inline]
    fn new(call: Call) -> Self {
        let spare = SPARE.try_with(|spare| spare.borrow_mut().pop());
        Self { transfers: RefCell::new(spare.ok().flatten().unwrap_or_default()), call }
    }

    #[inline(always)]
    fn add(&self, request: runtime::Request, room: Room) -> Entry<'_> {
        Entry { open: self, key: self.transfers.borrow_mut().insert(Transfer { request, room }), request }
    }

    /// Waits for them all, and reports the first message that did not fit.
    fn finish(&self) -> Result<()> {
        let mut transfers = self.transfers.borrow_mut();
        let mut verdict = Ok(());
        if !transfers.is_empty() {
            raw::wait_all(
                self.call,
                &*transfers,
                #[inline(always)]
                |pml, (_, transfer)| transfer.take(pml, &mut verdict),
            )?;
            transfers.clear();
        }
        verdict
    }

    #[cold]
    fn abandon(&mut self) {
        let transfers = self.transfers.get_mut();
        let (status, failure, grace) = match std::thread::panicking() {
            true => (PANIC_STATUS, "panicked", GRACE_AFTER_PANIC),
            false => (1, "failed", GRACE_AFTER_ERROR),
        };
        let drained = |pml: &mut Pml| {
            transfers.retain(|_, open| {
                pml.cancel(open.request);
                pml.take(open.request).is_none()
            });
            transfers.is_empty().then_some(())
        };
        // An error here means that the library has been finalized, and holds no buffer any more.
        if let Ok(None) = runtime::wait_until_deadline(self.call, Instant::now() + grace, drained) {
            let place = self.call.location.map_or_default(|at| format!(" at {at}"));
            let cause = format!("{failure} in the scope{place}, while a peer had yet to finish a message");
            runtime::abort(status, &cause);
        }
        transfers.clear();
    }
}

impl Drop for Open {
    #[inline]
    fn drop(&mut self) {
        if !self.transfers.get_mut().is_empty() {
            self.abandon();
        }
        // A thread that is ending has no use for the list.
        _ = SPARE.try_with(|spare| spare.borrow_mut().push(self.transfers.take()));
    }
}
