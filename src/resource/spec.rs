//! What a user asks for. The rules that span fields are in `definition`.

#![expect(clippy::duplicated_attributes, reason = "printer columns may well have the same type")]

use k8s_openapi::{
    api::core::v1::{PersistentVolumeClaim, PodTemplateSpec},
    apimachinery::pkg::apis::meta::v1::LabelSelector,
};
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{ClusterStatus, ShardsSpec};
use crate::{
    engine::{OnExceeded, Resumption},
    protocol::{Mode, OnLeaseLoss, Output, Readiness, is_default, limits},
};

pub(super) const DAY: u32 = 86_400;

/// The size of a group of workers, what they run, and how much failure the group tolerates.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema, CustomResource)]
#[serde(rename_all = "camelCase")]
#[kube(group = "elasticcluster.dev", version = "v1", kind = "ElasticCluster", shortname = "ec", namespaced)]
#[kube(status = "ClusterStatus")]
#[kube(doc = "A group of pods that works as one, with ranks, shards and a line of succession, while pods come and go.")]
#[kube(scale(
    spec_replicas_path = ".spec.replicas",
    status_replicas_path = ".status.replicas",
    label_selector_path = ".status.selector"
))]
#[kube(printcolumn(name = "Phase", type_ = "string", json_path = ".status.phase"))]
#[kube(printcolumn(name = "Workers", type_ = "integer", json_path = ".status.worldSize"))]
#[kube(printcolumn(name = "Min", type_ = "integer", json_path = ".spec.minWorkers"))]
#[kube(printcolumn(name = "Max", type_ = "integer", json_path = ".spec.maxWorkers"))]
#[kube(printcolumn(name = "Epoch", type_ = "integer", json_path = ".status.epoch"))]
#[kube(printcolumn(name = "Shards", type_ = "integer", json_path = ".status.shards.active"))]
#[kube(printcolumn(name = "Coordinator", type_ = "string", json_path = ".status.coordinator.worker"))]
#[kube(printcolumn(name = "Failures", type_ = "integer", json_path = ".status.failures.consecutive"))]
#[kube(printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp"))]
#[kube(printcolumn(
    name = "Message",
    type_ = "string",
    json_path = ".status.conditions[?(@.type==\"Ready\")].message",
    priority = "1"
))]
#[non_exhaustive]
pub struct ClusterSpec {
    /// The fewest workers with which the group starts. Below it, PerRank waits with nothing running, and the other
    /// modes go on with the workers that remain. Absent means 1; but under PerRank without allowedSizes it means the
    /// wanted size, and in a scale-up the running size until the new one has registered.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1, max = limits::WORKERS))]
    pub min_workers: Option<u32>,
    /// The most workers that are active at once.
    #[schemars(range(min = 1, max = limits::WORKERS))]
    pub max_workers: u32,
    /// The pod that the operator makes for each worker, adding the agent to it. Of its metadata only labels and
    /// annotations are used, and restartPolicy is always Never. Give this or selector.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub template: Option<PodTemplateSpec>,
    /// With a template: makes each worker's name its pod's hostname, and has WORKER.SERVICE resolve before the pod is
    /// ready. The headless Service is made unless one of this name exists.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 63), regex(pattern = r"^[a-z]([-a-z0-9]*[a-z0-9])?$"))]
    pub service_name: Option<String>,
    /// With a template: the claims that each worker gets, named CLAIM-WORKER as in a StatefulSet, and never deleted. Such
    /// a worker has one pod at a time, and its shards wait for it through a planned replacement.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 16))]
    pub volume_claim_templates: Vec<PersistentVolumeClaim>,
    /// Selects pods that something else makes, such as a Deployment. Give this or template. Immutable.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub selector: Option<LabelSelector>,
    /// With a template: how many workers to run, clamped to minWorkers..maxWorkers. Absent means maxWorkers, and 0
    /// suspends. This is the field that kubectl scale sets; an autoscaler needs it to be present.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(max = i32::MAX))]
    pub replicas: Option<u32>,
    /// With a template: how many idle pods stand by, registered, to take a lost worker's place at once.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(max = limits::WORKERS))]
    pub spares: Option<u32>,
    /// The sizes at which the group may run. It takes the largest that fits, and the other workers wait as spares.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 256), inner(range(min = 1, max = limits::WORKERS)))]
    pub allowed_sizes: Option<Vec<u32>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rollout: Option<RolloutSpec>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub disruption: Option<DisruptionSpec>,
    /// The cluster fails when it has been active this long. A suspension or a restart begins the time anew.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1, max = i32::MAX))]
    pub active_deadline_seconds: Option<u32>,
    /// Deletes this resource, and with it the pods and the ledger, this long after it has succeeded or failed.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(max = i32::MAX))]
    pub ttl_seconds_after_finished: Option<u32>,
    /// Stops all work and removes template pods. Checkpoints and the global state are kept.
    #[serde(default)]
    pub suspend: bool,
    #[serde(default)]
    pub process: ProcessSpec,
    #[serde(default)]
    pub stability: StabilitySpec,
    #[serde(default)]
    pub tolerance: ToleranceSpec,
    #[serde(default)]
    pub succession: SuccessionSpec,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub shards: Option<ShardsSpec>,
}

/// With a template: how pods are replaced when it changes.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
#[non_exhaustive]
pub struct RolloutSpec {
    /// How many new pods start before an old one stops, even beyond maxWorkers. With 0, old pods stop first, before
    /// anything shows that a new one can run. Absent means 1, and with volumeClaimTemplates 0.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(max = limits::WORKERS))]
    pub max_surge: Option<u32>,
    /// How long each new pod must run before an old one stops for it.
    #[schemars(range(max = DAY))]
    pub min_ready_seconds: u32,
}

/// With shards and a template: the PodDisruptionBudget that the operator keeps, unless another selects the pods.
/// Absent means the defaults.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
#[non_exhaustive]
pub struct DisruptionSpec {
    /// How many pods, spares included, may be missing or unready after an eviction. With no more pods than this, there
    /// is no budget.
    #[schemars(range(min = 1, max = limits::WORKERS))]
    pub max_unavailable: u32,
    /// When the budget has allowed no eviction for this long, it stops waiting for the pods that are not ready.
    #[schemars(range(min = 1, max = DAY))]
    pub max_wait_seconds: u32,
}

/// What the agent runs in each pod, and how it stops it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct ProcessSpec {
    /// PerWorker runs one long-lived copy of the command. PerRank runs perWorker copies and restarts them at each
    /// epoch. PerShard runs one copy for each shard held. Immutable.
    pub mode: Mode,
    /// The container that does the work. Absent means the first. With a template it must have a command.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 63))]
    pub container: Option<String>,
    /// PerRank: how many processes each pod runs. Absent means 1.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1, max = 1024))]
    pub per_worker: Option<u32>,
    /// PerRank: the command starts the pod's ranks itself, as torchrun does. It runs once in each pod, and RANK and
    /// WORLD_SIZE count pods.
    #[serde(skip_serializing_if = "is_default")]
    pub launcher: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub check: Option<CheckSpec>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub state: Option<StateSpec>,
    /// When a process counts as running: once Started, once its Port accepts connections, or once it has Reported so
    /// to its agent. Absent means Started. Not for PerRank.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ready: Option<Readiness>,
    /// Where a pod runs several ranks or shards: whether each line that one prints is Labelled with its number, or
    /// left Raw. Absent means Labelled.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub output: Option<Output>,
    /// From SIGTERM to SIGKILL on a planned change or an announced eviction.
    #[schemars(range(max = DAY))]
    pub stop_grace_seconds: u32,
    /// From SIGTERM to SIGKILL after a failure.
    #[schemars(range(max = DAY))]
    pub failure_grace_seconds: u32,
    /// Whether a worker that cannot renew its lease stops its work (Stop) or goes on (Continue). With Continue a
    /// shard or the coordinator's role can have two holders. Absent means Continue for PerRank, and otherwise Stop.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub on_lease_loss: Option<OnLeaseLoss>,
    /// PerRank: Python modules, such as torch, that a fork server imports, so that the ranks start warm.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schemars(
        length(max = 32),
        inner(length(max = 128), regex(pattern = r"^[A-Za-z_][A-Za-z0-9_]*(\.[A-Za-z_][A-Za-z0-9_]*)*$"))
    )]
    pub preload: Vec<String>,
    /// A process that has reported a step has failed when it reports no higher one for this long.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1, max = i32::MAX))]
    pub progress_timeout_seconds: Option<u32>,
}

/// With a template: a test of the node, run in the work container before a pod joins and after a failure that it was
/// first in. If it fails, the pod is replaced on another node.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct CheckSpec {
    /// The program and its arguments, which exits with 0 if all is well.
    #[schemars(length(min = 1, max = 32), inner(length(max = 2_048)))]
    pub command: Vec<String>,
    /// It has failed if it takes longer.
    #[serde(default = "CheckSpec::usual_timeout")]
    #[schemars(range(min = 1, max = DAY))]
    pub timeout_seconds: u32,
}

/// For ranks or shards, with a template: the volume that has a pod's state directories, their versions, and the copies
/// that it keeps for other pods. Absent means the node's disk, with no limit.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
#[non_exhaustive]
pub struct StateSpec {
    /// The size of the volume, such as 10Gi. A version or a copy that would not fit is refused.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 16), regex(pattern = r"^[1-9][0-9]{0,5}(\.[0-9]{1,3})?(Ki|Mi|Gi|Ti|k|M|G|T)$"))]
    pub max_size: Option<String>,
    /// Disk or Memory. What is in Memory counts against the container's limit.
    pub medium: Medium,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub enum Medium {
    #[default]
    Disk,
    Memory,
}

/// How long changes wait, so that running work is interrupted once for many of them.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct StabilitySpec {
    /// Joins and resizes are applied together once none has come for this long.
    #[schemars(range(max = DAY))]
    pub window_seconds: u32,
    /// They are applied this long after the first at the latest.
    #[schemars(range(max = DAY))]
    pub max_wait_seconds: u32,
    /// How long a lost worker's rank, shards and role are held for a replacement.
    #[schemars(range(max = DAY))]
    pub replacement_wait_seconds: u32,
}

/// How much failure is tolerated. Evictions, preemptions, deletions and the operator's own outages do not count.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct ToleranceSpec {
    /// A worker fails when it has been silent this long. Also the length of its lease.
    #[schemars(range(min = 2, max = 300))]
    pub heartbeat_timeout_seconds: u32,
    /// Tolerance is exceeded when this many incidents have been charged since the count was reset.
    #[schemars(range(min = 1, max = i32::MAX))]
    pub max_consecutive_failures: u32,
    /// Tolerance is exceeded when this many incidents have been charged in all, or since the last restart.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1, max = i32::MAX))]
    pub max_failures: Option<u32>,
    /// Tolerance is exceeded when more than this percentage of maxWorkers, rounded up, have failed since the count
    /// was reset.
    #[schemars(range(max = 100))]
    pub failure_percentage: u32,
    /// The count is reset after this long of healthy running. Ranks that report steps must first pass their best.
    #[schemars(range(min = 1, max = i32::MAX))]
    pub reset_after_seconds: u32,
    /// Tolerance is exceeded when a cluster that has run stays below minWorkers this long. Absent waits for ever.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(max = i32::MAX))]
    pub below_min_timeout_seconds: Option<u32>,
    /// A template pod that has not registered this long after it was scheduled is replaced, and a shard that does not
    /// run this long after its grant is given to another worker.
    #[schemars(range(min = 1, max = i32::MAX))]
    pub start_timeout_seconds: u32,
    /// PerRank: it is a failure if some ranks still run this long after a worker's have finished. Absent waits for ever.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1, max = i32::MAX))]
    pub finish_timeout_seconds: Option<u32>,
    /// Exit codes that exceed tolerance at once.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 255), inner(range(min = 1, max = 255)))]
    pub fatal_exit_codes: Vec<i32>,
    /// Degrade sets the Degraded condition and goes on with back-off. Fail ends the cluster. Absent means Fail for
    /// PerRank, and otherwise Degrade.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub on_exceeded: Option<OnExceeded>,
}

/// Who coordinates.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct SuccessionSpec {
    /// Original hands the role back to the first coordinator when its worker is admitted again. Never leaves it
    /// with the successor. Absent means Never for PerRank, and otherwise Original.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub resumption: Option<Resumption>,
}

pub(super) fn one() -> u32 {
    1
}

impl CheckSpec {
    fn usual_timeout() -> u32 {
        120
    }
}

impl Default for RolloutSpec {
    fn default() -> Self {
        Self { max_surge: None, min_ready_seconds: 2 }
    }
}

impl Default for DisruptionSpec {
    fn default() -> Self {
        Self { max_unavailable: 1, max_wait_seconds: 300 }
    }
}

impl Default for ProcessSpec {
    fn default() -> Self {
        Self {
            mode: Mode::default(),
            container: None,
            per_worker: None,
            launcher: false,
            check: None,
            state: None,
            ready: None,
            output: None,
            stop_grace_seconds: 30,
            failure_grace_seconds: 1,
            on_lease_loss: None,
            preload: Vec::new(),
            progress_timeout_seconds: None,
        }
    }
}

impl Default for StabilitySpec {
    fn default() -> Self {
        Self { window_seconds: 10, max_wait_seconds: 60, replacement_wait_seconds: 0 }
    }
}

impl Default for ToleranceSpec {
    fn default() -> Self {
        Self {
            heartbeat_timeout_seconds: 10,
            max_consecutive_failures: 5,
            max_failures: None,
            failure_percentage: 100,
            reset_after_seconds: 60,
            below_min_timeout_seconds: None,
            start_timeout_seconds: 1_800,
            finish_timeout_seconds: None,
            fatal_exit_codes: Vec::new(),
            on_exceeded: None,
        }
    }
}
