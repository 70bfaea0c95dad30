//! What has happened to a cluster.

use std::fmt;

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{Coordinator, Epoch, Resharding, ShardId, ShardName, ShardRef, Token, WorkerName, WorkerState};

/// One change, announced once it is stored. Later versions may add kinds.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(tag = "kind")]
#[non_exhaustive]
pub enum Event {
    Rescaled(Rescale),
    WorkerChanged { worker: WorkerName, pod: String, state: WorkerState },
    WorkerLeft { worker: WorkerName, pod: String },
    FailureCharged(Failure),
    CoordinatorChanged(Coordinator),
    ShardGranted { shard: ShardId, worker: WorkerName, token: Token },
    CheckpointDropped { shard: ShardId, limit: usize },
    StateRefused { worker: WorkerName, target: WorkerName, reason: String },
    StateLost { worker: WorkerName, reason: String },
    ShardStateRefused { shards: String, reason: String },
    ShardStateLost { shards: String, reason: String },
    CheckpointDiscarded { shards: String },
    CheckpointReplaced { shards: String, bytes: Option<usize> },
    ShardSucceeded { shard: ShardId, token: Token },
    AttemptFailed { attempt: u32, last: bool, failure: Failure },
    Resharded { from: u32, to: u32, resharding: Resharding },
    NodeSuspected { node: String, reason: String },
    NodeAvoided(AvoidedNode),
    ToleranceExceeded(Verdict),
    Succeeded,
    Failed(Verdict),
    LedgerRemade,
    LedgerAdopted,
    LedgerLost,
    EngineRestarted,
}

/// A new epoch.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema, ToSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Rescale {
    /// The epoch that began.
    pub epoch: Epoch,
    #[serde(rename = "type")]
    pub kind: RescaleKind,
    /// The world size before.
    pub from: u32,
    /// The world size after.
    pub to: u32,
    /// The workers that came in: the first 64.
    #[schemars(length(max = 64))]
    pub added: Vec<WorkerName>,
    /// The workers that went: the first 64.
    #[schemars(length(max = 64))]
    pub removed: Vec<WorkerName>,
    /// Why, in words.
    pub reason: String,
    /// When the epoch began.
    #[schemars(with = "String", extend("format" = "date-time"))]
    pub time: Timestamp,
}

/// How an epoch differs from the one before.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema, ToSchema)]
#[non_exhaustive]
pub enum RescaleKind {
    ScaleUp,
    ScaleDown,
    Replace,
    Restart,
}

/// The first cause of an incident.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema, ToSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Failure {
    /// The worker that failed.
    pub worker: WorkerName,
    pub reason: FailureReason,
    /// The shard whose process failed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub shard: Option<ShardId>,
    /// Its name, if it has one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub shard_name: Option<ShardName>,
    /// 128 plus the signal's number for a process that was killed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub exit_code: Option<i32>,
    /// What the worker or the kubelet said of it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub message: Option<String>,
    /// When the operator learnt of it.
    #[schemars(with = "String", extend("format" = "date-time"))]
    pub time: Timestamp,
}

/// A node on which no new pod is started.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema, ToSchema)]
#[non_exhaustive]
pub struct AvoidedNode {
    /// The node's name.
    pub name: String,
    /// What went wrong there.
    pub reason: String,
    /// When it is used again.
    #[schemars(with = "String", extend("format" = "date-time"))]
    pub until: Timestamp,
}

/// How a worker failed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema, ToSchema)]
#[non_exhaustive]
pub enum FailureReason {
    #[default]
    ProcessExited,
    StartFailed,
    ContainerEnded,
    HeartbeatLost,
    StopTimedOut,
    LeaseLost,
    ProgressStalled,
    CheckFailed,
    PodRejected,
    StartTimedOut,
    FinishTimedOut,
    Misconfigured,
}

impl FailureReason {
    pub(crate) const ALL: [Self; 12] = [
        Self::ProcessExited,
        Self::StartFailed,
        Self::ContainerEnded,
        Self::HeartbeatLost,
        Self::StopTimedOut,
        Self::LeaseLost,
        Self::ProgressStalled,
        Self::CheckFailed,
        Self::PodRejected,
        Self::StartTimedOut,
        Self::FinishTimedOut,
        Self::Misconfigured,
    ];
}

/// Which rule of failure tolerance was exceeded.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct Verdict {
    pub rule: ToleranceRule,
    pub message: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub enum ToleranceRule {
    TooManyFailures,
    TooManyWorkersLost,
    BelowMinimum,
    FatalExitCode,
    Misconfigured,
    DeadlineExceeded,
    ShardsFailed,
}

/// Whether an exception has the words with which gloo, NCCL or PyTorch's store tell of a lost connection.
pub(crate) fn blames_a_peer(message: &str) -> bool {
    let signs =
        ["by peer", "gloo/transport", "DistNetworkError", "DistStoreError", "ncclRemoteError", "remote process"];
    signs.iter().any(|sign| message.contains(sign))
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let what = match self.reason {
            FailureReason::ProcessExited => "a process exited",
            FailureReason::StartFailed => "the command could not start",
            FailureReason::ContainerEnded => "the container ended",
            FailureReason::HeartbeatLost => "heartbeats stopped",
            FailureReason::StopTimedOut => "work went on past its deadline",
            FailureReason::LeaseLost => "the lease ran out",
            FailureReason::ProgressStalled => "progress stalled",
            FailureReason::CheckFailed => "process.check failed",
            FailureReason::PodRejected => "the kubelet rejected the pod",
            FailureReason::StartTimedOut => "it did not start in time",
            FailureReason::FinishTimedOut => "it did not finish in time",
            FailureReason::Misconfigured => "the command cannot work as it is",
        };
        write!(f, "{}", self.worker)?;
        self.shard.iter().try_for_each(|it| write!(f, ", shard {}", ShardRef::of(*it, self.shard_name.as_ref())))?;
        write!(f, ": {what}")?;
        self.exit_code.iter().try_for_each(|code| write!(f, " with code {code}"))?;
        self.message.iter().try_for_each(|message| write!(f, ": {message}"))
    }
}

impl fmt::Display for Event {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Rescaled(Rescale { epoch, kind, from, to, reason, .. }) => {
                write!(f, "epoch {epoch}: {kind:?} from {from} to {to} workers ({reason})")
            }
            Self::WorkerChanged { worker, pod, state } => write!(f, "{worker} (pod {pod}) is now {state:?}"),
            Self::WorkerLeft { worker, pod } => write!(f, "{worker} (pod {pod}) has left"),
            Self::FailureCharged(failure) => write!(f, "failure of {failure}"),
            Self::CoordinatorChanged(Coordinator { worker, term, .. }) => {
                write!(f, "{worker} is the coordinator in term {}", term.unwrap_or_default())
            }
            Self::ShardGranted { shard, worker, token } => write!(f, "shard {shard} goes to {worker}, token {token}"),
            Self::CheckpointDropped { shard, limit } => {
                write!(f, "shard {shard} keeps its earlier checkpoint: the new one is over the limit of {limit} bytes")
            }
            Self::StateRefused { worker, target, reason } => {
                write!(f, "the state directory of {worker} did not reach {target}: {reason}")
            }
            Self::StateLost { worker, reason } => write!(f, "the state directory of {worker} is lost: {reason}"),
            Self::ShardStateRefused { shards, reason } => write!(f, "the state of {shards} was refused {reason}"),
            Self::ShardStateLost { shards, reason } => write!(f, "the state of {shards} is lost: {reason}"),
            Self::CheckpointDiscarded { shards } => {
                write!(f, "what was kept of the removed {shards} is discarded, to make room for those removed since")
            }
            Self::CheckpointReplaced { shards, bytes: None } => write!(f, "the checkpoint of {shards} was reset"),
            Self::CheckpointReplaced { shards, bytes: Some(bytes) } => {
                write!(f, "the checkpoint of {shards} was set to one of {bytes} bytes")
            }
            Self::ShardSucceeded { shard, token } => write!(f, "shard {shard} is done, under token {token}"),
            Self::AttemptFailed { attempt, last, failure } => {
                write!(f, "attempt {attempt} has failed{}: {failure}", if *last { ", and was the last" } else { "" })
            }
            Self::Resharded { from, to, resharding } => {
                let checkpoints = match resharding {
                    Resharding::Keep => "every checkpoint is kept",
                    Resharding::Split => "each starts from the checkpoint of the one that it is split from",
                    Resharding::Reset => "every checkpoint is discarded",
                };
                write!(f, "{from} shards become {to}, and {checkpoints}")
            }
            Self::NodeSuspected { node, reason } => write!(f, "trying another place than node {node}: {reason}"),
            Self::NodeAvoided(AvoidedNode { name, reason, until }) => {
                write!(f, "node {name} is avoided until {until}: {reason}")
            }
            Self::ToleranceExceeded(verdict) => write!(f, "failure tolerance is exceeded: {}", verdict.message),
            Self::LedgerRemade => f.write_str("the ledger was deleted, and has been made again with its checkpoints"),
            Self::LedgerAdopted => f.write_str("work goes on from an earlier ledger's checkpoints and global state"),
            Self::LedgerLost => f.write_str("the ledger is gone, and with it the checkpoints and the global state"),
            Self::EngineRestarted => {
                f.write_str("the operator hit a bug of its own, which its log shows, and went on from the ledger")
            }
            Self::Succeeded => f.write_str("all the work has finished"),
            Self::Failed(verdict) => write!(f, "the cluster has failed: {}", verdict.message),
        }
    }
}
