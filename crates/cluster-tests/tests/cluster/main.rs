//! Jobs on several hosts. `cargo xtask test-cluster` prepares and runs these.

mod failures;
mod launching;
mod network;
mod schedulers;
mod suites;

use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, Instant};

use sendi_cluster_tests::{Cluster, Ended, HOSTS, Job, Process, eventually};

const ACTOR: &str = env!("CARGO_BIN_EXE_actor");
/// Two ranks on each host.
const EVERYWHERE: &str = "alder:2,birch:2,cedar:2,dogwood:2";

/// The `sendi` command, which is built beside the actor.
fn sendi() -> PathBuf {
    Path::new(ACTOR).with_file_name("sendi")
}

/// `sendi run` with these arguments, on the login host.
fn launch(cluster: &Cluster, arguments: &[&str]) -> Command {
    let mut command = cluster.login.command(sendi());
    command.arg("run").args(arguments);
    command
}

/// Checks the output of the actor's `exchange` with ranks placed as [`EVERYWHERE`] says.
#[track_caller]
fn expect_two_on_each_host(ended: &Ended) {
    let expected: Vec<_> = (0..8).map(|rank| format!("{rank} {}", HOSTS[rank / 2])).collect();
    assert_eq!(ended.succeeded(), expected);
}

/// The processes on `host` that run the program called `name`.
fn running(cluster: &Cluster, host: &str, name: &str) -> Vec<Process> {
    let found: Vec<_> = cluster.host(host).processes().into_iter().filter(|it| it.name == name).collect();
    assert!(!found.is_empty(), "no {name} runs on {host}");
    found
}

/// Checks that `harm` ends the job within `seconds` and with these `words`, and that nothing of it is left.
#[track_caller]
fn expect_end(cluster: &Cluster, job: Job, seconds: u64, words: &[&str], harm: impl FnOnce()) {
    harm();
    let start = Instant::now();
    job.wait().failed_saying(words);
    let launcher_gone = start.elapsed();
    let limit = Duration::from_secs(seconds);
    eventually("nothing is left", || {
        let leftovers = cluster.leftovers();
        assert!(start.elapsed() < limit, "{:?} have passed, and left are {leftovers:#?}", start.elapsed());
        leftovers.is_empty()
    });
    println!("the launcher ended after {launcher_gone:.2?}, and all else after {:.2?}", start.elapsed());
}

/// Starts a job of eight that plays `part`, and waits until it is under way.
fn under_way(command: &mut Command, part: &str) -> Job {
    let mut job = Job::start(command.args([ACTOR, part]));
    match part {
        "wait" => (0..8).for_each(|rank| job.await_output(&format!("rank {rank} waits"))),
        _ => job.await_output("running"),
    }
    job
}
