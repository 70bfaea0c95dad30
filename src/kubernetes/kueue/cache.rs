//! The watch of Workloads, which runs only once a cluster names a queue, and while Kueue's definitions exist.

use std::{
    pin::pin,
    sync::{Arc, Mutex},
    time::Duration,
};

use futures::StreamExt;
use kube::{ResourceExt, api::DynamicObject, runtime::watcher::Config};
use tokio::time::sleep;

use super::{
    QUEUE_LABEL,
    workload::{Workload, kind},
};
use crate::{
    kubernetes::{
        caches::key,
        calls::{self, call},
        context::Context,
        index::{Change, Index},
        origin::maker_uid,
        watches::{labelled, untyped},
    },
    resource::{CLUSTER_LABEL, ElasticCluster},
};

const LOOK: Duration = Duration::from_secs(1);
/// How often the API server is asked whether it has the definitions.
const DISCOVERY: Duration = Duration::from_secs(5);

#[derive(Default)]
pub(in crate::kubernetes) struct WorkloadCache(Mutex<Listing<ByCluster>>);

type ByCluster = Arc<Index<DynamicObject, Option<String>>>;

#[derive(Clone, Default)]
pub(super) enum Listing<T> {
    #[default]
    Unknown,
    Absent,
    Listed(T),
}

impl WorkloadCache {
    /// A cluster's Workloads, the oldest first.
    pub(super) fn of(&self, cluster: &ElasticCluster) -> Listing<Vec<Workload>> {
        let index = match &*self.0.lock().expect("a panic ends the process") {
            Listing::Listed(index) => index.clone(),
            Listing::Absent => return Listing::Absent,
            Listing::Unknown => return Listing::Unknown,
        };
        let its = index.group(&cluster.namespace().unwrap_or_default(), &cluster.uid());
        let mut workloads: Vec<_> = its.into_iter().map(Workload::read).collect();
        workloads.sort_by_key(|workload| workload.number);
        Listing::Listed(workloads)
    }
}

/// Never returns.
pub(in crate::kubernetes) async fn watch(context: &Context, namespace: Option<&str>) {
    while queued(context).next().is_none() {
        sleep(LOOK).await;
    }
    loop {
        if !is_served(context).await {
            set(context, Listing::Absent);
            while !is_served(context).await {
                sleep(DISCOVERY).await;
            }
            set(context, Listing::Unknown);
        }
        let removed = async {
            while is_served(context).await {
                sleep(DISCOVERY).await;
            }
        };
        let workloads = untyped(&context.client, namespace, &kind("Workload"));
        let mut events = pin!(calls::watch(workloads, Config::default().labels(CLUSTER_LABEL)).take_until(removed));
        let index = Arc::new(Index::new(maker_uid));
        while let Some(event) = events.next().await {
            match index.apply(event.modify(|workload| workload.metadata.managed_fields = None)) {
                Change::Listed => set(context, Listing::Listed(index.clone())),
                change => change.versions().filter_map(labelled).for_each(|cluster| context.observer.push(&cluster)),
            }
        }
    }
}

/// Only a plain answer that there is no such API lets pods start with no admission.
pub(super) async fn is_served(context: &Context) -> bool {
    let workload = kind("Workload");
    let served = call(context.client.list_api_group_resources(&workload.api_version)).await;
    served.map_or_else(|error| !error.is_not_found(), |it| it.resources.iter().any(|it| it.name == workload.plural))
}

fn set(context: &Context, listing: Listing<ByCluster>) {
    *context.caches.workloads.0.lock().expect("a panic ends the process") = listing;
    queued(context).for_each(|cluster| context.observer.push(&key(&*cluster)));
}

fn queued(context: &Context) -> impl Iterator<Item = Arc<DynamicObject>> {
    context.caches.clusters.state().into_iter().filter(|cluster| cluster.labels().contains_key(QUEUE_LABEL))
}
