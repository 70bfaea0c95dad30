//! The copies that this agent keeps for others, and the port on which they come.

use std::{
    collections::BTreeMap,
    net::{IpAddr, Shutdown, TcpStream},
    sync::{Arc, Mutex, MutexGuard},
    thread,
    time::Duration,
};

use anyhow::{Result, bail};
use futures::{StreamExt, stream};
use tokio::{
    io::AsyncWriteExt,
    time::{sleep, timeout},
};
use tokio_util::task::AbortOnDropHandle;
use tracing::debug;

use super::{
    store::{Store, Version},
    tls::{self, Identity},
    transfer,
};
use crate::{
    http::listen,
    protocol::{CopyId, Peer, PeerKey, ReceiveOrder},
};

const HANDSHAKES_AT_ONCE: usize = 64;

pub struct Inbox {
    pub identity: Arc<Identity>,
    pub peer: Peer,
    copies: Copies,
    _listener: AbortOnDropHandle<()>,
}

#[derive(Clone, Default)]
struct Copies(Arc<Mutex<BTreeMap<CopyId, Kept>>>);

struct Kept {
    /// Absent once no more may come.
    sender: Option<PeerKey>,
    /// The last that came whole.
    version: Option<Arc<Version>>,
    arriving: Option<Hangup>,
}

/// Ends a transfer on another thread when it is dropped.
pub struct Hangup(pub TcpStream);

impl Inbox {
    pub fn open(address: IpAddr, store: Arc<Store>) -> Result<Self> {
        let (listener, identity, copies) =
            (listen((address, 0).into())?, Arc::new(Identity::new()?), Copies::default());
        let peer = Peer { port: listener.local_addr()?.port(), key: identity.key() };
        let shared = (identity.clone(), copies.clone());
        let listener = tokio::spawn(async move {
            let (identity, copies, store) = (&shared.0, &shared.1, &store);
            let calls = stream::repeat(()).then(|()| listener.accept());
            let serve = calls.for_each_concurrent(HANDSHAKES_AT_ONCE, |call| async move {
                // Descriptors have run out.
                let Ok((socket, from)) = call else { return sleep(Duration::from_millis(100)).await };
                if let Ok(Err(error)) = timeout(tls::HANDSHAKE, copies.admit(socket, identity, store)).await {
                    debug!("a call from {from}: {error:#}");
                }
            });
            serve.await;
        });
        Ok(Self { identity, peer, copies, _listener: AbortOnDropHandle::new(listener) })
    }

    pub fn follow(&self, orders: &[ReceiveOrder]) {
        let mut copies = self.copies.lock();
        copies.retain(|id, _| orders.iter().any(|order| order.copy == *id));
        for ReceiveOrder { copy, key, last } in orders {
            let kept = copies.entry(*copy).or_insert(Kept { sender: None, version: None, arriving: None });
            kept.sender = Some(*key).filter(|_| !last);
            kept.arriving.take_if(|_| *last);
        }
    }

    pub fn take(&self, copy: CopyId) -> Option<Arc<Version>> {
        self.copies.lock().get_mut(&copy)?.version.take()
    }
}

impl Copies {
    fn lock(&self) -> MutexGuard<'_, BTreeMap<CopyId, Kept>> {
        self.0.lock().expect("a panic ends the process")
    }

    async fn admit(&self, socket: tokio::net::TcpStream, identity: &Identity, store: &Arc<Store>) -> Result<()> {
        let (mut stream, key) = identity.accept(socket).await?;
        let order = self.lock().iter().find(|(_, it)| it.sender == Some(key)).map(|(id, it)| (*id, it.version.clone()));
        let Some((copy, earlier)) = order else {
            stream.write_all(&transfer::unexpected()).await?;
            stream.shutdown().await?;
            // Closed with its offer unread, the connection would be reset, and the caller would not learn why.
            let _ = tokio::io::copy(&mut stream, &mut tokio::io::sink()).await;
            bail!(transfer::Refusal::Unexpected);
        };
        let (stream, copies, store) = (tls::into_blocking(stream)?, self.clone(), store.clone());
        let (hangup, caller) = (Hangup(stream.sock.try_clone()?), stream.sock.peer_addr()?);
        self.lock().entry(copy).and_modify(|it| it.arriving = Some(hangup));
        thread::Builder::new().spawn(move || {
            // A transfer that a later one has replaced must not put an older version back.
            let is_current =
                |it: &&mut Kept| it.arriving.as_ref().is_some_and(|it| it.0.peer_addr().ok() == Some(caller));
            let keep = |version| {
                if let Some(kept) = copies.lock().get_mut(&copy).filter(is_current) {
                    kept.version = Some(Arc::new(version));
                }
            };
            if let Err(error) = transfer::receive(stream, copy, &store, earlier.as_deref(), keep) {
                debug!("a copy from {caller}: {error:#}");
            }
        })?;
        Ok(())
    }
}

impl Drop for Hangup {
    fn drop(&mut self) {
        let _ = self.0.shutdown(Shutdown::Both);
    }
}
