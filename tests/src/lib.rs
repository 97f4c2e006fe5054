//! Traffic and tools that the multi-process tests share.

use std::fs::File;
use std::path::PathBuf;
use std::time::Duration;

use sendi::raw::runtime::{self, Path};
use sendi::{Communicator, Error, Result, Synchronous};
use tempfile::TempDir;

/// A tag that no test's own messages have.
const ASIDE: i32 = i32::MAX;

/// Bytes that differ with `seed`, and whose period is a prime, so that a misplaced fragment shows.
pub fn pattern(seed: usize, len: usize) -> Vec<u8> {
    const PERIOD: usize = 251;
    let period: Vec<_> = (0..PERIOD).map(|at| (at * (seed / 256 * 2 + 1) + seed) as u8).collect();
    let mut bytes = period.repeat(len.div_ceil(PERIOD));
    bytes.truncate(len);
    bytes
}

/// How many messages this rank has sent on any of `paths`.
pub fn sent_on(paths: &[Path]) -> u64 {
    let transports = runtime::with(|pml| pml.counters()).unwrap().transports;
    transports.iter().flat_map(|(_, it)| paths.iter().map(|&path| it.paths[path as usize].messages)).sum()
}

/// Lengths on both sides of every limit between ranks 0 and 1, large and small in turn.
pub fn lengths(world: &Communicator) -> Result<Vec<usize>> {
    let mut limits = [0; 2];
    if world.rank() == 0 {
        let routes = runtime::with(|pml| pml.routes(1))?;
        limits = [routes.sendi_limit.unwrap_or(0), routes.eager_limit];
    }
    world.broadcast(&mut limits, 0)?;
    let [sendi, eager] = limits;
    Ok(vec![eager + 1, 0, eager, 1, 3 * eager + 17, 8, sendi + 1, 24, sendi, 57, eager / 2 + 3, 1000])
}

/// Every other rank sends rank 0 messages of all lengths under one tag, which must arrive whole and in order,
/// whether their receives come first or last.
pub fn check_order(world: &Communicator) -> Result<()> {
    let lengths = lengths(world)?.repeat(2);
    let messages = |source: usize| lengths.iter().zip(source * 1000..).map(|(&len, seed)| pattern(seed, len));
    for receives_first in [true, false] {
        if world.rank() > 0 {
            if receives_first {
                world.barrier()?;
            }
            let sends = messages(world.rank()).enumerate().map(|(index, message)| match index % 5 {
                4 => world.isend(message, Synchronous(0), 0),
                _ => world.isend(message, 0, 0),
            });
            let sends = sends.collect::<Result<Vec<_>>>()?;
            if !receives_first {
                world.barrier()?;
            }
            sendi::wait_all(&sends)?;
            continue;
        }
        if !receives_first {
            world.barrier()?;
        }
        let sources = (1..world.size()).flat_map(|source| lengths.iter().map(move |_| source));
        let receives = sources.enumerate().map(|(index, source)| match index % 3 {
            0 => world.irecv::<u8>(source, sendi::Any),
            _ => world.irecv(source, 0),
        });
        let receives = receives.collect::<Result<Vec<_>>>()?;
        if receives_first {
            world.barrier()?;
        }
        for (index, (receive, sent)) in receives.into_iter().zip((1..).flat_map(messages)).enumerate() {
            assert!(receive.wait()?.0 == sent, "message {index} of {} bytes differs", sent.len());
        }
    }
    Ok(())
}

/// Rank 1 receives messages of all lengths into too little of a buffer. Both ranks get their memory from
/// `allocate`.
pub fn check_truncation<B: sendi::Owned<Element = u8>>(
    world: &Communicator,
    allocate: impl Fn(usize) -> B,
) -> Result<()> {
    const UNTOUCHED: u8 = 0xA5;
    let lengths = lengths(world)?.into_iter().filter(|&len| len > 0);
    let cases = lengths.flat_map(|len| [(len, len - 1, true), (len, len / 2, false), (len, 0, true)]);
    for (seed, (len, room, receive_first)) in cases.enumerate() {
        let (message, mut buffer) = (pattern(seed, len), allocate(len));
        if world.rank() == 0 {
            buffer.copy_from_slice(&message);
            if receive_first {
                world.recv_into(&mut 0u8, 1, ASIDE)?;
            }
            let sending = world.isend(buffer, 1, 0)?;
            world.send(&seed, 1, ASIDE)?;
            sending.wait()?;
            continue;
        }
        buffer.fill(UNTOUCHED);
        let mut later = usize::MAX;
        if !receive_first {
            world.probe(0, ASIDE)?;
        }
        let outcome = world.scope(|scope| {
            scope.irecv_into(&mut buffer[..room], 0, 0)?;
            if receive_first { world.send(&0u8, 0, ASIDE) } else { Ok(()) }
        });
        world.recv_into(&mut later, 0, ASIDE)?;
        let Err(Error::Truncated { bytes, capacity, .. }) = outcome else {
            panic!("{len} into {room}: {outcome:?}")
        };
        assert_eq!((bytes, capacity, later), (len, room, seed));
        assert!(buffer[..room] == message[..room], "the start of {len} bytes is not in a buffer of {room}");
        assert!(buffer[room..] == vec![UNTOUCHED; len - room], "{len} bytes overran a buffer of {room}");
    }
    Ok(())
}

/// Lets ranks signal each other through files, with no call into the library.
pub struct Flags {
    directory: PathBuf,
    _owned: Option<TempDir>,
}

impl Flags {
    /// The last rank sends the others the place, and must be the last to drop it.
    pub fn new(world: &Communicator) -> Result<Self> {
        let last = world.size() - 1;
        if world.rank() < last {
            return Ok(Self { directory: world.recv_value(last, ASIDE)?.0, _owned: None });
        }
        let owned = TempDir::new().unwrap();
        (0..last).try_for_each(|rank| world.send_value(owned.path(), rank, ASIDE))?;
        Ok(Self { directory: owned.path().into(), _owned: Some(owned) })
    }

    /// Ends every wait for `name`.
    pub fn raise(&self, name: &str) {
        File::create(self.directory.join(name)).unwrap();
    }

    /// Waits for `name`, until the test's watchdog ends the job.
    pub fn wait(&self, name: &str) {
        sleep_until(|| self.directory.join(name).exists());
    }

    /// Waits until the last rank has dropped its flags.
    pub fn wait_until_dropped(&self) {
        sleep_until(|| !self.directory.exists());
    }
}

fn sleep_until(condition: impl Fn() -> bool) {
    while !condition() {
        std::thread::sleep(Duration::from_millis(2));
    }
}
