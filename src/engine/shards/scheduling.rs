//! Which shards move next, and where to. What must move comes first, then a rollout, and then what evens things out.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::{Duration, Instant},
};

use super::{
    Shards, affinity,
    moves::{Moves, Pace},
    placement::{self, Place, Plan},
    rebalancing::{self, Burden},
};
use crate::{
    engine::{
        BalanceBy, Cluster, Map, MemberId, Rollout, Settings, Tick,
        ledger::{Ledger, Member, Shard},
        pods::Pair,
    },
    protocol::{ShardId, ShardRef, WorkerName},
};

/// However short the cooldown, the shard must get back to a worker that can run it.
const SHORTEST_AVOIDANCE: Duration = Duration::from_secs(5);
/// Reports of load ask for no pass, so the averages are looked at this often.
const REVIEW: Duration = Duration::from_secs(2);
/// A shard that rebalancing or a person has moved is left alone for this long. Without figures for each shard,
/// rebalancing may have taken the hot one for a cold one, and then its neighbours move away instead.
const REST: Duration = Duration::from_secs(900);

/// For so long after it has joined, a new leader takes a worker for a newcomer.
const NEW: Duration = Duration::from_secs(300);

/// What earlier decisions have to say about the next.
#[derive(Default)]
pub(super) struct Scheduler {
    /// The last time that rebalancing or a person moved each shard.
    placed: BTreeMap<ShardId, Placed>,
    /// Those that missed a move's deadline get no shard until then, if another can take it.
    avoided: Map<MemberId, Instant>,
    /// Those that have yet to get their even share.
    newcomers: BTreeSet<MemberId>,
}

struct Placed {
    at: Instant,
    /// A person chose the place, so an uneven count does not undo it either.
    by_hand: bool,
}

impl Scheduler {
    /// Names are evened out for newcomers alone, and the last leader may not have finished that.
    pub fn open(ledger: &Ledger, tick: &Tick) -> Self {
        let is_named = ledger.sharding.is_some_and(|it| it.named);
        let newcomers = ledger.members.select(|it| is_named && (it.is_waiting() || tick.time() - NEW < it.joined_at));
        Self { newcomers: newcomers.into_iter().collect(), ..Self::default() }
    }

    pub fn note_missed(&mut self, shard: ShardId, avoid: Option<MemberId>, settings: &Settings, now: Instant) {
        self.placed.entry(shard).and_modify(|it| it.by_hand = false);
        self.avoided.extend(avoid.map(|id| (id, now + settings.balance.cooldown.max(SHORTEST_AVOIDANCE))));
    }

    pub fn forget(&mut self, id: MemberId) {
        self.avoided.swap_remove(&id);
        self.newcomers.remove(&id);
    }

    fn is_avoided(&self, id: MemberId, tick: &mut Tick) -> bool {
        self.avoided.get(&id).is_some_and(|until| !tick.reached(*until))
    }

    /// The move that a shard still rests from.
    fn resting(&self, shard: ShardId, now: Instant) -> Option<&Placed> {
        self.placed.get(&shard).filter(|it| now < it.at + REST)
    }
}

impl Shards {
    pub fn set_newcomer(&mut self, id: MemberId, newcomer: bool) {
        _ = if newcomer { self.scheduler.newcomers.insert(id) } else { self.scheduler.newcomers.remove(&id) };
    }

    /// The count or the cap has changed, so what a person chose no longer binds.
    pub fn unpin(&mut self) {
        self.scheduler.placed.values_mut().for_each(|it| it.by_hand = false);
    }

    pub fn schedule(&mut self, cluster: &Cluster, rollout: &Rollout, tick: &mut Tick) {
        let Cluster { settings, members, .. } = cluster;
        // While a lost worker's place is held, so are its shards.
        if cluster.line().any(|(_, it)| !it.is_active()) {
            return;
        }
        let pairs = rollout.pairs(&self.table, cluster, tick);
        let lingering = self.drain.lingering(&self.table, cluster, tick);
        let (mut places, takers) = self.takers(&pairs, &lingering, cluster, tick);
        let particular = affinity::place(&self.table, &mut places, &takers, cluster);
        let Plan { grant, drain, balance, short } = placement::plan(&places, &takers, settings.shard_cap());
        // An old pod's share goes to its canary.
        let canaries: BTreeMap<_, _> = pairs.iter().map(|pair| (pair.old, pair.new)).collect();
        let target = |to| canaries.get(&to).copied().unwrap_or(to);

        for (shard, to) in particular.into_iter().chain(grant) {
            Moves::grant(&mut self.table, shard, target(to), cluster, tick);
            if target(to) != to && !settings.completes() {
                // It must show in time that the shard runs.
                Moves::begin(&mut self.table, shard, target(to), tick);
                tick.repeat();
            }
        }
        self.moves.count_turns(&self.table, settings.balance.max_concurrent_moves);
        for (shard, to) in drain {
            let staying = self.table[shard.0 as usize].keeper().is_some_and(|id| members[&id].is_staying());
            let pace = if staying { Pace::InTurn } else { Pace::AtOnce };
            match to {
                Some(to) => self.moves.send(&mut self.table, (shard, target(to)), pace, cluster, tick),
                None => self.table.edit(shard).revoke(tick.revision()),
            }
        }
        if self.permits.is_at_reserve(settings) {
            return;
        }
        for handover in rollout.handovers(&pairs, &self.table, cluster) {
            self.moves.send(&mut self.table, handover, Pace::InTurn, cluster, tick);
        }
        // A shard that ends frees its place by itself.
        if !lingering.is_empty() || settings.completes() {
            return;
        }
        let (keepers, newcomers) = (self.table.keepers(Vec::from_iter(short.clone())), &mut self.scheduler.newcomers);
        newcomers.retain(|id| short.contains(id) || takers.binary_search(id).is_err());
        // Neither a name that goes nor a pause may move another shard.
        let is_listed = settings.shard_list.names.is_some() || !settings.shard_list.paused.is_empty();
        newcomers.extend(short.difference(&keepers).filter(|_| !is_listed));
        let (rolling, by_load) = (rollout.advances(cluster), settings.balance.by == BalanceBy::Load);
        for (shard, to) in balance {
            // Revoked before it runs, it would only go back to its state or its standby.
            let it = &self.table[shard.0 as usize];
            let is_settling =
                (it.copies.is_some() || settings.has_standbys()) && it.grant.is_some_and(|it| !it.running);
            // Under Load the counts are uneven on purpose.
            if (!(by_load || is_listed) || self.scheduler.newcomers.contains(&to))
                && !(rolling && cluster.is_outdated(to))
                && !is_settling
            {
                self.moves.send(&mut self.table, (shard, to), Pace::InTurn, cluster, tick);
            }
        }
        if by_load && !rolling {
            self.rebalance(cluster, tick);
        }
    }

    /// Moves a shard as a person has asked, or says why not.
    pub fn move_by_hand(
        &mut self,
        shard: &ShardRef,
        worker: &WorkerName,
        cluster: &Cluster,
        tick: &Tick,
    ) -> Result<(), String> {
        let number = self.table.require(shard)?;
        let stands = &self.table[number.0 as usize];
        let (to, cap) = (cluster.members.active(worker)?, cluster.settings.shard_cap());
        if stands.destination() == Some(to) {
            return Ok(());
        } else if stands.grant.is_none() {
            return Err(format!("shard {shard} has no holder to move it from"));
        } else if stands.next.is_some() || stands.keeper().is_none() {
            return Err(format!("shard {shard} is moving already"));
        } else if stands.is_held_back(&cluster.members) {
            return Err(format!("the checkpoint of shard {shard} cannot be stored, so a move would lose work"));
        } else if Moves::would_lose(stands, to, &cluster.members) {
            return Err(format!("{worker} cannot take the state directory of shard {shard}"));
        } else if !cluster.is_fit(to) {
            return Err(format!("{worker} has not said that it is ready"));
        } else if self.table.iter().filter(|it| it.destination() == Some(to)).count() >= cap {
            return Err(format!("{worker} has {cap} shards, which is maxPerWorker"));
        } else if self.permits.is_at_reserve(&cluster.settings) {
            return Err("start permits are down to the reserve".into());
        }
        Moves::begin(&mut self.table, number, to, tick);
        self.scheduler.placed.insert(number, Placed { at: tick.now, by_hand: true });
        Ok(())
    }

    /// Where each shard stands, and who may be given more. Those that are slow, overloaded or under suspicion come in
    /// only if the others have no room.
    fn takers(
        &self,
        pairs: &[Pair],
        lingering: &BTreeSet<MemberId>,
        cluster: &Cluster,
        tick: &mut Tick,
    ) -> (Vec<Place>, Vec<MemberId>) {
        let (active, now) = (cluster.members.select(Member::is_active), tick.now);
        let fit: Vec<_> = active.iter().copied().filter(|id| cluster.is_fit(*id)).collect();
        let by_load = cluster.settings.balance.by == BalanceBy::Load;
        let overloaded = |id| by_load && self.loads.burden(id, cluster, now).is_some_and(|it| it.pressure() > 1.0);
        let eager: Vec<_> =
            fit.iter().copied().filter(|id| !self.scheduler.is_avoided(*id, tick) && !overloaded(*id)).collect();
        let suspects = cluster.blame.suspect_workers();
        let trusted: Vec<_> = eager.iter().copied().filter(|id| !suspects.contains(id)).collect();
        let node = |id: &MemberId| cluster.node_of(*id);
        let nodes: BTreeSet<_> = suspects.iter().filter_map(node).collect();
        let elsewhere =
            trusted.iter().copied().filter(|id| nodes.is_empty() || node(id).is_none_or(|it| !nodes.contains(it)));
        let principals: BTreeMap<_, _> = pairs.iter().map(|pair| (pair.new, pair.old)).collect();
        let places_among = |takers: &[MemberId]| -> Vec<_> {
            let left_out = active.iter().filter(|id| takers.binary_search(id).is_err());
            let pinned: foldhash::HashSet<_> = left_out.chain(lingering).collect();
            let place = |(number, shard): (ShardId, &Shard)| {
                let is_resting = !shard.is_open() || self.retries.is_resting(number);
                if is_resting || self.resharder.is_stopping(number) || self.homes.is_awaited(shard.home) {
                    return Place::Pinned;
                }
                let Some(id) = shard.destination() else {
                    return if shard.grant.is_some() { Place::Stopping } else { Place::Free };
                };
                let owner = principals.get(&id).copied().unwrap_or(id);
                // Others make way for a shard that a person has moved.
                let by_hand = self.scheduler.resting(number, now).is_some_and(|it| it.by_hand);
                let stays = (by_hand && active.binary_search(&owner).is_ok()) || shard.is_held_back(&cluster.members);
                if !suspects.is_empty() && shard.next.is_none() && cluster.blame.must_move(number, id) {
                    Place::At(owner)
                } else if pinned.contains(&owner) {
                    Place::Pinned
                } else if shard.next.is_some() || owner != id || stays {
                    Place::Bound(owner)
                } else {
                    Place::At(owner)
                }
            };
            self.table.numbered().map(place).collect()
        };
        for takers in [elsewhere.collect(), trusted.clone(), eager].into_iter().filter(|it| it.len() < fit.len()) {
            let places = places_among(&takers);
            let needed = places.iter().filter(|place| **place != Place::Pinned).count();
            if needed.max(1) <= takers.len() * cluster.settings.shard_cap() {
                return (places, takers);
            }
        }
        (places_among(&fit), fit)
    }

    /// Begins a round of moves by load, if the last is over and has cooled down.
    fn rebalance(&mut self, cluster: &Cluster, tick: &mut Tick) {
        let (balance, now) = (cluster.settings.balance, tick.now);
        tick.reached(now + REVIEW);
        let settled = self.table.iter().all(|it| it.next.is_none() && it.keeper().is_some() == it.grant.is_some());
        if !settled || self.scheduler.placed.values().any(|it| now < it.at + balance.cooldown) {
            return;
        }
        let mut held = Map::<_, Vec<_>>::default();
        self.table.numbered().for_each(|(shard, it)| held.entry(it.keeper()).or_default().push(shard));
        // Readings can be a heartbeat behind the ledger.
        let is_current =
            |it: &Burden| it.shards.iter().map(|it| &it.0).eq(held.get(&Some(it.worker)).into_iter().flatten());
        let mut workers = cluster.members.select(Member::is_active);
        let suspects = cluster.blame.suspect_workers();
        workers.retain(|id| cluster.is_fit(*id) && !self.scheduler.is_avoided(*id, tick) && !suspects.contains(id));
        let burdens = workers.into_iter().filter_map(|id| self.loads.burden(id, cluster, now)).filter(is_current);
        let resting = |shard| {
            self.scheduler.resting(shard, now).is_some() || self.table[shard.0 as usize].is_held_back(&cluster.members)
        };
        for (shard, to) in
            rebalancing::plan(burdens.collect(), resting, balance.max_concurrent_moves, cluster.settings.shard_cap())
        {
            if !Moves::would_lose(&self.table[shard.0 as usize], to, &cluster.members) {
                Moves::begin(&mut self.table, shard, to, tick);
            }
            self.scheduler.placed.insert(shard, Placed { at: now, by_hand: false });
        }
    }
}

#[cfg(test)]
mod tests {
    use jiff::Timestamp;
    use serde_json::json;

    use super::*;
    use crate::{engine::fixture, protocol::WorkerState};

    #[test]
    fn any_stored_time_of_joining_says_whether_a_worker_is_new() {
        let sharding = serde_json::from_value(json!({"key": "Hash", "named": true})).unwrap();
        for (joined_at, is_new) in [(Timestamp::MIN, false), (Timestamp::MAX, true)] {
            let mut ledger = Ledger { sharding: Some(sharding), ..Ledger::default() };
            let member = Member { joined_at, state: WorkerState::Active, ..Member::default() };
            ledger.members.insert(MemberId::default(), member);
            assert_eq!(Scheduler::open(&ledger, &fixture::tick()).newcomers.len(), usize::from(is_new));
        }
    }
}
