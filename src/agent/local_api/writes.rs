//! What a grant's holder asks of the operator: to store a checkpoint or the global state, and for a start permit.

use std::time::{Duration, Instant};

use serde::Serialize;
use tokio::time::{sleep, timeout};

use super::{Agent, HeldGrant, not_granted};
use crate::{
    agent::session::Lease,
    protocol::{
        Action, Code, Document, Duty, Permit, Problem, PublishState, RunId, ShardId, StoreCheckpoint, TakePermit,
    },
};

/// Long enough to ride out a change of the operator's leader.
pub(super) const WRITE_TIMEOUT: Duration = Duration::from_secs(10);
const RETRY: Duration = Duration::from_millis(200);

impl Agent {
    /// Stores the latest checkpoint that the lease has for a shard.
    pub(super) async fn store_checkpoint(&self, shard: ShardId) -> Result<(), Problem> {
        let request = |run_id, grant: &mut HeldGrant| {
            let checkpoint = grant.checkpoint.clone()?;
            Some(StoreCheckpoint { run_id, token: grant.token, sequence: grant.next_write(), checkpoint })
        };
        let stored = self.write(Duty::Shard(shard), &format!("shards/{shard}/checkpoint"), request).await?;
        self.with(|session| session.lease.note_stored(shard, stored.token, stored.sequence));
        Ok(())
    }

    pub(super) async fn publish_state(&self, value: Document) -> Result<(), Problem> {
        let request = |run_id, grant: &mut HeldGrant| {
            Some(PublishState { run_id, term: grant.token, sequence: grant.next_write(), value })
        };
        self.write(Duty::Coordinator, "state", request).await.map(drop)
    }

    /// Returns when the shard may start, however long the queue.
    pub(super) async fn take_permit(&self, shard: ShardId) -> Result<(), Problem> {
        let duty = Duty::Shard(shard);
        let request = self.with(|session| {
            let (run_id, grant) = (session.run_id(), session.lease.grant_mut(duty)?);
            Some(TakePermit { run_id, shard, token: grant.token, sequence: grant.next_write() })
        });
        let request = request.ok_or_else(|| not_granted(duty))?;
        let goes_on = |lease: &Lease| {
            lease.grant(duty).is_some_and(|it| it.token == request.token)
                && lease.stop_by(duty, Instant::now()).is_none()
        };
        while self.with(|session| goes_on(&session.lease)) {
            let (replica, sent) = (self.with(|session| session.replica()), Instant::now());
            let pause = match timeout(WRITE_TIMEOUT / 3, self.client.post(&replica, "permits", &request)).await {
                Ok(Ok(Permit { granted: true, valid_milliseconds, .. })) => {
                    if sent.elapsed() < Duration::from_millis(valid_milliseconds.unwrap_or(0)) {
                        return Ok(());
                    }
                    continue;
                }
                Ok(Ok(Permit { retry_milliseconds, .. })) => retry_milliseconds.map_or(RETRY, Duration::from_millis),
                Ok(Err(problem)) if problem.action != Action::Retry => return Err(problem),
                _ => RETRY,
            };
            // A revocation must not wait for the next turn.
            let mut assignment = self.assignment.subscribe();
            let revoked = async { while assignment.changed().await.is_ok() && self.with(|it| goes_on(&it.lease)) {} };
            let _ = timeout(pause, revoked).await;
        }
        Err(not_granted(duty))
    }

    async fn write<T: Serialize>(
        &self,
        duty: Duty,
        path: &str,
        request: impl FnOnce(RunId, &mut HeldGrant) -> Option<T>,
    ) -> Result<T, Problem> {
        let request = self.with(|session| request(session.run_id(), session.lease.grant_mut(duty)?));
        let request = request.ok_or_else(|| not_granted(duty))?;
        let deadline = Instant::now() + WRITE_TIMEOUT;
        loop {
            let replica = self.with(|session| session.replica());
            let result = timeout(WRITE_TIMEOUT / 3, self.client.put(&replica, path, &request)).await;
            match result.unwrap_or_else(|_| Err(Code::Unavailable.because("no answer from the operator"))) {
                Err(problem) if problem.action == Action::Retry && Instant::now() < deadline => sleep(RETRY).await,
                result => return result.map(|()| request),
            }
        }
    }
}
