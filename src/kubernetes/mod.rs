//! The operator: runs the server on Kubernetes.

mod adoption;
mod authority;
mod backups;
mod budget;
mod caches;
mod calls;
mod candidate;
mod certificates;
mod claims;
mod context;
mod events;
mod fleet;
mod forwarding;
mod identity;
mod index;
mod installer;
mod keyring;
mod kueue;
mod ledger_cache;
mod ledger_store;
mod listeners;
mod logs;
mod observer;
mod operator;
mod origin;
mod placement;
mod pod_facts;
mod pod_template;
mod reconciler;
mod remote;
mod replicas;
mod selections;
mod service;
mod standby;
mod status;
mod ttl;
mod turns;
mod watches;

pub use operator::{Options, run};
pub(crate) use remote::{Access, Extras, Remote};

/// The name of the Lease, the field manager, and the `app.kubernetes.io/name` of the operator's pods.
const NAME: &str = "elastic-cluster";
