//! The stored ledger, indexed so that a heartbeat costs the same in a cluster of any size.

use std::sync::Arc;

use super::{Ledger, Link, Member, MemberId, Outcome, Record, Run, routes::Changes};
use crate::{
    engine::Map,
    protocol::{
        Assignment, Grant, GroupState, Mode, PodUid, Preparation, PrepareOrder, Problem, Revision, Routes, RunId,
        is_default,
    },
};

pub(in crate::engine) struct View {
    record: Arc<Record>,
    /// For each member that is alive, with the last revision that had news for it.
    assignments: Map<MemberId, (Arc<Assignment>, Revision)>,
    routes: Changes,
    registrations: Map<PodUid, (RunId, MemberId)>,
}

impl View {
    /// Also returns the members for whom something differs from `previous`.
    pub fn new(record: Arc<Record>, previous: Option<Self>) -> (Self, Vec<MemberId>) {
        let ledger = &record.ledger;
        let same_state = previous.as_ref().is_some_and(|view| view.ledger().state == ledger.state);
        let routes = Changes::new(&record, previous.as_ref().map(|view| (view.ledger(), &view.routes)));
        let mut before = previous.map(|view| view.assignments).unwrap_or_default();
        let mut woken = Vec::new();
        let keep_or_replace = |(id, assignment)| {
            let kept = before.swap_remove(&id).filter(|(old, _)| same_state && **old == assignment);
            woken.extend(kept.is_none().then_some(id));
            (id, kept.unwrap_or_else(|| (Arc::new(assignment), record.revision)))
        };
        let assignments = assignments(ledger).into_iter().map(keep_or_replace).collect();
        woken.extend(before.into_keys());
        let alive = ledger.members.iter().filter(|(_, member)| member.is_alive());
        let registrations = alive.map(|(id, it)| (it.pod_uid.clone(), (it.run_id.clone(), *id))).collect();
        (Self { record, assignments, routes, registrations }, woken)
    }

    pub fn record(&self) -> &Arc<Record> {
        &self.record
    }

    pub fn ledger(&self) -> &Ledger {
        &self.record.ledger
    }

    pub fn revision(&self) -> Revision {
        self.record.revision
    }

    pub fn assignment(&self, id: MemberId) -> Option<&Arc<Assignment>> {
        self.assignments.get(&id).map(|(assignment, _)| assignment)
    }

    pub fn has_news(&self, id: MemberId, echo: Revision) -> bool {
        self.assignments[&id].1 > echo
    }

    pub fn routes(&self, after: Revision) -> Result<Routes, Problem> {
        self.routes.after(after, self.ledger())
    }

    pub fn has(&self, pod: &PodUid) -> bool {
        self.registrations.contains_key(pod)
    }

    /// A pod has one living registration at most.
    pub fn find(&self, pod: &PodUid, run_id: &RunId) -> Option<MemberId> {
        self.registrations.get(pod).filter(|(run, _)| run == run_id).map(|(_, id)| *id)
    }
}

fn assignments(ledger: &Ledger) -> Map<MemberId, Assignment> {
    let coordinator = ledger.coordinator();
    let common = Assignment {
        epoch: ledger.group.epoch,
        world_size: ledger.group.world_size(),
        group: match (&ledger.outcome, &ledger.group.run) {
            (Some(Outcome::Succeeded), _) => GroupState::Succeeded,
            (Some(Outcome::Failed(_)), _) => GroupState::Failed,
            (None, Run::Stopping(stop)) if stop.abort => GroupState::Aborting,
            (None, Run::Stopping(_)) => GroupState::Stopping,
            (None, Run::Running) if ledger.awaited_directory().is_some() => GroupState::Waiting,
            // Rank 0 starts with its term in hand, so that it can publish the global state at once.
            (None, Run::Running) if coordinator.as_ref().is_some_and(|it| it.term.is_some()) => GroupState::Running,
            (None, _) => GroupState::Waiting,
        },
        coordinator,
        process: ledger.process,
        preload: ledger.preload.clone(),
        sharding: ledger.sharding,
        routing: ledger.routing.clone(),
        shard_count: ledger.shards.len() as u32,
        ..Assignment::default()
    };
    let mut all = Map::with_capacity_and_hasher(ledger.members.len(), Default::default());
    for (id, member) in ledger.members.iter().filter(|(_, member)| member.is_alive()) {
        let Member { state, rank, failures_seen, check, .. } = *member;
        all.insert(
            *id,
            Assignment { worker: member.worker.clone(), state, rank, failures_seen, check, ..common.clone() },
        );
    }
    for (position, id) in (1..).zip(&ledger.group.line) {
        all.entry(*id).and_modify(|assignment| assignment.position = Some(position));
    }
    for (duty, grant) in ledger.grants() {
        let shard = Option::from(duty).and_then(|shard| ledger.shards.find(shard));
        let starting = shard.filter(|_| !grant.running);
        let granted = Grant {
            duty,
            token: grant.token,
            revoked: grant.revoked.is_some(),
            checkpoint: starting.and_then(|it| it.checkpoint.clone()),
            name: shard.and_then(|it| it.name.clone()),
            env: starting.and_then(|it| Some(it.env.as_ref()?.variables.clone())).unwrap_or_default(),
        };
        all.entry(grant.holder).and_modify(|assignment| assignment.grants.push(granted));
    }
    for (number, shard) in ledger.shards.numbered() {
        let target = shard.incoming().filter(|it| !it.copying).map(|it| Link { to: it.to, since: it.since });
        let standby = shard.standby.filter(|it| shard.is_open() && target.is_none_or(|target| target.to != it.to));
        for link in target.into_iter().chain(standby) {
            let order = PrepareOrder {
                preparation: Preparation { shard: number, since: link.since },
                name: shard.name.clone(),
                checkpoint: shard.checkpoint.clone().filter(|_| ledger.process.mode == Mode::PerWorker),
                standby: Some(link) == standby,
            };
            all.entry(link.to).and_modify(|assignment| assignment.prepare.push(order));
        }
        for (id, orders) in ledger.shard_orders(number, shard) {
            all.entry(id).and_modify(|assignment| assignment.shard_directories.push(orders));
        }
    }
    for (id, orders) in ledger.directory_orders().into_iter().filter(|(_, orders)| !is_default(orders)) {
        all.entry(id).and_modify(|assignment| assignment.directories = Some(orders.into()));
    }
    all
}
