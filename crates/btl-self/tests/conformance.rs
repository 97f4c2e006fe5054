//! The conformance suite, in a job of one rank.

sendi_btl::conformance_tests!(sendi_btl::conformance::Suite::new(sendi_btl_self::COMPONENT, &[0]));
