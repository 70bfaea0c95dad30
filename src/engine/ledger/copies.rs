//! What is stored of a shard's state directory: who has which version. The orders to copy follow from that.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_with::{As, Same};

use super::{Ledger, Link, MemberId, Shard, form};
use crate::protocol::{
    Recipient, RecipientId, ReplacedCheckpoint, Revision, ShardId, ShardOrders, Token, VersionId, is_default,
};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(in crate::engine) struct Copies {
    /// That of the latest grant. A version that is made under an earlier one and is not here yet never counts.
    pub token: Token,
    /// The newest that counts, of each member that has one.
    #[serde(default, skip_serializing_if = "is_default", with = "As::<BTreeMap<Same, form::VersionId>>")]
    pub kept: BTreeMap<MemberId, VersionId>,
}

impl Shard {
    /// The version that it starts from.
    pub fn newest_version(&self) -> Option<VersionId> {
        self.copies.as_ref()?.kept.values().max().copied()
    }

    pub fn version_at(&self, id: MemberId) -> Option<VersionId> {
        self.copies.as_ref()?.kept.get(&id).copied()
    }

    /// The members that have the newest version.
    pub fn sources(&self) -> impl Iterator<Item = MemberId> {
        let (kept, newest) = (self.copies.iter().flat_map(|it| &it.kept), self.newest_version());
        kept.filter(move |(_, version)| Some(**version) == newest).map(|(id, _)| *id)
    }

    /// Whether its holder has yet to get the version that it is to start from.
    pub fn awaits_state(&self) -> bool {
        let awaited = self.grant.zip(self.newest_version());
        // While it runs, its standby may report a version a moment before it does.
        awaited.is_some_and(|(grant, it)| {
            (it.token < grant.token || !grant.running) && self.version_at(grant.holder) != Some(it)
        })
    }

    /// The members that should have the newest version: the holder, a move's target, and the standby.
    pub fn custodians(&self) -> impl Iterator<Item = Link> + use<> {
        let holder = self.grant.map(|it| Link { to: it.holder, since: Revision(it.token.0) });
        [holder, self.incoming().map(|it| Link { to: it.to, since: it.since }), self.standby].into_iter().flatten()
    }

    fn sender(&self) -> Option<MemberId> {
        let holder = self.grant.filter(|_| !self.awaits_state()).map(|grant| grant.holder);
        // The last holder may be half way through sending it already.
        holder.or_else(|| self.sources().min_by_key(|id| self.standby.is_some_and(|it| it.to == *id)))
    }
}

impl Link {
    pub fn recipient(self) -> RecipientId {
        RecipientId { member: self.to.0, since: self.since }
    }
}

impl Ledger {
    /// Each member's part in keeping one shard's directory.
    pub(super) fn shard_orders(&self, number: ShardId, shard: &Shard) -> BTreeMap<MemberId, ShardOrders> {
        let Some(Copies { token, kept }) = shard.copies.as_deref() else { return BTreeMap::new() };
        let (sender, newest) = (shard.sender(), shard.newest_version());
        let key = sender.and_then(|id| Some(self.members.get(&id)?.peer.as_ref()?.key));
        let replaced = shard
            .replaced
            .as_deref()
            .map(|it| ReplacedCheckpoint { before: it.before, checkpoint: it.checkpoint.clone() });
        let common = ShardOrders { shard: number, token: *token, newest, replaced, ..Default::default() };
        let part = |id| ShardOrders { keep: shard.version_at(id), ..common.clone() };
        let mut orders = BTreeMap::from_iter(kept.keys().copied().chain(sender).map(|id| (id, part(id))));
        let mut recipients = Vec::<Recipient>::new();
        for link @ Link { to, .. } in shard.custodians().filter(|it| Some(it.to) != sender) {
            let Some(member) = self.members.get(&to).filter(|it| it.keeps_shard_state()) else { continue };
            orders.insert(to, ShardOrders { sender: key, ..part(to) });
            if recipients.iter().all(|it| it.id.member != to.0) {
                recipients.push(Recipient {
                    id: link.recipient(),
                    address: member.address.clone(),
                    peer: member.peer.clone(),
                    has: shard.version_at(to),
                    standby: shard.standby.is_some_and(|it| it.to == to),
                    ahead: shard.keeper() == sender && shard.next.is_some_and(|it| it.copying && it.to == to),
                });
            }
        }
        if let Some(own) = sender.and_then(|id| orders.get_mut(&id)) {
            own.recipients = recipients;
        }
        orders
    }
}
