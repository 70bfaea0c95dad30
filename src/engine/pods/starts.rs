//! Pods that have yet to register: those that end or take too long, and those that find no node but an excluded one.

use std::{
    collections::BTreeSet,
    time::{Duration, Instant},
};

use super::{Pod, PodSlot, Pods};
use crate::{
    engine::{Settings, Tick, failures, ledger::Slot},
    protocol::{Failure, FailureReason, ProcessFailure},
};

pub(in crate::engine) struct FailedStart {
    pub failure: Failure,
    pub node: Option<String>,
    pub outdated: bool,
    /// One failure says nothing of the node: the pod had no other to go to, or lacks its image or a Secret.
    pub inconclusive: bool,
}

/// What a pod is waiting for.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Wait {
    ForANode,
    ToRegister,
}

impl Pods {
    pub fn take_failed_starts(&mut self, settings: &Settings, tick: &mut Tick) -> Vec<FailedStart> {
        let (earlier, timeout) = (std::mem::take(&mut self.waits), settings.tolerance.start_timeout);
        let mut failed = Vec::new();
        for pod in self.observed.values().filter(|pod| !pod.terminating) {
            let Some((name, slot)) = pod.slot.zip(pod.slot.and_then(|it| self.slots.of(it)).filter(Slot::is_unused))
            else {
                continue;
            };
            let wait = (name, if pod.is_scheduled() { Wait::ToRegister } else { Wait::ForANode });
            let since = *self.waits.entry(wait).or_insert(*earlier.get(&wait).unwrap_or(&tick.now));
            let report = match pod.ended.as_ref().filter(|ending| ending.for_good) {
                Some(ending) if pod.disrupted && ending.cause != Some(FailureReason::PodRejected) => continue,
                Some(ending) => ending.early_report(),
                None if pod.is_scheduled() && tick.timed_out(since, timeout) => late(pod, timeout),
                None => continue,
            };
            self.slots.edit(name).into_iter().for_each(|slot| slot.ended_early = true);
            failed.push(FailedStart {
                failure: failures::failure(name.worker(&settings.name), report, tick),
                node: pod.node.clone(),
                outdated: self.is_outdated(pod, settings),
                inconclusive: slot.anywhere || pod.is_pinned() || (pod.trouble.is_some() && !pod.has_ended()),
            });
        }
        failed
    }

    /// Replaces the pods that have had no room for `patience` while they avoid some nodes: by ones that may go
    /// anywhere if they `must` run, and otherwise if one of those nodes is no longer `excluded`. Returns whether a pod
    /// can now be on such a node.
    pub fn relax_avoidance(
        &mut self,
        excluded: &BTreeSet<&str>,
        must: bool,
        patience: Duration,
        tick: &mut Tick,
    ) -> bool {
        let is_stuck = |pod: &&Pod| {
            let helps = must || pod.avoids.iter().any(|node| !excluded.contains(node.as_str()));
            helps && !pod.avoids.is_empty() && !pod.gated && !pod.has_room()
        };
        let since = |name| self.waits.get(&(name, Wait::ForANode)).copied();
        let mut is_due = |name: &PodSlot| since(*name).is_some_and(|since: Instant| tick.reached(since + patience));
        let stuck: Vec<_> = self.live().filter(is_stuck).filter_map(|pod| pod.slot).filter(&mut is_due).collect();
        stuck.iter().for_each(|name| self.slots.renew(*name, None).anywhere = must);
        (must && !stuck.is_empty()) || self.live().any(Pod::is_pinned)
    }
}

fn late(pod: &Pod, timeout: Duration) -> ProcessFailure {
    let message = Some(format!("after {} s {}", timeout.as_secs(), pod.doing()));
    ProcessFailure { reason: FailureReason::StartTimedOut, message, ..Default::default() }
}
