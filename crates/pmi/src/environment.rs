//! What the environment says about the launcher.

use std::os::fd::RawFd;
use std::str::FromStr;

use crate::Error;

/// This process's place in a job whose launcher serves PMI-1.
#[derive(Debug, PartialEq, Eq)]
pub struct Seat {
    pub fd: RawFd,
    pub rank: u32,
    pub size: u32,
}

/// `None` only if no launcher started the process.
pub fn seat(variable: impl Fn(&str) -> Option<String>) -> Result<Option<Seat>, Error> {
    if variable("PMI_FD").is_none() {
        return foreign_launcher(variable).map_or(Ok(None), Err);
    }
    let seat = Seat {
        fd: number(&variable, "PMI_FD")?,
        rank: number(&variable, "PMI_RANK")?,
        size: number(&variable, "PMI_SIZE")?,
    };
    if seat.rank >= seat.size {
        let problem = format!("is {}, in a job of {}", seat.rank, seat.size);
        return Err(Error::Variable { name: "PMI_RANK", problem });
    }
    Ok(Some(seat))
}

fn number<T: FromStr>(variable: impl Fn(&str) -> Option<String>, name: &'static str) -> Result<T, Error> {
    let text = variable(name).ok_or(Error::Variable { name, problem: "is not set".into() })?;
    text.parse().map_err(|_| Error::Variable { name, problem: format!("is {text:?}, which is no number") })
}

fn foreign_launcher(variable: impl Fn(&str) -> Option<String>) -> Option<Error> {
    const OURS: &str = "start it with `sendi run`, or with the `mpiexec` that comes with sendi";
    let (launcher, remedy) = if variable("OMPI_COMM_WORLD_SIZE").is_some() {
        ("Open MPI's launcher", OURS)
    } else if variable("PMI_PORT").is_some() {
        ("a launcher that serves PMI on a port", "leave out `-pmi-port`, or start it with `sendi run`")
    } else if let Some(tasks) = variable("SLURM_STEP_NUM_TASKS") {
        (tasks != "1").then_some(("srun without PMI", "use `srun --mpi=pmi2`, or `sendi run`"))?
    } else if variable("PMIX_RANK").is_some() || variable("PMI_SIZE").is_some() {
        ("a launcher that does not serve PMI-1", OURS)
    } else {
        return None;
    };
    Some(Error::Foreign { launcher, remedy })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn seat_in(variables: &str) -> Result<Option<Seat>, String> {
        let value =
            |name: &str| variables.split(' ').find_map(|pair| pair.strip_prefix(name)?.strip_prefix('='));
        seat(|name| value(name).map(String::from)).map_err(|error| error.to_string())
    }

    #[test]
    fn pmi_wins_over_the_traces_of_other_launchers() {
        let seat = seat_in("PMI_FD=5 PMI_RANK=1 PMI_SIZE=2 SLURM_STEP_NUM_TASKS=4");
        assert_eq!(seat, Ok(Some(Seat { fd: 5, rank: 1, size: 2 })));
    }

    #[test]
    fn a_lone_process_has_no_seat() {
        assert_eq!(seat_in("SLURM_JOB_ID=7"), Ok(None));
        assert_eq!(seat_in("SLURM_STEP_NUM_TASKS=1 PMIX_RANK=0"), Ok(None));
    }

    #[test]
    fn a_launcher_that_cannot_be_joined_gets_a_remedy() {
        for (variables, remedy) in [
            ("SLURM_STEP_NUM_TASKS=4", "--mpi=pmi2"),
            ("OMPI_COMM_WORLD_SIZE=2", "sendi run"),
            ("PMIX_RANK=0", "sendi run"),
            ("PMI_PORT=host:1", "-pmi-port"),
            ("PMI_FD=x", "PMI_FD is \"x\""),
            ("PMI_FD=5 PMI_RANK=2 PMI_SIZE=2", "PMI_RANK is 2"),
        ] {
            assert!(seat_in(variables).unwrap_err().contains(remedy), "{variables}");
        }
    }
}
