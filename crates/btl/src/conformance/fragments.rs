//! Checks of what is sent and what arrives.

use std::thread;
use std::time::Instant;

use super::rig::pause;
use super::{Node, Rig, Suite};
use crate::{Link, Rank, Refused};

/// The limits of a link agree with each other, and asking again takes no endpoint away.
pub fn links_state_sound_limits(suite: &Suite) {
    let mut rig = suite.open();
    let (peer, first) = (rig.last().rank, rig.connect());
    let links = rig.first().btl.reach(peer).expect("reach succeeds again");
    for (at, link) in links.iter().enumerate() {
        assert!(link.fragment_limit >= Link::LEAST_FRAGMENT && link.bandwidth > 0, "{link:?}");
        assert!(links[..at].iter().all(|other| other.endpoint != link.endpoint), "{links:?}");
    }
    for link in links.iter().chain([&first]) {
        rig.send(link, 1, link.fragment_limit);
        rig.receive(1, link.fragment_limit);
    }
}

/// Every size and any header word, by both methods and with both kinds of body.
pub fn fragments_arrive_whole_once_and_in_order(suite: &Suite) {
    let mut rig = suite.open();
    let link = rig.link();
    let edges = (6..24).map(|shift| 1 << shift).chain(link.sendi_limit).chain([link.fragment_limit]);
    let sizes = (0..200).chain(edges.flat_map(|edge: usize| edge.saturating_sub(1)..=edge + 1));
    let sizes: Vec<_> = sizes.filter(|&len| len <= link.fragment_limit).collect();
    let heads: [fn(u64) -> u64; 4] = [|n| n, |n| !n, |n| n.wrapping_mul(0x9e37_79b9_7f4a_7c15), |_| 0];
    for head in heads {
        (0..).zip(&sizes).for_each(|(n, &len)| rig.send(&link, head(n), len));
        (0..).zip(&sizes).for_each(|(n, &len)| rig.receive(head(n), len));
    }
    rig.expect_no_more();
}

/// A body over the limit is neither written nor sent, and send-immediate works exactly where it is offered.
pub fn a_refusal_has_no_effect(suite: &Suite) {
    let mut rig = suite.open();
    let link = rig.connect();
    for head in [1, 2] {
        let mut attempt = |len, now| rig.first().attempt(link.endpoint, head, len, now);
        assert_eq!(attempt(link.fragment_limit + 1, false), Err(Refused::TooLarge));
        match link.sendi_limit {
            None => assert_eq!(attempt(0, true), Err(Refused::Unsupported)),
            Some(limit) => {
                assert_eq!(attempt(limit + 1, true), Err(Refused::TooLarge));
                rig.until("sendi accepts", |rig| {
                    rig.first().attempt(link.endpoint, head, limit, true).is_ok()
                });
                rig.receive(head, limit);
            }
        }
    }
    rig.send(&link, 3, 8);
    rig.receive(3, 8);
    rig.expect_no_more();
}

/// Sends, with no poll on either side, until the transport refuses. Returns how many it took.
pub(super) fn flood(rig: &mut Rig, link: &Link, len: usize) -> u64 {
    let bound = (256 << 20) / (len as u64 + 64);
    (0..bound).find(|&head| !rig.first().offer(link, head, len)).expect("the queue is bounded")
}

/// The queue is bounded, and all that it took arrives once the receiver polls.
pub fn a_flood_is_held_back_and_loses_nothing(suite: &Suite) {
    let mut rig = suite.open();
    let link = rig.connect();
    for len in [link.fragment_limit, link.fragment_limit.min(1001), link.fragment_limit.min(200)] {
        let taken = flood(&mut rig, &link, len);
        rig.send(&link, taken, 8);
        (0..taken).for_each(|head| rig.receive(head, len));
        rig.receive(taken, 8);
    }
    rig.expect_no_more();
}

/// Each rank, on a thread of its own, sends to all others from its first moment.
pub fn all_ranks_start_talking_at_once(suite: &Suite) {
    for _ in 0..3 {
        let mut rig = suite.open();
        let (size, deadline) = (rig.nodes.len() as Rank, rig.deadline);
        thread::scope(|scope| {
            for node in &mut rig.nodes {
                let peers: Vec<_> = (0..size).filter(|&peer| peer != node.rank || size == 1).collect();
                scope.spawn(move || exchange(node, &peers, deadline));
            }
        });
        rig.expect_no_more();
    }
}

fn exchange(node: &mut Node, peers: &[Rank], deadline: Instant) {
    const COUNT: u64 = 500;
    let len = |link: &Link, head: u64| (head as usize * 131 % 3000).min(link.fragment_limit);
    let mut talks: Vec<_> = peers.iter().map(|&peer| (peer, node.link(peer), 0, 0)).collect();
    while talks.iter().any(|&(.., sent, got)| sent < COUNT || got < COUNT) || node.btl.has_deferred_work() {
        assert!(Instant::now() < deadline, "rank {} is stuck: {talks:?}", node.rank);
        for (_, link, sent, _) in &mut talks {
            while *sent < COUNT && node.offer(link, *sent, len(link, *sent)) {
                *sent += 1;
            }
        }
        if !node.step() {
            pause();
        }
        while let Some(&(from, ..)) = node.inbox.fragments.front() {
            let (_, link, _, got) = talks.iter_mut().find(|talk| talk.0 == from).expect("a known sender");
            node.expect(from, *got, len(link, *got));
            *got += 1;
        }
    }
}

/// Fragments that stay behind after `Flow::Enough` come later, and keep the rank from sleeping.
pub fn enough_loses_nothing(suite: &Suite) {
    let mut rig = suite.open();
    let link = rig.connect();
    rig.last().inbox.sated = true;
    for _ in 0..10 {
        let taken = (0..20).take_while(|&head| rig.first().offer(&link, head, 24)).count() as u64;
        for head in 0..taken {
            super::sleep::sleep_until_fragment(&mut rig);
            rig.receive(head, 24);
        }
    }
    rig.expect_no_more();
}
