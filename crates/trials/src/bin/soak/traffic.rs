//! The launcher of the soak's ranks, which stops and continues them as they work.

use std::io::Write;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::time::Duration;

use anyhow::Result;
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use rand::RngExt;
use rand::seq::IndexedRandom;
use sendi_launch::{Job, Output, Program};

use crate::rank::{Work, random};

/// How far a job may overrun before it is taken to hang.
const OVERRUN: Duration = Duration::from_secs(60);

#[derive(clap::Args)]
pub struct Options {
    /// The transport between the ranks.
    #[arg(long, default_value = "shm")]
    btl: String,
    /// The number of ranks.
    #[arg(long, default_value_t = 3)]
    ranks: u32,
    #[command(flatten)]
    work: Work,
}

impl Options {
    pub fn run(self) -> Result<()> {
        let Work { seed, threads, messages, seconds } = self.work;
        let args =
            format!("rank --seed {seed} --threads {threads} --messages {messages} --seconds {seconds}");
        // A budget this small runs out in most rounds.
        let budget = if seed % 2 == 0 { "256K" } else { "" };
        let env =
            [("SENDI_BTL", &*self.btl), ("SENDI_TCP_INTERFACES", "lo"), ("SENDI_UNEXPECTED_BUDGET", budget)];
        let program = Program {
            ranks: Some(self.ranks),
            path: std::env::current_exe()?.into(),
            args: args.split(' ').map(Into::into).collect(),
            env: env.map(|(name, value)| (name.into(), value.into())).into(),
            directory: None,
        };
        let (announce, announced) = mpsc::channel();
        let mut announce = Some(announce);
        let output = Output::Captured(Box::new(move |_, _, bytes| {
            for line in String::from_utf8_lossy(bytes).split_inclusive('\n') {
                match line.strip_prefix("pid ").and_then(|pid| pid.trim().parse().ok()) {
                    Some(pid) => announce.iter().for_each(|announce| _ = announce.send(Pid::from_raw(pid))),
                    // The ranks are about to end, and their ids to be anybody's.
                    None => (announce, _) = (None, std::io::stdout().write_all(line.as_bytes())),
                }
            }
        }));
        std::thread::spawn(move || stop_and_continue(&announced, seed));
        let timeout = Some(Duration::from_secs(seconds) + OVERRUN);
        Ok(Job { output, timeout, forward_signals: false, ..Job::new(vec![program]) }.run()?)
    }
}

/// Now and then a stop lasts long enough for the others to stall, which must not pass for a deadlock.
fn stop_and_continue(announced: &Receiver<Pid>, seed: u64) {
    let (mut random, mut ranks) = (random(seed), Vec::new());
    loop {
        match announced.recv_timeout(Duration::from_millis(random.random_range(1..200))) {
            Ok(rank) => ranks.push(rank),
            Err(RecvTimeoutError::Disconnected) => return,
            Err(RecvTimeoutError::Timeout) => {
                let Some(&rank) = ranks.choose(&mut random) else { continue };
                let longest = if random.random_ratio(1, 100) { 1500 } else { 20 };
                let _ = kill(rank, Signal::SIGSTOP);
                std::thread::sleep(Duration::from_millis(random.random_range(0..longest)));
                let _ = kill(rank, Signal::SIGCONT);
            }
        }
    }
}
