//! What a user asks for. The rules that span fields are in `definition`.
//!
//! The comments are what `kubectl explain` and docs/reference/resource.md show. Where a default is not in the schema,
//! the comment ends with "Defaults to ...", which that page puts in its column of defaults.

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
    /// The fewest workers with which the group starts. Below it, PerRank stops its ranks and waits, and the other modes
    /// go on with the workers that remain. Defaults to 1, or the wanted size under PerRank without allowedSizes.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1, max = limits::WORKERS))]
    pub min_workers: Option<u32>,
    /// The most workers that are active at once.
    #[schemars(range(min = 1, max = limits::WORKERS))]
    pub max_workers: u32,
    /// The pod template from which the operator makes each worker's pod, adding the agent to it. Of its metadata only
    /// labels and annotations are used, and restartPolicy is always Never. Give this or selector.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub template: Option<PodTemplateSpec>,
    /// With a template, gives each pod its worker's name as hostname, and makes WORKER.SERVICE resolve before the pod
    /// is ready. The operator makes the headless Service unless one of this name exists.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 63), regex(pattern = r"^[a-z]([-a-z0-9]*[a-z0-9])?$"))]
    pub service_name: Option<String>,
    /// With a template and no spares, the volume claims that each worker gets. They are named CLAIM-WORKER, as in a
    /// StatefulSet, and are never deleted. Such a worker has one pod at a time, and its shards wait for it during a
    /// planned replacement.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 16))]
    pub volume_claim_templates: Vec<PersistentVolumeClaim>,
    /// Selects pods that something else makes, such as a Deployment. Give this or template. The selector is immutable,
    /// and so is the choice between the two.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub selector: Option<LabelSelector>,
    /// With a template, how many workers to run. The operator clamps it to minWorkers and maxWorkers, except that 0
    /// suspends the cluster. This is the field that kubectl scale sets, and an autoscaler needs it to be present.
    /// Defaults to maxWorkers.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(max = i32::MAX))]
    pub replicas: Option<u32>,
    /// With a template, how many extra pods register and wait, so that one can take a lost worker's place at once.
    /// Defaults to 0.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(max = limits::WORKERS))]
    pub spares: Option<u32>,
    /// The sizes at which the group may run. It takes the largest that fits, and the other workers wait as spares. A
    /// size below minWorkers or above maxWorkers is never used. Defaults to any size.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 256), inner(range(min = 1, max = limits::WORKERS)))]
    pub allowed_sizes: Option<Vec<u32>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rollout: Option<RolloutSpec>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub disruption: Option<DisruptionSpec>,
    /// The cluster fails when it has been active this long, whatever tolerance.onExceeded says. The time starts again
    /// after a suspension, a return to the queue or a restart. Defaults to no deadline.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1, max = i32::MAX))]
    pub active_deadline_seconds: Option<u32>,
    /// The operator deletes this resource, with its pods and its ledger, this long after it has succeeded or failed.
    /// Defaults to never.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(max = i32::MAX))]
    pub ttl_seconds_after_finished: Option<u32>,
    /// Stops all work and deletes template pods. Checkpoints and the global state are kept, and state directories are
    /// lost.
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

/// How the operator replaces template pods when the template changes.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
#[non_exhaustive]
pub struct RolloutSpec {
    /// How many new pods start before an old one stops, even above maxWorkers. With 0, old pods stop first, before
    /// anything shows that a new one can run. Defaults to 1, or 0 with volumeClaimTemplates.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(max = limits::WORKERS))]
    pub max_surge: Option<u32>,
    /// How long each new pod must run before an old one stops for it.
    #[schemars(range(max = DAY))]
    pub min_ready_seconds: u32,
}

/// The PodDisruptionBudget that the operator keeps for a cluster with shards and a template, unless another budget
/// selects its pods. The defaults apply also when this is absent.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
#[non_exhaustive]
pub struct DisruptionSpec {
    /// How many pods, spares included, may be missing or unready after an eviction. A cluster with no more pods than
    /// this gets no budget.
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
    /// The container that does the work. With a template it must have a command. Defaults to the first container.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 63))]
    pub container: Option<String>,
    /// Under PerRank, how many processes each pod runs. Defaults to 1.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1, max = 1024))]
    pub per_worker: Option<u32>,
    /// Under PerRank, says that the command starts the pod's ranks itself, as torchrun does. It then runs once in each
    /// pod, and RANK and WORLD_SIZE count pods. Defaults to false.
    #[serde(skip_serializing_if = "is_default")]
    pub launcher: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub check: Option<CheckSpec>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub state: Option<StateSpec>,
    /// When a process counts as running: as soon as it has Started, when its Port accepts connections, or when it has
    /// Reported to its agent that it is ready. PerRank takes only Started. Defaults to Started.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ready: Option<Readiness>,
    /// Where a pod runs several ranks or shards, Labelled marks each line of output with its rank or shard, and Raw
    /// leaves the output as it is. Defaults to Labelled.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub output: Option<Output>,
    /// How long a process has from SIGTERM to SIGKILL on a planned change, an eviction or the end of the cluster.
    #[schemars(range(max = DAY))]
    pub stop_grace_seconds: u32,
    /// How long a process has from SIGTERM to SIGKILL when it is stopped because of a failure.
    #[schemars(range(max = DAY))]
    pub failure_grace_seconds: u32,
    /// Whether a worker that cannot renew its lease stops its work (Stop) or goes on (Continue). With Continue, a shard
    /// or the coordinator's role can have two holders. Defaults to Stop, or Continue under PerRank.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub on_lease_loss: Option<OnLeaseLoss>,
    /// Under PerRank, the Python modules, such as torch, that a fork server imports ahead of time so that ranks start
    /// warm.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schemars(
        length(max = 32),
        inner(length(max = 128), regex(pattern = r"^[A-Za-z_][A-Za-z0-9_]*(\.[A-Za-z_][A-Za-z0-9_]*)*$"))
    )]
    pub preload: Vec<String>,
    /// A process that has reported a step fails if it reports no higher step for this long. Defaults to no timeout.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1, max = i32::MAX))]
    pub progress_timeout_seconds: Option<u32>,
}

/// A health check of the node, for template pods. The agent runs it in the work container before the pod joins, and
/// again after a failure that began in that pod. If it fails, the operator replaces the pod on another node.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct CheckSpec {
    /// The program and its arguments. It must exit with 0 if the node is healthy.
    #[schemars(length(min = 1, max = 32), inner(length(max = 2_048)))]
    pub command: Vec<String>,
    /// The check fails if it takes longer than this.
    #[serde(default = "CheckSpec::usual_timeout")]
    #[schemars(range(min = 1, max = DAY))]
    pub timeout_seconds: u32,
}

/// The volume that holds a template pod's state directories, their versions, and the copies that it keeps for other
/// pods. It needs shards or PerRank.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
#[non_exhaustive]
pub struct StateSpec {
    /// The size of the volume, such as 10Gi. The agent refuses a version or a copy that would not fit. Defaults to no
    /// limit.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 16), regex(pattern = r"^[1-9][0-9]{0,5}(\.[0-9]{1,3})?(Ki|Mi|Gi|Ti|k|M|G|T)$"))]
    pub max_size: Option<String>,
    /// Whether the volume is on the node's Disk or in Memory, where it counts against the container's memory limit.
    pub medium: Medium,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub enum Medium {
    #[default]
    Disk,
    Memory,
}

/// How long changes of size wait, so that running work is interrupted once for many of them.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct StabilitySpec {
    /// The operator applies joins and resizes together, once none has come for this long.
    #[schemars(range(max = DAY))]
    pub window_seconds: u32,
    /// The longest that a join or a resize waits for the window.
    #[schemars(range(max = DAY))]
    pub max_wait_seconds: u32,
    /// How long the operator holds a lost worker's rank, shards and role for a replacement.
    #[schemars(range(max = DAY))]
    pub replacement_wait_seconds: u32,
}

/// How much failure the cluster tolerates. Evictions, preemptions, deletions and the operator's own outages do not
/// count.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct ToleranceSpec {
    /// A worker fails when it has been silent this long. This is also the length of its lease.
    #[schemars(range(min = 2, max = 300))]
    pub heartbeat_timeout_seconds: u32,
    /// Tolerance is exceeded when this many incidents have been counted since resetAfterSeconds last reset the count.
    #[schemars(range(min = 1, max = i32::MAX))]
    pub max_consecutive_failures: u32,
    /// Tolerance is exceeded when this many incidents have been counted since the cluster was created or restarted.
    /// Defaults to no limit.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1, max = i32::MAX))]
    pub max_failures: Option<u32>,
    /// Tolerance is exceeded when more than this percentage of maxWorkers, rounded up, have failed since the count was
    /// reset. Each worker counts once.
    #[schemars(range(max = 100))]
    pub failure_percentage: u32,
    /// The operator resets the count of consecutive failures after this long at minWorkers or more with no new
    /// incident. Ranks that report steps must first pass their best step.
    #[schemars(range(min = 1, max = i32::MAX))]
    pub reset_after_seconds: u32,
    /// Tolerance is exceeded when a cluster that has reached minWorkers stays below it this long. Defaults to no
    /// timeout.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(max = i32::MAX))]
    pub below_min_timeout_seconds: Option<u32>,
    /// The operator replaces a template pod that has not registered this long after it was scheduled, which includes
    /// its image pull, its init containers and its check. It also moves a shard that does not run this long after its
    /// grant.
    #[schemars(range(min = 1, max = i32::MAX))]
    pub start_timeout_seconds: u32,
    /// Under PerRank, it is a failure if some ranks still run this long after another worker's ranks have finished.
    /// Defaults to no timeout.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1, max = i32::MAX))]
    pub finish_timeout_seconds: Option<u32>,
    /// Tolerance is exceeded at once when a process fails with one of these exit codes.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 255), inner(range(min = 1, max = 255)))]
    pub fatal_exit_codes: Vec<i32>,
    /// What happens when tolerance is exceeded. Degrade sets the Degraded condition and goes on with back-off, and Fail
    /// ends the cluster. Defaults to Degrade, or Fail under PerRank.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub on_exceeded: Option<OnExceeded>,
}

/// How the coordinator's role passes from one worker to the next.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct SuccessionSpec {
    /// Original hands the role back to the first coordinator when its worker is admitted again. Never leaves it with
    /// the successor. Defaults to Original, or Never under PerRank.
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
