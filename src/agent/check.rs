//! `process.check`: run before the worker joins, and again when the operator asks.

use std::time::{Duration, Instant};

use super::process::{Exit, Launch, ProcessId};
use crate::protocol::{FailureReason, ProcessFailure, Revision};

pub(super) struct Check {
    command: Vec<String>,
    timeout: Duration,
    run: Option<Run>,
}

struct Run {
    id: ProcessId,
    /// Absent before the worker has joined.
    order: Option<Revision>,
    deadline: Instant,
    exception: Option<String>,
}

/// The order that was carried out, or why the worker is unfit.
pub(super) type Verdict = Result<Option<Revision>, ProcessFailure>;

impl Check {
    pub fn new(command: Vec<String>, timeout: Duration) -> Self {
        Self { command, timeout, run: None }
    }

    /// Begins a run, unless one is under way.
    pub fn begin(&mut self, order: Option<Revision>, now: Instant, spawn: impl FnOnce(Launch) -> ProcessId) {
        self.run.get_or_insert_with(|| {
            let launch = Launch { command: self.command.clone(), reads_tracebacks: true, ..Launch::default() };
            Run { id: spawn(launch), order, deadline: now + self.timeout, exception: None }
        });
    }

    /// The process that runs, and when it must have ended.
    pub fn running(&self) -> Option<(ProcessId, Instant)> {
        self.run.as_ref().map(|run| (run.id, run.deadline))
    }

    pub fn handle_exception(&mut self, line: String) {
        self.run.iter_mut().for_each(|run| run.exception = Some(line.clone()));
    }

    /// Without an `exit` the deadline has come. A process that hangs in a driver may never end, even when killed.
    pub fn conclude(&mut self, exit: Option<Exit>) -> Option<Verdict> {
        let Run { order, exception, .. } = self.run.take()?;
        let message = match exit {
            None => format!("it did not end in {} s", self.timeout.as_secs()),
            Some(Exit { code: 0, .. }) => return Some(Ok(order)),
            Some(Exit { start_error: Some(cause), .. }) => cause,
            Some(Exit { code, .. }) => exception.unwrap_or_else(|| format!("it exited with code {code}")),
        };
        Some(Err(ProcessFailure { reason: FailureReason::CheckFailed, message: Some(message), ..Default::default() }))
    }
}
