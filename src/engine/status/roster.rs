//! Every worker and every shard, as people are shown them.

use std::collections::{BTreeMap, HashMap};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::Successor;
use crate::{
    engine::{
        MemberId, Record,
        ledger::{Ledger, MemberTable, Shard, Standing},
    },
    protocol::{
        Checkpoint, FailureReason, Mode, ShardId, ShardName, ShardRef, Token, VersionId, Vitals, WorkerName,
        WorkerState, is_default,
    },
};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct RosterWorker {
    pub name: WorkerName,
    pub pod: String,
    pub address: String,
    pub state: WorkerState,
    #[serde(default, skip_serializing_if = "is_default")]
    pub joined_at: Option<Timestamp>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub position: Option<u32>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub rank: Option<u32>,
    pub shards: u32,
    pub attributes: BTreeMap<String, String>,
    #[serde(flatten)]
    pub vitals: Vitals,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct RosterShard {
    pub shard: ShardId,
    #[serde(default, skip_serializing_if = "is_default")]
    pub name: Option<ShardName>,
    pub state: ShardState,
    #[serde(default, skip_serializing_if = "is_default")]
    pub worker: Option<WorkerName>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub pod: Option<String>,
    /// The worker that it is on its way to.
    #[serde(default, skip_serializing_if = "is_default")]
    pub to: Option<WorkerName>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub token: Option<Token>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub checkpoint_bytes: Option<usize>,
    /// When the checkpoint was stored.
    #[serde(default, skip_serializing_if = "is_default")]
    pub checkpoint_time: Option<Timestamp>,
    /// How often it has had to start again after a failure: its own, or its worker's.
    #[serde(default, skip_serializing_if = "is_default")]
    pub restarts: u32,
    #[serde(default, skip_serializing_if = "is_default")]
    pub last_failure: Option<LastFailure>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub last_move: Option<LastMove>,
    /// How many have failed.
    #[serde(default, skip_serializing_if = "is_default")]
    pub attempts: u32,
    #[serde(default, skip_serializing_if = "is_default")]
    pub standby: Option<WorkerName>,
    /// The newest of its state directory.
    #[serde(default, skip_serializing_if = "is_default")]
    pub version: Option<VersionId>,
    /// The workers that have it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub copies: Vec<WorkerName>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct LastFailure {
    pub time: Timestamp,
    pub reason: FailureReason,
    pub message: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct LastMove {
    pub time: Timestamp,
    /// The pod that it left.
    pub from: String,
}

/// As in [`ShardCounts`](crate::protocol::ShardCounts).
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum ShardState {
    Active,
    Starting,
    Moving,
    Unowned,
    Paused,
    Succeeded,
    Failed,
}

impl Shard {
    pub fn state(&self, members: &MemberTable) -> ShardState {
        match self.grant {
            None => match self.standing {
                Standing::Open | Standing::Vacant => ShardState::Unowned,
                Standing::Paused => ShardState::Paused,
                Standing::Succeeded => ShardState::Succeeded,
                Standing::Failed => ShardState::Failed,
            },
            Some(grant) if grant.revoked.is_some() => ShardState::Moving,
            Some(grant) if grant.running && !grant.crashing && !members[&grant.holder].silent => ShardState::Active,
            Some(_) => ShardState::Starting,
        }
    }
}

impl Record {
    /// The line of succession, and then the rest in the order in which they registered.
    pub fn workers(&self) -> Vec<RosterWorker> {
        let ledger = &self.ledger;
        let mut held = HashMap::<MemberId, u32>::new();
        ledger.shards.iter().filter_map(|it| it.grant).for_each(|grant| *held.entry(grant.holder).or_default() += 1);
        let line = ledger.group.line.iter().copied().zip((1..).map(Some));
        let others = ledger.members.select(|member| member.rank.is_none()).into_iter().map(|id| (id, None));
        let describe = |(id, position)| {
            let member = &ledger.members[&id];
            RosterWorker {
                name: member.worker.clone(),
                pod: member.pod.clone(),
                address: member.address.clone(),
                state: member.state,
                joined_at: Some(member.joined_at),
                position,
                rank: member.rank,
                shards: held.get(&id).copied().unwrap_or(0),
                attributes: member.attributes.clone(),
                vitals: Vitals::default(),
            }
        };
        line.chain(others).map(describe).collect()
    }

    /// Those that have been removed, and whose checkpoints are kept.
    pub fn removed_shards(&self) -> impl Iterator<Item = ShardRef> {
        let named = self.ledger.removed.iter().filter(|it| it.checkpoint.is_some());
        self.ledger.kept.keys().copied().map(ShardRef::Number).chain(named.map(|it| ShardRef::Name(it.name.clone())))
    }

    /// Also of a shard that has been removed, if its checkpoint is kept.
    pub fn checkpoint(&self, shard: &ShardRef) -> Result<Option<&Checkpoint>, String> {
        let Ledger { shards, kept, removed, .. } = &self.ledger;
        let of_removed = match shard {
            ShardRef::Number(number) => kept.get(number),
            ShardRef::Name(name) => removed.iter().find(|it| it.name == *name).and_then(|it| it.checkpoint.as_ref()),
        };
        let stored = shards.require(shard).map(|number| shards[number.0 as usize].checkpoint.as_ref());
        stored.or_else(|absent| of_removed.map(Some).ok_or(absent))
    }

    /// The pod that runs this rank, which counts processes as `RANK` does.
    pub fn pod_of_rank(&self, rank: u32) -> Option<&str> {
        let of_worker = rank / self.ledger.process.per_worker.max(1);
        self.ledger.line().find(|(_, member)| member.rank == Some(of_worker)).map(|(_, member)| &*member.pod)
    }

    pub fn mode(&self) -> Mode {
        self.ledger.process.mode
    }

    pub fn shard(&self, shard: &ShardRef) -> Option<RosterShard> {
        let number = self.ledger.shards.resolve(shard)?;
        Some(self.describe(number, self.ledger.shards.find(number)?))
    }

    pub fn shards(&self) -> Vec<RosterShard> {
        self.ledger.shards.existing().map(|(number, shard)| self.describe(number, shard)).collect()
    }

    fn describe(&self, number: ShardId, shard: &Shard) -> RosterShard {
        let member = |id| &self.ledger.members[&id];
        let worker = |id| self.ledger.members.get(&id).map(|it| it.worker.clone());
        let history = shard.history.as_deref().cloned().unwrap_or_default();
        RosterShard {
            shard: number,
            name: shard.name.clone(),
            attempts: shard.attempts,
            standby: shard.standby.and_then(|it| worker(it.to)),
            version: shard.newest_version(),
            copies: shard.sources().filter_map(worker).collect(),
            state: shard.state(&self.ledger.members),
            worker: shard.grant.map(|grant| member(grant.holder).worker.clone()),
            pod: shard.grant.map(|grant| member(grant.holder).pod.clone()),
            to: shard.incoming().map(|next| member(next.to).worker.clone()),
            token: shard.grant.map(|grant| grant.token),
            checkpoint_bytes: shard.checkpoint.as_ref().map(|checkpoint| checkpoint.bytes().len()),
            checkpoint_time: shard.saved,
            restarts: history.failures.saturating_sub((shard.standing == Standing::Failed).into()),
            last_failure: history.last_failure.map(|it| LastFailure {
                time: it.time,
                reason: it.reason,
                message: it.to_string(),
            }),
            last_move: history.moved.map(|(time, from)| LastMove { time, from }),
        }
    }
}

impl From<&Successor> for RosterWorker {
    fn from(Successor { position, worker, pod, rank }: &Successor) -> Self {
        let (name, pod, state) = (worker.clone(), pod.clone(), WorkerState::Active);
        Self { name, pod, state, position: Some(*position), rank: Some(*rank), ..Self::default() }
    }
}
