//! Runs the code in the manual as doctests. They cannot be in `sendi`, whose package leaves that out.

#[cfg(doctest)]
#[doc = include_str!("../README.md")]
struct Readme;

#[cfg(doctest)]
#[doc = include_str!("../docs/rust.md")]
struct Guide;

#[cfg(doctest)]
#[doc = include_str!("../docs/writing-a-btl.md")]
struct WritingATransport;
