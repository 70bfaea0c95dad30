//! The shards' state directories. A shard starts once its directory holds the version that the ledger names, and is
//! released once a version has been made of what it left.
//!
//! [`ShardDirectories`] decides, with no I/O and no clock, and has a [`Disk`] do the work. `slot` has the rules for one
//! directory, `shelf` those for its versions, and `sending` those for one recipient. `volume` is the real disk, and
//! `commits` answers the processes.

mod commits;
mod sending;
mod shelf;
mod slot;
mod volume;

use std::{
    collections::{BTreeMap, BTreeSet},
    time::{Duration, Instant},
};

use serde::{Deserialize, Serialize};

pub use self::commits::{ShardCommit, ShardState};
use self::{
    shelf::Versions,
    slot::{Part, Slot},
};
use crate::{
    agent::{Session, session::earliest},
    protocol::{Checkpoint, Code, Duty, Peer, PeerKey, Problem, Recipient, ShardDirectoryReport, ShardId, VersionId},
};

/// One second's worth of looking whether directories have been used.
const LOOKS_A_SECOND: usize = 64;

/// Whatever takes time is only begun here, and ends in an [`Outcome`].
pub trait Disk {
    fn has_files(&self, shard: ShardId) -> bool;

    /// Leaves an empty directory.
    fn clear(&mut self, shard: ShardId);

    fn remove(&mut self, shard: ShardId);

    /// A shard has one job at a time.
    fn begin(&mut self, shard: ShardId, job: Job);

    /// Likewise one transfer to each recipient.
    fn send(&mut self, shard: ShardId, to: &Recipient, label: &Label);

    /// Deletes the versions, and ends the transfers, that are not listed. Takes copies from these senders alone.
    fn keep(
        &mut self,
        versions: &BTreeSet<VersionId>,
        transfers: &BTreeSet<(ShardId, u64)>,
        senders: &[(ShardId, PeerKey)],
    );

    /// Where it takes copies. It listens from the first call on.
    fn peer(&mut self) -> Option<Peer>;
}

#[derive(Clone, Debug, PartialEq)]
pub enum Job {
    Pack(Label),
    /// With `afresh`, a process has had the directory since it was last unpacked to.
    Unpack {
        version: VersionId,
        afresh: bool,
    },
}

#[derive(Clone, Debug)]
pub enum Outcome {
    /// Of the shard's job.
    Done,
    Failed(String),
    /// The version that was to be unpacked is of no use.
    Damaged(String),
    Sent {
        member: u64,
        result: Result<(), String>,
    },
    Received(Label),
}

/// What is known of a version beside its files.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Label {
    pub id: VersionId,
    /// Absent if it only withdraws the earlier versions, so that the shard starts from its last checkpoint again.
    pub pairing: Option<Pairing>,
}

/// The checkpoint of the moment at which a version was made.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Pairing {
    pub checkpoint: Option<Checkpoint>,
    /// The beginning of a later one that is over the limit, and of which the version has the whole file.
    pub oversized: Option<Checkpoint>,
    /// Without any, that file is all that the version is for.
    pub has_files: bool,
}

/// What has become of a commit.
#[derive(Debug, PartialEq)]
pub enum Progress {
    Packing,
    Refused(String),
    /// The operator has yet to record it, or to hear that the standby has it.
    Made {
        is_sending: bool,
    },
    Settled {
        copied: bool,
    },
}

#[derive(Default)]
pub struct ShardDirectories {
    slots: BTreeMap<ShardId, Slot>,
    versions: Versions,
}

impl ShardDirectories {
    /// Begins what the lease asks for, and keeps the session's report up to date. Returns when to call again.
    pub fn follow(&mut self, session: &mut Session, disk: &mut dyn Disk, now: Instant) -> Option<Instant> {
        let assignment =
            session.lease.assignment().filter(|_| session.lease.has_directories()).cloned().unwrap_or_default();
        let orders = BTreeMap::from_iter(assignment.shard_directories.iter().map(|it| (it.shard, it)));
        let prepare = BTreeMap::from_iter(assignment.prepare.iter().map(|it| (it.preparation.shard, it)));
        let held = assignment.grants.iter().filter_map(|it| Option::<ShardId>::from(it.duty));
        for shard in held.chain(orders.keys().chain(prepare.keys()).copied()) {
            self.slots.entry(shard).or_default();
        }
        let look_every = Duration::from_secs(1 + (self.slots.len() / LOOKS_A_SECOND) as u64);
        let (mut report, mut next) = (ShardDirectoryReport::default(), None);
        let (mut needed, mut transfers) = (BTreeSet::new(), BTreeSet::new());
        session.activity.preparations.clear();
        self.slots.retain(|&shard, slot| {
            let stop_by = session.lease.stop_by(Duty::Shard(shard), now);
            let grant = session.lease.grant_mut(Duty::Shard(shard));
            let (orders, prepare) = (orders.get(&shard).copied(), prepare.get(&shard).copied());
            let mut part = Part { shard, grant, stop_by, orders, prepare, versions: &mut self.versions, disk, now };
            next = earliest([next, slot.follow(&mut part)]);
            slot.look(&mut part, look_every);
            slot.describe(&part, &mut report, &mut needed, &mut transfers);
            session.activity.preparations.extend(slot.preparation().cloned());
            part.grant.is_some() || orders.is_some() || prepare.is_some() || slot.is_busy()
        });
        self.versions.labels.retain(|id, _| needed.contains(id));
        self.versions.reported.retain(|id| self.versions.labels.contains_key(id));
        disk.keep(&needed, &transfers, &Vec::from_iter(orders.values().filter_map(|it| Some((it.shard, it.sender?)))));
        report.versions.clone_from(&self.versions.reported);
        if !orders.is_empty() || report != ShardDirectoryReport::default() {
            report.peer = disk.peer();
        }
        session.activity.shard_directories = report;
        next
    }

    pub fn handle(&mut self, shard: ShardId, outcome: Outcome, session: &mut Session, now: Instant) {
        if let Some(slot) = self.slots.get_mut(&shard) {
            slot.handle(shard, outcome, session.lease.grant_mut(Duty::Shard(shard)), &mut self.versions, now);
        }
    }

    /// Has a version made of a directory that is in use. Returns it, unless there is nothing to keep or to withdraw.
    pub fn commit(&mut self, shard: ShardId, session: &Session, disk: &dyn Disk) -> Result<Option<Label>, Problem> {
        let grant = session.lease.grant(Duty::Shard(shard)).filter(|it| it.is_using_directory());
        let (grant, slot) = grant.zip(self.slots.get_mut(&shard)).ok_or_else(|| not_running(shard))?;
        Ok(slot.commit(shard, grant, &self.versions, disk))
    }

    pub fn progress(&self, version: VersionId, session: &Session) -> Progress {
        let mut orders = session.lease.assignment().into_iter().flat_map(|it| &it.shard_directories);
        match self.slots.get(&version.shard) {
            Some(slot) => slot.progress(version, orders.find(|it| it.shard == version.shard)),
            None => Progress::Refused("the shard has left this worker".into()),
        }
    }
}

fn not_running(shard: ShardId) -> Problem {
    Code::StaleToken.because(format!("shard {shard} does not run here"))
}
