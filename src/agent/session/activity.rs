//! What the agent reports of its processes.

use std::collections::BTreeMap;

use super::{RankReports, progress::Progress};
use crate::protocol::{
    DirectoryReport, Epoch, Load, PrepareOrder, ProcessFailure, Revision, ShardDirectoryReport, limits,
};

#[derive(Default)]
pub struct Activity {
    pub running_epoch: Option<Epoch>,
    pub finished_epoch: Option<Epoch>,
    /// The operator's last order to check that has passed.
    pub checked: Option<Revision>,
    /// PerRank: the interpreters for the next epoch are not all warm.
    pub unready: bool,
    pub progress: Progress,
    pub ranks: RankReports,
    /// PerRank: the ranks that run have asked for the whole stop grace after a failure too.
    pub saves_on_failure: bool,
    pub directory: DirectoryReport,
    pub shard_directories: ShardDirectoryReport,
    /// The shards to prepare for whose directories are ready, in the order of their numbers.
    pub preparations: Vec<PrepareOrder>,
    /// The agent is at work in the state directory, so no ranks may start.
    pub is_inheriting: bool,
    pub load: Option<Load>,
    pub metrics: BTreeMap<String, f64>,
    /// Those that the operator has yet to store.
    pub(super) failures: Vec<ProcessFailure>,
    failure_count: u32,
}

impl Activity {
    pub fn report_failure(&mut self, failure: ProcessFailure) {
        if self.failures.len() < limits::REPORTED_FAILURES {
            self.failure_count += 1;
            self.failures.push(ProcessFailure { number: self.failure_count, ..failure });
        }
    }

    /// Forgets what belongs to the registration that has ended.
    pub(super) fn reset(&mut self) {
        *self = Self { unready: self.unready, metrics: std::mem::take(&mut self.metrics), ..Self::default() };
    }
}
