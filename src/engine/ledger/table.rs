//! The ledger's large collections. The working copy and the stored ones share each until it is changed, so that
//! taking a copy and comparing it cost nothing while it is not.

use std::{
    collections::{BTreeMap, BTreeSet},
    ops::{Deref, DerefMut},
    sync::Arc,
};

use serde::{Deserialize, Serialize};

use super::{Directory, Member, MemberId, Removed, Shard, Standing};
use crate::{
    engine::Map,
    protocol::{Checkpoint, ShardId, ShardRef},
};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(in crate::engine) struct Table<T: Eq>(Arc<T>);

/// In the order of their ids.
pub(in crate::engine) type MemberTable = Table<Map<MemberId, Member>>;
pub(in crate::engine) type ShardTable = Table<Vec<Shard>>;
pub(in crate::engine) type KeptTable = Table<BTreeMap<ShardId, Checkpoint>>;
pub(in crate::engine) type RemovedTable = Table<Vec<Removed>>;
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
        self.get(shard.0 as usize).filter(|it| it.standing != Standing::Vacant)
    }

    pub fn resolve(&self, shard: &ShardRef) -> Option<ShardId> {
        match shard {
            ShardRef::Number(number) => self.find(*number).map(|_| *number),
            ShardRef::Name(name) => self.numbered().find(|(_, it)| it.name.as_ref() == Some(name)).map(|it| it.0),
        }
    }

    /// As [`Self::resolve`], for a person.
    pub fn require(&self, shard: &ShardRef) -> Result<ShardId, String> {
        self.resolve(shard).ok_or_else(|| match self.len() {
            0 => "the cluster has no shards".into(),
            _ if self.iter().any(|it| it.name.is_some()) => format!("there is no shard {shard}"),
            count => format!("there is no shard {shard}: they are numbered 0 to {}", count - 1),
        })
    }

    /// The numbers that are in use.
    pub fn existing(&self) -> impl Iterator<Item = (ShardId, &Shard)> {
        self.numbered().filter(|(_, it)| it.standing != Standing::Vacant)
    }

    /// For going through some shards while changing them. The table is copied only if there are any.
    pub fn select(&self, wanted: impl Fn(ShardId, &Shard) -> bool) -> Vec<ShardId> {
        self.numbered().filter(|(number, it)| wanted(*number, it)).map(|it| it.0).collect()
    }

    pub fn edit(&mut self, shard: ShardId) -> &mut Shard {
        &mut self[shard.0 as usize]
    }

    /// The members that hold a shard, even one that is stopping.
    pub fn holders(&self) -> BTreeSet<MemberId> {
        self.iter().filter_map(|shard| Some(shard.grant?.holder)).collect()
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
