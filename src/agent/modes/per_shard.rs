//! One process for each shard held. Its end is the release.

use std::{
    collections::BTreeMap,
    fs::{self, File},
    io::{self, Read},
    path::PathBuf,
    time::{Duration, Instant},
};

use tracing::{debug, warn};

use super::{Change, Session, ShardId, Supervisor, Workload, failure_of};
use crate::{
    agent::lease::Usage,
    engine::back_off,
    protocol::{Checkpoint, Duty, ProcessFailure, Token, limits},
};

/// A process that ran this long was not in a crash loop.
const STEADY: Duration = Duration::from_secs(60);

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
    file: PathBuf,
    /// What the file was filled with.
    filled: Vec<u8>,
}

impl Supervisor for PerShard {
    fn supervise(
        &mut self,
        session: &mut Session,
        workload: &mut Workload,
        now: Instant,
    ) -> io::Result<Option<Instant>> {
        let lease = &mut session.lease;
        let Some(assignment) = lease.assignment().cloned() else { return Ok(None) };
        let held: BTreeMap<ShardId, _> =
            lease.tenures().filter_map(|(duty, it)| Some((Option::from(duty)?, it.token))).collect();
        self.runs.retain(|shard, run| held.get(shard) == Some(&run.token));

        let mut next_start = None;
        for (shard, token) in held {
            let (duty, earlier) = (Duty::Shard(shard), self.runs.get(&shard));
            if let Some(deadline) = lease.stop_by(duty, now) {
                workload.processes.stop(shard.0, deadline);
            } else if let Some(later) = earlier.map(|run| run.not_before).filter(|at| *at > now) {
                next_start = Some(next_start.map_or(later, |other: Instant| other.min(later)));
            } else if !workload.processes.contains(shard.0) {
                debug!("starting shard {shard} with token {token}");
                lease.take_up(duty, Usage::Starting, now);
                let checkpoint = lease.tenure(duty).and_then(|tenure| tenure.checkpoint.as_ref());
                let filled = checkpoint.map(|checkpoint| checkpoint.bytes().to_vec()).unwrap_or_default();
                let file = workload.directory.join(format!("checkpoint-{shard}"));
                fs::write(&file, &filled)?;
                let variables = vec![
                    ("EC_SHARD", shard.to_string()),
                    ("EC_SHARD_COUNT", assignment.shard_count.to_string()),
                    ("EC_SHARD_TOKEN", token.to_string()),
                    ("EC_CHECKPOINT_FILE", file.display().to_string()),
                ];
                workload.start(shard.0, &assignment, variables)?;
                let crashes = earlier.map_or(0, |run| run.crashes);
                self.runs.insert(shard, Run { token, began: now, crashes, not_before: now, file, filled });
            }
        }
        Ok(next_start)
    }

    fn handle_change(&mut self, key: u32, change: Change, session: &mut Session, now: Instant) -> Option<ShardId> {
        let (shard, duty) = (ShardId(key), Duty::Shard(ShardId(key)));
        let limit = limits::checkpoint_bytes(session.lease.assignment()?.shard_count);
        let (run, tenure) = (self.runs.get_mut(&shard)?, session.lease.tenure_mut(duty)?);
        let Change::Ended { exit, asked } = change else {
            tenure.usage = Usage::Running;
            return None;
        };
        tenure.usage = Usage::Unused;
        let written = run.written(limit);
        match &written {
            Some(checkpoint) if checkpoint.bytes().len() <= limit => tenure.keep(checkpoint.clone()),
            Some(oversized) => {
                warn!("shard {shard}: the checkpoint file is over the limit of {limit} bytes, and is not stored");
                tenure.keep_oversized(oversized.clone());
            }
            None => {}
        }
        if !asked {
            warn!("shard {shard} exited with code {}", exit.code);
            run.crashes = if now >= run.began + STEADY { 0 } else { run.crashes };
            run.not_before = now + back_off(run.crashes);
            run.crashes += 1;
            if let Some(failure) = failure_of(exit) {
                session.activity.report_failure(ProcessFailure { shard: Some(shard), ..failure });
            }
        }
        written.filter(|it| it.bytes().len() <= limit && session.lease.stop_by(duty, now).is_none()).map(|_| shard)
    }
}

impl Run {
    /// What the process left in its file, up to one byte over the limit. An empty file is no checkpoint: that is
    /// what a process leaves when it is killed between truncating and writing.
    fn written(&self, limit: usize) -> Option<Checkpoint> {
        let mut bytes = Vec::new();
        File::open(&self.file).ok()?.take(limit as u64 + 1).read_to_end(&mut bytes).ok()?;
        (!bytes.is_empty() && bytes != self.filled).then(|| Checkpoint::new(bytes))
    }
}
