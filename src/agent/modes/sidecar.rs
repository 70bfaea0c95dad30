//! No process: the application runs in another container, and only it can stop its own work.

use std::time::Instant;

use super::{Change, DirectoryUse, ProcessFailure, Session, Supervisor, Workload};

pub(super) struct Sidecar;

impl Supervisor for Sidecar {
    /// A confirmed grant is never released on the application's behalf. It is held until the operator gives up on
    /// this worker, and then the operator waits for the lease to run out.
    fn supervise(&mut self, session: &mut Session, _: &mut dyn Workload, now: Instant) -> Option<Instant> {
        if session.departs_by().is_some_and(|deadline| deadline <= now) && !session.lease.holding().is_empty() {
            session.abandon(now);
        }
        if session.is_dismissed() && session.lease.stop_all_by(now).is_some_and(|deadline| deadline <= now) {
            session.lease.stop_using_all(DirectoryUse::Unready);
        }
        None
    }

    fn handle_change(&mut self, _: u32, _: Change, _: &mut Session, _: Instant) {}

    fn handle_stall(&mut self, stall: ProcessFailure, session: &mut Session, _: &mut dyn Workload, _: Instant) {
        session.activity.report_failure(stall);
    }
}
