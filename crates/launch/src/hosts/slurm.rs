//! The hosts of the Slurm allocation that the launcher runs in.

use std::env;
use std::process::Command;

use super::MAX_RANKS;
use super::list::Host;

const NODES: &str = "SLURM_JOB_NODELIST";

pub fn in_allocation() -> bool {
    ["SLURM_JOB_ID", NODES].iter().all(|name| env::var_os(name).is_some())
}

pub fn hosts() -> Result<Vec<Host>, String> {
    let names = node_names().map_err(|cause| {
        format!("cannot list the Slurm allocation with scontrol ({cause}): name the hosts with -H")
    })?;
    // Inside a step, the first describes only that step.
    let counts = ["SLURM_TASKS_PER_NODE", "SLURM_JOB_CPUS_PER_NODE"].into_iter();
    let mut counts = counts.filter_map(|name| parse_counts(&env::var(name).ok()?));
    let counts = counts.find(|counts| counts.len() == names.len());
    let counts =
        counts.ok_or(format!("SLURM_TASKS_PER_NODE does not fit {NODES}: name the hosts with -H"))?;
    let hosts = names.into_iter().zip(counts).map(|(name, slots)| Host { name, slots });
    Ok(hosts.filter(|host| host.slots > 0).collect())
}

fn node_names() -> Result<Vec<String>, String> {
    let output = Command::new("scontrol").args(["show", "hostnames"]).args(env::var_os(NODES)).output();
    let output = output.map_err(|error| crate::failure::explain(&error))?;
    if !output.status.success() {
        return Err(String::from_utf8_lossy(&output.stderr).trim().into());
    }
    Ok(String::from_utf8_lossy(&output.stdout).lines().map(String::from).collect())
}

/// Expands `2(x3),1`.
fn parse_counts(text: &str) -> Option<Vec<u32>> {
    let mut counts = Vec::new();
    for run in text.split(',') {
        let (count, times) = run.strip_suffix(')').and_then(|run| run.split_once("(x")).unwrap_or((run, "1"));
        let length =
            counts.len().checked_add(times.parse().ok()?).filter(|&length| length <= MAX_RANKS as usize);
        counts.resize(length?, count.parse().ok()?);
    }
    counts.iter().any(|&count| count > 0).then_some(counts)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn runs_of_counts_are_expanded() {
        assert_eq!(parse_counts("2(x3),1"), Some(vec![2, 2, 2, 1]));
        for text in ["", "0", "2(x)", "2(x99999999999)"] {
            assert_eq!(parse_counts(text), None, "{text}");
        }
    }
}
