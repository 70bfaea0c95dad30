//! A client for `mode: PerWorker`: it follows the agent, and calls a [`Handler`] as grants come and go.
//!
//! `examples/counter.rs` is a whole service.

mod duties;

use std::{env, fs, path::PathBuf, time::Duration};

use anyhow::{Context, Result};
use http_body_util::{BodyExt, Full};
use hyper::{Method, Request, body::Bytes};
use hyper_util::{
    client::legacy::{Client, connect::HttpConnector},
    rt::TokioExecutor,
};
use serde_json::json;

use crate::protocol::{Checkpoint, Committed, Duty, LocalPreparation, Problem, ShardId, ShardName, Token};

/// What the application does. Calls for different shards run at the same time, and those for one shard in order.
pub trait Handler: Send + Sync + 'static {
    /// Warms up for a shard that still runs elsewhere, and must not act on it. A grant can also come without this.
    /// The future is dropped if the move is cancelled, or the grant comes first.
    fn prepare(&self, _shard: ShardId) -> impl Future<Output = ()> + Send {
        async {}
    }

    /// As [`Self::prepare`], for a handler that needs the shard's name, its state directory or its last checkpoint.
    fn prepare_with(&self, preparation: &LocalPreparation) -> impl Future<Output = ()> + Send {
        self.prepare(preparation.preparation.shard)
    }

    /// The shard that was being prepared for is not coming.
    fn cancel(&self, _shard: ShardId) -> impl Future<Output = ()> + Send {
        async {}
    }

    /// Returns once the work runs. If the grant ends first, the future is dropped and [`Self::stop`] is called.
    fn start(&self, grant: &Grant) -> impl Future<Output = Result<()>> + Send;

    /// Returns once all work under the grant has ended, with the checkpoint for the next holder. If that takes
    /// longer than the grant lasts, the process is killed.
    fn stop(&self, grant: &Grant) -> impl Future<Output = Option<Checkpoint>> + Send;
}

/// Leave to act on a shard, or as the coordinator.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Grant {
    pub duty: Duty,
    /// Higher than every earlier holder's, for outside systems to check.
    pub token: Token,
    /// Where to start from.
    pub checkpoint: Option<Checkpoint>,
    pub name: Option<ShardName>,
    /// It holds the version that goes with the checkpoint. Absent for the coordinator's role, and beside a sidecar.
    pub state_directory: Option<PathBuf>,
}

/// This worker's agent. A refusal is an error that holds a [`Problem`].
#[derive(Clone)]
pub struct Agent {
    http: Client<HttpConnector, Full<Bytes>>,
    address: Address,
}

#[derive(Clone)]
enum Address {
    Url(String),
    /// A sidecar has a new URL at each start.
    File(PathBuf),
}

impl Agent {
    pub fn from_env() -> Result<Self> {
        let file = || env::var_os("EC_AGENT_URL_FILE").map(|file| Address::File(file.into()));
        let address = env::var("EC_AGENT_URL").ok().map(Address::Url).or_else(file);
        let address = address.context("neither EC_AGENT_URL nor EC_AGENT_URL_FILE is set: run this under an agent")?;
        let mut connector = HttpConnector::new();
        connector.set_nodelay(true);
        Ok(Self { http: Client::builder(TokioExecutor::new()).build(connector), address })
    }

    /// Says that the process is ready for shards, under `process.ready: Reported`.
    pub async fn ready(&self) -> Result<()> {
        self.call(Method::POST, "/ready", Vec::new()).await.map(drop)
    }

    /// Returns once it is stored.
    pub async fn checkpoint(&self, grant: &Grant, checkpoint: &Checkpoint) -> Result<()> {
        self.post(grant, "checkpoint", checkpoint.bytes().to_vec()).await
    }

    /// Makes a version of the shard's state directory, in which nothing may change meanwhile. With `wait`, it returns
    /// when the standby is known to have the version, or cannot have it.
    pub async fn commit(&self, grant: &Grant, checkpoint: Option<&Checkpoint>, wait: bool) -> Result<Committed> {
        let path = format!("{}&wait={wait}", grant.path("state-directory/commit"));
        Ok(serde_json::from_slice(&self.call(Method::POST, &path, bytes_of(checkpoint)).await?)?)
    }

    /// Says that the shard is done for good, once all work on it has ended. Returns when that is stored.
    /// [`Handler::stop`] is called as for any grant that ends.
    pub async fn complete(&self, grant: &Grant, checkpoint: Option<&Checkpoint>) -> Result<()> {
        self.post(grant, "complete", bytes_of(checkpoint)).await
    }

    /// As [`Self::complete`], for an attempt that has failed.
    pub async fn fail(&self, grant: &Grant, message: &str) -> Result<()> {
        self.post(grant, "fail", message.into()).await
    }

    /// Waits for a start permit, which is to be used at once.
    pub async fn permit(&self, grant: &Grant) -> Result<()> {
        self.post(grant, "permit", Vec::new()).await
    }

    /// `load` is the percentage of one worker's capacity that the shard takes.
    pub async fn report_load(&self, grant: &Grant, load: f64, latency: Duration) -> Result<()> {
        let figures = json!({"load": load, "latencyMilliseconds": latency.as_secs_f64() * 1_000.0});
        self.post(grant, "load", figures.to_string().into()).await
    }

    async fn post(&self, grant: &Grant, action: &str, body: Vec<u8>) -> Result<()> {
        self.call(Method::POST, &grant.path(action), body).await.map(drop)
    }

    async fn call(&self, method: Method, path: &str, body: Vec<u8>) -> Result<Bytes> {
        let url = match &self.address {
            Address::Url(url) => url.clone(),
            Address::File(file) => fs::read_to_string(file).with_context(|| format!("reading {}", file.display()))?,
        };
        let request = Request::builder().method(method).uri(url + path).body(body.into())?;
        let (head, body) = self.http.request(request).await?.into_parts();
        let body = body.collect().await?.to_bytes();
        if head.status.is_success() { Ok(body) } else { Err(serde_json::from_slice::<Problem>(&body)?.into()) }
    }
}

impl Grant {
    /// For testing a [`Handler`].
    pub fn new(duty: Duty, token: Token) -> Self {
        Self { duty, token, checkpoint: None, name: None, state_directory: None }
    }

    fn path(&self, action: &str) -> String {
        match self.duty {
            Duty::Coordinator => format!("/coordinator/{action}?token={}", self.token),
            Duty::Shard(shard) => format!("/shards/{shard}/{action}?token={}", self.token),
        }
    }
}

fn bytes_of(checkpoint: Option<&Checkpoint>) -> Vec<u8> {
    checkpoint.map(|it| it.bytes().to_vec()).unwrap_or_default()
}
