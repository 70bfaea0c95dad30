//! State directories: their versions, and the copies that go to other agents and come from them.
//!
//! `manifest` describes a version, and `store` has its pieces. `pack` makes one of a directory, and `unpack` does the
//! reverse. `transfer` copies one over a connection from `tls`, for `outbox` and `inbox`. `ranks` and `shards` follow the
//! operator's orders with all that. Whatever touches much data has a thread of its own.

#[cfg(feature = "fuzz")]
pub(crate) mod fuzz;
mod inbox;
mod manifest;
mod outbox;
mod pack;
mod ranks;
mod shards;
mod store;
#[cfg(test)]
mod tests;
mod tls;
mod transfer;
mod unpack;

use std::{thread, time::Duration};

use anyhow::Result;
use tokio::sync::oneshot;

pub use self::{
    ranks::StateDirectory,
    shards::{Disk, Job, Label, Outcome, Pairing, Progress, ShardCommit, ShardDirectories, ShardState},
    store::Store,
};
use crate::protocol::{Committed, Problem};

/// After a version could not be sent, and no newer one has been made.
const SEND_AGAIN: Duration = Duration::from_secs(10);

/// How long a commit waits to hear from the operator.
const ORDER_WAIT: Duration = Duration::from_secs(10);

/// A process asks for a version.
pub struct Commit {
    /// It is answered once a second pod has the version, or cannot have it.
    pub waits: bool,
    pub answer: oneshot::Sender<Result<Committed, Problem>>,
}

/// Not on the runtime's own threads, for which it would wait at the exit.
async fn on_thread<T: Send + 'static>(work: impl FnOnce() -> Result<T> + Send + 'static) -> Result<T> {
    let (sender, receiver) = oneshot::channel();
    thread::Builder::new().spawn(|| _ = sender.send(work()))?;
    receiver.await?
}
