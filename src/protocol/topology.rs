//! What anyone who may read a cluster can see of it.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{
    Capability, Coordinator, Epoch, Failure, Revision, ShardId, ShardName, Token, WorkerName, WorkerState,
    known_capabilities,
};

/// The cluster, with one page of its workers.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct ClusterState {
    pub revision: Revision,
    pub phase: Phase,
    pub epoch: Epoch,
    pub world_size: u32,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub coordinator: Option<Coordinator>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub shards: Option<ShardCounts>,
    pub failures: Failures,
    /// In the order in which they registered. A worker appears twice while one pod of it replaces another.
    pub workers: Vec<WorkerInfo>,
    /// Pass this as `after` for the next page. Absent on the last.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub next: Option<u64>,
}

/// The state of the cluster, for people. Programs should read the conditions.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema, ToSchema)]
#[non_exhaustive]
pub enum Phase {
    #[default]
    Pending,
    Running,
    Rescaling,
    Waiting,
    Suspended,
    Succeeded,
    Failed,
}

/// How many shards are in each state.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema, ToSchema)]
pub struct ShardCounts {
    /// All shards: the sum of the seven states.
    pub count: u32,
    /// The holder has confirmed that the shard runs, and is heard from.
    pub active: u32,
    /// Granted, and not known to run: it is unconfirmed or keeps crashing, or its holder is silent.
    pub starting: u32,
    /// Taken from its holder, who has not yet let go.
    pub moving: u32,
    /// Granted to nobody, and waiting for a worker.
    pub unowned: u32,
    /// Stopped by shards.paused.
    #[serde(default)]
    pub paused: u32,
    /// Done for good, under completion OnSuccess.
    #[serde(default)]
    pub succeeded: u32,
    /// Given up after maxAttempts.
    #[serde(default)]
    pub failed: u32,
    /// Of those that are not active, the ones that fail wherever they are tried.
    #[serde(default)]
    pub failing: u32,
}

impl ShardCounts {
    /// Those that should run.
    pub fn open(&self) -> u32 {
        self.active + self.starting + self.moving + self.unowned
    }

    pub fn by_state(&self) -> [(&'static str, u32); 7] {
        let Self { active, starting, moving, unowned, paused, succeeded, failed, .. } = *self;
        [
            ("active", active),
            ("starting", starting),
            ("moving", moving),
            ("unowned", unowned),
            ("paused", paused),
            ("succeeded", succeeded),
            ("failed", failed),
        ]
    }
}

/// The start permits of the last 24 hours.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema, ToSchema)]
pub struct PermitCounts {
    /// How many were given.
    pub used: u32,
    /// How many more dailyLimit allows.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub remaining: Option<u32>,
}

/// The failures that were charged.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema, ToSchema)]
pub struct Failures {
    /// Incidents since the count was last reset.
    pub consecutive: u32,
    /// Incidents in the cluster's life.
    pub total: u32,
    /// The first cause of the latest incident.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub last: Option<Failure>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct WorkerInfo {
    pub name: WorkerName,
    pub pod: String,
    pub address: String,
    pub state: WorkerState,
    pub joined_at: Timestamp,
    /// Absent until this operator replica has heard from the worker.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub last_heartbeat: Option<Timestamp>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub rank: Option<u32>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub position: Option<u32>,
    pub local_size: u32,
    /// Its process is ready for work, or under PerRank its next interpreters are warm.
    #[serde(default)]
    pub ready: bool,
    /// The highest step that its processes have reported.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub step: Option<u64>,
    pub shards: Vec<ShardId>,
    pub attributes: BTreeMap<String, String>,
    /// What its client said at registration that it can do.
    #[serde(default, deserialize_with = "known_capabilities")]
    pub capabilities: BTreeSet<Capability>,
    pub metrics: BTreeMap<String, f64>,
}

/// Where a key's work runs. It can be out of date by the time it is read.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Route {
    pub shard: ShardId,
    /// Absent while the shard is granted to nobody.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub holder: Option<Holder>,
}

/// The shards whose holders have changed since a revision.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Routes {
    /// Pass this as `after` next time.
    pub revision: Revision,
    /// How many shards there are.
    pub count: u32,
    pub changes: Vec<Destination>,
    /// The shards' names by number, if any has changed. A number that is not in use has none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub names: Option<Vec<Option<ShardName>>>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Destination {
    /// The holder's IP address. Absent for shards that are granted to nobody.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub address: Option<String>,
    /// Absent for the routing port.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub peer_port: Option<u16>,
    /// They are paused or have ended, so no holder is coming.
    #[serde(default, skip_serializing_if = "super::is_default")]
    pub stopped: bool,
    pub shards: Vec<ShardId>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Holder {
    pub worker: WorkerName,
    pub address: String,
    pub token: Token,
    /// The holder has confirmed that the shard runs, and it is not moving.
    pub active: bool,
}
