//! The pods of the clusters that have a selector. Each has a watch of its own, so that no other pod is ever sent.

use std::{
    collections::{BTreeMap, HashMap},
    pin::pin,
    sync::{Arc, Mutex, MutexGuard, OnceLock},
};

use futures::StreamExt;
use jiff::Timestamp;
use k8s_openapi::{api::core::v1::Pod, apimachinery::pkg::apis::meta::v1::LabelSelector};
use kube::{
    Api, Client, Resource, ResourceExt,
    api::DynamicObject,
    core::{Selector, SelectorExt},
    runtime::{
        reflector::Store,
        watcher::{Config, Error, Event},
    },
};
use serde::Deserialize;
use tokio_util::task::AbortOnDropHandle;

use super::{
    caches::{self, key},
    calls,
    context::{Context, Queue},
    index::Index,
    origin::maker,
    pod_facts,
    turns::Turns,
};
use crate::{engine::Note, server::ClusterKey};

/// By namespace, and in each the oldest first.
#[derive(Default)]
pub(super) struct Selections(Mutex<HashMap<String, BTreeMap<Seniority, Arc<Selection>>>>);

/// A cluster's creation time and name.
type Seniority = (Option<Timestamp>, String);

struct Selection {
    uid: Option<String>,
    selector: Selector,
    pods: Arc<Index<Pod>>,
    refusal: Arc<OnceLock<Note>>,
    _watch: AbortOnDropHandle<()>,
}

impl Selections {
    /// Starts a cluster's watch, unless it runs. A selector cannot be changed.
    pub fn add(&self, cluster: &DynamicObject, context: &Context) {
        if self.find(cluster).is_some() {
            return;
        }
        let Some(selector) = selector(cluster) else { return };
        let (key, uid, pods, refusal) = (key(cluster), cluster.uid(), Arc::new(Index::ungrouped()), Arc::default());
        let shared =
            (context.client.clone(), context.observer.clone(), context.lists.clone(), context.caches.clusters.clone());
        let watch = watch(key.clone(), selector.to_string(), pods.clone(), Arc::clone(&refusal), shared);
        let selection = Selection { uid, selector, pods, refusal, _watch: AbortOnDropHandle::new(tokio::spawn(watch)) };
        self.lock().entry(key.namespace).or_default().insert(seniority(cluster), selection.into());
    }

    /// Ends the watches of the clusters whose UIDs `exists` does not know. Returns the clusters that their pods may fall to.
    pub fn retain(&self, exists: impl Fn(&ClusterKey, &Option<String>) -> bool) -> Vec<ClusterKey> {
        let mut heirs = Vec::new();
        self.lock().retain(|namespace, clusters| {
            let key = |(_, name): &Seniority| ClusterKey { namespace: namespace.clone(), name: name.clone() };
            let before = clusters.len();
            clusters.retain(|cluster, selection| exists(&key(cluster), &selection.uid));
            heirs.extend(clusters.keys().filter(|_| clusters.len() < before).map(key));
            !clusters.is_empty()
        });
        heirs
    }

    /// The pods that no cluster has made, and that this one is the oldest to select. Absent until they have been listed.
    pub fn pods_of(&self, cluster: &impl Resource) -> Option<Vec<Arc<Pod>>> {
        let (own, namespace) = (self.find(cluster).filter(|it| it.pods.is_listed())?, cluster.namespace()?);
        let older = Vec::from_iter(self.lock().get(&namespace)?.range(..seniority(cluster)).map(|it| it.1.clone()));
        let is_its = |pod: &Arc<Pod>| {
            let selects = |it: &Arc<Selection>| it.refusal.get().is_none() && it.selector.matches(pod.labels());
            maker(&**pod).is_none() && selects(&own) && !older.iter().any(selects)
        };
        Some(own.pods.group(&namespace, &()).into_iter().filter(is_its).collect())
    }

    /// Why the API server does not take a cluster's selector.
    pub fn refusal(&self, cluster: &impl Resource) -> Option<Note> {
        self.find(cluster)?.refusal.get().cloned()
    }

    fn find(&self, cluster: &impl Resource) -> Option<Arc<Selection>> {
        let all = self.lock();
        all.get(&cluster.namespace()?)?.get(&seniority(cluster)).filter(|it| it.uid == cluster.meta().uid).cloned()
    }

    fn lock(&self) -> MutexGuard<'_, HashMap<String, BTreeMap<Seniority, Arc<Selection>>>> {
        self.0.lock().expect("a panic ends the process")
    }
}

async fn watch(
    key: ClusterKey,
    selector: String,
    pods: Arc<Index<Pod>>,
    refusal: Arc<OnceLock<Note>>,
    (client, observer, lists, clusters): (Client, Queue, Turns, Store<DynamicObject>),
) {
    // From the API server's cache, which has no pages. From etcd, each list would read every pod of the namespace. It may be
    // a little behind, as a watch may.
    let config = Config { page_size: None, ..Config::default().labels(&selector).any_semantic() };
    let mut events = pin!(calls::try_watch(Api::<Pod>::namespaced(client, &key.namespace), config));
    let mut _turn = None;
    while let Some(event) = events.next().await {
        let event = match event {
            Ok(event) => event.modify(pod_facts::slim),
            // A selector that is not valid selects nothing, and leaves its pods to younger ones.
            Err(Error::InitialListFailed(kube::Error::Api(status))) if status.code == 400 && !pods.is_listed() => {
                refusal.get_or_init(|| Note::new("InvalidSelector", format!("spec.selector: {}", status.message)));
                pods.apply(Event::InitDone);
                let neighbours =
                    clusters.state().into_iter().filter(|it| it.namespace().as_ref() == Some(&key.namespace));
                return neighbours.for_each(|it| observer.push(&caches::key(&*it)));
            }
            Err(_) => continue,
        };
        let (begins_list, is_in_list) = (matches!(event, Event::Init), matches!(event, Event::InitApply(_)));
        pods.apply(event);
        if begins_list {
            // It is asked for once this has been taken in.
            _turn = Some(lists.take().await);
        } else if !is_in_list {
            _turn = None;
            observer.push(&key);
        }
    }
}

fn selector(cluster: &DynamicObject) -> Option<Selector> {
    let selector = LabelSelector::deserialize(cluster.data["spec"].get("selector")?).ok()?;
    Selector::try_from(selector).ok().filter(|it| !it.selects_all())
}

fn seniority(cluster: &impl Resource) -> Seniority {
    (cluster.creation_timestamp().map(|time| time.0), cluster.name_any())
}
