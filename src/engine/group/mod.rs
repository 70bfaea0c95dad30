//! The group: its epochs, the settings that it runs under, and its end.

mod role;
mod size;
mod succession;

use std::{cmp::Ordering, ops::Deref, sync::Arc};

pub(super) use self::{
    role::Role,
    size::{Headcount, Sizing},
    succession::{Lineup, sort_for_admission},
};
use super::{
    MemberId, Outcome, Settings, Tick,
    ledger::{self, Ledger, Member, MemberTable, Run},
};
use crate::protocol::{
    Event, ProcessSettings, Rescale, RescaleKind, Routing, Sharding, ToleranceRule, Verdict, WorkerName, WorkerState,
    limits,
};

pub(super) struct Group {
    /// It counts as running until the ranks have stopped.
    stored: ledger::Group,
    outcome: Option<Outcome>,
    rescales: Vec<Rescale>,
    /// The settings that workers are told.
    process: ProcessSettings,
    preload: Arc<[String]>,
    routing: Routing,
    sharding: Option<Sharding>,
}

/// The decision to begin an epoch.
pub(super) struct NextEpoch {
    pub size: u32,
    pub runs: bool,
    /// Why, where that does not show in who comes and goes.
    pub cause: Option<String>,
}

impl Deref for Group {
    type Target = ledger::Group;

    fn deref(&self) -> &ledger::Group {
        &self.stored
    }
}

impl Group {
    pub fn open(ledger: &Ledger) -> Self {
        let Ledger { group, outcome, rescales, process, preload, sharding, routing, .. } = ledger.clone();
        let run = if group.is_idle() { Run::Idle } else { Run::Running };
        Self { stored: ledger::Group { run, ..group }, outcome, rescales, process, preload, sharding, routing }
    }

    pub fn store(&self, ledger: &mut Ledger) {
        (ledger.group, ledger.outcome, ledger.rescales) =
            (self.stored.clone(), self.outcome.clone(), self.rescales.clone());
        (ledger.process, ledger.preload, ledger.sharding) = (self.process, self.preload.clone(), self.sharding);
        ledger.routing = self.routing.clone();
    }

    pub fn outcome(&self) -> Option<&Outcome> {
        self.outcome.as_ref()
    }

    pub fn has_ended(&self) -> bool {
        self.outcome.is_some()
    }

    pub fn process(&self) -> ProcessSettings {
        self.process
    }

    /// The number of ranks in a pod, and who starts them, change only between epochs.
    pub fn follow_settings(&mut self, settings: &Settings) {
        let ProcessSettings { per_worker, launcher, .. } = if self.is_idle() { settings.process } else { self.process };
        self.process = ProcessSettings { per_worker, launcher, ..settings.process };
        (self.preload, self.sharding) = (settings.preload.clone(), settings.sharding());
        self.routing = settings.routing.clone();
    }

    /// Whether the ranks that run were started in another way than the settings ask for.
    pub fn has_other_layout(&self, Settings { process, .. }: &Settings) -> bool {
        (self.process.per_worker, self.process.launcher) != (process.per_worker, process.launcher)
    }

    /// Ends a cluster that has been active for too long. A suspension or a restart begins the time anew.
    pub fn follow_deadline(&mut self, settings: &Settings, tick: &mut Tick) -> Option<Outcome> {
        let is_active = !settings.is_suspended() && !self.has_ended();
        self.stored.active_since = self.active_since.or(Some(tick.time())).filter(|_| is_active);
        let (since, limit) = self.active_since.zip(settings.active_deadline)?;
        let message = format!("it has been active for activeDeadlineSeconds, which is {}", limit.as_secs());
        let is_over = since.checked_add(limit).is_ok_and(|end| tick.time_reached(end));
        is_over.then_some(Outcome::Failed(Verdict { rule: ToleranceRule::DeadlineExceeded, message }))
    }

    /// Returns whether the group runs with its minimum.
    pub fn follow_floor(&mut self, members: &MemberTable, settings: &Settings) -> bool {
        let min = settings.min_workers;
        let healthy = !self.is_idle() && members.count(Member::is_active) >= min;
        self.stored.floor = if healthy { min } else { min.min(self.floor).min(settings.wanted) };
        healthy
    }

    /// The size at which it runs, or last ran. It is 0 before a start.
    pub fn running_size(&self) -> u32 {
        if self.is_idle() { self.floor } else { self.world_size() }
    }

    /// From here on, having too few workers is a new start and no shortage.
    pub fn start_over(&mut self) {
        self.stored.floor = 0;
    }

    pub fn set_idle(&mut self) {
        self.stored.run = Run::Idle;
    }

    /// The member also becomes the original coordinator, so that no earlier one takes the role back.
    pub fn promote(&mut self, id: MemberId, members: &MemberTable) {
        self.stored.promoted = Some(id).filter(|id| self.line.first() != Some(id));
        self.stored.original = Some(members[&id].worker.clone());
    }

    pub fn drop_lost_promotion(&mut self, members: &MemberTable) {
        self.stored.promoted.take_if(|id| !members.get(id).is_some_and(Member::is_active));
    }

    pub fn begin_epoch(
        &mut self,
        next: NextEpoch,
        lineup: Lineup,
        members: &MemberTable,
        settings: &Settings,
        tick: &mut Tick,
    ) {
        let (from, promoted) = (self.world_size(), self.stored.promoted.take());
        let Lineup { line, added, dropped, lost } = lineup;
        let reason = if settings.is_suspended() {
            "the cluster is suspended".into()
        } else if let Some(cause) = next.cause {
            cause
        } else if let Some((_, first)) = members.of(&lost).next() {
            format!("{} {}", first.worker, if first.state == WorkerState::Failed { "was lost" } else { "is leaving" })
        } else if let Some(id) = promoted {
            format!("{} was promoted", members[&id].worker)
        } else if !dropped.is_empty() {
            format!("the spec asks for {}", settings.full_size())
        } else if !added.is_empty() {
            format!("{} joined", added.len())
        } else {
            "the ranks were restarted".into()
        };
        let kind = match next.size.cmp(&from) {
            Ordering::Greater => RescaleKind::ScaleUp,
            Ordering::Less => RescaleKind::ScaleDown,
            Ordering::Equal if added.is_empty() => RescaleKind::Restart,
            Ordering::Equal => RescaleKind::Replace,
        };
        let names = |ids: &[MemberId]| -> Vec<WorkerName> {
            members.of(ids).take(limits::LISTED_NAMES).map(|(_, member)| member.worker.clone()).collect()
        };

        let group = &mut self.stored;
        group.epoch.0 += 1;
        group.run = if next.runs { Run::Running } else { Run::Idle };
        group.line = line.into_iter().map(|(id, _)| id).collect();
        group.original = group.original.take().or(group.line.first().map(|id| members[id].worker.clone()));
        self.process = settings.process;

        let (added, removed) = (names(&added), names(&[lost, dropped].concat()));
        let rescale =
            Rescale { epoch: self.epoch, kind, from, to: next.size, added, removed, reason, time: tick.time() };
        tick.announce(Event::Rescaled(rescale.clone()));
        self.rescales.push(rescale);
        self.rescales.drain(..self.rescales.len().saturating_sub(limits::RESCALES));
    }

    pub fn end(&mut self, outcome: Outcome, tick: &mut Tick) {
        tick.announce(match &outcome {
            Outcome::Succeeded => Event::Succeeded,
            Outcome::Failed(verdict) => Event::Failed(verdict.clone()),
        });
        tick.set(&mut self.outcome, Some(outcome));
        (self.stored.run, self.stored.floor, self.stored.line) = Default::default();
    }

    pub fn reopen(&mut self) {
        (self.outcome, self.stored.active_since) = (None, None);
    }
}
