//! Connections to peers and processes, kept for the next request.
//!
//! An HTTP/1.1 connection is driven by the task of the request that has it, for as long as its exchanges end with the
//! head of the answer. With a task of its own, a request would wait to be sent until all that came with it had been read.

use std::{
    future::poll_fn,
    io,
    net::SocketAddr,
    pin::pin,
    sync::{Arc, Mutex, MutexGuard},
    task::{Context, Waker},
    time::{Duration, Instant},
};

use foldhash::HashMap;
use futures::{FutureExt, future::BoxFuture};
use hyper::{
    Request, Response,
    body::Incoming,
    client::conn::{TrySendError, http1, http2},
};
use hyper_util::rt::{TokioExecutor, TokioIo};
use socket2::{SockRef, TcpKeepalive};
use tokio::{net::TcpStream, time::timeout};

use super::{BUFFER_BYTES, CONNECTION_WINDOW, upload::Upload};
use crate::protocol::Protocol;

const CONNECT_WAIT: Duration = Duration::from_secs(1);
/// Shorter than common servers keep an idle connection. A request that meets the close could not be sent again.
const IDLE: Duration = Duration::from_secs(1);
/// Fewer than servers allow, so that no request queues behind streams that stay open.
const STREAMS_PER_CONNECTION: usize = 64;
/// An open stream has no deadline, so it is the kernel that finds out if the other end has vanished.
const KEEPALIVE: Duration = Duration::from_secs(10);

#[derive(Clone, Default)]
pub(super) struct Pool(Arc<Mutex<HashMap<SocketAddr, Kept>>>);

#[derive(Default)]
struct Kept {
    /// The last that was used comes last.
    idle: Vec<(Own, Instant)>,
    /// Each request under way has a clone of the `Arc`.
    shared: Vec<(Arc<http2::SendRequest<Upload>>, Instant)>,
}

pub(super) enum Connection {
    Own { own: Own, address: SocketAddr, pool: Pool },
    Shared(Arc<http2::SendRequest<Upload>>),
}

pub(super) struct Own {
    sender: http1::SendRequest<Upload>,
    /// Absent once it has ended, or has been given a task.
    driver: Option<BoxFuture<'static, hyper::Result<()>>>,
}

impl Pool {
    pub async fn connect(&self, address: SocketAddr, protocol: Protocol) -> io::Result<Connection> {
        match self.reuse(address, protocol) {
            Some(connection) => Ok(connection),
            None => Box::pin(self.dial(address, protocol)).await,
        }
    }

    /// Closes what has been idle for too long.
    pub fn prune(&self) {
        self.lock().retain(|_, Kept { idle, shared }| {
            idle.retain(|(_, since)| since.elapsed() < IDLE);
            shared.retain(|(sender, since)| Arc::strong_count(sender) > 1 || since.elapsed() < IDLE);
            idle.len() + shared.len() > 0
        });
    }

    fn reuse(&self, address: SocketAddr, protocol: Protocol) -> Option<Connection> {
        let (mut all, now) = (self.lock(), Instant::now());
        let Kept { idle, shared } = all.get_mut(&address)?;
        if protocol == Protocol::Http {
            let recent = std::iter::from_fn(|| idle.pop()).filter(|(_, since)| now < *since + IDLE);
            let own = recent.map(|(own, _)| own).find_map(|mut own| own.is_ready().then_some(own))?;
            return Some(Connection::Own { own, address, pool: self.clone() });
        }
        let (sender, used) =
            shared.iter_mut().find(|(it, _)| !it.is_closed() && Arc::strong_count(it) <= STREAMS_PER_CONNECTION)?;
        *used = now;
        Some(Connection::Shared(sender.clone()))
    }

    async fn dial(&self, address: SocketAddr, protocol: Protocol) -> io::Result<Connection> {
        let socket = timeout(CONNECT_WAIT, TcpStream::connect(address)).await??;
        tune(&socket)?;
        if protocol == Protocol::Http {
            let handshake = http1::Builder::new().max_buf_size(BUFFER_BYTES).handshake(TokioIo::new(socket));
            let (sender, connection) = handshake.await.map_err(io::Error::other)?;
            let own = Own { sender, driver: Some(connection.with_upgrades().boxed()) };
            return Ok(Connection::Own { own, address, pool: self.clone() });
        }
        let handshake = http2::Builder::new(TokioExecutor::new())
            .initial_stream_window_size(BUFFER_BYTES as u32)
            .initial_connection_window_size(CONNECTION_WINDOW)
            .max_header_list_size(BUFFER_BYTES as u32)
            .max_send_buf_size(BUFFER_BYTES)
            .handshake(TokioIo::new(socket));
        let (sender, connection) = handshake.await.map_err(io::Error::other)?;
        tokio::spawn(connection);
        let sender = Arc::new(sender);
        self.lock().entry(address).or_default().shared.push((sender.clone(), Instant::now()));
        Ok(Connection::Shared(sender))
    }

    fn lock(&self) -> MutexGuard<'_, HashMap<SocketAddr, Kept>> {
        self.0.lock().expect("a panic ends the process")
    }
}

impl Connection {
    /// The error has the request if none of it was sent.
    pub async fn send(
        &mut self,
        request: Request<Upload>,
    ) -> Result<Response<Incoming>, TrySendError<Request<Upload>>> {
        match self {
            Self::Own { own, .. } => own.send(request).await,
            Self::Shared(sender) => http2::SendRequest::clone(sender).try_send_request(request).await,
        }
    }

    /// Once the answer has been read to its end.
    pub fn release(self) {
        if let Self::Own { own, address, pool } = self {
            pool.lock().entry(address).or_default().idle.push((own, Instant::now()));
        }
    }
}

impl Own {
    /// It notices here if the other end has closed it.
    fn is_ready(&mut self) -> bool {
        self.drive(&mut Context::from_waker(Waker::noop()));
        self.sender.is_ready()
    }

    async fn send(&mut self, request: Request<Upload>) -> Result<Response<Incoming>, TrySendError<Request<Upload>>> {
        let mut answer = pin!(self.sender.try_send_request(request));
        let answer = poll_fn(|context| {
            self.drive(context);
            answer.as_mut().poll(context)
        });
        let answer = answer.await;
        if !self.sender.is_ready() {
            self.driver.take().map(tokio::spawn);
        }
        answer
    }

    fn drive(&mut self, context: &mut Context) {
        self.driver.take_if(|driver| driver.poll_unpin(context).is_ready());
    }
}

pub(super) fn tune(socket: &TcpStream) -> io::Result<()> {
    socket.set_nodelay(true)?;
    SockRef::from(socket).set_tcp_keepalive(&TcpKeepalive::new().with_time(KEEPALIVE).with_interval(KEEPALIVE / 2))
}
