//! Operations in flight, of any kind, and waiting for several.

use sendi_runtime::{ANY_SOURCE, ANY_TAG, Buffer, Call, Envelope, Mode, Outcome, Pml, Task};

use crate::Result;

/// The outcome of an operation that received nothing.
pub const NOTHING: Outcome =
    Outcome { peer: ANY_SOURCE, tag: ANY_TAG, len: 0, truncated: false, cancelled: false };

/// An operation that has started. Its methods take the engine, so that many can share one hold of the lock.
pub enum Request {
    /// It needed no request, or its result has been taken.
    Done,
    /// A send or a receive.
    Transfer(sendi_runtime::Request),
    /// A nonblocking collective.
    Task(Task<Result<()>>),
}

impl Request {
    /// Starts a send.
    #[inline]
    pub fn send(pml: &mut Pml, to: Envelope, from: Buffer, mode: Mode) -> Self {
        pml.send(to, from, mode).map_or(Self::Done, Self::Transfer)
    }

    /// Starts a receive.
    #[inline]
    pub fn recv(pml: &mut Pml, from: Envelope, into: Buffer) -> Self {
        Self::Transfer(pml.recv(from, into))
    }

    /// Whether [`take`](Self::take) would give a result.
    #[inline]
    pub fn is_complete(&self, pml: &Pml) -> bool {
        match self {
            Self::Done => true,
            Self::Transfer(request) => pml.is_complete(*request),
            Self::Task(task) => task.is_done(),
        }
    }

    /// The result, if it is complete, which leaves [`Done`](Self::Done). Truncation is in the outcome.
    #[inline]
    pub fn take(&mut self, pml: &mut Pml) -> Option<Result<Outcome>> {
        let result = match self {
            Self::Done => return Some(Ok(NOTHING)),
            Self::Transfer(request) => Ok(pml.take(*request)?),
            Self::Task(task) => task.take()?.map(|()| NOTHING),
        };
        *self = Self::Done;
        Some(result)
    }

    /// Waits for the result.
    #[inline]
    pub fn wait(&mut self, call: Call) -> Result<Outcome> {
        sendi_runtime::wait_until(call, |pml| self.take(pml))?
    }

    /// Whether it was a receive that had not matched, and is now complete as cancelled.
    pub fn cancel(&self, pml: &mut Pml) -> bool {
        matches!(self, Self::Transfer(request) if pml.cancel(*request))
    }

    /// Lets it finish unobserved. A transfer drops `keep` when it does, under the lock.
    pub fn detach(self, pml: &mut Pml, keep: Box<dyn Send>) {
        if let Self::Transfer(request) = self {
            pml.detach(request, keep);
        }
    }
}

/// A send or a receive with its arguments checked, which can be started again and again.
#[derive(Clone)]
pub enum Persistent {
    /// `MPI_Send_init` and `MPI_Ssend_init`.
    Send(Envelope, Buffer, Mode),
    /// `MPI_Recv_init`.
    Recv(Envelope, Buffer),
}

impl Persistent {
    /// Starts it once more. The promise made for its buffer must hold for every start.
    #[inline]
    pub fn start(&self, pml: &mut Pml) -> Request {
        match self {
            Self::Send(to, from, mode) => Request::send(pml, *to, from.clone(), *mode),
            Self::Recv(from, into) => Request::recv(pml, *from, into.clone()),
        }
    }
}

/// Waits until `finish`, which runs under the lock, has said yes to each item. It is not asked again after.
#[inline]
pub fn wait_all<T>(
    call: Call,
    items: impl IntoIterator<Item = T>,
    mut finish: impl FnMut(&mut Pml, &mut T) -> bool,
) -> Result<()> {
    let mut items = items.into_iter();
    let mut unfinished = items.next();
    Ok(sendi_runtime::wait_until(call, |pml| {
        while let Some(item) = &mut unfinished {
            if !finish(pml, item) {
                return None;
            }
            unfinished = items.next();
        }
        Some(())
    })?)
}

/// Sends and receives at once. Neither buffer is in use when it returns.
#[inline]
pub fn sendrecv(call: Call, send: (Envelope, Buffer, Mode), recv: (Envelope, Buffer)) -> Result<Outcome> {
    let (receiving, mut sending) =
        sendi_runtime::with(|pml| (pml.recv(recv.0, recv.1), pml.send(send.0, send.1, send.2)))?;
    Ok(sendi_runtime::wait_until(call, |pml| {
        if let Some(request) = sending {
            pml.take(request)?;
            sending = None;
        }
        pml.take(receiving)
    })?)
}

/// Makes one round of progress, then asks `ready`: the shape of every test and nonblocking probe.
#[inline]
pub fn test<T>(ready: impl FnOnce(&mut Pml) -> T) -> Result<T> {
    sendi_runtime::progress()?;
    Ok(sendi_runtime::with(ready)?)
}

/// Runs `task` to its end.
pub fn run<T: Send + 'static>(
    call: Call,
    task: impl Future<Output = Result<T>> + Send + 'static,
) -> Result<T> {
    let mut task = sendi_runtime::spawn(task);
    sendi_runtime::wait_until(call, |_| task.take())?
}
