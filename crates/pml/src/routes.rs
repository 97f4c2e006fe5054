//! The three lists that say how a peer is reached, computed when it is first sent to.

use std::cmp::Reverse;
use std::hash::BuildHasher;

use rustc_hash::{FxBuildHasher, FxHashSet};
use sendi_btl::{Endpoint, Error, LatencyClass, Link, Rank, Region, heap};

use crate::transports::Transports;
use crate::{Pml, Transport};

/// One rail of one transport.
#[derive(Debug, Clone, Copy, Default)]
pub struct Route {
    pub transport: u16,
    pub get: bool,
    pub put: bool,
    pub shares_keys: bool,
    pub endpoint: Endpoint,
    /// The same at both ends.
    pub rail: u32,
    pub bandwidth: u32,
    /// Bodies shorter than this may go by send-immediate; none if it is zero.
    pub sendi_below: usize,
    pub fragment_limit: usize,
    /// Whether both ranks copy through memory that they share.
    pub is_memory: bool,
}

#[derive(Default)]
pub struct Routes {
    /// The rails with send-immediate, fastest first. Small messages keep to the first until it refuses.
    pub sendi: Vec<Route>,
    /// The first of them where the fast path needs no pointer to find it, or a rail that takes nothing.
    pub first_sendi: Route,
    /// For eager messages and control, those with send-immediate first. Of a transport's rails with `put`,
    /// only the fastest is here or in `sendi`.
    pub eager: Vec<Route>,
    /// The rails over which large messages are striped, fastest first.
    pub bulk: Vec<Route>,
    /// The eager bytes that each rail in `eager` has been picked for.
    pub picked: Vec<u64>,
    pub eager_limit: usize,
    names: RouteNames,
}

/// A peer's lists for people to read, each rail as `transport` or `transport:interface`.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct RouteNames {
    /// Tried in order by a small send, before any request exists.
    pub sendi: Vec<String>,
    /// Carry the other eager messages.
    pub eager: Vec<String>,
    /// Share large messages.
    pub bulk: Vec<String>,
    /// The largest message that send-immediate takes, if any does.
    pub sendi_limit: Option<usize>,
    /// The largest message that is sent before its receive has matched.
    pub eager_limit: usize,
}

impl Routes {
    /// Only the nearest class of transports that reaches the peer is used, or even asked.
    fn compute(transports: &mut Transports, peer: Rank, only_by: Option<&str>) -> Result<Self, Error> {
        let mut rails: Vec<(Route, String)> = Vec::new();
        let (mut nearest, mut eager_limit) = (None, usize::MAX);
        for (index, transport) in transports.iter_mut().enumerate() {
            if nearest.is_some_and(|class| class < transport.class) {
                break;
            }
            if only_by.is_some_and(|name| name != transport.name) {
                continue;
            }
            for link in transport.btl.reach(peer)? {
                nearest = Some(transport.class);
                eager_limit = eager_limit.min(link.eager_limit);
                let separator = if link.rail.is_empty() { "" } else { ":" };
                let name = format!("{}{separator}{}", transport.name, link.rail);
                rails.push((Route::new(index, transport, &link), name));
            }
        }
        if rails.is_empty() {
            let all = || transports.all().iter().map(|transport| transport.name).collect();
            let tried = only_by.map_or_else(all, |name| vec![name]);
            return Err(Error::Failed(format!(
                "none of the transports {} reaches rank {peer}; unset SENDI_BTL or add one that does",
                tried.join(", ")
            )));
        }
        rails.sort_by_key(|(route, _)| Reverse(route.bandwidth));
        let (bulk, bulk_names) = rails.iter().cloned().unzip();
        // A fragment that overflowed to a slower rail of one transport would hold up all that follow it.
        let mut seen = FxHashSet::default();
        rails.retain(|(route, _)| seen.insert(route.transport) || !route.put);
        rails.sort_by_key(|(route, _)| route.sendi_below == 0);
        let (sendi, sendi_names): (Vec<Route>, _) =
            rails.iter().filter(|(route, _)| route.sendi_below > 0).cloned().unzip();
        let sendi_limit = rails.iter().filter_map(|(route, _)| route.sendi_below.checked_sub(1)).max();
        let picked = vec![0; rails.len()];
        let (eager, eager_names) = rails.into_iter().unzip();
        let names =
            RouteNames { sendi: sendi_names, eager: eager_names, bulk: bulk_names, sendi_limit, eager_limit };
        Ok(Self {
            first_sendi: sendi.first().copied().unwrap_or_default(),
            sendi,
            eager,
            bulk,
            picked,
            eager_limit,
            names,
        })
    }
}

impl Route {
    fn new(index: usize, transport: &Transport, link: &Link) -> Self {
        Self {
            transport: index as u16,
            is_memory: transport.class == LatencyClass::Memory,
            get: link.get,
            put: link.put,
            shares_keys: transport.btl.shares_keys(),
            endpoint: link.endpoint,
            rail: (FxBuildHasher.hash_one(transport.name) as u32).wrapping_add(link.id),
            bandwidth: link.bandwidth.max(1),
            sendi_below: link.sendi_limit.map_or(0, |limit| limit.min(link.eager_limit) + 1),
            fragment_limit: link.fragment_limit,
        }
    }
}

impl Pml {
    /// Makes sure that `peer` has its lists. If not, the job has a fault.
    #[inline]
    pub(crate) fn route(&mut self, peer: Rank) -> bool {
        !self.state.peers.get(peer).routes.eager.is_empty() || self.reroute(peer)
    }

    #[cold]
    pub(crate) fn reroute(&mut self, peer: Rank) -> bool {
        if self.state.fault.is_none() {
            match Routes::compute(
                &mut self.transports,
                peer,
                self.restrictions.get(&peer).map(String::as_str),
            ) {
                Ok(routes) => {
                    routes.eager.iter().for_each(|route| self.transports.start_polling(route));
                    let moved = self.watchers.get(&peer).is_some_and(|&by| by != routes.eager[0].transport);
                    let known = self.state.peers.get(peer);
                    known.was_rerouted = !std::mem::replace(&mut known.routes, routes).eager.is_empty();
                    if moved {
                        self.watch(peer);
                    }
                }
                Err(error) => self.state.fail(error),
            }
        }
        self.state.fault.is_none()
    }

    /// How `peer` is reached. The lists are empty if it is not, which is a fault.
    pub fn routes(&mut self, peer: Rank) -> RouteNames {
        self.route(peer);
        self.state.peers.get(peer).routes.names.clone()
    }

    /// Reaches `peer` by the named transport alone, so that two can be compared in one job. Both ends do so
    /// while no large message is under way between them.
    pub fn restrict(&mut self, peer: Rank, transport: &str) {
        self.restrictions.insert(peer, transport.into());
        self.reroute(peer);
    }

    /// Whether `peer` can [`map`](Self::map) this rank's shared heap.
    pub fn shares_heap(&mut self, peer: Rank) -> bool {
        self.route(peer) && self.transports.btl(&self.state.peers.get(peer).routes.eager[0]).shares_heap()
    }

    /// Maps `len` bytes of `peer`'s shared heap, if the transport that reaches it can.
    pub fn map(&mut self, peer: Rank, place: heap::Place, len: usize) -> Result<Region, Error> {
        if !self.route(peer) {
            return Err(Error::Failed(format!("rank {peer} cannot be reached")));
        }
        let route = self.state.peers.get(peer).routes.eager[0];
        self.transports.btl(&route).map(route.endpoint, place, len)
    }

    /// Makes the death of `peer` a fault, even if the two never talk.
    pub fn watch(&mut self, peer: Rank) {
        if self.route(peer) {
            let route = self.state.peers.get(peer).routes.eager[0];
            self.watchers.insert(peer, route.transport);
            if let Err(error) = self.transports.btl(&route).watch(peer) {
                self.state.fail(error);
            }
        }
    }
}
