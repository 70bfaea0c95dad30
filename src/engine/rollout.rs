//! Replacing the pods of an earlier template.

use super::{Engine, Pod, Source, ledger::Member};
use crate::protocol::WorkerState;

impl Engine {
    pub(super) fn is_outdated(&self, pod: &Pod) -> bool {
        let stale = pod.slot.and_then(|slot| self.ledger.slot(slot)).is_some_and(|slot| slot.stale);
        matches!(&self.settings.source, Source::Template { hash } if stale || *hash != pod.template_hash)
    }

    /// Retires active workers whose pods are out of date: ranks all at once, others one by one, each when an extra
    /// pod stands ready to take its place. Returns whether that extra pod is needed.
    pub(super) fn roll(&mut self) -> bool {
        let with = |outdated: bool, state: WorkerState| {
            let pod = |member: &Member| self.pods.get(&member.pod_uid);
            self.ledger.select(|it| it.state == state && pod(it).is_some_and(|pod| self.is_outdated(pod) == outdated))
        };
        let (old, ready) = (with(true, WorkerState::Active), with(false, WorkerState::Spare));
        if self.is_ranked() {
            if !old.is_empty() && self.ledger.line().all(|(_, member)| !member.finished) {
                self.ledger.group.floor = 0;
                old.into_iter().for_each(|id| self.leave(id));
            }
            return false;
        }
        let moving = self.ledger.grants().any(|(_, grant)| grant.revoked.is_some());
        let last_in_line = self.ledger.group.line.iter().rev().find(|id| old.contains(id));
        if let Some(id) = last_in_line.copied().filter(|_| !moving && !ready.is_empty()) {
            self.leave(id);
        }
        old.iter().any(|id| self.ledger.members[id].is_active())
    }
}
