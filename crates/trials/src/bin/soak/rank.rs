//! A rank of the soak. Both ends of a message derive it from the seed, so the receiver knows each byte that
//! must come, and in which order.

use std::collections::VecDeque;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher, Hash};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use rand::rngs::SmallRng;
use rand::seq::SliceRandom;
use rand::{Rng, RngExt, SeedableRng};
use sendi::{Any, Communicator, Destination, Source, Status, Synchronous, Tag, op};

/// The last needs the long header.
const TAGS: [i32; 4] = [0, 1, 4711, i32::MAX];
const LONGEST: usize = 2 << 20;
/// The most messages from one thread to one peer in a round.
const LONGEST_BURST: usize = 1000;
/// How far the peak of resident memory may rise in the second half of a run, in KiB.
const MEMORY_SLACK: u64 = 16 << 10;

/// What each rank does.
#[derive(clap::Args, Clone, Copy)]
pub struct Work {
    /// Decides every message.
    #[arg(long, default_value_t = 1)]
    pub seed: u64,
    /// The threads of each rank that communicate.
    #[arg(long, default_value_t = 2, value_parser = clap::value_parser!(u64).range(1..))]
    pub threads: u64,
    /// Stop once the job has received this many.
    #[arg(long, default_value_t = u64::MAX, hide_default_value = true)]
    pub messages: u64,
    /// Stop after this long.
    #[arg(long, default_value_t = 15)]
    pub seconds: u64,
}

#[derive(Clone, Copy)]
struct Message<'a> {
    from: usize,
    to: usize,
    /// Its place among those from the one to the other.
    number: usize,
    tag: i32,
    bytes: &'a [u8],
    is_synchronous: bool,
}

/// One thread's share of one round.
struct Round<'a> {
    comm: &'a Communicator,
    noise: &'a [u8],
    seed: (u64, usize, u64),
}

impl Work {
    pub fn run(self) -> Result<()> {
        let world = sendi::init()?;
        println!("pid {}", std::process::id());
        let mut noise = vec![0; 2 * LONGEST];
        random(self.seed).fill_bytes(&mut noise);
        let comms = (0..self.threads).map(|_| world.duplicate()).collect::<Result<Vec<_>, _>>()?;
        let work = |thread: usize| {
            let outcome = self.rounds(&comms[thread], thread, &noise);
            outcome.unwrap_or_else(|error| sendi::abort(1, &format!("{error:#}")))
        };
        let (received, peaks) = std::thread::scope(|scope| {
            let others: Vec<_> = (1..comms.len()).map(|thread| scope.spawn(move || work(thread).0)).collect();
            let (received, peaks) = work(0);
            (received + others.into_iter().map(|other| other.join().unwrap()).sum::<u64>(), peaks)
        });
        let halfway = world.allreduce_value(peaks[peaks.len() / 2], op::Max)?;
        let end = world.allreduce_value(peaks[peaks.len() - 1], op::Max)?;
        if world.rank() == 0 {
            println!(
                "{received} messages, all right; peak memory of a rank {halfway} KiB halfway, {end} KiB at the end"
            );
        }
        ensure!(peaks.len() < 100 || end <= halfway + MEMORY_SLACK, "memory grows");
        Ok(world.finalize()?)
    }

    /// Gives the messages of this thread in all ranks, and this rank's peak of memory after each round.
    fn rounds(self, comm: &Communicator, thread: usize, noise: &[u8]) -> Result<(u64, Vec<u64>)> {
        let (start, mut total, mut peaks) = (Instant::now(), 0, Vec::new());
        loop {
            let round = Round { comm, noise, seed: (self.seed, thread, total) };
            let received =
                round.play().with_context(|| format!("seed, thread and round {:?}", round.seed))?;
            ensure!(comm.try_probe(Any, Any)?.is_none(), "a message came that nobody sent");
            // It also keeps the next round's messages from this round's wildcards.
            let mut sums = [received, u64::from(start.elapsed() > Duration::from_secs(self.seconds))];
            comm.allreduce_in_place(&mut sums, op::Sum)?;
            total += sums[0];
            peaks.push(peak_memory()?);
            if total >= self.messages / self.threads || sums[1] > 0 {
                return Ok((total, peaks));
            }
        }
    }
}

impl<'a> Round<'a> {
    fn messages(&self, from: usize, to: usize) -> Vec<Message<'a>> {
        let mut random = random((self.seed, from, to));
        let count = random.random_range(1..=LONGEST_BURST);
        let message = |number| {
            let longest = match random.random_range(0..20_000) {
                0 => LONGEST,
                1..20 => 100_000,
                20..400 => 5000,
                400..2000 => 300,
                _ => 40,
            };
            let bytes = &self.noise[random.random_range(0..LONGEST)..][..random.random_range(0..=longest)];
            let tag = TAGS[random.random_range(0..TAGS.len())];
            Message { from, to, number, tag, bytes, is_synchronous: random.random_ratio(1, 100) }
        };
        (0..count).map(message).collect()
    }

    /// Gives the number of messages received.
    fn play(&self) -> Result<u64> {
        let (comm, rank) = (self.comm, self.comm.rank());
        let mut random = random((self.seed, rank));
        let sends = interleave((0..comm.size()).map(|to| self.messages(rank, to)).collect(), &mut random);
        let mut incoming: Vec<_> = (0..comm.size()).flat_map(|from| self.messages(from, rank)).collect();
        let (any_source, any_tag) = (random.random_ratio(1, 3), random.random_ratio(1, 3));
        let mut expected = Expected::new(&incoming, comm.size(), any_tag);
        incoming.shuffle(&mut random);
        let receives = incoming.iter().map(|message| {
            let source = if any_source { Source::from(Any) } else { message.from.into() };
            (source, if any_tag { Tag::from(Any) } else { message.tag.into() })
        });
        let destination = |message: &Message| match message.is_synchronous {
            true => Destination::from(Synchronous(message.to)),
            false => message.to.into(),
        };
        // Ranks that block in their sends need the others to have posted their receives.
        if self::random(self.seed).random() {
            let posted = receives.map(|(from, tag)| comm.irecv(from, tag)).collect::<Result<Vec<_>, _>>()?;
            sends
                .iter()
                .try_for_each(|message| comm.send(message.bytes, destination(message), message.tag))?;
            posted.into_iter().try_for_each(|receive| expected.check(receive.wait()?))?;
        } else {
            let mut buffer = vec![0u8; incoming.iter().map(|message| message.bytes.len()).max().unwrap_or(0)];
            comm.scope(|scope| {
                for message in &sends {
                    scope.isend(message.bytes, destination(message), message.tag)?;
                }
                for (from, tag) in receives {
                    let status = match random.random_ratio(1, 4) {
                        true => comm.claim(from, tag)?.recv_into(&mut buffer[..])?,
                        false => comm.recv_into(&mut buffer[..], from, tag)?,
                    };
                    let checked = expected.check((&buffer[..status.count::<u8>()], status));
                    checked.unwrap_or_else(|error| sendi::abort(1, &format!("{:?}: {error}", self.seed)));
                }
                Ok(())
            })?;
        }
        Ok(incoming.len() as u64)
    }
}

/// The messages still due from each rank: one queue for each tag, or one for all if receives take any tag.
struct Expected<'a> {
    queues: Vec<[VecDeque<Message<'a>>; TAGS.len()]>,
    any_tag: bool,
}

impl<'a> Expected<'a> {
    fn new(messages: &[Message<'a>], ranks: usize, any_tag: bool) -> Self {
        let mut expected = Self { queues: vec![Default::default(); ranks], any_tag };
        messages.iter().for_each(|message| expected.queue(message.from, message.tag).push_back(*message));
        expected
    }

    fn queue(&mut self, from: usize, tag: i32) -> &mut VecDeque<Message<'a>> {
        let place = TAGS.iter().position(|&known| known == tag).filter(|_| !self.any_tag);
        &mut self.queues[from][place.unwrap_or(0)]
    }

    fn check(&mut self, (bytes, status): (impl AsRef<[u8]>, Status)) -> Result<()> {
        let due = self.queue(status.source, status.tag).pop_front();
        let due = due.with_context(|| format!("{status:?} is one too many"))?;
        ensure!(
            status.tag == due.tag && bytes.as_ref() == due.bytes,
            "{status:?} is not message {}",
            due.number
        );
        Ok(())
    }
}

/// Mixes the lists, keeping the order within each.
fn interleave<T>(lists: Vec<Vec<T>>, random: &mut SmallRng) -> Vec<T> {
    let mut turns: Vec<_> =
        (0..lists.len()).flat_map(|list| std::iter::repeat_n(list, lists[list].len())).collect();
    turns.shuffle(random);
    let mut lists: Vec<_> = lists.into_iter().map(Vec::into_iter).collect();
    turns.into_iter().filter_map(|list| lists[list].next()).collect()
}

pub fn random(seed: impl Hash) -> SmallRng {
    SmallRng::seed_from_u64(BuildHasherDefault::<DefaultHasher>::new().hash_one(seed))
}

fn peak_memory() -> Result<u64> {
    Ok(nix::sys::resource::getrusage(nix::sys::resource::UsageWho::RUSAGE_SELF)?.max_rss() as u64)
}
