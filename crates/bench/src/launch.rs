//! Running this executable as a job, whose rank 0 sends its events back as lines of JSON.

use std::io::Write;
use std::sync::{Arc, OnceLock};

use sendi_launch::{Failure, Job, Output, Program, Stream};

use crate::Options;
use crate::report::{Event, Presenter};

/// Set for ranks whose launcher presents their events.
const LISTENING: &str = "_SENDI_BENCH_EVENTS";

pub fn is_listening() -> bool {
    std::env::var_os(LISTENING).is_some()
}

pub fn relay(event: Event) -> anyhow::Result<()> {
    Ok(writeln!(std::io::stdout(), "{}", serde_json::to_string(&event)?)?)
}

pub fn run(options: &Options, ranks: u32, mut presenter: Presenter) -> Result<(), Failure> {
    let settings = options.settings().into_iter().chain([(LISTENING, "1".into())]);
    let program = Program {
        ranks: Some(ranks),
        path: options.hosts.remote_sendi.clone().map_or_else(std::env::current_exe, Ok)?.into(),
        args: std::env::args_os().skip(1).collect(),
        env: settings.map(|(name, value)| (name.into(), value.into())).collect(),
        directory: None,
    };
    let trouble = Arc::new(OnceLock::new());
    let (first_trouble, mut unread) = (trouble.clone(), Vec::new());
    let sink = move |rank, stream, bytes: &[u8]| {
        if (rank, stream) != (0, Stream::Out) {
            // Nobody is left to tell of a standard error that fails.
            _ = std::io::stderr().write_all(bytes);
            return;
        }
        unread.extend_from_slice(bytes);
        while let Some(end) = unread.iter().position(|&byte| byte == b'\n') {
            let event = serde_json::from_slice(unread.drain(..=end).as_slice());
            if let Err(error) = event.map_err(Into::into).and_then(|event| presenter.present(event)) {
                first_trouble.get_or_init(|| format!("{error:#}"));
            }
        }
    };
    let output = Output::Captured(Box::new(sink));
    Job { hosts: options.hosts.clone(), output, ..Job::new(vec![program]) }.run()?;
    trouble.get().map_or(Ok(()), |message| Err(Failure::new(1, message)))
}
