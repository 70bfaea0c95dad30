//! What to run, for each `process.mode`. No I/O and no clock.

mod per_rank;
mod per_shard;
mod per_worker;
mod sidecar;

use std::{sync::Arc, time::Instant};

use tracing::warn;

use super::{
    process::Exit,
    session::{DirectoryUse, Session, Usage, earliest},
};
use crate::protocol::{
    Assignment, Checkpoint, Duty, FailureReason, GroupState, Mode, ProcessFailure, Readiness, ShardId, ShardName,
    Token, Variable, WorkerState,
};

/// The running copies of the user's command, by [`Part::key`].
pub trait Workload {
    /// PerRank: whether the command is known to start the worker's ranks itself, whatever the spec says.
    fn is_launcher(&self) -> bool {
        false
    }

    /// PerRank: how many copies of the command run. One is enough of a launcher.
    fn copies(&self, Assignment { process, .. }: &Assignment) -> u32 {
        if process.launcher || self.is_launcher() { 1 } else { process.per_worker }
    }

    /// A failure to start is told as the process's end.
    fn start(&mut self, part: Part, assignment: &Assignment);

    /// Sends SIGTERM, once, and SIGKILL at the earliest deadline that it is ever given.
    fn stop(&mut self, key: u32, kill_at: Instant);

    fn stop_all(&mut self, kill_at: Instant);

    /// Sets when every process is killed should the agent not get to stop it in time.
    fn expire_at(&mut self, expiry: Option<Instant>);

    fn contains(&self, key: u32) -> bool;

    fn is_empty(&self) -> bool;
}

/// What one process is for.
#[derive(Clone, Debug, PartialEq)]
pub enum Part {
    Worker,
    Rank {
        rank: u32,
        local_rank: u32,
    },
    Shard {
        shard: ShardId,
        token: Token,
        checkpoint: Option<Checkpoint>,
        /// A later one, which is over the limit, has been unpacked with the state directory.
        is_oversized: bool,
        name: Option<ShardName>,
        env: Arc<[Variable]>,
    },
}

pub enum Change {
    Started,
    /// PerRank: the last line of the Python traceback that it is ending with.
    Raised(String),
    /// PerShard: a new whole version of its checkpoint file, which may be over the limit.
    Saved(Checkpoint),
    Ended {
        exit: Exit,
        /// It had been told to stop.
        asked: bool,
        /// The last such version, if it has not been told.
        checkpoint: Option<Checkpoint>,
    },
}

/// Keeps a workload in line with the lease, in whichever mode the operator names.
pub struct Supervision {
    sidecar: bool,
    current: Option<(Mode, Box<dyn Supervisor>)>,
}

trait Supervisor {
    fn supervise(&mut self, session: &mut Session, workload: &mut dyn Workload, now: Instant) -> Option<Instant>;

    fn handle_change(&mut self, key: u32, change: Change, session: &mut Session, now: Instant);

    /// Some work has made no progress for too long, and whatever can be stopped has until `kill_at`.
    fn handle_stall(
        &mut self,
        stall: ProcessFailure,
        session: &mut Session,
        workload: &mut dyn Workload,
        kill_at: Instant,
    );
}

impl Supervision {
    pub fn new(sidecar: bool) -> Self {
        Self { sidecar, current: None }
    }

    /// Starts and stops processes. Returns when to call again, apart from the session's own deadlines.
    pub fn supervise(
        &mut self,
        session: &mut Session,
        workload: &mut dyn Workload,
        now: Instant,
    ) -> anyhow::Result<Option<Instant>> {
        session.follow_notice(now);
        let named = session.lease.assignment().map(|assignment| assignment.process.mode);
        let Some(mode) = named.or(self.current.as_ref().map(|(mode, _)| *mode)) else { return Ok(None) };
        let (first, supervisor) = self.current.get_or_insert_with(|| {
            let supervisor: Box<dyn Supervisor> = match mode {
                _ if self.sidecar => Box::new(sidecar::Sidecar),
                Mode::PerWorker => Box::new(per_worker::PerWorker),
                Mode::PerRank => Box::<per_rank::PerRank>::default(),
                Mode::PerShard => Box::<per_shard::PerShard>::default(),
            };
            (mode, supervisor)
        });
        anyhow::ensure!(*first == mode, "the cluster was recreated with another mode");
        let bound = mode != Mode::PerWorker || !session.lease.holding().is_empty();
        workload.expire_at(session.lease.ends().filter(|_| bound));
        if let Some(assignment) = session.lease.assignment() {
            session.application.ready |= assignment.process.ready == Readiness::Started;
            session.application.await_first_request(now);
        }
        let next_stall = watch_progress(&mut **supervisor, session, workload, self.sidecar, now);
        Ok(earliest([supervisor.supervise(session, workload, now), next_stall]))
    }

    pub fn handle_change(&mut self, key: u32, change: Change, session: &mut Session, now: Instant) {
        if let Some((_, supervisor)) = &mut self.current {
            supervisor.handle_change(key, change, session, now);
        }
    }
}

impl Part {
    /// Tells apart the processes of one worker.
    pub fn key(&self) -> u32 {
        match self {
            Self::Worker => 0,
            Self::Rank { local_rank, .. } => *local_rank,
            Self::Shard { shard, .. } => shard.0,
        }
    }
}

/// Returns when the next stall would be due.
fn watch_progress(
    supervisor: &mut dyn Supervisor,
    session: &mut Session,
    workload: &mut dyn Workload,
    sidecar: bool,
    now: Instant,
) -> Option<Instant> {
    let Session { lease, activity, .. } = session;
    let Assignment { state, group, process, .. } = **lease.assignment()?;
    let stopping = matches!(group, GroupState::Stopping | GroupState::Aborting) || lease.stop_all_by(now).is_some();
    activity.progress.retain(|shard| match shard.map(Duty::Shard) {
        Some(duty) => {
            lease.grant(duty).is_some_and(|it| it.usage != Usage::Unused) && lease.stop_by(duty, now).is_none()
        }
        None => state == WorkerState::Active && !stopping && (sidecar || !workload.is_empty()),
    });
    let timeout = process.progress_timeout()?;
    while let Some(stall) = session.activity.progress.take_stall(timeout, now) {
        warn!("a hang: {}", stall.message.as_deref().unwrap_or_default());
        supervisor.handle_stall(stall, session, workload, now + process.failure_grace());
    }
    session.activity.progress.deadline(timeout)
}

/// What a process that has ended so has left of its state directories.
fn directory_after(exit: &Exit, asked: bool) -> DirectoryUse {
    match (asked, exit.code) {
        (true, code) if code == Exit::killed().code => {
            DirectoryUse::Spoilt("the process did not stop in time, and was killed")
        }
        (true, _) | (false, 0) => DirectoryUse::Left,
        (false, _) => DirectoryUse::Unready,
    }
}

/// What to report of a process that ended unasked.
fn failure_of(exit: Exit) -> Option<ProcessFailure> {
    let reason = if exit.start_error.is_some() { FailureReason::StartFailed } else { FailureReason::ProcessExited };
    let message = exit.start_error.or(exit.out_of_memory.then(|| "OOMKilled: the container ran out of memory".into()));
    let failure = ProcessFailure { reason, exit_code: Some(exit.code), message, ..Default::default() };
    (exit.code != 0).then_some(failure)
}
