//! Connections to peers and processes, kept for the next request.

use std::{
    io,
    net::SocketAddr,
    sync::{Arc, Mutex, MutexGuard},
    time::{Duration, Instant},
};

use foldhash::HashMap;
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
    idle: Vec<(http1::SendRequest<Upload>, Instant)>,
    /// Each request under way has a clone of the `Arc`.
    shared: Vec<(Arc<http2::SendRequest<Upload>>, Instant)>,
}

pub(super) enum Connection {
    Own { sender: http1::SendRequest<Upload>, address: SocketAddr, pool: Pool },
    Shared(Arc<http2::SendRequest<Upload>>),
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
            let (sender, _) =
                std::iter::from_fn(|| idle.pop()).find(|(it, since)| it.is_ready() && now < *since + IDLE)?;
            return Some(Connection::Own { sender, address, pool: self.clone() });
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
            tokio::spawn(connection.with_upgrades());
            return Ok(Connection::Own { sender, address, pool: self.clone() });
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
            Self::Own { sender, .. } => sender.try_send_request(request).await,
            Self::Shared(sender) => http2::SendRequest::clone(sender).try_send_request(request).await,
        }
    }

    /// Once the answer has been read to its end.
    pub fn release(self) {
        if let Self::Own { sender, address, pool } = self {
            pool.lock().entry(address).or_default().idle.push((sender, Instant::now()));
        }
    }
}

pub(super) fn tune(socket: &TcpStream) -> io::Result<()> {
    socket.set_nodelay(true)?;
    SockRef::from(socket).set_tcp_keepalive(&TcpKeepalive::new().with_time(KEEPALIVE).with_interval(KEEPALIVE / 2))
}
