//! What a leader does around one cluster's engine, with no I/O and no clock: it takes the ledger over, stores and only
//! then announces, and holds calls until they can be answered. The server and the simulator both drive it.

mod calls;
pub mod election;
mod panics;
mod store;
mod takeover;

use std::time::{Duration, Instant};

use self::{calls::Waiters, panics::Panics, store::Storing};
pub use self::{
    calls::{Held, Pending},
    store::{OpenError, Step, WriteError},
    takeover::{Extensions, TakeoverWait},
};
use crate::{
    engine::{Authority, Engine, LeaderTerm, Observation, PodOrders, Summary},
    protocol::{Code, Problem},
    resource::Obstacle,
};

/// `W` stands for a caller that waits. The host drops it to wake the caller.
pub struct Host<W> {
    term: LeaderTerm,
    authority: Authority,
    leaders_workers: usize,
    /// What the next engine starts from.
    observation: Observation,
    /// When the last lease runs out that an earlier engine gave under this name.
    leases_end: Instant,
    extensions: Extensions,
    live: Option<Live<W>>,
    /// Tells this engine's calls from an earlier one's.
    generation: u64,
    storing: Storing,
    panics: Panics,
}

/// What lasts as long as one engine.
struct Live<W> {
    engine: Engine,
    waiters: Waiters<W>,
    next_pass: Option<Instant>,
}

/// What a driver should show and do.
pub struct Report {
    /// Absent while the ledger is being opened.
    pub summary: Option<Summary>,
    pub obstacle: Option<Obstacle>,
    pub orders: PodOrders,
}

impl<W> Host<W> {
    /// `leases_end` is what [`Self::close`] returned for this leader's last cluster of the same name.
    /// `extensions` are those that the leader gave before it knew which clusters there are.
    pub fn new(
        term: LeaderTerm,
        authority: Authority,
        observation: Observation,
        leases_end: Instant,
        extensions: Extensions,
    ) -> Self {
        let storing = Storing::new(term.since);
        Self {
            term,
            authority: extensions.limit(authority),
            leaders_workers: 0,
            observation,
            leases_end,
            extensions,
            live: None,
            generation: 0,
            storing,
            panics: Panics::default(),
        }
    }

    /// Takes in what holds for all of the leader's clusters.
    pub fn follow_leader(&mut self, authority: Authority, workers: usize) {
        let authority = self.extensions.limit(authority);
        (self.authority, self.leaders_workers) = (authority, workers);
        self.live.iter_mut().for_each(|live| live.engine.follow_leader(authority, workers));
    }

    /// Takes in the world as it is now.
    pub fn observe(&mut self, observation: Observation, now: Instant) {
        self.observation = Observation { pods: observation.pods.or(self.observation.pods.take()), ..observation };
        if let Some(Live { engine, next_pass, .. }) = &mut self.live {
            engine.observe(&self.observation, now);
            // Orders must not follow from a ledger that has yet to take in what has just been seen.
            if engine.is_dirty() {
                engine.advance(now);
                *next_pass = Some(now);
            }
        }
    }

    pub fn observation(&self) -> &Observation {
        &self.observation
    }

    pub fn report(&self, now: Instant) -> Report {
        let engine = self.engine().ok();
        Report {
            summary: engine.and_then(|engine| Some(engine.status().ok()?.summary())),
            obstacle: self.storing.obstacle().cloned(),
            orders: engine.map(|engine| engine.pod_orders(now)).unwrap_or_default(),
        }
    }

    pub fn engine(&self) -> Result<&Engine, Problem> {
        self.live.as_ref().map(|live| &live.engine).ok_or_else(not_open)
    }

    /// Whether this leader's first write has landed, so that calls can be answered.
    pub fn is_taken_over(&self) -> bool {
        self.live.as_ref().is_some_and(|live| live.engine.status().is_ok())
    }

    /// Whether [`Self::poll`] has something to do sooner than it said.
    pub fn is_due(&self, now: Instant) -> bool {
        self.live.as_ref().is_some_and(|live| live.engine.is_dirty() || live.next_pass.is_some_and(|at| at <= now))
    }

    /// The longest lease that this cluster wants to give or may still have out.
    pub fn longest_lease(&self, now: Instant) -> Duration {
        let given = self.engine().map(Engine::longest_lease).unwrap_or_default();
        given.max(self.observation.settings.tolerance.heartbeat_timeout).max(self.leases_end - now)
    }

    /// Answers nothing more, and returns when the last lease that was given runs out.
    pub fn close(&mut self) -> Instant {
        self.storing.close();
        self.retire_engine();
        self.extensions.end().into_iter().fold(self.leases_end, Instant::max)
    }

    fn retire_engine(&mut self) {
        self.generation += 1;
        self.leases_end =
            self.live.take().map_or(self.leases_end, |live| live.engine.leases_end().max(self.leases_end));
    }
}

fn not_open() -> Problem {
    Code::Unavailable.because("the cluster's ledger is not open")
}
