//! The front end's part in explaining a job: it surveys the ranks, and acts on what they say.

use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::time::{Duration, Instant, SystemTime};

use sendi_diagnose::{Inquiry, Note, Picture, Snapshot, Stage, Timeline, Verdict};

use super::Front;
use super::plan::Placement;
use crate::failure::explain;
use crate::protocol::Order;
use crate::status::{self, Desk};
use crate::{Diagnosis, Failure, Job};

/// How long somebody who asked for the picture waits for ranks that do not answer.
const PATIENCE: Duration = Duration::from_secs(1);

pub struct Inquest {
    wanted: Diagnosis,
    /// The job's command line.
    title: String,
    started: Instant,
    inquiry: Inquiry,
    /// Where `sendi status` calls.
    pub desk: Option<Desk>,
    /// Those who wait for the open survey, and until when.
    audience: Vec<Listener>,
    audience_until: Option<Instant>,
    has_reported_deadlock: bool,
    /// Each rank's last snapshot.
    farewells: Vec<Option<Snapshot>>,
    timeline: Option<Timeline<BufWriter<File>>>,
}

enum Listener {
    Status(UnixStream),
    /// The job ends with this failure, followed by the picture.
    Ending(Failure),
}

impl Inquest {
    pub fn new(job: &Job, placement: &Placement) -> Result<Self, Failure> {
        let size = placement.host_of_rank.len();
        let start_timeline = |path: &Path| {
            let origin = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_nanos() as u64;
            let hosts = (0..size as u32).map(|rank| placement.host_name(rank));
            let timeline =
                File::create(path).and_then(|file| Timeline::new(BufWriter::new(file), origin, hosts));
            timeline.map_err(|error| unwritable(path, &error))
        };
        let programs: Vec<_> = job.programs.iter().map(|program| program.path.to_string_lossy()).collect();
        Ok(Self {
            wanted: job.diagnosis.clone(),
            title: programs.join(" : "),
            started: Instant::now(),
            inquiry: Inquiry::new(size, Instant::now()),
            // The job is worth more than its status.
            desk: Desk::open().ok(),
            audience: Vec::new(),
            audience_until: None,
            has_reported_deadlock: false,
            farewells: vec![None; size],
            timeline: job.diagnosis.trace.as_deref().map(start_timeline).transpose()?,
        })
    }

    /// Ends the timeline, prints the statistics, and under `--strict` fails for what was left behind.
    pub fn conclude(self, placement: &Placement) -> Result<(), Failure> {
        let picture = Picture { ranks: &self.farewells, host_of: &|rank| placement.host_name(rank) };
        if self.wanted.stats && self.farewells.iter().any(Option::is_some) {
            announce(&format!("statistics{}", picture.statistics()));
        }
        if let Some((timeline, path)) = self.timeline.zip(self.wanted.trace) {
            timeline.finish().map_err(|error| unwritable(&path, &error))?;
        }
        match picture.leftovers() {
            left if left.is_empty() || !self.wanted.strict => Ok(()),
            left => Err(Failure::new(1, format!("--strict: the job left communication unfinished{left}"))),
        }
    }
}

impl Front {
    /// When [`mind_inquest`](Self::mind_inquest) next has work.
    pub(super) fn inquest_deadline(&self) -> Option<Instant> {
        self.inquest
            .audience_until
            .or_else(|| self.inquest.inquiry.next_survey().filter(|_| self.is_watching()))
    }

    /// Ranks that were asked to end may be in their signal handlers, where they look as blocked as before.
    fn is_watching(&self) -> bool {
        self.abandon_at.is_none() && self.interrupt.is_none() && !self.inquest.has_reported_deadlock
    }

    pub(super) fn mind_inquest(&mut self) {
        let is_due = self.inquest_deadline().is_some_and(|deadline| deadline <= Instant::now());
        if self.inquest.audience.is_empty() {
            if is_due {
                self.begin_survey();
            }
        } else if is_due || self.inquest.inquiry.is_answered() {
            self.address_audience();
        }
    }

    pub(super) fn take_caller(&mut self) {
        if let Some(caller) = self.inquest.desk.as_ref().and_then(Desk::accept) {
            self.survey_for(Listener::Status(caller));
        } else {
            self.inquest.desk.take_if(|desk| desk.is_broken());
        }
    }

    /// Fails once the ranks have said where they stand.
    pub(super) fn fail_with_picture(&mut self, failure: Failure) {
        self.survey_for(Listener::Ending(failure));
    }

    pub(super) fn take_note(&mut self, rank: u32, bytes: &[u8]) {
        let inquest = &mut self.inquest;
        match Note::decode(bytes) {
            // From a program that was built with another version.
            None => {}
            Some(Note::Stalled) => inquest.inquiry.stalled(rank),
            Some(Note::Farewell(snapshot)) => inquest.farewells[rank as usize] = Some(*snapshot),
            Some(Note::Answer(survey, snapshot)) => {
                let verdict = inquest.inquiry.answer(rank, survey, *snapshot, Instant::now());
                if let Some(verdict) = verdict.filter(|_| self.is_watching()) {
                    self.take_verdict(verdict);
                }
            }
            Some(Note::Events(events)) => {
                let Some((timeline, path)) = inquest.timeline.as_mut().zip(inquest.wanted.trace.as_ref())
                else {
                    return;
                };
                if let Err(error) = events.into_iter().try_for_each(|event| timeline.add(rank, event)) {
                    self.failure.get_or_insert(unwritable(path, &error));
                    inquest.timeline = None;
                }
            }
        }
    }

    fn take_verdict(&mut self, verdict: Verdict) {
        let picture = self.describe(|picture| picture.state() + &picture.doubts());
        if verdict == Verdict::Suspicion {
            return announce(&format!("possible deadlock; the job runs on{picture}"));
        }
        let strict =
            if self.inquest.wanted.strict { ", with sends made synchronous by --strict" } else { "" };
        let report = format!("deadlock: no rank can go on{strict}{picture}");
        self.inquest.has_reported_deadlock = true;
        if self.inquest.wanted.keep_deadlocked {
            announce(&report);
        } else {
            self.fail(Failure::new(Failure::DEADLOCKED, report));
        }
    }

    fn survey_for(&mut self, listener: Listener) {
        if self.inquest.audience.is_empty() {
            self.begin_survey();
            self.inquest.audience_until = Some(Instant::now() + PATIENCE);
        }
        self.inquest.audience.push(listener);
    }

    fn begin_survey(&mut self) {
        let survey = self.inquest.inquiry.begin_survey(Instant::now());
        self.broadcast(&Order::Survey(survey));
    }

    fn address_audience(&mut self) {
        let picture = self.describe(|picture| picture.state());
        let Inquest { title, started, inquiry, .. } = &self.inquest;
        let (pid, size, seconds) = (std::process::id(), inquiry.answers().len(), started.elapsed().as_secs());
        let status = format!("job {pid}: {title}, {size} ranks, started {seconds} s ago{picture}\n");
        let is_outside =
            |answer: &Option<Snapshot>| answer.as_ref().is_some_and(|it| it.stage == Stage::Outside);
        let picture = if inquiry.answers().iter().all(is_outside) { "" } else { &picture };
        self.inquest.audience_until = None;
        for listener in std::mem::take(&mut self.inquest.audience) {
            match listener {
                Listener::Status(caller) => status::reply(caller, &status),
                Listener::Ending(failure) => {
                    self.fail(Failure { message: failure.message + picture, ..failure })
                }
            }
        }
    }

    fn describe(&self, words: impl Fn(&Picture) -> String) -> String {
        words(&Picture {
            ranks: self.inquest.inquiry.answers(),
            host_of: &|rank| self.placement.host_name(rank),
        })
    }
}

impl Placement {
    fn host_name(&self, rank: u32) -> String {
        self.names[self.host_of_rank[rank as usize] as usize].clone()
    }
}

fn announce(text: &str) {
    // The reader may have gone, which `eprintln!` would panic over.
    let _ = io::stderr().write_all(format!("sendi: {text}\n").as_bytes());
}

fn unwritable(trace: &Path, error: &io::Error) -> Failure {
    Failure::new(1, format!("cannot write the trace {}: {}", trace.display(), explain(error)))
}
