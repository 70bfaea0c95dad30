//! The assignment as the application sees it.

use std::time::Instant;

use serde::Serialize;

use super::lease::{Lease, Usage};
use crate::protocol::{
    Checkpoint, Coordinator, Duty, Epoch, GlobalState, GroupState, Token, WorkerName, WorkerState, is_default,
};

#[derive(Clone, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct LocalAssignment {
    /// Changes whenever anything but a remaining time does.
    pub version: u64,
    worker: WorkerName,
    state: WorkerState,
    epoch: Epoch,
    world_size: u32,
    #[serde(skip_serializing_if = "Option::is_none")]
    rank: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    position: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    coordinator: Option<Coordinator>,
    group: GroupState,
    shard_count: u32,
    grants: Vec<LocalGrant>,
    #[serde(skip_serializing_if = "Option::is_none")]
    global_state: Option<GlobalState>,
}

#[derive(Clone, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct LocalGrant {
    #[serde(rename = "shard", skip_serializing_if = "is_default")]
    duty: Duty,
    token: Token,
    confirmed: bool,
    /// For any reason: by the operator, by a shutdown, or by a lease that is running out.
    revoked: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    remaining_milliseconds: Option<u64>,
    /// Where to start from. Left out once the grant is confirmed.
    #[serde(skip_serializing_if = "Option::is_none")]
    checkpoint: Option<Checkpoint>,
}

impl LocalAssignment {
    pub fn of(lease: &Lease, version: u64, now: Instant) -> Option<Self> {
        let assignment = lease.assignment()?;
        Some(Self {
            version,
            worker: assignment.worker.clone(),
            state: assignment.state,
            epoch: assignment.epoch,
            world_size: assignment.world_size,
            rank: assignment.rank,
            position: assignment.position,
            coordinator: assignment.coordinator.clone(),
            group: assignment.group,
            shard_count: assignment.shard_count,
            grants: lease.tenures().filter_map(|(duty, _)| LocalGrant::of(lease, duty, now)).collect(),
            global_state: lease.global_state().cloned(),
        })
    }

    /// Brings `known` up to date, and returns whether followers have anything to hear.
    pub fn refresh(known: &mut Option<Self>, lease: &Lease, now: Instant) -> bool {
        let Some(mut current) = Self::of(lease, known.as_ref().map_or(0, |it| it.version), now) else { return false };
        current.grants.iter_mut().for_each(|grant| grant.remaining_milliseconds = None);
        let news = known.as_ref() != Some(&current);
        current.version += u64::from(news);
        *known = Some(current);
        news
    }
}

impl LocalGrant {
    /// A revoked grant that is not in use is nothing to the application.
    pub fn of(lease: &Lease, duty: Duty, now: Instant) -> Option<Self> {
        let tenure = lease.tenure(duty)?;
        let (confirmed, revoked) = (tenure.usage != Usage::Unused, lease.stop_by(duty, now).is_some());
        (confirmed || !revoked).then(|| Self {
            duty,
            token: tenure.token,
            confirmed,
            revoked,
            remaining_milliseconds: lease.good_until(duty, now).map(|until| (until - now).as_millis() as u64),
            checkpoint: tenure.checkpoint.clone().filter(|_| !confirmed),
        })
    }
}
