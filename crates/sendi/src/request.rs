//! What all requests can do, whether scoped, owned or persistent.

use std::time::{Duration, Instant};

use sendi_runtime::{self as runtime, Call, Pml};

use crate::{Result, raw};

/// The part of a request that runs under the engine's lock, which only this crate can supply.
pub trait InFlight {
    fn is_complete(&self, pml: &Pml) -> bool;
}

/// `None` leaves nothing to wait for.
impl InFlight for Option<runtime::Request> {
    #[inline]
    fn is_complete(&self, pml: &Pml) -> bool {
        self.is_none_or(|request| pml.is_complete(request))
    }
}

impl<R: InFlight + ?Sized> InFlight for &R {
    #[inline]
    fn is_complete(&self, pml: &Pml) -> bool {
        R::is_complete(self, pml)
    }
}

/// A send or a receive that has started. Once it is complete, its `wait` gives the result at once.
pub trait Request: InFlight {
    /// Whether it is complete, after one round of progress.
    fn test(&self) -> Result<bool> {
        raw::test(|pml| self.is_complete(pml))
    }

    /// Whether it completes within `timeout`. If not, it carries on.
    #[track_caller]
    fn wait_timeout(&self, timeout: Duration) -> Result<bool> {
        let Some(deadline) = Instant::now().checked_add(timeout) else {
            return wait_all(&[self]).map(|()| true);
        };
        let complete = |pml: &mut Pml| self.is_complete(pml).then_some(());
        Ok(runtime::wait_until_deadline(Call::here("wait_timeout"), deadline, complete)?.is_some())
    }
}

impl<R: InFlight + ?Sized> Request for R {}

/// Waits until every one of `requests` is complete. To mix kinds, pass them as `&dyn Request`.
#[track_caller]
pub fn wait_all(requests: &[impl Request]) -> Result<()> {
    raw::wait_all(Call::here("wait_all"), requests, |pml, request| request.is_complete(pml))
}

/// Waits until one of `requests` is complete and gives its index, or `None` if there are none.
///
/// ```
/// # let world = sendi::init()?;
/// let mut receives = vec![world.irecv::<u8>(sendi::Any, 1)?, world.irecv(sendi::Any, 2)?];
/// world.send(b"two", world.rank(), 2)?;
/// let first = sendi::wait_any(&receives)?.unwrap();
/// assert_eq!(receives.swap_remove(first).wait()?.0, b"two");
/// # drop(receives);
/// # world.finalize()?; Ok::<(), sendi::Error>(())
/// ```
#[track_caller]
pub fn wait_any(requests: &[impl Request]) -> Result<Option<usize>> {
    if requests.is_empty() {
        return Ok(None);
    }
    let complete = |pml: &mut Pml| requests.iter().position(|request| request.is_complete(pml));
    Ok(Some(runtime::wait_until(Call::here("wait_any"), complete)?))
}
