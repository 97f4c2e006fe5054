//! Long sends over TCP, whose pages the kernel borrows.

use std::time::Duration;

use sendi::{Communicator, Result};

use crate::seccomp::refuse;

const TCP: [(&str, &str); 2] = [("SENDI_BTL", "self,tcp"), ("SENDI_TCP_INTERFACES", "lo")];

/// Rank 0 sends to both others at once, and overwrites its buffer as soon as it may. They read in fits.
fn overwrite_after_sending(world: &Communicator) -> Result<()> {
    let mut bytes = vec![0u8; (3 << 20) + 5];
    for round in 1..=6 {
        if world.rank() == 0 {
            bytes.fill(round);
            world
                .scope(|scope| [1, 2].into_iter().try_for_each(|to| scope.isend(&bytes, to, 0).map(drop)))?;
            bytes.fill(0);
        } else {
            let receiving = world.irecv::<u8>(0, 0)?;
            while !sendi::Request::test(&receiving)? {
                std::thread::sleep(Duration::from_millis(world.rank() as u64));
            }
            assert!(receiving.wait()?.0 == vec![round; bytes.len()], "round {round}");
        }
    }
    Ok(())
}

#[sendi::test(ranks = 3, env = TCP)]
fn a_buffer_is_free_once_its_send_has_ended(world: &Communicator) -> Result<()> {
    overwrite_after_sending(world)
}

#[sendi::test(ranks = 3, env = TCP)]
fn they_are_copied_where_lending_is_forbidden(world: &Communicator) -> Result<()> {
    refuse(&[nix::libc::SYS_vmsplice]);
    overwrite_after_sending(world)
}
