//! A worker whose connection drops as its peers fail is dead, and the kubelet need not be waited for.
//!
//! If that is wrong, a restart that was under way in any case goes on without one healthy worker. No grant is freed
//! any sooner than its lease allows.

use std::time::Duration;

use super::Ranks;
use crate::{
    engine::{
        Cluster, Departure, Pods, Tick, failures,
        ledger::{Cause, Member},
    },
    protocol::{Failure, FailureReason, PodUid, ProcessFailure},
};

/// A living agent has dialled again by then.
const REDIAL: Duration = Duration::from_millis(60);

/// The last death that was presumed, until the kubelet says what happened.
pub(super) struct Presumed {
    member: Member,
    failure: Failure,
}

/// What the kubelet has said of it.
pub(in crate::engine) struct Correction {
    pub actual: Failure,
    /// It was an eviction, which is not charged.
    pub excused: bool,
    /// The stop is over, so the incident has been counted.
    pub counted: bool,
}

impl Ranks {
    pub fn is_aborting(&self) -> bool {
        self.stop.as_ref().is_some_and(|stop| stop.abort)
    }

    pub fn presumed_dead(&self) -> Option<&PodUid> {
        self.presumed.as_ref().map(|it| &it.member.pod_uid)
    }

    pub fn disconnected(&mut self, Cluster { members, .. }: &Cluster, tick: &mut Tick) -> Vec<Departure> {
        let mut departures = Vec::new();
        for id in members.select(|member| self.is_aborting() && member.is_active() && member.is_alive()) {
            if members.liveness(id).disconnected.is_some_and(|since| tick.reached(since + REDIAL)) {
                let message = Some("its connection dropped as its peers failed".into());
                let report = ProcessFailure { reason: FailureReason::HeartbeatLost, message, ..Default::default() };
                let failure = failures::failure(members[&id].worker.clone(), report.clone(), tick);
                self.presumed.get_or_insert(Presumed { member: members[&id].clone(), failure });
                departures.push(Departure { member: id, failure: Some(report), gone: false });
            }
        }
        departures
    }

    /// `last` is the cause of the last incident that was counted.
    pub fn correct_presumption(&mut self, last: Option<&Failure>, pods: &Pods) -> Option<Correction> {
        let presumed = self.presumed.take()?;
        let pod = pods.of(&presumed.member)?;
        let stop = self.stop.as_mut().filter(|stop| stop.cause == Cause::Worker(presumed.failure.clone()));
        if stop.is_none() && last != Some(&presumed.failure) {
            return None;
        }
        let Some(ending) = pod.ending_of(&presumed.member) else {
            self.presumed = Some(presumed);
            return None;
        };
        let ProcessFailure { reason, exit_code, message, .. } = ending.report();
        let (actual, counted) = (Failure { reason, exit_code, message, ..presumed.failure }, stop.is_none());
        if let Some(stop) = stop {
            stop.cause = if pod.disrupted { Cause::Blameless } else { Cause::Worker(actual.clone()) };
        }
        Some(Correction { actual, excused: pod.disrupted, counted })
    }
}
