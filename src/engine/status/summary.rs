//! The cluster at a glance, and in words what it is waiting for.

use std::collections::BTreeSet;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{ShardState, Status};
use crate::{
    engine::{
        Cluster, MemberId, Outcome, Receipt,
        ledger::{Ledger, Member, Run, Shard},
        shards::permit_counts,
    },
    protocol::{
        AvoidedNode, Coordinator, Epoch, Failures, JobProgress, PermitCounts, Phase, Rescale, ShardCounts, Verdict,
        WorkerName, limits,
    },
    wording::counted,
};

#[derive(Clone, Debug, PartialEq)]
pub struct Summary {
    pub phase: Phase,
    pub epoch: Epoch,
    pub world_size: u32,
    /// The pods that are neither terminating nor ended, less the spares that the spec asks for.
    pub pods: u32,
    pub coordinator: Option<Coordinator>,
    pub succession: Vec<Successor>,
    pub shards: Option<ShardCounts>,
    pub permits: Option<PermitCounts>,
    pub progress: Option<JobProgress>,
    pub failures: Failures,
    pub avoided: Vec<AvoidedNode>,
    pub rescales: Vec<Rescale>,
    pub exceeded: Option<Verdict>,
    pub outcome: Option<Outcome>,
    pub restart: Option<String>,
    pub receipt: Option<Receipt>,
    /// Why some of the work is not running.
    pub idle: Option<Note>,
    /// What is still to be done to match the spec.
    pub pending: Option<Note>,
    /// Why a pod does not start.
    pub trouble: Option<Note>,
    /// Why a rollout or a change of count or names does not go on.
    pub paused: Option<Note>,
    /// Why some checkpoints are not stored.
    pub unkept: Option<Note>,
    /// Which setting is not followed.
    pub unmet: Option<Note>,
    /// Workers are being replaced by new pods.
    pub rolling: bool,
    /// It is suspended only until a queue admits it.
    pub queued: bool,
}

/// A cause: one word for programs, and a sentence for people.
#[derive(Clone, Debug, PartialEq)]
pub struct Note {
    pub reason: String,
    pub message: String,
}

/// One place in the line of succession.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Successor {
    /// 1 is the coordinator, and 2 follows it.
    pub position: u32,
    /// The worker's name.
    pub worker: WorkerName,
    /// The name of its pod.
    pub pod: String,
    /// Its rank in this epoch.
    pub rank: u32,
}

impl Note {
    pub fn new(reason: impl Into<String>, message: impl AsRef<str>) -> Self {
        Self { reason: reason.into(), message: limits::clip(message.as_ref()) }
    }

    pub fn not_admitted(message: impl AsRef<str>) -> Self {
        Self::new("NotAdmitted", message)
    }

    pub fn is_not_admitted(&self) -> bool {
        self.reason == "NotAdmitted"
    }

    /// Another's disruption budget cannot count the pods. That keeps no work from running.
    pub fn replicas_absent(message: impl AsRef<str>) -> Self {
        Self::new("ReplicasAbsent", message)
    }

    pub fn is_replicas_absent(&self) -> bool {
        self.reason == "ReplicasAbsent"
    }

    /// A node, a volume or quota may be on its way, so this is no fault of the pod's.
    pub fn is_lack_of_room(&self) -> bool {
        self.reason == "Unschedulable" || self.is_not_admitted()
    }
}

impl Status<'_> {
    pub fn summary(&self) -> Summary {
        let (ledger, Cluster { settings, pods, .. }) = (self.view.ledger(), self.cluster);
        let shards = shard_counts(ledger);
        let live = ledger.outcome.is_none();
        let idle = self.idle(ledger, shards).filter(|_| live);
        let pending = self.pending(ledger).filter(|_| live);
        let phase = match &ledger.outcome {
            Some(Outcome::Succeeded) => Phase::Succeeded,
            Some(Outcome::Failed(_)) => Phase::Failed,
            None => idle.as_ref().or(pending.as_ref()).map_or(Phase::Running, |(phase, _)| *phase),
        };
        let successor = |(position, (_, member)): (u32, (_, &Member))| Successor {
            position,
            worker: member.worker.clone(),
            pod: member.pod.clone(),
            rank: member.rank.unwrap_or_default(),
        };
        let troubled = pods.values().filter(|pod| live && !pod.terminating && pod.trouble.is_some());
        let trouble = troubled.min_by_key(|pod| &pod.name).and_then(|pod| {
            pod.trouble.as_ref().map(|note| Note::new(&note.reason, format!("pod {}: {}", pod.name, note.message)))
        });
        let pods = pods.live().count() as u32;
        Summary {
            phase,
            epoch: ledger.group.epoch,
            world_size: ledger.group.world_size(),
            pods: pods.saturating_sub(settings.spares).max(pods.min(settings.wanted)),
            coordinator: ledger.coordinator(),
            succession: (1..).zip(ledger.line()).take(limits::LISTED_NAMES).map(successor).collect(),
            shards: (shards.count > 0 || settings.shards.is_some()).then_some(shards),
            permits: settings.permits.map(|it| permit_counts(&ledger.permits, it)),
            progress: ledger.pace.progress(),
            failures: ledger.failures.clone(),
            avoided: ledger.avoided.clone(),
            rescales: ledger.rescales.clone(),
            exceeded: ledger.exceeded.clone(),
            outcome: ledger.outcome.clone(),
            restart: ledger.restart.clone(),
            receipt: ledger.receipt.clone(),
            idle: idle.map(|(_, note)| note),
            pending: pending.map(|(_, note)| note),
            trouble,
            unkept: self.unkept(),
            unmet: self.unmet(),
            queued: settings.queued,
            rolling: self.outdated_pods(ledger) > 0,
            paused: self.refused_count().or_else(|| self.rollout.paused(self.cluster)).filter(|_| live),
        }
    }

    fn idle(&self, ledger: &Ledger, shards: ShardCounts) -> Option<(Phase, Note)> {
        let settings = &self.cluster.settings;
        let (active, min) = (ledger.members.count(Member::is_active), settings.min_workers);
        let present = ledger.members.count(Member::is_staying);
        let count = if self.refused_count().is_some() { shards.count } else { settings.shard_count() };
        let starting = ledger.group.floor == 0 && ledger.group.is_idle();
        let waiting = if starting { Phase::Pending } else { Phase::Waiting };
        let (open, silence) = (shards.open(), silence(ledger));
        // Shards that end take turns, so most of them wait.
        let is_starting =
            |it: &Shard| it.keeper().is_some() && it.grant.is_some_and(|it| !it.slow) && !it.awaits_state();
        let takes_turns = settings.completes() && (shards.active > 0 || ledger.shards.iter().any(is_starting));
        let stopped = if takes_turns { 0 } else { open - shards.active };

        let (phase, reason, message) = if settings.queued {
            (Phase::Suspended, "Queued", "waiting for the queue to admit the workers".into())
        } else if settings.is_suspended() {
            (Phase::Suspended, "Suspended", "the spec asks for no workers".into())
        } else if matches!(ledger.group.run, Run::Stopping(_)) {
            (Phase::Rescaling, "Restarting", self.stopping())
        } else if present < min {
            (waiting, "BelowMinimum", format!("{present} of the {min} workers needed have joined{}", self.awaited()))
        } else if let Some((_, lost)) = ledger.line().find(|(_, member)| !member.is_active() && !member.finished) {
            (Phase::Waiting, "AwaitingReplacement", format!("holding the place of {}", lost.worker))
        } else if active < min {
            (waiting, "StabilityWindow", "waiting for more workers before starting".into())
        } else if let Some((_, member)) = ledger.line().find(|(_, it)| ledger.group.is_idle() && it.check.is_some()) {
            (waiting, "Checking", format!("{} runs process.check after its failure", member.worker))
        } else if ledger.group.is_idle() {
            (waiting, "BackOff", "waiting before the next restart".into())
        } else if let Some(it) = ledger.awaited_directory() {
            (Phase::Rescaling, "CopyingState", format!("waiting for the state directory of {}", it.worker))
        } else if ledger.hold.is_some() {
            (Phase::Pending, "EarlierLeases", "waiting for any leases from before this ledger to run out".into())
        } else if shards.count != count {
            (
                Phase::Rescaling,
                "Resharding",
                format!("going from {} to {count} shards, once those that end have stopped", shards.count),
            )
        } else if !settings.has_room(active, open as usize) {
            let room = settings.shard_cap() * active as usize;
            (Phase::Waiting, "ShardsDoNotFit", format!("{active} workers have room for {room} of {open} shards"))
        } else if let Some(silence) = silence {
            return Some((Phase::Waiting, Note::new("WorkerSilent", silence)));
        } else if let Some((number, it)) = ledger.shards.numbered().find(|(_, it)| stopped > 0 && it.awaits_state()) {
            (Phase::Rescaling, "CopyingState", format!("waiting for the state directory of shard {}", it.label(number)))
        } else if stopped > 0 {
            let phase =
                if stopped > shards.starting && !settings.completes() { Phase::Rescaling } else { Phase::Running };
            (
                phase,
                "ShardsNotRunning",
                format!("{stopped} of {open} shards are not confirmed as running{}", crash_loop(ledger)),
            )
        } else if ledger.coordinator().is_some_and(|it| it.term.is_none()) {
            (Phase::Rescaling, "CoordinatorChanging", "waiting for the last coordinator to let go".into())
        } else {
            return None;
        };
        let message = silence.into_iter().fold(message, |message, silence| format!("{message}; {silence}"));
        Some((phase, Note::new(reason, message)))
    }

    fn pending(&self, ledger: &Ledger) -> Option<(Phase, Note)> {
        let settings = &self.cluster.settings;
        let (active, wanted) = (ledger.members.count(Member::is_active), settings.full_size());
        let waiting = ledger
            .members
            .count(Member::is_waiting)
            .saturating_sub(self.workload.untried(self.rollout, self.cluster).len() as u32);
        let full = settings.size_for(active + waiting);
        let draining = |shard: &Shard| shard.keeper().is_some_and(|id| !ledger.members[&id].is_active());
        let moves = ledger.shards.iter().filter(|shard| shard.next.is_some() || draining(shard)).count();
        let outdated = self.outdated_pods(ledger);
        let old_pods = || counted(outdated, "pod is", "pods are");
        let (phase, reason, message) = if let Some(awaited) = finishing(ledger) {
            (Phase::Running, "Finishing", awaited)
        } else if full != active {
            (Phase::Rescaling, "StabilityWindow", format!("going from {active} to {full} workers after a quiet spell"))
        } else if outdated > 0 && self.workload.shards().is_some_and(|shards| shards.is_at_reserve(settings)) {
            (Phase::Running, "PermitReserve", format!("{} out of date, and start permits are short", old_pods()))
        } else if outdated > 0 {
            (Phase::Rescaling, "ReplacingPods", format!("{} out of date{}", old_pods(), self.awaited()))
        } else if let Some(refusal) = self.refused_count() {
            (Phase::Running, "Resharding", refusal.message)
        } else if moves > 0 {
            (Phase::Rescaling, "MovingShards", format!("{} being moved", counted(moves, "shard is", "shards are")))
        } else if active < wanted && self.cluster.has_template() {
            (Phase::Running, "AwaitingWorkers", format!("{active} of {wanted} workers have joined{}", self.awaited()))
        } else {
            return None;
        };
        Some((phase, Note::new(reason, message)))
    }

    /// A pod that is being deleted serves until its worker has gone.
    fn outdated_pods(&self, ledger: &Ledger) -> usize {
        let Cluster { settings, pods, .. } = self.cluster;
        let serving = ledger.members.values().filter(|member| !member.gone).filter_map(|member| pods.of(member));
        pods.live().chain(serving.filter(|pod| pod.is_finished())).filter(|pod| pods.is_outdated(pod, settings)).count()
    }

    fn refused_count(&self) -> Option<Note> {
        self.workload.shards()?.refusal(&self.cluster.settings)
    }

    fn awaited(&self) -> String {
        let Cluster { pods, members, settings, .. } = self.cluster;
        pods.awaited(members, settings).map(|awaited| format!("; {awaited}")).unwrap_or_default()
    }

    fn stopping(&self) -> String {
        let orders = self.workload.stop_orders(self.cluster);
        let first = orders.first().map(|(id, _)| format!(", as on {}", self.cluster.members[id].worker));
        format!("waiting for the last epoch's processes to end{}", first.unwrap_or_default())
    }
}

/// Names the ranks' workers that the others wait for, once some have finished.
fn finishing(ledger: &Ledger) -> Option<String> {
    ledger.line().find(|(_, member)| member.finished)?;
    let awaited: Vec<_> = ledger.line().filter(|(_, member)| !member.finished).map(|(id, _)| id).collect();
    Some(format!("some ranks have finished, and {} still running", naming(&awaited, ledger)?))
}

/// "demo-1 is", or "demo-1 and 2 other workers are".
fn naming(members: &[MemberId], ledger: &Ledger) -> Option<String> {
    let first = &ledger.members[members.first()?].worker;
    Some(match members.len() - 1 {
        0 => format!("{first} is"),
        others => format!("{first} and {} are", counted(others, "other worker", "other workers")),
    })
}

/// Names the workers that should be at work and are not heard from.
fn silence(ledger: &Ledger) -> Option<String> {
    let mut silent = ledger.members.select(|member| member.silent && !member.gone && !member.finished);
    let holders: BTreeSet<_> = ledger.grants().take_while(|_| !silent.is_empty()).map(|(_, it)| it.holder).collect();
    silent.retain(|id| ledger.members[id].rank.is_some() || holders.contains(id));
    Some(format!("{} not heard from", naming(&silent, ledger)?))
}

fn crash_loop(ledger: &Ledger) -> String {
    let crashing = ledger.shards.numbered().find_map(|(number, shard)| {
        let holder = shard.keeper().filter(|_| shard.grant.is_some_and(|grant| grant.crashing))?;
        Some(format!("; shard {} keeps crashing on {}", shard.label(number), ledger.members[&holder].worker))
    });
    crashing.unwrap_or_default()
}

fn shard_counts(ledger: &Ledger) -> ShardCounts {
    let mut counts = ShardCounts::default();
    for (number, shard) in ledger.shards.existing() {
        counts.count += 1;
        counts.failing += u32::from(
            ledger.failing.contains(&number) && shard.is_open() && shard.state(&ledger.members) != ShardState::Active,
        );
        *match shard.state(&ledger.members) {
            ShardState::Active => &mut counts.active,
            ShardState::Starting => &mut counts.starting,
            ShardState::Moving => &mut counts.moving,
            ShardState::Unowned => &mut counts.unowned,
            ShardState::Paused => &mut counts.paused,
            ShardState::Succeeded => &mut counts.succeeded,
            ShardState::Failed => &mut counts.failed,
        } += 1;
    }
    counts
}
