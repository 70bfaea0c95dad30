//! Says in the log which shards come and go, whatever runs them.

use std::{collections::BTreeMap, time::Instant};

use tracing::info;

use super::session::{HeldGrant, Session};
use crate::{
    logs::{NOTICES, Notice, Work},
    protocol::{Duty, ShardRef, Token},
};

#[derive(Default)]
pub(super) struct ShardNotices(BTreeMap<Duty, (Token, ShardRef)>);

impl ShardNotices {
    /// An end is told before the release is sent, and so before the shard can begin anywhere else.
    pub fn follow(&mut self, Session { lease, .. }: &Session, now: Instant) {
        let is_here = |duty, grant: &HeldGrant| grant.is_held() || lease.stop_by(duty, now).is_none();
        let lasts = |duty, token| lease.grant(duty).is_some_and(|it| it.token == token && is_here(duty, it));
        for (_, (_, shard)) in self.0.extract_if(.., |duty, (token, _)| !lasts(*duty, *token)) {
            info!(target: NOTICES, "{}", Notice { begins: false, work: Work::Shard(shard) });
        }
        for (duty, grant) in lease.grants().filter(|(duty, grant)| is_here(*duty, grant)) {
            let Duty::Shard(number) = duty else { continue };
            self.0.entry(duty).or_insert_with(|| {
                let (token, shard) = (grant.token, ShardRef::of(number, grant.name.as_ref()));
                info!(target: NOTICES, "{}, with token {token}", Notice { begins: true, work: Work::Shard(shard.clone()) });
                (token, shard)
            });
        }
    }
}
