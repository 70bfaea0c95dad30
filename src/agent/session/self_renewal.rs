//! Renewing one's own lease while no replica can act. No I/O and no clock.
//!
//! While nobody leads, nobody can give a grant away, and whoever comes to lead expires nobody for one lease. So a read
//! of the operator's Lease that shows no leader is as good as an answer. So is the word of a leader that has yet to take
//! the ledger over.

use std::time::{Duration, Instant};

use super::Lease;
use crate::{
    mutant::Mutant,
    protocol::{Answer, LeaseExtension, OperatorLease, Revision, SelfRenewal},
};

/// The time between reads, until one has renewed the lease.
const WATCH: Duration = Duration::from_secs(1);

#[derive(Default)]
pub(super) struct SelfRenewer {
    /// From the latest answer, with its revision and when its heartbeat was sent.
    offer: Option<((Revision, Instant), SelfRenewal)>,
    /// The last version that was read, and when it was first seen.
    seen: Option<(String, Instant)>,
    next: Option<Instant>,
}

/// A consistent read of the Lease, to be made now.
#[derive(Clone, Debug)]
pub struct LeaseRead {
    pub lease: OperatorLease,
    sent: Instant,
}

/// What it found. An error, or a Lease that is missing, shows nothing.
#[derive(Clone, Debug)]
pub struct Sighting {
    pub uid: String,
    pub version: String,
    pub held: bool,
    /// Where its holder listens.
    pub address: Option<String>,
}

impl SelfRenewer {
    pub fn handle_answer(&mut self, answer: &Answer, sent: Instant) {
        if self.offer.as_ref().is_none_or(|(latest, _)| *latest <= (answer.revision, sent)) {
            self.offer = answer.self_renewal.clone().map(|offer| ((answer.revision, sent), offer));
        }
    }

    pub fn takes_extension(&self, lease: &Lease, now: Instant) -> bool {
        self.offer.is_some() && may_extend(lease, now)
    }

    /// Takes in what came back for a heartbeat that left at `sent`. Returns how long the lease now lasts, if it counts.
    pub fn handle_extension(
        &self,
        extension: &LeaseExtension,
        sent: Instant,
        lease: &mut Lease,
        now: Instant,
    ) -> Option<Duration> {
        let (_, offer) = self.offer.as_ref().filter(|(_, it)| it.operator_lease == extension.operator_lease)?;
        let shift = Duration::from_millis(extension.from_milliseconds.unsigned_abs().into());
        let from = if extension.from_milliseconds < 0 { sent.checked_sub(shift)? } else { now.min(sent + shift) };
        may_extend(lease, now).then(|| {
            let length = Duration::from_millis(offer.lease_milliseconds);
            lease.extend(from, length);
            from + length - now
        })
    }

    /// For a worker that has tried every replica in vain.
    pub fn poll(&mut self, lease: &Lease, now: Instant) -> Option<LeaseRead> {
        let (_, offer) = self.offer.as_ref().filter(|_| may_extend(lease, now))?;
        self.next.is_none_or(|next| next <= now).then(|| {
            self.next = Some(now + WATCH.min(Duration::from_millis(offer.lease_milliseconds) / 5));
            LeaseRead { lease: offer.operator_lease.clone(), sent: now }
        })
    }

    pub fn deadline(&self, now: Instant) -> Option<Instant> {
        self.next.filter(|next| *next > now)
    }

    pub fn handle_sighting(&mut self, read: &LeaseRead, sighting: Sighting, lease: &mut Lease, now: Instant) {
        let Some((_, offer)) = self.offer.as_ref().filter(|(_, it)| it.operator_lease.uid == sighting.uid) else {
            return;
        };
        let earlier = self.seen.take().filter(|(version, _)| *version == sighting.version);
        let (_, since) = self.seen.insert(earlier.unwrap_or((sighting.version, now)));
        let abandoned = read.sent >= *since + OperatorLease::DURATION || Mutant::SelfRenewUnderALeader.is_on();
        if (abandoned || !sighting.held) && may_extend(lease, now) {
            let length = Duration::from_millis(offer.lease_milliseconds);
            lease.extend(read.sent, length);
            self.next = self.next.max(Some(read.sent + length / 5));
        }
    }
}

/// A lease that has lapsed may have been given away, and only a leader knows.
fn may_extend(lease: &Lease, now: Instant) -> bool {
    lease.ends().is_some() && (!lease.is_lapsing(now) || Mutant::ReviveALapsedLease.is_on())
}
