//! Waiting as a future: a brief spin on the executor's thread, then a wake-up from the service thread.

use std::task::{Context, Poll};

use sendi_pml::Request;

use crate::engine::{Engine, with_engine};
use crate::pace::Lull;
use crate::wait::Pulse;
use crate::{Error, service, task};

/// How long a future has been polled in vain. Each keeps its own, starting from the default.
#[derive(Debug, Default)]
pub struct Patience {
    lull: Lull,
    pulse: Pulse,
    standby: task::Standby,
}

/// Rounds in one poll: a few microseconds, which spares most answers a trip through the executor.
const ROUNDS_PER_POLL: u32 = 8;

impl Patience {
    /// Makes progress until `is_done`. While the future is patient, it has the executor poll it again after
    /// its other tasks. Then `register` must arrange its wake-up, and the service thread makes the progress.
    #[inline]
    pub(crate) fn poll(
        &mut self,
        context: &mut Context,
        mut is_done: impl FnMut(&mut sendi_pml::Pml) -> bool,
        register: impl FnOnce(&mut Engine, &mut Context),
    ) -> Poll<Result<(), Error>> {
        for _ in 0..ROUNDS_PER_POLL {
            let thorough = self.lull.is_long();
            let round = |engine: &mut Engine| {
                engine.spin(thorough, &mut |pml| is_done(pml).then_some(())).ok_or_else(|| engine.pulse())
            };
            let Err(pulse) = with_engine(round)? else { return Poll::Ready(Ok(())) };
            // Others' traffic does not make this future more patient, or a thousand idle ones would all spin.
            let moved = std::mem::replace(&mut self.pulse, pulse).has_only_moved(pulse);
            if task::run_ready() || moved {
                continue;
            }
            if self.lull.pass() {
                self.standby.offer(context.waker());
                with_engine(|engine| {
                    register(engine, context);
                    engine.sleepers.futures_wait = true;
                })?;
                service::take_over();
                return Poll::Pending;
            }
        }
        context.waker().wake_by_ref();
        Poll::Pending
    }
}

/// Ready once `request` is complete and can be taken. Works on any executor.
#[inline]
pub fn poll_request(
    request: Request,
    patience: &mut Patience,
    context: &mut Context,
) -> Poll<Result<(), Error>> {
    let register =
        |engine: &mut Engine, context: &mut Context| engine.pml.wake_on_completion(request, context.waker());
    patience.poll(context, |pml| pml.is_complete(request), register)
}
