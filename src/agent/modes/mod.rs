//! What to run, for each `process.mode`. No I/O and no clock.

mod per_rank;
mod per_shard;
mod per_worker;
mod sidecar;

use std::time::Instant;

use super::{Exit, Session};
use crate::protocol::{Assignment, Checkpoint, FailureReason, Mode, ProcessFailure, ShardId, Token};

/// The running copies of the user's command, by [`Part::key`].
pub trait Workload {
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
    Rank { rank: u32, local_rank: u32 },
    Shard { shard: ShardId, token: Token, checkpoint: Option<Checkpoint> },
}

pub enum Change {
    Started,
    Ended {
        exit: Exit,
        /// It had been told to stop.
        asked: bool,
        /// What a shard's process left in its file, up to one byte over the limit.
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

    fn handle_change(&mut self, key: u32, change: Change, session: &mut Session, now: Instant) -> Option<ShardId>;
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
        Ok(supervisor.supervise(session, workload, now))
    }

    /// Returns a shard that has a new checkpoint to store.
    pub fn handle_change(&mut self, key: u32, change: Change, session: &mut Session, now: Instant) -> Option<ShardId> {
        self.current.as_mut()?.1.handle_change(key, change, session, now)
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

/// What to report of a process that ended unasked.
fn failure_of(exit: Exit) -> Option<ProcessFailure> {
    let reason = if exit.start_error.is_some() { FailureReason::StartFailed } else { FailureReason::ProcessExited };
    let failure =
        ProcessFailure { reason, exit_code: Some(exit.code), message: exit.start_error, ..Default::default() };
    (exit.code != 0).then_some(failure)
}
