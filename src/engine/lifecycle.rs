//! The end of a cluster, and starting it again.

use super::{
    Engine, Outcome,
    ledger::{Cause, Member, Run},
};
use crate::protocol::Event;

impl Engine {
    pub(super) fn end(&mut self, outcome: Outcome) {
        if self.ledger.outcome.is_some() {
            return;
        }
        self.events.push(match &outcome {
            Outcome::Succeeded => Event::Succeeded,
            Outcome::Failed(verdict) => Event::Failed(verdict.clone()),
        });
        self.ledger.outcome = Some(outcome);
        self.drop_unused_slots();
        let group = &mut self.ledger.group;
        (group.run, group.floor) = (Run::Idle, 0);
        group.line.clear();
        self.ledger.members.values_mut().for_each(|member| member.rank = None);
        for id in self.ledger.select(Member::is_staying) {
            self.leave(id);
        }
        self.stirred = true;
    }

    /// Forgives all failures and starts the work afresh: ranks in place, other modes on new pods.
    pub(super) fn follow_restart_request(&mut self) {
        if self.settings.restart.is_none() || self.settings.restart == self.ledger.restart {
            return;
        }
        self.ledger.restart.clone_from(&self.settings.restart);
        self.ledger.outcome = None;
        self.reset_failures();
        self.timers.replacements.clear();
        if self.is_ranked() {
            self.halt(false, Cause::Blameless);
        } else {
            self.ledger.slots.values_mut().for_each(|slot| slot.stale = true);
        }
    }
}
