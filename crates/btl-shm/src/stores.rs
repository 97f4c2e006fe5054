//! Learning whether long bodies should go through the caches or past them.
//!
//! Between cores that share no cache, a line of the ring has to be taken from the reader before it is written and
//! fetched back afterwards, and a way through memory is over twice as fast. Between others it is slower. Ranks move,
//! and a virtual machine hides where its cores are, so both ways are timed now and then.

use std::time::{Duration, Instant};

use sendi_btl::Body;

/// A shorter body gains too little to pay for waiting until its stores have left.
pub const SHORTEST: usize = 4 << 10;
/// Bodies from one timing to the next.
const PERIOD: u32 = 32;
/// The way through memory must be so much faster for the writer, as it may be slower for the reader.
const MARGIN: f32 = 1.8;
/// The reader of a body waits this long for its first line from memory, which counts with a short one.
const MEMORY_LATENCY: Duration = Duration::from_nanos(100);
/// The time of a way that is not in use shrinks by this in each period, until it is tried again.
const DOUBT: f32 = 0.9;

/// Times are in nanoseconds for each byte.
#[derive(Default)]
pub struct Stores {
    bodies: u32,
    /// The last two, since any one may include an interrupt or a page fault.
    cached: [f32; 2],
    uncached: f32,
    /// Where a body is packed on its way past the cache.
    bounce: Vec<u8>,
}

impl Stores {
    fn bypasses_cache(&self) -> bool {
        self.cached[0].min(self.cached[1]) > MARGIN * self.uncached
    }

    /// Fills `room` in the ring.
    pub fn write(&mut self, body: Body, room: &mut [u8]) {
        let (phase, len) = (self.bodies % PERIOD, room.len() as f32);
        let bypasses = phase != 0 && self.bypasses_cache();
        let start = (phase == 0 || phase == 1 && bypasses).then(Instant::now);
        match body {
            _ if !bypasses => body.write_to(room),
            Body::Bytes(bytes) => sendi_copy::uncached(bytes, room),
            Body::Packed { len, write } => {
                self.bounce.resize(len.max(self.bounce.len()), 0);
                write(&mut self.bounce[..len]);
                sendi_copy::uncached(&self.bounce[..len], room);
            }
        }
        self.bodies = self.bodies.wrapping_add(1);
        if let Some(start) = start {
            let time = start.elapsed() + if bypasses { MEMORY_LATENCY } else { Duration::ZERO };
            self.note(bypasses, time.as_nanos() as f32 / len);
        }
    }

    fn note(&mut self, bypassed: bool, time: f32) {
        if bypassed {
            self.uncached = time;
        } else {
            (self.cached, self.uncached) = ([time, self.cached[0]], self.uncached * DOUBT);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// How many of the next periods bypass the cache, if the two ways take these times.
    fn bypassing(stores: &mut Stores, periods: usize, cached: f32, uncached: f32) -> usize {
        let period = |_: &usize| {
            stores.note(false, cached);
            if stores.bypasses_cache() {
                stores.note(true, uncached);
            }
            stores.bypasses_cache()
        };
        (0..periods).filter(period).count()
    }

    #[test]
    fn the_choice_follows_the_cores_and_outlasts_noise() {
        let mut stores = Stores::default();
        assert_eq!(bypassing(&mut stores, 100, 35.0, 35.0), 0);
        assert_eq!(bypassing(&mut stores, 1, 5000.0, 35.0), 0, "one slow timing is no sign");
        assert_eq!(bypassing(&mut stores, 100, 165.0, 60.0), 100);
        assert_eq!(bypassing(&mut stores, 1, 165.0, 5000.0), 0);
        assert!(bypassing(&mut stores, 100, 165.0, 60.0) > 50, "it is tried again");
        assert_eq!(bypassing(&mut stores, 100, 35.0, 35.0), 0);
    }

    #[test]
    fn either_kind_of_body_gets_past_the_cache_whole() {
        let mut stores = Stores { bodies: 2, cached: [1.0; 2], ..Stores::default() };
        for len in [9001, SHORTEST] {
            let (bytes, mut room) = (Vec::from_iter((0..len).map(|place| (place % 251) as u8)), vec![0; len]);
            stores.write(Body::Bytes(&bytes), &mut room);
            assert!(room == bytes);
            room.fill(0);
            stores.write(Body::Packed { len, write: &mut |room| room.copy_from_slice(&bytes) }, &mut room);
            assert!(room == bytes && stores.bounce.starts_with(&bytes));
        }
    }
}
