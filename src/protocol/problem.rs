//! Refusals, as RFC 9457 problem documents.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::LeaseExtension;

/// Why a request was refused. The request changed nothing, unless the code is `unavailable` or `outcome-unknown`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema, thiserror::Error)]
#[error("{detail} ({code})")]
#[non_exhaustive]
pub struct Problem {
    /// `urn:elasticcluster:problem:` followed by the code.
    #[serde(rename = "type")]
    pub kind: String,
    pub title: String,
    /// The HTTP status.
    pub status: u16,
    pub detail: String,
    /// A stable name for the problem. Later versions may add codes: decide by `action`.
    pub code: String,
    pub action: Action,
    /// For a heartbeat with `extendAfterMilliseconds`.
    #[serde(rename = "leaseExtension", default, skip_serializing_if = "Option::is_none")]
    pub lease_extension: Option<Box<LeaseExtension>>,
}

/// What a refused client should do next.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub enum Action {
    /// Stop all work, then register with a new run id.
    Register,
    /// This request will never succeed.
    Stop,
    /// Send the same request again, a little later or to another replica. Take an unknown value for this.
    #[serde(other)]
    Retry,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Code {
    Malformed,
    Unauthenticated,
    Forbidden,
    PodNotSelected,
    NotFound,
    UnknownCluster,
    MethodNotAllowed,
    TooSlow,
    Duplicate,
    StaleToken,
    NotRegistered,
    PodRetired,
    ClusterSucceeded,
    ClusterFailed,
    TooLarge,
    TooManyRequests,
    Unavailable,
    PermitsSpent,
    ShardUnavailable,
    OutcomeUnknown,
    StateRefused,
}

impl Code {
    pub fn because(self, detail: impl Into<String>) -> Problem {
        let (code, status, action, title) = self.describe();
        let kind = format!("urn:elasticcluster:problem:{code}");
        let (title, detail, code) = (title.into(), detail.into(), code.into());
        Problem { kind, title, status, detail, code, action, lease_extension: None }
    }

    fn describe(self) -> (&'static str, u16, Action, &'static str) {
        use Action::{Register, Retry, Stop};
        match self {
            Self::Malformed => ("malformed", 400, Stop, "The request is malformed"),
            Self::Unauthenticated => ("unauthenticated", 401, Retry, "The token is missing or not valid"),
            Self::Forbidden => ("forbidden", 403, Stop, "The caller may not do this"),
            Self::PodNotSelected => ("pod-not-selected", 403, Retry, "The pod is not known to belong to the cluster"),
            Self::NotFound => ("not-found", 404, Stop, "There is no such thing"),
            Self::UnknownCluster => ("unknown-cluster", 404, Retry, "There is no such cluster"),
            Self::MethodNotAllowed => ("method-not-allowed", 405, Stop, "The method is not allowed here"),
            Self::TooSlow => ("too-slow", 408, Retry, "The request took too long to arrive"),
            Self::Duplicate => ("duplicate", 409, Retry, "The pod is registered already"),
            Self::StaleToken => ("stale-token", 409, Stop, "The caller does not hold this grant"),
            Self::NotRegistered => ("not-registered", 410, Register, "The registration has ended"),
            Self::PodRetired => ("pod-retired", 410, Stop, "The pod may not join again"),
            Self::ClusterSucceeded => ("cluster-succeeded", 410, Stop, "The cluster has succeeded"),
            Self::ClusterFailed => ("cluster-failed", 410, Stop, "The cluster has failed"),
            Self::TooLarge => ("too-large", 413, Stop, "The request is over a limit"),
            Self::TooManyRequests => ("too-many-requests", 429, Retry, "The caller sends too many requests"),
            Self::Unavailable => ("unavailable", 503, Retry, "The operator cannot answer now"),
            Self::PermitsSpent => ("permits-spent", 429, Stop, "The day's start permits are spent"),
            Self::ShardUnavailable => ("shard-unavailable", 503, Retry, "The shard does not run now"),
            Self::StateRefused => ("state-refused", 422, Stop, "No version of the state directory was made"),
            Self::OutcomeUnknown => ("outcome-unknown", 502, Stop, "The request may have reached the process"),
        }
    }
}

impl Problem {
    pub fn is(&self, code: Code) -> bool {
        self.code == code.describe().0
    }
}
