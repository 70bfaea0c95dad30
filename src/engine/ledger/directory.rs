//! What is stored of a pod's state directory: who has it, and where it is going.

use serde::{Deserialize, Serialize};
use serde_with::As;

use super::{Ledger, MemberId, form};
use crate::{
    engine::Map,
    protocol::{CopyId, DirectoryOrders, Peer, ReceiveOrder, Revision, SendOrder, WorkerName, is_default},
};

/// It can outlive its member, for as long as a copy is on its way to an heir.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(in crate::engine) struct Directory {
    pub worker: WorkerName,
    #[serde(with = "As::<form::Peer>")]
    pub peer: Peer,
    #[serde(default, skip_serializing_if = "is_default")]
    pub has_files: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    pub has_version: bool,
    pub stage: Stage,
    /// An earlier keeper, which holds on to its copy until another pod is known to have one.
    #[serde(default, skip_serializing_if = "is_default")]
    pub fallback: Option<Link>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(in crate::engine) enum Stage {
    /// Its own pod has it, and no other.
    Held,
    /// A second pod gets each version.
    Kept(Link),
    /// Its pod is out of the group, and it waits for an heir.
    Orphaned,
    /// It is being sent to its heir. With `kept`, that one may have an earlier version.
    HandingOver { link: Link, kept: bool },
    /// The heir adds what it has received to its own.
    Inheriting(Link),
    /// It has been inherited, or given up.
    Settled,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(in crate::engine) struct Link {
    pub to: MemberId,
    pub since: Revision,
}

impl Stage {
    pub fn link(self) -> Option<Link> {
        match self {
            Self::Kept(link) | Self::HandingOver { link, .. } | Self::Inheriting(link) => Some(link),
            Self::Held | Self::Orphaned | Self::Settled => None,
        }
    }

    /// No ranks start until it has arrived.
    pub fn is_awaited(self) -> bool {
        matches!(self, Self::Orphaned | Self::HandingOver { .. } | Self::Inheriting(_))
    }
}

impl Link {
    pub fn id(self, owner: MemberId) -> CopyId {
        CopyId { directory: owner.0, since: self.since }
    }
}

impl Ledger {
    pub fn awaited_directory(&self) -> Option<&Directory> {
        self.directories.values().find(|it| it.stage.is_awaited())
    }

    pub(super) fn directory_orders(&self) -> Map<MemberId, DirectoryOrders> {
        let mut orders = Map::<_, DirectoryOrders>::default();
        for (owner, Directory { peer, stage, has_version, fallback, .. }) in self.directories.iter() {
            if let Some(link) = fallback {
                let order = ReceiveOrder { copy: link.id(*owner), key: peer.key, last: false };
                orders.entry(link.to).or_default().receive.push(order);
            }
            let own = orders.entry(*owner).or_default();
            (own.alone, own.settled) = (*stage == Stage::Held && *has_version, *stage == Stage::Settled);
            let Some(link) = stage.link() else { continue };
            let (copy, is_sent) = (link.id(*owner), matches!(stage, Stage::Inheriting(_)));
            // The target says where it listens once it has seen its own order.
            let target = self.members.get(&link.to).zip(self.directories.get(&link.to)).filter(|_| !is_sent);
            own.send = target.map(|(member, target)| SendOrder {
                copy,
                address: member.address.clone(),
                peer: target.peer.clone(),
                last: stage.is_awaited(),
            });
            orders.entry(link.to).or_default().receive.push(ReceiveOrder { copy, key: peer.key, last: is_sent });
        }
        orders
    }
}

impl MemberId {
    /// Whose directory is copied.
    pub(in crate::engine) fn of_copy(copy: CopyId) -> Self {
        Self(copy.directory)
    }
}
