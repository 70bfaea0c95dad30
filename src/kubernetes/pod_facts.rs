//! What the engine needs to know of a pod.

use k8s_openapi::api::core::v1::{
    Container, ContainerStateTerminated, ContainerStatus, Pod, PodCondition, PodSpec, PodStatus,
};
use kube::ResourceExt;

use super::{kueue::CLASS_ANNOTATION, placement::AVOIDS_ANNOTATION};
use crate::{
    engine::{self, Ending, Note, PodSlot},
    protocol::{FailureReason, limits},
    resource::{CONTAINER_ANNOTATION, ElasticCluster, TEMPLATE_ANNOTATION, cpu_allowance},
};

/// With these the kubelet says that it lost track of a container, not that it saw it end.
const UNWITNESSED: [&str; 2] = ["ContainerStatusUnknown", "Unknown"];
const ON_ITS_WAY: [&str; 2] = ["ContainerCreating", "PodInitializing"];
/// Kubernetes copies it from the node to each pod, from version 1.35 on.
const ZONE_LABEL: &str = "topology.kubernetes.io/zone";
/// How the kubelet's message begins when it has not admitted a pod.
const REJECTED: &str = "Pod was rejected";
/// The conditions that are read, each with the status at which it has something to say.
const UNSCHEDULED: (&str, &str) = ("PodScheduled", "False");
const DISRUPTED: (&str, &str) = ("DisruptionTarget", "True");

/// Drops what is never read, since a cache holds the pod of every worker.
pub(super) fn slim(pod: &mut Pod) {
    pod.metadata.managed_fields = None;
    pod.annotations_mut().retain(|name, _| {
        [TEMPLATE_ANNOTATION, CONTAINER_ANNOTATION, AVOIDS_ANNOTATION, CLASS_ANNOTATION].contains(&&**name)
    });
    pod.spec = pod.spec.take().map(|spec| PodSpec {
        containers: spec.containers.iter().map(bare).collect(),
        restart_policy: spec.restart_policy,
        node_name: spec.node_name,
        active_deadline_seconds: spec.active_deadline_seconds,
        termination_grace_period_seconds: spec.termination_grace_period_seconds,
        ..Default::default()
    });
    pod.status = pod.status.take().map(|status| PodStatus {
        phase: status.phase,
        reason: status.reason,
        message: status.message,
        pod_ip: status.pod_ip,
        start_time: status.start_time,
        conditions: status.conditions.map(|all| all.iter().filter(|it| is_telling(it)).cloned().collect()),
        container_statuses: status.container_statuses.as_deref().map(states),
        init_container_statuses: status.init_container_statuses.as_deref().map(states),
        ..Default::default()
    });
    // A parsed list has room for four, and these items are large.
    pod.metadata.owner_references.iter_mut().for_each(Vec::shrink_to_fit);
}

fn is_telling(condition: &PodCondition) -> bool {
    [UNSCHEDULED, DISRUPTED].contains(&(condition.type_.as_str(), condition.status.as_str()))
}

fn states(containers: &[ContainerStatus]) -> Vec<ContainerStatus> {
    let state = |it: &ContainerStatus| ContainerStatus {
        name: it.name.clone(),
        ready: it.ready,
        state: it.state.clone(),
        last_state: it.last_state.clone(),
        ..Default::default()
    };
    containers.iter().map(state).collect()
}

fn bare(container: &Container) -> Container {
    Container { name: container.name.clone(), resources: container.resources.clone(), ..Default::default() }
}

/// The name of the container that the agent runs in, if anything gives it.
pub(super) fn work_container<'a>(pod: &'a Pod, cluster: &'a ElasticCluster) -> Option<&'a str> {
    pod.annotations().get(CONTAINER_ANNOTATION).or(cluster.spec.process.container.as_ref()).map(String::as_str)
}

/// With no name, the first.
pub(super) fn find_container<'a>(
    pod: &'a Pod,
    name: Option<&str>,
) -> (Option<&'a Container>, Option<&'a ContainerStatus>) {
    let found = pod.spec.iter().flat_map(|it| &it.containers).find(|it| name.is_none_or(|name| name == it.name));
    let mut statuses = pod.status.iter().flat_map(|it| it.container_statuses.iter().flatten());
    (found, statuses.find(|it| found.is_some_and(|found| found.name == it.name)))
}

pub(super) fn facts(pod: &Pod, cluster: &ElasticCluster) -> engine::Pod {
    let (no_spec, no_status) = (PodSpec::default(), PodStatus::default());
    let (spec, status) = (pod.spec.as_ref().unwrap_or(&no_spec), pod.status.as_ref().unwrap_or(&no_status));
    let named = work_container(pod, cluster);
    let (work, container) = find_container(pod, named);
    let has = |(kind, value): (&str, &str)| {
        status.conditions.iter().flatten().find(|it| it.type_ == kind && it.status == value)
    };

    // Among several containers, the first may be a proxy that something injected.
    let guessed = named.is_none() && spec.containers.len() > 1;
    let ended = ending(spec, status, container)
        .map(|end| Ending { witnessed: end.witnessed.filter(|_| !guessed || has_ended(status)), ..end });
    let gated = has(UNSCHEDULED).is_some_and(|it| it.reason.as_deref() == Some("SchedulingGated"));
    let unschedulable = has(UNSCHEDULED).filter(|_| !gated);
    let stuck = all_containers(status).filter_map(|it| it.state.as_ref()?.waiting.as_ref());
    let stuck = stuck
        .map(|it| (&it.reason, &it.message))
        .find(|(it, _)| it.as_deref().is_some_and(|it| !ON_ITS_WAY.contains(&it)));
    let trouble = unschedulable.map(|it| (&it.reason, &it.message)).or(stuck).map(|(reason, message)| {
        let reason = reason.as_deref().unwrap_or("NotStarting");
        Note::new(reason, message.as_deref().unwrap_or(reason))
    });
    let running = container.is_some_and(is_running);
    let asked_for = cluster.spec.template.iter().flat_map(|it| &it.spec).flat_map(|it| &it.containers);
    let is_ready = |name: &String| status.container_statuses.iter().flatten().any(|it| it.name == *name && it.ready);
    engine::Pod {
        name: pod.name_any(),
        slot: cluster.spec.template.as_ref().and_then(|_| PodSlot::from_pod_name(&cluster.name_any(), &pod.name_any())),
        template_hash: pod.annotations().get(TEMPLATE_ANNOTATION).cloned().unwrap_or_default(),
        address: status.pod_ip.clone(),
        node: spec.node_name.clone(),
        zone: pod.labels().get(ZONE_LABEL).cloned(),
        avoids: pod
            .annotations()
            .get(AVOIDS_ANNOTATION)
            .iter()
            .flat_map(|it| it.split(','))
            .map(String::from)
            .collect(),
        initializing: status
            .init_container_statuses
            .iter()
            .flatten()
            .rfind(|it| is_running(it))
            .filter(|_| !running)
            .map(|it| it.name.clone()),
        running,
        unready: asked_for.filter(|it| it.readiness_probe.is_some()).any(|it| !is_ready(&it.name)),
        terminating: pod.metadata.deletion_timestamp.is_some(),
        disrupted: has(DISRUPTED).is_some() || status.reason.as_deref() == Some("Evicted"),
        hurried: pod
            .metadata
            .deletion_grace_period_seconds
            .is_some_and(|it| Some(it) < spec.termination_grace_period_seconds),
        gated,
        cpu: work.and_then(cpu_allowance),
        ended,
        trouble: trouble
            .or_else(|| work.is_none().then(|| Note::new("NoSuchContainer", "it has no process.container"))),
    }
}

/// The `activeDeadlineSeconds` that ends a pod whose work has ended, with `grace` for its other containers, if it needs
/// one. Unlike a deletion, that frees the node's resources and keeps the logs.
pub(super) fn closing_deadline(pod: &Pod, grace: u32) -> Option<i64> {
    let (spec, status) = (pod.spec.as_ref()?, pod.status.as_ref()?);
    let lingers = spec.containers.len() > 1 && !has_ended(status) && pod.metadata.deletion_timestamp.is_none();
    let ended = witnessed_end(pod, pod.annotations().get(CONTAINER_ANNOTATION).filter(|_| lingers)?)?;
    let deadline = (ended.as_second() - status.start_time.as_ref()?.0.as_second() + i64::from(grace)).max(1);
    Some(deadline).filter(|deadline| spec.active_deadline_seconds.is_none_or(|given| given > *deadline))
}

/// When the kubelet last saw this container end.
pub(super) fn witnessed_end(pod: &Pod, container: &str) -> Option<jiff::Timestamp> {
    let status = pod.status.as_ref()?;
    let container = status.container_statuses.iter().flatten().find(|it| it.name == container);
    ending(pod.spec.as_ref()?, status, container)?.witnessed
}

fn ending(spec: &PodSpec, status: &PodStatus, container: Option<&ContainerStatus>) -> Option<Ending> {
    let pod_ended = has_ended(status);
    if let Some(message) = status.message.as_ref().filter(|it| pod_ended && it.starts_with(REJECTED)) {
        let (reason, detail) =
            (status.reason.as_deref().unwrap_or_default(), message[REJECTED.len()..].trim_start_matches([':', ' ']));
        let (cause, message) = (Some(FailureReason::PodRejected), Some(limits::clip(&format!("{reason}: {detail}"))));
        return Some(Ending { for_good: true, cause, message, ..Ending::default() });
    }
    if let Some(end) = container.and_then(terminated) {
        return Some(describe(end, pod_ended || spec.restart_policy.as_deref() == Some("Never")));
    }
    if !pod_ended {
        return container?.last_state.as_ref()?.terminated.as_ref().map(|end| describe(end, false));
    }
    // The pod was given up, with no word of how the container ended or whether it ever began.
    let failed_init = status
        .init_container_statuses
        .iter()
        .flatten()
        .find_map(|it| terminated(it).filter(|end| end.exit_code != 0).map(|end| (&it.name, describe(end, true))));
    Some(match failed_init {
        Some((name, end)) => {
            let message = format!("init container {name}: {}", end.message.as_deref().unwrap_or("failed"));
            Ending { witnessed: None, cause: Some(FailureReason::StartFailed), message: Some(message), ..end }
        }
        None => {
            Ending { for_good: true, message: status.message.clone().or(status.reason.clone()), ..Ending::default() }
        }
    })
}

fn describe(end: &ContainerStateTerminated, for_good: bool) -> Ending {
    let reason = end.reason.as_deref().unwrap_or_default();
    let telling = end.reason.as_deref().filter(|reason| !["Error", "Completed"].contains(reason));
    Ending {
        witnessed: end.finished_at.as_ref().filter(|_| !UNWITNESSED.contains(&reason)).map(|time| time.0),
        for_good,
        exit_code: Some(end.exit_code),
        cause: (reason == "StartError").then_some(FailureReason::StartFailed),
        message: telling.filter(|it| *it == "OOMKilled").or(end.message.as_deref()).or(telling).map(limits::clip),
    }
}

fn has_ended(status: &PodStatus) -> bool {
    matches!(status.phase.as_deref(), Some("Failed" | "Succeeded"))
}

fn is_running(container: &ContainerStatus) -> bool {
    container.state.as_ref().is_some_and(|state| state.running.is_some())
}

fn terminated(container: &ContainerStatus) -> Option<&ContainerStateTerminated> {
    container.state.as_ref()?.terminated.as_ref()
}

fn all_containers(status: &PodStatus) -> impl Iterator<Item = &ContainerStatus> {
    status.init_container_statuses.iter().chain(&status.container_statuses).flatten()
}
