//! The conformance suite, with cross-memory attach on whatever its speed.
#![cfg(not(loom))]

use sendi_btl::conformance::Suite;

sendi_btl::conformance_tests!(
    Suite::new(sendi_btl_shm::COMPONENT, &[0, 0, 0]).settings(&[("SENDI_SHM_ATTACH", "on")])
);
