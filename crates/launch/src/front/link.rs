//! The front end's connection to one host.

use std::fmt::Display;
use std::process::Command;
use std::time::Duration;

use super::agent::Agent;
use crate::Failure;
use crate::channel::Channel;
use crate::protocol::{Order, Plan, Report, VERSION};
use crate::pulse::{Beat, Pulse};
use crate::watch::Watch;

const COMMAND_NOT_FOUND: u8 = 127;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Stage {
    Dialling,
    Greeted,
    /// The keeper has said its last word.
    Finished,
}

pub struct Link {
    pub host: String,
    pub stage: Stage,
    /// Until it is sent.
    pub plan: Option<Plan>,
    pub channel: Channel,
    pub agent: Agent,
    pub pulse: Pulse,
    /// False once the other end has hung up.
    pub is_open: bool,
}

impl Link {
    pub fn dial(
        host: String,
        command: Command,
        plan: Plan,
        limit: Option<Duration>,
    ) -> Result<Self, Failure> {
        let (agent, mut channel) = Agent::start(command, &host)?;
        channel.send(&Order::Alive(limit));
        let (stage, plan, pulse) = (Stage::Dialling, Some(plan), Pulse::new(limit));
        Ok(Self { host, stage, plan, channel, agent, pulse, is_open: true })
    }

    pub fn watch<'a, T>(&'a self, watch: &mut Watch<'a, T>, reports: T, errors: T) {
        if let Some(pipe) = &self.agent.errors {
            watch.readable(pipe, errors);
        }
        self.channel.watch(watch, reports);
        watch.until(self.pulse.next_beat());
    }

    /// Reads what the keeper has sent.
    pub fn receive(&mut self) -> Result<Vec<Report>, Failure> {
        self.is_open = self.channel.fill();
        self.pulse.heard();
        if self.stage == Stage::Dialling {
            match self.channel.take_greeting().map_err(|error| self.failure(error))? {
                Some(version) if version == VERSION => self.stage = Stage::Greeted,
                Some(version) => {
                    let versions = format!("it has sendi {version}, but this is {VERSION}");
                    return Err(self.failure(format!("{versions}; install the same version on every host")));
                }
                None => return Ok(Vec::new()),
            }
        }
        let mut reports = Vec::new();
        // Whatever a logout script prints after the last report is no concern of ours.
        while self.stage == Stage::Greeted
            && let Some(report) = self.channel.take().map_err(|error| self.failure(error))?
        {
            if matches!(report, Report::Finished) {
                self.stage = Stage::Finished;
            }
            reports.push(report);
        }
        Ok(reports)
    }

    pub fn beat(&mut self) -> Result<(), Failure> {
        match self.pulse.beat() {
            Beat::NotYet => {}
            Beat::Due => self.channel.send(&Order::Alive(self.pulse.limit)),
            Beat::Silent(limit) => {
                return Err(
                    self.failure(format!("no answer within {limit:?}; SENDI_LINK_TIMEOUT sets that limit"))
                );
            }
        }
        Ok(())
    }

    /// Ends a link whose other end has finished or hung up.
    pub fn close(self) -> Result<(), Failure> {
        let Self { host, stage, channel, mut agent, .. } = self;
        drop(channel);
        let (status, mut cause) = agent.finish();
        if stage == Stage::Dialling && status == COMMAND_NOT_FOUND {
            cause += "; install sendi at that path there, or name its path with --remote-sendi";
        }
        (stage == Stage::Finished).ok_or_else(|| failure(&host, stage, cause))
    }

    fn failure(&self, cause: impl Display) -> Failure {
        failure(&self.host, self.stage, cause)
    }
}

fn failure(host: &str, stage: Stage, cause: impl Display) -> Failure {
    let what = if stage == Stage::Dialling { "cannot start on" } else { "lost" };
    Failure::new(1, format!("{what} host {host}: {cause}"))
}
