//! Calls that return once their buffers are free again.

use std::time::Duration;

use bytemuck::Pod;
use sendi_runtime::{self as runtime, Allocation, Call, Pml};

use crate::owned::Posted;
use crate::status::{Room, converted, elements};
use crate::{Communicator, Data, DataMut, Destination, Request, Result, Source, Status, Tag, raw};

impl Communicator {
    /// Sends `data`, and returns once it may be changed (MPI 5.0, section 3.2). For a long message that is
    /// only after the receive has started.
    ///
    /// Two messages from one sender that match the same receive arrive in order.
    ///
    /// ```
    /// # let world = sendi::init()?;
    /// world.send(&[1, 2, 3], world.rank(), 0)?;
    /// let mut numbers = [0; 8];
    /// let status = world.recv_into(&mut numbers, world.rank(), 0)?;
    /// assert_eq!(numbers[..status.count::<i32>()], [1, 2, 3]);
    /// # world.finalize()?; Ok::<(), sendi::Error>(())
    /// ```
    #[inline]
    #[track_caller]
    pub fn send(&self, data: &(impl Data + ?Sized), to: impl Into<Destination>, tag: i32) -> Result<()> {
        let (to, mode) = self.outgoing(to, tag)?;
        // SAFETY: `data` is borrowed for the call, which outlasts the send.
        Ok(runtime::send(Call::here("send"), to, unsafe { data.span().buffer() }, mode)?)
    }

    /// Sends `data` if a transport takes it this instant. `false` means that nothing was sent: the message
    /// is too long for send-immediate, there is no room, or the peer is not connected yet.
    #[inline]
    pub fn try_send<T: Pod>(&self, data: &[T], to: usize, tag: i32) -> Result<bool> {
        let to = self.raw().to(to, tag)?;
        if runtime::with(|pml| pml.try_send(to, bytemuck::cast_slice(data)))? {
            return Ok(true);
        }
        // Lets a caller that only ever retries get its connection and its room.
        runtime::progress()?;
        Ok(false)
    }

    /// Receives a message into the start of `buffer`. A longer message is an error.
    #[inline]
    #[track_caller]
    pub fn recv_into(
        &self,
        buffer: &mut (impl DataMut + ?Sized),
        from: impl Into<Source>,
        tag: impl Into<Tag>,
    ) -> Result<Status> {
        let (from, span) = (self.incoming(from, tag)?, buffer.span_mut());
        // SAFETY: `buffer` is borrowed exclusively for the call, which outlasts the receive.
        let outcome = runtime::recv(Call::here("recv_into"), from, unsafe { span.buffer() })?;
        Room::of(span).status(self, &outcome)
    }

    /// Receives a message of any length.
    #[track_caller]
    pub fn recv<T: Pod>(&self, from: impl Into<Source>, tag: impl Into<Tag>) -> Result<(Vec<T>, Status)> {
        let from = self.incoming(from, tag)?;
        self.receive(Call::here("recv"), |pml| pml.recv_allocating(from, align_of::<T>()), elements)
    }

    /// As [`recv`](Self::recv), or `None` if no message has come within `timeout`. No message is lost: one
    /// that comes too late waits for the next receive.
    ///
    /// ```
    /// # let world = sendi::init()?;
    /// let patience = std::time::Duration::from_millis(10);
    /// assert!(world.recv_timeout::<u8>(sendi::Any, 0, patience)?.is_none());
    /// # world.finalize()?; Ok::<(), sendi::Error>(())
    /// ```
    #[track_caller]
    pub fn recv_timeout<T: Pod>(
        &self,
        from: impl Into<Source>,
        tag: impl Into<Tag>,
        timeout: Duration,
    ) -> Result<Option<(Vec<T>, Status)>> {
        let receiving = self.irecv(from, tag)?;
        if !receiving.wait_timeout(timeout)? && receiving.cancel_if_unmatched()? {
            return Ok(None);
        }
        receiving.wait().map(Some)
    }

    /// Sends and receives at once, under one tag, so that ranks in a ring cannot wait for each other.
    #[inline]
    #[track_caller]
    pub fn sendrecv(
        &self,
        data: &(impl Data + ?Sized),
        to: impl Into<Destination>,
        buffer: &mut (impl DataMut + ?Sized),
        from: impl Into<Source>,
        tag: i32,
    ) -> Result<Status> {
        let ((to, mode), from, span) =
            (self.outgoing(to, tag)?, self.incoming(from, tag)?, buffer.span_mut());
        // SAFETY: both are borrowed for the call, which outlasts the send and the receive.
        let (sent, received) = unsafe { (data.span().buffer(), span.buffer()) };
        let outcome = raw::sendrecv(Call::here("sendrecv"), (to, sent, mode), (from, received))?;
        Room::of(span).status(self, &outcome)
    }

    /// Waits for a message and describes it, leaving it to be received.
    #[track_caller]
    pub fn probe(&self, from: impl Into<Source>, tag: impl Into<Tag>) -> Result<Status> {
        let from = self.incoming(from, tag)?;
        Ok(Status::new(self, &runtime::wait_until(Call::here("probe"), |pml| pml.probe(from))?))
    }

    /// As [`probe`](Self::probe), or `None` if no such message is here.
    pub fn try_probe(&self, from: impl Into<Source>, tag: impl Into<Tag>) -> Result<Option<Status>> {
        let from = self.incoming(from, tag)?;
        Ok(raw::test(|pml| pml.probe(from))?.map(|outcome| Status::new(self, &outcome)))
    }

    /// Waits for a message and reserves it, so that no other thread can receive it (`MPI_Mprobe`).
    #[track_caller]
    pub fn claim(&self, from: impl Into<Source>, tag: impl Into<Tag>) -> Result<Message<'_>> {
        let from = self.incoming(from, tag)?;
        Ok(Message::new(self, runtime::wait_until(Call::here("claim"), |pml| pml.claim(from))?))
    }

    /// As [`claim`](Self::claim), or `None` if no such message is here.
    pub fn try_claim(&self, from: impl Into<Source>, tag: impl Into<Tag>) -> Result<Option<Message<'_>>> {
        let from = self.incoming(from, tag)?;
        Ok(raw::test(|pml| pml.claim(from))?.map(|claimed| Message::new(self, claimed)))
    }

    /// Waits for the receive with no buffer that `post` starts.
    pub(crate) fn receive<T>(
        &self,
        call: Call,
        post: impl FnOnce(&mut Pml) -> runtime::Request,
        convert: impl FnOnce(Allocation) -> Result<T>,
    ) -> Result<(T, Status)> {
        let request = runtime::with(post)?;
        converted(self, runtime::wait_until(call, |pml| pml.take_allocated(request))?, convert)
    }
}

/// A message reserved by [`Communicator::claim`]. Dropping it leaves it for another receive.
///
/// ```
/// # let world = sendi::init()?;
/// world.send(&[1u16, 2, 3], world.rank(), 0)?;
/// let message = world.claim(sendi::Any, 0)?;
/// let mut numbers = vec![0u16; message.status().count::<u16>()];
/// message.recv_into(&mut numbers)?;
/// assert_eq!(numbers, [1, 2, 3]);
/// # world.finalize()?; Ok::<(), sendi::Error>(())
/// ```
#[derive(Debug)]
pub struct Message<'a> {
    comm: &'a Communicator,
    status: Status,
    claimed: Option<runtime::Message>,
}

impl<'a> Message<'a> {
    fn new(comm: &'a Communicator, claimed: runtime::Message) -> Self {
        Self { comm, status: Status::new(comm, &claimed.outcome()), claimed: Some(claimed) }
    }

    fn take(mut self) -> (&'a Communicator, runtime::Message) {
        (self.comm, self.claimed.take().expect("taken only here and when dropped"))
    }

    /// Its sender, tag and length.
    pub fn status(&self) -> Status {
        self.status
    }

    /// Receives it into the start of `buffer`.
    #[track_caller]
    pub fn recv_into(self, buffer: &mut (impl DataMut + ?Sized)) -> Result<Status> {
        let ((comm, claimed), span) = (self.take(), buffer.span_mut());
        // SAFETY: `buffer` is borrowed exclusively for the call, which outlasts the receive.
        let request = runtime::with(|pml| pml.recv_claimed(claimed, unsafe { span.buffer() }))?;
        Room::of(span).status(comm, &runtime::wait_until(Call::here("recv_into"), |pml| pml.take(request))?)
    }

    /// Receives it into a new vector.
    #[track_caller]
    pub fn recv<T: Pod>(self) -> Result<(Vec<T>, Status)> {
        let (comm, claimed) = self.take();
        comm.receive(
            Call::here("recv"),
            |pml| pml.recv_claimed_allocating(claimed, align_of::<T>()),
            elements,
        )
    }
}

impl Drop for Message<'_> {
    fn drop(&mut self) {
        if let Some(claimed) = self.claimed.take() {
            drop(Posted::start(self.comm, |pml| pml.recv_claimed_allocating(claimed, 1)));
        }
    }
}
