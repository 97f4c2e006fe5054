//! Many hosts, through a stand-in for ssh. `cargo xtask test-cluster` uses the real one, and Slurm.

use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::time::Duration;

use nix::sys::signal::{Signal, kill, killpg};
use nix::unistd::getpgid;

use crate::endings::stubborn_job;
use crate::support::{Launch, Sandbox, eventually, parent};

#[test]
fn ranks_are_dealt_by_slot_or_by_node() {
    let sandbox = Sandbox::new();
    sandbox.write("hosts", "\u{feff}# rack\r\na slots=2\r\n\r\nb\t# old\r\nA\r\n");
    for (options, hosts) in [
        ("-H a:2,b:2", "aabb"),
        ("-H a:2 -H b:2 --map-by node", "abab"),
        ("-H a,b -n 5", "ababa"),
        ("-H a:2,unknown -n 2", "aa"),
        ("--hostfile hosts", "aaab"),
    ] {
        let lines = sandbox.script(options, "echo $PMI_RANK $HOST").finish().lines();
        assert_eq!(lines.iter().map(|line| &line[2..]).collect::<String>(), hosts, "{options}");
    }
}

#[test]
fn arguments_variables_and_paths_arrive_exactly() {
    let sandbox = Sandbox::new();
    let odd = OsStr::from_bytes(b"a b 'c' \"d\" $HOME `e` \\ ; * \xff\n-n");
    fs::create_dir(sandbox.path("").join(odd)).unwrap();
    let sendi = sandbox.path("").join(odd).join("sendi");
    std::os::unix::fs::symlink(crate::support::SENDI, &sendi).unwrap();
    let mut command = sandbox.run("-H a --remote-sendi");
    command.arg(sendi).arg("--wdir").arg(odd).arg("-x").arg([OsStr::new("GIVEN="), odd].join(OsStr::new("")));
    command.args([
        "sh",
        "-c",
        r#"printf '%s|' "$1" "$2" "$GIVEN" "$INHERITED" "${PWD##*/}" "$DISPLAY""#,
        "sh",
        "",
    ]);
    let ended = command.arg(odd).env("INHERITED", odd).env("DISPLAY", ":0").finish();
    let odd = odd.as_bytes();
    assert_eq!(ended.bytes, [b"", odd, odd, odd, odd, b"", b""].join(&b'|'), "{}", ended.err);
}

#[test]
fn pmi_spans_the_hosts() {
    let script = r#"ask() { echo "cmd=$*" >&$PMI_FD; read -r reply <&$PMI_FD; }
        ask init pmi_version=1 pmi_subversion=1
        for round in x y; do
            ask put kvsname=k key=k$PMI_RANK value=$round$HOST; ask barrier_in
            ask get kvsname=k key=k$(( (PMI_RANK + 1) % 3 )); heard+=" ${reply##*=}"; ask barrier_in
        done
        ask get kvsname=k key=PMI_process_mapping; echo $PMI_RANK$heard ${reply##*=}; ask finalize"#;
    let lines = Sandbox::new().script("-H a:2,b", script).finish().lines();
    assert_eq!(
        lines,
        ["0 xa ya", "1 xb yb", "2 xa ya"].map(|heard| format!("{heard} (vector,(0,1,2),(1,1,1))"))
    );
}

#[test]
fn a_host_that_cannot_be_used_is_named_and_no_rank_starts() {
    let sandbox = Sandbox::new();
    sandbox.write("hosts", "a\n\nb slots=many\n");
    for (options, status, phrases) in [
        ("-H a,unknown", 1, ["host unknown", "Could not resolve"]),
        ("-H a,old", 1, ["host old", "sendi 0.0.1"]),
        ("-H a,mute -x SENDI_LINK_TIMEOUT=2", 1, ["host mute", "no answer within 2s"]),
        ("-H a --remote-sendi /absent/sendi", 1, ["host a", "/absent/sendi"]),
        ("-H a --launch-agent absent", 1, ["host a", "cannot run absent"]),
        ("--host=-oProxyCommand", 2, ["-oProxyCommand", "not a host name"]),
        ("--hostfile hosts", 2, ["line 3", "many"]),
        ("--hostfile /dev/zero", 2, ["/dev/zero", "16 MiB"]),
    ] {
        sandbox.script(options, "touch ran").finish().assert_failed(status, &phrases);
        sandbox.assert_empties();
        assert!(!sandbox.path("ran").exists());
    }
}

#[test]
fn a_failing_rank_names_its_host() {
    let sandbox = Sandbox::new();
    let ended = sandbox.script("-H a,b,c", "[ $HOST = b ] && kill -9 $$; sleep 100").finish();
    ended.assert_failed(137, &["rank 1 on b: was killed by SIGKILL"]);
    assert_eq!(sandbox.processes(), []);
}

#[test]
fn a_killed_keeper_or_a_cut_link_ends_the_job() {
    let kill_keeper = |keeper| kill(keeper, Signal::SIGKILL);
    let cut_link = |keeper| killpg(getpgid(Some(parent(keeper)))?, Signal::SIGKILL);
    for harm in [kill_keeper, cut_link] {
        let sandbox = Sandbox::new();
        let (job, keeper) = stubborn_job(&sandbox, "-H a,b");
        harm(keeper).unwrap();
        job.finish().assert_failed(1, &["lost host "]);
        sandbox.assert_empties();
    }
}

#[test]
fn a_silent_link_ends_the_job() {
    let sandbox = Sandbox::new();
    let (job, keeper) = stubborn_job(&sandbox, "-H a,b -x SENDI_LINK_TIMEOUT=2");
    killpg(getpgid(Some(parent(keeper))).unwrap(), Signal::SIGSTOP).unwrap();
    job.finish().assert_failed(1, &["lost host ", "no answer within 2s"]);
    sandbox.assert_empties();
}

#[test]
fn a_keeper_that_hears_nothing_ends_its_ranks_by_itself() {
    let sandbox = Sandbox::new();
    let (job, keeper) = stubborn_job(&sandbox, "-H a:2 -x SENDI_LINK_TIMEOUT=2");
    job.signal(Signal::SIGSTOP);
    eventually("the keeper has gone", || !sandbox.processes().contains(&keeper));
    job.signal(Signal::SIGCONT);
    job.finish().assert_failed(1, &["host a", "lost touch"]);
    sandbox.assert_empties();
}

#[test]
fn quiet_ranks_and_a_short_outage_cost_nothing() {
    let sandbox = Sandbox::new();
    let mut job = sandbox
        .script("-H a -x SENDI_LINK_TIMEOUT=4", "echo $PPID; sleep 0.2; echo x; sleep 5; echo y")
        .start();
    let link = getpgid(Some(parent(job.printed_pid()))).unwrap();
    killpg(link, Signal::SIGSTOP).unwrap();
    std::thread::sleep(Duration::from_millis(700));
    killpg(link, Signal::SIGCONT).unwrap();
    assert_eq!(job.finish().lines(), ["x", "y"]);
}

#[test]
fn an_agent_that_is_still_connecting_ends_with_the_launcher() {
    for signal in [Signal::SIGINT, Signal::SIGKILL] {
        let sandbox = Sandbox::new();
        let job = sandbox.run("-H mute true").start();
        let sleeps =
            |pid| fs::read_to_string(format!("/proc/{pid}/comm")).is_ok_and(|name| name == "sleep\n");
        eventually("the agent hangs", || sandbox.processes().into_iter().any(sleeps));
        job.signal(signal);
        assert_eq!(job.finish().status, -(signal as i32));
        sandbox.assert_empties();
    }
}

#[test]
fn the_soft_limit_on_descriptors_does_not_bound_the_hosts() {
    let script = r#"ulimit -Sn 40
        exec "$0" run --launch-agent "sh $PWD/agent" -H "$(seq -s, -f h%g 16)" sh -c 'ulimit -Sn'"#;
    assert_eq!(Sandbox::new().shell(script).finish().lines(), ["40"; 16]);
}
