//! Which versions of a shard a worker keeps, and when it reports each.

use std::collections::{BTreeMap, BTreeSet};

use super::Label;
use crate::protocol::{ShardId, ShardOrders, Token, VersionId};

/// Those of all shards. After a split, several shards have the same one.
#[derive(Default)]
pub(super) struct Versions {
    pub labels: BTreeMap<VersionId, Label>,
    /// Those that the ledger may have this worker down for.
    pub reported: BTreeSet<VersionId>,
}

/// One shard's versions that its orders do not name yet.
#[derive(Default)]
pub(super) struct Shelf {
    /// The latest that was made or received. It waits for the ledger to record the one before, so that few are kept.
    unreported: Option<VersionId>,
    /// Those that have been reported, and that the ledger may yet record.
    unrecorded: Vec<VersionId>,
    pub draft: Option<VersionId>,
}

impl Shelf {
    pub fn put(&mut self, label: Label, versions: &mut Versions) {
        match label.id.is_draft() {
            true => self.draft = Some(label.id),
            false => self.unreported = self.unreported.max(Some(label.id)),
        }
        versions.labels.insert(label.id, label);
    }

    /// Lets go of what can no longer count, and reports what is due. `token` is that of the shard's latest grant, and
    /// `last` the version that a release must not go without.
    pub fn review(
        &mut self,
        (shard, token): (ShardId, Option<Token>),
        orders: Option<&ShardOrders>,
        last: Option<VersionId>,
        versions: &mut Versions,
    ) {
        let (keep, newest) = orders.map(|it| (it.keep, it.newest)).unwrap_or_default();
        let may_count =
            |id: &VersionId| id.shard == shard && token.is_some_and(|it| id.token >= it) && Some(*id) > keep;
        self.unrecorded.retain(|id| may_count(id) && versions.labels.contains_key(id));
        let is_due =
            |id: &mut VersionId| self.unrecorded.is_empty() || [newest, last].contains(&Some(*id)) || !may_count(id);
        if let Some(id) = self.unreported.take_if(is_due) {
            versions.reported.insert(id);
            self.unrecorded.extend(Some(id).filter(may_count));
        }
    }

    /// With those that the orders name: the ones that are here, and that the shard may yet start from.
    pub fn whole(&self, orders: Option<&ShardOrders>, versions: &Versions) -> impl Iterator<Item = VersionId> {
        let ordered = orders.into_iter().flat_map(|it| [it.keep, it.newest]);
        let all = ordered.chain([self.unreported]).flatten().chain(self.unrecorded.iter().copied());
        all.filter(|id| versions.labels.contains_key(id))
    }
}
