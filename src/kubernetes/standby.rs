//! Where a call goes first: to this replica's clusters, on to the leader, or to wait until there is one.
//!
//! Thousands of workers that kept asking would starve the next leader just as it starts. So their heartbeats wait here.

use std::{net::SocketAddr, sync::Arc, time::Instant};

use axum::{
    body::HttpBody,
    extract::{FromRequest, Request, State},
    http::request::Parts,
    middleware::Next,
    response::Response,
};
use quick_cache::sync::Cache;
use tokio::{
    sync::{oneshot, watch},
    time::sleep_until,
};

use super::{forwarding::Forwarder, identity::ServiceAccounts};
use crate::{
    http::{Body, SMALL_BODY_BYTES},
    protocol::{Code, Heartbeat, PodUid, Problem, TAKEOVER},
    server::{Arrived, CALLERS, FORWARDED, Identity, Registry, bearer, is_heartbeat},
};

pub(super) struct Standby {
    registry: watch::Receiver<Option<Arc<Registry>>>,
    forwarder: Forwarder,
    identity: ServiceAccounts,
    /// A pod has one heartbeat waiting at most. Dropping the sender has it refused.
    waiting: Cache<PodUid, Arc<oneshot::Sender<()>>>,
}

pub(super) async fn receive(
    State(standby): State<Arc<Standby>>,
    request: Request,
    next: Next,
) -> Result<Response, Problem> {
    if standby.leads() {
        return Ok(next.run(request).await);
    }
    // The leader keeps a future for each waiting heartbeat, and would pay for the size of this one.
    Box::pin(standby.stand_by(request, next)).await
}

impl Standby {
    pub fn new(
        registry: watch::Receiver<Option<Arc<Registry>>>,
        forwarder: Forwarder,
        identity: ServiceAccounts,
    ) -> Arc<Self> {
        Arc::new(Self { registry, forwarder, identity, waiting: Cache::new(CALLERS) })
    }

    fn leads(&self) -> bool {
        self.registry.borrow().is_some()
    }

    async fn stand_by(&self, request: Request, next: Next) -> Result<Response, Problem> {
        let (arrived, (mut parts, body)) = (Instant::now(), request.into_parts());
        let small = body.size_hint().upper().is_some_and(|size| size <= SMALL_BODY_BYTES);
        let Some(pod) = self.worker(&parts).await.filter(|_| small) else {
            return self.forwarder.forward(Request::from_parts(parts, body), next).await;
        };
        let Body(body) = Body::from_request(Request::new(body), &()).await?;
        parts.extensions.insert(Arrived(arrived));
        let request = || Request::from_parts(parts.clone(), body.clone().into());

        let silent = *self.forwarder.leader.borrow();
        let refusal = match silent {
            Some(_) => match self.forwarder.forward(request(), next.clone()).await {
                Ok(answer) => return Ok(answer),
                Err(refusal) => refusal,
            },
            None => Code::Unavailable.because("no replica leads"),
        };
        let patient = serde_json::from_slice(&body).is_ok_and(|heartbeat: Heartbeat| heartbeat.patient);
        if patient && self.wait_to_lead(pod, silent, arrived + TAKEOVER).await {
            return Ok(next.run(request()).await);
        }
        Err(refusal)
    }

    /// Gives up as soon as another replica shows that it leads, since the worker had better go there.
    async fn wait_to_lead(&self, pod: PodUid, silent: Option<SocketAddr>, until: Instant) -> bool {
        let (place, displaced) = oneshot::channel();
        self.waiting.insert(pod, Arc::new(place));
        let (mut registry, mut leader) = (self.registry.clone(), self.forwarder.leader.clone());
        let mut looked = false;
        let is_alive = |it: &Option<_>| (std::mem::replace(&mut looked, true) || *it != silent) && it.is_some();
        tokio::select! {
            _ = registry.wait_for(Option::is_some) => true,
            _ = leader.wait_for(is_alive) => false,
            _ = displaced => false,
            () = sleep_until(until.into()) => false,
        }
    }

    /// The pod whose heartbeat this is. Checking its token here also spares the takeover that work.
    async fn worker(&self, parts: &Parts) -> Option<PodUid> {
        let token = bearer(parts).ok().filter(|_| is_heartbeat(parts) && !parts.headers.contains_key(FORWARDED))?;
        Some(self.identity.authenticate(token).await.ok()?.binding.pod.as_ref()?.uid.clone())
    }
}
