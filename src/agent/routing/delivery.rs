//! Getting one request to one shard's process, at most once.
//!
//! A request is tried again only after `shard-unavailable`, which says that no process can have seen it. A body that
//! streams can be sent only once, so it is the peer that has it which waits, and passes it on.

use std::{
    net::{Ipv4Addr, SocketAddr},
    sync::Arc,
    time::{Duration, Instant},
};

use http_body_util::{BodyExt, Limited};
use hyper::{Response, body::Incoming, header::HeaderValue};
use tokio::time::{sleep, timeout};

use super::{
    Agent, BUFFER_BYTES, Router,
    message::{Hop, Message, PROBLEM, Target},
    pool::Connection,
    table::Shard,
};
use crate::{
    http::root_cause,
    protocol::{Assignment, Code, Duty, LocalAssignment, Mode, Problem, Revision, ShardId, ShardRef, Token},
};

/// Long enough for a failed worker's shards to start elsewhere, at the default heartbeat timeout.
const MOVE_WAIT: Duration = Duration::from_secs(15);
const RETRIES: (Duration, Duration) = (Duration::from_millis(5), Duration::from_millis(250));
/// For the beginning of an answer, once the request has been sent.
pub(super) const ANSWER_WAIT: Duration = Duration::from_secs(60);
/// What has no known length, and is still open after so long, is a stream. No move waits for one.
pub(super) const STREAM_AGE: Duration = Duration::from_secs(1);

pub(super) type Delivered = Result<Answer, Problem>;

/// An answer whose body is still to come.
pub(super) struct Answer {
    pub response: Response<Incoming>,
    pub connection: Connection,
    /// Present if it comes from a process of this agent's.
    pub admission: Option<Admission>,
}

/// A request that a shard has been given. The shard's revocation waits for it.
pub(super) struct Admission {
    agent: Arc<Agent>,
    shard: ShardId,
    token: Token,
    is_awaited: bool,
}

impl Router {
    /// A peer that has gone by the table `seen` is followed only with a later one, so that nothing goes in a circle.
    pub(super) async fn deliver(&self, target: &Target, message: &mut Message, seen: Option<Revision>) -> Delivered {
        let (mut place, mut since) = (None, None);
        loop {
            let tried = match self.resolve(target) {
                Ok((shard, _)) if self.table.borrow().is_stopped(shard.number) => {
                    return Err(
                        Code::ShardUnavailable.because(format!("shard {} is paused, or has ended", shard.label()))
                    );
                }
                Ok((shard, count)) => self.try_once(&shard, count, message, seen).await,
                Err(problem) => Err(problem),
            };
            let problem = match tried {
                Err(problem) if problem.is(Code::ShardUnavailable) && message.body.is_some() => problem,
                answer => return answer,
            };
            place = place.or_else(|| self.waiting.try_acquire().ok());
            let waited = since.get_or_insert_with(Instant::now).elapsed();
            if place.is_none() || waited >= MOVE_WAIT {
                return Err(problem);
            }
            // News of the holder, or else time for it to start.
            let _ = timeout((waited / 5).clamp(RETRIES.0, RETRIES.1), self.table.subscribe().changed()).await;
            // An upload may go on for long after its wait.
            place.take_if(|_| message.progress.is_open());
        }
    }

    pub(super) async fn deliver_for_peer(
        &self,
        (shard, hop, seen): (ShardRef, &HeaderValue, Option<Revision>),
        message: &mut Message,
    ) -> Delivered {
        // An address can pass to a pod of another cluster, and keys map anew under another count.
        if *hop != self.hop(key_count(&*self.assignment()?)) {
            return Err(Code::ShardUnavailable.because("the pod at the holder's address has other shards"));
        }
        let target = Target::Shard(shard);
        if seen.is_some() {
            return Box::pin(self.deliver(&target, message, seen)).await;
        }
        // The peer's table may know a name before ours does.
        let (shard, _) = self.resolve(&target).map_err(|problem| Code::ShardUnavailable.because(problem.detail))?;
        self.deliver_here(&shard, self.admit(&shard).ok_or_else(|| not_running(&shard))?, message).await
    }

    pub(super) fn assignment(&self) -> Result<Arc<Assignment>, Problem> {
        let assignment = self.agent.with(|session| session.lease.assignment().cloned());
        assignment
            .filter(|it| it.shard_count > 0 || it.sharding.is_some_and(|it| it.named))
            .ok_or_else(|| Code::ShardUnavailable.because("this agent knows of no shards"))
    }

    /// Also returns the [`key_count`] by which it went.
    fn resolve(&self, target: &Target) -> Result<(Shard, u32), Problem> {
        let assignment = self.assignment()?;
        let count = key_count(&assignment);
        let number = match target {
            _ if assignment.shard_count == 0 => return Err(Code::NotFound.because("shards.names is empty")),
            Target::Shard(shard) if count == 0 => return Ok((self.table.borrow().find(shard)?, count)),
            Target::Key(key) if count == 0 => {
                return Ok((self.table.borrow().find(&ShardRef::Name(key.into()))?, count));
            }
            Target::Shard(ShardRef::Name(_)) => return Err(Code::Malformed.because("a shard is a number from 0")),
            Target::Shard(ShardRef::Number(number)) if number.0 < count => *number,
            Target::Shard(shard) => {
                return Err(Code::NotFound.because(format!("there is no shard {shard} among {count}")));
            }
            Target::Key(key) => assignment.sharding.map(|it| it.key).unwrap_or_default().shard(key, count)?,
        };
        Ok((Shard { number, name: None }, count))
    }

    async fn try_once(&self, shard: &Shard, count: u32, message: &mut Message, seen: Option<Revision>) -> Delivered {
        if let Some(admitted) = self.admit(shard) {
            return self.deliver_here(shard, admitted, message).await;
        }
        let holder = self.table.borrow().holder(shard.number).filter(|(_, table)| Some(*table) > seen);
        let (address, table) = holder.ok_or_else(|| not_running(shard))?;
        let answer = self.exchange(address, shard, Some(Hop { meaning: self.hop(count), table }), message).await?;
        let Some(code) = answer.response.headers().get(PROBLEM).cloned() else { return Ok(answer) };
        let body =
            Box::pin(timeout(ANSWER_WAIT, Limited::new(answer.response.into_body(), BUFFER_BYTES).collect())).await;
        answer.connection.release();
        // The answer to a HEAD has no body.
        let problem = body.ok().and_then(|body| serde_json::from_slice(&body.ok()?.to_bytes()).ok());
        Err(problem.unwrap_or_else(|| match code.as_bytes() {
            b"shard-unavailable" => not_running(shard),
            _ => Code::OutcomeUnknown.because("the holder's agent could not deliver it"),
        }))
    }

    /// Absent unless the shard runs here. With it comes the port of its process.
    fn admit(&self, &Shard { number: shard, ref name }: &Shard) -> Option<(Admission, Option<u16>)> {
        let admit = |it: &mut super::Session| {
            it.lease.grant(Duty::Shard(shard)).filter(|grant| grant.name == *name)?;
            Some((it.lease.admit_request(Duty::Shard(shard), Instant::now())?, it.mode()))
        };
        let (token, mode) = self.agent.with(admit)?;
        let port = self.agent.ports.of(Some(shard).filter(|_| mode == Some(Mode::PerShard)));
        Some((Admission { agent: self.agent.clone(), shard, token, is_awaited: true }, port))
    }

    async fn deliver_here(
        &self,
        shard: &Shard,
        (mut admission, port): (Admission, Option<u16>),
        message: &mut Message,
    ) -> Delivered {
        let (is_grpc, upload) = (message.head.is_grpc, message.progress.clone());
        let port = port
            .ok_or_else(|| Code::ShardUnavailable.because(format!("shard {}'s process has no PORT", shard.label())))?;
        // A gRPC server need not answer before the caller's stream has ended.
        let moved = is_grpc.then(|| {
            Box::pin(async {
                upload.outlast(STREAM_AGE).await;
                admission.become_stream().await
            })
        });
        let mut answer = tokio::select! {
            biased;
            answer = self.exchange((Ipv4Addr::LOCALHOST, port).into(), shard, None, message) => answer?,
            Some(()) = futures::future::OptionFuture::from(moved) => {
                return Err(Code::OutcomeUnknown.because(format!("shard {} is moving", shard.label())));
            }
        };
        answer.response.headers_mut().remove(PROBLEM);
        Ok(Answer { admission: Some(admission), ..answer })
    }

    async fn exchange(&self, address: SocketAddr, shard: &Shard, hop: Option<Hop>, message: &mut Message) -> Delivered {
        let connected = self.pool.connect(address, message.head.protocol).await;
        let mut connection = connected.map_err(|error| no_answer(Code::ShardUnavailable, &error))?;
        let request = message.to(address, shard, hop)?;
        // gRPC has deadlines of its own.
        let overdue = async {
            sleep(ANSWER_WAIT).await;
            while message.head.is_grpc || !message.progress.is_stalled() {
                sleep(ANSWER_WAIT).await;
            }
        };
        let sent = tokio::select! {
            biased;
            sent = connection.send(request) => sent,
            () = overdue => return Err(Code::OutcomeUnknown.because(format!("no answer from the shard in {ANSWER_WAIT:?}"))),
        };
        sent.map(|response| Answer { response, connection, admission: None }).map_err(|mut error| {
            let Some(unsent) = error.take_message() else { return no_answer(Code::OutcomeUnknown, error.error()) };
            message.body.get_or_insert(unsent.into_body());
            no_answer(Code::ShardUnavailable, error.error())
        })
    }

    fn hop(&self, count: u32) -> HeaderValue {
        let mut last = self.last_hop.lock().expect("a panic ends the process");
        if last.0 != count || last.1.is_empty() {
            let text = format!("{} {count}", self.agent.client.cluster_path());
            *last = (count, text.try_into().expect("a URL's path is ASCII"));
        }
        last.1.clone()
    }
}

impl Admission {
    /// From now on no revocation waits for it. The future ends when the process is told to stop.
    pub fn become_stream(&mut self) -> impl Future<Output = ()> + use<> {
        self.finish();
        let (mut assignment, grant) = (self.agent.assignment.subscribe(), (Duty::Shard(self.shard), self.token));
        let is_held =
            move |it: &LocalAssignment| it.grants.iter().any(|it| (it.duty, it.token) == grant && !it.revoked);
        async move { drop(assignment.wait_for(|it| !it.as_ref().is_some_and(is_held)).await) }
    }

    fn finish(&mut self) {
        let finish = |session: &mut super::Session| session.lease.finish_request(Duty::Shard(self.shard), self.token);
        if std::mem::take(&mut self.is_awaited) && self.agent.with(finish) {
            self.agent.changed.notify_one();
        }
    }
}

impl Drop for Admission {
    fn drop(&mut self) {
        self.finish();
    }
}

/// Among how many shards keys are shared out. It is 0 where a key is a name, whose meaning no other name changes.
fn key_count(assignment: &Assignment) -> u32 {
    if assignment.sharding.is_some_and(|it| it.named) { 0 } else { assignment.shard_count }
}

fn not_running(shard: &Shard) -> Problem {
    Code::ShardUnavailable.because(format!("shard {} does not run now", shard.label()))
}

pub(super) fn no_answer(code: Code, error: &(dyn std::error::Error + 'static)) -> Problem {
    code.because(format!("no answer from the shard: {}", root_cause(error)))
}
