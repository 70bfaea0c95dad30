//! `perWorker` processes, started once in each epoch with torchrun's variables.

use std::{io, time::Instant};

use tracing::debug;

use super::{Change, Session, ShardId, Supervisor, Workload, failure_of};
use crate::{
    agent::lease::{Usage, earliest},
    protocol::{Assignment, Duty, Epoch, FailureReason, GroupState, ProcessFailure, RunId},
};

/// The store of the last epoch may not have given up its port yet, so each epoch takes the next of these.
const MASTER_PORTS: u64 = 100;

#[derive(Default)]
pub(super) struct PerRank {
    /// The last start. Epochs count anew under a new ledger, and so under a new registration.
    started: Option<(RunId, Epoch)>,
    alive: u32,
    /// One of this epoch's processes failed or was stopped, so the epoch cannot finish.
    spoiled: bool,
}

impl Supervisor for PerRank {
    fn supervise(
        &mut self,
        session: &mut Session,
        workload: &mut Workload,
        now: Instant,
    ) -> io::Result<Option<Instant>> {
        let Some(assignment) = session.lease.assignment().cloned() else { return Ok(None) };
        let Assignment { epoch, process, group, .. } = *assignment;
        if let Some(running) = session.activity.running_epoch {
            let grace = match group {
                GroupState::Stopping => Some(process.stop_grace()),
                GroupState::Aborting => Some(process.failure_grace()),
                _ if session.is_departing() => None,
                _ => (self.spoiled || running != epoch).then(|| process.failure_grace()),
            };
            if session.lease.is_lapsing(now) && !std::mem::replace(&mut self.spoiled, true) {
                let reason = FailureReason::LeaseLost;
                session.activity.report_failure(ProcessFailure { reason, epoch: Some(running), ..Default::default() });
            }
            if let Some(deadline) = earliest([grace.map(|grace| now + grace), session.lease.stop_all_by(now)]) {
                workload.processes.stop_all(deadline);
            }
            return Ok(None);
        }

        let start = Some((session.run_id(), epoch));
        let may_start =
            group == GroupState::Running && start != self.started && session.lease.stop_all_by(now).is_none();
        if let (true, Some(rank), Some(coordinator)) = (may_start, assignment.rank, &assignment.coordinator) {
            debug!("epoch {epoch}: starting as rank {rank} of {}", assignment.world_size);
            *self = Self { started: start, alive: process.per_worker, spoiled: false };
            session.lease.take_up(Duty::Coordinator, Usage::Running, now);
            session.activity.running_epoch = Some(epoch);
            for local_rank in 0..process.per_worker {
                let variables = variables(&assignment, workload, &coordinator.address, rank, local_rank);
                workload.start(local_rank, &assignment, variables)?;
            }
        }
        Ok(None)
    }

    fn handle_change(&mut self, _: u32, change: Change, session: &mut Session, _: Instant) -> Option<ShardId> {
        let Change::Ended { exit, asked } = change else { return None };
        let epoch = session.activity.running_epoch;
        let failure = failure_of(exit).filter(|_| !asked);
        self.spoiled |= asked || failure.is_some();
        if let Some(failure) = failure {
            session.activity.report_failure(ProcessFailure { epoch, ..failure });
        }
        self.alive -= 1;
        if self.alive == 0 {
            session.lease.put_down_all();
            session.activity.running_epoch = None;
            session.activity.finished_epoch = epoch.filter(|_| !self.spoiled);
        }
        None
    }
}

fn variables(
    assignment: &Assignment,
    workload: &Workload,
    master: &str,
    rank: u32,
    local_rank: u32,
) -> Vec<(&'static str, String)> {
    let (pods, local_size, epoch) = (assignment.world_size, assignment.process.per_worker, assignment.epoch.0);
    let port = u64::from(workload.first_master_port) + epoch % MASTER_PORTS;
    let mut variables = Vec::new();
    let mut set = |names: &[&'static str], value: &dyn ToString| {
        variables.extend(names.iter().map(|name| (*name, value.to_string())));
    };
    set(&["RANK", "ROLE_RANK"], &(rank * local_size + local_rank));
    set(&["WORLD_SIZE", "ROLE_WORLD_SIZE"], &(pods * local_size));
    set(&["LOCAL_RANK"], &local_rank);
    set(&["LOCAL_WORLD_SIZE"], &local_size);
    set(&["GROUP_RANK", "PET_NODE_RANK"], &rank);
    set(&["GROUP_WORLD_SIZE", "PET_NNODES"], &pods);
    set(&["ROLE_NAME"], &"default");
    set(&["MASTER_ADDR", "PET_MASTER_ADDR"], &master);
    set(&["MASTER_PORT", "PET_MASTER_PORT"], &port);
    set(&["TORCHELASTIC_RUN_ID"], &workload.cluster);
    set(&["TORCHELASTIC_RESTART_COUNT"], &epoch.saturating_sub(1));
    // Restarts are limited by failure tolerance, not by their number.
    set(&["TORCHELASTIC_MAX_RESTARTS"], &i32::MAX);
    set(&["TORCHELASTIC_ERROR_FILE"], &workload.directory.join(format!("error-{local_rank}.json")).display());
    set(&["TORCHELASTIC_USE_AGENT_STORE"], &"False");
    let unset = |name| std::env::var_os(name).is_none();
    if unset("TORCH_NCCL_ASYNC_ERROR_HANDLING") {
        set(&["TORCH_NCCL_ASYNC_ERROR_HANDLING"], &1);
    }
    if unset("OMP_NUM_THREADS") && local_size > 1 {
        set(&["OMP_NUM_THREADS"], &1);
    }
    variables
}
