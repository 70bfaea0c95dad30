//! Which second worker keeps each shard's versions, and has it prepared.

use std::collections::BTreeSet;

use super::directories::is_stranded;
use crate::engine::{
    Cluster, Map, MemberId, Tick,
    ledger::{Link, Member, Shard, ShardTable},
};

/// How much two workers have in common that can fail, the least first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Shared {
    Nothing,
    Zone,
    Node,
    Worker,
}

type Location<'a> = (Option<&'a str>, Option<&'a str>);

/// The workers that can be standbys, each with its zone and its node.
struct Candidates<'a> {
    workers: Map<MemberId, Location<'a>>,
    zones: BTreeSet<Option<&'a str>>,
    nodes: BTreeSet<Option<&'a str>>,
}

/// It must come after the grants of its pass, since a free shard goes to its standby.
pub(super) fn follow(table: &mut ShardTable, cluster: &Cluster, tick: &Tick) {
    let has_standbys = cluster.settings.has_standbys();
    let is_wanted = |shard: &Shard| {
        let is_at_work = shard.is_open() && (shard.grant.is_some() || shard.standby.is_some());
        (has_standbys && (is_at_work || shard.newest_version().is_some()))
            || (shard.grant.is_none() && is_stranded(shard, &cluster.members))
    };
    let concerned = table.select(|_, shard| shard.standby.is_some() || is_wanted(shard));
    if concerned.is_empty() {
        return;
    }
    let candidates = Candidates::new(cluster);
    for number in concerned {
        let shard = &table[number.0 as usize];
        let standby = is_wanted(shard).then(|| candidates.choose(number.0 as usize, shard, cluster)).flatten();
        if standby != shard.standby.map(|it| it.to) {
            table.edit(number).standby = standby.map(|to| Link { to, since: tick.revision() });
        }
    }
}

impl<'a> Candidates<'a> {
    fn new(cluster: &'a Cluster) -> Self {
        let is_able = |it: &Member| it.is_active() && (cluster.settings.has_standbys() || it.keeps_shard_state());
        let workers: Map<_, _> =
            cluster.members.select(is_able).into_iter().map(|id| (id, locate(id, cluster))).collect();
        let (zones, nodes) = workers.values().copied().unzip();
        Self { workers, zones, nodes }
    }

    /// One that is as far from the holder as any stays. One that has a copy comes next.
    fn choose(&self, number: usize, shard: &Shard, cluster: &Cluster) -> Option<MemberId> {
        let holder = shard.grant.map(|grant| (grant.holder, locate(grant.holder, cluster)));
        let shared = |id: MemberId| match (holder, self.workers.get(&id)) {
            (_, None) => Shared::Worker,
            (None, _) => Shared::Nothing,
            (Some((holder, _)), _) if holder == id => Shared::Worker,
            (Some((_, (_, node))), Some(other)) if node == other.1 => Shared::Node,
            (Some((_, (zone, _))), Some(other)) => {
                if zone == other.0 {
                    Shared::Zone
                } else {
                    Shared::Nothing
                }
            }
        };
        let least = match holder {
            Some((_, (_, node))) if self.nodes.iter().all(|it| *it == node) => Shared::Node,
            Some((_, (zone, _))) if self.zones.iter().all(|it| *it == zone) => Shared::Zone,
            _ => Shared::Nothing,
        };
        // A worker's shards go round the others, so that its failure is shared among them.
        let count = self.workers.len().max(1);
        let after = holder.and_then(|(id, _)| self.workers.get_index_of(&id)).unwrap_or(number);
        let first = after + 1 + number / count % (count - 1).max(1);
        let round = || (first..first + count).filter_map(|at| self.workers.get_index(at % count)).map(|it| *it.0);
        let mut preferred = shard.standby.map(|it| it.to).into_iter().chain(shard.sources()).chain(round());
        preferred.find(|id| shared(*id) <= least)
    }
}

fn locate(id: MemberId, cluster: &Cluster) -> Location<'_> {
    cluster.pod_of(id).map(|pod| (pod.zone.as_deref(), pod.node.as_deref())).unwrap_or_default()
}
