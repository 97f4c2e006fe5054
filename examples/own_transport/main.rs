//! A transport from outside sendi, with no send-immediate, at work beside TCP.
//!
//! ```sh
//! sendi run -n 2 --btl tcp,datagram --show-routes target/debug/examples/own_transport
//! ```

mod datagram;

use std::sync::atomic::Ordering;

use sendi::{Communicator, Result};

const ROUNDS: u64 = 20;
/// Words in a large message.
const LARGE: usize = 1 << 17;

fn main() -> Result<()> {
    let world = sendi::init_with(&[datagram::COMPONENT])?;
    talk(&world)?;
    world.finalize()
}

fn talk(world: &Communicator) -> Result<()> {
    match world.rank() {
        0 => send(world),
        1 => receive(world),
        _ => Ok(()),
    }
}

/// Sends small and large messages in turn, all with one tag.
fn send(world: &Communicator) -> Result<()> {
    let mut large = Vec::new();
    for round in 0..ROUNDS {
        // `try_send` takes the fast path or none, and only TCP has one.
        while !world.try_send(&[round], 1, 0)? {}
        large.push(world.isend(vec![round; LARGE], 1, 0)?);
    }
    sendi::wait_all(&large)?;

    let share = datagram::SENT.load(Ordering::Relaxed) as f64 / (ROUNDS as usize * LARGE * 8) as f64;
    println!(
        "{ROUNDS} small messages took the fast path; {:.0}% of the large went by datagram",
        share * 100.0
    );
    assert!((0.1..0.9).contains(&share), "one transport is starved: run with --btl tcp,datagram");
    Ok(())
}

fn receive(world: &Communicator) -> Result<()> {
    for round in 0..ROUNDS {
        for len in [1, LARGE] {
            assert!(world.recv::<u64>(0, 0)?.0 == vec![round; len], "round {round} is out of order");
        }
    }
    Ok(())
}

#[sendi::test(ranks = 2, transports = [datagram::COMPONENT], env = [("SENDI_BTL", "tcp,datagram")])]
fn order_holds_the_fast_path_stays_and_neither_is_starved(world: &Communicator) -> Result<()> {
    talk(world)
}
