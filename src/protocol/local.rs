//! The assignment as an application sees it, through its agent's local API.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::{
    Checkpoint, Coordinator, Duty, Epoch, GlobalState, GroupState, KeyMapping, Preparation, ShardName, Token,
    WorkerName, WorkerState, is_default,
};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct LocalAssignment {
    /// Changes whenever anything but a remaining time does.
    pub version: u64,
    pub worker: WorkerName,
    pub state: WorkerState,
    pub epoch: Epoch,
    pub world_size: u32,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rank: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub position: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub coordinator: Option<Coordinator>,
    pub group: GroupState,
    pub shard_count: u32,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub key: Option<KeyMapping>,
    pub grants: Vec<LocalGrant>,
    #[serde(default)]
    pub prepare: Vec<LocalPreparation>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub global_state: Option<GlobalState>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct LocalGrant {
    #[serde(rename = "shard", default, skip_serializing_if = "is_default")]
    pub duty: Duty,
    pub token: Token,
    pub confirmed: bool,
    /// For any reason: by the operator, by a shutdown, or by a lease that is running out.
    pub revoked: bool,
    /// Absent if there is no limit, as under `onLeaseLoss: Continue`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub remaining_milliseconds: Option<u64>,
    /// Where to start from. Left out once the grant is confirmed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub checkpoint: Option<Checkpoint>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub name: Option<ShardName>,
    /// Absent for the coordinator's role, and beside a sidecar.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub state_directory: Option<PathBuf>,
}

/// A shard that may come here, and still runs elsewhere.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct LocalPreparation {
    #[serde(flatten)]
    pub preparation: Preparation,
    pub prepared: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub name: Option<ShardName>,
    /// The one that goes with the directory, or else the last. The grant may bring a later one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub checkpoint: Option<Checkpoint>,
    /// Only to be read. It changes as later versions arrive.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub state_directory: Option<PathBuf>,
    /// It comes only if its holder fails.
    #[serde(default, skip_serializing_if = "is_default")]
    pub standby: bool,
}
