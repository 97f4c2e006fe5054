//! What a transport says about one rail to one peer.

/// A transport's own name for one rail to one peer.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash)]
pub struct Endpoint(pub u32);

/// How far a transport's bytes travel, nearest first. A peer uses only the nearest class that reaches it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum LatencyClass {
    /// Within the process.
    Process,
    /// Through memory on one host.
    Memory,
    /// Through an adapter, past the kernel.
    Fabric,
    /// Through the kernel's network stack, where every poll is a system call.
    Socket,
}

/// One rail to one peer, with its limits. Sizes count the body and not the header word.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Link {
    /// What to pass to the transport to use this rail.
    pub endpoint: Endpoint,
    /// A number that both ends give this rail and no other between them, so that a key that one end
    /// exposed on it is used on it by the other. 0 where the transport has only one.
    pub id: u32,
    /// The interface or port, for people to read. Empty where the transport has only one.
    pub rail: String,
    /// Megabytes a second. Rails share large messages in this proportion.
    pub bandwidth: u32,
    /// The largest body that [`Btl::sendi`](crate::Btl::sendi) takes; `None` without send-immediate.
    pub sendi_limit: Option<usize>,
    /// The largest body that [`Btl::send`](crate::Btl::send) takes, at least [`Link::LEAST_FRAGMENT`].
    pub fragment_limit: usize,
    /// The largest message worth sending before the receiver asks. It may span many fragments.
    pub eager_limit: usize,
    /// Whether [`Btl::get`](crate::Btl::get) is offered.
    pub get: bool,
    /// Whether [`Btl::put`](crate::Btl::put) is offered.
    pub put: bool,
}

impl Link {
    /// Every link carries a body of this size, which holds any control message.
    pub const LEAST_FRAGMENT: usize = 64;
}
