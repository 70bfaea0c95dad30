//! The calls that only read.

use std::{collections::BTreeMap, convert::Infallible, sync::Arc, time::Duration};

use axum::{
    Json,
    http::HeaderMap,
    response::{
        IntoResponse, Sse,
        sse::{self, KeepAlive},
    },
};
use futures::{StreamExt, stream};
use serde::Deserialize;
use tokio::time::{Instant, sleep, timeout_at};
use utoipa::IntoParams;

use super::{
    Cluster, ClusterKey, Cursor,
    access::{DataReader, Follower, Reader, Viewer},
    cluster::Shared,
};
use crate::{
    http::{Path, Query},
    protocol::{
        ClusterState, Code, GlobalState, Problem, Revision, Route, Routes, StoredCheckpoint, Vitals, WorkerInfo,
    },
};

const PAGE: usize = 500;
const ROUTES_POLL: Duration = Duration::from_secs(8);
/// A stream ends after this long, so that a reader whose access was withdrawn is checked again.
const STREAM_LIFE: Duration = Duration::from_secs(600);

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub(super) struct Page {
    /// The previous page's `next`.
    after: Option<u64>,
    /// How many workers to list: 500 by default, and at most.
    #[param(minimum = 1)]
    limit: Option<usize>,
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Path)]
pub(super) struct WorkerPath {
    worker: String,
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub(super) struct Key {
    key: String,
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub(super) struct Known {
    /// The last answer's `revision`. Without it every shard is listed.
    #[param(value_type = Option<u64>)]
    after: Option<Revision>,
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Path)]
pub(super) struct ShardPath {
    /// The shard's number or name.
    id: String,
}

/// Describes the cluster and its workers
#[utoipa::path(
    get, path = "/cluster-state", params(ClusterKey, Page),
    responses((status = 200, description = "The stored state", body = ClusterState))
)]
pub(super) async fn cluster_state(
    Reader(cluster): Reader,
    Query(page): Query<Page>,
) -> Result<Json<ClusterState>, Problem> {
    let limit = page.limit.unwrap_or(PAGE).clamp(1, PAGE);
    cluster.read(|status| Ok(status.cluster_state(page.after.unwrap_or(0), limit))).map(Json)
}

/// Describes one worker
#[utoipa::path(
    get, path = "/workers/{worker}", params(ClusterKey, WorkerPath),
    responses((status = 200, description = "Its latest registration", body = WorkerInfo))
)]
pub(super) async fn worker(Reader(cluster): Reader, Path(path): Path<WorkerPath>) -> Result<Json<WorkerInfo>, Problem> {
    cluster.read(|status| status.worker(&path.worker)).map(Json)
}

/// Tells each worker's load and progress
#[utoipa::path(
    get, path = "/vitals", params(ClusterKey),
    responses((status = 200, description = "By the name of the pod", body = BTreeMap<String, Vitals>))
)]
pub(super) async fn vitals(Viewer(cluster): Viewer) -> Result<Json<BTreeMap<String, Vitals>>, Problem> {
    cluster.read(|status| Ok(status.vitals())).map(Json)
}

/// Reads the global state
#[utoipa::path(
    get, path = "/state", params(ClusterKey),
    responses((status = 200, description = "What the coordinator last published", body = GlobalState))
)]
pub(super) async fn state(DataReader(cluster): DataReader) -> Result<Json<GlobalState>, Problem> {
    cluster.read(|status| status.global_state()).map(Json)
}

/// Reads a shard's checkpoint
#[utoipa::path(
    get, path = "/shards/{id}/checkpoint", params(ClusterKey, ShardPath),
    responses((status = 200, description = "The last that was stored", body = StoredCheckpoint))
)]
pub(super) async fn checkpoint(
    DataReader(cluster): DataReader,
    Path(path): Path<ShardPath>,
) -> Result<Json<StoredCheckpoint>, Problem> {
    cluster.read(|status| status.checkpoint(&path.id.as_str().into())).map(Json)
}

/// Finds the shard of a key, and its holder
#[utoipa::path(
    get, path = "/route", params(ClusterKey, Key),
    responses((status = 200, description = "Where the key's work runs", body = Route))
)]
pub(super) async fn route(Reader(cluster): Reader, Query(Key { key }): Query<Key>) -> Result<Json<Route>, Problem> {
    cluster.read(|status| status.route(&key)).map(Json)
}

/// Waits for changes to the routing table, for 8 s at most
#[utoipa::path(
    get, path = "/routes", params(ClusterKey, Known),
    responses((status = 200, description = "The shards that have another holder", body = Routes))
)]
pub(super) async fn routes(Reader(cluster): Reader, Query(known): Query<Known>) -> Result<Json<Routes>, Problem> {
    let (mut progress, deadline) = (cluster.progress(), Instant::now() + ROUTES_POLL);
    loop {
        let routes = cluster.read(|status| status.routes(known.after.unwrap_or_default()))?;
        if !routes.changes.is_empty() || !matches!(timeout_at(deadline, progress.changed()).await, Ok(Ok(()))) {
            return Ok(Json(routes));
        }
    }
}

/// Follows the cluster's events
///
/// Each message's data is an `Event`. To resume, send the last id as `Last-Event-ID`. Without one, or when events
/// since then have been forgotten, a message named `snapshot` comes first, with the first page of `cluster-state`.
#[utoipa::path(
    get, path = "/events", params(ClusterKey, ("Last-Event-ID" = Option<String>, Header)),
    responses((status = 200, description = "Server-sent events", content_type = "text/event-stream"))
)]
pub(super) async fn events(
    Follower(cluster, place): Follower,
    headers: HeaderMap,
) -> Result<impl IntoResponse, Problem> {
    let last = headers.get("last-event-id").map(|id| id.to_str().unwrap_or_default().parse::<Cursor>());
    let mut cursor = last.transpose().map_err(|_| Code::Malformed.because("Last-Event-ID is not an id of an event"))?;
    let progress = cluster.progress();
    let first = messages_after(&cluster, &mut cursor)?;
    let later = stream::unfold((cluster, progress, cursor), async |(cluster, mut progress, mut cursor)| {
        progress.changed().await.ok()?;
        let messages = messages_after(&cluster, &mut cursor).ok()?;
        Some((stream::iter(messages), (cluster, progress, cursor)))
    });
    let end = async move {
        sleep(STREAM_LIFE).await;
        drop(place);
    };
    let messages = stream::iter(first).chain(later.flatten()).take_until(end);
    Ok(Sse::new(messages.map(Ok::<_, Infallible>)).keep_alive(KeepAlive::default()))
}

/// What a reader at `cursor` has yet to see. Moves the cursor past it.
fn messages_after(cluster: &Arc<Cluster>, cursor: &mut Option<Cursor>) -> Result<Vec<sse::Event>, Problem> {
    fn message(id: Cursor, data: &impl serde::Serialize) -> sse::Event {
        sse::Event::default().id(id.to_string()).json_data(data).expect("every key is a string")
    }
    cluster.enter(|Shared { host, journal, .. }| {
        let (status, end) = (host.engine()?.status()?, journal.end());
        Ok(match std::mem::replace(cursor, end).filter(|cursor| journal.reaches(*cursor)) {
            Some(cursor) => journal.after(cursor).map(|(id, event)| message(*id, event)).collect(),
            None => vec![message(end.unwrap_or_default(), &status.cluster_state(0, PAGE)).event("snapshot")],
        })
    })?
}
