//! A PerWorker program says that a shard is done, or that its attempt has failed.

use std::{sync::Arc, time::Instant};

use axum::{Router, extract::State, http::StatusCode, routing::post};
use tokio::time::timeout;

use super::{
    Agent, DirectoryUse, Session, Shared, Target, Usage, check_self_managed, checkpoint_in, not_granted, writes,
};
use crate::{
    http::Body,
    protocol::{Checkpoint, Code, Problem, ProcessFailure, limits},
};

pub(super) fn routes() -> Router<Arc<Agent>> {
    Router::new().route("/shards/{id}/complete", post(complete)).route("/shards/{id}/fail", post(fail))
}

/// A body, if there is one, is the shard's last checkpoint.
async fn complete(State(agent): Shared, target: Target, Body(bytes): Body) -> Result<StatusCode, Problem> {
    end(&agent, target, None, agent.with(|session| checkpoint_in(&bytes, session))?).await
}

/// A body says why.
async fn fail(State(agent): Shared, target: Target, Body(bytes): Body) -> Result<StatusCode, Problem> {
    let message = Some(limits::clip(&String::from_utf8_lossy(&bytes))).filter(|it| !it.is_empty());
    end(&agent, target, Some(ProcessFailure { message, ..Default::default() }), None).await
}

/// Releases the grant, and returns when the operator has stored how.
async fn end(
    agent: &Agent,
    target: Target,
    failure: Option<ProcessFailure>,
    checkpoint: Option<Checkpoint>,
) -> Result<StatusCode, Problem> {
    let (run_id, token) = agent.change(|session| {
        check_self_managed(session)?;
        if !session.lease.assignment().is_some_and(|it| it.completes()) {
            return Err(Code::Forbidden.because("a shard ends only under shards.completion OnSuccess"));
        }
        let (run_id, now) = (session.run_id(), Instant::now());
        let is_revoked = session.lease.stop_by(target.duty, now).is_some();
        let grant = target.find(session)?;
        // Its release may be stored already.
        if is_revoked && grant.usage == Usage::Unused && !grant.has_ended() {
            return Err(not_granted(target.duty));
        }
        if let Some(checkpoint) = checkpoint.filter(|_| !grant.has_ended()) {
            grant.keep(checkpoint);
        }
        grant.stop_using(DirectoryUse::Unready);
        grant.end(failure, now);
        Ok((run_id, grant.token))
    })?;
    // Every heartbeat that could release the grant says how it ended, so only that can take it out of an answer.
    let is_stored = |session: &mut Session| {
        session.run_id() == run_id && session.lease.grant(target.duty).is_none_or(|it| it.token != token)
    };
    let stored = async {
        while !agent.with(is_stored) {
            agent.answered.notified().await;
        }
    };
    let late = |_| Code::Unavailable.because("it is not known to be stored yet, and the agent goes on reporting it");
    timeout(writes::WRITE_TIMEOUT, stored).await.map(|()| StatusCode::NO_CONTENT).map_err(late)
}
