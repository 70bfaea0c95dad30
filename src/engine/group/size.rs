//! When a new epoch is due, and with how many workers.
//!
//! The stability window lets joins and resizes interrupt running work once instead of once each.

use std::time::{Duration, Instant};

use crate::{
    engine::{Cluster, Settings, Stability, Tick, ledger::Member},
    protocol::{Mode, WorkerState},
};

#[derive(Default)]
pub(in crate::engine) struct Sizing {
    /// How many workers the spec asks for. The settings may want fewer.
    asked: u32,
    window: Option<Window>,
    resized: Option<Instant>,
    places_held_since: Option<Instant>,
}

#[derive(Clone, Copy)]
struct Window {
    first: Instant,
    last: Instant,
}

#[derive(Clone, Copy)]
pub(in crate::engine) struct Headcount {
    active: u32,
    /// Those and the waiting members that may come in.
    available: u32,
    /// How many of those should be active.
    pub full: u32,
}

impl Headcount {
    pub fn new(Cluster { members, settings, .. }: &Cluster, untried: usize) -> Self {
        let available = members.count(Member::is_staying) - untried as u32;
        Self { active: members.count(Member::is_active), available, full: settings.size_for(available) }
    }
}

impl Sizing {
    pub fn new(asked: u32) -> Self {
        Self { asked, ..Self::default() }
    }

    pub fn ask_for(&mut self, workers: u32) {
        self.asked = workers;
    }

    /// Has the settings want the smallest size with so many workers, if that is less than is asked for.
    pub fn limit(&self, settings: &mut Settings, needed: Option<u32>) {
        let needed = needed.map(|it| it.max(settings.min_workers));
        let size = needed.map(|it| settings.allowed_sizes.range(it..).next().copied().unwrap_or(it));
        settings.wanted = size.map_or(self.asked, |size| size.min(self.asked));
    }

    pub fn note_resize(&mut self, now: Instant) {
        self.resized = Some(now);
        self.extend_window(now);
    }

    /// Notes a join or a resize.
    pub fn extend_window(&mut self, now: Instant) {
        self.window.get_or_insert(Window { first: now, last: now }).last = now;
    }

    /// Notes that a member of the epoch is lost, and returns since when one has been.
    pub fn hold_places(&mut self, now: Instant) -> Instant {
        *self.places_held_since.get_or_insert(now)
    }

    pub fn release_places(&mut self) {
        self.places_held_since = None;
    }

    /// Ranks never run below the minimum, and any change is free while they stand still.
    pub fn for_ranks(
        &mut self,
        cluster: &Cluster,
        Headcount { active, full, .. }: Headcount,
        tick: &mut Tick,
    ) -> Option<u32> {
        let Cluster { settings, members, group, .. } = cluster;
        let (min, running) = (settings.min_workers, !group.is_idle() && active > 0);
        let outdated = running && (active < min || group.has_other_layout(settings));
        let pending = full < active || (full > active && full >= min) || outdated;
        // Ranks that run lose nothing by going on until every interpreter for the next epoch is warm.
        let cold = || members.select(Member::is_staying).iter().any(|id| !members.is_ready(*id));
        let due = self.is_due(pending, running, || running && !settings.preload.is_empty() && cold(), cluster, tick);
        let promoting = group.promoted.is_some();

        if !group.is_idle() {
            return (due || promoting).then_some(full);
        }
        if active < group.world_size() {
            let Stability { replacement_wait, max_wait, .. } = settings.stability;
            let (places, wait) = if cluster.awaits_new_pods() {
                (settings.full_size(), replacement_wait.max(settings.process.stop_grace() + max_wait))
            } else {
                (group.world_size(), replacement_wait)
            };
            if self.awaits_replacements(places, wait, cluster, tick) {
                return None;
            }
        } else if !due && active < min {
            return promoting.then_some(active);
        }
        Some(self.warm_size(cluster, tick.now).unwrap_or(full))
    }

    /// `awaited` says whether a leaving worker's shards wait for its replacement, which then must not wait itself.
    pub fn for_service(
        &mut self,
        cluster: &Cluster,
        Headcount { active, available, full }: Headcount,
        awaited: impl FnOnce(&mut Tick) -> bool,
        tick: &mut Tick,
    ) -> Option<u32> {
        let Cluster { settings, members, group, .. } = cluster;
        // A service that has started takes workers in even while it is short of its minimum.
        let growing = full > active && (full >= settings.min_workers || group.floor > 0);
        // If newcomers are all ready when they come in, no shard goes to one only to move on to the next.
        let unready = || members.select(|it| it.state == WorkerState::Joining).iter().any(|id| !cluster.is_fit(*id));
        let running = !group.is_idle() && active > 0;
        let due = (growing && awaited(tick)) || self.is_due(growing || full < active, running, unready, cluster, tick);

        if active >= group.world_size() {
            return if due { Some(full) } else { group.promoted.map(|_| active) };
        }
        if self.awaits_replacements(group.world_size(), settings.stability.replacement_wait, cluster, tick) {
            return None;
        }
        // The epoch is forced, so filling the lost places is free. A smaller size still waits for the window.
        let refilled = settings.size_for(available.min(group.world_size()));
        Some(match due {
            true => full,
            false if active > settings.wanted => active,
            false => refilled,
        })
    }

    /// Whether a change is `pending`, and has waited for long enough.
    fn is_due(
        &mut self,
        pending: bool,
        running: bool,
        unready: impl Fn() -> bool,
        cluster: &Cluster,
        tick: &mut Tick,
    ) -> bool {
        self.window = self.window.or(Some(Window { first: tick.now, last: tick.now })).filter(|_| pending);
        let (Some(Window { first, last }), settings) = (self.window, &cluster.settings) else { return false };
        let all_here = || cluster.members.count(Member::is_staying) >= settings.size_for(cluster.expected_pods());
        let window = settings.stability.window;
        // Once a job's last missing pod is here nobody else can come, and only another resize is worth waiting for.
        let is_job = settings.process.mode == Mode::PerRank && cluster.has_template();
        let mut is_complete = || is_job && all_here() && self.resized.is_none_or(|at| tick.reached(at + window));
        let quiet = (!running && all_here()) || is_complete() || tick.reached(last + window);
        settings.is_suspended() || (quiet && !unready()) || tick.reached(first + settings.stability.max_wait)
    }

    fn awaits_replacements(&mut self, places: u32, wait: Duration, cluster: &Cluster, tick: &mut Tick) -> bool {
        let (since, places) = (self.hold_places(tick.now), places.min(cluster.settings.full_size()));
        cluster.members.count(Member::is_staying) < places && !tick.reached(since + wait)
    }

    /// The size at which ranks can go on now without a newcomer that is still importing. It joins through the window.
    fn warm_size(&self, Cluster { settings, members, group, .. }: &Cluster, now: Instant) -> Option<u32> {
        let Stability { max_wait, replacement_wait, .. } = settings.stability;
        let overdue = self.window.is_some_and(|window| now >= window.first + max_wait);
        let resuming = group.floor > 0 && !settings.preload.is_empty() && replacement_wait.is_zero();
        let ready = members.select(Member::is_waiting).into_iter().filter(|id| members.is_ready(*id));
        let size = settings.size_for(members.count(Member::is_active) + ready.count() as u32);
        (resuming && !overdue && size >= settings.min_workers).then_some(size)
    }
}
