//! The Rust API's tests, with every rank under valgrind's memcheck.

use anyhow::Result;
use xshell::cmd;

use crate::{packages, workspace};

/// A rank with an error exits with this status, which fails its test.
const VALGRIND: &str = "valgrind --quiet --error-exitcode=99 --fair-sched=yes";
const LEAKS: &str = "--leak-check=full --show-leak-kinds=definite --errors-for-leak-kinds=definite";
/// These tests leak on purpose.
const LEAKING: &str = "forgotten";
/// Valgrind runs one thread at a time, and these tests have not been seen to finish in time under it.
const THREADED: &str = "threads::";

pub fn run() -> Result<()> {
    packages::install(&["valgrind"])?;
    let shell = workspace::shell()?;
    for (options, selection) in [(LEAKS, &["--skip", LEAKING, "--skip", THREADED][..]), ("", &[LEAKING])] {
        shell.set_var("_SENDI_TEST_WRAPPER", format!("{VALGRIND} {options}"));
        cmd!(shell, "cargo test --package sendi --test api -- {selection...}").run()?;
    }
    Ok(())
}
