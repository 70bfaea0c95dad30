//! Keeping workers' leases while their ledger waits to be taken over.
//!
//! A takeover costs a read and a write, and a thousand of them outlast a lease. But while a leader has not taken a ledger
//! over, nobody can give its grants away. So the leader says just that, and when it does take over, it expires nobody
//! for one lease from the last time that it said so.

use std::time::{Duration, Instant};

use crate::{
    engine::{Authority, LeaderTerm, padded},
    mutant::Mutant,
    protocol::{Heartbeat, LeaseExtension, TAKEOVER},
};

/// The extensions that have been given for one cluster.
#[derive(Clone, Copy, Default)]
pub struct Extensions {
    /// From when the last one counts, and when it has surely run out.
    last: Option<(Instant, Instant)>,
}

/// What to do with a heartbeat whose ledger has not been taken over.
#[derive(Clone, Copy)]
pub struct TakeoverWait {
    /// How long to hold it.
    pub until: Instant,
    /// An extension will not do for its worker, so that ledger should go before the others.
    pub urgent: bool,
}

impl TakeoverWait {
    /// Absent once the leader has had time for every takeover.
    pub fn of(heartbeat: &Heartbeat, arrived: Instant, term: &LeaderTerm) -> Option<Self> {
        let until = match heartbeat.extend_after_milliseconds {
            Some(wait) => arrived + TAKEOVER.min(Duration::from_millis(wait.into())),
            None if heartbeat.patient => arrived.max(term.since) + TAKEOVER,
            None => term.since + TAKEOVER,
        };
        let has_news = heartbeat.leaving || !heartbeat.failures.is_empty() || !heartbeat.ended.is_empty();
        let urgent = has_news || heartbeat.extend_after_milliseconds.is_none();
        (arrived < takeovers_end(term)).then_some(Self { until, urgent })
    }
}

impl Extensions {
    /// It counts from the last renewal of the Lease, and not from now: once that is deleted, another may lead at any time.
    pub fn give(
        &mut self,
        heartbeat: &Heartbeat,
        arrived: Instant,
        (term, authority): (&LeaderTerm, Authority),
        now: Instant,
    ) -> Option<Box<LeaseExtension>> {
        let is_due = heartbeat.extend_after_milliseconds.is_some() && now < takeovers_end(term);
        let operator_lease = term.operator_lease.clone().filter(|_| is_due && authority.may_change(now))?;
        let (from, end) = (authority.renewed, authority.renewed + padded(authority.longest_lease));
        if !Mutant::ForgetExtensions.is_on() {
            self.last = Some(self.last.map_or((from, end), |last| (last.0.max(from), last.1.max(end))));
        }
        let seconds = (from - arrived).as_secs_f64() - (arrived - from).as_secs_f64();
        Some(Box::new(LeaseExtension { operator_lease, from_milliseconds: (seconds * 1_000.0).floor() as i32 }))
    }

    /// To an engine, they are leases that workers have renewed for themselves before its authority began.
    pub(super) fn limit(self, authority: Authority) -> Authority {
        let Some((from, end)) = self.last else { return authority };
        Authority {
            since: authority.since.max(from),
            self_renewed_end: authority.self_renewed_end.max(end),
            ..authority
        }
    }

    pub(super) fn end(self) -> Option<Instant> {
        self.last.map(|(_, end)| end)
    }
}

/// Until then the Lease still tells of the longest lease that an earlier leader gave.
fn takeovers_end(term: &LeaderTerm) -> Instant {
    term.since + term.outage_tolerance.max(TAKEOVER)
}
