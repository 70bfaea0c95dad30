//! Balancing shards by count, with the fewest moves.

use std::{
    cmp::Reverse,
    collections::{BTreeSet, BinaryHeap},
};

use crate::{
    engine::{Map, MemberId},
    protocol::ShardId,
};

/// Where a shard stands.
#[derive(Clone, Copy, PartialEq)]
pub enum Place {
    Free,
    /// Revoked, with nowhere to go yet. It counts for nobody, and a later plan places it.
    Stopping,
    At(MemberId),
    /// On its way there, and not to be turned round.
    Bound(MemberId),
    /// With a worker that takes no part in this plan, or to be left without a holder.
    Pinned,
}

impl Place {
    pub fn worker(&self) -> Option<MemberId> {
        if let Self::At(worker) | Self::Bound(worker) = self { Some(*worker) } else { None }
    }
}

#[derive(Default)]
pub struct Plan {
    pub grant: Vec<(ShardId, MemberId)>,
    /// Shards that cannot stay where they are, and who has room for each.
    pub drain: Vec<(ShardId, Option<MemberId>)>,
    /// Moves that only even things out.
    pub balance: Vec<(ShardId, MemberId)>,
    /// The workers that have less than their share before this plan.
    pub short: BTreeSet<MemberId>,
}

/// Shares out all that is not pinned among `workers`.
pub fn plan(places: &[Place], workers: &[MemberId], cap: usize) -> Plan {
    if workers.is_empty() {
        return Plan::default();
    }
    let mut held: Map<_, (usize, Vec<_>)> = workers.iter().map(|worker| (*worker, Default::default())).collect();
    let (mut free, mut draining) = (Vec::new(), Vec::new());
    for (shard, place) in (0..).map(ShardId).zip(places) {
        match place {
            Place::Free => free.push(shard),
            Place::At(worker) | Place::Bound(worker) if let Some((count, movable)) = held.get_mut(worker) => {
                *count += 1;
                movable.extend((*place == Place::At(*worker)).then_some(shard));
            }
            Place::At(_) => draining.push(shard),
            Place::Bound(_) | Place::Stopping | Place::Pinned => {}
        }
    }

    // What does not divide evenly stays with those that hold the most, where it need not move.
    let mut held: Vec<_> = held.into_iter().collect();
    held.sort_by_key(|(_, (count, _))| Reverse(*count));
    let total = places.iter().filter(|place| **place != Place::Pinned).count();
    let (each, remainder) = (total / workers.len(), total % workers.len());
    let (mut hungry, mut surplus) = (BinaryHeap::new(), Vec::new());
    for (place, (worker, (count, movable))) in held.into_iter().enumerate() {
        let quota = (each + usize::from(place < remainder)).min(cap);
        for (left, shard) in (quota + 1..=count).rev().zip(movable.into_iter().rev()) {
            if left > cap { draining.push(shard) } else { surplus.push((Reverse(left), shard)) }
        }
        if count < quota {
            hungry.push(Reverse((count, worker, quota)));
        }
    }
    let short = hungry.iter().map(|Reverse((_, worker, _))| *worker).collect();
    // The fullest give first, to the emptiest, so that a plan cut short has done the most good.
    surplus.sort_unstable();
    let mut next_worker = || {
        let Reverse((count, worker, quota)) = hungry.pop()?;
        hungry.extend((count + 1 < quota).then_some(Reverse((count + 1, worker, quota))));
        Some(worker)
    };
    Plan {
        grant: free.into_iter().map_while(|shard| Some((shard, next_worker()?))).collect(),
        drain: draining.into_iter().map(|shard| (shard, next_worker())).collect(),
        balance: surplus.into_iter().map_while(|(_, shard)| Some((shard, next_worker()?))).collect(),
        short,
    }
}
