//! The one thing in which the two transports differ.

use std::sync::Arc;

use sendi_btl::Error;
use sendi_btl::settings::Settings;

use crate::inventory::Device;
use crate::sys::{Adapter, Arrival, QueuePair, SharedQueue};

/// How one port keeps buffers ready for its peers.
pub trait Receiving: Sized + Send + 'static {
    /// What it keeps for each connection.
    type Peer: Send;

    /// The buffers that each connection has to itself.
    const OWN_BUFFERS: usize;

    /// The most buffers that the connections of one port share.
    fn shared_capacity(_settings: &Settings) -> usize {
        0
    }

    /// Starts on one port of `device`.
    fn open(adapter: &Arc<Adapter>, device: &Device, settings: &Settings) -> Result<Self, Error>;

    /// The queue that connections draw from, and the buffers that it has now.
    fn shared(&self) -> Option<(&Arc<SharedQueue>, usize)> {
        None
    }

    /// Prepares a queue pair that is not connected yet.
    fn admit(pair: &QueuePair) -> Result<Self::Peer, Error>;

    /// Takes leave to send one fragment, and gives the word that goes with it. `None` means not now.
    fn spend_credit(_peer: &mut Self::Peer) -> Option<u32> {
        Some(0)
    }

    /// A word that must go to the peer now, in an empty message.
    fn take_notice(_peer: &mut Self::Peer) -> Option<u32> {
        None
    }

    /// Lends the bytes of `arrival` to `deliver`, and sees to the reuse of their buffer.
    fn receive(
        &mut self,
        peer: &mut Self::Peer,
        pair: &QueuePair,
        arrival: Arrival,
        deliver: impl FnOnce(&[u8]),
    ) -> Result<(), Error>;

    /// Answers the shared queue's limit event.
    fn running_low(&mut self, _adapter: &Arc<Adapter>) -> Result<(), Error> {
        Ok(())
    }
}
