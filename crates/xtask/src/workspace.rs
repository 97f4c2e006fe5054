//! Running commands in the checkout.

use anyhow::Result;
use xshell::Shell;

/// A shell at the root of the workspace, for `xshell::cmd!`.
pub fn shell() -> Result<Shell> {
    let shell = Shell::new()?;
    shell.change_dir(std::fs::canonicalize(concat!(env!("CARGO_MANIFEST_DIR"), "/../.."))?);
    Ok(shell)
}
