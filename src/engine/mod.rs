//! The rules of one cluster, with no I/O and no clock.
//!
//! Each part owns its state and timers, reads what it is handed, and returns what it decided. The [`Engine`] holds the
//! parts and calls them: on a worker's call in `calls`, in order in `pass`, and in `effects` when one part's decision
//! concerns others. All of that changes a working ledger. Everything that leaves the engine is read from the stored one.

mod authority;
mod calls;
mod cluster;
mod effects;
mod failures;
#[cfg(test)]
mod fixture;
#[cfg(feature = "fuzz")]
pub(crate) mod fuzz;
mod group;
mod leases;
mod ledger;
mod members;
mod pass;
mod pods;
mod ranks;
mod recovery;
mod requests;
mod settings;
mod shards;
mod status;
mod tick;
mod workload;

use std::{
    collections::BTreeMap,
    sync::Arc,
    time::{Duration, Instant},
};

pub(crate) use self::authority::padded;
pub use self::{
    authority::Authority,
    calls::{CROWD, Poll},
    leases::LeaderTerm,
    ledger::{CheckpointReceipt, DecodeError, Env, FORMAT_VERSION, MemberId, Outcome, Record},
    pods::{Ending, Pod, PodOrders, PodSlot},
    recovery::{Loaded, Predecessor},
    requests::{CheckpointRequest, Directive, Receipt, Submission},
    settings::*,
    shards::placement,
    status::{LastFailure, LastMove, Note, RosterShard, RosterWorker, ShardState, Status, Successor, Summary},
};
use self::{
    cluster::Cluster,
    failures::{Blame, Failures, Progress},
    group::{Group, Role, Sizing},
    leases::Leases,
    ledger::{Commit, Ledger},
    members::{Departure, Members},
    pods::{Pods, Rollout},
    ranks::Ranks,
    recovery::Recovered,
    requests::Requests,
    shards::Shards,
    tick::Tick,
    workload::Workload,
};
use crate::protocol::{Event, PodUid, Problem, Revision};

/// Keeps the order of insertion, so that a seed replays. A pass looks up a member for every shard, several times, and
/// in a tree that would be most of its cost.
type Map<K, V> = indexmap::IndexMap<K, V, foldhash::fast::RandomState>;

/// One cluster, as one operator leader runs it.
pub struct Engine {
    cluster: Cluster,
    sizing: Sizing,
    role: Role,
    workload: Workload,
    rollout: Rollout,
    failures: Failures,
    progress: Progress,
    requests: Requests,
    leases: Leases,
    commit: Commit,
    tick: Tick,
    authority: Authority,
    /// The workers of all the leader's clusters.
    leaders_workers: usize,
}

/// What a driver sees of the world.
#[derive(Clone)]
pub struct Observation {
    pub settings: Settings,
    /// Absent until they have been listed. After that, a driver may leave them out while they have not changed.
    pub pods: Option<BTreeMap<PodUid, Pod>>,
    /// Why new pods are not made, if the API server or a queue refuses them.
    pub refusal: Option<Note>,
    pub submission: Option<Submission>,
    pub checkpoint: Option<CheckpointRequest>,
}

/// What may be told, now that a write has landed.
pub struct Announcement {
    pub revision: Revision,
    pub events: Vec<Event>,
    /// The members whose waiting heartbeats should be answered.
    pub woken: Vec<MemberId>,
    pub members: usize,
    /// How long each move took that has been confirmed since the last write.
    pub move_times: Vec<Duration>,
}

impl Engine {
    /// Nothing is answered until the first write has landed, which fences the previous leader. `earlier_leases_end` is
    /// the [`Self::leases_end`] of this leader's last engine under the same name.
    pub fn open(
        mut loaded: Loaded,
        settings: Settings,
        term: LeaderTerm,
        authority: Authority,
        earlier_leases_end: Instant,
        now: Instant,
    ) -> Self {
        let Recovered { ledger, revision, event } = &loaded.recover(&settings);
        let (mut tick, leases) =
            (Tick::new(now, loaded.time, *revision), Leases::open(ledger, term, authority, earlier_leases_end, now));
        event.iter().for_each(|event| tick.announce(event.clone()));
        let members = Members::open(ledger, now);
        Self {
            workload: Workload::open(ledger, &settings, &tick),
            sizing: Sizing::new(settings.wanted),
            cluster: Cluster {
                settings,
                pods: Pods::open(ledger),
                members,
                group: Group::open(ledger),
                blame: Blame::open(ledger, now),
            },
            role: Role::open(ledger),
            rollout: Rollout::open(ledger, now),
            failures: Failures::open(ledger),
            progress: Progress::open(ledger),
            requests: Requests::open(ledger),
            leases,
            commit: Commit::new(loaded.home, loaded.writer, loaded.generation, *revision),
            tick,
            authority,
            leaders_workers: 0,
        }
    }

    pub fn follow_leader(&mut self, authority: Authority, workers: usize) {
        (self.authority, self.leaders_workers) = (authority, workers);
        self.leases.follow_authority(authority, &mut self.tick);
    }

    pub fn observe(&mut self, observation: &Observation, now: Instant) {
        let Observation { settings, pods, refusal, submission, checkpoint } = observation;
        let Self { cluster, tick, .. } = self;
        let mut settings = settings.clone();
        let needed = self.workload.workers_needed(&settings);
        self.sizing.ask_for(settings.wanted);
        self.sizing.limit(&mut settings, needed);
        if settings.full_size() != cluster.settings.full_size() {
            self.sizing.note_resize(now);
        }
        let layout = |settings: &Settings| (settings.shard_count(), settings.shard_cap());
        if let Some(shards) = self.workload.shards_mut().filter(|_| layout(&settings) != layout(&cluster.settings)) {
            shards.unpin();
        }
        settings.allow_running_size(cluster.group.running_size());
        tick.set(&mut cluster.settings, settings);
        pods.iter().for_each(|pods| cluster.pods.observe(pods, tick));
        self.rollout.observe(refusal.clone(), tick);
        self.requests.observe(submission.clone(), checkpoint.clone(), tick);
    }

    /// Whether an input has left something for [`Self::advance`] to do.
    pub fn is_dirty(&self) -> bool {
        self.tick.is_dirty()
    }

    /// The next record to store, if there is anything new and no write is under way.
    pub fn begin_write(&mut self, now: Instant) -> Option<Arc<Record>> {
        self.authority.may_change(now).then(|| self.commit.begin(self.ledger(), &mut self.tick))?
    }

    /// Says that the record from [`Self::begin_write`] is stored.
    pub fn finish_write(&mut self, now: Instant) -> Announcement {
        let (stored, events, woken) = self.commit.finish();
        self.cluster.members.note_stored(&stored.ledger().members, now);
        self.tick.repeat();
        let move_times = self.workload.shards_mut().map(Shards::take_move_times).unwrap_or_default();
        Announcement { revision: stored.revision(), events, woken, members: self.cluster.members.len(), move_times }
    }

    /// Fails until the takeover is stored.
    pub fn status(&self) -> Result<Status<'_>, Problem> {
        let Self { cluster, workload, rollout, tick, .. } = self;
        Ok(Status { view: self.commit.view()?, cluster, workload, rollout, tick })
    }

    pub fn pod_orders(&self, now: Instant) -> PodOrders {
        let Ok(stored) = self.check_leading(now) else { return PodOrders::default() };
        let (Cluster { settings, pods, blame, .. }, dead) =
            (&self.cluster, self.workload.ranks().and_then(Ranks::presumed_dead));
        pods.orders([stored.ledger(), &self.ledger()], dead, blame.excluded(), settings)
    }

    /// Whether this pod belongs to the cluster, and so may read it.
    pub fn has_pod(&self, pod: &PodUid) -> bool {
        let pods = &self.cluster.pods;
        pods.contains_key(pod) || (!pods.are_listed() && self.commit.view().is_ok_and(|view| view.has(pod)))
    }

    /// When the last lease under this cluster's name runs out, if none is renewed.
    pub fn leases_end(&self) -> Instant {
        self.leases.end(self.cluster.members.leases_end(&self.leases), &self.cluster.settings)
    }

    pub fn longest_lease(&self) -> Duration {
        self.leases.longest()
    }

    /// The working ledger.
    fn ledger(&self) -> Ledger {
        let mut ledger = Ledger::default();
        self.cluster.pods.store(&mut ledger);
        self.cluster.members.store(&mut ledger);
        self.cluster.group.store(&mut ledger);
        self.role.store(&mut ledger);
        self.workload.store(&mut ledger);
        self.rollout.store(&mut ledger);
        self.failures.store(&mut ledger);
        self.cluster.blame.store(&mut ledger);
        self.progress.store(&mut ledger);
        self.requests.store(&mut ledger);
        self.leases.store(&mut ledger);
        ledger
    }

    fn set_time(&mut self, now: Instant) {
        (self.tick.now, self.tick.acting_since) = (now, self.authority.since.max(self.authority.caught_up));
    }
}
