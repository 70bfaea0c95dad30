//! Where a ledger is kept, and the loop that carries out a host's steps there.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use anyhow::anyhow;
use futures::future::OptionFuture;
use tokio::{
    sync::Notify,
    task::yield_now,
    time::{sleep, sleep_until},
};
use tracing::{debug, warn};

use super::{Cluster, cluster::Shared, journal::Journal};
use crate::{
    engine::Loaded,
    host::{OpenError, Step, WriteError},
    panics::contain_future,
    resource::LedgerSpec,
};

const LONG_PASS: Duration = Duration::from_millis(3);

/// The home of one cluster's ledger. [`Step`] says what each call must do.
pub trait Store: Send + 'static {
    /// `wanted` is notified once a caller needs it, which a store that opens many in turn should heed.
    fn open(&mut self, wanted: &Notify) -> impl Future<Output = Result<Loaded, OpenError>> + Send;

    fn write(&mut self, ledger: &LedgerSpec) -> impl Future<Output = Result<(), WriteError>> + Send;

    /// Waits for word that someone else has changed or deleted the ledger. The next write would find that out, but a
    /// settled cluster makes none.
    fn superseded(&mut self) -> impl Future<Output = ()> + Send {
        std::future::pending()
    }
}

/// A pass over a cluster holds up its heartbeats, so long passes get a quarter of the time at most.
pub async fn rest_after(pass: Duration) {
    if pass > LONG_PASS {
        sleep(3 * pass).await;
    }
}

/// Never returns: it is dropped with the cluster.
pub(super) async fn run(cluster: Arc<Cluster>, mut store: impl Store) {
    loop {
        let began = Instant::now();
        let Ok(step) = cluster.enter(|shared| shared.host.poll(Instant::now())) else { continue };
        match step {
            Step::Open => {
                let loaded =
                    contain_future(store.open(&cluster.wanted)).await.unwrap_or_else(|it| Err(anyhow!(it).into()));
                follow(&cluster, |shared| {
                    shared.journal = Journal::default();
                    shared.host.handle_opened(loaded, Instant::now());
                });
            }
            Step::Write(record) => {
                let write = contain_future(async {
                    let ledger = LedgerSpec::new(Some(&record));
                    store.write(&ledger).await.map(|()| ledger.payload.map_or(0, |payload| payload.len()))
                });
                let result = write.await.unwrap_or_else(|it| Err(anyhow!(it).into()));
                follow(&cluster, |shared| announce(&cluster, shared, result));
                // Those who were woken are answered first.
                yield_now().await;
            }
            Step::Wait(until) => {
                rest_after(began.elapsed()).await;
                let open = cluster.enter(|shared| shared.host.is_settled()) == Ok(true);
                tokio::select! {
                    () = cluster.due.notified() => {}
                    Some(()) = OptionFuture::from(until.map(|at| sleep_until(at.into()))) => {}
                    () = store.superseded(), if open => follow(&cluster, |it| it.host.handle_superseded(Instant::now())),
                }
            }
        }
    }
}

/// Takes in word from the store, and tells of any trouble that follows.
fn follow(cluster: &Cluster, take_in: impl FnOnce(&mut Shared)) {
    let _ = cluster.enter(|shared| {
        let (obstacle, was_open) = (shared.host.obstacle().cloned(), shared.host.engine().is_ok());
        take_in(shared);
        if was_open && shared.host.engine().is_err() {
            warn!(cluster = %cluster.key, "{}", WriteError::Superseded);
        }
        if let Some(obstacle) = shared.host.obstacle().filter(|it| obstacle.as_ref() != Some(it)) {
            warn!(cluster = %cluster.key, "{obstacle}");
            cluster.progress.send_replace(());
        }
    });
}

fn announce(cluster: &Cluster, shared: &mut Shared, result: Result<usize, WriteError>) {
    let bytes = *result.as_ref().unwrap_or(&0);
    let Some((announcement, took)) = shared.host.handle_written(result, Instant::now()) else { return };
    debug!(cluster = %cluster.key, revision = %announcement.revision, "stored");
    shared.headcount.set(announcement.members);
    shared.tally.note_write(bytes, took, &announcement.events, &announcement.move_times);
    shared.journal.append(announcement.revision, announcement.events);
    cluster.progress.send_replace(());
}
