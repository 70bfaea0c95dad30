//! One long-lived process, which confirms and releases its grants through the local API.

use std::time::Instant;

use tracing::warn;

use super::{Change, Part, ProcessFailure, Session, Supervisor, Workload, directory_after, failure_of};
use crate::agent::session::{Application, Departure, Usage};

pub(super) struct PerWorker;

impl Supervisor for PerWorker {
    fn supervise(&mut self, session: &mut Session, workload: &mut dyn Workload, now: Instant) -> Option<Instant> {
        let lease = &session.lease;
        let used = || lease.grants().filter(|(_, grant)| grant.usage != Usage::Unused).map(|(duty, _)| duty);
        if let Some(kept) = used().find(|duty| lease.stop_by(*duty, now).is_some_and(|at| at <= now)) {
            warn!("killing the process, which has kept {kept} past its time");
            workload.stop_all(now);
        }
        if let Some(deadline) = session.departs_by() {
            workload.stop_all(deadline);
        } else if let Some(assignment) = lease.assignment().filter(|_| workload.is_empty()) {
            workload.start(Part::Worker, assignment);
        }
        None
    }

    /// The worker ends with its process, as a container would, unless it was the agent that ended the process.
    fn handle_change(&mut self, _: u32, change: Change, session: &mut Session, now: Instant) {
        if let Change::Ended { exit, asked, .. } = change {
            session.lease.stop_using_all(directory_after(&exit, asked));
            session.application = Application::default();
            if !asked {
                session.depart(Departure { exit_code: exit.code, failure: failure_of(exit) }, now);
            }
        }
    }

    fn handle_stall(&mut self, stall: ProcessFailure, session: &mut Session, workload: &mut dyn Workload, at: Instant) {
        workload.stop_all(at);
        session.depart(Departure { exit_code: 1, failure: Some(stall) }, at);
    }
}
