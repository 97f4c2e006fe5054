//! Compares our header and exports with the ABI header of MPICH.

use std::collections::BTreeSet;
use std::path::Path;

use anyhow::{Result, ensure};
use xshell::{Shell, cmd};

const STATUS_FIELDS: [&str; 4] = ["MPI_SOURCE", "MPI_TAG", "MPI_ERROR", "MPI_internal"];

pub fn compare(shell: &Shell, prefix: &Path, mpich: &Path) -> Result<()> {
    let headers = [prefix.join("include/mpi.h"), mpich.join("include/mpi_abi.h")];
    let names: BTreeSet<_> =
        [names(shell, &headers[0])?, names(shell, &headers[1])?].into_iter().flatten().collect();
    shell.write_file("facts.cc", fact_printer(&names))?;
    let facts = |header| {
        cmd!(shell, "c++ -include {header} facts.cc -o facts").quiet().run()?;
        cmd!(shell, "./facts").read()
    };
    let (ours, theirs) = (facts(&headers[0])?, facts(&headers[1])?);
    let differences: Vec<_> =
        ours.lines().zip(theirs.lines()).filter(|(ours, theirs)| ours != theirs).collect();
    ensure!(differences.is_empty(), "the headers differ (ours, MPICH's): {differences:#?}");

    // Functions are the names that have a PMPI_ twin.
    let twinned = names.iter().filter_map(|name| name.strip_prefix('P'));
    let functions: BTreeSet<_> = twinned.flat_map(|name| [name.to_owned(), format!("P{name}")]).collect();
    let symbols =
        cmd!(shell, "nm --dynamic --defined-only --format=just-symbols {prefix}/lib/libmpi_abi.so.1")
            .read()?;
    let exported: BTreeSet<_> = symbols.lines().map(String::from).collect();
    let odd: Vec<_> = functions.symmetric_difference(&exported).collect();
    ensure!(odd.is_empty() && !exported.is_empty(), "these are only declared or only exported: {odd:?}");
    println!(
        "{} names agree with MPICH's header in type and value; {} are exported",
        names.len(),
        exported.len()
    );
    Ok(())
}

/// The constants, types and functions that a header declares.
fn names(shell: &Shell, header: &Path) -> Result<Vec<String>> {
    let text = cmd!(shell, "cc -DSENDI_ABI_ONLY -E -dD -P {header}").read()?;
    let words: Vec<_> = text
        .split(|c: char| !c.is_ascii_alphanumeric() && c != '_')
        .filter(|word| !word.is_empty())
        .collect();
    let internal = |name| STATUS_FIELDS.contains(&name) || name == "MPI_H_ABI";
    let hidden: BTreeSet<_> = words
        .array_windows()
        .filter_map(|&[word, name]| ["struct", "undef"].contains(&word).then_some(name))
        .collect();
    let public =
        words.iter().filter(|&&name| name.trim_start_matches('P').starts_with("MPI_") && !internal(name));
    Ok(public.filter(|name| !hidden.contains(*name)).map(|&name| name.into()).collect())
}

/// A program that prints the mangled type of each name, the value of each constant and the layout of a status.
fn fact_printer(names: &BTreeSet<String>) -> String {
    let fact = |name: &String| match name.contains(char::is_lowercase) {
        true => format!("SHOW({name}, {name}, 0)\n"),
        false => format!("SHOW({name}, +{name}, {name})\n"),
    };
    let field = |name| format!("SHOW({name}, MPI_Status().{name}, offsetof(MPI_Status, {name}))\n");
    format!(
        "#include <cstddef>\n#include <cstdio>\n#include <typeinfo>\n\
         #define SHOW(label, type, value) printf(\"%s %s %lld\\n\", #label, typeid(type).name(), (long long)(value));\n\
         int main() {{\n{}{}SHOW(size, MPI_Status, sizeof(MPI_Status))\n}}\n",
        names.iter().map(fact).collect::<String>(),
        STATUS_FIELDS.map(field).concat(),
    )
}
