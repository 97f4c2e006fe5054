//! The lines of PMI-1 in both directions, and the process mapping that one of them carries.

#![no_main]

use std::fmt::{Debug, Display};
use std::str::FromStr;

use sendi_pmi::mapping;
use sendi_pmi::wire::{Lines, Malformed, Reply, Request};

/// Whatever is accepted can be written out and read again.
fn check<T: FromStr<Err = Malformed> + Display + Debug>(mut bytes: &[u8]) {
    let mut lines = Lines::default();
    while lines.fill(&mut bytes).unwrap() > 0 {
        while let Some(line) = lines.take::<T>().transpose() {
            let Ok(line) = line else { return };
            line.to_string().parse::<T>().unwrap();
        }
    }
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    check::<Request>(bytes);
    check::<Reply>(bytes);
    if let Some(hosts) = mapping::parse(&String::from_utf8_lossy(bytes), 50) {
        assert!(hosts.len() == 50 && hosts.iter().all(|&host| host < 50));
    }
});
