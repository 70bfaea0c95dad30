//! What the watch has seen of the ledgers: the metadata of those that exist, and the last content of some that do not.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex, MutexGuard},
    time::{Duration, Instant},
};

use kube::{
    ResourceExt,
    api::{ApiResource, DynamicObject},
    runtime::{
        reflector::{ObjectRef, Store, store::Writer},
        watcher::Event,
    },
};
use serde::Deserialize;
use tokio::sync::watch;

use super::caches::{key, reference};
use crate::{
    engine::{CheckpointRequest, Predecessor},
    panics::contain,
    resource::{CHECKPOINT_ANNOTATION, CheckpointAnnotation, ElasticCluster, ElasticClusterLedger, LedgerSpec},
    server::ClusterKey,
};

/// How long a restored copy that the garbage collector has removed waits for its resource.
const KEPT_FOR: Duration = Duration::from_secs(3_600);

/// Ledgers are watched untyped, so that one that does not parse hides no other.
#[derive(Clone)]
pub(super) struct LedgerCache {
    heads: Store<DynamicObject>,
    deleted: Arc<Mutex<HashMap<ClusterKey, (Predecessor, Instant)>>>,
    followed: Followed,
}

/// By cluster, so that one ledger's writes wake no other's task.
type Followed = Arc<Mutex<HashMap<ClusterKey, watch::Sender<()>>>>;

/// Tells of the changes to one cluster's ledgers.
pub(super) struct Changes {
    key: ClusterKey,
    sender: watch::Sender<()>,
    followed: Followed,
}

impl LedgerCache {
    pub fn new() -> (Self, Writer<DynamicObject>) {
        let writer = Writer::new(kind());
        (Self { heads: writer.as_reader(), deleted: Arc::default(), followed: Arc::default() }, writer)
    }

    /// Returns the clusters whose request for a checkpoint may have changed.
    pub fn apply(
        &self,
        event: Event<DynamicObject>,
        heads: &mut Writer<DynamicObject>,
        clusters: &Store<DynamicObject>,
    ) -> Vec<ClusterKey> {
        match &event {
            // The watch was broken, and may have missed whole ledgers.
            Event::Init => self.deleted().values_mut().for_each(|(it, _)| it.immediate = false),
            Event::Apply(ledger) | Event::InitApply(ledger) if !is_blank(ledger) => {
                self.deleted().retain(|other, (_, since)| *other != key(ledger) && since.elapsed() < KEPT_FOR);
            }
            Event::Delete(ledger) if is_blank(ledger) => {
                self.deleted().entry(key(ledger)).and_modify(|(it, _)| it.immediate = false);
            }
            Event::Delete(ledger) => {
                // A copy with no owner is safe from the garbage collector, so someone meant to delete it.
                let is_collected = |it: &Predecessor| it.is_copy() && !ledger.owner_references().is_empty();
                let in_use = clusters.get(&reference(&key(ledger))).is_some();
                if let Some(kept) = last_content(ledger).filter(|it| in_use || is_collected(it)) {
                    self.deleted().insert(key(ledger), (kept, Instant::now()));
                }
            }
            _ => {}
        }
        let (changed, is_listed) = match &event {
            Event::Apply(ledger) | Event::Delete(ledger) => (Some(key(ledger)), false),
            other => (None, matches!(other, Event::InitDone)),
        };
        let before = changed.as_ref().map(|key| self.annotation(key));
        heads.apply_watcher_event(&event.modify(|ledger| {
            (ledger.data, ledger.metadata.managed_fields) = Default::default();
            ledger.metadata.annotations.iter_mut().for_each(|it| it.retain(|name, _| name == CHECKPOINT_ANNOTATION));
        }));
        let followed = lock(&self.followed);
        let concerned = changed
            .as_ref()
            .and_then(|key| followed.get(key))
            .into_iter()
            .chain(followed.values().take_while(|_| is_listed));
        concerned.for_each(|it| it.send_replace(()));
        match is_listed {
            true => heads
                .as_reader()
                .state()
                .iter()
                .map(|it| key(&**it))
                .filter(|it| self.annotation(it).is_some())
                .collect(),
            false => changed.filter(|key| Some(self.annotation(key)) != before).into_iter().collect(),
        }
    }

    /// The request on the ledger of this resource, if it is meant for it.
    pub fn checkpoint_request(&self, resource: &ElasticCluster) -> Option<CheckpointRequest> {
        CheckpointAnnotation::read(&*self.head(&key(resource))?, resource)
    }

    fn annotation(&self, key: &ClusterKey) -> Option<String> {
        self.head(key)?.annotations().get(CHECKPOINT_ANNOTATION).cloned()
    }

    pub fn head(&self, key: &ClusterKey) -> Option<Arc<DynamicObject>> {
        self.heads.get(&ObjectRef::new_with(&key.name, kind()).within(&key.namespace))
    }

    /// The last ledger of this name that was deleted. It is `immediate` to the one that [`Self::head`] showed before.
    pub fn predecessor(&self, key: &ClusterKey) -> Option<Predecessor> {
        self.deleted().get(key).filter(|(_, since)| since.elapsed() < KEPT_FOR).map(|(it, _)| it.clone())
    }

    pub fn changes(&self, key: &ClusterKey) -> Changes {
        let sender = lock(&self.followed).entry(key.clone()).or_default().clone();
        Changes { key: key.clone(), sender, followed: self.followed.clone() }
    }

    fn deleted(&self) -> MutexGuard<'_, HashMap<ClusterKey, (Predecessor, Instant)>> {
        lock(&self.deleted)
    }
}

impl Changes {
    pub async fn wait_until(&self, mut condition: impl FnMut() -> bool) {
        // It cannot close while `self` holds a sender.
        let _ = self.sender.subscribe().wait_for(|()| condition()).await;
    }
}

impl Drop for Changes {
    fn drop(&mut self) {
        let mut followed = lock(&self.followed);
        // Any third is a namesake's.
        if self.sender.sender_count() == 2 {
            followed.remove(&self.key);
        }
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().expect("a panic ends the process")
}

pub(super) fn kind() -> ApiResource {
    ApiResource::erase::<ElasticClusterLedger>(&())
}

/// As an operator makes it, before its first write.
fn is_blank(ledger: &DynamicObject) -> bool {
    ledger.data["spec"]["payload"].is_null() && ledger.metadata.generation == Some(1)
}

/// Absent if it was damaged, or of a newer format.
fn last_content(ledger: &DynamicObject) -> Option<Predecessor> {
    let spec = LedgerSpec::deserialize(&ledger.data["spec"]).ok()?;
    let record = contain(|| spec.record()).ok()?.ok()??;
    Some(Predecessor { record: record.into(), uid: ledger.uid()?, immediate: true })
}
