//! Starting and ending a rank.

use std::ops::Deref;

use sendi_btl::Component;
use sendi_runtime::ThreadLevel;

use crate::raw::{self, Comm};
use crate::{Communicator, Result};

/// The exit status of a Rust program that panics.
pub(crate) const PANIC_STATUS: i32 = 101;

/// This process's membership of the job, and through `Deref` the [`Communicator`] of all its ranks.
///
/// Every rank must end with [`finalize`](Self::finalize). Dropping does not finalize: a rank that leaves early
/// with an error would wait there for ranks that are waiting for its messages. It exits instead, which ends
/// the job. A panic that unwinds past the `World` ends the job at once.
#[derive(Debug)]
#[must_use = "a rank must end with `finalize`"]
pub struct World(Communicator);

/// Joins the job. A process can do so once. Under a launcher, a failure to start ends the job with one message.
///
/// ```
/// let world = sendi::init()?;
/// println!("rank {} of {}", world.rank(), world.size());
/// world.finalize()?;
/// # Ok::<(), sendi::Error>(())
/// ```
pub fn init() -> Result<World> {
    init_with(&[])
}

/// As [`init`], with transports of the program's own beside the built-in ones.
pub fn init_with(transports: &[Component]) -> Result<World> {
    sendi_runtime::init(&[&raw::built_in(), transports].concat(), ThreadLevel::Multiple)?;
    Ok(World(Comm::world()?.into()))
}

/// Ends every rank of the job. The launcher prints `message` and exits with `status`.
pub fn abort(status: i32, message: &str) -> ! {
    sendi_runtime::abort(status, message)
}

impl World {
    /// Waits for every rank to get here, and leaves the job. Any later call gives an error.
    #[track_caller]
    pub fn finalize(self) -> Result<()> {
        Ok(sendi_runtime::finalize()?)
    }
}

impl Deref for World {
    type Target = Communicator;

    #[inline]
    fn deref(&self) -> &Communicator {
        &self.0
    }
}

impl Drop for World {
    fn drop(&mut self) {
        // The process may outlive this thread, so its exit cannot be relied on to tell the other ranks.
        if std::thread::panicking() {
            abort(PANIC_STATUS, "panicked");
        }
    }
}
