//! The PodDisruptionBudget of a cluster with shards and a template.
//!
//! All that it remembers is in the budget itself, so a change of leader neither tightens it nor restarts a wait.

use std::{sync::Arc, time::Duration};

use jiff::{SignedDuration, Timestamp};
use k8s_openapi::{
    api::{core::v1::Pod, policy::v1::PodDisruptionBudget as Budget},
    apimachinery::pkg::util::intstr::IntOrString,
};
use kube::{
    Api, Client, ResourceExt,
    api::{DeleteParams, PostParams, Preconditions},
    core::{Selector, SelectorExt},
    runtime::watcher::Event,
};
use serde_json::json;

use super::{
    NAME,
    caches::{Caches, ClusterRef, key, reference},
    calls::call,
    index::Change,
    pod_template::{owner, typed},
};
use crate::{
    engine::Note,
    resource::{CLUSTER_LABEL, ClusterStatus, DisruptionSpec, ElasticCluster},
    server::ClusterKey,
};

/// Makes, adjusts or removes it. Returns how soon to look again even if nothing changes.
pub(super) async fn follow(
    client: &Client,
    caches: &Caches,
    cluster: &ElasticCluster,
    status: &ClusterStatus,
) -> Result<Option<Duration>, Note> {
    if cluster.spec.template.is_none() || !caches.budgets.is_listed() {
        return Ok(None);
    }
    let ClusterKey { namespace, name: label } = key(cluster);
    let (name, policy) = (name_for(&label), cluster.spec.disruption.clone().unwrap_or_default());
    // One that was made for another cluster selects that cluster's pods alone.
    let others = caches.budgets.group(&namespace, &None);
    let ours = caches.budgets.group(&namespace, &Some(label.clone())).pop();
    // The API server refuses to evict a pod that two budgets select.
    let is_needed = |_: &i32| {
        let pods = caches.pods_of(cluster);
        !pods.is_empty() && !others.iter().any(|other| selects_any(other, &pods))
    };
    let failed = |cause: &dyn ToString| {
        Note::new("DisruptionBudgetFailed", format!("PodDisruptionBudget {name}: {}", cause.to_string()))
    };
    let budgets = Api::<Budget>::namespaced(client.clone(), &namespace);
    let budget = |min_available: i32| -> Budget {
        let labels = json!({CLUSTER_LABEL: label});
        typed(json!({
            "metadata": {"name": name, "labels": labels, "ownerReferences": [owner(cluster)]},
            "spec": {
                "selector": {"matchLabels": labels},
                "minAvailable": min_available,
                "unhealthyPodEvictionPolicy": "AlwaysAllow",
            },
        }))
    };

    let needs_scale = |other: &&Arc<Budget>| {
        let is_absolute = other.spec.as_ref().is_some_and(|it| matches!(it.min_available, Some(IntOrString::Int(_))));
        cluster.spec.replicas.is_none() && !is_absolute && selects_any(other, &caches.pods_of(cluster))
    };
    if let Some(other) = others.iter().find(needs_scale).filter(|_| ours.is_none()) {
        let advice = "refuses every eviction, since it cannot read the cluster's scale: set spec.replicas";
        return Err(Note::replicas_absent(format!("PodDisruptionBudget {} {advice}", other.name_any())));
    }
    let mut again = None;
    let written = match (ours, ceiling(cluster, status, &policy).filter(is_needed)) {
        (None, None) => Ok(()),
        (None, Some(_)) if others.iter().any(|it| it.name_any() == name) => {
            return Err(failed(&"one of that name exists, and is not this cluster's"));
        }
        (None, Some(ceiling)) => call(budgets.create(&PostParams::default(), &budget(ceiling))).await.map(drop),
        (Some(ours), None) => {
            let only = Preconditions { uid: ours.uid(), resource_version: None };
            call(budgets.delete(&name, &DeleteParams::default().preconditions(only))).await.map(drop)
        }
        (Some(ours), Some(ceiling)) => {
            let left = wait_left(&ours, &policy);
            again = left.filter(|it| !it.is_zero());
            let wanted = budget(min_available(&ours, &policy, left == Some(Duration::ZERO)).clamp(0, ceiling));
            // An orphaning delete or a restore leaves a budget with no owner, or with an earlier one.
            let mut update = Budget { spec: wanted.spec, ..Budget::clone(&ours) };
            update.metadata.owner_references = wanted.metadata.owner_references;
            if update == *ours {
                return Ok(again);
            }
            call(budgets.replace(&name, &PostParams::default(), &update)).await.map(drop)
        }
    };
    match written {
        // After these two the cache was behind, and its watch brings another pass.
        Err(error) if !error.is_conflict() && !error.is_not_found() => Err(failed(&error)),
        _ => Ok(again),
    }
}

/// Caches a change, and returns the clusters that need a pass for it.
pub(super) fn take_in(event: Event<Budget>, caches: &Caches) -> Vec<ClusterRef> {
    match caches.budgets.apply(event) {
        // Of a user's budget, only the spec matters.
        Change::Object { before: Some(before), after: Some(after) }
            if before.spec == after.spec && [&before, &after].iter().all(|it| cluster_of(it).is_none()) =>
        {
            Vec::new()
        }
        change => caches.concerned(change, |budget| match cluster_of(budget) {
            Some(name) => vec![reference(&ClusterKey { name, ..key(budget) })],
            None => caches.beside(budget),
        }),
    }
}

/// `minAvailable` while all pods are ready. Absent if a budget would protect nothing.
fn ceiling(cluster: &ElasticCluster, status: &ClusterStatus, policy: &DisruptionSpec) -> Option<i32> {
    cluster.spec.shards.as_ref()?;
    let wanted = Some(cluster.settings().wanted).filter(|wanted| *wanted > 0 && status.finished_at().is_none())?;
    // Workers that no shard is left for are shed.
    let wanted = status.shards.filter(|_| cluster.settings().completes()).map_or(wanted, |it| wanted.min(it.open()));
    // Until a scale-down takes effect, the workers that are to go still have shards.
    let pods = wanted.max(status.world_size) + cluster.spec.spares.unwrap_or(0);
    Some(pods.saturating_sub(policy.max_unavailable) as i32).filter(|it| *it > 0)
}

/// It rises as pods become ready, and falls only when the missing ones have been waited for long enough.
fn min_available(budget: &Budget, policy: &DisruptionSpec, waited: bool) -> i32 {
    let ready = budget.status.as_ref().map_or(0, |status| status.current_healthy);
    let for_the_ready = ready.saturating_sub_unsigned(policy.max_unavailable);
    match budget.spec.as_ref().and_then(|spec| spec.min_available.as_ref()) {
        Some(IntOrString::Int(current)) if !waited => for_the_ready.max(*current),
        _ => for_the_ready,
    }
}

/// How much longer the budget may refuse every eviction. Absent while it allows one.
fn wait_left(budget: &Budget, policy: &DisruptionSpec) -> Option<Duration> {
    let conditions = budget.status.as_ref()?.conditions.as_ref()?;
    let refusing = conditions.iter().find(|it| it.type_ == "DisruptionAllowed" && it.status == "False")?;
    let waited = Timestamp::now().duration_since(refusing.last_transition_time.0);
    Some((SignedDuration::from_secs(policy.max_wait_seconds.into()) - waited).try_into().unwrap_or_default())
}

fn selects_any(budget: &Budget, pods: &[Arc<Pod>]) -> bool {
    let selector = budget.spec.as_ref().and_then(|spec| Selector::try_from(spec.selector.clone()?).ok());
    selector.is_some_and(|selector| pods.iter().any(|pod| selector.matches(pod.labels())))
}

/// The name of the cluster that the operator made this budget for.
pub(super) fn cluster_of(budget: &Budget) -> Option<String> {
    budget.labels().get(CLUSTER_LABEL).filter(|cluster| budget.metadata.name == Some(name_for(cluster))).cloned()
}

/// Not the cluster's own name, which a user would give to a budget of their own.
fn name_for(cluster: &str) -> String {
    format!("{cluster}-{NAME}")
}
