//! The operator's two ports. Each function binds at once, and returns the future that serves.

use std::{io, net::SocketAddr, sync::Arc, time::Duration};

use anyhow::{Context, Result};
use axum::{Router, http::header::CONTENT_TYPE, routing::get};
use axum_server::{
    accept::Accept,
    tls_rustls::{RustlsAcceptor, RustlsConfig},
};
use futures::future::BoxFuture;
use tokio::{
    net::{TcpListener, TcpStream},
    sync::watch,
};

use crate::{
    http::listen,
    server::{Backlog, CALLERS, Registry, SILENCE, render_metrics},
};

const FIRST_REQUEST: Duration = Duration::from_secs(10);
/// A standby forwards over one connection, and long polls must not queue behind each other.
const STREAMS: u32 = CALLERS as u32;
const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

/// Has each connection wait in the backlog before its handshake.
#[derive(Clone)]
struct BehindRenewals(Backlog);

impl<S: Send + 'static> Accept<TcpStream, S> for BehindRenewals {
    type Stream = TcpStream;
    type Service = S;
    type Future = BoxFuture<'static, io::Result<(TcpStream, S)>>;

    fn accept(&self, stream: TcpStream, service: S) -> Self::Future {
        let backlog = self.0.clone();
        Box::pin(async move {
            backlog.wait().await;
            stream.set_nodelay(true).map(|()| (stream, service))
        })
    }
}

pub(super) fn serve_api(
    address: SocketAddr,
    api: Router,
    tls: RustlsConfig,
    backlog: Backlog,
) -> Result<impl Future<Output = io::Result<()>>> {
    let acceptor = RustlsAcceptor::new(tls).acceptor(BehindRenewals(backlog));
    let mut server =
        axum_server::from_tcp(bind(address)?.into_std()?)?.acceptor(acceptor).first_request_timeout(FIRST_REQUEST);
    server.http_builder().http1().header_read_timeout(SILENCE);
    server.http_builder().http2().keep_alive_interval(SILENCE).max_concurrent_streams(STREAMS);
    Ok(server.serve(api.into_make_service()))
}

/// A replica is ready as soon as it listens: a standby forwards, and an API outage must not take it out of service.
pub(super) fn serve_probes(
    address: SocketAddr,
    registry: watch::Receiver<Option<Arc<Registry>>>,
) -> Result<impl Future<Output = io::Result<()>>> {
    let metrics = async move || {
        let registry = registry.borrow().clone();
        ([(CONTENT_TYPE, OPEN_METRICS)], render_metrics(registry.as_deref()))
    };
    let routes =
        Router::new().route("/healthz", get("ok\n")).route("/readyz", get("ok\n")).route("/metrics", get(metrics));
    Ok(axum::serve(bind(address)?, routes).into_future())
}

fn bind(address: SocketAddr) -> Result<TcpListener> {
    listen(address).with_context(|| format!("listening on {address}"))
}
