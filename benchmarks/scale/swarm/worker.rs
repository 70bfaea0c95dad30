//! The agent's loop, which also notes what it sees.

use std::{
    sync::{Arc, Mutex},
    time::{Duration, Instant},
};

use anyhow::Result;
use elastic_cluster::{
    agent::{Call, Client, Reply, Session, Supervision},
    protocol::{Capability, Register, WorkerState},
    resource::NOTICE_SECONDS,
};
use futures::{StreamExt, future::OptionFuture, stream::FuturesUnordered};
use jiff::Timestamp;
use tokio::{
    sync::Notify,
    time::{sleep, sleep_until},
};
use uuid::Uuid;

use crate::{
    tally::{Standing, Tally, lock},
    work::Work,
};

pub struct Worker {
    pod: String,
    tally: Arc<Mutex<Tally>>,
    standing: Standing,
    leaving: bool,
    lapsed: bool,
}

impl Worker {
    pub fn new(pod: String, tally: Arc<Mutex<Tally>>) -> Self {
        Self { pod, tally, standing: Standing::default(), leaving: false, lapsed: false }
    }

    /// Returns the agent's exit code.
    pub async fn run(mut self, client: Client, after: Duration, notice: Arc<Notify>) -> Result<i32> {
        sleep(after).await;
        let run_id = Uuid::new_v4().simple().to_string()[..16].into();
        let started_at = Timestamp::from_second(Timestamp::now().as_second()).ok();
        let capabilities = [Capability::SelfRenewal].into();
        let mut session =
            Session::new(Register { run_id, started_at, capabilities, ..Register::default() }, Instant::now());
        session.notice_seconds = NOTICE_SECONDS as u16;
        let (mut supervision, mut work) = (Supervision::new(false), Work::default());
        let (client, mut calls) = (&client, FuturesUnordered::new());
        loop {
            let now = Instant::now();
            self.watch_lease(&session, now);
            work.follow(&mut supervision, &mut session, now)?;
            self.note_standing(&session, work.processes(), now);
            let call = session.poll_call(work.processes() > 0, now);
            if let Some(code) = session.exit_code() {
                return Ok(code);
            }
            calls.extend(call.map(async |call| (client.call(&call).await, call)));
            let deadline = session.deadline(now);
            tokio::select! {
                Some((reply, call)) = calls.next() => self.handle_reply(&mut session, &call, reply, Instant::now()),
                () = notice.notified() => {
                    self.leaving = true;
                    session.give_notice(Instant::now());
                }
                Some(()) = OptionFuture::from(deadline.map(|at| sleep_until(at.into()))) => {}
            }
        }
    }

    fn handle_reply(&mut self, session: &mut Session, call: &Call, reply: Reply, now: Instant) {
        if !session.awaits(call) {
            return;
        }
        // The lease is at its shortest just before it is renewed.
        self.watch_lease(session, now);
        let figures = &mut lock(&self.tally).figures;
        match &reply {
            Ok(Some(answer)) => {
                // An answer with news comes before the poll's end, and there is no telling when it was due.
                figures.count_heartbeat((now - call.attempt.sent).checked_sub(answer.poll()));
            }
            Ok(None) => {}
            Err(problem) if problem.lease_extension.is_some() => figures.extensions += 1,
            Err(problem) => *figures.failed_calls.entry(problem.code.clone()).or_default() += 1,
        }
        session.handle_reply(call, reply, now);
        figures.dismissals += u64::from(session.is_dismissed() && !self.leaving);
    }

    /// A lease counts as lost from when the agent would tell its processes to stop.
    fn watch_lease(&mut self, session: &Session, now: Instant) {
        let closed = session.is_departing() || session.is_dismissed();
        let Some(end) = session.lease.ends().filter(|_| !closed) else { return };
        let lapsed = session.lease.stop_all_by(now).is_some();
        let figures = &mut lock(&self.tally).figures;
        figures.leases_lost += u64::from(lapsed && !self.lapsed);
        figures.note_lease_left(end.saturating_duration_since(now));
        self.lapsed = lapsed;
    }

    fn note_standing(&mut self, session: &Session, shards: usize, now: Instant) {
        let Some(assignment) = session.lease.assignment() else { return };
        let active = assignment.state == WorkerState::Active;
        let standing = Standing { epoch: assignment.epoch, active, shards };
        if std::mem::replace(&mut self.standing, standing) != standing {
            lock(&self.tally).note(&self.pod, standing, now);
        }
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        lock(&self.tally).forget(&self.pod);
    }
}
