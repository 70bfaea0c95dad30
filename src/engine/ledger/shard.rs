//! What is stored of one shard.

use std::sync::Arc;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{Copies, Grant, History, Lapsed, Link, MemberId, MemberTable, Replaced};
use crate::protocol::{Checkpoint, Revision, ShardId, ShardName, ShardRef, Variable, is_default};

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub(in crate::engine) struct Shard {
    #[serde(skip_serializing_if = "is_default")]
    pub name: Option<ShardName>,
    #[serde(skip_serializing_if = "is_default")]
    pub env: Option<Env>,
    #[serde(skip_serializing_if = "is_default")]
    pub standing: Standing,
    #[serde(skip_serializing_if = "is_default")]
    pub grant: Option<Grant>,
    #[serde(skip_serializing_if = "is_default")]
    pub checkpoint: Option<Checkpoint>,
    /// When that was stored. It is kept wherever a history is.
    #[serde(skip_serializing_if = "is_default")]
    pub saved: Option<Timestamp>,
    #[serde(skip_serializing_if = "is_default")]
    pub next: Option<Move>,
    /// Until the next grant.
    #[serde(skip_serializing_if = "is_default")]
    pub lapsed: Option<Lapsed>,
    /// Likewise: the index of the worker whose volumes it last ran on.
    #[serde(skip_serializing_if = "is_default")]
    pub home: Option<u32>,
    /// How many have failed.
    #[serde(skip_serializing_if = "is_default")]
    pub attempts: u32,
    /// Where the last of those ran, until the next grant.
    #[serde(skip_serializing_if = "is_default")]
    pub failed_on: Option<MemberId>,
    /// Also the worker that takes in the state of a shard which has no holder.
    #[serde(skip_serializing_if = "is_default")]
    pub standby: Option<Link>,
    /// Present once its state directory has been used.
    #[serde(skip_serializing_if = "is_default")]
    pub copies: Option<Box<Copies>>,
    #[serde(skip_serializing_if = "is_default")]
    pub replaced: Option<Box<Replaced>>,
    #[serde(skip_serializing_if = "is_default")]
    pub history: Option<Arc<History>>,
}

/// Only an open shard is granted.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(in crate::engine) enum Standing {
    #[default]
    Open,
    Paused,
    Succeeded,
    Failed,
    /// No name has this number.
    Vacant,
}

/// A shard's own variables. Only their digest is stored, since the spec has them and may have many.
#[derive(Clone, Debug, Eq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Env {
    digest: Arc<str>,
    #[serde(skip)]
    pub(in crate::engine) variables: Arc<[Variable]>,
}

/// Lasts until the target has confirmed. The shard's grant shows which step it is at.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(in crate::engine) struct Move {
    pub to: MemberId,
    pub since: Revision,
    /// The state directory is being copied ahead. The order to prepare comes after that, with a new `since`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub copying: bool,
}

/// What a name gets back if it returns.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(in crate::engine) struct Removed {
    pub name: ShardName,
    #[serde(default, skip_serializing_if = "is_default")]
    pub checkpoint: Option<Checkpoint>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub standing: Standing,
}

impl Env {
    pub fn new(digest: String, variables: Arc<[Variable]>) -> Self {
        Self { digest: digest.into(), variables }
    }
}

impl PartialEq for Env {
    fn eq(&self, other: &Self) -> bool {
        self.digest == other.digest
    }
}

impl Standing {
    pub fn has_ended(self) -> bool {
        matches!(self, Self::Succeeded | Self::Failed)
    }
}

impl Shard {
    pub fn is_open(&self) -> bool {
        self.standing == Standing::Open
    }

    /// What people call it.
    pub fn label(&self, number: ShardId) -> ShardRef {
        ShardRef::of(number, self.name.as_ref())
    }

    pub fn is_held_back(&self, members: &MemberTable) -> bool {
        self.grant.is_some_and(|grant| grant.trouble.is_some() && grant.holds_back_moves(&members[&grant.holder]))
    }

    /// The holder, unless it has been told to stop.
    pub fn keeper(&self) -> Option<MemberId> {
        self.grant.filter(|grant| grant.revoked.is_none()).map(|grant| grant.holder)
    }

    /// That holder, if the shard runs steadily.
    pub fn runner(&self) -> Option<MemberId> {
        self.keeper().filter(|_| self.grant.is_some_and(|grant| grant.running && !grant.crashing))
    }

    /// Where it is going, or else where it stays.
    pub fn destination(&self) -> Option<MemberId> {
        self.next.map(|next| next.to).or(self.keeper())
    }

    /// The move, until its target has the grant.
    pub fn incoming(&self) -> Option<Move> {
        self.next.filter(|next| self.grant.is_none_or(|grant| grant.holder != next.to))
    }

    pub fn revoke(&mut self, revision: Revision) {
        self.grant = self.grant.map(|grant| grant.revoke(revision));
    }

    /// Revokes it, and sends it nowhere else.
    pub fn stop(&mut self, revision: Revision) {
        self.revoke(revision);
        self.next = None;
    }
}

/// In bytes, as it counts against a limit.
pub(in crate::engine) fn checkpoint_size(checkpoint: &Option<Checkpoint>) -> usize {
    checkpoint.as_ref().map_or(0, |it| it.bytes().len())
}
