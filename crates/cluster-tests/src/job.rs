//! A launcher that runs under a watchdog.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::process::{Child, Command, ExitStatus};
use std::time::{Duration, Instant};

/// Nothing that works takes this long, even on a loaded machine.
const PATIENCE: Duration = Duration::from_secs(150);

fn holds_in_time(mut condition: impl FnMut() -> bool) -> bool {
    let start = Instant::now();
    while !condition() {
        if start.elapsed() > PATIENCE {
            return false;
        }
        std::thread::sleep(Duration::from_millis(20));
    }
    true
}

/// Waits until `condition` holds, or panics with `what`.
pub fn eventually(what: &str, condition: impl FnMut() -> bool) {
    assert!(holds_in_time(condition), "gave up waiting until {what}");
}

/// A running launcher. It ends with its cluster at the latest.
pub struct Job {
    child: Child,
    /// Standard output and standard error.
    files: [File; 2],
}

/// How a launcher ended.
#[derive(Debug)]
pub struct Ended {
    /// Its exit status.
    pub status: ExitStatus,
    /// Its standard output.
    pub output: String,
    /// Its standard error.
    pub errors: String,
}

impl Job {
    /// Starts it.
    pub fn start(command: &mut Command) -> Self {
        let files = [(); 2].map(|()| tempfile::tempfile().unwrap());
        let [output, errors] = files.each_ref().map(|file| file.try_clone().unwrap());
        Self { child: command.stdout(output).stderr(errors).spawn().unwrap(), files }
    }

    /// Runs it to its end.
    pub fn run(command: &mut Command) -> Ended {
        Self::start(command).wait()
    }

    fn texts(&self) -> [String; 2] {
        self.files.each_ref().map(|file| {
            let mut bytes = vec![0; file.metadata().unwrap().len() as usize];
            file.read_exact_at(&mut bytes, 0).unwrap();
            String::from_utf8_lossy(&bytes).into()
        })
    }

    /// Whether the launcher has yet to exit.
    pub fn is_running(&mut self) -> bool {
        self.child.try_wait().unwrap().is_none()
    }

    /// Waits until the job has printed `text`.
    pub fn await_output(&mut self, text: &str) {
        holds_in_time(|| !self.is_running() || self.texts()[0].contains(text));
        assert!(self.texts()[0].contains(text), "the job never said {text:?}: {:#?}", self.texts());
    }

    /// Waits until the launcher exits.
    pub fn wait(mut self) -> Ended {
        assert!(holds_in_time(|| !self.is_running()), "the job hangs: {:#?}", self.texts());
        let [output, errors] = self.texts();
        Ended { status: self.child.wait().unwrap(), output, errors }
    }
}

impl Ended {
    /// Panics unless the job succeeded. Returns the lines of its output, sorted.
    #[track_caller]
    pub fn succeeded(&self) -> Vec<&str> {
        assert!(self.status.success(), "{}\n{}{}", self.status, self.output, self.errors);
        let mut lines: Vec<_> = self.output.lines().collect();
        lines.sort_unstable();
        lines
    }

    /// Panics unless the job failed and said each of `words`.
    #[track_caller]
    pub fn failed_saying(&self, words: &[&str]) {
        println!("{}", self.errors);
        assert!(!self.status.success(), "the job succeeded: {}", self.output);
        assert!(words.iter().all(|word| self.errors.contains(word)), "not all of {words:?} were said");
    }
}
