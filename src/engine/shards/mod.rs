//! Shards: who holds each, and what their holders report and store.

mod affinity;
mod checkpoints;
mod completion;
mod crashes;
mod directories;
mod drain;
mod homes;
mod load;
mod moves;
mod names;
mod permits;
pub mod placement;
mod rebalancing;
mod resharding;
mod scheduling;
mod standbys;
mod start_deadlines;

use std::{collections::BTreeSet, time::Duration};

use foldhash::HashMap;

pub(super) use self::{completion::Attempt, moves::Missed, permits::counts as permit_counts};
use self::{
    completion::Retries, crashes::Crashes, directories::Directories, drain::Drain, homes::Homes, load::Loads,
    moves::Moves, names::Names, permits::Permits, resharding::Resharder, scheduling::Scheduler,
    start_deadlines::StartDeadlines,
};
use super::{
    Cluster, MemberId, Note, Rollout, Settings, Tick,
    ledger::{Grant, Ledger, Member, MemberTable, ShardTable},
};
use crate::protocol::{
    Assignment, Code, Duty, Failure, Heartbeat, Permit, Problem, Revision, ShardDirectoryReport, ShardId, TakePermit,
    Vitals,
};

pub(super) struct Shards {
    table: ShardTable,
    moves: Moves,
    scheduler: Scheduler,
    drain: Drain,
    loads: Loads,
    permits: Permits,
    crashes: Crashes,
    starts: StartDeadlines,
    homes: Homes,
    resharder: Resharder,
    names: Names,
    retries: Retries,
    directories: Directories,
}

impl Shards {
    pub fn open(ledger: &Ledger, settings: &Settings, tick: &Tick) -> Self {
        let mut table = ledger.shards.clone();
        names::follow_env(&mut table, &settings.shard_list, tick);
        let (moves, drain, loads, crashes, starts, homes, retries, directories) = Default::default();
        let (permits, resharder) = (Permits::open(ledger, tick.now), Resharder::open(ledger));
        Self {
            table,
            moves,
            scheduler: Scheduler::open(ledger, tick),
            drain,
            loads,
            permits,
            crashes,
            starts,
            homes,
            resharder,
            names: Names::open(ledger),
            retries,
            directories,
        }
    }

    pub fn store(&self, ledger: &mut Ledger) {
        ledger.shards = self.table.clone();
        self.permits.store(ledger);
        self.resharder.store(ledger);
        self.names.store(ledger);
    }

    pub fn table(&self) -> &ShardTable {
        &self.table
    }

    pub fn stop_orders(&self) -> Vec<(MemberId, Revision)> {
        self.table.iter().filter_map(|shard| shard.grant?.stop_order()).collect()
    }

    pub fn is_at_reserve(&self, settings: &Settings) -> bool {
        self.permits.is_at_reserve(settings)
    }

    /// Why the shards go on under another count, or other names, than the spec's.
    pub fn refusal(&self, settings: &Settings) -> Option<Note> {
        match settings.shard_list.names {
            Some(_) => self.names.refusal(),
            None => self.resharder.plan(&self.table, settings).err(),
        }
    }

    /// The waiting members that hold a shard, or have state that no member of the group has yet.
    pub fn serving(&self, members: &MemberTable) -> BTreeSet<MemberId> {
        let waiting = members.select(Member::is_waiting);
        let has_heirs = !waiting.is_empty() && members.count(Member::is_active) > 0;
        let stranded = self.table.iter().take_while(|_| has_heirs).filter(|it| directories::is_stranded(it, members));
        let sources = stranded.flat_map(|it| it.sources()).filter(|id| waiting.binary_search(id).is_ok());
        self.table.keepers(waiting.clone()).into_iter().chain(sources).collect()
    }

    /// For the histories: that of the failure's shard, or if it is a whole worker's, of each that the worker has.
    pub fn note_failure(&mut self, id: MemberId, failure: &Failure) {
        let shards = failure.shard.map_or_else(|| self.table.select(|_, it| it.keeper() == Some(id)), |it| vec![it]);
        shards.into_iter().for_each(|shard| self.table.note_failure(shard, failure));
    }

    pub fn note_crash(&mut self, shard: ShardId, holder: MemberId, tick: &mut Tick) {
        self.crashes.note(&mut self.table, shard, holder, tick);
        self.starts.restart(shard);
    }

    /// Takes the shards from those that have not got them running in time, and returns which.
    pub fn revoke_late(&mut self, settings: &Settings, tick: &mut Tick) -> Vec<(ShardId, MemberId)> {
        let late = self.starts.revoke_late(&mut self.table, &self.permits, &self.directories, settings, tick);
        late.iter().for_each(|(shard, id)| self.scheduler.note_missed(*shard, Some(*id), settings, tick.now));
        late
    }

    pub fn load(&self, id: MemberId, cluster: &Cluster) -> Vitals {
        self.loads.vitals(id, cluster)
    }

    pub fn take_move_times(&mut self) -> Vec<Duration> {
        self.moves.take_times()
    }

    /// Whether a leaving worker's shards wait for a new pod.
    pub fn awaits_newcomer(&mut self, cluster: &Cluster, tick: &mut Tick) -> bool {
        self.homes.awaits_any() || !self.drain.lingering(&self.table, cluster, tick).is_empty()
    }

    /// Takes in a heartbeat from a member whose stored assignment is `told`.
    pub fn take_report(
        &mut self,
        id: MemberId,
        heartbeat: &Heartbeat,
        told: &Assignment,
        Cluster { members, settings, .. }: &Cluster,
        tick: &mut Tick,
    ) -> Vec<Attempt> {
        self.take_troubles(&heartbeat.unstorable, told, tick);
        self.store_final_checkpoints(&members[&id].pod_uid, &heartbeat.checkpoints, members, tick);
        let nothing = ShardDirectoryReport::default();
        let report = heartbeat.shard_directories.as_deref().filter(|_| members[&id].keeps_shard_state());
        let report = report.unwrap_or(&nothing);
        self.directories.take_report(&mut self.table, id, report, told, tick);
        self.directories.take_refusals(&mut self.table, id, &report.refusals, members, tick);
        let attempts = self.take_endings(&members[&id].pod_uid, &heartbeat.ended, members, settings, tick);
        let held: HashMap<_, _> = heartbeat.holding.iter().map(|it| ((it.duty, it.token), it.starting)).collect();
        for granted in &told.grants {
            let Duty::Shard(shard) = granted.duty else { continue };
            let grant = self.table.find(shard).and_then(|it| it.grant).filter(|grant| grant.token == granted.token);
            let Some(mut grant) = grant else { continue };
            let starting = held.get(&(granted.duty, granted.token));
            grant.running = starting == Some(&false);
            let grant = Some(grant).filter(|grant| starting.is_some() || !grant.is_released_at(heartbeat.revision));
            if self.table[shard.0 as usize].grant != grant {
                tick.set(&mut self.table.edit(shard).grant, grant);
            }
        }
        Moves::take_preparations(&mut self.table, id, heartbeat, told, tick);
        if let Some(load) = &heartbeat.load {
            self.loads.take(id, load, told, tick.now);
        }
        attempts
    }

    /// Returns the revision that counts the permit, if one is given.
    pub fn take_permit(
        &mut self,
        caller: MemberId,
        request: &TakePermit,
        settings: &Settings,
        tick: &mut Tick,
    ) -> Result<(Permit, Option<Revision>), Problem> {
        let permits = settings.permits.ok_or_else(no_permits)?;
        let (grant, duty) = (self.table.find(request.shard).and_then(|shard| shard.grant), Duty::Shard(request.shard));
        if !grant.is_some_and(|grant| grant.holder == caller && grant.token == request.token) {
            return Err(Grant::stale(duty, request.token));
        }
        self.permits.take(request, permits, tick)
    }

    /// Takes shards from those that may not keep them, and carries moves a step on.
    pub fn reclaim(&mut self, cluster: &Cluster, rollout: &Rollout, tick: &mut Tick) -> Vec<Missed> {
        self.permits.expire(tick);
        let handing_over = self.drain.handing_over(&self.table, cluster, tick);
        let may_keep = |id| cluster.members[&id].is_active() || handing_over.contains(&id);
        let grants = self.table.numbered().filter_map(|(shard, it)| Some((shard, it.grant?)));
        for (shard, grant) in grants.filter(|(_, grant)| !may_keep(grant.holder)).collect::<Vec<_>>() {
            let (shard, holder) = (self.table.edit(shard), &cluster.members[&grant.holder]);
            (shard.grant, shard.lapsed) = (grant.reclaim(holder, tick.revision()), grant.lapse(holder));
            shard.home = cluster.settings.has_volumes.then(|| cluster.index_of(grant.holder)).flatten();
        }
        self.homes.follow(&self.table, cluster, tick);
        if !cluster.group.has_ended() {
            self.follow_spec(&cluster.settings, tick);
        }
        self.retries.follow(tick);
        self.crashes.follow(&mut self.table, tick);
        let canaries: BTreeSet<_> = rollout.pairs(&self.table, cluster, tick).iter().map(|pair| pair.new).collect();
        let mut missed = self.directories.follow(&mut self.table, cluster, tick);
        self.forget_replaced();
        missed.retain(|it| cluster.members.contains_key(&it.target));
        missed.extend(self.moves.follow(&mut self.table, &canaries, &self.directories, cluster, tick));
        for Missed { shard, target, .. } in &missed {
            let avoided = (!rollout.is_on_trial(*target, cluster)).then_some(*target);
            self.scheduler.note_missed(*shard, avoided, &cluster.settings, tick.now);
        }
        missed
    }

    fn follow_spec(&mut self, settings: &Settings, tick: &mut Tick) {
        match &settings.shard_list.names {
            Some(names) => self.names.follow(&mut self.table, names, tick),
            None => self.resharder.follow(&mut self.table, settings, tick),
        }
        if !settings.completes() {
            completion::reopen(&mut self.table);
        }
        names::follow_env(&mut self.table, &settings.shard_list, tick);
        names::follow_pauses(&mut self.table, &settings.shard_list, tick);
    }

    pub fn choose_standbys(&mut self, cluster: &Cluster, tick: &Tick) {
        standbys::follow(&mut self.table, cluster, tick);
    }

    pub fn trim_history(&mut self, members: &MemberTable) {
        self.table.trim_history(members.len());
    }

    pub fn forget(&mut self, id: MemberId) {
        self.directories.forget(id);
        self.scheduler.forget(id);
        self.loads.forget(id);
    }
}

pub(super) fn no_permits() -> Problem {
    Code::NotFound.because("the spec has no shards.startPermits")
}

pub(super) fn no_such(shard: impl std::fmt::Display) -> Problem {
    Code::NotFound.because(format!("there is no shard {shard}"))
}
