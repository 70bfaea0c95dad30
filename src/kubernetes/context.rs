//! What the observer and the reconciler of one scope share.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex, MutexGuard},
};

use futures::{Stream, StreamExt, channel::mpsc, stream::BoxStream};
use k8s_openapi::api::core::v1::Pod;
use kube::{Client, api::DynamicObject};
use tokio::sync::watch;

use super::{
    caches::{Caches, ClusterRef, reference},
    ledger_store::LedgerTurns,
    pod_template::AgentSource,
    reconciler::Memory,
    turns::Turns,
};
use crate::{
    engine::Note,
    resource::{ElasticCluster, Obstacle},
    server::{Cluster, ClusterKey, Registry},
};

pub(super) struct Context {
    pub client: Client,
    /// Does not retry.
    pub impatient: Client,
    pub registry: Arc<Registry>,
    pub caches: Caches,
    pub agent: AgentSource,
    pub ca: watch::Receiver<Arc<str>>,
    pub observer: Queue,
    pub reconciler: Queue,
    pub ledger_turns: LedgerTurns,
    /// For the lists of selectors' pods.
    pub lists: Turns,
    pub passes: Turns,
    pub entries: Mutex<HashMap<ClusterKey, Entry>>,
}

/// What is kept of one resource between passes.
pub(super) struct Entry {
    pub observed: Arc<Observed>,
    /// Why pods are not made, and for which generation of the spec. The reconciler leaves it for the observer.
    pub refusal: Option<(Note, Option<i64>)>,
    /// Absent while a pass of the reconciler has it.
    pub memory: Option<Memory>,
}

/// The version of a resource that the observer has last taken in.
pub(super) struct Observed {
    pub object: Arc<DynamicObject>,
    pub served: Result<(ElasticCluster, Arc<Cluster>), Obstacle>,
    /// If they were listed.
    pub pods: Option<Vec<Arc<Pod>>>,
}

/// Asks a controller for passes.
#[derive(Clone)]
pub(super) struct Queue(mpsc::UnboundedSender<BoxStream<'static, ClusterRef>>);

impl Context {
    pub fn entries(&self) -> MutexGuard<'_, HashMap<ClusterKey, Entry>> {
        self.entries.lock().expect("a panic ends the process")
    }

    pub fn forget(&self, deleted: impl Fn(&ClusterKey) -> bool) {
        self.registry.stop(|cluster| deleted(&cluster.key));
        self.entries().retain(|key, _| !deleted(key));
    }
}

impl Queue {
    pub fn new() -> (Self, impl Stream<Item = ClusterRef> + Send) {
        let (sender, streams) = mpsc::unbounded();
        (Self(sender), streams.flatten_unordered(None))
    }

    pub fn push(&self, key: &ClusterKey) {
        self.push_at_each(key, futures::stream::iter([()]));
    }

    pub fn push_all(&self, clusters: Vec<ClusterRef>) {
        self.send(futures::stream::iter(clusters).boxed());
    }

    pub fn push_at_each(&self, key: &ClusterKey, changes: impl Stream<Item = ()> + Send + 'static) {
        let reference = reference(key);
        self.send(changes.map(move |()| reference.clone()).boxed());
    }

    fn send(&self, clusters: BoxStream<'static, ClusterRef>) {
        // The receiver lives as long as the controllers do.
        let _ = self.0.unbounded_send(clusters);
    }
}
