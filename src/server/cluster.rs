//! One cluster's host, shared by the API's handlers, the driver and the loop that stores its ledger.

use std::{
    sync::{
        Mutex,
        atomic::{AtomicU64, Ordering::SeqCst},
    },
    time::{Duration, Instant},
};

use jiff::Timestamp;
use scopeguard::ScopeGuard;
use tokio::{
    sync::{Notify, oneshot, watch},
    time::timeout_at,
};
use tracing::warn;

use super::{ClusterKey, Cursor, headcount::Headcount, journal::Journal, metrics::Tally};
use crate::{
    engine::{Authority, Engine, Note, Observation, Status},
    host::{self, Report},
    panics::{Panicked, contain},
    protocol::{Answer, Code, Event, Heartbeat, PodUid, Problem, Revision},
    resource::ClusterStatus,
};

pub(super) type Host = host::Host<oneshot::Sender<()>>;

pub struct Cluster {
    pub key: ClusterKey,
    /// The UID of the resource.
    pub uid: String,
    authority: watch::Receiver<Authority>,
    shared: Mutex<Shared>,
    /// The host's longest lease in milliseconds, for the election, which must not wait for the lock.
    longest_lease: AtomicU64,
    /// Wakes the loop.
    pub(super) due: Notify,
    /// A caller needs the ledger to be taken over.
    pub(super) wanted: Notify,
    /// Changes whenever a report could.
    pub(super) progress: watch::Sender<()>,
}

pub(super) struct Shared {
    pub host: Host,
    pub journal: Journal,
    pub tally: Tally,
    pub headcount: Headcount,
}

impl Report {
    /// `before`, brought up to date, if anything is known yet. `trouble` is the driver's own failure to make things.
    pub fn status(
        self,
        before: &ClusterStatus,
        trouble: Option<Note>,
        generation: Option<i64>,
    ) -> Option<ClusterStatus> {
        match self.obstacle {
            Some(obstacle) => Some(before.obstructed(&obstacle, generation, Timestamp::now())),
            None => Some(before.reporting(self.summary?, trouble, generation, Timestamp::now())),
        }
    }
}

impl Cluster {
    pub(super) fn new(
        key: ClusterKey,
        uid: String,
        authority: watch::Receiver<Authority>,
        host: Host,
        headcount: Headcount,
    ) -> Self {
        let longest_lease = AtomicU64::new(host.longest_lease(Instant::now()).as_millis() as u64);
        let shared = Mutex::new(Shared { host, journal: Journal::default(), tally: Tally::default(), headcount });
        let (due, wanted, progress) = (Notify::new(), Notify::new(), watch::Sender::new(()));
        Self { key, uid, authority, shared, longest_lease, due, wanted, progress }
    }

    /// Takes in the world as it is now.
    pub fn observe(&self, observation: Observation) {
        let _ = self.with(|host, now| host.observe(observation, now));
    }

    /// What follows from the last observation so far. Absent until the pods have been listed.
    pub fn report(&self) -> Option<Report> {
        self.with(|host, now| host.observation().pods.is_some().then(|| host.report(now))).ok()?
    }

    /// Takes in the status that the driver has made of a report, for the metrics.
    pub fn note_status(&self, status: &ClusterStatus) {
        let _ = self.enter(|Shared { tally, host, .. }| tally.note_status(status, &host.observation().settings));
    }

    /// Whether no other replica can have taken over, so that the driver may write.
    pub fn may_act(&self) -> bool {
        self.authority.borrow().may_change(Instant::now())
    }

    /// The remembered events after `cursor`.
    pub fn events_after(&self, cursor: Cursor) -> Vec<(Cursor, Event)> {
        self.enter(|shared| shared.journal.after(cursor).cloned().collect()).unwrap_or_default()
    }

    /// Tells when [`Self::report`] may have something new.
    pub fn progress(&self) -> watch::Receiver<()> {
        self.progress.subscribe()
    }

    /// Returns once the ledger has been taken over.
    pub(super) async fn opened(&self) {
        let mut progress = self.progress();
        while !self.is_taken_over() && progress.changed().await.is_ok() {}
    }

    pub(super) fn is_taken_over(&self) -> bool {
        self.enter(|shared| shared.host.is_taken_over()) == Ok(true)
    }

    pub(super) async fn heartbeat(
        &self,
        pod: &PodUid,
        heartbeat: Box<Heartbeat>,
        arrived: Instant,
    ) -> Result<Answer, Problem> {
        let (waiter, woken) = oneshot::channel();
        let held = self.with(|host, now| host.heartbeat(pod, *heartbeat, arrived, waiter, now))??;
        // This future is dropped when the caller's connection is.
        let disconnect = scopeguard::guard((), |()| _ = self.with(|host, now| host.disconnect(held, now)));
        wait(woken, held.until).await;
        ScopeGuard::into_inner(disconnect);
        self.with(|host, now| host.answer(held, now))?
    }

    /// Makes a change, and returns once it is stored.
    pub(super) async fn change<T>(
        &self,
        change: impl FnOnce(&mut Engine, Instant) -> Result<(T, Revision), Problem>,
    ) -> Result<T, Problem> {
        let (waiter, woken) = oneshot::channel();
        let (value, pending) = self.with(|host, now| host.change(change, waiter, now))??;
        wait(woken, pending.until).await;
        self.enter(|shared| shared.host.confirm(pending))?.map(|()| value)
    }

    /// As [`Self::change`], for a change that has no answer but that it is stored.
    pub(super) async fn acknowledge(
        &self,
        change: impl FnOnce(&mut Engine, Instant) -> Result<Revision, Problem>,
    ) -> Result<(), Problem> {
        self.change(|engine, now| Ok(((), change(engine, now)?))).await
    }

    pub fn read<T>(&self, read: impl FnOnce(Status) -> Result<T, Problem>) -> Result<T, Problem> {
        self.enter(|shared| read(shared.host.engine()?.status()?))?
    }

    pub(super) fn longest_lease(&self) -> Duration {
        Duration::from_millis(self.longest_lease.load(SeqCst))
    }

    /// Answers nothing more, and returns when the last lease that was given runs out.
    pub(super) fn close(&self) -> Instant {
        let mut shared = self.shared.lock().expect("a panic ends the process");
        shared.headcount.set(0);
        self.progress.send_replace(());
        shared.host.close()
    }

    /// The one way to the host. A panic in `act` costs this cluster its engine, and no other cluster anything.
    pub(super) fn enter<T>(&self, act: impl FnOnce(&mut Shared) -> T) -> Result<T, Panicked> {
        let shared = &mut *self.shared.lock().expect("a panic ends the process");
        let (authority, was_open) = (*self.authority.borrow(), shared.host.engine().is_ok());
        let result = contain(|| {
            shared.host.follow_leader(authority, shared.headcount.total());
            act(shared)
        });
        let now = Instant::now();
        if result.is_err() {
            warn!(cluster = %self.key, "after a panic, the ledger is opened again");
            let obstacle = shared.host.obstacle().cloned();
            shared.host.handle_panic(now);
            self.due.notify_one();
            self.progress.send_if_modified(|()| was_open || shared.host.obstacle() != obstacle.as_ref());
        }
        self.longest_lease.store(shared.host.longest_lease(now).as_millis() as u64, SeqCst);
        result
    }

    fn with<T>(&self, act: impl FnOnce(&mut Host, Instant) -> T) -> Result<T, Panicked> {
        self.enter(|Shared { host, .. }| {
            let now = Instant::now();
            let result = act(host, now);
            if host.is_due(now) {
                self.due.notify_one();
            }
            result
        })
    }
}

impl From<Panicked> for Problem {
    fn from(panicked: Panicked) -> Self {
        Code::Unavailable.because(panicked.to_string())
    }
}

/// Until the time is up or the waiter is dropped.
async fn wait(woken: oneshot::Receiver<()>, until: Instant) {
    if until > Instant::now() {
        let _ = timeout_at(until.into(), woken).await;
    }
}
