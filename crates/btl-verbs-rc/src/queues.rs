//! A receive queue for each connection.

use std::sync::Arc;

use sendi_btl::Error;
use sendi_btl::settings::Settings;
use sendi_verbs::Receiving;
use sendi_verbs::inventory::Device;
use sendi_verbs::sys::{Adapter, Arrival, Inbox, QueuePair, ReceiveQueue};

use crate::credits::{self, Credits};

pub struct PerPeer;

pub struct Peer {
    credits: Credits,
    inbox: Inbox,
}

impl Receiving for PerPeer {
    type Peer = Peer;

    const OWN_BUFFERS: usize = credits::BUFFERS;

    fn open(_: &Arc<Adapter>, _: &Device, _: &Settings) -> Result<Self, Error> {
        Ok(Self)
    }

    fn admit(pair: &QueuePair) -> Result<Peer, Error> {
        let mut inbox = Inbox::default();
        inbox.grow(pair.adapter(), Self::OWN_BUFFERS)?;
        inbox.post(ReceiveQueue::Own(pair))?;
        Ok(Peer { credits: Credits::FULL, inbox })
    }

    #[inline]
    fn spend_credit(peer: &mut Peer) -> Option<u32> {
        peer.credits.spend()
    }

    #[inline]
    fn take_notice(peer: &mut Peer) -> Option<u32> {
        peer.credits.take_notice()
    }

    #[inline]
    fn receive(
        &mut self,
        peer: &mut Peer,
        pair: &QueuePair,
        arrival: Arrival,
        deliver: impl FnOnce(&[u8]),
    ) -> Result<(), Error> {
        let repost = peer.credits.receive(arrival.immediate(), arrival.is_empty());
        deliver(peer.inbox.open(arrival));
        if repost { peer.inbox.post(ReceiveQueue::Own(pair)) } else { Ok(()) }
    }
}
