//! One pass: each part's rules, once and in order.

use std::time::{Duration, Instant};

use super::{
    Cluster, Departure, Directive, Engine, Outcome, Ranks, Submission,
    failures::{Joined, Running},
    group::{Headcount, Lineup, sort_for_admission},
    ledger::{Cause, Member},
    ranks::Correction,
    shards::{Attempt, Missed, Shards},
    workload::{Restart, Retirement},
};
use crate::protocol::{FailureReason, ProcessFailure, WorkerState};

/// How often an engine that may change nothing looks whether it may again.
const RECHECK: Duration = Duration::from_millis(250);

impl Engine {
    /// Returns when to call again if no input comes first.
    pub fn advance(&mut self, now: Instant) -> Option<Instant> {
        self.set_time(now);
        self.tick.begin_pass();
        if !self.authority.may_change(now) {
            return Some(now + RECHECK);
        }
        if !self.cluster.pods.are_listed() {
            return None;
        }
        self.follow_restart();
        let overdue = self.cluster.group.follow_deadline(&self.cluster.settings, &mut self.tick);
        self.end(overdue);
        // Whose fault a failure is depends on this, and a new leader's first pass may find one.
        self.rollout.follow_version(&self.cluster, &mut self.tick);
        self.depart_all(|it| it.cluster.members.follow_pods(&it.cluster.pods, &mut it.tick));
        self.follow_directive();
        self.follow_checkpoint_request();
        self.judge_disconnects();
        self.judge_liveness();
        self.judge_late_grants();
        self.follow_group_stop();
        self.follow_blame();
        self.shed_idle_workers();
        self.form_group();
        self.judge_health();
        self.keep_pods();
        self.place_grants();
        self.end(self.workload.shards().and_then(|shards| shards.outcome(&self.cluster.settings)));
        self.workload.ranks_mut().into_iter().for_each(|ranks| ranks.follow_group(&self.cluster, &mut self.tick));
        self.cluster.members.forget_departed(&mut self.tick).into_iter().for_each(|id| self.workload.forget(id));
        let ledger = self.ledger();
        self.commit.batch_joins(&ledger, &mut self.tick);
        self.commit.batch_offers(&ledger, &mut self.tick);
        self.tick.next_pass()
    }

    /// Forgives all failures, and starts the work afresh.
    fn follow_restart(&mut self) {
        if self.requests.take_restart(&self.cluster.settings) {
            if self.cluster.group.has_ended() && !self.cluster.has_template() {
                self.cluster.members.recall(&mut self.tick);
            }
            self.cluster.group.reopen();
            self.cluster.pods.reset_back_off();
            self.cluster.blame.reset();
            self.failures.forgive();
            if self.workload.restart(&self.cluster.group, &mut self.tick) == Restart::OnNewPods {
                self.cluster.pods.renew_all();
            }
        }
    }

    fn follow_directive(&mut self) {
        if let Some(Submission { id, directive, .. }) = self.requests.pending(&self.cluster.members) {
            let result = directive.and_then(|directive| self.carry_out(directive));
            self.requests.answer(id, result);
        }
    }

    /// Also in a cluster that has failed, where the checkpoint may be the cause.
    fn follow_checkpoint_request(&mut self) {
        let Self { requests, workload, tick, .. } = self;
        requests.follow_checkpoint(tick.revision(), |shard, checkpoint| {
            workload.shards_mut().ok_or("the cluster has no shards")?.replace_checkpoint(shard, checkpoint, tick)
        });
    }

    fn carry_out(&mut self, directive: Directive) -> Result<(), String> {
        let Self { cluster, tick, .. } = self;
        let (members, finishing) = (&cluster.members, cluster.is_finishing());
        let restartable = |id| match finishing && members[&id].is_active() {
            true => Err("some ranks have finished, and could not be restarted"),
            false => Ok(id),
        };
        match directive {
            _ if cluster.group.has_ended() => return Err("the cluster has ended".into()),
            Directive::Promote { worker } => {
                let next = cluster.line().skip(1).find(|(_, it)| it.is_active()).ok_or("nobody is next in line");
                let id = if let Some(worker) = worker { members.active(&worker)? } else { next?.0 };
                cluster.group.promote(restartable(id)?, members);
            }
            Directive::Move { shard, worker } => {
                let shards = self.workload.shards_mut().ok_or("the cluster has no shards")?;
                shards.move_by_hand(&shard, &worker, cluster, tick)?;
            }
            Directive::Drain { worker } => {
                let id = restartable(members.staying(&worker)?)?;
                self.depart(Departure::leaving(id));
            }
        }
        Ok(())
    }

    fn judge_disconnects(&mut self) {
        let Self { cluster, failures, tick, .. } = self;
        let Some(ranks) = self.workload.ranks_mut() else { return };
        match ranks.correct_presumption(failures.last(), &cluster.pods) {
            Some(Correction { actual, excused: true, counted }) => failures.excuse(&actual.worker, counted),
            Some(Correction { actual, counted: true, .. }) => {
                let outcome = failures.correct_incident(actual, &cluster.settings, tick);
                self.end(outcome);
            }
            _ => {}
        }
        self.depart_all(|it| {
            it.workload.ranks_mut().map_or_else(Vec::new, |ranks| ranks.disconnected(&it.cluster, &mut it.tick))
        });
    }

    fn judge_liveness(&mut self) {
        self.depart_all(|it| it.cluster.members.timed_out(&it.leases, &it.cluster.settings, &mut it.tick));
        self.depart_all(|Self { cluster, workload, role, commit, tick, .. }| {
            let mut orders = workload.stop_orders(cluster);
            orders.extend(role.stop_order());
            orders.retain(|(_, revision)| commit.view().is_ok_and(|stored| *revision <= stored.revision()));
            let process = cluster.group.process();
            let allowed =
                process.stop_grace().max(process.failure_grace()) + cluster.settings.tolerance.heartbeat_timeout;
            cluster.members.overdue(orders, allowed, tick)
        });
        self.cluster.members.mark_silent(self.authority.since, &mut self.tick);
        self.cluster.members.end_leases(&self.leases, &self.cluster.settings, &mut self.tick);
        self.cluster.members.mark_unheard(&self.leases, &self.cluster.settings, &mut self.tick);
    }

    /// Ends the job when every rank has finished, and a group stop when every rank has stopped.
    fn follow_group_stop(&mut self) {
        let Self { cluster, tick, .. } = self;
        if cluster.group.world_size() > 0 && cluster.line().all(|(_, member)| member.finished) {
            return self.end(Some(Outcome::Succeeded));
        }
        self.workload.ranks_mut().into_iter().for_each(|ranks| ranks.follow_finish(cluster, tick));
        let Some(ranks) = self.workload.ranks_mut().filter(|ranks| ranks.is_stopping()) else { return };
        if cluster.line().any(|(_, member)| !member.is_active()) {
            self.sizing.hold_places(tick.now);
        }
        let Some(cause) = ranks.finish_stop(cluster) else { return };
        cluster.group.set_idle();
        if let Cause::Process(failure) | Cause::Worker(failure) = cause {
            self.fail_group(failure);
        }
    }

    /// Judges the trials of work in another place, and takes workers out of the places that it is to be tried without.
    fn follow_blame(&mut self) {
        let winding_down = self.is_winding_down();
        let Self { cluster, workload, failures, progress, tick, .. } = self;
        let Cluster { settings, pods, members, group, blame } = cluster;
        progress.follow(failures.counts().consecutive, settings);
        let running = Running {
            ranks: !winding_down && !group.is_idle() && !progress.is_behind(),
            shards: workload.shards().map(Shards::table),
            two_versions: self.rollout.is_under_way(),
        };
        failures.take_back(blame.follow(&running, Joined { settings, members, pods }, tick));
        if winding_down {
            return;
        }
        let (replaced, demoted) = blame.displace(Joined { settings, members, pods });
        demoted.into_iter().for_each(|id| self.demote(id));
        replaced.into_iter().for_each(|id| self.depart(Departure::leaving(id)));
    }

    /// Whether the group has ended or is stopping, so that neither its size nor its health is judged.
    fn is_winding_down(&self) -> bool {
        self.cluster.group.has_ended() || self.workload.ranks().is_some_and(Ranks::is_stopping)
    }

    fn shed_idle_workers(&mut self) {
        let needed = self.workload.workers_needed(&self.cluster.settings);
        self.sizing.limit(&mut self.cluster.settings, needed);
    }

    fn form_group(&mut self) {
        if self.is_winding_down() {
            return;
        }
        let Self { cluster, workload, rollout, sizing, tick, .. } = self;
        cluster.settings.allow_running_size(cluster.group.running_size());
        cluster.group.drop_lost_promotion(&cluster.members);
        let untried = workload.untried(rollout, cluster);
        let headcount = Headcount::new(cluster, untried.len());
        if let Some(next) = workload.next_epoch(sizing, headcount, &self.failures, cluster, tick) {
            let mut waiting = cluster.members.select(Member::is_waiting);
            waiting.retain(|id| !untried.contains(id));
            sort_for_admission(&mut waiting, &rollout.take_passed(), &workload.serving(cluster), cluster);
            let lineup = Lineup::new(next.size, waiting, &workload.busy(cluster), cluster);
            cluster.members.line_up(&lineup, tick);
            cluster.group.begin_epoch(next, lineup, &cluster.members, &cluster.settings, tick);
            cluster.settings.allow_running_size(cluster.group.running_size());
            sizing.release_places();
        }
        let Cluster { settings, members, .. } = cluster;
        if members.count(Member::is_active) >= headcount.full.max(settings.min_workers.min(settings.wanted)) {
            let joining = members.select(|member| member.state == WorkerState::Joining);
            joining.into_iter().for_each(|id| members.set_state(id, WorkerState::Spare, tick));
        }
    }

    fn judge_health(&mut self) {
        if self.is_winding_down() {
            return self.failures.follow_health(false, &self.cluster.settings, &mut self.tick);
        }
        let Self { cluster: Cluster { settings, members, group, .. }, failures, tick, .. } = self;
        let healthy = group.follow_floor(members, settings);
        let outcome = failures.follow_shortage(members.count(Member::is_staying), group.floor, settings, tick);
        failures.follow_health(healthy && !self.progress.is_behind(), settings, tick);
        self.end(outcome);
    }

    fn keep_pods(&mut self) {
        if !self.cluster.has_template() {
            return;
        }
        for start in self.cluster.pods.take_failed_starts(&self.cluster.settings, &mut self.tick) {
            self.fail_start(start);
        }
        if self.cluster.group.has_ended() {
            return;
        }
        self.relax_avoidance();
        let mut old = Vec::new();
        if self.rollout.follow_version(&self.cluster, &mut self.tick) {
            let Retirement { workers, starts_over } =
                self.workload.retire(&mut self.rollout, &self.cluster, &mut self.tick);
            if starts_over {
                self.cluster.group.start_over();
            }
            workers.into_iter().for_each(|id| self.depart(Departure::leaving(id)));
            old.extend(self.cluster.old_workers().into_iter().filter_map(|id| self.cluster.index_of(id)));
        }
        let serving = self.workload.serving(&self.cluster);
        self.depart_all(|Self { cluster: Cluster { settings, pods, members, .. }, leases, tick, .. }| {
            let (size, surge) =
                if settings.is_suspended() { (0, 0) } else { (settings.wanted + settings.spares, settings.max_surge) };
            let mut departures = pods.surge(&old, surge as usize, &serving, members);
            departures.extend(pods.shrink(size as usize, &serving, members));
            pods.grow(size as usize, leases.is_held(), members);
            departures.extend(pods.replace(&serving, members, settings, tick));
            departures
        });
    }

    fn relax_avoidance(&mut self) {
        let Cluster { settings, pods, members, blame, .. } = &mut self.cluster;
        let (must, patience) = blame.last_resort(Joined { settings, members, pods });
        if pods.relax_avoidance(&blame.excluded(), must, patience, &mut self.tick) {
            blame.call_off_trials();
        }
    }

    fn judge_late_grants(&mut self) {
        let (settings, tick) = (&self.cluster.settings, &mut self.tick);
        let message = Some(format!("it was not running after {} s", settings.tolerance.start_timeout.as_secs()));
        for (shard, id) in self.workload.shards_mut().map(|it| it.revoke_late(settings, tick)).unwrap_or_default() {
            let (reason, shard, message) = (FailureReason::StartTimedOut, Some(shard), message.clone());
            let failure = ProcessFailure { reason, shard, message, ..Default::default() };
            match self.cluster.settings.completes() {
                true => self.conclude(Attempt { holder: id, failure: Some(failure) }),
                false => self.fail_process(id, failure),
            }
        }
    }

    fn place_grants(&mut self) {
        let Self { cluster, workload, rollout, role, leases, tick, .. } = self;
        cluster.group.follow_settings(&cluster.settings);
        leases.follow_settings(&cluster.settings, cluster.members.leases_end(leases), tick);
        role.reclaim(&cluster.members, tick);
        for Missed { shard, target, step } in
            workload.shards_mut().into_iter().flat_map(|it| it.reclaim(cluster, rollout, tick)).collect::<Vec<_>>()
        {
            if rollout.is_on_trial(target, cluster) {
                let (worker, seconds) =
                    (&cluster.members[&target].worker, cluster.settings.balance.move_timeout.as_secs());
                let cause = match step {
                    Some(step) => format!("{worker} did not {step} shard {shard} in {seconds} s"),
                    None => format!("the state of shard {shard} could not be copied to {worker}"),
                };
                rollout.pause(cause, tick);
            }
        }
        leases.follow_hold(&cluster.settings, tick);
        if !leases.is_held() {
            role.place(cluster, tick);
            workload.shards_mut().into_iter().for_each(|shards| shards.schedule(cluster, rollout, tick));
        }
        if let Some(shards) = workload.shards_mut() {
            shards.choose_standbys(cluster, tick);
            shards.trim_history(&cluster.members);
        }
    }
}
