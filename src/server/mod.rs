//! Runs one host for each cluster, and serves the coordination API over them.
//!
//! A driver supplies a [`Store`] for each ledger and an [`Identity`] for callers. It tells each [`Cluster`] of its
//! spec and pods, and carries out its reports.

mod access;
mod api;
mod backlog;
mod cluster;
mod headcount;
mod identity;
mod journal;
mod metrics;
mod reads;
mod registry;
mod store;
mod stream;
#[cfg(test)]
mod tests;
mod throttle;
mod worker;

pub use access::{Arrived, FORWARDED, bearer, is_heartbeat};
pub use api::{Api, router};
pub use backlog::Backlog;
pub use cluster::Cluster;
pub use identity::{Caller, Identity, Readable};
pub use journal::Cursor;
pub use metrics::render_metrics;
pub use registry::{ClusterKey, Registry};
pub use store::{Store, rest_after};
pub use stream::{SILENCE, with_streams};

/// The most callers that a replica keeps something for, such as a token that it has checked.
pub const CALLERS: usize = 128 * 1024;
