//! What a rank publishes so that others can dial it.

use std::io;
use std::net::{IpAddr, SocketAddr};

use serde::{Deserialize, Serialize};

/// Whoever can read it belongs to the job. It travels through the launcher, never through this transport.
pub type Secret = [u8; 32];

#[derive(Serialize, Deserialize)]
pub struct Address {
    pub host: String,
    pub secret: Secret,
    /// Where the rank listens. Loopback comes last.
    pub listeners: Vec<SocketAddr>,
}

impl Address {
    /// For a rank on this host, with a fresh secret.
    pub fn new(listeners: Vec<SocketAddr>) -> io::Result<Self> {
        let mut secret = [0; 32];
        getrandom::fill(&mut secret)?;
        Ok(Self { host: nix::unistd::gethostname()?.to_string_lossy().into(), secret, listeners })
    }

    pub fn encode(&self) -> Vec<u8> {
        postcard::to_vec(self).expect("plain data always encodes")
    }

    pub fn decode(bytes: &[u8]) -> Option<Self> {
        postcard::from_bytes(bytes).ok()
    }

    /// The listeners worth dialing from a host to which the addresses that `is_ours` picks belong.
    pub fn targets(&self, same_host: bool, is_ours: impl Fn(IpAddr) -> bool) -> Vec<SocketAddr> {
        if same_host {
            return self.listeners.last().copied().into_iter().collect();
        }
        // An address that both hosts have, such as that of `docker0`, leads back here.
        let leads_away = |listener: &SocketAddr| !listener.ip().is_loopback() && !is_ours(listener.ip());
        let away: Vec<_> = self.listeners.iter().copied().filter(leads_away).collect();
        // With no other, the two hosts are names for one machine, or out of each other's reach.
        if away.is_empty() { self.listeners.first().copied().into_iter().collect() } else { away }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn addresses_that_lead_back_are_dialed_only_as_a_last_resort() {
        let listeners = ["172.17.0.1:1", "10.0.0.2:2", "127.0.0.1:3"].map(|text| text.parse().unwrap());
        let address = Address { host: "b".into(), secret: [0; 32], listeners: listeners.into() };
        assert_eq!(address.targets(false, |ip| ip == listeners[0].ip()), [listeners[1]]);
        assert_eq!(address.targets(false, |_| true), [listeners[0]]);
        assert_eq!(address.targets(true, |_| true), [listeners[2]]);
    }
}
