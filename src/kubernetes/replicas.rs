//! The addresses of the operator's replicas, which agents try in turn when one stops answering.

use std::{collections::BTreeSet, net::SocketAddr, pin::pin, sync::Arc};

use futures::StreamExt;
use k8s_openapi::api::core::v1::Pod;
use kube::{
    Api,
    runtime::{reflector, watcher},
};
use tokio::sync::watch;

use super::{NAME, calls};

/// Never returns. Only the leader's list is ever sent out, and each replica puts itself first.
pub(super) async fn follow(pods: Api<Pod>, own: SocketAddr, replicas: watch::Sender<Arc<[String]>>) {
    let (store, mut writer) = reflector::store();
    let config = watcher::Config::default().labels(&format!("app.kubernetes.io/name={NAME}"));
    let mut events = pin!(calls::watch(pods, config));
    while let Some(event) = events.next().await {
        writer.apply_watcher_event(&event);
        let address = |pod: &Arc<Pod>| {
            let status = pod.status.as_ref().filter(|status| status.phase.as_deref() == Some("Running"))?;
            Some(SocketAddr::new(status.pod_ip.as_ref()?.parse().ok()?, own.port()))
        };
        let staying = store.state().into_iter().filter(|pod| pod.metadata.deletion_timestamp.is_none());
        let others: BTreeSet<_> = staying.filter_map(|pod| address(&pod)).filter(|it| *it != own).collect();
        replicas.send_replace([own].iter().chain(&others).map(ToString::to_string).collect());
    }
}
