//! What is kept for each peer. One that is never used costs a pointer.

use std::collections::VecDeque;

use rustc_hash::FxHashMap;
use sendi_btl::Rank;

use crate::Request;
use crate::assembly::Assembly;
use crate::credit::Account;
use crate::deal::Dealer;
use crate::lead::Lead;
use crate::progress::Control;
use crate::rendezvous::Stripes;
use crate::routes::Routes;
use crate::wire::{Head, Sequence};

pub struct Peer {
    pub next_out: Sequence,
    pub next_in: Sequence,
    /// Equal to `next_in` if the peer has sent nothing since the last long eager message to it.
    pub next_in_at_long_send: Option<Sequence>,
    /// What eager messages to the peer may still cost.
    pub credit: usize,
    pub account: Account,
    /// Empty until the first send to the peer.
    pub routes: Routes,
    pub was_rerouted: bool,
    /// Sends that wait for room, in order.
    pub sends: VecDeque<Request>,
    pub controls: VecDeque<Control>,
    /// One for each rail that has any.
    pub stripes: Vec<Stripes>,
    /// Made for the first message that is put on several rails.
    pub dealer: Option<Box<Dealer>>,
    /// Whether it is listed in `State::blocked`.
    pub is_blocked: bool,
    /// The eager message whose next bytes are due.
    pub assembly: Option<Assembly>,
    /// How often its next fragment has been left waiting.
    pub deferrals: u32,
    pub lead: Lead,
    /// Fragments that overtook an earlier one on another rail.
    pub early: FxHashMap<Sequence, (Head, Box<[u8]>)>,
}

const _: () = assert!(size_of::<Peer>() <= 512 && size_of::<Option<Box<Peer>>>() == 8);

pub struct Peers {
    all: Vec<Option<Box<Peer>>>,
    window: usize,
    first_sequence: Sequence,
}

impl Peers {
    pub fn new(size: u32, window: usize, first_sequence: u32) -> Self {
        Self { all: (0..size).map(|_| None).collect(), window, first_sequence: Sequence::new(first_sequence) }
    }

    #[inline]
    pub fn known(&mut self, rank: Rank) -> Option<&mut Peer> {
        self.all.get_mut(rank as usize)?.as_deref_mut()
    }

    /// Panics if there is no such rank.
    #[inline]
    pub fn get(&mut self, rank: Rank) -> &mut Peer {
        self.all[rank as usize].get_or_insert_with(|| Peer::new(self.window, self.first_sequence))
    }
}

impl Peer {
    #[cold]
    fn new(window: usize, first_sequence: Sequence) -> Box<Self> {
        Box::new(Self {
            next_out: first_sequence,
            next_in: first_sequence,
            next_in_at_long_send: None,
            credit: window,
            account: Account::new(window),
            routes: Routes::default(),
            was_rerouted: false,
            sends: VecDeque::new(),
            controls: VecDeque::new(),
            stripes: Vec::new(),
            dealer: None,
            is_blocked: false,
            assembly: None,
            deferrals: 0,
            lead: Lead::Past,
            early: FxHashMap::default(),
        })
    }

    pub fn has_backlog(&self) -> bool {
        !(self.sends.is_empty() && self.controls.is_empty() && self.stripes.is_empty())
    }
}
