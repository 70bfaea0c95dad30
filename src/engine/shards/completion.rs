//! Shards that end: their attempts, and the end of the whole.

use std::{collections::BTreeMap, time::Instant};

use super::Shards;
use crate::{
    back_off::back_off,
    engine::{
        MemberId, Outcome, Settings, Tick,
        ledger::{MemberTable, ShardTable, Standing},
    },
    protocol::{Ended, Event, Failure, PodUid, ProcessFailure, ShardId, ToleranceRule, Verdict, limits},
    wording::naming_shards,
};

/// Until when each shard that has just failed is left alone.
#[derive(Default)]
pub(super) struct Retries(BTreeMap<ShardId, Instant>);

/// An attempt that has ended by itself, on a worker that is still a member.
pub(in crate::engine) struct Attempt {
    pub holder: MemberId,
    pub failure: Option<ProcessFailure>,
}

impl Retries {
    pub fn follow(&mut self, tick: &mut Tick) {
        self.0.retain(|_, until| !tick.reached(*until));
    }

    pub fn is_resting(&self, shard: ShardId) -> bool {
        self.0.contains_key(&shard)
    }
}

impl Shards {
    /// Releases the grants. A success counts until the next grant is made, and a failure only if nobody had told the
    /// shard to stop.
    pub fn take_endings(
        &mut self,
        pod: &PodUid,
        endings: &[Ended],
        members: &MemberTable,
        settings: &Settings,
        tick: &mut Tick,
    ) -> Vec<Attempt> {
        let mut attempts = Vec::new();
        for &Ended { shard: number, token, ref failure } in endings.iter().filter(|_| settings.completes()) {
            let Some(grant) = self.last_grant(pod, number, token, members).copied() else { continue };
            let shard = self.table.edit(number);
            (shard.grant, shard.lapsed, shard.next) = (None, None, None);
            tick.repeat();
            if shard.is_overruled(token) {
                continue;
            } else if failure.is_none() {
                (shard.standing, shard.home, shard.standby, shard.copies) = (Standing::Succeeded, None, None, None);
                tick.announce(Event::ShardSucceeded { shard: number, token });
            }
            if members.contains_key(&grant.holder) && (failure.is_none() || grant.revoked.is_none()) {
                let failure = failure.clone().map(|it| ProcessFailure { shard: Some(number), ..it });
                attempts.push(Attempt { holder: grant.holder, failure });
            }
        }
        attempts
    }

    /// Takes the shard of a `failure` from its holder, and gives it up if that was its last attempt.
    pub fn count_attempt(&mut self, holder: MemberId, failure: Failure, settings: &Settings, tick: &mut Tick) {
        let Some((number, most)) = failure.shard.zip(settings.shards.and_then(|it| it.max_attempts)) else { return };
        let shard = self.table.edit(number);
        shard.stop(tick.revision());
        shard.attempts = shard.attempts.saturating_add(1);
        let last = shard.attempts >= most || settings.tolerance.is_fatal(&failure);
        if last {
            shard.standing = Standing::Failed;
        } else {
            shard.failed_on = Some(holder);
            self.retries.0.insert(number, tick.now + back_off(shard.attempts));
        }
        tick.announce(Event::AttemptFailed { attempt: shard.attempts, last, failure });
    }

    /// Gives each shard that has not succeeded all its attempts again.
    pub fn retry_failed(&mut self) {
        let has_failed =
            |standing, attempts| standing == Standing::Failed || (attempts > 0 && standing != Standing::Succeeded);
        for number in self.table.select(|_, it| has_failed(it.standing, it.attempts)) {
            let shard = self.table.edit(number);
            (shard.standing, shard.attempts) = (Standing::Open, 0);
        }
        self.retries = Retries::default();
    }

    /// Present once every shard that the spec asks for has ended.
    pub fn outcome(&self, settings: &Settings) -> Option<Outcome> {
        let all = || self.table.existing();
        let is_over = settings.completes()
            && all().all(|(_, it)| it.standing.has_ended() && it.grant.is_none())
            && all().count() == settings.shard_count() as usize
            && self.refusal(settings).is_none();
        let failed = || all().filter(|(_, it)| it.standing == Standing::Failed).map(|(number, it)| it.label(number));
        is_over.then(|| match failed().count() {
            0 => Outcome::Succeeded,
            count => {
                let message = format!("{count} of {} failed: {}", all().count(), naming_shards(failed()));
                Outcome::Failed(Verdict { rule: ToleranceRule::ShardsFailed, message: limits::clip(&message) })
            }
        })
    }

    /// How many workers can still be of use: those that are busy, and one for each shard that waits.
    pub fn workers_needed(&self, settings: &Settings) -> Option<u32> {
        settings.completes().then(|| {
            let waiting = self.table.iter().filter(|it| it.is_open() && it.keeper().is_none()).count();
            let coming = (settings.shard_count() as usize).saturating_sub(self.table.existing().count());
            (self.table.holders().len() + waiting + coming) as u32
        })
    }
}

/// A ledger may be restored under a spec whose shards do not end.
pub(super) fn reopen(table: &mut ShardTable) {
    table.select(|_, it| it.standing.has_ended()).into_iter().for_each(|it| table.edit(it).standing = Standing::Open);
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::engine::{
        fixture,
        ledger::{Ledger, Shard},
    };

    #[test]
    fn a_stored_count_of_attempts_that_cannot_rise_is_the_last() {
        let settings = fixture::settings(json!({"shards": {"count": 1, "completion": "OnSuccess"}}));
        let (mut ledger, mut tick) = (Ledger::default(), fixture::tick());
        ledger.shards.push(Shard { attempts: u32::MAX, ..Shard::default() });
        let failure = json!({"worker": "demo-0", "reason": "HeartbeatLost", "shard": 0, "time": tick.time()});
        let mut shards = Shards::open(&ledger, &settings, &tick);
        shards.count_attempt(MemberId::default(), serde_json::from_value(failure).unwrap(), &settings, &mut tick);
        assert_eq!(shards.table[0].standing, Standing::Failed);
    }
}
