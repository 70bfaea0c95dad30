//! The coordination API, over one stream to each replica.

use std::{
    collections::HashMap,
    fs,
    net::SocketAddr,
    path::PathBuf,
    sync::{Arc, Mutex, MutexGuard},
    time::Duration,
};

use anyhow::{Context, Result};
use reqwest::Url;
use rustls::{
    ClientConfig, NamedGroup, RootCertStore,
    crypto::aws_lc_rs::default_provider,
    pki_types::{CertificateDer, pem::PemObject},
};
use serde::{
    Serialize,
    de::{DeserializeOwned, IgnoredAny},
};
use tokio::time::timeout;

use super::{
    Call, Reply, Request,
    link::Replica,
    resolver::Resolver,
    stream::{Stream, unreachable},
};
use crate::protocol::{Answer, Claims, Heartbeat, Problem};

const CALL_DEADLINE: Duration = Duration::from_secs(10);
/// How long an unused stream to a replica is kept: longer than from one `keep_open` to the next.
const IDLE: Duration = Duration::from_secs(60);
const SETTLING: Duration = Duration::from_secs(5);

/// Where the operator is, and how to prove who we are.
#[derive(Clone, Debug, clap::Args)]
pub struct Connection {
    /// The operator's address, such as https://elastic-cluster.elastic-cluster.svc:8443
    #[arg(long, env = "EC_OPERATOR_URL")]
    pub operator_url: Url,
    /// The name of the ElasticCluster, in this pod's namespace
    #[arg(long, env = "EC_CLUSTER")]
    pub cluster: String,
    /// A service account token with the audience elasticcluster.dev
    #[arg(long, env = "EC_TOKEN_FILE")]
    pub token_file: PathBuf,
    /// The certificate of the operator's CA. Required for an https address
    #[arg(long, env = "EC_CA_FILE")]
    pub ca_file: Option<PathBuf>,
}

pub struct Client {
    connection: Connection,
    cluster_url: Url,
    streams: Mutex<HashMap<Replica, Arc<Stream>>>,
}

impl Client {
    pub fn new(connection: Connection) -> Result<Self> {
        let url = &connection.operator_url;
        let secure = url.scheme() == "https" && connection.ca_file.is_some();
        let local = url.scheme() == "http" && matches!(url.host_str(), Some("127.0.0.1" | "[::1]" | "localhost"));
        anyhow::ensure!(secure || local, "EC_OPERATOR_URL must be https, with EC_CA_FILE, or http on loopback: {url}");

        let claims = jsonwebtoken::dangerous::insecure_decode::<Claims>(bearer_token(&connection)?)
            .with_context(|| format!("{} is not a service account token", connection.token_file.display()))?;
        let mut cluster_url = url.clone();
        let path = ["v1", "namespaces", &claims.claims.binding.namespace, "clusters", &connection.cluster];
        cluster_url.path_segments_mut().expect("http URLs have a path").pop_if_empty().extend(path);
        tls(&connection)?;
        Ok(Self { connection, cluster_url, streams: Mutex::default() })
    }

    pub async fn call(&self, Call { attempt, request }: &Call) -> Reply {
        self.streams().retain(|replica, stream| {
            let is_dead =
                attempt.overdue.as_ref().is_some_and(|(it, silence)| it == replica && stream.silence() >= *silence);
            // A connection that is not in use costs the operator memory.
            !is_dead && stream.idleness() < if replica.is_some() { IDLE } else { CALL_DEADLINE }
        });
        // Whoever has just connected is likely one of thousands, and the handshakes that renew leases come first.
        if !attempt.spare.is_empty() && self.streams().values().all(|stream| stream.age() > SETTLING) {
            // If there is no connection when it is needed, that call reports why.
            let streams = attempt.spare.iter().flat_map(|replica| self.stream(&Some(replica.clone())));
            streams.for_each(|stream| stream.keep_open());
        }
        // A replica that is waiting for the API server must not pass for dead, or it gets a handshake from every worker.
        if attempt.urgent {
            self.streams().values().for_each(|stream| stream.ping());
        }
        let (replica, stored) = (&attempt.replica, |IgnoredAny| None);
        match request {
            Request::Register(body) => self.post(replica, "register", body).await.map(stored),
            Request::Unregister(body) => self.post(replica, "unregister", body).await.map(stored),
            Request::Offer(body) => self.post(replica, "checkpoints", body).await.map(stored),
            Request::Heartbeat(body) => self.heartbeat(replica, body).await.map(Some),
        }
    }

    /// In a crowd, a broken connection is first made again. Through another replica it would cost two handshakes, and
    /// if the leader has died, there is no successor for seconds anyway.
    async fn heartbeat(&self, replica: &Replica, heartbeat: &Heartbeat) -> Result<Answer, Problem> {
        let stream = self.streams().get(replica).filter(|it| heartbeat.patient && it.is_connected()).cloned();
        match self.post(replica, "heartbeat", heartbeat).await {
            Err(_) if stream.is_some_and(|it| it.has_ended()) => {
                let again = Heartbeat {
                    immediate: true,
                    extend_after_milliseconds: heartbeat.extend_after_milliseconds.and(Some(0)),
                    ..heartbeat.clone()
                };
                Box::pin(async move { self.post(replica, "heartbeat", &again).await }).await
            }
            reply => reply,
        }
    }

    /// Returns once the write is stored.
    pub async fn put(&self, replica: &Replica, path: &str, body: &impl Serialize) -> Result<(), Problem> {
        self.send(replica, ("PUT", path), body).await
    }

    pub async fn post<T: DeserializeOwned>(
        &self,
        replica: &Replica,
        path: &str,
        body: &impl Serialize,
    ) -> Result<T, Problem> {
        self.send(replica, ("POST", path), body).await
    }

    pub async fn get<T: DeserializeOwned>(&self, replica: &Replica, path: &str) -> Result<T, Problem> {
        self.send(replica, ("GET", path), &()).await
    }

    /// Tells this cluster from every other of the same operator.
    pub fn cluster_path(&self) -> &str {
        self.cluster_url.path()
    }

    async fn send<T: DeserializeOwned>(
        &self,
        replica: &Replica,
        route: (&str, &str),
        body: &impl Serialize,
    ) -> Result<T, Problem> {
        let ready = self.stream(replica).and_then(|stream| Ok((stream, bearer_token(&self.connection)?)));
        let (stream, token) = ready.map_err(|error| unreachable(error.as_ref()))?;
        timeout(CALL_DEADLINE, stream.call(route, token, body)).await.unwrap_or_else(|late| {
            self.streams().retain(|_, it| !Arc::ptr_eq(it, &stream) || it.silence() < CALL_DEADLINE / 2);
            Err(unreachable(&late))
        })
    }

    fn stream(&self, replica: &Replica) -> Result<Arc<Stream>> {
        let mut streams = self.streams();
        if let Some(stream) = streams.get(replica).filter(|stream| !stream.has_ended()) {
            return Ok(stream.clone());
        }
        let stream = Arc::new(self.dial(replica)?);
        streams.insert(replica.clone(), stream.clone());
        Ok(stream)
    }

    fn dial(&self, replica: &Replica) -> Result<Stream> {
        let mut url: Url = format!("{}/stream", self.cluster_url).parse()?;
        let builder = reqwest::Client::builder().no_proxy().http1_only().timeout(CALL_DEADLINE);
        let mut builder = builder.tls_backend_preconfigured(tls(&self.connection)?).dns_resolver(Resolver::default());
        if let (Some(replica), Some(host)) = (replica, self.cluster_url.host_str()) {
            let address: SocketAddr = replica.parse()?;
            url.set_port(Some(address.port())).expect("http URLs have a port");
            builder = builder.resolve(host, address);
        }
        Ok(Stream::open(builder.build()?.get(url), bearer_token(&self.connection)?))
    }

    fn streams(&self) -> MutexGuard<'_, HashMap<Replica, Arc<Stream>>> {
        self.streams.lock().expect("a panic ends the process")
    }
}

/// The CA is read at each dial, so that a new one is taken up.
fn tls(Connection { ca_file, .. }: &Connection) -> Result<ClientConfig> {
    let (mut roots, mut provider) = (RootCertStore::empty(), default_provider());
    if let Some(file) = ca_file {
        let mut read = || CertificateDer::pem_file_iter(file)?.try_for_each(|it| anyhow::Ok(roots.add(it?)?));
        read().with_context(|| format!("reading {}", file.display()))?;
    }
    // Each handshake would make a key for this group, which the operator never picks.
    provider.kx_groups.retain(|group| group.name() != NamedGroup::secp384r1);
    let builder = ClientConfig::builder_with_provider(provider.into()).with_safe_default_protocol_versions()?;
    Ok(builder.with_root_certificates(roots).with_no_client_auth())
}

/// The kubelet rewrites the file, so it is read for each call.
fn bearer_token(Connection { token_file, .. }: &Connection) -> Result<String> {
    let token = fs::read_to_string(token_file).with_context(|| format!("reading {}", token_file.display()))?;
    Ok(token.trim().to_owned())
}
