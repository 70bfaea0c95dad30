//! Shards' state directories: which versions a worker has, and which it is to keep and send.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{Checkpoint, Peer, PeerKey, Preparation, Revision, ShardId, Token, is_default};

/// Names one version of a shard's directory. Of two versions of a shard, the later is the greater.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, ToSchema)]
pub struct VersionId {
    /// That of the grant under which it was made.
    pub token: Token,
    /// From 1. A draft has 0: it is taken while the shard runs, to be copied ahead, and nothing starts from it.
    pub number: u64,
    /// The shard that made it, which after a split is not the only one that has it.
    pub shard: ShardId,
}

impl VersionId {
    pub fn is_draft(self) -> bool {
        self.number == 0
    }
}

/// For a client with the capability `ShardDirectories`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct ShardDirectoryReport {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub peer: Option<Peer>,
    /// It keeps each until an answer shows that the ledger has no use for it.
    #[serde(skip_serializing_if = "is_default")]
    pub versions: BTreeSet<VersionId>,
    /// The shards that it holds and has no orders for, and whose directories are not empty.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub used: Vec<ShardId>,
    /// The shards that it is to start or to take over, and whose directories it is still writing.
    #[serde(skip_serializing_if = "is_default")]
    pub unpacking: BTreeSet<ShardId>,
    /// The moves whose targets have been sent a draft.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub copied_ahead: Vec<Preparation>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub refusals: Vec<ShardRefusal>,
}

/// Why a version was not made, unpacked or copied.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct ShardRefusal {
    pub shard: ShardId,
    /// Present if it was to be copied.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub to: Option<RecipientId>,
    pub reason: String,
    /// It was to be the last under its grant, so what came after the one before is lost.
    #[serde(default, skip_serializing_if = "is_default")]
    pub last: bool,
}

/// One worker's part in keeping one shard's directory. Without one, it keeps only what it makes under a grant.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct ShardOrders {
    pub shard: ShardId,
    /// The versions that are made under this grant will count.
    pub token: Token,
    /// The newest that counts. The shard starts from it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub newest: Option<VersionId>,
    /// The one that the ledger has this worker down for.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub keep: Option<VersionId>,
    /// Only the holder of this key may send it a version.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub sender: Option<PeerKey>,
    /// Each is to be sent the latest version.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub recipients: Vec<Recipient>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub replaced: Option<ReplacedCheckpoint>,
}

/// A checkpoint that a person has set, or with none, reset.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct ReplacedCheckpoint {
    /// A version that was made under a lower token starts with this checkpoint, and not with its own.
    pub before: Token,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub checkpoint: Option<Checkpoint>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Recipient {
    pub id: RecipientId,
    pub address: String,
    /// Absent until it has seen its own orders.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub peer: Option<Peer>,
    /// The version that the ledger has it down for.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub has: Option<VersionId>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub standby: bool,
    /// A move waits until it has been sent a draft too.
    #[serde(default, skip_serializing_if = "is_default")]
    pub ahead: bool,
}

/// A member, and the revision that gave it its part.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct RecipientId {
    pub member: u64,
    pub since: Revision,
}
