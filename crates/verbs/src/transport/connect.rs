//! Making connections on first use, and noticing peers that do not answer.

use std::time::{Duration, Instant};

use nix::sys::timerfd::{Expiration, TimerSetTimeFlags};
use sendi_btl::{Endpoint, Error, Link, Rank, Sink};

use super::hello::{Contact, Hello, Stage};
use super::sends::{HEAD, SendQueue};
use super::{Connection, FRAGMENT_LIMIT, Receiving, Transport};
use crate::path::{self, Path};
use crate::settings::{GID_INDEX, PORTS};

/// Attempts age in ticks and not by the clock, so that a rank that was stopped does not blame its peer.
const TICK: Duration = Duration::from_millis(50);
const TICKS_TO_GIVE_UP: u32 = 400;
/// A rail that stays silent for this long while another to the same peer works does not reach it.
const TICKS_TO_BYPASS: u32 = 40;
const PROBE_INTERVAL: Duration = Duration::from_millis(500);

/// Up to this size, copying costs less than pinning the buffers at both ends.
const EAGER_LIMIT: usize = 32 << 10;

/// A connection whose hello is repeated until it is ready.
pub struct Attempt {
    connection: usize,
    ticks: u32,
    ticks_behind: u32,
}

impl<R: Receiving> Transport<R> {
    pub(super) fn links(&mut self, peer: Rank) -> Result<Vec<Link>, Error> {
        if !self.reached.contains_key(&peer) {
            let connections = self.start_connecting(peer)?;
            self.reached.insert(peer, connections);
        }
        let direct = self.reached[&peer].iter().filter(|&&index| self.routes[index] == index);
        Ok(direct.map(|&index| self.link(index)).collect())
    }

    fn link(&self, index: usize) -> Link {
        let connection = &self.connections[index];
        let mut ends = [connection.rail as u8, connection.remote.rail];
        if self.rank > connection.peer {
            ends.reverse();
        }
        Link {
            endpoint: Endpoint(index as u32),
            id: u16::from_be_bytes(ends).into(),
            rail: self.rails[connection.rail].label(),
            bandwidth: connection.path.pace.megabytes_per_second(),
            sendi_limit: connection.inline.checked_sub(HEAD),
            fragment_limit: FRAGMENT_LIMIT,
            eager_limit: EAGER_LIMIT,
            get: connection.path.reads > 0,
            put: true,
        }
    }

    fn start_connecting(&mut self, peer: Rank) -> Result<Vec<usize>, Error> {
        let address = if peer == self.rank { None } else { self.directory.address_of(peer)? };
        let Some(address) = address else { return Ok(Vec::new()) };
        let contacts: Vec<Contact> = postcard::from_bytes(&address).map_err(|_| {
            Error::Failed(format!("rank {peer} has an unreadable RDMA address: run one build on every host"))
        })?;
        let ours: Vec<_> = self.rails.iter().map(|rail| rail.contact.terminal).collect();
        let theirs: Vec<_> = contacts.iter().map(|contact| contact.terminal).collect();
        let pairs = match self.rank < peer {
            true => path::rails(&ours, &theirs),
            false => path::rails(&theirs, &ours).into_iter().map(|(theirs, ours)| (ours, theirs)).collect(),
        };
        let mut connections = Vec::new();
        for (rail, remote) in pairs {
            let index = self.connection_to(peer, rail, contacts[remote])?;
            self.connections[index].wanted = true;
            if self.connections[index].stage.wants_answer() {
                self.keep_trying(index)?;
                self.greet(index)?;
            }
            connections.push(index);
        }
        Ok(connections)
    }

    fn connection_to(&mut self, peer: Rank, rail: usize, remote: Contact) -> Result<usize, Error> {
        if let Some(&index) = self.by_peer.get(&(peer, rail)) {
            return Ok(index);
        }
        let (index, port) = (self.connections.len(), &mut self.rails[rail]);
        let (pair, receiving) = port.new_pair(index)?;
        self.connections.push(Connection {
            inline: pair.inline().min(port.inline) as usize,
            sends: SendQueue::new(pair, index),
            receiving,
            stage: Stage::Alone,
            failed: false,
            wanted: false,
            peer,
            rail,
            path: Path::between(&port.contact.terminal, &remote.terminal),
            remote,
        });
        self.routes.push(index);
        self.by_peer.insert((peer, rail), index);
        Ok(index)
    }

    fn greet(&mut self, index: usize) -> Result<(), Error> {
        let Connection { rail, path, remote, stage, ref sends, .. } = self.connections[index];
        let (rail, pair) = (&mut self.rails[rail], sends.pair.number());
        let hello = Hello { secret: remote.secret, rank: self.rank, sender: rail.contact, pair, stage };
        rail.greeter.send(path, remote.datagrams, hello)
    }

    pub(super) fn answer_hellos(&mut self, rail: usize) -> Result<(), Error> {
        let secret = self.rails[rail].contact.secret;
        for hello in self.rails[rail].greeter.receive(secret)? {
            let index = self.connection_to(hello.rank, rail, hello.sender)?;
            let connection = &mut self.connections[index];
            let before = connection.stage;
            if before == Stage::Alone {
                // The same at both ends, and unlike that of an earlier job's stray packets.
                let shared = u128::from_le_bytes(secret) ^ u128::from_le_bytes(hello.sender.secret);
                connection.sends.pair.connect(&connection.path, hello.pair, shared as u32)?;
            }
            connection.stage = before.hearing(hello.stage);
            match connection.stage {
                Stage::Ready if before != Stage::Ready => self.nudge()?,
                Stage::Paired if before == Stage::Alone => self.keep_trying(index)?,
                _ => {}
            }
            if hello.stage.wants_answer() {
                self.greet(index)?;
            }
        }
        Ok(())
    }

    fn keep_trying(&mut self, connection: usize) -> Result<(), Error> {
        self.attempts.retain(|attempt| attempt.connection != connection);
        self.attempts.push(Attempt { connection, ticks: 0, ticks_behind: 0 });
        self.set_timer()
    }

    /// Whether this rank waits for a connection that it asked for.
    pub(super) fn is_connecting(&self) -> bool {
        let mut connections = self.attempts.iter().map(|attempt| &self.connections[attempt.connection]);
        connections.any(|connection| connection.wanted && connection.stage.wants_answer())
    }

    pub(super) fn set_timer(&mut self) -> Result<(), Error> {
        let period = match self.attempts.is_empty() {
            false => TICK,
            true if self.watched.is_empty() => Duration::ZERO,
            true => PROBE_INTERVAL,
        };
        if std::mem::replace(&mut self.period, period) == period {
            return Ok(());
        }
        // A period of zero stops the timer.
        let result = self.timer.set(Expiration::Interval(period.into()), TimerSetTimeFlags::empty());
        result.map_err(|cause| Error::os("set the RDMA timer", cause))
    }

    pub(super) fn tick(&mut self, sink: &mut dyn Sink) -> Result<(), Error> {
        for mut attempt in std::mem::take(&mut self.attempts) {
            if self.connections[attempt.connection].stage.wants_answer() && self.retry(&mut attempt, sink)? {
                self.attempts.push(attempt);
            }
        }
        if self.probed.elapsed() + TICK >= PROBE_INTERVAL {
            self.probed = Instant::now();
            for &watched in &self.watched {
                let connection = &mut self.connections[self.routes[watched]];
                if connection.is_open() {
                    connection.sends.probe(&mut self.rails[connection.rail].outbox)?;
                }
            }
        }
        self.set_timer()
    }

    /// Returns whether the attempt goes on.
    fn retry(&mut self, attempt: &mut Attempt, sink: &mut dyn Sink) -> Result<bool, Error> {
        let index = attempt.connection;
        let Connection { peer, wanted, rail, remote, .. } = self.connections[index];
        let mut siblings = self.reached.get(&peer).into_iter().flatten().copied();
        let working = siblings.find(|&sibling| self.connections[sibling].is_open());
        attempt.ticks += 1;
        attempt.ticks_behind += u32::from(working.is_some());

        if let Some(working) = working.filter(|_| attempt.ticks_behind >= TICKS_TO_BYPASS) {
            // It has accepted no fragment yet, so none is overtaken.
            self.routes[index] = working;
            sink.links_changed(peer);
            return self.nudge().map(|()| false);
        }
        if attempt.ticks >= TICKS_TO_GIVE_UP && working.is_none() {
            let cause = format!(
                "GID {} does not answer port {} for {} s: if the rank is alive, check the fabric with \
                 `sendi info`, and choose ports with {} or addresses with {}",
                remote.terminal.gid,
                self.rails[rail].label(),
                (TICK * TICKS_TO_GIVE_UP).as_secs(),
                PORTS.name,
                GID_INDEX.name
            );
            self.faults.extend(wanted.then_some(Error::PeerLost { peer, cause }));
            return self.nudge().map(|()| false);
        }
        if attempt.ticks > 1 && attempt.ticks.is_power_of_two() || attempt.ticks.is_multiple_of(16) {
            self.greet(index)?;
        }
        Ok(true)
    }
}
