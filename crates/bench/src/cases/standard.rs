//! The cases that run by default.

use bytemuck::cast_slice_mut;
use sendi::op::Sum;
use sendi::{Communicator, Result};

use super::Rig;
use super::timing::time_rounds;
use crate::memory::MAX_BYTES;
use crate::stamp::{consume, expect, produce};

const WINDOW: usize = 64;
const NOTHING: [u8; 0] = [];

pub const PING: i32 = 1;
const STREAM: i32 = 2;
const ACKNOWLEDGE: i32 = 3;
const MEET: i32 = 4;
const RIGHTWARD: i32 = 5;
const LEFTWARD: i32 = 6;
const FIRST_QUEUED: i32 = 10;

/// Times half a round trip. `send` and `recv` get the buffer and the peer.
#[inline]
pub fn ping_pong(
    Rig { comm, outgoing, incoming, size }: Rig,
    mut send: impl FnMut(&[u8], usize) -> Result<()>,
    mut recv: impl FnMut(&mut [u8], usize) -> Result<()>,
) -> Result<f64> {
    let (rank, outgoing, incoming) = (comm.rank(), &mut outgoing[..size], &mut incoming[..size]);
    time_rounds(comm, 2, |round| {
        for turn in 0..2 {
            if turn == rank {
                produce(outgoing, round);
                send(outgoing, rank ^ 1)?;
            } else {
                recv(incoming, rank ^ 1)?;
                consume(incoming, round);
            }
        }
        Ok(())
    })
}

pub fn latency(rig: Rig) -> Result<f64> {
    let comm = rig.comm;
    ping_pong(
        rig,
        |data, to| comm.send(data, to, PING),
        |data, from| comm.recv_into(data, from, PING).map(drop),
    )
}

/// Windows of nonblocking messages, each with a buffer of its own, then one acknowledgement.
pub fn stream(Rig { comm, outgoing, incoming, size }: Rig) -> Result<f64> {
    let window = WINDOW.min(MAX_BYTES / size);
    let (outgoing, incoming) = (&mut outgoing[..window * size], &mut incoming[..window * size]);
    if comm.rank() == 0 {
        return time_rounds(comm, window, |round| {
            comm.scope(|scope| {
                for (message, stamp) in outgoing.chunks_mut(size).zip(round..) {
                    produce(&mut message[..8], stamp);
                    scope.isend(message, 1, STREAM)?;
                }
                Ok(())
            })?;
            comm.recv_into(&mut { NOTHING }, 1, ACKNOWLEDGE).map(drop)
        });
    }
    time_rounds(comm, window, |round| {
        comm.scope(|scope| {
            incoming.chunks_mut(size).try_for_each(|message| scope.irecv_into(message, 0, STREAM).map(drop))
        })?;
        incoming.chunks(size).zip(round..).for_each(|(message, stamp)| consume(&message[..8], stamp));
        comm.send(&NOTHING, 0, ACKNOWLEDGE)
    })
}

/// A fixed shuffle of `0..depth`, for a depth that is a power of two.
fn shuffled(depth: usize) -> impl Iterator<Item = u32> {
    (0..depth as u32).map(move |k| k.wrapping_mul(2654435761).wrapping_add(17) & (depth as u32 - 1))
}

fn meet(comm: &Communicator) -> Result<()> {
    let peer = comm.rank() ^ 1;
    comm.sendrecv(&NOTHING, peer, &mut { NOTHING }, peer, MEET).map(drop)
}

/// Receives are posted first, and the messages arrive in another order.
pub fn posted(Rig { comm, incoming, size: depth, .. }: Rig) -> Result<f64> {
    let words: &mut [u64] = &mut cast_slice_mut(incoming)[..depth];
    if comm.rank() == 0 {
        return time_rounds(comm, depth, |round| {
            meet(comm)?;
            shuffled(depth).try_for_each(|k| comm.send(&(round + u64::from(k)), 1, FIRST_QUEUED + k as i32))
        });
    }
    time_rounds(comm, depth, |round| {
        comm.scope(|scope| {
            for (word, tag) in words.iter_mut().zip(FIRST_QUEUED..) {
                scope.irecv_into(word, 0, tag)?;
            }
            meet(comm)
        })?;
        expect(words.iter().zip(round..).all(|(&word, stamp)| word == stamp), "a posted receive");
        Ok(())
    })
}

/// Messages are sent first, and received in another order.
pub fn unexpected(Rig { comm, outgoing, size: depth, .. }: Rig) -> Result<f64> {
    let words: &mut [u64] = &mut cast_slice_mut(outgoing)[..depth];
    if comm.rank() == 0 {
        return time_rounds(comm, depth, |round| {
            comm.scope(|scope| {
                for (k, word) in words.iter_mut().enumerate() {
                    *word = round + k as u64;
                    scope.isend(word, 1, FIRST_QUEUED + k as i32)?;
                }
                meet(comm)
            })
        });
    }
    time_rounds(comm, depth, |round| {
        meet(comm)?;
        for k in shuffled(depth) {
            let mut word = 0;
            comm.recv_into(&mut word, 0, FIRST_QUEUED + k as i32)?;
            expect(round + u64::from(k) == word, "an unexpected message");
        }
        Ok(())
    })
}

/// Every rank swaps a halo with both neighbours on a ring.
pub fn halo(Rig { comm, outgoing, incoming, size }: Rig) -> Result<f64> {
    let (rank, ranks) = (comm.rank(), comm.size());
    let (left, right) = ((rank + ranks - 1) % ranks, (rank + 1) % ranks);
    let (to_right, to_left) = outgoing[..2 * size].split_at_mut(size);
    let (from_left, from_right) = incoming[..2 * size].split_at_mut(size);
    time_rounds(comm, 1, |round| {
        produce(to_right, round);
        produce(to_left, round);
        comm.scope(|scope| {
            scope.irecv_into(from_left, left, RIGHTWARD)?;
            scope.irecv_into(from_right, right, LEFTWARD)?;
            scope.isend(to_right, right, RIGHTWARD)?;
            scope.isend(to_left, left, LEFTWARD).map(drop)
        })?;
        consume(from_left, round);
        consume(from_right, round);
        Ok(())
    })
}

/// Times a `reduce` of doubles, whose result on this rank is to be the sum of `terms` ranks' numbers.
#[inline]
pub fn reduction(
    Rig { comm, outgoing, incoming, size }: Rig,
    terms: Option<usize>,
    mut reduce: impl FnMut(&[f64], &mut [f64]) -> Result<()>,
) -> Result<f64> {
    let [mine, sum]: [&mut [f64]; 2] = [outgoing, incoming].map(|buffer| cast_slice_mut(&mut buffer[..size]));
    let last = mine.len() - 1;
    time_rounds(comm, 1, |round| {
        if round == 0 {
            mine.fill(1.0);
        }
        mine[last] = round as f64;
        reduce(mine, sum)?;
        expect(terms.is_none_or(|terms| sum[last] == round as f64 * terms as f64), "a reduction");
        Ok(())
    })
}

pub fn allreduce(rig: Rig) -> Result<f64> {
    let comm = rig.comm;
    reduction(rig, Some(comm.size()), |mine, sum| comm.allreduce(mine, sum, Sum))
}
