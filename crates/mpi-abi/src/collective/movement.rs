//! Collectives that only move data (MPI 5.0, sections 6.3 to 6.8).

use sendi_collective::{Collective, Data, Root};

use super::{Divided, Form, Role, Whole};
use crate::argument::{Address, Array, Integer, Integers};
use crate::comm::Comm;
use crate::error::Result;
use crate::table::{Handle, Ref};

pub fn barrier(comm: Ref<Comm>, form: Form) -> Result {
    form.perform(comm, Collective::Barrier)
}

pub fn bcast(buf: Address, count: Integer, of: Handle, root: i32, comm: Ref<Comm>, form: Form) -> Result {
    let root = Role::of(comm, root)?.root;
    let data = if root == Root::Neighbour { Data::EMPTY } else { Whole(buf, count, of).data()?.shared() };
    form.perform(comm, Collective::Broadcast { data, root })
}

/// This rank's own buffer and the root's, in a gather or a scatter.
#[inline(always)]
fn rooted(
    own: Whole,
    all: Divided,
    root: i32,
    comm: Ref<Comm>,
) -> Result<(Option<Data>, sendi_collective::Parts, Root)> {
    let Role { root, is_root, is_leaf } = Role::of(comm, root)?;
    let own = if is_leaf { own.unless_in_place()? } else { Some(Data::EMPTY) };
    Ok((own, if is_root { all.parts(comm.raw()?.peers().size())? } else { all.absent() }, root))
}

fn collect(from: Whole, into: Divided, root: i32, comm: Ref<Comm>, form: Form) -> Result {
    let (from, into, root) = rooted(from, into, root, comm)?;
    form.perform(comm, Collective::Gather { from, into, root })
}

fn deal(from: Divided, into: Whole, root: i32, comm: Ref<Comm>, form: Form) -> Result {
    let (into, from, root) = rooted(into, from, root, comm)?;
    form.perform(comm, Collective::Scatter { from, into, root })
}

fn collect_everywhere(from: Whole, into: Divided, comm: Ref<Comm>, form: Form) -> Result {
    let into = into.parts(comm.raw()?.peers().size())?;
    form.perform(comm, Collective::Allgather { from: from.unless_in_place()?, into })
}

fn transpose(from: Divided, into: Divided, comm: Ref<Comm>, form: Form) -> Result {
    let peers = comm.raw()?.peers().size();
    let from = (!from.is_in_place()).then(|| from.parts(peers)).transpose()?;
    form.perform(comm, Collective::Alltoall { from, into: into.parts(peers)? })
}

/// Defines functions that only group their arguments: a send buffer and a receive buffer, each of one of the
/// shapes `whole`, `even`, `vector` and `general`, then perhaps a root.
macro_rules! grouping {
    ($($function:ident($send:ident, $recv:ident $(, $root:ident)?) => $target:ident;)*) => {$(
        grouping!(@shape [$send $recv] [] [] $function $target $($root)?);
    )*};
    (@shape [whole $($next:ident)?] [$($given:tt)*] [$($group:expr),*] $($rest:ident)*) => {
        grouping!(@shape [$($next)?] [$($given)* buf: Address, count: Integer, of: Handle,]
            [$($group,)* Whole(buf, count, of)] $($rest)*);
    };
    (@shape [even $($next:ident)?] [$($given:tt)*] [$($group:expr),*] $($rest:ident)*) => {
        grouping!(@shape [$($next)?] [$($given)* buf: Address, count: Integer, of: Handle,]
            [$($group,)* Divided::Even(Whole(buf, count, of))] $($rest)*);
    };
    (@shape [vector $($next:ident)?] [$($given:tt)*] [$($group:expr),*] $($rest:ident)*) => {
        grouping!(@shape [$($next)?] [$($given)* buf: Address, counts: Integers, at: Integers, of: Handle,]
            [$($group,)* Divided::Vector(buf, counts, at, of)] $($rest)*);
    };
    (@shape [general $($next:ident)?] [$($given:tt)*] [$($group:expr),*] $($rest:ident)*) => {
        grouping!(@shape [$($next)?] [$($given)* buf: Address, counts: Integers, at: Integers, of: Array<Handle>,]
            [$($group,)* Divided::General(buf, counts, at, of)] $($rest)*);
    };
    (@shape [] [$($given:tt)*] [$($group:expr),*] $function:ident $target:ident $($root:ident)?) => {
        pub fn $function($($given)* $($root: i32,)? comm: Ref<Comm>, form: Form) -> Result {
            $target($($group,)* $($root,)? comm, form)
        }
    };
}
pub(super) use grouping;

grouping! {
    gather(whole, even, root) => collect;
    gatherv(whole, vector, root) => collect;
    scatter(even, whole, root) => deal;
    scatterv(vector, whole, root) => deal;
    allgather(whole, even) => collect_everywhere;
    allgatherv(whole, vector) => collect_everywhere;
    alltoall(even, even) => transpose;
    alltoallv(vector, vector) => transpose;
    alltoallw(general, general) => transpose;
}
