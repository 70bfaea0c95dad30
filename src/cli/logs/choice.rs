//! Which work the log is asked of, and which pods to read for it.

use anyhow::{Result, anyhow, ensure};

use crate::{
    cli::text,
    engine::{PodSlot, Record},
    logs::{Label, Source},
    protocol::{Mode, ShardRef},
};

/// So many pods are read at once.
pub(super) const PODS: usize = 32;

#[derive(clap::Args)]
pub(super) struct Choice {
    /// Only this shard, by its number or name, wherever it runs
    #[arg(long, group = "work")]
    shard: Option<ShardRef>,
    /// Only this rank, wherever it runs
    #[arg(long, group = "work")]
    rank: Option<u32>,
    /// Only this worker, in each of its pods
    #[arg(long, group = "work")]
    pub worker: Option<String>,
    /// The container to read, as for an application beside a sidecar [default: the agent's]
    #[arg(short, long, conflicts_with = "local")]
    pub container: Option<String>,
}

impl Choice {
    /// What the wanted lines are marked with. A named shard's may have its name or its number.
    pub fn labels(&self, record: Option<&Record>) -> Result<Vec<Label>> {
        let is_per_rank = record.is_none_or(|it| it.mode() == Mode::PerRank);
        ensure!(self.rank.is_none() || is_per_rank, "only PerRank has a log for each rank: see --worker");
        let Some(shard) = &self.shard else { return Ok(Vec::from_iter(self.rank.map(Label::Rank))) };
        record.map(|it| it.checkpoint(shard)).transpose().map_err(|absent| anyhow!(text::plain(absent)))?;
        let found =
            record.and_then(|it| it.shard(shard)).map(|it| [it.shard.into(), ShardRef::of(it.shard, it.name.as_ref())]);
        Ok(found.into_iter().flatten().chain([shard.clone()]).map(Label::Shard).collect())
    }

    /// The pod that runs the shard or the rank now.
    pub fn holder(&self, record: &Record) -> Option<String> {
        let of_rank = self.rank.and_then(|rank| record.pod_of_rank(rank)).map(String::from);
        of_rank.or_else(|| record.shard(self.shard.as_ref()?)?.pod)
    }

    /// The pods that may have lines of it, the likeliest first.
    pub fn sources(&self, cluster: &str, mut sources: Vec<Source>, record: Option<&Record>) -> Vec<Source> {
        let workers = record.map(Record::workers).unwrap_or_default();
        if let Some(worker) = &self.worker {
            let is_registered = |pod| workers.iter().any(|it| it.name.as_str() == worker && it.pod == pod);
            let is_made_for = |pod: &str| {
                PodSlot::from_pod_name(cluster, pod).is_some_and(|it| it.worker(cluster).as_str() == worker)
            };
            sources.retain(|it| it.pod == *worker || is_made_for(&it.pod) || is_registered(it.pod.clone()));
        }
        let last = record.zip(self.shard.as_ref()).and_then(|(record, shard)| record.shard(shard)?.last_move);
        let likely = record.and_then(|it| self.holder(it)).into_iter().chain(last.map(|it| it.from));
        let likely = Vec::from_iter(likely.chain(workers.into_iter().map(|it| it.pod)).take(PODS));
        sources.sort_by_cached_key(|it| (likely.iter().position(|pod| *pod == it.pod).unwrap_or(PODS), it.pod.clone()));
        sources
    }
}
