//! Counting incidents, and deciding when there have been too many. A rule that ends the cluster returns the outcome.

mod blame;
mod joins;
mod progress;
mod trials;

use std::{
    collections::BTreeSet,
    time::{Duration, Instant},
};

pub(super) use self::{
    blame::{Blame, Joined},
    progress::Progress,
    trials::{Place, Running, Work},
};
use super::{OnExceeded, Outcome, Settings, Tick, ledger::Ledger};
use crate::{
    back_off::back_off,
    protocol::{
        self, Event, Failure, FailureReason, ProcessFailure, ShardId, ToleranceRule, Verdict, WorkerName, limits,
    },
    wording::counted,
};

/// Workers that die together are noticed up to one long poll apart.
const INCIDENT_SPAN: Duration = Duration::from_millis(1_500);

#[derive(Default)]
pub(super) struct Failures {
    counts: protocol::Failures,
    /// How many of the total a restart has forgiven.
    forgiven: u32,
    lost: BTreeSet<WorkerName>,
    exceeded: Option<Verdict>,
    incident: Option<Incident>,
    healthy_since: Option<Instant>,
    short_since: Option<Instant>,
    back_off_until: Option<Instant>,
}

/// Failures close together in time, of different processes.
struct Incident {
    began: Instant,
    victims: BTreeSet<(WorkerName, Option<ShardId>)>,
}

pub(super) fn failure(worker: WorkerName, report: ProcessFailure, tick: &Tick) -> Failure {
    let ProcessFailure { reason, shard, exit_code, message, .. } = report;
    let message = message.as_deref().map(limits::clip);
    Failure { worker, reason, shard, shard_name: None, exit_code, message, time: tick.time() }
}

impl Failures {
    pub fn open(ledger: &Ledger) -> Self {
        let Ledger { failures: counts, forgiven, lost, exceeded, .. } = ledger.clone();
        Self { counts, forgiven, lost, exceeded, ..Self::default() }
    }

    pub fn store(&self, ledger: &mut Ledger) {
        (ledger.failures, ledger.forgiven, ledger.lost, ledger.exceeded) =
            (self.counts.clone(), self.forgiven, self.lost.clone(), self.exceeded.clone());
    }

    pub fn counts(&self) -> &protocol::Failures {
        &self.counts
    }

    pub fn last(&self) -> Option<&Failure> {
        self.counts.last.as_ref()
    }

    /// Until when ranks wait to start again, once tolerance is exceeded.
    pub fn back_off_until(&self) -> Option<Instant> {
        self.back_off_until
    }

    /// Counts a failure, unless it is part of the incident just before.
    pub fn charge(&mut self, failure: Failure, settings: &Settings, tick: &mut Tick) -> Option<Outcome> {
        let victim = (failure.worker.clone(), failure.shard);
        let open = self.incident.as_mut().filter(|incident| tick.now < incident.began + INCIDENT_SPAN);
        if open.is_some_and(|incident| incident.victims.insert(victim.clone())) {
            self.note_lost(&failure.worker, settings);
            return self.judge(&failure, settings, tick);
        }
        self.incident = Some(Incident { began: tick.now, victims: [victim].into() });
        self.count_incident(failure, settings, tick)
    }

    pub fn count_incident(&mut self, cause: Failure, settings: &Settings, tick: &mut Tick) -> Option<Outcome> {
        self.counts.consecutive = self.counts.consecutive.saturating_add(1);
        self.counts.total = self.counts.total.saturating_add(1);
        self.healthy_since = None;
        tick.announce(Event::FailureCharged(cause.clone()));
        self.note_lost(&cause.worker, settings);
        let outcome = self.correct_incident(cause, settings, tick);
        if self.exceeded.is_some() {
            let beyond = self.counts.consecutive.saturating_sub(settings.tolerance.max_consecutive_failures);
            self.back_off_until = Some(tick.now + back_off(beyond + 1));
        }
        outcome
    }

    /// The last incident's cause is known better now.
    pub fn correct_incident(&mut self, cause: Failure, settings: &Settings, tick: &mut Tick) -> Option<Outcome> {
        let outcome = self.judge(&cause, settings, tick);
        self.counts.last = Some(cause);
        outcome
    }

    /// A worker's loss turns out to have been no failure. A cluster that it ended stays ended.
    pub fn excuse(&mut self, worker: &WorkerName, counted: bool) {
        self.lost.remove(worker);
        if counted {
            self.take_back(1);
            self.counts.last = None;
        }
    }

    /// So many incidents no longer count.
    pub fn take_back(&mut self, incidents: u32) {
        let protocol::Failures { consecutive, total, .. } = &mut self.counts;
        (*consecutive, *total) = (consecutive.saturating_sub(incidents), total.saturating_sub(incidents));
        if incidents > 0 && *consecutive == 0 {
            self.reset();
        }
    }

    /// Has nothing that came before count against any limit.
    pub fn forgive(&mut self) {
        self.forgiven = self.counts.total;
        self.reset();
    }

    pub fn note_lost(&mut self, worker: &WorkerName, settings: &Settings) {
        // One over the limit says all there is to say.
        if self.lost.len() <= tolerated_losses(settings) {
            self.lost.insert(worker.clone());
        }
    }

    fn reset(&mut self) {
        (self.counts.consecutive, self.lost, self.exceeded, self.back_off_until, self.short_since) = Default::default();
    }

    /// Times the healthy running that resets the count.
    pub fn follow_health(&mut self, healthy: bool, settings: &Settings, tick: &mut Tick) {
        if !healthy {
            self.healthy_since = None;
        } else if self.counts.consecutive > 0
            && tick.reached(*self.healthy_since.get_or_insert(tick.now) + settings.tolerance.reset_after)
        {
            self.reset();
        }
    }

    /// Times a shortage: fewer workers `present` than the `floor` that the group has reached.
    pub fn follow_shortage(
        &mut self,
        present: u32,
        floor: u32,
        settings: &Settings,
        tick: &mut Tick,
    ) -> Option<Outcome> {
        if present >= floor {
            self.short_since = None;
            self.exceeded.take_if(|verdict| verdict.rule == ToleranceRule::BelowMinimum);
            return None;
        }
        let since = *self.short_since.get_or_insert(tick.now);
        let timeout = settings.tolerance.below_min_timeout.filter(|timeout| tick.timed_out(since, *timeout))?;
        let present = counted(present, "worker", "workers");
        let message = format!("{present} for {} s, and minWorkers is {floor}", timeout.as_secs());
        self.exceed(Verdict { rule: ToleranceRule::BelowMinimum, message }, settings, tick)
    }

    fn judge(&mut self, failure: &Failure, settings: &Settings, tick: &mut Tick) -> Option<Outcome> {
        let (count, lost, tolerated) = (self.counts.consecutive, self.lost.len(), tolerated_losses(settings));
        let in_all = self.counts.total.saturating_sub(self.forgiven);
        let (rule, message) = if failure.reason == FailureReason::Misconfigured {
            (ToleranceRule::Misconfigured, failure.to_string())
        } else if settings.tolerance.is_fatal(failure) {
            (ToleranceRule::FatalExitCode, format!("a fatal exit code: {failure}"))
        } else if count >= settings.tolerance.max_consecutive_failures {
            let count = counted(count, "failure", "failures");
            (ToleranceRule::TooManyFailures, format!("{count} in a row; the last: {failure}"))
        } else if settings.tolerance.max_failures.is_some_and(|most| in_all >= most) {
            let count = counted(in_all, "failure", "failures");
            (ToleranceRule::TooManyFailures, format!("{count} in all, which is maxFailures; the last: {failure}"))
        } else if lost > tolerated {
            let lost = counted(lost, "worker", "workers");
            (ToleranceRule::TooManyWorkersLost, format!("{lost} failed and {tolerated} may; the last: {failure}"))
        } else {
            return None;
        };
        self.exceed(Verdict { rule, message }, settings, tick)
    }

    fn exceed(&mut self, verdict: Verdict, settings: &Settings, tick: &mut Tick) -> Option<Outcome> {
        if settings.tolerance.on_exceeded == OnExceeded::Fail {
            return Some(Outcome::Failed(verdict));
        }
        if self.exceeded.is_none() {
            tick.announce(Event::ToleranceExceeded(verdict.clone()));
            self.exceeded = Some(verdict);
        }
        None
    }
}

fn tolerated_losses(settings: &Settings) -> usize {
    (settings.max_workers * settings.tolerance.failure_percentage).div_ceil(100) as usize
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::engine::fixture;

    #[test]
    fn workers_that_fail_together_are_one_incident_and_a_second_incident_ends_the_cluster() {
        let settings = fixture::settings(json!({"tolerance": {"maxConsecutiveFailures": 2, "onExceeded": "Fail"}}));
        let (mut failures, mut tick) = (Failures::default(), fixture::tick());
        let mut charge = |worker: &str, later| {
            tick.now += later;
            failures.charge(failure(worker.into(), ProcessFailure::default(), &tick), &settings, &mut tick)
        };
        assert_eq!((charge("a", Duration::ZERO), charge("b", INCIDENT_SPAN / 2)), (None, None));
        assert!(matches!(charge("c", INCIDENT_SPAN), Some(Outcome::Failed(_))));
    }
}
