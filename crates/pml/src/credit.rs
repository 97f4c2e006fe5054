//! Flow control: how a rank's budget for unexpected payload is shared among those who send to it.
//!
//! Half is divided evenly at the start. The rest goes to peers that turn out to need more. A sender
//! without credit offers its message and keeps the bytes, so envelopes and control messages need none.

/// What an eager message is charged beside its payload, so that empty ones are bounded too.
const ENVELOPE_COST: usize = 128;
/// The least that is worth granting to a peer that ran out.
const LEAST_GRANT: usize = 256 << 10;

/// Each peer's first window, and what is left to grant.
pub fn divide(budget: usize, ranks: u32) -> (usize, usize) {
    let window = budget / 2 / ranks as usize;
    (window, budget - window * ranks as usize)
}

#[inline]
pub fn cost(len: usize) -> usize {
    len + ENVELOPE_COST
}

/// The receiver's account of one sender.
pub struct Account {
    /// The sender's share of the budget.
    window: usize,
    /// Received, but not yet returned to the sender.
    owed: usize,
}

impl Account {
    pub fn new(window: usize) -> Self {
        Self { window, owed: 0 }
    }

    /// An eager message has left the library's hands. Gives the credit to return, in batches.
    #[inline]
    pub fn received(&mut self, len: usize) -> Option<usize> {
        self.owed += cost(len);
        (self.owed > self.window / 4).then(|| std::mem::take(&mut self.owed))
    }

    /// The sender ran out. Gives all that is owed, and doubles its window while that leaves most of `spare`.
    pub fn starved(&mut self, spare: &mut usize) -> Option<usize> {
        let wanted = self.window.max(LEAST_GRANT);
        let grant = if wanted <= *spare / 4 { wanted } else { 0 };
        *spare -= grant;
        self.window += grant;
        Some(grant + std::mem::take(&mut self.owed)).filter(|&credit| credit > 0)
    }
}
