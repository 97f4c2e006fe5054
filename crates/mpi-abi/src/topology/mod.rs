//! Virtual topologies (MPI 5.0, chapter 8). Ranks are never reordered.

pub mod cartesian;
mod factor;
pub mod graph;

use cartesian::Grid;
use graph::{Edges, Graph};

use crate::argument::Out;
use crate::comm::Comm;
use crate::constants::{CART, DIST_GRAPH, ERR_TOPOLOGY, GRAPH, UNDEFINED};
use crate::error::{Error, Result, ensure};
use crate::table::{Handle, Ref};

pub enum Topology {
    Grid(Grid),
    Graph(Graph),
    Edges(Edges),
}

/// A rank, and which part of a neighbourhood collective's buffer is for it.
pub struct Neighbor {
    pub rank: usize,
    pub part: usize,
}

/// The sources and the destinations of a rank, in the order in which their messages match.
pub type Neighbors = (Vec<Neighbor>, Vec<Neighbor>);

impl Topology {
    fn neighbors(&self, rank: usize) -> Neighbors {
        let listed = |ranks: &[i32]| {
            ranks.iter().enumerate().map(|(part, &rank)| Neighbor { rank: rank as usize, part }).collect()
        };
        match self {
            // What a rank sends upwards arrives from below, also when one rank is on both sides.
            Self::Grid(grid) => (grid.neighbors(rank, [-1, 1]), grid.neighbors(rank, [1, -1])),
            Self::Graph(graph) => (listed(graph.of(rank)), listed(graph.of(rank))),
            Self::Edges(edges) => (listed(&edges.incoming.ranks), listed(&edges.outgoing.ranks)),
        }
    }
}

impl Comm {
    pub fn neighbors(&self) -> Result<&Neighbors> {
        let (topology, rank) =
            (self.topology.as_deref().ok_or_else(|| lacks("virtual"))?, self.raw()?.rank());
        Ok(self.neighbors.get_or_init(|| topology.neighbors(rank)))
    }
}

fn lacks(kind: &str) -> Error {
    Error::new(ERR_TOPOLOGY, format!("comm has no {kind} topology"))
}

/// This process's rank in a topology of `nodes` ranks, if it is in it.
fn place(comm: Ref<Comm>, nodes: usize, class: i32) -> Result<Option<usize>> {
    let (rank, size) = (comm.intra()?.rank(), comm.intra()?.size());
    ensure!(nodes <= size, class, "the topology has {nodes} ranks, but comm has only {size}");
    Ok((rank < nodes).then_some(rank))
}

/// Makes a communicator of the ranks that give a `color`, in their present order.
fn create(
    function: &'static str,
    comm: Ref<Comm>,
    color: Option<usize>,
    topology: Topology,
    out: Out<Handle>,
) -> Result {
    comm.give(
        comm.intra()?.split(crate::call(function), color.map(|color| color as u64), 0)?,
        Some(topology),
        out,
    )
}

pub fn topo_test(comm: Ref<Comm>, kind: Out<i32>) -> Result {
    kind.give(match comm.topology.as_deref() {
        Some(Topology::Grid(_)) => CART,
        Some(Topology::Graph(_)) => GRAPH,
        Some(Topology::Edges(_)) => DIST_GRAPH,
        None => UNDEFINED,
    })
}
