//! Filters on a rank's own system calls.

use nix::libc;
use seccompiler::{BpfProgram, SeccompAction, SeccompFilter};

fn filter(calls: &[i64], listed: SeccompAction, others: SeccompAction) -> BpfProgram {
    let rules = calls.iter().map(|&call| (call, Vec::new())).collect();
    let architecture = std::env::consts::ARCH.try_into().unwrap();
    SeccompFilter::new(rules, others, listed, architecture).unwrap().try_into().unwrap()
}

/// Makes `calls` fail in every thread, as a container's default profile does.
pub fn refuse(calls: &[i64]) {
    let program = filter(calls, SeccompAction::Errno(libc::EPERM as u32), SeccompAction::Allow);
    seccompiler::apply_filter_all_threads(&program).unwrap();
}

/// Any system call of this thread now kills the process with SIGSYS, except those of `std::process::exit`.
pub fn allow_only_exit() {
    let exit = [libc::SYS_exit_group, libc::SYS_sigaltstack, libc::SYS_munmap];
    seccompiler::apply_filter(&filter(&exit, SeccompAction::Allow, SeccompAction::KillProcess)).unwrap();
}
