//! Hostfiles and host lists: what is accepted is safe to hand to ssh, and means the same when written out.

#![no_main]

use sendi_launch::hosts::MAX_RANKS;
use sendi_launch::hosts::list::{parse_file, parse_list};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    for hosts in [parse_file(bytes), parse_list(&String::from_utf8_lossy(bytes))].into_iter().flatten() {
        for host in hosts {
            assert!(host.slots > 0 && !host.name.starts_with('-'));
            assert!(host.name.chars().all(|c| c.is_ascii_alphanumeric() || "-._@:%".contains(c)));
            if host.slots <= MAX_RANKS {
                assert_eq!(
                    parse_file(format!("{} slots={}", host.name, host.slots).as_bytes()),
                    Ok(vec![host])
                );
            }
        }
    }
});
