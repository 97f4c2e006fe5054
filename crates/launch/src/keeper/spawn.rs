//! Starting one rank.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, ErrorKind, PipeWriter};
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;
use std::process::{Command, Stdio};

use nix::fcntl::OFlag;
use nix::pty;
use nix::sched::{CpuSet, sched_getaffinity};
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use nix::sys::signal::Signal;
use nix::sys::termios::{self, SetArg};
use nix::unistd::Pid;

use super::rank::Rank;
use super::session::Session;
use crate::failure::explain;
use crate::protocol::{Fault, Plan, Seat};
use crate::sys::{self, Birth};
use crate::watch::set_nonblocking;
use crate::{BindTo, Program};

pub struct Spawner {
    pub plan: Plan,
    /// Empty unless ranks are bound.
    cores: Vec<CpuSet>,
    /// The limits that the keeper started with, which the ranks get.
    file_limits: (u64, u64),
}

impl Spawner {
    pub fn new(plan: Plan) -> io::Result<Self> {
        let (soft, hard) = getrlimit(Resource::RLIMIT_NOFILE)?;
        // Each rank costs the keeper up to five descriptors. If this fails, a shortage is reported later.
        let _ = setrlimit(Resource::RLIMIT_NOFILE, hard, hard);
        let cores = if plan.bind_to == BindTo::Core { cores()? } else { Vec::new() };
        Ok(Self { plan, cores, file_limits: (soft, hard) })
    }

    /// Starts this host's rank number `index`. The pipe is its input, if it gets any.
    pub fn spawn(&self, index: usize) -> Result<(Rank, Option<PipeWriter>), Fault> {
        let seat = self.plan.seats[index];
        let program = &self.plan.programs[seat.program];
        let origin = Path::new(&self.plan.directory);
        let directory = program.directory.as_ref().map_or(origin.into(), |path| origin.join(path));
        if !directory.is_dir() {
            let cause = format!("there is no directory {}: choose another with --wdir", directory.display());
            return Err(Fault::new(None, 1, cause));
        }
        let attempt = |path: &Path| self.start(index, seat, self.command(path, program, &directory));
        let path = Path::new(&program.path);
        let nearby = [&directory, origin].map(|base| base.join(path));
        let nearby = || nearby.iter().find(|path| path.is_file());
        let started = match attempt(path) {
            Err(error) if error.kind() == ErrorKind::NotFound => {
                nearby().map_or(Err(error), |path| attempt(path))
            }
            started => started,
        };
        started.map_err(|error| {
            let (status, cause) = match error.kind() {
                ErrorKind::NotFound if nearby().is_some() => {
                    (126, "its interpreter or loader is missing".into())
                }
                ErrorKind::NotFound if program.path.as_bytes().contains(&b'/') => (127, explain(&error)),
                ErrorKind::NotFound => (127, "it is not found in PATH or the working directory".into()),
                _ if matches!(error.raw_os_error(), Some(libc::EMFILE | libc::EAGAIN)) => {
                    (1, explain(&error))
                }
                _ => (126, explain(&error)),
            };
            Fault::new(None, status, format!("cannot start {}: {cause}", path.display()))
        })
    }

    fn command(&self, path: &Path, program: &Program, directory: &Path) -> Command {
        let mut command = Command::new(path);
        command.args(&program.args).current_dir(directory).env_remove(super::warden::GUARDED);
        command.envs(self.plan.env.iter().cloned()).env("PWD", directory).envs(program.env.iter().cloned());
        command
    }

    fn start(
        &self,
        index: usize,
        seat: Seat,
        mut command: Command,
    ) -> io::Result<(Rank, Option<PipeWriter>)> {
        let (session, socket) = Session::open(seat)?;
        let socket = sys::above_shell_range(socket)?;
        let (line, ranks_line) = super::line::open()?;
        command
            .env(sendi_diagnose::LINE_VARIABLE, ranks_line.as_raw_fd().to_string())
            .env(sendi_diagnose::OPTIONS_VARIABLE, self.plan.diagnosis.encode())
            .env("PMI_FD", socket.as_raw_fd().to_string())
            .env("PMI_RANK", seat.rank.to_string())
            .env("PMI_SIZE", self.plan.size.to_string())
            .env("MPI_LOCALRANKID", index.to_string())
            .env("MPI_LOCALNRANKS", self.plan.seats.len().to_string());

        let [out, err] = self.plan.terminals.map(output);
        let ((out, rank_out), (err, rank_err)) = (out?, err?);
        command.stdin(Stdio::null()).stdout(rank_out).stderr(rank_err);
        let mut input = None;
        if seat.rank == 0 && self.plan.has_input {
            let (reader, writer) = io::pipe()?;
            set_nonblocking(&writer)?;
            command.stdin(reader);
            input = Some(writer);
        }

        let birth = Birth {
            blocked: None,
            orphan_signal: Some(Signal::SIGKILL),
            inherited: vec![socket, ranks_line],
            cpus: index.checked_rem(self.cores.len()).map(|core| self.cores[core]),
            file_limits: Some(self.file_limits),
        };
        birth.arrange(&mut command);
        let pid = Pid::from_raw(command.spawn()?.id() as i32);
        Ok((
            Rank { number: seat.rank, pid: Some(pid), outputs: [Some(out), Some(err)], session, line },
            input,
        ))
    }
}

/// The keeper's end and the rank's end of one output. C buffers by line only on a terminal, so output bound
/// for one goes through one, while the system has any to spare.
fn output(to_terminal: bool) -> io::Result<(File, OwnedFd)> {
    let pipe = || io::pipe().map(|(reader, writer)| (reader.into(), writer.into()));
    let (ours, theirs) = if to_terminal { terminal().or_else(|_| pipe()) } else { pipe() }?;
    set_nonblocking(&ours)?;
    Ok((ours.into(), theirs))
}

fn terminal() -> io::Result<(OwnedFd, OwnedFd)> {
    let master = pty::posix_openpt(OFlag::O_RDWR | OFlag::O_NOCTTY | OFlag::O_CLOEXEC)?;
    pty::unlockpt(&master)?;
    let slave =
        File::options().read(true).write(true).custom_flags(libc::O_NOCTTY).open(pty::ptsname_r(&master)?)?;
    let mut modes = termios::tcgetattr(&slave)?;
    termios::cfmakeraw(&mut modes);
    termios::tcsetattr(&slave, SetArg::TCSANOW, &modes)?;
    Ok((master.into(), slave.into()))
}

/// The CPUs that this process may use, grouped by core.
fn cores() -> io::Result<Vec<CpuSet>> {
    let allowed = sched_getaffinity(Pid::from_raw(0))?;
    let mut cores = BTreeMap::new();
    for cpu in (0..CpuSet::count()).filter(|&cpu| allowed.is_set(cpu) == Ok(true)) {
        let siblings =
            fs::read_to_string(format!("/sys/devices/system/cpu/cpu{cpu}/topology/thread_siblings_list"));
        let first = siblings.ok().and_then(|list| list.split([',', '-', '\n']).next()?.parse().ok());
        cores.entry(first.unwrap_or(cpu)).or_insert_with(CpuSet::new).set(cpu)?;
    }
    Ok(cores.into_values().collect())
}
