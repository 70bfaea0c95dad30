//! The router: any agent forwards an HTTP request to the process that holds a key or a shard, or to all of them.
//!
//! ```text
//! caller ──► Service ──► any agent ──► the holder's agent ──► its process
//!                            ▲
//!                            └── table ◄── operator, off the data path
//! ```
//!
//! `server` takes a request in, as a `message` with its `upload`. `delivery` finds the holder in the `table`, and sends it
//! over a connection of the `pool`. The answer goes back as a `download`, or through a `tunnel`. `turns` bounds the callers.

mod delivery;
mod download;
mod fan_out;
mod framing;
mod message;
mod pool;
mod server;
mod table;
mod tunnel;
mod turns;
mod upload;

use std::{
    convert::Infallible,
    future::pending,
    net::{Ipv4Addr, Ipv6Addr},
    sync::{
        Arc, Mutex,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use anyhow::{Context, Result};
use futures::{
    FutureExt,
    future::{BoxFuture, OptionFuture, join_all},
};
use hyper::header::HeaderValue;
use tokio::{
    net::{TcpListener, TcpSocket},
    runtime::{Builder, Handle},
    sync::{Semaphore, oneshot, watch},
    task::spawn_blocking,
    time::{sleep, timeout},
};
use tokio_util::sync::CancellationToken;

use self::{delivery::Admission, fan_out::Memory, pool::Pool, table::Table, turns::Turns};
use super::{Agent, Ports, Session};
use crate::http::listen;

/// The most that is held of a body on each side and in each direction, and so also the limit on a head.
const BUFFER_BYTES: usize = 128 << 10;
/// So large that streams which are not read leave room for the others on their connection.
const CONNECTION_WINDOW: u32 = 1 << 30;
const CONNECTIONS_AT_ONCE: usize = 8_192;
const STREAMS_AT_ONCE: usize = 8_192;
const REQUESTS_AT_ONCE: usize = 1_024;
/// Of those, so that one shard that is down leaves room for the others.
const WAITING_AT_ONCE: usize = 512;
/// A Service goes on sending requests to a pod for a while after it has begun to terminate.
const LINGER: Duration = Duration::from_secs(3);
/// Longer than a request waits for a move.
const SHUTDOWN_GRACE: Duration = Duration::from_secs(20);

pub(super) struct Router {
    agent: Arc<Agent>,
    /// Where calls to the operator are made. A connection belongs to the thread that opened it, and heartbeats share it.
    agents_thread: Handle,
    table: watch::Sender<Table>,
    pool: Pool,
    connections: Arc<Turns>,
    requests: Arc<Turns>,
    /// A request that turns out to be one counts here instead.
    streams: Arc<Turns>,
    waiting: Semaphore,
    memory: Memory,
    /// What peers were last told that a hop means, by the shard count.
    last_hop: Mutex<(u32, HeaderValue)>,
    /// Callers are told to connect anew, and so to reach another pod.
    closing: AtomicBool,
    /// No connection is taken any more, and streams are ended.
    stop: CancellationToken,
}

/// Serves on whichever port the assignment names, until `done` has come and the last requests are answered.
///
/// It has a thread of its own, so that no amount of traffic keeps `done`, which renews the lease, from its turn.
pub(super) async fn serve<T>(agent: Arc<Agent>, shared_host: bool, done: impl Future<Output = Result<T>>) -> Result<T> {
    let ((finish, finished), agents_thread) = (oneshot::channel(), Handle::current());
    let runtime = Builder::new_current_thread().enable_all().build().context("starting the router")?;
    let mut routing = spawn_blocking(move || runtime.block_on(run(agent, agents_thread, shared_host, finished)));
    let result = tokio::select! {
        result = done => result?,
        Ok(Err(error)) = &mut routing => return Err(error),
    };
    // If the router has just failed, its error follows.
    let _ = finish.send(());
    routing.await?.map(|()| result)
}

/// Agents that share a host also share the routing port, and each has a listener of its own for its peers.
async fn run(
    agent: Arc<Agent>,
    agents_thread: Handle,
    shared_host: bool,
    finished: oneshot::Receiver<()>,
) -> Result<()> {
    let router = Arc::new(Router {
        agent,
        agents_thread,
        table: watch::Sender::default(),
        pool: Pool::default(),
        connections: Turns::new(CONNECTIONS_AT_ONCE),
        requests: Turns::new(REQUESTS_AT_ONCE),
        streams: Turns::new(STREAMS_AT_ONCE),
        memory: Memory::new(),
        last_hop: Mutex::new((0, HeaderValue::from_static(""))),
        stop: CancellationToken::new(),
        waiting: Semaphore::new(WAITING_AT_ONCE),
        closing: AtomicBool::new(false),
    });
    let mut serving = std::pin::pin!(router.follow_port(shared_host));
    let orderly = tokio::select! {
        finished = finished => finished.is_ok(),
        Err(error) = &mut serving => return Err(error),
    };
    if orderly && router.port().is_some() {
        router.closing.store(true, Ordering::Relaxed);
        if timeout(LINGER, &mut serving).await.is_err() {
            router.stop.cancel();
            // Requests that take longer are cut off.
            let _ = timeout(SHUTDOWN_GRACE, serving).await;
        }
    }
    Ok(())
}

impl Router {
    fn port(&self) -> Option<u16> {
        self.agent.routing.borrow().0
    }

    async fn follow_port(self: &Arc<Self>, shared_host: bool) -> Result<()> {
        let mut settings = self.agent.routing.subscribe();
        loop {
            let port = self.port();
            let serving = async {
                let Some(port) = port else { return pending().await };
                let listeners =
                    self.listen(port, shared_host).await.with_context(|| format!("routing on port {port}"))?;
                tokio::select! {
                    () = self.serve_until_stopped(listeners) => Ok(()),
                    never = self.keep_time() => match never {},
                    never = self.follow_table() => match never {},
                }
            };
            tokio::select! {
                served = serving => return served,
                _ = settings.wait_for(|it| it.0 != port) => {}
            }
        }
    }

    async fn listen(&self, port: u16, shared_host: bool) -> Result<Vec<TcpListener>> {
        if !shared_host {
            return Ok(vec![listen((Ipv6Addr::UNSPECIFIED, port).into())?]);
        }
        let (shared, own) = (TcpSocket::new_v4()?, Ports::listen()?);
        shared.set_reuseaddr(true)?;
        shared.set_reuseport(true)?;
        shared.bind((Ipv4Addr::LOCALHOST, port).into())?;
        let peer_port = own.local_addr()?.port();
        self.agent.change(|session| session.peer_port = Some(peer_port));
        Ok(vec![shared.listen(1_024)?, own])
    }

    async fn serve_until_stopped(self: &Arc<Self>, listeners: Vec<TcpListener>) {
        join_all(listeners.into_iter().map(|it| self.accept(it))).await;
        while !(self.connections.is_empty() && self.streams.is_empty()) {
            sleep(Duration::from_millis(10)).await;
        }
    }

    async fn keep_time(&self) -> Infallible {
        loop {
            sleep(turns::TICK).await;
            [&self.connections, &self.requests, &self.streams].into_iter().for_each(|it| it.tick());
            self.pool.prune();
        }
    }

    /// Has a request count as a stream. The future ends when its shard is told to stop here, or this router is.
    fn end_of_stream(&self, admission: Option<&mut Admission>) -> BoxFuture<'static, ()> {
        let (moved, stop) = (OptionFuture::from(admission.map(Admission::become_stream)), self.stop.clone());
        let ended = async move {
            tokio::select! {
                Some(()) = moved => {}
                () = stop.cancelled() => {}
            }
        };
        ended.boxed()
    }
}
