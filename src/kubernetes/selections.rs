//! The pods of the clusters that have a selector. Each has a watch of its own, so that no other pod is ever sent.

use std::{
    collections::{BTreeMap, HashMap},
    pin::pin,
    sync::{Arc, OnceLock, RwLock, RwLockReadGuard, RwLockWriteGuard},
};

use futures::StreamExt;
use jiff::Timestamp;
use k8s_openapi::{api::core::v1::Pod, apimachinery::pkg::apis::meta::v1::LabelSelector};
use kube::{
    Api, Client, Resource, ResourceExt,
    api::DynamicObject,
    core::{Expression, Selector, SelectorExt},
    runtime::{
        reflector::Store,
        watcher::{Config, Error, Event},
    },
};
use serde::Deserialize;
use tokio_util::task::AbortOnDropHandle;

use super::{
    caches::{all_in, key},
    calls,
    context::{Context, Queue},
    index::{Change, Index},
    origin::maker,
    pod_facts,
    turns::Turns,
};
use crate::{engine::Note, server::ClusterKey};

/// By namespace.
#[derive(Default)]
pub(super) struct Selections(RwLock<HashMap<String, Namespace>>);

#[derive(Default)]
struct Namespace {
    all: OldestFirst,
    /// Each under the label values of which a pod must have one, so that a pod is not matched against every selector.
    by_value: HashMap<String, OldestFirst>,
}

/// Stands for every value, for a selector that demands none.
const ANY: &str = "*";

type OldestFirst = BTreeMap<Seniority, Arc<Selection>>;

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
        self.write().entry(key.namespace).or_default().insert(seniority(cluster), selection.into());
    }

    /// Ends the watches of the clusters whose UIDs `exists` does not know. Returns the clusters that their pods may fall to.
    pub fn retain(&self, exists: impl Fn(&ClusterKey, &Option<String>) -> bool) -> Vec<ClusterKey> {
        let mut heirs = Vec::new();
        self.write().retain(|namespace, clusters| {
            let key = |(_, name): &Seniority| ClusterKey { namespace: namespace.clone(), name: name.clone() };
            let gone = clusters.all.iter().filter(|(cluster, selection)| !exists(&key(cluster), &selection.uid));
            let gone = Vec::from_iter(gone.map(|(cluster, _)| cluster.clone()));
            gone.iter().for_each(|cluster| clusters.remove(cluster));
            heirs.extend(clusters.all.keys().filter(|_| !gone.is_empty()).map(key));
            !clusters.all.is_empty()
        });
        heirs
    }

    /// The pods that no cluster has made, and that this one is the oldest to select. Absent until they have been listed.
    pub fn pods_of(&self, cluster: &impl Resource) -> Option<Vec<Arc<Pod>>> {
        let (own, namespace) = (self.find(cluster).filter(|it| it.pods.is_listed())?, cluster.namespace()?);
        let (mut pods, seniority) = (own.pods.group(&namespace, &()), seniority(cluster));
        let all = self.read();
        let rivals = all.get(&namespace)?;
        pods.retain(|pod| maker(&**pod).is_none() && own.selects(pod) && !rivals.has_older_claim(pod, &seniority));
        Some(pods)
    }

    /// Why the API server does not take a cluster's selector.
    pub fn refusal(&self, cluster: &impl Resource) -> Option<Note> {
        self.find(cluster)?.refusal.get().cloned()
    }

    fn find(&self, cluster: &impl Resource) -> Option<Arc<Selection>> {
        let all = self.read();
        all.get(&cluster.namespace()?)?.all.get(&seniority(cluster)).filter(|it| it.uid == cluster.meta().uid).cloned()
    }

    fn read(&self) -> RwLockReadGuard<'_, HashMap<String, Namespace>> {
        self.0.read().expect("a panic ends the process")
    }

    fn write(&self) -> RwLockWriteGuard<'_, HashMap<String, Namespace>> {
        self.0.write().expect("a panic ends the process")
    }
}

impl Namespace {
    fn insert(&mut self, cluster: Seniority, selection: Arc<Selection>) {
        self.remove(&cluster);
        // Many selectors share one label and differ in another.
        let sharers =
            |values: &Vec<String>| values.iter().flat_map(|it| self.by_value.get(it)).map(BTreeMap::len).max();
        for value in selection.demands().min_by_key(sharers).unwrap_or(vec![ANY.into()]) {
            self.by_value.entry(value).or_default().insert(cluster.clone(), selection.clone());
        }
        self.all.insert(cluster, selection);
    }

    fn remove(&mut self, cluster: &Seniority) {
        if self.all.remove(cluster).is_some() {
            self.by_value.values_mut().for_each(|clusters| drop(clusters.remove(cluster)));
            self.by_value.retain(|_, clusters| !clusters.is_empty());
        }
    }

    fn has_older_claim(&self, pod: &Pod, than: &Seniority) -> bool {
        let values = pod.labels().values().map(String::as_str).chain([ANY]);
        let mut older = values.filter_map(|it| self.by_value.get(it)).flat_map(|clusters| clusters.range(..than));
        older.any(|(_, selection)| selection.selects(pod))
    }
}

impl Selection {
    fn selects(&self, pod: &Pod) -> bool {
        self.refusal.get().is_none() && self.selector.matches(pod.labels())
    }

    /// For each requirement that names values, those of which a pod must have one.
    fn demands(&self) -> impl Iterator<Item = Vec<String>> {
        self.selector.clone().into_iter().filter_map(|requirement| match requirement {
            Expression::Equal(_, value) => Some(vec![value]),
            Expression::In(_, values) => Some(values.into_iter().collect()),
            _ => None,
        })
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
                return observer.push_all(all_in(&clusters, &key.namespace));
            }
            Err(_) => continue,
        };
        if matches!(event, Event::Init) {
            // The list is asked for once this has been taken in.
            _turn = Some(lists.take().await);
        }
        if !matches!(pods.apply(event), Change::Pending) {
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
