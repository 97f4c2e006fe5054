//! Zero-copy transfers, and the memory that they pin.

use std::process::Command;

use nix::sys::signal::{Signal, kill};
use nix::sys::wait::waitpid;
use nix::unistd::{ForkResult, fork, sleep};
use sendi_btl::conformance::{Rig, pattern};
use sendi_btl::heap::Block;
use sendi_btl::{Access, Link, Region, Transfer};

use crate::{RC, count, suite};

const LEN: usize = 100_000;

/// Has the first rank fetch `LEN` bytes at `source` from the last, doing `meanwhile` once they are pinned.
fn fetch(rig: &mut Rig, link: &Link, source: *mut u8, meanwhile: impl FnOnce()) -> Vec<u8> {
    let mut target = vec![0; LEN];
    // SAFETY: both outlive the transfer and the key.
    let [exposed, local] = [source, target.as_mut_ptr()].map(|start| unsafe { Region::new(start, LEN) });
    let back = rig.last().link(0).endpoint;
    let remote = rig.last().btl.expose(back, exposed, Access::Read).expect("a key");
    meanwhile();
    rig.first().btl.get(link.endpoint, Transfer { local, remote, offset: 0, token: 7 }).unwrap();
    rig.until("the get is done", |rig| rig.first().inbox.transferred.pop() == Some(7));
    rig.last().btl.conceal(back, remote);
    target
}

#[test]
fn only_the_shared_heap_stays_registered() {
    let mut rig = suite(RC, 2, &[]).open();
    let (link, block, mut ordinary) = (rig.connect(), Block::new(LEN).unwrap(), vec![0; LEN]);
    for (source, registrations) in [(block.start().as_ptr(), 1), (ordinary.as_mut_ptr(), 3)] {
        let before = count(rig.last(), "registrations");
        for bytes in [1, 2, 3].map(|seed| pattern(seed, LEN)) {
            // SAFETY: both sources hold `LEN` bytes, and nothing else uses them now.
            unsafe { source.copy_from(bytes.as_ptr(), LEN) };
            assert!(fetch(&mut rig, &link, source, || ()) == bytes);
        }
        assert_eq!(count(rig.last(), "registrations") - before, registrations);
    }
}

#[test]
fn a_child_process_takes_neither_pinned_pages_nor_descriptors() {
    let mut rig = suite(RC, 2, &[]).open();
    let (link, mut source) = (rig.connect(), vec![0; LEN]);
    let start = source.as_mut_ptr();
    let fetched = fetch(&mut rig, &link, start, || {
        // SAFETY: the child makes only calls that are safe after a fork.
        let ForkResult::Parent { child } = unsafe { fork() }.unwrap() else {
            sleep(60);
            // SAFETY: as above.
            unsafe { nix::libc::_exit(0) }
        };
        // SAFETY: no transfer has started. Were the pages copied on write, the adapter would read old ones.
        unsafe { start.write_bytes(9, LEN) };
        kill(child, Signal::SIGKILL).unwrap();
        waitpid(child, None).unwrap();
    });
    assert!(fetched == vec![9; LEN]);

    let listing = Command::new("ls").args(["-l", "/proc/self/fd"]).output().unwrap().stdout;
    let listing = String::from_utf8(listing).unwrap();
    assert!(listing.contains("pipe:") && !listing.contains("infiniband"), "{listing}");
}
