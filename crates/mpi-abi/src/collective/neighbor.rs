//! Neighbourhood collectives (MPI 5.0, section 8.6).

use sendi_collective::{Collective, Data};

use super::movement::grouping;
use super::{Divided, Form, Whole};
use crate::argument::{Address, Array, Integer, Integers};
use crate::comm::Comm;
use crate::error::Result;
use crate::table::{Handle, Ref};
use crate::topology::Neighbor;

fn exchange(from: impl Fn(usize) -> Result<Data>, into: Divided, comm: Ref<Comm>, form: Form) -> Result {
    let (sources, destinations) = comm.neighbors()?;
    let (to, from) = (with_parts(destinations, from)?, with_parts(sources, |part| into.part(part))?);
    form.perform(comm, Collective::Exchange { to, from })
}

#[inline(always)]
fn with_parts(neighbors: &[Neighbor], part: impl Fn(usize) -> Result<Data>) -> Result<Vec<(usize, Data)>> {
    let mut listed = Vec::with_capacity(neighbors.len());
    for neighbor in neighbors {
        listed.push((neighbor.rank, part(neighbor.part)?));
    }
    Ok(listed)
}

fn share(from: Whole, into: Divided, comm: Ref<Comm>, form: Form) -> Result {
    exchange(|_| Ok(from.data()?.shared()), into, comm, form)
}

fn trade(from: Divided, into: Divided, comm: Ref<Comm>, form: Form) -> Result {
    exchange(|part| from.part(part), into, comm, form)
}

grouping! {
    neighbor_allgather(whole, even) => share;
    neighbor_allgatherv(whole, vector) => share;
    neighbor_alltoall(even, even) => trade;
    neighbor_alltoallv(vector, vector) => trade;
    neighbor_alltoallw(general, general) => trade;
}
