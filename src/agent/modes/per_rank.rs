//! `perWorker` processes, started once in each epoch with torchrun's variables.

use std::{collections::BTreeMap, time::Instant};

use tracing::info;

use super::{Change, Part, Session, Supervisor, Workload, failure_of};
use crate::{
    agent::session::{DirectoryUse, RankReports, Usage, earliest},
    logs::{NOTICES, Notice, Work},
    protocol::{Assignment, Duty, Epoch, FailureReason, GroupState, ProcessFailure, RunId},
};

#[derive(Default)]
pub(super) struct PerRank {
    /// The last start. Epochs count anew under a new ledger, and so under a new registration.
    started: Option<(RunId, Epoch)>,
    /// The ranks of that start, until they have ended.
    work: Option<Work>,
    alive: u32,
    /// One of this epoch's processes failed or was stopped, so the epoch cannot finish.
    interrupted: bool,
    /// By local rank.
    exceptions: BTreeMap<u32, String>,
}

impl Supervisor for PerRank {
    fn supervise(&mut self, session: &mut Session, workload: &mut dyn Workload, now: Instant) -> Option<Instant> {
        let assignment = session.lease.assignment().cloned()?;
        let Assignment { epoch, process, group, .. } = *assignment;
        if let Some(running) = session.activity.running_epoch {
            let to_save = session.activity.saves_on_failure.then(|| process.stop_grace());
            let failure_grace = process.failure_grace().max(to_save.unwrap_or_default());
            let grace = match group {
                GroupState::Stopping => Some(process.stop_grace()),
                GroupState::Aborting => Some(failure_grace),
                _ if session.is_departing() => None,
                _ => (self.interrupted || running != epoch).then_some(failure_grace),
            };
            if let Some(deadline) = earliest([grace.map(|grace| now + grace), session.lease.stop_all_by(now)]) {
                session.activity.ranks.close();
                workload.stop_all(deadline);
            }
            return None;
        }

        let start = Some((session.run_id(), epoch));
        let may_start =
            group == GroupState::Running && start != self.started && session.lease.stop_all_by(now).is_none();
        if let Some(rank) = assignment.rank.filter(|_| may_start && !session.activity.is_inheriting) {
            let (first, size) = (rank * process.per_worker, assignment.world_size * process.per_worker);
            let work = Work::Ranks(first..=first + process.per_worker.saturating_sub(1));
            info!(target: NOTICES, "{}, of {size} in epoch {epoch}", Notice { begins: true, work: work.clone() });
            let copies = workload.copies(&assignment);
            *self = Self { started: start, work: Some(work), alive: copies, ..Self::default() };
            session.lease.start_using(Duty::Coordinator, Usage::Running, now);
            session.activity.running_epoch = Some(epoch);
            for local_rank in 0..copies {
                workload.start(Part::Rank { rank, local_rank }, &assignment);
            }
            session.activity.ranks = RankReports::begin(epoch);
            session.activity.saves_on_failure = false;
        }
        None
    }

    fn handle_change(&mut self, key: u32, change: Change, session: &mut Session, _: Instant) {
        if let Change::Raised(line) = &change {
            self.exceptions.insert(key, line.clone());
        }
        let Change::Ended { exit, asked, .. } = change else { return };
        let failure =
            failure_of(exit).map(|it| ProcessFailure { message: self.exceptions.remove(&key).or(it.message), ..it });
        let epoch = session.activity.running_epoch;
        // If it was stopped though the group should run, only the lease can have done it.
        let should_run = session.lease.assignment().is_some_and(|it| it.group == GroupState::Running);
        let lapsed = (should_run && !self.interrupted && !session.is_departing())
            .then(|| ProcessFailure { reason: FailureReason::LeaseLost, ..Default::default() });
        // One that was already on its way out when it was asked may be the first cause. Only our signal is no news.
        let own_end = |failure: ProcessFailure| {
            let exit_code = failure.exit_code.filter(|code| *code < 128);
            (exit_code.is_some() || failure.message.is_some()).then_some(ProcessFailure { exit_code, ..failure })
        };
        let failure = if asked { lapsed.or(failure.and_then(own_end)) } else { failure };
        self.interrupted |= asked || failure.is_some();
        if let Some(failure) = failure {
            session.activity.report_failure(ProcessFailure { epoch, ..failure });
        }
        self.alive -= 1;
        if self.alive == 0 {
            self.work.take().into_iter().for_each(|work| info!(target: NOTICES, "{}", Notice { begins: false, work }));
            session.lease.stop_using_all(DirectoryUse::Unready);
            session.activity.running_epoch = None;
            session.activity.finished_epoch = epoch.filter(|_| !self.interrupted);
        }
    }

    fn handle_stall(&mut self, stall: ProcessFailure, session: &mut Session, _: &mut dyn Workload, _: Instant) {
        self.interrupted = true;
        session.activity.report_failure(ProcessFailure { epoch: session.activity.running_epoch, ..stall });
    }
}
