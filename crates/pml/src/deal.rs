//! Large messages on several rails that have `put`: dealt out in pieces as the rails finish earlier ones.
//!
//! A rail's bandwidth may be wrong or out of date. So a rail is never given more at once than it has shown
//! that it can carry, and a wrong figure costs one small piece and not a share of the message.

use std::collections::VecDeque;
use std::ops::Range;

use rustc_hash::FxHashMap;
use sendi_btl::Key;
use smallvec::SmallVec;

use crate::Request;
use crate::routes::Route;

const LEAST_PIECE: usize = 16 << 10;
const LARGEST_PIECE: usize = 1 << 20;
const LEAST_WINDOW: usize = 2 * LEAST_PIECE;
const LARGEST_WINDOW: usize = 8 * LARGEST_PIECE;
/// A slower rail is to finish within this part of the time that the fastest would take alone.
const MARGIN: f64 = 0.75;
/// A rail that is passed over is tried again once it could have carried this much.
const RETRIAL: f64 = 64.0 * LEAST_PIECE as f64;

/// A send with bytes that no rail has yet.
struct Deal {
    request: Request,
    rails: SmallVec<(Route, Key), 2>,
    left: Range<usize>,
}

/// What is known of one rail.
#[derive(Clone, Copy)]
struct Lane {
    /// Bytes in flight.
    load: usize,
    /// The most that may be in flight.
    window: usize,
    /// Bytes that it could have carried since its last piece.
    idle: f64,
}

impl Default for Lane {
    fn default() -> Self {
        Self { load: 0, window: LEAST_WINDOW, idle: RETRIAL }
    }
}

/// Part of a send, and the rail to put it on.
pub struct Piece {
    pub request: Request,
    pub route: Route,
    pub key: Key,
    pub range: Range<usize>,
}

/// Deals the large messages to one peer.
#[derive(Default)]
pub struct Dealer {
    deals: VecDeque<Deal>,
    lanes: FxHashMap<u32, Lane>,
    dealt: usize,
}

impl Dealer {
    /// Whether so little has been sent that further rails may still be connecting.
    pub fn is_young(&self) -> bool {
        self.dealt < LARGEST_WINDOW
    }

    pub fn add(&mut self, request: Request, rails: SmallVec<(Route, Key), 2>, len: usize) {
        let fastest = rails.iter().map(|(route, _)| route.bandwidth).max().unwrap_or(1);
        for (route, _) in &rails {
            let could_carry = len as f64 * f64::from(route.bandwidth) / f64::from(fastest);
            let lane = self.lanes.entry(route.rail).or_default();
            lane.idle += could_carry;
            if route.bandwidth < fastest && lane.load == 0 {
                // Trust earned on a long message must not let a lucky figure overload the rail on a short one.
                lane.window = lane.window.min(could_carry as usize).max(LEAST_WINDOW);
            }
        }
        self.dealt = self.dealt.saturating_add(len);
        self.deals.push_back(Deal { request, rails, left: 0..len });
    }

    /// A piece is no longer in flight. `bulk` has the bandwidths of the moment, fastest first.
    pub fn finished(&mut self, bulk: &[Route], rail: u32, len: usize) {
        let lane = self.lanes.entry(rail).or_default();
        lane.load = lane.load.saturating_sub(len);
        // A shaped link passes a short burst at any speed, so trust in a slower rail grows slowly.
        let growth = if bulk[0].rail == rail { len } else { len / 4 };
        lane.window = (lane.window + growth).min(LARGEST_WINDOW);
    }

    /// The next piece to start. `None` while bytes are left means that a piece is in flight.
    pub fn next(&mut self, bulk: &[Route]) -> Option<Piece> {
        let Deal { request, rails, left } = self.deals.front_mut()?;
        for (route, _) in rails.iter_mut() {
            *route = *bulk.iter().find(|now| now.rail == route.rail).unwrap_or(route);
        }
        for route in bulk.iter().filter(|route| route.shares_keys) {
            let sibling = rails.iter().find(|(known, _)| known.transport == route.transport);
            if let Some(&(_, key)) =
                sibling.filter(|_| rails.iter().all(|(known, _)| known.rail != route.rail))
            {
                self.lanes.entry(route.rail).or_default();
                rails.push((*route, key));
            }
        }
        rails.sort_by_key(|(route, _)| std::cmp::Reverse(route.bandwidth));
        let (place, len) = choose(&self.lanes, rails, left.len())?;
        let (route, key) = rails[place];
        let range = left.start..left.start + len.clamp(LEAST_PIECE, LARGEST_PIECE).min(left.len());
        let lane = self.lanes.entry(route.rail).or_default();
        (lane.load, lane.idle, left.start) = (lane.load + range.len(), 0.0, range.end);
        let piece = Piece { request: *request, route, key, range };
        if left.start == left.end {
            self.deals.pop_front();
        }
        Some(piece)
    }
}

/// Which of `rails`, fastest first, takes how many of the `left` bytes.
fn choose(lanes: &FxHashMap<u32, Lane>, rails: &[(Route, Key)], left: usize) -> Option<(usize, usize)> {
    let (fastest, first) = (rails[0].0, lanes[&rails[0].0.rail]);
    let all_bytes = left + rails.iter().map(|(route, _)| lanes[&route.rail].load).sum::<usize>();
    let together = all_bytes as f64 / rails.iter().map(|(route, _)| f64::from(route.bandwidth)).sum::<f64>();
    let alone = (left + first.load) as f64 / f64::from(fastest.bandwidth);
    let time = together.min(alone * MARGIN);

    let mut reserved = 0;
    for (place, (route, _)) in rails.iter().enumerate().skip(1) {
        let lane = lanes[&route.rail];
        let share = (time * f64::from(route.bandwidth)) as usize;
        let due = share.saturating_sub(lane.load);
        let len = due.min(lane.window.saturating_sub(lane.load));
        if len >= LEAST_PIECE || lane.load == 0 && lane.idle >= RETRIAL {
            return Some((place, len));
        }
        reserved += if due >= LEAST_PIECE { due } else { 0 };
    }
    let (unreserved, room) = (left.saturating_sub(reserved), first.window.saturating_sub(first.load));
    // What it does not need yet stays open to the others, whose figures may still rise.
    let needs_more = first.load < unreserved.max(2 * LARGEST_PIECE);
    (unreserved > 0 && needs_more && room >= LEAST_PIECE).then_some((0, unreserved.min(room)))
}

#[cfg(test)]
mod tests {
    use sendi_btl::Endpoint;

    use super::*;

    /// Rails in simulated microseconds. Each states a speed until it has finished a piece, then its real one.
    struct Links {
        dealer: Dealer,
        bulk: Vec<Route>,
        real: Vec<u32>,
    }

    impl Links {
        const LATENCY: f64 = 20.0;

        fn new(stated_and_real: &[(u32, u32)]) -> Self {
            let route = |(rail, &(bandwidth, _))| Route {
                is_memory: false,
                shares_keys: false,
                transport: 0,
                get: false,
                put: true,
                endpoint: Endpoint(rail),
                rail,
                bandwidth,
                sendi_below: 0,
                fragment_limit: 64,
            };
            let bulk = (0..).zip(stated_and_real).map(route).collect();
            Self {
                dealer: Dealer::default(),
                bulk,
                real: stated_and_real.iter().map(|rail| rail.1).collect(),
            }
        }

        /// How long a message takes, as a multiple of its time on the fastest rail alone.
        fn carry(&mut self, len: usize) -> f64 {
            let rails = self.bulk.iter().map(|route| (*route, Key([0; 2]))).collect();
            self.dealer.add(Request::from_bits(1 << 32 | 1).unwrap(), rails, len);
            let (mut now, mut dealt, mut free_at) = (0.0_f64, 0, vec![0.0_f64; self.real.len()]);
            let mut in_flight = Vec::new();
            loop {
                self.bulk.sort_by_key(|route| std::cmp::Reverse(route.bandwidth));
                while let Some(Piece { route, range, .. }) = self.dealer.next(&self.bulk) {
                    assert_eq!(std::mem::replace(&mut dealt, range.end), range.start);
                    let rail = route.rail as usize;
                    free_at[rail] = free_at[rail].max(now) + range.len() as f64 / f64::from(self.real[rail]);
                    in_flight.push((free_at[rail] + Self::LATENCY, route.rail, range.len()));
                }
                in_flight.sort_by(|one, other| other.0.total_cmp(&one.0));
                let Some((time, rail, len)) = in_flight.pop() else { break };
                now = time;
                self.dealer.finished(&self.bulk, rail, len);
                let route = self.bulk.iter_mut().find(|route| route.rail == rail).unwrap();
                route.bandwidth = self.real[rail as usize];
            }
            assert_eq!(dealt, len);
            now / (len as f64 / f64::from(*self.real.iter().max().unwrap()) + Self::LATENCY)
        }
    }

    #[test]
    fn rails_add_up() {
        assert!(Links::new(&[(1000, 1000), (1000, 1000)]).carry(64 << 20) < 0.52);
        assert!(Links::new(&[(1000, 1000), (500, 500), (500, 500)]).carry(64 << 20) < 0.52);
    }

    #[test]
    fn a_rail_that_lies_does_not_slow_even_the_first_message() {
        for slow in [2, 10, 100, 500] {
            for rails in [[(1000, 1000), (1000, slow)], [(10_000, slow), (100, 1000)]] {
                assert!(Links::new(&rails).carry(64 << 20) < 1.01, "{rails:?}");
            }
        }
    }

    #[test]
    fn a_known_slow_rail_does_not_slow_messages_of_any_size() {
        for slow in [1, 10, 100, 500] {
            let mut links = Links::new(&[(1000, 1000), (slow, slow)]);
            links.carry(64 << 20);
            for len in [1, 65_537, 300_000, 1 << 20, 9_999_999] {
                let mean = (0..200).map(|_| links.carry(len)).sum::<f64>() / 200.0;
                // The rest is the retrials.
                assert!(mean < 1.02, "{len} bytes beside {slow} MB/s: {mean}");
            }
        }
    }

    #[test]
    fn a_rail_once_taken_for_slow_is_tried_again() {
        let mut links = Links::new(&[(1000, 1000), (10, 10)]);
        links.carry(1 << 20);
        links.real[1] = 1000;
        assert!((0..200).map(|_| links.carry(1 << 20)).last().unwrap() < 0.6);
    }

    #[test]
    fn a_rail_that_connects_late_takes_over_from_a_slow_one() {
        let route =
            |rail, bandwidth| Route { rail, bandwidth, put: true, shares_keys: true, ..Route::default() };
        let (slow, fast, mut dealer) = (route(0, 2), route(1, 50), Dealer::default());
        dealer.add(Request::from_bits(1).unwrap(), [(slow, Key([7, 0]))].into_iter().collect(), 8 << 20);
        let before: usize = std::iter::from_fn(|| dealer.next(&[slow])).map(|piece| piece.range.len()).sum();
        assert_eq!(before, LEAST_WINDOW);
        let piece = dealer.next(&[fast, slow]).unwrap();
        assert_eq!((piece.route.rail, piece.key), (1, Key([7, 0])));
    }
}
