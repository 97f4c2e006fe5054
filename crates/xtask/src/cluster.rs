//! `cargo xtask test-cluster`: jobs on test hosts, started by ssh, Slurm and Hydra.

use anyhow::Result;
use xshell::cmd;

use crate::{packages, workspace};

const PACKAGES: &[&str] = &[
    "iproute2",
    "munge",
    "nftables",
    "openssh-client",
    "openssh-server",
    "slurm-client",
    "slurmctld",
    "slurmd",
];

#[derive(clap::Args)]
pub struct Options {
    /// Arguments for the test harness, such as part of a test's name or `--nocapture`.
    #[arg(allow_hyphen_values = true)]
    arguments: Vec<String>,
}

impl Options {
    pub fn run(self) -> Result<()> {
        packages::install(PACKAGES)?;
        packages::mpich()?;
        let shell = workspace::shell()?;
        cmd!(shell, "cargo build --package sendi-cli").run()?;
        // Built here, so that no watchdog has to wait for the compiler.
        cmd!(shell, "cargo test --no-run -p sendi-tests --test traffic -p sendi-examples --examples")
            .run()?;
        let arguments = self.arguments;
        Ok(cmd!(shell, "cargo test --package sendi-cluster-tests --features cluster -- {arguments...}")
            .run()?)
    }
}
