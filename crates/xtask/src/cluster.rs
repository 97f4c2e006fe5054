//! `cargo xtask test-cluster`: jobs on test hosts, started by ssh, Slurm and Hydra.

use anyhow::{Context, Result};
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
        let shell = workspace::shell()?;
        let target = shell.var("CARGO_TARGET_DIR").unwrap_or("target".into());
        let hydra = shell.current_dir().join(target).join("tmp/hydra");
        if !hydra.join("bin/mpiexec").exists() {
            cmd!(shell, "micromamba create -q -y -p {hydra} --override-channels -c conda-forge mpich")
                .run()
                .context("cannot install MPICH, whose launcher is Hydra: is micromamba on the PATH?")?;
        }
        cmd!(shell, "cargo build --package sendi-cli").run()?;
        let arguments = self.arguments;
        Ok(cmd!(shell, "cargo test --package sendi-cluster-tests --features cluster -- {arguments...}")
            .run()?)
    }
}
