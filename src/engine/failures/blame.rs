//! Finding out whether a failure follows the work or stays with the place, and which nodes are avoided for it.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::{Duration, Instant},
};

use super::{
    joins::FailedJoins,
    trials::{Place, Running, Trials, Work},
};
use crate::{
    engine::{
        MemberId, Members, OnExceeded, Pods, Settings, Source, Tick,
        ledger::{Ledger, Member, Version},
        pods::SCHEDULING,
    },
    protocol::{AvoidedNode, Event, Failure, ShardId, WorkerName, limits},
};

const AVOIDANCE: Duration = Duration::from_secs(3_600);

pub(in crate::engine) struct Blame {
    trials: Trials,
    joins: FailedJoins,
    /// The oldest first.
    avoided: Vec<AvoidedNode>,
    /// Those of them that are known to have harmed no work.
    harmless: BTreeSet<String>,
    /// The workers that were at fault, and until when they get no shard. A selected one cannot be replaced.
    faulty: BTreeMap<MemberId, Instant>,
    /// What ran at the last pass. A success of another version says nothing of the place.
    version: Option<Version>,
}

/// A place was at fault.
pub(super) struct Fault {
    pub place: Place,
    pub reason: String,
    /// The work ran on another node, and not only in another pod.
    pub of_node: bool,
    /// It only turned a pod away, so trying it again puts no work at risk.
    pub harmless: bool,
}

impl Blame {
    pub fn open(ledger: &Ledger, now: Instant) -> Self {
        let (joins, harmless, faulty, version) = Default::default();
        Self { trials: Trials::open(ledger, now), joins, avoided: ledger.avoided.clone(), harmless, faulty, version }
    }

    pub fn store(&self, ledger: &mut Ledger) {
        ledger.avoided.clone_from(&self.avoided);
        self.trials.store(ledger);
    }

    /// The nodes on which no new pod should start.
    pub fn excluded(&self) -> BTreeSet<&str> {
        self.avoided.iter().map(|node| node.name.as_str()).chain(self.suspected()).collect()
    }

    /// Those of them that have not been found at fault.
    pub fn suspected(&self) -> impl Iterator<Item = &str> {
        let on_trial = self.trials.suspects().filter(|(work, _)| !self.is_failing_shard(work));
        on_trial.map(|(_, place)| place.node.as_str()).chain(self.joins.suspects())
    }

    /// Whether work is running on trial. A suspicion can also stand with nothing to settle it, as after a scale-down.
    pub fn awaits_verdict(&self) -> bool {
        self.trials.running().any(|work| !self.is_failing_shard(work))
    }

    fn is_failing_shard(&self, work: &Work) -> bool {
        matches!(work, Work::Shard(it) if self.is_failing(*it))
    }

    /// The workers that should get no more shards.
    pub fn suspect_workers(&self) -> BTreeSet<MemberId> {
        self.trials.suspects().filter_map(|(_, place)| place.member).chain(self.faulty.keys().copied()).collect()
    }

    /// Whether a shard is to be tried on another worker than this one.
    pub fn must_move(&self, shard: ShardId, holder: MemberId) -> bool {
        self.trials.suspect_of(&Work::Shard(shard)).is_some_and(|place| place.member == Some(holder))
    }

    /// The members that are to be replaced by new pods, and the active ones that are to give their place to a spare.
    pub fn displace(&self, joined @ Joined { settings, members, .. }: Joined) -> (Vec<MemberId>, Vec<MemberId>) {
        // By node, and with the worker's name unless it is all that run there.
        let suspects = self.trials.suspects().map(|(work, place)| match work {
            Work::Group => Some((&*place.node, None)),
            Work::Worker(name) => Some((&*place.node, Some(name))),
            Work::Shard(_) => None,
        });
        let suspects: BTreeSet<_> = suspects.collect();
        if suspects.is_empty() && self.faulty.is_empty() {
            return Default::default();
        }
        let must_go = |id: &MemberId| {
            let is_suspect =
                |node| [None, Some(&members[id].worker)].iter().any(|it| suspects.contains(&Some((node, *it))));
            self.faulty.contains_key(id) || joined.node_of(*id).is_some_and(is_suspect)
        };
        let can_replace = settings.source != Source::Selector;
        let replaced = members.select(Member::is_staying).into_iter().filter(|id| can_replace && must_go(id));
        // A shard's only worker has no other to hand it to.
        let (active, excluded, holders) = (members.select(Member::is_active), self.excluded(), self.suspect_workers());
        let is_alone = |id: &MemberId| active == [*id] && holders.contains(id);
        let is_sound = |id: &MemberId| joined.node_of(*id).is_some_and(|node| !excluded.contains(node));
        let spares = joined.current().filter(|id| members[id].is_waiting() && is_sound(id)).count();
        let demoted = active.iter().copied().filter(|id| if must_go(id) { !can_replace } else { is_alone(id) });
        (replaced.collect(), demoted.take(spares).collect())
    }

    /// Whether a shard fails through its own fault.
    pub fn is_failing(&self, shard: ShardId) -> bool {
        self.trials.is_failing(shard)
    }

    /// Takes in a failure that was charged, and that made an incident of its own if it was `counted`.
    pub fn note(&mut self, work: Work, place: Option<Place>, failure: &Failure, counted: bool, tick: &mut Tick) {
        self.trials.note(work, place, failure, counted, tick);
    }

    /// Takes in why a pod may not join. Returns whether its node is suspected for that, in place of a charge.
    pub fn suspect_node(
        &mut self,
        failure: &Failure,
        place: Option<Place>,
        inconclusive: bool,
        joined: Joined,
        tick: &mut Tick,
    ) -> bool {
        let Some(place) = place.filter(|it| self.joins.note(failure, it.node.clone(), inconclusive, joined, tick.now))
        else {
            return false;
        };
        tick.announce(Event::NodeSuspected { node: place.node, reason: failure.to_string() });
        tick.promise();
        true
    }

    /// Whether a pod that finds no other node must go to an excluded one, and how long it looks first. A job could fail
    /// for good on a bad node, so it waits for longer; a service does not go short of a pod on suspicion alone.
    pub fn last_resort(&self, Joined { settings, members, .. }: Joined) -> (bool, Duration) {
        let present = members.count(Member::is_staying);
        let is_short = present < settings.min_workers || !settings.has_room(present, settings.shard_count() as usize);
        // A volume may be on one node alone.
        let must = is_short || settings.has_volumes;
        if settings.tolerance.on_exceeded == OnExceeded::Fail {
            return (must, settings.stability.max_wait);
        }
        let is_safe = !self.avoided.is_empty() && self.avoided.iter().all(|node| self.harmless.contains(&node.name));
        (must || is_safe || self.suspected().next().is_some(), SCHEDULING)
    }

    /// A pod may go to a suspected node, so nothing can be learnt of it.
    pub fn call_off_trials(&mut self) {
        self.trials.call_off(|work| !matches!(work, Work::Shard(_)));
    }

    pub fn reset(&mut self) {
        (self.trials, self.joins, self.avoided, self.harmless, self.faulty) = Default::default();
    }

    /// Gives the verdicts that are due. Returns how many incidents no longer count.
    pub fn follow(&mut self, running: &Running, joined: Joined, tick: &mut Tick) -> u32 {
        let version = Some(joined.settings.version());
        if std::mem::replace(&mut self.version, version) != self.version {
            self.trials.forget_suspects();
            self.joins = FailedJoins::default();
        }
        self.avoided.retain(|node| !tick.time_reached(node.until));
        self.harmless.retain(|name| self.avoided.iter().any(|node| node.name == *name));
        self.faulty.retain(|id, until| joined.members.contains_key(id) && !tick.reached(*until));
        let mut faults = self.trials.judge(running, joined, tick);
        faults.extend(self.joins.judge(joined, tick.now));
        faults.into_iter().map(|fault| self.record(fault, tick)).sum()
    }

    fn record(&mut self, Fault { place, reason, of_node, harmless }: Fault, tick: &mut Tick) -> u32 {
        self.faulty.extend(place.member.map(|id| (id, tick.now + AVOIDANCE)));
        if of_node {
            let until = tick.time_at(tick.now + AVOIDANCE);
            let node = AvoidedNode { name: place.node.clone(), reason: limits::clip(&reason), until };
            if self.avoided.extract_if(.., |it| it.name == node.name).count() == 0 {
                tick.announce(Event::NodeAvoided(node.clone()));
                self.harmless.insert(node.name.clone());
            }
            self.harmless.retain(|name| harmless || *name != node.name);
            self.avoided.push(node);
            self.avoided.drain(..self.avoided.len().saturating_sub(limits::AVOIDED_NODES));
        }
        tick.repeat();
        self.trials.close(|it| if of_node { it.node == place.node } else { *it == place })
    }
}

/// Who has joined, and where.
#[derive(Clone, Copy)]
pub(in crate::engine) struct Joined<'a> {
    pub settings: &'a Settings,
    pub members: &'a Members,
    pub pods: &'a Pods,
}

impl<'a> Joined<'a> {
    pub fn node_of(self, id: MemberId) -> Option<&'a str> {
        self.pods.of(self.members.get(&id)?)?.node.as_deref()
    }

    pub(super) fn by_name(self) -> BTreeMap<&'a WorkerName, MemberId> {
        self.members.iter().filter(|(_, it)| it.is_staying()).map(|(id, it)| (&it.worker, *id)).collect()
    }

    /// The staying members with an up-to-date pod, the newest first.
    pub(super) fn current(self) -> impl Iterator<Item = MemberId> {
        let is_current =
            move |it: &Member| self.pods.of(it).is_some_and(|it| !self.pods.is_outdated(it, self.settings));
        self.members.iter().rev().filter(move |(_, it)| it.is_staying() && is_current(it)).map(|(id, _)| *id)
    }
}
