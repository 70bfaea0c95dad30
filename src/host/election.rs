//! Which operator replica leads. No I/O and no clock.
//!
//! A standby times the Lease from when it saw it change, so no two machines' clocks are ever compared.

use std::{
    collections::BTreeMap,
    mem,
    time::{Duration, Instant},
};

use crate::{
    engine::{Authority, LeaderTerm, padded},
    mutant::Mutant,
    protocol::OperatorLease,
};

/// How long the Lease must stand unchanged before a standby takes it.
pub const LEASE: Duration = OperatorLease::DURATION;
/// How long a write of the Lease lets the leader change things: less, for clocks that run apart.
const AUTHORITY: Duration = Duration::from_millis(3_600);
const RENEWAL: Duration = Duration::from_secs(1);
const LOOK: Duration = Duration::from_millis(250);
/// The shortest lease that a spec can ask for, which may therefore always be given.
const SHORTEST_LEASE: Duration = Duration::from_secs(2);
/// What a predecessor is taken to have given when no Lease is left to say: the default.
const UNKNOWN_LEASE: Duration = Duration::from_secs(10);
/// Stands for all who led before a Lease that does not list them. Nothing proves that they have stopped.
const UNKNOWN_LEADERS: &str = "unknown";

/// The replicas that may be renewing workers' leases, by identity, each with for how long at most.
pub type Renewers = BTreeMap<String, Duration>;

/// The Lease, as it was read or written.
#[derive(Clone, Debug, PartialEq)]
pub struct LeaseState {
    pub uid: String,
    pub version: String,
    pub holder: Option<String>,
    /// The longest lease that the holder may give to a worker.
    pub longest_lease: Duration,
    /// Absent if its last holder did not list them.
    pub renewers: Option<Renewers>,
}

/// A write that makes, or keeps, this replica the holder.
#[derive(Clone, Debug, PartialEq)]
pub struct Claim {
    /// The version to replace. Absent: create the Lease.
    pub over: Option<String>,
    pub longest_lease: Duration,
    pub renewers: Renewers,
}

/// An unbroken spell of holding one Lease object.
#[derive(Clone, Debug, PartialEq)]
pub struct Leadership {
    pub term: LeaderTerm,
    pub authority: Authority,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Step {
    Read,
    Write(Claim),
}

pub struct Election {
    identity: String,
    namespace: String,
    outage_tolerance: Duration,
    /// What the last call found, which may be that there is no Lease, and since when it has been so.
    seen: Option<(Option<LeaseState>, Instant)>,
    /// That call was the last one, so a write over it can succeed.
    current: bool,
    inherited_lease: Duration,
    /// The longest lease that was needed since the Lease's figure last could fall, and when that was.
    peak: (Duration, Instant),
    /// Until when each earlier leader may go on renewing, or did.
    rivals: BTreeMap<String, Instant>,
    leadership: Option<Leadership>,
    next: Instant,
}

impl Election {
    pub fn new(identity: String, namespace: String, outage_tolerance: Duration, now: Instant) -> Self {
        Self {
            identity,
            namespace,
            outage_tolerance,
            seen: None,
            current: false,
            inherited_lease: UNKNOWN_LEASE,
            peak: (Duration::ZERO, now),
            rivals: BTreeMap::new(),
            leadership: None,
            next: now,
        }
    }

    pub fn leadership(&self) -> Option<&Leadership> {
        self.leadership.as_ref()
    }

    /// When to take the next step.
    pub fn deadline(&self) -> Instant {
        self.next
    }

    /// `needed` is the longest lease that this replica's clusters want to give or may still have out.
    pub fn step(&mut self, needed: Duration, now: Instant) -> Step {
        let Some((record, _)) = self.seen.as_ref().filter(|_| self.may_claim(now)) else { return Step::Read };
        let over = record.as_ref().map(|record| record.version.clone());
        // What anyone gave, or a worker may renew for itself, is passed on until it has run out under a leader.
        let acting = self.leadership.as_ref().map(|it| it.authority).filter(|it| it.may_change(now));
        let since = acting.map_or(now, |authority| authority.since).max(self.peak.1);
        self.peak.0 = self.peak.0.max(needed);
        let outstanding = match now > since + 2 * (self.outage_tolerance + self.inherited_lease) {
            true => mem::replace(&mut self.peak, (needed, now)).0,
            false => self.inherited_lease.max(needed),
        };
        let longest_lease = Duration::from_secs(outstanding.max(SHORTEST_LEASE).as_secs_f64().ceil() as u64);
        let rivals = self.rivals.iter().filter(|(_, end)| **end > now && !Mutant::ForgetEarlierRivals.is_on());
        let own = (self.identity.clone(), self.outage_tolerance.max(AUTHORITY));
        let renewers = rivals.map(|(identity, end)| (identity.clone(), *end - now)).chain([own]).collect();
        Step::Write(Claim { over, longest_lease, renewers })
    }

    pub fn handle_read(&mut self, record: Option<LeaseState>, now: Instant) {
        let before = self.seen.take();
        let same_object =
            before.as_ref().and_then(|(it, _)| it.as_ref()).map(|it| &it.uid) == record.as_ref().map(|it| &it.uid);
        if !same_object || record.as_ref().is_none_or(|record| record.holder.as_ref() != Some(&self.identity)) {
            // Someone else may have led in between, so nothing of this spell's state can be trusted.
            self.leadership = None;
        }
        let unchanged = before.filter(|(before, _)| *before == record);
        if self.leadership.is_none() && (unchanged.is_none() || record.is_none()) {
            let unknown = || [(UNKNOWN_LEADERS.into(), self.outage_tolerance.max(AUTHORITY))].into();
            let renewers = record.as_ref().and_then(|record| record.renewers.clone()).unwrap_or_else(unknown);
            let others = renewers.into_iter().filter(|(identity, _)| *identity != self.identity);
            self.rivals = others.map(|(identity, left)| (identity, now + padded(left))).collect();
        }
        self.inherited_lease = record.as_ref().map_or(self.inherited_lease, |record| record.longest_lease);
        let expiry = self.seen.insert(unchanged.unwrap_or((record, now))).1 + LEASE;
        self.current = true;
        self.next = if self.may_claim(now) { now } else { expiry.min(now + LOOK) };
    }

    /// The claim that left at `sent` has been stored as `record`.
    pub fn handle_written(&mut self, record: LeaseState, sent: Instant, now: Instant) {
        let inherited_lease = mem::replace(&mut self.inherited_lease, record.longest_lease);
        let unbroken = self.leadership.as_ref().map(|it| it.authority).filter(|it| it.may_change(now));
        let term = self.leadership.take().map(|it| it.term).unwrap_or_else(|| LeaderTerm {
            since: now,
            inherited_lease,
            outage_tolerance: self.outage_tolerance,
            operator_lease: Some(OperatorLease { namespace: self.namespace.clone(), uid: record.uid.clone() }),
        });
        let authority = Authority {
            since: unbroken.map_or(now, |authority| authority.since),
            caught_up: unbroken.map_or(now, |authority| authority.caught_up),
            renewed: sent,
            change_until: sent + AUTHORITY,
            renew_until: sent + self.outage_tolerance.max(AUTHORITY),
            longest_lease: record.longest_lease,
            rivals_end: self.rivals.values().copied().fold(term.since, Instant::max),
            self_renewed_end: unbroken.map_or(now + padded(inherited_lease), |authority| authority.self_renewed_end),
        };
        self.leadership = Some(Leadership { term, authority });
        self.seen = Some((Some(record), now));
        self.next = sent + RENEWAL;
    }

    /// Takes in which replicas are proven to have stopped. It counts from the next write.
    pub fn handle_proof(&mut self, has_stopped: impl Fn(&str) -> bool, now: Instant) {
        self.rivals
            .iter_mut()
            .filter(|(identity, end)| **end > now && has_stopped(identity))
            .for_each(|(_, end)| *end = now);
    }

    /// Says that this replica was behind with its workers' calls at that time.
    pub fn handle_lag(&mut self, at: Instant) {
        self.leadership.iter_mut().for_each(|it| it.authority.caught_up = it.authority.caught_up.max(at));
    }

    fn may_claim(&self, now: Instant) -> bool {
        self.seen.as_ref().filter(|_| self.current).is_some_and(|(record, since)| {
            let holder = record.as_ref().and_then(|record| record.holder.as_ref());
            holder.is_none_or(|holder| *holder == self.identity) || now >= *since + LEASE
        })
    }

    /// A call failed. After an outage the leader gets a whole Lease in which to show that it is still there.
    pub fn handle_failure(&mut self, now: Instant) {
        if let Some((_, since)) = &mut self.seen {
            *since = now;
        }
        self.current = false;
        self.next = now + LOOK;
    }
}
