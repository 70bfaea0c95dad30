//! The watches of one scope, which is a namespace or all of them, and the two controllers that they drive.

use std::{sync::Arc, time::Duration};

use futures::{FutureExt, Stream, StreamExt, future::ready, stream};
use k8s_openapi::api::{
    core::v1::{ConfigMap, Pod, Service},
    policy::v1::PodDisruptionBudget,
};
use kube::{
    Api, Client, Resource, ResourceExt,
    api::{ApiResource, DynamicObject},
    core::NamespaceResourceScope,
    runtime::{
        Controller,
        controller::Action,
        reflector::store::Writer,
        watcher::{Config, Event},
    },
};
use tokio::{sync::watch, task::JoinSet};
use tracing::warn;

use super::{
    budget,
    caches::{Caches, ClusterRef, changes, key, kind, reference},
    calls::{self, CallError},
    context::{Context, Queue},
    kueue,
    ledger_cache::{self, LedgerCache},
    observer, origin, pod_facts,
    pod_template::{AgentSource, CA_CONFIG_MAP},
    reconciler,
    turns::Turns,
};
use crate::{
    panics::contain_future,
    resource::CLUSTER_LABEL,
    server::{ClusterKey, Registry},
};

const CONCURRENT_PASSES: usize = 32;
const CONCURRENT_LISTS: usize = 8;
const RETRY: Duration = Duration::from_secs(2);

/// Never returns.
pub(super) async fn run(
    client: Client,
    impatient: Client,
    namespace: Option<String>,
    registry: Arc<Registry>,
    agent: AgentSource,
    ca: watch::Receiver<Arc<str>>,
) {
    let mut clusters = Writer::new(kind());
    let (ledgers, mut ledger_heads) = LedgerCache::new();
    let ((observer, to_observe), (reconciler, to_reconcile)) = (Queue::new(), Queue::new());
    let context = Arc::new(Context {
        client: client.clone(),
        impatient,
        registry,
        caches: Caches::new(clusters.as_reader(), ledgers),
        agent,
        ca: ca.clone(),
        observer,
        reconciler,
        ledger_turns: Default::default(),
        lists: Turns::new(CONCURRENT_LISTS),
        passes: Turns::new(CONCURRENT_PASSES),
        entries: Default::default(),
    });
    let scope = namespace.as_deref();

    let (ctx, within) = (context.clone(), namespace.clone());
    let cluster_events = calls::watch(untyped(&client, scope, &kind()), Config::default()).map(move |event| {
        let event = event.modify(|cluster| cluster.metadata.managed_fields = None);
        if let Event::Apply(cluster) | Event::InitApply(cluster) = &event {
            ctx.caches.selections.add(cluster, &ctx);
        }
        clusters.apply_watcher_event(&event);
        let mut concerned = match &event {
            Event::Init | Event::InitApply(_) => return Vec::new(),
            Event::Apply(cluster) => return vec![reference(&key(cluster))],
            Event::Delete(_) => Vec::new(),
            Event::InitDone => ctx.caches.all(),
        };
        let find = |key: &ClusterKey| ctx.caches.clusters.get(&reference(key));
        ctx.forget(|key| within.as_ref().is_none_or(|it| *it == key.namespace) && find(key).is_none());
        let heirs = ctx.caches.selections.retain(|key, uid| find(key).is_some_and(|it| it.metadata.uid == *uid));
        concerned.extend(heirs.iter().map(reference));
        concerned
    });

    let (ctx, only_ours) = (context.clone(), Config::default().labels(CLUSTER_LABEL));
    let pod_events = calls::watch(scoped::<Pod>(&client, scope), only_ours).map(move |event| {
        let cluster = |pod: &Pod| Some(reference(&ClusterKey { name: origin::cluster_of(pod)?, ..key(pod) }));
        ctx.caches.concerned(ctx.caches.pods.apply(event.modify(pod_facts::slim)), cluster)
    });

    let (ctx, only_ca) = (context.clone(), Config::default().fields(&format!("metadata.name={CA_CONFIG_MAP}")));
    let ca_events = calls::watch(scoped::<ConfigMap>(&client, scope), only_ca)
        .map(move |event| ctx.caches.concerned(ctx.caches.ca_maps.apply(event), |map| ctx.caches.beside(map)));
    let ctx = context.clone();
    let ca_events = stream::select(ca_events, changes(ca).map(move |()| ctx.caches.all()));

    let (ctx, only_ours) = (context.clone(), Config::default().labels(CLUSTER_LABEL));
    let service_events = calls::watch(scoped::<Service>(&client, scope), only_ours).map(move |event| {
        ctx.caches.concerned(ctx.caches.services.apply(event), |service| labelled(service).as_ref().map(reference))
    });

    let ctx = context.clone();
    let budget_events = calls::watch(scoped::<PodDisruptionBudget>(&client, scope), Config::default())
        .map(move |event| budget::take_in(event.modify(|budget| budget.metadata.managed_fields = None), &ctx.caches));

    // A ledger can take a megabyte.
    let (ctx, in_pages) = (context.clone(), Config::default().page_size(50));
    let ledger_events = calls::watch(untyped(&client, scope, &ledger_cache::kind()), in_pages).map(move |event| {
        ctx.caches.ledgers.apply(event, &mut ledger_heads, &ctx.caches.clusters).iter().map(reference).collect()
    });

    // Each has a task of its own, so that a long list of one kind delays no news of another.
    let mut tasks = JoinSet::new();
    for events in [
        cluster_events.boxed(),
        pod_events.boxed(),
        ca_events.boxed(),
        service_events.boxed(),
        budget_events.boxed(),
        ledger_events.boxed(),
    ] {
        let observer = context.observer.clone();
        tasks.spawn(events.filter(|it| ready(!it.is_empty())).map(move |it| observer.push_all(it)).collect());
    }
    tasks.spawn(control(to_observe, observer::observe, context.clone()));
    tasks.spawn(control(to_reconcile, reconciler::reconcile, context.clone()));
    tokio::select! {
        _ = tasks.join_next() => {}
        () = kueue::watch(&context, scope) => {}
    }
}

/// Makes a pass for each trigger: one at a time over one cluster, and any number over different ones.
async fn control<F: Future<Output = Result<Action, CallError>> + Send + 'static>(
    triggers: impl Stream<Item = ClusterRef> + Send + 'static,
    pass: fn(Arc<DynamicObject>, Arc<Context>) -> F,
    context: Arc<Context>,
) {
    let retry = |cluster: Arc<DynamicObject>, error: &CallError, _| {
        warn!(cluster = %key(&*cluster), "{error}");
        Action::requeue(RETRY)
    };
    let controller = Controller::for_stream_with(stream::pending(), context.caches.clusters.clone(), kind());
    let contained = move |cluster, context| contain_future(pass(cluster, context)).map(|result| result?);
    controller.reconcile_on(triggers).run(contained, retry, context).for_each(|_| ready(())).await;
}

pub(super) fn scoped<K: Resource<Scope = NamespaceResourceScope, DynamicType = ()>>(
    client: &Client,
    namespace: Option<&str>,
) -> Api<K> {
    namespace.map_or_else(|| Api::all(client.clone()), |namespace| Api::namespaced(client.clone(), namespace))
}

pub(super) fn untyped(client: &Client, namespace: Option<&str>, kind: &ApiResource) -> Api<DynamicObject> {
    namespace.map_or(Api::all_with(client.clone(), kind), |it| Api::namespaced_with(client.clone(), it, kind))
}

/// The cluster that an object was made for.
pub(super) fn labelled(object: &impl Resource) -> Option<ClusterKey> {
    Some(ClusterKey { name: object.labels().get(CLUSTER_LABEL)?.clone(), ..key(object) })
}
