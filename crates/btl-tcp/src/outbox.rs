//! What a connection has accepted and its socket has not taken yet.

use std::collections::VecDeque;
use std::io::{self, ErrorKind};
use std::net::TcpStream;

use sendi_btl::{Body, Region, Transfer};

use crate::conduit::Conduit;
use crate::frame::{self, Frame, PUT_LIMIT, Put};
use crate::memory;

/// How a transfer leaves.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Handling {
    /// It is done once it is written.
    Plain,
    /// A mark follows it, for the peer to answer.
    Marked,
    /// The same, and its pages are lent to the socket.
    Lent,
}

/// Bytes of a `put` that belong at `at` among the frames.
struct Insert {
    at: usize,
    bytes: Region,
    /// The token to report once they are written, if they end a transfer that needs no receipt.
    completes: Option<u64>,
    is_lent: bool,
    /// Present while it holds the first of them.
    conduit: Option<Box<Conduit>>,
}

impl Insert {
    /// Writes what the socket takes, through the `spare` conduit unless another outbox has that.
    fn lend(&mut self, socket: &TcpStream, spare: &mut Option<Box<Conduit>>) -> io::Result<usize> {
        let bytes = memory::source(&self.bytes);
        let Some(mut conduit) = self.conduit.take().or_else(|| spare.take()) else {
            return memory::send(socket, bytes, &[]);
        };
        // SAFETY: the transfer, and so the promise of its region, lasts until the peer has read the mark behind it.
        let result = unsafe { conduit.send(socket, bytes) };
        let keeper = if conduit.is_empty() { spare } else { &mut self.conduit };
        *keeper = Some(conduit);
        result
    }
}

/// Frames wait as bytes. The bytes of a `put` stay where they are and leave a part at a time, so that frames
/// can pass between the parts.
#[derive(Default)]
pub struct Outbox {
    pub frames: Vec<u8>,
    written: usize,
    insert: Option<Insert>,
    puts: VecDeque<(Transfer, Handling)>,
}

impl Outbox {
    pub fn is_empty(&self) -> bool {
        self.frames.is_empty() && self.insert.is_none() && self.puts.is_empty()
    }

    /// The bytes that wait, but for those of a `put`.
    pub fn held(&self) -> usize {
        self.frames.len() - self.written
    }

    #[inline]
    pub fn push(&mut self, head: u64, body: Body<'_>) {
        self.frames.extend_from_slice(&frame::fragment_header(head, body.len()));
        body.append_to(&mut self.frames);
    }

    pub fn push_put(&mut self, transfer: Transfer, handling: Handling) {
        self.puts.push_back((transfer, handling));
    }

    /// Like `push`, but copies only what the socket does not take at once.
    pub fn push_through(&mut self, socket: &TcpStream, head: u64, body: &[u8]) {
        self.frames.extend_from_slice(&frame::fragment_header(head, body.len()));
        let waiting = &self.frames[self.written..];
        // An error comes again from the next flush, at the latest as a broken pipe.
        let count = if self.insert.is_none() { memory::send(socket, waiting, body).unwrap_or(0) } else { 0 };
        let of_frames = count.min(waiting.len());
        self.written += of_frames;
        self.frames.extend_from_slice(&body[count - of_frames..]);
    }

    /// Writes until nothing is left or the socket is full, adding the tokens of finished transfers to `done`.
    /// Returns whether it wrote anything.
    pub fn flush(
        &mut self,
        socket: &TcpStream,
        conduit: &mut Option<Box<Conduit>>,
        done: &mut Vec<u64>,
    ) -> io::Result<bool> {
        let mut wrote = false;
        loop {
            if self.insert.is_none() {
                self.start_put(done);
            }
            let frames =
                &self.frames[self.written..self.insert.as_ref().map_or(self.frames.len(), |it| it.at)];
            // A conduit takes its bytes a pipeful at a time, so only a refusal says that the socket is full.
            let (result, least) = match &mut self.insert {
                Some(insert) if insert.is_lent && frames.is_empty() => (insert.lend(socket, conduit), 1),
                Some(Insert { is_lent: false, bytes, .. }) => {
                    (memory::send(socket, frames, memory::source(bytes)), frames.len() + bytes.len())
                }
                _ if !frames.is_empty() => (memory::send(socket, frames, &[]), frames.len()),
                _ => {
                    self.frames.clear();
                    self.written = 0;
                    return Ok(wrote);
                }
            };
            let count = match result {
                Err(error) if error.kind() == ErrorKind::WouldBlock => 0,
                result => result?,
            };
            wrote |= count > 0;
            let of_frames = count.min(frames.len());
            self.written += of_frames;
            if let Some(insert) = &mut self.insert {
                let of_insert = count - of_frames;
                insert.bytes = insert.bytes.part(of_insert, insert.bytes.len() - of_insert);
            }
            if count < least {
                self.compact();
                return Ok(wrote);
            }
            done.extend(
                self.insert.take_if(|insert| insert.bytes.is_empty()).and_then(|insert| insert.completes),
            );
        }
    }

    fn start_put(&mut self, done: &mut Vec<u64>) {
        while let Some((transfer, handling)) = self.puts.front_mut() {
            let Transfer { local, remote, offset, token } = *transfer;
            let len = local.len().min(PUT_LIMIT);
            let (last, marked) = (len == local.len(), *handling != Handling::Plain);
            let completes = (last && !marked).then_some(token);
            if len > 0 {
                Frame::Put(Put { key: remote.0[0], offset: offset as u64, len }).append_to(&mut self.frames);
                let (at, is_lent) = (self.frames.len(), *handling == Handling::Lent);
                self.insert =
                    Some(Insert { at, bytes: local.part(0, len), completes, is_lent, conduit: None });
            } else {
                done.extend(completes);
            }
            if last {
                self.puts.pop_front();
            } else {
                (transfer.local, transfer.offset) = (local.part(len, local.len() - len), offset + len);
            }
            if last && marked {
                Frame::Mark.append_to(&mut self.frames);
            }
            if len > 0 {
                return;
            }
        }
    }

    /// Drops the written bytes once they are the greater part.
    fn compact(&mut self) {
        if self.written > self.held() {
            let gone = std::mem::take(&mut self.written);
            self.frames.drain(..gone);
            self.insert.iter_mut().for_each(|insert| insert.at -= gone);
        }
    }
}
