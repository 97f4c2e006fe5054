//! What a connection has accepted and its socket has not taken yet.

use std::collections::VecDeque;
use std::io::{self, ErrorKind};
use std::net::TcpStream;

use sendi_btl::{Body, Region, Transfer};

use crate::frame::{self, Frame, PUT_LIMIT, Put};
use crate::memory;

/// Bytes of a `put` that belong at `at` among the frames.
struct Insert {
    at: usize,
    bytes: Region,
    /// The token to report once they are written, if they end a transfer that needs no receipt.
    completes: Option<u64>,
}

/// Frames wait as bytes. The bytes of a `put` stay where they are and leave a part at a time, so that frames
/// can pass between the parts.
#[derive(Default)]
pub struct Outbox {
    pub frames: Vec<u8>,
    written: usize,
    insert: Option<Insert>,
    /// Each with whether a mark follows it.
    puts: VecDeque<(Transfer, bool)>,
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

    pub fn push_put(&mut self, transfer: Transfer, marked: bool) {
        self.puts.push_back((transfer, marked));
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
    pub fn flush(&mut self, socket: &TcpStream, done: &mut Vec<u64>) -> io::Result<bool> {
        let mut wrote = false;
        loop {
            if self.insert.is_none() {
                self.start_put(done);
            }
            let (frames, inserted) = match &self.insert {
                Some(insert) => (&self.frames[self.written..insert.at], memory::source(&insert.bytes)),
                None => (&self.frames[self.written..], &[][..]),
            };
            let offered = frames.len() + inserted.len();
            if offered == 0 {
                self.frames.clear();
                self.written = 0;
                return Ok(wrote);
            }
            let count = match memory::send(socket, frames, inserted) {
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
            if count < offered {
                self.compact();
                return Ok(wrote);
            }
            done.extend(self.insert.take().and_then(|insert| insert.completes));
        }
    }

    fn start_put(&mut self, done: &mut Vec<u64>) {
        while let Some((transfer, marked)) = self.puts.front_mut() {
            let Transfer { local, remote, offset, token } = *transfer;
            let len = local.len().min(PUT_LIMIT);
            let (last, marked) = (len == local.len(), *marked);
            let completes = (last && !marked).then_some(token);
            if len > 0 {
                Frame::Put(Put { key: remote.0[0], offset: offset as u64, len }).append_to(&mut self.frames);
                self.insert = Some(Insert { at: self.frames.len(), bytes: local.part(0, len), completes });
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
