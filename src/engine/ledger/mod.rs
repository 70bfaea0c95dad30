//! What is stored of a cluster. These types and their [`form`]s are the format.
//!
//! Each part opens from its fields of the [`Ledger`], and stores them back. An older operator drops a field that it
//! does not know, so a new variant, or a field that must not be lost, needs a new [`FORMAT_VERSION`].

mod codec;
mod commit;
mod copies;
mod directory;
mod form;
mod grant;
mod history;
mod pace;
mod replacement;
mod routes;
mod shard;
mod slots;
mod table;
mod view;

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Duration,
};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_with::As;

pub use self::{
    codec::{DecodeError, FORMAT_VERSION},
    shard::Env,
};
pub(super) use self::{
    commit::Commit,
    copies::Copies,
    directory::{Directory, Link, Stage},
    grant::{Grant, Lapsed},
    pace::Pace,
    shard::{Move, Removed, Shard, Standing, checkpoint_size},
    slots::{Slot, Slots},
    table::{DirectoryTable, KeptTable, MemberTable, RemovedTable, ShardSet, ShardTable},
    view::View,
};
use self::{
    history::History,
    replacement::Replaced,
    slots::{SerialTable, SlotTable},
};
use super::Receipt;
use crate::protocol::{
    AvoidedNode, Capability, Coordinator, Duty, Epoch, Failure, Failures, GlobalState, OperatorLease, Peer, PodUid,
    ProcessSettings, Rescale, Revision, Routing, RunId, Sharding, Verdict, WorkerName, WorkerState, is_default,
};

/// One write of the ledger.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Record {
    pub(super) revision: Revision,
    /// Names the resource and the object that it was written for, so that a restored copy is known as one.
    pub(super) home: String,
    /// Tells apart two leaders that write the same thing.
    pub(super) writer: String,
    /// The object's generation once this is in it. In an object with a later one, this has been written back.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(super) generation: Option<u64>,
    pub(super) ledger: Ledger,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Ledger {
    #[serde(with = "form::ProcessSettings")]
    pub process: ProcessSettings,
    #[serde(default, skip_serializing_if = "is_default")]
    pub preload: Arc<[String]>,
    #[serde(rename = "exposure")]
    pub bounds: LeaseBounds,
    #[serde(rename = "embargo")]
    pub hold: Option<Hold>,
    /// For [`Hold::Lost`]: as [`Member::unheard`].
    #[serde(default, skip_serializing_if = "is_default")]
    pub hold_countdown: Option<u32>,
    /// The Lease of the leader that wrote this.
    #[serde(default, skip_serializing_if = "is_default", with = "As::<Option<form::OperatorLease>>")]
    pub operator_lease: Option<OperatorLease>,
    pub last_member: MemberId,
    pub members: MemberTable,
    pub group: Group,
    pub role: Option<Grant>,
    pub shards: ShardTable,
    /// The checkpoints of shards that a lower count has removed.
    #[serde(default, skip_serializing_if = "is_default")]
    pub kept: KeptTable,
    /// What is kept of the names that have been removed, the oldest first.
    #[serde(default, skip_serializing_if = "is_default")]
    pub removed: RemovedTable,
    /// The spec said `Reset` at the present count already, or before a restore, so that is no request to discard anything.
    #[serde(default, skip_serializing_if = "is_default")]
    pub reset_is_stale: bool,
    #[serde(default, skip_serializing_if = "is_default", with = "As::<Option<form::Sharding>>")]
    pub sharding: Option<Sharding>,
    #[serde(default, skip_serializing_if = "is_default", with = "form::Routing")]
    pub routing: Routing,
    /// How many start permits were given in each of the last hours, which are counted from 1970.
    #[serde(default, skip_serializing_if = "is_default")]
    pub permits: BTreeMap<u32, u32>,
    #[serde(with = "As::<Option<form::GlobalState>>")]
    pub state: Option<GlobalState>,
    /// These three are the [`Slots`].
    pub slots: SlotTable,
    #[serde(default, skip_serializing_if = "is_default")]
    pub surges: SlotTable,
    #[serde(default, skip_serializing_if = "is_default")]
    pub spent: SerialTable,
    #[serde(default, skip_serializing_if = "is_default")]
    pub setback: Option<Setback>,
    #[serde(with = "form::Failures")]
    pub failures: Failures,
    /// How many of all failures a restart has forgiven.
    #[serde(default, skip_serializing_if = "is_default")]
    pub forgiven: u32,
    /// The highest step that ranks have reached since the count was reset, up to their last failure.
    #[serde(default, skip_serializing_if = "is_default")]
    pub best_step: Option<u64>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub pace: Pace,
    #[serde(default, skip_serializing_if = "is_default")]
    pub directories: DirectoryTable,
    #[serde(default, skip_serializing_if = "is_default", with = "As::<Vec<form::AvoidedNode>>")]
    pub avoided: Vec<AvoidedNode>,
    /// The shards that fail wherever they are tried.
    #[serde(default, skip_serializing_if = "is_default")]
    pub failing: ShardSet,
    /// The workers that failed since the count was reset.
    pub lost: BTreeSet<WorkerName>,
    #[serde(with = "As::<Option<form::Verdict>>")]
    pub exceeded: Option<Verdict>,
    pub outcome: Option<Outcome>,
    #[serde(with = "As::<Vec<form::Rescale>>")]
    pub rescales: Vec<Rescale>,
    /// The id of the last request for a restart that was carried out.
    pub restart: Option<String>,
    #[serde(default, skip_serializing_if = "is_default", with = "As::<Option<form::Receipt>>")]
    pub receipt: Option<Receipt>,
    /// The answer to the last request to replace a checkpoint.
    #[serde(default, skip_serializing_if = "is_default")]
    pub checkpoint_receipt: Option<CheckpointReceipt>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct CheckpointReceipt {
    pub id: String,
    /// That which first stored it.
    pub revision: Revision,
    #[serde(default, skip_serializing_if = "is_default")]
    pub refusal: Option<String>,
}

/// The most that any leader of this ledger may still have promised.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct LeaseBounds {
    pub lease_seconds: u64,
    pub outage_seconds: u64,
}

/// Why nothing may be granted yet.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(super) enum Hold {
    /// An earlier resource of the same name may have leases out.
    Fresh,
    /// An earlier ledger of this resource may have, and a cut-off leader may be renewing them.
    Lost,
}

/// Numbers the registrations of one ledger in order.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct MemberId(pub(super) u64);

/// A registration.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Member {
    pub worker: WorkerName,
    pub pod: String,
    pub pod_uid: PodUid,
    pub run_id: RunId,
    pub address: String,
    #[serde(with = "form::WorkerState")]
    pub state: WorkerState,
    pub joined_at: Timestamp,
    #[serde(default, skip_serializing_if = "is_default")]
    pub started_at: Option<Timestamp>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub sidecar: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    pub peer_port: Option<u16>,
    /// Where it takes copies of shards' state directories.
    #[serde(default, skip_serializing_if = "is_default", with = "As::<Option<form::Peer>>")]
    pub peer: Option<Peer>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub attributes: BTreeMap<String, String>,
    #[serde(default, skip_serializing_if = "is_default", with = "As::<BTreeSet<form::Capability>>")]
    pub capabilities: BTreeSet<Capability>,
    /// Present exactly while the member is in the group's line.
    #[serde(default, skip_serializing_if = "is_default")]
    pub rank: Option<u32>,
    /// All its processes exited with 0 in this epoch.
    #[serde(default, skip_serializing_if = "is_default")]
    pub finished: bool,
    /// Its work is known to have ended: by its own word, by proof, or because its lease has run out.
    #[serde(default, skip_serializing_if = "is_default")]
    pub gone: bool,
    /// It has missed several heartbeats or their answers, or has not found a new leader.
    #[serde(default, skip_serializing_if = "is_default")]
    pub silent: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    pub failures_seen: u32,
    /// Only a leader from before this mark may renew the member, and for so many more seconds at most.
    #[serde(default, skip_serializing_if = "is_default")]
    pub unheard: Option<u32>,
    /// It was told then to run its check again, and has not passed it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub check: Option<Revision>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Group {
    pub epoch: Epoch,
    /// The members of the epoch, in order of succession. A lost one stays until the next epoch.
    pub line: Vec<MemberId>,
    pub run: Run,
    /// The `minWorkers` that the group has reached; 0 before it starts. Only a fall below this is a shortage.
    pub floor: u32,
    pub original: Option<WorkerName>,
    /// The member that a person has promoted, until it is first in line.
    #[serde(default, skip_serializing_if = "is_default", rename = "heir")]
    pub promoted: Option<MemberId>,
    /// Since when it has been neither suspended nor ended.
    #[serde(default, skip_serializing_if = "is_default", rename = "activeSince")]
    pub active_since: Option<Timestamp>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) enum Run {
    #[default]
    Idle,
    Running,
    /// PerRank only.
    #[serde(rename = "Halting")]
    Stopping(GroupStop),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct GroupStop {
    pub since: Revision,
    /// A failure began it, so the short grace applies.
    pub abort: bool,
    pub cause: Cause,
}

/// The best explanation so far of why the ranks stop.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) enum Cause {
    /// A resize, a restart, an eviction or the operator's own outage.
    Blameless,
    /// A process failed, perhaps only because it lost a peer.
    Process(#[serde(with = "form::Failure")] Failure),
    /// A whole worker failed.
    Worker(#[serde(with = "form::Failure")] Failure),
}

/// The failures of one rollout's new pods.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Setback {
    pub version: Version,
    /// The last one, until a new pod succeeds.
    pub cause: Option<String>,
    /// How often they have paused it.
    pub pauses: u32,
    /// The last pause is not over.
    pub paused: bool,
}

/// What is rolled out.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Version {
    pub template: String,
    pub restart: Option<String>,
}

/// How a cluster ended.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Outcome {
    Succeeded,
    Failed(#[serde(with = "form::Verdict")] Verdict),
}

impl Record {
    pub fn revision(&self) -> Revision {
        self.revision
    }

    pub fn writer(&self) -> &str {
        &self.writer
    }

    pub fn checkpoint_receipt(&self) -> Option<&CheckpointReceipt> {
        self.ledger.checkpoint_receipt.as_ref()
    }

    /// Absent if `local` or version 0.1.0 wrote this.
    pub fn operator_namespace(&self) -> Option<&str> {
        self.ledger.operator_lease.as_ref().map(|lease| &*lease.namespace)
    }

    /// The Lease of the leader that wrote this, unless it is a copy from another `home`.
    pub fn operator_lease(&self, home: &str) -> Option<&OperatorLease> {
        self.ledger.operator_lease.as_ref().filter(|_| self.home == home)
    }
}

impl Ledger {
    /// A copy says nothing of who holds what today. The workload's own data is kept.
    pub fn restored(mut self) -> Self {
        self.shards.iter_mut().for_each(|shard| (shard.grant, shard.next) = (None, None));
        self.shards.iter_mut().flat_map(|shard| &mut shard.history).for_each(|it| Arc::make_mut(it).pod = None);
        let mut slots = self.all_slots();
        self.all_slots().iter().for_each(|(pod, _)| slots.remove(pod));
        self.set_slots(slots);
        let group = Group { epoch: self.group.epoch, original: self.group.original, ..Group::default() };
        let (members, role, directories) = Default::default();
        Self { hold: Some(Hold::Lost), hold_countdown: None, members, group, role, directories, ..self }
    }

    pub fn grants(&self) -> impl Iterator<Item = (Duty, Grant)> {
        let shards = self.shards.numbered().map(|(id, shard)| (Duty::Shard(id), shard.grant));
        [(Duty::Coordinator, self.role)].into_iter().chain(shards).filter_map(|(duty, grant)| Some((duty, grant?)))
    }

    pub fn line(&self) -> impl Iterator<Item = (MemberId, &Member)> {
        self.members.of(&self.group.line)
    }

    pub fn coordinator(&self) -> Option<Coordinator> {
        self.group.coordinator(&self.members, self.role)
    }
}

impl LeaseBounds {
    pub fn lease(self) -> Duration {
        Duration::from_secs(self.lease_seconds)
    }

    pub fn outage(self) -> Duration {
        Duration::from_secs(self.outage_seconds)
    }
}

impl Member {
    pub fn is_active(&self) -> bool {
        self.state == WorkerState::Active
    }

    pub fn is_waiting(&self) -> bool {
        matches!(self.state, WorkerState::Joining | WorkerState::Spare)
    }

    /// Neither leaving nor failed.
    pub fn is_staying(&self) -> bool {
        self.is_active() || self.is_waiting()
    }

    pub fn has_failed(&self) -> bool {
        self.state == WorkerState::Failed
    }

    pub fn keeps_shard_state(&self) -> bool {
        self.capabilities.contains(&Capability::ShardDirectories)
    }

    /// Its heartbeats are still answered.
    pub fn is_alive(&self) -> bool {
        !self.gone && self.state != WorkerState::Failed
    }
}

impl Group {
    pub fn world_size(&self) -> u32 {
        self.line.len() as u32
    }

    pub fn is_idle(&self) -> bool {
        self.run == Run::Idle
    }

    pub fn coordinator(&self, members: &MemberTable, role: Option<Grant>) -> Option<Coordinator> {
        let (id, member) = members.of(&self.line).next()?;
        Some(Coordinator {
            worker: member.worker.clone(),
            pod: member.pod.clone(),
            address: member.address.clone(),
            term: role.filter(|grant| grant.holder == id && grant.revoked.is_none()).map(|grant| grant.token),
            original: self.original.clone().unwrap_or_default(),
        })
    }
}
