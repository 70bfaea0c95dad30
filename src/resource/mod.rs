//! The two custom resources. Their doc comments are what `kubectl explain` prints.

mod backup;
mod change;
mod conditions;
mod cpu;
mod definition;
mod documents;
mod ledger;
mod settings;
mod shards;
mod spec;
mod status;
mod validation;

pub(crate) use backup::Backup;
pub(crate) use change::{Annotation, Change, CheckpointAnnotation};
pub use definition::{cluster_definition, ledger_definition};
pub(crate) use documents::FileLimit;
pub use ledger::{ElasticClusterLedger, LedgerSpec};
pub(crate) use settings::digest;
pub use shards::*;
pub use spec::*;
pub use status::{Acknowledged, ClusterStatus};
pub use validation::{Invalid, Validator, parse};

#[doc(hidden)]
pub use self::{conditions::Obstacle, cpu::cpu_allowance, definition::to_yaml, settings::NOTICE_SECONDS};
pub use crate::engine::{BalanceBy, OnExceeded, Receipt, Resumption, Successor};

/// On a template pod: the name of its cluster.
pub const CLUSTER_LABEL: &str = "elasticcluster.dev/cluster";
/// On a template pod: the name of its worker.
pub const WORKER_LABEL: &str = "elasticcluster.dev/worker";
/// On a template pod: `spec.serviceName`.
pub const SERVICE_LABEL: &str = "elasticcluster.dev/service";
/// On a template pod: identifies the template and process settings that it was made from.
pub const TEMPLATE_ANNOTATION: &str = "elasticcluster.dev/template-hash";
/// On a template pod: the container that the agent runs in, wherever injected ones have put it.
pub const CONTAINER_ANNOTATION: &str = "elasticcluster.dev/container";
/// On a cluster: a new value asks for a restart, and `status.acknowledged.restart` repeats it once that has begun.
pub const RESTART_ANNOTATION: &str = "elasticcluster.dev/restart";
/// On a cluster: a promotion, a move or a drain, as JSON with an id. `status.acknowledged.directive` answers it.
pub const DIRECTIVE_ANNOTATION: &str = "elasticcluster.dev/directive";
/// On a cluster: the Kueue queue that admits its pods.
pub(crate) const QUEUE_LABEL: &str = "kueue.x-k8s.io/queue-name";
/// On a ledger, so that it takes the right to write one: what `checkpoint set` asks for. Its form is private.
pub(crate) const CHECKPOINT_ANNOTATION: &str = "elasticcluster.dev/checkpoint";

pub(crate) fn is_kubernetes_name(name: &str) -> bool {
    let plain = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit();
    name.len() <= 63 && name.starts_with(plain) && name.chars().all(|c| plain(c) || "-.".contains(c))
}
