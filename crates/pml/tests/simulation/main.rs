//! Many PMLs in one thread, over unkind transports, checked against a plain matcher. Everything follows from
//! a seed. `SEEDS=5000..9000` tries others than the usual.

mod job;
#[allow(unsafe_code)]
mod memory;
#[allow(unsafe_code)]
mod network;
#[allow(unsafe_code)]
mod scale;

use std::task::Waker;

use sendi_btl::{Rank, ServiceBell};
use sendi_pml::{Config, Path, Pml};

fn pml(network: &network::SharedNetwork, rank: Rank, config: Config) -> Pml {
    Pml::new(config, network.transports(rank), ServiceBell::new(Waker::noop().clone()))
}

#[test]
fn random_traffic_agrees_with_the_reference_matcher() {
    let seeds = std::env::var("SEEDS").unwrap_or("0..200".into());
    let (first, end) = seeds.split_once("..").expect("SEEDS is FIRST..END");
    let mut counters = Vec::new();
    for seed in first.parse().unwrap()..end.parse().unwrap() {
        let run = std::panic::catch_unwind(|| job::Job::new(seed).run());
        counters.extend(run.unwrap_or_else(|_| panic!("seed {seed} fails")));
    }
    for path in Path::ALL {
        let transports = counters.iter().flat_map(|rank| &rank.transports);
        let messages: u64 = transports.map(|(_, it)| it.paths[path as usize].messages).sum();
        println!("{messages} messages by {}", path.name());
        assert!(messages > 0, "no message went by {}", path.name());
    }
    assert!(counters.iter().any(|rank| rank.deepest_posted > 64));
    assert!(counters.iter().any(|rank| rank.deepest_unexpected > 64));
}
