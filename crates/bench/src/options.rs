//! The command line, and the work that it asks for.

use std::path::PathBuf;

use anyhow::{Result, ensure};
use clap::{Args, ValueEnum, value_parser};
use sendi::raw::runtime::{BTL, IMMEDIATE};
use sendi_launch::HostOptions;

use crate::cases::{self, Case};
use crate::sweep::Variant;

const SWEEP: &str = "eager";
const RC_AND_SRQ: &str = "verbs-rc,verbs-srq";

/// The options of `sendi bench`.
#[derive(Debug, Args)]
#[command(about = None, long_about = None)]
pub struct Options {
    /// Run the cases whose names start so (default: the standard ones), or `eager` for the latency sweep
    #[arg(value_name = "CASE-PREFIX")]
    prefixes: Vec<String>,
    /// The number of ranks (default: 2)
    #[arg(short = 'n', value_name = "N", value_parser = value_parser!(u32).range(1..))]
    pub(crate) ranks: Option<u32>,
    /// How results are printed
    #[arg(long, value_enum, default_value_t)]
    pub(crate) format: Format,
    /// Run every case
    #[arg(long, conflicts_with_all = ["prefixes", "compare", "plot"])]
    all: bool,
    /// Name every case, and run none
    #[arg(long)]
    pub(crate) list: bool,
    /// Ask for calls from many threads, which the Rust library always allows
    #[arg(long)]
    multiple: bool,
    /// Take the buffers from the library's shared heap
    #[arg(long)]
    pub(crate) alloc_mem: bool,
    /// The transports to use, separated by commas (sets SENDI_BTL)
    #[arg(long, value_name = "NAMES")]
    btl: Option<String>,
    /// When a small send tries send-immediate (sets SENDI_IMMEDIATE)
    #[arg(long, value_name = "WHEN", value_parser = ["early", "late", "off"])]
    immediate: Option<String>,
    /// The inline size to request of an RDMA adapter, 0 for none (sets SENDI_VERBS_INLINE)
    #[arg(short = 'I', long, value_name = "BYTES", help_heading = "Latency sweep")]
    inline: Option<u32>,
    /// Measure these side by side
    #[arg(long, value_enum, value_name = "WHAT", help_heading = "Latency sweep")]
    compare: Option<Comparison>,
    /// Draw latency against size
    #[arg(long, value_name = "FILE.svg", help_heading = "Latency sweep")]
    pub(crate) plot: Option<PathBuf>,
    #[command(flatten)]
    pub(crate) hosts: HostOptions,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, ValueEnum)]
pub enum Format {
    /// Aligned columns, for people
    #[default]
    Table,
    /// `case value ns` on each line
    Plain,
    /// A line of headings, then comma-separated values
    Csv,
    /// One JSON document
    Json,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, ValueEnum)]
enum Comparison {
    /// Send-immediate tried early, late and never
    Immediate,
    /// The transports of --btl (default: verbs-rc and verbs-srq)
    Btl,
}

pub enum Work {
    Cases(Vec<Case>),
    Sweep(Vec<Variant>),
}

impl Options {
    /// The variables that the ranks need.
    pub(crate) fn settings(&self) -> Vec<(&'static str, String)> {
        let btl =
            if self.compare == Some(Comparison::Btl) { Some(self.compared()) } else { self.btl.clone() };
        let inline = self.inline.map(|bytes| bytes.to_string());
        let all = [(BTL.name, btl), (IMMEDIATE.name, self.immediate.clone()), ("SENDI_VERBS_INLINE", inline)];
        all.into_iter().filter_map(|(name, value)| Some((name, value?))).collect()
    }

    fn compared(&self) -> String {
        let inherited = || std::env::var(BTL.name).ok().filter(|names| !names.trim().is_empty());
        self.btl.clone().or_else(inherited).unwrap_or(RC_AND_SRQ.into())
    }

    pub(crate) fn work(&self, ranks: usize) -> Result<Work> {
        if self.all {
            return cases::select(&[String::new()], ranks).map(Work::Cases);
        }
        let sweeps = self.prefixes.iter().any(|prefix| prefix == SWEEP)
            || self.compare.is_some()
            || self.plot.is_some()
            || self.inline.is_some() && self.prefixes.is_empty();
        if !sweeps {
            return cases::select(&self.prefixes, ranks).map(Work::Cases);
        }
        if let Some(other) = self.prefixes.iter().find(|prefix| *prefix != SWEEP) {
            anyhow::bail!("`{SWEEP}`, --compare and --plot run the latency sweep alone: leave out {other:?}");
        }
        ensure!(ranks == 2, "the latency sweep is for 2 ranks, and the job has {ranks}: start it with -n 2");
        Ok(Work::Sweep(match self.compare {
            None => vec![Variant::AsSet],
            Some(Comparison::Immediate) => {
                ensure!(
                    self.immediate.is_none(),
                    "--compare immediate tries each policy: leave out --immediate"
                );
                Variant::POLICIES.into()
            }
            Some(Comparison::Btl) => {
                let listed = self.compared().to_lowercase();
                let names = listed.split(',').map(str::trim).filter(|name| !["", "self"].contains(name));
                let variants: Vec<_> = names.map(|name| Variant::Only(name.into())).collect();
                ensure!(
                    variants.len() >= 2,
                    "--compare btl needs two transports, but has {listed:?}: name them, as in --btl {RC_AND_SRQ}"
                );
                variants
            }
        }))
    }
}
