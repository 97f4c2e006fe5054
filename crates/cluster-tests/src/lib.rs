//! A cluster on one machine, for tests: each host is a set of namespaces, and veth pairs join them.
//!
//! The hosts have no route out. Their namespaces have no names and last only as long as the test's process,
//! so nothing is left behind however it ends.

mod host;
mod job;
mod services;

use std::fs;
use std::path::{Path, PathBuf};

pub use host::{Host, Process};
pub use job::{Ended, Job, eventually};
use tempfile::TempDir;

/// The hosts on which ranks run.
pub const HOSTS: [&str; 4] = ["alder", "birch", "cedar", "dogwood"];

/// The [`HOSTS`], and a login host that also holds the switches.
///
/// Host `n`, from 1, is `10.0.0.n` and `fd00::n` on `eth0`. Like real hosts, all have a `docker0` with the
/// same address, and an interface `void0` from which no packet returns.
pub struct Cluster {
    /// Where jobs are launched.
    pub login: Host,
    hosts: Vec<Host>,
    directory: TempDir,
}

impl Cluster {
    /// Starts the hosts, each with an ssh server. Needs root.
    pub fn start() -> Self {
        let directory = tempfile::Builder::new().prefix("sendi-cluster").tempdir().unwrap();
        services::configure(directory.path());
        let start = |name| Host::start(name, directory.path());
        let cluster = Self { login: start("login"), hosts: HOSTS.map(start).into(), directory };
        cluster.add_network(0);
        for (n, host) in (1..).zip(&cluster.hosts) {
            host.shell(&format!(
                "ip address add fd00::{n}/64 dev eth0 nodad
                 ip link add docker0 up type bridge
                 ip address add 172.17.0.1/16 dev docker0
                 ip link add void0 up arp off type veth peer name void1
                 ip link set void1 up
                 ip address add 10.9.0.{n}/24 dev void0
                 mkdir /run/sshd
                 /usr/sbin/sshd"
            ));
        }
        cluster.login.shell("ip address add fd00::100/64 dev switch0 nodad");
        cluster.hosts.iter().for_each(|host| host.await_port(22));
        cluster
    }

    /// A cluster in which the first host's `eth0` and `eth1` both state 10 Gbit/s, and send these megabits a
    /// second.
    pub fn with_rails(megabits: [u32; 2]) -> Self {
        let cluster = Self::start();
        cluster.add_network(1);
        for (rail, rate) in megabits.iter().enumerate() {
            let shape = format!("tc qdisc add dev eth{rail} root tbf rate {rate}mbit burst 32k latency 50ms");
            cluster.hosts[0].shell(&shape);
        }
        cluster
    }

    /// Joins all hosts by an interface `eth{number}`, on which host `n` is `10.0.{number}.n`.
    pub fn add_network(&self, number: u8) {
        self.login.shell(&format!(
            "ip link add switch{number} up type bridge
             ip address add 10.0.{number}.100/24 dev switch{number}"
        ));
        for (n, host) in (1..).zip(&self.hosts) {
            let port = format!("{}{number}", host.name);
            // Not `shell`: there, the other host's process id would mean nothing.
            self.login.network_command(&format!(
                "ip link add {port} up master switch{number} type veth peer name eth{number} netns {}",
                host.id()
            ));
            host.shell(&format!(
                "ip address add 10.0.{number}.{n}/24 dev eth{number}
                 ip link set eth{number} up"
            ));
        }
    }

    /// One of the [`HOSTS`].
    pub fn host(&self, name: &str) -> &Host {
        self.hosts.iter().find(|host| host.name == name).expect("a host of the cluster")
    }

    /// A directory that every host sees.
    pub fn directory(&self) -> &Path {
        self.directory.path()
    }

    /// Writes a file that every host sees, and returns its path.
    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) -> PathBuf {
        let path = self.directory().join(name);
        fs::write(&path, contents).unwrap();
        path
    }

    /// What a job may have left: on any host, the processes that are no server, and temporary files.
    pub fn leftovers(&self) -> Vec<String> {
        self.hosts.iter().chain([&self.login]).flat_map(Host::leftovers).collect()
    }
}
