//! The same programs under Slurm and Hydra.

use nix::sys::signal::Signal::SIGKILL;

use super::*;

pub const HYDRA: &str = concat!(env!("CARGO_TARGET_TMPDIR"), "/hydra/bin/mpiexec");

pub fn slurm() -> Cluster {
    let cluster = Cluster::start();
    cluster.start_slurm();
    cluster
}

fn srun(cluster: &Cluster) -> Command {
    let mut command = cluster.login.command("srun");
    command.args(["--mpi=pmi2", "--nodes=4", "--ntasks=8"]);
    command
}

fn hydra(cluster: &Cluster) -> Command {
    let mut command = cluster.login.command(HYDRA);
    command.args(["-hosts", EVERYWHERE, "-n", "8"]);
    command
}

/// `sendi run` inside an allocation of all hosts, where ssh is of no use.
fn allocated(cluster: &Cluster) -> Command {
    cluster.login.shell("mount --bind /dev/null /etc/ssh/user_key");
    let mut command = cluster.login.command("salloc");
    command.args(["--nodes=4", "--ntasks=8"]).arg(sendi()).arg("run");
    command
}

#[test]
fn a_program_runs_under_srun_and_in_an_allocation() {
    let cluster = slurm();
    expect_two_on_each_host(&Job::run(srun(&cluster).args([ACTOR, "exchange"])));
    expect_two_on_each_host(&Job::run(allocated(&cluster).args([ACTOR, "exchange"])));
}

#[test]
fn srun_without_pmi_gets_the_remedy() {
    let cluster = slurm();
    let mut command = cluster.login.command("srun");
    Job::run(command.args(["--mpi=none", "--ntasks=4", ACTOR, "exchange"])).failed_saying(&["--mpi=pmi2"]);
}

#[test]
fn under_srun_a_killed_rank_is_missed_whether_or_not_ranks_talk() {
    let cluster = slurm();
    // Rank 4 is watched from another host, and rank 5 from its own.
    for (part, rank) in [("wait", 4), ("wait", 5), ("chatter", 4)] {
        let job = under_way(&mut srun(&cluster), part);
        let ranks = running(&cluster, "cedar", "actor");
        let victim = ranks.iter().find(|it| it.has_variable(&format!("PMI_RANK={rank}"))).unwrap();
        expect_end(&cluster, job, 5, &[&format!("rank {rank}"), "cedar"], || victim.signal(SIGKILL));
    }
}

#[test]
fn in_an_allocation_a_killed_rank_or_keeper_ends_the_job() {
    let cluster = slurm();
    for program in ["actor", "sendi"] {
        let job = under_way(&mut allocated(&cluster), "chatter");
        let victim = running(&cluster, "cedar", program).pop().unwrap();
        expect_end(&cluster, job, 5, &["cedar"], || victim.signal(SIGKILL));
    }
}

#[test]
fn a_program_runs_under_hydra_and_ends_with_any_rank() {
    let cluster = Cluster::start();
    expect_two_on_each_host(&Job::run(hydra(&cluster).args([ACTOR, "exchange"])));
    let job = under_way(&mut hydra(&cluster), "chatter");
    let victim = running(&cluster, "cedar", "actor").pop().unwrap();
    expect_end(&cluster, job, 5, &[], || victim.signal(SIGKILL));
}
