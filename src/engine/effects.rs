//! The decisions that concern several parts: a member's departure, a failure, and the cluster's end.

use super::{
    Cluster, Departure, Engine, MemberId, Outcome, Ranks,
    failures::{Joined, Place, Work, failure},
    ledger::Member,
    pods::FailedStart,
    shards::Attempt,
};
use crate::protocol::{Failure, FailureReason, ProcessFailure, ShardId, ShardName, WorkerState};

impl Engine {
    pub(super) fn depart_all(&mut self, rule: impl FnOnce(&mut Self) -> Vec<Departure>) {
        rule(self).into_iter().for_each(|departure| self.depart(departure));
    }

    pub(super) fn depart(&mut self, Departure { member: id, failure: report, gone }: Departure) {
        let Self { cluster, tick, .. } = self;
        let member = &cluster.members[&id];
        let report = report.filter(|_| member.is_alive());
        let charged = report.clone().filter(|report| !cluster.members.is_excused(id, report, &cluster.pods));
        let charged = charged.map(|report| failure(member.worker.clone(), report, tick));
        let stops = self.workload.ranks_mut().is_some_and(|it| it.stop_without(id, charged.as_ref(), cluster, tick));
        if let Some((shards, failure)) = self.workload.shards_mut().zip(charged.as_ref()) {
            shards.note_failure(id, &Failure { shard: None, ..failure.clone() });
        }
        match charged {
            Some(failure) if stops => self.failures.note_lost(&failure.worker, &cluster.settings),
            Some(failure) => {
                self.fail_attempts_on(id, &failure);
                self.charge_member(id, failure);
            }
            None if member.is_staying() => cluster.members.set_state(id, WorkerState::Leaving, tick),
            None => {}
        }
        if report.is_some() {
            self.cluster.members.set_state(id, WorkerState::Failed, &mut self.tick);
        }
        if gone {
            self.cluster.members.set_gone(id);
        }
    }

    /// Gives an active member's place to a spare.
    pub(super) fn demote(&mut self, id: MemberId) {
        let Self { cluster, tick, .. } = self;
        self.workload.ranks_mut().into_iter().for_each(|ranks| ranks.stop_blamelessly(&cluster.group, tick));
        cluster.members.set_state(id, WorkerState::Spare, tick);
    }

    /// One of a member's processes has failed, and the member goes on.
    pub(super) fn fail_process(&mut self, id: MemberId, report: ProcessFailure) {
        let (epoch, failure) = (report.epoch, self.describe(id, report));
        let Self { cluster, tick, .. } = self;
        let (member, on_trial) = (&cluster.members[&id], self.rollout.is_on_trial(id, cluster));
        if let Some((shards, shard)) = self.workload.shards_mut().zip(failure.shard) {
            shards.note_failure(id, &failure);
            shards.note_crash(shard, id, tick);
        }
        if let Some(ranks) = self.workload.ranks_mut() {
            if member.is_active() && epoch == Some(cluster.group.epoch) {
                ranks.stop_after(failure, cluster, tick);
            }
        } else if on_trial || (member.is_active() && failure.reason != FailureReason::LeaseLost) {
            self.charge_member(id, failure);
        }
    }

    /// A shard that ends has its attempts in place of the cluster's tolerance. One on a canary is the rollout's.
    pub(super) fn conclude(&mut self, Attempt { holder, failure }: Attempt) {
        let failure = failure.map(|report| self.describe(holder, report));
        let Self { cluster, workload, rollout, tick, .. } = self;
        if let Some((shards, failure)) = workload.shards_mut().zip(failure.as_ref()) {
            shards.note_failure(holder, failure);
        }
        match (failure, rollout.is_on_trial(holder, cluster)) {
            (None, false) => {}
            (None, true) => rollout.note_success(),
            (Some(failure), true) => rollout.pause(failure.to_string(), tick),
            (Some(failure), false) => {
                cluster.members.order_check(holder, tick);
                if let Some(shards) = workload.shards_mut() {
                    shards.count_attempt(holder, failure.clone(), &cluster.settings, tick);
                }
                if cluster.settings.tolerance.is_fatal(&failure) {
                    self.charge(Work::Worker(failure.worker.clone()), None, failure);
                }
            }
        }
    }

    /// Any of a failed worker's shards may have been the cause.
    fn fail_attempts_on(&mut self, id: MemberId, cause: &Failure) {
        let Self { cluster, workload, rollout, tick, .. } = self;
        let counts = cluster.settings.completes() && !rollout.is_on_trial(id, cluster);
        let Some(shards) = workload.shards_mut().filter(|_| counts) else { return };
        for shard in shards.table().select(|_, it| it.keeper() == Some(id)) {
            let shard_name = shards.table()[shard.0 as usize].name.clone();
            shards.count_attempt(
                id,
                Failure { shard: Some(shard), shard_name, ..cause.clone() },
                &cluster.settings,
                tick,
            );
        }
    }

    fn describe(&self, id: MemberId, report: ProcessFailure) -> Failure {
        let name = |shard: ShardId| -> Option<ShardName> { self.workload.shards()?.table().find(shard)?.name.clone() };
        let shard_name = report.shard.and_then(name);
        Failure { shard_name, ..failure(self.cluster.members[&id].worker.clone(), report, &self.tick) }
    }

    /// A pod has ended, or has been given up, before it could register.
    pub(super) fn fail_start(&mut self, FailedStart { failure, node, outdated, inconclusive }: FailedStart) {
        let place = node.map(|node| Place { node, member: None });
        if self.suspect_node(&failure, place.clone(), inconclusive) {
            return;
        }
        if self.rollout.is_under_way() && !outdated {
            self.rollout.pause(failure.to_string(), &mut self.tick);
        } else {
            self.charge(Work::Worker(failure.worker.clone()), place, failure);
        }
    }

    /// The ranks have stopped, and this is what began it.
    pub(super) fn fail_group(&mut self, cause: Failure) {
        let Self { cluster, failures, tick, .. } = self;
        let first = cluster.line().find(|(_, member)| member.worker == cause.worker).map(|(id, _)| id);
        let node = first.and_then(|id| cluster.pod_of(id)?.node.clone());
        first.into_iter().for_each(|id| cluster.members.order_check(id, tick));
        cluster.blame.note(Work::Group, node.map(|node| Place { node, member: None }), &cause, true, tick);
        self.progress.note_failure();
        let outcome = failures.count_incident(cause, &cluster.settings, tick);
        self.end(outcome);
    }

    /// The failure of a new pod in a rollout is the rollout's. Unless that pod is on trial, it is the cluster's too.
    fn charge_member(&mut self, id: MemberId, failure: Failure) {
        let node = self.cluster.pod_of(id).and_then(|pod| pod.node.clone());
        let place = node.map(|node| Place { node, member: failure.shard.map(|_| id) });
        if failure.shard.is_none() && self.suspect_node(&failure, place.clone(), false) {
            return;
        }
        let Self { cluster, rollout, tick, .. } = self;
        let (on_trial, is_failing) =
            (rollout.is_on_trial(id, cluster), failure.shard.is_some_and(|it| cluster.blame.is_failing(it)));
        if !is_failing && (on_trial || (cluster.settings.max_surge == 0 && !cluster.is_outdated(id))) {
            rollout.pause(failure.to_string(), tick);
        }
        if failure.shard.is_some() && !is_failing {
            cluster.members.order_check(id, tick);
        }
        if !on_trial {
            self.charge(
                failure.shard.map_or_else(|| Work::Worker(failure.worker.clone()), Work::Shard),
                place,
                failure,
            );
        }
    }

    fn suspect_node(&mut self, failure: &Failure, place: Option<Place>, inconclusive: bool) -> bool {
        let Cluster { settings, pods, members, blame, .. } = &mut self.cluster;
        blame.suspect_node(failure, place, inconclusive, Joined { settings, members, pods }, &mut self.tick)
    }

    fn charge(&mut self, work: Work, place: Option<Place>, failure: Failure) {
        let Self { cluster, failures, tick, .. } = self;
        if !cluster.group.has_ended() {
            let before = failures.counts().total;
            let outcome = failures.charge(failure.clone(), &cluster.settings, tick);
            cluster.blame.note(work, place, &failure, failures.counts().total > before, tick);
            self.end(outcome);
        }
    }

    pub(super) fn end(&mut self, outcome: Option<Outcome>) {
        let Cluster { pods, members, group, .. } = &mut self.cluster;
        let Some(outcome) = outcome.filter(|_| !group.has_ended()) else { return };
        group.end(outcome, &mut self.tick);
        self.workload.ranks_mut().into_iter().for_each(Ranks::end);
        pods.drop_unused_slots(members);
        members.clear_ranks();
        members.select(Member::is_staying).into_iter().for_each(|id| self.depart(Departure::leaving(id)));
    }
}
