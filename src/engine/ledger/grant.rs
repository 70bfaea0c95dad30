//! One grant, of a shard or of the coordinator's role.
//!
//! A duty is granted only while nobody has it. A grant goes away when its holder releases it or is gone.

use serde::{Deserialize, Serialize};
use serde_with::As;

use super::{Member, MemberId, form};
use crate::{
    mutant::Mutant,
    protocol::{CheckpointTrouble, Code, Duty, PodUid, Problem, Revision, Token, is_default},
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(in crate::engine) struct Grant {
    pub holder: MemberId,
    /// The revision that first stored it.
    pub token: Token,
    #[serde(default, skip_serializing_if = "is_default")]
    pub revoked: Option<Revision>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub running: bool,
    /// Its process has crashed repeatedly, and has not run for long since.
    #[serde(default, skip_serializing_if = "is_default")]
    pub crashing: bool,
    /// It has not run for a while since it was made. This is kept only for shards that end.
    #[serde(default, skip_serializing_if = "is_default")]
    pub slow: bool,
    /// Of the last checkpoint or global state written under it.
    #[serde(default, skip_serializing_if = "is_default")]
    sequence: u32,
    /// Why the holder cannot offer the shard's checkpoint.
    #[serde(default, skip_serializing_if = "is_default", with = "As::<Option<form::CheckpointTrouble>>")]
    pub trouble: Option<CheckpointTrouble>,
}

/// A shard's grant that ended with its holder and not by a release. The pod may still have a checkpoint to hand in.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(in crate::engine) struct Lapsed {
    pub pod: PodUid,
    pub grant: Grant,
}

/// The format's mark for a grant whose last write has come.
const SEALED: u32 = u32::MAX;

impl Grant {
    /// The earlier holder learnt of its grant from a stored revision, so the working one is a higher token.
    pub fn new(holder: MemberId, revision: Revision) -> Self {
        Self {
            holder,
            token: Token(revision.0),
            revoked: None,
            running: false,
            crashing: false,
            slow: false,
            sequence: 0,
            trouble: None,
        }
    }

    pub fn revoke(self, revision: Revision) -> Self {
        Self { revoked: self.revoked.or(Some(revision)), ..self }
    }

    /// Who was told to stop, and by which revision.
    pub fn stop_order(self) -> Option<(MemberId, Revision)> {
        Some((self.holder, self.revoked?))
    }

    /// What is left of it when its holder may not keep it.
    pub fn reclaim(self, holder: &Member, revision: Revision) -> Option<Self> {
        (!holder.gone).then(|| self.revoke(revision))
    }

    /// What is remembered of it, if its holder is gone and had more to write.
    pub fn lapse(self, holder: &Member) -> Option<Lapsed> {
        (holder.gone && !self.is_sealed()).then(|| Lapsed { pod: holder.pod_uid.clone(), grant: self })
    }

    /// Whether the shard should stay where it is, since a move would lose work and the holder is not leaving.
    pub fn holds_back_moves(self, holder: &Member) -> bool {
        let unsaved = match self.trouble {
            // It travels in a version of the state directory.
            Some(CheckpointTrouble::TooLarge) => !holder.keeps_shard_state(),
            trouble => trouble == Some(CheckpointTrouble::Unwritable),
        };
        unsaved && self.revoked.is_none() && holder.is_staying()
    }

    /// Whether a heartbeat that leaves it out releases it. A worker that has not seen the revocation may yet start.
    pub fn is_released_at(self, echo: Revision) -> bool {
        self.revoked.is_some_and(|revoked| echo >= revoked || Mutant::ReleaseWithoutEcho.is_on())
    }

    /// Refuses a write by anyone but the holder.
    pub fn fence(grant: Option<&mut Self>, duty: Duty, caller: MemberId, token: Token) -> Result<&mut Self, Problem> {
        let grant = grant.filter(|grant| grant.holder == caller && grant.token == token && !grant.is_sealed());
        grant.ok_or_else(|| Self::stale(duty, token))
    }

    pub fn stale(duty: Duty, token: Token) -> Problem {
        Code::StaleToken.because(format!("{duty} is not held under token {token}"))
    }

    /// Whether this is the holder's latest write, and not a late copy of an earlier one.
    pub fn accepts(&mut self, sequence: u32) -> bool {
        let sequence = sequence.min(SEALED - 1);
        self.sequence = self.sequence.max(sequence);
        self.sequence == sequence
    }

    /// The same grant, as it was before anything was written under it.
    pub fn unwritten(self) -> Self {
        Self { sequence: 0, ..self }
    }

    pub fn is_sealed(self) -> bool {
        self.sequence == SEALED
    }

    /// Nothing more is written under it.
    pub fn seal(&mut self) {
        self.sequence = SEALED;
    }
}
