//! Reductions (MPI 5.0, sections 6.9 to 6.11).

use sendi_collective::{Collective, Operator, Root, Scalar};

use super::{Form, Role};
use crate::argument::{Address, Integer, Integers};
use crate::comm::Comm;
use crate::constants::{ERR_BUFFER, IN_PLACE};
use crate::data::{Data, packed_len};
use crate::datatype::Datatype;
use crate::error::{Result, ensure};
use crate::op::Op;
use crate::table::{Handle, Object, Ref};

const NOTHING: sendi_collective::Data = sendi_collective::Data::EMPTY;

#[inline]
fn operand(base: Address, count: usize, of: Ref<Datatype>) -> Result<sendi_collective::Data> {
    Ok(Data::new(base, count, of)?.shared())
}

/// Where a rank that has both buffers finds its input.
#[inline]
fn input(send: Address, recv: Address, comm: Ref<Comm>) -> Result<Address> {
    ensure!(
        send.0 != IN_PLACE || !comm.raw()?.is_inter(),
        ERR_BUFFER,
        "an intercommunicator cannot work in place"
    );
    Ok(if send.0 == IN_PLACE { recv } else { send })
}

pub fn reduce(
    send: Address,
    recv: Address,
    count: Integer,
    of: Handle,
    op: Handle,
    root: i32,
    comm: Ref<Comm>,
    form: Form,
) -> Result {
    let Role { root, is_root, is_leaf } = Role::of(comm, root)?;
    if root == Root::Neighbour {
        let op = sendi_collective::Op::predefined(Operator::BitOr, Scalar::U8).expect("bytes have bits");
        return form.perform(comm, Collective::Reduce { from: NOTHING, into: NOTHING, op, root });
    }
    let (count, of) = (count.count()?, Datatype::find(of, "datatype")?);
    let into = if is_root { operand(recv, count, of)? } else { NOTHING };
    let from = match (is_leaf, is_root) {
        (true, true) => operand(input(send, recv, comm)?, count, of)?,
        (true, false) => operand(send, count, of)?,
        (false, _) => NOTHING,
    };
    form.perform(comm, Collective::Reduce { from, into, op: Op::find(op, "op")?.on(of)?, root })
}

pub fn allreduce(
    send: Address,
    recv: Address,
    count: usize,
    of: Ref<Datatype>,
    op: Ref<Op>,
    comm: Ref<Comm>,
    form: Form,
) -> Result {
    let (from, into) = (operand(input(send, recv, comm)?, count, of)?, operand(recv, count, of)?);
    form.perform(comm, Collective::Allreduce { from, into, op: op.on(of)? })
}

pub fn scan(
    send: Address,
    recv: Address,
    count: usize,
    of: Ref<Datatype>,
    op: Ref<Op>,
    comm: Ref<Comm>,
    form: Form,
) -> Result {
    let from = operand(input(send, recv, comm)?, count, of)?;
    form.perform(comm, Collective::Scan { from, into: operand(recv, count, of)?, op: op.on(of)? })
}

pub fn exscan(
    send: Address,
    recv: Address,
    count: usize,
    of: Ref<Datatype>,
    op: Ref<Op>,
    comm: Ref<Comm>,
    form: Form,
) -> Result {
    let from = operand(input(send, recv, comm)?, count, of)?;
    // Rank 0 gets no result, so its buffer may be anything.
    let into = if comm.raw()?.rank() == 0 { from.clone() } else { operand(recv, count, of)? };
    form.perform(comm, Collective::Exscan { from, into, op: op.on(of)? })
}

/// Rank `i` gets `counts[i]` elements or, if there is one count, each rank gets that many.
fn reduce_and_deal(
    send: Address,
    recv: Address,
    counts: &[usize],
    of: Ref<Datatype>,
    op: Ref<Op>,
    comm: Ref<Comm>,
    form: Form,
) -> Result {
    let (rank, size) = (comm.raw()?.rank(), comm.raw()?.size());
    let total = counts.iter().cycle().take(size).fold(0usize, |total, &count| total.saturating_add(count));
    let from = operand(input(send, recv, comm)?, total, of)?;
    let into = operand(recv, counts[rank % counts.len()], of)?;
    let shares = (counts.len() > 1)
        .then(|| counts.iter().map(|&count| packed_len(count, of)).collect())
        .transpose()?;
    form.perform(comm, Collective::ReduceScatter { from, into, shares, op: op.on(of)? })
}

pub fn reduce_scatter(
    send: Address,
    recv: Address,
    counts: Integers,
    of: Ref<Datatype>,
    op: Ref<Op>,
    comm: Ref<Comm>,
    form: Form,
) -> Result {
    reduce_and_deal(send, recv, &counts.counts(comm.raw()?.size())?, of, op, comm, form)
}

pub fn reduce_scatter_block(
    send: Address,
    recv: Address,
    count: usize,
    of: Ref<Datatype>,
    op: Ref<Op>,
    comm: Ref<Comm>,
    form: Form,
) -> Result {
    reduce_and_deal(send, recv, &[count], of, op, comm, form)
}
