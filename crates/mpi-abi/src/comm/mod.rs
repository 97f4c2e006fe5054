//! Communicators (MPI 5.0, sections 7.4 and 7.6).

pub mod construct;

use std::ffi::c_char;
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;
use sendi::raw;
use sendi_runtime::{Envelope, Outcome};

use crate::argument::{Array, Integer, Out};
use crate::attribute::{self, Labelled, Labels};
use crate::buffered::Attachment;
use crate::constants::*;
use crate::error::{Error, Result, ensure};
use crate::group::{self, Group};
use crate::handler::{Held, Target};
use crate::info::{Hints, Info};
use crate::table::{Handle, Object, Ref, object};
use crate::topology::{Neighbors, Topology};

#[derive(Default)]
pub struct Comm {
    /// Empty only while `MPI_Comm_idup` is at work.
    raw: OnceLock<raw::Comm>,
    pub topology: Option<Arc<Topology>>,
    /// This rank's in that, once they have been asked for.
    pub neighbors: OnceLock<Neighbors>,
    /// `None` until the program sets one, which is as good as `MPI_ERRORS_ARE_FATAL`.
    pub handler: Mutex<Option<Held>>,
    pub attachment: Attachment,
    labels: Labels,
    hints: Info,
}

object!(Comm, COMM_NULL, ERR_COMM, "communicator");

impl Labelled for Comm {
    fn labels(&self) -> &Labels {
        &self.labels
    }
}

/// The promises that a program can make about a communicator. sendi needs none, but reports them as given.
const ASSERTIONS: [&str; 5] = [
    "mpi_assert_no_any_tag",
    "mpi_assert_no_any_source",
    "mpi_assert_exact_length",
    "mpi_assert_allow_overtaking",
    "mpi_assert_strict_persistent_collective_ordering",
];

pub fn predefine() -> Result {
    for (handle, name, raw) in [
        (COMM_WORLD, "MPI_COMM_WORLD", raw::Comm::world()?),
        (COMM_SELF, "MPI_COMM_SELF", raw::Comm::alone()?),
    ] {
        Comm::table()
            .predefine(handle, Comm { raw: raw.into(), labels: Labels::named(name), ..Comm::default() });
    }
    Ok(())
}

impl Comm {
    #[inline(always)]
    pub fn raw(&self) -> Result<&raw::Comm> {
        self.raw
            .get()
            .ok_or_else(|| Error::new(ERR_COMM, "comm is not ready; wait for its MPI_Comm_idup first"))
    }

    /// [`raw`](Self::raw), for a shortcut.
    #[inline(always)]
    pub fn ready(&self) -> Option<&raw::Comm> {
        self.raw.get()
    }

    pub fn intra(&self) -> Result<&raw::Comm> {
        ensure!(
            !self.raw()?.is_inter(),
            ERR_COMM,
            "comm is an intercommunicator, which this call does not take"
        );
        self.raw()
    }

    fn inter(&self) -> Result<&raw::Comm> {
        ensure!(self.raw()?.is_inter(), ERR_COMM, "comm is not an intercommunicator");
        self.raw()
    }

    #[inline(always)]
    pub fn valid_to(&self, rank: i32, tag: i32) -> Option<Envelope> {
        self.raw.get()?.to(rank as usize, tag).ok()
    }

    #[inline(always)]
    pub fn valid_from(&self, rank: i32, tag: i32) -> Option<Envelope> {
        self.raw
            .get()?
            .from((rank != ANY_SOURCE).then_some(rank as usize), (tag != ANY_TAG).then_some(tag))
            .ok()
    }

    /// The envelope of a send, or `None` for `MPI_PROC_NULL`.
    pub fn to(&self, rank: Integer, tag: Integer) -> Result<Option<Envelope>> {
        self.explain(self.valid_to(rank.value as i32, tag.value as i32), rank, Some(tag))
    }

    /// The envelope of a receive or a probe, or `None` for `MPI_PROC_NULL`.
    pub fn from(&self, rank: Integer, tag: Integer) -> Result<Option<Envelope>> {
        let exact_tag = (tag.value != ANY_TAG.into()).then_some(tag);
        self.explain(self.valid_from(rank.value as i32, tag.value as i32), rank, exact_tag)
    }

    /// Says why there is no envelope, unless that is because the rank is `MPI_PROC_NULL`.
    #[inline]
    fn explain(
        &self,
        envelope: Option<Envelope>,
        rank: Integer,
        tag: Option<Integer>,
    ) -> Result<Option<Envelope>> {
        if envelope.is_none() {
            let last = self.raw()?.peers().size() - 1;
            if let Some(Integer { name, value, .. }) = tag {
                ensure!(value >= 0, ERR_TAG, "{name} is {value}, but tags go from 0 to {}", i32::MAX);
            }
            let Integer { name, value, .. } = rank;
            ensure!(
                value == PROC_NULL.into(),
                ERR_RANK,
                "{name} is {value}, but the ranks of comm go from 0 to {last}"
            );
        }
        Ok(envelope)
    }

    /// The rank that sent a message.
    #[inline(always)]
    pub fn source(&self, outcome: &Outcome) -> i32 {
        self.raw.get().map_or(UNDEFINED, |raw| raw.source(outcome) as i32)
    }

    fn take_hints(&self, hints: &Hints) {
        for key in ASSERTIONS {
            hints.get(key).inspect(|value| self.hints.set(key.as_bytes(), value));
        }
    }
}

impl Ref<Comm> {
    /// The handler that the program has set, if it has.
    pub fn target(self) -> Option<Target> {
        self.handler.lock().as_ref().map(|held| Target { handler: *held.handler(), comm: self.handle })
    }

    /// What the program can see of its end: its attributes go, and its buffered messages leave.
    pub fn wind_up(self, function: &'static str) -> Result {
        self.labels.clear(self.handle).map_err(|error| error.aimed_at(self.target()))?;
        self.attachment.flush(function)
    }
}

pub fn comm_free(handle: Out<Handle>) -> Result {
    let comm = Comm::find_own(handle.get(), "comm")?;
    comm.wind_up("MPI_Comm_free")?;
    crate::addresses::forget(comm)?;
    crate::request::retire(comm.keep())?;
    Comm::free(handle, "comm")
}

#[inline(always)]
pub fn comm_rank(comm: Ref<Comm>, rank: Out<i32>) -> Result {
    rank.give(comm.raw()?.rank() as i32)
}

#[inline(always)]
pub fn comm_size(comm: Ref<Comm>, size: Out<i32>) -> Result {
    size.give(comm.raw()?.size() as i32)
}

pub fn comm_remote_size(comm: Ref<Comm>, size: Out<i32>) -> Result {
    size.give(comm.inter()?.peers().size() as i32)
}

pub fn comm_group(comm: Ref<Comm>, group: Out<Handle>) -> Result {
    Group::give(comm.raw()?.group().clone(), group)
}

pub fn comm_remote_group(comm: Ref<Comm>, group: Out<Handle>) -> Result {
    Group::give(comm.inter()?.peers().clone(), group)
}

pub fn comm_test_inter(comm: Ref<Comm>, flag: Out<i32>) -> Result {
    flag.give(comm.raw()?.is_inter().into())
}

pub fn comm_compare(first: Ref<Comm>, second: Ref<Comm>, result: Out<i32>) -> Result {
    result.give(group::likeness(first.raw()?.compare(second.raw()?)))
}

/// No job is spawned by another.
pub fn comm_get_parent(parent: Out<Handle>) -> Result {
    parent.give(COMM_NULL)
}

pub fn comm_get_name(comm: Option<Ref<Comm>>, name: Array<c_char>, len: Out<i32>) -> Result {
    attribute::get_name(comm, "MPI_COMM_NULL", name, len)
}

pub fn comm_set_name(comm: Ref<Comm>, name: &[u8]) -> Result {
    comm.raw.get().inspect(|raw| raw.set_name(&String::from_utf8_lossy(name.trim_ascii_end())));
    attribute::set_name(comm, name)
}

pub fn comm_get_info(comm: Ref<Comm>, info: Out<Handle>) -> Result {
    let assertions =
        ASSERTIONS.map(|key| (key, comm.hints.get(key.as_bytes()).unwrap_or_else(|| "false".into())));
    Info::of(assertions.into_iter().chain([("mpi_memory_alloc_kinds", "mpi,system".into())])).publish(info)
}

pub fn comm_set_info(comm: Ref<Comm>, hints: Hints) -> Result {
    comm.take_hints(&hints);
    Ok(())
}
