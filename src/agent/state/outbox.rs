//! Carrying out one order to send, through the failures that a moment mends.

use std::{
    net::SocketAddr,
    sync::Arc,
    time::{Duration, Instant},
};

use anyhow::{Context, Result};
use tokio::time::sleep;

use super::{
    inbox::Hangup,
    on_thread,
    store::{Store, Version},
    tls::Identity,
    transfer::{self, Refusal},
};
use crate::protocol::SendOrder;

const FIRST_RETRY: Duration = Duration::from_millis(5);
const PATIENCE: Duration = Duration::from_secs(5);

/// Sends `version`, or for a last copy the directory itself. Cancelling it ends the transfer.
pub async fn send(
    order: SendOrder,
    version: Option<Arc<Version>>,
    identity: Arc<Identity>,
    store: Arc<Store>,
) -> Result<()> {
    let (address, mut failing_since) = (SocketAddr::new(order.address.parse()?, order.peer.port), None);
    loop {
        let (version, identity, store) = (version.clone(), identity.clone(), store.clone());
        let attempt = async {
            let stream = on_thread(move || identity.connect(address, order.peer.key)).await?;
            let _hangup = Hangup(stream.sock.try_clone()?);
            let transfer = on_thread(move || match &version {
                Some(version) if !order.last => transfer::send_version(stream, order.copy, version),
                _ => {
                    let known = version.as_ref().map(|it| it.known()).unwrap_or_default();
                    transfer::send_directory(stream, order.copy, &store, &known)
                }
            });
            transfer.await
        };
        let result = attempt.await;
        let failing = failing_since.get_or_insert_with(Instant::now).elapsed();
        match result {
            Err(error) if matches!(error.downcast_ref(), Some(Refusal::Unfit(_))) => return Err(error),
            Err(_) if failing < PATIENCE => sleep(FIRST_RETRY.max(failing / 2)).await,
            result => return result.with_context(|| format!("sending to {address}")),
        }
    }
}
