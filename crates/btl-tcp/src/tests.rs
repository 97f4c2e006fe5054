//! What the conformance suite leaves out: strays, lost peers and bursts.

use std::io::{ErrorKind, Read, Write};
use std::net::{SocketAddr, TcpStream};

use sendi_btl::Error;
use sendi_btl::conformance::{Node, Rig, Suite, pattern};

use crate::COMPONENT;
use crate::address::Address;

fn pair() -> Rig {
    Suite::new(COMPONENT, &[0, 0]).open()
}

fn listeners(node: &Node) -> Vec<SocketAddr> {
    Address::decode(&node.btl.address()).unwrap().listeners
}

fn stray(rig: &mut Rig) -> TcpStream {
    let socket = TcpStream::connect(listeners(rig.last())[0]).unwrap();
    socket.set_nonblocking(true).unwrap();
    socket
}

/// Whether the rank has closed the connection. It must never have said anything.
fn is_dropped(mut stray: &TcpStream) -> bool {
    match stray.read(&mut [0]) {
        Ok(count) => {
            assert_eq!(count, 0, "a stray was answered");
            true
        }
        Err(error) => error.kind() != ErrorKind::WouldBlock,
    }
}

fn first_fault(rig: &mut Rig) -> Error {
    rig.first().inbox.expects_faults = true;
    rig.until("a fault is reported", |rig| !rig.first().inbox.faults.is_empty());
    rig.first().inbox.faults.remove(0)
}

#[test]
fn a_job_on_one_host_listens_on_loopback_alone() {
    assert!(matches!(listeners(pair().first())[..], [only] if only.ip().is_loopback()));
}

#[test]
fn garbage_is_dropped_unanswered() {
    let mut rig = pair();
    for garbage in [pattern(1, 5000), vec![0; 200], b"GET / HTTP/1.1\r\n".repeat(20)] {
        let mut stray = stray(&mut rig);
        stray.write_all(&garbage).unwrap();
        rig.until("the stray is dropped", |_| is_dropped(&stray));
    }
    rig.connect();
}

#[test]
fn a_silent_stray_is_dropped_at_the_time_out() {
    let mut rig = Suite::new(COMPONENT, &[0, 0]).settings(&[("SENDI_LINK_TIMEOUT", "2")]).open();
    let stray = stray(&mut rig);
    rig.until("the stray is dropped", |_| is_dropped(&stray));
}

#[test]
fn a_crowd_of_strays_is_bounded_and_keeps_no_rank_out() {
    let mut rig = Suite::new(COMPONENT, &[0, 0]).settings(&[("SENDI_LINK_TIMEOUT", "900")]).open();
    // The first rank connects, but is too slow to greet before the crowd has pushed it out.
    rig.link();
    rig.first().stopped = true;
    let strays: Vec<_> = (0..100).map(|_| (stray(&mut rig), rig.step()).0).collect();
    rig.until("the oldest strays are dropped", |_| strays[..36].iter().all(is_dropped));
    rig.first().stopped = false;
    rig.connect();
}

#[test]
fn a_peer_that_is_gone_before_first_use_is_named_with_its_address() {
    let mut rig = pair();
    let address = listeners(&rig.nodes.pop().unwrap())[0];
    rig.first().link(1);
    let text = first_fault(&mut rig).to_string();
    assert!(text.starts_with("lost rank 1") && text.contains(&address.to_string()), "{text}");
}

#[test]
fn what_a_peer_sent_arrives_before_its_loss() {
    let mut rig = pair();
    rig.connect();
    let mut peer = rig.nodes.pop().unwrap();
    let link = peer.link(0);
    assert!(peer.offer(&link, 7, 100));
    drop(peer);
    assert!(matches!(first_fault(&mut rig), Error::PeerLost { peer: 1, .. }));
    rig.first().expect(1, 7, 100);
}

#[test]
fn a_lone_send_needs_no_further_call() {
    let mut rig = pair();
    let link = rig.connect();
    rig.first().stopped = true;
    assert!(rig.first().offer(&link, 1, 8) && !rig.first().btl.has_deferred_work());
    rig.receive(1, 8);
}

#[test]
fn a_bad_choice_of_interfaces_lists_the_real_ones() {
    let interfaces = crate::interface::survey(Some("no-such0")).unwrap();
    let text = crate::connect::listen::open(&interfaces, true).err().unwrap().to_string();
    assert!(text.contains("SENDI_TCP_INTERFACES") && text.contains("lo (127.0.0.1)"), "{text}");
}
