//! What an engine starts from: the ledger that was found, one that was deleted before it, or nothing.

use std::sync::Arc;

use jiff::Timestamp;

use super::{
    Record, Settings,
    ledger::{Hold, Ledger},
};
use crate::{
    mutant::Mutant,
    protocol::{Event, Revision},
};

/// What a store has found.
#[derive(Clone, Debug, Default)]
pub struct Loaded {
    pub record: Option<Record>,
    /// Names the resource and the object that holds the ledger: their UIDs, with a slash between.
    pub home: String,
    /// When that object was created, by the store's clock.
    pub created: Timestamp,
    /// Rises by one with each write to the object, if the store counts them. Anyone can write a copy into it.
    pub generation: Option<u64>,
    /// The resource has had another ledger before.
    pub replaces_lost: bool,
    /// The record is that of `local`'s last run, so the spec differs from what it saw by an edit, and not by a restore.
    pub is_rerun: bool,
    /// They count only if there is no record.
    pub predecessors: Vec<Predecessor>,
    /// The time of day.
    pub time: Timestamp,
    /// Unique to this opening.
    pub writer: String,
}

/// A ledger of the same name that has been deleted.
#[derive(Clone, Debug)]
pub struct Predecessor {
    pub record: Arc<Record>,
    /// Of the object that held it.
    pub uid: String,
    /// The object was seen to hold this record at its end, and the one that was found is the next of its name.
    pub immediate: bool,
}

pub(super) struct Recovered {
    pub ledger: Ledger,
    /// The next revision.
    pub revision: Revision,
    pub event: Option<Event>,
}

impl Predecessor {
    /// A leader's own last write. A rival may have written after it.
    pub fn remembered(record: Arc<Record>) -> Self {
        Self { uid: split(&record.home).1.into(), record, immediate: false }
    }

    /// Whether someone had restored it, and no operator had taken it over yet.
    pub fn is_copy(&self) -> bool {
        self.record.is_copy_in(&self.uid)
    }
}

impl Record {
    /// Whether it was written for another object than the one with this UID.
    pub fn is_copy_in(&self, uid: &str) -> bool {
        split(&self.home).1 != uid
    }

    /// For a restored copy. A `Reset` that it finds in the spec was not meant for it, and may be what it is to undo.
    pub fn disarm_reset(&mut self) {
        self.ledger.reset_is_stale = true;
    }
}

impl Loaded {
    pub(super) fn recover(&mut self, settings: &Settings) -> Recovered {
        // A ledger that does not simply go on is seeded so that tokens still only rise.
        let created = u64::try_from(self.created.as_second()).unwrap_or(0);
        let seed = Mutant::TokensFromZero.zeroes(created * 1_000_000 + self.generation.unwrap_or(0));
        let in_place = |record: Record, event| (record.revision.0, record.ledger, event);
        let is_rerun = self.is_rerun;
        let restored = |mut copy: Record, event| {
            if !is_rerun {
                copy.disarm_reset();
            }
            (copy.revision.0.max(seed), copy.ledger.restored(), Some(event))
        };

        let (last, ledger, event) = match (self.record.take(), self.take_predecessor()) {
            (Some(mut record), _) if record.home == self.home => match self.writes_since(&record) {
                0 => in_place(record, None),
                writes => {
                    record.revision.0 += writes;
                    restored(record, Event::LedgerAdopted)
                }
            },
            (Some(copy), _) => restored(copy, Event::LedgerAdopted),
            (None, Some(it)) if it.is_copy() => restored(Arc::unwrap_or_clone(it.record), Event::LedgerAdopted),
            // No write can have come between the two objects, so the first to the new one fences as a takeover does.
            (None, Some(it)) if it.immediate => in_place(Arc::unwrap_or_clone(it.record), Some(Event::LedgerRemade)),
            (None, Some(it)) => restored(Arc::unwrap_or_clone(it.record), Event::LedgerRemade),
            (None, None) => {
                let hold = Some(if self.replaces_lost { Hold::Lost } else { Hold::Fresh });
                let ledger = Ledger { hold, restart: settings.restart.clone(), ..Ledger::default() };
                (seed, ledger, self.replaces_lost.then_some(Event::LedgerLost))
            }
        };
        Recovered { ledger, revision: Revision(last + 1), event }
    }

    /// How often the object has been written since it first held this record.
    fn writes_since(&self, record: &Record) -> u64 {
        self.generation.zip(record.generation).map_or(0, |(now, then)| now.saturating_sub(then))
    }

    /// The last that is of use. Another resource's own ledger is not: its data was deleted with that resource.
    fn take_predecessor(&mut self) -> Option<Predecessor> {
        let resource = split(&self.home).0;
        let usable = self.predecessors.drain(..).filter(|it| it.is_copy() || split(&it.record.home).0 == resource);
        usable.max_by_key(|it| (it.immediate, it.record.revision))
    }
}

/// The UIDs of the resource and of the object.
fn split(home: &str) -> (&str, &str) {
    home.split_once('/').unwrap_or((home, ""))
}
