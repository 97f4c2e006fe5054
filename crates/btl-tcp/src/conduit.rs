//! Lending the pages of a long transfer to a socket, by way of a pipe, so that the kernel neither clears nor fills
//! pages of its own. They must stay as they are until the peer has read them.

use std::io::{self, IoSlice, PipeReader, PipeWriter};
use std::net::TcpStream;

use nix::fcntl::{FcntlArg, SpliceFFlags, fcntl, splice, vmsplice};
use nix::sys::signal::{SigSet, SigmaskHow, Signal};

use crate::memory;

/// For a shorter transfer, pinning the pages and waiting for the receipt cost more than the copy.
pub const SHORTEST: usize = 512 << 10;
/// The first so many bytes of a run of transfers are copied. They are likely to be in the sender's cache, from where
/// a peer on the same host would fetch them more slowly.
pub const COPIED_FIRST: usize = 2 << 20;
/// With the default size, a pipe needs so many calls that a third of the gain is lost.
const CAPACITY: i32 = 256 << 10;

pub struct Conduit {
    reader: PipeReader,
    writer: PipeWriter,
    /// The bytes in the pipe.
    held: usize,
}

impl Conduit {
    pub fn open() -> io::Result<Self> {
        let (reader, writer) = io::pipe()?;
        fcntl(&writer, FcntlArg::F_SETPIPE_SZ(CAPACITY))?;
        Ok(Self { reader, writer, held: 0 })
    }

    pub fn is_empty(&self) -> bool {
        self.held == 0
    }

    /// Passes on as much of `bytes` as the socket takes. Unless it is empty, they start with those that it holds.
    ///
    /// # Safety
    /// The bytes do not change until the peer has read them.
    pub unsafe fn send(&mut self, socket: &TcpStream, bytes: &[u8]) -> io::Result<usize> {
        const FLAGS: SpliceFFlags = SpliceFFlags::SPLICE_F_NONBLOCK;
        if self.is_empty() {
            // SAFETY: the caller's promise.
            match unsafe { vmsplice(&self.writer, &[IoSlice::new(bytes)], FLAGS) } {
                Ok(held) => self.held = held,
                // Some containers forbid the call, and some memory cannot be pinned.
                Err(_) => return memory::send(socket, bytes, &[]),
            }
        }
        let sent = without_sigpipe(|| splice(&self.reader, None, socket, None, self.held, FLAGS))?;
        self.held -= sent;
        Ok(sent)
    }
}

/// `splice` has no flag against the signal, and may raise it even if it has moved some bytes.
fn without_sigpipe<T>(call: impl FnOnce() -> nix::Result<T>) -> nix::Result<T> {
    let sigpipe = SigSet::from(Signal::SIGPIPE);
    let before = sigpipe.thread_swap_mask(SigmaskHow::SIG_BLOCK)?;
    let result = call();
    if !before.contains(Signal::SIGPIPE) {
        let at_once = libc::timespec { tv_sec: 0, tv_nsec: 0 };
        // SAFETY: both pointers are valid, and the details may be null.
        unsafe { libc::sigtimedwait(sigpipe.as_ref(), std::ptr::null_mut(), &at_once) };
        before.thread_set_mask()?;
    }
    result
}

#[cfg(test)]
mod tests {
    use std::io::{ErrorKind, Read};
    use std::net::{Shutdown, TcpListener};

    use nix::sys::signal::{SigHandler, signal};

    use super::*;

    fn connection() -> (TcpStream, TcpStream) {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let near = TcpStream::connect(listener.local_addr().unwrap()).unwrap();
        near.set_nonblocking(true).unwrap();
        (near, listener.accept().unwrap().0)
    }

    #[test]
    fn bytes_come_whole_through_a_socket_that_keeps_filling() {
        let ((near, mut far), mut conduit) = (connection(), Conduit::open().unwrap());
        let bytes: Vec<u8> = (0..20_000_003).map(|place| (place % 251) as u8).collect();
        let (mut sent, mut received, mut refusals) = (3, vec![], 0);
        while sent < bytes.len() {
            // SAFETY: the bytes never change.
            match unsafe { conduit.send(&near, &bytes[sent..]) } {
                Ok(count) => sent += count,
                Err(error) => {
                    assert_eq!(error.kind(), ErrorKind::WouldBlock);
                    let unread = (sent - 3 - received.len()) as u64;
                    (&mut far).take(unread).read_to_end(&mut received).unwrap();
                    refusals += 1;
                }
            }
        }
        drop(near);
        far.read_to_end(&mut received).unwrap();
        assert!(received == bytes[3..] && refusals > 0 && conduit.is_empty());
    }

    #[test]
    fn a_broken_connection_is_an_error_and_no_signal() {
        let ((near, _far), mut conduit) = (connection(), Conduit::open().unwrap());
        near.shutdown(Shutdown::Write).unwrap();
        // SAFETY: the default action, as a C program has it, runs no handler. The bytes never change.
        let result = unsafe {
            signal(Signal::SIGPIPE, SigHandler::SigDfl).unwrap();
            conduit.send(&near, &[7; 100])
        };
        assert_eq!(result.unwrap_err().kind(), ErrorKind::BrokenPipe);
    }
}
