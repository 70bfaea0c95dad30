//! One shard's directory on one worker: when it is unpacked to, and when it is packed.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::{Duration, Instant},
};

use tracing::warn;

use super::{
    Disk, Job, Label, Outcome, Pairing, Progress,
    sending::Sending,
    shelf::{Shelf, Versions},
};
use crate::{
    agent::session::{DirectoryUse, HeldGrant, earliest},
    protocol::{
        Preparation, PrepareOrder, Revision, ShardDirectoryReport, ShardId, ShardOrders, ShardRefusal, Token, VersionId,
    },
};

/// How long a release waits for the last version beyond the stop grace. The operator allows 2 s at least.
const OVERTIME: Duration = Duration::from_secs(1);
const UNPACK_AGAIN: Duration = Duration::from_secs(1);

/// What this worker is to do about the shard now, and with what.
pub(super) struct Part<'a> {
    pub shard: ShardId,
    pub grant: Option<&'a mut HeldGrant>,
    /// By when the work under the grant must have ended, if it must.
    pub stop_by: Option<Instant>,
    pub orders: Option<&'a ShardOrders>,
    pub prepare: Option<&'a PrepareOrder>,
    pub versions: &'a mut Versions,
    pub disk: &'a mut dyn Disk,
    pub now: Instant,
}

#[derive(Default)]
pub(super) struct Slot {
    contents: Contents,
    job: Option<Job>,
    /// When an unpacking that has failed is tried again.
    not_before: Option<Instant>,
    held: UnderGrant,
    shelf: Shelf,
    /// By member.
    sendings: BTreeMap<u64, Sending>,
    /// What the application has been told to prepare. It stands until the grant can be shown in its place.
    preparation: Option<PrepareOrder>,
}

#[derive(Clone, Copy, Default, PartialEq)]
enum Contents {
    #[default]
    Absent,
    /// A version, or nothing at all.
    Known(Option<VersionId>),
    Unknown,
}

/// What lasts as long as one grant.
#[derive(Default)]
struct UnderGrant {
    token: Option<Token>,
    /// The last version that was started from, or made.
    current: Option<VersionId>,
    /// How many have been asked for.
    numbers: u64,
    /// It waits for the job before it.
    commit: Option<Label>,
    /// That which the release waits for.
    last: Option<VersionId>,
    /// The move for which the draft was taken, and why there is none if that failed.
    ahead: Option<(Revision, Option<String>)>,
    refusal: Option<Refusal>,
    used: bool,
    next_look: Option<Instant>,
}

struct Refusal {
    /// The one that was not made, if it was asked for.
    version: Option<VersionId>,
    /// Work has ended, and this is all that came of it.
    last: bool,
    why: String,
}

impl Slot {
    pub fn is_busy(&self) -> bool {
        self.job.is_some()
    }

    pub fn preparation(&self) -> Option<&PrepareOrder> {
        self.preparation.as_ref()
    }

    /// Returns when to call again.
    pub fn follow(&mut self, part: &mut Part) -> Option<Instant> {
        let token = part.grant.as_ref().map(|grant| grant.token);
        if self.held.token != token {
            self.held = UnderGrant { token, ..UnderGrant::default() };
        }
        self.review_versions(part);
        self.not_before.take_if(|at| *at <= part.now);
        let deadline = self.close(part);
        if self.job.is_none() {
            match part.grant.as_ref().map(|grant| grant.directory) {
                Some(DirectoryUse::InUse) => self.pack_while_in_use(part),
                Some(DirectoryUse::Unready) if part.stop_by.is_none() => self.make_ready(part),
                Some(_) => {}
                None => self.prepare(part),
            }
        }
        let is_coming =
            part.stop_by.is_none() && part.grant.as_ref().is_some_and(|it| it.directory == DirectoryUse::Unready);
        self.preparation
            .take_if(|it| !is_coming && part.prepare.is_none_or(|order| order.preparation != it.preparation));
        earliest([deadline, self.not_before, self.send(part)])
    }

    /// Makes a version of what a process has left. Returns when the release stops waiting for that.
    fn close(&mut self, part: &mut Part) -> Option<Instant> {
        let grant = part.grant.as_deref_mut()?;
        if grant.directory != DirectoryUse::InUse {
            self.held.commit = None;
        }
        let deadline = part.stop_by.map(|at| at + OVERTIME);
        let refusal = match grant.directory {
            DirectoryUse::Spoilt(why) => part.disk.has_files(part.shard).then_some(why),
            DirectoryUse::Left if deadline.is_some_and(|at| at <= part.now) && self.job.is_some() => {
                Some("making one takes longer than stopGraceSeconds")
            }
            DirectoryUse::Left if self.job.is_some() => return deadline,
            DirectoryUse::Left => {
                if let Some(label) = self.next_label(part.shard, grant, part.versions, part.disk) {
                    self.held.last = Some(label.id);
                    self.begin(Job::Pack(label), part);
                    return deadline;
                }
                None
            }
            _ => return None,
        };
        if let Some(why) = refusal {
            self.refuse(part.shard, Refusal { version: None, last: true, why: why.into() });
        }
        grant.directory = DirectoryUse::Unready;
        None
    }

    fn pack_while_in_use(&mut self, part: &mut Part) {
        let (Some(grant), shard) = (part.grant.as_deref(), part.shard) else { return };
        let pairing = self.held.current.and_then(|id| part.versions.labels.get(&id)?.pairing.as_ref());
        let ahead = part.orders.iter().flat_map(|it| &it.recipients).find(|it| it.ahead).map(|it| it.id.since);
        let label = if let Some(since) = ahead.filter(|it| self.held.ahead.as_ref().is_none_or(|done| done.0 != *it)) {
            (self.held.ahead, self.shelf.draft) = (Some((since, None)), None);
            let id = VersionId { token: grant.token, number: 0, shard };
            Label { id, pairing: Some(Pairing::of(grant, true)) }
        } else if let Some(Label { id, pairing }) = self.held.commit.take() {
            // Its caller may have given up waiting, and gone on.
            Label { id, pairing: pairing.map(|it| Pairing::of(grant, it.has_files)) }
        } else if pairing.is_some_and(|it| !it.has_files) && grant.oversized.is_none() && self.held.refusal.is_none() {
            // The checkpoint fits the ledger again.
            Label { id: self.next_id(shard, grant), pairing: None }
        } else {
            return;
        };
        self.begin(Job::Pack(label), part);
    }

    fn make_ready(&mut self, part: &mut Part) {
        let start = self.held.current.or(part.orders.and_then(|it| it.newest));
        if start.is_some_and(|id| !part.versions.labels.contains_key(&id)) || !self.unpack(start, part) {
            return;
        }
        let Some(grant) = part.grant.as_deref_mut() else { return };
        let pairing = start.and_then(|id| pairing(&part.versions.labels[&id], part.orders));
        grant.oversized = pairing.as_ref().and_then(|it| it.oversized.clone());
        grant.checkpoint = pairing.map_or(grant.checkpoint.take(), |it| it.checkpoint);
        (grant.directory, self.contents) = (DirectoryUse::Ready, Contents::Unknown);
        (self.held.current, self.shelf.draft) = (start, None);
    }

    /// Keeps the directory as near as it can be to what a grant would need.
    fn prepare(&mut self, part: &mut Part) {
        // The shard stands idle until its last version has arrived, so what it has left here is cleared away later.
        let is_sending = part.orders.is_some_and(|orders| orders.recipients.iter().any(|it| it.has < orders.newest));
        if is_sending && self.contents == Contents::Unknown {
            return;
        }
        let Some(order) = part.prepare else {
            if std::mem::take(&mut self.contents) != Contents::Absent {
                part.disk.remove(part.shard);
            }
            return;
        };
        let best = self.shelf.whole(part.orders, part.versions).max().or(self.shelf.draft);
        if (best.is_some() || part.orders.is_none_or(|it| it.newest.is_none())) && self.unpack(best, part) {
            let pairing = best.and_then(|id| pairing(&part.versions.labels[&id], part.orders));
            let checkpoint = pairing.map_or_else(|| order.checkpoint.clone(), |it| it.checkpoint);
            self.preparation = Some(PrepareOrder { checkpoint, ..order.clone() });
        }
    }

    /// Returns whether the directory holds just that already.
    fn unpack(&mut self, version: Option<VersionId>, part: &mut Part) -> bool {
        match version {
            _ if self.contents == Contents::Known(version) => return true,
            None => {
                part.disk.clear(part.shard);
                self.contents = Contents::Known(None);
            }
            Some(version) if self.not_before.is_none() => {
                let afresh = std::mem::replace(&mut self.contents, Contents::Unknown) == Contents::Unknown;
                self.begin(Job::Unpack { version, afresh }, part);
            }
            Some(_) => {}
        }
        version.is_none()
    }

    fn begin(&mut self, job: Job, part: &mut Part) {
        part.disk.begin(part.shard, self.job.insert(job).clone());
    }

    /// Returns when a transfer is to be tried again.
    fn send(&mut self, part: &mut Part) -> Option<Instant> {
        let recipients = part.orders.map_or(&[][..], |it| &it.recipients);
        self.sendings.retain(|member, _| recipients.iter().any(|it| it.id.member == *member));
        let label = |id| part.versions.labels.get(&id);
        let latest = self.held.current.max(part.orders.and_then(|it| it.keep)).and_then(label);
        let is_in_use = part.grant.as_ref().is_some_and(|it| it.is_using_directory());
        let mut next = None;
        for to in recipients {
            // Without a process there is nothing newer than the latest version.
            let draft = match &self.held.ahead {
                Some((since, refusal))
                    if *since == to.id.since && self.job.as_ref().is_none_or(|it| !it.is_draft()) =>
                {
                    Some(refusal.clone().map_or(Ok(self.shelf.draft.and_then(label)), Err))
                }
                _ => (!is_in_use).then_some(Ok(None)),
            };
            let sending = self.sendings.entry(to.id.member).or_default();
            let (label, again) = sending.follow(to, latest, draft, part.now);
            if let Some(label) = label {
                part.disk.send(part.shard, to, label);
            }
            next = earliest([next, again]);
        }
        next
    }

    /// Finds out now and then whether a directory that the operator does not know of has been used.
    pub fn look(&mut self, part: &mut Part, every: Duration) {
        let Some(grant) = part.grant.as_ref().filter(|it| it.is_using_directory() && part.orders.is_none()) else {
            return;
        };
        let held = &mut self.held;
        held.used |= grant.oversized.is_some();
        if !held.used && *held.next_look.get_or_insert(part.now + every / 2) <= part.now {
            (held.used, held.next_look) = (part.disk.has_files(part.shard), Some(part.now + every / 2));
        }
    }

    /// Adds to the report, and to the versions and transfers that are `needed`.
    pub fn describe(
        &self,
        part: &Part,
        report: &mut ShardDirectoryReport,
        needed: &mut BTreeSet<VersionId>,
        transfers: &mut BTreeSet<(ShardId, u64)>,
    ) {
        let shard = part.shard;
        needed.extend(self.shelf.whole(part.orders, part.versions).chain(self.held.current).chain(self.shelf.draft));
        transfers.extend(self.sendings.keys().map(|member| (shard, *member)));

        report.used.extend((self.held.used && part.orders.is_none()).then_some(shard));
        // One that has failed before is no reason to wait.
        let is_unpacking = matches!(self.job, Some(Job::Unpack { .. })) && self.held.refusal.is_none();
        let is_awaited = part.grant.is_some() || part.prepare.is_some_and(|it| !it.standby);
        report.unpacking.extend((is_unpacking && is_awaited).then_some(shard));
        let own = self.held.refusal.iter().map(|it| (None, &it.why, it.last));
        let refusals =
            own.chain(self.sendings.values().filter_map(Sending::refusal).map(|(to, why)| (Some(to), why, false)));
        report.refusals.extend(refusals.map(|(to, why, last)| ShardRefusal { shard, to, reason: why.clone(), last }));
        let copied = self.sendings.values().filter_map(Sending::copied_ahead);
        report.copied_ahead.extend(copied.map(|since| Preparation { shard, since }));
    }

    pub fn handle(
        &mut self,
        shard: ShardId,
        outcome: Outcome,
        grant: Option<&mut HeldGrant>,
        versions: &mut Versions,
        now: Instant,
    ) {
        let (failure, is_damaged) = match outcome {
            Outcome::Received(label) => return self.take(label, versions),
            Outcome::Sent { member, result } => {
                if let Some(sending) = self.sendings.get_mut(&member) {
                    sending.handle(shard, result, now);
                }
                return;
            }
            Outcome::Done => (None, false),
            Outcome::Failed(why) => (Some(why), false),
            Outcome::Damaged(why) => (Some(why), true),
        };
        match (self.job.take(), failure) {
            (Some(Job::Unpack { version, .. }), None) => self.contents = Contents::Known(Some(version)),
            (Some(Job::Unpack { version, .. }), Some(why)) => {
                if is_damaged {
                    versions.labels.remove(&version);
                    self.held.current.take_if(|id| *id == version);
                    self.shelf.draft.take_if(|id| *id == version);
                }
                self.not_before = Some(now + UNPACK_AGAIN);
                self.refuse(shard, Refusal { version: None, last: false, why });
            }
            (Some(Job::Pack(label)), failure) if Some(label.id.token) == self.held.token => {
                if let Some(grant) =
                    grant.filter(|it| it.directory == DirectoryUse::Left && Some(label.id) == self.held.last)
                {
                    grant.directory = DirectoryUse::Unready;
                }
                match (failure, &mut self.held.ahead) {
                    (failure @ Some(_), Some((_, refusal))) if label.id.is_draft() => *refusal = failure,
                    (Some(why), _) => self.refuse(
                        shard,
                        Refusal { version: Some(label.id), last: Some(label.id) == self.held.last, why },
                    ),
                    (None, _) if label.id.is_draft() => self.take(label, versions),
                    (None, _) => {
                        (self.held.current, self.held.refusal) = (Some(label.id), None);
                        self.take(label, versions);
                    }
                }
            }
            _ => {}
        }
    }

    fn take(&mut self, label: Label, versions: &mut Versions) {
        // The next draft under one grant has the same id.
        if label.id.is_draft() && self.contents == Contents::Known(Some(label.id)) {
            self.contents = Contents::Unknown;
        }
        self.shelf.put(label, versions);
    }

    /// It comes first, so that nothing is unpacked that an earlier shard of this number has left.
    fn review_versions(&mut self, part: &mut Part) {
        let token = part.orders.map(|it| it.token).or(self.held.token);
        self.shelf.review((part.shard, token), part.orders, self.held.last, part.versions);
        // The version that a new grant awaits is built on the draft.
        let is_awaiting = part.grant.as_ref().is_some_and(|it| it.directory == DirectoryUse::Unready);
        self.shelf.draft.take_if(|id| token.is_none_or(|token| id.token < token) && !is_awaiting);
    }

    fn refuse(&mut self, shard: ShardId, refusal: Refusal) {
        if self.held.refusal.as_ref().is_none_or(|earlier| earlier.why != refusal.why) {
            warn!("the state directory of shard {shard}: {}", refusal.why);
        }
        self.held.refusal = Some(refusal);
    }

    /// One that still waits is made to serve both.
    pub fn commit(&mut self, shard: ShardId, grant: &HeldGrant, versions: &Versions, disk: &dyn Disk) -> Option<Label> {
        self.held.commit = self.next_label(shard, grant, versions, disk).or(self.held.commit.take());
        self.held.commit.clone()
    }

    pub fn progress(&self, version: VersionId, orders: Option<&ShardOrders>) -> Progress {
        let packing = if let Some(Job::Pack(label)) = &self.job { Some(label) } else { None };
        let standby = orders.and_then(|it| it.recipients.iter().find(|it| it.standby));
        let sending = standby.and_then(|it| self.sendings.get(&it.id.member));
        match &self.held.refusal {
            Some(Refusal { version: Some(failed), why, .. })
                if *failed >= version && self.held.current < Some(version) =>
            {
                Progress::Refused(why.clone())
            }
            _ if Some(version.token) != self.held.token => Progress::Refused("the shard has left this worker".into()),
            _ if self.held.current >= Some(version) => match standby {
                Some(it) if it.has >= Some(version) => Progress::Settled { copied: true },
                Some(_) if sending.is_some_and(|it| it.has_refused(version)) => Progress::Settled { copied: false },
                None if orders.is_some_and(|it| it.keep >= Some(version)) => Progress::Settled { copied: false },
                _ => Progress::Made { is_sending: sending.is_some_and(Sending::is_busy) },
            },
            _ if self.held.commit.iter().chain(packing).any(|it| it.id >= version) => Progress::Packing,
            _ => Progress::Refused("the process has ended".into()),
        }
    }

    /// Absent if there is nothing to keep, and nothing to withdraw.
    fn next_label(&mut self, shard: ShardId, grant: &HeldGrant, versions: &Versions, disk: &dyn Disk) -> Option<Label> {
        let has_files = disk.has_files(shard);
        let pairing = (has_files || grant.oversized.is_some()).then(|| Pairing::of(grant, has_files));
        let has_earlier =
            self.held.current.and_then(|id| versions.labels.get(&id)).is_some_and(|it| it.pairing.is_some());
        (pairing.is_some() || has_earlier).then(|| Label { id: self.next_id(shard, grant), pairing })
    }

    fn next_id(&mut self, shard: ShardId, grant: &HeldGrant) -> VersionId {
        self.held.numbers += 1;
        VersionId { token: grant.token, number: self.held.numbers, shard }
    }
}

/// What a start from this version goes with: its own checkpoint, unless a person has replaced that since.
fn pairing(label: &Label, orders: Option<&ShardOrders>) -> Option<Pairing> {
    let own = label.pairing.clone()?;
    Some(match orders.and_then(|it| it.replaced.as_ref()).filter(|it| label.id.token < it.before) {
        Some(replaced) => Pairing { checkpoint: replaced.checkpoint.clone(), oversized: None, ..own },
        None => own,
    })
}

impl Pairing {
    fn of(grant: &HeldGrant, has_files: bool) -> Self {
        Self { checkpoint: grant.checkpoint.clone(), oversized: grant.oversized.clone(), has_files }
    }
}

impl Job {
    fn is_draft(&self) -> bool {
        matches!(self, Self::Pack(label) if label.id.is_draft())
    }
}
