//! Long random trials of real jobs. The one program is the launcher, the keeper and the ranks.

mod kills;
mod rank;
mod traffic;

use anyhow::Result;
use clap::Parser;

/// Long random trials of real jobs.
#[derive(Parser)]
#[command(bin_name = "cargo xtask soak")]
enum Trial {
    /// Checks every byte of random traffic, while ranks are stopped and continued.
    Traffic(traffic::Options),
    /// Kills one process of each of many jobs, and checks that nothing hangs or is left.
    Kills(kills::Options),
    #[command(hide = true)]
    Rank(rank::Work),
}

fn main() -> Result<()> {
    if std::env::args().nth(1).as_deref() == Some(sendi_launch::KEEPER_FLAG) {
        sendi_launch::keep();
    }
    match Trial::parse() {
        Trial::Traffic(options) => options.run(),
        Trial::Kills(options) => options.run(),
        Trial::Rank(work) => work.run(),
    }
}
