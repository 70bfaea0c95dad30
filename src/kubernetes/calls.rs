//! Every call to the API server has an end.

use std::{fmt::Debug, time::Duration};

use futures::{Stream, StreamExt};
use kube::{Api, Client, Config, Resource, core::Status, runtime::watcher};
use serde::de::DeserializeOwned;
use tokio::time::{sleep, timeout};
use tracing::warn;

const CALL_DEADLINE: Duration = Duration::from_secs(10);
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
}

impl CallError {
    /// The object was changed, or made, by someone else first.
    pub fn is_conflict(&self) -> bool {
        matches!(self, Self::Refused(status) if status.code == 409)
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
    let url = api.resource_url().to_owned();
    watcher(api, config.timeout(WATCH_SECONDS)).filter_map(move |event| {
        let event = event.inspect_err(|error| warn!("watching {url}: {error}")).ok();
        async move {
            if event.is_none() {
                sleep(WATCH_RETRY).await;
            }
            event
        }
    })
}
