//! The program that the cluster's tests launch. Its first argument says what the ranks do.

use std::path::Path;
use std::time::{Duration, Instant};
use std::{env, thread};

use sendi::{Communicator, Result};

/// Fits every path: send-immediate, a body sent in place, the largest eager one, and `put`.
const LENGTHS: [usize; 6] = [0, 1, 1500, 8192, 8193, 400_000];

fn main() -> Result<()> {
    let world = sendi::init()?;
    let arguments: Vec<_> = env::args().skip(1).collect();
    let number = |at: usize| arguments[at].parse::<u64>().expect("a number");
    match arguments[0].as_str() {
        "exchange" => {
            exchange(&world, 0)?;
            println!("{} {}", world.rank(), nix::unistd::gethostname().expect("a host name").display());
        }
        "chatter" => chatter(&world)?,
        "wait" => wait(&world)?,
        "compute" => compute(&world, Duration::from_secs(number(1)))?,
        "time" => time(&world, number(1) as usize, number(2))?,
        "ping" => ping(&world)?,
        "echo" => println!("{:?}", (&arguments[1..], env::var("ECHOED").ok(), env::current_dir().ok())),
        other => panic!("no part is called {other}"),
    }
    world.finalize()
}

fn message(from: usize, to: usize, round: u64, len: usize) -> Vec<u64> {
    let first = (from as u64) << 56 | (to as u64) << 48 | round << 24;
    (first..first + len as u64).collect()
}

/// Every rank sends messages of all lengths to every other at once, and checks all that it gets.
fn exchange(world: &Communicator, round: u64) -> Result<()> {
    let rank = world.rank();
    let talks =
        || (0..world.size()).filter(|&peer| peer != rank).flat_map(|peer| LENGTHS.map(|len| (peer, len)));
    let sends = talks().map(|(peer, len)| world.isend(message(rank, peer, round, len), peer, 0));
    let sends = sends.collect::<Result<Vec<_>>>()?;
    for (peer, len) in talks() {
        assert!(world.recv::<u64>(peer, 0)?.0 == message(peer, rank, round, len), "from {peer}, {len} words");
    }
    sendi::wait_all(&sends)
}

/// Whether the test has asked the job to end.
fn should_stop() -> bool {
    Path::new("stop").exists()
}

/// Exchanges until asked to stop.
fn chatter(world: &Communicator) -> Result<()> {
    for round in 0.. {
        exchange(world, round)?;
        let mut stop = u8::from(should_stop());
        world.broadcast(&mut stop, 0)?;
        if world.rank() == 0 && round == 0 {
            println!("running");
        }
        if stop == 1 {
            break;
        }
    }
    Ok(())
}

/// Makes no call, and so no connection, until asked to stop. Then exchanges.
fn wait(world: &Communicator) -> Result<()> {
    println!("rank {} waits", world.rank());
    while !should_stop() {
        thread::sleep(Duration::from_millis(20));
    }
    exchange(world, 0)
}

/// Rank 1 makes no call for a while, just when rank 0 has filled every buffer on the way to it.
fn compute(world: &Communicator, pause: Duration) -> Result<()> {
    let expected = message(0, 1, 0, 8 << 20);
    if world.rank() == 0 {
        return world.send(&expected[..], 1, 0);
    }
    world.probe(0, 0)?;
    let receive = world.irecv::<u64>(0, 0)?;
    thread::sleep(pause);
    assert!(receive.wait()?.0 == expected);
    Ok(())
}

/// Prints the megabytes a second of the first message of `len` bytes, and of `count` more.
fn time(world: &Communicator, len: usize, count: u64) -> Result<()> {
    let mut bytes = vec![1_u8; len];
    world.barrier()?;
    for count in [1, count] {
        let start = Instant::now();
        for _ in 0..count {
            if world.rank() == 0 {
                world.send(&bytes[..], 1, 0)?;
                world.recv::<u8>(1, 0)?;
            } else {
                world.recv_into(&mut bytes[..], 0, 0)?;
                world.send(&0_u8, 0, 0)?;
            }
        }
        if world.rank() == 0 {
            println!("{:.0}", len as f64 * count as f64 / start.elapsed().as_secs_f64() / 1e6);
        }
    }
    Ok(())
}

/// Prints the nanoseconds that 8 bytes take between ranks 0 and 1, once all ranks have talked.
fn ping(world: &Communicator) -> Result<()> {
    const TRIPS: u32 = 20_000;
    exchange(world, 0)?;
    let (rank, mut word, mut batches) = (world.rank(), 0_u64, Vec::new());
    while rank < 2 && batches.len() < 9 {
        let start = Instant::now();
        for turn in 0..2 * TRIPS as usize {
            if turn % 2 == rank {
                world.send(&word, 1 - rank, 0)?;
            } else {
                world.recv_into(&mut word, 1 - rank, 0)?;
            }
        }
        batches.push(start.elapsed() / (2 * TRIPS));
    }
    batches.sort();
    if rank == 0 {
        println!("{}", batches[batches.len() / 2].as_nanos());
    }
    world.barrier()
}
