//! Messages over a pair of descriptors that never block: each is a length, then postcard.

use std::collections::VecDeque;
use std::fs::File;
use std::io;
use std::os::fd::{AsFd, OwnedFd};

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::nonblocking::{read_some, set_nonblocking, write_some};
use crate::protocol::{GREETING, VERSION};
use crate::watch::Watch;

/// Above the kernel's limit on the arguments and variables that a plan carries.
const MAX_MESSAGE: usize = 32 << 20;
/// The most that a login script may print ahead of the keeper.
const MAX_CHATTER: usize = 1 << 20;

pub struct Channel {
    source: File,
    sink: File,
    inbox: VecDeque<u8>,
    outbox: VecDeque<u8>,
}

impl Channel {
    pub fn new(source: impl AsFd, sink: impl AsFd) -> io::Result<Self> {
        let open = |fd: OwnedFd| set_nonblocking(&fd).map(|()| File::from(fd));
        Ok(Self {
            source: open(source.as_fd().try_clone_to_owned()?)?,
            sink: open(sink.as_fd().try_clone_to_owned()?)?,
            inbox: VecDeque::new(),
            outbox: VecDeque::new(),
        })
    }

    pub fn greet(&mut self) {
        self.outbox.extend(format!("{GREETING}{VERSION}\n").bytes());
    }

    pub fn send(&mut self, message: &impl Serialize) {
        let bytes = postcard::to_vec(message).expect("every message can be serialized");
        self.outbox.extend(&(bytes.len() as u32).to_le_bytes());
        self.outbox.extend(&bytes);
    }

    /// Writes what fits. If the other end has gone, its last words are still to be read, and `fill` tells.
    pub fn flush(&mut self) {
        if write_some(&self.sink, &mut self.outbox).is_err() {
            self.outbox.clear();
        }
    }

    pub fn is_flushed(&self) -> bool {
        self.outbox.is_empty()
    }

    /// Wakes with `token` when there is something to read, and with nothing when a flush can go on.
    pub fn watch<'a, T>(&'a self, watch: &mut Watch<'a, T>, token: T) {
        watch.readable(&self.source, token);
        if !self.is_flushed() {
            watch.writable(&self.sink);
        }
    }

    /// Reads what has come. False once the other end has gone.
    pub fn fill(&mut self) -> bool {
        let Some(bytes) = read_some(&self.source) else { return true };
        self.inbox.extend(&bytes);
        !bytes.is_empty()
    }

    /// The version in the keeper's greeting, once that has come.
    pub fn take_greeting(&mut self) -> io::Result<Option<String>> {
        let inbox = self.inbox.make_contiguous();
        let start = inbox.windows(GREETING.len()).position(|window| window == GREETING.as_bytes());
        let version = start
            .map(|start| start + GREETING.len())
            .and_then(|start| Some(start..start + inbox[start..].iter().position(|&byte| byte == b'\n')?));
        match version {
            Some(version) => {
                let text = String::from_utf8_lossy(&inbox[version.clone()]).into();
                self.inbox.drain(..=version.end);
                Ok(Some(text))
            }
            None if inbox.len() > MAX_CHATTER => Err(io::Error::other("its login prints without end")),
            None => Ok(None),
        }
    }

    pub fn take<T: DeserializeOwned>(&mut self) -> io::Result<Option<T>> {
        let garbled = || io::Error::other("something other than sendi wrote to its connection");
        let Some((length, rest)) = self.inbox.make_contiguous().split_first_chunk() else { return Ok(None) };
        let length = u32::from_le_bytes(*length) as usize;
        if length > MAX_MESSAGE {
            return Err(garbled());
        }
        let Some(bytes) = rest.get(..length) else { return Ok(None) };
        let message = postcard::from_bytes(bytes).map_err(|_| garbled())?;
        self.inbox.drain(..size_of::<u32>() + length);
        Ok(Some(message))
    }
}

#[cfg(test)]
mod tests {
    use std::os::unix::net::UnixStream;

    use proptest::prelude::*;

    use super::*;

    fn channel() -> Channel {
        let (near, far) = UnixStream::pair().unwrap();
        Channel::new(near, far).unwrap()
    }

    proptest! {
        #![proptest_config(ProptestConfig::with_cases(64))]
        #[test]
        fn messages_survive_chatter_and_any_split(chatter: Vec<u8>, sent: Vec<String>, piece in 1..200usize) {
            let (mut keeper, mut front) = (channel(), channel());
            keeper.outbox.extend(chatter);
            keeper.greet();
            sent.iter().for_each(|message| keeper.send(message));
            let (mut version, mut received) = (None, Vec::<String>::new());
            for piece in keeper.outbox.make_contiguous().chunks(piece) {
                front.inbox.extend(piece);
                version = version.or_else(|| front.take_greeting().unwrap());
                while version.is_some() && let Some(message) = front.take().unwrap() {
                    received.push(message);
                }
            }
            prop_assert_eq!((version.as_deref(), received), (Some(VERSION), sent));
        }
    }

    #[test]
    fn a_huge_length_is_refused_before_its_bytes_come() {
        let mut front = channel();
        front.inbox.extend(b"Last login");
        assert!(front.take::<String>().is_err());
    }
}
