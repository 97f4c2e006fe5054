//! This host's network interfaces, and the user's choice among them.

use std::net::IpAddr;

use ipnet::IpNet;
use nix::ifaddrs::{InterfaceAddress, getifaddrs};
use nix::net::if_::InterfaceFlags;
use sendi_btl::Error;

use crate::INTERFACES;

/// Megabits a second, for an interface that does not say.
const USUAL_SPEED: u32 = 1000;
const LOOPBACK_SPEED: u32 = 40_000;

/// One address of an interface that is up.
#[derive(Debug, Clone)]
pub struct Interface {
    pub name: String,
    /// Tells the interfaces of one host apart. All addresses of one interface share it.
    pub number: u32,
    pub ip: IpAddr,
    /// Megabytes a second, as the driver states it.
    pub speed: u32,
    /// Whether it may carry traffic between hosts.
    pub chosen: bool,
}

/// Lists the addresses that a peer could dial, marking those that `choice` allows.
pub fn survey(choice: Option<&str>) -> Result<Vec<Interface>, Error> {
    let choice = choice.map(Choice::parse).transpose()?;
    let mut found: Vec<Interface> = Vec::new();
    for entry in getifaddrs().map_err(|cause| Error::os("list the network interfaces", cause))? {
        let Some(ip) = dialable(&entry) else { continue };
        // `eth0:1` labels a further address of `eth0`.
        let name = entry.interface_name.split(':').next().unwrap_or_default();
        let unstated = if ip.is_loopback() { LOOPBACK_SPEED } else { USUAL_SPEED };
        found.push(Interface {
            name: name.into(),
            number: found.iter().position(|other| other.name == name).unwrap_or(found.len()) as u32,
            ip,
            speed: stated_speed(name).unwrap_or(unstated).div_ceil(8),
            chosen: choice.as_ref().is_none_or(|choice| choice.allows(name, ip)),
        });
    }
    Ok(found)
}

fn dialable(entry: &InterfaceAddress) -> Option<IpAddr> {
    let address = entry.address.filter(|_| entry.flags.contains(InterfaceFlags::IFF_UP))?;
    // A link-local IPv6 address means nothing without the interface of the host that dials it.
    let six = address.as_sockaddr_in6().map(|six| six.ip()).filter(|ip| !ip.is_unicast_link_local());
    six.map(IpAddr::V6).or(address.as_sockaddr_in().map(|four| four.ip().into()))
}

fn stated_speed(name: &str) -> Option<u32> {
    let text = std::fs::read_to_string(format!("/sys/class/net/{name}/speed")).ok()?;
    text.trim().parse().ok().filter(|&speed| speed > 0)
}

#[derive(Default)]
struct Choice<'a> {
    names: Vec<&'a str>,
    subnets: Vec<IpNet>,
}

impl<'a> Choice<'a> {
    fn parse(text: &'a str) -> Result<Self, Error> {
        let mut choice = Self::default();
        for item in text.split([',', ' ']).filter(|item| !item.is_empty()) {
            match item.parse().or_else(|_| item.parse::<IpAddr>().map(IpNet::from)) {
                Ok(subnet) => choice.subnets.push(subnet),
                Err(_) if item.contains('/') => return Err(Error::Failed(INTERFACES.rejects(text).0)),
                Err(_) => choice.names.push(item),
            }
        }
        Ok(choice)
    }

    fn allows(&self, name: &str, ip: IpAddr) -> bool {
        self.names.contains(&name) || self.subnets.iter().any(|subnet| subnet.contains(&ip))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_choice_takes_whole_names_subnets_and_addresses() {
        let choice = Choice::parse("eth1, 10.1.0.0/16,fd00::/8,192.168.0.7,").unwrap();
        let allows = |name, ip: &str| choice.allows(name, ip.parse().unwrap());
        assert!(allows("eth1", "10.9.0.1") && !allows("eth10", "10.9.0.1"));
        assert!(allows("ib0", "10.1.200.1") && allows("ib0", "fd00::2"));
        assert!(allows("ib0", "192.168.0.7") && !allows("ib0", "192.168.0.8"));
    }

    #[test]
    fn a_bad_subnet_names_the_setting() {
        assert!(Choice::parse("10.1.0.0/99").err().unwrap().to_string().contains(INTERFACES.name));
    }
}
