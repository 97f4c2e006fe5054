//! Sends and receives (MPI 5.0, sections 3.2 to 3.9). A ready send is a standard one.

use sendi_runtime::Mode;

use crate::argument::{Address, Integer, Out};
use crate::comm::Comm;
use crate::data::buffer;
use crate::datatype::Datatype;
use crate::engine_cell::EngineCell;
use crate::error::Result;
use crate::request::{Ending, Restart, Transfer};
use crate::status::{Status, StatusOut};
use crate::table::{Handle, Ref};

/// The blocking, nonblocking and persistent send of one mode.
macro_rules! sends {
    ($mode:expr, $name:literal: $blocking:ident $nonblocking:ident $persistent:ident) => {
        #[inline(always)]
        pub fn $blocking(
            buf: Address,
            count: usize,
            of: Ref<Datatype>,
            dest: Integer,
            tag: Integer,
            comm: Ref<Comm>,
        ) -> Result {
            let from = buffer(buf, count, of)?;
            let Some(to) = comm.to(dest, tag)? else { return Ok(()) };
            Ok(sendi_runtime::send(crate::call($name), to, from, $mode)?)
        }

        #[inline(always)]
        pub fn $nonblocking(
            buf: Address,
            count: usize,
            of: Ref<Datatype>,
            dest: Integer,
            tag: Integer,
            comm: Ref<Comm>,
            request: Out<Handle>,
        ) -> Result {
            let (to, from) = (comm.to(dest, tag)?, buffer(buf, count, of)?);
            request.give(
                sendi_runtime::with(
                    #[inline(always)]
                    |pml| Transfer::send(pml, to, from, $mode),
                )?
                .0,
            )
        }

        pub fn $persistent(
            buf: Address,
            count: usize,
            of: Ref<Datatype>,
            dest: Integer,
            tag: Integer,
            comm: Ref<Comm>,
            request: Out<Handle>,
        ) -> Result {
            Restart::Send(comm.to(dest, tag)?, EngineCell::new(buffer(buf, count, of)?), $mode)
                .publish(comm, request)
        }
    };
}
sends!(Mode::Standard, "MPI_Send": send isend send_init);
sends!(Mode::Synchronous, "MPI_Ssend": ssend issend ssend_init);

#[inline(always)]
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
    let Some(from) = comm.from(source, tag)? else { return Ending::from(Status::NO_PROCESS).report(status) };
    let capacity = into.len();
    let outcome = sendi_runtime::recv(crate::call("MPI_Recv"), from, into)?;
    if status.is_none() && !outcome.truncated {
        Ok(())
    } else {
        Ending::of_receive(comm, outcome, capacity).report(status)
    }
}

#[inline(always)]
pub fn irecv(
    buf: Address,
    count: usize,
    of: Ref<Datatype>,
    source: Integer,
    tag: Integer,
    comm: Ref<Comm>,
    request: Out<Handle>,
) -> Result {
    let (from, into) = (comm.from(source, tag)?, buffer(buf, count, of)?);
    request.give(
        sendi_runtime::with(
            #[inline(always)]
            |pml| Transfer::recv(pml, from, into, comm),
        )?
        .0,
    )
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
