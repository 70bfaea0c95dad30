//! The work that can wait for renewals: handshakes and joins. How long it waits shows when the leader is behind.

use std::{
    sync::{Arc, Mutex, MutexGuard},
    time::{Duration, Instant},
};

use tokio::{task::yield_now, time::sleep};
use tokio_util::task::AbortOnDropHandle;

/// With a longer wait, a worker that seems silent may only be in the queue.
const BEHIND: Duration = Duration::from_secs(1);
const PROBE_EVERY: Duration = Duration::from_millis(250);

#[derive(Clone, Default)]
pub struct Backlog(Arc<Inner>);

#[derive(Default)]
struct Inner {
    queue: tokio::sync::Mutex<()>,
    probe: Mutex<Probe>,
}

#[derive(Default)]
struct Probe {
    /// When the one that has yet to get through was due.
    due: Option<Instant>,
    /// When the last got through that was late.
    late: Option<Instant>,
}

impl Backlog {
    /// Lets one caller through each time that the scheduler has run the tasks that were ready. So however many
    /// wait here, a heartbeat waits for one of them at most.
    pub async fn wait(&self) {
        // In a task of its own, or a caller that is not being polled would hold up all the others.
        let backlog = self.clone();
        let _ = AbortOnDropHandle::new(tokio::spawn(async move {
            let _place = backlog.0.queue.lock().await;
            yield_now().await;
        }))
        .await;
    }

    /// Keeps [`Self::last_behind`] up to date. Never returns.
    pub async fn measure(self) {
        loop {
            self.probe().due = Some(Instant::now() + PROBE_EVERY);
            sleep(PROBE_EVERY).await;
            self.wait().await;
            self.probe().late = self.last_behind(Instant::now());
        }
    }

    /// The last time at which this replica was behind with its calls. Ask from a thread that does not serve them.
    pub fn last_behind(&self, now: Instant) -> Option<Instant> {
        let probe = self.probe();
        probe.due.is_some_and(|due| now > due + BEHIND).then_some(now).or(probe.late)
    }

    fn probe(&self) -> MutexGuard<'_, Probe> {
        self.0.probe.lock().expect("a panic ends the process")
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

    use futures::FutureExt;
    use tokio::{sync::Notify, task::JoinSet};

    use super::*;

    #[tokio::test]
    async fn a_task_that_wakes_in_the_midst_of_a_thousand_joins_goes_before_nearly_all() {
        let (backlog, joined, tenth) = (Backlog::default(), Arc::new(AtomicUsize::new(0)), Arc::new(Notify::new()));
        let mut joins = JoinSet::new();
        for _ in 0..1_000 {
            let (backlog, joined, tenth) = (backlog.clone(), joined.clone(), tenth.clone());
            joins.spawn(async move {
                backlog.wait().await;
                if joined.fetch_add(1, Relaxed) == 10 {
                    tenth.notify_one();
                }
            });
        }
        let renewal = tokio::spawn(async move { (tenth.notified().await, joined.load(Relaxed)).1 });
        assert!(renewal.await.unwrap() <= 12);
        assert_eq!(joins.join_all().await.len(), 1_000);
    }

    #[tokio::test]
    async fn a_caller_that_is_polled_no_more_holds_up_no_other() {
        let backlog = Backlog::default();
        let mut stuck = Box::pin(backlog.wait());
        assert_eq!((&mut stuck).now_or_never(), None);
        assert_eq!(tokio::time::timeout(Duration::from_secs(60), backlog.wait()).await, Ok(()));
    }

    #[tokio::test]
    async fn a_replica_is_behind_while_its_queue_stands_still_and_remembers_that() {
        let backlog = Backlog::default();
        let place = backlog.0.queue.lock().await;
        let _probe = AbortOnDropHandle::new(tokio::spawn(backlog.clone().measure()));
        assert_eq!(backlog.last_behind(Instant::now()), None);
        while backlog.last_behind(Instant::now()).is_none() {
            sleep(PROBE_EVERY).await;
        }
        drop(place);
        backlog.wait().await;
        let caught_up = Instant::now();
        assert!(backlog.last_behind(caught_up + BEHIND / 2).is_some_and(|at| at <= caught_up));
    }
}
