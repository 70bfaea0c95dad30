//! Joining and leaving.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use serde::{Deserialize, Deserializer, Serialize};
use utoipa::ToSchema;

use super::{Ended, FinalCheckpoint, ProcessFailure, RunId, WorkerName, is_default};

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
    /// What the client can do. Values that the operator does not know are ignored.
    #[serde(default, skip_serializing_if = "is_default", deserialize_with = "known_capabilities")]
    pub capabilities: BTreeSet<Capability>,
}

/// What an agent exits with when its check fails before it has registered.
pub const CHECK_FAILED: i32 = 125;

/// A part of the protocol that a client may lack.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub enum Capability {
    Routing,
    Load,
    SelfRenewal,
    CheckpointFiles,
    Check,
    Launcher,
    StateDirectory,
    Streaming,
    Names,
    Completion,
    ShardDirectories,
}

pub(super) fn known_capabilities<'de, D: Deserializer<'de>>(from: D) -> Result<BTreeSet<Capability>, D::Error> {
    let names = Vec::<String>::deserialize(from)?;
    Ok(names.into_iter().filter_map(|name| serde_json::from_value(name.into()).ok()).collect())
}

/// The registration is stored. It carries no lease: send a heartbeat next.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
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
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub ended: Vec<Ended>,
}

#[test]
fn a_registration_keeps_the_capabilities_that_are_known() {
    let read = |text| Vec::from_iter(serde_json::from_str::<Register>(text).unwrap().capabilities);
    assert_eq!(read(r#"{"runId": "a", "capabilities": ["Later", "Load"]}"#), [Capability::Load]);
    assert_eq!(read(r#"{"runId": "a"}"#), []);
}
