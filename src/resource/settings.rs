//! From a spec to the engine's settings.

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use k8s_openapi::{api::core::v1::Container, apimachinery::pkg::util::intstr::IntOrString};
use kube::{ResourceExt, core::Selector};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::{CLUSTER_LABEL, ClusterSpec, Completion, ElasticCluster, QUEUE_LABEL, RESTART_ANNOTATION, ShardsSpec};
use crate::{
    engine::{
        Balance, Env, OnExceeded, Resumption, Settings, ShardList, ShardSettings, Source, Stability, StartPermits,
        Tolerance,
    },
    protocol::{Mode, OnLeaseLoss, ProcessSettings, Routing, ShardRef, limits},
};

/// How long a template pod's agent may go on working after SIGTERM, while its work is handed over.
pub const NOTICE_SECONDS: u32 = 20;
/// After its processes have had their grace, the agent still has to say so.
const FAREWELL_SECONDS: u32 = 10;

impl ElasticCluster {
    /// Absent with a selector: pods that something else makes are admitted through that.
    pub(crate) fn queue(&self) -> Option<&String> {
        self.labels().get(QUEUE_LABEL).filter(|_| self.spec.template.is_some())
    }

    /// As `kubectl get pods --selector` takes it.
    pub(crate) fn pod_selector(&self) -> String {
        let given = self.spec.selector.clone().and_then(|selector| Selector::try_from(selector).ok());
        given.map_or_else(|| format!("{CLUSTER_LABEL}={}", self.name_any()), |selector| selector.to_string())
    }

    #[doc(hidden)]
    pub fn settings(&self) -> Settings {
        let seconds = |seconds: u32| Duration::from_secs(seconds.into());
        let spec = &self.spec;
        let ClusterSpec { process, stability, tolerance, .. } = spec;
        let (on_lease_loss, on_exceeded, resumption) = match process.mode {
            Mode::PerRank => (OnLeaseLoss::Continue, OnExceeded::Fail, Resumption::Never),
            Mode::PerWorker | Mode::PerShard => (OnLeaseLoss::Stop, OnExceeded::Degrade, Resumption::Original),
        };
        let balance = spec.shards.as_ref().map(|shards| shards.balance.clone()).unwrap_or_default();
        let bounds = spec.min_workers.unwrap_or(1)..=spec.max_workers;
        let allowed_sizes: BTreeSet<_> =
            spec.allowed_sizes.iter().flatten().copied().filter(|size| bounds.contains(size)).collect();
        let least = allowed_sizes.first().copied().or(spec.min_workers);
        let replicas = spec.replicas.unwrap_or(spec.max_workers);
        let size = replicas.max(least.unwrap_or(1)).min(spec.max_workers);
        let exact_size = least.is_none() && process.mode == Mode::PerRank;
        let (rollout, has_volumes) =
            (spec.rollout.clone().unwrap_or_default(), !spec.volume_claim_templates.is_empty());
        Settings {
            name: self.name_any(),
            min_workers: if exact_size { size } else { least.unwrap_or(1) },
            max_workers: spec.max_workers,
            wanted: if spec.suspend || replicas == 0 { 0 } else { size },
            exact_size,
            allowed_sizes,
            spares: spec.spares.unwrap_or(0),
            max_surge: rollout.max_surge.unwrap_or((!has_volumes).into()),
            min_ready: seconds(rollout.min_ready_seconds),
            has_volumes,
            queued: false,
            active_deadline: spec.active_deadline_seconds.map(seconds),
            source: spec.template_hash().map_or(Source::Selector, |hash| Source::Template { hash }),
            process: ProcessSettings {
                mode: process.mode,
                per_worker: process.per_worker.unwrap_or(1),
                stop_grace_seconds: process.stop_grace_seconds,
                failure_grace_seconds: process.failure_grace_seconds,
                on_lease_loss: process.on_lease_loss.unwrap_or(on_lease_loss),
                progress_timeout_seconds: process.progress_timeout_seconds,
                ready: process.ready.unwrap_or_default(),
                launcher: process.launcher,
                output: process.output.unwrap_or_default(),
            },
            preload: process.preload.as_slice().into(),
            stability: Stability {
                window: seconds(stability.window_seconds),
                max_wait: seconds(stability.max_wait_seconds),
                replacement_wait: seconds(stability.replacement_wait_seconds),
            },
            tolerance: Tolerance {
                heartbeat_timeout: seconds(tolerance.heartbeat_timeout_seconds),
                max_consecutive_failures: tolerance.max_consecutive_failures,
                max_failures: tolerance.max_failures,
                failure_percentage: tolerance.failure_percentage,
                reset_after: seconds(tolerance.reset_after_seconds),
                below_min_timeout: tolerance.below_min_timeout_seconds.map(seconds),
                start_timeout: seconds(tolerance.start_timeout_seconds),
                finish_timeout: tolerance.finish_timeout_seconds.map(seconds),
                fatal_exit_codes: tolerance.fatal_exit_codes.clone(),
                on_exceeded: tolerance.on_exceeded.unwrap_or(on_exceeded),
            },
            resumption: spec.succession.resumption.unwrap_or(resumption),
            shards: spec.shards.as_ref().map(|it| ShardSettings {
                count: it.count.or(it.names.as_ref().map(|names| names.len() as u32)).unwrap_or(0),
                resharding: it.resharding,
                max_per_worker: it.max_per_worker.or(it.max_attempts().map(|_| 1)),
                max_attempts: it.max_attempts(),
                has_standbys: it.standbys > 0,
                key: it.key,
                checkpoint_interval_seconds: it.checkpoint_interval_seconds,
            }),
            shard_list: spec.shards.as_ref().map(|it| Arc::new(it.list())).unwrap_or_default(),
            balance: Balance {
                by: balance.by,
                cpu_threshold_percent: balance.cpu_threshold_percent.into(),
                latency_threshold_milliseconds: balance.latency_threshold_milliseconds.into(),
                max_concurrent_moves: balance.max_concurrent_moves as usize,
                cooldown: seconds(balance.cooldown_seconds),
                move_timeout: seconds(balance.move_timeout_seconds),
            },
            permits: spec.shards.as_ref().and_then(|shards| shards.start_permits.as_ref()).map(|it| StartPermits {
                interval: seconds(it.interval_seconds),
                buckets: it.buckets,
                daily_limit: it.daily_limit,
                reserve: it.reserve,
            }),
            routing_port: spec.routing_port(),
            routing: spec
                .routing()
                .map(|it| Routing { key_header: it.key_header.as_deref().map(Into::into), protocol: it.protocol })
                .unwrap_or_default(),
            restart: self.annotations().get(RESTART_ANNOTATION).map(|id| limits::clip(id)),
        }
    }
}

impl ShardsSpec {
    /// Absent unless shards end.
    pub(crate) fn max_attempts(&self) -> Option<u32> {
        (self.completion == Completion::OnSuccess).then_some(self.max_attempts.unwrap_or(3))
    }

    fn list(&self) -> ShardList {
        let paused = self.paused.iter().map(|it| match it {
            IntOrString::Int(number) => ShardRef::from(&*number.to_string()),
            IntOrString::String(text) => ShardRef::from(&**text),
        });
        let env = self.env.iter().filter(|(_, it)| !it.0.is_empty());
        ShardList {
            names: self.names.as_ref().map(|names| names.iter().map(Into::into).collect()),
            env: env.map(|(name, it)| (name.into(), Env::new(digest(json!(it)), it.0.as_slice().into()))).collect(),
            paused: paused.collect(),
        }
    }
}

impl ClusterSpec {
    /// The least time from SIGTERM to SIGKILL that a template pod needs.
    #[doc(hidden)]
    pub fn termination_grace_seconds(&self) -> u32 {
        NOTICE_SECONDS + self.process.stop_grace_seconds + FAREWELL_SECONDS
    }

    fn routing(&self) -> Option<&super::RoutingSpec> {
        self.shards.as_ref()?.routing.as_ref()
    }

    pub fn routing_port(&self) -> Option<u16> {
        Some(self.shards.as_ref()?.routing.as_ref()?.port)
    }

    /// What an agent is told that it needs before it has heard from the operator.
    pub(crate) fn agent_variables(&self) -> impl Iterator<Item = (&'static str, String)> {
        let check = self.process.check.iter().flat_map(|check| {
            [
                ("EC_CHECK", json!(check.command).to_string()),
                ("EC_CHECK_TIMEOUT_SECONDS", check.timeout_seconds.to_string()),
            ]
        });
        check.chain(self.process.state.iter().filter_map(|it| Some(("EC_STATE_MAX_SIZE", it.max_size.clone()?))))
    }

    /// The position among `containers` of the one that does the work.
    #[doc(hidden)]
    pub fn work_container(&self, containers: &[Container]) -> Option<usize> {
        containers.iter().position(|it| self.process.container.as_ref().is_none_or(|name| *name == it.name))
    }

    /// Covers what the user wrote that ends up in a pod, and nothing that the operator adds: an upgrade of the
    /// operator must replace no pod. The other process settings reach running agents in their next answer.
    #[doc(hidden)]
    pub fn template_hash(&self) -> Option<String> {
        let template = self.template.as_ref()?;
        let inputs = [json!(template), json!(self.process.container), json!(self.process.stop_grace_seconds)];
        let claims = self.volume_claim_templates.iter().map(|claim| json!({"claim": claim.metadata.name}));
        let optional = [self.routing_port().map(Value::from), self.service_name.clone().map(Value::from)];
        let optional =
            optional.into_iter().flatten().chain(claims).chain(self.process.check.iter().map(|it| json!(it)));
        Some(digest(inputs.into_iter().chain(optional).chain(self.process.state.iter().map(|it| json!(it))).collect()))
    }
}

/// Sixteen hexadecimal digits that stand for a value.
pub(crate) fn digest(mut value: Value) -> String {
    value.sort_all_objects();
    Sha256::digest(value.to_string()).iter().take(8).map(|byte| format!("{byte:02x}")).collect()
}
