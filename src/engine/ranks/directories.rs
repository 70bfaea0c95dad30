//! The pods' state directories: which pod keeps the versions of which, and who inherits from a pod that leaves.
//!
//! A directory changes hands only while no ranks run, and the next ranks start when all have arrived.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Instant,
};

use crate::{
    engine::{
        Cluster, MemberId, Tick,
        ledger::{Directory, DirectoryTable, Ledger, Link, Member, Stage},
    },
    protocol::{Capability, CopyOutcome, DirectoryReport, Epoch, Event, limits},
};

/// So many heirs may refuse a directory before it is given up.
const HEIRS_TRIED: usize = 3;
const GONE_EARLY: &str = "its pod has gone before the copy was confirmed, so an earlier version may be inherited";

#[derive(Default)]
pub(super) struct Directories {
    table: DirectoryTable,
    /// The last epoch whose ranks have been let go.
    released: Epoch,
    /// Since when an epoch's ranks have waited.
    waiting_since: Option<Instant>,
    /// For each directory: who has refused it, with the last reason.
    refusals: BTreeMap<MemberId, BTreeMap<MemberId, String>>,
}

/// The members that can take a copy.
struct Takers {
    active: Vec<MemberId>,
    waiting: Vec<MemberId>,
    /// Those to which a directory is on its way. One at a time, an heir is not sent the same files twice.
    busy: BTreeSet<MemberId>,
    /// How many have been picked, so that the next is another.
    picked: usize,
}

impl Directories {
    pub fn open(ledger: &Ledger) -> Self {
        let released = if ledger.awaited_directory().is_some() { Epoch::default() } else { ledger.group.epoch };
        Self { table: ledger.directories.clone(), released, ..Self::default() }
    }

    pub fn store(&self, ledger: &mut Ledger) {
        ledger.directories = self.table.clone();
    }

    pub fn take_report(&mut self, id: MemberId, report: &DirectoryReport, cluster: &Cluster, tick: &mut Tick) {
        let DirectoryReport { peer: Some(peer), has_files, has_version, outcomes } = report.clone() else { return };
        let (worker, known) = (cluster.members[&id].worker.clone(), self.table.get(&id));
        let (stage, fallback) = known.map_or((Stage::Held, None), |it| (it.stage, it.fallback));
        let directory = Directory { worker, peer, has_files, has_version, stage, fallback };
        if known != Some(&directory) {
            self.table.insert(id, directory);
            tick.repeat();
        }
        outcomes.into_iter().for_each(|outcome| self.take_outcome(id, outcome, cluster, tick));
    }

    fn take_outcome(&mut self, id: MemberId, outcome: CopyOutcome, cluster: &Cluster, tick: &mut Tick) {
        let (owner, refusal) = (MemberId::of_copy(outcome.copy), outcome.refusal.as_deref().map(limits::clip));
        let Some(&Directory { stage, .. }) = self.table.get(&owner) else { return };
        let Some(link) = stage.link().filter(|link| link.id(owner) == outcome.copy) else { return };
        let (is_inheriting, is_last) = (matches!(stage, Stage::Inheriting(_)), stage.is_awaited());
        if outcome.last != is_last || id != if is_inheriting { link.to } else { owner } {
            return;
        }
        refusal.iter().for_each(|reason| self.refuse(owner, link, reason.clone(), cluster, tick));
        let next = match (stage, refusal) {
            (Stage::HandingOver { kept: false, .. } | Stage::Inheriting(_), Some(_)) => Stage::Orphaned,
            (Stage::HandingOver { .. }, _) => Stage::Inheriting(link),
            (Stage::Inheriting(_), None) => {
                // What the heir has now is more than it may have handed on before.
                if !matches!(self.table[&id].stage, Stage::Held | Stage::Kept(_)) {
                    self.set(id, Stage::Orphaned, tick);
                }
                Stage::Settled
            }
            (Stage::Kept(_), None) if self.table[&owner].fallback.is_some() => {
                self.table.entry(owner).and_modify(|it| it.fallback = None);
                return tick.repeat();
            }
            _ => stage,
        };
        self.set(owner, next, tick);
    }

    /// Tells of each reason once.
    fn refuse(&mut self, owner: MemberId, Link { to, .. }: Link, reason: String, cluster: &Cluster, tick: &mut Tick) {
        let is_new = self.refusals.entry(owner).or_default().insert(to, reason.clone()).as_ref() != Some(&reason);
        if let Some(target) = cluster.members.get(&to).filter(|_| is_new) {
            let (worker, target) = (self.table[&owner].worker.clone(), target.worker.clone());
            tick.announce(Event::StateRefused { worker, target, reason });
            tick.promise();
        }
    }

    /// It must come in the same pass as the beginning of an epoch, and after it.
    pub fn follow(&mut self, is_stopping: bool, cluster: &Cluster, tick: &mut Tick) {
        let Cluster { group, members, settings, .. } = cluster;
        let at_rest = !is_stopping && !group.has_ended() && (group.is_idle() || self.released != group.epoch);
        self.waiting_since = self.waiting_since.or(Some(tick.now)).filter(|_| at_rest && !group.is_idle());
        if !self.table.is_empty() {
            let is_late = self.waiting_since.is_some_and(|it| tick.timed_out(it, settings.tolerance.start_timeout));
            let mut takers = Takers::new(&self.table, cluster);
            for owner in Vec::from_iter(self.table.keys().copied()) {
                let (stage, is_active) = (self.table[&owner].stage, members.get(&owner).is_some_and(Member::is_active));
                let next = match stage {
                    _ if is_active => self.keep(owner, &takers, cluster, tick),
                    Stage::Settled => stage,
                    _ if is_stopping => stage,
                    // The ranks have gone on without it.
                    _ if !at_rest => Stage::Settled,
                    _ if is_late && stage.is_awaited() => self.lose(owner, "it did not arrive in time", tick),
                    _ => self.pass_on(owner, &mut takers, cluster, tick),
                };
                self.set(owner, next, tick);
                if next == Stage::Settled && !is_alive(owner, cluster) {
                    self.table.remove(&owner);
                }
            }
            self.refusals.retain(|owner, _| self.table.get(owner).is_some_and(|it| it.stage != Stage::Settled));
        }
        if at_rest && !group.is_idle() && !self.table.values().any(|it| it.stage.is_awaited()) {
            self.released = group.epoch;
        }
    }

    /// A keeper stays for as long as it can, even if it refuses a version: it has the last good one.
    fn keep(&self, owner: MemberId, takers: &Takers, cluster: &Cluster, tick: &Tick) -> Stage {
        let Directory { stage, has_version, .. } = self.table[&owner];
        match stage {
            _ if !has_version => Stage::Held,
            Stage::Kept(link) if takers.active.binary_search(&link.to).is_ok() => stage,
            _ => {
                let node = |id| cluster.pod_of(id).and_then(|pod| pod.node.as_ref());
                let (before, after) = takers.active.split_at(takers.active.partition_point(|id| *id <= owner));
                let others = || after.iter().chain(before).copied().filter(|id| *id != owner);
                let keeper = others().find(|id| node(owner).is_none() || node(*id) != node(owner));
                keeper.or(others().next()).map_or(Stage::Held, |to| Stage::Kept(Link { to, since: tick.revision() }))
            }
        }
    }

    /// Takes the directory of a pod that is not in the group a step towards one that is.
    fn pass_on(&mut self, owner: MemberId, takers: &mut Takers, cluster: &Cluster, tick: &mut Tick) -> Stage {
        let Directory { stage, has_files, has_version, fallback, .. } = self.table[&owner];
        let is_staying = |id| cluster.members.get(&id).is_some_and(Member::is_staying);
        let link = stage.link().filter(|link| is_alive(link.to, cluster));
        if let Some(link) = fallback.filter(|it| is_alive(it.to, cluster) && !is_alive(owner, cluster)) {
            self.refuse(owner, stage.link().unwrap_or(link), GONE_EARLY.into(), cluster, tick);
            return Stage::Inheriting(link);
        }
        match (stage, link) {
            (Stage::Inheriting(_), Some(_)) => return stage,
            (Stage::Kept(_), Some(link)) if !is_alive(owner, cluster) => return Stage::Inheriting(link),
            (Stage::HandingOver { .. }, Some(link)) if !is_alive(owner, cluster) => {
                self.refuse(owner, link, GONE_EARLY.into(), cluster, tick);
                return Stage::Inheriting(link);
            }
            (Stage::HandingOver { .. }, Some(link)) if is_staying(link.to) => return stage,
            // It may be in the next epoch itself.
            _ if is_staying(owner) && cluster.group.is_idle() => return Stage::Held,
            // What it is about to inherit must go with the rest.
            _ if takers.busy.contains(&owner) && is_alive(owner, cluster) => return Stage::Orphaned,
            _ if !has_files && !has_version => return Stage::Settled,
            _ if !is_alive(owner, cluster) => {
                return self.lose(owner, "its pod has gone, and no other has a copy", tick);
            }
            (Stage::Kept(_), Some(link)) if is_staying(link.to) => {
                takers.busy.insert(link.to);
                return Stage::HandingOver { link, kept: true };
            }
            _ => {}
        }
        let refused = self.refusals.get(&owner).cloned().unwrap_or_default();
        let heirs = if takers.active.is_empty() && cluster.group.is_idle() { &takers.waiting } else { &takers.active };
        let (before, after) = heirs.split_at(takers.picked % heirs.len().max(1));
        let mut willing = after.iter().chain(before).copied().filter(|id| !refused.contains_key(id)).peekable();
        let is_awaited = willing.peek().is_some() || (cluster.group.is_idle() && expects_heir(cluster));
        match willing.find(|id| !takers.busy.contains(id)) {
            _ if refused.len() >= HEIRS_TRIED || !is_awaited => self.lose(owner, "no pod can take it", tick),
            None => Stage::Orphaned,
            Some(to) => {
                takers.picked += 1;
                takers.busy.insert(to);
                Stage::HandingOver { link: Link { to, since: tick.revision() }, kept: false }
            }
        }
    }

    fn lose(&self, owner: MemberId, reason: &str, tick: &mut Tick) -> Stage {
        tick.announce(Event::StateLost { worker: self.table[&owner].worker.clone(), reason: reason.into() });
        Stage::Settled
    }

    fn set(&mut self, owner: MemberId, stage: Stage, tick: &mut Tick) {
        if self.table[&owner].stage != stage {
            self.table.entry(owner).and_modify(|it| {
                let keeper = matches!(it.stage, Stage::Kept(_) | Stage::HandingOver { kept: true, .. });
                let fallback = it.fallback.or(it.stage.link().filter(|_| keeper));
                let is_needed = matches!(stage, Stage::Kept(_) | Stage::Orphaned | Stage::HandingOver { .. });
                it.fallback = fallback.filter(|old| is_needed && stage.link().is_none_or(|new| new.to != old.to));
                it.stage = stage;
            });
            tick.repeat();
        }
    }
}

impl Takers {
    fn new(table: &DirectoryTable, Cluster { members, .. }: &Cluster) -> Self {
        let able = |is: fn(&Member) -> bool| {
            members.select(|it| is(it) && it.is_alive() && it.capabilities.contains(&Capability::StateDirectory))
        };
        // A keeper is about to inherit from an owner that has died.
        let is_coming = |(owner, it): &(&MemberId, &Directory)| {
            it.stage.is_awaited() || !members.get(*owner).is_some_and(Member::is_alive)
        };
        let busy = table.iter().filter(is_coming).filter_map(|(_, it)| Some(it.stage.link()?.to)).collect();
        Self { active: able(Member::is_active), waiting: able(Member::is_waiting), busy, picked: 0 }
    }
}

fn is_alive(id: MemberId, cluster: &Cluster) -> bool {
    cluster.members.get(&id).is_some_and(Member::is_alive)
}

/// A pod with volumes has no successor until it has gone. Of what another controller will make, nothing is known.
fn expects_heir(cluster @ Cluster { settings, members, .. }: &Cluster) -> bool {
    let is_coming = !cluster.has_template() || cluster.coming_pods() > members.count(Member::is_staying);
    is_coming && !settings.is_suspended() && !settings.has_volumes
}
