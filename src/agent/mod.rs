//! The agent: a container's first process, which keeps the worker's lease and runs the user's command under it.
//!
//! [`Session`] and [`Supervision`] decide, with no I/O and no clock. The loop in [`run`] carries that out.
//!
//! `session` imports no other folder, `process` builds on it, and `modes` and `python` on both. `workload` runs what
//! `modes` decides as real processes, and the `check`. `local_api`, `routing` and `probe` run beside the loop and share
//! `Agent` with it. `state` keeps the state directories. Only it and `routing` have other threads.

mod check;
mod local_api;
mod modes;
mod notices;
mod probe;
pub(crate) mod process;
mod python;
mod routing;
mod run;
mod scratch;
mod session;
pub(crate) mod state;
mod workload;

use std::sync::{Arc, Mutex, MutexGuard};

use tokio::sync::{Notify, mpsc, watch};

use self::process::{Meter, Ports};
pub use self::{
    modes::{Change, Part, Supervision, Workload},
    process::Exit,
    python::torchrun::first_master_port,
    run::{Options, run},
    session::{Call, Client, Connection, DirectoryUse, Reply, Request, Session, Sighting, Usage},
    state::{Disk, Job, Label, Outcome, Pairing, Progress, ShardDirectories},
};
use crate::protocol::{LocalAssignment, Routing};

/// What the loop, the local API and the router share.
struct Agent {
    session: Mutex<Session>,
    client: Client,
    ports: Arc<Ports>,
    meter: Mutex<Meter>,
    /// Wakes the loop.
    changed: Notify,
    /// Wakes those on the loop's thread that wait for a reply from the operator.
    answered: Notify,
    /// These lead to the state directories.
    commits: mpsc::Sender<state::Commit>,
    shard_commits: mpsc::Sender<state::ShardCommit>,
    /// The port and the other settings as last heard, so that routing goes on between registrations.
    routing: watch::Sender<(Option<u16>, Routing)>,
    /// As the application sees it.
    assignment: watch::Sender<Option<LocalAssignment>>,
}

impl Agent {
    fn with<T>(&self, act: impl FnOnce(&mut Session) -> T) -> T {
        act(&mut self.session.lock().expect("a panic ends the process"))
    }

    fn meter(&self) -> MutexGuard<'_, Meter> {
        self.meter.lock().expect("a panic ends the process")
    }

    /// As [`Self::with`], for what the loop must act on.
    fn change<T>(&self, act: impl FnOnce(&mut Session) -> T) -> T {
        self.changed.notify_one();
        self.with(act)
    }
}
