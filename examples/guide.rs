//! Runs the code in `docs/rust.md` as doctests. They cannot be in `sendi`, whose package leaves out `docs/`.

#[cfg(doctest)]
#[doc = include_str!("../docs/rust.md")]
struct Guide;
