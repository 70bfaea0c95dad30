//! What a person asks for once: a restart, or a directive, which is carried out or refused and gets a receipt.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    Members, Settings, Tick,
    ledger::{Ledger, Member},
};
use crate::protocol::{ShardRef, WorkerName, limits};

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
}

impl Requests {
    pub fn open(ledger: &Ledger) -> Self {
        Self { submission: None, receipt: ledger.receipt.clone(), restart: ledger.restart.clone() }
    }

    pub fn store(&self, ledger: &mut Ledger) {
        (ledger.receipt, ledger.restart) = (self.receipt.clone(), self.restart.clone());
    }

    pub fn observe(&mut self, submission: Option<Submission>, tick: &mut Tick) {
        tick.set(&mut self.submission, submission);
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
