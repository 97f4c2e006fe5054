//! Moves bytes between sockets and the program's own memory, with no copy between.

use std::io::{self, IoSlice};
use std::mem::MaybeUninit;
use std::net::TcpStream;
use std::slice;

use rustc_hash::FxHashMap;
use sendi_btl::{Rank, Region};
use socket2::{MaybeUninitSlice, SockRef};

use crate::frame::Put;

/// The bytes of a transfer that has not been reported done.
pub fn source(region: &Region) -> &[u8] {
    // SAFETY: `Region::new` promises that the bytes live until the transfer is reported done, and the
    // outbox gives the region up before it reports that. Only the kernel reads them.
    unsafe { slice::from_raw_parts(region.start(), region.len()) }
}

/// Writes as much of `first` and then `second` as the socket takes, without raising SIGPIPE.
pub fn send(socket: &TcpStream, first: &[u8], second: &[u8]) -> io::Result<usize> {
    let socket = SockRef::from(socket);
    if second.is_empty() {
        socket.send_with_flags(first, libc::MSG_NOSIGNAL)
    } else {
        socket.send_vectored_with_flags(&[IoSlice::new(first), IoSlice::new(second)], libc::MSG_NOSIGNAL)
    }
}

/// The regions that peers may write, by key. No key is used twice.
#[derive(Default)]
pub struct Exposed {
    regions: FxHashMap<u64, (Rank, Region)>,
    issued: u64,
}

impl Exposed {
    pub fn insert(&mut self, peer: Rank, region: Region) -> u64 {
        self.issued += 1;
        self.regions.insert(self.issued, (peer, region));
        self.issued
    }

    pub fn remove(&mut self, key: u64) {
        self.regions.remove(&key);
    }

    /// The bytes that `put` names, if all of them are exposed to `peer`.
    pub fn target(&mut self, peer: Rank, put: Put) -> Option<Target<'_>> {
        let (_, region) = self.regions.get(&put.key).filter(|(owner, _)| *owner == peer)?;
        let offset = usize::try_from(put.offset).ok()?;
        let part = (put.len <= region.len().checked_sub(offset)?).then(|| region.part(offset, put.len))?;
        // SAFETY: `Region::new` promises that the bytes live and are left alone until the key is concealed,
        // which the borrow of `self` rules out, as it does a second target.
        Some(Target(unsafe { slice::from_raw_parts_mut(part.start().cast(), part.len()) }))
    }
}

/// Exposed bytes, which may never have been written.
pub struct Target<'a>(&'a mut [MaybeUninit<u8>]);

impl Target<'_> {
    /// Copies as much of `bytes` as fits, and returns how much that is.
    pub fn fill_from(self, bytes: &[u8]) -> usize {
        let len = bytes.len().min(self.0.len());
        self.0[..len].write_copy_of_slice(&bytes[..len]);
        len
    }

    /// Reads into the target, and what follows it into `overflow`. Returns the count of both.
    pub fn receive(self, socket: &TcpStream, overflow: &mut [u8]) -> io::Result<usize> {
        // SAFETY: the two types have one layout, and the kernel stores only initialised bytes.
        let overflow = unsafe { slice::from_raw_parts_mut(overflow.as_mut_ptr().cast(), overflow.len()) };
        let mut parts = [MaybeUninitSlice::new(self.0), MaybeUninitSlice::new(overflow)];
        Ok(SockRef::from(socket).recv_vectored(&mut parts)?.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_put_reaches_only_what_is_exposed_to_its_sender() {
        let (mut bytes, mut exposed) = ([0; 10], Exposed::default());
        // SAFETY: the bytes are not touched until the key is removed.
        let key = exposed.insert(3, unsafe { Region::new(bytes.as_mut_ptr(), 10) });
        for (peer, key, offset, len) in
            [(4, key, 0, 1), (3, key + 1, 0, 1), (3, key, 0, 11), (3, key, 10, 1), (3, key, u64::MAX, 2)]
        {
            assert!(exposed.target(peer, Put { key, offset, len }).is_none());
        }
        let put = Put { key, offset: 8, len: 2 };
        assert_eq!(exposed.target(3, put).unwrap().fill_from(&[1, 2, 3]), 2);
        exposed.remove(key);
        assert!(exposed.target(3, put).is_none());
        assert_eq!(bytes, [0, 0, 0, 0, 0, 0, 0, 0, 1, 2]);
    }
}
