use std::sync::Arc;
use std::task::Waker;

use sendi_btl::settings::Settings;
use sendi_btl::{Directory, Job, ServiceBell};

use super::*;

struct Published(Vec<u8>);

impl Directory for Published {
    fn address_of(&self, _: Rank) -> Result<Option<Vec<u8>>, Error> {
        Ok(Some(self.0.clone()))
    }
}

fn connector(rank: Rank, other: Vec<u8>) -> Connector {
    let setup = Setup {
        job: Job { rank, hosts: [0, 0].as_slice().into() },
        settings: Settings::default(),
        directory: Arc::new(Published(other)),
        bell: ServiceBell::new(Waker::noop().clone()),
        keeper: None,
    };
    Connector::open(&setup).unwrap()
}

#[test]
fn a_connection_that_was_passed_over_is_not_dialed_again_and_again() {
    let mut judge = connector(0, Vec::new());
    let mut dialer = connector(1, judge.address().encode());
    // As if one interface had two addresses.
    (0..2).for_each(|_| assert!(dialer.call(0, Purpose::Rail).unwrap()));
    let deadline = Instant::now() + Duration::from_secs(60);
    while dialer.ticking {
        assert!(Instant::now() < deadline, "the dialer never comes to rest");
        judge.service();
        dialer.service();
        std::thread::sleep(Duration::from_millis(1));
    }
    assert!(matches!(dialer.news[..], [Ok(_)]));
    // One more if the refusal is read before the verdict on the other.
    assert!(judge.latest.len() <= 3, "{} connections", judge.latest.len());
}
