//! `cargo xtask soak`: long random trials of real jobs.

use anyhow::Result;
use xshell::cmd;

use crate::workspace;

/// About a minute. An even seed has a small budget for unexpected messages.
const USUAL_TRIALS: [&str; 5] = [
    "traffic --btl shm --threads 1 --ranks 2 --seed 1 --seconds 12",
    "traffic --btl shm --threads 2 --ranks 4 --seed 2 --seconds 12",
    "traffic --btl tcp --threads 1 --ranks 4 --seed 4 --seconds 12",
    "traffic --btl tcp --threads 2 --ranks 2 --seed 3 --seconds 12",
    "kills --jobs 100",
];

#[derive(clap::Args)]
pub struct Options {
    /// One trial in place of the usual minute: `traffic` or `kills`, each of which has a `--help`.
    #[arg(trailing_var_arg = true)]
    trial: Vec<String>,
}

impl Options {
    pub fn run(self) -> Result<()> {
        let shell = workspace::shell()?;
        let usual = USUAL_TRIALS.map(|trial| trial.split(' ').map(String::from).collect());
        for trial in if self.trial.is_empty() { usual.into() } else { vec![self.trial] } {
            cmd!(shell, "cargo run --quiet --release --package sendi-trials --bin soak -- {trial...}")
                .run()?;
        }
        Ok(())
    }
}
