//! How two ends of a new connection prove to each other that they are ranks of one job.
//!
//! They take turns to send a greeting: the dialer, the listener, the dialer again. Each is signed with the
//! listener's secret over the signature before it, so each side's random number challenges the other. The
//! first signature covers the address dialed, so a stranger cannot relay a handshake from another address.
//!
//! Two ranks may dial each other at once, and by several addresses. So a rail takes a fourth greeting, the
//! verdict, which the lower rank sends on the connections that it keeps.

use std::io::{self, ErrorKind, Read, Write};
use std::net::{SocketAddr, TcpStream};

use bytemuck::{Pod, Zeroable};
use hmac_sha256::HMAC;
use sendi_btl::Rank;

use crate::address::Secret;
use crate::interface::Interface;

const MAGIC: [u8; 8] = *b"sendi/t1";
const VERDICT: u8 = 3;

/// Numbers are little-endian.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Greeting {
    magic: [u8; 8],
    turn: u8,
    sentinel: u8,
    rank: [u8; 4],
    interface: [u8; 4],
    speed: [u8; 4],
    host: [u8; 64],
    challenge: [u8; 16],
    signature: [u8; 32],
}

impl Greeting {
    fn signer(&self, secret: &Secret, previous: &[u8; 32]) -> HMAC {
        let mut signer = HMAC::new(secret);
        signer.update(previous);
        signer.update(&bytemuck::bytes_of(self)[..std::mem::offset_of!(Self, signature)]);
        signer
    }
}

/// One end of a connection.
#[derive(Debug, Clone)]
pub struct Party {
    pub rank: Rank,
    pub host: String,
    /// The [`Interface::number`] there.
    pub interface: u32,
    /// The [`Interface::speed`] there.
    pub speed: u32,
}

impl Party {
    pub fn new(rank: Rank, host: &str, interface: &Interface) -> Self {
        Self { rank, host: host.into(), interface: interface.number, speed: interface.speed }
    }
}

/// Where [`Handshake::advance`] stopped.
#[derive(Debug, PartialEq, Eq)]
pub enum Stage {
    /// The socket would block.
    Waiting,
    /// Both ends are proven, and it is for this one to [`keep`](Handshake::keep) the rail or close it.
    Judging,
    Done,
}

pub struct Handshake {
    pub socket: TcpStream,
    pub us: Party,
    /// Known from its first greeting, which only a rank of the job can have signed.
    pub peer: Option<Party>,
    /// Whether the connection is to carry nothing, and only show that its other end lives.
    pub sentinel: bool,
    dialer: bool,
    secret: Secret,
    turn: u8,
    previous: [u8; 32],
    incoming: Greeting,
    received: usize,
}

impl Handshake {
    /// For the end that accepted a connection at `listener`, whose secret this is.
    pub fn answer(socket: TcpStream, us: Party, listener: SocketAddr, secret: Secret) -> Self {
        let previous = hmac_sha256::Hash::hash(format!("{} {}", listener.ip(), listener.port()).as_bytes());
        let (peer, incoming) = (None, Greeting::zeroed());
        Self {
            socket,
            us,
            peer,
            sentinel: false,
            dialer: false,
            secret,
            turn: 0,
            previous,
            incoming,
            received: 0,
        }
    }

    /// For the end that dialed `listener`. The socket may still be connecting.
    pub fn dial(socket: TcpStream, us: Party, listener: SocketAddr, secret: Secret, sentinel: bool) -> Self {
        Self { dialer: true, sentinel, ..Self::answer(socket, us, listener, secret) }
    }

    /// Goes as far as the socket allows. Reads no byte past the handshake.
    pub fn advance(&mut self) -> io::Result<Stage> {
        loop {
            let judges = self.peer.as_ref().is_some_and(|peer| self.us.rank < peer.rank);
            let step = match self.turn {
                turn if turn >= VERDICT + u8::from(!self.sentinel) => return Ok(Stage::Done),
                VERDICT if judges => return Ok(Stage::Judging),
                turn @ ..VERDICT if self.dialer == (turn != 1) => self.speak(),
                _ => self.listen(),
            };
            match step {
                Err(error) if error.kind() == ErrorKind::WouldBlock => return Ok(Stage::Waiting),
                step => step?,
            }
        }
    }

    /// Sends the verdict.
    pub fn keep(&mut self) -> io::Result<()> {
        self.speak()
    }

    fn speak(&mut self) -> io::Result<()> {
        let mut greeting = Greeting {
            magic: MAGIC,
            turn: self.turn,
            sentinel: self.sentinel.into(),
            rank: self.us.rank.to_le_bytes(),
            interface: self.us.interface.to_le_bytes(),
            speed: self.us.speed.to_le_bytes(),
            ..Greeting::zeroed()
        };
        greeting.host.iter_mut().zip(self.us.host.bytes()).for_each(|(to, from)| *to = from);
        getrandom::fill(&mut greeting.challenge)?;
        greeting.signature = greeting.signer(&self.secret, &self.previous).finalize();
        // A socket that is connected and nearly empty takes so few bytes whole.
        if self.socket.write(bytemuck::bytes_of(&greeting))? < size_of::<Greeting>() {
            return Err(ErrorKind::WriteZero.into());
        }
        (self.previous, self.turn) = (greeting.signature, self.turn + 1);
        Ok(())
    }

    fn listen(&mut self) -> io::Result<()> {
        while self.received < size_of::<Greeting>() {
            match self.socket.read(&mut bytemuck::bytes_of_mut(&mut self.incoming)[self.received..])? {
                0 => return Err(io::Error::new(ErrorKind::ConnectionReset, "closed by the other end")),
                count => self.received += count,
            }
        }
        let greeting = self.incoming;
        let signed = greeting.signer(&self.secret, &self.previous).finalize_verify(&greeting.signature);
        if !signed || greeting.magic != MAGIC || greeting.turn != self.turn {
            return Err(io::Error::new(ErrorKind::InvalidData, "what answers there is no rank of this job"));
        }
        self.sentinel = greeting.sentinel != 0;
        self.peer = Some(Party {
            rank: Rank::from_le_bytes(greeting.rank),
            host: String::from_utf8_lossy(&greeting.host).trim_end_matches('\0').into(),
            interface: u32::from_le_bytes(greeting.interface),
            speed: u32::from_le_bytes(greeting.speed),
        });
        (self.previous, self.turn, self.received) = (greeting.signature, self.turn + 1, 0);
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use std::net::TcpListener;
    use std::time::Duration;

    use super::*;

    const SECRET: Secret = *b"thirty-two bytes that stay home.";

    fn party(rank: Rank) -> Party {
        Party { rank, host: format!("host{rank}"), interface: 7, speed: 125 }
    }

    /// The two ends of a connection, and the address of its listener.
    fn pair() -> (TcpStream, TcpStream, SocketAddr) {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let address = listener.local_addr().unwrap();
        let ends = [TcpStream::connect(address).unwrap(), listener.accept().unwrap().0];
        ends.iter().for_each(|end| end.set_read_timeout(Some(Duration::from_secs(30))).unwrap());
        let [near, far] = ends;
        (near, far, address)
    }

    /// Runs a handshake through a relay, and returns what each end sent.
    fn record(address: SocketAddr) -> [Vec<u8>; 2] {
        let ((near, tap_near, _), (tap_far, far, _)) = (pair(), pair());
        let mut dialer = Handshake::dial(near, party(5), address, SECRET, true);
        let mut listener = Handshake::answer(far, party(2), address, SECRET);
        let (mut taps, mut said) = ([tap_near, tap_far], [Vec::new(), Vec::new()]);
        std::thread::scope(|scope| {
            let ends = [scope.spawn(|| dialer.advance()), scope.spawn(|| listener.advance())];
            for side in [0, 1, 0] {
                let mut greeting = [0; size_of::<Greeting>()];
                taps[side].read_exact(&mut greeting).unwrap();
                taps[1 - side].write_all(&greeting).unwrap();
                said[side].extend(greeting);
            }
            ends.into_iter().for_each(|end| assert_eq!(end.join().unwrap().unwrap(), Stage::Done));
        });
        assert_eq!((dialer.peer.unwrap().rank, listener.peer.unwrap().host.as_str()), (2, "host5"));
        said
    }

    #[test]
    fn the_secret_stays_off_the_wire() {
        let wire = record(pair().2).concat();
        assert!(SECRET.windows(8).all(|part| !wire.windows(8).any(|bytes| bytes == part)));
    }

    #[test]
    fn a_recording_convinces_neither_end() {
        let address = pair().2;
        let [dialer_said, listener_said] = record(address);
        let (near, mut far, _) = pair();
        far.write_all(&listener_said).unwrap();
        let outcome = Handshake::dial(near, party(5), address, SECRET, true).advance();
        assert_eq!(outcome.unwrap_err().kind(), ErrorKind::InvalidData);
        let (mut near, far, _) = pair();
        near.write_all(&dialer_said).unwrap();
        let outcome = Handshake::answer(far, party(2), address, SECRET).advance();
        assert_eq!(outcome.unwrap_err().kind(), ErrorKind::InvalidData);
    }

    #[test]
    fn another_secret_or_another_address_is_turned_away_at_the_first_greeting() {
        for (secret, shift) in [([0; 32], 0), (SECRET, 1)] {
            let (near, far, address) = pair();
            let dialed = SocketAddr::new(address.ip(), address.port() ^ shift);
            let mut dialer = Handshake::dial(near, party(1), dialed, secret, false);
            dialer.speak().unwrap();
            let mut listener = Handshake::answer(far, party(0), address, SECRET);
            assert_eq!(listener.advance().unwrap_err().kind(), ErrorKind::InvalidData);
            assert!(listener.peer.is_none());
        }
    }
}
