//! The cluster's own names, accounts, ssh and Slurm, which owe nothing to the machine's.

use std::fs;
use std::path::Path;
use std::process::Command;

use crate::host::succeed;
use crate::{Cluster, HOSTS, eventually};

/// Writes `directory/etc`, whose entries each host mounts over those of `/etc`.
pub fn configure(directory: &Path) {
    let (etc, home) = (directory.join("etc"), directory.display());
    fs::create_dir_all(etc.join("ssh")).unwrap();
    let write = |name, text: &str| fs::write(etc.join(name), text).unwrap();
    let hosts: String = (1..).zip(HOSTS).map(|(n, name)| format!("10.0.0.{n} {name}\n")).collect();
    write("hosts", &format!("127.0.0.1 localhost\n10.0.0.100 login\n{hosts}"));
    write("nsswitch.conf", "passwd: files\ngroup: files\nshadow: files\nhosts: files\n");
    let nobody = "x:65534:65534::/nonexistent:/usr/sbin/nologin";
    write("passwd", &format!("root:x:0:0::{home}:/bin/sh\nsshd:{nobody}\nnobody:{nobody}\n"));
    write("shadow", "root:*:19000::::::\n");

    for key in ["host_key", "user_key"] {
        succeed(
            Command::new("ssh-keygen")
                .args(["-q", "-t", "ed25519", "-N", "", "-f"])
                .arg(etc.join("ssh").join(key)),
        );
    }
    write("ssh/known_hosts", &format!("* {}", fs::read_to_string(etc.join("ssh/host_key.pub")).unwrap()));
    write(
        "ssh/ssh_config",
        "IdentityFile /etc/ssh/user_key\nGlobalKnownHostsFile /etc/ssh/known_hosts\nKexAlgorithms curve25519-sha256\n",
    );
    write(
        "ssh/sshd_config",
        "HostKey /etc/ssh/host_key\nAuthorizedKeysFile /etc/ssh/user_key.pub\nStrictModes no\nUsePAM no\n",
    );
}

impl Cluster {
    /// Starts Slurm: its controller on the login host, and two processors on each of the others.
    pub fn start_slurm(&self) {
        let (home, nodes) = (self.directory().display(), HOSTS.join(","));
        self.write(
            "slurm.conf",
            format!(
                "ClusterName=test
                 SlurmctldHost=login
                 SlurmUser=root
                 AuthInfo=socket={home}/munge.socket
                 StateSaveLocation=/run
                 SlurmdSpoolDir=/run
                 SlurmctldLogFile=/run/slurmctld.log
                 SlurmdLogFile=/run/slurmd.log
                 MailProg=/bin/true
                 ProctrackType=proctrack/linuxproc
                 SlurmdParameters=config_overrides
                 ReturnToService=2
                 NodeName={nodes} CPUs=2
                 PartitionName=all Nodes=ALL Default=YES\n"
            ),
        );
        // Naming a version keeps Slurm from looking for control groups, which nothing here uses.
        self.write("cgroup.conf", "CgroupPlugin=cgroup/v1\n");
        self.login.shell(&format!(
            "mungekey --keyfile /run/munge.key
             munged --force --key-file /run/munge.key --socket {home}/munge.socket --pid-file /run/munged.pid \
                --log-file /run/munged.log --seed-file /run/munged.seed
             slurmctld"
        ));
        self.login.await_port(6817);
        HOSTS
            .iter()
            .for_each(|name| drop(self.host(name).shell("slurmd || { cat /run/slurmd.log >&2; false; }")));
        eventually("every node is idle", || {
            self.login.shell("sinfo --noheader --format '%D %t'") == "4 idle\n"
        });
    }
}
