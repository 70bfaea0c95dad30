//! What every rule is handed: the time, and a place for what must follow from its decision.

use std::{
    mem,
    time::{Duration, Instant},
};

use jiff::Timestamp;

use crate::protocol::{Event, Revision};

pub(super) struct Tick {
    pub now: Instant,
    /// Since when this leader has had the right to change things, and has kept up with its calls.
    pub acting_since: Instant,
    /// One moment on both clocks.
    origin: (Instant, Timestamp),
    revision: Revision,
    events: Vec<Event>,
    promised: bool,
    dirty: bool,
    deadline: Option<Instant>,
}

impl Tick {
    /// The first revision is always written, and the first pass is due.
    pub fn new(now: Instant, time: Timestamp, revision: Revision) -> Self {
        let (origin, events) = ((now, time), Vec::new());
        Self { now, acting_since: now, origin, revision, events, promised: true, dirty: true, deadline: None }
    }

    /// The time of day, in whole seconds. Only waits that outlast a leader depend on it, and no lease does.
    pub fn time(&self) -> Timestamp {
        self.time_at(self.now)
    }

    pub fn time_at(&self, at: Instant) -> Timestamp {
        let time = self.origin.1 + at.saturating_duration_since(self.origin.0);
        Timestamp::from_second(time.as_second()).unwrap_or(time)
    }

    /// Whether `deadline` has come. If not, there will be a pass then.
    pub fn reached(&mut self, deadline: Instant) -> bool {
        if self.now < deadline {
            self.deadline = Some(self.deadline.map_or(deadline, |earlier| earlier.min(deadline)));
        }
        self.now >= deadline
    }

    /// As [`Self::reached`], for a time of day.
    pub fn time_reached(&mut self, time: Timestamp) -> bool {
        let left = Duration::try_from(time.duration_since(self.time())).unwrap_or_default();
        self.reached(self.now + left)
    }

    /// As [`Self::reached`], for a wait that somebody is blamed for: the operator's own outage or lag does not count.
    pub fn timed_out(&mut self, since: Instant, timeout: Duration) -> bool {
        self.reached(since.max(self.acting_since) + timeout)
    }

    /// The revision under which what is decided now will be stored.
    pub fn revision(&self) -> Revision {
        self.revision
    }

    /// Has the event told once that revision is stored.
    pub fn announce(&mut self, event: Event) {
        self.events.push(event);
    }

    /// Has that revision written even if nothing in it is new, so that a caller can wait for it.
    pub fn promise(&mut self) -> Revision {
        (self.promised, self.dirty) = (true, true);
        self.revision
    }

    /// Changes something that other rules read. If it is news, there will be a pass at once.
    pub fn set<T: PartialEq>(&mut self, field: &mut T, value: T) {
        self.dirty |= *field != value;
        *field = value;
    }

    /// Asks for a pass at once.
    pub fn repeat(&mut self) {
        self.dirty = true;
    }

    pub fn is_dirty(&self) -> bool {
        self.dirty
    }

    pub fn begin_pass(&mut self) {
        (self.dirty, self.deadline) = (false, None);
    }

    pub fn next_pass(&self) -> Option<Instant> {
        if self.dirty { Some(self.now) } else { self.deadline }
    }

    pub fn is_promised(&self) -> bool {
        self.promised
    }

    pub fn events(&self) -> &[Event] {
        &self.events
    }

    /// Goes on to the next revision, and returns the last with its events.
    pub fn close_revision(&mut self) -> (Revision, Vec<Event>) {
        self.promised = false;
        let next = Revision(self.revision.0 + 1);
        (mem::replace(&mut self.revision, next), mem::take(&mut self.events))
    }
}
