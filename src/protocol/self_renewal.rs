//! How a worker keeps its lease while no operator replica can act, or the leader has yet to take its ledger over.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

/// The Lease `elastic-cluster`, by which one installation of the operator elects its leader.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct OperatorLease {
    pub namespace: String,
    pub uid: String,
}

/// Leave for a worker that reaches no replica to renew its own lease, while that Lease shows that nobody leads.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct SelfRenewal {
    pub operator_lease: OperatorLease,
    /// How long each renewal lasts, counted from when the Lease was asked for.
    pub lease_milliseconds: u64,
}

/// A new leader's word that it gives no grant away for one lease. It extends a lease as a [`SelfRenewal`] does.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct LeaseExtension {
    pub operator_lease: OperatorLease,
    /// The lease counts from so long after the heartbeat was sent. It is often negative.
    pub from_milliseconds: i32,
}

impl OperatorLease {
    pub const NAME: &str = "elastic-cluster";
    /// The annotation with its holder's address and port.
    pub(crate) const ADDRESS: &str = "elasticcluster.dev/address";
    /// A holder that has left it unchanged for so long can change nothing.
    pub const DURATION: Duration = Duration::from_secs(4);
}
