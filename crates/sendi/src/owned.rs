//! Nonblocking calls whose requests own their buffers, and are futures.

use std::pin::Pin;
use std::task::{Context, Poll, ready};

use bytemuck::Pod;
use sendi_runtime::{self as runtime, Allocation, Call, Envelope, Mode, Patience, Pml};

use crate::request::InFlight;
use crate::status::{Room, converted, elements};
use crate::{Communicator, Destination, Owned, Result, Source, Status, Tag};

const FINISHED: &str = "a request is not polled after it has given its result";

impl Communicator {
    /// Starts a send that takes `data`, and gives it back when complete.
    ///
    /// ```
    /// # let world = sendi::init()?;
    /// pollster::block_on(async {
    ///     let sending = world.isend(vec![1, 2, 3], world.rank(), 0)?;
    ///     let (received, _) = world.irecv::<i32>(world.rank(), 0)?.await?;
    ///     assert_eq!(received, sending.await?);
    ///     Ok::<(), sendi::Error>(())
    /// })?;
    /// # world.finalize()?; Ok::<(), sendi::Error>(())
    /// ```
    #[inline]
    pub fn isend<B: Owned>(&self, data: B, to: impl Into<Destination>, tag: i32) -> Result<OwnedSend<B>> {
        let (to, mode) = self.outgoing(to, tag)?;
        let mut sending = OwnedSend::idle(data);
        sending.start(to, mode)?;
        Ok(sending)
    }

    /// Starts a receive of a message of any length.
    pub fn irecv<T: Pod>(&self, from: impl Into<Source>, tag: impl Into<Tag>) -> Result<OwnedRecv<Vec<T>>> {
        OwnedRecv::allocating(self, self.incoming(from, tag)?, align_of::<T>(), elements)
    }

    /// Starts a receive that takes `buffer`, and gives it back with the message at its start.
    #[inline]
    pub fn irecv_into<B: Owned>(
        &self,
        mut buffer: B,
        from: impl Into<Source>,
        tag: impl Into<Tag>,
    ) -> Result<OwnedRecv<B>> {
        let (from, span) = (self.incoming(from, tag)?, buffer.span_mut());
        // SAFETY: the elements stay put when the buffer moves into the request, which ends the receive before
        // it gives the buffer back or drops it. Forgetting the request leaks the buffer.
        let posted = Posted::start(self, |pml| pml.recv(from, unsafe { span.buffer() }))?;
        let room = Room::of(span);
        Ok(OwnedRecv { posted, target: Some(Target::Given(buffer, room)) })
    }
}

/// A send that owns its buffer. Dropping it lets the send finish by itself.
///
/// The buffer cannot be touched meanwhile:
///
/// ```compile_fail,E0382
/// # let world = sendi::init()?;
/// let mut numbers = vec![0; 4];
/// let sending = world.isend(numbers, 0, 0)?;
/// numbers[0] = 1;
/// # world.finalize()?; Ok::<(), sendi::Error>(())
/// ```
#[derive(Debug)]
pub struct OwnedSend<B: Owned> {
    request: Option<runtime::Request>,
    buffer: Option<B>,
    patience: Patience,
}

impl<B: Owned> OwnedSend<B> {
    #[inline]
    pub(crate) fn idle(buffer: B) -> Self {
        Self { request: None, buffer: Some(buffer), patience: Patience::default() }
    }

    #[inline]
    pub(crate) fn start(&mut self, to: Envelope, mode: Mode) -> Result<()> {
        let span = self.buffer().span();
        // SAFETY: the elements stay put. Until the send is complete `buffer` refuses them, and `drop` hands
        // them to the engine.
        self.request = runtime::with(|pml| pml.send(to, unsafe { span.buffer() }, mode))?;
        Ok(())
    }

    #[inline]
    pub(crate) fn buffer(&mut self) -> &mut B {
        assert!(self.request.is_none(), "the buffer is in flight");
        self.buffer.as_mut().expect(FINISHED)
    }

    #[inline]
    pub(crate) fn settle(&mut self, call: Call) -> Result<()> {
        if let Some(request) = self.request {
            runtime::wait_until(call, |pml| pml.take(request))?;
            self.request = None;
        }
        Ok(())
    }

    #[inline]
    fn finish(&mut self, call: Call) -> Result<B> {
        self.settle(call).map(|()| self.buffer.take().expect(FINISHED))
    }

    /// Blocks until it is complete, and gives the buffer back.
    #[inline]
    #[track_caller]
    pub fn wait(mut self) -> Result<B> {
        self.finish(Call::here("wait"))
    }
}

impl<B: Owned> Future for OwnedSend<B> {
    type Output = Result<B>;

    #[inline]
    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Self::Output> {
        if let Some(request) = self.request {
            ready!(runtime::poll_request(request, &mut self.patience, context))?;
        }
        Poll::Ready(self.finish(Call::here("await")))
    }
}

impl<B: Owned> Drop for OwnedSend<B> {
    #[inline]
    fn drop(&mut self) {
        if let Some(request) = self.request {
            // After finalizing, the engine holds no buffer any more.
            _ = runtime::with(|pml| pml.detach(request, Box::new(self.buffer.take())));
        }
    }
}

/// A receive that owns its buffer, or makes one.
///
/// Dropping it loses no message, so it is safe under `select!` and time-outs. If it has matched already, the
/// drop waits for the rest of the message and puts it back in its place for the next receive. Only a message
/// that was too long for the buffer is gone.
///
/// ```
/// # let world = sendi::init()?;
/// let receiving = world.irecv::<u8>(sendi::Any, 0)?;
/// world.send(b"kept", world.rank(), 0)?;
/// drop(receiving);
/// assert_eq!(world.recv::<u8>(sendi::Any, 0)?.0, b"kept");
/// # world.finalize()?; Ok::<(), sendi::Error>(())
/// ```
#[must_use = "a receive is withdrawn when dropped"]
#[derive(Debug)]
pub struct OwnedRecv<B> {
    /// First, so that the receive has ended before its buffer is dropped.
    posted: Posted,
    target: Option<Target<B>>,
}

#[derive(Debug)]
enum Target<B> {
    Given(B, Room),
    Made(fn(Allocation) -> Result<B>),
}

impl<B> OwnedRecv<B> {
    pub(crate) fn allocating(
        comm: &Communicator,
        from: Envelope,
        align: usize,
        convert: fn(Allocation) -> Result<B>,
    ) -> Result<Self> {
        let posted = Posted::start(comm, |pml| pml.recv_allocating(from, align))?;
        Ok(Self { posted, target: Some(Target::Made(convert)) })
    }

    /// Blocks until the message is here.
    #[inline]
    #[track_caller]
    pub fn wait(mut self) -> Result<(B, Status)> {
        self.finish(Call::here("wait"))
    }

    /// As dropping it, but gives back the buffer that [`irecv_into`](Communicator::irecv_into) took.
    pub fn cancel(self) -> Option<B> {
        drop(self.posted);
        match self.target? {
            Target::Given(buffer, _) => Some(buffer),
            Target::Made(_) => None,
        }
    }

    pub(crate) fn cancel_if_unmatched(&self) -> Result<bool> {
        Ok(runtime::with(|pml| pml.cancel(self.posted.request.expect(FINISHED)))?)
    }

    #[inline]
    fn finish(&mut self, call: Call) -> Result<(B, Status)> {
        if let Some(Target::Made(convert)) = self.target {
            let message = self.posted.settle(call, Pml::take_allocated)?;
            return converted(&self.posted.comm, message, convert);
        }
        let outcome = self.posted.settle(call, Pml::take)?;
        let Some(Target::Given(buffer, room)) = self.target.take() else { panic!("{FINISHED}") };
        Ok((buffer, room.status(&self.posted.comm, &outcome)?))
    }
}

impl<B> Future for OwnedRecv<B> {
    type Output = Result<(B, Status)>;

    #[inline]
    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Self::Output> {
        let Posted { request, patience, .. } = &mut self.posted;
        ready!(runtime::poll_request(request.expect(FINISHED), patience, context))?;
        Poll::Ready(self.finish(Call::here("await")))
    }
}

// Neither ever pins its buffer.
impl<B: Owned> Unpin for OwnedSend<B> {}
impl<B> Unpin for OwnedRecv<B> {}

impl<B: Owned> InFlight for OwnedSend<B> {
    fn is_complete(&self, pml: &Pml) -> bool {
        self.request.is_complete(pml)
    }
}

impl<B> InFlight for OwnedRecv<B> {
    fn is_complete(&self, pml: &Pml) -> bool {
        self.posted.request.is_complete(pml)
    }
}

/// A receive that, when dropped, ends as if it had never been posted.
#[derive(Debug)]
pub(crate) struct Posted {
    pub request: Option<runtime::Request>,
    /// Also keeps the context from reuse while a message may be put back on it.
    pub comm: Communicator,
    patience: Patience,
}

impl Posted {
    #[inline]
    pub fn idle(comm: &Communicator) -> Self {
        Self { request: None, comm: comm.clone(), patience: Patience::default() }
    }

    #[inline]
    pub fn start(comm: &Communicator, post: impl FnOnce(&mut Pml) -> runtime::Request) -> Result<Self> {
        let mut posted = Self::idle(comm);
        posted.request = Some(runtime::with(post)?);
        Ok(posted)
    }

    #[inline]
    pub fn settle<T>(
        &mut self,
        call: Call,
        take: impl Fn(&mut Pml, runtime::Request) -> Option<T>,
    ) -> Result<T> {
        let request = self.request.expect(FINISHED);
        let taken = runtime::wait_until(call, |pml| take(pml, request))?;
        self.request = None;
        Ok(taken)
    }

    #[cold]
    fn withdraw(request: runtime::Request) {
        // After finalizing, the engine holds no buffer any more.
        _ = runtime::wait_until(Call::here("drop of a receive"), |pml| {
            pml.cancel(request);
            pml.put_back(request).then_some(())
        });
    }
}

impl Drop for Posted {
    #[inline]
    fn drop(&mut self) {
        if let Some(request) = self.request {
            Self::withdraw(request);
        }
    }
}
