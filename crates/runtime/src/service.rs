//! The service thread: it makes the progress that cannot wait for the program's next call.
//!
//! It sleeps unless a transport's service descriptor is readable, the bell has rung, or a future waits. While
//! the program polls for itself, it stays away from the lock.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock};
use std::task::{Wake, Waker};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use nix::sys::signal::{SigSet, SigmaskHow};
use sendi_btl::ServiceBell;

use crate::engine::{self, Engine};
use crate::sleep::Alarm;

/// How soon deferred work is looked at.
const TICK: Duration = Duration::from_millis(1);
/// The ticks stretch to this while the work is stuck, such as behind a receiver that computes.
const LONGEST_TICK: Duration = Duration::from_millis(8);
/// Ticks that may be skipped in a row, before checking whether there still is any work.
const MOST_SKIPPED: u32 = 64;
/// Once bytes move, it keeps on for this long after the last, so as not to pause a stream at every ring's end.
const LINGER: Duration = Duration::from_micros(50);

static ALARM: OnceLock<Arc<Alarm>> = OnceLock::new();
/// Whether the program has polled since the last tick. Relaxed: a stale value costs or saves one tick.
static PROGRAM_POLLED: AtomicBool = AtomicBool::new(false);
/// Whether the next wake-up must not be skipped. Relaxed: the wake-up's system calls order it.
static SUMMONED: AtomicBool = AtomicBool::new(false);

impl Wake for Alarm {
    fn wake(self: Arc<Self>) {
        self.interrupt();
    }
}

#[inline(always)]
pub fn note_progress() {
    PROGRAM_POLLED.store(true, Relaxed);
}

pub fn wake() {
    if let Some(alarm) = ALARM.get() {
        alarm.interrupt();
    }
}

/// The program is about to stop polling, or the engine is gone.
pub fn take_over() {
    PROGRAM_POLLED.store(false, Relaxed);
    if !SUMMONED.swap(true, Relaxed) {
        wake();
    }
}

pub struct Service {
    pub alarm: Arc<Alarm>,
    pub bell: ServiceBell,
}

/// What the thread does until it next looks at the engine.
enum Duty {
    Off,
    Tick(Duration),
    /// Sleeps on the transports, on behalf of futures.
    Lookout(Option<Duration>),
}

impl Service {
    pub fn new() -> nix::Result<Self> {
        let alarm = Arc::new(Alarm::new()?);
        Ok(Self { bell: ServiceBell::new(Waker::from(alarm.clone())), alarm })
    }

    /// Starts the thread, which ends when it finds the engine gone.
    pub fn start(self, transports: Arc<Alarm>) -> std::io::Result<JoinHandle<()>> {
        ALARM.get_or_init(|| self.alarm.clone());
        // It inherits the mask, so that the program's signals go to the program's threads.
        let mask = SigSet::all().thread_swap_mask(SigmaskHow::SIG_SETMASK)?;
        let thread = std::thread::Builder::new().name("sendi-service".into()).spawn(move || {
            if std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| self.run(&transports))).is_err() {
                crate::abort(101, "its service thread panicked");
            }
        });
        mask.thread_set_mask()?;
        thread
    }

    fn run(&self, transports: &Alarm) -> Option<()> {
        let (mut duty, mut skipped) = (Duty::Off, 0);
        loop {
            let urgent = match duty {
                Duty::Off => Alarm::sleep([&self.alarm], None)[0],
                Duty::Tick(tick) => Alarm::sleep([&self.alarm], Some(tick))[0],
                Duty::Lookout(limit) => {
                    Alarm::sleep([&self.alarm, transports], limit);
                    true
                }
            } | SUMMONED.swap(false, Relaxed);
            let program_polled = PROGRAM_POLLED.swap(false, Relaxed);
            let just_rung = match duty {
                Duty::Off => true,
                Duty::Tick(tick) => tick > TICK && self.bell.is_rung(),
                Duty::Lookout(_) => false,
            };
            if !urgent && (just_rung || program_polled && skipped < MOST_SKIPPED) {
                (duty, skipped) = (Duty::Tick(TICK), skipped + 1);
                continue;
            }
            skipped = 0;
            duty = self.work(duty, program_polled)?;
            if urgent {
                crate::diagnosis::answer();
            }
        }
    }

    fn work(&self, mut duty: Duty, program_polled: bool) -> Option<Duty> {
        let mut last_moved = None;
        loop {
            let next = engine::borrow(|engine| {
                if matches!(duty, Duty::Lookout(_)) {
                    engine.relieve_lookout();
                }
                if engine.pml.service() {
                    last_moved = Some(Instant::now());
                }
                let streaming = last_moved.is_some_and(|moved| moved.elapsed() < LINGER);
                let keep_on = streaming && !PROGRAM_POLLED.load(Relaxed) && engine.pml.has_deferred_work();
                if keep_on {
                    None
                } else {
                    self.next_duty(engine, &duty, program_polled, last_moved.is_some())
                }
            })?;
            match next {
                Some(next) => return Some(next),
                None => duty = Duty::Off,
            }
        }
    }

    /// `None` if there is more to do at once.
    fn next_duty(&self, engine: &mut Engine, last: &Duty, program_polled: bool, moved: bool) -> Option<Duty> {
        engine.sleepers.futures_wait &= engine.pml.has_watchers();
        let futures_wait = engine.sleepers.futures_wait && !engine.sleepers.has_lookout();
        let deferred = engine.pml.has_deferred_work();
        // With the bell rung, ringing it again costs the program nothing, but only ticks bring us back.
        if program_polled && (futures_wait || deferred) || moved && deferred {
            return Some(Duty::Tick(TICK));
        }
        self.bell.silence();
        Some(match last {
            _ if futures_wait => {
                let limit = engine.post_lookout().ok()?;
                Duty::Lookout(limit.into_iter().chain(deferred.then_some(LONGEST_TICK)).min())
            }
            _ if !deferred => Duty::Off,
            Duty::Tick(tick) => Duty::Tick(LONGEST_TICK.min(*tick * 2)),
            _ => Duty::Tick(TICK),
        })
    }
}
