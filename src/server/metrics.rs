//! Prometheus metrics, read from the engines at each scrape so that a deleted cluster leaves no series behind.

use prometheus_client::{
    encoding::text::encode,
    metrics::{counter::Counter, family::Family, gauge::Gauge},
    registry::Registry,
};

use super::Hub;

type Labels = Vec<(&'static str, String)>;

/// The OpenMetrics text for a replica, which has a hub while it leads.
pub fn render_metrics(hub: Option<&Hub>) -> String {
    let mut registry = Registry::with_prefix("elastic_cluster");
    let mut gauge = |name: &str, help: &str| {
        let family = Family::<Labels, Gauge>::default();
        registry.register(name, help, family.clone());
        family
    };
    let workers = gauge("workers", "Members of the current epoch");
    let epoch = gauge("epoch", "The current epoch");
    let shards = gauge("shards", "Shards by state; only an active one is confirmed as running");
    let (leader, failures) = (Gauge::<i64>::default(), Family::<Labels, Counter>::default());
    registry.register("leader", "1 on the operator replica that leads", leader.clone());
    registry.register("failures", "Incidents charged to the cluster", failures.clone());

    leader.set(hub.is_some().into());
    for cluster in hub.map(Hub::all).unwrap_or_default() {
        let Ok(Some(summary)) = cluster.read(|engine| Ok(engine.summary())) else { continue };
        let labels = vec![("namespace", cluster.key.namespace.clone()), ("cluster", cluster.key.name.clone())];
        workers.get_or_create(&labels).set(summary.world_size.into());
        epoch.get_or_create(&labels).set(summary.epoch.0.cast_signed());
        failures.get_or_create(&labels).inc_by(summary.failures.total.into());
        let Some(it) = summary.shards else { continue };
        for (state, count) in
            [("active", it.active), ("starting", it.starting), ("moving", it.moving), ("unowned", it.unowned)]
        {
            shards.get_or_create(&[&labels[..], &[("state", state.into())]].concat()).set(count.into());
        }
    }
    let mut text = String::new();
    encode(&mut text, &registry).expect("writing to a string cannot fail");
    text
}
