//! The calls that a worker makes as itself.

use std::{sync::Arc, time::Instant};

use axum::{Json, extract::State, http::StatusCode};
use serde::Deserialize;
use utoipa::IntoParams;

use super::{
    Api, ClusterKey,
    access::{Heartbeater, Worker},
};
use crate::{
    http::{Parsed, Path},
    protocol::{
        Answer, Heartbeat, OfferCheckpoints, Permit, PodUid, Problem, PublishState, Register, Registered, ShardId,
        StoreCheckpoint, TakePermit, Unregister,
    },
};

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Path)]
pub(super) struct ShardPath {
    id: ShardId,
}

/// Joins the cluster
#[utoipa::path(
    post, path = "/register", params(ClusterKey), request_body = Register,
    responses((status = 200, description = "The registration is stored", body = Registered))
)]
pub(super) async fn register(
    State(api): State<Arc<Api>>,
    worker: Worker,
    Parsed(request): Parsed<Register>,
) -> Result<Json<Registered>, Problem> {
    api.backlog.wait().await;
    worker.cluster.change(|engine, now| engine.handle_register(&worker.pod, request, now)).await.map(Json)
}

/// Says what the worker holds, and waits to hear what it may hold
#[utoipa::path(
    post, path = "/heartbeat", params(ClusterKey), request_body = Heartbeat,
    responses((status = 200, description = "The lease is renewed", body = Answer))
)]
pub(super) async fn heartbeat(
    State(api): State<Arc<Api>>,
    Heartbeater { key, pod, forwarded, arrived }: Heartbeater,
    Parsed(heartbeat): Parsed<Box<Heartbeat>>,
) -> Result<Json<Answer>, Problem> {
    api.heartbeat(&key, &pod, heartbeat, arrived, !forwarded).await.map(Json)
}

impl Api {
    /// Whether it came as a request of its own or in a stream.
    pub(super) async fn heartbeat(
        &self,
        key: &ClusterKey,
        pod: &PodUid,
        heartbeat: Box<Heartbeat>,
        arrived: Instant,
        direct: bool,
    ) -> Result<Answer, Problem> {
        let cluster = self.registry()?.for_heartbeat(key, &heartbeat, arrived).await?;
        let answer = cluster.heartbeat(pod, heartbeat, arrived).await?;
        Ok(Answer { replicas: self.replicas.borrow().clone(), direct, ..answer })
    }
}

/// Leaves the cluster, gracefully or as failed, once all work has ended
#[utoipa::path(
    post, path = "/unregister", params(ClusterKey), request_body = Unregister,
    responses((status = 204, description = "The worker has left"))
)]
pub(super) async fn unregister(worker: Worker, Parsed(request): Parsed<Unregister>) -> Result<StatusCode, Problem> {
    worker.cluster.acknowledge(|engine, now| engine.handle_unregister(&worker.pod, request, now)).await?;
    Ok(StatusCode::NO_CONTENT)
}

/// Publishes the global state, as the coordinator
#[utoipa::path(
    put, path = "/state", params(ClusterKey), request_body = PublishState,
    responses((status = 204, description = "The state is stored"))
)]
pub(super) async fn publish_state(
    worker: Worker,
    Parsed(request): Parsed<PublishState>,
) -> Result<StatusCode, Problem> {
    worker.cluster.acknowledge(|engine, now| engine.handle_state(&worker.pod, request, now)).await?;
    Ok(StatusCode::NO_CONTENT)
}

/// Stores a shard's checkpoint, as its holder
#[utoipa::path(
    put, path = "/shards/{id}/checkpoint", params(ClusterKey, ShardPath), request_body = StoreCheckpoint,
    responses((status = 204, description = "The checkpoint is stored"))
)]
pub(super) async fn store_checkpoint(
    worker: Worker,
    Path(ShardPath { id }): Path<ShardPath>,
    Parsed(request): Parsed<StoreCheckpoint>,
) -> Result<StatusCode, Problem> {
    worker.cluster.acknowledge(|engine, now| engine.handle_checkpoint(&worker.pod, id, request, now)).await?;
    Ok(StatusCode::NO_CONTENT)
}

/// Stores many shards' checkpoints, as their holder or their last one
#[utoipa::path(
    post, path = "/checkpoints", params(ClusterKey), request_body = OfferCheckpoints,
    responses((status = 204, description = "Those that count are stored"))
)]
pub(super) async fn offer_checkpoints(
    worker: Worker,
    Parsed(request): Parsed<OfferCheckpoints>,
) -> Result<StatusCode, Problem> {
    worker.cluster.acknowledge(|engine, now| engine.handle_offer(&worker.pod, request, now)).await?;
    Ok(StatusCode::NO_CONTENT)
}

/// Asks for a start permit, as a shard's holder
#[utoipa::path(
    post, path = "/permits", params(ClusterKey), request_body = TakePermit,
    responses((status = 200, description = "A permit that is counted, or when to ask again", body = Permit))
)]
pub(super) async fn take_permit(worker: Worker, Parsed(request): Parsed<TakePermit>) -> Result<Json<Permit>, Problem> {
    worker.cluster.change(|engine, now| engine.handle_permit(&worker.pod, request, now)).await.map(Json)
}
