//! What the ranks have reported since they were last started. No I/O and no clock.

use std::time::Instant;

use crate::protocol::{Epoch, EpochReport, RankReport, Steps, limits};

#[derive(Default)]
pub struct RankReports {
    report: EpochReport,
    first_step_at: Option<Instant>,
    /// The ranks run, and have not been asked to stop. What they do after that says nothing of why they stood still.
    is_open: bool,
}

impl RankReports {
    pub fn begin(epoch: Epoch) -> Self {
        Self { report: EpochReport { epoch, ..EpochReport::default() }, first_step_at: None, is_open: true }
    }

    pub fn set_cold_start(&mut self, why: Option<&str>) {
        self.report.cold_start = why.map(String::from);
    }

    pub fn has_stepped(&self) -> bool {
        self.first_step_at.is_some()
    }

    pub fn close(&mut self) {
        self.is_open = false;
    }

    pub fn note(&mut self, step: u64, rank: Option<RankReport>, now: Instant) {
        let (since, EpochReport { steps, ranks, .. }) = (*self.first_step_at.get_or_insert(now), &mut self.report);
        let steps = steps.get_or_insert(Steps { first: step, last: step, milliseconds: 0 });
        if step > steps.last {
            (steps.last, steps.milliseconds) = (step, (now - since).as_millis() as u64);
        }
        if let Some(rank) = rank.filter(|_| self.is_open) {
            match ranks.binary_search_by_key(&rank.rank, |it| it.rank) {
                Ok(place) => ranks[place] = rank,
                Err(place) => ranks.insert(place, rank),
            }
            ranks.truncate(limits::REPORTED_RANKS);
        }
    }

    pub fn report(&self) -> Option<EpochReport> {
        let EpochReport { epoch, steps, cold_start, .. } = &self.report;
        (epoch.0 > 0 && (steps.is_some() || cold_start.is_some())).then(|| self.report.clone())
    }
}
