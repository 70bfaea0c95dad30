//! The watch of Workloads, which runs only once a cluster names a queue, and while Kueue's definitions exist.

use std::{
    pin::pin,
    sync::{Arc, Mutex},
    time::Duration,
};

use futures::StreamExt;
use kube::{
    ResourceExt,
    api::DynamicObject,
    runtime::{
        reflector::{Store, store::Writer},
        watcher::{Config, Event},
    },
};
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
        watches::{labelled, touched, untyped},
    },
    resource::{CLUSTER_LABEL, ElasticCluster},
};

const LOOK: Duration = Duration::from_secs(1);
/// How often the API server is asked whether it has the definitions.
const DISCOVERY: Duration = Duration::from_secs(5);

#[derive(Default)]
pub(in crate::kubernetes) struct WorkloadCache(Mutex<Listing<Store<DynamicObject>>>);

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
        let store = match &*self.0.lock().expect("a panic ends the process") {
            Listing::Listed(store) => store.clone(),
            Listing::Absent => return Listing::Absent,
            Listing::Unknown => return Listing::Unknown,
        };
        let is_its = |it: &Arc<DynamicObject>| {
            it.owner_references().iter().any(|it| Some(&it.uid) == cluster.metadata.uid.as_ref())
        };
        let mut workloads: Vec<_> = store.state().into_iter().filter(is_its).map(Workload::read).collect();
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
        let mut writer = Writer::new(kind("Workload"));
        while let Some(event) = events.next().await {
            let event = event.modify(|workload| workload.metadata.managed_fields = None);
            writer.apply_watcher_event(&event);
            touched(&event).and_then(labelled).inspect(|cluster| context.observer.push(cluster));
            if matches!(event, Event::InitDone) {
                set(context, Listing::Listed(writer.as_reader()));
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

fn set(context: &Context, listing: Listing<Store<DynamicObject>>) {
    *context.caches.workloads.0.lock().expect("a panic ends the process") = listing;
    queued(context).for_each(|cluster| context.observer.push(&key(&*cluster)));
}

fn queued(context: &Context) -> impl Iterator<Item = Arc<DynamicObject>> {
    context.caches.clusters.state().into_iter().filter(|cluster| cluster.labels().contains_key(QUEUE_LABEL))
}
