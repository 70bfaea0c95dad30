//! The shards' directories on the real volume, and the processes that wait for their commits.

use std::{net::IpAddr, sync::Arc, time::Instant};

use super::{Label, Outcome, Progress, ShardDirectories, not_running, volume::Volume};
use crate::{
    agent::{
        Session,
        process::CheckpointPaths,
        session::earliest,
        state::{Commit, ORDER_WAIT, Store},
    },
    protocol::{Checkpoint, Code, Committed, Duty, ShardId, Token},
};

pub struct ShardCommit {
    pub shard: ShardId,
    pub token: Token,
    /// In place of the latest that the grant has.
    pub checkpoint: Option<Checkpoint>,
    pub commit: Commit,
}

pub struct ShardState {
    directories: ShardDirectories,
    volume: Volume,
    /// Each with the time from which it has waited for nothing but the operator.
    waiting: Vec<(Label, Commit, Instant)>,
}

impl ShardState {
    pub fn new(store: Arc<Store>, checkpoints: CheckpointPaths, address: IpAddr) -> Self {
        Self { directories: Default::default(), volume: Volume::new(store, checkpoints, address), waiting: Vec::new() }
    }

    /// Returns when to call again.
    pub fn follow(&mut self, session: &mut Session, now: Instant) -> Option<Instant> {
        let next = self.directories.follow(session, &mut self.volume, now);
        for (label, commit, since) in std::mem::take(&mut self.waiting) {
            let made = |copied| Ok(Committed { version: label.pairing.as_ref().map(|_| label.id.number), copied });
            let answer = match self.directories.progress(label.id, session) {
                Progress::Refused(why) => Err(Code::StateRefused.because(why)),
                Progress::Settled { copied } => made(copied),
                Progress::Made { is_sending } if !commit.waits || (!is_sending && now >= since + ORDER_WAIT) => {
                    made(false)
                }
                progress => {
                    let since = if progress == (Progress::Made { is_sending: false }) { since } else { now };
                    self.waiting.extend((!commit.answer.is_closed()).then_some((label, commit, since)));
                    continue;
                }
            };
            let _ = commit.answer.send(answer);
        }
        earliest([next, self.waiting.iter().map(|(.., since)| *since + ORDER_WAIT).min()])
    }

    /// Cancelling it loses nothing.
    pub async fn next(&mut self) -> (ShardId, Outcome) {
        self.volume.next().await
    }

    pub fn handle(&mut self, (shard, outcome): (ShardId, Outcome), session: &mut Session, now: Instant) {
        self.directories.handle(shard, outcome, session, now);
    }

    pub fn commit(
        &mut self,
        ShardCommit { shard, token, checkpoint, commit }: ShardCommit,
        session: &mut Session,
        now: Instant,
    ) {
        let Some(grant) = session.lease.grant_mut(Duty::Shard(shard)).filter(|it| it.token == token) else {
            let _ = commit.answer.send(Err(not_running(shard)));
            return;
        };
        if let Some(checkpoint) = checkpoint.filter(|_| grant.is_using_directory()) {
            grant.keep(checkpoint);
        }
        match self.directories.commit(shard, session, &self.volume) {
            Ok(Some(label)) => self.waiting.push((label, commit, now)),
            nothing => _ = commit.answer.send(nothing.map(|_| Committed { version: None, copied: false })),
        }
    }
}
