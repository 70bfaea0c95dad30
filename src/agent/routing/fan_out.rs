//! Asking every shard. Here alone bodies are held whole.

use std::{collections::BTreeMap, sync::Arc};

use axum::{
    body::Bytes,
    http::header::{ACCEPT_ENCODING, CONTENT_TYPE},
    response::{IntoResponse, Response},
};
use base64::prelude::{BASE64_STANDARD, Engine as _};
use futures::{StreamExt, stream};
use http_body_util::BodyExt;
use hyper::body::Body;
use serde_json::{Value, json};
use tokio::{
    sync::{OwnedSemaphorePermit, Semaphore},
    time::timeout,
};

use super::{
    Router,
    delivery::{ANSWER_WAIT, Answer, no_answer},
    message::{Message, Target},
    table::Shard,
    upload::{READ_AHEAD, Upload},
};
use crate::protocol::{Code, Problem, ShardId, ShardName};

const SHARDS: usize = 1_024;
const AT_ONCE: usize = 32;
/// For the bodies of all shards together.
const ANSWER_BYTES: usize = 8 << 20;
/// For all answers that their callers have yet to read. The agent shares its memory limit with the application.
const BUFFERED_BYTES: usize = 256 << 20;

pub(super) struct Memory(Arc<Semaphore>);

/// A body, and its share of the memory.
#[derive(Default)]
struct Buffer(Vec<u8>, Vec<OwnedSemaphorePermit>);

impl Router {
    pub(super) async fn fan_out(&self, Message { head, body, .. }: &mut Message) -> Result<Response, Problem> {
        let shards = self.open_shards()?;
        let count = shards.len();
        if count > SHARDS {
            return Err(Code::TooLarge.because(format!("/all reaches {SHARDS} shards at most, and there are {count}")));
        }
        let (limit, time) = READ_AHEAD;
        let body = || match body.as_ref() {
            Some(it) if it.size_hint().lower() > limit as u64 => {
                Err(Code::TooLarge.because(format!("a body for /all has {limit} bytes at most")))
            }
            it => it
                .and_then(Upload::copy)
                .ok_or_else(|| Code::TooSlow.because(format!("a body for /all must arrive within {time:?}"))),
        };
        body()?;
        // The caller gets the bodies without their headers, so it could not tell how they are encoded.
        head.headers.remove(ACCEPT_ENCODING);
        let (head, body) = (&*head, &body);
        let ask = |shard| async move {
            let answer = self.deliver(&Target::Shard(shard), &mut Message::new(head.clone(), body()?), None).await?;
            let late = |_| Code::OutcomeUnknown.because(format!("the answer did not end in {ANSWER_WAIT:?}"));
            timeout(ANSWER_WAIT, self.memory.read(answer, ANSWER_BYTES / count)).await.map_err(late)?
        };
        let ask = &ask;
        let asking =
            stream::iter(shards).map(|it: Shard| async move { ((it.number, it.name.clone()), ask(it.label()).await) });
        let answers: BTreeMap<_, _> = asking.buffer_unordered(AT_ONCE).collect().await;
        let text = json!({"results": Vec::from_iter(answers.into_iter().map(describe))}).to_string();
        let share = self.memory.reserve(text.len())?;
        Ok(([(CONTENT_TYPE, "application/json")], Bytes::from_owner(Buffer(text.into(), vec![share]))).into_response())
    }

    /// Those that are neither paused nor ended.
    fn open_shards(&self) -> Result<Vec<Shard>, Problem> {
        let (assignment, table) = (self.assignment()?, self.table.borrow());
        let named = assignment.sharding.is_some_and(|it| it.named);
        if named && assignment.shard_count > 0 {
            table.check_loaded()?;
        }
        let open = (0..assignment.shard_count).map(ShardId).filter(|it| !table.is_stopped(*it));
        Ok(open.map(|it| table.describe(it)).filter(|it| it.name.is_some() == named).collect())
    }
}

impl Memory {
    pub fn new() -> Self {
        Self(Arc::new(Semaphore::new(BUFFERED_BYTES)))
    }

    fn reserve(&self, bytes: usize) -> Result<OwnedSemaphorePermit, Problem> {
        let full = |_| Code::OutcomeUnknown.because("this agent holds too many unread answers");
        self.0.clone().try_acquire_many_owned(bytes as u32).map_err(full)
    }

    async fn read(&self, mut answer: Answer, limit: usize) -> Result<(u16, Buffer), Problem> {
        let mut buffer = Buffer::default();
        while let Some(frame) = answer.response.frame().await {
            let Ok(data) = frame.map_err(|error| no_answer(Code::OutcomeUnknown, &error))?.into_data() else {
                continue;
            };
            if buffer.0.len() + data.len() > limit {
                return Err(Code::OutcomeUnknown.because(format!("the answer is over the limit of {limit} bytes")));
            }
            buffer.1.push(self.reserve(data.len())?);
            buffer.0.extend_from_slice(&data);
        }
        answer.connection.release();
        Ok((answer.response.status().as_u16(), buffer))
    }
}

impl AsRef<[u8]> for Buffer {
    fn as_ref(&self) -> &[u8] {
        &self.0
    }
}

type Asked = (ShardId, Option<ShardName>);

fn describe(((shard, name), answer): (Asked, Result<(u16, Buffer), Problem>)) -> Value {
    let mut result = match answer {
        Err(error) => json!({"shard": shard, "error": error}),
        Ok((status, Buffer(body, _))) => match str::from_utf8(&body) {
            Ok(text) => json!({"shard": shard, "status": status, "body": text}),
            Err(_) => json!({"shard": shard, "status": status, "bodyBase64": BASE64_STANDARD.encode(&body)}),
        },
    };
    name.into_iter().for_each(|name| result["name"] = json!(name));
    result
}
