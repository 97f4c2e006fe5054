//! The Rust API between real processes.

mod blocking;
mod communicators;
mod lifecycle;
mod misuse;
mod owned;
mod scoped;
mod threads;
mod views;

use std::time::Duration;

/// One size in bytes for each way that a message can travel.
const SIZES: [usize; 8] = [0, 8, 40, 200, 3000, 20_000, 100_000, 1_500_000];
/// Too long for a send to complete before its receive has started.
const LARGE: usize = 1 << 20;
const BRIEFLY: Duration = Duration::from_millis(5);

/// Bytes that differ with their position and with `seed`.
fn pattern(len: usize, seed: usize) -> Vec<u8> {
    let mut bytes = Vec::from_iter((0..251).map(|at| (at + seed) as u8)).repeat(len / 251 + 1);
    bytes.truncate(len);
    bytes
}

/// The other of two ranks, or the only one.
fn peer(world: &sendi::Communicator) -> usize {
    (world.rank() + 1) % world.size()
}

/// Returns once the other rank has come here, so that everything it sent before has arrived.
fn meet(world: &sendi::Communicator) -> sendi::Result<()> {
    world.sendrecv(&0u8, peer(world), &mut 0u8, peer(world), i32::MAX).map(drop)
}
