//! Checks of `get` and `put`.

use std::mem::ManuallyDrop;

use super::{Rig, Suite, pattern};
use crate::{Access, Link, Refused, Region, Transfer};

const UNTOUCHED: u8 = 0xee;
const MARGIN: usize = 67;
const LENGTHS: [usize; 6] = [1, 63, 4097, 70_001, 1 << 20, (5 << 20) + 3];

/// The bytes arrive where they were asked for, and nowhere else.
pub fn get_fetches_exactly_the_bytes_asked_for(suite: &Suite) {
    check(suite, Access::Read);
}

/// The bytes are in place, and no others, when a fragment sent after the report arrives.
pub fn put_stores_its_bytes_before_the_next_fragment(suite: &Suite) {
    check(suite, Access::Write);
}

fn check(suite: &Suite, access: Access) {
    let mut rig = suite.open();
    let link = rig.connect();
    let mut moved = 0;
    for len in LENGTHS {
        for parts in [1, 3, 100] {
            moved += usize::from(parts <= len && transfer(&mut rig, &link, access, len, parts));
        }
    }
    let offered = if access == Access::Read { link.get } else { link.put };
    assert!(offered || moved == 0, "{link:?} does not offer what it does");
    // A transport may refuse any transfer, so this is for people to read and not a failure.
    println!("{moved} transfers were carried out");
    rig.expect_no_more();
}

/// Moves `len` bytes as `parts` transfers, all in flight at once. Returns false if the transport declines.
fn transfer(rig: &mut Rig, link: &Link, access: Access, len: usize, parts: usize) -> bool {
    let whole = len + 2 * MARGIN;
    // Leaked by a panic, since a transport may still be at work on them.
    let mut buffers = ManuallyDrop::new([pattern(len as u64, whole), vec![UNTOUCHED; whole]]);
    // SAFETY: the buffers are freed only after every transfer is done and the key is concealed, and until
    // then they are not touched.
    let [source, target] = buffers.each_mut().map(|bytes| unsafe { Region::new(bytes.as_mut_ptr(), whole) });
    let (local, remote) = if access == Access::Read { (target, source) } else { (source, target) };

    let back = rig.last().link(0).endpoint;
    let key = rig.last().btl.expose(back, remote, access);
    let mut started = 0;
    if let Some(key) = key {
        for part in 0..parts {
            let [offset, end] = [part, part + 1].map(|part| MARGIN + len * part / parts);
            let local = local.part(offset, end - offset);
            let transfer = Transfer { local, remote: key, offset, token: !(part as u64) };
            let btl = &mut rig.first().btl;
            let result = match access {
                Access::Read => btl.get(link.endpoint, transfer),
                Access::Write => btl.put(link.endpoint, transfer),
            };
            match result {
                Ok(()) => started += 1,
                Err(why) => {
                    assert_eq!(why, Refused::Unsupported, "transfers queue without bound");
                    break;
                }
            }
        }
        rig.until("every transfer is done", |rig| rig.first().inbox.transferred.len() >= started);
        let mut done: Vec<_> = rig.first().inbox.transferred.drain(..).map(|token| !token as usize).collect();
        done.sort_unstable();
        assert_eq!(done, Vec::from_iter(0..started), "each token is reported once");
        rig.send(link, 1, 8);
        rig.receive(1, 8);
        rig.last().btl.conceal(back, key);
    }

    let [source, target] = ManuallyDrop::into_inner(buffers);
    let moved = MARGIN..MARGIN + len * started / parts;
    let mut expected = vec![UNTOUCHED; whole];
    expected[moved.clone()].copy_from_slice(&source[moved]);
    assert!(source == pattern(len as u64, whole), "the source of {len} bytes changed");
    assert!(target == expected, "{len} bytes in {parts} parts are not exactly in their place");
    started > 0
}
