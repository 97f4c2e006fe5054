//! A ping-pong through each of the other ways to send and receive, to set beside `latency`.

use std::time::Duration;

use bytemuck::{cast_slice, cast_slice_mut};
use sendi::{Any, Communicator, Owned, Request, Result, Shape, Shared, Synchronous};

use super::Rig;
use super::standard::{PING, latency, ping_pong};
use super::timing::{time_batches, time_rounds};
use crate::stamp::{consume, expect, produce};

/// Long enough never to expire.
const PATIENCE: Duration = Duration::from_secs(3600);

/// A ping-pong of plain sends and these receives.
#[inline]
fn received_by<T>(
    rig: Rig,
    mut recv: impl FnMut(&Communicator, &mut [u8], usize) -> Result<T>,
) -> Result<f64> {
    let comm = rig.comm;
    ping_pong(rig, |data, to| comm.send(data, to, PING), |data, from| recv(comm, data, from).map(drop))
}

/// Times half a round trip of `step`, which gets the stamp and whether it is this rank's turn to send.
#[inline]
fn take_turns(comm: &Communicator, mut step: impl FnMut(u64, bool) -> Result<()>) -> Result<f64> {
    time_rounds(comm, 2, |round| (0..2).try_for_each(|turn| step(round, turn == comm.rank())))
}

pub fn wildcard(rig: Rig) -> Result<f64> {
    received_by(rig, |comm, data, _| comm.recv_into(data, Any, Any))
}

pub fn probe(rig: Rig) -> Result<f64> {
    received_by(rig, |comm, data, from| {
        let status = comm.probe(from, PING)?;
        comm.recv_into(&mut data[..status.bytes], status.source, status.tag)
    })
}

pub fn claim(rig: Rig) -> Result<f64> {
    received_by(rig, |comm, data, from| comm.claim(from, PING)?.recv_into(data))
}

pub fn polling(rig: Rig) -> Result<f64> {
    received_by(rig, |comm, data, from| {
        comm.scope(|scope| {
            let receiving = scope.irecv_into(data, from, PING)?;
            while !receiving.test()? {}
            Ok(())
        })
    })
}

pub fn synchronous(rig: Rig) -> Result<f64> {
    let comm = rig.comm;
    let send = |data: &[u8], to| comm.send(data, Synchronous(to), PING);
    ping_pong(rig, send, |data, from| comm.recv_into(data, from, PING).map(drop))
}

/// On a communicator that numbers the ranks backwards.
pub fn communicator(rig: Rig) -> Result<f64> {
    let reversed = rig.comm.split(0, -(rig.comm.rank() as i64))?;
    latency(Rig { comm: &reversed, ..rig })
}

pub fn shared_heap(rig: Rig) -> Result<f64> {
    let (mut outgoing, mut incoming) = (Shared::zeroed(rig.size)?, Shared::zeroed(rig.size)?);
    latency(Rig { outgoing: &mut outgoing, incoming: &mut incoming, ..rig })
}

/// Ranks 0 and 1 talk to every other rank, and then only to each other while the others wait.
pub fn idle_peers(rig: Rig) -> Result<f64> {
    let (comm, rank) = (rig.comm, rig.comm.rank());
    let pair = comm.split(usize::from(rank >= 2), 0)?;
    for other in if rank < 2 { 2..comm.size() } else { 0..2 } {
        comm.sendrecv(&rank, other, &mut 0usize, other, PING)?;
    }
    let nanoseconds = if rank < 2 { latency(Rig { comm: &pair, ..rig })? } else { 0.0 };
    comm.barrier().map(|()| nanoseconds)
}

/// Each receive returns a new vector.
#[inline]
fn allocated_by(rig: Rig, recv: impl Fn(&Communicator, usize) -> Result<Vec<u8>>) -> Result<f64> {
    let (comm, peer, outgoing) = (rig.comm, rig.comm.rank() ^ 1, &mut rig.outgoing[..rig.size]);
    take_turns(comm, |stamp, sending| {
        if sending {
            produce(outgoing, stamp);
            return comm.send(outgoing, peer, PING);
        }
        let message = recv(comm, peer)?;
        expect(message.len() == outgoing.len(), "the length of a message");
        consume(&message, stamp);
        Ok(())
    })
}

pub fn any_length(rig: Rig) -> Result<f64> {
    allocated_by(rig, |comm, from| Ok(comm.recv(from, PING)?.0))
}

pub fn timeout(rig: Rig) -> Result<f64> {
    allocated_by(rig, |comm, from| Ok(comm.recv_timeout(from, PING, PATIENCE)?.map_or(vec![], |it| it.0)))
}

/// One column of a matrix of words that is eight wide, so that every word is in a cache line of its own.
pub fn strided(Rig { comm, outgoing, incoming, size }: Rig) -> Result<f64> {
    const COLUMNS: usize = 8;
    let (peer, column) = (comm.rank() ^ 1, Shape::<u64>::column([size / 8, COLUMNS], 0)?);
    let (outgoing, incoming) = (&mut outgoing[..size * COLUMNS], &mut incoming[..size * COLUMNS]);
    take_turns(comm, |stamp, sending| {
        if sending {
            produce(outgoing, stamp);
            return comm.send(&column.of(cast_slice(outgoing))?, peer, PING);
        }
        comm.recv_into(&mut column.of_mut(cast_slice_mut(incoming))?, peer, PING)?;
        consume(incoming, stamp);
        Ok(())
    })
}

/// A `Vec<f64>` as a `serde` value.
pub fn value(Rig { comm, size, .. }: Rig) -> Result<f64> {
    let (peer, mut numbers) = (comm.rank() ^ 1, vec![0f64; size / 8]);
    take_turns(comm, |stamp, sending| {
        if sending {
            produce(cast_slice_mut(&mut numbers), stamp);
            return comm.send_value(&numbers, peer, PING);
        }
        consume(cast_slice(&comm.recv_value::<Vec<f64>>(peer, PING)?.0), stamp);
        Ok(())
    })
}

pub fn persistent(Rig { comm, size, .. }: Rig) -> Result<f64> {
    let peer = comm.rank() ^ 1;
    let mut send = comm.send_init(vec![1; size], peer, PING)?;
    let mut recv = comm.recv_init(vec![2; size], peer, PING)?;
    take_turns(comm, |stamp, sending| {
        if sending {
            produce(send.buffer()?, stamp);
            send.start()?;
            return send.wait().map(drop);
        }
        recv.start()?;
        recv.wait()?;
        recv.buffer().map(|message| consume(message, stamp))
    })
}

/// Owned requests, awaited on an executor that parks its thread.
pub fn awaited(Rig { comm, size, .. }: Rig) -> Result<f64> {
    let mut buffers = [vec![1; size], vec![2; size]];
    time_batches(comm, 2, &mut |rounds| {
        buffers = pollster::block_on(rally(comm, std::mem::take(&mut buffers), rounds))?;
        Ok(())
    })
}

async fn rally<B: Owned<Element = u8>>(comm: &Communicator, buffers: [B; 2], rounds: u64) -> Result<[B; 2]> {
    let ([mut outgoing, mut incoming], rank) = (buffers, comm.rank());
    for round in 0..rounds {
        for turn in 0..2 {
            if turn == rank {
                produce(&mut outgoing, round);
                outgoing = comm.isend(outgoing, rank ^ 1, PING)?.await?;
            } else {
                incoming = comm.irecv_into(incoming, rank ^ 1, PING)?.await?.0;
                consume(&incoming, round);
            }
        }
    }
    Ok([outgoing, incoming])
}

/// Two threads of each rank play at once, under a tag each. The time is for one message of either.
pub fn threads(Rig { comm, outgoing, incoming, size }: Rig) -> Result<f64> {
    let rank = comm.rank();
    let play = |tag, (outgoing, incoming): (&mut [u8], &mut [u8]), rounds| {
        (0..2 * rounds).try_for_each(|turn: u64| {
            if turn % 2 == rank as u64 {
                produce(outgoing, turn);
                return comm.send(outgoing, rank ^ 1, tag);
            }
            comm.recv_into(incoming, rank ^ 1, tag).map(|_| consume(incoming, turn))
        })
    };
    time_batches(comm, 4, &mut |rounds| {
        let (first_out, second_out) = outgoing[..2 * size].split_at_mut(size);
        let (first_in, second_in) = incoming[..2 * size].split_at_mut(size);
        std::thread::scope(|threads| {
            let second = threads.spawn(|| play(PING + 1, (second_out, second_in), rounds));
            play(PING, (first_out, first_in), rounds)?;
            second.join().expect("the second thread does not panic")
        })
    })
}
