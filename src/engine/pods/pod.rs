//! What the kubelet says of a pod.

use std::collections::BTreeSet;

use jiff::Timestamp;

use crate::{
    engine::{Note, ledger::Member},
    protocol::{CHECK_FAILED, FailureReason, ProcessFailure, WorkerName},
};

/// Names a template pod: the `serial`th pod of worker number `index`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct PodSlot {
    pub index: u32,
    pub serial: u32,
}

/// A pod that belongs to the cluster.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Pod {
    pub name: String,
    /// Present for a pod made from the template.
    pub slot: Option<PodSlot>,
    pub template_hash: String,
    pub address: Option<String>,
    /// Absent until it is scheduled, and for a driver that has no nodes.
    pub node: Option<String>,
    /// Its node's zone, if the pod is labelled with it.
    pub zone: Option<String>,
    /// The nodes that it was told to keep off.
    pub avoids: BTreeSet<String>,
    /// The init container that runs.
    pub initializing: Option<String>,
    /// The worker's container runs.
    pub running: bool,
    /// A readiness probe that the template asks for does not pass.
    pub unready: bool,
    pub terminating: bool,
    /// It was deleted with less than its usual grace.
    pub hurried: bool,
    /// It is marked for eviction or preemption. That excuses a loss, but need not be followed by one.
    pub disrupted: bool,
    /// A scheduling gate holds it back, as a queue such as Kueue does.
    pub gated: bool,
    /// The latest end of the worker's container.
    pub ended: Option<Ending>,
    /// The work container's CPU limit, else its request, in cores.
    pub cpu: Option<f64>,
    /// Why it does not start.
    pub trouble: Option<Note>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Ending {
    /// When, by the node's clock, if the kubelet saw the container end. Only that is proof.
    pub witnessed: Option<Timestamp>,
    /// The container will not be started again.
    pub for_good: bool,
    pub exit_code: Option<i32>,
    /// Present if the worker's command never ran.
    pub cause: Option<FailureReason>,
    pub message: Option<String>,
}

impl Pod {
    pub fn has_ended(&self) -> bool {
        self.ended.as_ref().is_some_and(|ending| ending.for_good)
    }

    /// The scheduler has placed it, or has yet to try.
    pub fn has_room(&self) -> bool {
        !self.gated && !self.trouble.as_ref().is_some_and(Note::is_lack_of_room)
    }

    pub fn is_scheduled(&self) -> bool {
        self.node.is_some() || self.address.is_some()
    }

    /// It is on a node that it was told to keep off, as with a `nodeName`.
    pub(super) fn is_pinned(&self) -> bool {
        self.node.as_ref().is_some_and(|node| self.avoids.contains(node))
    }

    /// Of a pod that has not registered.
    pub(super) fn doing(&self) -> String {
        let doing = match (&self.trouble, &self.initializing) {
            _ if self.gated => "waits behind a scheduling gate".into(),
            _ if !self.is_scheduled() && !self.avoids.is_empty() => {
                format!("waits for a node other than {}", Vec::from_iter(self.avoids.iter().cloned()).join(", "))
            }
            _ if !self.is_scheduled() => "waits for a node".into(),
            (Some(trouble), _) => format!("is held up by {}", trouble.reason),
            (_, Some(container)) => format!("is in its init container {container}"),
            _ if self.running => "runs, and its agent is in process.check or has not reached the operator".into(),
            _ => "waits for its images or volumes".into(),
        };
        format!("pod {} {doing}", self.name)
    }

    pub fn is_finished(&self) -> bool {
        self.terminating || self.has_ended()
    }

    /// Runs of a container follow one another, so one that ended after the member started is its own or a later one.
    /// Both times are from the same node, and the kubelet's is rounded down.
    pub(in crate::engine) fn ending_of(&self, member: &Member) -> Option<&Ending> {
        let later =
            |ending: &Ending| ending.witnessed.zip(member.started_at).is_some_and(|(ended, started)| ended > started);
        self.ended.as_ref().filter(|ending| ending.for_good || later(ending))
    }
}

impl Ending {
    pub fn report(&self) -> ProcessFailure {
        let reason = self.cause.unwrap_or(FailureReason::ContainerEnded);
        ProcessFailure { reason, exit_code: self.exit_code, message: self.message.clone(), ..Default::default() }
    }

    /// Before a registration, the exit code is the agent's own.
    pub(super) fn early_report(&self) -> ProcessFailure {
        match self.report() {
            report if self.cause.is_some() || self.exit_code != Some(CHECK_FAILED) => report,
            report => ProcessFailure { reason: FailureReason::CheckFailed, exit_code: None, ..report },
        }
    }
}

impl PodSlot {
    pub fn worker(self, cluster: &str) -> WorkerName {
        format!("{cluster}-{}", self.index).into()
    }

    pub fn pod_name(self, cluster: &str) -> String {
        format!("{cluster}-{}-{}", self.index, self.serial)
    }

    pub fn from_pod_name(cluster: &str, pod: &str) -> Option<Self> {
        let (index, serial) = pod.strip_prefix(cluster)?.strip_prefix('-')?.split_once('-')?;
        Some(Self { index: index.parse().ok()?, serial: serial.parse().ok()? })
    }
}
