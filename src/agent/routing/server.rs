//! The callers' side: their connections, and the way from a request to its answer.

use std::{
    convert::Infallible,
    net::SocketAddr,
    pin::{Pin, pin},
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering},
    },
    task::{Context, Poll},
    time::Duration,
};

use axum::response::IntoResponse;
use futures::{FutureExt, future::OptionFuture};
use http_body_util::Either;
use hyper::{
    Request, Response, StatusCode, Version,
    body::{Body, Bytes, Frame, Incoming, SizeHint},
    header::{CONNECTION, HeaderValue, UPGRADE},
    rt::Executor,
    service::service_fn,
    upgrade::{self, OnUpgrade},
};
use hyper_util::{rt::TokioIo, server::conn::auto};
use tokio::{
    net::{TcpListener, TcpStream},
    time::sleep,
};

use super::{
    BUFFER_BYTES, CONNECTION_WINDOW, REQUESTS_AT_ONCE, Router, STREAMS_AT_ONCE,
    delivery::{Answer, STREAM_AGE},
    download::Download,
    framing::Format,
    message::{Addressee, Head, Message, PROBLEM},
    pool, tunnel,
    turns::{Direction, Spawner, Turn},
    upload::Upload,
};
use crate::{
    http::SMALL_BODY_BYTES,
    protocol::{Code, Problem, Protocol},
};

/// A process's, or the router's own.
type Content = Either<Download, axum::body::Body>;

/// One connection.
struct Caller {
    address: HeaderValue,
    turn: Turn,
    requests: AtomicUsize,
}

/// A request under way. Without any, a connection is waiting for its caller.
struct UnderWay(Arc<Caller>);

struct Reply {
    content: Content,
    _under_way: UnderWay,
}

impl Router {
    pub(super) async fn accept(self: &Arc<Self>, listener: TcpListener) {
        while let Some(call) = self.stop.run_until_cancelled(listener.accept()).await {
            match call {
                Ok((socket, from)) => Spawner.execute(self.clone().serve(socket, from)),
                // Descriptors have run out.
                Err(_) => sleep(Duration::from_millis(100)).await,
            }
        }
    }

    async fn serve(self: Arc<Self>, socket: TcpStream, from: SocketAddr) -> Option<()> {
        pool::tune(&socket).ok()?;
        let address = from.ip().to_canonical().to_string().try_into().ok()?;
        let caller = Arc::new(Caller { address, turn: self.connections.take()?, requests: 0.into() });
        caller.turn.wait_for_caller(Direction::FromCaller, true);
        let service = service_fn(|request| {
            caller.requests.fetch_add(1, Ordering::Relaxed);
            caller.turn.wait_for_caller(Direction::FromCaller, false);
            self.clone().reply(request, UnderWay(caller.clone())).map(Ok::<_, Infallible>)
        });
        let mut builder = auto::Builder::new(Spawner);
        builder.http1().max_buf_size(BUFFER_BYTES);
        builder.http2().initial_stream_window_size(BUFFER_BYTES as u32).max_send_buf_size(BUFFER_BYTES);
        builder.http2().initial_connection_window_size(CONNECTION_WINDOW).max_header_list_size(BUFFER_BYTES as u32);
        builder.http2().max_concurrent_streams((STREAMS_AT_ONCE + REQUESTS_AT_ONCE) as u32);
        let mut connection = pin!(builder.serve_connection_with_upgrades(TokioIo::new(socket), service));
        tokio::select! {
            biased;
            served = &mut connection => return served.ok(),
            () = self.stop.cancelled() => connection.as_mut().graceful_shutdown(),
        }
        connection.await.ok()
    }

    async fn reply(self: Arc<Self>, request: Request<Incoming>, under_way: UnderWay) -> Response<Reply> {
        let (version, mut is_unread) = (request.version(), !request.body().is_end_stream());
        let mut response = self
            .answer(request, &under_way.0.address, &mut is_unread)
            .await
            .unwrap_or_else(|problem| ([(PROBLEM, problem.code.clone())], problem).into_response().map(Either::Right));
        // An HTTP/1.1 connection whose body was not read is closed, and its client must know.
        let ends = self.closing.load(Ordering::Relaxed) || (is_unread && response.headers().contains_key(PROBLEM));
        if ends && version < Version::HTTP_2 && response.status() != StatusCode::SWITCHING_PROTOCOLS {
            response.headers_mut().insert(CONNECTION, HeaderValue::from_static("close"));
        }
        response.map(|content| Reply { content, _under_way: under_way })
    }

    async fn answer(
        self: &Arc<Self>,
        mut request: Request<Incoming>,
        caller: &HeaderValue,
        is_unread: &mut bool,
    ) -> Result<Response<Content>, Problem> {
        let busy = || Code::TooManyRequests.because(format!("this agent is routing {REQUESTS_AT_ONCE} requests"));
        let (mut turn, upgrade) = (Arc::new(self.requests.take().ok_or_else(busy)?), request.extensions_mut().remove());
        let ((parts, body), routing) = (request.into_parts(), self.agent.routing.borrow().1.clone());
        let read = Head::read(parts, caller, routing.key_header.as_deref(), routing.protocol);
        let (size, is_grpc) = (body.size_hint().exact(), read.as_ref().is_ok_and(|(_, head)| head.is_grpc));
        let mut body = Upload::new(body, Arc::downgrade(&turn));
        // Many a small server reads only a body whose length it is told.
        let reads_ahead = match (&read, size) {
            (_, Some(0)) | (Ok((Addressee::Held { table: Some(_), .. }, _)), _) => false,
            (Ok((Addressee::All, _)), _) => true,
            (_, Some(size)) => size <= SMALL_BODY_BYTES,
            (Ok((Addressee::One(_), head)), None) => head.protocol == Protocol::Http && !is_grpc,
            (_, None) => false,
        };
        if reads_ahead {
            Box::pin(body.read_ahead()).await?;
        }
        *is_unread = body.progress().is_open();
        let (addressee, head) = read?;
        let message = &mut Message::new(head, body);
        let upload = message.progress.clone();
        // A gRPC server need not answer before the caller's stream has ended.
        let stopped = is_grpc.then(|| {
            Box::pin(async {
                upload.outlast(STREAM_AGE).await;
                self.streams.take().into_iter().for_each(|it| turn = it.into());
                self.stop.cancelled().await
            })
        });
        let delivered = async {
            match &addressee {
                Addressee::All => Box::pin(self.fan_out(message)).await.map(Either::Right),
                Addressee::Held { shard, hop, table } => {
                    self.deliver_for_peer((shard.clone(), hop, *table), message).await.map(Either::Left)
                }
                Addressee::One(target) => self.deliver(target, message, None).await.map(Either::Left),
            }
        };
        let answer = tokio::select! {
            biased;
            delivered = delivered => match delivered? {
                Either::Left(answer) => answer,
                Either::Right(gathered) => return Ok(gathered.map(Either::Right)),
            },
            Some(()) = OptionFuture::from(stopped) => return Err(Code::OutcomeUnknown.because("this router is shutting down")),
        };
        if answer.response.status() == StatusCode::SWITCHING_PROTOCOLS {
            return self.switch(upgrade, answer);
        }
        Ok(Download::of(answer, turn, self).map(Either::Left))
    }

    fn switch(self: &Arc<Self>, caller: Option<OnUpgrade>, answer: Answer) -> Result<Response<Content>, Problem> {
        let Answer { mut response, mut admission, .. } = answer;
        let caller =
            caller.ok_or_else(|| Code::OutcomeUnknown.because("the process has switched protocols unasked"))?;
        // This only makes room. The turn that counts is taken by the tunnel's own task.
        let full = || Code::OutcomeUnknown.because(format!("this agent has {STREAMS_AT_ONCE} streams open"));
        self.streams.take().ok_or_else(full)?;
        let is_socket =
            response.headers().get(UPGRADE).is_some_and(|it| it.as_bytes().eq_ignore_ascii_case(b"websocket"));
        let format = if is_socket { Format::WebSocket } else { Format::Unframed };
        let (ends, ended) = ((caller, upgrade::on(&mut response)), self.end_of_stream(admission.as_mut()));
        let streams = self.streams.clone();
        Spawner.execute(async move { tunnel::run(ends, format, ended, streams.take()?).await.ok() });
        Ok(response.map(|_| Either::Right(Default::default())))
    }
}

impl Drop for UnderWay {
    fn drop(&mut self) {
        self.0.turn.wait_for_caller(Direction::FromCaller, self.0.requests.fetch_sub(1, Ordering::Relaxed) == 1);
    }
}

impl Body for Reply {
    type Data = Bytes;
    type Error = axum::BoxError;

    fn poll_frame(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<Option<Result<Frame<Bytes>, Self::Error>>> {
        Pin::new(&mut self.content).poll_frame(context)
    }

    fn is_end_stream(&self) -> bool {
        self.content.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.content.size_hint()
    }
}
