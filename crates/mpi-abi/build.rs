//! Generates the constants and the exported functions from the description of the ABI.

use std::path::PathBuf;
use std::{env, fs, io};

fn main() -> io::Result<()> {
    let abi = sendi_mpi_spec::Abi::standard();
    let directory = PathBuf::from(env::var_os("OUT_DIR").expect("cargo sets OUT_DIR"));
    println!("cargo::rerun-if-changed=build.rs");
    println!("cargo::rustc-cdylib-link-arg=-Wl,-soname,libmpi_abi.so.1");
    // The library starts a thread and exit handlers, so `dlclose` must leave its code in place.
    println!("cargo::rustc-cdylib-link-arg=-Wl,-z,nodelete");
    fs::write(directory.join("constants.rs"), abi.rust_constants())?;
    fs::write(directory.join("exports.rs"), abi.rust_exports())
}
