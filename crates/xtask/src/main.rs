//! `cargo xtask`: installs sendi, and runs the tests that need more than cargo.

mod packages;
mod workspace;

use clap::Parser;

/// Installs sendi, and runs the tests that need more than cargo.
#[derive(Parser)]
#[command(bin_name = "cargo xtask")]
enum Task {
    /// Installs those of these Debian packages that are missing.
    Packages(packages::Options),
}

fn main() -> anyhow::Result<()> {
    match Task::parse() {
        Task::Packages(options) => options.run(),
    }
}
