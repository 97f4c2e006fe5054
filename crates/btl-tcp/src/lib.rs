//! The TCP transport: one connection for each pair of interfaces that joins two ranks, made on first use.
//!
//! Both ends of a connection prove that they belong to the job. What they then send is not encrypted.

mod address;
mod burst;
#[allow(unsafe_code)]
mod conduit;
mod connect;
mod frame;
mod inbox;
mod interface;
#[allow(unsafe_code)]
mod memory;
mod meter;
#[allow(unsafe_code)]
mod outbox;
mod rail;
mod rails;
#[cfg(test)]
mod tests;
mod transport;

use sendi_btl::settings::{LINK_TIMEOUT, Range, Setting};
use sendi_btl::{Component, Error, Job, LatencyClass};

#[doc(hidden)]
pub use frame::check_any as check_any_frames;

/// The TCP transport. Unless it is asked for, only a job on several hosts opens it.
pub const COMPONENT: Component = Component {
    name: "tcp",
    class: LatencyClass::Socket,
    settings: &[INTERFACES, LINK_TIMEOUT],
    by_default: Job::spans_hosts,
    open: |setup| Ok(Box::new(transport::Tcp::open(setup)?)),
};

const INTERFACES: Setting = Setting {
    name: "SENDI_TCP_INTERFACES",
    default: "",
    range: Range::Text("interface names or subnets with commas between, such as eth0,10.1.0.0/16"),
    help: "The interfaces that TCP may use between hosts; all that are up unless set.",
};

fn cannot_start(cause: std::io::Error) -> Error {
    Error::os("start the TCP transport", cause)
}
