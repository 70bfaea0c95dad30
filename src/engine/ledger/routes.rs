//! The routing table, told as its changes.

use std::collections::BTreeMap;

use super::{Ledger, Record};
use crate::protocol::{Code, Destination, Problem, Revision, Routes, ShardId, ShardName};

/// When each shard last changed its holder, as far as this leader knows. Empty without routing.
#[derive(Default)]
pub(super) struct Changes {
    shards: Vec<Revision>,
    latest: Revision,
    /// Likewise, when any name did.
    names: Revision,
}

impl Changes {
    pub fn new(record: &Record, previous: Option<(&Ledger, &Self)>) -> Self {
        let ledger = &record.ledger;
        if ledger.sharding.is_none_or(|sharding| sharding.routing_port.is_none()) {
            return Self::default();
        }
        let comparable =
            previous.filter(|(before, it)| it.shards.len() == ledger.shards.len() && names(before).eq(names(ledger)));
        let changed = |shard| match comparable {
            Some((before, it)) if route(before, shard) == route(ledger, shard) => it.shards[shard],
            _ => record.revision,
        };
        let shards: Vec<_> = (0..ledger.shards.len()).map(changed).collect();
        let names = comparable.map_or(record.revision, |(_, it)| it.names);
        Self { latest: shards.iter().copied().max().unwrap_or_default(), shards, names }
    }

    /// Has no changes, and `after` for its revision, while there is nothing new.
    pub fn after(&self, after: Revision, ledger: &Ledger) -> Result<Routes, Problem> {
        let Self { shards, latest, .. } = self;
        if shards.is_empty() {
            return Err(Code::NotFound.because("the cluster has no routing"));
        }
        let mut changes = BTreeMap::<_, Vec<_>>::new();
        for (shard, _) in shards.iter().enumerate().take_while(|_| *latest > after).filter(|(_, at)| **at > after) {
            changes.entry(route(ledger, shard)).or_default().push(ShardId(shard as u32));
        }
        let changes = changes.into_iter().map(|((holder, stopped), shards)| Destination {
            address: holder.map(|(address, _)| address.into()),
            peer_port: holder.and_then(|(_, port)| port),
            stopped,
            shards,
        });
        let names =
            (self.names > after && names(ledger).any(Option::is_some)).then(|| names(ledger).cloned().collect());
        Ok(Routes { revision: after.max(*latest), count: shards.len() as u32, changes: changes.collect(), names })
    }
}

/// Where the holder listens, and whether none is coming.
fn route(ledger: &Ledger, shard: usize) -> (Option<(&str, Option<u16>)>, bool) {
    let shard = &ledger.shards[shard];
    let holder = shard.grant.map(|grant| &ledger.members[&grant.holder]);
    (holder.map(|it| (&*it.address, it.peer_port)), holder.is_none() && !shard.is_open())
}

fn names(ledger: &Ledger) -> impl Iterator<Item = &Option<ShardName>> {
    ledger.shards.iter().map(|shard| &shard.name)
}
