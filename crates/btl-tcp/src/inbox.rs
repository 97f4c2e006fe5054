//! What has been read from a connection and not delivered yet.

use std::io::{self, ErrorKind, Read};
use std::net::TcpStream;

use sendi_btl::Rank;

use crate::frame::{FRAGMENT_LIMIT, Frame, HEADER, Malformed, Put};
use crate::memory::{Exposed, Target};

/// The size of a read buffer: the start of a frame in its first half always leaves room for the rest.
pub const BUFFER: usize = 2 * (HEADER + FRAGMENT_LIMIT);
/// How far to read past a `put`. Little, since more of one usually follows and would be copied twice.
const PAST_A_PUT: usize = 256;

#[derive(Default)]
pub struct Inbox {
    /// Of [`BUFFER`] bytes while reading, and otherwise only while some are undelivered.
    pub buffer: Vec<u8>,
    start: usize,
    end: usize,
    /// What is still to come of a `put`.
    put: Option<Put>,
}

impl Inbox {
    pub fn is_empty(&self) -> bool {
        self.start == self.end
    }

    /// Reads once, after [`next`](Self::next) has found no frame. Returns whether anything came.
    pub fn fill(&mut self, mut socket: &TcpStream, peer: Rank, exposed: &mut Exposed) -> io::Result<bool> {
        if self.is_empty() || self.start > BUFFER / 2 {
            self.buffer.copy_within(self.start..self.end, 0);
            (self.start, self.end) = (0, self.end - self.start);
        }
        let result = match self.put {
            Some(put) => target(exposed, peer, put)?.receive(socket, &mut self.buffer[..PAST_A_PUT]),
            None => socket.read(&mut self.buffer[self.end..]),
        };
        match result {
            Ok(0) => Err(ErrorKind::UnexpectedEof.into()),
            Ok(count) => {
                self.end += count - self.stored(count);
                Ok(true)
            }
            Err(error) if error.kind() == ErrorKind::WouldBlock => Ok(false),
            Err(error) => Err(error),
        }
    }

    /// The next whole frame. The bytes of a `put` are stored on the way.
    #[inline]
    pub fn next(&mut self, peer: Rank, exposed: &mut Exposed) -> io::Result<Option<Frame<'_>>> {
        if let Some(put) = self.put {
            let count = target(exposed, peer, put)?.fill_from(&self.buffer[self.start..self.end]);
            self.start += self.stored(count);
        }
        let parsed = Frame::parse(&self.buffer[self.start..self.end]);
        let Some((frame, taken)) = parsed.map_err(|Malformed| invalid("it sent bytes that are no frame"))?
        else {
            return Ok(None);
        };
        self.start += taken;
        if let Frame::Put(put) = frame {
            self.put = Some(put);
        }
        Ok(Some(frame))
    }

    /// Counts up to `count` bytes towards the `put`, and returns how many it took.
    fn stored(&mut self, count: usize) -> usize {
        let Some(Put { key, offset, len }) = self.put else { return 0 };
        let count = count.min(len);
        self.put = (count < len).then_some(Put { key, offset: offset + count as u64, len: len - count });
        count
    }
}

fn target(exposed: &mut Exposed, peer: Rank, put: Put) -> io::Result<Target<'_>> {
    exposed.target(peer, put).ok_or_else(|| invalid("it wrote outside the memory exposed to it"))
}

#[cold]
pub fn invalid(what: &str) -> io::Error {
    io::Error::new(ErrorKind::InvalidData, what)
}
