//! A spec, checked and with every default filled in.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Duration,
};

use indexmap::IndexSet;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::ledger::{Env, Version};
use crate::protocol::{
    Failure, FailureReason, KeyMapping, Mode, ProcessSettings, Readiness, Resharding, Routing, ShardName, ShardRef,
    Sharding, limits,
};

#[derive(Clone, Debug, PartialEq)]
pub struct Settings {
    /// The cluster's name, from which template workers take theirs.
    pub name: String,
    /// Raised to the smallest of the allowed sizes.
    pub min_workers: u32,
    pub max_workers: u32,
    /// How many workers are asked for: within the two bounds, or 0 while suspended.
    pub wanted: u32,
    /// No range of sizes was asked for, so the group runs at the wanted size or at the one that it has.
    pub exact_size: bool,
    /// Those within the two bounds. Empty allows every size.
    pub allowed_sizes: BTreeSet<u32>,
    pub spares: u32,
    pub max_surge: u32,
    /// How long a new pod must run before it is trusted.
    pub min_ready: Duration,
    /// Each worker has volumes of its own, and so one pod at a time.
    pub has_volumes: bool,
    /// No workers are wanted because a queue has not admitted them.
    pub queued: bool,
    pub active_deadline: Option<Duration>,
    pub source: Source,
    pub process: ProcessSettings,
    pub preload: Arc<[String]>,
    pub stability: Stability,
    pub tolerance: Tolerance,
    pub resumption: Resumption,
    pub shards: Option<ShardSettings>,
    pub shard_list: Arc<ShardList>,
    pub balance: Balance,
    pub permits: Option<StartPermits>,
    pub routing_port: Option<u16>,
    pub routing: Routing,
    /// The id of the latest request for a restart.
    pub restart: Option<String>,
}

/// Where the pods come from.
#[derive(Clone, Debug, PartialEq)]
pub enum Source {
    /// The operator makes them. A pod with another `hash` is out of date.
    Template {
        hash: String,
    },
    Selector,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Stability {
    pub window: Duration,
    pub max_wait: Duration,
    pub replacement_wait: Duration,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Tolerance {
    /// Also the length of a lease.
    pub heartbeat_timeout: Duration,
    pub max_consecutive_failures: u32,
    pub max_failures: Option<u32>,
    pub failure_percentage: u32,
    pub reset_after: Duration,
    pub below_min_timeout: Option<Duration>,
    pub start_timeout: Duration,
    pub finish_timeout: Option<Duration>,
    pub fatal_exit_codes: Vec<i32>,
    pub on_exceeded: OnExceeded,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct ShardSettings {
    pub count: u32,
    pub resharding: Option<Resharding>,
    pub max_per_worker: Option<u32>,
    pub key: KeyMapping,
    pub checkpoint_interval_seconds: u32,
    /// Absent unless shards end.
    pub max_attempts: Option<u32>,
    pub has_standbys: bool,
}

/// What the spec says of single shards.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct ShardList {
    /// Absent where shards are counted.
    pub names: Option<IndexSet<ShardName>>,
    pub env: BTreeMap<ShardName, Env>,
    pub paused: BTreeSet<ShardRef>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Balance {
    pub by: BalanceBy,
    pub cpu_threshold_percent: f64,
    pub latency_threshold_milliseconds: f64,
    pub max_concurrent_moves: usize,
    pub cooldown: Duration,
    pub move_timeout: Duration,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct StartPermits {
    pub interval: Duration,
    pub buckets: u32,
    pub daily_limit: Option<u32>,
    pub reserve: u32,
}

/// What is kept even among workers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub enum BalanceBy {
    Count,
    Load,
}

/// What happens when failure tolerance is exceeded.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub enum OnExceeded {
    Degrade,
    Fail,
}

/// Whether the first coordinator takes its role back when it returns.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub enum Resumption {
    Original,
    Never,
}

impl Tolerance {
    pub fn is_fatal(&self, failure: &Failure) -> bool {
        match failure.reason {
            FailureReason::Misconfigured => true,
            FailureReason::CheckFailed => false,
            _ => failure.exit_code.is_some_and(|code| self.fatal_exit_codes.contains(&code)),
        }
    }
}

impl Settings {
    pub fn is_suspended(&self) -> bool {
        self.wanted == 0
    }

    pub(super) fn version(&self) -> Version {
        let template = if let Source::Template { hash } = &self.source { hash.clone() } else { String::new() };
        Version { template, restart: self.restart.clone() }
    }

    /// Under an exact size, keeps the `running` one as the minimum until all workers of a larger one are there.
    pub(super) fn allow_running_size(&mut self, running: u32) {
        if self.exact_size && !self.is_suspended() {
            self.min_workers = if running == 0 { self.wanted } else { running.min(self.wanted) };
            self.allowed_sizes = [self.min_workers, self.wanted].into();
        }
    }

    /// How many of the `available` workers should be active. Below the minimum it is all of them.
    pub fn size_for(&self, available: u32) -> u32 {
        let most = available.min(self.wanted);
        self.allowed_sizes.range(..=most).next_back().copied().unwrap_or(most)
    }

    /// The size when every worker is there.
    pub fn full_size(&self) -> u32 {
        self.size_for(self.wanted)
    }

    /// Whether a worker is fit for work only once it says so.
    pub fn awaits_ready_workers(&self) -> bool {
        self.process.mode == Mode::PerWorker && self.process.ready != Readiness::Started
    }

    pub fn sharding(&self) -> Option<Sharding> {
        let by_load = self.balance.by == BalanceBy::Load;
        self.shards.map(|ShardSettings { key, checkpoint_interval_seconds, .. }| Sharding {
            key,
            routing_port: self.routing_port,
            by_load,
            checkpoint_interval_seconds,
            named: self.shard_list.names.is_some(),
            completes: self.completes(),
        })
    }

    /// Whether shards end, and so take turns.
    pub fn completes(&self) -> bool {
        self.shards.is_some_and(|it| it.max_attempts.is_some())
    }

    pub fn has_standbys(&self) -> bool {
        self.shards.is_some_and(|it| it.has_standbys)
    }

    /// Whether so many workers have room for so many shards. Those that take turns need room for one.
    pub fn has_room(&self, workers: u32, shards: usize) -> bool {
        self.shard_cap() * workers as usize >= if self.completes() { shards.min(1) } else { shards }
    }

    /// The most shards that one worker may hold.
    pub fn shard_cap(&self) -> usize {
        self.shards.and_then(|shards| shards.max_per_worker).unwrap_or(limits::SHARDS) as usize
    }

    pub fn shard_count(&self) -> u32 {
        self.shards.map_or(0, |shards| shards.count)
    }
}
