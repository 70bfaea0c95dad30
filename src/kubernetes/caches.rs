//! What is cached of one scope, and which cluster each pod belongs to.

use std::sync::Arc;

use futures::{Stream, stream};
use k8s_openapi::api::{
    core::v1::{ConfigMap, Pod, Service},
    policy::v1::PodDisruptionBudget,
};
use kube::{
    Resource, ResourceExt,
    api::{ApiResource, DynamicObject},
    runtime::reflector::{ObjectRef, Store},
};
use tokio::sync::watch;

use super::{
    budget,
    index::{Change, Index},
    kueue::WorkloadCache,
    ledger_cache::LedgerCache,
    origin::{Origin, maker_uid},
    selections::Selections,
};
use crate::{resource::ElasticCluster, server::ClusterKey};

/// Clusters are cached untyped, so that one that does not parse stops no other and can still be given a status.
pub(super) struct Caches {
    pub clusters: Store<DynamicObject>,
    /// Those that have a cluster's label.
    pub pods: Index<Pod, Option<Origin>>,
    pub selections: Selections,
    pub ca_maps: Index<ConfigMap>,
    /// By their cluster's UID.
    pub services: Index<Service, Option<String>>,
    /// By the name of the cluster that the operator made them for.
    pub budgets: Index<PodDisruptionBudget, Option<String>>,
    pub ledgers: LedgerCache,
    pub workloads: WorkloadCache,
}

pub(super) type ClusterRef = ObjectRef<DynamicObject>;

impl Caches {
    pub fn new(clusters: Store<DynamicObject>, ledgers: LedgerCache) -> Self {
        Self {
            clusters,
            pods: Index::new(Origin::of),
            selections: Selections::default(),
            ca_maps: Index::ungrouped(),
            services: Index::new(maker_uid),
            budgets: Index::new(budget::cluster_of),
            ledgers,
            workloads: WorkloadCache::default(),
        }
    }

    /// The pods that belong to a cluster: those that it made or is to adopt, or that it is the oldest to select. Absent
    /// until they have been listed, since an empty cache would make each look deleted.
    pub fn listed_pods_of(&self, cluster: &ElasticCluster) -> Option<Vec<Arc<Pod>>> {
        match cluster.spec.selector {
            _ if !self.are_filled() => None,
            Some(_) => self.selections.pods_of(cluster),
            None => Some(self.pods_of(cluster)),
        }
    }

    pub fn are_filled(&self) -> bool {
        self.pods.is_listed() && self.ca_maps.is_listed()
    }

    /// For a cluster with a template.
    pub fn pods_of(&self, cluster: &ElasticCluster) -> Vec<Arc<Pod>> {
        let namespace = cluster.namespace().unwrap_or_default();
        let mut pods = self.pods.group(&namespace, &Some(Origin::Made(cluster.uid().unwrap_or_default())));
        pods.extend(self.orphans_for(cluster));
        pods
    }

    /// The pods of an earlier resource of this name that nothing owns.
    pub fn orphans_for(&self, cluster: &ElasticCluster) -> Vec<Arc<Pod>> {
        let ClusterKey { namespace, name } = key(cluster);
        let orphans = |_| self.pods.group(&namespace, &Some(Origin::Orphaned(name)));
        cluster.spec.template.as_ref().map(orphans).unwrap_or_default()
    }

    pub fn all(&self) -> Vec<ClusterRef> {
        self.clusters.state().iter().map(|cluster| reference(&key(&**cluster))).collect()
    }

    /// The clusters in an object's namespace.
    pub fn beside(&self, object: &impl Resource) -> Vec<ClusterRef> {
        all_in(&self.clusters, &object.namespace().unwrap_or_default())
    }

    /// The clusters that need a pass after a change, given those that `users` finds for one object.
    pub fn concerned<K, I>(&self, change: Change<K>, users: impl Fn(&K) -> I) -> Vec<ClusterRef>
    where
        I: IntoIterator<Item = ClusterRef>,
    {
        if matches!(change, Change::Listed) { self.all() } else { change.versions().flat_map(users).collect() }
    }
}

pub(super) fn all_in(clusters: &Store<DynamicObject>, namespace: &str) -> Vec<ClusterRef> {
    let keys = clusters.state().into_iter().map(|cluster| key(&*cluster));
    keys.filter(|key| key.namespace == namespace).map(|key| reference(&key)).collect()
}

pub(super) fn kind() -> ApiResource {
    ApiResource::erase::<ElasticCluster>(&())
}

pub(super) fn key(object: &impl Resource) -> ClusterKey {
    ClusterKey { namespace: object.namespace().unwrap_or_default(), name: object.name_any() }
}

pub(super) fn reference(key: &ClusterKey) -> ClusterRef {
    ObjectRef::new_with(&key.name, kind()).within(&key.namespace)
}

/// Yields at each change, until the sender is gone.
pub(super) fn changes<T: Send + Sync>(receiver: watch::Receiver<T>) -> impl Stream<Item = ()> + Send {
    stream::unfold(receiver, async |mut receiver| receiver.changed().await.ok().map(|()| ((), receiver)))
}
