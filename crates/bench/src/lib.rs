//! The benchmarks behind `sendi bench`.
//!
//! The ranks measure, and rank 0 reports what they find as events. Those are presented by the process that
//! the user started, which has the terminal, or by rank 0 itself when another launcher started the job.

mod cases;
mod launch;
mod memory;
mod options;
mod report;
mod stamp;
mod sweep;

use std::io::Write;
use std::os::unix::process::CommandExt;
use std::process::Command;

use anyhow::{Context, Result, ensure};
pub use options::Options;
use sendi_launch::Failure;

use crate::memory::Memory;
use crate::report::{Event, Presenter, Report};

/// Runs the benchmarks as a rank of the job that started this process, or else launches a job of this
/// executable with the same arguments.
pub fn run(options: &Options) -> Result<(), Failure> {
    let usage = |error: anyhow::Error| Failure::usage(format!("{error:#}"));
    if options.list {
        let names: String = cases::all().map(|case| case.name + "\n").collect();
        return Ok(std::io::stdout().write_all(names.as_bytes())?);
    }
    if std::env::var_os("PMI_FD").is_some() {
        adopt_settings(options)?;
        return take_part(options).or_else(|error| sendi::abort(1, &format!("{error:#}")));
    }
    // Under a launcher that cannot be joined, each task would otherwise start a job of its own.
    sendi_pmi::Client::from_env().map_err(|error| usage(error.into()))?;
    let ranks = options.ranks.unwrap_or(2);
    options.work(ranks as usize).map_err(usage)?;
    launch::run(options, ranks, Presenter::new(options).map_err(usage)?)
}

/// The library reads its settings from the environment, so a rank that lacks some starts afresh with them.
fn adopt_settings(options: &Options) -> std::io::Result<()> {
    let settings = options.settings();
    if settings.iter().all(|(name, value)| std::env::var(name).as_ref() == Ok(value)) {
        return Ok(());
    }
    Err(Command::new(std::env::current_exe()?).args(std::env::args_os().skip(1)).envs(settings).exec())
}

fn take_part(options: &Options) -> Result<()> {
    let world = sendi::init()?;
    let size = world.size();
    ensure!(
        options.ranks.is_none_or(|ranks| ranks as usize == size),
        "the job has {size} ranks: leave out -n"
    );
    let work = options.work(size)?;
    let mut report: Box<Report> = match world.rank() {
        0 if launch::is_listening() => Box::new(launch::relay),
        0 => {
            let mut presenter = Presenter::new(options)?;
            Box::new(move |event| presenter.present(event))
        }
        _ => Box::new(|_| Ok(())),
    };
    let memory = Memory::new(options.alloc_mem).context("cannot allocate the buffers")?;
    match work {
        options::Work::Cases(cases) => cases::run(&world, cases, memory, &mut report)?,
        options::Work::Sweep(variants) => sweep::run(&world, &variants, memory, &mut report)?,
    }
    report(Event::End)?;
    Ok(world.finalize()?)
}
