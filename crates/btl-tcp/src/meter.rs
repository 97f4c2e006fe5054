//! Measures a rail by the transfers that it carries, since the speed that an interface states says nothing
//! of the path behind it.

use std::collections::VecDeque;
use std::time::Instant;

/// The seconds after which a sample counts half.
const HALF_LIFE: f64 = 0.02;
/// An unmeasured rail claims this fraction of its stated speed, so that a wrong claim costs little.
const DOUBT: u32 = 64;

struct Timed {
    since: Instant,
    len: usize,
    token: u64,
}

pub struct Meter {
    /// The transfers whose marks are not answered yet, oldest first.
    timed: VecDeque<Timed>,
    last_receipt: Option<Instant>,
    /// Decaying sums over the time in which the rail had a transfer to carry.
    bytes: f64,
    seconds: f64,
    /// Megabytes a second.
    bandwidth: u32,
}

impl Meter {
    pub fn new(stated: u32) -> Self {
        let bandwidth = stated.div_ceil(DOUBT).max(1);
        Self { timed: VecDeque::new(), last_receipt: None, bytes: 0.0, seconds: 0.0, bandwidth }
    }

    pub fn bandwidth(&self) -> u32 {
        self.bandwidth
    }

    pub fn start(&mut self, token: u64, len: usize, now: Instant) {
        self.timed.push_back(Timed { since: now, len, token });
    }

    /// Takes the receipt for a transfer, which may be older than the meter. Returns whether the bandwidth changed.
    pub fn finish(&mut self, token: u64, now: Instant) -> bool {
        let Some(Timed { since, len, .. }) = self.timed.pop_front_if(|timed| timed.token == token) else {
            return false;
        };
        let last = self.last_receipt.replace(now).unwrap_or(since);
        let seconds = (now - last.max(since)).as_secs_f64();
        // A long stall is the receiver computing. It weighs no more than a short one, and is soon forgotten.
        let weight = (HALF_LIFE / seconds).min(1.0);
        let kept = 0.5_f64.powf((now - last).as_secs_f64() / HALF_LIFE);
        self.bytes = self.bytes * kept + weight * len as f64;
        self.seconds = self.seconds * kept + weight * seconds;
        let measured = ((self.bytes / self.seconds / 1e6) as u32).max(1);
        // Each change has the peer's routes computed again, so small ones are let pass.
        let has_changed = measured.abs_diff(self.bandwidth) > self.bandwidth / 8;
        if has_changed {
            self.bandwidth = measured;
        }
        has_changed
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    /// Carries `count` megabytes, all queued at once, at `micros` apiece.
    fn carry(meter: &mut Meter, now: &mut Instant, count: u64, micros: u64) {
        (0..count).for_each(|token| meter.start(token, 1_000_000, *now));
        for token in 0..count {
            *now += Duration::from_micros(micros);
            assert_eq!(meter.timed.front().map(|timed| timed.token), Some(token));
            meter.finish(token, *now);
        }
    }

    #[test]
    fn neither_queueing_nor_idleness_nor_a_stall_long_past_counts() {
        let (mut meter, mut now) = (Meter::new(12_500), Instant::now());
        carry(&mut meter, &mut now, 10, 10_000);
        assert!((88..=112).contains(&meter.bandwidth()));
        now += Duration::from_secs(100);
        carry(&mut meter, &mut now, 1, 10_000);
        assert!((88..=112).contains(&meter.bandwidth()));
        carry(&mut meter, &mut now, 1, 600_000_000);
        carry(&mut meter, &mut now, 100, 1000);
        assert!((850..=1120).contains(&meter.bandwidth()), "{}", meter.bandwidth());
        assert!(meter.timed.is_empty());
        assert!(!meter.finish(7, now), "it never timed that");
    }
}
