//! Every call to the API server has an end.

use std::{fmt::Debug, time::Duration};

use axum::http::{Request, header::RETRY_AFTER};
use futures::{Stream, StreamExt, future::ready};
use kube::{Api, Client, Config, Resource, core::Status, runtime::watcher};
use serde::de::DeserializeOwned;
use tokio::time::{sleep, timeout};
use tracing::warn;

use crate::panics::Panicked;

const CALL_DEADLINE: Duration = Duration::from_secs(10);
/// Admission webhooks may be slow and still let a pod in. The API server gives them 34 s in all, and then answers.
const ADMISSION_DEADLINE: Duration = Duration::from_secs(40);
/// Whatever a `Retry-After` says.
const LONGEST_PAUSE_SECONDS: u64 = 60;
/// A watch that has gone silent without closing is noticed five seconds after this.
const WATCH_SECONDS: u32 = 30;
/// kube's own back-off grows to 30 s, for which a container's end would go unseen after an outage.
const WATCH_RETRY: Duration = Duration::from_secs(2);

#[derive(Debug, thiserror::Error)]
pub(super) enum CallError {
    #[error("{}", .0.message)]
    Refused(Box<Status>),
    #[error(transparent)]
    Failed(Box<kube::Error>),
    #[error("the API server did not answer in time")]
    TimedOut,
    #[error("the API server is busy: {1}")]
    Busy(Duration, String),
    #[error(transparent)]
    Panicked(#[from] Panicked),
}

impl CallError {
    /// The object was changed, or made, by someone else first.
    pub fn is_conflict(&self) -> bool {
        matches!(self, Self::Refused(status) if status.code == 409)
    }

    pub fn is_forbidden(&self) -> bool {
        matches!(self, Self::Refused(status) if status.code == 403)
    }

    pub fn is_not_found(&self) -> bool {
        matches!(self, Self::Refused(status) if status.code == 404)
    }
}

/// By default kube repeats a call that was throttled, for up to minutes.
pub(super) fn impatient_client(mut config: Config) -> kube::Result<Client> {
    config.default_retry = false;
    Client::try_from(config)
}

pub(super) async fn call<T>(request: impl Future<Output = kube::Result<T>>) -> Result<T, CallError> {
    call_within(CALL_DEADLINE, request).await
}

/// For a client that does not retry. Unlike kube's errors, this one says how long a busy server wants to be left alone.
pub(super) async fn send(client: &Client, request: Request<Vec<u8>>) -> Result<(), CallError> {
    let exchange = async {
        let (head, body) = client.send(request.map(Into::into)).await?.into_parts();
        Ok((head, body.collect_bytes().await?))
    };
    let (head, body) = call_within(ADMISSION_DEADLINE, exchange).await?;
    if head.status.is_success() {
        return Ok(());
    }
    let code = head.status.as_u16();
    let in_text = |_| Status::failure(String::from_utf8_lossy(&body).trim(), "").with_code(code).boxed();
    let status = serde_json::from_slice(&body).unwrap_or_else(in_text);
    if ![429, 503, 504].contains(&code) {
        return Err(CallError::Refused(status));
    }
    let seconds = head.headers.get(RETRY_AFTER).and_then(|it| it.to_str().ok()?.parse().ok());
    Err(CallError::Busy(Duration::from_secs(seconds.unwrap_or(1).clamp(1, LONGEST_PAUSE_SECONDS)), status.message))
}

pub(super) async fn call_within<T>(
    deadline: Duration,
    request: impl Future<Output = kube::Result<T>>,
) -> Result<T, CallError> {
    timeout(deadline, request).await.map_err(|_| CallError::TimedOut)?.map_err(|error| match error {
        kube::Error::Api(status) => CallError::Refused(status),
        other => CallError::Failed(other.into()),
    })
}

/// Watches for ever. Failures are logged and tried again.
pub(super) fn watch<K>(api: Api<K>, config: watcher::Config) -> impl Stream<Item = watcher::Event<K>> + Send
where
    K: Resource + Clone + DeserializeOwned + Debug + Send + 'static,
{
    try_watch(api, config).filter_map(|event| ready(event.ok()))
}

/// As [`watch`], but it also yields each failure, after the pause.
pub(super) fn try_watch<K>(
    api: Api<K>,
    config: watcher::Config,
) -> impl Stream<Item = watcher::Result<watcher::Event<K>>> + Send
where
    K: Resource + Clone + DeserializeOwned + Debug + Send + 'static,
{
    let url = api.resource_url().to_owned();
    watcher(api, config.timeout(WATCH_SECONDS)).then(move |event| {
        let event = event.inspect_err(|error| warn!("watching {url}: {error}"));
        async move {
            if event.is_err() {
                sleep(WATCH_RETRY).await;
            }
            event
        }
    })
}
