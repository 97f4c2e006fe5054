//! Messages whose bytes wait at the sender until a receive has matched.
//!
//! On a single rail with `get`, the offer carries a key, the receiver fetches the bytes and says `Done`.
//! Otherwise it answers `Ready`, with a key for each rail that has `put`, and the sender stripes the bytes
//! over its rails: by `put` and `Written` where it has a key, and else in `Data` or `Next` fragments.

use std::collections::VecDeque;
use std::ops::Range;

use bytemuck::bytes_of;
use rustc_hash::FxHashMap;
use sendi_btl::{Access, Body, Key, Rank, Transfer};
use smallvec::SmallVec;

use crate::deal::Piece;
use crate::peer::Peer;
use crate::piece::{next_part, with_body};
use crate::progress::{Chore, Control};
use crate::request::Stage;
use crate::routes::Route;
use crate::wire::{self, Head, Kind, Long, RailKey, Ready};
use crate::{Envelope, Path, Pml, Request, State, stripe};

/// About what one core can count on keeping in the shared cache. Bytes that more than these follow do not go there.
const CACHED_BYTES: usize = 4 << 20;

/// The receiver's record of an offered message.
#[derive(Debug, Clone, Copy)]
pub struct Offer {
    pub len: usize,
    pub sender: Request,
    pub key: Option<RailKey>,
}

/// The shares of sends that go out in fragments on one rail, and what is unsent of each.
pub struct Stripes {
    route: Route,
    queue: VecDeque<Share>,
}

struct Share {
    request: Request,
    unsent: Range<usize>,
    /// Whether all the bytes of its message come in order, on this rail.
    is_in_order: bool,
}

/// What the transports hold of requests' buffers. A request completes only once it has nothing here.
#[derive(Default)]
pub struct Loans {
    keys: FxHashMap<Request, SmallVec<(Route, Key), 1>>,
    transfers: FxHashMap<u64, (Request, Route, usize)>,
    last_token: u64,
}

impl Loans {
    pub fn has_transfers(&self) -> bool {
        !self.transfers.is_empty()
    }
}

impl Pml {
    /// Sends the envelope of a queued send. Returns whether there was room.
    pub(crate) fn offer(&mut self, request: Request, kind: Kind) -> bool {
        let slot = self.state.requests.slot(request);
        let (rank, long) = (slot.envelope.peer(), Long::new(slot.envelope, slot.len, Some(request)));
        // The key of an earlier attempt is kept, since exposing may be costly.
        let key = match (&self.state.peers.get(rank).routes.bulk[..], self.loans.keys.get(&request)) {
            (_, Some(keys)) => keys.first().map(|(route, key)| RailKey { words: key.0, rail: route.rail }),
            (&[route], None) if route.get && kind == Kind::Offer => self.expose(request, route, Access::Read),
            _ => None,
        };
        let mut body = SmallVec::<u8, 64>::from(bytemuck::cast_slice::<_, u8>(key.as_slice()));
        body.extend(bytes_of(&long));
        let head = Head::new(kind, 0).numbered(self.state.peers.get(rank).next_out);
        let sent = self.emit_anywhere(rank, head, &body);
        if sent {
            self.state.peers.get(rank).next_out.advance();
            self.state.requests.slot(request).stage = Stage::Offered;
            if kind == Kind::Offer && key.is_none() {
                self.send_lead(rank, request);
            }
        }
        sent
    }

    /// Fetches the bytes of a [matched offer](State::match_offer), or asks for them.
    pub(crate) fn accept(&mut self, request: Request, offer: Offer, takes_lead: bool) {
        let slot = self.state.requests.slot(request);
        let (rank, accepted) = (slot.envelope.peer(), slot.accepted());
        if !self.route(rank) {
            return;
        }
        if accepted == 0 {
            self.state.tell(rank, Control::Fetched(offer.sender, 0));
            return self.settle(request);
        }
        let routes = &self.state.peers.get(rank).routes;
        let (bulk, is_large) = (SmallVec::<Route, 2>::from(&routes.bulk[..]), offer.len > routes.eager_limit);
        let room = routes.eager.iter().map(|route| route.fragment_limit).min().unwrap_or(0);
        if let Some(key) = offer.key
            && let Some(route) = bulk.iter().find(|route| route.get && route.rail == key.rail)
            && self.transfer(request, *route, Path::Get, key.key(), 0..accepted)
        {
            return;
        }
        let most_keys = (room - size_of::<Ready>()) / size_of::<RailKey>();
        let rails = bulk.iter().filter(|route| route.put && is_large).take(most_keys);
        let keys: Vec<RailKey> =
            rails.filter_map(|route| self.expose(request, *route, Access::Write)).collect();
        let ready =
            Ready { receiver: request.to_bits(), accepted: accepted as u64, takes_lead: takes_lead.into() };
        let body = [bytemuck::cast_slice(&keys), bytes_of(&ready)].concat();
        self.state.tell(rank, Control::Ready(offer.sender, body.into()));
    }

    /// The receiver is ready for the `unsent` bytes of an offered send.
    pub(crate) fn stream(&mut self, request: Request, unsent: Range<usize>, keys: &[RailKey]) {
        let slot = self.state.requests.slot(request);
        let (rank, in_one_piece) =
            (slot.envelope.peer(), slot.buffer.region().is_some() && unsent.start == 0);
        let peer = self.state.peers.get(rank);
        let key_for =
            |route: &Route| keys.iter().find(|key| route.put && key.rail == route.rail).map(|key| key.key());
        let keyed: SmallVec<(Route, Key), 2> =
            peer.routes.bulk.iter().filter_map(|route| Some((*route, key_for(route)?))).collect();
        // A lone rail may only be the first to have connected, and a slow one.
        let awaits_rails = matches!(keyed[..], [(only, _)] if only.shares_keys)
            && (peer.routes.bulk.len() > 1 || peer.dealer.as_ref().is_none_or(|dealer| dealer.is_young()));
        if in_one_piece && (keyed.len() > 1 || awaits_rails) && peer.routes.bulk.iter().all(|route| route.put)
        {
            peer.dealer.get_or_insert_default().add(request, keyed, unsent.end);
            return self.deal(rank);
        }
        let shares: SmallVec<_, 2> = stripe::split(&peer.routes, unsent.clone()).collect();
        if unsent.start > 0 {
            self.transports.of(&shares[0].0).counters.count(Path::Copy, unsent.start);
        }
        for (route, share) in shares {
            self.start_share(request, route, key_for(&route), share);
        }
        self.drain(rank);
    }

    /// Starts the pieces that `rank`'s rails are ready for.
    fn deal(&mut self, rank: Rank) {
        loop {
            let Peer { dealer: Some(dealer), routes, .. } = self.state.peers.get(rank) else { return };
            let Some(Piece { request, route, key, range }) = dealer.next(&routes.bulk) else { break };
            if !self.start_share(request, route, Some(key), range.clone()) {
                self.piece_finished(rank, route, range.len());
            }
        }
        self.drain(rank);
    }

    fn piece_finished(&mut self, rank: Rank, route: Route, len: usize) {
        if let Peer { dealer: Some(dealer), routes, .. } = self.state.peers.get(rank) {
            dealer.finished(&routes.bulk, route.rail, len);
        }
    }

    /// Puts part of a send, or else queues it to go in fragments. Returns whether it was put.
    fn start_share(&mut self, request: Request, route: Route, key: Option<Key>, share: Range<usize>) -> bool {
        let put = key.is_some_and(|key| self.transfer(request, route, Path::Put, key, share.clone()));
        let traffic =
            &mut self.transports.of(&route).counters.paths[if put { Path::Put } else { Path::Copy } as usize];
        traffic.messages += u64::from(share.start == 0);
        traffic.bytes += share.len() as u64;
        if !put {
            let slot = self.state.requests.slot(request);
            let Peer { stripes: rails, routes, dealer, was_rerouted, .. } =
                self.state.peers.get(slot.envelope.peer());
            // After a change of rails, the lead may be on another.
            let is_in_order = route.is_memory && routes.bulk.len() == 1 && dealer.is_none() && !*was_rerouted;
            let share = Share { request, unsent: share, is_in_order };
            let is_its_rail = |it: &Route| (it.transport, it.endpoint) == (route.transport, route.endpoint);
            match rails.iter_mut().find(|rail| is_its_rail(&rail.route)) {
                Some(rail) => rail.queue.push_back(share),
                None => rails.push(Stripes { route, queue: [share].into() }),
            }
        }
        put
    }

    /// Sends the data fragments that `rank`'s rails have room for. Returns whether there were any.
    pub(crate) fn advance_stripes(&mut self, rank: Rank) -> bool {
        let mut rails = std::mem::take(&mut self.state.peers.get(rank).stripes);
        let mut moved = false;
        rails.retain_mut(|Stripes { route, queue }| {
            while let Some(Share { request, unsent, is_in_order }) = queue.front_mut() {
                let (slot, offset) = (self.state.requests.slot(*request), unsent.start as u64);
                let (kind, offset) =
                    if *is_in_order { (Kind::Next, &[][..]) } else { (Kind::Data, bytes_of(&offset)) };
                let head = Head::new(kind, slot.partner.map_or(0, Request::to_bits));
                let is_exchange = !self.state.posted.is_empty();
                let part = next_part(route, &slot.buffer, unsent.clone(), offset.len(), is_exchange);
                let emit = |body: Body| self.transports.emit(route, self.immediate, head, body);
                if with_body(&slot.buffer, part.clone(), offset, emit).is_err() {
                    return true;
                }
                (unsent.start, moved) = (part.end, true);
                self.count_down(*request, part.len());
                queue.pop_front_if(|share| share.unsent.is_empty());
            }
            false
        });
        self.state.peers.get(rank).stripes = rails;
        moved
    }

    /// A `get` or `put` is done.
    pub(crate) fn transferred(&mut self, token: u64) {
        let Some((request, route, len)) = self.loans.transfers.remove(&token) else { return };
        let slot = self.state.requests.slot(request);
        let (rank, partner) = (slot.envelope.peer(), slot.partner.expect("set before the transfer"));
        let is_put = slot.stage == Stage::Streaming;
        let news =
            if is_put { Control::Written(partner, route, len) } else { Control::Fetched(partner, len) };
        self.state.tell(rank, news);
        self.count_down(request, len);
        if is_put {
            self.piece_finished(rank, route, len);
            self.deal(rank);
        } else {
            self.state.awaited_bytes -= len;
        }
    }

    fn count_down(&mut self, request: Request, len: usize) {
        let slot = self.state.requests.slot(request);
        slot.remaining -= len;
        if slot.remaining == 0 {
            self.settle(request);
        }
    }

    /// Takes back the request's keys, and completes it.
    pub(crate) fn settle(&mut self, request: Request) {
        self.withdraw_keys(request);
        self.state.requests.finish(request, Stage::Complete);
    }

    pub(crate) fn withdraw_keys(&mut self, request: Request) {
        let slot = self.state.requests.slot(request);
        let fetched = (slot.stage == Stage::Fetched).then_some(slot.remaining);
        for (route, key) in self.loans.keys.remove(&request).unwrap_or_default() {
            let transport = self.transports.of(&route);
            transport.btl.conceal(route.endpoint, key);
            fetched.inspect(|&len| transport.counters.count(Path::Get, len));
        }
    }

    fn expose(&mut self, request: Request, route: Route, access: Access) -> Option<RailKey> {
        let slot = self.state.requests.slot(request);
        let region = slot.buffer.region()?.part(0, slot.accepted());
        let key = self.transports.btl(&route).expose(route.endpoint, region, access)?;
        self.loans.keys.entry(request).or_default().push((route, key));
        Some(RailKey { words: key.0, rail: route.rail })
    }

    /// Starts a `get` or a `put` of `part` of the message. Returns whether the transport took it.
    fn transfer(
        &mut self,
        request: Request,
        route: Route,
        path: Path,
        remote: Key,
        part: Range<usize>,
    ) -> bool {
        let Some(region) = self.state.requests.slot(request).buffer.region() else { return false };
        self.loans.last_token += 1;
        let token = self.loans.last_token;
        let transfer =
            Transfer { local: region.part(part.start, part.len()), remote, offset: part.start, token };
        let btl = self.transports.btl(&route);
        let started = if path == Path::Get {
            btl.get(route.endpoint, transfer)
        } else {
            btl.put(route.endpoint, transfer)
        };
        if started.is_ok() {
            self.loans.transfers.insert(token, (request, route, part.len()));
        }
        started.is_ok()
    }
}

impl State {
    pub(crate) fn match_offer(&mut self, request: Request, envelope: Envelope, offer: Offer) {
        let slot = self.bind(request, envelope, offer.len);
        (slot.remaining, slot.partner) = (slot.accepted(), Some(offer.sender));
        let accepted = slot.remaining;
        self.awaited_bytes += accepted;
        let takes_lead = accepted == offer.len && self.claim_lead(envelope.peer(), offer.sender, request);
        self.chores.push_back(Chore::Accept(request, offer, takes_lead));
    }

    /// Handles a fragment that names one of our requests. `None` if it does not fit that request.
    pub(crate) fn answer(&mut self, from: Rank, kind: Kind, head: Head, body: &[u8]) -> Option<()> {
        let request = Request::from_bits(head.argument())?;
        self.requests.get(request).filter(|slot| slot.envelope.peer() == from)?;
        let slot = self.requests.slot(request);
        let arrived = match (kind, slot.stage) {
            (Kind::Done, Stage::Unacknowledged) => {
                self.requests.finish(request, Stage::Complete);
                return Some(());
            }
            (Kind::Done, Stage::Offered) => {
                let fetched = Some(wire::split::<u64>(body)?.1 as usize).filter(|&len| len <= slot.len)?;
                (slot.stage, slot.remaining) = (Stage::Fetched, fetched);
                self.chores.push_back(Chore::Settle(request));
                return Some(());
            }
            (Kind::Recalled, Stage::Unacknowledged | Stage::Offered) => {
                self.chores.push_back(Chore::Recalled(request));
                return Some(());
            }
            (Kind::Ready, Stage::Offered) => {
                let (keys, ready) = wire::split::<Ready>(body)?;
                let accepted = Some(ready.accepted as usize).filter(|len| (1..=slot.len).contains(len))?;
                let lead = if ready.takes_lead == 1 { slot.len - slot.remaining } else { 0 };
                let unsent = Some(lead..accepted).filter(|unsent| !unsent.is_empty())?;
                (slot.stage, slot.remaining) = (Stage::Streaming, unsent.len());
                slot.partner = Some(Request::from_bits(ready.receiver)?);
                self.chores.push_back(Chore::Stream(request, unsent, RailKey::all_in(keys).collect()));
                return Some(());
            }
            (Kind::Data | Kind::Next, Stage::Matched) => {
                let (payload, offset) = match kind {
                    Kind::Data => wire::split::<u64>(body)?,
                    _ => (body, (slot.accepted() - slot.remaining) as u64),
                };
                let will_be_evicted = self.awaited_bytes > CACHED_BYTES;
                let copy = if will_be_evicted { sendi_copy::uncached } else { sendi_copy::slice };
                slot.buffer.write_by(offset as usize, payload, copy);
                payload.len()
            }
            (Kind::Written, Stage::Matched) => wire::split::<u64>(body)?.1 as usize,
            _ => return None,
        };
        self.count_arrived(request, arrived)
    }

    /// `None` if the receive does not wait for so many bytes.
    pub(crate) fn count_arrived(&mut self, request: Request, len: usize) -> Option<()> {
        let slot = self.requests.slot(request);
        slot.remaining = slot.remaining.checked_sub(len)?;
        self.awaited_bytes = self.awaited_bytes.checked_sub(len)?;
        if slot.remaining == 0 {
            self.chores.push_back(Chore::Settle(request));
        }
        Some(())
    }
}
