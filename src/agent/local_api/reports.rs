//! What the application tells its agent. None of it waits for the operator.

use std::{collections::BTreeMap, sync::Arc, time::Instant};

use axum::{Router, extract::State, http::StatusCode, routing::post};
use serde::Deserialize;

use super::{Agent, Session, Shared, Target};
use crate::{
    http::{Parsed, Query},
    protocol::{Code, Mode, Problem, RankReport, Revision, ShardId, ShardLoad, limits},
};

type Noted = Result<StatusCode, Problem>;

pub(super) fn routes() -> Router<Arc<Agent>> {
    Router::new()
        .route("/ready", post(ready))
        .route("/shards/{id}/ready", post(ready))
        .route("/shards/{id}/prepared", post(prepared))
        .route("/progress", post(progress).put(progress))
        .route("/shards/{id}/progress", post(progress).put(progress))
        .route("/stop-grace", post(stop_grace))
        .route("/shards/{id}/load", post(load).put(load))
        .route("/metrics", post(metrics).put(metrics))
}

#[derive(Deserialize)]
struct Move {
    #[serde(rename = "move")]
    since: Option<Revision>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Step {
    step: u64,
    rank: Option<u32>,
    collectives: Option<u64>,
    busy_seconds: Option<f64>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct Figures {
    load: Option<f64>,
    latency_milliseconds: Option<f64>,
}

async fn ready(State(agent): Shared, target: Target) -> Noted {
    agent.change(|session| {
        let shard = subject(&target, session, "ready")?;
        session.mark_ready(shard);
        Ok(StatusCode::NO_CONTENT)
    })
}

async fn prepared(State(agent): Shared, target: Target, Query(Move { since }): Query<Move>) -> Noted {
    let shard = target.shard();
    agent.change(|Session { lease, application, .. }| {
        let cancelled = || Code::StaleToken.because(format!("shard {shard} is not moving to this worker"));
        let assignment = lease.assignment().ok_or_else(cancelled)?;
        let order = assignment
            .prepare
            .iter()
            .map(|it| it.preparation)
            .find(|it| it.shard == shard && since.is_none_or(|since| since == it.since));
        application.finish_preparing(order.ok_or_else(cancelled)?, assignment);
        Ok(StatusCode::NO_CONTENT)
    })
}

async fn progress(State(agent): Shared, target: Target, Parsed(report): Parsed<Step>) -> Noted {
    let (Step { step, rank, collectives, busy_seconds }, now) = (report, Instant::now());
    agent.change(|session| {
        let shard = subject(&target, session, "progress")?;
        session.activity.progress.report(shard, step, now);
        session.activity.ranks.note(step, rank.map(|rank| RankReport { rank, step, collectives, busy_seconds }), now);
        Ok(StatusCode::NO_CONTENT)
    })
}

async fn stop_grace(State(agent): Shared) -> Noted {
    agent.with(|session| match session.activity.running_epoch {
        None => Err(Code::Forbidden.because("only ranks that the agent runs can ask for that")),
        Some(_) => {
            session.activity.saves_on_failure = true;
            Ok(StatusCode::NO_CONTENT)
        }
    })
}

async fn load(State(agent): Shared, target: Target, Parsed(it): Parsed<Figures>) -> Noted {
    let (load, latency_milliseconds) = (it.load.unwrap_or(0.0), it.latency_milliseconds.unwrap_or(0.0));
    if load.min(latency_milliseconds) < 0.0 {
        return Err(Code::Malformed.because("load and latencyMilliseconds must not be negative"));
    }
    agent.with(|session| target.find(session).map(drop))?;
    agent.meter().report(ShardLoad { shard: target.shard(), cores: 0.0, load, latency_milliseconds }, Instant::now());
    Ok(StatusCode::NO_CONTENT)
}

async fn metrics(State(agent): Shared, Parsed(metrics): Parsed<BTreeMap<String, f64>>) -> Noted {
    limits::check_metrics(&metrics)?;
    agent.with(|session| session.activity.metrics = metrics);
    Ok(StatusCode::NO_CONTENT)
}

/// The shard that a report is about, which must be granted here, or none for the whole worker.
fn subject(target: &Target, session: &mut Session, route: &str) -> Result<Option<ShardId>, Problem> {
    let shard = Option::<ShardId>::from(target.duty);
    if shard.is_some() {
        target.find(session)?;
    } else if session.mode() == Some(Mode::PerShard) {
        return Err(Code::Malformed.because(format!("in mode PerShard that goes to /shards/{{id}}/{route}")));
    }
    Ok(shard)
}
