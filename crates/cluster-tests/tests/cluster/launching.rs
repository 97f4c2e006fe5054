//! Starting jobs by ssh, and failing to.

use super::*;

#[test]
fn eight_ranks_on_four_hosts_exchange_and_leave_nothing() {
    let cluster = Cluster::start();
    expect_two_on_each_host(&Job::run(&mut launch(&cluster, &["-H", EVERYWHERE, ACTOR, "exchange"])));
    eventually("nothing is left", || cluster.leftovers().is_empty());
}

#[test]
fn a_hostfile_is_read_as_people_write_it() {
    let cluster = Cluster::start();
    cluster.write(
        "hosts",
        "\u{feff}# four\r\nAlder\r\nalder\r\n\r\n\tbirch:2 # two\r\nfd00::3\tslots=2\r\n10.0.0.4 SLOTS=2",
    );
    expect_two_on_each_host(&Job::run(&mut launch(&cluster, &["--hostfile", "hosts", ACTOR, "exchange"])));
}

#[test]
fn ranks_can_be_dealt_round_the_hosts_from_one_of_them() {
    let cluster = Cluster::start();
    let mut command = cluster.host("birch").command(sendi());
    command.args(["run", "-H", "alder:2,birch:2", "--map-by", "node", "-n", "3", ACTOR, "exchange"]);
    assert_eq!(Job::run(&mut command).succeeded(), ["0 alder", "1 birch", "2 alder"]);
}

#[test]
fn arguments_variables_and_paths_arrive_exactly() {
    let cluster = Cluster::start();
    let odd = "it's \"$HOME\" `id` ;*\\ é";
    let directory = cluster.directory().join(odd);
    std::fs::create_dir(&directory).unwrap();
    let [launcher, program] = ["sendi", "actor"].map(|name| directory.join(name));
    std::fs::copy(sendi(), &launcher).unwrap();
    std::fs::copy(ACTOR, &program).unwrap();
    let arguments = [odd, "", "two\nlines", "-n"];
    let mut command = cluster.login.command(launcher);
    command.args(["run", "-H", "alder,birch", "-x", &format!("ECHOED={odd}"), "--wdir"]);
    command.args([&directory, &program]).arg("echo").args(arguments);
    let expected = format!("{:?}", (arguments, Some(odd), Some(directory)));
    assert_eq!(Job::run(&mut command).succeeded(), [&expected; 2]);
}

#[test]
fn the_benchmarks_run_across_hosts() {
    let cluster = Cluster::start();
    let mut command = cluster.login.command(sendi());
    let ended = Job::run(command.args(["bench", "-H", "alder,birch", "--format", "plain", "latency/8"]));
    assert!(ended.succeeded()[0].starts_with("latency/8 "));
}

/// Launches on `hosts`, which is to fail with these `words`.
#[track_caller]
fn expect_refusal(cluster: &Cluster, hosts: &[&str], words: &[&str]) {
    Job::run(launch(cluster, hosts).args([ACTOR, "exchange"])).failed_saying(words);
    eventually("nothing is left", || cluster.leftovers().is_empty());
}

#[test]
fn bad_hosts_are_named() {
    let cluster = Cluster::start();
    cluster.write("hosts", "alder\n\nbirch slots=many\n");
    expect_refusal(&cluster, &["--hostfile", "hosts"], &["line 3", "many"]);
    expect_refusal(&cluster, &["-H", "alder,nowhere"], &["nowhere", "resolve"]);
    expect_refusal(&cluster, &["-H=-oProxyCommand=true"], &["-oProxyCommand"]);
    cluster.host("cedar").shell("mount --bind /dev/null /etc/ssh/user_key.pub");
    expect_refusal(&cluster, &["-H", "alder,cedar"], &["cedar", "Permission denied"]);
}

#[test]
fn a_missing_program_or_launcher_is_named() {
    let cluster = Cluster::start();
    let directory = Path::new(ACTOR).parent().unwrap().display();
    cluster.host("birch").shell(&format!("mount -t tmpfs tmpfs '{directory}'"));
    expect_refusal(&cluster, &["-H", "alder,birch"], &["birch", sendi().to_str().unwrap()]);
    cluster.host("cedar").shell(&format!(
        "cp '{directory}/sendi' /run && mount -t tmpfs tmpfs '{directory}' && cp /run/sendi '{directory}'"
    ));
    expect_refusal(&cluster, &["-H", "alder,cedar"], &["cedar", ACTOR]);
}

#[test]
fn another_version_of_sendi_is_named() {
    let cluster = Cluster::start();
    let version = env!("CARGO_PKG_VERSION");
    let other = version.replace(|digit: char| digit.is_ascii_digit(), "9");
    let sendi = sendi().display().to_string();
    cluster.host("birch").shell(&format!(
        "LC_ALL=C sed 's/{}/{other}/g' '{sendi}' >/run/sendi
         chmod +x /run/sendi
         mount --bind /run/sendi '{sendi}'",
        version.replace('.', "\\.")
    ));
    expect_refusal(&cluster, &["-H", "alder,birch"], &["birch", version, &other]);
}
