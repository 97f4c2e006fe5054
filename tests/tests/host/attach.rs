//! Each way that shared memory moves a large message.

use std::io::IoSliceMut;

use nix::libc::{SYS_process_vm_readv as READ, SYS_process_vm_writev as WRITE};
use nix::sys::uio::{RemoteIoVec, process_vm_readv};
use nix::unistd::Pid;
use sendi::op::Sum;
use sendi::raw::runtime::Path;
use sendi::{Communicator, Result, Shared};
use sendi_tests::{check_order, check_truncation, pattern, sent_on};

use crate::seccomp::refuse;

const DIRECT: &[Path] = &[Path::Get, Path::Put];
const ON: [(&str, &str); 1] = [("SENDI_SHM_ATTACH", "on")];

/// Whether any of the traffic went straight from buffer to buffer.
fn is_direct(world: &Communicator) -> Result<bool> {
    check_order(world)?;
    let direct = world.allreduce_value(sent_on(DIRECT), Sum)?;
    check_truncation(world, |len| vec![0; len])?;
    Ok(direct > 0)
}

/// Whether the kernel lets this rank read the other's memory.
fn may_attach(world: &Communicator) -> Result<bool> {
    static BYTE: u8 = 1;
    let (peer, mine, mut theirs) =
        (world.rank() ^ 1, [std::process::id() as usize, (&raw const BYTE).addr()], [0; 2]);
    world.sendrecv(&mine, peer, &mut theirs, peer, 0)?;
    let there = RemoteIoVec { base: theirs[1], len: 1 };
    Ok(process_vm_readv(Pid::from_raw(theirs[0] as i32), &mut [IoSliceMut::new(&mut [0])], &[there]).is_ok())
}

#[sendi::test(ranks = 2, env = ON)]
fn it_is_used_where_the_kernel_allows(world: &Communicator) -> Result<()> {
    assert_eq!(may_attach(world)?, is_direct(world)?);
    Ok(())
}

#[sendi::test(ranks = 2, env = [("SENDI_SHM_ATTACH", "off")])]
fn it_can_be_turned_off(world: &Communicator) -> Result<()> {
    assert!(!is_direct(world)?);
    Ok(())
}

#[sendi::test(ranks = 2, env = ON)]
fn a_refusal_leads_to_the_copy_path(world: &Communicator) -> Result<()> {
    refuse(&[READ, WRITE]);
    assert!(!may_attach(world)? && !is_direct(world)?);
    Ok(())
}

#[sendi::test(ranks = 2, env = ON)]
fn only_writes_may_be_refused(world: &Communicator) -> Result<()> {
    refuse(&[WRITE]);
    is_direct(world).map(drop)
}

#[sendi::test(ranks = 2, env = ON)]
fn only_one_rank_may_be_refused(world: &Communicator) -> Result<()> {
    if world.rank() == 0 {
        refuse(&[READ, WRITE]);
    }
    is_direct(world).map(drop)
}

#[sendi::test(ranks = 2)]
fn the_shared_heap_does_not_need_it(world: &Communicator) -> Result<()> {
    const LEN: usize = 3 << 20;
    refuse(&[READ, WRITE]);
    let (peer, mut outgoing, mut incoming) =
        (world.rank() ^ 1, Shared::zeroed(LEN)?, Shared::<u8>::zeroed(LEN)?);
    outgoing.copy_from_slice(&pattern(world.rank(), LEN));
    world.sendrecv(&outgoing, peer, &mut incoming, peer, 0)?;
    assert!(*incoming == pattern(peer, LEN) && sent_on(DIRECT) == 1);
    check_truncation(world, |len| Shared::zeroed(len).unwrap())
}
