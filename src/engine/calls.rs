//! The calls that a worker makes as itself. Where one returns a revision, it may be answered once that is stored.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use super::{
    Cluster, Departure, Engine, MemberId, Members, Outcome, Ranks, Workload,
    ledger::{Member, MemberTable, View},
    shards,
};
use crate::{
    mutant::Mutant,
    protocol::{
        Answer, Assignment, Capability, Code, Ended, Event, Heartbeat, OfferCheckpoints, Permit, PodUid, Problem,
        PublishState, Register, Registered, Revision, RunId, SelfRenewal, ShardId, StoreCheckpoint, TakePermit,
        Unregister, limits, poll_interval,
    },
};

/// From so many workers on, it pays to hold their heartbeats for longer.
pub const CROWD: usize = 1_000;
const LONGEST_POLL: Duration = Duration::from_secs(2);

/// A heartbeat that waits for its answer.
#[derive(Clone, Copy, Debug)]
pub struct Poll {
    pub member: MemberId,
    /// When to answer, unless an [announcement](super::Announcement) wakes the member first.
    pub until: Instant,
    received: Instant,
    echo: Revision,
    /// The lease counts from the answer, so that a longer poll leaves no less of it for a failover.
    patient: bool,
}

impl Engine {
    pub fn handle_register(
        &mut self,
        pod: &PodUid,
        request: Register,
        now: Instant,
    ) -> Result<(Registered, Revision), Problem> {
        self.set_time(now);
        Members::check_request(&request, &self.cluster.settings)?;
        let view = self.check_leading(now)?;
        let stored = view.find(pod, &request.run_id).map(|_| view.revision());
        let Self { cluster: Cluster { settings, pods, members, group, .. }, tick, .. } = self;
        match group.outcome() {
            Some(Outcome::Succeeded) => return Err(Code::ClusterSucceeded.because(Event::Succeeded.to_string())),
            Some(Outcome::Failed(verdict)) => return Err(Code::ClusterFailed.because(&verdict.message)),
            None => {}
        }
        if let Some(member) = members.retried(pod, &request)? {
            return Ok((Registered { worker: member.worker.clone() }, stored.unwrap_or_else(|| tick.promise())));
        }
        let member = members.candidate(pod, request, pods, settings)?;
        if self.leases.is_in_first_second(now) {
            return Err(Code::Unavailable.because("the ledger is less than a second old"));
        }
        let id = members.admit(member, tick);
        pods.occupy(pod, id);
        self.sizing.extend_window(now);
        self.workload.shards_mut().into_iter().for_each(|shards| shards.set_newcomer(id, true));
        Ok((Registered { worker: members[&id].worker.clone() }, tick.promise()))
    }

    /// An unknown run has left already, though its checkpoints may still count.
    pub fn handle_unregister(&mut self, pod: &PodUid, request: Unregister, now: Instant) -> Result<Revision, Problem> {
        self.set_time(now);
        let view = self.check_leading(now)?;
        let (stored, known) = (view.revision(), view.find(pod, &request.run_id).is_some());
        let Self { cluster: Cluster { members, .. }, workload, tick, .. } = self;
        if let Some(shards) = workload.shards_mut() {
            shards.store_final_checkpoints(pod, &request.checkpoints, members, tick);
        }
        self.take_endings(pod, &request.ended);
        match self.cluster.members.registration(pod, &request.run_id) {
            None if !known && request.checkpoints.is_empty() && request.ended.is_empty() => return Ok(stored),
            None => {}
            Some(member) => self.depart(Departure { member, failure: request.failure, gone: true }),
        }
        Ok(self.tick.promise())
    }

    pub fn handle_heartbeat(&mut self, pod: &PodUid, mut heartbeat: Heartbeat, now: Instant) -> Result<Poll, Problem> {
        self.set_time(now);
        limits::check_metrics(&heartbeat.metrics)?;
        let (view, echo) = (self.commit.view()?, heartbeat.revision);
        let member = self.still_alive(view.find(pod, &heartbeat.run_id), now)?;
        let told = view.assignment(member).cloned().unwrap_or_default();
        if echo > view.revision() && (!Mutant::ObeyAnEarlierLeader.is_on() || self.authority.may_change(now)) {
            // Someone else may have written the ledger. A write of our own finds out.
            self.tick.promise();
            return Err(Code::Unavailable.because("the worker has seen a later revision than this replica"));
        }
        let long_poll = self.long_poll().filter(|_| heartbeat.patient);
        let stale = view.has_news(member, echo).then_some(echo);
        let at_once = heartbeat.immediate || stale.is_some();
        let wait = if at_once { Duration::ZERO } else { long_poll.unwrap_or(poll_interval(self.lease())) };

        let Cluster { members, pods, .. } = &mut self.cluster;
        members.unmark(member, &mut self.tick);
        let obeys_us = echo >= self.commit.takeover() || Mutant::HeardWithoutEcho.is_on();
        // Every heartbeat repeats the report, so one that comes before the pods are listed can be left.
        if members.note_heartbeat(member, now)
            && obeys_us
            && members.hear(member, &mut heartbeat, self.leases.longest(), &mut self.tick)
            && pods.are_listed()
        {
            members.judge_silence(member, stale, &mut self.tick);
            self.take_report(member, heartbeat, &told);
        }
        Ok(Poll { member, until: now + wait, received: now, echo, patient: long_poll.is_some() })
    }

    /// Renews the member's lease. Every condition is checked now, as the answer leaves.
    pub fn answer(&mut self, poll: Poll, now: Instant) -> Result<Answer, Problem> {
        let view = self.commit.view()?;
        let assignment = view.assignment(poll.member).cloned();
        self.still_alive(assignment.as_ref().map(|_| poll.member), now)?;
        if !self.authority.may_renew(now) {
            return Err(Code::Unavailable.because("the Kubernetes API has been away for longer than the tolerance"));
        }
        // A successor that finds the mark does not wait for this leader.
        let marked = |members: &MemberTable| members.get(&poll.member).is_some_and(|it| it.unheard.is_some());
        let marked = marked(&self.cluster.members) || self.commit.written().any(|ledger| marked(&ledger.members));
        if marked && !Mutant::RenewTheMarked.is_on() {
            return Err(Code::Unavailable.because("the worker's return is not stored yet"));
        }
        let able = view.ledger().members[&poll.member].capabilities.contains(&Capability::SelfRenewal);
        let self_renewal = self.leases.operator_lease().filter(|_| able).map(|lease| SelfRenewal {
            operator_lease: lease.clone(),
            lease_milliseconds: self.lease().as_millis() as u64,
        });
        let lease = self.lease() + if poll.patient { now - poll.received } else { Duration::ZERO };
        self.cluster.members.renew(poll.member, poll.received + lease);
        Ok(Answer {
            revision: view.revision(),
            lease_milliseconds: lease.as_millis() as u64,
            poll_milliseconds: self.long_poll().map(|poll| poll.as_millis() as u64),
            assignment: assignment.unwrap_or_default(),
            state: view.ledger().state.as_ref().filter(|state| state.revision > poll.echo).cloned(),
            degraded: !self.authority.may_change(now),
            replicas: Arc::default(),
            direct: false,
            self_renewal,
        })
    }

    /// Says that the caller went away before its heartbeat was answered.
    pub fn handle_disconnect(&mut self, poll: Poll, now: Instant) {
        let latest = self.cluster.members.note_disconnect(poll.member, poll.received, now);
        if latest && self.workload.ranks().is_some_and(Ranks::is_aborting) {
            self.tick.repeat();
        }
    }

    pub fn handle_checkpoint(
        &mut self,
        pod: &PodUid,
        shard: ShardId,
        request: StoreCheckpoint,
        now: Instant,
    ) -> Result<Revision, Problem> {
        let caller = self.caller(pod, &request.run_id, now)?;
        let shards = self.workload.shards_mut().ok_or_else(|| shards::no_such(shard))?;
        shards.store_checkpoint(caller, shard, request, &self.tick)?;
        Ok(self.tick.promise())
    }

    pub fn handle_offer(&mut self, pod: &PodUid, request: OfferCheckpoints, now: Instant) -> Result<Revision, Problem> {
        self.set_time(now);
        self.check_leading(now)?;
        let Self { cluster: Cluster { members, .. }, workload, commit, tick, .. } = self;
        if let Some(shards) = workload.shards_mut() {
            shards.take_offers(pod, request.checkpoints, members, tick);
        }
        if request.ended.is_empty() {
            return Ok(commit.promise_offer(tick));
        }
        self.take_endings(pod, &request.ended);
        Ok(self.tick.promise())
    }

    pub fn handle_state(&mut self, pod: &PodUid, request: PublishState, now: Instant) -> Result<Revision, Problem> {
        limits::check_size("global state", request.value.text().len(), limits::GLOBAL_STATE_BYTES)?;
        let caller = self.caller(pod, &request.run_id, now)?;
        self.role.publish(caller, request, &self.cluster.members, &self.tick)?;
        Ok(self.tick.promise())
    }

    pub fn handle_permit(
        &mut self,
        pod: &PodUid,
        request: TakePermit,
        now: Instant,
    ) -> Result<(Permit, Revision), Problem> {
        let caller = self.caller(pod, &request.run_id, now)?;
        let shards = self.workload.shards_mut().ok_or_else(shards::no_permits)?;
        let (permit, counted_in) = shards.take_permit(caller, &request, &self.cluster.settings, &mut self.tick)?;
        Ok((permit, counted_in.unwrap_or(self.commit.view()?.revision())))
    }

    /// Guards every call that changes the ledger, and every final refusal: a deposed leader's would be out of date.
    pub(super) fn check_leading(&self, now: Instant) -> Result<&View, Problem> {
        if !self.authority.may_change(now) {
            return Err(Code::Unavailable.because("this replica cannot reach the Kubernetes API"));
        }
        if !self.cluster.pods.are_listed() {
            return Err(Code::Unavailable.because("the pods are still being listed"));
        }
        self.commit.view()
    }

    fn caller(&mut self, pod: &PodUid, run_id: &RunId, now: Instant) -> Result<MemberId, Problem> {
        self.set_time(now);
        self.still_alive(self.check_leading(now)?.find(pod, run_id), now)
    }

    /// Passes a member that is alive in the stored ledger, if it also is in the working one: a write that removes
    /// its grants may land without our hearing of it.
    fn still_alive(&self, stored: Option<MemberId>, now: Instant) -> Result<MemberId, Problem> {
        let Some(id) = stored else {
            self.check_leading(now)?;
            return Err(Code::NotRegistered.because("this run is not registered, or has been declared failed"));
        };
        match self.cluster.members.get(&id).is_some_and(Member::is_alive) || Mutant::RenewBehindARemoval.is_on() {
            true => Ok(id),
            false => Err(Code::Unavailable.because("this registration is ending")),
        }
    }

    /// No longer than a successor would wait for, whichever of our writes it finds.
    fn lease(&self) -> Duration {
        let wanted = self.cluster.settings.tolerance.heartbeat_timeout.min(self.authority.longest_lease);
        self.commit.written().map(|ledger| ledger.bounds.lease()).fold(wanted.min(self.leases.longest()), Duration::min)
    }

    fn long_poll(&self) -> Option<Duration> {
        let crowded = self.leaders_workers.max(self.cluster.settings.max_workers as usize) >= CROWD;
        crowded.then(|| (self.lease() / 5).min(LONGEST_POLL))
    }

    fn take_endings(&mut self, pod: &PodUid, endings: &[Ended]) {
        let Self { cluster: Cluster { members, settings, .. }, workload, tick, .. } = self;
        let attempts = workload.shards_mut().map(|shards| shards.take_endings(pod, endings, members, settings, tick));
        attempts.into_iter().flatten().for_each(|attempt| self.conclude(attempt));
    }

    fn take_report(&mut self, id: MemberId, heartbeat: Heartbeat, told: &Assignment) {
        if heartbeat.leaving {
            self.depart(Departure::leaving(id));
        }
        let Self { cluster, tick, .. } = self;
        self.workload.ranks_mut().into_iter().for_each(|ranks| ranks.take_report(id, &heartbeat, cluster, tick));
        let Cluster { members, group, .. } = cluster;
        self.role.take_report(id, &heartbeat, tick);
        members.pass_check(id, heartbeat.checked, tick);
        members.set_peer_port(id, heartbeat.peer_port, tick);
        match &mut self.workload {
            Workload::Service(shards) => {
                members.set_peer(id, heartbeat.shard_directories.as_ref().and_then(|it| it.peer.as_ref()), tick);
                let attempts = shards.take_report(id, &heartbeat, told, cluster, tick);
                attempts.into_iter().for_each(|attempt| self.conclude(attempt));
            }
            Workload::Ranks(_) => {
                self.progress.note_step(heartbeat.step.filter(|_| !group.is_idle()), tick);
                if heartbeat.finished_epoch == Some(group.epoch) {
                    members.set_finished(id, tick);
                }
            }
        }
        for failure in heartbeat.failures.into_iter().take(limits::REPORTED_FAILURES) {
            if self.cluster.members.is_news(id, &failure, &mut self.tick) {
                self.fail_process(id, failure);
            }
        }
    }
}
