//! The queue against a vector that is searched from the front.

use rand::rngs::SmallRng;
use rand::{RngExt, SeedableRng};

use super::Queue;
use crate::{ANY_SOURCE, ANY_TAG, Envelope};

fn any_envelope(random: &mut SmallRng, tags: i32, wildcards: f64) -> Envelope {
    let context = random.random_range(0..2);
    let peer = if random.random_bool(wildcards) { ANY_SOURCE } else { random.random_range(0..3) };
    Envelope::new(
        context,
        peer,
        if random.random_bool(wildcards) { ANY_TAG } else { random.random_range(0..tags) },
    )
}

/// Each entry's item is the step that pushed it.
fn compare(seed: u64, holds_receives: bool) {
    let random = &mut SmallRng::seed_from_u64(seed);
    let (tags, wildcards) = ([2, 10, 100][seed as usize % 3], [0.0, 0.01, 0.3, 0.3][seed as usize % 4]);
    let (pushed, sought) = if holds_receives { (wildcards, 0.0) } else { (0.0, wildcards) };
    let mut queue = Queue { pushed: u32::MAX - 200, ..Queue::default() };
    let mut plain: Vec<(Envelope, usize, u32)> = Vec::new();
    let mut pushes = 0.0;
    for step in 0..2000 {
        if step % 250 == 0 {
            pushes = random.random_range(0.0..0.9);
        }
        if random.random_bool(pushes) {
            let envelope = any_envelope(random, tags, pushed);
            plain.push((envelope, step, queue.push(envelope, step)));
            continue;
        }
        let key = any_envelope(random, tags, sought);
        let (found, expected) = if !plain.is_empty() && random.random_ratio(1, 4) {
            let place = random.random_range(0..plain.len());
            (queue.find_numbered(plain[place].2, &plain[place].1), Some(place))
        } else if holds_receives {
            (queue.find_receive(key), plain.iter().position(|entry| entry.0.accepts(key)))
        } else {
            (queue.find_message(key), plain.iter().position(|entry| key.accepts(entry.0)))
        };
        let taken = found.map(|position| queue.take(position));
        assert_eq!(taken, expected.map(|place| (plain[place].0, plain[place].1)), "seed {seed}, step {step}");
        match expected {
            Some(place) if random.random_ratio(1, 20) => {
                let (envelope, item, number) = plain[place];
                queue.restore(number, envelope, item);
            }
            Some(place) => drop(plain.remove(place)),
            None => {}
        }
    }
    assert!(queue.iter().eq(plain.iter().map(|(envelope, item, _)| (*envelope, item))), "seed {seed}");
}

#[test]
fn a_message_finds_the_first_receive_that_accepts_it() {
    (0..120).for_each(|seed| compare(seed, true));
}

#[test]
fn a_receive_finds_the_first_message_that_it_accepts() {
    (0..120).for_each(|seed| compare(seed, false));
}
