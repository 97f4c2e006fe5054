//! One host: its own name, network, processes and temporary files.

use std::fs;
use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use crate::eventually;

const PATH: &str = "/usr/sbin:/usr/bin:/sbin:/bin";

/// The first process of a host. It reaps orphans while it waits for its input to end, and when it exits the
/// kernel ends every other process there.
const INIT: &str = r#"
    hostname "$1"
    for file in "$2"/etc/*; do mount --bind "$file" "/etc/${file##*/}"; done
    mount -t sysfs sysfs /sys
    mount -t tmpfs tmpfs /run
    mount -t tmpfs tmpfs /dev/shm
    ip link set lo up
    ip address add 127.0.0.2/8 dev lo
    echo ready
    cat
    exit
"#;

/// A host of the cluster.
pub struct Host {
    /// Its host name.
    pub name: &'static str,
    holder: Child,
    directory: PathBuf,
}

/// A process on a host.
#[derive(Debug)]
pub struct Process {
    /// Its id outside the host.
    id: Pid,
    /// Its command line, with spaces between the words.
    pub command: String,
    /// The name of its program.
    pub name: String,
}

impl Process {
    /// Sends it a signal.
    pub fn signal(&self, signal: Signal) {
        kill(self.id, signal).unwrap();
    }

    /// Whether its environment has this `NAME=value`.
    pub fn has_variable(&self, variable: &str) -> bool {
        let environment = fs::read(format!("/proc/{}/environ", self.id)).unwrap_or_default();
        environment.split(|&byte| byte == 0).any(|entry| entry == variable.as_bytes())
    }
}

impl Host {
    pub(crate) fn start(name: &'static str, directory: &Path) -> Self {
        let mut holder = Command::new("unshare")
            .args(["--net", "--uts", "--ipc", "--pid", "--fork", "--mount-proc", "--kill-child"])
            .args(["bash", "--norc", "-ec", INIT, "init", name])
            .arg(directory)
            .env_clear()
            .env("PATH", PATH)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .expect("unshare starts");
        let mut line = String::new();
        BufReader::new(holder.stdout.as_mut().unwrap()).read_line(&mut line).unwrap();
        assert_eq!(line, "ready\n", "cannot make the host {name}, which takes root");
        Self { name, holder, directory: directory.into() }
    }

    pub(crate) fn id(&self) -> u32 {
        self.holder.id()
    }

    fn pid_namespace(&self) -> String {
        format!("/proc/{}/ns/pid_for_children", self.id())
    }

    /// A command that runs on this host, in the cluster's directory and with none of the test's variables.
    pub fn command(&self, program: impl AsRef<std::ffi::OsStr>) -> Command {
        let mut command = Command::new("nsenter");
        command.args(["--net", "--uts", "--ipc", "--mount", "--target", &self.id().to_string()]);
        command.arg(format!("--pid={}", self.pid_namespace()));
        command.args(["env", "--chdir"]).arg(&self.directory).arg(program);
        command.env_clear().env("PATH", PATH).env("HOME", &self.directory);
        command.env("SLURM_CONF", self.directory.join("slurm.conf")).stdin(Stdio::null());
        command
    }

    /// Runs a script on this host, which must succeed, and returns its output.
    pub fn shell(&self, script: &str) -> String {
        succeed(self.command("sh").args(["-ec", script]))
    }

    /// Runs a command in this host's network, and otherwise outside it.
    pub(crate) fn network_command(&self, words: &str) {
        let mut command = Command::new("nsenter");
        succeed(
            command
                .args(["--net", "--target", &self.id().to_string()])
                .args(words.split(' '))
                .env("PATH", PATH),
        );
    }

    pub(crate) fn await_port(&self, port: u16) {
        let listens = || !self.shell(&format!("ss -Hltn sport = :{port}")).is_empty();
        eventually(&format!("{} listens on port {port}", self.name), listens);
    }

    /// The processes that are alive on this host.
    pub fn processes(&self) -> Vec<Process> {
        let ours = fs::read_link(self.pid_namespace()).unwrap();
        let describe = |path: PathBuf| {
            let id = Pid::from_raw(path.file_name()?.to_str()?.parse().ok()?);
            fs::read_link(path.join("ns/pid")).ok().filter(|namespace| *namespace == ours)?;
            let command = String::from_utf8_lossy(&fs::read(path.join("cmdline")).ok()?).replace('\0', " ");
            let name = fs::read_to_string(path.join("comm")).ok()?.trim().into();
            // A zombie has no command line.
            (!command.is_empty()).then_some(Process { id, command, name })
        };
        fs::read_dir("/proc").unwrap().flatten().filter_map(|entry| describe(entry.path())).collect()
    }

    pub(crate) fn leftovers(&self) -> Vec<String> {
        let is_permanent = |process: &Process| match process.name.as_str() {
            "sshd" => process.command.contains("[listener]"),
            name => {
                ["cat", "munged", "slurmd", "slurmctld", "slurmscriptd"].contains(&name)
                    || process.command.contains(INIT)
            }
        };
        let processes = self.processes().into_iter().filter(|process| !is_permanent(process));
        let files = fs::read_dir(format!("/proc/{}/root/dev/shm", self.id())).unwrap().flatten();
        let files = files.map(|file| format!("{}: /dev/shm/{}", self.name, file.file_name().display()));
        processes.map(|process| format!("{}: {}", self.name, process.command)).chain(files).collect()
    }
}

impl Drop for Host {
    fn drop(&mut self) {
        // Closes the input of the first process, then waits for the end of all.
        _ = self.holder.wait();
    }
}

pub(crate) fn succeed(command: &mut Command) -> String {
    let output = command.output().unwrap_or_else(|error| panic!("cannot start {command:?}: {error}"));
    assert!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8_lossy(&output.stdout).into()
}
