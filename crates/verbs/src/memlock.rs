//! The limit on memory that an adapter may pin.

use nix::sys::resource::{RLIM_INFINITY, Resource, getrlimit};
use sendi_btl::Error;

/// The locked-memory limit in bytes, if there is one.
pub fn limit() -> Option<u64> {
    getrlimit(Resource::RLIMIT_MEMLOCK).ok().map(|(soft, _)| soft).filter(|&soft| soft != RLIM_INFINITY)
}

/// The bytes that this process may pin beyond `need`. The limit does not bind a holder of `CAP_IPC_LOCK`.
pub fn headroom(need: usize) -> Result<usize, Error> {
    match limit().filter(|_| !is_exempt()) {
        None => Ok(usize::MAX),
        Some(limit) => (limit as usize).checked_sub(need).ok_or_else(|| exceeded(need, limit)),
    }
}

fn exceeded(need: usize, limit: u64) -> Error {
    Error::Unusable(format!(
        "verbs must pin {} KiB, but the locked-memory limit is {} KiB: raise it with `ulimit -l` \
         (in Docker, `--ulimit memlock=-1`), or use the tcp transport",
        need.div_ceil(1024),
        limit / 1024
    ))
}

fn is_exempt() -> bool {
    const CAP_IPC_LOCK: u64 = 1 << 14;
    let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
    let effective = status.lines().find_map(|line| line.strip_prefix("CapEff:"));
    effective.and_then(|mask| u64::from_str_radix(mask.trim(), 16).ok()).unwrap_or(0) & CAP_IPC_LOCK != 0
}
