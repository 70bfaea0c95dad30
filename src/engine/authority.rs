//! What the operator's own election allows this engine to do.

use std::time::{Duration, Instant};

use crate::mutant::Mutant;

/// Both limits count from `renewed`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Authority {
    /// Since when the right to change things has been unbroken. Nobody is blamed for silence before that.
    pub since: Instant,
    /// Since when the leader has kept up with its calls. Nor is anybody blamed for silence before that.
    pub caught_up: Instant,
    /// When the leader sent its last successful write of the Lease. Any later leader's authority begins after that.
    pub renewed: Instant,
    /// Until then no other replica can have taken over.
    pub change_until: Instant,
    /// Until then the grants that exist may be renewed, since a successor waits that long for a silent worker.
    pub renew_until: Instant,
    /// The longest lease that a successor has been told of, and so the longest that may be given.
    pub longest_lease: Duration,
    /// When the last earlier leader stops renewing leases, as far as the Lease and proof of their ends can tell.
    pub rivals_end: Instant,
    /// When the last lease runs out, in any cluster, that a worker renewed for itself before `since`.
    pub self_renewed_end: Instant,
}

impl Authority {
    /// For a driver that has no rival.
    pub fn sole(now: Instant) -> Self {
        let forever = now + Duration::from_secs(100 * 365 * 86_400);
        Self {
            since: now,
            caught_up: now,
            renewed: now,
            change_until: forever,
            renew_until: forever,
            longest_lease: Duration::MAX,
            rivals_end: now,
            self_renewed_end: now,
        }
    }

    pub fn may_change(&self, now: Instant) -> bool {
        now < self.change_until
    }

    pub fn may_renew(&self, now: Instant) -> bool {
        now < self.renew_until || Mutant::RenewForEver.is_on()
    }
}

/// A time measured on another replica's clock, as long as it can be on ours if the two differ by 2%.
pub(crate) fn padded(time: Duration) -> Duration {
    time + time / 50
}
