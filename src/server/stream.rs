//! Serves an agent's stream. Each call in it is what the same call over HTTP would be.

use std::{
    collections::{HashMap, hash_map::Entry},
    io,
    pin::pin,
    sync::{Arc, Mutex, MutexGuard},
    time::{Duration, Instant},
};

use axum::{
    Router,
    body::{Body, to_bytes},
    extract::{Request, State},
    http::{
        StatusCode,
        header::{AUTHORIZATION, CONNECTION, CONTENT_LENGTH, CONTENT_TYPE, UPGRADE},
    },
    response::{IntoResponse, Response},
    routing::get,
};
use futures::{FutureExt, StreamExt, stream::FuturesUnordered};
use hyper::upgrade::OnUpgrade;
use hyper_util::rt::TokioIo;
use serde_json::value::RawValue;
use tokio::{
    io::{AsyncWriteExt, split},
    sync::oneshot,
    time::{sleep, timeout},
};
use tower::ServiceExt;
use tracing::debug;

use super::{
    Api, ClusterKey,
    access::{bearer, cluster_key},
    api::{BODY_BYTES, CLUSTER_PATH, no_such_method},
};
use crate::{
    http::{frames, parse},
    protocol::{CallFrame, Code, PING_FRAME, PodUid, Problem, ReplyFrame, STREAM_PROTOCOL, frame},
};

/// How long a connection may be silent. Without a limit, each worker whose node died would leave one behind.
pub const SILENCE: Duration = Duration::from_secs(120);
/// Room for a token beside the largest body.
const FRAME_BYTES: usize = BODY_BYTES + 32 * 1024;

/// An agent needs two, and may have left some behind that it took for dead.
const STREAMS_A_POD: usize = 8;

/// Each pod's open streams, the oldest first. Dropping a sender closes its stream.
#[derive(Default)]
pub(super) struct Streams(Mutex<HashMap<PodUid, Vec<oneshot::Sender<()>>>>);

struct Stream {
    api: Arc<Api>,
    routes: Router,
    key: ClusterKey,
}

/// Adds the route that opens a stream. Its calls go to `routes`, with whatever layers those have.
pub fn with_streams(api: Arc<Api>, routes: Router) -> Router {
    let open = get(open).fallback(no_such_method).with_state((api, routes.clone()));
    routes.route(&format!("{CLUSTER_PATH}/stream"), open)
}

async fn open(State((api, routes)): State<(Arc<Api>, Router)>, request: Request) -> Result<Response, Problem> {
    let (mut parts, _) = request.into_parts();
    let (key, token) = (cluster_key(&mut parts).await?, Arc::from(bearer(&parts)?));
    let pod = api.admit_worker(&key, &token, false).await?;
    let is_asked_for = parts.headers.get(UPGRADE).is_some_and(|it| it == STREAM_PROTOCOL);
    let upgrade = parts.extensions.remove::<OnUpgrade>().filter(|_| is_asked_for);
    let upgrade =
        upgrade.ok_or_else(|| Code::Malformed.because(format!("send `Upgrade: {STREAM_PROTOCOL}` over HTTP/1.1")))?;
    // It takes the place of the connection's own task, and ends with the connection.
    tokio::spawn(async move {
        let stream = Stream { api, routes, key };
        let ended = stream.api.streams.run(pod, pin!(stream.serve(upgrade, token))).await;
        ended.unwrap_or_else(|error| debug!(cluster = %stream.key, "a stream: {error}"));
    });
    Ok((StatusCode::SWITCHING_PROTOCOLS, [(CONNECTION, "upgrade"), (UPGRADE, STREAM_PROTOCOL)]).into_response())
}

impl Streams {
    /// Runs a pod's stream until it ends, or the pod has too many newer ones.
    async fn run(&self, pod: PodUid, serving: impl Future<Output = io::Result<()>>) -> io::Result<()> {
        let (place, displaced) = oneshot::channel();
        {
            let mut all = self.lock();
            let open = all.entry(pod.clone()).or_default();
            open.push(place);
            open.drain(..open.len().saturating_sub(STREAMS_A_POD));
        }
        let ended = tokio::select! {
            ended = serving => ended,
            _ = displaced => Err(io::Error::other("the pod has too many")),
        };
        if let Entry::Occupied(mut open) = self.lock().entry(pod) {
            open.get_mut().retain(|place| !place.is_closed());
            if open.get().is_empty() {
                open.remove();
            }
        }
        ended
    }

    fn lock(&self) -> MutexGuard<'_, HashMap<PodUid, Vec<oneshot::Sender<()>>>> {
        self.0.lock().expect("a panic ends the process")
    }
}

impl Stream {
    /// The calls under way end with it, as they would with an HTTP connection.
    async fn serve(&self, upgrade: OnUpgrade, mut token: Arc<str>) -> io::Result<()> {
        let (reader, mut writer) = split(TokioIo::new(upgrade.await.map_err(io::Error::other)?));
        let (mut frames, mut calls) = (frames(reader, FRAME_BYTES), FuturesUnordered::new());
        let mut silence = pin!(sleep(SILENCE));
        loop {
            let reply = tokio::select! {
                biased;
                Some::<Vec<u8>>(reply) = calls.next() => reply,
                bytes = frames.next() => {
                    let (Some(bytes), arrived) = (bytes.transpose()?, Instant::now()) else { return Ok(()) };
                    silence.as_mut().reset((arrived + SILENCE).into());
                    if !bytes.is_empty() {
                        let mut call: CallFrame<&RawValue> = serde_json::from_slice(&bytes)?;
                        token = call.token.take().map_or(token, Arc::from);
                        calls.push(self.begin(call, token.clone(), arrived));
                        continue;
                    }
                    PING_FRAME.into()
                }
                () = &mut silence => return Err(io::ErrorKind::TimedOut.into()),
            };
            timeout(SILENCE, async { writer.write_all(&reply).await.and(writer.flush().await) }).await??;
        }
    }

    /// Nearly every call is a heartbeat to the leader, which goes straight to its handler.
    fn begin<'a>(
        &'a self,
        call: CallFrame<&RawValue>,
        token: Arc<str>,
        arrived: Instant,
    ) -> impl Future<Output = Vec<u8>> + use<'a> {
        let (id, Self { api, key, .. }) = (call.id, self);
        let reply = if (&*call.method, &*call.path) == ("POST", "heartbeat") && api.leads() {
            let heartbeat = parse(call.body.get().as_bytes());
            let reply = async move {
                let pod = api.admit_worker(key, &token, true).await?;
                let body = api.heartbeat(key, &pod, heartbeat?, arrived, true).await?;
                Ok(frame(&ReplyFrame { id, status: 200, body }))
            };
            reply.left_future()
        } else {
            self.route(id, self.request(&call, &token)).boxed().right_future()
        };
        reply.map(move |it| it.unwrap_or_else(|body: Problem| frame(&ReplyFrame { id, status: body.status, body })))
    }

    fn request(&self, call: &CallFrame<&RawValue>, token: &str) -> Result<Request, Problem> {
        let (ClusterKey { namespace, name }, body) = (&self.key, call.body.get());
        let request = Request::builder()
            .method(&*call.method)
            .uri(format!("/v1/namespaces/{namespace}/clusters/{name}/{}", call.path))
            .header(AUTHORIZATION, format!("Bearer {token}"))
            .header(CONTENT_LENGTH, body.len());
        request.body(Body::from(body.to_owned())).map_err(|error| Code::Malformed.because(error.to_string()))
    }

    async fn route(&self, id: u64, request: Result<Request, Problem>) -> Result<Vec<u8>, Problem> {
        let Ok(response) = self.routes.clone().oneshot(request?).await;
        if response.headers().get(CONTENT_TYPE).is_some_and(|it| !it.as_bytes().ends_with(b"json")) {
            return Err(Code::NotFound.because("a stream carries only the calls that are answered with JSON"));
        }
        let status = response.status().as_u16();
        let cut_short = || Code::Unavailable.because("the leader's answer was cut short");
        let body = to_bytes(response.into_body(), usize::MAX).await.map_err(|_| cut_short())?;
        let body = if status == StatusCode::NO_CONTENT { Ok(RawValue::NULL) } else { serde_json::from_slice(&body) };
        Ok(frame(&ReplyFrame { id, status, body: body.map_err(|_| cut_short())? }))
    }
}
