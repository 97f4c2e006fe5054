//! The command lines of scripts that were written for other launchers.

use std::process::Command;

use crate::support::{Launch, SENDI, Sandbox};

fn invoke(sandbox: &Sandbox, name: &str, words: &str) -> Command {
    std::os::unix::fs::symlink(SENDI, sandbox.path(name)).unwrap();
    let mut command = sandbox.command(sandbox.path(name));
    command.args(words.split_whitespace());
    command
}

#[test]
fn open_mpi_options_work() {
    let sandbox = Sandbox::new();
    let words = "--allow-run-as-root --oversubscribe -np 3 --mca pml ob1 --mca btl self,vader --bind-to none \
                 --mca rmaps_base_verbose 1 printenv SENDI_BTL";
    let ended = invoke(&sandbox, "mpirun", words).finish();
    assert_eq!(ended.lines(), ["self,shm"; 3]);
    ended.assert_failed(0, &["ignoring --mca rmaps_base_verbose"]);
}

#[test]
fn hydra_options_work() {
    for hosts in ["-hosts a,b", "-f hosts"] {
        let sandbox = Sandbox::new();
        sandbox.write("hosts", "a\nb\n");
        sandbox.write("show", "echo $HOST $ALL $ONE");
        let words = format!("{hosts} -ppn 2 -l -genv ALL 1 -n 3 -env ONE 2 sh show : -n 1 sh show");
        let mut command = invoke(&sandbox, "mpiexec", "-launcher-exec");
        let lines = command.arg("sh agent").args(words.split(' ')).finish().lines();
        assert_eq!(lines, ["[0] a 1 2", "[1] a 1 2", "[2] b 1 2", "[3] b 1"]);
    }
}

#[test]
fn an_unknown_option_is_named_and_nothing_runs() {
    let sandbox = Sandbox::new();
    invoke(&sandbox, "mpirun", "-np 2 -nolocal touch ran").finish().assert_failed(2, &["-nolocal"]);
    assert!(!sandbox.path("ran").exists());
}
