//! The short way through the calls that carry most messages.
//!
//! Each function takes the arguments as C gave them. If they are the usual kind (an array of a named type, and
//! nothing wrong or special about the rest) it returns the work to do. Otherwise it returns `None`, and the full
//! implementation takes over. With no error to describe here, everything stays in registers.

use std::ffi::c_void;

use sendi::raw::collective::{self, Collective};
use sendi_runtime::{Envelope, Mode};

use crate::argument::{Address, Out};
use crate::comm::Comm;
use crate::constants::IN_PLACE;
use crate::data::Plain;
use crate::datatype::Datatype;
use crate::error::Result;
use crate::op::{self, Op};
use crate::status::Status;
use crate::table::{Handle, Object, Ref};
use crate::{exchange, transfer};

/// An envelope as two scalars. The compiler moves its three through memory, in pieces that stall the loads.
#[derive(Clone, Copy)]
struct Route(u64, i32);

impl Route {
    #[inline(always)]
    fn of(Envelope { context, peer, tag }: Envelope) -> Self {
        Self(u64::from(context) | u64::from(peer) << 32, tag)
    }

    #[inline(always)]
    fn envelope(self) -> Envelope {
        Envelope { context: self.0 as u32, peer: (self.0 >> 32) as u32, tag: self.1 }
    }
}

#[inline(always)]
fn outgoing(
    buf: *const c_void,
    count: i64,
    of: Handle,
    dest: i32,
    tag: i32,
    comm: Ref<Comm>,
) -> Option<(Route, Plain)> {
    Some((comm.valid_to(dest, tag).map(Route::of)?, Plain::named(Address::of(buf), count, of)?))
}

#[inline(always)]
fn incoming(
    buf: *mut c_void,
    count: i64,
    of: Handle,
    source: i32,
    tag: i32,
    comm: Ref<Comm>,
) -> Option<(Route, Plain)> {
    Some((comm.valid_from(source, tag).map(Route::of)?, Plain::named(Address::of(buf), count, of)?))
}

#[inline(always)]
pub fn send(
    buf: *const c_void,
    count: impl Into<i64>,
    of: Handle,
    dest: i32,
    tag: i32,
    comm: Handle,
) -> Option<impl FnOnce() -> Result> {
    let (to, from) = outgoing(buf, count.into(), of, dest, tag, Comm::table().get(comm)?)?;
    Some(
        #[inline(always)]
        move || {
            Ok(sendi_runtime::send(crate::call("MPI_Send"), to.envelope(), from.buffer(), Mode::Standard)?)
        },
    )
}

#[inline(always)]
pub fn isend(
    buf: *const c_void,
    count: impl Into<i64>,
    of: Handle,
    dest: i32,
    tag: i32,
    comm: Handle,
    request: *mut Handle,
) -> Option<impl FnOnce() -> Result> {
    let ((to, from), request) =
        (outgoing(buf, count.into(), of, dest, tag, Comm::table().get(comm)?)?, Out::new(request)?);
    Some(
        #[inline(always)]
        move || transfer::start_send(Some(to.envelope()), move || from.buffer(), Mode::Standard, request),
    )
}

#[inline(always)]
pub fn recv(
    buf: *mut c_void,
    count: impl Into<i64>,
    of: Handle,
    source: i32,
    tag: i32,
    comm: Handle,
    status: *mut Status,
) -> Option<impl FnOnce() -> Result> {
    let comm = Comm::table().get(comm)?;
    let (from, into) = incoming(buf, count.into(), of, source, tag, comm)?;
    Some(
        #[inline(always)]
        move || transfer::receive(from.envelope(), into.buffer(), comm, Out::new(status)),
    )
}

#[inline(always)]
pub fn irecv(
    buf: *mut c_void,
    count: impl Into<i64>,
    of: Handle,
    source: i32,
    tag: i32,
    comm: Handle,
    request: *mut Handle,
) -> Option<impl FnOnce() -> Result> {
    let comm = Comm::table().get(comm)?;
    let ((from, into), request) = (incoming(buf, count.into(), of, source, tag, comm)?, Out::new(request)?);
    Some(
        #[inline(always)]
        move || transfer::start_recv(Some(from.envelope()), move || into.buffer(), comm, request),
    )
}

#[inline(always)]
pub fn sendrecv(
    sendbuf: *const c_void,
    sendcount: impl Into<i64>,
    sendtype: Handle,
    dest: i32,
    sendtag: i32,
    recvbuf: *mut c_void,
    recvcount: impl Into<i64>,
    recvtype: Handle,
    source: i32,
    recvtag: i32,
    comm: Handle,
    status: *mut Status,
) -> Option<impl FnOnce() -> Result> {
    let comm = Comm::table().get(comm)?;
    let (to, out) = outgoing(sendbuf, sendcount.into(), sendtype, dest, sendtag, comm)?;
    let (from, into) = incoming(recvbuf, recvcount.into(), recvtype, source, recvtag, comm)?;
    Some(
        #[inline(always)]
        move || {
            exchange::blocking(
                (to.envelope(), out.buffer()),
                (from.envelope(), into.buffer()),
                comm,
                Out::new(status),
            )
        },
    )
}

#[inline(always)]
pub fn allreduce(
    sendbuf: *const c_void,
    recvbuf: *mut c_void,
    count: impl Into<i64>,
    of: Handle,
    op: Handle,
    comm: Handle,
) -> Option<impl FnOnce() -> Result> {
    let (comm, count, send, recv) =
        (Comm::table().get(comm)?, count.into(), Address::of(sendbuf), Address::of(recvbuf));
    let into = Plain::named(recv, count, of)?;
    let from = if send.0 == IN_PLACE { into } else { Plain::named(send, count, of)? };
    let Op::Predefined(operator) = *Op::table().get(op)? else { return None };
    let op = op::kernel(operator, Datatype::table().get(of)?.signature.only?)?;
    comm.raw().is_ok_and(|comm| !comm.is_inter()).then_some(
        #[inline(always)]
        move || {
            let allreduce = Collective::Allreduce { from: from.shared(), into: into.shared(), op };
            Ok(collective::run(crate::call("MPI_Allreduce"), comm.raw()?, &allreduce)?)
        },
    )
}
