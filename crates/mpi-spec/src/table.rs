//! Writes the manual's table of functions.

use crate::{Abi, Section};

impl Abi {
    /// The text of `docs/mpi-functions.md`.
    pub fn function_table(&self) -> String {
        let (implemented, missing): (Vec<_>, Vec<_>) = self.sections.iter().partition(|s| s.module.is_some());
        let count =
            |sections: &[&Section]| sections.iter().map(|section| section.functions.len()).sum::<usize>();
        let table = |sections: &[&Section]| {
            let rows: String = sections.iter().map(|section| section.row()).collect();
            format!("| Topic | Functions |\n| --- | --- |\n{rows}")
        };
        format!(
            "# MPI functions\n\n\
             `libmpi_abi.so.1` exports all {} functions of the MPI 5.0 standard ABI, each under its `MPI_` and its\n\
             `PMPI_` name. A † means that the large-count form, whose name ends in `_c`, is there too.\n\
             `cargo xtask mpi-functions` writes this page.\n\n\
             ## Implemented: {}\n\n{}\n\
             ## Not implemented: {}\n\n\
             These raise `MPI_ERR_UNSUPPORTED_OPERATION`. The tools interface returns it without calling an error\n\
             handler.\n\n{}",
            self.functions().count(),
            count(&implemented),
            table(&implemented),
            count(&missing),
            table(&missing),
        )
    }
}

impl Section {
    fn row(&self) -> String {
        let mut names: Vec<String> = Vec::new();
        for function in &self.functions {
            match names.last_mut() {
                Some(plain) if function.name.ends_with("_c") => plain.push('†'),
                _ => names.push(format!("`MPI_{}`", function.name)),
            }
        }
        format!("| {} | {} |\n", self.title, names.join(", "))
    }
}

#[test]
fn the_manual_is_up_to_date() {
    let page = std::fs::read_to_string(concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs/mpi-functions.md"));
    assert!(page.unwrap() == Abi::standard().function_table(), "run `cargo xtask mpi-functions`");
}
