//! The transport contract over loopback.

use sendi_btl::conformance::Suite;
use sendi_btl_tcp::COMPONENT;

mod few_rails {
    use super::*;

    sendi_btl::conformance_tests!(Suite::new(COMPONENT, &[0, 0]).watches());
}

mod many_rails {
    use super::*;

    sendi_btl::conformance_tests!(Suite::new(COMPONENT, &[0; 5]).watches());
}
