//! An answer says what a worker may hold.

use std::{sync::Arc, time::Duration};

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{
    Checkpoint, DirectoryOrders, Document, Duty, Epoch, KeyMapping, Revision, SelfRenewal, ShardId, ShardName,
    ShardOrders, Token, WorkerName, is_default,
};

/// The answer to a heartbeat.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Answer {
    /// Ignore the whole answer if this is below the highest revision seen since registering.
    pub revision: Revision,
    /// How long the grants last, counted from when the heartbeat was sent.
    pub lease_milliseconds: u64,
    /// Among many workers: how long a `patient` heartbeat is held. Its lease is longer by the time that it was.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub poll_milliseconds: Option<u64>,
    pub assignment: Arc<Assignment>,
    /// Present when it is newer than the heartbeat's revision.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub state: Option<GlobalState>,
    /// This replica cannot reach the Kubernetes API, and another may have taken over: try the others too.
    #[serde(default, skip_serializing_if = "is_default")]
    pub degraded: bool,
    /// The address and port of each operator replica, the leader first. All serve the same certificate name.
    #[serde(default, skip_serializing_if = "is_default")]
    pub replicas: Arc<[String]>,
    /// The call reached the leader without being forwarded, so its connection is as good as a new one.
    #[serde(default, skip_serializing_if = "is_default")]
    pub direct: bool,
    /// For a client with the capability `SelfRenewal`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub self_renewal: Option<SelfRenewal>,
}

/// A worker's part in the cluster.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Assignment {
    pub worker: WorkerName,
    pub state: WorkerState,
    pub epoch: Epoch,
    pub world_size: u32,
    /// Absent unless the worker is a member of this epoch.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub rank: Option<u32>,
    /// The place in the line of succession, from 1.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub position: Option<u32>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub coordinator: Option<Coordinator>,
    pub group: GroupState,
    pub process: ProcessSettings,
    /// PerRank: the Python modules that a fork server should have imported.
    #[serde(default, skip_serializing_if = "is_default")]
    pub preload: Arc<[String]>,
    /// With names: one more than the highest number in use.
    #[serde(default, skip_serializing_if = "is_default")]
    pub shard_count: u32,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub sharding: Option<Sharding>,
    /// For a client with the capability `Streaming`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub routing: Routing,
    /// Shards that may come here. One that moves goes on running elsewhere while heartbeats list it as `preparing`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub prepare: Vec<PrepareOrder>,
    /// A grant that is not listed has ended. Only shards and the coordinator's role are ever listed here.
    #[serde(default)]
    pub grants: Vec<Grant>,
    /// The number of the last process failure that has been stored.
    #[serde(default, skip_serializing_if = "is_default")]
    pub failures_seen: u32,
    /// For a client with the capability `Check`: run the check again, and send this as `checked` if it passes.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub check: Option<Revision>,
    /// For a client with the capability `StateDirectory`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub directories: Option<Box<DirectoryOrders>>,
    /// For a client with the capability `ShardDirectories`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub shard_directories: Vec<ShardOrders>,
}

impl Assignment {
    pub fn routing_port(&self) -> Option<u16> {
        self.sharding?.routing_port
    }

    /// Whether a shard is done when it succeeds.
    pub fn completes(&self) -> bool {
        self.sharding.is_some_and(|it| it.completes)
    }
}

/// Where a worker stands. Its grants say what it may act on: a spare or a leaving worker can hold shards too.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub enum WorkerState {
    /// Registered, and waiting for the stability window.
    #[default]
    Joining,
    Active,
    Leaving,
    Failed,
    /// Registered, with no room for it. It takes the next place that falls free. Take an unknown value for this.
    #[serde(other)]
    Spare,
}

/// Whether the group's ranks should be running.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub enum GroupState {
    Running,
    /// PerRank: end this epoch's processes within `stopGraceSeconds`.
    Stopping,
    /// PerRank: a peer failed; end this epoch's processes within `failureGraceSeconds`.
    Aborting,
    /// The cluster has ended: release everything, unregister and exit.
    Succeeded,
    /// As `Succeeded`, but exit with an error.
    Failed,
    /// Start nothing yet. Take an unknown value for this.
    #[default]
    #[serde(other)]
    Waiting,
}

/// The workload's own leader, which has position 1 and rank 0.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema, ToSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Coordinator {
    /// The worker's name.
    pub worker: WorkerName,
    /// The name of its pod.
    pub pod: String,
    /// Its pod's IP address.
    pub address: String,
    /// The token of its grant. Absent until its predecessor has let go of the role.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub term: Option<Token>,
    /// The worker that was the first coordinator.
    pub original: WorkerName,
}

/// Leave to act on a shard, or as the coordinator, for as long as the lease lasts.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Grant {
    /// Absent for the coordinator's role.
    #[serde(rename = "shard", default, skip_serializing_if = "is_default")]
    #[schema(value_type = Option<ShardId>)]
    pub duty: Duty,
    pub token: Token,
    /// Finish within `stopGraceSeconds` and release it. Never start a revoked grant.
    #[serde(default, skip_serializing_if = "is_default")]
    pub revoked: bool,
    /// Where to start from. It is left out once the worker has confirmed that the shard runs.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub checkpoint: Option<Checkpoint>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub name: Option<ShardName>,
    /// PerShard: the shard's own variables. They are left out as the checkpoint is.
    #[serde(default, skip_serializing_if = "is_default")]
    pub env: Arc<[Variable]>,
}

/// An environment variable.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema, ToSchema)]
pub struct Variable {
    /// It must not begin with EC_.
    #[schemars(length(max = 253), regex(pattern = "^[-._a-zA-Z][-._a-zA-Z0-9]*$"), extend("not" = {"pattern": "^EC_"}))]
    pub name: String,
    /// It is taken as it is: $(NAME) is not expanded.
    #[schemars(length(max = 32_768))]
    pub value: String,
}

/// A shard to get ready for.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct PrepareOrder {
    #[serde(flatten)]
    pub preparation: Preparation,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub name: Option<ShardName>,
    /// PerWorker: the last that was stored. The grant may bring a later one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub checkpoint: Option<Checkpoint>,
    /// The shard is not moving. It comes here if its holder fails.
    #[serde(default, skip_serializing_if = "is_default")]
    pub standby: bool,
}

/// Notice of a move to this worker. It is no leave to act.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct Preparation {
    pub shard: ShardId,
    /// Tells this move from others of the same shard.
    #[serde(rename = "move")]
    pub since: Revision,
}

/// What an agent needs of `spec.shards`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Sharding {
    pub key: KeyMapping,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub routing_port: Option<u16>,
    /// Heartbeats should carry `load`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub by_load: bool,
    /// The time within which a changed checkpoint should be stored.
    #[serde(default = "Sharding::usual_checkpoint_interval")]
    pub checkpoint_interval_seconds: u32,
    /// The shards have names, and a key is one of those.
    #[serde(default, skip_serializing_if = "is_default")]
    pub named: bool,
    /// `completion` is `OnSuccess`: heartbeats should carry `ended`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub completes: bool,
}

impl Sharding {
    pub(crate) fn usual_checkpoint_interval() -> u32 {
        5
    }

    pub fn checkpoint_interval(&self) -> Duration {
        Duration::from_secs(self.checkpoint_interval_seconds.into())
    }
}

/// What a router needs of `spec.shards.routing`, beside its port.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase", default)]
#[non_exhaustive]
pub struct Routing {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub key_header: Option<Arc<str>>,
    pub protocol: Protocol,
}

/// What the process speaks: HTTP, which is version 1.1, or H2C, which is HTTP/2 without TLS, as gRPC needs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema, ToSchema)]
#[serde(rename_all = "UPPERCASE")]
#[non_exhaustive]
pub enum Protocol {
    #[default]
    Http,
    H2c,
}

/// What the coordinator last published.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct GlobalState {
    pub value: Document,
    /// The term of the coordinator that published it.
    pub term: Token,
    pub revision: Revision,
    /// How many workers were active then.
    pub active_workers: u32,
    pub time: Timestamp,
}

/// `spec.process`, with the defaults filled in.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct ProcessSettings {
    pub mode: Mode,
    /// The local size: how many processes each worker runs under PerRank, and otherwise 1.
    pub per_worker: u32,
    pub stop_grace_seconds: u32,
    pub failure_grace_seconds: u32,
    pub on_lease_loss: OnLeaseLoss,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub progress_timeout_seconds: Option<u32>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub ready: Readiness,
    /// PerRank: the command starts the worker's ranks itself.
    #[serde(default, skip_serializing_if = "is_default")]
    pub launcher: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    pub output: Output,
}

impl ProcessSettings {
    pub fn stop_grace(&self) -> Duration {
        Duration::from_secs(self.stop_grace_seconds.into())
    }

    pub fn failure_grace(&self) -> Duration {
        Duration::from_secs(self.failure_grace_seconds.into())
    }

    pub fn progress_timeout(&self) -> Option<Duration> {
        self.progress_timeout_seconds.map(|seconds| Duration::from_secs(seconds.into()))
    }
}

/// What the agent runs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema, ToSchema)]
#[non_exhaustive]
pub enum Mode {
    #[default]
    PerWorker,
    PerRank,
    PerShard,
}

/// When a process counts as running.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema, ToSchema)]
#[non_exhaustive]
pub enum Readiness {
    #[default]
    Started,
    Port,
    Reported,
}

/// Whether each line that a process prints is marked with its rank or shard, where a pod runs several.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema, ToSchema)]
#[non_exhaustive]
pub enum Output {
    #[default]
    Labelled,
    Raw,
}

/// What a worker does when its lease runs out.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema, ToSchema)]
#[non_exhaustive]
pub enum OnLeaseLoss {
    #[default]
    Stop,
    Continue,
}

impl Answer {
    /// The longest that the next heartbeat is held, if it takes up what is offered.
    pub fn poll(&self) -> Duration {
        let usual = poll_interval(Duration::from_millis(self.lease_milliseconds));
        self.poll_milliseconds.map_or(usual, Duration::from_millis)
    }
}

/// How long a heartbeat can be held for a change of leader to end.
pub const TAKEOVER: Duration = Duration::from_secs(6);

/// The longest that the operator holds a heartbeat for a worker with this lease, unless it is `patient`.
pub fn poll_interval(lease: Duration) -> Duration {
    (lease / 5).min(Duration::from_secs(1))
}
