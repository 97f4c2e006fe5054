//! A small safe layer over libibverbs.
//!
//! Each object keeps alive those it was made from. The adapter reaches memory only through a registration,
//! which ends before the memory does.

mod adapter;
mod completions;
mod memory;
mod pair;
mod receive;

use std::ffi::c_int;
use std::io;
use std::os::fd::BorrowedFd;
use std::ptr::NonNull;

use nix::fcntl::{FcntlArg, OFlag, fcntl};
use sendi_btl::Error;

pub use adapter::Adapter;
pub(crate) use adapter::{Event, survey};
pub use completions::Arrival;
pub(crate) use completions::{CompletionQueue, Outcome};
pub use memory::BUFFER_LEN;
pub(crate) use memory::{Buffers, Registration, Span, Use};
pub use pair::QueuePair;
pub(crate) use pair::{AddressHandle, Kind, Operation, Payload, Request};
pub use receive::{Inbox, ReceiveQueue, SharedQueue};

type Destroy<T> = unsafe extern "C" fn(*mut T) -> c_int;

/// An object of the library, destroyed on drop.
struct Owned<T> {
    raw: NonNull<T>,
    destroy: Destroy<T>,
}

// SAFETY: libibverbs is thread-safe, and ties no object to the thread that made it.
unsafe impl<T> Send for Owned<T> {}
// SAFETY: as above.
unsafe impl<T> Sync for Owned<T> {}

impl<T> Owned<T> {
    /// Takes the result of a call that made an object in order to `action`, or set `errno`.
    ///
    /// # Safety
    /// `raw` must be null, or a new object that `destroy` frees.
    unsafe fn new(raw: *mut T, destroy: Destroy<T>, action: &str) -> Result<Self, Error> {
        let raw = NonNull::new(raw).ok_or_else(|| failure(action, io::Error::last_os_error()))?;
        Ok(Self { raw, destroy })
    }

    #[inline]
    fn as_ptr(&self) -> *mut T {
        self.raw.as_ptr()
    }
}

impl<T> Drop for Owned<T> {
    fn drop(&mut self) {
        // SAFETY: promised to `new`, and whatever depends on the object has been dropped.
        unsafe { (self.destroy)(self.as_ptr()) };
    }
}

/// Checks a call that returns 0 or an error number.
#[inline]
fn check(code: c_int, action: &str) -> Result<(), Error> {
    (code == 0).ok_or_else(|| failure(action, io::Error::from_raw_os_error(code.abs())))
}

#[cold]
fn failure(action: &str, cause: io::Error) -> Error {
    match crate::memlock::limit() {
        Some(limit) if cause.kind() == io::ErrorKind::OutOfMemory => Error::Failed(format!(
            "cannot {action} within the locked-memory limit of {} KiB: raise it with `ulimit -l`",
            limit / 1024
        )),
        _ => Error::os(action, cause),
    }
}

fn set_nonblocking(descriptor: BorrowedFd<'_>) -> Result<(), Error> {
    let result = fcntl(descriptor, FcntlArg::F_SETFL(OFlag::O_NONBLOCK));
    result.map(drop).map_err(|cause| Error::os("configure an RDMA event descriptor", cause))
}

#[cfg(test)]
pub(crate) fn megabits_of(rate: u8) -> c_int {
    // SAFETY: a pure function of its argument.
    unsafe { ibverbs_sys::ibv_rate_to_mbps(rate.into()) }
}
