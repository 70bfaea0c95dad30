//! Keeps one caller from using up the operator.

use std::{
    hash::{BuildHasher, RandomState},
    num::NonZeroU32,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    time::Instant,
};

use governor::{DefaultKeyedRateLimiter, Quota, RateLimiter};
use quick_cache::sync::Cache;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use crate::protocol::{Code, Problem, limits};

/// An agent needs a few requests a second, and one more for each checkpoint.
const PER_SECOND: NonZeroU32 = NonZeroU32::new(200).unwrap();
const BURST: NonZeroU32 = NonZeroU32::new(1_000).unwrap();
const STREAMS: usize = 16;

pub(super) struct Throttle {
    limiter: DefaultKeyedRateLimiter<u64>,
    streams: Cache<u64, Arc<Semaphore>>,
    hasher: RandomState,
    began: Instant,
    /// The minute in which the limiter was last swept.
    swept: AtomicU64,
}

impl Default for Throttle {
    fn default() -> Self {
        Self {
            limiter: RateLimiter::keyed(Quota::per_second(PER_SECOND).allow_burst(BURST)),
            streams: Cache::new(4 * limits::WORKERS as usize),
            hasher: RandomState::new(),
            began: Instant::now(),
            swept: AtomicU64::new(0),
        }
    }
}

impl Throttle {
    /// Counts an event stream of a caller's, for as long as the permit is kept.
    pub fn admit_stream(&self, caller: &str) -> Result<OwnedSemaphorePermit, Problem> {
        let new = || Ok::<_, Problem>(Arc::new(Semaphore::new(STREAMS)));
        let permit = self.streams.get_or_insert_with(&self.hasher.hash_one(caller), new)?.try_acquire_owned();
        permit.map_err(|_| Code::TooManyRequests.because(format!("a caller may have {STREAMS} event streams open")))
    }

    /// Counts one request of an authenticated caller. Heartbeats have their own allowance, so that a worker that writes
    /// too many checkpoints still gets its heartbeats through.
    pub fn admit(&self, caller: &str, heartbeat: bool) -> Result<(), Problem> {
        let key = self.hasher.hash_one((caller, heartbeat));
        // Callers come and go. Sweeping now and then keeps only the recent ones.
        let minute = self.began.elapsed().as_secs() / 60;
        if self.swept.load(Relaxed) < minute && self.swept.fetch_max(minute, Relaxed) < minute {
            self.limiter.retain_recent();
        }
        let refusal = |_| Code::TooManyRequests.because(format!("the limit is {PER_SECOND} requests a second"));
        self.limiter.check_key(&key).map_err(refusal)
    }
}
