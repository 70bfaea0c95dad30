//! What the operator reports: a small view of the ledger.

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Obstacle, conditions};
use crate::{
    engine::{Note, Receipt, Successor, Summary},
    protocol::{
        AvoidedNode, Coordinator, Epoch, Failures, JobProgress, PermitCounts, Phase, Rescale, ShardCounts, is_default,
    },
};

/// The state of the cluster, as the operator last stored it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ClusterStatus {
    /// The generation of the spec that this status describes, or 0 until the operator has read one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub observed_generation: Option<i64>,
    #[serde(default)]
    pub phase: Phase,
    /// Ready, Reconciling, Stalled, Degraded, Suspended, Complete and Failed. Ready is absent while the cluster is
    /// suspended, and once it is complete.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 16), extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["type"]))]
    pub conditions: Vec<Condition>,
    #[serde(default)]
    pub epoch: Epoch,
    /// How many workers are members of this epoch.
    #[serde(default)]
    pub world_size: u32,
    /// How many pods exist that are neither terminating nor ended, less the spares that the spec asks for.
    #[serde(default)]
    pub replicas: u32,
    /// The label selector of the cluster's pods, for autoscalers.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub selector: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub coordinator: Option<Coordinator>,
    /// The first 64 workers in the order in which they would become the coordinator.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 64))]
    pub succession: Vec<Successor>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub shards: Option<ShardCounts>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub permits: Option<PermitCounts>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub progress: Option<JobProgress>,
    #[serde(default)]
    pub failures: Failures,
    /// The nodes on which no new pod is started, since work failed there and not elsewhere.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 64))]
    pub avoided_nodes: Vec<AvoidedNode>,
    /// The last 16 epochs, oldest first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 16))]
    pub rescales: Vec<Rescale>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub acknowledged: Option<Acknowledged>,
    /// The UID of the cluster's first ledger, by which the operator tells a replaced ledger from a first one.
    #[serde(rename = "firstLedgerUID", default, skip_serializing_if = "Option::is_none")]
    pub first_ledger_uid: Option<String>,
}

/// The last requests by annotation that the operator has taken up.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Acknowledged {
    /// The last value of the annotation elasticcluster.dev/restart that the operator has acted on.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub restart: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub directive: Option<Receipt>,
}

impl ClusterStatus {
    /// This status, brought up to date. `trouble` is a failure to make pods.
    #[doc(hidden)]
    pub fn reporting(&self, summary: Summary, trouble: Option<Note>, generation: Option<i64>, now: Timestamp) -> Self {
        let findings = conditions::of_summary(&summary, trouble);
        Self {
            observed_generation: generation,
            phase: summary.phase,
            conditions: conditions::stamp(findings, &self.conditions, generation, now),
            epoch: summary.epoch,
            world_size: summary.world_size,
            replicas: summary.pods,
            coordinator: summary.coordinator,
            succession: summary.succession,
            shards: summary.shards,
            permits: summary.permits,
            progress: summary.progress,
            failures: summary.failures,
            avoided_nodes: summary.avoided,
            rescales: summary.rescales,
            acknowledged: Some(Acknowledged { restart: summary.restart, directive: summary.receipt })
                .filter(|it| !is_default(it)),
            ..self.clone()
        }
    }

    /// This status, saying that the operator cannot work on the cluster. The figures are the last that were known.
    #[doc(hidden)]
    pub fn obstructed(&self, obstacle: &Obstacle, generation: Option<i64>, now: Timestamp) -> Self {
        let conditions = conditions::stamp(conditions::of_obstacle(obstacle), &self.conditions, generation, now);
        Self { observed_generation: generation, phase: Phase::Waiting, conditions, ..self.clone() }
    }

    /// Whether the condition of this type is true.
    pub(crate) fn holds(&self, kind: &str) -> bool {
        self.conditions.iter().any(|condition| condition.type_ == kind && condition.status == "True")
    }

    /// Since when `Complete` or `Failed` holds.
    pub fn finished_at(&self) -> Option<Timestamp> {
        let end = self.conditions.iter().find(|it| ["Complete", "Failed"].contains(&&*it.type_) && it.status == "True");
        end.map(|condition| condition.last_transition_time.0)
    }

    /// `Stalled` and `Degraded`, where they hold.
    pub fn troubles(&self) -> impl Iterator<Item = &Condition> {
        self.conditions.iter().filter(|it| ["Stalled", "Degraded"].contains(&it.type_.as_str()) && it.status == "True")
    }

    /// `Ready`, or the condition that says why there is none.
    pub(crate) fn readiness(&self) -> Option<&Condition> {
        let is_at_rest = |it: &Condition| ["Suspended", "Complete"].contains(&&*it.type_) && it.status == "True";
        self.conditions.iter().find(|it| it.type_ == "Ready" || is_at_rest(it))
    }

    /// The phase, and what the cluster is doing or waiting for.
    pub fn headline(&self) -> String {
        let find = |kind: &str| self.conditions.iter().find(|condition| condition.type_ == kind);
        let holds = |kind: &str| find(kind).filter(|condition| condition.status == "True");
        let telling = holds("Ready").and(holds("Stalled")).or(holds("Reconciling")).or(self.readiness());
        format!("{:?}: {}", self.phase, telling.map_or("starting", |condition| &condition.message))
    }
}
