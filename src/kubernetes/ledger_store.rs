//! A ledger in an ElasticClusterLedger, written by compare-and-swap.

use std::time::Duration;

use anyhow::{Context, anyhow};
use futures::FutureExt;
use jiff::Timestamp;
use k8s_openapi::{api::coordination::v1::Lease, apimachinery::pkg::apis::meta::v1::OwnerReference};
use kube::{
    Api, ResourceExt,
    api::{DeleteParams, DynamicObject, Patch, PatchParams, PostParams, Preconditions},
};
use serde_json::{Value, json};
use tokio::{
    sync::Notify,
    time::{Instant, timeout, timeout_at},
};
use uuid::Uuid;

use super::{
    adoption::is_living,
    caches::{key, kind},
    calls::call,
    context,
    ledger_cache::{Changes, LedgerCache},
    status,
    turns::{Turn, Turns},
};
use crate::{
    engine::{DecodeError, Loaded, Predecessor},
    host::{OpenError, WriteError},
    protocol::OperatorLease,
    resource::{ElasticClusterLedger, LedgerSpec},
    server::{ClusterKey, Store},
};

/// How long a new resource waits for a ledger that is being restored together with it, before it gets an empty one.
const COPY_PATIENCE: Duration = Duration::from_millis(250);
/// The same, for a resource that shows signs of being a copy itself.
const RESTORE_PATIENCE: Duration = Duration::from_secs(10);
/// How long an opening waits for the watch to show what came before an empty ledger. Well within a default lease.
const WATCH_PATIENCE: Duration = Duration::from_secs(2);

/// The API server throttles a leader that writes hundreds of ledgers at once, and its Lease renewals too.
#[derive(Clone)]
pub(super) struct LedgerTurns {
    takeovers: Turns,
    /// For the takeovers that a caller needs, which do not wait for the rest.
    wanted: Turns,
    writes: Turns,
}

impl Default for LedgerTurns {
    fn default() -> Self {
        Self { takeovers: Turns::new(8), wanted: Turns::new(16), writes: Turns::new(32) }
    }
}

pub(super) struct LedgerStore {
    key: ClusterKey,
    ledgers: Api<ElasticClusterLedger>,
    clusters: Api<DynamicObject>,
    owner: OwnerReference,
    operator_lease: Option<OperatorLease>,
    /// The resource's `firstLedgerUID`, if the cache had it. Once set, it never changes.
    first: Option<String>,
    /// The resource is a copy, and so has had a ledger elsewhere.
    restored: bool,
    copy_due: Option<Instant>,
    /// The next write sets the owner. Later ones leave it, as an orphaning delete may have removed it.
    unclaimed: bool,
    turns: LedgerTurns,
    /// Held from the opening until the write that takes the ledger over.
    turn: Option<Turn>,
    /// As it was last read or written.
    known: ElasticClusterLedger,
    cache: LedgerCache,
    changes: Changes,
    /// The UID of the last of our ledgers that showed in the cache. Before it shows, its absence means nothing.
    sighted: Option<String>,
}

impl LedgerStore {
    pub fn new(cluster: &DynamicObject, owner: OwnerReference, context: &context::Context) -> Self {
        let (key, first) = (key(cluster), status::of(cluster).first_ledger_uid);
        let restored = is_restored(cluster);
        let patience = if restored { RESTORE_PATIENCE } else { COPY_PATIENCE };
        Self {
            ledgers: Api::namespaced(context.client.clone(), &key.namespace),
            clusters: Api::namespaced_with(context.client.clone(), &key.namespace, &kind()),
            known: ElasticClusterLedger::new(&key.name, LedgerSpec::new(None)),
            copy_due: first.is_none().then(|| Instant::now() + patience),
            changes: context.caches.ledgers.changes(&key),
            restored,
            unclaimed: true,
            key,
            owner,
            operator_lease: context.registry.term().operator_lease.clone(),
            first,
            turns: context.ledger_turns.clone(),
            turn: None,
            cache: context.caches.ledgers.clone(),
            sighted: None,
        }
    }

    async fn await_copy(&mut self) {
        let Some(due) = self.copy_due.take() else { return };
        let (cache, key) = (&self.cache, &self.key);
        let has_come = || cache.head(key).is_some() || cache.predecessor(key).is_some_and(|it| it.is_copy());
        let _ = timeout_at(due, self.changes.wait_until(has_come)).await;
    }

    /// What came before an empty ledger. Only a watch that has reached that ledger can tell what came just before.
    async fn predecessor(&self, ledger: &ElasticClusterLedger) -> Option<Predecessor> {
        let (cache, key) = (&self.cache, &self.key);
        let shows = self.changes.wait_until(|| cache.head(key).is_some_and(|head| head.uid() == ledger.uid()));
        let reached = timeout(WATCH_PATIENCE, shows).await.is_ok();
        cache.predecessor(key).map(|it| Predecessor { immediate: it.immediate && reached, ..it })
    }

    /// Returns the ledger, and whether the resource has had another.
    async fn find_or_create(&self) -> anyhow::Result<(ElasticClusterLedger, bool)> {
        let name = &self.owner.name;
        let mut found = call(self.ledgers.get_opt(name)).await?;
        if let Some(ledger) = found.take_if(|it| self.is_the_first(it)) {
            return Ok((ledger, false));
        }
        // Read afresh: a cache could be missing the mark, or that the resource is gone.
        let cluster = call(self.clusters.get(name)).await?;
        if !is_living(&cluster, &self.owner) {
            return Err(anyhow!("the ElasticCluster has been deleted"));
        }
        if let Some(stale) = found.take_if(|it| self.is_left_over(it)) {
            let preconditions = Preconditions { uid: stale.uid(), resource_version: None };
            call(self.ledgers.delete(name, &DeleteParams::default().preconditions(preconditions))).await?;
        }
        let ledger = match found {
            Some(ledger) => ledger,
            None => {
                let mut empty = ElasticClusterLedger::new(name, LedgerSpec::new(None));
                empty.metadata.owner_references = Some(vec![self.owner.clone()]);
                call(self.ledgers.create(&PostParams::default(), &empty)).await?
            }
        };
        anyhow::ensure!(ledger.metadata.deletion_timestamp.is_none(), "a finalizer holds up its deletion");
        let first = cluster.data["status"]["firstLedgerUID"].as_str();
        if first.is_none() {
            let mark = json!({"metadata": {"uid": self.owner.uid}, "status": {"firstLedgerUID": ledger.uid()}});
            call(self.clusters.patch_status(name, &PatchParams::default(), &Patch::Merge(mark))).await?;
        }
        let replaces_lost = first.is_some_and(|first| Some(first) != ledger.metadata.uid.as_deref());
        Ok((ledger, replaces_lost))
    }

    /// Workers renew themselves from the Lease of the ledger's last writer for as long as they can read it, whatever
    /// an operator with another Lease does.
    async fn check_sole_operator(&self, last: Option<&OperatorLease>) -> Result<(), OpenError> {
        let is_other = |it: &&OperatorLease| self.operator_lease.iter().all(|own| own.namespace != it.namespace);
        let Some(OperatorLease { namespace, uid }) = last.filter(is_other) else { return Ok(()) };
        let leases = Api::<Lease>::namespaced(self.ledgers.clone().into_client(), namespace);
        match call(leases.get_opt(OperatorLease::NAME)).await {
            Ok(Some(lease)) if lease.uid().as_ref() == Some(uid) => Err(OpenError::OtherOperator(namespace.clone())),
            // Every service account may read it or none.
            Err(error) if !error.is_forbidden() => Err(anyhow!(error).context("reading its writer's Lease").into()),
            _ => Ok(()),
        }
    }

    /// Whether this is a deleted namesake's own ledger, which the garbage collector has yet to reach.
    fn is_left_over(&self, ledger: &ElasticClusterLedger) -> bool {
        let is_copy = || match (ledger.spec.record(), ledger.uid()) {
            (Ok(Some(record)), Some(uid)) => record.is_copy_in(&uid),
            _ => false,
        };
        ledger.owner_references().iter().any(|owner| owner.uid != self.owner.uid) && !is_copy()
    }

    /// Whether this is the ledger that the resource began with, and still its own.
    fn is_the_first(&self, ledger: &ElasticClusterLedger) -> bool {
        let is_owned = matches!(ledger.owner_references(), [owner] if owner.uid == self.owner.uid);
        is_owned && ledger.metadata.uid == self.first && ledger.metadata.deletion_timestamp.is_none()
    }
}

/// Velero labels what it restores, and `kubectl apply` notes what it was given, such as an exported status.
fn is_restored(cluster: &DynamicObject) -> bool {
    let applied = cluster.annotations().get("kubectl.kubernetes.io/last-applied-configuration");
    let applied: Value = applied.and_then(|it| serde_json::from_str(it).ok()).unwrap_or_default();
    let exported = applied["metadata"]["uid"].is_string() || applied["status"]["firstLedgerUID"].is_string();
    exported || cluster.labels().contains_key("velero.io/restore-name")
}

impl Store for LedgerStore {
    async fn open(&mut self, wanted: &Notify) -> Result<Loaded, OpenError> {
        self.await_copy().await;
        let turn = tokio::select! {
            turn = self.turns.takeovers.take() => turn,
            turn = wanted.notified().then(|()| self.turns.wanted.take()) => turn,
        };
        let (ledger, replaces_lost) = self.find_or_create().await.context("opening it")?;
        let record = ledger.spec.record()?;
        // To seed it again from its creation time would repeat tokens.
        if record.is_none() && ledger.metadata.generation > Some(1) {
            return Err(DecodeError::Damaged("its payload has been removed; delete it to start afresh".into()).into());
        }
        let predecessor = if record.is_none() { self.predecessor(&ledger).await } else { None };
        let home = format!("{}/{}", self.owner.uid, ledger.uid().unwrap_or_default());
        self.check_sole_operator(record.as_ref().and_then(|record| record.operator_lease(&home))).await?;
        let loaded = Loaded {
            is_rerun: false,
            record,
            home,
            created: ledger.creation_timestamp().context("it has no creationTimestamp")?.0,
            generation: ledger.metadata.generation.map(i64::unsigned_abs),
            replaces_lost: replaces_lost || self.restored,
            predecessors: predecessor.into_iter().collect(),
            time: Timestamp::now(),
            writer: Uuid::new_v4().simple().to_string(),
        };
        (self.known, self.turn, self.unclaimed) = (ledger, Some(turn), true);
        Ok(loaded)
    }

    async fn write(&mut self, spec: &LedgerSpec) -> Result<(), WriteError> {
        let _turn = match self.turn.take() {
            Some(takeover) => takeover,
            None => self.turns.writes.take().await,
        };
        let name = &self.owner.name;
        let mut next = ElasticClusterLedger { metadata: self.known.metadata.clone(), spec: spec.clone() };
        if self.unclaimed {
            next.metadata.owner_references = Some(vec![self.owner.clone()]);
        }
        // One empty entry stops the API server from tracking who wrote which field, which is much of a write's cost.
        next.metadata.managed_fields = Some(vec![Default::default()]);
        let found = match call(self.ledgers.replace(name, &PostParams::default(), &next)).await {
            Ok(written) => Some(written),
            Err(error) if error.is_conflict() || error.is_not_found() => {
                call(self.ledgers.get_opt(name)).await.context("reading it back")?
            }
            Err(error) => return Err(anyhow!(error).into()),
        };
        // It holds this very write, perhaps from an attempt whose answer was lost; or only its metadata has changed.
        let ours =
            |it: &ElasticClusterLedger| it.uid() == next.uid() && (it.spec == *spec || it.spec == self.known.spec);
        let found = found.filter(|it| ours(it) && it.metadata.deletion_timestamp.is_none());
        self.known = found.ok_or(WriteError::Superseded)?;
        if self.known.spec != *spec {
            return Err(anyhow!("its metadata was changed meanwhile").into());
        }
        self.unclaimed = false;
        Ok(())
    }

    async fn superseded(&mut self) {
        let Self { cache, key, changes, sighted, known, .. } = self;
        let is_superseded = || match cache.head(key).filter(|head| head.metadata.uid == known.metadata.uid) {
            Some(head) => {
                *sighted = head.uid();
                head.metadata.generation > known.metadata.generation
            }
            None => *sighted == known.metadata.uid,
        };
        changes.wait_until(is_superseded).await;
    }
}
