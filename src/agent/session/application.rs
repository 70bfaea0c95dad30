//! What a PerWorker process, or a sidecar's application, has said of itself. No I/O and no clock.

use std::{
    collections::BTreeSet,
    time::{Duration, Instant},
};

use crate::protocol::{Assignment, Preparation};

/// How long moves wait for a process that has yet to ask for its assignment. A slower one has `process.ready`.
const FIRST_REQUEST_TIMEOUT: Duration = Duration::from_secs(10);

/// Lasts as long as the process.
#[derive(Default)]
pub struct Application {
    /// It counts as running, by `process.ready`.
    pub ready: bool,
    /// Whether it takes the prepare step. Absent until it first asks for its assignment, before which it is
    /// prepared for nothing.
    prepares: Option<bool>,
    prepared: BTreeSet<Preparation>,
    first_seen: Option<Instant>,
}

impl Application {
    /// Returns whether that is news.
    pub fn follow(&mut self, prepares: bool) -> bool {
        let before = self.prepares;
        self.prepares = before.max(Some(prepares));
        self.prepares != before
    }

    pub fn await_first_request(&mut self, now: Instant) {
        if now >= *self.first_seen.get_or_insert(now) + FIRST_REQUEST_TIMEOUT {
            self.follow(false);
        }
    }

    pub fn finish_preparing(&mut self, preparation: Preparation, assignment: &Assignment) {
        self.prepared.retain(|earlier| assignment.prepare.binary_search_by_key(earlier, |it| it.preparation).is_ok());
        self.prepared.insert(preparation);
    }

    pub fn is_prepared(&self, preparation: &Preparation) -> bool {
        self.prepares == Some(false) || self.prepared.contains(preparation)
    }
}
