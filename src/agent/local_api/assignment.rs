//! The assignment as the application sees it.

use std::time::Instant;

use crate::{
    agent::session::{Session, Usage},
    protocol::{Duty, LocalAssignment, LocalGrant, LocalPreparation, PrepareOrder},
};

impl LocalAssignment {
    pub(super) fn of(
        session @ Session { lease, application, .. }: &Session,
        version: u64,
        now: Instant,
    ) -> Option<Self> {
        let assignment = lease.assignment()?;
        let prepare = |it: &PrepareOrder| LocalPreparation {
            preparation: it.preparation,
            prepared: application.is_prepared(&it.preparation),
            name: it.name.clone(),
            checkpoint: it.checkpoint.clone(),
            state_directory: session.state_directory(it.preparation.shard),
            standby: it.standby,
        };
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
            grants: lease.grants().filter_map(|(duty, _)| LocalGrant::of(session, duty, now)).collect(),
            key: assignment.sharding.map(|sharding| sharding.key),
            prepare: session.preparations().iter().map(prepare).collect(),
            global_state: lease.global_state().cloned(),
        })
    }

    /// Brings `known` up to date, and returns whether followers have anything to hear.
    pub(crate) fn refresh(known: &mut Option<Self>, session: &Session, now: Instant) -> bool {
        let Some(mut current) = Self::of(session, known.as_ref().map_or(0, |it| it.version), now) else { return false };
        current.grants.iter_mut().for_each(|grant| grant.remaining_milliseconds = None);
        let news = known.as_ref() != Some(&current);
        current.version += u64::from(news);
        *known = Some(current);
        news
    }
}

impl LocalGrant {
    /// A revoked grant that is not in use is nothing to the application, nor is one whose directory is not ready.
    pub(super) fn of(session @ Session { lease, .. }: &Session, duty: Duty, now: Instant) -> Option<Self> {
        let grant = lease.grant(duty)?;
        let (confirmed, revoked) = (grant.usage != Usage::Unused, lease.stop_by(duty, now).is_some());
        (confirmed || (!revoked && grant.can_start())).then(|| Self {
            duty,
            token: grant.token,
            confirmed,
            revoked,
            remaining_milliseconds: lease.good_until(duty, now).map(|until| (until - now).as_millis() as u64),
            checkpoint: grant.checkpoint.clone().filter(|_| !confirmed),
            name: grant.name.clone(),
            state_directory: Option::from(duty).and_then(|shard| session.state_directory(shard)),
        })
    }
}
