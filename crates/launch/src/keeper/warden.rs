//! The keeper's parent, and the sweep with which either clears up when the other has gone.

use std::process::Command;
use std::{env, fs, io};

use nix::errno::Errno;
use nix::sys::signal::{Signal, kill};
use nix::unistd::{Pid, getpid};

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
    if exit.success() { Ok(()) } else { Err(io::Error::other(format!("its keeper {}", describe(exit).1))) }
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

/// Found by their parent, since not every kernel has `/proc/PID/task/TID/children`.
fn children() -> impl Iterator<Item = Pid> {
    let me = getpid().to_string();
    fs::read_dir("/proc").into_iter().flatten().flatten().filter_map(move |entry| {
        let pid = entry.file_name().to_str()?.parse().ok()?;
        let stat = fs::read(entry.path().join("stat")).ok()?;
        // "PID (NAME) STATE PARENT ...", where the name may hold anything.
        let parent = stat.rsplit(|&byte| byte == b')').next()?.split(|&byte| byte == b' ').nth(2)?;
        (parent == me.as_bytes()).then(|| Pid::from_raw(pid))
    })
}
