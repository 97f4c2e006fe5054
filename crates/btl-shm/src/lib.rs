//! The shared-memory transport, between ranks on one host.
//!
//! Each pair of ranks that talk shares a `channel`: a `ring` for each direction, and a `mailbox` and
//! a `pool` for messages that alternate. A rank polls only the channels in recent use; for the others, senders ring
//! its `doorbell`, which also wakes it. Large messages move in one copy by `transfer`.
#![cfg_attr(loom, allow(dead_code))]

#[cfg(not(loom))]
#[allow(unsafe_code)]
mod attach;
#[cfg(not(loom))]
mod channel;
mod doorbell;
mod duplex;
#[cfg_attr(loom, path = "model/lines.rs")]
#[allow(unsafe_code)]
mod lines;
mod mailbox;
#[cfg(all(loom, test))]
mod model;
#[cfg(not(loom))]
mod nap;
mod pool;
mod record;
#[cfg(not(loom))]
mod rhythm;
mod ring;
#[cfg(not(loom))]
mod roster;
#[cfg(not(loom))]
#[allow(unsafe_code)]
mod segment;
mod stores;
#[cfg(not(loom))]
mod transfer;
#[cfg(not(loom))]
mod transport;

/// The models check the shipped code by giving it loom's atomics.
#[cfg(loom)]
use loom::sync::atomic;
#[cfg(not(loom))]
use std::sync::atomic;

#[cfg(not(loom))]
pub use transport::COMPONENT;
