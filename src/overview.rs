//! All that is known of one cluster, in one document for the commands and the live page.

use std::collections::BTreeMap;

use jiff::Timestamp;
use kube::ResourceExt;
use serde::{Deserialize, Serialize};

use crate::{
    engine::{Record, RosterShard, RosterWorker},
    protocol::{Event, Mode, Vitals, is_default},
    resource::{ClusterStatus, Completion, ElasticCluster},
};

/// How many of the latest events an overview has.
pub const EVENTS: usize = 200;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Overview {
    pub name: String,
    pub namespace: String,
    #[serde(default, skip_serializing_if = "is_default")]
    pub uid: Option<String>,
    pub time: Timestamp,
    pub generation: Option<i64>,
    pub headline: String,
    pub mode: Mode,
    pub min_workers: u32,
    pub max_workers: u32,
    pub wanted_workers: u32,
    /// Without one, it takes whatever pods there are, and is not short of any.
    pub has_template: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    pub cpu_threshold_percent: Option<f64>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub completion: Completion,
    /// The Kueue queue that the resource names, if it has pods of its own to admit.
    #[serde(default, skip_serializing_if = "is_default")]
    pub queue: Option<String>,
    /// The id of the directive that stands on the resource.
    #[serde(default, skip_serializing_if = "is_default")]
    pub directive: Option<String>,
    pub status: ClusterStatus,
    /// Whether the ledger was read. Without it there are no shards, and only the workers that status names.
    pub has_ledger: bool,
    pub workers: Vec<RosterWorker>,
    pub shards: Vec<RosterShard>,
    /// Whether the events were read.
    pub has_events: bool,
    pub events: Vec<DatedEvent>,
    /// What is missing or out of date, and why.
    pub notes: Vec<String>,
}

/// An event that is worth a person's attention, as Kubernetes keeps it.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct DatedEvent {
    pub time: Timestamp,
    #[serde(rename = "type")]
    pub severity: String,
    pub reason: String,
    pub message: String,
}

impl Overview {
    pub fn new(
        cluster: &ElasticCluster,
        record: Option<&Record>,
        vitals: &BTreeMap<String, Vitals>,
        events: Option<Vec<DatedEvent>>,
    ) -> Self {
        let (settings, status) = (cluster.settings(), cluster.status.clone().unwrap_or_default());
        let listed = || status.succession.iter().map(RosterWorker::from).collect();
        let mut workers: Vec<_> = record.map_or_else(listed, Record::workers);
        workers.iter_mut().for_each(|worker| worker.vitals = vitals.get(&worker.pod).copied().unwrap_or_default());
        let mut overview = Self {
            name: cluster.name_any(),
            namespace: cluster.namespace().unwrap_or_else(|| "default".into()),
            uid: cluster.uid(),
            time: Timestamp::now(),
            generation: cluster.metadata.generation,
            headline: status.headline(),
            mode: settings.process.mode,
            min_workers: settings.min_workers,
            max_workers: settings.max_workers,
            wanted_workers: settings.full_size(),
            has_template: cluster.spec.template.is_some(),
            cpu_threshold_percent: settings.shards.map(|_| settings.balance.cpu_threshold_percent),
            completion: cluster.spec.shards.as_ref().map(|it| it.completion).unwrap_or_default(),
            queue: cluster.queue().cloned(),
            directive: cluster.submission().map(|it| it.id),
            status,
            has_ledger: record.is_some(),
            workers,
            shards: record.map(Record::shards).unwrap_or_default(),
            has_events: events.is_some(),
            events: events.unwrap_or_default(),
            notes: Vec::new(),
        };
        if !overview.is_current() {
            overview.notes.push("the operator has not seen the latest spec: if this lasts, check that it runs".into());
        }
        overview
    }

    pub fn has_shards(&self) -> bool {
        self.status.shards.is_some() || self.cpu_threshold_percent.is_some()
    }

    /// Whether status speaks of the spec as it is now.
    pub fn is_current(&self) -> bool {
        self.status.observed_generation == self.generation
    }
}

impl DatedEvent {
    /// Absent for the many events of single workers and shards.
    pub fn of(event: &Event) -> Option<Self> {
        let (severity, reason) = match event {
            Event::Rescaled(rescale) => ("Normal", format!("{:?}", rescale.kind)),
            Event::CoordinatorChanged(_) => ("Normal", "CoordinatorChanged".into()),
            Event::Resharded { .. } => ("Normal", "Resharded".into()),
            Event::Succeeded => ("Normal", "Succeeded".into()),
            Event::CheckpointReplaced { .. } => ("Normal", "CheckpointReplaced".into()),
            Event::LedgerAdopted => ("Normal", "LedgerAdopted".into()),
            Event::LedgerRemade => ("Warning", "LedgerRemade".into()),
            Event::LedgerLost => ("Warning", "LedgerLost".into()),
            Event::EngineRestarted => ("Warning", "EngineRestarted".into()),
            Event::FailureCharged(_) => ("Warning", "WorkerFailed".into()),
            Event::CheckpointDropped { .. } => ("Warning", "CheckpointDropped".into()),
            Event::CheckpointDiscarded { .. } => ("Warning", "CheckpointDiscarded".into()),
            Event::AttemptFailed { last: true, .. } => ("Warning", "ShardFailed".into()),
            Event::StateRefused { .. } | Event::ShardStateRefused { .. } => ("Warning", "StateRefused".into()),
            Event::StateLost { .. } | Event::ShardStateLost { .. } => ("Warning", "StateLost".into()),
            Event::NodeSuspected { .. } => ("Warning", "NodeSuspected".into()),
            Event::NodeAvoided(_) => ("Warning", "NodeAvoided".into()),
            Event::ToleranceExceeded(_) => ("Warning", "ToleranceExceeded".into()),
            Event::Failed(_) => ("Warning", "Failed".into()),
            Event::WorkerChanged { .. }
            | Event::WorkerLeft { .. }
            | Event::ShardGranted { .. }
            | Event::ShardSucceeded { .. }
            | Event::AttemptFailed { .. } => return None,
        };
        Some(Self { time: Timestamp::now(), severity: severity.into(), reason, message: event.to_string() })
    }
}
