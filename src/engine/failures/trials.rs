//! Work that fails twice running in one place is tried in another.

use std::{
    cell::LazyCell,
    collections::{BTreeMap, BTreeSet},
    time::{Duration, Instant},
};

use super::blame::{Fault, Joined};
use crate::{
    engine::{
        MemberId, Tick,
        ledger::{Ledger, Member, ShardSet, ShardTable},
    },
    protocol::{Event, Failure, FailureReason, ShardId, WorkerName},
};

/// A shard that has failed so often where it is has found no other worker. It is failing until it has one.
const FAILURES_IN_PLACE: u32 = 4;
/// A case is dropped if its work neither runs nor fails for so long.
pub(super) const STALE: Duration = Duration::from_secs(3_600);

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(in crate::engine) enum Work {
    /// All ranks together.
    Group,
    /// Whatever ends a pod with it.
    Worker(WorkerName),
    Shard(ShardId),
}

#[derive(Clone, Debug, PartialEq)]
pub(in crate::engine) struct Place {
    pub node: String,
    /// For a shard, which can fail in one pod of a sound node.
    pub member: Option<MemberId>,
}

/// What is known to run.
pub(in crate::engine) struct Running<'a> {
    pub ranks: bool,
    pub shards: Option<&'a ShardTable>,
    /// Pods of two versions run, so work that fails in one and runs in another says nothing of either's node.
    pub two_versions: bool,
}

#[derive(Default)]
pub(super) struct Trials {
    cases: BTreeMap<Work, Case>,
    /// The shards that are at fault themselves, or cannot be tried elsewhere.
    failing: ShardSet,
    /// The suspected nodes that have been told of.
    announced: BTreeSet<String>,
    /// When each worker last had a shard fail that was not failing anyway.
    last_failures: BTreeMap<MemberId, Instant>,
}

/// A run of failures.
struct Case {
    stage: Stage,
    began: Instant,
    last: Instant,
    longest_run: Duration,
    /// How many incidents it has been charged.
    counted: u32,
    running_since: Option<Instant>,
}

enum Stage {
    FailedOnce(Option<Place>),
    Trial { suspect: Place, cause: String, failures: u32 },
    WorkAtFault,
}

impl Case {
    fn new(stage: Stage, now: Instant) -> Self {
        Self { stage, began: now, last: now, longest_run: Duration::ZERO, counted: 0, running_since: None }
    }

    fn suspect(&self) -> Option<&Place> {
        if let Stage::Trial { suspect, .. } = &self.stage { Some(suspect) } else { None }
    }
}

impl Trials {
    pub fn open(ledger: &Ledger, now: Instant) -> Self {
        let case = |shard: &ShardId| (Work::Shard(*shard), Case::new(Stage::WorkAtFault, now));
        Self { cases: ledger.failing.iter().map(case).collect(), failing: ledger.failing.clone(), ..Self::default() }
    }

    pub fn store(&self, ledger: &mut Ledger) {
        ledger.failing = self.failing.clone();
    }

    pub fn suspects(&self) -> impl Iterator<Item = (&Work, &Place)> {
        self.cases.iter().filter_map(|(work, case)| Some((work, case.suspect()?)))
    }

    /// The work that has a suspect, and is running.
    pub fn running(&self) -> impl Iterator<Item = &Work> {
        self.cases.iter().filter(|(_, case)| case.suspect().is_some() && case.running_since.is_some()).map(|it| it.0)
    }

    /// The place that this work is to be tried without.
    pub fn suspect_of(&self, work: &Work) -> Option<&Place> {
        self.cases.get(work)?.suspect()
    }

    pub fn is_failing(&self, shard: ShardId) -> bool {
        self.failing.contains(&shard)
    }

    /// Without a `place`, as under `local`, there is no other to try.
    pub fn note(&mut self, work: Work, place: Option<Place>, failure: &Failure, counted: bool, tick: &mut Tick) {
        let (now, member) = (tick.now, place.as_ref().and_then(|place| place.member));
        // A shard that has not started in time is moved at once, so it never fails twice in one place.
        let hangs = matches!(work, Work::Shard(_)) && failure.reason == FailureReason::StartTimedOut;
        let goes_on = |case: &Case| hangs || !matches!(&case.stage, Stage::FailedOnce(at) if *at != place);
        let earlier = self.cases.remove(&work).filter(goes_on);
        let mut case = match earlier {
            None => Case::new(Stage::FailedOnce(place), now),
            Some(case) => {
                let stage = match (case.stage, place) {
                    (Stage::FailedOnce(Some(suspect)), Some(place)) if place == suspect => {
                        if self.announced.insert(suspect.node.clone()) {
                            let reason = format!("work has failed there twice running: {failure}");
                            tick.announce(Event::NodeSuspected { node: suspect.node.clone(), reason });
                        }
                        Stage::Trial { suspect, cause: failure.to_string(), failures: 2 }
                    }
                    (Stage::Trial { suspect, cause, failures }, Some(place))
                        if place == suspect && member.is_some() =>
                    {
                        Stage::Trial { suspect, cause, failures: failures.saturating_add(1) }
                    }
                    _ => Stage::WorkAtFault,
                };
                Case { stage, last: now, longest_run: case.longest_run.max(now - case.last), ..case }
            }
        };
        (case.counted, case.running_since) = (case.counted + u32::from(counted), None);
        if let Work::Shard(shard) = work {
            self.last_failures.extend(member.filter(|_| !self.failing.contains(&shard)).map(|id| (id, now)));
            if matches!(case.stage, Stage::WorkAtFault | Stage::Trial { failures: FAILURES_IN_PLACE.., .. })
                && !self.failing.contains(&shard)
            {
                self.failing.insert(shard);
            }
        }
        self.cases.insert(work, case);
        tick.repeat();
    }

    pub fn call_off(&mut self, which: impl Fn(&Work) -> bool) {
        let trials = self.cases.iter_mut().filter(|(work, case)| case.suspect().is_some() && which(work));
        trials.for_each(|(_, case)| case.stage = Stage::WorkAtFault);
    }

    pub fn forget_suspects(&mut self) {
        self.cases.retain(|work, _| matches!(work, Work::Shard(shard) if self.failing.contains(shard)));
    }

    /// Ends the cases of the places that were at fault, and returns how many incidents they were charged.
    pub fn close(&mut self, at_fault: impl Fn(&Place) -> bool) -> u32 {
        let is_closed = |_: &Work, case: &mut Case| match &case.stage {
            Stage::FailedOnce(Some(place)) | Stage::Trial { suspect: place, .. } => at_fault(place),
            _ => false,
        };
        let (closed, counted): (Vec<_>, Vec<_>) =
            self.cases.extract_if(.., is_closed).map(|(work, case)| (work, case.counted)).unzip();
        closed.iter().for_each(|work| self.end(work));
        counted.into_iter().sum()
    }

    /// Ends the cases whose work has run for long enough. One that finds a fault stays until it is [closed](Self::close).
    pub fn judge(&mut self, running: &Running, joined: Joined, tick: &mut Tick) -> Vec<Fault> {
        self.last_failures.retain(|id, _| joined.members.contains_key(id));
        let (mut faults, mut over) = (Vec::new(), Vec::new());
        let suspected: BTreeSet<_> = self.cases.values().filter_map(|case| Some(&case.suspect()?.node)).collect();
        self.announced.retain(|node| suspected.contains(node));
        let (useful, by_name) = (LazyCell::new(|| running.holders()), LazyCell::new(|| joined.by_name()));
        for (work, case) in &mut self.cases {
            let workers = match work {
                Work::Group => joined.members.select(|member| running.ranks && member.is_active()),
                Work::Worker(name) => Vec::from_iter(by_name.get(name).copied()),
                Work::Shard(shard) => Vec::from_iter(running.shards.and_then(|table| table.find(*shard)?.runner())),
            };
            case.running_since = case.running_since.or(Some(tick.now)).filter(|_| !workers.is_empty());
            let proof = case.suspect().map_or(Duration::ZERO, |_| 2 * case.longest_run);
            match case.running_since {
                Some(since) if tick.reached(since + proof.max(joined.settings.tolerance.reset_after)) => {}
                None if tick.now >= case.last + STALE || !running.knows(work) => {}
                _ => continue,
            }
            let Stage::Trial { suspect, cause, .. } = &case.stage else {
                over.push(work.clone());
                continue;
            };
            let of_node = workers.iter().all(|id| joined.node_of(*id) != Some(&suspect.node));
            // An outage of something that all shards need looks like a bad place to those that failed first.
            let is_local = workers.iter().all(|id| self.last_failures.get(id).is_none_or(|at| *at < case.began));
            let is_there = |id| joined.members.get(&id).is_some_and(Member::is_staying);
            let is_useless = suspect.member.map_or(of_node, |id| is_there(id) && !useful.contains(&id));
            if !workers.is_empty() && is_local && is_useless && !running.two_versions {
                let reason = format!("work failed there twice running, and then ran elsewhere: {cause}");
                faults.push(Fault { place: suspect.clone(), reason, of_node, harmless: false });
            } else {
                over.push(work.clone());
            }
        }
        over.iter().for_each(|work| self.end(work));
        faults
    }

    fn end(&mut self, work: &Work) {
        self.cases.remove(work);
        if let Work::Shard(shard) = work
            && self.failing.contains(shard)
        {
            self.failing.remove(shard);
        }
    }
}

impl Running<'_> {
    fn knows(&self, work: &Work) -> bool {
        !matches!(work, Work::Shard(shard) if self.shards.and_then(|table| table.find(*shard)).is_none())
    }

    fn holders(&self) -> BTreeSet<MemberId> {
        self.shards.iter().flat_map(|table| table.iter().filter_map(|shard| shard.runner())).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{
        engine::{failures::failure, fixture},
        protocol::ProcessFailure,
    };

    #[test]
    fn only_two_failures_running_on_one_node_make_it_a_suspect_and_one_elsewhere_clears_it() {
        let (mut trials, mut tick) = (Trials::default(), fixture::tick());
        let failure = failure("demo-0".into(), ProcessFailure::default(), &tick);
        let suspects = ["a", "b", "b", "c", "c"].map(|node| {
            trials.note(Work::Group, Some(Place { node: node.into(), member: None }), &failure, true, &mut tick);
            trials.suspect_of(&Work::Group).map(|place| place.node.clone())
        });
        assert_eq!(suspects, [None, None, Some("b".into()), None, None]);
    }
}
