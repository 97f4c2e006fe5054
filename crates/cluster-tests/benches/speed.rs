//! The figures in `docs/transports.md` that need several hosts. An argument picks `rails` or `latency`.

use std::path::Path;

use sendi_cluster_tests::{Cluster, Job};

const ACTOR: &str = env!("CARGO_BIN_EXE_actor");

/// The numbers that the actor prints.
fn figures(cluster: &Cluster, hosts: &str, interfaces: &str, part: &[&str]) -> Vec<u32> {
    let mut command = cluster.login.command(Path::new(ACTOR).with_file_name("sendi"));
    command.args(["run", "-H", hosts, ACTOR]).args(part).env("SENDI_TCP_INTERFACES", interfaces);
    let ended = Job::run(&mut command);
    ended.succeeded();
    ended.output.lines().map(|line| line.parse().unwrap()).collect()
}

fn rails() {
    println!("MB/s of the first message and of later ones, by the Mbit/s of eth0 and eth1");
    for (megabits, interfaces) in
        [([400, 400], "eth0"), ([400, 400], ""), ([400, 100], ""), ([400, 10], ""), ([10, 400], "")]
    {
        let cluster = Cluster::with_rails(megabits);
        let [long, short] = [["time", "16777216", "2"], ["time", "1048576", "20"]]
            .map(|part| figures(&cluster, "alder,birch", interfaces, &part));
        println!("{megabits:4?} {interfaces:4}  16 MiB: {long:?}  1 MiB: {short:?}");
    }
}

fn latency() {
    let cluster = Cluster::start();
    // In turn, since the distance between two virtual cores changes from second to second.
    let placements = ["alder:2", "alder:2,birch,cedar,dogwood"];
    let runs = [(); 9].map(|()| placements.map(|hosts| figures(&cluster, hosts, "", &["ping"])[0]));
    for (place, hosts) in placements.iter().enumerate() {
        let mut times = runs.map(|run| run[place]);
        times.sort_unstable();
        println!("ns through shared memory with -H {hosts}: {times:?}");
    }
}

fn main() {
    let picks: Vec<_> = std::env::args().skip(1).filter(|word| !word.starts_with('-')).collect();
    for (name, measure) in [("rails", rails as fn()), ("latency", latency)] {
        if picks.is_empty() || picks.iter().any(|pick| pick == name) {
            measure();
        }
    }
}
