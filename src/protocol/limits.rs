//! The bounds on what a cluster stores. Together they keep a ledger within etcd's limit on an object.

use std::collections::BTreeMap;

use super::{Code, Problem};

pub const WORKERS: u32 = 5_000;
pub const SHARDS: u32 = 16_384;
/// Also the most shards that can have standbys, and the most of which a history is kept.
pub const NAMED_SHARDS: u32 = 4_096;
/// Beside more workers than this, there may be no room for the shards' histories.
pub const WORKERS_WITH_HISTORY: usize = 2_000;
/// The largest checkpoint, among few shards.
pub const CHECKPOINT_BYTES: usize = 4 * 1024;
pub const GLOBAL_STATE_BYTES: usize = 16 * 1024;
pub const RUN_ID_BYTES: usize = 36;
/// How many process failures one heartbeat reports.
pub const REPORTED_FAILURES: usize = 16;
/// Of one worker.
pub const REPORTED_RANKS: usize = 64;
/// For the attributes of all registrations together, of which there can be more than `maxWorkers`.
pub const ALL_ATTRIBUTE_BYTES: usize = 128 * 1024;
/// For the checkpoints of all shards together, and again for those of removed shards.
pub const ALL_CHECKPOINT_BYTES: usize = 256 * 1024;
/// For the checkpoints that people have set, while they stand in for those of earlier versions of state.
pub const REPLACED_BYTES: usize = 64 * 1024;
/// How many nodes one cluster avoids.
pub const AVOIDED_NODES: usize = 64;
/// How many rescales are remembered.
pub const RESCALES: usize = 16;
/// How many names a list in status or in an event shows.
pub const LISTED_NAMES: usize = 64;

const METRICS: usize = 32;
const METRIC_NAME_BYTES: usize = 64;
const MESSAGE_CHARS: usize = 512;

/// The largest checkpoint of one shard among `count`.
pub fn checkpoint_bytes(count: u32) -> usize {
    share(ALL_CHECKPOINT_BYTES, count).min(CHECKPOINT_BYTES)
}

/// How much is kept of the message of a shard's last failure, among `count` shards. A few bytes would say nothing.
pub fn failure_message_bytes(count: u32) -> usize {
    Some(share(32 * 1024, count).min(MESSAGE_CHARS)).filter(|bytes| *bytes >= 32).unwrap_or(0)
}

/// The largest total size of one worker's attribute names and values.
pub fn attribute_bytes(max_workers: u32) -> usize {
    share(64 * 1024, max_workers).min(1024)
}

pub fn check_metrics(metrics: &BTreeMap<String, f64>) -> Result<(), Problem> {
    if metrics.len() > METRICS || metrics.keys().any(|name| name.len() > METRIC_NAME_BYTES) {
        return Err(Code::TooLarge.because(format!("{METRICS} metrics at most, named in {METRIC_NAME_BYTES} bytes")));
    }
    Ok(())
}

/// Refuses `what`, of so many bytes, if it is over `limit`.
pub fn check_size(what: &str, bytes: usize, limit: usize) -> Result<(), Problem> {
    if bytes > limit {
        return Err(Code::TooLarge.because(format!("{what}: {bytes} bytes is over the limit of {limit}")));
    }
    Ok(())
}

/// Cuts text from elsewhere down to a length that may be stored.
pub fn clip(message: &str) -> String {
    message.chars().take(MESSAGE_CHARS).collect()
}

fn share(total: usize, parts: u32) -> usize {
    total / parts.max(1) as usize
}
