//! A checkpoint that a person puts in the place of a shard's own.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{Record, Shard, ShardTable, Standing, checkpoint_size};
use crate::protocol::{Checkpoint, Revision, ShardId, ShardRef, Token, is_default, limits};

/// Kept for as long as a version of the state directory could bring an earlier checkpoint back.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(in crate::engine) struct Replaced {
    /// It goes with the versions that were made under lower tokens.
    pub before: Token,
    #[serde(default, skip_serializing_if = "is_default")]
    pub checkpoint: Option<Checkpoint>,
}

impl Shard {
    /// Whether what was done under this token has been overruled.
    pub fn is_overruled(&self, token: Token) -> bool {
        self.replaced.as_ref().is_some_and(|it| token < it.before)
    }

    /// Whether an overruled version exists, or could still be reported.
    pub fn needs_replaced(&self) -> bool {
        let copies = self.copies.as_deref();
        let tokens = self.grant.map(|it| it.token).into_iter();
        let tokens = tokens.chain(copies.filter(|_| self.standby.is_some()).map(|it| it.token));
        tokens.chain(copies.iter().flat_map(|it| it.kept.values()).map(|it| it.token)).any(|it| self.is_overruled(it))
    }
}

impl ShardTable {
    /// Has the shard start again from `checkpoint`, even if it had ended. What its holder saves no longer counts.
    pub fn replace_checkpoint(
        &mut self,
        shard: &ShardRef,
        checkpoint: Option<Checkpoint>,
        (revision, time): (Revision, Timestamp),
    ) -> Result<ShardId, String> {
        let number = self.require(shard)?;
        let size = checkpoint_size(&checkpoint);
        limits::check_size("the checkpoint", size, limits::checkpoint_bytes(self.len() as u32))
            .map_err(|problem| problem.detail)?;
        let others = self.numbered().filter(|it| it.0 != number).filter_map(|(_, it)| it.replaced.as_deref());
        let waiting = others.map(|it| checkpoint_size(&it.checkpoint)).sum::<usize>();
        if checkpoint.is_some() && waiting + size > limits::REPLACED_BYTES {
            return Err("too many checkpoints that were set still wait for a new version of their shard's state".into());
        }
        self.save(number, checkpoint.clone(), time);
        let shard = self.edit(number);
        shard.grant.iter_mut().for_each(|grant| grant.seal());
        shard.revoke(revision);
        (shard.lapsed, shard.attempts) = (None, 0);
        if shard.standing.has_ended() {
            shard.standing = Standing::Open;
        }
        shard.replaced = Some(Box::new(Replaced { before: Token(revision.0), checkpoint }));
        Ok(number)
    }
}

impl Record {
    /// For a ledger of `local` that no run has open. No version of any state outlives a run.
    pub fn replace_checkpoint(
        &mut self,
        shard: &ShardRef,
        checkpoint: Option<Checkpoint>,
        time: Timestamp,
    ) -> Result<(), String> {
        self.revision.0 += 1;
        self.ledger.shards.iter_mut().for_each(|shard| shard.replaced = None);
        self.ledger.shards.replace_checkpoint(shard, checkpoint, (self.revision, time)).map(drop)
    }
}
