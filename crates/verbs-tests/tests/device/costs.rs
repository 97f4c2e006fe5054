//! What a small message costs, and the inline size behind it.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;

use sendi_btl::Body;
use sendi_btl::conformance::{Rig, pattern};

use crate::{RC, SRQ, count, suite};

thread_local!(static ALLOCATIONS: Cell<u64> = const { Cell::new(0) });

struct Counting;

#[global_allocator]
static ALLOCATOR: Counting = Counting;

// SAFETY: the system's allocator does the work.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        ALLOCATIONS.set(ALLOCATIONS.get() + 1);
        // SAFETY: the caller's promise is passed on.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: as above.
        unsafe { System.dealloc(block, layout) }
    }
}

#[test]
fn eight_bytes_are_one_inline_post_with_no_allocation() {
    const MESSAGES: u64 = 2000;
    for component in [RC, SRQ] {
        let mut rig = suite(component, 2, &[]).open();
        let link = rig.connect();
        let both_ends = |rig: &Rig| {
            ["inline sends", "work requests", "completions"]
                .map(|name| rig.nodes.iter().map(|node| count(node, name)).sum::<u64>())
        };
        let before = both_ends(&rig);
        for head in 0..MESSAGES {
            let bytes = pattern(head, 8);
            rig.until("sendi accepts", |rig| {
                let allocations = ALLOCATIONS.get();
                let result = rig.first().btl.sendi(link.endpoint, head, Body::Bytes(&bytes));
                assert_eq!(ALLOCATIONS.get(), allocations, "sendi allocated");
                result.is_ok()
            });
        }
        (0..MESSAGES).for_each(|head| rig.receive(head, 8));
        rig.settle();

        let after = both_ends(&rig);
        let [inline, requests, completions] =
            [0, 1, 2].map(|at| (after[at] - before[at]) as f64 / MESSAGES as f64);
        println!("{}: {requests} work requests and {completions} completions a message", component.name);
        assert_eq!(inline, 1.0);
        assert!((1.0..1.1).contains(&requests) && (1.0..1.1).contains(&completions));
    }
}

#[test]
fn exactly_what_was_granted_goes_inline() {
    for request in ["0", "1", "100", "4096"] {
        let mut rig = suite(RC, 2, &[("SENDI_VERBS_INLINE", request)]).open();
        let link = rig.connect();
        let granted = count(rig.first(), "inline granted") as usize;
        println!("requested {request}, granted {granted}");
        assert_eq!((granted == 0, link.sendi_limit), (request == "0", granted.checked_sub(8)));
        let limit = link.sendi_limit.unwrap_or(0);
        for (len, inline) in [(limit, granted > 0), (limit + 1, false)] {
            let before = count(rig.first(), "inline sends");
            rig.send(&link, 1, len);
            rig.receive(1, len);
            assert_eq!(count(rig.first(), "inline sends") - before, inline.into(), "{len} bytes");
        }
    }
}
