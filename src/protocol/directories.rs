//! State directories: what a worker has of its own, and where the operator has copies go. No copy passes the operator.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{Revision, is_default};

/// Names one order to copy one directory.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema)]
pub struct CopyId {
    pub directory: u64,
    pub since: Revision,
}

/// Where an agent takes copies, and how it is known.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Peer {
    pub port: u16,
    pub key: PeerKey,
}

/// The hash of a public key, as 32 hexadecimal digits.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(try_from = "String", into = "String")]
#[schema(value_type = String)]
pub struct PeerKey(pub u128);

/// For a client with the capability `StateDirectory`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct DirectoryReport {
    /// Present once it has anything to send, or has been told to receive.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub peer: Option<Peer>,
    /// Its ranks do not run, and their directory is not empty.
    #[serde(skip_serializing_if = "is_default")]
    pub has_files: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub has_version: bool,
    /// Of the orders in its assignment: how the last attempt at each has ended.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub outcomes: Vec<CopyOutcome>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct CopyOutcome {
    pub copy: CopyId,
    /// The order's `last`, when it was carried out.
    #[serde(default, skip_serializing_if = "is_default")]
    pub last: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub refusal: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct DirectoryOrders {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub send: Option<SendOrder>,
    /// A copy that is not listed is to be deleted.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub receive: Vec<ReceiveOrder>,
    /// There is nobody to keep its versions.
    #[serde(skip_serializing_if = "is_default")]
    pub alone: bool,
    /// Its directory has been inherited or given up, so a leaving worker need not wait.
    #[serde(skip_serializing_if = "is_default")]
    pub settled: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct SendOrder {
    pub copy: CopyId,
    pub address: String,
    pub peer: Peer,
    /// Send the directory as it is, once. Otherwise, send each version.
    #[serde(default, skip_serializing_if = "is_default")]
    pub last: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct ReceiveOrder {
    pub copy: CopyId,
    /// Only the holder of this key may send it.
    pub key: PeerKey,
    /// No more will come: add the copy to the worker's own directory.
    #[serde(default, skip_serializing_if = "is_default")]
    pub last: bool,
}

/// The local API's answer to a commit.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Committed {
    /// Counts a pod's versions, or those under one grant of a shard, from 1. Absent if the directory was empty.
    pub version: Option<u64>,
    /// A second pod is known to have it.
    pub copied: bool,
}

impl TryFrom<String> for PeerKey {
    type Error = std::num::ParseIntError;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        u128::from_str_radix(&text, 16).map(Self)
    }
}

impl From<PeerKey> for String {
    fn from(key: PeerKey) -> Self {
        format!("{:032x}", key.0)
    }
}
