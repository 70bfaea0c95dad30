//! Bounds how much is asked of the API server at once, in a way that calls which hang cannot block.

use std::{sync::Arc, time::Duration};

use tokio::{sync::Semaphore, time::sleep};
use tokio_util::task::{AbortOnDropHandle, TaskTracker, task_tracker::TaskTrackerToken};

/// After this long a turn lets the next begin. It is as much longer for each full round of turns still under way, or an
/// API server that has slowed down would be asked ever more at once.
const TURN: Duration = Duration::from_secs(1);

#[derive(Clone)]
pub(super) struct Turns {
    places: Arc<Semaphore>,
    at_once: usize,
    under_way: TaskTracker,
}

/// Ends when its last clone is dropped, if not before.
#[derive(Clone)]
pub(super) struct Turn {
    _held: Arc<(AbortOnDropHandle<()>, TaskTrackerToken)>,
}

impl Turns {
    pub fn new(at_once: usize) -> Self {
        Self { places: Arc::new(Semaphore::new(at_once)), at_once, under_way: TaskTracker::new() }
    }

    pub async fn take(&self) -> Turn {
        let permit = self.places.clone().acquire_owned().await.expect("it is never closed");
        let rounds = 1 + (self.under_way.len() / self.at_once) as u32;
        let timer = tokio::spawn(async move {
            sleep(TURN * rounds).await;
            drop(permit);
        });
        Turn { _held: Arc::new((AbortOnDropHandle::new(timer), self.under_way.token())) }
    }
}

#[cfg(test)]
mod tests {
    use std::time::Instant;

    use super::*;

    #[tokio::test]
    async fn the_more_turns_hang_the_later_the_next_begins() {
        let (turns, began) = (Turns::new(1), Instant::now());
        let _hanging = [turns.take().await, turns.take().await, turns.take().await];
        assert!(began.elapsed() >= TURN + 2 * TURN);
    }
}
