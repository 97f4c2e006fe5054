//! Presenting what the ranks find: results on standard output, a progress bar on a terminal, and the plot.

mod plot;
mod sweep;

use std::io::{ErrorKind, Write};
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use serde::{Deserialize, Serialize};

use crate::Options;
use crate::options::Format;
use crate::sweep::Sweep;

/// Takes each event as it happens.
pub type Report = dyn FnMut(Event) -> Result<()>;

#[derive(Serialize, Deserialize)]
pub enum Event {
    /// How many steps there will be.
    Steps(usize),
    Step,
    Timing(Timing),
    Sweep(Sweep),
    End,
}

/// The result of one case.
#[derive(Serialize, Deserialize)]
pub struct Timing {
    pub case: String,
    pub ns: f64,
}

pub struct Presenter {
    format: Format,
    plot: Option<PathBuf>,
    bar: ProgressBar,
    timings: Vec<Timing>,
}

impl Presenter {
    pub fn new(options: &Options) -> Result<Self> {
        if let Some(path) = &options.plot {
            let is_svg = path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("svg"));
            ensure!(is_svg, "the plot is an SVG image, so {path:?} must end in .svg");
            let has_directory = std::path::absolute(path)?.parent().is_some_and(|parent| parent.is_dir());
            ensure!(has_directory, "cannot write the plot to {path:?}: make its directory first");
        }
        let style = ProgressStyle::with_template("{wide_bar} {pos}/{len}")?;
        let bar = ProgressBar::no_length().with_style(style).with_finish(ProgressFinish::AndClear);
        Ok(Self { format: options.format, plot: options.plot.clone(), bar, timings: Vec::new() })
    }

    pub fn present(&mut self, event: Event) -> Result<()> {
        match event {
            Event::Steps(steps) => self.bar.set_length(steps as u64),
            Event::Step => self.bar.inc(1),
            Event::Timing(timing) => {
                self.print(&timing_lines(self.format, &timing, self.timings.is_empty()))?;
                self.timings.push(timing);
            }
            Event::Sweep(sweep) => {
                self.print(&sweep::text(self.format, &sweep)?)?;
                if let Some(path) = &self.plot {
                    let image = plot::svg(&sweep)?;
                    std::fs::write(path, image)
                        .with_context(|| format!("cannot write the plot to {path:?}"))?;
                }
            }
            Event::End => {
                self.bar.finish_and_clear();
                if self.format == Format::Json && !self.timings.is_empty() {
                    self.print(&json(&self.timings)?)?;
                }
            }
        }
        Ok(())
    }

    /// A reader that has left, such as `head`, has seen all that it wants.
    fn print(&self, text: &str) -> Result<()> {
        match self.bar.suspend(|| std::io::stdout().write_all(text.as_bytes())) {
            Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
            result => result.context("cannot write the results"),
        }
    }
}

fn json(value: &impl Serialize) -> Result<String> {
    Ok(serde_json::to_string_pretty(value)? + "\n")
}

fn timing_lines(format: Format, Timing { case, ns }: &Timing, is_first: bool) -> String {
    let (heading, line) = match format {
        Format::Table => (format!("{:24}{:>14}\n", "case", "ns"), format!("{case:24}{ns:14.1}\n")),
        Format::Plain => (String::new(), format!("{case} {ns:.1} ns\n")),
        Format::Csv => ("case,ns\n".into(), format!("{case},{ns:.1}\n")),
        Format::Json => return String::new(),
    };
    if is_first { heading + &line } else { line }
}
