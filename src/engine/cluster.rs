//! The parts that say who there is. Those that share out the work are handed them together, and can only read them.

use super::{Blame, Group, MemberId, Members, Pod, PodSlot, Pods, Settings, Source, failures::Joined, ledger::Member};

pub(super) struct Cluster {
    pub settings: Settings,
    pub pods: Pods,
    pub members: Members,
    pub group: Group,
    pub blame: Blame,
}

impl Cluster {
    pub fn pod_of(&self, id: MemberId) -> Option<&Pod> {
        self.pods.of(&self.members[&id])
    }

    pub fn node_of(&self, id: MemberId) -> Option<&str> {
        Joined { settings: &self.settings, members: &self.members, pods: &self.pods }.node_of(id)
    }

    /// The number in a template worker's name.
    pub fn index_of(&self, id: MemberId) -> Option<u32> {
        PodSlot::from_pod_name(&self.settings.name, &self.members[&id].pod)
            .filter(|_| self.has_template())
            .map(|it| it.index)
    }

    pub fn has_template(&self) -> bool {
        self.settings.source != Source::Selector
    }

    /// The waiting members that share their name with an active one, each with that one.
    pub fn second_pods(&self) -> impl Iterator<Item = (MemberId, MemberId)> {
        let is = |id, state: fn(&Member) -> bool| self.members.get(&id).is_some_and(state);
        self.pods.surge_members().filter(move |(new, old)| is(*new, Member::is_waiting) && is(*old, Member::is_active))
    }

    pub fn line(&self) -> impl DoubleEndedIterator<Item = (MemberId, &Member)> {
        self.members.of(&self.group.line)
    }

    /// Whether some ranks have finished, and so could not be started again.
    pub fn is_finishing(&self) -> bool {
        self.line().any(|(_, member)| member.finished)
    }

    /// Whether a member's process could take up a shard.
    pub fn is_fit(&self, id: MemberId) -> bool {
        !self.settings.awaits_ready_workers() || self.members.is_ready(id)
    }

    /// Whether a member's pod is to be replaced.
    pub fn is_outdated(&self, id: MemberId) -> bool {
        self.pod_of(id).is_some_and(|pod| self.pods.is_outdated(pod, &self.settings))
    }

    /// The active members of which that holds, the last in line first.
    pub fn old_workers(&self) -> Vec<MemberId> {
        if !self.pods.may_be_outdated(&self.settings) {
            return Vec::new();
        }
        self.line().rev().filter(|(id, member)| member.is_active() && self.is_outdated(*id)).map(|(id, _)| id).collect()
    }

    /// Whether the whole group has left for a new template, so that its places are held for the new pods.
    pub fn awaits_new_pods(&self) -> bool {
        let all_left = self.group.world_size() > 0 && self.members.count(Member::is_active) == 0;
        self.has_template() && self.group.floor == 0 && all_left
    }

    /// How many pods are there, or on their way with nothing holding them up.
    pub fn coming_pods(&self) -> u32 {
        let stuck = self.pods.live().filter(|pod| pod.gated || pod.trouble.is_some()).count() as u32;
        if self.group.has_ended() { 0 } else { self.expected_pods().saturating_sub(stuck) }
    }

    /// How many pods there will be.
    pub fn expected_pods(&self) -> u32 {
        if self.has_template() { self.settings.wanted } else { self.pods.live().count() as u32 }
    }
}
