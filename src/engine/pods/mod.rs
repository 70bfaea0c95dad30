//! The pods that there are, those that there should be, and the orders that follow.
//!
//! Each template pod's name is stored before the pod is made. However late the news of a pod is, and whoever leads by
//! then, making it again only meets the same name.

mod canary;
mod fleet;
mod pod;
mod rollout;
mod starts;

use std::{
    collections::{BTreeMap, BTreeSet},
    ops::Deref,
    time::Instant,
};

pub use self::pod::{Ending, Pod, PodSlot};
pub(super) use self::{
    canary::Pair,
    rollout::{Rollout, SCHEDULING},
    starts::FailedStart,
};
use super::{
    Map, MemberId, Settings, Source, Tick,
    ledger::{Ledger, Member, MemberTable, Run, Slot, Slots},
};
use crate::protocol::PodUid;

#[derive(Default)]
pub(super) struct Pods {
    observed: Map<PodUid, Pod>,
    listed: bool,
    slots: Slots,
    /// Since when each pod that has not registered has been at this point.
    waits: BTreeMap<(PodSlot, starts::Wait), Instant>,
    replacements: BTreeMap<u32, fleet::Replacements>,
}

/// What the driver should do to bring the pods in line with the stored ledger.
#[derive(Debug, Default, PartialEq)]
pub struct PodOrders {
    pub create: Vec<PodSlot>,
    /// The nodes that new pods keep off, but for those that may go `anywhere`.
    pub avoid: BTreeSet<String>,
    pub anywhere: BTreeSet<PodSlot>,
    pub delete: Vec<(String, PodUid)>,
}

impl Deref for Pods {
    type Target = Map<PodUid, Pod>;

    fn deref(&self) -> &Self::Target {
        &self.observed
    }
}

impl Pods {
    pub fn open(ledger: &Ledger) -> Self {
        Self { slots: ledger.all_slots(), ..Self::default() }
    }

    pub fn store(&self, ledger: &mut Ledger) {
        ledger.set_slots(self.slots.clone());
    }

    pub fn observe(&mut self, pods: &BTreeMap<PodUid, Pod>, tick: &mut Tick) {
        if !self.listed || !pods.iter().eq(&self.observed) {
            (self.observed, self.listed) = (pods.clone().into_iter().collect(), true);
            tick.repeat();
        }
    }

    /// Listing can take longer than a lease. Until it is done, leases are renewed and nothing else is decided.
    pub fn are_listed(&self) -> bool {
        self.listed
    }

    pub fn of(&self, member: &Member) -> Option<&Pod> {
        self.get(&member.pod_uid)
    }

    pub fn live(&self) -> impl Iterator<Item = &Pod> {
        self.values().filter(|pod| !pod.is_finished())
    }

    pub fn is_outdated(&self, pod: &Pod, settings: &Settings) -> bool {
        let stale = pod.slot.and_then(|slot| self.slots.of(slot)).is_some_and(|slot| slot.stale);
        matches!(&settings.source, Source::Template { hash } if stale || *hash != pod.template_hash)
    }

    /// Whether [`Self::is_outdated`] could hold of any. Each pass asks, so this looks nothing up.
    pub fn may_be_outdated(&self, settings: &Settings) -> bool {
        let Source::Template { hash } = &settings.source else { return false };
        self.slots.iter().any(|(_, slot)| slot.stale) || self.values().any(|pod| pod.template_hash != *hash)
    }

    /// A template pod registers once. Whatever ended that registration has had the pod replaced.
    pub fn is_replaced(&self, pod: &Pod) -> bool {
        pod.slot.is_some_and(|slot| self.slots.of(slot).is_none_or(|slot| !slot.is_unused()))
    }

    pub fn occupy(&mut self, pod: &PodUid, member: MemberId) {
        self[pod].slot.and_then(|pod| self.slots.edit(pod)).into_iter().for_each(|slot| slot.member = Some(member));
    }

    /// The members that came from second pods, each with that of the worker's own pod.
    pub fn surge_members(&self) -> impl Iterator<Item = (MemberId, MemberId)> {
        self.slots.surges().filter_map(|(pod, surge)| surge.member.zip(self.slots.own(pod.index)?.member))
    }

    /// Whether some worker's second pod has room, or is about to be made.
    pub fn is_surging(&self, are_refused: bool) -> bool {
        let mut surges = BTreeMap::from_iter(self.slots.surges().map(|(pod, _)| (pod, !are_refused)));
        for pod in self.values() {
            pod.slot.and_then(|it| surges.get_mut(&it)).into_iter().for_each(|it| *it = pod.has_room());
        }
        surges.into_values().any(|has_room| has_room)
    }

    /// A worker's new slot, if its last pod had volumes and did not fail.
    pub fn planned_replacement(&self, index: u32) -> Option<Slot> {
        self.slots.own(index).filter(|slot| slot.planned && !slot.ended_early)
    }

    pub fn by_slot(&self) -> BTreeMap<PodSlot, &Pod> {
        self.values().filter_map(|pod| Some((pod.slot?, pod))).collect()
    }

    /// Says which pod is waited for: of those that have yet to register, the one that has come least far.
    pub fn awaited(&self, members: &MemberTable, settings: &Settings) -> Option<String> {
        let registered: foldhash::HashSet<_> = members.values().map(|member| &member.pod_uid).collect();
        let starting = self.iter().filter(|(uid, pod)| !pod.is_finished() && !registered.contains(uid));
        let starting = starting.map(|(_, pod)| pod).min_by_key(|pod| (pod.is_scheduled(), pod.running, &pod.name));
        let is_in_the_way = |pod: &&Pod| {
            let next = pod.slot.and_then(|it| self.slots.own(it.index));
            settings.has_volumes && pod.terminating && next.is_some_and(|next| next.is_unused())
        };
        let going =
            || self.values().find(is_in_the_way).map(|it| format!("pod {} has yet to give up its volumes", it.name));
        let unready =
            || self.live().find(|it| it.unready).map(|it| format!("pod {} fails its readinessProbe", it.name));
        starting.map(Pod::doing).or_else(going).or_else(unready)
    }

    /// Orders follow only from what both the `stored` and the `working` ledger say.
    pub fn orders(
        &self,
        [stored, working]: [&Ledger; 2],
        presumed_dead: Option<&PodUid>,
        excluded: BTreeSet<&str>,
        settings: &Settings,
    ) -> PodOrders {
        let existing: BTreeSet<_> = self.values().filter_map(|pod| pod.slot).collect();
        let taken: BTreeSet<_> = existing.iter().filter(|_| settings.has_volumes).map(|pod| pod.index).collect();
        let missing = |(pod, _): &(PodSlot, Slot)| {
            let is_due = self.slots.of(*pod).is_some_and(|slot| slot.is_unused()) && working.outcome.is_none();
            is_due && !existing.contains(pod) && !taken.contains(&pod.index)
        };
        // An ended pod's log may be what explains the end of the job.
        let keep_logs = |ledger: &Ledger| ledger.outcome.is_some() || matches!(ledger.group.run, Run::Stopping(_));
        let ledgers = [stored, working].map(|ledger| (ledger.all_slots(), keep_logs(ledger)));
        let doomed = |(uid, pod): &(&PodUid, &Pod)| {
            let ended = pod.has_ended() || presumed_dead == Some(uid);
            // One that was given up before it could start would hold its node's resources for good.
            let is_kept = |slot: Slot| ended || !slot.ended_early;
            let unwanted = |(slots, keep_logs): &(Slots, bool)| {
                pod.slot.is_some_and(|slot| !slots.of(slot).is_some_and(is_kept)) && !(ended && *keep_logs)
            };
            !pod.terminating && ledgers.iter().all(unwanted)
        };
        let create: Vec<_> = ledgers[0].0.iter().filter(missing).collect();
        PodOrders {
            avoid: excluded.into_iter().filter(|_| !create.is_empty()).map(String::from).collect(),
            anywhere: create.iter().filter(|(_, slot)| slot.anywhere).map(|(pod, _)| *pod).collect(),
            create: create.into_iter().map(|(pod, _)| pod).collect(),
            delete: self.iter().filter(doomed).map(|(uid, pod)| (pod.name.clone(), uid.clone())).collect(),
        }
    }
}
