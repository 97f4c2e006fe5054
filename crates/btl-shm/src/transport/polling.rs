//! One poll: knocks, errands, and the channels on the roster.

use std::sync::atomic::Ordering::Relaxed;

use sendi_btl::{Flow, Sink};

use super::Shm;
use crate::duplex::Next;
use crate::record::Stamp;

impl Shm {
    #[inline(always)]
    pub(super) fn poll_all(&mut self, sink: &mut dyn Sink) -> bool {
        if self.home.front.doorbell().has_knocks() {
            self.answer_knocks(sink);
        }
        self.roster.count_poll(&mut self.channels);
        let moved = !self.errands.is_empty() && self.run_errands(sink);
        if let Some((channel, steps)) = self.rhythm.take_pause() {
            let ring = &self.channels[channel].duplex.reader;
            let _ = (0..steps).find_map(|_| ring.peek());
        }
        moved
            | match self.roster.polled[..] {
                [only] => self.poll_channel(only, sink).is_some(),
                _ => self.poll_several(sink),
            }
    }

    #[inline(never)]
    fn poll_several(&mut self, sink: &mut dyn Sink) -> bool {
        self.roster.dismiss_guests(&mut self.channels);
        // Their lines then come from other cores together, and not each after the last one's delivery.
        if std::mem::take(&mut self.was_idle) {
            self.roster.polled.iter().for_each(|&channel| self.channels[channel].duplex.foresee_next());
        }
        let (mut place, mut moved) = (self.roster.turn, false);
        for _ in 0..self.roster.polled.len() {
            let flow = self.poll_channel(self.roster.polled[place], sink);
            place = if place + 1 == self.roster.polled.len() { 0 } else { place + 1 };
            if flow == Some(Flow::Enough) {
                self.roster.turn = place;
                return true;
            }
            moved |= flow.is_some();
        }
        self.was_idle = !moved;
        moved
    }

    /// Hands over what has come on one channel, if anything has.
    #[inline(always)]
    fn poll_channel(&mut self, number: usize, sink: &mut dyn Sink) -> Option<Flow> {
        let (channel, mut flow) = (&mut self.channels[number], None);
        channel.duplex.foresee_answers();
        // A peer gets no box back until we send, so this ends.
        while flow != Some(Flow::Enough) {
            match channel.duplex.peek() {
                Some(Next::InMailbox(len)) => flow = Some(channel.deliver_letter(len, sink)),
                Some(Next::InRing(first)) => return self.deliver_records(number, first, sink).or(flow),
                None => break,
            }
        }
        flow
    }

    #[inline(never)]
    fn deliver_records(&mut self, number: usize, first: Stamp, sink: &mut dyn Sink) -> Option<Flow> {
        let (channel, has_rivals) = (&mut self.channels[number], self.roster.polled.len() > 1);
        let flow = channel.deliver_records(first, has_rivals, sink);
        if !channel.helping.is_empty() || channel.fault.is_some() {
            self.add_errand(number);
        }
        flow
    }

    #[inline(never)]
    fn answer_knocks(&mut self, sink: &mut dyn Sink) {
        let front = &self.home.front;
        let knocks =
            front.doorbell().take_knocks(self.local_ranks.len(), |number| &front.visitor(number).knocked);
        for number in knocks.collect::<Vec<_>>() {
            let known = self.channel_of.get(&self.local_ranks[number]).copied();
            // Relaxed: written before the knock.
            let words = self.home.front.visitor(number).address.each_ref().map(|word| word.load(Relaxed));
            match known.map_or_else(|| self.add_channel(number, bytemuck::cast(words)), Ok) {
                Ok(channel) => self.roster.warm(&mut self.channels, channel),
                Err(error) => sink.fault(error),
            }
        }
    }

    #[inline(never)]
    fn run_errands(&mut self, sink: &mut dyn Sink) -> bool {
        let mut moved = false;
        self.errands.retain(|&channel| {
            let channel = &mut self.channels[channel];
            // Our own bytes first: they are wanted in this core's cache.
            moved |= channel.fetch(sink) || channel.help(&self.exposed);
            if let Some(fault) = channel.fault.take() {
                sink.fault(fault);
            }
            channel.has_errands()
        });
        moved
    }
}
