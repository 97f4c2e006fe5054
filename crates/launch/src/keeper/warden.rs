//! The keeper's parent, and the sweep with which either clears up when the other has gone.

use std::process::Command;
use std::{env, fs, io};

use nix::errno::Errno;
use nix::sys::signal::{Signal, kill};
use nix::sys::wait::{Id, WaitPidFlag, waitid};
use nix::unistd::Pid;

use crate::failure::describe;
use crate::sys::{self, Birth};

/// Set for a keeper by its warden.
pub const GUARDED: &str = "_SENDI_GUARDED";

/// Runs this program again as the keeper, and kills whatever is left when that ends.
pub fn guard() -> io::Result<()> {
    let mut command = Command::new(env::current_exe()?);
    command.args(env::args_os().skip(1)).env(GUARDED, "1");
    // Blocked from birth, they are blocked in every thread that the keeper's program may have.
    let birth =
        Birth { blocked: Some(super::signals()), orphan_signal: Some(Signal::SIGHUP), ..Birth::default() };
    birth.arrange(&mut command);
    let exit = command.status()?;
    sweep();
    exit.success().ok_or_else(|| io::Error::other(format!("its keeper {}", describe(exit).1)))
}

/// Kills every descendant. The caller is a subreaper, so each generation becomes its children in turn.
pub fn sweep() {
    loop {
        match sys::reap(libc::WNOHANG) {
            Ok(Some(_)) | Err(Errno::EINTR) => {}
            Ok(None) => {
                let killed = children().filter(|&child| kill(child, Signal::SIGKILL).is_ok()).count();
                if killed == 0 {
                    return;
                }
                (0..killed).for_each(|_| _ = sys::reap(0));
            }
            Err(_) => return,
        }
    }
}

/// Not every kernel has `/proc/PID/task/TID/children`, and `/proc` may number the processes of another PID
/// namespace. So it only offers numbers, and the kernel says which of them are children.
fn children() -> impl Iterator<Item = Pid> {
    let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
    let pids = entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).map(Pid::from_raw);
    let only_look = WaitPidFlag::WEXITED | WaitPidFlag::WNOHANG | WaitPidFlag::WNOWAIT;
    // nix gives EINVAL for a child that a real-time signal has killed.
    pids.filter(move |&pid| matches!(waitid(Id::Pid(pid), only_look), Ok(_) | Err(Errno::EINVAL)))
}

#[test]
fn only_children_are_found() {
    let mut child = Command::new("sleep").arg("30").spawn().unwrap();
    let found: Vec<_> = children().collect();
    child.kill().and_then(|()| child.wait()).unwrap();
    assert_eq!(found, [Pid::from_raw(child.id() as i32)]);
}
