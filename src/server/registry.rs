//! All the clusters of one leader.

use std::{
    collections::HashMap,
    sync::{Arc, RwLock, RwLockWriteGuard},
    time::{Duration, Instant},
};

use derive_more::Display;
use serde::Deserialize;
use tokio::{
    sync::watch,
    time::{sleep, timeout_at},
};
use tokio_util::task::AbortOnDropHandle;
use utoipa::IntoParams;

use super::{Cluster, Store, cluster::Host, headcount::Headcount, store};
use crate::{
    engine::{Authority, LeaderTerm, Observation},
    host::{Extensions, TakeoverWait},
    protocol::{Code, Heartbeat, Problem},
};

/// A new leader knows by then which clusters there are.
const LISTING: Duration = Duration::from_secs(30);
/// How often a heartbeat looks whether its cluster has been started.
const LOOK: Duration = Duration::from_millis(100);

/// Names a cluster.
#[derive(Clone, Debug, Display, PartialEq, Eq, PartialOrd, Ord, Hash, Deserialize, IntoParams)]
#[display("{namespace}/{name}")]
#[into_params(parameter_in = Path)]
pub struct ClusterKey {
    pub namespace: String,
    pub name: String,
}

pub struct Registry {
    term: LeaderTerm,
    authority: watch::Receiver<Authority>,
    /// The election reads it to renew the Lease, so nobody waits for a cluster's lock while holding it.
    clusters: RwLock<Clusters>,
    headcount: Headcount,
}

#[derive(Default)]
struct Clusters {
    running: HashMap<ClusterKey, (Arc<Cluster>, AbortOnDropHandle<()>)>,
    /// The names of deleted clusters, until the last of their leases has run out.
    leases_end: HashMap<ClusterKey, Instant>,
    /// Given for clusters that had not been started yet.
    extensions: Extensions,
    closed: bool,
}

impl Registry {
    pub fn new(term: LeaderTerm, authority: watch::Receiver<Authority>) -> Self {
        Self { term, authority, clusters: RwLock::default(), headcount: Headcount::default() }
    }

    pub fn term(&self) -> &LeaderTerm {
        &self.term
    }

    pub fn get(&self, key: &ClusterKey) -> Option<Arc<Cluster>> {
        self.read(|clusters| clusters.running.get(key).map(|(cluster, _)| cluster.clone()))
    }

    /// The cluster that a call is for. If its ledger has yet to be taken over, it goes first.
    pub(super) fn for_call(&self, key: &ClusterKey) -> Result<Arc<Cluster>, Problem> {
        self.get(key).inspect(|cluster| cluster.wanted.notify_one()).ok_or_else(unknown)
    }

    /// The cluster that a heartbeat is for. Early in a leader's term, this waits for its ledger to be taken over.
    pub(super) async fn for_heartbeat(
        &self,
        key: &ClusterKey,
        heartbeat: &Heartbeat,
        arrived: Instant,
    ) -> Result<Arc<Cluster>, Problem> {
        let Some(wait) = TakeoverWait::of(heartbeat, arrived, &self.term) else {
            return self.for_call(key);
        };
        if let Some(cluster) = self.get(key).filter(|cluster| cluster.is_taken_over()) {
            return Ok(cluster);
        }
        // If it is still not taken over by then, its host refuses the heartbeat.
        let _ = Box::pin(timeout_at(wait.until.into(), self.taken_over(key, wait.urgent))).await;
        if let Some(cluster) = self.get(key) {
            return Ok(cluster);
        }

        let (Clusters { running, leases_end, extensions, closed, .. }, now) = (&mut *self.write(), Instant::now());
        if let Some((cluster, _)) = running.get(key) {
            return Ok(cluster.clone());
        }
        let may_come = !*closed && !leases_end.contains_key(key) && now < self.term.since + LISTING;
        let extension =
            may_come.then(|| extensions.give(heartbeat, arrived, (&self.term, *self.authority.borrow()), now));
        Err(Problem { lease_extension: extension.flatten(), ..unknown() })
    }

    async fn taken_over(&self, key: &ClusterKey, urgent: bool) {
        let cluster = loop {
            match self.get(key) {
                Some(cluster) => break cluster,
                None => sleep(LOOK).await,
            }
        };
        if urgent {
            cluster.wanted.notify_one();
        }
        cluster.opened().await;
    }

    /// In all clusters together.
    pub fn workers(&self) -> usize {
        self.headcount.total()
    }

    pub fn all(&self) -> Vec<Arc<Cluster>> {
        self.read(|clusters| clusters.running.values().map(|(cluster, _)| cluster.clone()).collect())
    }

    /// Runs a cluster, in place of any other of its name. Calls for one name must not overlap.
    pub fn start(&self, key: ClusterKey, uid: String, observation: Observation, store: impl Store) -> Arc<Cluster> {
        self.get(&key).inspect(|earlier| self.retire(earlier));
        let mut clusters = self.write();
        let leases_end = clusters.leases_end.remove(&key).unwrap_or(self.term.since);
        let host = Host::new(self.term.clone(), *self.authority.borrow(), observation, leases_end, clusters.extensions);
        let cluster = Arc::new(Cluster::new(key.clone(), uid, self.authority.clone(), host, self.headcount.share()));
        if !clusters.closed {
            let task = AbortOnDropHandle::new(tokio::spawn(store::run(cluster.clone(), store)));
            clusters.running.insert(key, (cluster.clone(), task));
        }
        cluster
    }

    /// Stops the clusters that `deleted` picks.
    pub fn stop(&self, deleted: impl Fn(&Cluster) -> bool) {
        self.all().iter().filter(|cluster| deleted(cluster)).for_each(|cluster| self.retire(cluster));
    }

    /// Ends the leader's term. Requests under way find their cluster closed.
    pub fn close(&self) {
        self.write().closed = true;
        self.stop(|_| true);
    }

    /// The longest lease that any cluster wants to give or may still have out.
    pub fn longest_lease(&self) -> Duration {
        let now = Instant::now();
        self.read(|Clusters { running, leases_end, .. }| {
            let deleted = leases_end.values().map(|end| *end - now);
            running.values().map(|(cluster, _)| cluster.longest_lease()).chain(deleted).max().unwrap_or_default()
        })
    }

    fn retire(&self, cluster: &Arc<Cluster>) {
        let (end, now) = (cluster.close(), Instant::now());
        let Clusters { running, leases_end, .. } = &mut *self.write();
        if running.get(&cluster.key).is_some_and(|(it, _)| Arc::ptr_eq(it, cluster)) {
            running.remove(&cluster.key);
            leases_end.retain(|_, end| *end > now);
            leases_end.insert(cluster.key.clone(), end);
        }
    }

    fn write(&self) -> RwLockWriteGuard<'_, Clusters> {
        self.clusters.write().expect("a panic ends the process")
    }

    fn read<T>(&self, read: impl FnOnce(&Clusters) -> T) -> T {
        read(&self.clusters.read().expect("a panic ends the process"))
    }
}

fn unknown() -> Problem {
    Code::UnknownCluster.because("the operator has not seen a cluster of this name")
}
