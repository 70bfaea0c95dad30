//! Opening the ledger and writing it: what to do next, how often to try, and how fast to write.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use super::{Host, Live, Waiters};
use crate::{
    back_off::back_off,
    engine::{Announcement, DecodeError, Engine, Loaded, Predecessor, Record},
    resource::Obstacle,
};

/// etcd keeps every version for minutes, and refuses all writes to anyone once it is full. So beyond a burst, a cluster
/// stores no more than this, and its changes gather for longer.
const BYTES_PER_SECOND: f64 = 1_048_576.0;
/// What even the smallest write counts for.
const LEAST_BYTES: usize = 10 * 1024;
/// Each worker that a write has news for sends a heartbeat at once. Epochs come no faster than those can be answered.
const PER_WOKEN: Duration = Duration::from_millis(1);
const BURST: Duration = Duration::from_secs(8);
const RETRY: Duration = Duration::from_millis(250);
/// How many attempts in a row fail before status says so.
const QUIET_ATTEMPTS: u32 = 3;

pub enum Step {
    /// Read the ledger, after making an empty one if there is none, and call [`Host::handle_opened`].
    Open,
    /// Replace what was last read or written, and nothing else, and call [`Host::handle_written`].
    Write(Arc<Record>),
    /// Poll again then, or when the host [is due](Host::is_due).
    Wait(Option<Instant>),
}

#[derive(Debug, thiserror::Error)]
pub enum OpenError {
    #[error(transparent)]
    Unreadable(#[from] DecodeError),
    /// With the namespace of that operator's Lease.
    #[error("another operator has the ledger")]
    OtherOperator(String),
    #[error("{0:#}")]
    Unavailable(#[from] anyhow::Error),
}

#[derive(Debug, thiserror::Error)]
pub enum WriteError {
    #[error("someone else has written or deleted the ledger")]
    Superseded,
    /// The write may or may not have landed, and may yet. It is made again, and must succeed if it had landed.
    #[error("{0:#}")]
    Unknown(#[from] anyhow::Error),
}

pub(super) struct Storing {
    state: State,
    /// The write that has not been confirmed, and when it was first sent.
    write: Option<(Arc<Record>, Instant)>,
    /// The last write that was confirmed, from which a deleted ledger is made again.
    stored: Option<Arc<Record>>,
    failures: u32,
    obstacle: Option<Obstacle>,
    /// When the writes so far would have been through, at the steady pace.
    paid_until: Instant,
}

#[derive(Clone, Copy, PartialEq)]
enum State {
    ReadyAt(Instant),
    Calling,
    Closed,
}

impl Storing {
    pub fn new(now: Instant) -> Self {
        Self { state: State::ReadyAt(now), write: None, stored: None, failures: 0, obstacle: None, paid_until: now }
    }

    pub fn obstacle(&self) -> Option<&Obstacle> {
        self.obstacle.as_ref()
    }

    pub fn is_closed(&self) -> bool {
        self.state == State::Closed
    }

    pub fn close(&mut self) {
        (self.state, self.write) = (State::Closed, None);
    }

    fn resume_at(&mut self, time: Instant) {
        if self.state != State::Closed {
            self.state = State::ReadyAt(time);
        }
    }

    fn obstruct(&mut self, obstacle: Obstacle, now: Instant) {
        (self.failures, self.obstacle) = (self.failures + 1, Some(obstacle));
        self.resume_at(now + back_off(self.failures.min(4)));
    }

    fn retry(&mut self, error: &anyhow::Error, now: Instant) {
        self.failures += 1;
        if self.failures >= QUIET_ATTEMPTS {
            self.obstacle = Some(Obstacle::Store(format!("{error:#}")));
        }
        self.resume_at(now + RETRY * self.failures.min(4));
    }
}

impl<W> Host<W> {
    pub fn obstacle(&self) -> Option<&Obstacle> {
        self.storing.obstacle()
    }

    /// Whether the ledger is open with no write outstanding, so that any change to it is someone else's.
    pub fn is_settled(&self) -> bool {
        self.live.is_some() && self.storing.write.is_none()
    }

    /// Makes a pass if one is due, and says what to do. There is one call to the store at a time.
    pub fn poll(&mut self, now: Instant) -> Step {
        let due = self.is_due(now);
        let step = match (self.storing.state, &self.storing.write, &mut self.live) {
            (State::Calling | State::Closed, ..) => return Step::Wait(None),
            (State::ReadyAt(time), ..) if now < time => return Step::Wait(Some(time)),
            (_, _, None) if !self.authority.may_change(now) => return Step::Wait(Some(now + RETRY)),
            (_, _, None) if self.panics.pause(now).is_some() => return Step::Wait(self.panics.pause(now)),
            (_, _, None) => Step::Open,
            (_, Some((record, _)), _) => Step::Write(record.clone()),
            (_, None, Some(Live { engine, next_pass, .. })) => {
                if due {
                    *next_pass = engine.advance(now);
                }
                let Some(record) = due.then(|| engine.begin_write(now)).flatten() else {
                    return Step::Wait(*next_pass);
                };
                self.storing.write = Some((record.clone(), now));
                Step::Write(record)
            }
        };
        self.storing.state = State::Calling;
        step
    }

    pub fn handle_opened(&mut self, result: Result<Loaded, OpenError>, now: Instant) {
        let storing = &mut self.storing;
        storing.resume_at(now);
        match result {
            _ if storing.state == State::Closed => {}
            Ok(mut loaded) => {
                loaded.predecessors.extend(storing.stored.clone().map(Predecessor::remembered));
                let settings = self.observation.settings.clone();
                let mut engine =
                    Engine::open(loaded, settings, self.term.clone(), self.authority, self.leases_end, now);
                engine.follow_leader(self.authority, self.leaders_workers);
                engine.observe(&self.observation, now);
                self.live = Some(Live { engine, waiters: Waiters::new(), next_pass: None });
                storing.failures = 0;
            }
            Err(OpenError::Unreadable(error)) => {
                // Whoever deletes this one means to start afresh.
                storing.stored = None;
                storing.obstruct(error.into(), now);
            }
            Err(OpenError::OtherOperator(namespace)) => storing.obstruct(Obstacle::OtherOperator(namespace), now),
            Err(OpenError::Unavailable(error)) => storing.retry(&error, now),
        }
    }

    /// Takes in how many bytes were stored. Returns what may be announced, and how long the write took.
    pub fn handle_written(
        &mut self,
        result: Result<usize, WriteError>,
        now: Instant,
    ) -> Option<(Announcement, Duration)> {
        self.storing.resume_at(now);
        let bytes = result
            .map_err(|error| match error {
                WriteError::Superseded => self.handle_superseded(now),
                WriteError::Unknown(error) => self.storing.retry(&error, now),
            })
            .ok()?;
        let (storing, live) = (&mut self.storing, self.live.as_mut()?);
        let (record, sent) = storing.write.take()?;
        storing.stored = Some(record);
        let mut announcement = live.engine.finish_write(now);
        announcement.events.extend(self.panics.take_event());
        live.waiters.wake(&announcement);
        let cost = Duration::from_secs_f64(bytes.max(LEAST_BYTES) as f64 / BYTES_PER_SECOND);
        storing.paid_until = storing.paid_until.max(sent) + cost.max(PER_WOKEN * announcement.woken.len() as u32);
        storing.resume_at(now + (storing.paid_until - now).saturating_sub(BURST));
        (storing.failures, storing.obstacle) = (0, None);
        Some((announcement, now - sent))
    }

    /// Says that someone else has changed or deleted the ledger. No call to the store may be under way.
    pub fn handle_superseded(&mut self, now: Instant) {
        self.retire_engine();
        (self.storing.write, self.storing.failures) = (None, 0);
        self.storing.resume_at(now + RETRY);
    }

    /// Says that a call on this host has panicked. The next engine takes the ledger over as a new leader's would, and
    /// so waits out what this one has promised. A call to the store may be under way, and is handed in as usual.
    pub fn handle_panic(&mut self, now: Instant) {
        // The engine's own account of its leases may be half changed.
        self.leases_end = self.leases_end.max(now + self.engine().map(Engine::longest_lease).unwrap_or_default());
        self.retire_engine();
        self.storing.write = None;
        if self.panics.note(now) {
            self.storing.obstacle = Some(Obstacle::Panic);
        }
    }
}
