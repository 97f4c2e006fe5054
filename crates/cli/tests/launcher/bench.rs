//! `sendi bench`: what it prints and refuses, and whole jobs of it in a poor environment.

use serde_json::Value;

use crate::support::{Ended, Launch, SENDI, Sandbox};

fn bench(words: &str) -> Ended {
    Sandbox::new().command(SENDI).arg("bench").args(words.split_whitespace()).finish()
}

fn json(ended: &Ended) -> Value {
    assert_eq!(ended.status, 0, "{}", ended.err);
    serde_json::from_slice(&ended.bytes).unwrap()
}

/// The sorted lines, with each positive figure as `#`.
fn outline(ended: Ended) -> Vec<String> {
    let word = |word| if str::parse(word).is_ok_and(|ns: f64| ns > 0.0) { "#" } else { word };
    let lines = ended.lines();
    let words = lines.iter().map(|line| line.split([' ', ',']).filter(|it| !it.is_empty()).map(word));
    words.map(|words| words.collect::<Vec<_>>().join(" ")).collect()
}

#[test]
fn every_format_has_the_chosen_cases() {
    assert_eq!(
        outline(bench("--format plain --multiple latency/8 halo/6")),
        ["halo/64 # ns", "latency/8 # ns"]
    );
    assert_eq!(outline(bench("--format csv --alloc-mem stream/8")), ["case ns", "stream/8 #"]);
    assert_eq!(outline(bench("-n 3 latency allreduce/8")), ["allreduce/8 #", "case ns"]);
    let rows = json(&bench("--format json -n 4 idle-peers"));
    assert!(rows[0]["case"] == "idle-peers/8" && rows[0]["ns"].as_f64() > Some(0.0), "{rows}");
}

#[test]
#[ignore = "takes most of a minute"]
fn every_case_checks_its_data_and_gives_a_figure() {
    for case in bench("--list").lines() {
        assert!(outline(bench(&format!("--format plain {case}"))).contains(&format!("{case} # ns")));
    }
}

#[test]
fn the_sweep_shows_the_path_that_each_policy_took() {
    let sandbox = Sandbox::new();
    let sweep = json(
        &sandbox.shell(r#""$0" bench eager --compare immediate --format json --plot 'a b.svg'"#).finish(),
    );
    for (series, small_path) in sweep["series"].as_array().unwrap().iter().zip(["sendi", "sendi", "eager"]) {
        let [first, .., last] = &series["points"].as_array().unwrap()[..] else { panic!("{series}") };
        assert!(first["bytes"] == 0 && first["btl"] == "shm" && first["path"] == small_path, "{first}");
        assert!(first["median_ns"].as_f64() <= first["p99_ns"].as_f64(), "{first}");
        assert_eq!(last["bytes"], series["eager_limit"].as_u64().unwrap() + 1);
        assert!(last["path"].as_str().unwrap().starts_with("rendezvous"), "{last}");
    }
    assert!(std::fs::read_to_string(sandbox.path("a b.svg")).unwrap().contains("off, median"));
}

#[test]
fn it_joins_the_job_of_a_launcher_and_switches_transports() {
    let words = "bench --compare btl --btl shm,tcp --format json".split(' ');
    let sweep = json(&Sandbox::new().run("-n 2").arg(SENDI).args(words).finish());
    for (index, btl) in ["shm", "tcp"].into_iter().enumerate() {
        let points = sweep["series"][index]["points"].as_array().unwrap();
        assert!(points.iter().all(|point| point["btl"] == btl), "{points:?}");
    }
}

#[test]
fn bad_input_gets_one_message() {
    for (words, status, phrase) in [
        ("latency/9", 2, "no case starts with \"latency/9\""),
        ("-n 3 latency", 2, "-n 2"),
        ("-n 3 eager", 2, "-n 2"),
        ("eager halo", 2, "leave out \"halo\""),
        ("--compare immediate --immediate off", 2, "leave out --immediate"),
        ("--compare btl --btl self,shm", 2, "needs two transports"),
        ("--plot plot.png", 2, "must end in .svg"),
        ("--plot absent/plot.svg", 2, "make its directory"),
        ("--btl smh", 1, "no transport"),
        ("-I 99999", 1, "SENDI_VERBS_INLINE"),
    ] {
        bench(words).assert_failed(status, &[phrase]);
    }
    Sandbox::new().shell(r#"OMPI_COMM_WORLD_SIZE=2 "$0" bench"#).finish().assert_failed(2, &["cannot join"]);
}

#[test]
fn a_rank_with_too_few_descriptors_names_the_remedy() {
    let has_enough = |limit: &u32| {
        let script = format!(r#"ulimit -n {limit}; exec "$0" bench barrier"#);
        let ended = Sandbox::new().script("-n 2", &script).arg(SENDI).finish();
        if ended.status != 0 {
            ended.assert_failed(1, &["ulimit -n"]);
        }
        ended.status == 0
    };
    assert!((5..40).find(has_enough).is_some_and(|limit| limit > 5));
}

#[test]
#[ignore = "needs a mount namespace"]
fn a_tiny_dev_shm_is_enough_and_stays_empty() {
    let script = r#"mount -t tmpfs -o size=4k tmpfs /dev/shm && "$0" bench --format plain --alloc-mem latency/41 && ls -A /dev/shm"#;
    let ended = Sandbox::new().command("unshare").args(["-rm", "sh", "-c", script, SENDI]).finish();
    assert_eq!(outline(ended), ["latency/4194304 # ns"]);
}
