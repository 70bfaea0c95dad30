//! One pass over a cluster's objects: make pods, status and the rest follow what its engine has stored.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use jiff::Timestamp;
use k8s_openapi::api::core::v1::ConfigMap;
use kube::{
    Api,
    api::{DynamicObject, Patch, PatchParams},
    runtime::controller::Action,
};
use serde_json::json;

use super::{
    NAME, budget,
    caches::key,
    calls::{CallError, call},
    context::{Context, Entry, Observed},
    events,
    fleet::{Fleet, Means},
    kueue::{self, Admission},
    pod_template::CA_CONFIG_MAP,
    service::Services,
    status::{self, StatusWriter},
    ttl,
    turns::Turn,
};
use crate::{
    engine::Note,
    server::{Cursor, rest_after},
};

/// After a refused write of a Service, a Workload or the disruption budget.
const RETRY: Duration = Duration::from_secs(5);

/// What spares the API server repeated calls. Losing it does no harm.
#[derive(Default)]
pub(super) struct Memory {
    fleet: Fleet,
    /// Why the queue holds pods back.
    unadmitted: Option<Note>,
    services: Services,
    status: StatusWriter,
    told: Cursor,
    /// How long the last pass kept the engine busy.
    effort: Duration,
}

/// Works from the version that the engine has been told of, which the cache's may be ahead of.
pub(super) async fn reconcile(cached: Arc<DynamicObject>, context: Arc<Context>) -> Result<Action, CallError> {
    let (key, turn) = (key(&*cached), context.passes.take().await);
    // Passes over one cluster never overlap, so each can take the memory out and put it back.
    let taken = context.entries().get_mut(&key).map(|it| (it.observed.clone(), it.memory.take().unwrap_or_default()));
    let Some((observed, mut memory)) = taken else { return Ok(Action::await_change()) };
    let again = pass(&observed, &mut memory, turn, &context).await;

    let (effort, metadata) = (std::mem::take(&mut memory.effort), &observed.object.metadata);
    let is_its = |entry: &&mut Entry| entry.observed.object.metadata.uid == metadata.uid;
    if let Some(entry) = context.entries().get_mut(&key).filter(is_its) {
        let refusal = memory.fleet.refusal().or(memory.unadmitted.clone()).map(|note| (note, metadata.generation));
        if entry.refusal != refusal {
            context.observer.push(&key);
        }
        (entry.refusal, entry.memory) = (refusal, Some(memory));
    }
    rest_after(effort).await;
    Ok(again?.map_or_else(Action::await_change, Action::requeue))
}

/// Returns how soon to pass again even if nothing changes.
async fn pass(
    Observed { object, served, .. }: &Observed,
    memory: &mut Memory,
    turn: Turn,
    context: &Context,
) -> Result<Option<Duration>, CallError> {
    let Context { client, caches, .. } = context;
    let (before, generation, now) = (status::of(object), object.metadata.generation, Timestamp::now());
    let (resource, cluster) = match served {
        Ok(served) => served,
        Err(obstacle) => {
            let status = before.obstructed(obstacle, generation, now);
            context.registry.get(&key(&**object)).inspect(|cluster| cluster.note_status(&status));
            return memory.status.write(client, object, &before, &status).await;
        }
    };

    let began = Instant::now();
    // The engine renews leases meanwhile. The caches ask for another pass when they are filled.
    let Some(mut report) = cluster.report() else { return Ok(None) };
    memory.effort = began.elapsed();
    if !cluster.may_act() {
        return Ok(Some(Duration::from_secs(1)));
    }
    let published = publish_ca(&cluster.key.namespace, context).await;
    let has_ended = report.summary.as_ref().is_some_and(|summary| summary.outcome.is_some());
    let Admission { seats, trouble } =
        kueue::follow(resource, &mut report.orders, report.summary.as_ref(), context).await;
    memory.unadmitted = trouble;
    let fleet =
        memory.fleet.follow(Means { context, turn: &turn, orders: &report.orders, seats: &seats, has_ended }, resource);

    let services = memory.services.follow(client, &caches.services, resource).await;
    let others = [services, budget::follow(client, caches, resource, &before).await];
    let refused = others.iter().find_map(|it| it.clone().err()).or(memory.unadmitted.clone());
    let retry = others.into_iter().filter_map(|it| it.ok()?).chain(refused.as_ref().map(|_| RETRY)).min();

    let trouble = fleet.trouble.or(refused).or(caches.selections.refusal(resource));
    let Some(mut status) = report.status(&before, trouble, generation) else {
        return published.map(|()| None);
    };
    status.selector = Some(resource.pod_selector());
    cluster.note_status(&status);
    let postponed = memory.status.write(client, object, &before, &status).await?;
    if postponed.is_none() {
        let happened = cluster.events_after(memory.told);
        memory.told = happened.last().map_or(memory.told, |(cursor, _)| *cursor);
        events::tell_history(client, object, happened.iter().map(|(_, event)| event)).await;
    }
    let expiry = ttl::follow(client, resource, &before, now).await?;
    published.map(|()| postponed.into_iter().chain(fleet.again).chain(retry).chain(expiry).min())
}

async fn publish_ca(namespace: &str, context: &Context) -> Result<(), CallError> {
    let data = json!({"ca.crt": *context.ca.borrow()});
    let cached = context.caches.ca_maps.get(namespace, CA_CONFIG_MAP);
    if cached.is_none_or(|map| json!(map.data)["ca.crt"] != data["ca.crt"]) {
        let map = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": CA_CONFIG_MAP}, "data": data});
        let maps = Api::<ConfigMap>::namespaced(context.client.clone(), namespace);
        call(maps.patch(CA_CONFIG_MAP, &PatchParams::apply(NAME).force(), &Patch::Apply(map))).await?;
    }
    Ok(())
}
