//! PerRank: ending one epoch's processes before the next begins.
//!
//! One death makes many processes fail, and the dead worker is usually the last to be heard of. So a group stop stays
//! open until every member has stopped or is gone, and only then is its first cause charged, once.

mod directories;
mod disconnects;
mod goodput;
mod reports;

use std::time::Instant;

pub(super) use self::disconnects::Correction;
use super::{
    Cluster, Group, Map, MemberId, Tick, failures,
    group::NextEpoch,
    ledger::{Cause, GroupStop, Ledger, Run},
};
use crate::protocol::{Failure, FailureReason, Heartbeat, ProcessFailure, Revision, blames_a_peer, limits};

#[derive(Default)]
pub(super) struct Ranks {
    stop: Option<GroupStop>,
    /// The revision at which each member last said that none of its ranks is alive.
    idle_at: Map<MemberId, Option<Revision>>,
    /// Why the ranks last stopped, for the record of the next epoch.
    stopped_by: Option<Failure>,
    presumed: Option<disconnects::Presumed>,
    /// Since when some ranks have finished.
    finishing_since: Option<Instant>,
    reports: reports::Reports,
    goodput: goodput::Goodput,
    directories: directories::Directories,
}

impl Ranks {
    pub fn open(ledger: &Ledger) -> Self {
        let stop = if let Run::Stopping(stop) = &ledger.group.run { Some(stop.clone()) } else { None };
        let (goodput, directories) = (goodput::Goodput::open(ledger), directories::Directories::open(ledger));
        Self { stop, goodput, directories, ..Self::default() }
    }

    pub fn store(&self, ledger: &mut Ledger) {
        self.goodput.store(ledger);
        self.directories.store(ledger);
        if let Some(stop) = &self.stop {
            ledger.group.run = Run::Stopping(stop.clone());
        }
    }

    pub fn is_stopping(&self) -> bool {
        self.stop.is_some()
    }

    pub fn stop_blamelessly(&mut self, group: &Group, tick: &mut Tick) {
        self.stop(false, Cause::Blameless, group, tick);
    }

    /// Begins a stop, or improves the explanation of the one under way.
    fn stop(&mut self, abort: bool, cause: Cause, group: &Group, tick: &mut Tick) {
        if group.is_idle() {
            return;
        }
        let stop = self.stop.get_or_insert(GroupStop { since: tick.revision(), abort, cause: cause.clone() });
        if let (Cause::Process(_), Cause::Blameless) | (Cause::Process(_) | Cause::Blameless, Cause::Worker(_)) =
            (&stop.cause, &cause)
        {
            stop.cause = cause;
        }
        tick.repeat();
    }

    /// A process of this epoch has failed.
    pub fn stop_after(&mut self, failure: Failure, Cluster { settings, group, .. }: &Cluster, tick: &mut Tick) {
        // A peer that is dragged down can be heard of sooner than the process that began it.
        if let Some(GroupStop { cause: Cause::Process(first), .. }) = &mut self.stop
            && (settings.tolerance.is_fatal(&failure)
                || (!settings.tolerance.is_fatal(first) && explains(&failure, first)))
        {
            *first = failure.clone();
        }
        let own_outage = failure.reason == FailureReason::LeaseLost;
        self.stop(true, if own_outage { Cause::Blameless } else { Cause::Process(failure) }, group, tick);
    }

    /// A member is about to go. Returns whether that stops the ranks, in which case the stop does the charging.
    pub fn stop_without(
        &mut self,
        id: MemberId,
        failure: Option<&Failure>,
        cluster: &Cluster,
        tick: &mut Tick,
    ) -> bool {
        let member = &cluster.members[&id];
        let stops = !cluster.group.is_idle() && member.is_active() && !member.finished;
        if stops {
            self.stop(
                failure.is_some(),
                failure.cloned().map_or(Cause::Blameless, Cause::Worker),
                &cluster.group,
                tick,
            );
        }
        stops
    }

    pub fn take_report(&mut self, id: MemberId, heartbeat: &Heartbeat, cluster: &Cluster, tick: &mut Tick) {
        if let Some(report) = &heartbeat.training {
            self.reports.note(id, report);
            let steps =
                report.steps.filter(|_| cluster.group.line.first() == Some(&id) && report.epoch == cluster.group.epoch);
            steps.into_iter().for_each(|steps| self.goodput.count(report.epoch, steps, tick.now));
            self.goodput.note_news(tick);
        }
        heartbeat.directory.iter().for_each(|report| self.directories.take_report(id, report, cluster, tick));
        let idle_at = heartbeat.running_epoch.is_none().then_some(heartbeat.revision);
        if self.idle_at.insert(id, idle_at).flatten() != idle_at && self.is_stopping() {
            tick.repeat();
        }
    }

    /// The members that may have a process alive, or may yet start one because they have not seen the stop.
    pub fn stop_orders(&self, cluster: &Cluster) -> Vec<(MemberId, Revision)> {
        let Some(GroupStop { since, .. }) = self.stop else { return Vec::new() };
        let busy = cluster.line().filter(|(id, it)| !it.gone && self.idle_at.get(id).copied().flatten() < Some(since));
        busy.map(|(id, _)| (id, since)).collect()
    }

    /// Ends the stop if every rank has stopped, and returns its cause.
    pub fn finish_stop(&mut self, cluster: &Cluster) -> Option<Cause> {
        let stopped = self.stop_orders(cluster).is_empty();
        let mut cause = self.stop.take_if(|_| stopped)?.cause;
        // The first to notice a hang is as often one that waits. By now every worker has said where its ranks stood.
        if let Cause::Process(failure @ Failure { reason: FailureReason::ProgressStalled, .. }) = &mut cause
            && let Some((id, rank, others)) = self.reports.awaited(cluster)
        {
            let others = if others > 0 { format!(" and {others} more") } else { String::new() };
            let stall = failure.message.as_deref().unwrap_or("no step");
            failure.message = Some(limits::clip(&format!("the others wait for rank {rank}{others}: {stall}")));
            failure.worker.clone_from(&cluster.members[&id].worker);
        }
        if let Cause::Process(failure) | Cause::Worker(failure) = &cause {
            self.stopped_by = Some(failure.clone());
        }
        Some(cause)
    }

    /// Stops the ranks if some have waited too long for the others to finish.
    pub fn follow_finish(&mut self, cluster: &Cluster, tick: &mut Tick) {
        let finishing = !self.is_stopping() && !cluster.group.is_idle() && cluster.is_finishing();
        self.finishing_since = self.finishing_since.or(Some(tick.now)).filter(|_| finishing);
        let Some((since, timeout)) = self.finishing_since.zip(cluster.settings.tolerance.finish_timeout) else {
            return;
        };
        if let Some((_, late)) = cluster.line().find(|(_, it)| !it.finished).filter(|_| tick.timed_out(since, timeout))
        {
            let message = Some(format!("another worker finished {} s ago", timeout.as_secs()));
            let report = ProcessFailure { reason: FailureReason::FinishTimedOut, message, ..Default::default() };
            self.stop_after(failures::failure(late.worker.clone(), report, tick), cluster, tick);
        }
    }

    /// Follows what this pass has made of the group.
    pub fn follow_group(&mut self, cluster: &Cluster, tick: &mut Tick) {
        self.directories.follow(self.stop.is_some(), cluster, tick);
        self.goodput.refresh(&self.reports, cluster, tick);
    }

    /// The cluster has ended, and with it any stop.
    pub fn end(&mut self) {
        self.stop = None;
    }

    /// Goes towards an epoch of `size`: ranks that run must stop first.
    pub fn resize(
        &mut self,
        size: u32,
        not_before: Option<Instant>,
        cluster: &Cluster,
        tick: &mut Tick,
    ) -> Option<NextEpoch> {
        if !cluster.group.is_idle() {
            if !cluster.is_finishing() || cluster.settings.is_suspended() {
                self.stop_blamelessly(&cluster.group, tick);
            }
            return None;
        }
        let runs = size >= cluster.settings.min_workers.max(1);
        let checking = || cluster.line().any(|(_, member)| member.is_active() && member.check.is_some());
        if runs && (checking() || not_before.is_some_and(|time| !tick.reached(time))) {
            return None;
        }
        let rolled = cluster.awaits_new_pods().then(|| "the template has changed".into());
        Some(NextEpoch { size, runs, cause: self.stopped_by.take().map(|failure| failure.to_string()).or(rolled) })
    }

    pub fn forget(&mut self, id: MemberId) {
        self.idle_at.swap_remove(&id);
        self.reports.forget(id);
    }
}

/// Whether `first` only lost a peer, and `later` says more than any process that is dragged down would.
fn explains(later: &Failure, first: &Failure) -> bool {
    let telling =
        later.message.as_deref().map_or(later.exit_code.is_some_and(|code| code != 1), |it| !blames_a_peer(it));
    telling && first.message.as_deref().is_some_and(blames_a_peer)
}
