//! Who is in an epoch, in what order of succession, and with what rank.

use std::collections::BTreeSet;

use crate::engine::{Cluster, MemberId, Resumption, ledger::Member};

pub(in crate::engine) struct Lineup {
    /// In order of succession, each with its rank.
    pub line: Vec<(MemberId, u32)>,
    pub added: Vec<MemberId>,
    /// The healthy members for which there is no room.
    pub dropped: Vec<MemberId>,
    /// Those of the last epoch that are leaving or have failed.
    pub lost: Vec<MemberId>,
}

/// The first to join are canaries that have `passed`, then those on a sound node, `serving` shards, up to date or ready.
pub(in crate::engine) fn sort_for_admission(
    waiting: &mut [MemberId],
    passed: &BTreeSet<MemberId>,
    serving: &BTreeSet<MemberId>,
    cluster: &Cluster,
) {
    let excluded = cluster.blame.excluded();
    waiting.sort_by_cached_key(|id| {
        let is_excluded =
            cluster.pod_of(*id).and_then(|pod| pod.node.as_deref()).is_some_and(|it| excluded.contains(it));
        let is_unready = !cluster.members.is_ready(*id);
        (
            !passed.contains(id),
            is_excluded,
            !serving.contains(id),
            cluster.is_outdated(*id),
            is_unready,
            cluster.index_of(*id),
        )
    });
}

impl Lineup {
    /// Makes the line `size` long, taking in the first of the `waiting` as needed. The `busy` are the last to go.
    pub fn new(size: u32, mut waiting: Vec<MemberId>, busy: &BTreeSet<MemberId>, cluster: &Cluster) -> Self {
        let Cluster { members, group, settings, .. } = cluster;
        // The highest indexes or ranks go first, which leaves no hole among them. The coordinator is kept to the last.
        let mut kept = members.select(Member::is_active);
        kept.sort_by_cached_key(|id| {
            let rank = members[id].rank;
            (Some(*id) != group.promoted, !busy.contains(id), rank != Some(0), cluster.index_of(*id), rank)
        });
        let dropped = kept.split_off(kept.len().min(size as usize));
        waiting.truncate(size as usize - kept.len());
        waiting.sort_by_cached_key(|id| (cluster.index_of(*id), *id));

        let kept = foldhash::HashSet::from_iter(kept);
        let mut line: Vec<_> = group.line.iter().filter(|id| kept.contains(id)).chain(&waiting).copied().collect();
        let is_original = |id: &MemberId| Some(&members[id].worker) == group.original.as_ref();
        if let Some(index) =
            waiting.iter().position(is_original).filter(|_| settings.resumption == Resumption::Original)
        {
            line[..=kept.len() + index].rotate_right(1);
        }
        if let Some(index) = line.iter().position(|id| Some(*id) == group.promoted) {
            line[..=index].rotate_right(1);
        }

        // Position 1 has rank 0. Everyone else keeps a rank that still exists, or fills a hole.
        let mut holes: BTreeSet<u32> = (0..line.len() as u32).collect();
        let wanted = |(position, id): (usize, &MemberId)| if position == 0 { Some(0) } else { members[id].rank };
        let ranks: Vec<_> = line.iter().enumerate().map(wanted).map(|rank| holes.take(&rank?)).collect();
        let ranks = ranks.into_iter().filter_map(|rank| rank.or_else(|| holes.pop_first()));
        let lost = members.select(|member| member.rank.is_some() && !member.is_active());
        Self { line: line.iter().copied().zip(ranks).collect(), added: waiting, dropped, lost }
    }
}
