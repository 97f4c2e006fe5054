//! Collectives (MPI 5.0, chapter 6). Each is described once, and its [`Form`] says when it runs.
//!
//! Many arguments mean nothing away from the root or in place, and may then be anything. So counts and datatypes
//! arrive here unchecked.

pub mod movement;
pub mod neighbor;
pub mod reduce;

use sendi::raw::collective as engine;
use sendi_collective::{Collective, Root};

use crate::argument::{Address, Array, Integer, Integers, Out};
use crate::comm::Comm;
use crate::constants::{ERR_COUNT, ERR_ROOT, IN_PLACE, PROC_NULL, ROOT};
use crate::data::Data;
use crate::datatype::Datatype;
use crate::error::{Error, Result};
use crate::info::Hints;
use crate::request::{Activity, Restart};
use crate::table::{Handle, Object, Ref};

pub enum Form {
    Blocking(&'static str),
    Nonblocking(Out<Handle>),
    Persistent(Out<Handle>),
}

impl Form {
    pub fn blocking(function: &'static str) -> Self {
        Self::Blocking(function)
    }

    pub fn nonblocking(_function: &str, request: Out<Handle>) -> Self {
        Self::Nonblocking(request)
    }

    pub fn persistent(_function: &str, _: Hints, request: Out<Handle>) -> Self {
        Self::Persistent(request)
    }

    #[inline(always)]
    fn perform(self, comm: Ref<Comm>, collective: Collective) -> Result {
        match self {
            Self::Blocking(function) => Ok(engine::run(crate::call(function), comm.raw()?, &collective)?),
            Self::Nonblocking(request) => {
                let activity = match engine::start_briefly(comm.raw()?, &collective) {
                    Some(started) => Activity::Brief(Box::new(started?)),
                    None => Activity::Task(engine::start(comm.raw()?, collective, ())?),
                };
                activity.publish(Some(comm), request)
            }
            Self::Persistent(request) => {
                let start = engine::prepare(comm.raw()?, collective)?;
                Restart::Other(Box::new(move || Ok(Activity::Task(start())))).publish(comm, request)
            }
        }
    }
}

/// A rank's place in a collective that has a root.
#[derive(Clone, Copy)]
struct Role {
    root: Root,
    is_root: bool,
    /// Whether it is among the ranks that the root gathers from or deals to.
    is_leaf: bool,
}

impl Role {
    #[inline(always)]
    fn of(comm: Ref<Comm>, root: i32) -> Result<Self> {
        let comm = comm.raw()?;
        let size = comm.peers().size();
        match root {
            ROOT if comm.is_inter() => Ok(Self { root: Root::Here, is_root: true, is_leaf: false }),
            PROC_NULL if comm.is_inter() => {
                Ok(Self { root: Root::Neighbour, is_root: false, is_leaf: false })
            }
            _ if (root as usize) < size => {
                let is_root = !comm.is_inter() && comm.rank() == root as usize;
                Ok(Self { root: Root::Rank(root as usize), is_root, is_leaf: true })
            }
            _ => Err(Error::new(
                ERR_ROOT,
                format!("root is {root}, but the ranks of comm go from 0 to {}", size - 1),
            )),
        }
    }
}

/// The arguments that describe one buffer.
#[derive(Clone, Copy)]
struct Whole(Address, Integer, Handle);

impl Whole {
    #[inline(always)]
    fn data(self) -> Result<Data> {
        Data::new(self.0, self.1.count()?, Datatype::find(self.2, "datatype")?)
    }

    /// `None` in place.
    #[inline(always)]
    fn unless_in_place(self) -> Result<Option<sendi_collective::Data>> {
        Ok(if self.0.0 == IN_PLACE { None } else { Some(self.data()?.shared()) })
    }
}

/// The arguments that describe a buffer with a part for each peer.
#[derive(Clone, Copy)]
enum Divided {
    Even(Whole),
    /// Counts, and displacements in elements.
    Vector(Address, Integers, Integers, Handle),
    /// Counts, displacements in bytes, and datatypes.
    General(Address, Integers, Integers, Array<Handle>),
}

impl Divided {
    fn is_in_place(self) -> bool {
        let (Self::Even(Whole(base, ..)) | Self::Vector(base, ..) | Self::General(base, ..)) = self;
        base.0 == IN_PLACE
    }

    #[inline(always)]
    fn parts(self, peers: usize) -> Result<sendi_collective::Parts> {
        match self {
            Self::Even(first) => Ok(first.data()?.for_each_rank()),
            _ => Ok(sendi_collective::Parts::uneven(self.listed(peers)?)),
        }
    }

    /// What stands for it on a rank where it means nothing.
    fn absent(self) -> sendi_collective::Parts {
        match self {
            Self::Even(_) => sendi_collective::Parts::EMPTY,
            _ => sendi_collective::Parts::uneven(Vec::new()),
        }
    }

    #[inline(always)]
    fn listed(self, peers: usize) -> Result<Vec<sendi_collective::Data>> {
        let mut parts = Vec::with_capacity(peers);
        for peer in 0..peers {
            parts.push(self.part(peer)?);
        }
        Ok(parts)
    }

    #[inline(always)]
    fn part(self, peer: usize) -> Result<sendi_collective::Data> {
        let (base, count, datatype, at, in_bytes) = match self {
            Self::Even(Whole(base, count, of)) => {
                (base, count, of, count.signed().checked_mul(peer as isize), false)
            }
            Self::Vector(base, counts, at, of) => {
                (base, counts.at(peer)?, of, Some(at.at(peer)?.signed()), false)
            }
            Self::General(base, counts, at, of) => {
                (base, counts.at(peer)?, of.place(peer)?.get(), Some(at.at(peer)?.signed()), true)
            }
        };
        if count.value == 0 {
            return Ok(sendi_collective::Data::EMPTY);
        }
        let datatype = Datatype::find(datatype, "datatype")?;
        let offset = at.and_then(|at| at.checked_mul(if in_bytes { 1 } else { datatype.layout.extent() }));
        let offset =
            offset.ok_or_else(|| Error::new(ERR_COUNT, "a displacement exceeds the address space"))?;
        // An offset must not hide that the buffer is `MPI_IN_PLACE`.
        let start = if base.0 == IN_PLACE { base } else { base.offset(offset) };
        Ok(Data::new(start, count.count()?, datatype)?.shared())
    }
}
