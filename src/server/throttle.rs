//! Keeps one caller from using up the operator.

use std::{
    hash::{BuildHasher, RandomState},
    num::NonZeroU32,
};

use governor::{DefaultKeyedRateLimiter, Quota, RateLimiter};

use crate::protocol::{Code, Problem, limits};

/// An agent needs a few requests a second, and one more for each checkpoint.
const PER_SECOND: NonZeroU32 = NonZeroU32::new(200).unwrap();
const BURST: NonZeroU32 = NonZeroU32::new(1_000).unwrap();

pub(super) struct Throttle {
    limiter: DefaultKeyedRateLimiter<u64>,
    hasher: RandomState,
}

impl Default for Throttle {
    fn default() -> Self {
        Self {
            limiter: RateLimiter::keyed(Quota::per_second(PER_SECOND).allow_burst(BURST)),
            hasher: RandomState::new(),
        }
    }
}

impl Throttle {
    /// Counts one request of an authenticated caller. Heartbeats have their own allowance, so that a worker that writes
    /// too many checkpoints still gets its heartbeats through.
    pub fn admit(&self, caller: &str, heartbeat: bool) -> Result<(), Problem> {
        let key = self.hasher.hash_one((caller, heartbeat));
        // Callers come and go. Sweeping now and then keeps only the recent ones.
        if self.limiter.len() > 8 * limits::WORKERS as usize {
            self.limiter.retain_recent();
        }
        let refusal = |_| Code::TooManyRequests.because(format!("the limit is {PER_SECOND} requests a second"));
        self.limiter.check_key(&key).map_err(refusal)
    }
}
