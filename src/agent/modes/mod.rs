//! What to run, for each `process.mode`.

mod per_rank;
mod per_shard;
mod per_worker;
mod sidecar;

use std::{io, path::PathBuf, time::Instant};

use super::{
    Session,
    process::{Change, Exit, Launch, Processes},
};
use crate::protocol::{Assignment, FailureReason, Mode, ProcessFailure, ShardId};

/// Keeps the processes in line with the lease. A process's key is its shard, its local rank, or 0.
pub(super) trait Supervisor {
    /// Starts and stops processes. Returns when to call again, apart from the session's own deadlines.
    fn supervise(
        &mut self,
        session: &mut Session,
        workload: &mut Workload,
        now: Instant,
    ) -> io::Result<Option<Instant>>;

    /// Returns a shard that has a new checkpoint to store.
    fn handle_change(&mut self, key: u32, change: Change, session: &mut Session, now: Instant) -> Option<ShardId>;
}

/// The user's command, and its running copies.
pub(super) struct Workload {
    pub command: Vec<String>,
    pub cluster: String,
    pub agent_url: String,
    /// For the files that are shared with the processes.
    pub directory: PathBuf,
    pub first_master_port: u16,
    pub processes: Processes<u32>,
}

pub(super) fn supervisor(mode: Mode, workload: &Workload) -> Box<dyn Supervisor> {
    match mode {
        _ if workload.command.is_empty() => Box::new(sidecar::Sidecar),
        Mode::PerWorker => Box::new(per_worker::PerWorker),
        Mode::PerRank => Box::<per_rank::PerRank>::default(),
        Mode::PerShard => Box::<per_shard::PerShard>::default(),
    }
}

impl Workload {
    fn start(&mut self, key: u32, assignment: &Assignment, variables: Vec<(&str, String)>) -> io::Result<()> {
        let launch = Launch {
            command: self.command.clone(),
            signal_command_only: false,
            grace_after_success: assignment.process.stop_grace(),
            grace_after_failure: assignment.process.failure_grace(),
        };
        self.processes.start(key, &launch, |command| {
            command.env("EC_CLUSTER", &self.cluster).env("EC_AGENT_URL", &self.agent_url);
            command.env("EC_WORKER", assignment.worker.as_str()).env("EC_EPOCH", assignment.epoch.to_string());
            command.envs(variables);
        })
    }
}

/// What to report of a process that ended unasked.
fn failure_of(exit: Exit) -> Option<ProcessFailure> {
    let reason = if exit.start_error.is_some() { FailureReason::StartFailed } else { FailureReason::ProcessExited };
    let failure =
        ProcessFailure { reason, exit_code: Some(exit.code), message: exit.start_error, ..Default::default() };
    (exit.code != 0).then_some(failure)
}
