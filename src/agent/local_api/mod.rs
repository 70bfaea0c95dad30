//! What the application may ask of its agent, on loopback. Writes take PUT or POST, as busybox's wget has no PUT.

mod assignment;
mod endings;
mod reports;
mod target;
mod writes;

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use axum::{
    Json, Router,
    extract::{DefaultBodyLimit, State},
    http::StatusCode,
    middleware,
    routing::{get, post},
};
use serde::Deserialize;
use tokio::{
    sync::{mpsc, oneshot},
    time::timeout,
};

use self::target::Target;
use super::{
    Agent, Session,
    session::{DirectoryUse, HeldGrant, Usage},
    state::{Commit, ShardCommit},
};
use crate::{
    http::{Body, Parsed, Query, keep_connection},
    protocol::{
        Checkpoint, Code, Committed, Document, Duty, GlobalState, LocalAssignment, LocalGrant, Mode, Problem, limits,
    },
};

/// The longest wait for news, so that a follower's remaining times stay fresh.
const FOLLOW: Duration = Duration::from_secs(1);

type Shared = State<Arc<Agent>>;

/// `secret` is the first segment of every path, since with `hostNetwork` other pods share loopback.
pub(super) fn router(agent: Arc<Agent>, secret: &str) -> Router {
    let routes = Router::new()
        .route("/assignment", get(assignment))
        .route("/coordinator/confirm", post(confirm))
        .route("/coordinator/release", post(release))
        .route("/shards/{id}/confirm", post(confirm))
        .route("/shards/{id}/release", post(release))
        .route("/shards/{id}/checkpoint", get(checkpoint).put(store_checkpoint).post(store_checkpoint))
        .route("/state", get(state).put(publish_state).post(publish_state))
        .route("/shards/{id}/permit", post(take_permit))
        .route("/state-directory/commit", post(commit))
        .route("/shards/{id}/state-directory/commit", post(commit_shard))
        .merge(reports::routes())
        .merge(endings::routes());
    Router::new()
        .nest(&format!("/{secret}"), routes)
        .fallback(async || Code::NotFound.because("there is no such route under EC_AGENT_URL"))
        .method_not_allowed_fallback(async || Code::MethodNotAllowed.because("the route takes another method"))
        .layer(DefaultBodyLimit::max(4 * limits::GLOBAL_STATE_BYTES))
        .layer(middleware::from_fn(keep_connection))
        .with_state(agent)
}

#[derive(Deserialize)]
struct Follow {
    after: Option<u64>,
    /// The application takes the prepare step.
    #[serde(default)]
    prepare: bool,
}

#[derive(Deserialize)]
struct Confirm {
    /// It will say when the work runs.
    #[serde(default)]
    starting: bool,
}

#[derive(Deserialize)]
struct Wait {
    /// For a second pod to have the version.
    #[serde(default)]
    wait: bool,
}

async fn assignment(
    State(agent): Shared,
    Query(Follow { after, prepare }): Query<Follow>,
) -> Result<Json<LocalAssignment>, Problem> {
    if agent.with(|session| session.application.follow(prepare)) {
        agent.changed.notify_one();
    }
    let mut published = agent.assignment.subscribe();
    // Having no news is an answer too.
    let _ = timeout(FOLLOW, published.wait_for(|it| it.as_ref().is_some_and(|it| Some(it.version) != after))).await;
    let version = published.borrow().as_ref().map_or(0, |it| it.version);
    let current = agent.with(|session| LocalAssignment::of(session, version, Instant::now()));
    current.map(Json).ok_or_else(|| Code::Unavailable.because("the agent is not registered"))
}

async fn commit(State(agent): Shared, Query(Wait { wait }): Query<Wait>) -> Result<Json<Committed>, Problem> {
    if agent.with(|session| session.activity.running_epoch.is_none()) {
        return Err(Code::Forbidden.because("only ranks that the agent runs have this state directory"));
    }
    ask_for_version(&agent.commits, wait, |commit| commit).await
}

/// A body, if there is one, is the checkpoint that goes with the version.
async fn commit_shard(
    State(agent): Shared,
    target: Target,
    Query(Wait { wait }): Query<Wait>,
    Body(bytes): Body,
) -> Result<Json<Committed>, Problem> {
    let (token, checkpoint) = agent.with(|session| match session.lease.has_directories() {
        true => Ok((target.find(session)?.token, checkpoint_in(&bytes, session)?)),
        false => Err(Code::Forbidden.because("shards have no state directories beside a sidecar")),
    })?;
    ask_for_version(&agent.shard_commits, wait, |commit| ShardCommit {
        shard: target.shard(),
        token,
        checkpoint,
        commit,
    })
    .await
}

async fn ask_for_version<T>(
    to: &mpsc::Sender<T>,
    waits: bool,
    request: impl FnOnce(Commit) -> T,
) -> Result<Json<Committed>, Problem> {
    let (answer, answered) = oneshot::channel();
    // If the loop has ended, the answer is dropped with the request.
    let _ = to.send(request(Commit { waits, answer })).await;
    answered.await.unwrap_or_else(|_| Err(Code::Unavailable.because("the agent is shutting down"))).map(Json)
}

async fn confirm(
    State(agent): Shared,
    target: Target,
    Query(Confirm { starting }): Query<Confirm>,
) -> Result<Json<LocalGrant>, Problem> {
    agent.change(|session| {
        let now = Instant::now();
        check_self_managed(session)?;
        let begins = target.find(session)?.usage != Usage::Running && starting;
        let revoked = || Code::StaleToken.because(format!("{} is revoked: stop, and release it", target.duty));
        session
            .lease
            .start_using(target.duty, if begins { Usage::Starting } else { Usage::Running }, now)
            .ok_or_else(revoked)?;
        LocalGrant::of(session, target.duty, now).map(Json).ok_or_else(revoked)
    })
}

/// A body, if there is one, is the shard's last checkpoint. Releasing what is not held does nothing.
async fn release(State(agent): Shared, target: Target, body: Result<Body, Problem>) -> Result<StatusCode, Problem> {
    let released = |problem: Problem| Problem { detail: format!("released, but {}", problem.detail), ..problem };
    let unsent = agent.change(|session| {
        check_self_managed(session)?;
        let (limit, ending) = (checkpoint_limit(session), session.lease.stop_by(target.duty, Instant::now()).is_some());
        let Ok(grant) = target.find(session) else { return Ok(None) };
        // What a start has left that did not get as far as running is not worth a version.
        grant.stop_using(if grant.usage == Usage::Running || ending {
            DirectoryUse::Left
        } else {
            DirectoryUse::Unready
        });
        let Body(bytes) = body.map_err(released)?;
        limits::check_size("the checkpoint is dropped", bytes.len(), limit).map_err(released)?;
        if bytes.is_empty() || grant.has_ended() {
            return Ok(None);
        }
        grant.keep(Checkpoint::new(bytes));
        // A grant that stays here has no handover coming to carry the checkpoint.
        Ok::<_, Problem>(Option::from(target.duty).filter(|_| !ending))
    })?;
    if let Some(shard) = unsent {
        agent.store_checkpoint(shard).await.map_err(released)?;
    }
    Ok(StatusCode::NO_CONTENT)
}

async fn checkpoint(State(agent): Shared, target: Target) -> Result<Vec<u8>, Problem> {
    let checkpoint = agent.with(|session| target.find(session).map(|grant| grant.checkpoint.clone()))?;
    Ok(checkpoint.ok_or_else(|| Code::NotFound.because("the shard has no checkpoint"))?.bytes().to_vec())
}

async fn store_checkpoint(State(agent): Shared, target: Target, Body(bytes): Body) -> Result<StatusCode, Problem> {
    agent.with(|session| {
        limits::check_size("checkpoint", bytes.len(), checkpoint_limit(session))?;
        target.find(session).map(|grant| grant.keep(Checkpoint::new(bytes)))
    })?;
    agent.store_checkpoint(target.shard()).await.map(|()| StatusCode::NO_CONTENT)
}

async fn state(State(agent): Shared) -> Result<Json<GlobalState>, Problem> {
    let state = agent.with(|session| session.lease.global_state().cloned());
    state.map(Json).ok_or_else(|| Code::NotFound.because("no state has been published"))
}

async fn publish_state(
    State(agent): Shared,
    target: Target,
    Parsed(value): Parsed<Document>,
) -> Result<StatusCode, Problem> {
    agent.with(|session| target.find(session).map(drop))?;
    agent.publish_state(value).await.map(|()| StatusCode::NO_CONTENT)
}

async fn take_permit(State(agent): Shared, target: Target) -> Result<StatusCode, Problem> {
    agent.with(|session| target.find(session).map(drop))?;
    agent.take_permit(target.shard()).await.map(|()| StatusCode::NO_CONTENT)
}

fn not_granted(duty: Duty) -> Problem {
    Code::StaleToken.because(format!("{duty} is not granted to this worker"))
}

fn checkpoint_limit(session: &Session) -> usize {
    limits::checkpoint_bytes(session.lease.assignment().map_or(0, |assignment| assignment.shard_count))
}

/// An empty body is none.
fn checkpoint_in(body: &[u8], session: &Session) -> Result<Option<Checkpoint>, Problem> {
    limits::check_size("checkpoint", body.len(), checkpoint_limit(session))?;
    Ok((!body.is_empty()).then(|| Checkpoint::new(body)))
}

fn check_self_managed(session: &Session) -> Result<(), Problem> {
    match session.mode() {
        Some(mode @ (Mode::PerRank | Mode::PerShard)) => {
            Err(Code::Forbidden.because(format!("in mode {mode:?} the agent confirms and releases grants itself")))
        }
        _ => Ok(()),
    }
}
