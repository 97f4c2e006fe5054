//! `sendi run`.

use std::env;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::time::Duration;

use clap::{Args, CommandFactory, FromArgMatches, Parser, ValueHint};
use sendi::btl::settings::Settings;
use sendi_launch::hosts::MAX_RANKS;
use sendi_launch::{Diagnosis, Failure, HostOptions, Job, Output, Program};

use crate::{dialect, duration};

type Variable = (OsString, OsString);

/// Runs a program as the ranks of a job.
#[derive(Parser)]
#[command(
    version,
    args_override_self = true,
    override_usage = "sendi run [OPTIONS] PROGRAM [ARGS]... [: [-n N] [-x ...] [--wdir DIR] PROGRAM [ARGS]...]...",
    after_help = "The common options of Open MPI's mpirun and of Hydra's mpiexec are understood too."
)]
pub struct Options {
    #[command(flatten)]
    first: Part,
    /// Start each line of output with its rank
    #[arg(long)]
    tag_output: bool,
    /// End the job with status 124 after this time, such as 90, 1.5m or 2h
    #[arg(long, value_name = "TIME", value_parser = duration::parse)]
    timeout: Option<Duration>,
    /// The transports to use, such as shm,tcp (sets SENDI_BTL)
    #[arg(long, value_name = "NAMES")]
    btl: Option<String>,
    /// When send-immediate is tried: early, late or off (sets SENDI_IMMEDIATE)
    #[arg(long, value_name = "WHEN")]
    immediate: Option<String>,
    /// Print each peer's sendi, eager and bulk lists (sets SENDI_SHOW_ROUTES)
    #[arg(long)]
    show_routes: bool,
    #[command(flatten)]
    hosts: HostOptions,
    #[command(flatten)]
    diagnosis: Diagnosis,
}

/// One program of a job. The first one's variables and directory are the defaults of the others.
#[derive(Args)]
pub struct Part {
    /// The number of ranks, also -np (default: every slot)
    #[arg(short = 'n', long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..=i64::from(MAX_RANKS)))]
    ranks: Option<u32>,
    /// Set a variable for the ranks, or pass on its value here
    #[arg(short = 'x', long, value_name = "NAME[=VALUE]")]
    export: Vec<OsString>,
    /// Hydra's `-env`, which never reaches another program.
    #[arg(long, hide = true)]
    export_here: Vec<OsString>,
    /// The ranks' working directory
    #[arg(long, value_name = "DIR", value_hint = ValueHint::DirPath)]
    wdir: Option<OsString>,
    /// The program and its arguments. A lone `:` starts another program, unless `--` came before
    #[arg(required = true, trailing_var_arg = true, value_name = "PROGRAM", value_hint = ValueHint::CommandWithArguments)]
    command: Vec<OsString>,
}

/// Runs the job that `args` describe. `name` is the command as the user typed it.
pub fn main(name: &str, args: &[OsString]) -> Result<(), Failure> {
    let grammar = Options::command().name("sendi").bin_name(name).no_binary_name(true);
    let mut parts = dialect::translate(args, &grammar).map_err(Failure::usage)?.into_iter();
    let options: Options = parse(grammar, parts.next().unwrap_or_default());
    let later = Part::augment_args(clap::Command::new("sendi")).no_binary_name(true).args_override_self(true);
    let later = later.override_usage("... : [-n N] [-x NAME[=VALUE]] [--wdir DIR] PROGRAM [ARGS]...");
    options.launch(parts.map(|words| parse(later.clone(), words)).collect())
}

fn parse<T: FromArgMatches>(grammar: clap::Command, words: Vec<OsString>) -> T {
    T::from_arg_matches(&grammar.get_matches_from(words)).unwrap_or_else(|error| error.exit())
}

impl Options {
    pub fn launch(self, later: Vec<Part>) -> Result<(), Failure> {
        let settings = [
            ("SENDI_BTL", self.btl),
            ("SENDI_IMMEDIATE", self.immediate),
            ("SENDI_SHOW_ROUTES", self.show_routes.then(|| "on".into())),
        ];
        let settings = settings.into_iter().filter_map(|(name, value)| Some((name.into(), value?.into())));
        let common = Program {
            env: variables(&self.first.export)?.into_iter().chain(settings).collect(),
            directory: self.first.wdir.clone(),
            ..Program::default()
        };
        let parts = [Part { export: Vec::new(), ..self.first }].into_iter().chain(later);
        let programs = parts.map(|part| part.into_program(&common)).collect::<Result<_, _>>()?;
        let output = Output::Merged { tagged: self.tag_output };
        Job {
            hosts: self.hosts,
            timeout: self.timeout,
            diagnosis: self.diagnosis,
            output,
            forward_input: true,
            ..Job::new(programs)
        }
        .run()
    }
}

impl Part {
    fn into_program(mut self, common: &Program) -> Result<Program, Failure> {
        let env = [common.env.clone(), variables(&self.export)?, variables(&self.export_here)?].concat();
        check_settings(&env)?;
        let directory = self.wdir.or_else(|| common.directory.clone());
        Ok(Program { ranks: self.ranks, path: self.command.remove(0), args: self.command, env, directory })
    }
}

/// Reads each `NAME=VALUE` or `NAME`. Scripts pass on names that may be unset, which is no error.
fn variables(exports: &[OsString]) -> Result<Vec<Variable>, Failure> {
    let variable = |export: &OsString| {
        let mut halves = export.as_bytes().splitn(2, |&byte| byte == b'=').map(OsStr::from_bytes);
        let name = halves.next().filter(|name| !name.is_empty());
        let name = name.ok_or_else(|| Failure::usage(format!("-x {export:?} names no variable")))?;
        Ok(halves.next().map(OsString::from).or_else(|| env::var_os(name)).map(|value| (name.into(), value)))
    };
    exports.iter().map(variable).filter_map(Result::transpose).collect()
}

/// Finds a bad setting here, so that it gives one message and not one from each rank. An unknown name that
/// `-x` gives is left to the ranks, since it may belong to a transport of the program's own.
fn check_settings(given: &[Variable]) -> Result<(), Failure> {
    let declared = sendi::raw::runtime::settings(&sendi::raw::built_in());
    let inherited = env::vars_os().filter(|(name, _)| given.iter().all(|(other, _)| other != name));
    let given = given.iter().filter(|(name, _)| declared.iter().any(|setting| name == setting.name));
    Settings::read(&declared, inherited.chain(given.cloned())).map(drop).map_err(|bad| Failure::usage(bad.0))
}
