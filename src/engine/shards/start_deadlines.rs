//! The deadline by which any grant must be confirmed as running.

use std::time::{Duration, Instant};

use super::{directories::Directories, permits::Permits};
use crate::{
    engine::{MemberId, Settings, Tick, ledger::ShardTable},
    protocol::{ShardId, Token},
};

/// Some of the shards that end are starting at any time, and that is no news until it has taken this long.
const SLOW: Duration = Duration::from_secs(5);

/// By shard: since when it has not run under this token.
#[derive(Default)]
pub(super) struct StartDeadlines(Vec<Option<(Token, Instant)>>);

impl StartDeadlines {
    /// Its process has ended, which is a failure of its own.
    pub fn restart(&mut self, shard: ShardId) {
        self.0.get_mut(shard.0 as usize).map(Option::take);
    }

    /// Revokes the grants that are late, and returns them. A wait for a permit or for state does not count.
    pub fn revoke_late(
        &mut self,
        table: &mut ShardTable,
        permits: &Permits,
        directories: &Directories,
        settings: &Settings,
        tick: &mut Tick,
    ) -> Vec<(ShardId, MemberId)> {
        if permits.are_spent(settings) {
            self.0.clear();
            return Vec::new();
        }
        self.0.resize(table.len(), None);
        let (mut late, mut slow) = (Vec::new(), Vec::new());
        for ((number, shard), start) in table.numbered().zip(&mut self.0) {
            let Some(grant) = shard.grant.filter(|grant| {
                !grant.running && grant.revoked.is_none() && !directories.holds_up(grant.holder, number, shard)
            }) else {
                *start = None;
                continue;
            };
            let (_, since) = *start.insert(start.filter(|it| it.0 == grant.token).unwrap_or((grant.token, tick.now)));
            slow.extend((settings.completes() && !grant.slow && tick.timed_out(since, SLOW)).then_some(number));
            let since = permits.last_asked(number).map_or(since, |asked| asked.max(since));
            late.extend(tick.timed_out(since, settings.tolerance.start_timeout).then_some((number, grant.holder)));
        }
        slow.into_iter().for_each(|shard| table.edit(shard).grant.iter_mut().for_each(|grant| grant.slow = true));
        late.iter().for_each(|(shard, _)| table.edit(*shard).revoke(tick.revision()));
        late
    }
}
