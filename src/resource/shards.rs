//! What a user asks of shards.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::spec::{DAY, one};
use crate::{
    engine::BalanceBy,
    protocol::{KeyMapping, Protocol, Resharding, Sharding, Variable, is_default, limits},
};

/// A DNS label, but for one of digits alone.
const NAME: &str = "^([a-z]|[0-9]+([a-z]|-+[a-z0-9]))([-a-z0-9]*[a-z0-9])?$";

/// Divides the work into shards, each with one holder at a time. Required for PerShard; not allowed for PerRank.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct ShardsSpec {
    /// How many shards there are. A change needs resharding. Give this or names; the choice is immutable.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1, max = limits::SHARDS))]
    pub count: Option<u32>,
    /// One shard for each of these DNS labels, none of which may be digits alone. Adding or removing one disturbs no
    /// other, and a removed one's checkpoint is kept for its return. A key is then a name.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = limits::NAMED_SHARDS), inner(length(max = 63), regex(pattern = NAME)))]
    #[schemars(extend("x-kubernetes-list-type" = "set"))]
    pub names: Option<Vec<String>>,
    /// PerShard, with names: each name's own environment variables. A change restarts that shard alone.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(extend("maxProperties" = limits::NAMED_SHARDS))]
    pub env: BTreeMap<String, Variables>,
    /// The names or numbers of shards that are not to run. They keep their checkpoints and their state.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = limits::SHARDS))]
    pub paused: Vec<IntOrString>,
    /// With OnSuccess, a shard whose process exits with 0 is done for good, and the cluster ends once all have been
    /// tried. Absent means Never: such a process is started again. Immutable.
    #[serde(default, skip_serializing_if = "is_default")]
    pub completion: Completion,
    /// With OnSuccess: after so many failed attempts a shard is given up. An eviction is no attempt. Absent means 3.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1, max = 1_000))]
    pub max_attempts: Option<u32>,
    /// With 1, a second worker keeps each version of a shard's state directory, has the shard prepared, and gets it
    /// on a failure. Absent means 0.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(range(max = 1))]
    pub standbys: u32,
    /// What a new count means. Keep: a shard is its number, so the others run on, new ones start empty, and removed
    /// ones stop with their checkpoints kept. Split: the count is multiplied, all stop, and shard n starts from the
    /// checkpoint of n modulo the old count. Reset: all stop and start empty; it counts only in the edit that sets it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub resharding: Option<Resharding>,
    /// The most shards that one worker holds. Those that do not fit are reported as unowned. Absent means no
    /// limit, and with completion OnSuccess, 1.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1, max = limits::SHARDS))]
    pub max_per_worker: Option<u32>,
    /// How a key becomes a shard, modulo count: Hash takes the first 8 bytes of its SHA-256, big-endian; Modulo
    /// takes the key as an integer; Snowflake takes that integer shifted right by 22. Immutable.
    #[serde(default)]
    pub key: KeyMapping,
    /// The time within which a changed EC_CHECKPOINT_FILE is stored, and so the most work that a crash loses.
    #[serde(default = "Sharding::usual_checkpoint_interval")]
    #[schemars(range(min = 1, max = DAY))]
    pub checkpoint_interval_seconds: u32,
    #[serde(default)]
    pub balance: BalanceSpec,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub start_permits: Option<StartPermitsSpec>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub routing: Option<RoutingSpec>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Variables(#[schemars(length(max = 64))] pub Vec<Variable>);

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub enum Completion {
    #[default]
    Never,
    OnSuccess,
}

/// Why shards move, and how fast.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct BalanceSpec {
    /// Count keeps the number of shards even. Load relieves a worker that is above either threshold.
    pub by: BalanceBy,
    /// With Load: of the work container's CPU limit, else its request, else one core.
    #[schemars(range(min = 1, max = 10_000))]
    pub cpu_threshold_percent: u32,
    /// With Load: for the slowest of a worker's shards, as the application reports it.
    #[schemars(range(min = 1, max = i32::MAX))]
    pub latency_threshold_milliseconds: u32,
    /// How many running shards move at once. Those of a failed or terminating pod do not wait for a turn.
    #[schemars(range(min = 1, max = limits::SHARDS))]
    pub max_concurrent_moves: u32,
    /// The time between rounds of rebalancing, and for which a worker that missed a move's deadline is passed over.
    #[schemars(range(max = DAY))]
    pub cooldown_seconds: u32,
    /// How long the target of a move may take to prepare, and again to have the shard running.
    #[schemars(range(min = 1, max = DAY))]
    pub move_timeout_seconds: u32,
}

/// Rations an outside limit on starts, such as Discord's on identifying. A process takes a permit when it needs one.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct StartPermitsSpec {
    /// The least time between two permits of one bucket.
    #[serde(default = "five")]
    #[schemars(range(min = 1, max = 3_600))]
    pub interval_seconds: u32,
    /// A shard's bucket is its number modulo this.
    #[serde(default = "one")]
    #[schemars(range(min = 1, max = limits::SHARDS))]
    pub buckets: u32,
    /// The most permits in any 24 hours. Absent means no limit.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1, max = i32::MAX))]
    pub daily_limit: Option<u32>,
    /// With this many of dailyLimit left, balancing and rollouts pause, to keep the rest for failures.
    #[serde(default)]
    #[schemars(range(max = i32::MAX))]
    pub reserve: u32,
}

/// Has every agent forward HTTP requests to a shard's process, behind a Service of the cluster's name.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct RoutingSpec {
    /// The port of the agents and of the Service. A change replaces template pods.
    #[schemars(range(min = 1))]
    pub port: u16,
    /// A request that has this header goes to the shard of the key in it, with its path as it is.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 64), regex(pattern = "^[A-Za-z0-9][-A-Za-z0-9_]*$"))]
    pub key_header: Option<String>,
    /// What the process speaks: HTTP, which is version 1.1, or H2C, as gRPC needs. Absent means HTTP.
    #[serde(default, skip_serializing_if = "is_default")]
    pub protocol: Protocol,
}

fn five() -> u32 {
    5
}

impl Default for BalanceSpec {
    fn default() -> Self {
        Self {
            by: BalanceBy::Count,
            cpu_threshold_percent: 80,
            latency_threshold_milliseconds: 150,
            max_concurrent_moves: 8,
            cooldown_seconds: 60,
            move_timeout_seconds: 60,
        }
    }
}
