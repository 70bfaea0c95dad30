//! An answer's body on its way to the caller. A stream is ended here, in the way that makes its client come back.

use std::{
    pin::Pin,
    sync::Arc,
    task::{Context, Poll, ready},
};

use futures::{FutureExt, future::BoxFuture};
use hyper::{
    HeaderMap, Response,
    body::{Body, Bytes, Frame, Incoming, SizeHint},
    header::{HeaderName, HeaderValue},
};
use tokio::time::{Sleep, sleep};

use super::{
    Router,
    delivery::{Admission, Answer, STREAM_AGE},
    framing::{Format, Framing},
    message::{drop_hop_by_hop, is_of_type},
    pool::Connection,
    turns::{Direction, Turn},
};

type Polled = Poll<Option<Result<Frame<Bytes>, axum::BoxError>>>;

pub(super) struct Download {
    body: Incoming,
    /// Absent once the body has ended, or has been ended.
    connection: Option<Connection>,
    admission: Option<Admission>,
    turn: Arc<Turn>,
    /// Present for a body of no known length.
    stream: Option<Box<Stream>>,
}

struct Stream {
    kind: Kind,
    framing: Framing,
    stage: Stage,
    router: Arc<Router>,
}

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Events,
    Grpc,
    Other,
}

enum Stage {
    /// It may yet turn out to be an ordinary answer.
    Young(Pin<Box<Sleep>>),
    /// Until its shard moves, or this agent shuts down.
    Open(BoxFuture<'static, ()>),
    Ending,
}

impl Download {
    pub fn of(
        Answer { response, connection, admission }: Answer,
        turn: Arc<Turn>,
        router: &Arc<Router>,
    ) -> Response<Self> {
        let (mut parts, body) = response.into_parts();
        let stream = (body.size_hint().exact().is_none() && !body.is_end_stream()).then(|| {
            let (kind, format, age) = match &parts.headers {
                it if is_of_type(it, "text/event-stream") => (Kind::Events, Format::Unframed, Default::default()),
                it if is_of_type(it, "application/grpc") => (Kind::Grpc, Format::Grpc, STREAM_AGE),
                _ => (Kind::Other, Format::Unframed, STREAM_AGE),
            };
            let stage = Stage::Young(Box::pin(sleep(age)));
            Stream { kind, framing: Framing::new(format), stage, router: router.clone() }.into()
        });
        drop_hop_by_hop(&mut parts.headers);
        parts.version = Default::default();
        Response::from_parts(parts, Self { body, connection: Some(connection), admission, turn, stream })
    }

    fn poll_next(&mut self, context: &mut Context) -> Polled {
        if self.connection.is_none() {
            return Poll::Ready(None);
        }
        let Some(stream) = &mut self.stream else {
            return Pin::new(&mut self.body).poll_frame(context).map_err(Into::into);
        };
        let is_ending = stream.is_ending(&mut self.admission, &mut self.turn, context);
        let frame = match is_ending && stream.framing.is_between_messages() {
            true => Some(Err("the shard is moving, or its router is shutting down".into())),
            false => ready!(Pin::new(&mut self.body).poll_frame(context)).map(|it| it.map_err(Into::into)),
        };
        Poll::Ready(match frame {
            Some(Ok(frame)) => Some(Ok(frame.map_data(|it| it.slice(..stream.framing.follow(&it, is_ending))))),
            None => {
                self.connection.take().into_iter().for_each(Connection::release);
                None
            }
            Some(Err(error)) => {
                self.connection = None;
                match stream.kind {
                    Kind::Events => None,
                    Kind::Grpc if stream.framing.is_between_messages() => Some(Ok(Frame::trailers(unavailable()))),
                    // A clean end would pass for the whole answer.
                    Kind::Grpc | Kind::Other => Some(Err(error)),
                }
            }
        })
    }
}

impl Stream {
    fn is_ending(&mut self, admission: &mut Option<Admission>, turn: &mut Arc<Turn>, context: &mut Context) -> bool {
        if let Stage::Young(age) = &mut self.stage
            && age.poll_unpin(context).is_ready()
        {
            // If streams have no room, it goes on counting as a request.
            self.router.streams.take().into_iter().for_each(|it| *turn = it.into());
            self.stage = Stage::Open(self.router.end_of_stream(admission.as_mut()));
        }
        if let Stage::Open(ended) = &mut self.stage
            && ended.poll_unpin(context).is_ready()
        {
            self.stage = Stage::Ending;
        }
        matches!(self.stage, Stage::Ending)
    }
}

impl Body for Download {
    type Data = Bytes;
    type Error = axum::BoxError;

    fn poll_frame(mut self: Pin<&mut Self>, context: &mut Context) -> Polled {
        self.turn.wait_for_caller(Direction::ToCaller, false);
        let polled = self.poll_next(context);
        // The next poll comes when the caller has room for more.
        self.turn.wait_for_caller(Direction::ToCaller, polled.is_ready());
        polled
    }

    fn is_end_stream(&self) -> bool {
        self.connection.is_none() || self.body.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.body.size_hint()
    }
}

impl Drop for Download {
    fn drop(&mut self) {
        self.connection.take().filter(|_| self.body.is_end_stream()).into_iter().for_each(Connection::release);
    }
}

fn unavailable() -> HeaderMap {
    let trailers = [("grpc-status", "14"), ("grpc-message", "the shard has stopped here: call again")];
    trailers.into_iter().map(|(name, value)| (HeaderName::from_static(name), HeaderValue::from_static(value))).collect()
}
