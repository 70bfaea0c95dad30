//! One connection to one replica, which carries all the calls to it.

use std::{
    collections::HashMap,
    error::Error,
    io,
    sync::{Arc, Mutex, MutexGuard},
    time::{Duration, Instant},
};

use futures::StreamExt;
use reqwest::{
    RequestBuilder, StatusCode, Upgraded,
    header::{CONNECTION, UPGRADE},
};
use serde::{Serialize, de::DeserializeOwned};
use serde_json::value::RawValue;
use tokio::{
    io::{AsyncWriteExt, split},
    sync::{mpsc, oneshot},
};
use tokio_util::task::AbortOnDropHandle;

use crate::{
    http::{frames, root_cause},
    protocol::{CallFrame, Code, PING_FRAME, Problem, ReplyFrame, STREAM_PROTOCOL, frame},
};

/// Several times the routing table of the largest cluster.
const FRAME_BYTES: usize = 32 << 20;
/// Well within the silence after which the operator closes a stream.
const PING_AFTER: Duration = Duration::from_secs(30);

type Outcome = Result<ReplyFrame<Box<RawValue>>, Problem>;

/// The connection closes when this is dropped.
pub(super) struct Stream {
    calls: Arc<Mutex<Calls>>,
    outbox: mpsc::UnboundedSender<Vec<u8>>,
    opened: Instant,
    _task: AbortOnDropHandle<()>,
}

struct Calls {
    last_id: u64,
    waiting: HashMap<u64, oneshot::Sender<Outcome>>,
    /// The last that the operator was sent.
    token: String,
    sent: Instant,
    /// When the first call left that nothing has come back since.
    silent_since: Option<Instant>,
    /// The operator has replied at least once.
    has_replied: bool,
    /// Why no call can be made any more.
    ended: Option<Problem>,
}

impl Stream {
    /// Calls can be made at once, and wait for the connection.
    pub fn open(request: RequestBuilder, token: String) -> Self {
        let request = request.bearer_auth(&token).header(CONNECTION, "upgrade").header(UPGRADE, STREAM_PROTOCOL);
        let (waiting, sent) = (HashMap::new(), Instant::now());
        let calls = Arc::new(Mutex::new(Calls {
            last_id: 0,
            waiting,
            token,
            sent,
            silent_since: None,
            has_replied: false,
            ended: None,
        }));
        let ((outbox, outgoing), shared) = (mpsc::unbounded_channel(), calls.clone());
        let task = tokio::spawn(async move {
            let cause = match Box::pin(connect(request)).await {
                Ok(connection) => unreachable(&carry(connection, outgoing, &shared).await),
                Err(problem) => problem,
            };
            let mut calls = lock(&shared);
            calls.waiting.drain().for_each(|(_, caller)| _ = caller.send(Err(cause.clone())));
            calls.ended = Some(cause);
        });
        Self { calls, outbox, opened: sent, _task: AbortOnDropHandle::new(task) }
    }

    pub async fn call<T: DeserializeOwned>(
        &self,
        (method, path): (&str, &str),
        token: String,
        body: &impl Serialize,
    ) -> Result<T, Problem> {
        let (caller, reply) = oneshot::channel();
        {
            let calls = &mut *lock(&self.calls);
            calls.ended.clone().map_or(Ok(()), Err)?;
            (calls.last_id, calls.sent) = (calls.last_id + 1, Instant::now());
            calls.silent_since.get_or_insert(calls.sent);
            calls.waiting.insert(calls.last_id, caller);
            let is_new = std::mem::replace(&mut calls.token, token) != calls.token;
            let token = is_new.then(|| calls.token.as_str().into());
            let call = CallFrame { id: calls.last_id, method: method.into(), path: path.into(), token, body };
            // If the connection has just ended, the reply says why.
            let _ = self.outbox.send(frame(&call));
        }
        let ReplyFrame { status, body, .. } = reply.await.map_err(|error| unreachable(&error))??;
        let parsed = match status {
            200..300 => serde_json::from_str(body.get()).map(Ok),
            _ => serde_json::from_str(body.get()).map(Err),
        };
        parsed.map_err(|error| unreachable(&error))?
    }

    /// Ends the silence if the operator is there, however long its replies take.
    pub fn ping(&self) {
        let _ = self.outbox.send(PING_FRAME.into());
    }

    /// Keeps it from being closed as unused.
    pub fn keep_open(&self) {
        let mut calls = lock(&self.calls);
        if calls.sent.elapsed() > PING_AFTER {
            calls.sent = Instant::now();
            self.ping();
        }
    }

    pub fn is_connected(&self) -> bool {
        let calls = lock(&self.calls);
        calls.has_replied && calls.ended.is_none()
    }

    pub fn age(&self) -> Duration {
        self.opened.elapsed()
    }

    pub fn has_ended(&self) -> bool {
        lock(&self.calls).ended.is_some()
    }

    /// For how long nothing has been sent.
    pub fn idleness(&self) -> Duration {
        lock(&self.calls).sent.elapsed()
    }

    /// For how long calls have waited with nothing coming back.
    pub fn silence(&self) -> Duration {
        lock(&self.calls).silent_since.map(|since| since.elapsed()).unwrap_or_default()
    }
}

async fn connect(request: RequestBuilder) -> Result<Upgraded, Problem> {
    let response = request.send().await.map_err(|error| unreachable(&error))?;
    match response.status() {
        StatusCode::SWITCHING_PROTOCOLS => response.upgrade().await.map_err(|error| unreachable(&error)),
        // In an upgrade, another replica has them.
        StatusCode::NOT_FOUND => {
            Err(Code::Unavailable.because("the operator is older than the agent, and has no streams"))
        }
        _ => Err(response.json().await.unwrap_or_else(|error| unreachable(&error))),
    }
}

/// Returns why the connection has ended. It reads while it writes, as the operator may be waiting to write too.
async fn carry(
    connection: Upgraded,
    mut outgoing: mpsc::UnboundedReceiver<Vec<u8>>,
    calls: &Mutex<Calls>,
) -> io::Error {
    let (reader, mut writer) = split(connection);
    // The handshake is a sign of life too.
    lock(calls).silent_since = None;
    let write = async {
        while let Some(frame) = outgoing.recv().await {
            writer.write_all(&frame).await.and(writer.flush().await)?;
        }
        Ok(())
    };
    let read = async {
        let mut frames = frames(reader, FRAME_BYTES);
        while let Some(bytes) = frames.next().await {
            let (bytes, mut calls) = (bytes?, lock(calls));
            calls.silent_since = None;
            if !bytes.is_empty() {
                let reply = serde_json::from_slice::<ReplyFrame<_>>(&bytes)?;
                calls.has_replied = true;
                // The caller may have given up.
                let _ = calls.waiting.remove(&reply.id).map(|caller| caller.send(Ok(reply)));
            }
        }
        Ok(())
    };
    let ended = tokio::select! {
        ended = write => ended,
        ended = read => ended,
    };
    ended.err().unwrap_or_else(|| io::Error::other("it has closed the connection"))
}

fn lock(calls: &Mutex<Calls>) -> MutexGuard<'_, Calls> {
    calls.lock().expect("a panic ends the process")
}

pub(super) fn unreachable(error: &(dyn Error + 'static)) -> Problem {
    Code::Unavailable.because(format!("no answer from the operator: {}", root_cause(error)))
}
