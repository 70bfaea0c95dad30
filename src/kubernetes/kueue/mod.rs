//! Admission by Kueue: all or nothing for the minimum, and a step at a time above it.
//!
//! The engine knows no queue. It is told that no workers are wanted while the minimum is not admitted. Above that, its
//! orders for pods wait for a seat, and an eviction reaches it as the deletion of a pod.

mod cache;
mod plan;
mod seat;
mod workload;

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context as _, Result};
use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::{core::v1::Pod, scheduling::v1::PriorityClass};
use kube::{
    Api, ResourceExt,
    api::{DeleteParams, DynamicObject, Patch, PatchParams, PostParams, Preconditions},
};
use serde_json::{Value, json};

use self::{
    cache::Listing,
    plan::{Holdings, Occupant, Plan},
    workload::{State, Workload, kind},
};
pub(super) use self::{
    cache::{WorkloadCache, watch},
    seat::Seat,
};
use super::{
    caches::{Caches, key},
    calls::{CallError, call},
    context::Context,
    pod_template,
};
use crate::{
    engine::{Note, PodOrders, PodSlot, Settings, Summary},
    protocol::{Mode, Phase},
    resource::{ElasticCluster, QUEUE_LABEL},
};

const PRIORITY_LABEL: &str = "kueue.x-k8s.io/priority-class";
/// Time for Kueue to admit a request to the quota that the cluster's old pods have just given back.
const STANDSTILL: SignedDuration = SignedDuration::from_secs(10);
/// On a pod: the class of its seat.
pub(super) const CLASS_ANNOTATION: &str = "elasticcluster.dev/admission";

#[derive(Default)]
pub(super) struct Admission {
    pub seats: BTreeMap<PodSlot, Seat>,
    /// Why some pods are not made.
    pub trouble: Option<Note>,
}

/// Whether the cluster is to have no pods until it is admitted.
pub(super) fn is_queued(cluster: &ElasticCluster, caches: &Caches) -> bool {
    match cluster.queue().filter(|_| caches.are_filled()).map(|_| caches.workloads.of(cluster)) {
        None | Some(Listing::Absent) => false,
        // A new leader stops no pod for what it has yet to read.
        Some(Listing::Unknown) => occupants(cluster, caches).iter().all(|pod| pod.terminating),
        Some(Listing::Listed(workloads)) => holdings(cluster, &workloads, caches).is_queued(),
    }
}

/// Keeps the cluster's Workloads, and brings its `orders` within what they admit.
pub(super) async fn follow(
    cluster: &ElasticCluster,
    orders: &mut PodOrders,
    summary: Option<&Summary>,
    context: &Context,
) -> Admission {
    let failed = |error: anyhow::Error| Note::new("AdmissionFailed", format!("{error:#}"));
    let workloads = match (context.caches.workloads.of(cluster), cluster.queue()) {
        (Listing::Absent | Listing::Unknown, None) => return Admission::default(),
        // Kueue may have been installed a moment ago.
        (Listing::Absent, _) if orders.create.is_empty() || !cache::is_served(context).await => {
            return Admission::default();
        }
        (Listing::Absent | Listing::Unknown, Some(_)) => {
            orders.create.clear();
            let note =
                Note::not_admitted("Kueue's Workloads have not been listed; the operator's log says if it may not");
            return Admission { trouble: Some(note), ..Admission::default() };
        }
        (Listing::Listed(workloads), None) => {
            let plan = Plan { release: workloads.iter().map(|it| (it, it.seats)).collect(), ..Plan::default() };
            return Admission {
                trouble: write(&plan, cluster, context).await.err().map(failed),
                ..Admission::default()
            };
        }
        (Listing::Listed(workloads), Some(_)) => workloads,
    };
    let holdings = holdings(cluster, &workloads, &context.caches);
    let plan = holdings.plan(&orders.create, summary.is_some_and(|it| it.outcome.is_some()));
    // A Workload's age can change this, with no news from any watch.
    if summary.is_some_and(|it| it.queued != holdings.is_queued()) {
        context.observer.push(&key(cluster));
    }

    let namespace = cluster.namespace().unwrap_or_default();
    let evicted =
        plan.evict.iter().filter_map(|slot| context.caches.pods.get(&namespace, &slot.pod_name(&cluster.name_any())));
    orders.delete.extend(evicted.map(|pod| (pod.name_any(), pod.uid().unwrap_or_default().into())));
    let (seats, written) = (seats(&plan, context).await, write(&plan, cluster, context).await);
    let number = workloads.last().map_or(1, |last| last.number + 1);
    let requested = async { request(cluster, number, plan.request?, context).await.err() }.await;
    let going = holdings.pods.iter().find(|pod| pod.terminating).filter(|_| plan.seated.len() < orders.create.len());
    let going = going.map(|pod| pod.slot.pod_name(&cluster.name_any()));
    orders.create.retain(|slot| seats.as_ref().is_ok_and(|seats| seats.contains_key(slot)));

    let awaited = plan
        .awaited
        .map(|it| Note::not_admitted(format!("Workload {} is not admitted: {}", it.name, it.why_pending())))
        .or(going.map(|pod| Note::not_admitted(format!("pod {pod} is terminating, and still has its quota"))));
    match seats {
        Ok(seats) => Admission { seats, trouble: written.err().or(requested).map(failed).or(awaited) },
        Err(error) => Admission { trouble: Some(failed(error)), ..Admission::default() },
    }
}

fn holdings<'a>(cluster: &ElasticCluster, workloads: &'a [Workload], caches: &Caches) -> Holdings<'a> {
    let (pods, shape, settings) = (occupants(cluster, caches), workload::shape(cluster), cluster.settings());
    Holdings { workloads, pods, shape, stands_still: stands_still(cluster, &settings), settings }
}

/// Once they have run, a service goes on with what it has, and a job of an exact size at the size that it had.
fn stands_still(cluster: &ElasticCluster, settings: &Settings) -> bool {
    let has_floor = settings.process.mode == Mode::PerRank && !settings.exact_size;
    let status = cluster.status.as_ref().filter(|it| has_floor || it.phase == Phase::Pending);
    let ready = status.and_then(|status| status.conditions.iter().find(|it| it.type_ == "Ready"));
    ready.is_some_and(|it| it.reason == "BelowMinimum" && Timestamp::now() > it.last_transition_time.0 + STANDSTILL)
}

fn occupants(cluster: &ElasticCluster, caches: &Caches) -> Vec<Occupant> {
    let occupant = |pod: &Pod| {
        let phase = pod.status.as_ref().and_then(|status| status.phase.as_deref());
        let slot = PodSlot::from_pod_name(&cluster.name_any(), &pod.name_any());
        Some(Occupant {
            slot: slot.filter(|_| !matches!(phase, Some("Succeeded" | "Failed")))?,
            class: pod.annotations().get(CLASS_ANNOTATION).cloned(),
            terminating: pod.metadata.deletion_timestamp.is_some(),
            overdue: pod.metadata.deletion_timestamp.as_ref().is_some_and(|due| Timestamp::now() > due.0),
            running: phase == Some("Running"),
        })
    };
    caches.pods_of(cluster).iter().filter_map(|pod| occupant(pod)).collect()
}

async fn seats(plan: &Plan<'_>, context: &Context) -> Result<BTreeMap<PodSlot, Seat>> {
    let (mut seats, mut by_class) = (BTreeMap::new(), BTreeMap::new());
    for (slot, workload) in &plan.seated {
        let State::Admitted(class) = &workload.state else { continue };
        if !by_class.contains_key(class) {
            by_class
                .insert(class, Seat::of(workload, class, &context.client).await.context("reading a ResourceFlavor")?);
        }
        seats.insert(*slot, by_class[class].clone());
    }
    Ok(seats)
}

/// Each write holds only if the Workload is as it was seen.
async fn write(plan: &Plan<'_>, cluster: &ElasticCluster, context: &Context) -> Result<()> {
    let api = api(cluster, context);
    let (whole, partial): (Vec<_>, Vec<_>) = plan.release.iter().partition(|(it, seats)| *seats == it.seats);
    for (Workload { name, object, .. }, _) in whole {
        let seen = Preconditions { uid: object.uid(), resource_version: object.resource_version() };
        settled(call(api.delete(name, &DeleteParams::default().preconditions(seen))).await)
            .with_context(|| format!("deleting Workload {name}"))?;
    }
    let statuses = partial.into_iter().map(|(it, seats)| (it, it.reclaiming(seats)));
    let statuses = statuses.chain(plan.requeue.iter().map(|it| (*it, it.requeued())));
    for (Workload { name, object, .. }, status) in
        Vec::from_iter(statuses.chain(plan.ready.iter().map(|it| (*it, it.started()))))
    {
        let patch = Patch::Merge(json!({"metadata": {"resourceVersion": object.resource_version()}, "status": status}));
        settled(call(api.patch_status(name, &PatchParams::default(), &patch)).await)
            .with_context(|| format!("writing Workload {name}"))?;
    }
    Ok(())
}

async fn request(cluster: &ElasticCluster, number: u32, seats: u32, context: &Context) -> Result<()> {
    let pod = pod_template::pod(cluster, PodSlot { index: 0, serial: 1 }, &BTreeSet::new(), &context.agent);
    let pod = pod.and_then(|pod| pod.spec);
    let class = pod.as_ref().and_then(|spec| spec.priority_class_name.as_ref());
    let mut spec = priority(cluster, class, context).await.context("reading the priority class")?;
    spec["queueName"] = json!(cluster.queue());
    let workload = workload::new(cluster, number, seats, pod, spec);
    settled(call(api(cluster, context).create(&PostParams::default(), &workload)).await).context("making a Workload")
}

/// Kueue leaves it to a Workload's owner to look its priority up.
async fn priority(
    cluster: &ElasticCluster,
    pods_class: Option<&String>,
    context: &Context,
) -> Result<Value, CallError> {
    let spec = |group, kind, name, value| json!({"priority": value, "priorityClassRef": {"group": group, "kind": kind, "name": name}});
    if let Some(name) = cluster.labels().get(PRIORITY_LABEL) {
        let classes = Api::<DynamicObject>::all_with(context.client.clone(), &kind("WorkloadPriorityClass"));
        let value = call(classes.get(name)).await?.data["value"].take();
        return Ok(spec("kueue.x-k8s.io", "WorkloadPriorityClass", name.clone(), value));
    }
    let classes = call(Api::<PriorityClass>::all(context.client.clone()).list(&Default::default())).await?;
    let is_its = |it: &PriorityClass| pods_class.map_or(it.global_default == Some(true), |name| it.name_any() == *name);
    let class = classes.into_iter().find(is_its);
    Ok(class.map_or(json!({}), |it| spec("scheduling.k8s.io", "PriorityClass", it.name_any(), json!(it.value))))
}

fn api(cluster: &ElasticCluster, context: &Context) -> Api<DynamicObject> {
    Api::namespaced_with(context.client.clone(), &cluster.namespace().unwrap_or_default(), &kind("Workload"))
}

/// After these two refusals the cache was behind, and its watch brings another pass.
fn settled<T>(result: Result<T, CallError>) -> Result<(), CallError> {
    result.map(drop).or_else(|error| if error.is_conflict() || error.is_not_found() { Ok(()) } else { Err(error) })
}
