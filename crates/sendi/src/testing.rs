//! The harness behind [`#[sendi::test]`](macro@crate::test).
//!
//! The test executable is its own launcher. It runs itself again, for this one test, as each keeper and as
//! each rank, so nothing needs to be installed.
//!
//! `SENDI_` variables reach the ranks, and these run a whole suite somewhere else:
//!
//! | Variable | Meaning |
//! | --- | --- |
//! | `_SENDI_TEST_HOSTS` | hosts that share the build directory, as for `sendi run -H`; each gets a rank in turn |
//! | `_SENDI_TEST_AGENT` | the command that reaches them, as for `--launch-agent` |
//! | `_SENDI_TEST_LAUNCHER` | a shell command, such as `srun --mpi=pmi2`, to which `-n N` and the test are added |
//! | `_SENDI_TEST_SLOWDOWN` | a whole number that multiplies every time limit, as under emulation |
//! | `_SENDI_TEST_WRAPPER` | words to put before each rank's executable, such as `valgrind -q` |

use std::collections::BTreeMap;
use std::env;
use std::ffi::OsString;
use std::ops::{Range, RangeInclusive};
use std::process::{self, ExitCode, Termination};
use std::sync::mpsc;
use std::time::Duration;

use sendi_btl::Component;
use sendi_launch::{Failure, HostOptions, Job, MapBy, Output, Program};

use crate::Communicator;

const ROLE: &str = "_SENDI_TEST_ROLE";
/// The last that the standard test runner prints before it calls a test.
const RUNNER_BANNER: &str = "\nrunning 1 test\n";

/// One number of ranks, or several: `4`, `[1, 2, 5]` or `1..=9`.
pub trait RankCounts {
    /// Each number.
    fn counts(self) -> Vec<u32>;
}

impl RankCounts for u32 {
    fn counts(self) -> Vec<u32> {
        vec![self]
    }
}

impl<const N: usize> RankCounts for [u32; N] {
    fn counts(self) -> Vec<u32> {
        self.into()
    }
}

impl RankCounts for Range<u32> {
    fn counts(self) -> Vec<u32> {
        self.collect()
    }
}

impl RankCounts for RangeInclusive<u32> {
    fn counts(self) -> Vec<u32> {
        self.collect()
    }
}

/// A multi-rank test. Its methods are the options of [`#[sendi::test]`](macro@crate::test).
#[derive(Debug)]
#[must_use]
pub struct Test {
    name: String,
    counts: Vec<u32>,
    timeout: Duration,
    env: Vec<(OsString, OsString)>,
    fails_with: Option<&'static str>,
    transports: Vec<Component>,
}

impl Test {
    #[doc(hidden)]
    pub fn new(module_path: &str, function: &str) -> Self {
        let name = module_path.split("::").skip(1).chain([function]).collect::<Vec<_>>().join("::");
        Self {
            name,
            counts: Vec::new(),
            timeout: Duration::from_secs(60),
            env: Vec::new(),
            fails_with: None,
            transports: Vec::new(),
        }
    }

    /// Runs the test once for each of these numbers of ranks.
    pub fn ranks(self, counts: impl RankCounts) -> Self {
        Self { counts: counts.counts(), ..self }
    }

    /// Fails a run that takes more than this many seconds; 60 by default.
    pub fn timeout(self, seconds: u32) -> Self {
        Self { timeout: Duration::from_secs(seconds.into()), ..self }
    }

    /// Sets variables for the ranks.
    pub fn env<const N: usize>(mut self, variables: [(&str, &str); N]) -> Self {
        self.env.extend(variables.map(|(name, value)| (name.into(), value.into())));
        self
    }

    /// Expects every run to fail, with this text in the launcher's message or in a rank's output.
    pub fn fails_with(self, text: &'static str) -> Self {
        Self { fails_with: Some(text), ..self }
    }

    /// Gives the ranks transports beside the built-in ones, as [`init_with`](crate::init_with) does.
    pub fn transports<const N: usize>(self, transports: [Component; N]) -> Self {
        Self { transports: transports.into(), ..self }
    }

    #[doc(hidden)]
    #[track_caller]
    pub fn run<T: Termination>(self, body: fn(&Communicator) -> T) {
        match env::var(ROLE).as_deref() {
            Ok("keeper") => sendi_launch::keep(),
            Ok(_) => be_rank(&self.transports, body),
            Err(_) => assert!(!self.counts.is_empty(), "the test has no number of ranks to run with"),
        }
        for &count in &self.counts {
            let (outcome, outputs) = self.launch(count);
            let transcript = transcript(outputs, outcome.as_ref().err().and_then(|failure| failure.rank));
            let report = outcome.map_err(|failure| format!("{failure}\n{transcript}"));
            match (report, self.fails_with) {
                (Ok(()), None) => print!("{transcript}"),
                (Err(report), Some(text)) if report.contains(text) => print!("{report}"),
                (Ok(()), Some(text)) => {
                    panic!("with {count} ranks: it did not fail with {text:?}\n{transcript}")
                }
                (Err(report), _) => panic!("with {count} ranks: {report}"),
            }
        }
    }

    /// How one run ended, and what each rank wrote.
    fn launch(&self, count: u32) -> (Result<(), Failure>, BTreeMap<u32, Vec<u8>>) {
        let (pieces, received) = mpsc::channel();
        let output =
            Output::Captured(Box::new(move |rank, _, bytes| _ = pieces.send((rank, bytes.to_vec()))));
        let mut hosts =
            HostOptions { host: vec!["localhost".into()], map_by: MapBy::Node, ..Default::default() };
        let mut command = self.command("rank");
        let mut ranks = Some(count);
        if let Ok(launcher) = env::var("_SENDI_TEST_LAUNCHER") {
            // The other launcher is the one rank of a job, which gives it the time limit and the sweep.
            let script = format!("unset PMI_FD PMI_RANK PMI_SIZE; exec {launcher} -n {count} \"$@\"");
            command.splice(..0, ["sh", "-c", &script, "sh"].map(OsString::from));
            ranks = Some(1);
        } else if let Ok(list) = env::var("_SENDI_TEST_HOSTS") {
            (hosts.host, hosts.launch_agent) = (vec![list], env::var("_SENDI_TEST_AGENT").ok());
        }
        let program =
            Program { ranks, path: command.remove(0), args: command, env: self.env.clone(), directory: None };
        let slowdown =
            env::var("_SENDI_TEST_SLOWDOWN").map_or(1, |text| text.parse().expect("a whole number"));
        let (timeout, keeper) = (Some(self.timeout * slowdown), Some(self.command("keeper")));
        let outcome =
            Job { hosts, timeout, output, keeper, forward_signals: false, ..Job::new(vec![program]) }.run();

        let mut outputs = BTreeMap::<u32, Vec<u8>>::new();
        received.try_iter().for_each(|(rank, bytes)| outputs.entry(rank).or_default().extend(bytes));
        (outcome, outputs)
    }

    /// The command that runs this test alone, in a role.
    fn command(&self, role: &str) -> Vec<OsString> {
        let executable = env::current_exe().expect("the test executable has a path");
        let args = [&self.name, "--exact", "--include-ignored", "--nocapture", "--quiet", "--test-threads=1"];
        let wrapper = env::var("_SENDI_TEST_WRAPPER").ok().filter(|_| role == "rank").unwrap_or_default();
        let mut command = vec!["env".into(), format!("{ROLE}={role}").into()];
        command.extend(wrapper.split_whitespace().map(OsString::from));
        command.into_iter().chain([executable.into()]).chain(args.map(OsString::from)).collect()
    }
}

fn be_rank<T: Termination>(transports: &[Component], body: fn(&Communicator) -> T) -> ! {
    let world = crate::init_with(transports).unwrap_or_else(|error| crate::abort(1, &error.to_string()));
    if body(&world).report() != ExitCode::SUCCESS {
        crate::abort(1, "the test returned an error");
    }
    world.finalize().unwrap_or_else(|error| crate::abort(1, &error.to_string()));
    process::exit(0)
}

/// Each rank's output under a heading, the culprit's first.
fn transcript(outputs: BTreeMap<u32, Vec<u8>>, culprit: Option<u32>) -> String {
    let mut outputs = Vec::from_iter(outputs);
    outputs.sort_by_key(|&(rank, _)| Some(rank) != culprit);
    let section = |(rank, bytes): (u32, Vec<u8>)| {
        let text = String::from_utf8_lossy(&bytes).replace(RUNNER_BANNER, "");
        (!text.trim().is_empty()).then(|| format!("---- rank {rank} ----\n{}\n", text.trim_matches('\n')))
    };
    outputs.into_iter().filter_map(section).collect()
}
