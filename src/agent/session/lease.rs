//! Keeping the lease: what this worker may act on, and by when it must have stopped. No I/O and no clock.

use std::{
    collections::BTreeMap,
    sync::Arc,
    time::{Duration, Instant},
};

use crate::mutant::Mutant;
use crate::protocol::{
    Answer, Assignment, Checkpoint, CheckpointTrouble, Duty, Ended, FinalCheckpoint, GlobalState, Grant, Holding,
    OfferedCheckpoint, OnLeaseLoss, ProcessFailure, Revision, ShardId, ShardName, Token, Unstorable, Variable,
};

/// How long routed requests may take to finish before a shard is stopped. It comes out of the stop grace.
const REQUEST_GRACE: Duration = Duration::from_secs(5);

/// The grants of one registration.
#[derive(Default)]
pub struct Lease {
    revision: Revision,
    assignment: Option<Arc<Assignment>>,
    state: Option<GlobalState>,
    expiry: Option<Expiry>,
    /// When everything must have stopped, because the worker is shutting down or was dismissed.
    closing: Option<Instant>,
    grants: BTreeMap<Duty, HeldGrant>,
    /// Each shard has a state directory, which must be made ready before it starts.
    has_directories: bool,
}

/// The last tenth of a lease is left for the kill to take effect, and for clocks that run apart.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Expiry {
    kill: Instant,
    warn: Instant,
}

/// One grant, and the use that is made of it.
pub struct HeldGrant {
    pub token: Token,
    pub name: Option<ShardName>,
    pub env: Arc<[Variable]>,
    pub usage: Usage,
    pub directory: DirectoryUse,
    /// The latest that is known here.
    pub checkpoint: Option<Checkpoint>,
    /// What the release carries: the last that was written here.
    final_checkpoint: Option<Checkpoint>,
    /// The number of the write that made it, until that is known to be stored.
    unstored: Option<u32>,
    /// The beginning of a later one that is over the limit. The release carries it too, so that its loss is told.
    pub oversized: Option<Checkpoint>,
    writes: u32,
    /// How the shard has ended, if it has, and whether that is known to be stored.
    ending: Option<(Option<ProcessFailure>, bool)>,
    /// Set once the operator has revoked the grant.
    stop_by: Option<Instant>,
    /// The routed requests under way.
    requests: u32,
    /// Until then those requests hold back the news of a revocation from the process.
    finish_by: Option<Instant>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Usage {
    Unused,
    Starting,
    Running,
}

/// Where a grant's state directory stands.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DirectoryUse {
    Absent,
    /// It does not hold what the shard is to start from.
    Unready,
    Ready,
    InUse,
    /// The work has ended in good order. The grant is held until a version has been made.
    Left,
    /// The work has been stopped, and for this reason what it has left makes no version.
    Spoilt(&'static str),
}

impl Lease {
    pub fn new(has_directories: bool) -> Self {
        Self { has_directories, ..Self::default() }
    }

    pub fn has_directories(&self) -> bool {
        self.has_directories
    }

    /// Takes in the answer to a heartbeat that left at `sent`. Returns false for an earlier leader's, which is ignored.
    pub fn handle_answer(&mut self, answer: &Answer, sent: Instant, now: Instant) -> bool {
        if answer.revision < self.revision && !Mutant::ObeyAnEarlierLeader.is_on() {
            return false;
        }
        self.revision = answer.revision;
        self.extend(sent, Duration::from_millis(answer.lease_milliseconds));
        self.state = answer.state.clone().or(self.state.take());

        let mut earlier = std::mem::take(&mut self.grants);
        for granted in &answer.assignment.grants {
            let mut grant = match earlier.get(&granted.duty) {
                Some(old) if old.token == granted.token => earlier.remove(&granted.duty).expect("it was just seen"),
                // The new token is taken up from a later answer, once work under the old one has ended.
                Some(old) if old.usage != Usage::Unused => continue,
                _ => HeldGrant::new(granted, self.has_directories),
            };
            if granted.revoked {
                let grace = answer.assignment.process.stop_grace();
                grant.stop_by.get_or_insert(now + grace);
                grant.finish_by.get_or_insert(now + REQUEST_GRACE.min(grace / 2));
            }
            self.grants.insert(granted.duty, grant);
        }
        for (duty, ended) in earlier.into_iter().filter(|(_, grant)| grant.usage != Usage::Unused) {
            self.grants.insert(duty, HeldGrant { stop_by: Some(now), finish_by: None, ..ended });
        }
        self.assignment = Some(answer.assignment.clone());
        true
    }

    pub(super) fn extend(&mut self, from: Instant, length: Duration) {
        self.expiry = self.expiry.max(Some(Expiry { kill: from + length * 9 / 10, warn: from + length * 17 / 20 }));
    }

    /// Has all work stop by `deadline`, for good.
    pub fn close(&mut self, deadline: Instant) {
        self.closing = earliest([self.closing, Some(deadline)]);
    }

    pub fn revision(&self) -> Revision {
        self.revision
    }

    pub fn assignment(&self) -> Option<&Arc<Assignment>> {
        self.assignment.as_ref()
    }

    pub fn global_state(&self) -> Option<&GlobalState> {
        self.state.as_ref()
    }

    pub fn grants(&self) -> impl Iterator<Item = (Duty, &HeldGrant)> {
        self.grants.iter().map(|(duty, grant)| (*duty, grant))
    }

    pub fn grant(&self, duty: Duty) -> Option<&HeldGrant> {
        self.grants.get(&duty)
    }

    pub fn grant_mut(&mut self, duty: Duty) -> Option<&mut HeldGrant> {
        self.grants.get_mut(&duty)
    }

    /// When all work must have been killed if no answer ever comes again. Absent with `onLeaseLoss: Continue`.
    pub fn ends(&self) -> Option<Instant> {
        self.expiry().map(|expiry| expiry.kill)
    }

    /// Whether the lease is about to run out, or has.
    pub(super) fn is_lapsing(&self, now: Instant) -> bool {
        self.expiry().is_some_and(|expiry| now >= expiry.warn)
    }

    /// By when all work must have been killed. Absent while it may go on.
    pub fn stop_all_by(&self, now: Instant) -> Option<Instant> {
        earliest([self.closing, self.expiry().filter(|_| self.is_lapsing(now)).map(|expiry| expiry.kill)])
    }

    /// By when the work under one grant must have been killed. Absent while it may be started, or go on.
    pub fn stop_by(&self, duty: Duty, now: Instant) -> Option<Instant> {
        earliest([self.stop_all_by(now), self.grants.get(&duty).map_or(Some(now), |grant| grant.told_to_stop_by(now))])
    }

    /// Counts a routed request, if the shard runs and goes on. Returns the token to [finish](Self::finish_request) it by.
    pub fn admit_request(&mut self, duty: Duty, now: Instant) -> Option<Token> {
        let goes_on = self.stop_all_by(now).is_none();
        let grant = self.grant_mut(duty).filter(|it| goes_on && it.usage == Usage::Running && it.stop_by.is_none())?;
        grant.requests += 1;
        Some(grant.token)
    }

    /// Returns whether a revocation was waiting for it.
    pub fn finish_request(&mut self, duty: Duty, token: Token) -> bool {
        let Some(grant) = self.grant_mut(duty).filter(|it| it.token == token) else { return false };
        grant.requests = grant.requests.saturating_sub(1);
        grant.requests == 0 && grant.stop_by.is_some()
    }

    /// Until when a grant may be acted on if no answer ever comes again.
    pub fn good_until(&self, duty: Duty, now: Instant) -> Option<Instant> {
        earliest([self.stop_by(duty, now), self.grant(duty).and_then(|grant| grant.stop_by), self.ends()])
    }

    /// Begins to use a grant. Returns its token, if it may be used.
    pub fn start_using(&mut self, duty: Duty, usage: Usage, now: Instant) -> Option<Token> {
        let usable = self.stop_by(duty, now).is_none();
        let grant = self.grant_mut(duty).filter(|it| usable && it.can_start())?;
        grant.usage = usage;
        if grant.directory == DirectoryUse::Ready {
            grant.directory = DirectoryUse::InUse;
        }
        Some(grant.token)
    }

    pub fn stop_using_all(&mut self, directories: DirectoryUse) {
        self.grants.values_mut().for_each(|grant| grant.stop_using(directories));
    }

    pub fn holding(&self) -> Vec<Holding> {
        let used = self.grants().filter(|(_, grant)| grant.is_held());
        used.map(|(duty, it)| Holding { duty, token: it.token, starting: it.usage == Usage::Starting }).collect()
    }

    /// The checkpoints of the grants that are being released: the revoked ones, or when `leaving`, all.
    pub fn final_checkpoints(&self, leaving: bool) -> Vec<FinalCheckpoint> {
        let is_over = |it: &HeldGrant| !it.is_held() && (it.stop_by.is_some() || leaving);
        let over = self.shards().filter(|(_, it)| is_over(it));
        over.flat_map(|(shard, it)| {
            let checkpoints = it.final_checkpoint.iter().chain(&it.oversized);
            checkpoints.map(move |checkpoint| FinalCheckpoint::new(shard, it.token, checkpoint.clone()))
        })
        .collect()
    }

    /// The checkpoints that are not known to be stored.
    pub fn unstored(&self) -> impl Iterator<Item = OfferedCheckpoint> {
        self.shards().filter_map(|(shard, it)| {
            Some(OfferedCheckpoint::new(shard, it.token, it.unstored?, it.final_checkpoint.clone()?))
        })
    }

    /// The shards that have ended by themselves, as far as that is not known to be stored.
    pub fn endings(&self) -> Vec<Ended> {
        let unstored = self.shards().filter(|(_, it)| !it.is_held()).filter_map(|(shard, it)| {
            let (failure, _) = it.ending.clone().filter(|(_, stored)| !stored)?;
            Some(Ended { shard, token: it.token, failure })
        });
        unstored.collect()
    }

    pub fn note_ending_stored(&mut self, &Ended { shard, token, .. }: &Ended) {
        let grant = self.grant_mut(Duty::Shard(shard)).filter(|it| it.token == token);
        if let Some((_, stored)) = grant.and_then(|it| it.ending.as_mut()) {
            *stored = true;
        }
    }

    /// Says that the operator has acknowledged a write.
    pub fn note_stored(&mut self, shard: ShardId, token: Token, sequence: u32) {
        if let Some(grant) = self.grant_mut(Duty::Shard(shard)).filter(|it| it.token == token) {
            grant.unstored.take_if(|write| *write <= sequence);
        }
    }

    /// The shards whose files cannot be offered, given what is wrong with their directory.
    pub fn unstorable(&self, directory: Option<CheckpointTrouble>) -> Vec<Unstorable> {
        let reason = |it: &HeldGrant| it.oversized.as_ref().map(|_| CheckpointTrouble::TooLarge).or(directory);
        self.shards().filter_map(|(shard, it)| Some(Unstorable { shard, reason: reason(it)? })).collect()
    }

    fn shards(&self) -> impl Iterator<Item = (ShardId, &HeldGrant)> {
        self.grants().filter_map(|(duty, grant)| Some((Option::from(duty)?, grant)))
    }

    /// The next time at which what may be done changes by itself.
    pub fn deadline(&self, now: Instant) -> Option<Instant> {
        let lease = self.expiry().into_iter().flat_map(|expiry| [expiry.warn, expiry.kill]);
        let revocations = self.grants.values().flat_map(|grant| [grant.stop_by, grant.finish_by]).flatten();
        lease.chain(revocations).chain(self.closing).filter(|at| *at > now).min()
    }

    fn expiry(&self) -> Option<Expiry> {
        self.expiry.filter(|_| self.assignment.as_ref().is_some_and(|it| it.process.on_lease_loss == OnLeaseLoss::Stop))
    }
}

impl HeldGrant {
    fn new(granted: &Grant, has_directories: bool) -> Self {
        let has_directory = has_directories && granted.duty != Duty::Coordinator;
        Self {
            token: granted.token,
            name: granted.name.clone(),
            env: granted.env.clone(),
            usage: Usage::Unused,
            directory: if has_directory { DirectoryUse::Unready } else { DirectoryUse::Absent },
            checkpoint: granted.checkpoint.clone(),
            ending: None,
            final_checkpoint: None,
            unstored: None,
            oversized: None,
            writes: 0,
            stop_by: None,
            requests: 0,
            finish_by: None,
        }
    }

    /// Whether its state directory is no reason to wait.
    pub fn can_start(&self) -> bool {
        matches!(self.directory, DirectoryUse::Absent | DirectoryUse::Ready | DirectoryUse::InUse)
    }

    pub fn is_using_directory(&self) -> bool {
        self.directory == DirectoryUse::InUse
    }

    pub fn is_held(&self) -> bool {
        self.usage != Usage::Unused || self.directory == DirectoryUse::Left
    }

    /// Says that all work under it has ended, and how that has left its `directory`. If it was revoked, that releases it.
    pub fn stop_using(&mut self, directory: DirectoryUse) {
        self.usage = Usage::Unused;
        if self.is_using_directory() {
            self.directory = directory;
        }
    }

    /// Says that this attempt at the shard is over, once its work has stopped. The first word on it stands.
    pub fn end(&mut self, failure: Option<ProcessFailure>, stop_by: Instant) {
        self.ending.get_or_insert((failure, false));
        (self.stop_by, self.finish_by) = (earliest([self.stop_by, Some(stop_by)]), None);
    }

    pub fn has_ended(&self) -> bool {
        self.ending.is_some()
    }

    fn told_to_stop_by(&self, now: Instant) -> Option<Instant> {
        let finishing = self.usage == Usage::Running && self.requests > 0 && self.finish_by.is_some_and(|at| now < at);
        self.stop_by.filter(|_| !finishing)
    }

    /// Remembers a checkpoint: to be offered, for the next start here, and for the release.
    pub fn keep(&mut self, checkpoint: Checkpoint) {
        (self.checkpoint, self.unstored, self.oversized) = (Some(checkpoint), Some(self.next_write()), None);
        self.final_checkpoint.clone_from(&self.checkpoint);
    }

    /// Numbers the next write under this grant.
    pub fn next_write(&mut self) -> u32 {
        self.writes = self.writes.saturating_add(1);
        self.writes
    }
}

pub fn earliest<const N: usize>(times: [Option<Instant>; N]) -> Option<Instant> {
    times.into_iter().flatten().min()
}
