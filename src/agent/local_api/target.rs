//! Which grant, or which shard, a request is about.

use std::sync::Arc;

use axum::{extract::FromRequestParts, http::request::Parts};
use serde::Deserialize;

use super::{Agent, HeldGrant, Session, not_granted};
use crate::{
    http::{Path, Query},
    protocol::{Code, Duty, Problem, ShardId, ShardRef, Token},
};

/// With `?token=`, it is that very grant and no later one.
pub(super) struct Target {
    pub duty: Duty,
    token: Option<Token>,
}

impl FromRequestParts<Arc<Agent>> for Target {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, agent: &Arc<Agent>) -> Result<Self, Problem> {
        #[derive(Deserialize)]
        struct Named {
            id: Option<String>,
            token: Option<Token>,
        }
        let Path(Named { id, .. }) = Path::from_request_parts(parts, agent).await?;
        let Query(Named { token, .. }) = Query::from_request_parts(parts, agent).await?;
        let shard = id.map(|id| agent.with(|session| resolve(ShardRef::from(&*id), session))).transpose()?;
        Ok(Self { duty: shard.into(), token })
    }
}

impl Target {
    pub fn find<'a>(&self, session: &'a mut Session) -> Result<&'a mut HeldGrant, Problem> {
        let grant = session.lease.grant_mut(self.duty).filter(|it| self.token.is_none_or(|token| token == it.token));
        grant.ok_or_else(|| not_granted(self.duty))
    }

    /// For a route that has one.
    pub fn shard(&self) -> ShardId {
        Option::from(self.duty).unwrap_or_default()
    }
}

fn resolve(shard: ShardRef, session: &Session) -> Result<ShardId, Problem> {
    if let ShardRef::Number(number) = shard {
        return Ok(number);
    }
    let assignment = session.lease.assignment().filter(|it| it.sharding.is_some_and(|it| it.named));
    let assignment = assignment.ok_or_else(|| Code::Malformed.because("a shard is a number from 0"))?;
    let held = session.lease.grants().filter_map(|(duty, it)| Some((Option::from(duty)?, &it.name)));
    let mut known = held.chain(assignment.prepare.iter().map(|it| (it.preparation.shard, &it.name)));
    let found = known.find(|(number, name)| shard.means(*number, name.as_ref())).map(|(number, _)| number);
    found.ok_or_else(|| Code::StaleToken.because(format!("shard {shard} is not granted to this worker")))
}
