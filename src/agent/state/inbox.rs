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
    sync::mpsc,
    time::{sleep, timeout},
};
use tokio_util::task::AbortOnDropHandle;
use tracing::debug;

use super::{
    shards::Label,
    store::{Store, Version},
    tls::{self, Identity},
    transfer::{self, Offer, Subject},
};
use crate::{
    http::listen,
    protocol::{Peer, PeerKey},
};

const HANDSHAKES_AT_ONCE: usize = 64;

pub struct Inbox {
    pub identity: Arc<Identity>,
    pub peer: Peer,
    /// The versions that have come with a label.
    pub arrivals: mpsc::UnboundedReceiver<Arrival>,
    copies: Copies,
    _listener: AbortOnDropHandle<()>,
}

pub type Arrival = (Subject, Label, Arc<Version>);

/// Who may send a copy, and what it can be built on.
#[derive(Default)]
pub struct Expected {
    /// Absent once no more may come.
    pub sender: Option<PeerKey>,
    pub earlier: Vec<Arc<Version>>,
}

#[derive(Clone)]
struct Copies(Arc<Mutex<BTreeMap<Subject, Kept>>>, mpsc::UnboundedSender<Arrival>);

#[derive(Default)]
struct Kept {
    expected: Expected,
    /// The last that came whole.
    version: Option<Arc<Version>>,
    arriving: Option<DisconnectOnDrop>,
}

/// Ends a transfer on another thread when it is dropped.
pub struct DisconnectOnDrop(pub TcpStream);

impl Inbox {
    pub fn open(address: IpAddr, store: Arc<Store>) -> Result<Self> {
        let (listener, identity) = (listen((address, 0).into())?, Arc::new(Identity::new()?));
        let (arrived, arrivals) = mpsc::unbounded_channel();
        let copies = Copies(Arc::default(), arrived);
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
        Ok(Self { identity, peer, arrivals, copies, _listener: AbortOnDropHandle::new(listener) })
    }

    /// A copy that is not listed is deleted.
    pub fn expect(&self, orders: BTreeMap<Subject, Expected>) {
        let mut copies = self.copies.lock();
        copies.retain(|subject, _| orders.contains_key(subject));
        for (subject, expected) in orders {
            let kept = copies.entry(subject).or_default();
            kept.arriving.take_if(|_| kept.expected.sender != expected.sender);
            kept.expected = expected;
        }
    }

    pub fn take(&self, subject: Subject) -> Option<Arc<Version>> {
        self.copies.lock().get_mut(&subject)?.version.take()
    }
}

impl Copies {
    fn lock(&self) -> MutexGuard<'_, BTreeMap<Subject, Kept>> {
        self.0.lock().expect("a panic ends the process")
    }

    async fn admit(&self, socket: tokio::net::TcpStream, identity: &Identity, store: &Arc<Store>) -> Result<()> {
        let (mut stream, key) = identity.accept(socket).await?;
        if !self.lock().values().any(|it| it.expected.sender == Some(key)) {
            stream.write_all(&transfer::unexpected()).await?;
            stream.shutdown().await?;
            // Closed with its offer unread, the connection would be reset, and the caller would not learn why.
            let _ = tokio::io::copy(&mut stream, &mut tokio::io::sink()).await;
            bail!(transfer::Refusal::Unexpected);
        }
        let (stream, copies, store) = (tls::into_blocking(stream)?, self.clone(), store.clone());
        let (socket, caller) = (stream.sock.try_clone()?, stream.sock.peer_addr()?);
        thread::Builder::new().spawn(move || {
            let expect = |subject| {
                let mut copies = copies.lock();
                let kept = copies.get_mut(&subject).filter(|it| it.expected.sender == Some(key))?;
                kept.arriving = Some(DisconnectOnDrop(socket));
                Some(kept.version.iter().chain(&kept.expected.earlier).cloned().collect())
            };
            // A transfer that a later one has replaced must not put an older version back.
            let is_current =
                |it: &&mut Kept| it.arriving.as_ref().is_some_and(|it| it.0.peer_addr().ok() == Some(caller));
            let keep = |Offer { subject, label, .. }, version| {
                if let Some(kept) = copies.lock().get_mut(&subject).filter(is_current) {
                    let version = kept.version.insert(Arc::new(version));
                    label.map(|label| copies.1.send((subject, label, version.clone())));
                }
            };
            if let Err(error) = transfer::receive(stream, &store, expect, keep) {
                debug!("a copy from {caller}: {error:#}");
            }
        })?;
        Ok(())
    }
}

impl Drop for DisconnectOnDrop {
    fn drop(&mut self) {
        let _ = self.0.shutdown(Shutdown::Both);
    }
}
