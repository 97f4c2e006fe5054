//! Many peers.

use sendi_btl::conformance::Rig;
use sendi_btl::{Component, Rank};

use crate::{RC, SRQ, count, suite};

/// Has every rank send to every other, and returns the most receive memory that any has registered.
fn receive_memory(component: Component, ranks: Rank) -> u64 {
    let mut rig = suite(component, ranks as usize, &[]).open();
    for distance in 1..ranks {
        let links = rig.nodes.iter_mut().map(|node| node.link((node.rank + distance) % ranks));
        let mut unsent: Vec<_> = links.enumerate().collect();
        rig.until("every rank has a fragment", |rig| {
            unsent.retain(|(rank, link)| !rig.nodes[*rank].offer(link, 1, 100));
            rig.nodes.iter().all(|node| !node.inbox.fragments.is_empty())
        });
        rig.nodes.iter_mut().for_each(|node| node.expect((node.rank + ranks - distance) % ranks, 1, 100));
    }
    assert!(rig.nodes.iter().all(|node| count(node, "connections") == u64::from(ranks - 1)));
    rig.nodes.iter().map(|node| count(node, "receive memory")).max().unwrap()
}

#[test]
fn receive_memory_is_flat_with_a_shared_queue() {
    let [rc, srq] =
        [RC, SRQ].map(|component| [2, 8, 32].map(|ranks| receive_memory(component, ranks) / 1024));
    println!("KiB at 2, 8 and 32 ranks: verbs-rc {rc:?}, verbs-srq {srq:?}");
    assert_eq!(srq, [srq[0]; 3]);
    assert!(rc[0] < rc[1] && rc[1] < rc[2] && srq[2] < rc[2]);
}

/// Has all other ranks send to the last, which makes no call, so that only its service thread refills.
fn flood(rig: &mut Rig, each: u64) {
    let len = |head: u64| head as usize * 131 % 1000;
    let senders = rig.nodes.len() - 1;
    let mut streams: Vec<_> = (0..senders).map(|rank| (rig.nodes[rank].link(senders as Rank), 0)).collect();
    rig.last().computes = true;
    rig.until("all is sent", |rig| {
        for (node, (link, sent)) in rig.nodes.iter_mut().zip(&mut streams) {
            while *sent < each && node.offer(link, *sent, len(*sent)) {
                *sent += 1;
            }
        }
        streams.iter().all(|(_, sent)| *sent == each)
    });
    rig.last().computes = false;
    rig.until("all has come", |rig| rig.last().inbox.fragments.len() >= senders * each as usize);
    let mut next = vec![0; senders];
    while let Some(&(from, ..)) = rig.last().inbox.fragments.front() {
        rig.last().expect(from, next[from as usize], len(next[from as usize]));
        next[from as usize] += 1;
    }
    assert_eq!(next, vec![each; senders]);
}

#[test]
fn a_flood_from_eight_senders_into_a_small_shared_queue_loses_nothing() {
    let mut rig = suite(SRQ, 9, &[("SENDI_VERBS_SRQ_BUFFERS", "16")]).open();
    let memory = count(rig.last(), "receive memory");
    flood(&mut rig, 200);
    assert_eq!(count(rig.last(), "receive memory"), memory);
}

#[test]
fn the_shared_queue_grows_on_its_limit_event() {
    let mut rig = suite(SRQ, 2, &[]).open();
    let memory = count(rig.last(), "receive memory");
    flood(&mut rig, 1500);
    assert!(count(rig.last(), "receive memory") > memory);
}

#[test]
fn idle_connections_give_their_send_buffers_back() {
    let mut rig = suite(SRQ, 12, &[("SENDI_VERBS_INLINE", "0")]).open();
    let links: Vec<_> = (1..12).map(|peer| rig.first().link(peer)).collect();
    rig.settle();
    // Too few on each for a periodic signal, and with no poll in between while there is room.
    for link in &links {
        (0..30).for_each(|head| rig.send(link, head, 8));
    }
    rig.until("all has come", |rig| rig.nodes[1..].iter().all(|node| node.inbox.fragments.len() == 30));
}
