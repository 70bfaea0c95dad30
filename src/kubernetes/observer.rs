//! Tells each cluster's host what the caches hold. It makes no call, so no slow write delays the news of a death.

use std::{sync::Arc, time::Instant};

use k8s_openapi::api::core::v1::Pod;
use kube::{ResourceExt, api::DynamicObject, runtime::controller::Action};
use serde_json::json;

use super::{
    caches::{changes, key, reference},
    calls::CallError,
    context::{Context, Entry, Observed},
    kueue,
    ledger_store::LedgerStore,
    pod_facts, pod_template, status,
};
use crate::{
    engine::{Observation, Settings},
    panics::contain,
    resource::{self, ElasticCluster, Obstacle},
    server::{Cluster, rest_after},
};

pub(super) async fn observe(object: Arc<DynamicObject>, context: Arc<Context>) -> Result<Action, CallError> {
    let (key, began) = (key(&*object), Instant::now());
    if object.metadata.deletion_timestamp.is_some() {
        context.forget(|other| *other == key);
        return Ok(Action::await_change());
    }
    let mut pods = None;
    let served = contain(|| {
        let mut resource = resource::parse(&json!({"metadata": object.metadata, "spec": object.data["spec"]}))?;
        resource.status = Some(status::of(&object));
        pods = context.caches.listed_pods_of(&resource);
        let news = pods.as_deref().filter(|pods| !are_known(pods, &resource, &context));
        let observation = observation(&resource, news, &context);
        let cluster = cluster(&object, &resource, &observation, &context);
        cluster.observe(observation);
        Ok((resource, cluster))
    });
    // After an obstacle, an engine that runs already goes on with what it was last told.
    let served = served.unwrap_or(Err(Obstacle::Panic));
    let observed = Arc::new(Observed { object, served, pods });
    let entry = Entry { observed: observed.clone(), refusal: None, memory: None };
    context.entries().entry(key.clone()).or_insert(entry).observed = observed;
    // If it was deleted just now, its watch has already looked for it.
    if context.caches.clusters.get(&reference(&key)).is_none() {
        context.forget(|other| *other == key);
    }
    context.reconciler.push(&key);
    rest_after(began.elapsed()).await;
    Ok(Action::await_change())
}

/// Whether the running cluster was last told of these very pods, under this spec. Each write of status brings a pass,
/// and to describe thousands of pods again would hold up the news of the epoch that it reports.
fn are_known(pods: &[Arc<Pod>], resource: &ElasticCluster, context: &Context) -> bool {
    let last = context.entries().get(&key(resource)).map(|entry| entry.observed.clone());
    let Some(Observed { served: Ok((before, cluster)), pods: Some(known), .. }) = last.as_deref() else { return false };
    let version = |it: &ElasticCluster| (it.uid(), it.metadata.generation);
    version(before) == version(resource)
        && context.registry.get(&cluster.key).is_some_and(|running| Arc::ptr_eq(&running, cluster))
        && known.iter().map(Arc::as_ptr).eq(pods.iter().map(Arc::as_ptr))
}

fn observation(resource: &ElasticCluster, pods: Option<&[Arc<Pod>]>, context: &Context) -> Observation {
    let facts = |pod: &Arc<Pod>| (pod.uid().unwrap_or_default().into(), pod_facts::facts(pod, resource));
    let is_its = |entry: &&Entry| entry.observed.object.metadata.uid == resource.metadata.uid;
    let refusal = context.entries().get(&key(resource)).filter(is_its).and_then(|entry| entry.refusal.clone());
    let (settings, queued) = (resource.settings(), kueue::is_queued(resource, &context.caches));
    Observation {
        settings: Settings { queued, wanted: if queued { 0 } else { settings.wanted }, ..settings },
        pods: pods.map(|pods| pods.iter().map(facts).collect()),
        refusal: refusal.filter(|(_, generation)| *generation == resource.metadata.generation).map(|(cause, _)| cause),
        submission: resource.submission(),
        checkpoint: context.caches.ledgers.checkpoint_request(resource),
    }
}

/// The running cluster for this resource, started if need be.
fn cluster(
    object: &DynamicObject,
    resource: &ElasticCluster,
    observation: &Observation,
    context: &Context,
) -> Arc<Cluster> {
    let (key, owner) = (key(resource), pod_template::owner(resource));
    if let Some(cluster) = context.registry.get(&key).filter(|cluster| cluster.uid == owner.uid) {
        return cluster;
    }
    context.entries().remove(&key);
    let store = LedgerStore::new(object, owner.clone(), context);
    let cluster = context.registry.start(key, owner.uid, observation.clone(), store);
    context.reconciler.push_at_each(&cluster.key, changes(cluster.progress()));
    cluster
}
