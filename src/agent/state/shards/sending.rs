//! What one recipient of a shard's versions is sent next.

use std::time::Instant;

use tracing::warn;

use super::Label;
use crate::{
    agent::state::SEND_AGAIN,
    protocol::{Recipient, RecipientId, Revision, ShardId, VersionId},
};

#[derive(Default)]
pub(super) struct Sending {
    under_way: Option<Transfer>,
    /// The last whole version that arrived, and when.
    sent: Option<(VersionId, Instant)>,
    /// The move for which all has been sent that can be while the shard runs.
    copied_ahead: Option<Revision>,
    /// It stands until a transfer succeeds.
    refused: Option<(Transfer, String, Instant)>,
}

#[derive(Clone, Copy)]
struct Transfer {
    to: RecipientId,
    version: Option<VersionId>,
}

impl Sending {
    /// `draft` is absent until it has been taken. Returns what to send now, and when to call again.
    pub fn follow<'a>(
        &mut self,
        to: &Recipient,
        latest: Option<&'a Label>,
        draft: Option<Result<Option<&'a Label>, String>>,
        now: Instant,
    ) -> (Option<&'a Label>, Option<Instant>) {
        self.copied_ahead.take_if(|since| !to.ahead || *since != to.id.since);
        self.refused.take_if(|(it, ..)| it.to != to.id);
        if self.under_way.is_some() || to.peer.is_none() {
            return (None, None);
        }
        let lacking = latest.filter(|it| to.has < Some(it.id));
        // Frequent commits must not keep the draft from its turn.
        let has_a_version = lacking.is_none() || self.sent.is_some() || to.has.is_some();
        let draft = match draft.filter(|_| to.ahead && self.copied_ahead.is_none() && has_a_version) {
            Some(Err(why)) => {
                self.refused = Some((Transfer { to: to.id, version: None }, why, now));
                None
            }
            Some(Ok(None)) => {
                self.copied_ahead = Some(to.id.since);
                None
            }
            draft => draft.and_then(|it| it.ok()?),
        };
        let Some(label) = draft.or(lacking) else { return (None, None) };
        // One that has arrived and is not recorded after so long has been lost there.
        let tried = self.refused.as_ref().and_then(|(it, _, at)| Some((it.version?, *at)));
        let again =
            tried.into_iter().chain(self.sent).filter(|(id, _)| *id == label.id).map(|(_, at)| at + SEND_AGAIN).max();
        if again.is_some_and(|at| now < at) {
            return (None, again);
        }
        self.under_way = Some(Transfer { to: to.id, version: Some(label.id) });
        (Some(label), None)
    }

    pub fn handle(&mut self, shard: ShardId, result: Result<(), String>, now: Instant) {
        let Some(transfer @ Transfer { to, version: Some(version) }) = self.under_way.take() else { return };
        match result {
            Err(why) => {
                if self.refused.as_ref().is_none_or(|(_, earlier, _)| *earlier != why) {
                    warn!("the state directory of shard {shard} was not copied: {why}");
                }
                self.refused = Some((transfer, why, now));
            }
            Ok(()) if version.is_draft() => (self.copied_ahead, self.refused) = (Some(to.since), None),
            Ok(()) => (self.sent, self.refused) = (Some((version, now)), None),
        }
    }

    pub fn is_busy(&self) -> bool {
        self.under_way.is_some()
    }

    pub fn copied_ahead(&self) -> Option<Revision> {
        self.copied_ahead
    }

    pub fn refusal(&self) -> Option<(RecipientId, &String)> {
        self.refused.as_ref().map(|(it, why, _)| (it.to, why))
    }

    /// This version, or a later one.
    pub fn has_refused(&self, version: VersionId) -> bool {
        self.refused.as_ref().is_some_and(|(it, ..)| it.version >= Some(version))
    }
}
