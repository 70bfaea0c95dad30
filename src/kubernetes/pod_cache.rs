//! The pods of one scope that have a cluster's label, grouped so that a pass over one cluster does not read every other's.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex, MutexGuard},
};

use k8s_openapi::{api::core::v1::Pod, apimachinery::pkg::apis::meta::v1::OwnerReference};
use kube::{Resource, ResourceExt, runtime::watcher::Event};

use super::adoption::orphan_of;
use crate::{
    engine::PodSlot,
    resource::{ElasticCluster, TEMPLATE_ANNOTATION},
};

#[derive(Default)]
pub(super) struct PodCache(Mutex<Lists>);

#[derive(Default)]
struct Lists {
    /// Absent until the first list is in.
    current: Option<Namespaces>,
    /// A new list, which counts only once it is whole.
    coming: Namespaces,
}

type Namespaces = HashMap<String, Namespace>;

#[derive(Default)]
struct Namespace {
    by_name: HashMap<String, Arc<Pod>>,
    by_origin: HashMap<Origin, HashMap<String, Arc<Pod>>>,
}

#[derive(PartialEq, Eq, Hash)]
pub(super) enum Origin {
    /// By the cluster with this UID.
    Made(String),
    /// Made from the template of a cluster of this name, and owned by nothing now.
    Orphaned(String),
}

impl Origin {
    pub fn of(pod: &Pod) -> Option<Self> {
        let from_template = |cluster: &&String| {
            pod.annotations().contains_key(TEMPLATE_ANNOTATION)
                && PodSlot::from_pod_name(cluster, &pod.name_any()).is_some()
        };
        let made = maker(pod).map(|maker| Self::Made(maker.uid.clone()));
        made.or_else(|| orphan_of(pod).filter(from_template).cloned().map(Self::Orphaned))
    }
}

/// The name of the cluster that made a pod, or is to adopt it.
pub(super) fn cluster_of(pod: &Pod) -> Option<String> {
    match Origin::of(pod)? {
        Origin::Orphaned(name) => Some(name),
        Origin::Made(_) => maker(pod).map(|owner| owner.name.clone()),
    }
}

impl PodCache {
    /// Returns the pod that the event is about, as it was and as it is.
    pub fn apply(&self, event: Event<Pod>) -> Vec<Arc<Pod>> {
        let Lists { current, coming } = &mut *self.lock();
        match event {
            Event::Init => coming.clear(),
            Event::InitApply(pod) => drop(home(coming, &pod).insert(Arc::new(pod))),
            Event::InitDone => *current = Some(std::mem::take(coming)),
            Event::Apply(pod) => {
                let pod = Arc::new(pod);
                let before = current.as_mut().and_then(|all| home(all, &pod).insert(pod.clone()));
                return before.into_iter().chain([pod]).collect();
            }
            Event::Delete(pod) => {
                let before = current.as_mut().and_then(|all| home(all, &pod).remove(&pod.name_any()));
                return before.into_iter().chain([Arc::new(pod)]).collect();
            }
        }
        Vec::new()
    }

    pub fn is_filled(&self) -> bool {
        self.lock().current.is_some()
    }

    pub fn get(&self, namespace: &str, name: &str) -> Option<Arc<Pod>> {
        self.lock().current.as_ref()?.get(namespace)?.by_name.get(name).cloned()
    }

    pub fn of_origin(&self, namespace: &str, origin: &Origin) -> Vec<Arc<Pod>> {
        let lists = self.lock();
        let group = lists.current.as_ref().and_then(|all| all.get(namespace)?.by_origin.get(origin));
        group.into_iter().flat_map(HashMap::values).cloned().collect()
    }

    fn lock(&self) -> MutexGuard<'_, Lists> {
        self.0.lock().expect("a panic ends the process")
    }
}

impl Namespace {
    fn insert(&mut self, pod: Arc<Pod>) -> Option<Arc<Pod>> {
        let before = self.remove(&pod.name_any());
        if let Some(origin) = Origin::of(&pod) {
            self.by_origin.entry(origin).or_default().insert(pod.name_any(), pod.clone());
        }
        self.by_name.insert(pod.name_any(), pod);
        before
    }

    fn remove(&mut self, name: &str) -> Option<Arc<Pod>> {
        let pod = self.by_name.remove(name)?;
        let Some(origin) = Origin::of(&pod) else { return Some(pod) };
        let group = self.by_origin.get_mut(&origin)?;
        group.remove(name);
        if group.is_empty() {
            self.by_origin.remove(&origin);
        }
        Some(pod)
    }
}

pub(super) fn maker(pod: &Pod) -> Option<&OwnerReference> {
    pod.owner_references().iter().find(|owner| owner.kind == ElasticCluster::kind(&()))
}

fn home<'a>(all: &'a mut Namespaces, pod: &Pod) -> &'a mut Namespace {
    all.entry(pod.namespace().unwrap_or_default()).or_default()
}
