//! The choice of a port's global identifier. Indexes differ between hosts, so each chooses by content.

use std::fmt;
use std::net::{IpAddr, Ipv6Addr};

use serde::{Deserialize, Serialize};

/// The wire protocol that goes with a GID.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Protocol {
    /// InfiniBand's own.
    InfiniBand,
    /// InfiniBand packets in Ethernet frames, which no router forwards.
    RoceV1,
    /// InfiniBand packets in UDP.
    RoceV2,
}

/// An entry of a port's GID table.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Gid {
    /// Its place in the table.
    pub index: u8,
    /// Its type.
    pub protocol: Protocol,
    /// Its 128 bits.
    pub address: Ipv6Addr,
}

impl Gid {
    /// The entry that reaches farthest, or the first of several.
    pub fn best(table: &[Self]) -> Option<Self> {
        table.iter().copied().min_by_key(|gid| (gid.preference(), gid.index))
    }

    /// How likely the two are on one network; `None` if they cannot exchange packets.
    pub fn affinity(self, other: Self) -> Option<u32> {
        const SUBNET_PREFIX: u32 = 64;
        let common = (self.address.to_bits() ^ other.address.to_bits()).leading_zeros();
        match self.protocol {
            _ if self.protocol != other.protocol => None,
            Protocol::InfiniBand => (common >= SUBNET_PREFIX).then_some(SUBNET_PREFIX),
            _ => (self.is_ipv4() == other.is_ipv4()).then_some(common),
        }
    }

    fn is_ipv4(self) -> bool {
        self.address.to_canonical().is_ipv4()
    }

    fn preference(self) -> impl Ord {
        let link_local = match self.address.to_canonical() {
            _ if self.protocol == Protocol::InfiniBand => false,
            IpAddr::V4(address) => address.is_link_local(),
            IpAddr::V6(address) => address.is_unicast_link_local(),
        };
        (self.protocol == Protocol::RoceV1, link_local, !self.is_ipv4())
    }
}

impl fmt::Display for Gid {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let protocol = match self.protocol {
            Protocol::InfiniBand => "InfiniBand",
            Protocol::RoceV1 => "RoCE v1",
            Protocol::RoceV2 => "RoCE v2",
        };
        write!(f, "{} ({protocol}, {})", self.index, self.address.to_canonical())
    }
}

#[cfg(test)]
pub(crate) mod tests {
    use super::Protocol::*;
    use super::*;

    pub fn table(entries: &[(Protocol, &str)]) -> Vec<Gid> {
        let gid = |(index, &(protocol, text)): (u8, &(_, &str))| Gid {
            index,
            protocol,
            address: text.parse().unwrap(),
        };
        (0..).zip(entries).map(gid).collect()
    }

    #[test]
    fn the_choice_goes_by_type_and_address() {
        let (local, global, ipv4) = ("fe80::1", "2001:db8::1", "::ffff:192.0.2.1");
        for (entries, index) in [
            (&[(InfiniBand, local), (InfiniBand, global)][..], Some(0)),
            (&[(RoceV1, local), (RoceV2, local), (RoceV1, ipv4), (RoceV2, ipv4)], Some(3)),
            (&[(RoceV2, local), (RoceV2, global), (RoceV2, ipv4)], Some(2)),
            (&[(RoceV2, "::ffff:169.254.0.1"), (RoceV2, global)], Some(1)),
            (&[(RoceV1, ipv4), (RoceV2, local)], Some(1)),
            (&[(RoceV1, local), (RoceV1, ipv4)], Some(1)),
            (&[], None),
        ] {
            assert_eq!(Gid::best(&table(entries)).map(|gid| gid.index), index, "{entries:?}");
        }
    }
}
