//! The user's template, with the agent added.

use std::collections::BTreeSet;

use k8s_openapi::{
    api::core::v1::{Container, EnvVar, Pod},
    apimachinery::pkg::apis::meta::v1::{ObjectMeta, OwnerReference},
};
use kube::{Resource, ResourceExt};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::{claims, installer, placement};
use crate::{
    agent::first_master_port,
    engine::PodSlot,
    protocol::AUDIENCE,
    resource::{
        CLUSTER_LABEL, CONTAINER_ANNOTATION, ElasticCluster, Medium, NOTICE_SECONDS, SERVICE_LABEL,
        TEMPLATE_ANNOTATION, WORKER_LABEL,
    },
};

pub(super) const CA_CONFIG_MAP: &str = "elastic-cluster-ca";
pub(super) const AGENT: &str = "elastic-cluster-agent";
pub(super) const AGENT_DIR: &str = "/var/run/elastic-cluster/agent";
const STATE: &str = "elastic-cluster-state";
const STATE_DIR: &str = "/var/run/elastic-cluster/state";
const IDENTITY: &str = "elastic-cluster-identity";
const IDENTITY_DIR: &str = "/var/run/elastic-cluster/identity";

/// What a pod needs to get its agent, and the agent to find the operator.
#[derive(Clone, Debug, clap::Args)]
pub struct AgentSource {
    /// The address that agents dial. The operator's own certificate is issued for its host
    #[arg(long)]
    pub url: reqwest::Url,
    /// The image from which template pods copy the agent
    #[arg(long)]
    pub agent_image: String,
    /// Its pull policy
    #[arg(long, default_value = "IfNotPresent", value_parser = ["Always", "IfNotPresent", "Never"])]
    pub agent_image_pull_policy: String,
}

pub(super) fn owner(cluster: &ElasticCluster) -> OwnerReference {
    OwnerReference { block_owner_deletion: None, ..cluster.controller_owner_ref(&()).unwrap_or_default() }
}

/// Absent unless the cluster has a template with a container to do the work. It keeps off the `avoided` nodes.
pub(super) fn pod(
    cluster: &ElasticCluster,
    slot: PodSlot,
    avoided: &BTreeSet<String>,
    agent: &AgentSource,
) -> Option<Pod> {
    let (name, template) = (cluster.name_any(), cluster.spec.template.clone()?);
    let (given, mut spec, worker) = (template.metadata.unwrap_or_default(), template.spec?, slot.worker(&name));
    let (mut labels, mut annotations) = (given.labels.unwrap_or_default(), given.annotations.unwrap_or_default());
    labels.insert(CLUSTER_LABEL.into(), name.clone());
    labels.insert(WORKER_LABEL.into(), worker.to_string());
    annotations.insert(TEMPLATE_ANNOTATION.into(), cluster.spec.template_hash()?);
    placement::select_linux(&mut spec);
    placement::avoid(avoided, &mut spec, &mut annotations);
    placement::allow_scale_down(cluster.spec.process.mode, &spec, &mut annotations);
    if let Some(service) = &cluster.spec.service_name {
        labels.insert(SERVICE_LABEL.into(), service.clone());
        (spec.hostname, spec.subdomain) = (Some(worker.to_string()), Some(service.clone()));
    }
    for container in spec.init_containers.iter_mut().flatten().chain(&mut spec.containers) {
        set_variables(container, vec![("EC_WORKER_INDEX", slot.index.to_string())]);
    }

    let work = cluster.spec.work_container(&spec.containers)?;
    annotations.insert(CONTAINER_ANNOTATION.into(), spec.containers[work].name.clone());
    let installer = installer::container(&spec, &spec.containers[work], agent);
    spec.init_containers.get_or_insert_default().insert(0, installer);
    wrap(&mut spec.containers[work], cluster, agent);
    if spec.host_network == Some(true) {
        spec.dns_policy.get_or_insert("ClusterFirstWithHostNet".into());
        share_ports(&mut spec.containers[work], cluster);
    }
    let (volumes, claims) = (spec.volumes.get_or_insert_default(), claims::volumes(cluster, &worker));
    volumes.retain(|given| claims.iter().all(|claim| claim.name != given.name));
    volumes.extend(claims);
    volumes.extend(typed::<Vec<_>>(json!([
        {"name": AGENT, "emptyDir": {}},
        {"name": IDENTITY, "projected": {"sources": [
            {"serviceAccountToken": {"audience": AUDIENCE, "expirationSeconds": 3600, "path": "token"}},
            {"configMap": {"name": CA_CONFIG_MAP}},
        ]}},
    ])));
    if let Some(state) = &cluster.spec.process.state {
        let medium = (state.medium == Medium::Memory).then_some("Memory");
        volumes.push(typed(json!({"name": STATE, "emptyDir": {"medium": medium, "sizeLimit": state.max_size}})));
        let container = &mut spec.containers[work];
        container.volume_mounts.get_or_insert_default().push(typed(json!({"name": STATE, "mountPath": STATE_DIR})));
        set_variables(container, vec![("EC_STATE_VOLUME", STATE_DIR.into())]);
    }
    spec.restart_policy = Some("Never".into());
    let grace = cluster.spec.termination_grace_seconds().into();
    spec.termination_grace_period_seconds = spec.termination_grace_period_seconds.max(Some(grace));

    let metadata = ObjectMeta {
        name: Some(slot.pod_name(&name)),
        labels: Some(labels),
        annotations: Some(annotations),
        owner_references: Some(vec![owner(cluster)]),
        ..ObjectMeta::default()
    };
    Some(Pod { metadata, spec: Some(spec), status: None })
}

fn wrap(container: &mut Container, cluster: &ElasticCluster, agent: &AgentSource) {
    let prefix = [format!("{AGENT_DIR}/elastic-cluster"), "agent".into(), "--".into()];
    container.command.get_or_insert_default().splice(..0, prefix);
    // A template pod registers once, so like the pod's own, these could only do harm.
    (container.restart_policy, container.restart_policy_rules) = (None, None);
    let log = container.termination_message_path.clone().unwrap_or("/dev/termination-log".into());
    let mut variables = vec![
        ("EC_OPERATOR_URL", agent.url.to_string()),
        ("EC_CLUSTER", cluster.name_any()),
        ("EC_TOKEN_FILE", format!("{IDENTITY_DIR}/token")),
        ("EC_CA_FILE", format!("{IDENTITY_DIR}/ca.crt")),
        ("EC_WORK_DIR", AGENT_DIR.into()),
        ("EC_NOTICE_SECONDS", NOTICE_SECONDS.to_string()),
        ("EC_TERMINATION_LOG", log),
    ];
    // The kubelet would expand `$(NAME)`, and take `$$` for `$`.
    variables.extend(cluster.spec.agent_variables().map(|(name, value)| (name, value.replace('$', "$$"))));
    set_variables(container, variables);
    container.volume_mounts.get_or_insert_default().extend(typed::<Vec<_>>(json!([
        {"name": AGENT, "mountPath": AGENT_DIR},
        {"name": IDENTITY, "mountPath": IDENTITY_DIR, "readOnly": true},
    ])));
    if let Some(port) = cluster.spec.routing_port() {
        // The agent learns the port from the operator, and the Service must not send it requests before that.
        container
            .readiness_probe
            .get_or_insert_with(|| typed(json!({"tcpSocket": {"port": port}, "periodSeconds": 2})));
    }
}

/// On the node's network, pods of any clusters must not meet on a port.
fn share_ports(container: &mut Container, cluster: &ElasticCluster) {
    let (name, env) = ("EC_FIRST_MASTER_PORT", container.env.get_or_insert_default());
    if env.iter().all(|given| given.name != name) {
        let uid = cluster.uid().and_then(|uid| uid.parse().ok()).unwrap_or_default();
        env.push(EnvVar { name: name.into(), value: Some(first_master_port(uid).to_string()), value_from: None });
    }
    // The scheduler keeps apart those that declare one.
    let ports = container.ports.get_or_insert_default();
    let routing =
        cluster.spec.routing_port().filter(|port| ports.iter().all(|it| it.container_port != i32::from(*port)));
    ports.extend(routing.map(|port| typed(json!({"containerPort": port}))));
}

/// They come first, so that the template's own can refer to them.
fn set_variables(container: &mut Container, variables: Vec<(&str, String)>) {
    let env = container.env.get_or_insert_default();
    env.retain(|given| variables.iter().all(|(name, _)| *name != given.name));
    let variable = |(name, value): (&str, String)| EnvVar { name: name.into(), value: Some(value), value_from: None };
    env.splice(..0, variables.into_iter().map(variable));
}

pub(super) fn typed<T: DeserializeOwned>(literal: Value) -> T {
    serde_json::from_value(literal).expect("the literal matches its type")
}
