//! The agent's side of the protocol: register, send heartbeats, unregister. Only `client`, `stream`, `lease_reader` and
//! `resolver` have I/O.

mod activity;
mod application;
mod client;
mod epoch_report;
mod lease;
mod lease_reader;
mod link;
mod offers;
mod progress;
mod resolver;
mod self_renewal;
mod stream;

use std::{
    path::PathBuf,
    time::{Duration, Instant},
};

use jiff::Timestamp;

use self::{
    activity::Activity,
    link::{Attempt, Link, Replica},
    offers::Offers,
    self_renewal::SelfRenewer,
};
pub use self::{
    application::Application,
    client::{Client, Connection},
    epoch_report::RankReports,
    lease::{DirectoryUse, HeldGrant, Lease, Usage, earliest},
    lease_reader::LeaseReader,
    self_renewal::{LeaseRead, Sighting},
};
use crate::protocol::{
    Action, Answer, Assignment, CHECK_FAILED, Capability, CheckpointTrouble, Code, DirectoryReport, Duty, GroupState,
    Heartbeat, Mode, OfferCheckpoints, PrepareOrder, Problem, ProcessFailure, ProcessSettings, Register, RunId,
    ShardId, Unregister, is_default,
};

/// How long to keep trying to unregister, with no checkpoint to hand in. Without it the grants wait for proof, or for
/// the lease to run out.
const UNREGISTER_TIMEOUT: Duration = Duration::from_secs(5);
/// How long work that has been told to stop may hold up the end of the notice.
const RELEASE_WAIT: Duration = Duration::from_secs(1);

pub struct Session {
    pub lease: Lease,
    pub activity: Activity,
    pub application: Application,
    /// How long work may go on after [`Self::give_notice`].
    pub notice_seconds: u16,
    /// Where the router listens for its peers, if not on the routing port.
    pub peer_port: Option<u16>,
    /// What is wrong with the directory of the checkpoint files.
    pub directory_trouble: Option<CheckpointTrouble>,
    /// It has each shard's state directory, under the shard's number.
    pub state_directories: Option<PathBuf>,
    /// The run id in it is the first registration's. Later ones add a number.
    identity: Register,
    registrations: u32,
    /// When `identity.started_at` was.
    started: Instant,
    stage: Stage,
    link: Link,
    self_renewer: SelfRenewer,
    offers: Offers,
    /// What the last heartbeat said, less what is no news.
    told: Heartbeat,
    /// As last heard. A PerWorker process outlives a registration, and still has its grace.
    process: ProcessSettings,
    /// The worker has said that it is leaving, and works on until then at the latest.
    notice_end: Option<Instant>,
    /// With the time by which everything must be handed over.
    departure: Option<(Departure, Instant)>,
}

/// Why the agent is shutting down.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Departure {
    pub exit_code: i32,
    pub failure: Option<ProcessFailure>,
}

#[derive(Clone, Copy, PartialEq)]
enum Stage {
    Registering,
    Member,
    /// The registration has ended. Another begins when all work has stopped, and its checkpoints are handed in.
    Dismissed,
    Unregistering {
        until: Instant,
    },
    Done,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Call {
    pub attempt: Attempt,
    pub request: Request,
}

#[derive(Clone, Debug, PartialEq)]
#[expect(clippy::large_enum_variant, reason = "nearly every request is a heartbeat")]
pub enum Request {
    Register(Register),
    Heartbeat(Heartbeat),
    Unregister(Unregister),
    Offer(OfferCheckpoints),
}

/// A heartbeat has an answer; the other calls only succeed.
pub type Reply = Result<Option<Answer>, Problem>;

impl Session {
    /// The run id in `identity` must leave room for four more characters.
    pub fn new(identity: Register, now: Instant) -> Self {
        Self {
            lease: Lease::new(identity.capabilities.contains(&Capability::ShardDirectories)),
            activity: Activity::default(),
            application: Application::default(),
            notice_seconds: 0,
            peer_port: None,
            directory_trouble: None,
            state_directories: None,
            identity,
            registrations: 0,
            started: now,
            stage: Stage::Registering,
            link: Link::new(now),
            self_renewer: SelfRenewer::default(),
            offers: Offers::default(),
            told: Heartbeat::default(),
            process: ProcessSettings::default(),
            notice_end: None,
            departure: None,
        }
    }

    pub fn run_id(&self) -> RunId {
        format!("{}-{:x}", self.identity.run_id, self.registrations % 0x1000).into()
    }

    /// A sidecar's application acts as a PerWorker process does, whatever the spec says.
    pub fn mode(&self) -> Option<Mode> {
        self.lease.assignment().map(|it| if self.identity.sidecar { Mode::PerWorker } else { it.process.mode })
    }

    /// The shards that the application may prepare for.
    pub fn preparations(&self) -> &[PrepareOrder] {
        match self.lease.assignment() {
            Some(assignment) if !self.lease.has_directories() => &assignment.prepare,
            _ => &self.activity.preparations,
        }
    }

    pub fn state_directory(&self, shard: ShardId) -> Option<PathBuf> {
        self.state_directories.as_ref().map(|all| all.join(shard.to_string()))
    }

    pub fn replica(&self) -> Replica {
        self.link.replica()
    }

    /// Says that the worker's process, or a shard that is starting, now runs.
    pub fn mark_ready(&mut self, shard: Option<ShardId>) {
        match shard.map(|shard| self.lease.grant_mut(Duty::Shard(shard))) {
            None => self.application.ready = true,
            Some(Some(grant)) if grant.usage == Usage::Starting => grant.usage = Usage::Running,
            Some(_) => {}
        }
    }

    /// Tells the operator that the worker is leaving, and departs when the operator has stopped its work. So all ranks
    /// are signalled together, and a shard runs until its next holder is prepared.
    pub fn give_notice(&mut self, now: Instant) {
        self.notice_end.get_or_insert(now + Duration::from_secs(self.notice_seconds.into()));
    }

    pub fn follow_notice(&mut self, now: Instant) {
        let Some(end) = self.notice_end.filter(|_| !self.is_departing()) else { return };
        let (holding, ranks) = (self.lease.holding(), self.activity.running_epoch.is_some());
        let connected = self.stage == Stage::Member && !self.link.is_down(now);
        let group_runs = self.lease.assignment().is_some_and(|it| it.group == GroupState::Running);
        if now >= end || !connected || (holding.is_empty() && !ranks) {
            self.depart(Departure::default(), now);
        } else if !(ranks && group_runs) && holding.iter().all(|it| self.lease.stop_by(it.duty, now).is_some()) {
            self.notice_end = Some(end.min(now + RELEASE_WAIT));
        }
    }

    /// Begins to shut down: everything is handed over within the stop grace. The first reason given stands.
    pub fn depart(&mut self, departure: Departure, now: Instant) {
        let (_, deadline) = self.departure.get_or_insert((departure, now + self.process.stop_grace()));
        self.lease.close(*deadline);
    }

    /// The worker is unfit, and leaves as failed.
    pub fn fail_check(&mut self, failure: ProcessFailure, now: Instant) {
        self.depart(Departure { exit_code: CHECK_FAILED, failure: Some(failure) }, now);
    }

    /// Stops speaking for this registration, without saying that its work has ended.
    pub fn abandon(&mut self, now: Instant) {
        self.lease.close(now + self.process.failure_grace());
        self.stage = Stage::Dismissed;
    }

    pub fn departs_by(&self) -> Option<Instant> {
        self.departure.as_ref().map(|(_, deadline)| *deadline)
    }

    pub fn is_departing(&self) -> bool {
        self.departure.is_some()
    }

    /// Whether it departs as failed.
    pub fn has_failed(&self) -> bool {
        self.departure.as_ref().is_some_and(|(it, _)| it.failure.is_some())
    }

    pub fn is_dismissed(&self) -> bool {
        self.stage == Stage::Dismissed
    }

    /// Present when there is nothing left to do.
    pub fn exit_code(&self) -> Option<i32> {
        self.departure.as_ref().filter(|_| self.stage == Stage::Done).map(|(departure, _)| departure.exit_code)
    }

    /// The call to make now, if any. `busy` says that a process is alive which a departure must wait for.
    pub fn poll_call(&mut self, busy: bool, now: Instant) -> Option<Call> {
        let stage = self.stage;
        self.move_on(busy, now);
        let run_id = self.run_id();
        let mut request = match self.stage {
            Stage::Dismissed if self.has_more_to_offer(now) => self.offer(),
            Stage::Dismissed | Stage::Done => return None,
            Stage::Registering => {
                Request::Register(Register { run_id, started_at: self.started_at(now), ..self.identity.clone() })
            }
            Stage::Member => Request::Heartbeat(self.report(run_id)),
            Stage::Unregistering { .. } => {
                let failure = self.departure.as_ref().and_then(|(departure, _)| departure.failure.clone());
                Request::Unregister(Unregister {
                    run_id,
                    failure,
                    checkpoints: self.lease.final_checkpoints(true),
                    ended: self.lease.endings(),
                })
            }
        };
        let news = stage != self.stage || matches!(&request, Request::Heartbeat(report) if *report != self.told);
        let leaseless = matches!(self.stage, Stage::Registering | Stage::Dismissed);
        let Some(attempt) = self.link.attempt(news, leaseless, now) else { return self.poll_offer(now) };
        if let Request::Heartbeat(heartbeat) = &mut request {
            self.told = heartbeat.clone();
            (heartbeat.sequence, heartbeat.immediate) = (attempt.number, attempt.urgent);
            heartbeat.patient = self.link.is_patient();
            let extensible = self.self_renewer.takes_extension(&self.lease, now);
            heartbeat.extend_after_milliseconds =
                extensible.then(|| self.link.longest_hold(&attempt).as_millis() as u16);
            heartbeat.metrics.clone_from(&self.activity.metrics);
            heartbeat.load.clone_from(&self.activity.load);
            heartbeat.step = self.activity.progress.step();
            heartbeat.training = self.activity.ranks.report().map(Box::new);
        }
        Some(Call { attempt, request })
    }

    /// The read of the operator's Lease to make now, if any. It is asked for after [`Self::poll_call`].
    pub fn poll_read(&mut self, now: Instant) -> Option<LeaseRead> {
        (self.stage == Stage::Member && self.link.has_tried_all()).then(|| self.self_renewer.poll(&self.lease, now))?
    }

    pub fn handle_sighting(&mut self, read: &LeaseRead, mut sighting: Sighting, now: Instant) {
        sighting.address.take().into_iter().for_each(|address| self.link.learn_of_leader(address, now));
        self.self_renewer.handle_sighting(read, sighting, &mut self.lease, now);
    }

    /// Whether the reply to a call still matters.
    pub fn awaits(&self, call: &Call) -> bool {
        let (run_id, expected) = match &call.request {
            Request::Register(it) => (&it.run_id, self.stage == Stage::Registering),
            Request::Heartbeat(it) => (&it.run_id, self.stage == Stage::Member),
            Request::Unregister(it) => (&it.run_id, matches!(self.stage, Stage::Unregistering { .. })),
            Request::Offer(_) => return true,
        };
        expected && *run_id == self.run_id()
    }

    pub fn handle_reply(&mut self, call: &Call, reply: Reply, now: Instant) {
        if !self.awaits(call) {
            return;
        }
        let attempt = &call.attempt;
        if let (Request::Offer(_) | Request::Unregister(_), Err(problem)) = (&call.request, &reply) {
            self.offers.handle_failure(problem, now);
        }
        if let Request::Offer(offer) = &call.request {
            return self.handle_offer_reply(offer, attempt, reply.is_ok(), now);
        }
        let is_bystander = matches!(&reply, Ok(Some(answer)) if self.is_bystander(&answer.assignment));
        match reply {
            Ok(Some(answer)) if self.lease.handle_answer(&answer, attempt.sent, now) => {
                self.link.handle_success(attempt, Some(&answer), now);
                if is_bystander {
                    self.told.revision = answer.revision;
                    self.link.let_news_spread(answer.assignment.world_size, now);
                }
                self.self_renewer.handle_answer(&answer, attempt.sent);
                self.follow(&answer, now);
            }
            Ok(Some(_)) => self.link.handle_failure(attempt, now),
            Ok(None) => {
                self.link.handle_success(attempt, None, now);
                self.stage = if self.stage == Stage::Registering { Stage::Member } else { Stage::Done };
            }
            Err(Problem { lease_extension: Some(extension), .. }) => {
                match self.self_renewer.handle_extension(&extension, attempt.sent, &mut self.lease, now) {
                    Some(lease) => self.link.handle_extension(attempt, lease, now),
                    None => self.link.handle_failure(attempt, now),
                }
            }
            Err(problem) => {
                self.link.handle_failure(attempt, now);
                self.handle_refusal(&problem, now);
            }
        }
    }

    /// When to call [`Self::poll_call`] and look at the lease again, if nothing happens before.
    pub fn deadline(&self, now: Instant) -> Option<Instant> {
        let calling = match self.stage {
            Stage::Dismissed => self.has_more_to_offer(now).then(|| self.link.deadline()),
            Stage::Done => None,
            Stage::Member => earliest([Some(self.link.deadline()), self.offers.deadline()]),
            Stage::Registering | Stage::Unregistering { .. } => Some(self.link.deadline()),
        };
        earliest([
            calling,
            self.self_renewer.deadline(now),
            self.lease.deadline(now),
            self.notice_end.filter(|_| !self.is_departing()),
            self.departs_by().filter(|_| self.hands_on_state(now)),
        ])
    }

    /// A member's offers go beside its heartbeats, so that neither waits for the other.
    fn poll_offer(&mut self, now: Instant) -> Option<Call> {
        let unstored = self.stage == Stage::Member && self.lease.unstored().next().is_some();
        let due = self.offers.poll(unstored, self.checkpoint_interval(), now);
        due.then(|| Call { attempt: self.link.side_attempt(now), request: self.offer() })
    }

    fn offer(&self) -> Request {
        Request::Offer(OfferCheckpoints { checkpoints: self.lease.unstored().collect(), ended: self.lease.endings() })
    }

    fn handle_offer_reply(&mut self, offer: &OfferCheckpoints, attempt: &Attempt, stored: bool, now: Instant) {
        if stored {
            offer.checkpoints.iter().for_each(|it| self.lease.note_stored(it.shard, it.token, it.sequence));
            offer.ended.iter().for_each(|it| self.lease.note_ending_stored(it));
            self.offers.handle_success(attempt.sent, self.checkpoint_interval());
        }
        match self.stage {
            Stage::Dismissed if stored => self.link.handle_success(attempt, None, now),
            Stage::Dismissed => self.link.handle_failure(attempt, now),
            _ => {}
        }
    }

    /// There is no time limit: without an operator the agent has nothing better to do, and a pod's grace ends in SIGKILL.
    fn has_more_to_offer(&self, now: Instant) -> bool {
        !self.offers.are_refused(now) && (self.lease.unstored().next().is_some() || !self.lease.endings().is_empty())
    }

    fn checkpoint_interval(&self) -> Duration {
        self.lease.assignment().and_then(|it| it.sharding).map(|it| it.checkpoint_interval()).unwrap_or_default()
    }

    /// Whether this is a new epoch that asks nothing of the worker, so that the operator does not wait for its echo.
    fn is_bystander(&self, new: &Assignment) -> bool {
        let is_told = self.told.revision == self.lease.revision();
        self.lease.assignment().filter(|old| is_told && old.epoch != new.epoch).is_some_and(|old| {
            let Assignment { epoch, world_size, rank, position, .. } = **old;
            **old
                == Assignment { epoch, world_size, rank, position, coordinator: old.coordinator.clone(), ..new.clone() }
        })
    }

    fn follow(&mut self, answer: &Answer, now: Instant) {
        self.process = answer.assignment.process;
        self.activity.failures.retain(|failure| failure.number > answer.assignment.failures_seen);
        match answer.assignment.group {
            GroupState::Succeeded => self.depart(Departure::default(), now),
            GroupState::Failed => self.depart(Departure { exit_code: 1, failure: None }, now),
            _ => {}
        }
    }

    fn handle_refusal(&mut self, problem: &Problem, now: Instant) {
        if problem.action == Action::Retry {
            return;
        }
        if problem.action == Action::Stop {
            let expected = problem.is(Code::ClusterSucceeded) || problem.is(Code::PodRetired);
            self.depart(Departure { exit_code: i32::from(!expected), failure: None }, now);
        }
        self.abandon(now);
    }

    /// Whether a departure waits for a state directory to reach its heir, which it does for its grace at most.
    fn hands_on_state(&self, now: Instant) -> bool {
        let Some(assignment) = self.lease.assignment().filter(|_| self.stage == Stage::Member) else { return false };
        let (DirectoryReport { peer, has_files, has_version, .. }, orders) =
            (&self.activity.directory, assignment.directories.as_deref());
        let has_own = peer.is_some() && (*has_files || *has_version) && !orders.is_some_and(|it| it.settled);
        (has_own
            || orders.is_some_and(|it| !it.receive.is_empty())
            || !self.activity.shard_directories.versions.is_empty())
            && !matches!(assignment.group, GroupState::Succeeded | GroupState::Failed)
            && self.departure.as_ref().is_some_and(|(it, deadline)| it.failure.is_none() && now < *deadline)
    }

    /// Takes the steps that wait for work to end.
    fn move_on(&mut self, busy: bool, now: Instant) {
        if !self.lease.holding().is_empty() || self.activity.running_epoch.is_some() {
            return;
        }
        self.stage = match (self.stage, self.is_departing()) {
            (_, true) if busy || self.hands_on_state(now) => return,
            (Stage::Dismissed | Stage::Unregistering { .. }, _) if self.has_more_to_offer(now) => return,
            (Stage::Dismissed, true) => Stage::Done,
            // A registration may be under way, but one that holds nothing is not worth waiting for.
            (Stage::Registering, true) => Stage::Unregistering { until: now + UNREGISTER_TIMEOUT / 10 },
            (Stage::Member, true) => Stage::Unregistering { until: now + UNREGISTER_TIMEOUT },
            (Stage::Unregistering { until }, _) if now >= until => Stage::Done,
            (Stage::Dismissed, false) => {
                self.registrations += 1;
                (self.lease, self.offers) = (Lease::new(self.lease.has_directories()), Offers::default());
                self.activity.reset();
                Stage::Registering
            }
            (stage, _) => stage,
        };
    }

    /// A sidecar outlives the application's container. An end of that which has ended one registration must not
    /// count against the next, so later ones date from now, rounded up.
    fn started_at(&self, now: Instant) -> Option<Timestamp> {
        let renewed = self.identity.sidecar && self.registrations > 0;
        let age = if renewed { now - self.started + Duration::from_secs(1) } else { Duration::ZERO };
        self.identity.started_at.map(|start| start + age)
    }

    fn report(&self, run_id: RunId) -> Heartbeat {
        let application = Some(&self.application).filter(|_| self.mode() == Some(Mode::PerWorker));
        let is_prepared = |it: &PrepareOrder| {
            let is_shown = self.preparations().binary_search_by_key(&it.preparation, |it| it.preparation).is_ok();
            is_shown && application.is_none_or(|application| application.is_prepared(&it.preparation))
        };
        let moves = self.lease.assignment().into_iter().flat_map(|it| &it.prepare).filter(|it| !it.standby);
        Heartbeat {
            run_id,
            revision: self.lease.revision(),
            holding: self.lease.holding(),
            checkpoints: self.lease.final_checkpoints(false),
            ended: self.lease.endings(),
            unstorable: self.lease.unstorable(self.directory_trouble),
            running_epoch: self.activity.running_epoch,
            finished_epoch: self.activity.finished_epoch,
            checked: self.activity.checked,
            failures: self.activity.failures.clone(),
            // A worker that leaves as failed says so when it unregisters.
            leaving: self.notice_end.is_some() || self.departure.as_ref().is_some_and(|(it, _)| it.failure.is_none()),
            notice_seconds: self.notice_seconds,
            unready: application.map_or(self.activity.unready, |application| !application.ready),
            preparing: moves.filter(|it| !is_prepared(it)).map(|it| it.preparation.shard).collect(),
            peer_port: self.peer_port,
            directory: Some(&self.activity.directory).filter(|it| it.peer.is_some()).cloned().map(Box::new),
            shard_directories: Some(&self.activity.shard_directories)
                .filter(|it| !is_default(*it))
                .cloned()
                .map(Box::new),
            ..Heartbeat::default()
        }
    }
}
