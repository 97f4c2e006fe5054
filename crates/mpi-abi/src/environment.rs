//! Start-up, shutdown and enquiries (MPI 5.0, chapters 9 and 11, and section 20.2).

use std::ffi::c_char;
use std::os::unix::ffi::OsStrExt;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use nix::time::ClockId;
use nix::unistd::{Pid, gettid};
use sendi_runtime::{Phase, ThreadLevel};

use crate::argument::{Address, Array, Out};
use crate::comm::Comm;
use crate::constants::*;
use crate::error::{Error, Result, codes};
use crate::info::Info;
use crate::table::{Handle, Object};
use crate::{buffered, comm, datatype, group, op, stdio};

/// Set once the predefined handles exist, and cleared when the job has ended.
static RUNNING: AtomicBool = AtomicBool::new(false);

struct Start {
    thread: Pid,
    level: i32,
    job_size: i32,
    app_number: i32,
}

static START: OnceLock<Start> = OnceLock::new();

#[inline(always)]
pub fn check_running() -> Result {
    #[cold]
    fn not_running() -> Error {
        let when = if START.get().is_some() { "after MPI_Finalize" } else { "before MPI_Init" };
        Error::new(ERR_OTHER, format!("called {when}"))
    }
    // Relaxed: each table orders access to its own objects.
    RUNNING.load(Ordering::Relaxed).ok_or_else(not_running)
}

pub fn init(_argc: *mut i32, _argv: *mut *mut *mut c_char) -> Result {
    start(THREAD_SINGLE)
}

pub fn init_thread(
    _argc: *mut i32,
    _argv: *mut *mut *mut c_char,
    required: i32,
    provided: Option<Out<i32>>,
) -> Result {
    // The least level that is enough or, failing that, the greatest.
    let level =
        THREAD_NAMES.iter().map(|named| named.0).find(|&level| level >= required).unwrap_or(THREAD_MULTIPLE);
    start(level)?;
    provided.map_or(Ok(()), |provided| provided.give(level))
}

fn start(level: i32) -> Result {
    let threads = match level {
        THREAD_SINGLE => ThreadLevel::Single,
        THREAD_FUNNELED => ThreadLevel::Funneled,
        THREAD_SERIALIZED => ThreadLevel::Serialized,
        _ => ThreadLevel::Multiple,
    };
    sendi_runtime::init(&sendi::raw::built_in(), threads)?;
    stdio::flush_each_line();
    comm::predefine()?;
    datatype::predefined::predefine()?;
    group::predefine();
    op::predefine();
    let (job_size, app_number) = (sendi::raw::job()?.size() as i32, sendi_runtime::app_number() as i32);
    RUNNING.store(true, Ordering::Relaxed);
    START.get_or_init(|| Start { thread: gettid(), level, job_size, app_number });
    Ok(())
}

pub fn finalize() -> Result {
    // Libraries clean up in the delete callbacks of MPI_COMM_SELF, so those run while everything still works.
    for handle in [COMM_SELF, COMM_WORLD] {
        Comm::find(handle, "comm")?.wind_up("MPI_Finalize")?;
    }
    buffered::PROCESS.flush("MPI_Finalize")?;
    RUNNING.store(false, Ordering::Relaxed);
    Ok(sendi_runtime::finalize()?)
}

pub fn initialized(flag: Out<i32>) -> Result {
    flag.give(START.get().is_some().into())
}

pub fn finalized(flag: Out<i32>) -> Result {
    flag.give((sendi_runtime::phase() == Phase::Finalized).into())
}

pub fn abort(_comm: Handle, code: i32) -> Result {
    stdio::flush();
    sendi_runtime::abort(code, &format!("the program called MPI_Abort with error code {code}"))
}

pub fn query_thread(level: Out<i32>) -> Result {
    level.give(START.wait().level)
}

pub fn is_thread_main(flag: Out<i32>) -> Result {
    flag.give((START.wait().thread == gettid()).into())
}

/// The address of the `int` that is the value of a predefined attribute.
pub fn predefined_attribute(key: i32) -> Option<Address> {
    let value: &'static i32 = match key {
        TAG_UB => &i32::MAX,
        IO => &ANY_SOURCE,
        HOST => &PROC_NULL,
        WTIME_IS_GLOBAL => &0,
        APPNUM => &START.get()?.app_number,
        UNIVERSE_SIZE => &START.get()?.job_size,
        LASTUSEDCODE => return Some(Address::of(codes::LAST_USED.as_ptr())),
        _ => return None,
    };
    Some(Address::of(value))
}

const CLOCK: ClockId = ClockId::CLOCK_MONOTONIC;

/// Seconds since the host started, so that the ranks of one host agree.
pub fn wtime() -> f64 {
    CLOCK.now().map_or(0.0, |now| Duration::from(now).as_secs_f64())
}

pub fn wtick() -> f64 {
    CLOCK.res().map_or(1e-9, |tick| Duration::from(tick).as_secs_f64())
}

/// It is there for profiling wrappers to replace.
pub fn pcontrol(_level: i32) -> Result {
    Ok(())
}

pub fn get_version(major: Out<i32>, minor: Out<i32>) -> Result {
    major.set(VERSION);
    minor.give(SUBVERSION)
}

pub fn abi_get_version(major: Out<i32>, minor: Out<i32>) -> Result {
    major.set(ABI_VERSION);
    minor.give(ABI_SUBVERSION)
}

pub fn get_library_version(text: Array<c_char>, len: Out<i32>) -> Result {
    let version = concat!("sendi ", env!("CARGO_PKG_VERSION"));
    len.give(text.write_text(MAX_LIBRARY_VERSION_STRING as usize, version.as_bytes())?)
}

pub fn get_processor_name(name: Array<c_char>, len: Out<i32>) -> Result {
    let host = nix::unistd::gethostname()
        .map_err(|cause| Error::new(ERR_OTHER, format!("cannot read the host's name: {cause}")))?;
    len.give(name.write_text(MAX_PROCESSOR_NAME as usize, host.as_bytes())?)
}

/// Ranks are not bound to any part of their host, so there is nothing to report.
pub fn get_hw_resource_info(info: Out<Handle>) -> Result {
    Info::default().publish(info)
}

pub fn abi_get_info(info: Out<Handle>) -> Result {
    let sizes = [
        ("mpi_aint_size", size_of::<isize>()),
        ("mpi_count_size", size_of::<i64>()),
        ("mpi_offset_size", size_of::<i64>()),
    ];
    Info::of(sizes.map(|(key, size)| (key, size.to_string()))).publish(info)
}

/// No Fortran compiler's properties are known.
pub fn abi_get_fortran_info(info: Out<Handle>) -> Result {
    info.give(INFO_NULL)
}

pub fn abi_get_fortran_booleans(_size: usize, _true: Address, _false: Address, is_set: Out<i32>) -> Result {
    is_set.give(0)
}
