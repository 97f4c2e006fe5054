//! Which hosts a job uses, and which ranks go on each.

pub mod list;
pub(crate) mod placement;
mod slurm;

use std::net::IpAddr;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use self::list::Host;
use crate::Failure;

/// The most ranks in a job, and so the most slots on a host.
pub const MAX_RANKS: u32 = 1 << 20;

/// How ranks are dealt to hosts.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[cfg_attr(feature = "clap", derive(clap::ValueEnum))]
pub enum MapBy {
    /// Fill each host's slots before the next host.
    #[default]
    Slot,
    /// One rank to each host in turn.
    Node,
}

/// What each rank is confined to.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "clap", derive(clap::ValueEnum))]
pub enum BindTo {
    /// Any CPU that the launcher may use.
    #[default]
    None,
    /// One core, with its hardware threads.
    Core,
}

/// Where ranks run, and how their hosts are reached.
#[derive(Debug, Clone, Default)]
#[cfg_attr(feature = "clap", derive(clap::Args), command(about = None, long_about = None))]
pub struct HostOptions {
    /// Hosts and their slots, as in a:4,b:4 (default: the Slurm allocation, or else this host)
    #[cfg_attr(feature = "clap", arg(short = 'H', long, value_name = "HOSTS", help_heading = HEADING))]
    pub host: Vec<String>,
    /// A file with one host on each line, as in `a slots=4`
    #[cfg_attr(feature = "clap", arg(long, value_name = "FILE", conflicts_with = "host", help_heading = HEADING))]
    pub hostfile: Option<PathBuf>,
    /// Give every host this many slots
    #[cfg_attr(feature = "clap", arg(long, value_name = "N", help_heading = HEADING))]
    pub ranks_per_host: Option<std::num::NonZeroU32>,
    /// How ranks are dealt to hosts
    #[cfg_attr(feature = "clap", arg(long, value_name = "UNIT", value_enum, default_value_t, help_heading = HEADING))]
    pub map_by: MapBy,
    /// What each rank is confined to
    #[cfg_attr(feature = "clap", arg(long, value_name = "UNIT", value_enum, default_value_t, help_heading = HEADING))]
    pub bind_to: BindTo,
    /// Reach other hosts by `COMMAND HOST SHELL-WORDS...` (default: ssh, or srun in a Slurm allocation)
    #[cfg_attr(feature = "clap", arg(long, value_name = "COMMAND", help_heading = HEADING))]
    pub launch_agent: Option<String>,
    /// Where the sendi binary is on other hosts (default: the same path as here)
    #[cfg_attr(feature = "clap", arg(long, value_name = "PATH", help_heading = HEADING))]
    pub remote_sendi: Option<PathBuf>,
}

#[cfg(feature = "clap")]
const HEADING: &str = "Hosts";

/// The way to a host.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Route {
    Local,
    Agent,
    Srun,
}

impl HostOptions {
    /// The hosts, each once, with the way to each.
    pub(crate) fn resolve(&self) -> Result<Vec<(Host, Route)>, Failure> {
        let mut hosts = match &self.hostfile {
            Some(path) => list::read_file(path),
            None if !self.host.is_empty() => list::parse_list(&self.host.join(",")),
            None if slurm::in_allocation() => slurm::hosts(),
            None => {
                let slots = std::thread::available_parallelism().map_or(1, |cpus| cpus.get() as u32);
                Ok(vec![Host { name: "localhost".into(), slots }])
            }
        }
        .map_err(Failure::usage)?;

        let by_srun = slurm::in_allocation() && self.launch_agent.is_none();
        let own_name = nix::unistd::gethostname().unwrap_or_default().to_string_lossy().into_owned();
        let is_local = |name: &str| is_loopback(name) || (!by_srun && name.eq_ignore_ascii_case(&own_name));
        // Slurm may know this host by its own name too, and then that name goes through srun.
        let local_name = if by_srun { "localhost" } else { &own_name };
        for host in hosts.iter_mut().filter(|host| is_local(&host.name)) {
            host.name = local_name.into();
        }
        let route = |mut host: Host| {
            host.slots = self.ranks_per_host.map_or(host.slots, u32::from);
            let remote = if by_srun { Route::Srun } else { Route::Agent };
            let route = if host.name == local_name { Route::Local } else { remote };
            (host, route)
        };
        Ok(list::merge(hosts).into_iter().map(route).collect())
    }
}

fn is_loopback(name: &str) -> bool {
    let addresses = [IpAddr::from([127, 0, 0, 1]), std::net::Ipv6Addr::LOCALHOST.into()];
    name.eq_ignore_ascii_case("localhost") || name.parse().is_ok_and(|address| addresses.contains(&address))
}
