//! Conditions, as kstatus and `kubectl wait` read them.

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, Time};

use super::Invalid;
use crate::{
    engine::{DecodeError, Note, Outcome, Summary},
    panics::Panicked,
    protocol::{Event, Phase, Verdict},
    wording::counted,
};

/// Why the operator cannot work on a cluster at all.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Obstacle {
    #[error(transparent)]
    Spec(#[from] Invalid),
    #[error(transparent)]
    Ledger(#[from] DecodeError),
    #[error("the ledger cannot be stored: {0}")]
    Store(String),
    #[error(
        "the workers go by the operator in the namespace {0}. If that one is gone for good, \
         run: kubectl delete lease elastic-cluster -n {0}"
    )]
    OtherOperator(String),
    #[error("{}", Panicked)]
    Panic,
}

/// A condition's type, whether it is true, and why.
type Finding = (&'static str, bool, Note);

pub(super) fn of_summary(summary: &Summary, trouble: Option<Note>) -> Vec<Finding> {
    let of_verdict = |verdict: &Verdict| Note::new(format!("{:?}", verdict.rule), &verdict.message);
    let (complete, failed) = match &summary.outcome {
        Some(Outcome::Succeeded) => (Some(Note::new("Succeeded", Event::Succeeded.to_string())), None),
        Some(Outcome::Failed(verdict)) => (None, Some(of_verdict(verdict))),
        None => (None, None),
    };
    let exceeded = summary.exceeded.as_ref().map(of_verdict);
    // A wait in a queue is nothing amiss.
    let awaited = trouble.clone().filter(Note::is_not_admitted);
    let trouble = trouble.filter(|_| awaited.is_none()).or(summary.trouble.clone());
    let because = |note: Note, cause: &Note| Note::new(note.reason, format!("{}; {}", note.message, cause.message));
    // A cluster that waits in a queue is still on its way to its spec.
    let suspended = summary.phase == Phase::Suspended && !summary.queued;
    let idle = summary.idle.clone().map(|idle| match (trouble.as_ref().or(awaited.as_ref()), &summary.failures.last) {
        (Some(cause), _) if !suspended => because(idle, cause),
        (_, Some(last)) if !suspended && summary.failures.consecutive > 0 => {
            Note::new(idle.reason, format!("{}; the last failure was {last}", idle.message))
        }
        _ => idle,
    });
    let unfinished =
        idle.clone().filter(|_| !suspended).or(summary.pending.clone().map(|it| awaited.iter().fold(it, because)));
    // To kstatus a stall is a failure.
    let lasting = trouble.clone().filter(|trouble| !trouble.is_lack_of_room() && !trouble.is_replicas_absent());
    // Failures of pods that are being replaced say nothing of the new ones.
    let failing = exceeded.clone().filter(|_| !summary.rolling);
    let stuck = lasting.or(failing).filter(|_| unfinished.is_some() && summary.phase != Phase::Running);
    let stuck = stuck.filter(|_| summary.world_size == 0 || idle.is_some());
    let stalled = failed.clone().or(summary.paused.clone()).or(stuck);

    let spent = summary.permits.filter(|permits| permits.remaining == Some(0)).map(|permits| {
        Note::new("PermitsSpent", format!("{} start permits were given in the last 24 hours", permits.used))
    });

    let ended = summary.shards.filter(|it| it.succeeded + it.failed > 0);
    let ended = ended.map(|it| format!("; {} of {} shards have succeeded", it.succeeded, it.count)).unwrap_or_default();
    let workers = counted(summary.world_size, "worker", "workers");
    let running = Note::new("Running", format!("{workers} in epoch {}{ended}", summary.epoch));
    let (suspension, not_ready) = (idle.clone().filter(|_| summary.phase == Phase::Suspended), failed.clone().or(idle));
    // To kstatus, an object that is not ready is in progress for ever.
    let ready =
        (!suspended && complete.is_none()).then(|| ("Ready", not_ready.is_none(), not_ready.unwrap_or(running)));
    let others = [
        // kstatus goes by the first of these two that is true.
        finding("Stalled", stalled),
        finding("Reconciling", unfinished),
        finding("Degraded", spent.or(exceeded).or(summary.unkept.clone()).or(trouble).or(summary.unmet.clone())),
        finding("Suspended", suspension),
        finding("Complete", complete),
        finding("Failed", failed),
    ];
    ready.into_iter().chain(others).collect()
}

pub(super) fn of_obstacle(obstacle: &Obstacle) -> Vec<Finding> {
    let reason = match obstacle {
        Obstacle::Spec(_) => "InvalidSpec",
        Obstacle::Ledger(DecodeError::Newer(_)) => "LedgerTooNew",
        Obstacle::Ledger(DecodeError::Damaged(_)) => "LedgerDamaged",
        Obstacle::OtherOperator(_) => "OtherOperator",
        Obstacle::Panic => "InternalError",
        Obstacle::Store(_) => "LedgerNotStored",
    };
    let note = Note::new(reason, obstacle.to_string());
    vec![("Ready", false, note.clone()), finding("Stalled", Some(note.clone())), finding("Reconciling", Some(note))]
}

/// Writes findings over the earlier conditions. A transition's time moves only when the status does.
pub(super) fn stamp(
    findings: Vec<Finding>,
    earlier: &[Condition],
    generation: Option<i64>,
    now: Timestamp,
) -> Vec<Condition> {
    let is_untouched = |old: &&Condition| old.type_ != "Ready" && findings.iter().all(|it| it.0 != old.type_);
    let untouched: Vec<_> = earlier.iter().filter(is_untouched).cloned().collect();
    let condition = |(kind, holds, Note { reason, message }): Finding| {
        let status = if holds { "True" } else { "False" }.to_owned();
        let same = earlier.iter().find(|old| old.type_ == kind && old.status == status);
        let last_transition_time = same.map_or(Time(now), |old| old.last_transition_time.clone());
        Condition { type_: kind.into(), status, reason, message, last_transition_time, observed_generation: generation }
    };
    findings.into_iter().map(condition).chain(untouched).collect()
}

fn finding(kind: &'static str, cause: Option<Note>) -> Finding {
    (kind, cause.is_some(), cause.unwrap_or_else(|| Note::new("AsExpected", "")))
}
