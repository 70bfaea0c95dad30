//! Heartbeats, silence, missed deadlines, and when a lease has surely run out.

use std::{
    cmp::Reverse,
    collections::BTreeMap,
    mem,
    time::{Duration, Instant},
};

use super::{Departure, Members};
use crate::{
    engine::{Leases, MemberId, Settings, Tick, authority::padded, leases::countdown, ledger::MemberTable},
    mutant::Mutant,
    protocol::{FailureReason, Heartbeat, OnLeaseLoss, Peer, Revision, WorkerState},
};

/// Several heartbeats, even where they are held for longest.
const SILENCE: Duration = Duration::from_secs(5);
/// A healthy agent has found a new leader by then.
const SEARCH: Duration = Duration::from_secs(3);

/// What this leader knows of a member beyond the ledger.
pub(in crate::engine) struct Liveness {
    /// When this leader first stored the member, before which it answered none of its heartbeats.
    pub answerable_since: Option<Instant>,
    /// The member has shown that it ignores every earlier leader.
    pub heard: bool,
    pub last_heartbeat: Option<Instant>,
    /// When the caller of the last heartbeat went away without its answer.
    pub disconnected: Option<Instant>,
    /// Since when it has said that it is ready for work.
    pub ready_since: Option<Instant>,
    /// Absent until it has said.
    pub notice: Option<Duration>,
    pub step: Option<u64>,
    pub metrics: BTreeMap<String, f64>,
    /// Whether the pod was in the last list. Absent until it has been in one, as the list may lag the ledger.
    pub(super) pod_listed: Option<bool>,
    /// Its mark as unheard, as this leader found it.
    mark: Option<u32>,
    /// No lease that this leader gave it lasts beyond this, nor, once it is heard, any that another did.
    lease_end: Instant,
    sequence: u64,
    /// The oldest order to stop that the member has not carried out, and since when it could have.
    owed: Option<(Revision, Instant)>,
    /// The revision that its heartbeats echo although there is news for it, and since when.
    stuck_at: Option<(Revision, Instant)>,
}

impl Liveness {
    pub(super) fn fresh(now: Instant) -> Self {
        Self { heard: true, pod_listed: Some(true), ..Self::inherited(None, now) }
    }

    pub(super) fn inherited(mark: Option<u32>, lease_end: Instant) -> Self {
        Self {
            answerable_since: None,
            heard: false,
            last_heartbeat: None,
            disconnected: None,
            ready_since: None,
            notice: None,
            step: None,
            metrics: BTreeMap::new(),
            pod_listed: None,
            mark,
            lease_end,
            sequence: 0,
            owed: None,
            stuck_at: None,
        }
    }

    /// Until when the member may believe that it holds its grants. With `Continue` there is no such bound to wait for.
    fn protected_until(&self, leases: &Leases, settings: &Settings) -> Option<Instant> {
        (settings.process.on_lease_loss == OnLeaseLoss::Stop).then(|| self.last_lease_end(leases))
    }

    fn last_lease_end(&self, leases: &Leases) -> Instant {
        let end = self.lease_end.max(leases.self_renewed_end());
        if self.heard { end } else { end.max(leases.unheard_end(self.mark)) }
    }
}

impl Members {
    /// Absent for a member that has been forgotten, which the stored ledger may still list.
    pub fn find_liveness(&self, id: MemberId) -> Option<&Liveness> {
        self.liveness.get(&id)
    }

    pub fn liveness(&self, id: MemberId) -> &Liveness {
        &self.liveness[&id]
    }

    pub fn is_ready(&self, id: MemberId) -> bool {
        self.liveness[&id].ready_since.is_some()
    }

    pub fn leases_end(&self, leases: &Leases) -> Option<Instant> {
        self.liveness.values().map(|it| it.last_lease_end(leases)).max()
    }

    pub fn note_stored(&mut self, stored: &MemberTable, now: Instant) {
        let unanswered =
            self.liveness.iter_mut().filter(|(id, it)| it.answerable_since.is_none() && stored.contains_key(*id));
        unanswered.for_each(|(_, it)| it.answerable_since = Some(now));
    }

    /// Notes a sign of life, whichever leader the member obeys. Returns whether there is such a member.
    pub fn note_heartbeat(&mut self, id: MemberId, now: Instant) -> bool {
        self.liveness.get_mut(&id).map(|it| (it.last_heartbeat, it.disconnected) = (Some(now), None)).is_some()
    }

    /// Takes in a heartbeat of a member that ignores earlier leaders, so that whatever they gave it ends within
    /// `longest_lease`. Returns false for a late one.
    pub fn hear(&mut self, id: MemberId, heartbeat: &mut Heartbeat, longest_lease: Duration, tick: &mut Tick) -> bool {
        let liveness = &mut self.liveness[&id];
        if !liveness.heard {
            tick.set(&mut liveness.heard, true);
            liveness.lease_end = tick.now + padded(longest_lease);
        }
        if heartbeat.sequence < liveness.sequence {
            return false;
        }
        (liveness.sequence, liveness.step) = (heartbeat.sequence, heartbeat.step);
        liveness.metrics = mem::take(&mut heartbeat.metrics);
        liveness.notice = Some(Duration::from_secs(heartbeat.notice_seconds.into()));
        let ready_since = liveness.ready_since.or(Some(tick.now)).filter(|_| !heartbeat.unready);
        tick.set(&mut liveness.ready_since, ready_since);
        true
    }

    pub fn set_peer_port(&mut self, id: MemberId, port: Option<u16>, tick: &mut Tick) {
        if self[&id].peer_port != port {
            tick.set(&mut self.table[&id].peer_port, port);
        }
    }

    pub fn set_peer(&mut self, id: MemberId, peer: Option<&Peer>, tick: &mut Tick) {
        if peer.is_some() && self[&id].peer.as_ref() != peer {
            tick.set(&mut self.table[&id].peer, peer.cloned());
        }
    }

    pub fn renew(&mut self, id: MemberId, until: Instant) {
        self.liveness.entry(id).and_modify(|it| it.lease_end = it.lease_end.max(until));
    }

    /// Returns whether it was the member's latest heartbeat whose caller went away.
    pub fn note_disconnect(&mut self, id: MemberId, received: Instant, now: Instant) -> bool {
        let latest = self.liveness.get_mut(&id).filter(|it| it.last_heartbeat == Some(received));
        latest.map(|it| it.disconnected = Some(now)).is_some()
    }

    /// Marks those whose work is no longer known to run, long before they can be declared failed. The mark is stored, so
    /// that status follows from the ledger and the next leader does not begin by trusting them. It blames nobody, so
    /// it does not wait for a leader that is behind.
    pub fn mark_silent(&mut self, leading_since: Instant, tick: &mut Tick) {
        for id in self.select(|member| !member.gone && !member.silent && !Mutant::TrustTheSilent.is_on()) {
            let liveness = &self.liveness[&id];
            let Some(answerable) = liveness.answerable_since else { continue };
            let (since, patience) = match liveness.heard {
                true => (liveness.last_heartbeat.unwrap_or(answerable), SILENCE),
                false => (answerable, SEARCH),
            };
            if tick.reached(since.max(leading_since) + patience) {
                self.table[&id].silent = true;
            }
        }
    }

    /// A heartbeat ends a silence, unless the member has long echoed the same `stale` revision. The answers are then
    /// being lost, so it knows nothing of its work.
    pub fn judge_silence(&mut self, id: MemberId, stale: Option<Revision>, tick: &mut Tick) {
        let stuck_at = &mut self.liveness[&id].stuck_at;
        *stuck_at = stale.map(|echo| stuck_at.filter(|it| it.0 == echo).unwrap_or((echo, tick.now)));
        let silent = stuck_at.is_some_and(|(_, since)| tick.now >= since + SILENCE);
        if self[&id].silent != silent {
            tick.set(&mut self.table[&id].silent, silent);
        }
    }

    pub fn timed_out(&self, leases: &Leases, settings: &Settings, tick: &mut Tick) -> Vec<Departure> {
        let is_silent = |id: &MemberId| {
            let liveness = &self.liveness[id];
            let Some(answerable) = liveness.answerable_since else { return false };
            let quiet_since = liveness.last_heartbeat.unwrap_or(answerable).max(tick.acting_since);
            let timeout = quiet_since + settings.tolerance.heartbeat_timeout;
            tick.reached(liveness.protected_until(leases, settings).map_or(timeout, |end| end.max(timeout)))
        };
        let silent = self.select(|member| member.is_alive()).into_iter().filter(is_silent);
        silent.map(|id| Departure::failed(id, FailureReason::HeartbeatLost)).collect()
    }

    /// Those that go on sending heartbeats, but have not carried out a stored order to stop in the time `allowed`.
    pub fn overdue(
        &mut self,
        mut orders: Vec<(MemberId, Revision)>,
        allowed: Duration,
        tick: &mut Tick,
    ) -> Vec<Departure> {
        orders.sort_unstable_by_key(|(_, revision)| Reverse(*revision));
        let is_overdue = |(id, order): &(MemberId, Revision)| {
            let Liveness { heard: true, owed, .. } = &mut self.liveness[id] else { return false };
            let (_, since) = *owed.insert(owed.filter(|it| it.0 == *order).unwrap_or((*order, tick.now)));
            tick.timed_out(since, allowed)
        };
        let oldest = BTreeMap::from_iter(orders).into_iter();
        oldest.filter(is_overdue).map(|(id, _)| Departure::failed(id, FailureReason::StopTimedOut)).collect()
    }

    /// Marks the members that only an earlier leader can be renewing, so that the next one goes on with the same wait.
    pub fn mark_unheard(&mut self, leases: &Leases, settings: &Settings, tick: &mut Tick) {
        for (id, liveness) in
            self.liveness.iter().filter(|(_, it)| !it.heard && it.protected_until(leases, settings).is_some())
        {
            let (before, quiet_since) = (self.table[id].unheard, liveness.last_heartbeat.or(liveness.answerable_since));
            // A mark delays the member's next renewal by a write, so one that is only slow to come gets none.
            if before.is_some() || quiet_since.is_some_and(|since| tick.reached(since + leases.longest())) {
                let mark = Some(countdown(leases.renewals_end(liveness.mark), before, tick));
                if mark != before {
                    self.table[id].unheard = mark;
                }
            }
        }
    }

    /// The member has called, and is renewed once this is stored.
    pub fn unmark(&mut self, id: MemberId, tick: &mut Tick) {
        if self.get(&id).is_some_and(|member| member.unheard.is_some()) {
            tick.set(&mut self.table[&id].unheard, None);
        }
    }

    pub fn end_leases(&mut self, leases: &Leases, settings: &Settings, tick: &mut Tick) {
        for id in self.select(|member| member.state == WorkerState::Failed && !member.gone) {
            if self.liveness[&id].protected_until(leases, settings).is_none_or(|end| tick.reached(end)) {
                self.set_gone(id);
            }
        }
    }
}
