//! Prometheus metrics. Each cluster keeps its own, so that a deleted one leaves no series behind.

use std::{
    fmt,
    time::{Duration, Instant},
};

use prometheus_client::{
    collector::Collector,
    encoding::{DescriptorEncoder, EncodeMetric, text::encode},
    metrics::{
        TypedMetric,
        counter::ConstCounter,
        gauge::ConstGauge,
        histogram::{Histogram, exponential_buckets},
    },
};

use super::{ClusterKey, Registry};
use crate::{
    engine::Settings,
    protocol::{Epoch, Event, FailureReason, Phase, ShardCounts},
    resource::ClusterStatus,
};

const CONDITIONS: [&str; 3] = ["Ready", "Stalled", "Degraded"];

/// What this leader has counted of one cluster.
#[derive(Clone, Debug)]
pub(super) struct Tally {
    /// Absent until the cluster has a status.
    standing: Option<Standing>,
    causes: [(FailureReason, u64); FailureReason::ALL.len()],
    not_running: Duration,
    ledger_bytes: usize,
    writes: Histogram,
    moves: Histogram,
}

#[derive(Clone, Copy, Debug)]
struct Standing {
    since: Instant,
    phase: Phase,
    conditions: [bool; CONDITIONS.len()],
    epoch: Epoch,
    workers: u32,
    wanted: u32,
    minimum: u32,
    shards: Option<ShardCounts>,
    /// As status has it, and without what it has taken back.
    total: u32,
    failures: u32,
    avoided_nodes: u32,
    step: Option<u64>,
    goodput: Option<f64>,
    slowest_rank: Option<u32>,
}

impl Default for Tally {
    fn default() -> Self {
        Self {
            standing: None,
            causes: FailureReason::ALL.map(|cause| (cause, 0)),
            not_running: Duration::ZERO,
            ledger_bytes: 0,
            writes: Histogram::new(exponential_buckets(0.005, 2.0, 11)),
            moves: Histogram::new(exponential_buckets(0.05, 2.0, 12)),
        }
    }
}

impl Tally {
    pub fn note_status(&mut self, status: &ClusterStatus, settings: &Settings) {
        self.not_running = self.not_running();
        let progress = status.progress.clone().unwrap_or_default();
        self.standing = Some(Standing {
            step: progress.step,
            goodput: progress.goodput_percent.map(|percent| percent / 100.0),
            slowest_rank: progress.slowest.map(|it| it.rank),
            since: Instant::now(),
            phase: status.phase,
            conditions: CONDITIONS.map(|kind| status.holds(kind)),
            epoch: status.epoch,
            workers: status.world_size,
            wanted: settings.full_size(),
            minimum: settings.min_workers,
            shards: status.shards,
            avoided_nodes: status.avoided_nodes.len() as u32,
            total: status.failures.total,
            // Status takes back a failure that proves to be none, but a counter that fell would read as a restart.
            failures: self
                .standing
                .map_or(status.failures.total, |it| it.failures + status.failures.total.saturating_sub(it.total)),
        });
    }

    pub fn note_write(&mut self, bytes: usize, took: Duration, events: &[Event], moves: &[Duration]) {
        self.ledger_bytes = bytes;
        self.writes.observe(took.as_secs_f64());
        moves.iter().for_each(|time| self.moves.observe(time.as_secs_f64()));
        for (cause, count) in &mut self.causes {
            let has_cause = |event: &&Event| matches!(event, Event::FailureCharged(it) if it.reason == *cause);
            *count += events.iter().filter(has_cause).count() as u64;
        }
    }

    fn not_running(&self) -> Duration {
        let should_run = |it: &Standing| !matches!(it.phase, Phase::Suspended | Phase::Succeeded | Phase::Failed);
        let lapse = self.standing.filter(|it| should_run(it) && !it.conditions[0]);
        self.not_running + lapse.map_or(Duration::ZERO, |it| it.since.elapsed())
    }
}

/// The OpenMetrics text for a replica, which has a registry while it leads.
pub fn render_metrics(registry: Option<&Registry>) -> String {
    let mut metrics = prometheus_client::registry::Registry::with_prefix("elastic_cluster");
    metrics.register("leader", "1 on the operator replica that leads", ConstGauge::new(i64::from(registry.is_some())));
    let tallies = registry.map(Registry::all).unwrap_or_default().into_iter().filter_map(|cluster| {
        let tally = cluster.enter(|shared| shared.tally.clone()).ok()?;
        Some((cluster.key.clone(), tally.standing?, tally))
    });
    metrics.register_collector(Box::new(Scrape(tallies.collect())));
    let mut text = String::new();
    encode(&mut text, &metrics).expect("writing to a string cannot fail");
    text
}

#[derive(Debug)]
struct Scrape(Vec<(ClusterKey, Standing, Tally)>);

/// A metric's series for one cluster, each with a further label if there can be several.
type Series<M> = Vec<(Option<(&'static str, String)>, M)>;

impl Collector for Scrape {
    fn encode(&self, mut encoder: DescriptorEncoder) -> fmt::Result {
        fn one<M>(metric: M) -> Series<M> {
            vec![(None, metric)]
        }
        let (out, gauge) = (&mut encoder, |value: u32| ConstGauge::new(i64::from(value)));
        self.write(out, "workers", "Members of the current epoch.", |it, _| one(gauge(it.workers)))?;
        self.write(out, "workers_wanted", "Workers that the spec asks for.", |it, _| one(gauge(it.wanted)))?;
        self.write(out, "workers_minimum", "The fewest workers that may run.", |it, _| one(gauge(it.minimum)))?;
        self.write(out, "epoch", "The current epoch.", |it, _| one(ConstGauge::new(it.epoch.0.cast_signed())))?;
        self.write(out, "phase", "1, with the current phase as a label.", |it, _| {
            vec![(Some(("phase", format!("{:?}", it.phase))), gauge(1))]
        })?;
        self.write(out, "condition", "1 while the condition is true.", |it, _| {
            let conditions = CONDITIONS.into_iter().zip(it.conditions);
            conditions.map(|(kind, holds)| (Some(("condition", kind.into())), gauge(holds.into()))).collect()
        })?;
        self.write(out, "shards", "Shards by state; only an active one is confirmed as running.", |it, _| {
            let counts = it.shards.into_iter().flat_map(|it| it.by_state());
            counts.map(|(state, count)| (Some(("state", state.into())), gauge(count))).collect()
        })?;
        self.write(out, "shards_failing", "Shards that fail wherever they are tried.", |it, _| {
            it.shards.map(|it| one(gauge(it.failing))).unwrap_or_default()
        })?;
        self.write(out, "step", "The step that the ranks have last reported.", |it, _| {
            it.step.map(|step| one(ConstGauge::new(step as f64))).unwrap_or_default()
        })?;
        self.write(out, "goodput_ratio", "The share of a job's time that went into new steps.", |it, _| {
            it.goodput.map(|share| one(ConstGauge::new(share))).unwrap_or_default()
        })?;
        self.write(out, "slowest_rank", "The rank that is steadily slower than the rest, if one is.", |it, _| {
            it.slowest_rank.map(|rank| one(gauge(rank))).unwrap_or_default()
        })?;
        self.write(out, "avoided_nodes", "Nodes on which no new pod is started.", |it, _| {
            one(gauge(it.avoided_nodes))
        })?;
        self.write(out, "failures", "Incidents charged to the cluster.", |it, _| {
            one(ConstCounter::new(u64::from(it.failures)))
        })?;
        self.write(out, "failure_causes", "Incidents that this leader charged, by first cause.", |_, it| {
            it.causes.map(|(cause, count)| (Some(("cause", format!("{cause:?}"))), ConstCounter::new(count))).into()
        })?;
        self.write(out, "not_running_seconds", "Time in which some work that should run did not.", |_, it| {
            one(ConstCounter::new(it.not_running().as_secs_f64()))
        })?;
        self.write(out, "move_duration_seconds", "From the order to move a shard to its confirmation.", |_, it| {
            one(it.moves.clone())
        })?;
        self.write(out, "ledger_bytes", "The size of the stored payload.", |_, it| one(gauge(it.ledger_bytes as u32)))?;
        self.write(out, "ledger_write_duration_seconds", "Storing the ledger, with retries.", |_, it| {
            one(it.writes.clone())
        })
    }
}

impl Scrape {
    fn write<M: EncodeMetric + TypedMetric>(
        &self,
        encoder: &mut DescriptorEncoder,
        name: &str,
        help: &str,
        series: impl Fn(&Standing, &Tally) -> Series<M>,
    ) -> fmt::Result {
        let mut family = encoder.encode_descriptor(name, help, None, M::TYPE)?;
        for (key, standing, tally) in &self.0 {
            for (label, metric) in series(standing, tally) {
                let mut labels = vec![("namespace", key.namespace.clone()), ("cluster", key.name.clone())];
                labels.extend(label);
                metric.encode(family.encode_family(&labels)?)?;
            }
        }
        Ok(())
    }
}
