//! Fenced writes: a checkpoint by a shard's holder, and the global state by the coordinator.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{Checkpoint, Document, Ended, RunId, ShardId, Token};

/// Stores a shard's checkpoint: 4 KiB, or 256 KiB / `shards.count` if that is less.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct StoreCheckpoint {
    pub run_id: RunId,
    pub token: Token,
    /// Rises with each write under this token. A write below the last is taken for a late copy, and skipped.
    #[serde(default)]
    pub sequence: u32,
    pub checkpoint: Checkpoint,
}

impl StoreCheckpoint {
    pub fn new(run_id: RunId, token: Token, sequence: u32, checkpoint: Checkpoint) -> Self {
        Self { run_id, token, sequence, checkpoint }
    }
}

/// Stores the checkpoints of many shards. The caller need not be registered any more: a token counts until the shard
/// is granted anew. One that no longer counts is skipped.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct OfferCheckpoints {
    pub checkpoints: Vec<OfferedCheckpoint>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub ended: Vec<Ended>,
}

/// One over the limit is dropped, with an event.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct OfferedCheckpoint {
    pub shard: ShardId,
    pub token: Token,
    /// Rises with each write under this token. A write below the last is taken for a late copy, and skipped.
    #[serde(default)]
    pub sequence: u32,
    pub checkpoint: Checkpoint,
}

impl OfferedCheckpoint {
    pub fn new(shard: ShardId, token: Token, sequence: u32, checkpoint: Checkpoint) -> Self {
        Self { shard, token, sequence, checkpoint }
    }
}

/// A shard's last stored checkpoint.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct StoredCheckpoint {
    pub checkpoint: Checkpoint,
}

/// Publishes the global state, of 16 KiB at most.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct PublishState {
    pub run_id: RunId,
    pub term: Token,
    /// Rises with each write in this term. A write below the last is taken for a late copy, and skipped.
    #[serde(default)]
    pub sequence: u32,
    pub value: Document,
}

impl PublishState {
    pub fn new(run_id: RunId, term: Token, sequence: u32, value: Document) -> Self {
        Self { run_id, term, sequence, value }
    }
}
