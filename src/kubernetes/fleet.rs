//! Making, adopting, ending and deleting template pods. The calls outlast the pass that began them, since admission can be slow.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    sync::Arc,
    time::{Duration, Instant},
};

use futures::{FutureExt, channel::oneshot, future::BoxFuture};
use k8s_openapi::api::core::v1::Pod;
use kube::{
    Api, Client, Resource, ResourceExt,
    api::{DeleteParams, ListParams, Patch, PatchParams, PostParams, Preconditions},
    core::{Request, Status},
};
use serde_json::json;
use tokio_util::task::AbortOnDropHandle;
use tracing::info;

use super::{
    adoption::{adopt, orphan_of},
    caches::key,
    calls::{CallError, call, send},
    claims,
    context::Context,
    kueue::Seat,
    pod_facts::closing_deadline,
    pod_template,
    turns::Turn,
};
use crate::{
    engine::{Note, PodOrders, PodSlot},
    protocol::PodUid,
    resource::{CLUSTER_LABEL, ElasticCluster},
};

/// How many calls of each kind one cluster has under way.
const AT_ONCE: usize = 32;
/// How long a call is not repeated, whether it failed or its effect has yet to show in the cache.
const PATIENCE: Duration = Duration::from_secs(3);
/// How long the API server must stay busy for status to say so.
const LASTING: Duration = Duration::from_secs(10);

/// What it takes to carry out an order.
#[derive(Clone, Copy)]
pub(super) struct Means<'a> {
    pub context: &'a Context,
    /// The pass's, which its calls keep.
    pub turn: &'a Turn,
    pub orders: &'a PodOrders,
    pub seats: &'a BTreeMap<PodSlot, Seat>,
    /// The cluster has succeeded or failed, so that its pods are kept only for their logs.
    pub has_ended: bool,
}

#[derive(Default)]
pub(super) struct Fleet {
    calls: HashMap<Order, Call>,
    /// The orders that still stand and have been tried: when, and why that failed.
    tried: HashMap<Order, (Instant, Option<Note>)>,
    generation: Option<i64>,
    pause: Option<Pause>,
}

/// An order that is being carried out. Its end asks for a pass.
struct Call {
    began: Instant,
    generation: Option<i64>,
    result: oneshot::Receiver<Result<(), Miss>>,
    _task: AbortOnDropHandle<()>,
}

/// The API server is busy or out of reach, and is left alone.
struct Pause {
    since: Instant,
    until: Instant,
    cause: Note,
}

pub(super) struct Progress {
    pub trouble: Option<Note>,
    pub again: Option<Duration>,
}

#[derive(Clone, PartialEq, Eq, Hash)]
enum Order {
    Delete(String, PodUid),
    Create(PodSlot),
    Adopt(String),
    /// With the deadline that ends its other containers.
    End(String, i64),
}

type Answer = Result<(), CallError>;

struct Miss {
    cause: Note,
    /// Present if the API server was only busy, or out of reach.
    retry_after: Option<Duration>,
}

impl Fleet {
    /// Why a pod was refused.
    pub fn refusal(&self) -> Option<Note> {
        let creations = self.tried.iter().filter(|(order, _)| matches!(order, Order::Create(_)));
        let causes = creations.filter_map(|(_, (_, failure))| Some(&failure.as_ref()?.message));
        causes
            .min()
            .map(|it| if it.contains("exceeded quota") { Note::not_admitted(it) } else { Note::new("Refused", it) })
    }

    pub fn follow(&mut self, means: Means<'_>, cluster: &ElasticCluster) -> Progress {
        let deletions: Vec<_> =
            means.orders.delete.iter().cloned().map(|(name, uid)| Order::Delete(name, uid)).collect();
        let creations: Vec<_> = means.orders.create.iter().copied().map(Order::Create).collect();
        let orphans = means.context.caches.orphans_for(cluster);
        let adoptions: Vec<_> = orphans.iter().map(|pod| Order::Adopt(pod.name_any())).collect();
        let are_kept = cluster.spec.template.is_some() && means.has_ended;
        let end = |pod: Arc<Pod>| {
            Some(Order::End(pod.name_any(), closing_deadline(&pod, cluster.spec.process.stop_grace_seconds)?))
        };
        let ends: Vec<_> =
            are_kept.then(|| means.context.caches.pods_of(cluster)).into_iter().flatten().filter_map(end).collect();
        let orders = || deletions.iter().chain(&creations).chain(&adoptions).chain(&ends);
        let edited = std::mem::replace(&mut self.generation, cluster.metadata.generation) != self.generation;
        self.tried.retain(|_, (_, failure)| !edited || failure.is_none());
        self.take_results();
        self.tried = orders().filter_map(|order| self.tried.remove_entry(order)).collect();

        let (idle, paused) = (orders().next().is_none(), self.pause_left());
        if paused.is_none() {
            self.pause.take_if(|_| idle);
            [&deletions, &creations, &adoptions, &ends].into_iter().for_each(|it| self.begin(it, means, cluster));
        }
        let lasting = self.pause.as_ref().filter(|it| it.since.elapsed() > LASTING).map(|it| it.cause.clone());
        let next_due = self.tried.values().filter_map(|(at, _)| PATIENCE.checked_sub(at.elapsed())).min();
        Progress {
            trouble: orders().find_map(|order| self.tried.get(order)?.1.clone()).or(lasting),
            again: (!idle).then_some(paused.or(next_due).unwrap_or(PATIENCE)),
        }
    }

    fn take_results(&mut self) {
        let (now, paused) = (Instant::now(), self.pause_left().is_some());
        let mut ended = Vec::new();
        self.calls.retain(|order, call| {
            let Some(result) = call.result.try_recv().transpose() else { return true };
            // What refused an earlier spec may well take this one.
            let miss = result.ok().and_then(Result::err);
            if miss.as_ref().is_none_or(|it| it.retry_after.is_some() || call.generation == self.generation) {
                ended.push((order.clone(), call.began, miss));
            }
            false
        });
        let busy_since = self.pause.take_if(|_| !paused && !ended.is_empty()).map(|pause| pause.since);
        for (order, began, miss) in ended {
            match miss {
                Some(Miss { cause, retry_after: Some(wait) }) => {
                    let (since, until) =
                        self.pause.as_ref().map_or((busy_since.unwrap_or(began), now), |it| (it.since, it.until));
                    self.pause = Some(Pause { since, until: until.max(now + wait), cause });
                }
                miss => drop(self.tried.insert(order, (now, miss.map(|miss| miss.cause)))),
            }
        }
    }

    /// Begins those that are due, of orders of one kind.
    fn begin(&mut self, orders: &[Order], means @ Means { context, turn, .. }: Means<'_>, cluster: &ElasticCluster) {
        let Some(kind) = orders.first().map(std::mem::discriminant) else { return };
        let under_way = self.calls.keys().filter(|order| std::mem::discriminant(*order) == kind).count();
        let recent = |order: &Order| self.tried.get(order).filter(|(at, _)| at.elapsed() < PATIENCE);
        // What refuses one pod, such as a quota, refuses the next: then one batch at a time is enough.
        let refused = orders.iter().filter(|order| recent(order).is_some_and(|(_, it)| it.is_some())).count();
        let room = if refused >= AT_ONCE { 0 } else { AT_ONCE.saturating_sub(under_way) };
        let due = orders.iter().filter(|order| recent(order).is_none() && !self.calls.contains_key(order));
        for order in due.take(room).collect::<Vec<_>>() {
            let (sender, result) = oneshot::channel();
            let call = order.call(means, cluster);
            let (sent, turn, queue, key) = (order.clone(), turn.clone(), context.reconciler.clone(), key(cluster));
            let task = tokio::spawn(async move {
                let _ = sender.send(async { sent.judge(call?.await) }.await);
                drop(turn);
                queue.push(&key);
            });
            let (began, generation) = (Instant::now(), self.generation);
            self.calls.insert(order.clone(), Call { began, generation, result, _task: AbortOnDropHandle::new(task) });
        }
    }

    fn pause_left(&self) -> Option<Duration> {
        self.pause.as_ref()?.until.checked_duration_since(Instant::now())
    }
}

impl Order {
    fn call(
        &self,
        Means { context, orders, seats, .. }: Means<'_>,
        cluster: &ElasticCluster,
    ) -> Result<BoxFuture<'static, Answer>, Miss> {
        let client = context.impatient.clone();
        let namespace = cluster.namespace().unwrap_or_default();
        let pods = Request::new(Pod::url_path(&(), Some(&namespace)));
        let request = match self {
            Self::End(name, deadline) => pods.patch(
                name,
                &PatchParams::default(),
                &Patch::Merge(json!({"spec": {"activeDeadlineSeconds": deadline}})),
            ),
            Self::Adopt(name) => {
                info!(cluster = %key(cluster), "adopting pod {namespace}/{name}");
                let orphan = context.caches.pods.get(&namespace, name).filter(|pod| orphan_of(&**pod).is_some());
                let owner = pod_template::owner(cluster);
                let adoption = async move {
                    let Some(orphan) = orphan else { return Ok(()) };
                    adopt::<Pod>(&client, &orphan.metadata, &owner).await
                };
                return Ok(adoption.boxed());
            }
            Self::Delete(name, uid) => {
                info!(cluster = %key(cluster), "deleting pod {namespace}/{name}");
                let only = Preconditions { uid: Some(uid.to_string()), resource_version: None };
                pods.delete(name, &DeleteParams::default().preconditions(only))
            }
            Self::Create(slot) => {
                let avoided = if orders.anywhere.contains(slot) { &BTreeSet::new() } else { &orders.avoid };
                let pod = pod_template::pod(cluster, *slot, avoided, &context.agent);
                let mut pod = pod.ok_or_else(|| self.failed("the template has no container to do the work"))?;
                seats.get(slot).inspect(|seat| seat.apply(&mut pod));
                let name = pod.name_any();
                info!(cluster = %key(cluster), "creating pod {namespace}/{name}");
                let claims = claims::of(cluster, &slot.worker(&cluster.name_any()));
                let body = serde_json::to_vec(&pod).map_err(|error| self.failed(error))?;
                let request = pods.create(&PostParams::default(), body).map_err(|error| self.failed(error))?;
                let predecessor =
                    PodSlot { serial: slot.serial.saturating_sub(1), ..*slot }.pod_name(&cluster.name_any());
                let creation = async move {
                    if !claims.is_empty() {
                        // A worker with volumes has one pod at a time.
                        check_unseen(&client, &predecessor, &pod, &namespace).await?;
                    }
                    claims::ensure(&client, &claims).await?;
                    match send(&client, request).await {
                        Err(error) if error.is_conflict() => check_unseen(&client, &name, &pod, &namespace).await,
                        answer => answer,
                    }
                };
                return Ok(creation.boxed());
            }
        };
        let request = request.map_err(|error| self.failed(error))?;
        Ok(async move { send(&client, request).await }.boxed())
    }

    fn judge(&self, answer: Answer) -> Result<(), Miss> {
        match answer {
            Err(error @ CallError::Busy(wait, _)) => Err(Miss { retry_after: Some(wait), ..self.failed(error) }),
            // That is no fault of the template's, and must not pause a rollout.
            Err(error @ (CallError::TimedOut | CallError::Failed(_))) => {
                Err(Miss { retry_after: Some(Duration::from_secs(1)), ..self.failed(error) })
            }
            Err(error) if error.is_not_found() && matches!(self, Self::Delete(..) | Self::End(..)) => Ok(()),
            Err(error) if !error.is_conflict() => Err(self.failed(error)),
            _ => Ok(()),
        }
    }

    fn failed(&self, cause: impl ToString) -> Miss {
        let reason = match self {
            Self::Delete(..) | Self::End(..) => "PodDeletionFailed",
            Self::Create(_) => "PodCreationFailed",
            Self::Adopt(_) => "PodAdoptionFailed",
        };
        Miss { cause: Note::new(reason, cause.to_string()), retry_after: None }
    }
}

/// Refuses a pod of this name that the watch does not show as the cluster's: a stranger's, or one without its label.
async fn check_unseen(client: &Client, name: &str, new: &Pod, namespace: &str) -> Answer {
    let only_it = ListParams::default().fields(&format!("metadata.name={name}"));
    let found = call(Api::<Pod>::namespaced(client.clone(), namespace).list_metadata(&only_it)).await?;
    let message = match found.items.first() {
        Some(it) if name == new.name_any() && it.owner_references() != new.owner_references() => {
            format!("a pod named {name} exists, and is not this cluster's")
        }
        Some(it) if it.owner_references() == new.owner_references() && !it.labels().contains_key(CLUSTER_LABEL) => {
            format!("pod {name} has lost the label {CLUSTER_LABEL}: put it back, or delete the pod")
        }
        _ => return Ok(()),
    };
    Err(CallError::Refused(Status::failure(&message, "").boxed()))
}
