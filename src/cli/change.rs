//! The commands that change something, and what each of them waits for.

use std::collections::BTreeSet;

use anyhow::{Result, bail, ensure};
use uuid::Uuid;

use super::{
    request::{NOT_OBSERVED, Options, Stage},
    text,
};
use crate::{
    engine::{Directive, RosterShard, RosterWorker, ShardState},
    overview::Overview,
    protocol::{Phase, ShardRef, WorkerName, WorkerState},
    resource::Change,
    wording::counted,
};

pub(super) async fn restart(options: Options, wait: bool) -> Result<()> {
    let mut request = options.begin(if wait { 120 } else { 30 }).await?;
    let id = Uuid::new_v4().to_string();
    request.ask(Change::Restart(id.clone())).await?;
    // `local` puts the id of its run in front.
    let begun = |it: &Overview| it.status.acknowledged.iter().flat_map(|it| &it.restart).any(|it| it.ends_with(&id));
    let stage = |overview: &Overview| match begun(overview) {
        false => Ok(Stage::Waiting("the operator has not acknowledged the restart".into())),
        true if wait => settled(overview, "restarted"),
        true => Ok(Stage::Done("restarted".into())),
    };
    request.finish(stage).await
}

pub(super) async fn suspend(options: Options) -> Result<()> {
    let mut request = options.begin(120).await?;
    request.follow_ledger();
    request.ask(Change::Suspend(true)).await?;
    let stage = |overview: &Overview| {
        // Pods that a selector found stay, as spares.
        let lasts = |it: &&RosterWorker| overview.has_template || it.position.is_some() || it.shards > 0;
        Ok(match (overview.status.phase, overview.workers.iter().filter(lasts).count()) {
            _ if !overview.is_current() => Stage::Waiting(NOT_OBSERVED.into()),
            (Phase::Suspended | Phase::Succeeded | Phase::Failed, 0) => Stage::Done("suspended".into()),
            (_, workers) => Stage::Waiting(format!("{} yet to stop", counted(workers, "worker has", "workers have"))),
        })
    };
    request.finish(stage).await
}

pub(super) async fn resume(options: Options) -> Result<()> {
    let mut request = options.begin(120).await?;
    request.ask(Change::Suspend(false)).await?;
    let stage = |overview: &Overview| {
        ensure!(overview.wanted_workers > 0, "spec.replicas is 0, or it has been suspended again");
        settled(overview, "resumed")
    };
    request.finish(stage).await
}

pub(super) async fn promote(options: Options, worker: Option<WorkerName>) -> Result<()> {
    let mut request = options.begin(120).await?;
    let before = request.look().await?;
    request.direct(Directive::Promote { worker }, &before).await?;
    let stage = |Overview { status, headline, .. }: &Overview| {
        Ok(
            match status.coordinator.as_ref().filter(|it| it.worker == it.original).and_then(|it| Some((it, it.term?)))
            {
                Some((it, term)) => Stage::Done(format!("has {} as its coordinator, in term {term}", it.worker)),
                None => Stage::Waiting(headline.clone()),
            },
        )
    };
    request.finish(stage).await
}

pub(super) async fn move_shard(options: Options, shard: ShardRef, worker: WorkerName) -> Result<()> {
    let mut request = options.begin(120).await?;
    request.follow_ledger();
    let before = request.look().await?;
    request.direct(Directive::Move { shard: shard.clone(), worker: worker.clone() }, &before).await?;
    let stage = |overview: &Overview| {
        if !overview.has_ledger {
            return Ok(without_ledger(&before, format!("is moving shard {shard} to {worker}")));
        }
        let Some(it) = overview.shards.iter().find(|it| shard.means(it.shard, it.name.as_ref())) else {
            bail!("there is no shard {shard} any more")
        };
        let (arrived, coming) = (it.worker.as_ref() == Some(&worker), it.to.as_ref() == Some(&worker));
        Ok(match it.state {
            ShardState::Active if arrived => Stage::Done(format!("runs shard {shard} on {worker}")),
            ShardState::Starting if arrived => Stage::Waiting(format!("{worker} is starting shard {shard}")),
            ShardState::Active | ShardState::Starting if coming => Stage::Waiting(format!("{worker} is preparing")),
            _ if coming => Stage::Waiting(format!("shard {shard} is stopping")),
            _ => bail!(
                "the move was given up: {worker} left, could not be sent its state, or missed balance.moveTimeoutSeconds"
            ),
        })
    };
    request.finish(stage).await
}

pub(super) async fn drain(options: Options, worker: WorkerName) -> Result<()> {
    let mut request = options.begin(120).await?;
    request.follow_ledger();
    let before = request.look().await?;
    let is_its = |it: &&RosterShard| it.worker.as_ref() == Some(&worker);
    let held: BTreeSet<_> = before.shards.iter().filter(is_its).map(|it| it.shard).collect();
    request.direct(Directive::Drain { worker: worker.clone() }, &before).await?;
    let stage = |overview: &Overview| {
        if !overview.has_ledger {
            return Ok(without_ledger(&before, format!("is draining {worker}")));
        }
        let on_its_way = |state| matches!(state, WorkerState::Leaving | WorkerState::Failed);
        let left = overview.workers.iter().find(|it| it.name == worker && on_its_way(it.state));
        let count = |state| overview.shards.iter().filter(|it| it.state == state && held.contains(&it.shard)).count();
        let (starting, unowned) = (count(ShardState::Starting), count(ShardState::Unowned));
        Ok(match left {
            Some(it) if it.shards > 0 => {
                Stage::Waiting(format!("{worker} still holds {}", counted(it.shards, "shard", "shards")))
            }
            Some(it) if it.position.is_some() => Stage::Waiting(overview.headline.clone()),
            _ if starting > 0 => Stage::Waiting(format!("{} starting", counted(starting, "shard is", "shards are"))),
            _ if unowned > 0 => Stage::Done(format!(
                "has drained {worker}, and {} no holder yet",
                counted(unowned, "shard has", "shards have")
            )),
            _ if overview.has_template => Stage::Done(format!("has drained {worker}, whose pod is being replaced")),
            _ => Stage::Done(format!("has drained {worker}")),
        })
    };
    request.finish(stage).await
}

/// Someone who could not read the ledger at first is taken to lack the right. Anyone else waits for it to come back.
fn without_ledger(before: &Overview, begun: String) -> Stage {
    match before.has_ledger {
        true => Stage::Waiting("the ledger cannot be read".into()),
        false => Stage::Done(format!("{begun}; following that needs its ledger")),
    }
}

/// Done when all that the spec asks for runs.
fn settled(overview: &Overview, result: &str) -> Result<Stage> {
    let Overview { status, headline, .. } = overview;
    Ok(match status.phase {
        _ if !overview.is_current() => Stage::Waiting(NOT_OBSERVED.into()),
        _ if status.holds("Stalled") => bail!("it is stalled. {}", text::plain(headline)),
        Phase::Running | Phase::Succeeded | Phase::Suspended if !status.holds("Reconciling") => {
            Stage::Done(format!("{result}. {headline}"))
        }
        _ => Stage::Waiting(headline.clone()),
    })
}
