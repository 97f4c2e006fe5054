//! Buffered sends (MPI 5.0, section 3.6).
//!
//! An attached buffer only sets how many bytes may be on their way. The copies are on the heap, so a message
//! that fits the total is never refused for lack of a gap.

use std::collections::BTreeSet;
use std::sync::Arc;

use parking_lot::Mutex;
use sendi_runtime::{Envelope, Mode};

use crate::argument::{Address, Integer, IntegerOut, Out, non_negative};
use crate::comm::Comm;
use crate::constants::{BUFFER_AUTOMATIC, ERR_BUFFER};
use crate::data::Data;
use crate::datatype::Datatype;
use crate::error::{Error, Result, ensure};
use crate::request::{Activity, Restart, Transfer};
use crate::table::{Handle, Ref};

/// Where a buffer can be attached: to the process or to a communicator.
#[derive(Default)]
pub struct Attachment(Mutex<Option<Arc<Pool>>>);

pub static PROCESS: Attachment = Attachment(Mutex::new(None));

struct Pool {
    address: Address,
    size: usize,
    /// Taken inside the engine's lock or alone, never around it.
    ledger: Mutex<Ledger>,
}

#[derive(Default)]
struct Ledger {
    used: usize,
    next: u64,
    /// The numbers of the messages that are on their way.
    pending: BTreeSet<u64>,
}

/// One message's share of a pool, given back when dropped.
struct Share {
    pool: Arc<Pool>,
    number: u64,
    len: usize,
}

impl Drop for Share {
    fn drop(&mut self) {
        let mut ledger = self.pool.ledger.lock();
        ledger.used -= self.len;
        ledger.pending.remove(&self.number);
    }
}

impl Pool {
    fn has_room(&self, ledger: &Ledger, len: usize) -> bool {
        self.address.0 == BUFFER_AUTOMATIC || len <= self.size - ledger.used
    }

    fn share(self: &Arc<Self>, len: usize) -> Result<Share> {
        let mut ledger = self.ledger.lock();
        ensure!(
            self.has_room(&ledger, len),
            ERR_BUFFER,
            "the message has {len} bytes, but the attached buffer has {} free",
            self.size - ledger.used
        );
        let number = ledger.next;
        (ledger.used, ledger.next) = (ledger.used + len, number + 1);
        ledger.pending.insert(number);
        Ok(Share { pool: self.clone(), number, len })
    }
}

impl Attachment {
    fn pool(&self) -> Option<Arc<Pool>> {
        self.0.lock().clone()
    }

    fn attach(&self, address: Address, size: Integer) -> Result {
        let size = if address.0 == BUFFER_AUTOMATIC { 0 } else { non_negative(size.value, size.name)? };
        let mut pool = self.0.lock();
        ensure!(pool.is_none(), ERR_BUFFER, "a buffer is attached already; detach it first");
        *pool = Some(Arc::new(Pool { address, size, ledger: Mutex::default() }));
        Ok(())
    }

    fn detach(&self, address: Out<Address>, size: IntegerOut) -> Result {
        self.flush("MPI_Buffer_detach")?;
        let pool = self.0.lock().take();
        address.set(pool.as_ref().map_or(Address(0), |pool| pool.address));
        size.give(pool.map_or(0, |pool| pool.size))
    }

    /// Says whether the messages that are in the buffer now have left.
    fn drained(&self) -> impl Fn() -> bool + Send + use<> {
        let pool = self.pool();
        let end = pool.as_ref().map_or(0, |pool| pool.ledger.lock().next);
        move || pool.as_ref().is_none_or(|pool| pool.ledger.lock().pending.range(..end).next().is_none())
    }

    pub fn flush(&self, function: &'static str) -> Result {
        let drained = self.drained();
        Ok(sendi_runtime::wait_until(crate::call(function), |_| drained().then_some(()))?)
    }
}

fn send(data: Data, to: Option<Envelope>, comm: Ref<Comm>) -> Result {
    let Some(envelope) = to else { return Ok(()) };
    let pool = comm.attachment.pool().or_else(|| PROCESS.pool());
    let pool =
        pool.ok_or_else(|| Error::new(ERR_BUFFER, "no buffer is attached; call MPI_Buffer_attach first"))?;
    // What the transport takes at once needs no copy.
    let has_room = pool.has_room(&pool.ledger.lock(), data.len);
    if let Some(run) = data.as_run().filter(|_| has_room)
        && sendi_runtime::with(|pml| pml.try_send(envelope, run))?
    {
        return Ok(());
    }
    let share = pool.share(data.len).or_else(|_| {
        sendi_runtime::progress()?;
        pool.share(data.len)
    })?;
    let (copy, from) = data.snapshot()?;
    sendi_runtime::with(|pml| Transfer::send(pml, to, from, Mode::Standard).detach(pml, (copy, share)))?
}

pub fn bsend(
    buf: Address,
    count: usize,
    of: Ref<Datatype>,
    dest: Integer,
    tag: Integer,
    comm: Ref<Comm>,
) -> Result {
    send(Data::new(buf, count, of)?, comm.to(dest, tag)?, comm)
}

pub fn ibsend(
    buf: Address,
    count: usize,
    of: Ref<Datatype>,
    dest: Integer,
    tag: Integer,
    comm: Ref<Comm>,
    request: Out<Handle>,
) -> Result {
    bsend(buf, count, of, dest, tag, comm)?;
    request.give(Transfer::DONE.0)
}

pub fn bsend_init(
    buf: Address,
    count: usize,
    of: Ref<Datatype>,
    dest: Integer,
    tag: Integer,
    comm: Ref<Comm>,
    request: Out<Handle>,
) -> Result {
    let (data, to, datatype) = (Data::new(buf, count, of)?, comm.to(dest, tag)?, of.keep());
    let start = move || {
        let _alive = &datatype;
        send(data, to, comm).map(|()| Activity::Transfer(Transfer::DONE))
    };
    Restart::Other(Box::new(start)).publish(comm, request)
}

pub fn buffer_attach(buffer: Address, size: Integer) -> Result {
    PROCESS.attach(buffer, size)
}

pub fn comm_attach_buffer(comm: Ref<Comm>, buffer: Address, size: Integer) -> Result {
    comm.attachment.attach(buffer, size)
}

pub fn buffer_detach(buffer: Out<Address>, size: IntegerOut) -> Result {
    PROCESS.detach(buffer, size)
}

pub fn comm_detach_buffer(comm: Ref<Comm>, buffer: Out<Address>, size: IntegerOut) -> Result {
    comm.attachment.detach(buffer, size)
}

pub fn buffer_flush() -> Result {
    PROCESS.flush("MPI_Buffer_flush")
}

pub fn comm_flush_buffer(comm: Ref<Comm>) -> Result {
    comm.attachment.flush("MPI_Comm_flush_buffer")
}

pub fn buffer_iflush(request: Out<Handle>) -> Result {
    Activity::Until(Box::new(PROCESS.drained())).publish(None, request)
}

pub fn comm_iflush_buffer(comm: Ref<Comm>, request: Out<Handle>) -> Result {
    Activity::Until(Box::new(comm.attachment.drained())).publish(Some(comm), request)
}
