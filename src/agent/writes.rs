//! Storing checkpoints and the global state with the operator.

use std::time::{Duration, Instant};

use serde::Serialize;
use tokio::time::{sleep, timeout};

use super::{Agent, lease::Tenure};
use crate::protocol::{Action, Code, Document, Duty, Problem, PublishState, RunId, ShardId, StoreCheckpoint};

/// Long enough to ride out a change of the operator's leader.
const PATIENCE: Duration = Duration::from_secs(10);
const RETRY: Duration = Duration::from_millis(200);

impl Agent {
    /// Stores the latest checkpoint that the lease has for a shard.
    pub(super) async fn store_checkpoint(&self, shard: ShardId) -> Result<(), Problem> {
        let request = |run_id, tenure: &mut Tenure| {
            let checkpoint = tenure.checkpoint.clone()?;
            Some(StoreCheckpoint { run_id, token: tenure.token, sequence: tenure.next_write(), checkpoint })
        };
        self.write(Duty::Shard(shard), &format!("shards/{shard}/checkpoint"), request).await
    }

    pub(super) async fn publish_state(&self, value: Document) -> Result<(), Problem> {
        let request = |run_id, tenure: &mut Tenure| {
            Some(PublishState { run_id, term: tenure.token, sequence: tenure.next_write(), value })
        };
        self.write(Duty::Coordinator, "state", request).await
    }

    async fn write<T: Serialize>(
        &self,
        duty: Duty,
        path: &str,
        request: impl FnOnce(RunId, &mut Tenure) -> Option<T>,
    ) -> Result<(), Problem> {
        let request = self.with(|session| request(session.run_id(), session.lease.tenure_mut(duty)?));
        let request =
            request.ok_or_else(|| Code::StaleToken.because(format!("{duty} is not granted to this worker")))?;
        let deadline = Instant::now() + PATIENCE;
        loop {
            let replica = self.with(|session| session.replica());
            let result = timeout(PATIENCE / 3, self.client.put(&replica, path, &request)).await;
            match result.unwrap_or_else(|_| Err(Code::Unavailable.because("no answer from the operator"))) {
                Err(problem) if problem.action == Action::Retry && Instant::now() < deadline => sleep(RETRY).await,
                result => return result,
            }
        }
    }
}
