//! What can be read of a cluster: the stored ledger, beside the current spec and what only the leader knows.

mod roster;
mod shortfalls;
mod summary;

use std::{collections::BTreeMap, sync::Arc};

pub use self::{
    roster::{LastFailure, LastMove, RosterShard, RosterWorker, ShardState},
    summary::{Note, Successor, Summary},
};
use super::{Cluster, MemberId, Record, Rollout, Tick, Workload, ledger::View, shards::no_such};
use crate::protocol::{
    ClusterState, Code, GlobalState, Holder, Problem, Revision, Route, Routes, ShardId, ShardRef, StoredCheckpoint,
    Vitals, WorkerInfo, is_default, limits,
};

pub struct Status<'a> {
    pub(super) view: &'a View,
    pub(super) cluster: &'a Cluster,
    pub(super) workload: &'a Workload,
    pub(super) rollout: &'a Rollout,
    pub(super) tick: &'a Tick,
}

impl Status<'_> {
    pub fn record(&self) -> Arc<Record> {
        self.view.record().clone()
    }

    /// Has no changes, and `after` for its revision, while there is nothing new.
    pub fn routes(&self, after: Revision) -> Result<Routes, Problem> {
        self.view.routes(after)
    }

    /// By the name of the pod, for the workers that have reported anything.
    pub fn vitals(&self) -> BTreeMap<String, Vitals> {
        let all = self.cluster.members.iter().map(|(id, member)| {
            let load = self.workload.shards().map(|shards| shards.load(*id, self.cluster)).unwrap_or_default();
            (member.pod.clone(), Vitals { step: self.cluster.members.liveness(*id).step, ..load })
        });
        all.filter(|(_, vitals)| !is_default(vitals)).collect()
    }

    /// The cluster with up to `limit` workers, from the one that registered next after `after`.
    pub fn cluster_state(&self, after: u64, limit: usize) -> ClusterState {
        let (view, summary) = (self.view, self.summary());
        let mut later = view.ledger().members.keys().copied().skip_while(|id| id.0 <= after);
        let page: Vec<_> = later.by_ref().take(limit).collect();
        ClusterState {
            revision: view.revision(),
            phase: summary.phase,
            epoch: summary.epoch,
            world_size: summary.world_size,
            coordinator: summary.coordinator,
            shards: summary.shards,
            failures: summary.failures,
            next: later.next().and(page.last()).map(|id| id.0),
            workers: page.into_iter().map(|id| self.describe(id)).collect(),
        }
    }

    /// The active registration under this name, or else the latest.
    pub fn worker(&self, name: &str) -> Result<WorkerInfo, Problem> {
        let id = self.view.ledger().members.select(|member| member.worker.as_str() == name);
        let id = id.into_iter().max_by_key(|id| self.view.ledger().members[id].is_active());
        id.map(|id| self.describe(id)).ok_or_else(|| Code::NotFound.because("there is no such worker"))
    }

    pub fn global_state(&self) -> Result<GlobalState, Problem> {
        self.view.ledger().state.clone().ok_or_else(|| Code::NotFound.because("no state has been published"))
    }

    pub fn checkpoint(&self, shard: &ShardRef) -> Result<StoredCheckpoint, Problem> {
        let shards = &self.view.ledger().shards;
        let stored = shards.resolve(shard).and_then(|number| shards.find(number)?.checkpoint.clone());
        let checkpoint = stored.ok_or_else(|| Code::NotFound.because(format!("shard {shard} has no checkpoint")))?;
        Ok(StoredCheckpoint { checkpoint })
    }

    pub fn route(&self, key: &str) -> Result<Route, Problem> {
        let ledger = self.view.ledger();
        let shards = self.cluster.settings.shards.filter(|_| !ledger.shards.is_empty());
        let shards = shards.ok_or_else(|| Code::NotFound.because("the cluster has no shards"))?;
        let shard = match self.cluster.settings.shard_list.names {
            Some(_) => ledger.shards.resolve(&ShardRef::Name(key.into())).ok_or_else(|| no_such(limits::clip(key)))?,
            None => shards.key.shard(key, ledger.shards.len() as u32)?,
        };
        let holder = ledger.shards[shard.0 as usize].grant.map(|grant| {
            let member = &ledger.members[&grant.holder];
            let active = grant.running && grant.revoked.is_none();
            Holder { worker: member.worker.clone(), address: member.address.clone(), token: grant.token, active }
        });
        Ok(Route { shard, holder })
    }

    fn describe(&self, id: MemberId) -> WorkerInfo {
        let member = &self.view.ledger().members[&id];
        let (liveness, assignment) = (self.cluster.members.find_liveness(id), self.view.assignment(id));
        let grants = assignment.iter().flat_map(|it| &it.grants);
        WorkerInfo {
            name: member.worker.clone(),
            pod: member.pod.clone(),
            address: member.address.clone(),
            state: member.state,
            joined_at: member.joined_at,
            last_heartbeat: liveness.and_then(|it| it.last_heartbeat).map(|at| self.tick.time_at(at)),
            rank: member.rank,
            position: assignment.and_then(|it| it.position),
            local_size: self.view.ledger().process.per_worker,
            ready: liveness.is_some_and(|it| it.ready_since.is_some()),
            step: liveness.and_then(|it| it.step),
            shards: grants.filter_map(|grant| Option::<ShardId>::from(grant.duty)).collect(),
            capabilities: member.capabilities.clone(),
            attributes: member.attributes.clone(),
            metrics: liveness.map(|it| it.metrics.clone()).unwrap_or_default(),
        }
    }
}
