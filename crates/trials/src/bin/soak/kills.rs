//! Short jobs, each of which loses one process to SIGKILL at a random moment from start-up to shutdown.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use nix::sys::signal::{Signal, kill};
use nix::sys::wait::{WaitPidFlag, WaitStatus, waitpid};
use nix::unistd::Pid;
use rand::RngExt;
use rand::seq::IndexedRandom;

use crate::rank::random;

/// A job that is still there after this long hangs.
const PATIENCE: Duration = Duration::from_secs(15);
const TRANSPORTS: [&str; 2] = ["shm", "tcp"];

#[derive(clap::Args)]
pub struct Options {
    /// The number of jobs.
    #[arg(long, default_value_t = 100)]
    jobs: u64,
    /// Decides the victims and the moments.
    #[arg(long, default_value_t = 1)]
    seed: u64,
}

impl Options {
    pub fn run(self) -> Result<()> {
        // Whatever a job orphans becomes a child of this process, so none can go unseen.
        nix::sys::prctl::set_child_subreaper(true)?;
        let (mut random, scratch) = (random(self.seed), tempfile::tempdir()?);
        let (mut victims, mut slowest) = (BTreeMap::new(), Duration::ZERO);
        let mut lifetime = Duration::ZERO;
        for job in 0..self.jobs {
            let btl = TRANSPORTS[(job / 10) as usize % TRANSPORTS.len()];
            if job % 10 == 0 {
                let (start, status) = (Instant::now(), command(btl, scratch.path()).status()?);
                ensure!(status.success(), "a job over {btl} fails even when left alone");
                lifetime = start.elapsed();
            }
            let launcher = Pid::from_raw(command(btl, scratch.path()).spawn()?.id() as i32);
            // Squared, since start-up is short and has the most steps.
            std::thread::sleep(lifetime.mul_f64(random.random_range(0.0..1.0f64).powi(2)));
            let &(victim, depth) = family(launcher, 0).choose(&mut random).expect("it holds the launcher");
            let _ = kill(victim, Signal::SIGKILL);
            *victims.entry(["launcher", "warden", "keeper", "rank"][depth.min(3)]).or_insert(0) += 1;
            let context = || format!("job {job} over {btl}, after killing the process at depth {depth}");
            slowest = slowest.max(outlive_all().with_context(context)?);
            check_files(scratch.path()).with_context(context)?;
        }
        println!(
            "{} jobs left nothing; killed {victims:?}; the slowest was gone after {slowest:.2?}",
            self.jobs
        );
        Ok(())
    }
}

fn command(btl: &str, scratch: &Path) -> Command {
    let mut command = Command::new(std::env::current_exe().expect("/proc is mounted"));
    command.args(["traffic", "--messages", "1", "--btl", btl]).current_dir(scratch).env("TMPDIR", scratch);
    command.stdout(Stdio::null()).stderr(Stdio::null());
    command
}

/// A process and its descendants, each with its depth.
fn family(head: Pid, depth: usize) -> Vec<(Pid, usize)> {
    let children = fs::read_to_string(format!("/proc/{head}/task/{head}/children")).unwrap_or_default();
    let children = children.split_whitespace().filter_map(|child| child.parse().ok()).map(Pid::from_raw);
    [(head, depth)].into_iter().chain(children.flat_map(|child| family(child, depth + 1))).collect()
}

/// Gives the time until this process had no descendant left.
fn outlive_all() -> Result<Duration> {
    let start = Instant::now();
    while let Ok(change) = waitpid(None, Some(WaitPidFlag::WNOHANG)) {
        if start.elapsed() > PATIENCE {
            let left = family(Pid::this(), 0).split_off(1);
            let states = left.iter().map(|(pid, _)| fs::read_to_string(format!("/proc/{pid}/stat")));
            let states: String = states.flatten().collect();
            left.iter().for_each(|(pid, _)| _ = kill(*pid, Signal::SIGKILL));
            bail!("these processes stayed:\n{states}");
        }
        if change == WaitStatus::StillAlive {
            std::thread::sleep(Duration::from_millis(2));
        }
    }
    Ok(start.elapsed())
}

/// Other programs use `/dev/shm` too, so only names that speak of sendi count there.
fn check_files(scratch: &Path) -> Result<()> {
    let shared = fs::read_dir("/dev/shm")?
        .flatten()
        .filter(|file| file.file_name().to_string_lossy().contains("sendi"));
    let left: Vec<_> = fs::read_dir(scratch)?.flatten().chain(shared).map(|file| file.path()).collect();
    ensure!(left.is_empty(), "these files stayed: {left:?}");
    Ok(())
}
