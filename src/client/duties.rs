//! Following the assignment, with one task for each duty.

use std::{
    collections::{BTreeMap, BTreeSet},
    convert::Infallible,
    future::pending,
    sync::Arc,
    time::Duration,
};

use anyhow::Result;
use futures::future::OptionFuture;
use hyper::Method;
use tokio::{
    sync::watch,
    task::{JoinError, JoinSet},
    time::{Instant, sleep, sleep_until, timeout},
};
use tracing::warn;

use super::{Address, Agent, Grant, Handler, bytes_of};
use crate::protocol::{Checkpoint, Duty, LocalAssignment, LocalPreparation, Preparation, Problem};

/// The agent answers within a second.
const CALL_TIMEOUT: Duration = Duration::from_secs(2);
const RETRY: Duration = Duration::from_millis(100);
/// Without word from the agent, work is stopped when this little of its time is left, or a fifth if that is less.
const MARGIN: Duration = Duration::from_secs(1);

/// What the last assignment says of one duty.
#[derive(Clone, Default)]
enum Order {
    #[default]
    Nothing,
    Prepare(LocalPreparation),
    Hold {
        grant: Grant,
        confirmed: bool,
        time: Option<Time>,
    },
    /// Revoked, and still confirmed.
    Release(Grant, Option<Time>),
}

/// How long a grant lasts if nothing more is heard.
#[derive(Clone, Copy)]
struct Time {
    stop: Instant,
    end: Instant,
}

impl Agent {
    /// Runs until a start fails, or `shutdown` has come and every duty has stopped.
    pub async fn run(&self, handler: Arc<impl Handler>, shutdown: impl Future<Output = ()>) -> Result<()> {
        let (mut duties, mut tasks) = (BTreeMap::<Duty, watch::Sender<Order>>::new(), JoinSet::new());
        let (mut shutdown, mut after) = (std::pin::pin!(shutdown), None);
        let mut outcome = loop {
            let assignment = tokio::select! {
                assignment = self.follow(after) => assignment,
                Some(ended) = tasks.join_next() => break flatten(ended),
                () = &mut shutdown => break Ok(()),
            };
            after = assignment.as_ref().map(|it| it.version);
            let Some(mut orders) = assignment.map(|it| orders(it, Instant::now())) else { continue };
            for duty in duties.keys().chain(orders.keys()).copied().collect::<BTreeSet<_>>() {
                let sender = duties.entry(duty).or_insert_with(|| {
                    let (sender, receiver) = watch::channel(Order::Nothing);
                    tasks.spawn(self.clone().run_duty(handler.clone(), receiver));
                    sender
                });
                sender.send_replace(orders.remove(&duty).unwrap_or_default());
            }
        };
        drop(duties);
        while let Some(ended) = tasks.join_next().await {
            outcome = outcome.and(flatten(ended));
        }
        outcome
    }

    async fn follow(&self, after: Option<u64>) -> Option<LocalAssignment> {
        let path = format!("/assignment?prepare=true{}", after.map(|it| format!("&after={it}")).unwrap_or_default());
        let ask = async { serde_json::from_slice(&self.call(Method::GET, &path, Vec::new()).await.ok()?).ok() };
        let assignment = timeout(CALL_TIMEOUT, ask).await.ok().flatten();
        if assignment.is_none() {
            sleep(RETRY).await;
        }
        assignment
    }

    /// Carries out one duty's orders until there will be no more.
    async fn run_duty(self, handler: Arc<impl Handler>, mut orders: watch::Receiver<Order>) -> Result<()> {
        while orders.has_changed().is_ok() {
            let order = orders.borrow_and_update().clone();
            match order {
                Order::Prepare(preparation) => self.prepare(&*handler, preparation, &mut orders).await,
                Order::Hold { grant, confirmed: false, time } if time.is_none_or(|time| Instant::now() < time.stop) => {
                    self.hold(&*handler, &grant, &mut orders).await?;
                }
                // Nothing runs here, so a release was lost, or this order is from before it.
                Order::Hold { grant, confirmed: true, .. } | Order::Release(grant, _) => {
                    self.release(&grant, None).await;
                    let _ = orders.changed().await;
                }
                _ => drop(orders.changed().await),
            }
        }
        Ok(())
    }

    async fn prepare(&self, handler: &impl Handler, order: LocalPreparation, orders: &mut watch::Receiver<Order>) {
        let preparation @ Preparation { shard, since } = order.preparation;
        let prepared = async {
            handler.prepare_with(&order).await;
            // A refusal says that the move is over, as the next order will.
            let _ = self.post_retrying(&format!("/shards/{shard}/prepared?move={since}"), Vec::new()).await;
            pending::<Infallible>().await
        };
        let granted = tokio::select! {
            never = prepared => match never {},
            next = orders.wait_for(|order| !matches!(order, Order::Prepare(it) if it.preparation == preparation)) => {
                next.is_ok_and(|order| matches!(*order, Order::Hold { .. }))
            }
        };
        if !granted {
            handler.cancel(shard).await;
        }
    }

    async fn hold(&self, handler: &impl Handler, grant: &Grant, orders: &mut watch::Receiver<Order>) -> Result<()> {
        let confirmed =
            timeout(CALL_TIMEOUT, self.post_retrying(&(grant.path("confirm") + "&starting=true"), Vec::new())).await;
        let (mut outcome, mut checkpoint): (Result<()>, _) = (Ok(()), None);
        if matches!(confirmed, Ok(Ok(()))) {
            let running = async {
                handler.start(grant).await?;
                if grant.duty != Duty::Coordinator {
                    // A refusal says that the grant is over, as the next order will.
                    let _ = self.post_retrying(&grant.path("ready"), Vec::new()).await;
                }
                pending().await
            };
            outcome = tokio::select! {
                biased;
                () = ended(grant, orders) => Ok(()),
                failed = running => failed,
            };
            checkpoint = self.stop(handler, grant, orders).await;
        }
        self.release(grant, checkpoint).await;
        outcome?;
        // The order in hand is from before the release.
        orders.mark_unchanged();
        let _ = orders.changed().await;
        Ok(())
    }

    /// An agent kills a process that overstays. A sidecar cannot, so then the process ends itself.
    async fn stop(&self, handler: &impl Handler, grant: &Grant, orders: &watch::Receiver<Order>) -> Option<Checkpoint> {
        let end = match &*orders.borrow() {
            Order::Hold { grant: it, time, .. } | Order::Release(it, time) if it.token == grant.token => {
                time.map(|it| it.end)
            }
            _ => Some(Instant::now()),
        };
        let end = end.filter(|_| matches!(self.address, Address::File(_)));
        tokio::select! {
            biased;
            checkpoint = handler.stop(grant) => checkpoint,
            Some(()) = OptionFuture::from(end.map(sleep_until)) => {
                eprintln!("the work on {} has not stopped in time", grant.duty);
                std::process::abort()
            }
        }
    }

    async fn release(&self, grant: &Grant, checkpoint: Option<Checkpoint>) {
        let body = bytes_of(checkpoint.as_ref());
        if let Ok(Err(refusal)) = timeout(CALL_TIMEOUT, self.post_retrying(&grant.path("release"), body)).await {
            warn!("{}: {refusal}", grant.duty);
        }
    }

    /// Posts until the agent has answered.
    async fn post_retrying(&self, path: &str, body: Vec<u8>) -> Result<()> {
        loop {
            match self.call(Method::POST, path, body.clone()).await {
                Err(error) if !error.is::<Problem>() => sleep(RETRY).await,
                answered => return answered.map(drop),
            }
        }
    }
}

/// Returns when the grant is revoked or gone, or its time is nearly up.
async fn ended(grant: &Grant, orders: &mut watch::Receiver<Order>) {
    loop {
        let until = match &*orders.borrow_and_update() {
            Order::Hold { grant: current, time, .. } if current.token == grant.token => time.map(|time| time.stop),
            _ => return,
        };
        tokio::select! {
            biased;
            changed = orders.changed() => if changed.is_err() { return },
            Some(()) = OptionFuture::from(until.map(sleep_until)) => return,
        }
    }
}

/// A callback that panics fails as any other, so that the other duties are still stopped and released.
fn flatten(ended: Result<Result<()>, JoinError>) -> Result<()> {
    ended?
}

fn orders(assignment: LocalAssignment, now: Instant) -> BTreeMap<Duty, Order> {
    let prepare = assignment.prepare.into_iter().map(|it| (Duty::Shard(it.preparation.shard), Order::Prepare(it)));
    let grants = assignment.grants.into_iter().map(|it| {
        let grant = Grant {
            duty: it.duty,
            token: it.token,
            checkpoint: it.checkpoint,
            name: it.name,
            state_directory: it.state_directory,
        };
        let left = it.remaining_milliseconds.map(Duration::from_millis);
        let time = left.map(|left| Time { stop: now + left - MARGIN.min(left / 5), end: now + left });
        (
            it.duty,
            if it.revoked { Order::Release(grant, time) } else { Order::Hold { grant, confirmed: it.confirmed, time } },
        )
    });
    prepare.chain(grants).collect()
}
