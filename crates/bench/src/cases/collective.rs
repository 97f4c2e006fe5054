//! One call of each collective. The size is that of the largest buffer, in bytes.

use bytemuck::cast_slice_mut;
use sendi::op::{Custom, Sum};
use sendi::{Communicator, Result};

use super::Rig;
use super::standard::reduction;
use super::timing::time_rounds;
use crate::stamp::{consume, expect, produce};

pub fn barrier(Rig { comm, .. }: Rig) -> Result<f64> {
    time_rounds(comm, 1, |_| comm.barrier())
}

pub fn duplicate(Rig { comm, .. }: Rig) -> Result<f64> {
    time_rounds(comm, 1, |_| comm.duplicate().map(drop))
}

pub fn split(Rig { comm, .. }: Rig) -> Result<f64> {
    time_rounds(comm, 1, |_| comm.split(comm.rank() % 2, 0).map(drop))
}

/// The root moves on each round, or it would run ahead and show only the cost of starting a send.
fn root(comm: &Communicator, round: u64) -> usize {
    round as usize % comm.size()
}

pub fn broadcast(Rig { comm, outgoing, incoming, size }: Rig) -> Result<f64> {
    let (outgoing, incoming) = (&mut outgoing[..size], &mut incoming[..size]);
    time_rounds(comm, 1, |round| {
        let root = root(comm, round);
        if comm.rank() == root {
            produce(outgoing, round);
            return comm.broadcast(outgoing, root);
        }
        comm.broadcast(incoming, root).map(|()| consume(incoming, round))
    })
}

pub fn reduce(rig: Rig) -> Result<f64> {
    let comm = rig.comm;
    reduction(rig, (comm.rank() == 0).then_some(comm.size()), |mine, sum| comm.reduce(mine, sum, Sum, 0))
}

pub fn scan(rig: Rig) -> Result<f64> {
    let comm = rig.comm;
    reduction(rig, Some(comm.rank() + 1), |mine, sum| comm.scan(mine, sum, Sum))
}

pub fn exscan(rig: Rig) -> Result<f64> {
    let comm = rig.comm;
    reduction(rig, (comm.rank() > 0).then_some(comm.rank()), |mine, sum| comm.exscan(mine, sum, Sum))
}

/// An allreduce by an operation that is not known to commute.
pub fn custom_op(rig: Rig) -> Result<f64> {
    let (comm, add) = (rig.comm, Custom::new(|left: f64, right| left + right));
    reduction(rig, Some(comm.size()), |mine, sum| comm.allreduce(mine, sum, &add))
}

/// A nonblocking allreduce, waited for at once.
pub fn iallreduce(Rig { comm, size, .. }: Rig) -> Result<f64> {
    let last = size / 8 - 1;
    let mut numbers = vec![0u64; last + 1];
    time_rounds(comm, 1, |round| {
        numbers[last] = round;
        numbers = comm.iallreduce(std::mem::take(&mut numbers), Sum)?.wait()?;
        expect(numbers[last] == round * comm.size() as u64, "a reduction");
        Ok(())
    })
}

pub fn reduce_scatter(Rig { comm, outgoing, incoming, size }: Rig) -> Result<f64> {
    let part = even_part(comm, size);
    let mine: &mut [u64] = cast_slice_mut(&mut outgoing[..part * comm.size()]);
    let sum: &mut [u64] = cast_slice_mut(&mut incoming[..part]);
    time_rounds(comm, 1, |round| {
        mine.chunks_mut(sum.len()).for_each(|part| part[0] = round);
        comm.reduce_scatter(mine, sum, Sum)?;
        expect(sum[0] == round * comm.size() as u64, "a reduction");
        Ok(())
    })
}

/// The bytes of each rank's part: at least a word, and whole cache lines if it has one.
fn even_part(comm: &Communicator, size: usize) -> usize {
    (size / comm.size() / 64 * 64).max(8)
}

/// How many parts a buffer holds.
#[derive(Clone, Copy)]
enum Parts {
    One,
    All,
    AllAtRoot,
}

/// Times `call`, which gets both buffers, the counts for a variable-length form, and the root.
#[inline]
fn exchange(
    Rig { comm, outgoing, incoming, size }: Rig,
    shape: [Parts; 2],
    call: impl Fn(&Communicator, &[u8], &mut [u8], &[usize], usize) -> Result<()>,
) -> Result<f64> {
    let part = even_part(comm, size);
    let counts = vec![part; comm.size()];
    time_rounds(comm, 1, |round| {
        let root = root(comm, round);
        let [sent, received] = shape.map(|parts| match parts {
            Parts::One => part,
            Parts::AllAtRoot if comm.rank() != root => 0,
            Parts::All | Parts::AllAtRoot => part * comm.size(),
        });
        outgoing[..sent].chunks_mut(part).for_each(|part| produce(part, round));
        call(comm, &outgoing[..sent], &mut incoming[..received], &counts, root)?;
        incoming[..received].chunks(part).for_each(|part| consume(part, round));
        Ok(())
    })
}

const GATHER: [Parts; 2] = [Parts::One, Parts::AllAtRoot];
const SCATTER: [Parts; 2] = [Parts::AllAtRoot, Parts::One];
const ALLGATHER: [Parts; 2] = [Parts::One, Parts::All];
const ALLTOALL: [Parts; 2] = [Parts::All, Parts::All];

pub fn gather(rig: Rig) -> Result<f64> {
    exchange(rig, GATHER, |comm, from, into, _, root| comm.gather(from, into, root))
}

pub fn gatherv(rig: Rig) -> Result<f64> {
    exchange(rig, GATHER, |comm, from, into, counts, root| comm.gatherv(from, into, counts, root))
}

pub fn scatter(rig: Rig) -> Result<f64> {
    exchange(rig, SCATTER, |comm, from, into, _, root| comm.scatter(from, into, root))
}

pub fn scatterv(rig: Rig) -> Result<f64> {
    exchange(rig, SCATTER, |comm, from, into, counts, root| comm.scatterv(from, counts, into, root))
}

pub fn allgather(rig: Rig) -> Result<f64> {
    exchange(rig, ALLGATHER, |comm, from, into, _, _| comm.allgather(from, into))
}

pub fn allgatherv(rig: Rig) -> Result<f64> {
    exchange(rig, ALLGATHER, |comm, from, into, counts, _| comm.allgatherv(from, into, counts))
}

pub fn alltoall(rig: Rig) -> Result<f64> {
    exchange(rig, ALLTOALL, |comm, from, into, _, _| comm.alltoall(from, into))
}

pub fn alltoallv(rig: Rig) -> Result<f64> {
    exchange(rig, ALLTOALL, |comm, from, into, counts, _| comm.alltoallv(from, counts, into, counts))
}
