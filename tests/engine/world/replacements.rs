//! Checkpoints that a person sets, and P8 for them: nothing that an earlier holder saved comes back in their place.

use std::collections::{BTreeMap, HashMap};

use elastic_cluster::{
    engine::{CheckpointRequest, Record},
    protocol::{Checkpoint, Revision, ShardId, ShardRef, Token},
};

use super::{World, number};

#[derive(Default)]
pub(super) struct Replacements {
    /// By id.
    asked: HashMap<String, CheckpointRequest>,
    /// By ledger and shard: the revisions that stored one, each with its number, which for a reset is 0.
    stored: HashMap<(u64, ShardRef), BTreeMap<Revision, u64>>,
}

impl Replacements {
    /// Returns the shard whose checkpoint this write replaces.
    pub fn note_write(&mut self, ledger: u64, record: &Record) -> Option<ShardRef> {
        let receipt =
            record.checkpoint_receipt().filter(|it| it.revision == record.revision() && it.refusal.is_none())?;
        let CheckpointRequest { shard, checkpoint, .. } = &self.asked[&receipt.id];
        let stored = self.stored.entry((ledger, shard.clone())).or_default();
        stored.insert(receipt.revision, checkpoint.as_ref().map_or(0, number));
        Some(shard.clone())
    }

    /// A shard that is split from another takes over what was set for that.
    pub fn note_count(&mut self, ledger: u64, before: &Record, after: &Record) {
        let (from, to) = (before.shards().len() as u32, after.shards().len() as u32);
        for number in (from..to).filter(|_| from > 0) {
            let [parent, child] = [number % from, number].map(|it| ShardRef::from(ShardId(it)));
            if after.checkpoint(&parent) == after.checkpoint(&child) {
                let inherited = self.stored.get(&(ledger, parent)).cloned().unwrap_or_default();
                self.stored.insert((ledger, child), inherited);
            }
        }
    }

    /// The last that was stored before a grant, or with it.
    fn last(&self, ledger: u64, shard: &ShardRef, token: Token) -> Option<(Revision, u64)> {
        let (at, number) = self.stored.get(&(ledger, shard.clone()))?.range(..=Revision(token.0)).next_back()?;
        Some((*at, *number))
    }
}

impl World {
    /// Sets the annotation on the ledger.
    pub fn request_checkpoint(&mut self, request: CheckpointRequest) {
        self.log(|| format!("{request:?}"));
        self.replacements.asked.insert(request.id.clone(), request.clone());
        self.change(|watched| watched.checkpoint = Some(request));
    }

    /// Does what `checkpoint set` or `checkpoint reset` does, to a shard in the stored ledger.
    pub fn replace_a_checkpoint(&mut self) {
        let Some(record) = self.api.ledger.as_ref().and_then(|it| it.record.clone()) else { return };
        let Some(shard) = self.rng.choice(record.shards()) else { return };
        let (id, shard) = (self.unique().to_string(), ShardRef::of(shard.shard, shard.name.as_ref()));
        let checkpoint = (self.rng.u8(..4) > 0).then(|| Checkpoint::new(id.clone()));
        self.request_checkpoint(CheckpointRequest { id, after: record.revision(), shard, checkpoint });
    }

    /// A shard starts from the checkpoint that was set, or from what a later holder has made of it. Returns that which
    /// was set, with its revision.
    pub(super) fn check_replacement(
        &self,
        ledger: u64,
        shard: &ShardRef,
        token: Token,
        found: u64,
    ) -> Option<(Revision, u64)> {
        let (at, set) = self.replacements.last(ledger, shard, token)?;
        let is_later = self.saves.authors.get(&found).is_some_and(|(_, under)| under.0 >= at.0);
        assert!(
            found == set || is_later || self.checks.is_discarded(ledger, at.0 - 1, token),
            "P8: {shard} starts from {found}, though {set} was set in revision {at}"
        );
        Some((at, set))
    }
}
