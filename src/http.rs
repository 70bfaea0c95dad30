//! What the operator's API and the agent's have in common: how they listen, and that every refusal is a problem document.

use std::{
    error::Error,
    io,
    net::{Ipv4Addr, Ipv6Addr, SocketAddr},
    time::Duration,
};

use axum::{
    body::{Bytes, HttpBody},
    extract::{FromRequest, FromRequestParts, Request, rejection},
    http::{
        HeaderValue, StatusCode, Version,
        header::{CONNECTION, CONTENT_TYPE},
    },
    middleware::Next,
    response::{IntoResponse, Response},
};
use futures::{Stream, StreamExt, stream};
use serde::de::DeserializeOwned;
use socket2::{Domain, Socket, Type};
use tokio::{io::AsyncRead, net::TcpListener, time::timeout};
use tokio_util::codec::{FramedRead, LengthDelimitedCodec};

use crate::protocol::{Code, Problem, limits::clip};

pub const PROBLEM_JSON: &str = "application/problem+json";

/// For the whole of a body, however it is dribbled.
const BODY_DEADLINE: Duration = Duration::from_secs(5);
pub const SMALL_BODY_BYTES: u64 = 64 * 1024;

/// A body within the route's limit on size, and within the deadline.
pub struct Body(pub Bytes);

/// A JSON body, whatever its `Content-Type` says.
pub struct Parsed<T>(pub T);

#[derive(FromRequestParts)]
#[from_request(via(axum::extract::Path), rejection(Problem))]
pub struct Path<T>(pub T);

#[derive(FromRequestParts)]
#[from_request(via(axum::extract::Query), rejection(Problem))]
pub struct Query<T>(pub T);

/// A layer that keeps HTTP/1.1 connections sound. One that is answered before its body has been read is closed
/// without a word, which fails the client's next request. So a small body is read first, and a refusal of any other
/// says that the connection ends.
pub async fn keep_connection(request: Request, next: Next) -> Response {
    let (version, size) = (request.version(), request.body().size_hint().upper());
    if version >= Version::HTTP_2 || size == Some(0) {
        return next.run(request).await;
    }
    let mut response = if size.is_some_and(|size| size <= SMALL_BODY_BYTES) {
        let (parts, body) = request.into_parts();
        match Body::from_request(Request::new(body), &()).await {
            Ok(Body(bytes)) => return next.run(Request::from_parts(parts, bytes.into())).await,
            Err(problem) => problem.into_response(),
        }
    } else {
        next.run(request).await
    };
    if !response.status().is_success() {
        response.headers_mut().insert(CONNECTION, HeaderValue::from_static("close"));
    }
    response
}

/// An HTTP client's error says what went wrong only at its innermost.
pub fn root_cause<'a>(error: &'a (dyn Error + 'static)) -> &'a dyn Error {
    anyhow::Chain::new(error).last().unwrap_or(error)
}

impl<S: Send + Sync> FromRequest<S> for Body {
    type Rejection = Problem;

    async fn from_request(request: Request, state: &S) -> Result<Self, Problem> {
        match timeout(BODY_DEADLINE, Bytes::from_request(request, state)).await {
            Ok(Ok(bytes)) => Ok(Self(bytes)),
            Ok(Err(error)) if error.status() == StatusCode::PAYLOAD_TOO_LARGE => {
                Err(Code::TooLarge.because("the body is over the limit for this route"))
            }
            Ok(Err(error)) => Err(Code::Malformed.because(error.body_text())),
            Err(_) => Err(Code::TooSlow.because(format!("the body must arrive within {BODY_DEADLINE:?}"))),
        }
    }
}

impl<S: Send + Sync, T: DeserializeOwned> FromRequest<S> for Parsed<T> {
    type Rejection = Problem;

    async fn from_request(request: Request, state: &S) -> Result<Self, Problem> {
        let Body(bytes) = Body::from_request(request, state).await?;
        parse(&bytes).map(Self)
    }
}

pub fn parse<T: DeserializeOwned>(body: &[u8]) -> Result<T, Problem> {
    axum::Json::from_bytes(body).map(|it| it.0).map_err(|error| Code::Malformed.because(clip(&error.body_text())))
}

impl From<rejection::PathRejection> for Problem {
    fn from(rejection: rejection::PathRejection) -> Self {
        Code::Malformed.because(clip(&rejection.body_text()))
    }
}

impl From<rejection::QueryRejection> for Problem {
    fn from(rejection: rejection::QueryRejection) -> Self {
        Code::Malformed.because(clip(&rejection.body_text()))
    }
}

impl IntoResponse for Problem {
    fn into_response(self) -> Response {
        let status = StatusCode::from_u16(self.status).unwrap_or(StatusCode::BAD_GATEWAY);
        (status, [(CONTENT_TYPE, PROBLEM_JSON)], axum::Json(self)).into_response()
    }
}

/// `[::]` takes both families, whatever the system's default, or IPv4 alone where the kernel has no IPv6.
pub fn listen(address: SocketAddr) -> io::Result<TcpListener> {
    let is_anywhere = address.ip() == Ipv6Addr::UNSPECIFIED;
    let socket = match Socket::new(Domain::for_address(address), Type::STREAM, None) {
        Err(_) if is_anywhere => return listen((Ipv4Addr::UNSPECIFIED, address.port()).into()),
        socket => socket?,
    };
    if is_anywhere {
        socket.set_only_v6(false)?;
    }
    socket.set_reuse_address(true)?;
    socket.set_nonblocking(true)?;
    socket.bind(&address.into())?;
    socket.listen(4_096)?;
    TcpListener::from_std(socket.into())
}

/// The frames that come in on an agent's stream. There are thousands of streams, so each keeps only a small buffer.
pub fn frames(reader: impl AsyncRead + Unpin, largest: usize) -> impl Stream<Item = io::Result<Bytes>> + Unpin {
    const USUAL: usize = 512;
    let codec = LengthDelimitedCodec::builder().max_frame_length(largest).new_codec();
    let mut frames = FramedRead::with_capacity(reader, codec, USUAL);
    stream::poll_fn(move |context| {
        frames.poll_next_unpin(context).map_ok(|frame| {
            if frame.len() > 8 * USUAL {
                *frames.read_buffer_mut() = frames.read_buffer()[..].into();
            }
            frame.freeze()
        })
    })
}
