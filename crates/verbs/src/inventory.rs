//! What a host's adapters say about themselves, and which of their ports a rank uses.

use sendi_btl::Error;
use sendi_btl::settings::Settings;

use crate::gid::{Gid, Protocol};
use crate::path::Terminal;
use crate::rate::{Rate, Speed, Width};
use crate::settings::{self, GID_INDEX, PORTS};

/// An RDMA adapter.
#[derive(Debug, Clone, Default)]
pub struct Device {
    /// The kernel's name for it.
    pub name: String,
    /// The vendor's IEEE number.
    pub vendor_id: u32,
    /// The vendor's number for the part.
    pub part_id: u32,
    /// The hardware version.
    pub hardware: u32,
    /// The firmware version.
    pub firmware: String,
    /// The inline size granted for the configured request, or why the device cannot be used.
    pub inline: Grant,
    /// The most buffers that a shared receive queue holds; 0 without such queues.
    pub srq_capacity: u32,
    /// The RDMA reads that one connection can have in flight, in either direction.
    pub reads: u8,
    /// Its ports.
    pub ports: Vec<Port>,
}

/// The answer to a request for a reliable connection with some inline size.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Grant {
    /// This many bytes go inline.
    Bytes(u32),
    /// There are no such connections, for this reason.
    Refused(String),
}

impl Default for Grant {
    fn default() -> Self {
        Self::Bytes(0)
    }
}

impl Grant {
    /// Finds the largest size up to `requested` that `ask` accepts, and keeps what that was granted.
    /// A request of 0 stays 0, so that a driver's leftover room never turns inline sends on.
    pub fn negotiate(requested: u32, mut ask: impl FnMut(u32) -> Result<u32, Error>) -> Self {
        let negotiated = ask(requested).or_else(|_| {
            let (mut granted, mut accepted, mut refused) = (ask(0)?, 0, requested);
            while accepted + 1 < refused {
                let middle = accepted.midpoint(refused);
                match ask(middle) {
                    Ok(bytes) => (granted, accepted) = (bytes, middle),
                    Err(_) => refused = middle,
                }
            }
            Ok::<_, Error>(granted)
        });
        match negotiated {
            Ok(granted) => Self::Bytes(if requested == 0 { 0 } else { granted }),
            Err(cause) => Self::Refused(cause.to_string()),
        }
    }
}

/// A port of an adapter.
#[derive(Debug, Clone)]
pub struct Port {
    /// From 1.
    pub number: u8,
    /// Its logical state, such as [`Port::ACTIVE`].
    pub state: &'static str,
    /// `InfiniBand` or `Ethernet`.
    pub link_layer: &'static str,
    /// Its base LID; 0 on Ethernet.
    pub lid: u16,
    /// The subnet manager's LID.
    pub sm_lid: u16,
    /// The number of low LID bits that select a path.
    pub lmc: u8,
    /// In bytes.
    pub mtu: u16,
    /// The active width.
    pub width: Width,
    /// The active speed.
    pub speed: Speed,
    /// Whether every packet needs a global route header, as on some virtual functions.
    pub needs_grh: bool,
    /// The filled entries of its GID table.
    pub gids: Vec<Gid>,
}

impl Port {
    /// The state in which a port carries data.
    pub const ACTIVE: &str = "active";

    /// The GID that a rank uses.
    pub fn chosen_gid(&self, settings: &Settings) -> Result<Gid, String> {
        let Some(index) = settings.number(&GID_INDEX) else {
            return Gid::best(&self.gids).ok_or("has no GID: give its network interface an address".into());
        };
        self.gids.iter().copied().find(|gid| u64::from(gid.index) == index).ok_or_else(|| {
            let known: Vec<_> = self.gids.iter().map(Gid::to_string).collect();
            format!("has no GID {index}: unset {}, or set it to {}", GID_INDEX.name, known.join(" or "))
        })
    }
}

impl Device {
    /// What is wrong with this adapter's shared receive queues, if they are known to be slow.
    pub fn firmware_warning(&self) -> Option<&'static str> {
        const MELLANOX_MT25208: (u32, u32) = (0x02c9, 0x6278);
        let version: Vec<u32> = self.firmware.split('.').map_while(|part| part.parse().ok()).collect();
        let is_old = version.len() > 1 && version[..2] < [4, 7][..];
        ((self.vendor_id, self.part_id) == MELLANOX_MT25208 && is_old).then_some(
            "firmware before 4.7.0 adds 4 to 5 µs to each receive from a shared queue, so verbs-rc is the \
             default: update the firmware",
        )
    }

    /// The name of one of its ports.
    pub fn label(&self, port: &Port) -> String {
        format!("{}:{}", self.name, port.number)
    }

    fn is_named(&self, port: &Port, name: &str) -> bool {
        name == self.name || name == self.label(port)
    }
}

/// A port that a rank uses.
#[derive(Debug, Clone)]
pub struct Choice {
    /// Its adapter.
    pub device: Device,
    /// The port.
    pub port: Port,
    /// Its end of every path.
    pub terminal: Terminal,
}

/// The ports that the settings allow and that can carry data. A port that was named must be among them.
pub fn choose(devices: &[Device], settings: &Settings) -> Result<Vec<Choice>, Error> {
    let path_limit = settings::path_rate(settings)?;
    let names: Vec<_> =
        settings.text(&PORTS).iter().flat_map(|list| list.split(',')).map(str::trim).collect();
    let ports = || devices.iter().flat_map(|device| device.ports.iter().map(move |port| (device, port)));
    if ports().next().is_none() {
        return Err(Error::Unusable(NO_DEVICE.into()));
    }

    let (mut chosen, mut faults) = (Vec::new(), Vec::new());
    for (device, port) in ports() {
        let (is_named, label) = (names.iter().any(|name| device.is_named(port, name)), device.label(port));
        if !is_named && !names.is_empty() {
            continue;
        }
        let gid = match &device.inline {
            Grant::Refused(cause) => Err(format!("cannot be used: {cause}")),
            _ if port.state != Port::ACTIVE => Err(format!(
                "is {}, not active: check its cable, and its subnet manager or network interface",
                port.state
            )),
            _ => port.chosen_gid(settings),
        };
        match gid {
            Ok(gid) => {
                let terminal = Terminal {
                    gid,
                    lid: port.lid,
                    needs_grh: port.needs_grh || gid.protocol != Protocol::InfiniBand,
                    mtu: port.mtu,
                    reads: device.reads,
                    rate: Rate::of(port.width, port.speed),
                    path_limit,
                };
                chosen.push(Choice { device: device.clone(), port: port.clone(), terminal });
            }
            Err(fault) => faults.push(format!("RDMA port {label} {fault}")),
        }
    }

    let is_unmet = |name: &&&str| !chosen.iter().any(|choice| choice.device.is_named(&choice.port, name));
    if let Some(name) = names.iter().find(is_unmet) {
        let known: Vec<_> = ports().map(|(device, port)| device.label(port)).collect();
        faults.insert(
            0,
            format!("{} names {name:?}: name usable ports among {}", PORTS.name, known.join(", ")),
        );
    } else if !chosen.is_empty() {
        return Ok(chosen);
    }
    Err(Error::Unusable(faults.join("; ")))
}

const NO_DEVICE: &str = "this host has no RDMA device: load the adapter's driver and ib_uverbs, install \
                         rdma-core's providers and, in a container, pass /dev/infiniband; or use the tcp transport";

#[cfg(test)]
mod tests {
    use super::*;
    use crate::gid::tests::table;

    fn adapter(name: &str, states: &[&'static str]) -> Device {
        let port = |(number, &state)| Port {
            number,
            state,
            link_layer: "InfiniBand",
            lid: 7,
            sm_lid: 1,
            lmc: 0,
            mtu: 4096,
            width: Width(2),
            speed: Speed(32),
            needs_grh: false,
            gids: table(&[(Protocol::InfiniBand, "fe80::1")]),
        };
        Device { name: name.into(), ports: (1..).zip(states).map(port).collect(), ..Device::default() }
    }

    fn chosen(devices: &[Device], ports: &str, gid: &str) -> String {
        let settings = Settings::read(&[PORTS, GID_INDEX], [(PORTS.name, ports), (GID_INDEX.name, gid)]);
        match choose(devices, &settings.unwrap()) {
            Ok(all) => all.iter().map(|one| one.device.label(&one.port)).collect::<Vec<_>>().join(" "),
            Err(error) => error.to_string(),
        }
    }

    #[test]
    fn active_ports_are_used_unless_others_are_named() {
        let host = [adapter("a", &["down", "active"]), adapter("b", &["active"])];
        assert_eq!(chosen(&host, "", ""), "a:2 b:1");
        assert_eq!(chosen(&host, "a", "0"), "a:2");
        assert_eq!(chosen(&host, "b:1, a:2", ""), "a:2 b:1");
    }

    #[test]
    fn each_fault_comes_with_its_remedy() {
        let host = [adapter("a", &["down", "active"])];
        for (devices, ports, gid, expected) in [
            (&[][..], "", "", "no RDMA device: load the adapter's driver"),
            (&[adapter("a", &["init"])], "", "", "a:1 is init, not active: check its cable"),
            (&host, "a:1,a:2", "", "a:1 is down"),
            (&host, "c", "", "names \"c\": name usable ports among a:1, a:2"),
            (&host, "", "9", "a:2 has no GID 9: unset SENDI_VERBS_GID_INDEX, or set it to 0 (InfiniBand"),
        ] {
            let message = chosen(devices, ports, gid);
            assert!(message.contains(expected), "{message}");
        }
    }

    #[test]
    fn only_an_old_mt25208_is_flagged() {
        for (vendor_id, part_id, firmware, flagged) in [
            (0x02c9, 0x6278, "4.6.2", true),
            (0x02c9, 0x6278, "3.10.0", true),
            (0x02c9, 0x6278, "4.7.0", false),
            (0x02c9, 0x6278, "4.10.0", false),
            (0x02c9, 0x6278, "", false),
            (0x02c9, 0x6282, "4.6.2", false),
            (0x1077, 0x6278, "4.6.2", false),
        ] {
            let device = Device { vendor_id, part_id, firmware: firmware.into(), ..Device::default() };
            assert_eq!(device.firmware_warning().is_some(), flagged, "{device:?}");
        }
    }

    #[test]
    fn the_inline_request_steps_down_and_the_grant_is_kept() {
        let refusal = || Error::Failed("no".into());
        let device =
            |size: u32| if size <= 500 { Ok(size.max(16).next_multiple_of(4)) } else { Err(refusal()) };
        for (requested, granted) in [(0, 0), (1, 16), (221, 224), (501, 500), (4096, 500)] {
            assert_eq!(Grant::negotiate(requested, device), Grant::Bytes(granted));
        }
        assert_eq!(Grant::negotiate(220, |_| Err(refusal())), Grant::Refused("no".into()));
    }
}
