//! `cargo xtask compare`: one C program, timed on sendi and on other installed MPIs in turn.

mod plot;

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use xshell::{Shell, cmd};

use crate::{install, workspace};

#[derive(clap::Args)]
pub struct Options {
    /// The prefix of an MPI, then any flags for its mpiexec, such as "/opt/mpich -bind-to core". Repeatable.
    #[arg(long = "mpi", value_name = "PREFIX [FLAGS]", required = true)]
    peers: Vec<String>,
    /// The number of ranks.
    #[arg(short = 'n', default_value_t = 2)]
    ranks: u32,
    /// How often each library runs. Its best time counts.
    #[arg(long, default_value_t = 5)]
    runs: u32,
    /// Ask for MPI_THREAD_MULTIPLE, which adds the cases with threads.
    #[arg(long)]
    multiple: bool,
    /// Draw the speed-ups in this SVG file.
    #[arg(long, value_name = "FILE")]
    plot: Option<PathBuf>,
    /// Only the cases whose names start so.
    cases: Vec<String>,
}

struct Library {
    name: String,
    prefix: PathBuf,
    flags: Vec<String>,
    program: PathBuf,
}

/// A case's best time in nanoseconds on each library, sendi first. Infinite where there is none.
struct Row {
    case: String,
    times: Vec<f64>,
}

impl Row {
    fn speed_up(&self) -> f64 {
        self.times[1..].iter().copied().fold(f64::INFINITY, f64::min) / self.times[0]
    }
}

impl Options {
    pub fn run(self) -> Result<()> {
        let shell = workspace::shell()?;
        let scratch = shell.create_temp_dir()?;
        let program = |number: usize| scratch.path().join(number.to_string());
        let mut libraries = vec![Library::build(&shell, &install::for_tests()?, "mpi_abi", program(0))?];
        libraries[0].name = "sendi".into();
        for peer in &self.peers {
            let (prefix, flags) = peer.split_at(peer.find(" -").unwrap_or(peer.len()));
            let built =
                Library::build(&shell, &std::path::absolute(prefix)?, "mpi", program(libraries.len()))?;
            libraries.push(Library { flags: flags.split_whitespace().map(String::from).collect(), ..built });
        }
        let rows = self.measure(&shell, &libraries)?;
        let names: String = libraries.iter().map(|library| format!(" {} |", library.name)).collect();
        println!("| case, ns |{names} speed-up |\n| --- |{}", " ---: |".repeat(libraries.len() + 1));
        for row in &rows {
            let times: String = row.times.iter().map(|time| format!(" {time:.0} |")).collect();
            println!("| {} |{times} {:.2} |", row.case, row.speed_up());
        }
        self.plot.map_or(Ok(()), |path| plot::draw(&path, &rows))
    }

    fn measure(&self, shell: &Shell, libraries: &[Library]) -> Result<Vec<Row>> {
        let mut rows: Vec<Row> = Vec::new();
        let (ranks, multiple, cases) =
            (self.ranks.to_string(), self.multiple.then_some("--multiple"), &self.cases);
        for (column, library) in (0..self.runs).flat_map(|_| libraries.iter().enumerate()) {
            let Library { prefix, flags, program, .. } = library;
            let inherited = shell.var_os("PATH").unwrap_or_default();
            let path = std::env::join_paths(
                [prefix.join("bin")].into_iter().chain(std::env::split_paths(&inherited)),
            )?;
            let job =
                cmd!(shell, "{prefix}/bin/mpiexec {flags...} -n {ranks} {program} {multiple...} {cases...}");
            for line in job.env("PATH", path).quiet().read()?.lines() {
                let [case, time, "ns"] = line.split(' ').collect::<Vec<_>>()[..] else { continue };
                let place = rows.iter().position(|row| row.case == case).unwrap_or_else(|| {
                    rows.push(Row { case: case.into(), times: vec![f64::INFINITY; libraries.len()] });
                    rows.len() - 1
                });
                rows[place].times[column] = rows[place].times[column].min(time.parse()?);
            }
        }
        if rows.is_empty() {
            bail!("no case at {ranks} ranks starts with any of {cases:?}: name none to see them all");
        }
        Ok(rows)
    }
}

impl Library {
    fn build(shell: &Shell, prefix: &Path, library: &str, program: PathBuf) -> Result<Self> {
        let source = "crates/xtask/src/compare/main.c";
        let compile = cmd!(shell, "cc -O2 -pthread {source} -o {program} -I{prefix}/include -L{prefix}/lib");
        let link =
            [format!("-Wl,-rpath,{}/lib,--allow-shlib-undefined", prefix.display()), format!("-l{library}")];
        compile.args(link).quiet().run().with_context(|| {
            format!(
                "cannot build against {}: give the directory that has include/mpi.h and lib",
                prefix.display()
            )
        })?;
        let name = prefix.file_name().unwrap_or_default().to_string_lossy().into();
        Ok(Self { name, prefix: prefix.into(), flags: Vec::new(), program })
    }
}
