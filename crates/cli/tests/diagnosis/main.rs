//! Deadlock reports, `sendi status`, `--strict`, `--stats` and `--trace`, on real jobs. This program is also
//! their ranks, which the standard test harness would give a second thread.

mod programs;
#[allow(dead_code)]
#[path = "../launcher/support.rs"]
mod support;

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixListener, UnixStream};
use std::process::{Command, Stdio};
use std::time::Duration;
use std::{env, fs, thread};

use libtest_mimic::{Arguments, Trial};
use nix::sys::signal::{Signal, kill};
use nix::sys::socket::{Backlog, listen};
use nix::unistd::{Pid, geteuid};
use serde_json::Value;
use support::{Launch, Running, SENDI, Sandbox, eventually};

const PROGRAM_FLAG: &str = "--program";
const DEADLOCKED: i32 = 123;

/// The program, the launcher's options, and what the report must say.
const DEADLOCKS: [(&str, &str, &[&str]); 13] = [
    (
        "cycle",
        "",
        &[
            "ranks 0-2: in recv at crates/cli/tests/diagnosis/programs.rs:",
            ", receiving from rank+1 with tag 7 on world",
            "cycle: rank 0 waits for 1, which waits for 2, which waits for 0",
        ],
    ),
    ("cycle", "-H a:2,b:1 -x SENDI_TCP_INTERFACES=lo", &["ranks 0-2: in recv", "cycle: rank 0"]),
    (
        "large-sends",
        "",
        &[
            "sending 1048576 bytes to rank 1 with tag 3 on world",
            "cycle: rank 0 waits for 1, which waits for 0",
        ],
    ),
    ("large-sends", "-H a:1,b:2 -x SENDI_TCP_INTERFACES=lo", &["rank 0 (a, pid", "rank 1 (b, pid", "cycle:"]),
    ("small-sends", "--strict", &["made synchronous by --strict", "sending 1 byte to rank 0", "cycle:"]),
    (
        "wrong-tag",
        "",
        &["in probe at", "near miss: at rank 0, a message waits with tag 8 where the receive asks for tag 7"],
    ),
    ("wrong-communicator", "", &["waits on world where the receive asks for communicator 2 (ranks 0-2)"]),
    ("missing-barrier", "", &["in barrier at", "a collective on world", "dead end: rank 2 has finalized"]),
    ("mixed-collectives", "", &["different collectives on world: rank 0 in barrier; ranks 1-2 in allreduce"]),
    ("finalized-peer", "", &["dead end: rank 2 has finalized, and is awaited by ranks 0-1"]),
    (
        "one-of-two-requests",
        "",
        &[
            ", receiving from rank 2 with tag 2 on world\n    pending: receiving from rank 1 with tag 1 on world",
        ],
    ),
    ("forgotten-send", "", &["in finalize", "pending: sending 1048576 bytes to rank 1 with tag 5"]),
    ("all-threads", "", &["with tag 1 on world", "another thread: in recv", "with tag 2 on world"]),
];

fn main() -> sendi::Result<()> {
    if env::args().nth(1).as_deref() == Some(PROGRAM_FLAG) {
        return programs::run(&env::args().nth(2).unwrap());
    }
    fn trial(name: String, test: impl FnOnce(&Sandbox) + Send + 'static) -> Trial {
        Trial::test(name, || {
            let sandbox = Sandbox::new();
            test(&sandbox);
            sandbox.assert_empties();
            Ok(())
        })
    }
    let mut trials = Vec::new();
    for (program, options, phrases) in DEADLOCKS {
        trials.push(trial(format!("deadlock {program} {options}"), move |sandbox| {
            let ended = job(sandbox, options, program).finish();
            ended.assert_failed(DEADLOCKED, &["deadlock: no rank can go on"]);
            assert_says(&ended.err, phrases);
        }));
    }
    for program in programs::SLOW {
        trials.push(trial(format!("slow {program}"), move |sandbox| is_left_alone(sandbox, program)));
    }
    macro_rules! add {
        ($($test:ident),*) => { $(trials.push(trial(stringify!($test).into(), $test));)* };
    }
    add!(
        a_doubt_is_reported_once,
        a_stopped_rank_is_no_deadlock,
        a_deadlocked_job_can_be_kept,
        status_shows_a_job
    );
    add!(a_timeout_shows_the_picture, strict_finds_leftovers, stats_count_and_time, a_trace_pairs_messages);
    add!(the_log_tells_the_choices, an_interrupted_job_gets_no_verdict, a_full_socket_does_not_stall_status);
    let mut arguments = Arguments::from_args();
    // They mostly sleep.
    arguments.test_threads.get_or_insert(6);
    libtest_mimic::run(&arguments, trials).exit()
}

fn job(sandbox: &Sandbox, options: &str, program: &str) -> Command {
    let mut command = sandbox.run(&format!("-n 3 {options}"));
    command.arg(env::current_exe().unwrap()).args([PROGRAM_FLAG, program]);
    command
}

#[track_caller]
fn assert_says(text: &str, phrases: &[&str]) {
    phrases.iter().for_each(|phrase| assert!(text.contains(phrase), "no {phrase:?} in:\n{text}"));
}

fn status(sandbox: &Sandbox, job: Pid) -> support::Ended {
    sandbox.command(SENDI).args(["status", &job.to_string()]).finish()
}

/// The first status of the job that holds every phrase.
fn await_status(sandbox: &Sandbox, job: &Running, phrases: &[&str]) -> String {
    let mut text = String::new();
    eventually(&format!("the status said {phrases:?}"), || {
        text = String::from_utf8(status(sandbox, job.pid).bytes).unwrap();
        phrases.iter().all(|phrase| text.contains(phrase))
    });
    text
}

/// Reads the launcher's messages up to the line that holds `phrase`.
fn await_message(job: &mut Running, phrase: &str) -> String {
    let (mut errors, mut text) =
        (BufReader::with_capacity(1, job.child.stderr.as_mut().unwrap()), String::new());
    while !text.contains(phrase) {
        assert_ne!(errors.read_line(&mut text).unwrap(), 0, "no {phrase:?} in:\n{text}");
    }
    text
}

fn is_left_alone(sandbox: &Sandbox, program: &str) {
    let mut running = job(sandbox, "", program).stdin(Stdio::piped()).start();
    thread::sleep(Duration::from_millis(1200));
    drop(running.child.stdin.take());
    let ended = running.finish();
    assert_eq!(ended.status, 0, "{}", ended.err);
    // Only the thread that sleeps before it sends can raise a suspicion, on a very slow machine.
    assert!(ended.err.is_empty() || program == "thread-sends", "{}", ended.err);
}

fn a_doubt_is_reported_once(sandbox: &Sandbox) {
    let mut running = job(sandbox, "", "idle-thread").start();
    let report =
        await_message(&mut running, "not certain: in ranks 0-2, a thread outside sendi might yet send");
    assert_says(&report, &["possible deadlock; the job runs on", "cycle: rank 0"]);
    thread::sleep(Duration::from_millis(2200));
    running.signal(Signal::SIGTERM);
    running.finish().assert_failed(128 + 15, &["ended by SIGTERM"]);
}

/// Rank 1 has said that it waits, and is then stopped with its message on the way.
fn a_stopped_rank_is_no_deadlock(sandbox: &Sandbox) {
    let mut running = job(sandbox, "-n 2", "waits-for-input").stdin(Stdio::piped()).start();
    let text = await_status(sandbox, &running, &["in recv"]);
    let pid = text.rsplit_once("pid ").unwrap().1.split(')').next().unwrap();
    let rank = Pid::from_raw(pid.parse().unwrap());
    thread::sleep(Duration::from_millis(500));
    kill(rank, Signal::SIGSTOP).unwrap();
    drop(running.child.stdin.take());
    await_status(sandbox, &running, &["no answer: initialising, stopped or in a debugger"]);
    thread::sleep(Duration::from_millis(1500));
    kill(rank, Signal::SIGCONT).unwrap();
    assert_eq!(running.finish().lines(), ["ready"]);
}

/// The ranks ignore the signal, so they stay blocked as they would in a handler that takes its time.
fn an_interrupted_job_gets_no_verdict(sandbox: &Sandbox) {
    let mut command = sandbox.script("-n 2", r#"trap '' TERM; exec "$0" "$@""#);
    command.arg(env::current_exe().unwrap()).args([PROGRAM_FLAG, "cycle-after-input"]);
    let mut running = command.stdin(Stdio::piped()).start();
    await_status(sandbox, &running, &["in recv"]);
    running.signal(Signal::SIGTERM);
    drop(running.child.stdin.take());
    // Each is a survey.
    while status(sandbox, running.pid).status == 0 {
        thread::sleep(Duration::from_millis(200));
    }
    running.finish().assert_failed(128 + 15, &["ended by SIGTERM"]);
}

/// Anybody can take such a name, and whose it is shows only once connected.
fn a_full_socket_does_not_stall_status(sandbox: &Sandbox) {
    let name = format!("sendi-status/{}/{}/0", geteuid(), Pid::this());
    let address = SocketAddr::from_abstract_name(name).unwrap();
    let listener = UnixListener::bind_addr(&address).unwrap();
    listen(&listener, Backlog::new(0).unwrap()).unwrap();
    let _only_place = UnixStream::connect_addr(&address).unwrap();
    status(sandbox, Pid::this()).assert_failed(1, &["is no `sendi run` of yours"]);
}

fn a_deadlocked_job_can_be_kept(sandbox: &Sandbox) {
    let mut running = job(sandbox, "--keep-deadlocked", "cycle").start();
    await_message(&mut running, "cycle:");
    await_status(sandbox, &running, &["cycle:"]);
    running.signal(Signal::SIGTERM);
    running.finish().assert_failed(128 + 15, &["ended by SIGTERM"]);
}

fn status_shows_a_job(sandbox: &Sandbox) {
    let mut running = job(sandbox, "", "waits-for-input").stdin(Stdio::piped()).start();
    let phrases =
        ["running\n    pending: receiving from any rank with tag 4 on world", "ranks 1-2: in recv at"];
    assert_says(&await_status(sandbox, &running, &phrases), &[&format!("job {}: ", running.pid), "3 ranks"]);
    drop(running.child.stdin.take());
    let (pid, ended) = (running.pid, running.finish());
    assert_eq!((ended.status, &*ended.err), (0, ""));
    status(sandbox, pid).assert_failed(1, &["is no `sendi run` of yours"]);
}

fn a_timeout_shows_the_picture(sandbox: &Sandbox) {
    let mut running = job(sandbox, "--timeout 5", "waits-for-input").stdin(Stdio::piped()).start();
    let _kept_open = running.child.stdin.take();
    let ended = running.finish();
    ended.assert_failed(124, &["timed out"]);
    assert_says(
        &ended.err,
        &["running", "ranks 1-2: in recv at", "receiving from rank 0 with tag 9 on world"],
    );
}

fn strict_finds_leftovers(sandbox: &Sandbox) {
    job(sandbox, "", "small-sends").finish().lines();
    job(sandbox, "", "untidy").finish().lines();
    job(sandbox, "--strict", "late-sender").finish().lines();
    let ended = job(sandbox, "--strict", "untidy").finish();
    ended.assert_failed(1, &["left communication unfinished"]);
    let phrases = [
        "never completed: sending 5 bytes to rank 1 with tag 6 on world",
        "never received: 5 bytes from rank 0 with tag 6 on world",
        "never completed: receiving from rank 0 with tag 4 on world",
    ];
    assert_says(&ended.err, &phrases);
}

fn stats_count_and_time(sandbox: &Sandbox) {
    let ended = job(sandbox, "--stats", "late-sender").finish();
    let rows: Vec<Vec<_>> = ended.err.lines().map(|line| line.split_whitespace().collect()).collect();
    let rows = |name| rows.iter().filter(move |row| row.first() == Some(&name));
    let total = |column: usize| -> u64 {
        rows("shm").filter(|row| row.len() == 4).map(|row| row[column].parse::<u64>().unwrap()).sum()
    };
    assert_eq!((total(2), total(3)), (101, 800 + (1 << 20)), "{}", ended.err);
    let waited = |rank| rows(rank).next().unwrap()[3].parse::<f64>().unwrap();
    assert!(waited("1") > waited("2"), "{}", ended.err);
    assert_says(&ended.err, &["too large", "deepest unexpected"]);
}

fn a_trace_pairs_messages(sandbox: &Sandbox) {
    job(sandbox, "--trace run.json", "late-sender").finish().lines();
    let events: Vec<Value> = serde_json::from_slice(&fs::read(sandbox.path("run.json")).unwrap()).unwrap();
    let ends = |flow: &str| -> BTreeMap<_, _> {
        let ends = events.iter().filter(|event| event[flow] == true);
        ends.map(|event| (event["bind_id"].as_str().unwrap(), &event["args"])).collect()
    };
    assert_eq!((ends("flow_out").len(), ends("flow_out")), (101, ends("flow_in")));
    let count = |phase| events.iter().filter(|event| event["ph"] == phase).count();
    assert_eq!((count("M"), count("B")), (3, count("E")));
    assert!(events.iter().any(|event| event["name"] == "recv" && event["pid"] == 2));
    job(sandbox, "--trace no/such.json", "cycle")
        .finish()
        .assert_failed(1, &["cannot write the trace no/such.json"]);
}

fn the_log_tells_the_choices(sandbox: &Sandbox) {
    let ended = job(sandbox, "-x SENDI_LOG=debug", "small-sends").finish();
    assert_says(
        &ended.err,
        &["rank 2 ", "opened btl=\"shm\"", "not chosen btl=\"tcp\"", "shared-memory channel"],
    );
}
