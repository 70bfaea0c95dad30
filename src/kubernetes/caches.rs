//! What is cached of one scope, and which cluster each pod belongs to.

use std::sync::Arc;

use futures::{FutureExt, Stream, stream};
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
    kueue::WorkloadCache,
    ledger_cache::LedgerCache,
    pod_cache::{Origin, PodCache},
    selections::Selections,
};
use crate::{resource::ElasticCluster, server::ClusterKey};

/// Clusters are cached untyped, so that one that does not parse stops no other and can still be given a status.
pub(super) struct Caches {
    pub clusters: Store<DynamicObject>,
    pub pods: PodCache,
    pub selections: Selections,
    pub ca_maps: Store<ConfigMap>,
    pub services: Store<Service>,
    pub budgets: Store<PodDisruptionBudget>,
    pub ledgers: LedgerCache,
    pub workloads: WorkloadCache,
}

pub(super) type ClusterRef = ObjectRef<DynamicObject>;

impl Caches {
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
        self.pods.is_filled() && self.ca_maps.wait_until_ready().now_or_never().is_some()
    }

    /// For a cluster with a template.
    pub fn pods_of(&self, cluster: &ElasticCluster) -> Vec<Arc<Pod>> {
        let namespace = cluster.namespace().unwrap_or_default();
        let mut pods = self.pods.of_origin(&namespace, &Origin::Made(cluster.uid().unwrap_or_default()));
        pods.extend(self.orphans_for(cluster));
        pods
    }

    /// The pods of an earlier resource of this name that nothing owns.
    pub fn orphans_for(&self, cluster: &ElasticCluster) -> Vec<Arc<Pod>> {
        let ClusterKey { namespace, name } = key(cluster);
        let orphans = |_| self.pods.of_origin(&namespace, &Origin::Orphaned(name));
        cluster.spec.template.as_ref().map(orphans).unwrap_or_default()
    }

    pub fn all(&self) -> Vec<ClusterRef> {
        self.clusters.state().iter().map(|cluster| reference(&key(&**cluster))).collect()
    }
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
