//! The stability window, which lets joins and resizes interrupt running work once instead of once each.

use std::time::Instant;

use super::{Engine, Source, ledger::Member};

#[derive(Clone, Copy)]
pub(super) struct Window {
    first: Instant,
    last: Instant,
}

impl Engine {
    /// Notes a join or a resize.
    pub(super) fn disturb(&mut self, now: Instant) {
        self.timers.window.get_or_insert(Window { first: now, last: now }).last = now;
    }

    /// Whether a pending change may be applied.
    pub(super) fn window_has_closed(&mut self, running: bool, now: Instant) -> bool {
        let Window { first, last } = *self.timers.window.get_or_insert(Window { first: now, last: now });
        let stability = self.settings.stability;
        self.settings.is_suspended()
            || (!running && self.everyone_is_here())
            || self.reached((last + stability.window).min(first + stability.max_wait), now)
    }

    /// Whether to go on holding the places of lost workers for their replacements.
    pub(super) fn holds_places(&mut self, now: Instant) -> bool {
        let since = *self.timers.place_held_since.get_or_insert(now);
        let filled = self.ledger.count(Member::is_staying) >= self.ledger.world_size().min(self.settings.wanted);
        !filled && !self.reached(since + self.settings.stability.replacement_wait, now)
    }

    fn everyone_is_here(&self) -> bool {
        let expected = match self.settings.source {
            Source::Template { .. } => self.settings.wanted,
            Source::Selector => self.live_pods().min(self.settings.wanted),
        };
        self.ledger.count(Member::is_staying) >= expected
    }

    pub(super) fn live_pods(&self) -> u32 {
        self.pods.values().filter(|pod| !pod.is_finished()).count() as u32
    }
}
