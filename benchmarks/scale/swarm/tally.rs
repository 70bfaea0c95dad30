//! What the workers of one cluster have seen.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap, HashSet},
    sync::{Mutex, MutexGuard},
    time::{Duration, Instant},
};

use elastic_cluster::protocol::Epoch;
use serde::Serialize;
use serde_json::{Value, json};

#[derive(Default)]
pub struct Tally {
    pub figures: Figures,
    standings: HashMap<String, Standing>,
    leave: Option<TimedLeave>,
}

/// What one worker last heard.
#[derive(Clone, Copy, Default, PartialEq)]
pub struct Standing {
    pub epoch: Epoch,
    pub active: bool,
    pub shards: usize,
}

struct TimedLeave {
    began: Instant,
    old_epoch: Epoch,
    unaware: HashSet<String>,
    last_heard: Instant,
}

#[derive(Serialize)]
pub struct Census {
    workers: usize,
    active: usize,
    shards: usize,
    epochs: BTreeSet<Epoch>,
    /// Of the last timed leave, once every other worker has a later epoch.
    leave_seconds: Option<f64>,
}

#[derive(Default)]
pub struct Figures {
    pub leases_lost: u64,
    /// Registrations that the operator ended unasked, after which an agent registers again.
    pub dismissals: u64,
    /// Of leases, by a leader that had not taken the ledger over.
    pub extensions: u64,
    /// By the problem's code.
    pub failed_calls: BTreeMap<String, u64>,
    heartbeats: u64,
    least_lease_left: Option<Duration>,
    /// How many seconds after its poll's end each answer came.
    latencies: Vec<f32>,
}

pub fn lock(tally: &Mutex<Tally>) -> MutexGuard<'_, Tally> {
    tally.lock().expect("a panic ends the swarm")
}

impl Tally {
    pub fn note(&mut self, pod: &str, standing: Standing, now: Instant) {
        self.standings.insert(pod.into(), standing);
        if let Some(leave) = &mut self.leave
            && standing.epoch > leave.old_epoch
            && leave.unaware.remove(pod)
        {
            leave.last_heard = leave.last_heard.max(now);
        }
    }

    pub fn forget(&mut self, pod: &str) {
        self.standings.remove(pod);
    }

    pub fn time_leave(&mut self, pod: &str) {
        let old_epoch = self.standings.values().map(|it| it.epoch).max().unwrap_or_default();
        let unaware = self.standings.keys().filter(|other| *other != pod).cloned().collect();
        let began = Instant::now();
        self.leave = Some(TimedLeave { began, old_epoch, unaware, last_heard: began });
    }

    pub fn census(&self) -> Census {
        let heard = self.leave.as_ref().filter(|leave| leave.unaware.is_empty());
        Census {
            workers: self.standings.len(),
            active: self.standings.values().filter(|it| it.active).count(),
            shards: self.standings.values().map(|it| it.shards).sum(),
            epochs: self.standings.values().map(|it| it.epoch).collect(),
            leave_seconds: heard.map(|leave| (leave.last_heard - leave.began).as_secs_f64()),
        }
    }
}

impl Figures {
    pub fn count_heartbeat(&mut self, latency: Option<Duration>) {
        self.heartbeats += 1;
        self.latencies.extend(latency.map(|it| it.as_secs_f32()));
    }

    pub fn note_lease_left(&mut self, left: Duration) {
        self.least_lease_left = Some(self.least_lease_left.map_or(left, |least| least.min(left)));
    }

    pub fn plus(mut self, other: Self) -> Self {
        self.leases_lost += other.leases_lost;
        self.dismissals += other.dismissals;
        self.extensions += other.extensions;
        self.heartbeats += other.heartbeats;
        self.latencies.extend(other.latencies);
        other.least_lease_left.into_iter().for_each(|left| self.note_lease_left(left));
        for (code, count) in other.failed_calls {
            *self.failed_calls.entry(code).or_default() += count;
        }
        self
    }

    pub fn summary(mut self) -> Value {
        self.latencies.sort_unstable_by(f32::total_cmp);
        let percentile = |percent: usize| self.latencies.get(self.latencies.len().saturating_sub(1) * percent / 100);
        json!({
            "heartbeats": self.heartbeats,
            "leases_lost": self.leases_lost,
            "dismissals": self.dismissals,
            "extensions": self.extensions,
            "failed_calls": self.failed_calls,
            "least_lease_left": self.least_lease_left.map(|it| it.as_secs_f64()),
            "median_latency": percentile(50),
            "p99_latency": percentile(99),
            "worst_latency": percentile(100),
        })
    }
}
