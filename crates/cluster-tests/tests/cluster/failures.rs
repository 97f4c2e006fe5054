//! Jobs started by ssh that lose a part.

use nix::sys::signal::Signal::SIGKILL;

use super::*;

fn chattering() -> (Cluster, Job) {
    let cluster = Cluster::start();
    let job = under_way(&mut launch(&cluster, &["-H", EVERYWHERE]), "chatter");
    (cluster, job)
}

fn on_login(cluster: &Cluster, pick: impl Fn(&Process) -> bool) -> Process {
    cluster.login.processes().into_iter().find(pick).expect("the process runs")
}

#[test]
fn a_killed_rank_ends_the_job() {
    let (cluster, job) = chattering();
    let rank =
        running(&cluster, "cedar", "actor").into_iter().find(|it| it.has_variable("PMI_RANK=5")).unwrap();
    expect_end(&cluster, job, 5, &["rank 5", "cedar", "SIGKILL"], || rank.signal(SIGKILL));
}

#[test]
fn a_killed_keeper_ends_the_job() {
    let (cluster, job) = chattering();
    let keepers = running(&cluster, "birch", "sendi");
    expect_end(&cluster, job, 5, &["birch"], || keepers.last().unwrap().signal(SIGKILL));
}

#[test]
fn a_cut_ssh_connection_ends_the_job() {
    let (cluster, job) = chattering();
    let ssh = on_login(&cluster, |it| it.name == "ssh" && it.command.contains("dogwood"));
    expect_end(&cluster, job, 5, &["dogwood"], || ssh.signal(SIGKILL));
}

#[test]
fn a_killed_launcher_ends_the_job() {
    let (cluster, job) = chattering();
    let launcher = on_login(&cluster, |it| it.name == "sendi");
    expect_end(&cluster, job, 5, &[], || launcher.signal(SIGKILL));
}
