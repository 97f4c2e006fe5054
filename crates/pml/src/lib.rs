//! The point-to-point management layer (PML): it matches messages with receives, keeps them in order,
//! bounds what waits unreceived, and chooses the transport and protocol for each.
//!
//! It makes no system call and reads no clock, so a simulation can drive many ranks in one thread. Ranks
//! here are always ranks of the whole job.
//!
//! A message goes out through `send`, arrives through `arrive`, and meets its receive in `recv`. One above
//! the eager limit sends only its envelope that way, and its bytes follow through `rendezvous`. `expect` and
//! `run` are fast paths, for a blocking receive and for a stream.

mod arrive;
mod assembly;
#[allow(unsafe_code)]
mod buffer;
mod counters;
mod credit;
mod deal;
mod envelope;
mod expect;
mod focus;
mod inspect;
mod lead;
mod matching;
mod peer;
mod piece;
mod progress;
mod recall;
mod recv;
mod rendezvous;
mod request;
mod routes;
mod run;
mod send;
mod stripe;
mod transports;
mod wire;

use std::cell::Cell;
use std::collections::VecDeque;

pub use buffer::{Allocation, Buffer};
pub use counters::{Counters, Path, Traffic, TransportCounters};
pub use envelope::{ANY_SOURCE, ANY_TAG, Envelope, Immediate, Mode, Outcome};
pub use expect::Reception;
pub use inspect::{Passage, Pending, Sought, Tracer};
pub use recv::Message;
pub use request::Request;
pub use routes::RouteNames;
use sendi_btl::{Error, Rank, ServiceBell};
pub use transports::Transport;

/// What a PML is made with. All ranks of a job use the same.
#[derive(Debug, Clone, Copy)]
pub struct Config {
    /// The number of ranks.
    pub size: u32,
    /// When send-immediate is tried.
    pub immediate: Immediate,
    /// The most bytes of unexpected payload that this rank holds, from all senders together.
    pub budget: usize,
    /// The first sequence number between any two ranks. Tests put it just below [`SEQUENCE_SPAN`].
    pub first_sequence: u32,
}

/// Sequence numbers wrap to zero here.
pub const SEQUENCE_SPAN: u32 = 1 << wire::SEQUENCE_BITS;

/// One rank's messaging state, with its transports.
pub struct Pml {
    transports: transports::Transports,
    state: State,
    immediate: Immediate,
    /// Whether the policy is [`Immediate::Early`] and nothing has to look at each message.
    tries_early: bool,
    strict: bool,
    sought_request: Cell<Option<Request>>,
    sought_message: Option<Envelope>,
    loans: rendezvous::Loans,
    bell: ServiceBell,
    /// The peers that are held to one transport, with its name.
    restrictions: rustc_hash::FxHashMap<Rank, String>,
    /// The transport that watches each watched peer.
    watchers: rustc_hash::FxHashMap<Rank, u16>,
}

/// All but the transports, so that one of them can report to it while being polled.
struct State {
    peers: peer::Peers,
    requests: request::Requests,
    posted: matching::Queue<Request>,
    unexpected: matching::Queue<recv::Content>,
    /// Work that an arrival caused and that needs a transport.
    chores: VecDeque<progress::Chore>,
    spare: assembly::Spare,
    focus: focus::Focus,
    /// The peers with a backlog.
    blocked: Vec<Rank>,
    /// The part of the budget that no peer has been granted.
    spare_credit: usize,
    /// The newest eager send to wait for an acknowledgement.
    last_synchronous: Option<Request>,
    /// The bytes of matched offers that have yet to land.
    awaited_bytes: usize,
    fragments_received: u64,
    fault: Option<Error>,
    tracer: Option<Tracer>,
}

impl Pml {
    /// A PML over `transports`. It rings `bell` when it leaves sends waiting.
    pub fn new(config: Config, transports: Vec<Transport>, bell: ServiceBell) -> Self {
        let (window, spare_credit) = credit::divide(config.budget, config.size);
        let state = State {
            peers: peer::Peers::new(config.size, window, config.first_sequence),
            requests: Default::default(),
            posted: Default::default(),
            unexpected: Default::default(),
            chores: VecDeque::new(),
            spare: Default::default(),
            focus: Default::default(),
            blocked: Vec::new(),
            spare_credit,
            last_synchronous: None,
            awaited_bytes: 0,
            fragments_received: 0,
            fault: None,
            tracer: None,
        };
        Self {
            transports: transports::Transports::new(transports),
            state,
            immediate: config.immediate,
            tries_early: config.immediate == Immediate::Early,
            strict: false,
            sought_request: Cell::new(None),
            sought_message: None,
            loans: Default::default(),
            bell,
            restrictions: Default::default(),
            watchers: Default::default(),
        }
    }

    /// The transports, for their descriptors and facts.
    pub fn transports(&self) -> &[Transport] {
        self.transports.all()
    }

    /// The failure that ends the job, if there has been one.
    pub fn fault(&self) -> Option<&Error> {
        self.state.fault.as_ref()
    }

    /// Makes `error` the [fault](Self::fault), unless there is one already.
    pub fn fail(&mut self, error: Error) {
        self.state.fail(error);
    }
}

impl State {
    #[cold]
    fn fail(&mut self, error: Error) {
        self.fault.get_or_insert(error);
        self.requests.call_attention();
    }
}
