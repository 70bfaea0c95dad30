//! One process for each shard held. Its end is the release.

use std::{
    collections::BTreeMap,
    time::{Duration, Instant},
};

use tracing::warn;

use super::{Change, Part, Session, ShardId, Supervisor, Workload, directory_after, failure_of};
use crate::{
    agent::session::{DirectoryUse, HeldGrant, Usage},
    back_off::back_off,
    protocol::{Checkpoint, Duty, ProcessFailure, Readiness, ShardRef, Token, limits},
};

/// A process that ran this long was not in a crash loop.
const STABLE_RUN: Duration = Duration::from_secs(60);
/// Starting a process takes a few milliseconds, in which no heartbeat is sent and no deadline kept.
const STARTS_AT_ONCE: u32 = 16;

#[derive(Default)]
pub(super) struct PerShard {
    runs: BTreeMap<ShardId, Run>,
}

/// The latest process of a shard, alive or not.
struct Run {
    token: Token,
    began: Instant,
    /// How many in a row have ended unasked.
    crashes: u32,
    not_before: Instant,
    /// It is being stopped because it hangs.
    has_stalled: bool,
}

impl Supervisor for PerShard {
    fn supervise(&mut self, session: &mut Session, workload: &mut dyn Workload, now: Instant) -> Option<Instant> {
        let lease = &mut session.lease;
        let assignment = lease.assignment().cloned()?;
        let held: BTreeMap<ShardId, _> =
            lease.grants().filter_map(|(duty, it)| Some((Option::from(duty)?, it.token))).collect();
        self.runs.retain(|shard, run| held.get(shard) == Some(&run.token));

        let (mut next_start, mut starts) = (None, 0);
        for (shard, token) in held {
            let (duty, earlier) = (Duty::Shard(shard), self.runs.get(&shard));
            if let Some(deadline) = lease.stop_by(duty, now) {
                workload.stop(shard.0, deadline);
            } else if let Some(later) = earlier.map(|run| run.not_before).filter(|at| *at > now) {
                next_start = Some(next_start.map_or(later, |other: Instant| other.min(later)));
            } else if !workload.contains(shard.0) && lease.grant(duty).is_some_and(HeldGrant::can_start) {
                starts += 1;
                if starts > STARTS_AT_ONCE {
                    next_start = Some(now);
                    continue;
                }
                lease.start_using(duty, Usage::Starting, now);
                let Some(HeldGrant { checkpoint, oversized, name, env, .. }) = lease.grant(duty) else { continue };
                let (checkpoint, name, env) = (checkpoint.clone(), name.clone(), env.clone());
                let part = Part::Shard { shard, token, checkpoint, is_oversized: oversized.is_some(), name, env };
                workload.start(part, &assignment);
                let crashes = earlier.map_or(0, |run| run.crashes);
                self.runs.insert(shard, Run { token, began: now, crashes, not_before: now, has_stalled: false });
            }
        }
        next_start
    }

    fn handle_change(&mut self, key: u32, change: Change, session: &mut Session, now: Instant) {
        let (shard, duty) = (ShardId(key), Duty::Shard(ShardId(key)));
        let Some(assignment) = session.lease.assignment().cloned() else { return };
        let (Some(run), Some(grant)) = (self.runs.get_mut(&shard), session.lease.grant_mut(duty)) else { return };
        let limit = limits::checkpoint_bytes(assignment.shard_count);
        let (exit, asked, written) = match change {
            Change::Ended { exit, asked, checkpoint } => (exit, asked, checkpoint),
            Change::Saved(checkpoint) => return keep(shard, grant, checkpoint, limit),
            Change::Raised(_) => return,
            Change::Started => {
                if assignment.process.ready == Readiness::Started {
                    grant.usage = Usage::Running;
                }
                return;
            }
        };
        let has_ended = !asked && assignment.completes();
        grant.stop_using(if has_ended || run.has_stalled {
            DirectoryUse::Unready
        } else {
            directory_after(&exit, asked)
        });
        written.into_iter().for_each(|checkpoint| keep(shard, grant, checkpoint, limit));
        if !asked && (exit.code != 0 || !has_ended) {
            warn!("shard {} exited with code {}", ShardRef::of(shard, grant.name.as_ref()), exit.code);
        }
        if has_ended {
            grant.end(failure_of(exit), now);
        } else if !asked {
            run.crashes = if now >= run.began + STABLE_RUN { 0 } else { run.crashes };
            run.not_before = now + back_off(run.crashes);
            run.crashes += 1;
            if let Some(failure) = failure_of(exit) {
                session.activity.report_failure(ProcessFailure { shard: Some(shard), ..failure });
            }
        }
    }

    fn handle_stall(&mut self, stall: ProcessFailure, session: &mut Session, workload: &mut dyn Workload, at: Instant) {
        let Some(shard) = stall.shard else { return session.activity.report_failure(stall) };
        workload.stop(shard.0, at);
        self.runs.entry(shard).and_modify(|run| run.has_stalled = true);
        let completes = session.lease.assignment().is_some_and(|it| it.completes());
        match session.lease.grant_mut(Duty::Shard(shard)).filter(|_| completes) {
            Some(grant) => grant.end(Some(stall), at),
            None => session.activity.report_failure(stall),
        }
    }
}

fn keep(shard: ShardId, grant: &mut HeldGrant, checkpoint: Checkpoint, limit: usize) {
    let Some(beginning) = checkpoint.bytes().get(..=limit) else { return grant.keep(checkpoint) };
    if grant.oversized.replace(Checkpoint::new(beginning)).is_none() {
        let shard = ShardRef::of(shard, grant.name.as_ref());
        warn!("shard {shard}: the checkpoint file is over the limit of {limit} bytes, and is not stored in the ledger");
    }
}
