//! Running the launcher under a watchdog, and finding the processes of its job.

use std::ffi::OsStr;
use std::fs;
use std::io::{BufRead, BufReader, Read};
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::{Child, ChildStdout, Command, Stdio};
use std::sync::mpsc;
use std::thread;
use std::time::{Duration, Instant};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use tempfile::TempDir;

pub const SENDI: &str = env!("CARGO_BIN_EXE_sendi");
/// Far longer than any test takes, and far shorter than the `sleep 100` of a rank that is left running.
const WATCHDOG: Duration = Duration::from_secs(30);

/// Stands in for ssh: a fresh environment and directory, a chatty login, and the command through a shell.
const AGENT: &str = r#"host=$1; shift; cd /
case $host in
  unknown) echo "ssh: Could not resolve hostname $host" >&2; exit 255;;
  mute) exec sleep 100;;
  old) printf '\nsendi keeper, version 0.0.1\n'; exec sleep 100;;
esac
echo "Welcome to $host"
cat | env -i PATH="$PATH" SANDBOX="$SANDBOX" HOST="$host" sh -c "$*" | cat
"#;

/// A directory to work in. Its path, in the environment, marks every process that one test started.
pub struct Sandbox(TempDir);

impl Sandbox {
    pub fn new() -> Self {
        let sandbox = Self(TempDir::new().unwrap());
        sandbox.write("agent", AGENT);
        sandbox
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().canonicalize().unwrap().join(name)
    }

    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) {
        fs::write(self.path(name), contents).unwrap();
    }

    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        command.env_clear().env("PATH", std::env::var_os("PATH").unwrap()).env("SANDBOX", self.0.path());
        command.current_dir(&self.0).stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
        command
    }

    /// `sendi run` with these words, reaching other hosts by the stand-in for ssh.
    pub fn run(&self, words: &str) -> Command {
        let mut command = self.command(SENDI);
        command.args(["run", "--launch-agent"]).arg(format!("sh '{}'", self.path("agent").display()));
        command.args(words.split_whitespace());
        command
    }

    /// The same, with a script as the program.
    pub fn script(&self, options: &str, script: &str) -> Command {
        let mut command = self.run(options);
        command.args(["bash", "-c", script]);
        command
    }

    /// A script in which `$0` is sendi.
    pub fn shell(&self, script: &str) -> Command {
        let mut command = self.command("bash");
        command.args(["-c", script, SENDI]);
        command
    }

    pub fn processes(&self) -> Vec<Pid> {
        let mark = format!("SANDBOX={}\0", self.0.path().display());
        let is_marked = |path: &Path| {
            fs::read(path.join("environ"))
                .is_ok_and(|environ| String::from_utf8_lossy(&environ).contains(&mark))
        };
        let entries = fs::read_dir("/proc").unwrap().flatten().filter(|entry| is_marked(&entry.path()));
        entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).map(Pid::from_raw).collect()
    }

    #[track_caller]
    pub fn assert_empties(&self) {
        eventually("every process of the job has gone", || self.processes().is_empty());
    }
}

impl Drop for Sandbox {
    fn drop(&mut self) {
        self.processes().into_iter().for_each(|pid| _ = kill(pid, Signal::SIGKILL));
    }
}

#[track_caller]
pub fn eventually(what: &str, mut condition: impl FnMut() -> bool) {
    let deadline = Instant::now() + WATCHDOG;
    while !condition() {
        assert!(Instant::now() < deadline, "it never happened that {what}");
        thread::sleep(Duration::from_millis(10));
    }
}

/// A field of `/proc/PID/stat`, counted from the state.
pub fn stat(pid: Pid, field: usize) -> String {
    let stat = fs::read_to_string(format!("/proc/{pid}/stat")).unwrap();
    stat.rsplit(')').next().unwrap().split_whitespace().nth(field).unwrap().into()
}

pub fn parent(pid: Pid) -> Pid {
    Pid::from_raw(stat(pid, 1).parse().unwrap())
}

pub trait Launch {
    fn start(&mut self) -> Running;

    fn finish(&mut self) -> Ended {
        self.start().finish()
    }
}

impl Launch for Command {
    fn start(&mut self) -> Running {
        let mut child = self.spawn().unwrap();
        let (pid, (watchdog, called_off)) = (Pid::from_raw(child.id() as i32), mpsc::channel());
        thread::spawn(move || {
            if called_off.recv_timeout(WATCHDOG) == Err(mpsc::RecvTimeoutError::Timeout) {
                let _ = kill(pid, Signal::SIGKILL);
            }
        });
        Running { out: child.stdout.take().map(BufReader::new), child, pid, _watchdog: watchdog }
    }
}

pub struct Running {
    pub child: Child,
    pub pid: Pid,
    pub out: Option<BufReader<ChildStdout>>,
    _watchdog: mpsc::Sender<()>,
}

impl Running {
    pub fn line(&mut self) -> String {
        self.out.as_mut().unwrap().lines().next().expect("the job printed no more").unwrap()
    }

    /// Reads a line that holds a process id.
    pub fn printed_pid(&mut self) -> Pid {
        Pid::from_raw(self.line().parse().unwrap())
    }

    pub fn signal(&self, signal: Signal) {
        kill(self.pid, signal).unwrap();
    }

    pub fn finish(self) -> Ended {
        let reader = thread::spawn(move || {
            let mut bytes = Vec::new();
            self.out.map(|mut out| out.read_to_end(&mut bytes).unwrap());
            bytes
        });
        let output = self.child.wait_with_output().unwrap();
        let status = output.status.code().unwrap_or_else(|| -output.status.signal().unwrap());
        Ended { status, bytes: reader.join().unwrap(), err: String::from_utf8_lossy(&output.stderr).into() }
    }
}

pub struct Ended {
    /// Negative for death by a signal.
    pub status: i32,
    pub bytes: Vec<u8>,
    pub err: String,
}

impl Ended {
    /// The lines of a job that succeeded, sorted.
    #[track_caller]
    pub fn lines(&self) -> Vec<String> {
        assert_eq!(self.status, 0, "{}", self.err);
        let mut lines: Vec<String> = String::from_utf8_lossy(&self.bytes).lines().map(String::from).collect();
        lines.sort();
        lines
    }

    /// Asserts the status, and that the launcher gave one message, which holds every phrase.
    #[track_caller]
    pub fn assert_failed(&self, status: i32, phrases: &[&str]) {
        let messages: Vec<_> = self.err.lines().filter(|line| line.starts_with("sendi: ")).collect();
        assert_eq!((self.status, messages.len()), (status, 1), "{}", self.err);
        assert!(phrases.iter().all(|phrase| messages[0].contains(phrase)), "{}", self.err);
    }
}
