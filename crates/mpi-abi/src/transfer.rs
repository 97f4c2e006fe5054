//! Sends and receives (MPI 5.0, sections 3.2 to 3.9). A ready send is a standard one.

use sendi_runtime::{Buffer, Envelope, Mode};

use crate::argument::{Address, Integer, Out};
use crate::comm::Comm;
use crate::data::buffer;
use crate::datatype::Datatype;
use crate::engine_cell::EngineCell;
use crate::error::Result;
use crate::request::{Ending, Restart, Transfer};
use crate::status::{Status, StatusOut};
use crate::table::{Handle, Ref};

/// The buffer is made under the lock, so that it need not be kept in memory while the lock is taken.
#[inline(always)]
pub fn start_send(
    to: Option<Envelope>,
    from: impl FnOnce() -> Buffer,
    mode: Mode,
    request: Out<Handle>,
) -> Result {
    Ok(sendi_runtime::with(
        #[inline(always)]
        move |pml| request.set(Transfer::send(pml, to, from(), mode).0),
    )?)
}

/// As [`start_send`].
#[inline(always)]
pub fn start_recv(
    from: Option<Envelope>,
    into: impl FnOnce() -> Buffer,
    comm: Ref<Comm>,
    request: Out<Handle>,
) -> Result {
    Ok(sendi_runtime::with(
        #[inline(always)]
        move |pml| request.set(Transfer::recv(pml, from, into(), comm).0),
    )?)
}

#[inline(always)]
pub fn receive(from: Envelope, into: Buffer, comm: Ref<Comm>, status: StatusOut) -> Result {
    let capacity = into.len();
    Ending::deliver(comm, sendi_runtime::recv(crate::call("MPI_Recv"), from, into)?, capacity, status)
}

/// The blocking, nonblocking and persistent send of one mode.
macro_rules! sends {
    ($mode:expr, $name:literal: $blocking:ident $nonblocking:ident $persistent:ident) => {
        sends!(fn $blocking(to, from, comm) {
            to.map_or(Ok(()), |to| Ok(sendi_runtime::send(crate::call($name), to, from, $mode)?))
        });
        sends!(fn $nonblocking(to, from, comm, request) { start_send(to, || from, $mode, request) });
        sends!(fn $persistent(to, from, comm, request) {
            Restart::Send(to, EngineCell::new(from), $mode).publish(comm, request)
        });
    };
    (fn $function:ident($to:ident, $from:ident, $comm:ident $(, $request:ident)?) $body:block) => {
        pub fn $function(
            buf: Address,
            count: usize,
            of: Ref<Datatype>,
            dest: Integer,
            tag: Integer,
            $comm: Ref<Comm>,
            $($request: Out<Handle>)?
        ) -> Result {
            let ($from, $to) = (buffer(buf, count, of)?, $comm.to(dest, tag)?);
            $body
        }
    };
}
sends!(Mode::Standard, "MPI_Send": send isend send_init);
sends!(Mode::Synchronous, "MPI_Ssend": ssend issend ssend_init);

pub fn recv(
    buf: Address,
    count: usize,
    of: Ref<Datatype>,
    source: Integer,
    tag: Integer,
    comm: Ref<Comm>,
    status: StatusOut,
) -> Result {
    let into = buffer(buf, count, of)?;
    match comm.from(source, tag)? {
        Some(from) => receive(from, into, comm, status),
        None => Ending::from(Status::NO_PROCESS).report(status),
    }
}

pub fn irecv(
    buf: Address,
    count: usize,
    of: Ref<Datatype>,
    source: Integer,
    tag: Integer,
    comm: Ref<Comm>,
    request: Out<Handle>,
) -> Result {
    let into = buffer(buf, count, of)?;
    start_recv(comm.from(source, tag)?, || into, comm, request)
}

pub fn recv_init(
    buf: Address,
    count: usize,
    of: Ref<Datatype>,
    source: Integer,
    tag: Integer,
    comm: Ref<Comm>,
    request: Out<Handle>,
) -> Result {
    Restart::Recv(comm.from(source, tag)?, EngineCell::new(buffer(buf, count, of)?)).publish(comm, request)
}
