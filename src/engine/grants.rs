//! Granting and revoking, for shards and the coordinator's role alike.
//!
//! A duty is granted only while nobody has it. A grant goes away when its holder releases it or is gone.

use std::time::Instant;

use super::{
    Engine, MemberId,
    ledger::{Grant, Member, Shard},
    placement,
};
use crate::protocol::{Duty, Event, ShardId, Token};

impl Engine {
    pub(super) fn place_grants(&mut self, now: Instant) {
        let holders = self.ledger.grants().map(|(duty, grant)| (duty, &self.ledger.members[&grant.holder]));
        let unfit: Vec<_> = holders.filter(|(_, it)| !it.is_active()).map(|(duty, it)| (duty, it.gone)).collect();
        for (duty, gone) in unfit {
            self.revoke(duty);
            self.ledger.grant_cell(duty).and_then(|cell| cell.take_if(|_| gone));
        }
        let count_is_current = self.follow_shard_count();
        if !self.may_grant(now) {
            return;
        }
        self.place_role();
        // While a lost worker's place is held, so are its shards.
        if count_is_current && self.ledger.line().all(|(_, member)| member.is_active()) {
            self.place_shards();
        }
    }

    fn place_role(&mut self) {
        let first = self.ledger.line().next().filter(|(_, member)| member.is_active()).map(|(id, _)| id);
        match (self.ledger.role, first) {
            (Some(grant), _) if Some(grant.holder) != first => self.revoke(Duty::Coordinator),
            (None, Some(first)) => {
                self.ledger.role = Some(self.grant_for(first));
                self.events.extend(self.ledger.coordinator().map(Event::CoordinatorChanged));
            }
            _ => {}
        }
    }

    /// Keys map anew under another count, so every old shard stops first, and its checkpoint means nothing after.
    /// Returns whether the count is as the spec has it.
    fn follow_shard_count(&mut self) -> bool {
        let (count, wanted) = (self.ledger.shards.len() as u32, self.settings.shard_count());
        if count == wanted {
            return true;
        }
        (0..count).for_each(|shard| self.revoke(Duty::Shard(ShardId(shard))));
        let stopped = self.ledger.shards.iter().all(|shard| shard.grant.is_none());
        if stopped {
            self.ledger.shards = vec![Shard::default(); wanted as usize];
        }
        stopped
    }

    fn place_shards(&mut self) {
        let cap = self.settings.shards.and_then(|shards| shards.max_per_worker);
        let plan = placement::plan(&self.ledger.shards, &self.ledger.select(Member::is_active), cap);
        for shard in plan.revoke {
            self.revoke(Duty::Shard(shard));
        }
        for (shard, holder) in plan.grant {
            let grant = self.grant_for(holder);
            self.ledger.shards[shard.0 as usize].grant = Some(grant);
            let worker = self.ledger.members[&holder].worker.clone();
            self.events.push(Event::ShardGranted { shard, worker, token: grant.token });
        }
    }

    /// The earlier holder learnt of its grant from a stored revision, so the working one is a higher token.
    fn grant_for(&self, holder: MemberId) -> Grant {
        Grant { holder, token: Token(self.revision.0), revoked: None, running: false, sequence: 0 }
    }

    fn revoke(&mut self, duty: Duty) {
        if let Some(Some(grant)) = self.ledger.grant_cell(duty) {
            grant.revoked.get_or_insert(self.revision);
        }
    }
}
