//! The objects in the API server, and what users and Kubernetes itself do to them.

use std::{
    collections::{BTreeMap, BTreeSet},
    rc::Rc,
    sync::Arc,
    time::Duration,
};

use elastic_cluster::{
    engine::{CheckpointRequest, Directive, Pod, Predecessor, Record, Settings, Submission},
    host::election::{self, Claim},
};
use jiff::Timestamp;

use super::{PodId, World};

/// Takes the replica that wrote.
type WriteFault = Box<dyn FnOnce(&mut World, usize)>;

#[derive(Default)]
pub struct Api {
    pub lease: Option<election::LeaseState>,
    pub ledger: Option<Ledger>,
    /// The replicas whose end a kubelet has reported.
    pub(super) stopped: BTreeSet<String>,
    pub ledger_writes: u32,
    /// If present, takes every write.
    pub history: Option<Vec<Record>>,
    pub refuses_ledger_writes: bool,
    /// Runs once, just after the next write of the ledger has landed and before it is answered.
    pub after_next_write: Option<WriteFault>,
    /// When the ledger, the resource or a pod last changed.
    pub last_change: Duration,
    pub(super) watched: Rc<Watched>,
    first_ledger: Option<u64>,
    /// The last ledger that was deleted, and when.
    pub(super) deleted: Option<(Ledger, Duration)>,
}

/// What a leader watches.
#[derive(Clone, Default)]
pub(super) struct Watched {
    pub version: u64,
    pub resource: Option<(u64, Settings)>,
    /// Each with the UID of the resource that made it, if one did.
    pub pods: BTreeMap<PodId, (Option<u64>, Pod)>,
    pub submission: Option<Submission>,
    pub checkpoint: Option<CheckpointRequest>,
    pub deleted_ledgers: BTreeSet<u64>,
}

#[derive(Clone)]
pub struct Ledger {
    pub uid: u64,
    /// The UID of the first of the objects through which its revisions have gone on.
    pub lineage: u64,
    pub owner: Option<u64>,
    pub created: Timestamp,
    pub record: Option<Arc<Record>>,
}

impl Api {
    pub fn is_suspended(&self) -> bool {
        self.watched.resource.as_ref().is_some_and(|(_, settings)| settings.is_suspended())
    }

    pub fn pods(&self) -> impl Iterator<Item = &Pod> {
        self.watched.pods.values().map(|(_, pod)| pod)
    }

    pub fn pod_ids(&self) -> Vec<PodId> {
        self.watched.pods.keys().copied().collect()
    }

    fn resource_uid(&self) -> Option<u64> {
        self.watched.resource.as_ref().map(|(uid, _)| *uid)
    }
}

impl World {
    pub fn create_resource(&mut self) {
        let resource = (self.unique(), self.settings());
        self.log(|| format!("create resource {}", resource.0));
        self.availability.note_settings(&resource.1);
        self.api.first_ledger = None;
        self.change(|watched| watched.resource = Some(resource));
    }

    /// What it owned is collected a little later.
    pub fn delete_resource(&mut self) {
        let Some(uid) = self.api.resource_uid() else { return };
        self.log(|| format!("delete resource {uid}"));
        self.change(|watched| watched.resource = None);
        let delay = self.between(0.0, 2.0);
        self.after(delay, move |world| {
            if world.api.ledger.as_ref().is_some_and(|ledger| ledger.owner == Some(uid)) {
                world.delete_ledger();
            }
        });
    }

    pub fn delete_ledger(&mut self) {
        self.log(|| "delete the ledger".into());
        let Some(deleted) = self.api.ledger.take() else { return };
        self.change(|watched| watched.deleted_ledgers.extend([deleted.uid]));
        self.api.deleted = Some((deleted, self.now));
    }

    /// As a backup tool does it: a new object, with no owner, and the old content.
    pub fn restore_ledger(&mut self, copy: &Ledger) {
        self.delete_ledger();
        self.checks.discards_due += 1;
        let restored = self.new_ledger(None, copy.record.clone());
        self.checks.inherit_grants(copy.lineage, restored.lineage);
        self.api.ledger = Some(restored);
    }

    /// As `kubectl apply` does it: with the old owner, for which the copy is collected at once if that is gone.
    pub fn apply_ledger(&mut self, copy: &Ledger) {
        self.restore_ledger(copy);
        if copy.owner != self.api.resource_uid() {
            self.delete_ledger();
        }
    }

    fn new_ledger(&mut self, owner: Option<u64>, record: Option<Arc<Record>>) -> Ledger {
        let uid = self.unique();
        Ledger { uid, lineage: uid, owner, created: self.time(), record }
    }

    pub fn restore_record(&mut self, record: Record) {
        self.checks.discards_due += 1;
        self.api.ledger = Some(self.new_ledger(None, Some(record.into())));
    }

    /// Makes a record the resource's own ledger, so that its members are taken over and not dropped as a copy's are.
    pub fn open_in_place(&mut self, record: Record) {
        let mut json = serde_json::json!(record);
        json["home"] = format!("{}/{}", self.api.resource_uid().unwrap(), self.serial + 1).into();
        self.restore_record(serde_json::from_str(&json.to_string()).unwrap());
    }

    /// Sets the annotation, and returns its id.
    pub fn submit(&mut self, directive: Directive) -> String {
        self.submit_for(directive, None)
    }

    pub fn submit_for(&mut self, directive: Directive, pod: Option<String>) -> String {
        if let Directive::Drain { worker } = &directive {
            self.availability.drained.insert(worker.clone());
        }
        self.log(|| format!("{directive:?}"));
        let id = self.unique().to_string();
        self.change(|watched| watched.submission = Some(Submission { id: id.clone(), directive: Ok(directive), pod }));
        id
    }

    pub(super) fn apply_spec(&mut self) {
        let settings = self.settings();
        self.availability.note_settings(&settings);
        self.change(|watched| watched.resource.iter_mut().for_each(|resource| resource.1 = settings.clone()));
    }

    pub(super) fn change(&mut self, change: impl FnOnce(&mut Watched)) {
        let watched = Rc::make_mut(&mut self.api.watched);
        change(watched);
        watched.version += 1;
        self.api.last_change = self.now;
        (0..self.replicas.len()).for_each(|replica| self.after(Duration::ZERO, move |world| world.catch_up(replica)));
    }

    pub(super) fn write_lease(&mut self, holder: Option<String>, claim: Claim) -> Option<election::LeaseState> {
        if self.api.lease.as_ref().map(|lease| &lease.version) != claim.over.as_ref() {
            return None;
        }
        let version = self.unique().to_string();
        let uid = self.api.lease.take().map_or_else(|| version.clone(), |lease| lease.uid);
        self.api.lease = Some(election::LeaseState {
            uid,
            version,
            holder,
            longest_lease: claim.longest_lease,
            renewers: Some(claim.renewers),
        });
        self.api.lease.clone()
    }

    /// Returns the resource's ledger, made if need be, and whether it has had another.
    pub(super) fn open_ledger(&mut self, resource: u64) -> Option<(Ledger, bool)> {
        self.api.resource_uid().filter(|uid| *uid == resource)?;
        if self.api.ledger.as_ref().is_some_and(|ledger| ledger.owner.is_some_and(|owner| owner != resource)) {
            self.delete_ledger();
        }
        let empty = self.new_ledger(Some(resource), None);
        let ledger = self.api.ledger.get_or_insert(empty).clone();
        let replaces_lost = *self.api.first_ledger.get_or_insert(ledger.uid) != ledger.uid;
        Some((ledger, replaces_lost))
    }

    /// What the replica's watch has seen deleted just before the ledger that exists, if it is up to date.
    pub(super) fn predecessor(&self, replica: usize, watching_since: Duration) -> Option<Predecessor> {
        let current = self.now >= self.replicas[replica].watch_stalled_until;
        let (ledger, _) = self.api.deleted.as_ref().filter(|(_, at)| current && *at >= watching_since)?;
        Some(Predecessor { record: ledger.record.clone()?, uid: ledger.uid.to_string(), immediate: true })
    }

    /// The lineage of `known` once `record` is written to it.
    pub(super) fn lineage(&self, known: &Ledger, record: &Record) -> u64 {
        let goes_on = |earlier: &Ledger| {
            let own = earlier.record.as_ref().filter(|it| !it.is_copy_in(&earlier.uid.to_string()));
            // The restored copy of a ledger that was still blank has no owner.
            let is_same_owner = known.owner.is_none() || earlier.owner == known.owner;
            is_same_owner && own.is_some_and(|it| it.revision().0 + 1 == record.revision().0)
        };
        let earlier = self.api.deleted.as_ref().filter(|(earlier, _)| known.record.is_none() && goes_on(earlier));
        earlier.map_or(known.lineage, |(earlier, _)| earlier.lineage)
    }

    /// Compare-and-swap. Returns whether `next` is stored, by this call or an earlier one, or nothing on an error.
    pub(super) fn write_ledger(&mut self, replica: usize, known: &Ledger, next: &Ledger, wanted: u32) -> Option<bool> {
        let holds = |ledger: &Ledger| {
            self.api.ledger.as_ref().is_some_and(|it| it.uid == ledger.uid && it.record == ledger.record)
        };
        if self.api.refuses_ledger_writes {
            return None;
        }
        if !holds(known) {
            return Some(holds(next));
        }
        self.api.ledger = Some(next.clone());
        self.api.ledger_writes += 1;
        self.api.last_change = self.now;
        self.api.history.iter_mut().for_each(|history| history.extend(next.record.as_deref().cloned()));
        self.check_write(known, next);
        self.note_grants(known, next);
        known.record.iter().zip(&next.record).for_each(|(before, after)| self.check_retirements(before, after, wanted));
        if let Some(fault) = self.api.after_next_write.take() {
            fault(self, replica);
        }
        Some(true)
    }
}
