//! The short way through blocking collectives on a few bytes.

use std::ffi::c_void;
use std::mem::ManuallyDrop;

use sendi::raw::collective::{self, Collective, Data, Op, Parts, Root};

use crate::argument::Address;
use crate::comm::Comm;
use crate::constants::IN_PLACE;
use crate::data::Plain;
use crate::environment::check_running;
use crate::error::{Error, Result};
use crate::op;
use crate::table::{Handle, Object};

/// `describe` is called only with a valid communicator, and so after the predefined handles have been made.
#[inline(always)]
fn briefly(
    function: &'static str,
    comm: Handle,
    describe: impl Fn() -> Option<Collective>,
) -> Option<Result> {
    let comm = Comm::table().get(comm)?;
    let comm = comm.ready()?;
    // Plain arrays and predefined operations own nothing.
    let collective = ManuallyDrop::new(describe()?);
    if let Some(result) = collective::run_briefly(&crate::call(function), comm, &collective) {
        return Some(result.map_err(|error| explain(*error)));
    }
    // The others may hold a root or a buffer that the long way has better words against.
    let is_checked =
        matches!(*collective, Collective::Barrier | Collective::Allreduce { .. }) && !comm.is_inter();
    if !is_checked && !collective::suits_board(comm, &collective) {
        return None;
    }
    // Built anew, so that the fast path's own is never put in memory.
    let again = ManuallyDrop::new(describe()?);
    Some(collective::run_in_full(&crate::call(function), comm, &again).map_err(explain))
}

/// A call after `MPI_Finalize` gets the same words as on the long way.
#[cold]
fn explain(error: sendi::Error) -> Error {
    check_running().err().unwrap_or_else(|| error.into())
}

#[inline(always)]
fn plain(buf: *const c_void, count: impl Into<i64>, of: Handle) -> Option<Plain> {
    // With a count of zero it would pass for an empty array.
    if buf.addr() == IN_PLACE { None } else { Plain::named(Address::of(buf), count.into(), of) }
}

/// The buffer that only the root needs. Where the arguments make none, the root's call does not qualify.
#[inline(always)]
fn roots(buf: *const c_void, count: impl Into<i64>, of: Handle) -> Plain {
    plain(buf, count, of).unwrap_or(Plain::UNUSABLE)
}

#[inline(always)]
fn operands(
    send: *const c_void,
    recv: *mut c_void,
    count: i64,
    of: Handle,
    op: Handle,
) -> Option<(Data, Data, Op)> {
    let from = plain(if send.addr() == IN_PLACE { recv } else { send }, count, of)?;
    Some((from.shared(), plain(recv, count, of)?.shared(), op::named(op, of)?.into()))
}

#[inline(always)]
pub fn barrier(comm: Handle) -> Option<Result> {
    briefly("MPI_Barrier", comm, || Some(Collective::Barrier))
}

#[inline(always)]
pub fn bcast(buf: *mut c_void, count: impl Into<i64>, of: Handle, root: i32, comm: Handle) -> Option<Result> {
    let data = plain(buf, count, of)?;
    briefly(
        "MPI_Bcast",
        comm,
        #[inline(always)]
        || Some(Collective::Broadcast { data: data.shared(), root: Root::Rank(root as usize) }),
    )
}

/// Defines functions that take a send buffer and a receive buffer, then perhaps a root.
macro_rules! movements {
    ($($function:ident $name:literal $(, $root:ident)? => |$from:ident: $source:ident, $into:ident: $target:ident| $collective:expr;)*) => {$(
        #[inline(always)]
        pub fn $function(
            sendbuf: *const c_void,
            sendcount: impl Into<i64>,
            sendtype: Handle,
            recvbuf: *mut c_void,
            recvcount: impl Into<i64>,
            recvtype: Handle,
            $($root: i32,)?
            comm: Handle,
        ) -> Option<Result> {
            let $from = Option::<Plain>::from($source(sendbuf, sendcount, sendtype))?;
            let $into = Option::<Plain>::from($target(recvbuf, recvcount, recvtype))?;
            $(let $root = Root::Rank($root as usize);)?
            briefly($name, comm, #[inline(always)] || Some($collective))
        }
    )*};
}

movements! {
    gather "MPI_Gather", root => |from: plain, into: roots|
        Collective::Gather { from: Some(from.shared()), into: into.for_each_rank(), root };
    scatter "MPI_Scatter", root => |from: roots, into: plain|
        Collective::Scatter { from: from.for_each_rank(), into: Some(into.shared()), root };
    allgather "MPI_Allgather" => |from: plain, into: plain|
        Collective::Allgather { from: Some(from.shared()), into: into.for_each_rank() };
    alltoall "MPI_Alltoall" => |from: plain, into: plain|
        Collective::Alltoall { from: Some(from.for_each_rank()), into: into.for_each_rank() };
}

/// Only away from the root, where the uneven parts mean nothing.
#[inline(always)]
pub fn gatherv<Count, Place>(
    send: *const c_void,
    count: impl Into<i64>,
    of: Handle,
    _: *mut c_void,
    _: *const Count,
    _: *const Place,
    _: Handle,
    root: i32,
    comm: Handle,
) -> Option<Result> {
    let (from, root) = (plain(send, count, of)?, Root::Rank(root as usize));
    briefly(
        "MPI_Gatherv",
        comm,
        #[inline(always)]
        || Some(Collective::Gather { from: Some(from.shared()), into: Parts::uneven(Vec::new()), root }),
    )
}

/// As [`gatherv`].
#[inline(always)]
pub fn scatterv<Count, Place>(
    _: *const c_void,
    _: *const Count,
    _: *const Place,
    _: Handle,
    recv: *mut c_void,
    count: impl Into<i64>,
    of: Handle,
    root: i32,
    comm: Handle,
) -> Option<Result> {
    let (into, root) = (plain(recv, count, of)?, Root::Rank(root as usize));
    briefly(
        "MPI_Scatterv",
        comm,
        #[inline(always)]
        || Some(Collective::Scatter { from: Parts::uneven(Vec::new()), into: Some(into.shared()), root }),
    )
}

#[inline(always)]
pub fn reduce(
    send: *const c_void,
    recv: *mut c_void,
    count: impl Into<i64> + Copy,
    of: Handle,
    op: Handle,
    root: i32,
    comm: Handle,
) -> Option<Result> {
    let (from, into) = (plain(send, count, of)?, roots(recv, count, of));
    briefly(
        "MPI_Reduce",
        comm,
        #[inline(always)]
        || {
            Some(Collective::Reduce {
                from: from.shared(),
                into: into.shared(),
                op: op::named(op, of)?.into(),
                root: Root::Rank(root as usize),
            })
        },
    )
}

/// Defines functions that reduce from one buffer into another on every rank.
macro_rules! reductions {
    ($($function:ident $name:literal => $variant:ident;)*) => {$(
        #[inline(always)]
        pub fn $function(
            send: *const c_void,
            recv: *mut c_void,
            count: impl Into<i64>,
            of: Handle,
            op: Handle,
            comm: Handle,
        ) -> Option<Result> {
            let count = count.into();
            briefly($name, comm, #[inline(always)] || {
                let (from, into, op) = operands(send, recv, count, of, op)?;
                Some(Collective::$variant { from, into, op })
            })
        }
    )*};
}

reductions! {
    allreduce "MPI_Allreduce" => Allreduce;
    scan "MPI_Scan" => Scan;
    exscan "MPI_Exscan" => Exscan;
}
