//! Carrying out one order to send, through the failures that a moment mends.

use std::{
    net::{SocketAddr, TcpStream},
    sync::Arc,
    time::{Duration, Instant},
};

use anyhow::{Context, Result};
use rustls::{ClientConnection, StreamOwned};
use tokio::time::sleep;

use super::{inbox::DisconnectOnDrop, on_thread, tls::Identity, transfer::Refusal};
use crate::protocol::Peer;

const FIRST_RETRY: Duration = Duration::from_millis(5);
const PATIENCE: Duration = Duration::from_secs(5);

/// Cancelling it ends the transfer.
pub async fn send(
    (address, peer): (String, Peer),
    identity: Arc<Identity>,
    transfer: impl FnOnce(StreamOwned<ClientConnection, TcpStream>) -> Result<()> + Clone + Send + 'static,
) -> Result<()> {
    let (address, mut failing_since) = (SocketAddr::new(address.parse()?, peer.port), None);
    loop {
        let (identity, transfer) = (identity.clone(), transfer.clone());
        let attempt = async {
            let stream = on_thread(move || identity.connect(address, peer.key)).await?;
            let _disconnect = DisconnectOnDrop(stream.sock.try_clone()?);
            on_thread(move || transfer(stream)).await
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
