//! Calls that wait: a heartbeat for news, and a change for its write.

use std::{
    collections::VecDeque,
    time::{Duration, Instant},
};

use indexmap::IndexMap;

use super::{Host, Live, not_open};
use crate::{
    engine::{Announcement, Engine, MemberId, Poll},
    protocol::{Answer, Code, Heartbeat, PodUid, Problem, Revision},
};

/// How long a caller waits for its change to be stored before it is told to try again.
const STORE_PATIENCE: Duration = Duration::from_secs(5);

pub(super) struct Waiters<W> {
    /// A member has one waiting at most.
    heartbeats: IndexMap<MemberId, W, foldhash::fast::RandomState>,
    changes: VecDeque<(Pending, W)>,
}

/// A heartbeat, to be [answered](Host::answer) when its waiter is dropped, or at `until`.
#[derive(Clone, Copy)]
pub struct Held {
    pub until: Instant,
    generation: u64,
    poll: Poll,
    /// The engine counts the lease from when it saw the heartbeat, and the worker from before it waited for a leader.
    waited: Duration,
}

/// A change, to be [confirmed](Host::confirm) likewise.
#[derive(Clone, Copy)]
pub struct Pending {
    pub until: Instant,
    generation: u64,
    revision: Revision,
}

impl<W> Waiters<W> {
    pub fn new() -> Self {
        Self { heartbeats: IndexMap::default(), changes: VecDeque::new() }
    }

    pub fn wake(&mut self, announcement: &Announcement) {
        announcement.woken.iter().for_each(|member| drop(self.heartbeats.swap_remove(member)));
        self.changes.retain(|(pending, _)| pending.revision > announcement.revision);
    }
}

impl<W> Host<W> {
    /// `arrived` is when this replica received it, which may be before it came to lead.
    pub fn heartbeat(
        &mut self,
        pod: &PodUid,
        heartbeat: Heartbeat,
        arrived: Instant,
        waiter: W,
        now: Instant,
    ) -> Result<Held, Problem> {
        if !self.is_taken_over() && !self.storing.is_closed() {
            let lease_extension = self.extensions.give(&heartbeat, arrived, (&self.term, self.authority), now);
            self.follow_leader(self.authority, self.leaders_workers);
            return Err(Problem { lease_extension, ..not_open() });
        }
        let Live { engine, waiters, .. } = self.live.as_mut().ok_or_else(not_open)?;
        let waited = if heartbeat.patient { now - arrived } else { Duration::ZERO };
        let poll = engine.handle_heartbeat(pod, heartbeat, now)?;
        waiters.heartbeats.insert(poll.member, waiter);
        Ok(Held { until: poll.until, generation: self.generation, poll, waited })
    }

    pub fn answer(&mut self, held: Held, now: Instant) -> Result<Answer, Problem> {
        let mut answer = self.engine_of(held.generation)?.answer(held.poll, now)?;
        answer.lease_milliseconds += held.waited.as_millis() as u64;
        Ok(answer)
    }

    /// Says that the caller went away before its heartbeat was answered.
    pub fn disconnect(&mut self, held: Held, now: Instant) {
        self.engine_of(held.generation).into_iter().for_each(|engine| engine.handle_disconnect(held.poll, now));
    }

    /// Makes a change. Its result may be told only once it is confirmed.
    pub fn change<T>(
        &mut self,
        change: impl FnOnce(&mut Engine, Instant) -> Result<(T, Revision), Problem>,
        waiter: W,
        now: Instant,
    ) -> Result<(T, Pending), Problem> {
        let (value, revision) = change(self.engine_of(self.generation)?, now)?;
        let pending = Pending { until: now + STORE_PATIENCE, generation: self.generation, revision };
        if let (Err(_), Some(Live { waiters, .. })) = (self.confirm(pending), &mut self.live) {
            while waiters.changes.pop_front_if(|(pending, _)| pending.until < now).is_some() {}
            waiters.changes.push_back((pending, waiter));
        }
        Ok((value, pending))
    }

    pub fn confirm(&mut self, pending: Pending) -> Result<(), Problem> {
        match self.engine_of(pending.generation).and_then(|engine| engine.status()) {
            Ok(status) if status.record().revision() >= pending.revision => Ok(()),
            _ => Err(Code::Unavailable.because("the change is not known to be stored")),
        }
    }

    fn engine_of(&mut self, generation: u64) -> Result<&mut Engine, Problem> {
        self.live.as_mut().filter(|_| generation == self.generation).map(|live| &mut live.engine).ok_or_else(not_open)
    }
}
