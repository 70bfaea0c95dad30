//! The logs of a cluster's pods, read with a person's own rights.

use anyhow::{Result, ensure};
use futures::{AsyncBufReadExt, StreamExt, stream};
use jiff::Timestamp;
use k8s_openapi::api::core::v1::Pod;
use kube::{
    Api, ResourceExt,
    api::{ListParams, LogParams},
};

use super::{
    calls::{CallError, call},
    pod_facts,
    remote::Remote,
};
use crate::logs::{Lines, Source};

impl Remote {
    /// Those in which the container has been started. It is the agent's, unless one is named.
    pub async fn log_sources(&self, container: Option<&str>) -> Result<Vec<Source>> {
        let cluster = &self.cluster().await?;
        let own = ListParams::default().labels(&cluster.pod_selector()).match_any();
        let pods = call(self.pods().list(&own)).await.map_err(|error| self.explain(error))?;
        if let Some(name) = container.filter(|_| !pods.items.is_empty()) {
            ensure!(
                pods.iter().any(|it| pod_facts::find_container(it, container).0.is_some()),
                "no pod has a container {name:?}"
            );
        }
        let source = |pod: Pod| {
            let status = pod_facts::find_container(&pod, container.or(pod_facts::work_container(&pod, cluster))).1?;
            let state = status.state.as_ref().filter(|it| it.waiting.is_none() || status.restart_count > 0)?;
            let (container, restarts) = (Some(status.name.clone()), status.restart_count);
            Some(Source { pod: pod.name_any(), container, restarts, is_running: state.running.is_some() })
        };
        Ok(pods.into_iter().filter_map(source).collect())
    }

    /// Of the container's `previous` run, or its latest. It may begin a little earlier than `since`.
    pub async fn log(&self, source: &Source, since: Option<Timestamp>, previous: bool, follow: bool) -> Result<Lines> {
        let container = source.container.clone();
        let params =
            LogParams { container, since_time: since, previous, follow, timestamps: true, ..Default::default() };
        let reader = match call(self.pods().log_stream(&source.pod, &params)).await {
            // The pod has gone, or the kubelet no longer has that run.
            Err(CallError::Refused(it)) if it.code == 404 || it.code == 400 => return Ok(stream::empty().boxed()),
            opened => Box::pin(opened.map_err(|error| self.explain(error))?),
        };
        let lines = stream::try_unfold(reader, async |mut reader| {
            let mut line = Vec::new();
            Ok((reader.read_until(b'\n', &mut line).await? > 0).then_some((line, reader)))
        });
        Ok(lines.boxed())
    }

    fn pods(&self) -> Api<Pod> {
        Api::namespaced(self.client.clone(), &self.namespace)
    }
}
