//! What a watch has seen, grouped so that a pass over one cluster does not read every other's objects.
//!
//! kube's `Store` has no groups, and cannot say for certain whether it has been listed: `wait_until_ready` is pending for
//! one thread while another polls it. A pass that met that would wait for a list which had already come.

use std::{
    collections::HashMap,
    hash::Hash,
    mem,
    sync::{Arc, Mutex, MutexGuard},
};

use kube::{Resource, ResourceExt, runtime::watcher::Event};

/// `G` names a group within a namespace.
pub(super) struct Index<K, G = ()> {
    group_of: fn(&K) -> G,
    lists: Mutex<Lists<K, G>>,
}

/// What an event has done to an index.
#[derive(Debug, PartialEq)]
pub(super) enum Change<K> {
    /// Nothing yet: it is part of a list.
    Pending,
    /// Any object may be different.
    Listed,
    Object {
        before: Option<Arc<K>>,
        after: Option<Arc<K>>,
    },
}

struct Lists<K, G> {
    /// Absent until the first list is in.
    current: Option<Namespaces<K, G>>,
    /// A new list, which counts only once it is whole.
    coming: Namespaces<K, G>,
}

type Namespaces<K, G> = HashMap<String, Namespace<K, G>>;

struct Namespace<K, G> {
    by_name: HashMap<String, Arc<K>>,
    by_group: HashMap<G, HashMap<String, Arc<K>>>,
}

impl<K> Change<K> {
    /// The object as it was and as it is.
    pub fn versions(&self) -> impl Iterator<Item = &K> {
        let versions = if let Self::Object { before, after } = self { Some([before, after]) } else { None };
        versions.into_iter().flatten().filter_map(Option::as_deref)
    }
}

impl<K: Resource> Index<K> {
    pub fn ungrouped() -> Self {
        Self::new(|_| ())
    }
}

impl<K: Resource, G: Eq + Hash> Index<K, G> {
    pub fn new(group_of: fn(&K) -> G) -> Self {
        Self { group_of, lists: Mutex::new(Lists { current: None, coming: HashMap::new() }) }
    }

    pub fn apply(&self, event: Event<K>) -> Change<K> {
        let Lists { current, coming } = &mut *self.lock();
        match event {
            Event::Init => coming.clear(),
            Event::InitApply(object) => drop(self.insert(coming, &Arc::new(object))),
            Event::InitDone => {
                *current = Some(mem::take(coming));
                return Change::Listed;
            }
            Event::Apply(object) => {
                let object = Arc::new(object);
                let before = current.as_mut().and_then(|all| self.insert(all, &object));
                return Change::Object { before, after: Some(object) };
            }
            Event::Delete(object) => {
                let before = current.as_mut().and_then(|all| self.remove(all, &object));
                return Change::Object { before, after: None };
            }
        }
        Change::Pending
    }

    pub fn is_listed(&self) -> bool {
        self.lock().current.is_some()
    }

    pub fn get(&self, namespace: &str, name: &str) -> Option<Arc<K>> {
        self.lock().current.as_ref()?.get(namespace)?.by_name.get(name).cloned()
    }

    pub fn group(&self, namespace: &str, group: &G) -> Vec<Arc<K>> {
        let lists = self.lock();
        let members = lists.current.as_ref().and_then(|all| all.get(namespace)?.by_group.get(group));
        members.into_iter().flat_map(HashMap::values).cloned().collect()
    }

    fn insert(&self, all: &mut Namespaces<K, G>, object: &Arc<K>) -> Option<Arc<K>> {
        let before = self.remove(all, object);
        let Namespace { by_name, by_group } = all
            .entry(object.namespace().unwrap_or_default())
            .or_insert_with(|| Namespace { by_name: HashMap::new(), by_group: HashMap::new() });
        let name = object.name_any();
        by_group.entry((self.group_of)(object)).or_default().insert(name.clone(), object.clone());
        by_name.insert(name, object.clone());
        before
    }

    fn remove(&self, all: &mut Namespaces<K, G>, object: &K) -> Option<Arc<K>> {
        let (namespace, name) = (object.namespace().unwrap_or_default(), object.name_any());
        let Namespace { by_name, by_group } = all.get_mut(&namespace)?;
        let before = by_name.remove(&name)?;
        let group = (self.group_of)(&before);
        let members = by_group.get_mut(&group)?;
        members.remove(&name);
        if members.is_empty() {
            by_group.remove(&group);
        }
        if by_name.is_empty() {
            all.remove(&namespace);
        }
        Some(before)
    }

    fn lock(&self) -> MutexGuard<'_, Lists<K, G>> {
        self.lists.lock().expect("a panic ends the process")
    }
}

#[cfg(test)]
mod tests {
    use k8s_openapi::api::core::v1::Pod;
    use serde_json::json;

    use super::*;
    use crate::kubernetes::pod_template::typed;

    fn pod(name: &str, group: &str) -> Pod {
        typed(json!({"metadata": {"namespace": "here", "name": name, "uid": group}}))
    }

    fn listed(pods: impl IntoIterator<Item = Pod>) -> Index<Pod, Option<String>> {
        let index = Index::new(Pod::uid);
        for event in [Event::Init].into_iter().chain(pods.into_iter().map(Event::InitApply)) {
            assert_eq!(index.apply(event), Change::Pending);
            assert!(!index.is_listed());
        }
        assert_eq!(index.apply(Event::InitDone), Change::Listed);
        assert!(index.is_listed());
        index
    }

    fn names(index: &Index<Pod, Option<String>>, group: &str) -> Vec<String> {
        let mut names = Vec::from_iter(index.group("here", &Some(group.into())).iter().map(|it| it.name_any()));
        names.sort();
        names
    }

    #[test]
    fn an_object_is_in_the_group_of_its_last_version_alone() {
        let index = listed([pod("a", "red"), pod("b", "red")]);
        let change = index.apply(Event::Apply(pod("a", "blue")));
        assert_eq!(Vec::from_iter(change.versions()), [&pod("a", "red"), &pod("a", "blue")]);
        assert_eq!([names(&index, "red"), names(&index, "blue")], [["b"], ["a"]]);

        index.apply(Event::Delete(pod("b", "blue")));
        assert_eq!((names(&index, "red"), index.get("here", "b")), (vec![], None));
        assert_eq!(index.group("there", &Some("blue".into())), []);
    }

    #[test]
    fn a_new_list_counts_only_once_it_is_whole() {
        let index = listed([pod("a", "red")]);
        index.apply(Event::Init);
        index.apply(Event::InitApply(pod("b", "red")));
        assert_eq!(names(&index, "red"), ["a"]);
        index.apply(Event::InitDone);
        assert_eq!(names(&index, "red"), ["b"]);
    }
}
