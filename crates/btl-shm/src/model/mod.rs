//! loom models of the shipped ring, mailbox and doorbell, under every order that Arm allows and x86 hides.
//!
//! Run them with `RUSTFLAGS='--cfg loom' cargo test --release -p sendi-btl-shm --lib`.

use std::sync::Arc;

use loom::sync::atomic::AtomicU64;
use loom::sync::atomic::Ordering::SeqCst;
use loom::thread;
use sendi_btl::Body;

use crate::doorbell::Doorbell;
use crate::duplex::{Duplex, Next, PairLines};
use crate::lines::Lines;
use crate::pool::Chunks;
use crate::ring::Capacity;

const CAPACITY: Capacity = Capacity { records: 2, bodies: 4, bulky_bodies: 4 };

const CHUNKS: Chunks = Chunks { count: 2, len: 40 };

struct End {
    duplex: Duplex,
    freed_by_us: Arc<AtomicU64>,
    freed_by_peer: Arc<AtomicU64>,
}

/// The lower rank and the higher one.
fn pair() -> (End, End) {
    let mailbox = Lines::zeroed(crate::mailbox::LINES);
    let pool = Lines::zeroed(CHUNKS.lines());
    let rings = [(); 2].map(|()| Lines::zeroed(CAPACITY.lines(32)));
    let freed = [(); 2].map(|()| Arc::new(AtomicU64::new(0)));
    let end = |side: usize| {
        let lines = PairLines {
            mailbox: mailbox.clone(),
            pool: pool.clone(),
            incoming: rings[side].clone(),
            outgoing: rings[1 - side].clone(),
        };
        let duplex = Duplex::new(lines, CAPACITY, CHUNKS, None, side == 1);
        End { duplex, freed_by_us: freed[side].clone(), freed_by_peer: freed[1 - side].clone() }
    };
    (end(0), end(1))
}

impl End {
    fn send(&mut self, head: u64, words: &[u64]) {
        let (duplex, bytes) = (&mut self.duplex, bytemuck::cast_slice(words));
        while !(words.len() == 1 && duplex.push_short(head, bytes).is_some())
            && duplex.push(&self.freed_by_peer, head, Body::Bytes(bytes)).is_none()
        {
            thread::yield_now();
        }
    }

    fn next(&mut self) -> Option<(u64, Vec<u64>)> {
        let copy = |(head, body): (u64, &[u8])| (head, bytemuck::pod_collect_to_vec(body));
        let mut short = None;
        self.duplex.pop_short(1, |run| short.replace(copy(run[0])).map_or(1, |_| 0));
        let record = match short.ok_or_else(|| self.duplex.peek()) {
            Ok(record) => record,
            Err(None) => return None,
            Err(Some(Next::InMailbox(len))) => copy(self.duplex.pop_letter(len)),
            Err(Some(Next::InRing(stamp))) => {
                let (head, body) = self.duplex.pop_record(stamp);
                copy((head, body.expect("no signal is sent")))
            }
        };
        self.duplex.reader.free(&self.freed_by_us);
        Some(record)
    }

    fn expect(&mut self, head: u64, words: &[u64]) {
        loop {
            match self.next() {
                Some(record) => return assert_eq!(record, (head, words.to_vec())),
                None => thread::yield_now(),
            }
        }
    }
}

fn check(model: impl Fn() + Send + Sync + 'static) {
    let mut builder = loom::model::Builder::new();
    builder.preemption_bound = Some(3);
    builder.check(model);
}

#[test]
fn a_ring_is_reused_only_after_it_was_read() {
    check(|| {
        let (mut sender, mut receiver) = pair();
        let sending = thread::spawn(move || (1..=5).for_each(|n| sender.send(n, &[10 * n])));
        (1..=5).for_each(|n| receiver.expect(n, &[10 * n]));
        sending.join().unwrap();
    });
}

#[test]
fn a_long_body_is_overwritten_only_after_it_was_read() {
    // Of one line and of two, so that the third passes the end of the ring and the last reuses a line.
    const BODIES: [&[u64]; 4] = [&[1; 2], &[2; 4], &[3; 4], &[4; 2]];
    check(|| {
        let (mut sender, mut receiver) = pair();
        let sending = thread::spawn(move || BODIES.iter().for_each(|body| sender.send(body[0], body)));
        BODIES.iter().for_each(|body| receiver.expect(body[0], body));
        sending.join().unwrap();
    });
}

#[test]
fn letters_and_records_keep_one_order() {
    check(|| {
        let (mut lower, mut higher) = pair();
        let sending = thread::spawn(move || {
            higher.send(1, &[1, 1]);
            higher.send(2, &[2]);
            higher.send(3, &[3]);
        });
        lower.expect(1, &[1, 1]);
        lower.expect(2, &[2]);
        lower.expect(3, &[3]);
        sending.join().unwrap();
    });
}

#[test]
fn the_mailbox_changes_hands_during_an_exchange() {
    fn exchange(mut end: End, own: u64, others: u64) {
        for round in 0..3 {
            end.send(own + round, &[own + round]);
            end.expect(others + round, &[others + round]);
        }
    }
    check(|| {
        let (lower, higher) = pair();
        let other = thread::spawn(move || exchange(higher, 20, 10));
        exchange(lower, 10, 20);
        other.join().unwrap();
    });
}

#[test]
fn a_burst_keeps_out_of_the_boxes_of_its_peer() {
    check(|| {
        let (mut lower, mut higher) = pair();
        let other = thread::spawn(move || {
            higher.send(9, &[9]);
            (1..=3).for_each(|n| higher.expect(n, &[n]));
        });
        (1..=3).for_each(|n| lower.send(n, &[n]));
        lower.expect(9, &[9]);
        other.join().unwrap();
    });
}

#[test]
fn a_chunk_changes_hands_with_each_answer() {
    check(|| {
        let (mut lower, mut higher) = pair();
        let other = thread::spawn(move || {
            higher.expect(1, &[1; 5]);
            higher.send(2, &[2; 5]);
        });
        lower.send(1, &[1; 5]);
        lower.expect(2, &[2; 5]);
        other.join().unwrap();
    });
}

#[test]
fn a_knock_is_seen_or_wakes_the_sleeper() {
    check(|| {
        let (mut sender, mut receiver) = pair();
        let door = Arc::new((Doorbell::default(), AtomicU64::new(0)));
        let outside = door.clone();
        let sending = thread::spawn(move || {
            sender.send(1, &[1]);
            outside.0.knock(0, &outside.1);
            outside.0.claim_waking()
        });
        door.0.announce_sleep();
        let seen = door.0.has_knocks();
        if seen {
            assert_eq!(door.0.take_knocks(1, |_| &door.1).collect::<Vec<_>>(), [0]);
            assert_eq!(receiver.next(), Some((1, vec![1])));
        }
        assert!(sending.join().unwrap() || seen);
    });
}

#[test]
fn one_party_takes_on_each_waking() {
    check(|| {
        let (doorbell, claims) = (Arc::new(Doorbell::default()), Arc::new(AtomicU64::new(0)));
        doorbell.announce_sleep();
        let claim = move || claims.fetch_add(doorbell.claim_waking().into(), SeqCst);
        let senders = [(); 2].map(|()| thread::spawn(claim.clone()));
        claim();
        for sender in senders {
            sender.join().unwrap();
        }
        assert_eq!(claim(), 1);
    });
}
