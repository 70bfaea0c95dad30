//! Asking for a change through the resource, and waiting with progress for what comes of it.

use std::{io::Write, time::Duration};

use anyhow::{Context, Result, bail};
use tokio::time::{Instant, sleep, sleep_until};
use uuid::Uuid;

use super::{
    target::{Address, Target},
    text,
};
use crate::{
    engine::Directive,
    kubernetes::Extras,
    overview::Overview,
    protocol::WorkerState,
    resource::{Annotation, Change, DIRECTIVE_ANNOTATION},
    signals::Shutdown,
};

const POLL: Duration = Duration::from_millis(200);
/// Once something has been asked for, looks may fail for so long before the wait is given up.
const OUTAGE: Duration = Duration::from_secs(10);
pub(super) const NOT_OBSERVED: &str = "waiting for the operator";

#[derive(clap::Args)]
pub(super) struct Options {
    #[command(flatten)]
    pub address: Address,
    /// How long to wait for the result [default: 120; for restart without --wait, 30]
    #[arg(long, value_name = "SECONDS")]
    timeout_seconds: Option<u32>,
}

pub(super) enum Stage<T = String> {
    /// With what is being waited for.
    Waiting(String),
    /// With the result.
    Done(T),
}

pub(super) struct ChangeRequest {
    pub target: Target,
    asked: bool,
    /// What is looked at beside the resource. A ledger can be large.
    extras: Extras<'static>,
    deadline: Instant,
    interrupt: Shutdown,
}

impl Options {
    pub async fn begin(self, default_seconds: u32) -> Result<ChangeRequest> {
        let timeout = Duration::from_secs(self.timeout_seconds.unwrap_or(default_seconds).into());
        Ok(ChangeRequest {
            target: self.address.connect().await?,
            asked: false,
            extras: Extras::default(),
            deadline: Instant::now() + timeout,
            interrupt: Shutdown::listen()?,
        })
    }
}

impl ChangeRequest {
    /// Has the wait for the result look at the ledger too.
    pub fn follow_ledger(&mut self) {
        self.extras.ledger = true;
    }

    /// How things stand before anything is asked for.
    pub async fn look(&mut self) -> Result<Overview> {
        self.wait(overview(self.extras), |overview| Ok(Stage::Done(overview)), "nothing was asked for").await
    }

    pub async fn ask(&mut self, change: Change) -> Result<()> {
        self.asked = true;
        self.target.change(change).await
    }

    /// Returns once the operator has begun. A directive is not left standing, to be obeyed when nobody expects it.
    /// It is meant for the resource and the pod that were `seen`.
    pub async fn direct(&mut self, directive: Directive, seen: &Overview) -> Result<()> {
        let (id, uid) = (Uuid::new_v4().to_string(), seen.uid.clone());
        let staying = seen.workers.iter().filter(|it| !matches!(it.state, WorkerState::Leaving | WorkerState::Failed));
        let pod = staying.filter(|it| Some(&it.name) == directive.worker()).map(|it| it.pod.clone()).next();
        self.ask(Change::Direct(Annotation { id: id.clone(), uid, pod, directive })).await?;
        let mut ours = true;
        let stage = |overview: Overview| {
            ours = overview.directive.as_ref() == Some(&id);
            match overview.status.acknowledged.iter().flat_map(|it| &it.directive).find(|receipt| receipt.id == id) {
                Some(receipt) => match &receipt.refusal {
                    Some(refusal) => bail!("refused: {}", text::plain(refusal)),
                    None => Ok(Stage::Done(())),
                },
                None if ours => Ok(Stage::Waiting(NOT_OBSERVED.into())),
                None => bail!("another request has replaced this one, which may or may not have been carried out"),
            }
        };
        let result = self.wait(overview(Extras::default()), stage, "the request is withdrawn").await;
        if ours && let Err(error) = self.target.change(Change::Withdraw).await {
            text::note(format!("the annotation {DIRECTIVE_ANNOTATION} could not be removed: {error:#}"));
        }
        result
    }

    pub async fn finish(&mut self, mut stage: impl FnMut(&Overview) -> Result<Stage>) -> Result<()> {
        let named = |overview: Overview| {
            Ok(match stage(&overview)? {
                Stage::Done(it) => Stage::Done(format!("elasticcluster {}/{} {it}", overview.namespace, overview.name)),
                waiting => waiting,
            })
        };
        let result = self.wait(overview(self.extras), named, "the request still stands").await?;
        Ok(writeln!(std::io::stdout(), "{}", text::plain(result))?)
    }

    /// `after` says what becomes of the request if the wait ends early.
    pub async fn wait<Seen, T>(
        &mut self,
        look: impl AsyncFn(&Target) -> Result<Seen>,
        mut stage: impl FnMut(Seen) -> Result<Stage<T>>,
        after: &str,
    ) -> Result<T> {
        let (mut last, mut noted) = (None::<String>, None);
        let looking = async {
            let mut seen = Instant::now();
            loop {
                let stage = match look(&self.target).await.inspect(|_| seen = Instant::now()) {
                    Err(error) if self.asked && seen.elapsed() < OUTAGE => Stage::Waiting(format!("{error:#}")),
                    seen => stage(seen.with_context(|| after.to_owned())?)?,
                };
                let waiting = match stage {
                    Stage::Done(it) => return Ok(it),
                    Stage::Waiting(waiting) => text::plain(waiting),
                };
                // The first look is nearly always too early, and says nothing.
                if last.is_some() && noted.replace(waiting.clone()).as_ref() != Some(&waiting) {
                    text::note(&waiting);
                }
                last = Some(waiting);
                sleep(POLL).await;
            }
        };
        tokio::select! {
            result = looking => return result,
            () = self.interrupt.requested() => bail!("interrupted; {after}"),
            () = sleep_until(self.deadline) => {}
        }
        bail!("timed out: {}; {after}", last.as_deref().unwrap_or("no answer has come"))
    }
}

fn overview(extras: Extras<'static>) -> impl AsyncFn(&Target) -> Result<Overview> {
    async move |target| target.overview(extras).await
}
