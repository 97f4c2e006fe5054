//! Which ports are joined, and by whom.

use std::assert_matches;
use std::sync::Arc;
use std::time::{Duration, Instant};

use sendi_btl::settings::Settings;
use sendi_btl::{Btl, Component, Directory, Error, Rank, Setup};

use crate::{RC, SRQ, count, fact, on_every_port, ports, suite};

/// Damages addresses as they are read.
struct Damaging(Arc<dyn Directory>, fn(&mut [u8]));

impl Directory for Damaging {
    fn address_of(&self, peer: Rank) -> Result<Option<Vec<u8>>, Error> {
        let mut address = self.0.address_of(peer)?;
        address.iter_mut().for_each(|address| self.1(address));
        Ok(address)
    }
}

fn open_with_damage(setup: &Setup, damage: fn(&mut [u8])) -> Result<Box<dyn Btl>, Error> {
    (RC.open)(&Setup { directory: Arc::new(Damaging(setup.directory.clone(), damage)), ..setup.clone() })
}

#[test]
fn a_request_without_the_secret_is_ignored() {
    // An address starts with the number of ports, and then the first one's secret.
    let open = |setup: &Setup| open_with_damage(setup, |address| address[1] ^= 1);
    let mut rig = suite(Component { open, ..RC }, 2, &[]).open();
    let (link, start) = (rig.link(), Instant::now());
    rig.until("some requests were repeated", |rig| {
        assert!(!rig.first().offer(&link, 1, 8));
        start.elapsed() > Duration::from_millis(500)
    });
    assert_eq!(count(rig.last(), "connections"), 0);
}

#[test]
fn a_host_without_a_route_is_searched_for_once_and_left_to_tcp_in_the_guest() {
    let open = |setup: &Setup| {
        open_with_damage(setup, |address| {
            let ipv4 = address.windows(3).position(|bytes| bytes == [192, 0, 2]).unwrap();
            address[ipv4 + 3] = 99;
        })
    };
    let mut rig = suite(Component { open, ..RC }, 5, &[("SENDI_LINK_TIMEOUT", "2")]).open();
    (1..4).for_each(|peer| drop(rig.first().link(peer)));
    assert_eq!(count(rig.first(), "route failures"), 1);
    rig.until("the peers are given up", |rig| rig.first().inbox.changed == [1, 2, 3]);
    assert!((1..5).all(|peer| rig.first().btl.reach(peer).unwrap().is_empty()));
    assert!(!rig.first().btl.has_deferred_work());
}

#[test]
fn under_a_keeper_a_silent_link_is_borne_for_half_the_time_out() {
    let open = |setup: &Setup| (RC.open)(&Setup { keeper: Some(std::process::id()), ..setup.clone() });
    let mut rig = suite(Component { open, ..RC }, 2, &[("SENDI_LINK_TIMEOUT", "8")]).open();
    let link = rig.connect();
    rig.nodes.pop();
    rig.first().inbox.expects_faults = true;
    let start = Instant::now();
    rig.send(&link, 1, 8);
    rig.until("the loss is reported", |rig| !rig.first().inbox.faults.is_empty());
    assert_matches!(rig.first().inbox.faults[0], Error::PeerLost { peer: 1, .. });
    assert!(start.elapsed() > Duration::from_secs(4), "after {:?}", start.elapsed());
}

#[test]
fn a_declared_slow_link_sets_the_pace() {
    let mut rig = suite(RC, 2, &[("SENDI_VERBS_PATH_RATE", "2.5")]).open();
    let delay = ports()[0].terminal.rate.unwrap().0.div_ceil(2500) - 1;
    assert_eq!(rig.connect().bandwidth, 312);
    assert_eq!(fact(rig.last(), "static rate"), "2.5 Gb/s");
    assert_eq!(count(rig.last(), "inter-packet delay"), delay.into());
}

/// These need two ports that reach each other.
mod two_ports {
    use super::*;

    #[test]
    fn each_port_is_a_rail_that_both_ends_name_alike() {
        for component in [RC, SRQ] {
            let mut rig = on_every_port(component, 2).open();
            let (there, back) = (rig.first().btl.reach(1).unwrap(), rig.last().btl.reach(0).unwrap());
            assert!(there.len() == ports().len() && there[0].id != there[1].id, "{there:?}");
            for (link, other) in there.iter().zip(&back) {
                assert_eq!(link.id, other.id);
                rig.send(link, 1, 4000);
                rig.receive(1, 4000);
            }
            assert_eq!(count(rig.first(), "connections"), there.len() as u64);
        }
    }

    #[test]
    fn ranks_on_different_devices_meet() {
        let open = |setup: &Setup| {
            let own = &ports()[setup.job.rank as usize];
            let settings = Settings::read(RC.settings, [("SENDI_VERBS_PORTS", own.device.label(&own.port))]);
            (RC.open)(&Setup { settings: settings.unwrap(), ..setup.clone() })
        };
        let mut rig = on_every_port(Component { open, ..RC }, 2).open();
        rig.connect();
        assert_ne!(fact(rig.first(), "device"), fact(rig.last(), "device"));
    }

    #[test]
    fn a_rail_that_gets_no_answer_is_bypassed() {
        // An address ends with the last port's queue pair number.
        let open = |setup: &Setup| open_with_damage(setup, |address| address[address.len() - 1] ^= 0x40);
        let mut rig = on_every_port(Component { open, ..RC }, 2).open();
        let links = rig.first().btl.reach(1).unwrap();
        let (silent, working) = links.split_last().unwrap();
        rig.send(silent, 1, 8);
        rig.receive(1, 8);
        assert_eq!(rig.first().inbox.changed, [1]);
        assert_eq!(rig.first().btl.reach(1).unwrap(), working);
    }
}
