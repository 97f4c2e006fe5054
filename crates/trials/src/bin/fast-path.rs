//! `fast-path ROUNDS [WRAPPER...]`: two ranks, each under the wrapper, pass 8 bytes back and forth over shared
//! memory. They take turns through named pipes, so a receive always finds its message and never spins.

use std::fs::File;
use std::io::{Read, Write};
use std::path::Path;

use anyhow::{Context, Result, ensure};
use nix::sys::stat::Mode;
use sendi::Communicator;
use sendi_launch::{Job, KEEPER_FLAG, Program};

const RANK_FLAG: &str = "--rank";
/// Rounds before the counted ones, in which the ranks connect.
const WARM_UP: u64 = 100;

fn main() -> Result<()> {
    let args: Vec<String> = std::env::args().skip(1).collect();
    match &args[..] {
        [flag] if flag == KEEPER_FLAG => sendi_launch::keep(),
        [flag, rounds, pipes] if flag == RANK_FLAG => play(rounds.parse()?, Path::new(pipes)),
        _ => launch(args.split_first().context("usage: fast-path ROUNDS [WRAPPER...]")?),
    }
}

fn launch((rounds, wrapper): (&String, &[String])) -> Result<()> {
    let pipes = tempfile::tempdir()?;
    for rank in ["0", "1"] {
        nix::unistd::mkfifo(&pipes.path().join(rank), Mode::S_IRWXU)?;
    }
    let rank = [std::env::current_exe()?.into(), RANK_FLAG.into(), rounds.into(), pipes.path().into()];
    let mut args: Vec<_> = wrapper.iter().map(Into::into).chain(rank).collect();
    let env = vec![("SENDI_BTL".into(), "shm".into())];
    Ok(Job::new(vec![Program { ranks: Some(2), path: args.remove(0), args, env, directory: None }]).run()?)
}

fn play(rounds: u64, pipes: &Path) -> Result<()> {
    let world = sendi::init()?;
    let (rank, peer) = (world.rank(), 1 - world.rank());
    let open = |rank: usize| File::options().read(true).write(true).open(pipes.join(rank.to_string()));
    let (mut my_turn, mut their_turn) = (open(rank)?, open(peer)?);
    for round in 0..WARM_UP {
        world.sendrecv(&round, peer, &mut 0u64, peer, 0)?;
    }
    for message in 0..2 * rounds {
        if message % 2 == rank as u64 {
            counted_send(&world, &message, peer)?;
            their_turn.write_all(&[0])?;
        } else {
            let mut received = 0;
            my_turn.read_exact(&mut [0])?;
            counted_recv(&world, &mut received, peer)?;
            ensure!(received == message, "message {message} came as {received}");
        }
    }
    Ok(world.finalize()?)
}

#[inline(never)]
fn counted_send(world: &Communicator, value: &u64, to: usize) -> sendi::Result<()> {
    world.send(value, to, 0)
}

#[inline(never)]
fn counted_recv(world: &Communicator, value: &mut u64, from: usize) -> sendi::Result<()> {
    world.recv_into(value, from, 0).map(drop)
}
