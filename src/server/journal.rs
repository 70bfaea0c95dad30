//! The recent events of one engine, for readers that come and go.

use std::{collections::VecDeque, str::FromStr};

use derive_more::Display;

use crate::protocol::{Event, Revision};

const CAPACITY: usize = 4_096;

/// The place of an event: its write, and its number within that. Cursors rise across leaders and ledgers.
#[derive(Clone, Copy, Debug, Default, Display, PartialEq, Eq, PartialOrd, Ord)]
#[display("{revision}.{number}")]
pub struct Cursor {
    revision: u64,
    number: u32,
}

#[derive(Default)]
pub(super) struct Journal {
    events: VecDeque<(Cursor, Event)>,
    /// Every event after this is still here. Absent before the first write.
    complete_after: Option<Cursor>,
}

impl Journal {
    pub fn append(&mut self, revision: Revision, events: Vec<Event>) {
        self.complete_after.get_or_insert(Cursor { revision: revision.0, number: 0 });
        self.events.extend((1..).map(|number| Cursor { revision: revision.0, number }).zip(events));
        let excess = self.events.len().saturating_sub(CAPACITY);
        self.complete_after = self.events.drain(..excess).next_back().map(|(cursor, _)| cursor).or(self.complete_after);
    }

    /// Where a reader that wants only what is yet to come begins.
    pub fn end(&self) -> Option<Cursor> {
        self.events.back().map(|(cursor, _)| *cursor).or(self.complete_after)
    }

    /// Whether a reader at `cursor` has missed nothing.
    pub fn reaches(&self, cursor: Cursor) -> bool {
        self.complete_after.is_some_and(|start| start <= cursor) && self.end() >= Some(cursor)
    }

    pub fn after(&self, cursor: Cursor) -> impl Iterator<Item = &(Cursor, Event)> {
        self.events.range(self.events.partition_point(|(place, _)| *place <= cursor)..)
    }
}

impl FromStr for Cursor {
    type Err = std::num::ParseIntError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let (revision, number) = text.split_once('.').unwrap_or((text, ""));
        Ok(Self { revision: revision.parse()?, number: number.parse()? })
    }
}
