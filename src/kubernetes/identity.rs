//! Service account tokens, checked against the API server's published keys; and RBAC for readers.

use std::{
    sync::{Arc, RwLock},
    time::{Duration, Instant},
};

use anyhow::Result;
use axum::http::{Request, header};
use futures::{FutureExt, future::BoxFuture};
use jiff::Timestamp;
use jsonwebtoken::{DecodingKey, Validation, jwk::JwkSet};
use kube::{Client, Config};
use quick_cache::sync::Cache;
use serde_json::json;
use sha2::{Digest, Sha256};
use tokio::{
    sync::{Mutex, Semaphore},
    time::sleep,
};
use tracing::warn;

use super::calls::{CallError, call, call_within, impatient_client};
use crate::{
    protocol::{AUDIENCE, Claims, Code, Problem},
    server::{CALLERS, Caller, ClusterKey, Identity, Readable},
};

/// A token that names an unknown key has the keys fetched again, but no more often than this.
const KEYS_SPACING: Duration = Duration::from_secs(1);
/// How long a key that was withdrawn can go on being accepted.
const KEYS_REFRESH: Duration = Duration::from_secs(60);
/// How long a reader whose access was withdrawn can go on reading.
const REVIEW_LIFE: Duration = Duration::from_secs(10);
/// How many calls to the API server strangers can cause at once.
const REVIEWS: usize = 4;

/// Whether this token may read that.
type Question = (String, ClusterKey, Readable);

#[derive(Clone)]
pub(super) struct ServiceAccounts(Arc<Inner>);

struct Inner {
    client: Client,
    /// Has no credentials of its own, so that it can ask with a reader's.
    anonymous: Client,
    keys: RwLock<JwkSet>,
    last_fetch: Mutex<Instant>,
    /// Checking a signature costs more than all the rest of a heartbeat. By digest, as a token is over 1 KiB long.
    verified: Cache<[u8; 32], Caller>,
    reviewed: Cache<Question, (Instant, Result<(), Problem>)>,
    reviews: Semaphore,
}

impl ServiceAccounts {
    pub async fn load(client: Client, mut config: Config) -> Result<Self> {
        config.auth_info = Default::default();
        let anonymous = impatient_client(config)?;
        let this = Self(Arc::new(Inner {
            client,
            anonymous,
            keys: RwLock::new(JwkSet { keys: Vec::new() }),
            last_fetch: Mutex::new(Instant::now()),
            verified: Cache::new(CALLERS),
            reviewed: Cache::new(1_024),
            reviews: Semaphore::new(REVIEWS),
        }));
        this.0.fetch_keys().await?;
        Ok(this)
    }

    /// Never returns.
    pub async fn refresh(self) {
        loop {
            sleep(KEYS_REFRESH).await;
            let now = Timestamp::now().as_second();
            self.0.verified.retain(|_, caller| caller.exp > now);
            self.0.refresh_keys().await;
        }
    }
}

impl Identity for ServiceAccounts {
    fn authenticate<'a>(&'a self, token: &'a str) -> BoxFuture<'a, Result<Caller, Problem>> {
        self.0.authenticate(token).boxed()
    }

    fn authorize_read<'a>(
        &'a self,
        token: &'a str,
        caller: Option<Caller>,
        cluster: &'a ClusterKey,
        what: Readable,
    ) -> BoxFuture<'a, Result<(), Problem>> {
        self.0.authorize_read(token, caller, cluster, what).boxed()
    }
}

impl Inner {
    async fn authenticate(&self, token: &str) -> Result<Caller, Problem> {
        let digest: [u8; 32] = Sha256::digest(token).into();
        if let Some(caller) = self.verified.get(&digest).filter(|caller| caller.exp > Timestamp::now().as_second()) {
            return Ok(caller);
        }
        let refuse = |error| Code::Unauthenticated.because(format!("not a valid token for {AUDIENCE}: {error}"));
        let header = jsonwebtoken::decode_header(token).map_err(refuse)?;
        let find = || self.keys.read().expect("a panic ends the process").find(header.kid.as_ref()?).cloned();
        if find().is_none() {
            self.refresh_keys().await;
        }
        let key =
            find().ok_or_else(|| Code::Unauthenticated.because("the API server has no key that signed this token"))?;
        // The library refuses an algorithm of another family than the key's.
        let mut validation = Validation::new(header.alg);
        validation.set_audience(&[AUDIENCE]);
        validation.set_required_spec_claims(&["exp", "aud", "sub"]);
        validation.leeway = 0;
        let claims =
            DecodingKey::from_jwk(&key).and_then(|key| jsonwebtoken::decode::<Claims>(token, &key, &validation));
        let caller = Arc::new(claims.map_err(refuse)?.claims);
        self.verified.insert(digest, caller.clone());
        Ok(caller)
    }

    async fn refresh_keys(&self) {
        let Ok(mut last) = self.last_fetch.try_lock() else { return };
        if last.elapsed() >= KEYS_SPACING {
            self.fetch_keys().await.unwrap_or_else(|error| warn!("fetching the API server's keys: {error}"));
            *last = Instant::now();
        }
    }

    async fn fetch_keys(&self) -> Result<()> {
        let request = Request::get("/openid/v1/jwks").body(Vec::new())?;
        let fetched: JwkSet = call_within(Duration::from_secs(3), self.client.request(request)).await?;
        let mut keys = self.keys.write().expect("a panic ends the process");
        if keys.keys.iter().any(|key| !fetched.keys.contains(key)) {
            self.verified.clear();
        }
        *keys = fetched;
        Ok(())
    }

    async fn authorize_read(
        &self,
        token: &str,
        caller: Option<Caller>,
        cluster: &ClusterKey,
        what: Readable,
    ) -> Result<(), Problem> {
        let key = (token.to_owned(), cluster.clone(), what);
        if let Some((_, verdict)) = self.reviewed.get(&key).filter(|(at, _)| at.elapsed() < REVIEW_LIFE) {
            return verdict;
        }
        let busy = |_| Code::TooManyRequests.because("too many readers are being checked");
        let _turn = self.reviews.try_acquire().map_err(busy)?;
        let (kind, plural) = match what {
            Readable::Resource => ("ElasticCluster", "elasticclusters"),
            Readable::Ledger => ("ElasticClusterLedger", "elasticclusterledgers"),
        };
        let verdict = match self.review(token, caller, cluster, plural).await {
            Ok(true) => Ok(()),
            Ok(false) => Err(Code::Forbidden.because(format!("reading needs the right to get this {kind}"))),
            Err(CallError::Refused(status)) if status.code == 401 => {
                Err(Code::Unauthenticated.because("the API server does not accept this token"))
            }
            Err(CallError::Refused(status)) if (400..429).contains(&status.code) => {
                Err(Code::Forbidden.because("the operator does not serve this namespace, or not to this caller"))
            }
            Err(error) => return Err(Code::Unavailable.because(format!("checking the caller's access: {error}"))),
        };
        self.reviewed.insert(key, (Instant::now(), verdict.clone()));
        verdict
    }

    /// The API server does not take a token for our audience, so we ask about its owner. Any other token asks for
    /// itself. Neither needs a right outside the watched namespaces.
    async fn review(
        &self,
        token: &str,
        caller: Option<Caller>,
        cluster: &ClusterKey,
        plural: &str,
    ) -> Result<bool, CallError> {
        let ClusterKey { namespace, name } = cluster;
        let mut spec = json!({"resourceAttributes": {
            "group": "elasticcluster.dev", "resource": plural, "verb": "get", "namespace": namespace, "name": name,
        }});
        let reviews = "/apis/authorization.k8s.io/v1";
        let (client, request) = match caller {
            Some(caller) => {
                let own = format!("system:serviceaccounts:{}", caller.binding.namespace);
                spec["user"] = json!(caller.sub);
                spec["groups"] = json!(["system:authenticated", "system:serviceaccounts", own]);
                (&self.client, Request::post(format!("{reviews}/namespaces/{namespace}/localsubjectaccessreviews")))
            }
            None => {
                let request = Request::post(format!("{reviews}/selfsubjectaccessreviews"));
                (&self.anonymous, request.header(header::AUTHORIZATION, format!("Bearer {token}")))
            }
        };
        let request =
            request.header(header::CONTENT_TYPE, "application/json").body(json!({"spec": spec}).to_string().into());
        let Ok(request) = request else { return Ok(false) };
        let review: serde_json::Value = call(client.request(request)).await?;
        Ok(review["status"]["allowed"] == true)
    }
}
