//! Each machine's own monotonic clock.

use std::time::{Duration, Instant};

use jiff::Timestamp;

use super::{World, seconds};

#[derive(Clone, Copy)]
pub struct Clock {
    zero: Instant,
    rate: f64,
}

impl Clock {
    /// An `Instant` can only be had from the real clock. Nothing depends on which one it is.
    pub fn origin() -> Self {
        Self { zero: Instant::now() + seconds(10_000.0), rate: 1.0 }
    }

    pub fn read(self, now: Duration) -> Instant {
        self.zero + now.mul_f64(self.rate)
    }

    /// How long from `now` until this clock has passed `deadline`.
    pub fn until(self, deadline: Instant, now: Duration) -> Duration {
        (deadline - self.read(now)).div_f64(self.rate) + Duration::from_micros(1)
    }
}

impl World {
    pub(super) fn new_clock(&mut self) -> Clock {
        let rate = 1.0 + self.drift * if self.rng.bool() { 1.0 } else { -1.0 };
        Clock { zero: self.origin.zero + self.between(0.0, 1_000.0), rate }
    }

    /// The time of day, in the whole seconds that Kubernetes records.
    pub fn time(&self) -> Timestamp {
        Timestamp::from_second(1_800_000_000 + self.now.as_secs().cast_signed()).unwrap()
    }
}
