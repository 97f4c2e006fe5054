//! Carrying out the fast path of a collective.

use sendi_collective::Error::Mismatch;
use sendi_collective::{Brief, View};
use sendi_runtime::{Buffer, Call, Mode, Pml, Request};
use smallvec::SmallVec;

use super::Comm;
use super::collective::buffer;
use crate::Error;

/// Sends and receives the messages of `brief`, which all carry `tag`. A boxed error fits a register.
#[inline(always)]
pub(super) fn perform(call: &Call, comm: &Comm, tag: i32, brief: Brief) -> Result<(), Box<Error>> {
    if let Some((to, data)) = brief.lone_send() {
        sendi_runtime::send(*call, comm.collective_to(to, tag), buffer(data), Mode::Standard).map_err(boxed)
    } else if let Some((rank, into)) = brief.lone_receive() {
        let outcome = sendi_runtime::recv(*call, comm.collective_from(rank, tag), buffer(into));
        let (sent, expected) = (outcome.map_err(boxed)?.len, into.len());
        (sent == expected).ok_or_else(|| boxed(Mismatch { rank, sent, expected }))
    } else {
        exchange(call, comm, tag, &{ brief })
    }
}

#[inline(never)]
fn exchange(call: &Call, comm: &Comm, tag: i32, brief: &Brief) -> Result<(), Box<Error>> {
    let (mut unfinished, mut failure, mut relayed) = (Vec::new(), None, Ok(()));
    let started = sendi_runtime::with(
        #[inline(always)]
        |pml| {
            brief.send(
                comm.rank(),
                #[inline(always)]
                |to, data| {
                    if let Some(request) = pml.send(comm.collective_to(to, tag), buffer(data), Mode::Standard)
                    {
                        std::hint::cold_path();
                        unfinished.push(request);
                    }
                },
            )
        },
    );
    started.map_err(boxed)?;
    let received = brief.receive(
        comm.rank(),
        #[inline(always)]
        |from, into| match sendi_runtime::recv(*call, comm.collective_from(from, tag), buffer(into)) {
            Ok(outcome) => outcome.len,
            Err(error) => {
                failure = Some(boxed(error));
                0
            }
        },
        #[inline(always)]
        || {
            if !unfinished.is_empty() {
                std::hint::cold_path();
                // It fails only once the engine is gone, and holds no buffer any more.
                _ = super::wait_all(*call, unfinished, |pml, request| pml.take(*request).is_some());
            }
        },
        |next, result| {
            relayed =
                sendi_runtime::send(*call, comm.collective_to(next, tag), buffer(result), Mode::Standard);
        },
    );
    relayed.map_err(boxed)?;
    failure.map_or(Ok(()), Err)?;
    received.map_err(|error| boxed(*error))
}

/// A nonblocking collective whose every message has been started, so that it needs no task. Its result is
/// stored when it is [finished](Self::finish).
pub struct Started {
    /// `None` once it is finished.
    brief: Option<Brief<'static>>,
    me: usize,
    sends: SmallVec<Request, 2>,
    /// In the order of their sources.
    receives: SmallVec<Request, 2>,
    /// A place for each rank's message.
    inbox: Vec<u8>,
    mismatch: Option<sendi_collective::Error>,
}

impl Started {
    pub(super) fn new(comm: &Comm, tag: i32, brief: Brief<'static>) -> Result<Self, Error> {
        let (me, mut sends, mut receives) = (comm.rank(), SmallVec::new(), SmallVec::new());
        let (sources, len) = brief.sources(me);
        let mut inbox = vec![0; comm.size() * len];
        sendi_runtime::with(|pml| {
            brief.send(me, |to, data| {
                sends.extend(pml.send(comm.collective_to(to, tag), buffer(data), Mode::Standard))
            });
            for from in sources {
                // SAFETY: the inbox has room for each rank, and is leaked if it is dropped before the receives end.
                let into = unsafe { Buffer::contiguous(inbox.as_mut_ptr().add(from * len), len) };
                receives.push(pml.recv(comm.collective_from(from, tag), into));
            }
        })?;
        Ok(Self { brief: Some(brief), me, sends, receives, inbox, mismatch: None })
    }

    /// Whether [`finish`](Self::finish) may be called.
    pub fn is_complete(&self, pml: &Pml) -> bool {
        self.brief.is_none()
            || self.receives.iter().chain(&self.sends).all(|&request| pml.is_complete(request))
    }

    /// Stores the result, unless an earlier call has, and says how it ended.
    pub fn finish(&mut self, pml: &mut Pml) -> Result<(), Error> {
        if let Some(brief) = self.brief.take() {
            self.mismatch = self.store(pml, brief).err().map(|mismatch| *mismatch);
        }
        Ok(self.mismatch.map_or(Ok(()), Err)?)
    }

    fn store(&self, pml: &mut Pml, brief: Brief) -> Result<(), Box<sendi_collective::Error>> {
        self.sends.iter().for_each(|&send| _ = pml.take(send));
        let mut receives = self.receives.iter();
        let fetch = |from: usize, into: View| {
            let outcome = receives.next().and_then(|&receive| pml.take(receive)).expect("it is complete");
            let bytes = &self.inbox[from * into.len()..][..into.len().min(outcome.len)];
            // SAFETY: a brief's views are adjacent bytes, valid until it has ended.
            unsafe { into.base().copy_from_nonoverlapping(bytes.as_ptr(), bytes.len()) };
            outcome.len
        };
        brief.receive(self.me, fetch, || (), |_, _| unreachable!("a relay needs a task"))
    }
}

impl Drop for Started {
    fn drop(&mut self) {
        if self.brief.is_some() {
            std::mem::take(&mut self.inbox).leak();
        }
    }
}

#[cold]
fn boxed(error: impl Into<Error>) -> Box<Error> {
    Box::new(error.into())
}
