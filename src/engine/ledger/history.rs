//! What has befallen a shard, for people to read. No rule depends on it.

use std::sync::Arc;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_with::As;

use super::{Shard, ShardTable, form};
use crate::protocol::{Checkpoint, Failure, ShardId, is_default, limits};

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub(in crate::engine) struct History {
    /// That of its latest grant.
    #[serde(skip_serializing_if = "is_default")]
    pub pod: Option<String>,
    /// When it was last granted to another pod than before, and which that was.
    #[serde(skip_serializing_if = "is_default")]
    pub moved: Option<(Timestamp, String)>,
    /// Of its own process, and of the workers that held it.
    #[serde(skip_serializing_if = "is_default")]
    pub failures: u32,
    #[serde(skip_serializing_if = "is_default", with = "As::<Option<form::Failure>>")]
    pub last_failure: Option<Failure>,
}

impl ShardTable {
    pub fn save(&mut self, shard: ShardId, checkpoint: Option<Checkpoint>, time: Timestamp) {
        let shard = self.edit(shard);
        (shard.saved, shard.checkpoint) = (checkpoint.as_ref().map(|_| time), checkpoint);
    }

    pub fn note_grant(&mut self, shard: ShardId, pod: &str, time: Timestamp) {
        let history = self.history(shard);
        if let Some(earlier) = history.pod.replace(pod.into()).filter(|earlier| earlier != pod) {
            history.moved = Some((time, earlier));
        }
    }

    pub fn note_failure(&mut self, shard: ShardId, failure: &Failure) {
        if self.find(shard).is_some() {
            let history = self.history(shard);
            history.failures = history.failures.saturating_add(1);
            history.last_failure = Some(Failure { shard: None, shard_name: None, ..failure.clone() });
        }
    }

    /// Drops as much as the ledger has no room for, in a cluster with so many `members`.
    pub fn trim_history(&mut self, members: usize) {
        if self.len() > limits::NAMED_SHARDS as usize || members > limits::WORKERS_WITH_HISTORY {
            for number in self.select(|_, it| it.history.is_some() || it.saved.is_some()) {
                let shard = self.edit(number);
                (shard.history, shard.saved) = (None, None);
            }
            return;
        }
        let room = limits::failure_message_bytes(self.len() as u32);
        let length = |shard: &Shard| Some(shard.history.as_ref()?.last_failure.as_ref()?.message.as_ref()?.len());
        for number in self.select(|_, it| length(it) > Some(room)) {
            let Some(Failure { message, .. }) = &mut self.history(number).last_failure else { continue };
            *message = message.take().filter(|_| room > 0).map(|it| it[..it.floor_char_boundary(room)].into());
        }
    }

    fn history(&mut self, shard: ShardId) -> &mut History {
        Arc::make_mut(self.edit(shard).history.get_or_insert_default())
    }
}
