//! What a person asks for once: a restart, a directive or a new checkpoint. The last two get a receipt.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    Members, Settings, Tick,
    ledger::{CheckpointReceipt, Ledger, Member},
};
use crate::protocol::{Checkpoint, Revision, ShardRef, WorkerName, limits};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "action", rename_all = "camelCase", deny_unknown_fields)]
pub enum Directive {
    /// Without a worker, the next in line.
    Promote {
        #[serde(default, skip_serializing_if = "Option::is_none")]
        worker: Option<WorkerName>,
    },
    Move {
        shard: ShardRef,
        worker: WorkerName,
    },
    Drain {
        worker: WorkerName,
    },
}

#[derive(Clone, Debug, PartialEq)]
pub struct Submission {
    pub id: String,
    /// Or why it is refused.
    pub directive: Result<Directive, String>,
    /// The pod that was meant by the directive's worker.
    pub pod: Option<String>,
}

/// Asks that a shard start again from another checkpoint, or from none.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct CheckpointRequest {
    pub id: String,
    /// That of the ledger as the person saw it. A request that is seen late must not undo a later one.
    pub after: Revision,
    pub shard: ShardRef,
    pub checkpoint: Option<Checkpoint>,
}

impl Directive {
    pub fn worker(&self) -> Option<&WorkerName> {
        match self {
            Self::Promote { worker } => worker.as_ref(),
            Self::Move { worker, .. } | Self::Drain { worker } => Some(worker),
        }
    }
}

/// The answer to the annotation elasticcluster.dev/directive.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Receipt {
    /// The directive's id.
    pub id: String,
    /// Why nothing was done. Absent if it was begun.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub refusal: Option<String>,
}

/// Sees to it that each request is taken up once.
pub(super) struct Requests {
    submission: Option<Submission>,
    receipt: Option<Receipt>,
    restart: Option<String>,
    checkpoint: Option<CheckpointRequest>,
    checkpoint_receipt: Option<CheckpointReceipt>,
}

impl Requests {
    pub fn open(ledger: &Ledger) -> Self {
        let (receipt, restart) = (ledger.receipt.clone(), ledger.restart.clone());
        let checkpoint_receipt = ledger.checkpoint_receipt.clone();
        Self { submission: None, receipt, restart, checkpoint: None, checkpoint_receipt }
    }

    pub fn store(&self, ledger: &mut Ledger) {
        (ledger.receipt, ledger.restart) = (self.receipt.clone(), self.restart.clone());
        ledger.checkpoint_receipt = self.checkpoint_receipt.clone();
    }

    pub fn observe(&mut self, submission: Option<Submission>, checkpoint: Option<CheckpointRequest>, tick: &mut Tick) {
        tick.set(&mut self.submission, submission);
        tick.set(&mut self.checkpoint, checkpoint);
    }

    /// Has `replace` carry out the request for a checkpoint, unless that or a later one has been answered.
    pub fn follow_checkpoint(
        &mut self,
        revision: Revision,
        replace: impl FnOnce(&ShardRef, Option<Checkpoint>) -> Result<(), String>,
    ) {
        let is_new = |it: &&CheckpointRequest| {
            self.checkpoint_receipt.as_ref().is_none_or(|last| last.id != it.id && last.revision <= it.after)
        };
        if let Some(CheckpointRequest { id, shard, checkpoint, .. }) = self.checkpoint.as_ref().filter(is_new) {
            let refusal = replace(shard, checkpoint.clone()).err().as_deref().map(limits::clip);
            self.checkpoint_receipt = Some(CheckpointReceipt { id: id.clone(), revision, refusal });
        }
    }

    /// Whether the spec asks for a restart that has not been made.
    pub fn take_restart(&mut self, settings: &Settings) -> bool {
        settings.restart.clone().is_some_and(|id| self.restart.replace(id) != settings.restart)
    }

    /// The directive that has no receipt, if it can be judged now.
    pub fn pending(&self, members: &Members) -> Option<Submission> {
        let mut submission =
            self.submission.clone().filter(|it| self.receipt.as_ref().is_none_or(|to| to.id != it.id))?;
        let worker = submission.directive.as_ref().ok().and_then(Directive::worker);
        let Some(id) = worker.and_then(|worker| members.staying(worker).ok()) else { return Some(submission) };
        let Member { worker, pod, .. } = &members[&id];
        if let Some(meant) = submission.pod.as_ref().filter(|meant| *meant != pod) {
            submission.directive = Err(format!("it was meant for pod {meant}, and {worker} is now pod {pod}"));
        }
        // A new leader does not know whether a worker is ready before it has heard from it.
        let unheard = members[&id].is_active() && !members.liveness(id).heard;
        Some(submission).filter(|it| !(unheard && matches!(it.directive, Ok(Directive::Move { .. }))))
    }

    pub fn answer(&mut self, id: String, result: Result<(), String>) {
        self.receipt = Some(Receipt { id, refusal: result.err().as_deref().map(limits::clip) });
    }
}
