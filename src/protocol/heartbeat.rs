//! A heartbeat says what a worker holds.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{
    Checkpoint, DirectoryReport, Duty, Epoch, EpochReport, FailureReason, Revision, RunId, ShardDirectoryReport,
    ShardId, Token, is_default,
};

/// The whole of what a worker holds and runs. The answer waits until there is news, for a second at most
/// unless it is `patient`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Heartbeat {
    pub run_id: RunId,
    /// The highest revision of any answer that the worker has taken in; 0 at first.
    #[serde(default)]
    pub revision: Revision,
    /// Rises with each heartbeat, so that a late one cannot undo a newer. A client that has one heartbeat under way
    /// at a time may leave it out.
    #[serde(default)]
    pub sequence: u64,
    /// Answer at once, even without news.
    #[serde(default, skip_serializing_if = "is_default")]
    pub immediate: bool,
    /// Takes up the offer in the last answer's `pollMilliseconds`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub patient: bool,
    /// If a new leader has not taken the ledger over within this time, it refuses with a `leaseExtension`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub extend_after_milliseconds: Option<u16>,
    /// The grants that the worker is acting on. Leaving out a revoked grant releases it.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub holding: Vec<Holding>,
    /// The shards in the assignment's `prepare` that the worker needs more time for. Leaving one out lets it move.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub preparing: Vec<ShardId>,
    /// The last checkpoints of shards that this heartbeat releases. Repeat them until the grant leaves the answer.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub checkpoints: Vec<FinalCheckpoint>,
    /// Under `completion: OnSuccess`. Each is released by it. Repeat them until the grant leaves the answer.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub ended: Vec<Ended>,
    /// The shards whose checkpoints the worker cannot offer. Repeat them for as long as that lasts.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub unstorable: Vec<Unstorable>,
    /// PerRank: the epoch of which processes are still alive.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub running_epoch: Option<Epoch>,
    /// PerRank: the epoch in which all of this worker's processes exited with 0, unasked.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub finished_epoch: Option<Epoch>,
    /// Failures with a number above the last answer's `failuresSeen`, oldest first. The first 16 are read.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub failures: Vec<ProcessFailure>,
    /// The assignment's last `check` that has passed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub checked: Option<Revision>,
    /// The worker is shutting down: it gives up its place and its grants.
    #[serde(default, skip_serializing_if = "is_default")]
    pub leaving: bool,
    /// How long the client would go on working once told to shut down, while its work is handed over in order.
    #[serde(default, skip_serializing_if = "is_default")]
    pub notice_seconds: u16,
    /// The worker's process is not ready for work, or under PerRank its next interpreters are not warm yet.
    #[serde(default, skip_serializing_if = "is_default")]
    pub unready: bool,
    /// The highest step that the worker's processes have reported. It is not stored.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub step: Option<u64>,
    /// PerRank: how the worker's ranks get on.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub training: Option<Box<EpochReport>>,
    /// PerRank: the worker's state directory, once it has been used.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub directory: Option<Box<DirectoryReport>>,
    /// The shards' state directories, once any has been used.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub shard_directories: Option<Box<ShardDirectoryReport>>,
    /// The latest measurement, if the assignment asks for it. It is not stored.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub load: Option<Load>,
    /// Where the worker's router listens for its peers, if not on the routing port.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub peer_port: Option<u16>,
    /// Up to 32 figures for others to read. They are not stored.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub metrics: BTreeMap<String, f64>,
}

/// A grant that a worker is acting on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Holding {
    /// Absent for the coordinator's role.
    #[serde(rename = "shard", default, skip_serializing_if = "is_default")]
    #[schema(value_type = Option<ShardId>)]
    pub duty: Duty,
    pub token: Token,
    /// The work has been started but is not yet running.
    #[serde(default, skip_serializing_if = "is_default")]
    pub starting: bool,
}

impl Holding {
    pub fn new(duty: Duty, token: Token) -> Self {
        Self { duty, token, starting: false }
    }
}

/// How hard a worker works.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct Load {
    /// How many cores' worth of time its processes use.
    pub cores: f64,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub shards: Vec<ShardLoad>,
}

/// A figure that is not known is left out.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct ShardLoad {
    pub shard: ShardId,
    #[serde(default, skip_serializing_if = "is_default")]
    pub cores: f64,
    /// By the application's account: the percentage of one worker's capacity that the shard takes.
    #[serde(default, skip_serializing_if = "is_default")]
    pub load: f64,
    #[serde(default, skip_serializing_if = "is_default")]
    pub latency_milliseconds: f64,
}

/// The checkpoint that goes with a release. One over the limit is dropped, and the release counts.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct FinalCheckpoint {
    pub shard: ShardId,
    pub token: Token,
    pub checkpoint: Checkpoint,
}

impl FinalCheckpoint {
    pub fn new(shard: ShardId, token: Token, checkpoint: Checkpoint) -> Self {
        Self { shard, token, checkpoint }
    }
}

/// An attempt at a shard has ended by itself, and all its work with it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Ended {
    pub shard: ShardId,
    pub token: Token,
    /// Absent if the shard is done.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub failure: Option<ProcessFailure>,
}

/// A shard whose work is not being kept.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct Unstorable {
    pub shard: ShardId,
    pub reason: CheckpointTrouble,
}

/// Why a checkpoint file is not stored, the worst first.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema, derive_more::Display,
)]
#[non_exhaustive]
pub enum CheckpointTrouble {
    #[display("the work directory cannot be written")]
    Unwritable,
    #[display("the checkpoint file is over the limit")]
    TooLarge,
    #[display("the work directory cannot be watched")]
    Unwatched,
}

/// A process of the worker's failed.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct ProcessFailure {
    /// Counts this run's failures from 1, so that a repeated report is charged once. `unregister` ignores it.
    pub number: u32,
    pub reason: FailureReason,
    /// PerRank: the epoch that the process was started in.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub epoch: Option<Epoch>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub shard: Option<ShardId>,
    /// As a shell reports it: 128 plus the signal's number for a process that was killed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub exit_code: Option<i32>,
    /// The first 512 characters are kept.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub message: Option<String>,
}
