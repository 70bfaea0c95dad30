//! The ledger's large collections. The working copy and the stored ones share each until it is changed, so that
//! taking a copy and comparing it cost nothing while it is not.

use std::{
    collections::{BTreeMap, BTreeSet},
    ops::{Deref, DerefMut},
    sync::Arc,
};

use serde::{Deserialize, Serialize};

use super::{Directory, Member, MemberId, Shard};
use crate::{
    engine::Map,
    protocol::{Checkpoint, ShardId},
};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(in crate::engine) struct Table<T: Eq>(Arc<T>);

/// In the order of their ids.
pub(in crate::engine) type MemberTable = Table<Map<MemberId, Member>>;
pub(in crate::engine) type ShardTable = Table<Vec<Shard>>;
pub(in crate::engine) type KeptTable = Table<BTreeMap<ShardId, Checkpoint>>;
pub(in crate::engine) type DirectoryTable = Table<BTreeMap<MemberId, Directory>>;
pub(in crate::engine) type ShardSet = Table<BTreeSet<ShardId>>;

impl<T: Eq> Deref for Table<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.0
    }
}

impl<T: Eq + Clone> DerefMut for Table<T> {
    fn deref_mut(&mut self) -> &mut T {
        Arc::make_mut(&mut self.0)
    }
}

impl MemberTable {
    pub fn select(&self, wanted: impl Fn(&Member) -> bool) -> Vec<MemberId> {
        self.iter().filter(|(_, member)| wanted(member)).map(|(id, _)| *id).collect()
    }

    pub fn count(&self, wanted: impl Fn(&Member) -> bool) -> u32 {
        self.values().filter(|member| wanted(member)).count() as u32
    }

    pub fn of(&self, ids: &[MemberId]) -> impl DoubleEndedIterator<Item = (MemberId, &Member)> {
        ids.iter().map(|id| (*id, &self[id]))
    }
}

impl ShardTable {
    pub fn numbered(&self) -> impl Iterator<Item = (ShardId, &Shard)> {
        (0..).map(ShardId).zip(self.iter())
    }

    pub fn find(&self, shard: ShardId) -> Option<&Shard> {
        self.get(shard.0 as usize)
    }

    pub fn edit(&mut self, shard: ShardId) -> &mut Shard {
        &mut self[shard.0 as usize]
    }

    /// Those of these members that have a shard to go on with.
    pub fn keepers(&self, among: Vec<MemberId>) -> BTreeSet<MemberId> {
        let among = foldhash::HashSet::from_iter(among);
        self.iter()
            .take_while(|_| !among.is_empty())
            .filter_map(Shard::keeper)
            .filter(|id| among.contains(id))
            .collect()
    }
}
