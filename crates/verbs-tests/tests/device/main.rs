//! Both transports on a real verbs stack, with several ranks in one process.

#[allow(unsafe_code)]
mod costs;
mod rails;
#[allow(unsafe_code)]
mod registration;
mod scale;

use std::time::Duration;

use sendi_btl::Component;
use sendi_btl::conformance::{Node, Suite};
use sendi_btl_verbs_rc::COMPONENT as RC;
use sendi_btl_verbs_srq::COMPONENT as SRQ;
use sendi_verbs::inventory::{Choice, choose};

/// The ports that a rank uses by default.
fn ports() -> Vec<Choice> {
    let settings = Default::default();
    choose(&sendi_verbs::host::survey(&settings).unwrap(), &settings).unwrap()
}

/// A job of `ranks` that use one port, with these further settings.
fn suite(component: Component, ranks: usize, settings: &[(&str, &str)]) -> Suite {
    let Choice { device, port, .. } = &ports()[0];
    let label = device.label(port);
    let settings = [&[("SENDI_VERBS_PORTS", label.as_str())], settings].concat();
    on_every_port(component, ranks).settings(&settings)
}

fn on_every_port(component: Component, ranks: usize) -> Suite {
    Suite::new(component, &vec![0; ranks]).patience(Duration::from_secs(300)).watches()
}

fn fact(node: &Node, name: &str) -> String {
    node.btl.facts().into_iter().find(|fact| fact.0 == name).expect("a known fact").1
}

fn count(node: &Node, name: &str) -> u64 {
    fact(node, name).parse().expect("a number")
}

macro_rules! conformance {
    ($($name:ident: $suite:expr;)+) => {
        mod conformance {
            $(mod $name {
                use crate::*;
                sendi_btl::conformance_tests!($suite);
            })+
        }
    };
}

conformance! {
    rc: on_every_port(RC, 3);
    srq: on_every_port(SRQ, 3);
    rc_without_inline: suite(RC, 2, &[("SENDI_VERBS_INLINE", "0")]);
    srq_without_inline: suite(SRQ, 2, &[("SENDI_VERBS_INLINE", "0")]);
}
