//! Checks of ranks that sleep, compute or die.

use std::time::Instant;

use super::fragments::flood;
use super::rig::is_readable;
use super::{Rig, Suite};
use crate::{Armed, Error};

/// Whether a rank that got `armed` at `since` would now be awake.
fn is_awake(rig: &Rig, sleeper: usize, armed: Armed, since: Instant) -> bool {
    match armed {
        Armed::Busy => true,
        Armed::For(limit) if since.elapsed() >= limit => true,
        _ => is_readable(rig.nodes[sleeper].btl.descriptor()),
    }
}

/// Waits as the runtime does, with one poll after each sleep, and so hangs if a wake-up is lost.
fn sleep_until(rig: &mut Rig, sleeper: usize, mut done: impl FnMut(&mut Rig) -> bool) {
    rig.nodes[sleeper].computes = true;
    while !done(rig) {
        let (armed, since) = (rig.nodes[sleeper].btl.arm(), Instant::now());
        let had = rig.nodes[sleeper].inbox.fragments.len();
        // The runtime also wakes a sleeper for what the service thread's poll delivers.
        rig.until("the descriptor of an armed transport turns readable", |rig| {
            is_awake(rig, sleeper, armed, since) || rig.nodes[sleeper].inbox.fragments.len() > had
        });
        let node = &mut rig.nodes[sleeper];
        node.btl.disarm();
        node.btl.poll(&mut node.inbox);
        assert!(Instant::now() < rig.deadline, "the sleeper wakes but gets nowhere");
        rig.step();
    }
    rig.nodes[sleeper].computes = false;
}

pub(super) fn sleep_until_fragment(rig: &mut Rig) {
    sleep_until(rig, rig.nodes.len() - 1, |rig| !rig.last().inbox.fragments.is_empty());
}

/// Arms a rank for a sleep that only new work ends.
fn fall_asleep(rig: &mut Rig, sleeper: usize) -> Armed {
    let mut armed = Armed::Busy;
    rig.until("an idle transport lets its rank sleep", |rig| {
        let btl = &mut rig.nodes[sleeper].btl;
        armed = btl.arm();
        let asleep = armed != Armed::Busy && !is_readable(btl.descriptor());
        if !asleep {
            btl.disarm();
        }
        asleep
    });
    armed
}

/// Before and after traffic, an idle transport asks for neither polls nor service.
pub fn an_idle_transport_sleeps(suite: &Suite) {
    let mut rig = suite.open();
    for _ in 0..2 {
        for rank in 0..rig.nodes.len() {
            fall_asleep(&mut rig, rank);
            rig.nodes[rank].btl.disarm();
            rig.until("service is done", |rig| !is_readable(rig.nodes[rank].btl.service_descriptor()));
        }
        rig.connect();
    }
}

/// Whether it comes before or after the arming, the very first one included.
pub fn a_fragment_wakes_a_sleeper(suite: &Suite) {
    let mut rig = suite.open();
    let (link, sleeper) = (rig.link(), rig.nodes.len() - 1);
    for head in 0..40 {
        let len = [8, link.fragment_limit][head as usize / 2 % 2];
        let early = (head % 2 == 0 && sleeper > 0).then(|| (fall_asleep(&mut rig, sleeper), Instant::now()));
        rig.last().computes = true;
        rig.send(&link, head, len);
        if let Some((armed, since)) = early {
            rig.until("a fragment wakes its receiver", |rig| {
                is_awake(rig, sleeper, armed, since) || !rig.last().inbox.fragments.is_empty()
            });
            rig.last().btl.disarm();
        }
        sleep_until_fragment(&mut rig);
        rig.receive(head, len);
    }
}

/// A poll between `arm` and `disarm` does not use up the wake-up.
pub fn a_sleeper_stays_armed_while_another_thread_polls(suite: &Suite) {
    let mut rig = suite.open();
    let (link, sleeper) = (rig.connect(), rig.nodes.len() - 1);
    if rig.last().btl.descriptor().is_none() {
        return;
    }
    let (armed, since) = (fall_asleep(&mut rig, sleeper), Instant::now());
    for head in 0..10 {
        rig.last().stopped = true;
        rig.send(&link, head, 8);
        rig.until("a later fragment wakes the sleeper", |rig| is_awake(rig, sleeper, armed, since));
        rig.last().stopped = false;
        rig.receive(head, 8);
    }
    rig.last().btl.disarm();
}

/// A sender that sleeps after `Refused::NoRoom` wakes when the receiver has made room.
pub fn room_wakes_a_refused_sender(suite: &Suite) {
    let mut rig = suite.open();
    let link = rig.connect();
    for len in [link.fragment_limit, link.fragment_limit.min(500)] {
        let taken = flood(&mut rig, &link, len);
        sleep_until(&mut rig, 0, |rig| rig.first().offer(&link, taken, len));
        (0..=taken).for_each(|head| rig.receive(head, len));
    }
}

/// What was accepted arrives though only the sender's service thread acts, and only when called for.
pub fn a_burst_leaves_a_sender_that_computes(suite: &Suite) {
    let mut rig = suite.open();
    let link = rig.link();
    rig.first().computes = rig.nodes.len() > 1;
    for (count, len) in [(1, 8), (2, 8), (100, 8), (100, link.fragment_limit)] {
        (0..count).for_each(|head| rig.send(&link, head, len));
        (0..count).for_each(|head| rig.receive(head, len));
        rig.settle();
    }
    let taken = flood(&mut rig, &link, link.fragment_limit);
    (0..taken).for_each(|head| rig.receive(head, link.fragment_limit));
}

/// A first send is accepted, and the sender may finalize, while the receiver computes.
pub fn first_use_needs_no_call_from_the_receiver(suite: &Suite) {
    let mut rig = suite.open();
    rig.last().computes = rig.nodes.len() > 1;
    let link = rig.link();
    rig.send(&link, 1, 8);
    rig.until("the sender has nothing deferred", |rig| !rig.first().btl.has_deferred_work());
    rig.first().stopped = rig.nodes.len() > 1;
    rig.last().computes = false;
    rig.receive(1, 8);
}

/// A rank that computes learns that the peer it watches is gone, though they never talked.
pub fn a_watched_peer_is_missed(suite: &Suite) {
    let mut rig = suite.open();
    let peer = rig.last().rank;
    rig.link();
    rig.first().btl.watch(peer).expect("watch succeeds");
    rig.first().computes = true;
    rig.expect_no_more();
    if suite.watches {
        rig.first().inbox.expects_faults = true;
        rig.nodes.pop();
        rig.until("the loss is reported", |rig| !rig.first().inbox.faults.is_empty());
        let fault = &rig.first().inbox.faults[0];
        assert!(matches!(fault, Error::PeerLost { peer: lost, .. } if *lost == peer), "{fault}");
    }
}
