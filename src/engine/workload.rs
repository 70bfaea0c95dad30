//! The two kinds of work. The mode is asked once, here, and each step in which they differ has one arm for each.

use std::collections::BTreeSet;

use super::{
    Cluster, Failures, Group, MemberId, Ranks, Rollout, Settings, Shards, Sizing, Source, Tick,
    group::{Headcount, NextEpoch},
    ledger::{Ledger, Member},
};
use crate::protocol::{Mode, Revision};

pub(super) enum Workload {
    /// All processes start and stop together.
    Ranks(Box<Ranks>),
    /// Each worker goes on by itself, with any shards that it holds.
    Service(Box<Shards>),
}

/// The out-of-date workers whose turn has come.
#[derive(Default)]
pub(super) struct Retirement {
    pub workers: Vec<MemberId>,
    /// They are the whole group.
    pub starts_over: bool,
}

#[derive(PartialEq)]
pub(super) enum Restart {
    InPlace,
    OnNewPods,
}

impl Workload {
    pub fn open(ledger: &Ledger, settings: &Settings, tick: &Tick) -> Self {
        match settings.process.mode {
            Mode::PerRank => Self::Ranks(Ranks::open(ledger).into()),
            Mode::PerWorker | Mode::PerShard => Self::Service(Shards::open(ledger, settings, tick).into()),
        }
    }

    pub fn store(&self, ledger: &mut Ledger) {
        match self {
            Self::Ranks(ranks) => ranks.store(ledger),
            Self::Service(shards) => shards.store(ledger),
        }
    }

    pub fn ranks(&self) -> Option<&Ranks> {
        if let Self::Ranks(ranks) = self { Some(ranks) } else { None }
    }

    pub fn ranks_mut(&mut self) -> Option<&mut Ranks> {
        if let Self::Ranks(ranks) = self { Some(ranks) } else { None }
    }

    pub fn shards(&self) -> Option<&Shards> {
        if let Self::Service(shards) = self { Some(shards) } else { None }
    }

    pub fn shards_mut(&mut self) -> Option<&mut Shards> {
        if let Self::Service(shards) = self { Some(shards) } else { None }
    }

    /// Who has been told to stop something and has not, and by which revision.
    pub fn stop_orders(&self, cluster: &Cluster) -> Vec<(MemberId, Revision)> {
        match self {
            Self::Ranks(ranks) => ranks.stop_orders(cluster),
            Self::Service(shards) => shards.stop_orders(),
        }
    }

    /// The waiting members that may not join the group yet.
    pub fn untried(&self, rollout: &Rollout, cluster: &Cluster) -> BTreeSet<MemberId> {
        let untried = self.shards().into_iter().flat_map(|shards| rollout.untried(shards.table(), cluster));
        // Two pods of one worker are never in the group together.
        let is_staying = |id: &MemberId| cluster.members.get(id).is_some_and(Member::is_staying);
        let waits = |id: &MemberId| cluster.members.get(id).is_some_and(Member::is_waiting);
        let second = cluster.pods.surge_members().filter(|(new, old)| waits(new) && is_staying(old));
        untried.chain(second.map(|(new, _)| new)).collect()
    }

    /// The waiting members that have work to go on with.
    pub fn serving(&self, cluster: &Cluster) -> BTreeSet<MemberId> {
        self.shards().map(|it| it.serving(&cluster.members)).unwrap_or_default()
    }

    /// The members at work on a shard that will end, which a smaller size should spare.
    pub fn busy(&self, cluster: &Cluster) -> BTreeSet<MemberId> {
        let shards = self.shards().filter(|_| cluster.settings.completes());
        shards.map(|it| it.table().holders()).unwrap_or_default()
    }

    /// Absent unless idle workers are to be shed.
    pub fn workers_needed(&self, settings: &Settings) -> Option<u32> {
        self.shards().filter(|_| settings.source != Source::Selector)?.workers_needed(settings)
    }

    pub fn next_epoch(
        &mut self,
        sizing: &mut Sizing,
        headcount: Headcount,
        failures: &Failures,
        cluster: &Cluster,
        tick: &mut Tick,
    ) -> Option<NextEpoch> {
        match self {
            Self::Ranks(ranks) => {
                ranks.resize(sizing.for_ranks(cluster, headcount, tick)?, failures.back_off_until(), cluster, tick)
            }
            Self::Service(shards) => {
                let size =
                    sizing.for_service(cluster, headcount, |tick| shards.awaits_newcomer(cluster, tick), tick)?;
                Some(NextEpoch { size, runs: size > 0, cause: None })
            }
        }
    }

    pub fn retire(&mut self, rollout: &mut Rollout, cluster: &Cluster, tick: &mut Tick) -> Retirement {
        match self {
            Self::Ranks(_) if !rollout.ranks_may_stop(cluster, tick) => Retirement::default(),
            Self::Ranks(_) => Retirement { workers: cluster.old_workers(), starts_over: true },
            Self::Service(shards) => {
                let passed = rollout.judge_trials(shards.table(), cluster, tick);
                passed.iter().for_each(|pair| shards.set_newcomer(pair.new, false));
                let may_move = !shards.is_at_reserve(&cluster.settings);
                let first = may_move.then(|| rollout.make_room(shards.table(), cluster, tick)).flatten();
                Retirement { workers: passed.iter().map(|pair| pair.old).chain(first).collect(), starts_over: false }
            }
        }
    }

    /// Starts the work afresh.
    pub fn restart(&mut self, group: &Group, tick: &mut Tick) -> Restart {
        match self {
            Self::Ranks(ranks) => {
                ranks.stop_blamelessly(group, tick);
                Restart::InPlace
            }
            Self::Service(shards) => {
                shards.retry_failed();
                Restart::OnNewPods
            }
        }
    }

    pub fn forget(&mut self, id: MemberId) {
        match self {
            Self::Ranks(ranks) => ranks.forget(id),
            Self::Service(shards) => shards.forget(id),
        }
    }
}
