//! Rolling a service: a new pod takes over all of one old pod's shards, and only when they run well, its place.
//!
//! So each shard moves once, and if the new pod fails, the old one is still there to take its shards back.

use std::{
    collections::{BTreeMap, BTreeSet},
    mem,
};

use super::rollout::{Attempt, Rollout, has_extra_pod};
use crate::{
    engine::{
        Cluster, MemberId, ShardState, Tick,
        ledger::{Member, Shard, ShardTable},
    },
    protocol::{ShardId, WorkerState},
};

/// An old pod, and the canary that is to replace it.
#[derive(Clone, Copy)]
pub(in crate::engine) struct Pair {
    pub old: MemberId,
    pub new: MemberId,
}

impl Rollout {
    /// Until the new version has proved itself on one shard, there is one at most.
    pub fn pairs(&self, shards: &ShardTable, cluster: &Cluster, tick: &mut Tick) -> Vec<Pair> {
        if self.attempt.as_ref().is_none_or(|it| it.paused_until.is_some_and(|until| !tick.reached(until))) {
            return Vec::new();
        }
        let members = &cluster.members;
        // After a change of leader, only the shards show which pods have begun.
        let begun: BTreeSet<_> = shards.iter().filter_map(Shard::destination).collect();
        let mut new = members.select(|member| member.state == WorkerState::Spare);
        new.retain(|id| !self.passed.contains(id) && self.is_on_trial(*id, cluster));
        new.retain(|id| begun.contains(id) || members.is_ready(*id));
        // A worker's own second pod keeps its name in the group. Any other stands in only if there is no room for those.
        let namesakes = BTreeMap::from_iter(cluster.second_pods());
        let stands_in = new.iter().any(|id| begun.contains(id) && !namesakes.contains_key(id));
        let surging = cluster.pods.is_surging(self.refusal.is_some());
        new.retain(|id| begun.contains(id) || if namesakes.contains_key(id) { !stands_in } else { !surging });
        new.sort_by_key(|id| (!begun.contains(id), members.liveness(*id).ready_since));
        let most = if self.is_proven() { cluster.settings.max_surge.max(1) as usize } else { 1 };
        let most = most.max(new.iter().filter(|id| begun.contains(id)).count());
        let spoken_for: BTreeSet<_> = new.iter().filter_map(|id| namesakes.get(id)).collect();
        let mut others = cluster.old_workers().into_iter().filter(|id| !spoken_for.contains(id));
        let pair =
            |new: &MemberId| Some(Pair { old: namesakes.get(new).copied().or_else(|| others.next())?, new: *new });
        new.iter().filter_map(pair).take(most).collect()
    }

    /// The new pods that may not join the group yet. An active worker is given shards without a trial, so they wait
    /// until their version has proved itself, unless the others cannot do the work alone.
    pub fn untried(&self, shards: &ShardTable, cluster: &Cluster) -> BTreeSet<MemberId> {
        let Cluster { settings, members, .. } = cluster;
        let new = members.select(Member::is_waiting).into_iter().filter(|id| !cluster.is_outdated(*id));
        let others_suffice = || {
            let others = settings.size_for(members.count(Member::is_active));
            others >= settings.min_workers && settings.has_room(others, shards.iter().filter(|it| it.is_open()).count())
        };
        let must_wait = |new: &BTreeSet<_>| {
            !new.is_empty() && !self.is_proven() && !settings.has_volumes && !cluster.old_workers().is_empty()
        };
        Some(new.collect()).filter(|new| must_wait(new) && others_suffice()).unwrap_or_default()
    }

    /// The canaries that have passed their trial, each of which is told of once.
    pub fn take_passed(&mut self) -> BTreeSet<MemberId> {
        mem::take(&mut self.passed)
    }

    /// The shards that should move to each canary now.
    pub fn handovers(&self, pairs: &[Pair], shards: &ShardTable, cluster: &Cluster) -> Vec<(ShardId, MemberId)> {
        let (proven, cap) = (self.is_proven(), cluster.settings.shard_cap());
        let of_pair = |&Pair { old, new }: &Pair| {
            let is_taken = |shard: &&Shard| {
                let stopping = shard.grant.is_some_and(|grant| grant.holder == old && grant.revoked.is_some());
                shard.next.map_or(stopping || shard.keeper() == Some(new), |next| next.to == new)
            };
            // A shard that fails anywhere can prove nothing.
            let eligible = move || shards.numbered().filter(move |(id, _)| proven || !cluster.blame.is_failing(*id));
            let room = if proven { cap } else { 1 }.saturating_sub(eligible().map(|it| it.1).filter(is_taken).count());
            let settled = || eligible().filter(|(_, it)| it.next.is_none());
            let own = settled().filter(move |(_, it)| it.keeper() == Some(old));
            // The trial needs a shard, even if this old pod has none.
            let lent = settled().take_while(move |_| !proven).filter(|(_, it)| {
                it.grant.is_some_and(|grant| grant.running) && it.keeper().is_some_and(|id| cluster.is_outdated(id))
            });
            own.chain(lent).take(room).map(move |(shard, _)| (shard, new))
        };
        pairs.iter().flat_map(of_pair).collect()
    }

    /// Returns the pairs whose canary has been through its trial, so that the old worker may go.
    pub fn judge_trials(&mut self, shards: &ShardTable, cluster: &Cluster, tick: &mut Tick) -> Vec<Pair> {
        self.judge_unready(cluster, tick);
        let earlier = self.attempt.as_mut().map(|it| mem::take(&mut it.trials)).unwrap_or_default();
        let mut pairs = self.pairs(shards, cluster, tick);
        pairs.retain(|pair @ &Pair { old, new }| {
            let involves = |id: MemberId| id == old || id == new;
            let unsettled = |shard: &Shard| {
                shard.next.is_some_and(|next| involves(next.to))
                    || shard.grant.is_some_and(|grant| involves(grant.holder) && grant.revoked.is_some())
            };
            let settled = !shards.iter().any(unsettled) && self.handovers(&[*pair], shards, cluster).is_empty();
            let is_ready = cluster.settings.max_surge > 0 || cluster.pod_of(new).is_none_or(|pod| !pod.unready);
            let Some(attempt) = self.attempt.as_mut().filter(|_| settled && is_ready) else { return false };
            let since = *attempt.trials.entry(new).or_insert(*earlier.get(&new).unwrap_or(&tick.now));
            if !tick.timed_out(since, cluster.settings.min_ready) {
                return false;
            }
            tick.repeat();
            // The first trial is with one shard. The canary is then given the rest, and judged again.
            let passed = mem::replace(&mut attempt.proven, true);
            attempt.setback.take_if(|_| passed);
            passed
        });
        self.passed.extend(pairs.iter().map(|pair| pair.new));
        pairs
    }

    /// Without a surge, the old worker that goes first. The pod that is made in its place is then the next one's
    /// canary, or joins at once if the group needs it. Either way no other goes until all shards have run for a trial.
    pub fn make_room(&mut self, shards: &ShardTable, cluster: &Cluster, tick: &mut Tick) -> Option<MemberId> {
        let Cluster { settings, members, .. } = cluster;
        let is_steady = || {
            let (active, is_sound) = (members.select(Member::is_active), |id: &MemberId| {
                let is_ready = cluster.is_fit(*id) && cluster.pod_of(*id).is_none_or(|pod| !pod.unready);
                cluster.is_outdated(*id) || (is_ready && !members[id].silent)
            });
            // An old pod's trouble must not hold up the version that mends it.
            let is_settled = |(number, shard): (ShardId, &Shard)| {
                let on_old_pod = shard.keeper().is_some_and(|id| members[&id].is_active() && cluster.is_outdated(id));
                let runs = on_old_pod || shard.grant.is_none() || shard.state(members) == ShardState::Active;
                (runs || settings.completes() || cluster.blame.is_failing(number)) && shard.next.is_none()
            };
            active.len() as u32 >= settings.full_size()
                && active.iter().all(is_sound)
                && shards.numbered().all(is_settled)
        };
        let may_go_on = || self.attempt.iter().all(|it| it.paused_until.is_none()) && !cluster.blame.awaits_verdict();
        let steady = settings.max_surge == 0 && !has_extra_pod(cluster) && may_go_on() && is_steady();
        let Attempt { steady_since: since, setback, .. } = self.attempt.as_mut()?;
        *since = since.or(Some(tick.now)).filter(|_| steady);
        since.take_if(|since| tick.timed_out(*since, settings.min_ready))?;
        *setback = None;
        cluster.old_workers().first().copied()
    }

    /// A pod that is slow to be ready has harmed no shard, so it is reported, and may still take its turn.
    fn judge_unready(&mut self, cluster: &Cluster, tick: &mut Tick) {
        let (members, timeout) = (&cluster.members, cluster.settings.balance.move_timeout);
        for id in members.select(Member::is_waiting) {
            let since = members
                .liveness(id)
                .answerable_since
                .filter(|_| !members.is_ready(id) && self.is_on_trial(id, cluster));
            if since.is_some_and(|since| tick.reached(since + timeout))
                && let Some(Attempt { setback: setback @ None, .. }) = &mut self.attempt
            {
                *setback = Some(format!("{} is not ready after {} s", members[&id].worker, timeout.as_secs()));
            }
        }
    }

    /// A shard has succeeded on a canary. One that ends sooner than a trial could pass none.
    pub fn note_success(&mut self) {
        self.attempt.iter_mut().for_each(|attempt| attempt.proven = true);
    }

    fn is_proven(&self) -> bool {
        self.attempt.as_ref().is_some_and(|attempt| attempt.proven)
    }
}
