//! Registrations of the program's memory, for zero-copy transfers.

use std::collections::VecDeque;
use std::sync::Arc;

use sendi_btl::{Region, heap};
use slab::Slab;

use crate::sys::{Adapter, Registration, Use};

const CACHED: usize = 64;
/// A registration pins whole pages, so at most two more than its length, each of up to 64 KiB.
const ROUNDING: usize = 2 << 16;

struct Pin {
    registration: Registration,
    rail: usize,
    usage: Use,
    /// Keys, transfers and the cache.
    holders: u32,
}

/// Only the shared heap is cached: any other address may be unmapped and reused behind our back.
pub struct Pins {
    pins: Slab<Pin>,
    /// The least recently used comes first.
    cache: VecDeque<usize>,
    /// What may still be pinned without starving connections that are yet to come.
    headroom: usize,
    pub registrations: u64,
}

impl Pins {
    pub fn new(headroom: usize) -> Self {
        Self { pins: Slab::new(), cache: VecDeque::new(), headroom, registrations: 0 }
    }

    /// `None` if the region cannot be pinned, in which case its bytes travel in fragments.
    pub fn acquire(
        &mut self,
        rail: usize,
        adapter: &Arc<Adapter>,
        region: Region,
        usage: Use,
    ) -> Option<usize> {
        if region.is_empty() {
            return None;
        }
        let cacheable = heap::locate(region).is_some();
        let fits = |pin: &Pin| pin.rail == rail && pin.usage == usage && pin.registration.covers(region);
        if cacheable && let Some(place) = self.cache.iter().rposition(|&id| fits(&self.pins[id])) {
            let id = self.cache.remove(place)?;
            self.cache.push_back(id);
            self.pins[id].holders += 1;
            return Some(id);
        }

        let cost = region.len() + ROUNDING;
        while (cost > self.headroom || cacheable && self.cache.len() == CACHED)
            && let Some(oldest) = self.cache.pop_front()
        {
            self.release(oldest);
        }
        let headroom = self.headroom.checked_sub(cost)?;
        let registration = Registration::new(adapter, region, usage).ok()?;
        self.headroom = headroom;
        self.registrations += 1;
        let id = self.pins.insert(Pin { registration, rail, usage, holders: 1 + u32::from(cacheable) });
        self.cache.extend(cacheable.then_some(id));
        Some(id)
    }

    pub fn get(&self, id: usize) -> &Registration {
        &self.pins[id].registration
    }

    pub fn release(&mut self, id: usize) {
        self.pins[id].holders -= 1;
        if self.pins[id].holders == 0 {
            self.headroom += self.pins.remove(id).registration.len() + ROUNDING;
        }
    }
}
