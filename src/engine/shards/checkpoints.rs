//! Checkpoints, each fenced by its writer's grant. A grant that has lapsed still counts until the next is made.

use foldhash::HashMap;

use super::{Shards, no_such};
use crate::{
    engine::{
        MemberId, Tick,
        ledger::{Grant, MemberTable},
    },
    mutant::Mutant,
    protocol::{
        Assignment, Checkpoint, CheckpointTrouble, Duty, Event, FinalCheckpoint, OfferedCheckpoint, PodUid, Problem,
        ShardId, ShardRef, StoreCheckpoint, Token, Unstorable, limits,
    },
    wording::naming_shards,
};

impl Shards {
    pub fn store_checkpoint(
        &mut self,
        caller: MemberId,
        shard: ShardId,
        request: StoreCheckpoint,
        tick: &Tick,
    ) -> Result<(), Problem> {
        limits::check_size("checkpoint", request.checkpoint.bytes().len(), self.checkpoint_limit())?;
        let stored = self.table.get_mut(shard.0 as usize).ok_or_else(|| no_such(shard))?;
        // A refusal would fail a program that saves as it stops, and with it the worker's other shards.
        let is_held = stored.grant.is_some_and(|it| (it.holder, it.token) == (caller, request.token));
        if is_held && stored.is_overruled(request.token) {
            return Ok(());
        }
        if Grant::fence(stored.grant.as_mut(), Duty::Shard(shard), caller, request.token)?.accepts(request.sequence) {
            self.table.save(shard, Some(request.checkpoint), tick.time());
        }
        Ok(())
    }

    /// Does what a person has asked, or says why not.
    pub fn replace_checkpoint(
        &mut self,
        shard: &ShardRef,
        checkpoint: Option<Checkpoint>,
        tick: &mut Tick,
    ) -> Result<(), String> {
        let bytes = checkpoint.as_ref().map(|it| it.bytes().len());
        let number = self.table.replace_checkpoint(shard, checkpoint, (tick.revision(), tick.time()))?;
        let shards = naming_shards([self.table[number.0 as usize].label(number)].into_iter());
        tick.announce(Event::CheckpointReplaced { shards, bytes });
        Ok(())
    }

    pub(super) fn forget_replaced(&mut self) {
        for number in self.table.select(|_, it| it.replaced.is_some() && !it.needs_replaced()) {
            self.table.edit(number).replaced = None;
        }
    }

    /// Nothing here is refused, so that no checkpoint can block another.
    pub fn take_offers(
        &mut self,
        pod: &PodUid,
        offers: Vec<OfferedCheckpoint>,
        members: &MemberTable,
        tick: &mut Tick,
    ) {
        let limit = self.checkpoint_limit();
        for OfferedCheckpoint { shard, token, sequence, checkpoint } in offers {
            let Some(grant) = self.last_grant(pod, shard, token, members) else { continue };
            match grant.accepts(sequence) {
                true if checkpoint.bytes().len() > limit => tick.announce(Event::CheckpointDropped { shard, limit }),
                true => self.table.save(shard, Some(checkpoint), tick.time()),
                false => {}
            }
        }
    }

    /// Likewise, so that nothing can block the release that these come with. A shard may have two: the last that
    /// fitted, and a later one that did not.
    pub fn store_final_checkpoints(
        &mut self,
        pod: &PodUid,
        checkpoints: &[FinalCheckpoint],
        members: &MemberTable,
        tick: &mut Tick,
    ) {
        let limit = self.checkpoint_limit();
        let own = checkpoints.iter().filter_map(|it| Some((*self.last_grant(pod, it.shard, it.token, members)?, it)));
        let own: Vec<_> = own.filter(|(grant, _)| !grant.is_sealed()).collect();
        for (grant, &FinalCheckpoint { shard, token, ref checkpoint }) in own {
            self.last_grant(pod, shard, token, members).into_iter().for_each(Grant::seal);
            tick.repeat();
            if checkpoint.bytes().len() <= limit {
                self.table.save(shard, Some(checkpoint.clone()), tick.time());
            } else if grant.trouble != Some(CheckpointTrouble::TooLarge) {
                tick.announce(Event::CheckpointDropped { shard, limit });
            }
        }
    }

    /// Takes in which checkpoints a member cannot offer, of the shards in its stored assignment.
    pub(super) fn take_troubles(&mut self, unstorable: &[Unstorable], told: &Assignment, tick: &mut Tick) {
        let troubles: HashMap<_, _> = unstorable.iter().map(|it| (it.shard, it.reason)).collect();
        for granted in &told.grants {
            let Duty::Shard(shard) = granted.duty else { continue };
            let (grant, trouble) = (self.table.find(shard).and_then(|it| it.grant), troubles.get(&shard).copied());
            let Some(mut grant) = grant.filter(|it| it.token == granted.token && it.trouble != trouble) else {
                continue;
            };
            grant.trouble = trouble;
            tick.set(&mut self.table.edit(shard).grant, Some(grant));
            if trouble == Some(CheckpointTrouble::TooLarge) {
                tick.announce(Event::CheckpointDropped { shard, limit: self.checkpoint_limit() });
            }
        }
    }

    /// The latest grant of a shard, in force or lapsed, if it is this one.
    pub(super) fn last_grant(
        &mut self,
        pod: &PodUid,
        shard: ShardId,
        token: Token,
        members: &MemberTable,
    ) -> Option<&mut Grant> {
        let shard = self.table.get_mut(shard.0 as usize)?;
        let lapsed = shard.lapsed.as_mut().filter(|_| !Mutant::RefuseLateCheckpoints.is_on());
        let (holder, grant) = match &mut shard.grant {
            Some(grant) => (&members[&grant.holder].pod_uid, grant),
            None => lapsed.map(|it| (&it.pod, &mut it.grant))?,
        };
        (holder == pod && grant.token == token).then_some(grant)
    }

    fn checkpoint_limit(&self) -> usize {
        limits::checkpoint_bytes(self.table.len() as u32)
    }
}
