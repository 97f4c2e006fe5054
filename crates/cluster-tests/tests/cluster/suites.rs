//! The project's multi-rank tests, with their ranks on the four hosts.

use std::iter;

use super::schedulers::{HYDRA, slurm};
use super::*;

/// Runs the tests of traffic and the examples, each executable on the login host and with `variable` set.
fn cargo_test(cluster: &Cluster, variable: &str) {
    let mut runner = cluster.login.command("env");
    runner.arg(variable);
    let variables = runner
        .get_envs()
        .filter_map(|(name, value)| Some(format!("{}={}", name.display(), value?.display())));
    let words =
        iter::once(runner.get_program()).chain(runner.get_args()).map(|word| word.display().to_string());
    let runner: Vec<_> = ["env".into(), "-i".into()].into_iter().chain(variables).chain(words).collect();
    let mut cargo = Command::new(env!("CARGO"));
    cargo.args(["test", "--config", &format!("target.'cfg(unix)'.runner = {runner:?}")]);
    cargo.args(["-p", "sendi-tests", "--test", "traffic", "-p", "sendi-examples", "--examples"]);
    // The example of a transport works within one host.
    cargo.args(["--", "--skip", "datagram", "--skip", "neither_is_starved"]);
    let ended = Job::run(cargo.current_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/../..")));
    let passed = ended.succeeded().iter().filter(|line| line.ends_with("... ok")).count();
    println!("{passed} tests passed with {variable}");
    assert!(passed > 0);
    eventually("nothing is left", || cluster.leftovers().is_empty());
}

#[test]
fn by_ssh() {
    cargo_test(&Cluster::start(), &format!("_SENDI_TEST_HOSTS={EVERYWHERE}"));
}

#[test]
fn under_slurm() {
    cargo_test(&slurm(), "_SENDI_TEST_LAUNCHER=srun --mpi=pmi2 --overcommit --distribution=cyclic");
}

#[test]
fn under_hydra() {
    let launcher = format!("_SENDI_TEST_LAUNCHER='{HYDRA}' -hosts {}", HOSTS.join(","));
    cargo_test(&Cluster::start(), &launcher);
}
