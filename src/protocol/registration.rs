//! Joining and leaving.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{FinalCheckpoint, ProcessFailure, RunId, WorkerName, is_default};

/// Asks to join. Repeating it with the same run id is a retry.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Register {
    pub run_id: RunId,
    /// When the client started, by its node's clock. With it, the kubelet's report that the container ended later
    /// frees the worker's grants at once. Send it only if all of the work ends with the container.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub started_at: Option<Timestamp>,
    /// The client runs beside the application's container, and outlives a restart of it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub sidecar: bool,
    /// Labels for others to read: 1 KiB of names and values, or 64 KiB / `maxWorkers` if that is less.
    #[serde(default, skip_serializing_if = "is_default")]
    pub attributes: BTreeMap<String, String>,
}

/// The registration is stored. It carries no lease: send a heartbeat next.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Registered {
    pub worker: WorkerName,
}

/// Says that all of this worker's work has ended, which frees its grants at once.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Unregister {
    pub run_id: RunId,
    /// Present if the worker leaves as failed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub failure: Option<ProcessFailure>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub checkpoints: Vec<FinalCheckpoint>,
}
