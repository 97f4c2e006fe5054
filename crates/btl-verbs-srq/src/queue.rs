//! The receive queue that all connections of a port share.
//!
//! There are no credits. A sender that finds the queue empty is told so by the adapter, which tries again,
//! and the limit event has the service thread refill the queue even while the program computes.

use std::sync::Arc;

use sendi_btl::Error;
use sendi_btl::settings::Settings;
use sendi_verbs::Receiving;
use sendi_verbs::inventory::Device;
use sendi_verbs::sys::{Adapter, Arrival, Inbox, QueuePair, ReceiveQueue, SharedQueue};

const FIRST_BUFFERS: usize = 128;
const REPOST_BATCH: usize = 16;

pub struct Shared {
    queue: Arc<SharedQueue>,
    inbox: Inbox,
    capacity: usize,
    /// Small beside the queue, so that spent buffers alone never bring it to its limit.
    batch: usize,
}

impl Shared {
    fn refill(&mut self) -> Result<(), Error> {
        self.inbox.post(ReceiveQueue::Shared(&self.queue))?;
        self.queue.set_limit(self.inbox.buffers() / 4)
    }
}

impl Receiving for Shared {
    type Peer = ();

    const OWN_BUFFERS: usize = 0;

    fn shared_capacity(settings: &Settings) -> usize {
        settings.number(&crate::BUFFERS).expect("it has a default") as usize
    }

    fn open(adapter: &Arc<Adapter>, device: &Device, settings: &Settings) -> Result<Self, Error> {
        let capacity = Self::shared_capacity(settings).min(device.srq_capacity as usize);
        if capacity == 0 {
            return Err(Error::Unusable(format!(
                "{} has no shared receive queues: use verbs-rc",
                device.name
            )));
        }
        let (queue, batch) = (SharedQueue::new(adapter, capacity)?, (capacity / 4).min(REPOST_BATCH));
        let mut shared = Self { queue, inbox: Inbox::default(), capacity, batch };
        shared.inbox.grow(adapter, capacity.min(FIRST_BUFFERS))?;
        shared.refill().map(|()| shared)
    }

    fn shared(&self) -> Option<(&Arc<SharedQueue>, usize)> {
        Some((&self.queue, self.inbox.buffers()))
    }

    fn admit(_: &QueuePair) -> Result<(), Error> {
        Ok(())
    }

    #[inline]
    fn receive(
        &mut self,
        (): &mut (),
        _: &QueuePair,
        arrival: Arrival,
        deliver: impl FnOnce(&[u8]),
    ) -> Result<(), Error> {
        deliver(self.inbox.open(arrival));
        if self.inbox.spent() < self.batch {
            Ok(())
        } else {
            self.inbox.post(ReceiveQueue::Shared(&self.queue))
        }
    }

    fn running_low(&mut self, adapter: &Arc<Adapter>) -> Result<(), Error> {
        let more = self.inbox.buffers().min(self.capacity - self.inbox.buffers());
        if more > 0 && self.inbox.grow(adapter, more).is_err() {
            // A small queue is only slower.
            self.capacity = self.inbox.buffers();
        }
        self.refill()
    }
}
