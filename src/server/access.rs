//! Who may call what. These run before a body is read.

use std::{sync::Arc, time::Instant};

use axum::{
    extract::FromRequestParts,
    http::{HeaderName, header::AUTHORIZATION, request::Parts},
};
use tokio::sync::OwnedSemaphorePermit;

use super::{Api, Cluster, ClusterKey, Readable, Registry};
use crate::{
    http::Path,
    protocol::{Claims, Code, PodUid, Problem, WRITER_HEADER},
    resource::is_kubernetes_name,
};

/// On a call that another replica has passed on.
pub const FORWARDED: HeaderName = HeaderName::from_static("elastic-cluster-forwarded");

/// In the extensions of a heartbeat that has been waiting for a leader.
#[derive(Clone, Copy)]
pub struct Arrived(pub Instant);

/// Far above any token that Kubernetes issues.
const TOKEN_BYTES: usize = 16 * 1024;

/// A pod of the cluster's namespace, which may speak as itself. The engine decides whether it is a member.
pub(super) struct Worker {
    pub cluster: Arc<Cluster>,
    pub pod: PodUid,
}

/// The same, for a heartbeat, which may come before the leader knows the cluster.
pub(super) struct Heartbeater {
    pub key: ClusterKey,
    pub pod: PodUid,
    pub forwarded: bool,
    pub arrived: Instant,
}

/// One of the cluster's pods, or someone whom the driver allows to read it.
pub(super) struct Reader(pub Arc<Cluster>);

/// For checkpoints and the global state: one of the cluster's pods, or someone who may read its ledger.
pub(super) struct DataReader(pub Arc<Cluster>);

/// A reader of the event stream, which holds one of the caller's places until it is dropped.
pub(super) struct Follower(pub Arc<Cluster>, pub OwnedSemaphorePermit);

/// A reader, or someone who shows the `writer` in the cluster's ledger and so has read it through the API server. The
/// commands for people need this: a kubeconfig may have no token, and the API server's proxy passes none on.
pub(super) struct Viewer(pub Arc<Cluster>);

impl FromRequestParts<Arc<Api>> for Viewer {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, api: &Arc<Api>) -> Result<Self, Problem> {
        let Some(shown) = parts.headers.get(WRITER_HEADER).cloned() else {
            return Ok(Self(Reader::from_request_parts(parts, api).await?.0));
        };
        let is_writer = |cluster: &Arc<Cluster>| cluster.read(|it| Ok(shown == it.record().writer())) == Ok(true);
        let cluster = api.cluster(&cluster_key(parts).await?).ok().filter(is_writer);
        let cluster = cluster.ok_or_else(|| Code::Forbidden.because("that is not the writer of an open ledger"))?;
        api.throttle.admit(&cluster.uid, false)?;
        Ok(Self(cluster))
    }
}

impl FromRequestParts<Arc<Api>> for Follower {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, api: &Arc<Api>) -> Result<Self, Problem> {
        let Reader(cluster) = Reader::from_request_parts(parts, api).await?;
        Ok(Self(cluster, api.throttle.admit_stream(bearer(parts)?)?))
    }
}

impl FromRequestParts<Arc<Api>> for Worker {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, api: &Arc<Api>) -> Result<Self, Problem> {
        let key = cluster_key(parts).await?;
        let pod = api.admit_worker(&key, bearer(parts)?, false).await?;
        Ok(Self { cluster: api.cluster(&key)?, pod })
    }
}

impl FromRequestParts<Arc<Api>> for Heartbeater {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, api: &Arc<Api>) -> Result<Self, Problem> {
        let arrived = parts.extensions.get().map_or_else(Instant::now, |Arrived(at)| *at);
        let key = cluster_key(parts).await?;
        let pod = api.admit_worker(&key, bearer(parts)?, true).await?;
        Ok(Self { key, pod, forwarded: parts.headers.contains_key(FORWARDED), arrived })
    }
}

impl FromRequestParts<Arc<Api>> for Reader {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, api: &Arc<Api>) -> Result<Self, Problem> {
        api.admit_reader(parts, Readable::Resource).await.map(Self)
    }
}

impl FromRequestParts<Arc<Api>> for DataReader {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, api: &Arc<Api>) -> Result<Self, Problem> {
        api.admit_reader(parts, Readable::Ledger).await.map(Self)
    }
}

impl Api {
    /// Returns the pod that the token is bound to.
    pub(super) async fn admit_worker(&self, key: &ClusterKey, token: &str, heartbeat: bool) -> Result<PodUid, Problem> {
        let caller = self.identity.authenticate(token).await?;
        let pod = pod_of(&caller, key)
            .ok_or_else(|| Code::Forbidden.because("the token is not bound to a pod of this namespace"))?;
        self.throttle.admit(pod.as_str(), heartbeat)?;
        Ok(pod.clone())
    }

    async fn admit_reader(&self, parts: &mut Parts, what: Readable) -> Result<Arc<Cluster>, Problem> {
        let key = cluster_key(parts).await?;
        let token = bearer(parts)?;
        let caller = self.identity.authenticate(token).await.ok();
        let cluster = self.cluster(&key);
        let has = |cluster: &Arc<Cluster>, pod| cluster.enter(|it| it.host.engine().is_ok_and(|it| it.has_pod(pod)));
        let is_member = |pod| cluster.as_ref().is_ok_and(|cluster| has(cluster, pod) == Ok(true));
        if !caller.as_deref().and_then(|caller| pod_of(caller, &key)).is_some_and(is_member) {
            self.identity.authorize_read(token, caller, &key, what).await?;
        }
        self.throttle.admit(token, false)?;
        cluster
    }

    pub(super) fn registry(&self) -> Result<Arc<Registry>, Problem> {
        self.registry.borrow().clone().ok_or_else(|| Code::Unavailable.because("this replica is not the leader"))
    }

    fn cluster(&self, key: &ClusterKey) -> Result<Arc<Cluster>, Problem> {
        self.registry()?.for_call(key)
    }
}

/// The names go on into calls to the API server, so they must be names that Kubernetes could have.
pub(super) async fn cluster_key(parts: &mut Parts) -> Result<ClusterKey, Problem> {
    let Path(key) = Path::<ClusterKey>::from_request_parts(parts, &()).await?;
    if !is_kubernetes_name(&key.namespace) || !is_kubernetes_name(&key.name) {
        return Err(Code::Malformed.because("the namespace and the cluster must be Kubernetes names"));
    }
    Ok(key)
}

pub fn is_heartbeat(parts: &Parts) -> bool {
    parts.uri.path().ends_with("/heartbeat")
}

pub fn bearer(parts: &Parts) -> Result<&str, Problem> {
    let header = parts.headers.get(AUTHORIZATION).and_then(|value| value.to_str().ok());
    match header.and_then(|header| header.split_once(' ')) {
        Some((scheme, token)) if scheme.eq_ignore_ascii_case("bearer") && token.len() <= TOKEN_BYTES => {
            Ok(token.trim())
        }
        _ => Err(Code::Unauthenticated.because("send a service account token as `Authorization: Bearer`")),
    }
}

fn pod_of<'a>(caller: &'a Claims, cluster: &ClusterKey) -> Option<&'a PodUid> {
    caller.binding.pod.as_ref().filter(|_| caller.binding.namespace == cluster.namespace).map(|pod| &pod.uid)
}
