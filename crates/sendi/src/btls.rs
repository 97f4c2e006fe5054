//! The transports that every program has.

use sendi_btl::Component;

/// The built-in transports.
pub fn built_in() -> Vec<Component> {
    vec![
        sendi_btl_self::COMPONENT,
        sendi_btl_shm::COMPONENT,
        sendi_btl_tcp::COMPONENT,
        sendi_btl_verbs_rc::COMPONENT,
        sendi_btl_verbs_srq::COMPONENT,
    ]
}
