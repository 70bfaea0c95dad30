//! Asks for a restart through the resource's annotation, and waits for status to acknowledge it.

use std::time::Duration;

use anyhow::{Context, Result};
use kube::{
    Api, Client, Config,
    api::{Patch, PatchParams},
    config::KubeConfigOptions,
    runtime::wait::await_condition,
};
use serde_json::json;
use tokio::time::timeout;
use uuid::Uuid;

use crate::resource::{ElasticCluster, RESTART_ANNOTATION};

#[derive(clap::Args)]
pub(super) struct Options {
    /// The name of the ElasticCluster
    name: String,
    /// Its namespace [default: the context's]
    #[arg(short, long)]
    namespace: Option<String>,
    /// The kubeconfig context to use
    #[arg(long)]
    context: Option<String>,
    /// How long to wait for the operator
    #[arg(long, default_value_t = 30)]
    timeout_seconds: u32,
}

pub(super) async fn run(Options { name, namespace, context, timeout_seconds }: Options) -> Result<()> {
    let config = match context {
        None => Config::infer().await?,
        context => Config::from_kubeconfig(&KubeConfigOptions { context, ..Default::default() }).await?,
    };
    let namespace = namespace.unwrap_or(config.default_namespace.clone());
    let clusters = Api::<ElasticCluster>::namespaced(Client::try_from(config)?, &namespace);
    let id = Uuid::new_v4().to_string();
    let restart = async {
        let patch = Patch::Merge(json!({"metadata": {"annotations": {RESTART_ANNOTATION: id}}}));
        clusters.patch(&name, &PatchParams::default(), &patch).await.map_err(|error| match error {
            kube::Error::Api(status) => anyhow::anyhow!(status.message),
            other => other.into(),
        })?;
        let acknowledged = |cluster: Option<&ElasticCluster>| {
            cluster.and_then(|it| it.status.as_ref()?.acknowledged.as_ref()?.restart.as_ref()) == Some(&id)
        };
        anyhow::Ok(await_condition(clusters.clone(), &name, acknowledged).await?)
    };
    let late = "the operator has not acknowledged the restart; if the annotation was set, the request still stands";
    timeout(Duration::from_secs(timeout_seconds.into()), restart).await.context(late)??;
    println!("elasticcluster {namespace}/{name} restarted");
    Ok(())
}
