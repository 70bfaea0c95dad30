//! A cluster's Services: the one in front of the agents' routers, and the headless one that gives workers their names.

use std::{
    collections::BTreeMap,
    time::{Duration, Instant},
};

use k8s_openapi::api::core::v1::Service;
use kube::{
    Api, Client, ResourceExt,
    api::{DeleteParams, Patch, PatchParams, PostParams, Preconditions},
};
use serde_json::{Value, json};

use super::{
    adoption::{adopt, orphan_of},
    calls::{CallError, call},
    index::Index,
    origin::maker_uid,
    pod_template::{owner, typed},
};
use crate::{
    engine::Note,
    resource::{CLUSTER_LABEL, ElasticCluster, SERVICE_LABEL},
};

/// How often a headless Service that is someone else's is looked for. It is in no cache.
const RECHECK: Duration = Duration::from_secs(30);

#[derive(Default)]
pub(super) struct Services {
    /// The name of such a one, and when it was last found.
    foreign: Option<(String, Instant)>,
}

impl Services {
    /// Makes, mends or removes them. Returns how soon to look again even if nothing changes.
    pub async fn follow(
        &mut self,
        client: &Client,
        cache: &Index<Service, Option<String>>,
        cluster: &ElasticCluster,
    ) -> Result<Option<Duration>, Note> {
        let (name, namespace) = (cluster.name_any(), cluster.namespace().unwrap_or_default());
        let services = Api::<Service>::namespaced(client.clone(), &namespace);
        let failed = |name: &str, cause: &dyn ToString| {
            Note::new("ServiceFailed", format!("Service {name}: {}", cause.to_string()))
        };
        let (routing, peers) = (cluster.spec.routing_port().map(|port| routing(cluster, port)), headless(cluster));
        let is_wanted = |service: &Service| {
            let is_headless = service.spec.as_ref().is_some_and(|it| it.cluster_ip.as_deref() == Some("None"));
            let as_peers = is_headless && service.metadata.name == cluster.spec.service_name;
            as_peers || (routing.is_some() && service.name_any() == name)
        };
        for unwanted in cache.group(&namespace, &cluster.uid()).iter().filter(|it| !is_wanted(it)) {
            let only = Preconditions { uid: unwanted.uid(), resource_version: None };
            match call(services.delete(&unwanted.name_any(), &DeleteParams::default().preconditions(only))).await {
                Err(error) if !error.is_not_found() => return Err(failed(&unwanted.name_any(), &error)),
                _ => {}
            }
        }
        if let Some(spec) = routing
            && !keep(&services, cache, &name, spec, cluster).await.map_err(|error| failed(&name, &error))?
        {
            return Err(failed(&name, &"one of that name exists, and is not this cluster's"));
        }
        self.foreign.take_if(|(name, at)| cluster.spec.service_name.as_ref() != Some(name) || at.elapsed() >= RECHECK);
        if let Some((name, spec)) = peers.filter(|_| self.foreign.is_none())
            && !keep(&services, cache, name, spec, cluster).await.map_err(|error| failed(name, &error))?
        {
            self.foreign = Some((name.clone(), Instant::now()));
        }
        Ok(self.foreign.as_ref().map(|_| RECHECK))
    }
}

fn routing(cluster: &ElasticCluster, port: u16) -> Value {
    let label = BTreeMap::from([(CLUSTER_LABEL.to_owned(), cluster.name_any())]);
    let selector = cluster.spec.selector.as_ref().and_then(|it| it.match_labels.as_ref()).unwrap_or(&label);
    json!({"selector": selector, "ports": [{"name": "http", "port": port, "targetPort": port}]})
}

/// It selects by its own name, so that several clusters can share it.
fn headless(cluster: &ElasticCluster) -> Option<(&String, Value)> {
    let name = cluster.spec.service_name.as_ref()?;
    Some((name, json!({"selector": {SERVICE_LABEL: name}, "clusterIP": "None", "publishNotReadyAddresses": true})))
}

/// Returns false if the name is someone else's. Only the port is kept as `spec` has it, so a user may change the type.
async fn keep(
    services: &Api<Service>,
    cache: &Index<Service, Option<String>>,
    name: &str,
    spec: Value,
    cluster: &ElasticCluster,
) -> Result<bool, CallError> {
    let is_own = |service: &Service| maker_uid(service) == cluster.metadata.uid;
    let is_orphan = |service: &Service| orphan_of(service) == cluster.metadata.name.as_ref();
    let port = |spec: &Value| ["port", "targetPort"].map(|field| spec["ports"][0][field].clone());
    match cache.get(&cluster.namespace().unwrap_or_default(), name) {
        Some(it) if is_orphan(&it) => {
            adopt::<Service>(&services.clone().into_client(), &it.metadata, &owner(cluster)).await?
        }
        Some(it) if !is_own(&it) => return Ok(false),
        Some(it) if spec["ports"].is_null() || port(&json!(it.spec)) == port(&spec) => {}
        Some(it) => {
            let patch = json!({"metadata": {"uid": it.uid()}, "spec": {"ports": spec["ports"]}});
            call(services.patch(name, &PatchParams::default(), &Patch::Merge(patch))).await?;
        }
        // The cache has only Services with our label, and may be behind.
        None => match call(services.get_opt(name)).await? {
            Some(found) => return Ok(is_own(&found) || is_orphan(&found)),
            None => {
                let labels = json!({CLUSTER_LABEL: cluster.name_any()});
                let metadata = json!({"name": name, "labels": labels, "ownerReferences": [owner(cluster)]});
                call(services.create(&PostParams::default(), &typed(json!({"metadata": metadata, "spec": spec}))))
                    .await?;
            }
        },
    }
    Ok(true)
}
