//! Balancing shards by count, with the fewest moves.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BinaryHeap},
};

use super::{MemberId, ledger::Shard};
use crate::protocol::ShardId;

#[derive(Default)]
pub(super) struct Plan {
    pub revoke: Vec<ShardId>,
    pub grant: Vec<(ShardId, MemberId)>,
}

/// A shard that is being revoked counts for nobody, and is granted by a later plan, once it is free.
pub(super) fn plan(shards: &[Shard], workers: &[MemberId], cap: Option<u32>) -> Plan {
    let mut plan = Plan::default();
    if workers.is_empty() {
        return plan;
    }
    let mut held: BTreeMap<_, _> = workers.iter().map(|worker| (*worker, Vec::new())).collect();
    let mut free = Vec::new();
    for (id, shard) in (0..).map(ShardId).zip(shards) {
        match shard.grant {
            None => free.push(id),
            Some(grant) if grant.revoked.is_none() => held.entry(grant.holder).or_default().push(id),
            Some(_) => {}
        }
    }

    // What does not divide evenly stays with those that hold the most, where it need not move.
    let mut held: Vec<_> = held.into_iter().collect();
    held.sort_by_key(|(_, shards)| Reverse(shards.len()));
    let (each, remainder) = (shards.len() / workers.len(), shards.len() % workers.len());
    let mut hungry = BinaryHeap::new();
    for (place, (worker, shards)) in held.into_iter().enumerate() {
        let quota = (each + usize::from(place < remainder)).min(cap.map_or(usize::MAX, |cap| cap as usize));
        plan.revoke.extend(shards.iter().skip(quota));
        if shards.len() < quota {
            hungry.push(Reverse((shards.len(), worker, quota)));
        }
    }
    for shard in free {
        let Some(Reverse((load, worker, quota))) = hungry.pop() else { break };
        plan.grant.push((shard, worker));
        if load + 1 < quota {
            hungry.push(Reverse((load + 1, worker, quota)));
        }
    }
    plan
}
