//! Store first, then announce: one write at a time, and the last that has landed.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use super::{Grant, Ledger, MemberId, Record, Shard, View};
use crate::{
    engine::Tick,
    protocol::{Code, Event, Problem, Revision, WorkerState},
};

/// Each worker that waits to get in makes it likelier that more are coming.
const BATCH_PER_JOIN: Duration = Duration::from_millis(10);
/// Well within the time after which an agent takes its call for lost.
const LONGEST_BATCH: Duration = Duration::from_millis(900);
/// Well within the time after which a caller is told that its change is not known to be stored.
const LONGEST_OFFER_BATCH: Duration = Duration::from_secs(2);

#[derive(Default)]
pub(in crate::engine) struct Commit {
    home: String,
    writer: String,
    takeover: Revision,
    /// The object's, after the writes so far.
    generation: Option<u64>,
    in_flight: Option<(Arc<Record>, Vec<Event>)>,
    stored: Option<View>,
    /// When the first of the joins came that the next write will store.
    batch_began: Option<Instant>,
    /// When the first of the offered checkpoints came that it will store.
    offered: Option<Instant>,
    /// That write waits for more of either.
    batching: bool,
}

impl Commit {
    pub fn new(home: String, writer: String, generation: Option<u64>, takeover: Revision) -> Self {
        Self { home, writer, generation, takeover, ..Self::default() }
    }

    /// The first revision that this engine wrote.
    pub fn takeover(&self) -> Revision {
        self.takeover
    }

    pub fn view(&self) -> Result<&View, Problem> {
        self.stored.as_ref().ok_or_else(|| Code::Unavailable.because("the ledger is still being taken over"))
    }

    /// The ledgers that a successor could find, newest first.
    pub fn written(&self) -> impl Iterator<Item = &Ledger> {
        self.in_flight.iter().map(|(record, _)| &record.ledger).chain(self.stored.iter().map(View::ledger))
    }

    /// Joins come in crowds, and nothing runs any sooner for storing each by itself. So the next write waits for a
    /// while, unless it has something to say to a worker that is in already.
    pub fn batch_joins(&mut self, ledger: &Ledger, tick: &mut Tick) {
        let is_join = |event: &Event| {
            matches!(event, Event::WorkerChanged { state: WorkerState::Joining | WorkerState::Spare, .. })
        };
        let same_work = |last: &Ledger| {
            (&last.group, &last.role, &last.shards) == (&ledger.group, &ledger.role, &ledger.shards)
                && (&last.state, &last.permits, &last.directories)
                    == (&ledger.state, &ledger.permits, &ledger.directories)
        };
        let only_joins = !tick.events().is_empty() && tick.events().iter().all(is_join);
        self.batching = only_joins && self.written().next().is_some_and(same_work) && {
            let wait = BATCH_PER_JOIN * ledger.members.count(|member| member.state == WorkerState::Joining);
            !tick.reached(*self.batch_began.get_or_insert(tick.now) + wait.min(LONGEST_BATCH))
        };
    }

    /// As [`Tick::promise`], for offered checkpoints.
    pub fn promise_offer(&mut self, tick: &mut Tick) -> Revision {
        if self.offered.is_none() {
            self.offered = Some(tick.now);
            tick.repeat();
        }
        tick.revision()
    }

    /// A write that has nothing but offered checkpoints waits a quarter of their interval, so that the number of writes
    /// does not grow with the number of workers.
    pub fn batch_offers(&mut self, ledger: &Ledger, tick: &mut Tick) {
        let Some((since, sharding)) = self.offered.zip(ledger.sharding).filter(|_| !tick.is_promised()) else { return };
        let bare =
            |it: &Shard| Shard { checkpoint: None, saved: None, grant: it.grant.map(Grant::unwritten), ..it.clone() };
        let same_but_for_them = |last: &Ledger| {
            *last == Ledger { shards: last.shards.clone(), ..ledger.clone() }
                && last.shards.iter().map(bare).eq(ledger.shards.iter().map(bare))
        };
        self.batching |= self.written().next().is_some_and(same_but_for_them)
            && !tick.reached(since + LONGEST_OFFER_BATCH.min(sharding.checkpoint_interval() / 4));
    }

    pub fn begin(&mut self, ledger: Ledger, tick: &mut Tick) -> Option<Arc<Record>> {
        let unchanged = || !tick.is_promised() && self.offered.is_none() && self.written().next() == Some(&ledger);
        if self.in_flight.is_some() || self.batching || unchanged() {
            return None;
        }
        let (revision, events) = tick.close_revision();
        self.generation = self.generation.map(|generation| generation + 1);
        let (home, writer, generation) = (self.home.clone(), self.writer.clone(), self.generation);
        let record = Arc::new(Record { revision, home, writer, generation, ledger });
        (self.in_flight, self.batch_began, self.offered) = (Some((record.clone(), events)), None, None);
        Some(record)
    }

    /// Returns what is stored now, its events, and the members that it has news for.
    pub fn finish(&mut self) -> (&View, Vec<Event>, Vec<MemberId>) {
        let (record, events) = self.in_flight.take().expect("a write is under way");
        let (view, woken) = View::new(record, self.stored.take());
        (self.stored.insert(view), events, woken)
    }
}
