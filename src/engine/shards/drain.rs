//! Workers that are no longer active, and keep their shards running until each has moved.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::{Duration, Instant},
};

use crate::{
    engine::{
        Cluster, MemberId, Tick,
        ledger::{Member, ShardTable},
    },
    protocol::WorkerState,
};

/// The end of a worker's notice is kept for its requests under way.
const RESERVE: Duration = Duration::from_secs(2);
/// Before that comes the time for the remaining workers to prepare.
const PREPARATION: Duration = Duration::from_secs(3);
/// News of a pod's deletion can come this much later than its worker's notice. It is also all that a pod with a
/// shortened grace can spare.
const MOMENT: Duration = Duration::from_secs(1);

#[derive(Default)]
pub(super) struct Drain {
    leaving_since: BTreeMap<MemberId, Instant>,
}

impl Drain {
    /// The members that are not active, and whose shards need not stop yet.
    pub fn handing_over(&mut self, table: &ShardTable, cluster: &Cluster, tick: &mut Tick) -> BTreeSet<MemberId> {
        let members = &cluster.members;
        self.leaving_since.retain(|id, _| members.get(id).is_some_and(|member| !member.is_staying()));
        let takers = members.count(Member::is_active) > 0 || expects_newcomer(cluster);
        let mut keepers = table.keepers(members.select(|member| takers && member.is_alive() && !member.is_active()));
        // Nobody else is to have them, so the sooner they stop, the sooner they run again.
        let is_coming_back = |id| {
            cluster
                .index_of(id)
                .and_then(|it| cluster.pods.planned_replacement(it))
                .is_some_and(|slot| slot.is_unused())
        };
        keepers.retain(|id| !is_coming_back(*id));
        keepers.retain(|id| members[id].is_waiting() || !tick.reached(self.span(*id, cluster, tick.now).1));
        keepers
    }

    /// The leaving members whose shards wait for a new pod, so as to move once and not twice.
    pub fn lingering(&mut self, table: &ShardTable, cluster: &Cluster, tick: &mut Tick) -> BTreeSet<MemberId> {
        let mut leaving = table.keepers(cluster.members.select(|member| member.state == WorkerState::Leaving));
        // Without a surge, a pod that is replaced has the room that the new one needs.
        leaving.retain(|id| cluster.settings.max_surge > 0 || !cluster.is_outdated(*id));
        if leaving.is_empty() || !expects_newcomer(cluster) {
            return BTreeSet::new();
        }
        leaving.retain(|id| {
            let (since, deadline) = self.span(*id, cluster, tick.now);
            let until = deadline.checked_sub(PREPARATION).unwrap_or(tick.now);
            !tick.reached(match cluster.members.liveness(*id).notice {
                // A new leader has yet to hear how long it can stay.
                None => since + MOMENT,
                Some(_) if cluster.pod_of(*id).is_some_and(|pod| pod.terminating) => until,
                Some(_) => until.min(since + MOMENT),
            })
        });
        leaving
    }

    /// Since when a member is leaving, and when its shards are revoked whether or not anyone is prepared for them.
    fn span(&mut self, id: MemberId, cluster: &Cluster, now: Instant) -> (Instant, Instant) {
        let time = cluster.members.liveness(id).notice.map_or(MOMENT, |notice| notice.saturating_sub(RESERVE));
        let since = *self.leaving_since.entry(id).or_insert(now);
        (since, since + if cluster.pod_of(id).is_none_or(|pod| pod.hurried) { time.min(MOMENT) } else { time })
    }
}

/// Whether the group is short of a worker whose pod is on its way.
pub(super) fn expects_newcomer(cluster @ Cluster { settings, members, .. }: &Cluster) -> bool {
    let fit = members.select(Member::is_active).into_iter().filter(|id| cluster.is_fit(*id)).count();
    settings.size_for(cluster.coming_pods().max(members.count(Member::is_staying))) as usize > fit
}
