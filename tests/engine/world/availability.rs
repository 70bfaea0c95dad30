//! P9 and P10: healthy work is stopped only for something better, and `Ready` holds only while the work runs.

use std::{
    collections::{BTreeMap, BTreeSet},
    mem,
    time::Duration,
};

use elastic_cluster::{
    agent::Part,
    engine::{Pod, Record, RosterWorker, Settings, ShardState, Summary},
    protocol::{Duty, Event, Mode, Revision, ShardId, WorkerName, WorkerState},
};

use super::{Node, PodId, Run, World, leader::LONGEST_LISTING, seconds};

/// The time for a leader to give up a call that was lost, and then to notice a silence.
const STATUS_LAG: Duration = Duration::from_secs(16);

#[derive(Default)]
pub(super) struct Availability {
    /// The workers that a person has asked to leave.
    pub drained: BTreeSet<WorkerName>,
    /// The pods whose agents have had SIGTERM.
    pub signalled: BTreeSet<PodId>,
    /// A leader may be acting on any earlier spec.
    had_no_surge: bool,
    /// Since when one leader has called the cluster ready without each shard or rank.
    missing: BTreeMap<(usize, u32), Duration>,
}

impl Availability {
    pub fn note_settings(&mut self, settings: &Settings) {
        self.had_no_surge |= settings.max_surge == 0;
    }
}

/// The fewest workers that a leader was asked for, in the passes that go into one write.
#[derive(Default)]
pub(super) struct FewestWanted {
    last_write: Option<(Revision, u32)>,
    since: Option<u32>,
    now: Option<u32>,
}

impl FewestWanted {
    pub fn note(&mut self, wanted: u32) {
        (self.now, self.since) = (Some(wanted), Some(self.since.unwrap_or(wanted).min(wanted)));
    }

    /// A write that is repeated has no later pass in it.
    pub fn in_write(&mut self, revision: Revision) -> u32 {
        self.last_write.take_if(|last| last.0 != revision);
        let next = || (revision, mem::replace(&mut self.since, self.now).expect("a leader has seen the spec"));
        self.last_write.get_or_insert_with(next).1
    }
}

impl World {
    /// A worker that is at work is told to leave only once another pod has shown that it can run. `wanted` is as the
    /// writer saw it, since an edit can overtake a write.
    pub(super) fn check_retirements(&self, before: &Record, after: &Record, wanted: u32) {
        let Availability { drained, had_no_surge, .. } = &self.availability;
        let (before, after) = (before.workers(), after.workers());
        let has_ended_or_is_suspended = after.iter().all(|it| it.position.is_none());
        let is_too_large = before.iter().filter(|it| it.position.is_some()).count() as u32 > wanted;
        if *had_no_surge || has_ended_or_is_suspended || is_too_large {
            return;
        }
        let is_retired = |it: &&RosterWorker| {
            it.state == WorkerState::Active
                && !drained.contains(&it.name)
                && after.iter().any(|now| now.pod == it.pod && now.state == WorkerState::Leaving)
        };
        for worker in before.iter().filter(is_retired) {
            let Some((id, old)) = self.pod_named(&worker.pod).filter(|(id, pod)| self.is_at_work(*id, pod)) else {
                continue;
            };
            let suspects =
                |it: &Event| matches!(it, Event::NodeSuspected { node, .. } if Some(node) == old.node.as_ref());
            if self.events.iter().any(suspects) {
                continue;
            }
            // A restart replaces a service's pods with others of the same template.
            let renews = self.restart.is_some() && self.settings().process.mode != Mode::PerRank;
            let replaces = |other: &RosterWorker| {
                self.pod_named(&other.pod)
                    .is_none_or(|(new, pod)| pod.template_hash != old.template_hash || (renews && new > id))
            };
            assert!(before.iter().chain(&after).any(replaces), "P9: pod {id} must go, and no new pod has registered");
        }
    }

    /// Looks twice a second, while the leader can read and write.
    pub(super) fn watch_readiness(&mut self) {
        self.after(seconds(0.5), Self::watch_readiness);
        let earlier = mem::take(&mut self.availability.missing);
        let Some(leader) = self.leader().filter(|leader| self.can_report(*leader)) else { return };
        let Some(summary) = self.try_summary().filter(|it| it.idle.is_none() && it.outcome.is_none()) else { return };
        let lag = STATUS_LAG + seconds(if self.crowded { LONGEST_LISTING } else { 0.0 });
        for part in self.missing_work(&summary) {
            let since = *earlier.get(&(leader, part)).unwrap_or(&self.now);
            assert!(self.now < since + lag, "P10: it is Ready, and part {part} has not run since {since:?}");
            self.availability.missing.insert((leader, part), since);
        }
    }

    /// The shards or ranks that no process works on.
    fn missing_work(&self, summary: &Summary) -> Vec<u32> {
        let ranked = summary.shards.is_none() && self.runs.iter().any(|run| matches!(run.part, Part::Rank { .. }));
        let is_done = |run: &&Run| ranked && run.finished && run.epoch == summary.epoch;
        let alive = self.alive().filter(|run| !self.is_frozen(Node::Pod(run.pod)));
        let running = alive.chain(self.runs.iter().filter(is_done)).flat_map(|run| {
            let shards = run.duties.keys().filter_map(|duty: &Duty| Option::<ShardId>::from(*duty)).map(|it| it.0);
            shards.chain(if let Part::Rank { rank, .. } = run.part { Some(rank) } else { None })
        });
        let running: BTreeSet<_> = running.collect();
        if ranked {
            return (0..summary.world_size).filter(|rank| !running.contains(rank)).collect();
        }
        // Shards that end take turns.
        let is_due = |state| state == ShardState::Active || (!self.shards_end() && state != ShardState::Paused);
        let idle = self.shards().into_iter().filter(|it| !running.contains(&it.shard.0) && is_due(it.state));
        idle.map(|it| it.shard.0).collect()
    }

    fn shards_end(&self) -> bool {
        self.spec["shards"]["completion"] == "OnSuccess"
    }

    fn can_report(&self, leader: usize) -> bool {
        let (network, ends) = (&self.network, [Node::Replica(leader), Node::Api]);
        let is_cut = network.cut.contains(&(ends[0], ends[1])) || network.cut.contains(&(ends[1], ends[0]));
        let is_away = ends.iter().any(|node| self.is_frozen(*node) || network.isolated.contains(node));
        let is_behind = self.now < self.replicas[leader].watch_stalled_until;
        !(is_cut || is_away || is_behind || self.api.refuses_ledger_writes) && network.loss + network.lateness == 0.0
    }

    fn pod_named(&self, name: &str) -> Option<(PodId, &Pod)> {
        self.api.watched.pods.iter().map(|(id, (_, pod))| (*id, pod)).rfind(|(_, pod)| pod.name == name)
    }

    fn is_at_work(&self, id: PodId, pod: &Pod) -> bool {
        // A worker with no shard left is shed, even if it is the coordinator.
        let is_work = |duty: &Duty| *duty != Duty::Coordinator || !self.shards_end();
        let has_work = |run: &Run| {
            run.pod == id && run.signalled.is_none() && (run.part != Part::Worker || run.duties.keys().any(is_work))
        };
        pod.slot.is_some()
            && !pod.is_finished()
            && !self.availability.signalled.contains(&id)
            && self.alive().any(has_work)
    }
}
