//! Help with the sentences that people read.

use std::fmt::Display;

/// So many of the longest names fit in a message.
const NAMED: usize = 6;

/// The count, and the words that agree with it.
pub fn counted(count: impl Display, one: &str, many: &str) -> String {
    let count = count.to_string();
    format!("{count} {}", if count == "1" { one } else { many })
}

/// "shard a", "shards a, b", or with many, the first few and "and 7 more".
pub fn naming_shards(mut shards: impl Iterator<Item: Display>) -> String {
    let first: Vec<_> = shards.by_ref().take(NAMED).map(|shard| shard.to_string()).collect();
    let more = Some(shards.count()).filter(|more| *more > 0).map(|more| format!(" and {more} more"));
    format!("shard{} {}{}", if first.len() == 1 { "" } else { "s" }, first.join(", "), more.unwrap_or_default())
}
