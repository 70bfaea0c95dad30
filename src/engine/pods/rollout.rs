//! Replacing the pods of an earlier template. New pods start first, so that a bad one leaves the old at work.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::{Duration, Instant},
};

use super::Pod;
use crate::{
    engine::{
        Cluster, MemberId, Note, Tick,
        ledger::{Ledger, Member, Setback, Version},
    },
    mutant::Mutant,
    protocol::limits,
};

/// After a failure, until a new pod is given a shard again. It doubles each time, up to an hour or so.
const FIRST_PAUSE: Duration = Duration::from_secs(60);

/// The scheduler takes a moment to try a pod again when room has come free.
pub(in crate::engine) const SCHEDULING: Duration = Duration::from_secs(5);

#[derive(Default)]
pub(in crate::engine) struct Rollout {
    /// Present while an active worker's pod is out of date.
    pub(super) attempt: Option<Attempt>,
    /// Why new pods cannot be made.
    pub(super) refusal: Option<Note>,
    /// The canaries that have passed their trial, and take the next places that fall free.
    pub(super) passed: BTreeSet<MemberId>,
}

pub(super) struct Attempt {
    version: Version,
    began: Instant,
    /// The last failure of a new pod, until one succeeds.
    pub setback: Option<String>,
    pauses: u32,
    pub paused_until: Option<Instant>,
    /// A new pod has run a shard for a while, so it may take more.
    pub proven: bool,
    /// Since when each canary has run all that it may.
    pub trials: BTreeMap<MemberId, Instant>,
    /// Without a surge: since when the whole group has run all its shards.
    pub steady_since: Option<Instant>,
    /// Since when the extra pods have had no room, and whether that has lasted.
    cramped: Option<(Instant, bool)>,
}

impl Attempt {
    /// No clock outlasts a leader, so the next one begins an unfinished pause again.
    fn new(Setback { version, cause, pauses, paused }: Setback, now: Instant) -> Self {
        let (paused_until, (proven, trials, steady_since, cramped)) =
            (paused.then(|| now + pause(pauses)), Default::default());
        Self { version, began: now, setback: cause, pauses, paused_until, proven, trials, steady_since, cramped }
    }
}

impl Rollout {
    pub fn open(ledger: &Ledger, now: Instant) -> Self {
        Self { attempt: ledger.setback.clone().map(|setback| Attempt::new(setback, now)), ..Self::default() }
    }

    pub fn store(&self, ledger: &mut Ledger) {
        ledger.setback = self.attempt.as_ref().filter(|it| it.pauses > 0 || it.setback.is_some()).map(|it| Setback {
            version: it.version.clone(),
            cause: it.setback.clone(),
            pauses: it.pauses,
            paused: it.paused_until.is_some(),
        });
    }

    pub fn observe(&mut self, refusal: Option<Note>, tick: &mut Tick) {
        tick.set(&mut self.refusal, refusal);
    }

    pub fn is_under_way(&self) -> bool {
        self.attempt.is_some()
    }

    /// Whether the member is a new pod that has yet to take an old one's place. Its failures are the rollout's.
    pub fn is_on_trial(&self, id: MemberId, cluster: &Cluster) -> bool {
        self.is_under_way() && cluster.members[&id].is_waiting() && !cluster.is_outdated(id)
    }

    pub fn pause(&mut self, cause: String, tick: &mut Tick) {
        let Some(attempt) = &mut self.attempt else { return };
        if attempt.paused_until.is_none_or(|until| until <= tick.now) {
            attempt.pauses = attempt.pauses.saturating_add(1);
            attempt.paused_until = Some(tick.now + pause(attempt.pauses));
        }
        (attempt.setback, attempt.proven) = (Some(limits::clip(&cause)), false);
        tick.repeat();
    }

    /// Why it does not go on.
    pub fn paused(&self, cluster: &Cluster) -> Option<Note> {
        let stuck = |pod: &Pod| Some(describe(pod, pod.trouble.as_ref().filter(|it| !it.is_lack_of_room())?));
        let refusal = self.refusal.clone().filter(|it| !it.is_lack_of_room());
        let known = self.attempt.as_ref()?.setback.clone().or(refusal.map(|it| it.message));
        if let Some(cause) = known.or_else(|| new_pods(cluster).find_map(stuck)) {
            return Some(Note::new(
                "RolloutHalted",
                format!("the old pods keep the work, as a new one failed: {cause}"),
            ));
        }
        let advice = "Make room, or set rollout.maxSurge to 0 to stop old pods first";
        let cause = self
            .lack_of_room(cluster)
            .filter(|_| self.attempt.iter().any(|it| matches!(it.cramped, Some((_, true)))))?;
        Some(Note::new(
            "NoRoomToSurge",
            format!("the old pods keep the work, as a new one has no room. {advice}. {cause}"),
        ))
    }

    /// Whether the old pods are about to go.
    pub fn advances(&self, cluster: &Cluster) -> bool {
        self.is_under_way() && self.paused(cluster).is_none() && new_pods(cluster).all(Pod::has_room)
    }

    /// Begins and ends attempts. Returns whether there are workers to retire.
    pub fn follow_version(&mut self, cluster: &Cluster, tick: &mut Tick) -> bool {
        let (version, done) = (cluster.settings.version(), cluster.old_workers().is_empty());
        self.attempt.take_if(|attempt| done || attempt.version != version);
        let rolling = !done && !cluster.is_finishing();
        if rolling {
            let lacks_room = self.lack_of_room(cluster).is_some();
            let attempt =
                self.attempt.get_or_insert_with(|| Attempt::new(Setback { version, ..Setback::default() }, tick.now));
            attempt.paused_until.take_if(|until| tick.reached(*until));
            let (since, was_lasting) = attempt.cramped.unwrap_or((tick.now, false));
            attempt.cramped = lacks_room.then(|| (since, tick.reached(since + SCHEDULING)));
            if attempt.cramped == Some((since, true)) && !was_lasting {
                // Status is brought up to date after a write.
                tick.promise();
            }
        }
        rolling
    }

    /// Ranks stop all at once, and only when a new pod has been registered for its trial: a mistyped selector and a full
    /// cluster look alike. They then wait for the other extra pods that have room.
    pub fn ranks_may_stop(&self, cluster: &Cluster, tick: &mut Tick) -> bool {
        let Cluster { settings, members, group, .. } = cluster;
        let surges = settings.max_surge > 0 && !Mutant::RetireBeforeTheSurge.is_on();
        let Some(Attempt { began, .. }) = self.attempt.as_ref().filter(|_| surges && !group.is_idle()) else {
            return true;
        };
        let mut new = members.select(Member::is_staying);
        new.retain(|id| cluster.pod_of(*id).is_some() && !cluster.is_outdated(*id));
        new.retain(|id| members.liveness(*id).answerable_since.is_some_and(|it| tick.reached(it + settings.min_ready)));
        let ready = new.iter().filter(|id| members.is_ready(**id)).count();
        let coming = new_pods(cluster).filter(|pod| pod.has_room()).count() > ready;
        !new.is_empty() && (!coming || tick.reached(*began + settings.stability.max_wait))
    }

    /// Why no extra pod is on its way, unless a pod that is ending may yet make room for one.
    fn lack_of_room(&self, cluster: &Cluster) -> Option<String> {
        let ending = cluster.pods.values().any(|pod| pod.terminating && !pod.has_ended());
        if cluster.settings.max_surge == 0 || ending || has_extra_pod(cluster) {
            return None;
        }
        new_pods(cluster)
            .find_map(|pod| Some(describe(pod, pod.trouble.as_ref()?)))
            .or(self.refusal.clone().map(|it| it.message))
    }
}

/// Whether a new pod with room is outside the group.
pub(super) fn has_extra_pod(cluster: &Cluster) -> bool {
    let in_group = cluster.members.count(Member::is_active) as usize - cluster.old_workers().len();
    new_pods(cluster).filter(|pod| pod.has_room()).count() > in_group
}

fn new_pods(Cluster { pods, settings, .. }: &Cluster) -> impl Iterator<Item = &Pod> {
    pods.live().filter(|pod| !pods.is_outdated(pod, settings))
}

fn describe(pod: &Pod, trouble: &Note) -> String {
    format!("pod {}: {}: {}", pod.name, trouble.reason, trouble.message)
}

fn pause(number: u32) -> Duration {
    FIRST_PAUSE * (1 << number.saturating_sub(1).min(6))
}
