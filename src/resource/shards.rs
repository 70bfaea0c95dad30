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

/// Divides the work into shards, each with one holder at a time. PerShard needs it, PerWorker may have it, and PerRank
/// may not.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct ShardsSpec {
    /// How many shards there are. A change needs resharding. Give this or names. The choice between the two is
    /// immutable.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1, max = limits::SHARDS))]
    pub count: Option<u32>,
    /// Makes one shard for each of these DNS labels, none of which may be digits alone. Adding or removing a name
    /// disturbs no other shard, and the operator keeps a removed shard's checkpoint for its return. A routing key is
    /// then a shard's name.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = limits::NAMED_SHARDS), inner(length(max = 63), regex(pattern = NAME)))]
    #[schemars(extend("x-kubernetes-list-type" = "set"))]
    pub names: Option<Vec<String>>,
    /// Under PerShard with names, the environment variables of single shards, by the shard's name. A change restarts
    /// that shard alone.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(extend("maxProperties" = limits::NAMED_SHARDS))]
    pub env: BTreeMap<String, Variables>,
    /// The names or numbers of shards that are not to run. They keep their checkpoints and their state.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = limits::SHARDS))]
    pub paused: Vec<IntOrString>,
    /// With OnSuccess, a shard whose process exits with 0 is done for good, and the cluster ends once every shard has
    /// succeeded or failed. With Never, such a process is started again. Immutable. Defaults to Never.
    #[serde(default, skip_serializing_if = "is_default")]
    pub completion: Completion,
    /// With completion OnSuccess, the operator gives a shard up after this many failed attempts. An eviction does not
    /// count as one. Defaults to 3.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1, max = 1_000))]
    pub max_attempts: Option<u32>,
    /// With 1, a second worker keeps each version of a shard's state directory, has the shard prepared, and gets it if
    /// the holder fails. Defaults to 0.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(range(max = 1))]
    pub standbys: u32,
    /// What happens to the shards when count changes. Without it, a new count is refused. With Keep, existing shards
    /// run on, new ones start empty, and removed ones stop and keep their checkpoints. With Split, the new count is a
    /// multiple of the old, all shards stop, and shard n starts from the checkpoint of n modulo the old count. With
    /// Reset, all shards stop and start empty. Reset applies only in the edit that sets it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub resharding: Option<Resharding>,
    /// The most shards that one worker holds. Shards that do not fit stay unowned. Defaults to no limit, or 1 with
    /// completion OnSuccess.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1, max = limits::SHARDS))]
    pub max_per_worker: Option<u32>,
    /// How a key becomes a number, which modulo count is its shard. Hash takes the first 8 bytes of the key's SHA-256,
    /// big-endian. Modulo takes the key as an integer. Snowflake shifts that integer right by 22 bits. Immutable.
    #[serde(default)]
    pub key: KeyMapping,
    /// The agent has a changed EC_CHECKPOINT_FILE stored within this time, which bounds the saves that a crash loses
    /// while the operator can be reached.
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

/// When the operator moves shards between workers, and how fast.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct BalanceSpec {
    /// Count keeps the number of shards on each worker even. Load moves shards off a worker that is above either
    /// threshold.
    pub by: BalanceBy,
    /// The CPU threshold for Load, as a percentage of the work container's CPU limit, or else its request, or else one
    /// core.
    #[schemars(range(min = 1, max = 10_000))]
    pub cpu_threshold_percent: u32,
    /// The latency threshold for Load. It applies to the slowest of a worker's shards, as the application reports it.
    #[schemars(range(min = 1, max = i32::MAX))]
    pub latency_threshold_milliseconds: u32,
    /// How many running shards move at once. Shards that do not run, and those of a failed or terminating pod, do not
    /// wait for a turn.
    #[schemars(range(min = 1, max = limits::SHARDS))]
    pub max_concurrent_moves: u32,
    /// The time between rounds of balancing by load. A worker that missed a move's deadline is also passed over for
    /// this long, and for 5 seconds at least.
    #[schemars(range(max = DAY))]
    pub cooldown_seconds: u32,
    /// How long the target of a move may take to prepare, and then again to have the shard running.
    #[schemars(range(min = 1, max = DAY))]
    pub move_timeout_seconds: u32,
}

/// Keeps shards within an outside limit on starts, such as Discord's on identifying. A process asks for a permit when
/// it needs one.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct StartPermitsSpec {
    /// The least time between two permits of one bucket.
    #[serde(default = "five")]
    #[schemars(range(min = 1, max = 3_600))]
    pub interval_seconds: u32,
    /// How many buckets give permits independently. A shard's bucket is its number modulo this.
    #[serde(default = "one")]
    #[schemars(range(min = 1, max = limits::SHARDS))]
    pub buckets: u32,
    /// The most permits in any 24 hours. Defaults to no limit.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1, max = i32::MAX))]
    pub daily_limit: Option<u32>,
    /// When only this many of dailyLimit are left, balancing and rollouts pause, to keep the rest for failures.
    #[serde(default)]
    #[schemars(range(max = i32::MAX))]
    pub reserve: u32,
}

/// Makes every agent forward HTTP requests to the process of the shard that they are for, behind a Service with the
/// cluster's name.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct RoutingSpec {
    /// The port of the agents and of the Service. A change replaces template pods.
    #[schemars(range(min = 1))]
    pub port: u16,
    /// The name of a header whose value is the key. A request that has it goes to that key's shard, with its path
    /// unchanged.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 64), regex(pattern = "^[A-Za-z0-9][-A-Za-z0-9_]*$"))]
    pub key_header: Option<String>,
    /// What the process speaks: HTTP, which is version 1.1, or H2C, which gRPC needs. Defaults to HTTP.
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
