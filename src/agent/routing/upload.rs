//! A request's body. A small one is read whole, so that it can be offered to another agent. The others stream.

use std::{
    pin::Pin,
    sync::{
        Arc, Weak,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    task::{Context, Poll},
    time::Duration,
};

use http_body_util::BodyExt;
use hyper::body::{Body, Bytes, Frame, Incoming, SizeHint};
use tokio::time::{sleep, timeout};

use super::turns::{Direction, Turn};
use crate::protocol::{Code, Problem};

/// How much of a body is read, and for how long, in the hope that it ends.
pub(super) const READ_AHEAD: (usize, Duration) = (1 << 20, Duration::from_secs(5));

pub(super) struct Upload {
    read: Bytes,
    rest: Option<Box<Rest>>,
}

struct Rest {
    body: Incoming,
    /// It ends when the answer has become a stream, whose caller may be silent for as long as it likes.
    turn: Weak<Turn>,
    flags: Arc<Flags>,
}

#[derive(Default)]
struct Flags {
    has_ended: AtomicBool,
    waits_for_caller: AtomicBool,
    /// More has been asked for since the last look.
    has_moved: AtomicBool,
}

/// Tells whether an upload is still under way.
#[derive(Clone)]
pub(super) struct Progress(Option<Arc<Flags>>);

impl Upload {
    pub fn new(body: Incoming, turn: Weak<Turn>) -> Self {
        let rest = (!body.is_end_stream()).then(|| Rest { body, turn, flags: Arc::default() }.into());
        Self { read: Bytes::new(), rest }
    }

    pub async fn read_ahead(&mut self) -> Result<(), Problem> {
        let mut read = Vec::new();
        let reading = async {
            while self.rest.is_some() && read.len() <= READ_AHEAD.0 {
                let frame = self.frame().await.transpose()?;
                read.extend_from_slice(&frame.and_then(|it| it.into_data().ok()).unwrap_or_default());
            }
            Ok::<_, hyper::Error>(())
        };
        let result = timeout(READ_AHEAD.1, reading).await.unwrap_or(Ok(()));
        self.rest.iter().for_each(|it| it.wait_for_caller(false));
        self.read = read.into();
        result.map_err(|error| Code::Malformed.because(format!("reading the body: {error}")))
    }

    /// Another of the same, if it has been read whole.
    pub fn copy(&self) -> Option<Self> {
        self.rest.is_none().then(|| Self { read: self.read.clone(), rest: None })
    }

    pub fn progress(&self) -> Progress {
        Progress(self.rest.as_ref().map(|it| it.flags.clone()))
    }
}

impl Progress {
    pub fn is_open(&self) -> bool {
        self.0.as_ref().is_some_and(|it| !it.has_ended.load(Relaxed))
    }

    /// Returns if it is still under way after so long, and otherwise never.
    pub async fn outlast(&self, age: Duration) {
        sleep(age).await;
        if !self.is_open() {
            std::future::pending().await
        }
    }

    /// Whether the process has taken none of it since the last call, with no fault of the caller's.
    pub fn is_stalled(&self) -> bool {
        self.0.as_ref().is_none_or(|it| !it.has_moved.swap(false, Relaxed) && !it.waits_for_caller.load(Relaxed))
    }
}

impl Body for Upload {
    type Data = Bytes;
    type Error = hyper::Error;

    fn poll_frame(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<Option<hyper::Result<Frame<Bytes>>>> {
        if !self.read.is_empty() {
            return Poll::Ready(Some(Ok(Frame::data(std::mem::take(&mut self.read)))));
        }
        let Some(rest) = &mut self.rest else { return Poll::Ready(None) };
        let polled = Pin::new(&mut rest.body).poll_frame(context);
        rest.wait_for_caller(polled.is_pending());
        if matches!(polled, Poll::Ready(None)) || (polled.is_ready() && rest.body.is_end_stream()) {
            self.rest = None;
        }
        polled
    }

    fn is_end_stream(&self) -> bool {
        self.read.is_empty() && self.rest.is_none()
    }

    fn size_hint(&self) -> SizeHint {
        let rest = self.rest.as_ref().map_or(SizeHint::with_exact(0), |it| it.body.size_hint());
        SizeHint::with_exact(self.read.len() as u64) + rest
    }
}

impl Rest {
    fn wait_for_caller(&self, waits: bool) {
        self.flags.waits_for_caller.store(waits, Relaxed);
        self.flags.has_moved.store(true, Relaxed);
        self.turn.upgrade().iter().for_each(|turn| turn.wait_for_caller(Direction::FromCaller, waits));
    }
}

impl Drop for Rest {
    fn drop(&mut self) {
        self.flags.has_ended.store(true, Relaxed);
        self.wait_for_caller(false);
    }
}
