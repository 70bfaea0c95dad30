//! The free shards that may not go to just any worker: they have volumes, state or a standby, or have just failed.

use std::collections::BTreeMap;

use super::{moves::Moves, placement::Place};
use crate::{
    engine::{
        Cluster, Map, MemberId, Tick,
        ledger::{Shard, ShardTable},
    },
    protocol::ShardId,
};

/// Grants those that can have their way, and pins those that must wait for room. The others stay free.
pub(super) fn grant(
    table: &mut ShardTable,
    places: &mut [Place],
    takers: &[MemberId],
    cluster: &Cluster,
    tick: &mut Tick,
) {
    let is_particular =
        |it: &Shard| it.home.is_some() || it.failed_on.is_some() || it.standby.is_some() || it.copies.is_some();
    let particular = table.select(|ShardId(at), shard| places[at as usize] == Place::Free && is_particular(shard));
    if particular.is_empty() {
        return;
    }
    let homes = takers.iter().take_while(|_| cluster.settings.has_volumes);
    let homes: BTreeMap<_, _> = homes.filter_map(|id| Some((cluster.index_of(*id)?, *id))).collect();
    let mut room: Map<_, _> = takers.iter().map(|id| (*id, cluster.settings.shard_cap())).collect();
    let take = |room: &mut Map<MemberId, usize>, id| _ = room.entry(id).and_modify(|it| *it = it.saturating_sub(1));
    places.iter().filter_map(Place::worker).for_each(|id| take(&mut room, id));
    let node = |id| cluster.members.get(&id).and_then(|it| cluster.pods.of(it)?.node.as_ref());

    for number in particular {
        let shard = &table[number.0 as usize];
        // How far a worker is from the last failure.
        let distance = |id| shard.failed_on.map(|failed| (node(id) != node(failed), id != failed));
        let farthest = shard.failed_on.and_then(|_| takers.iter().map(|id| distance(*id)).max()?);
        let suits = |id: &MemberId| distance(*id) == farthest && room.get(id).is_some_and(|room| *room > 0);
        let home = shard.home.and_then(|index| homes.get(&index).copied());
        let roomiest = || room.iter().filter(|it| suits(it.0)).max_by_key(|it| it.1).map(|it| *it.0);
        let nearest = shard.sources().chain(shard.standby.map(|it| it.to)).find(suits);
        match home.or(nearest).or_else(|| farthest.and_then(|_| roomiest())) {
            Some(to) => {
                Moves::grant(table, number, to, cluster, tick);
                take(&mut room, to);
                places[number.0 as usize] = Place::Bound(to);
            }
            None if farthest.is_some() => places[number.0 as usize] = Place::Pinned,
            None => {}
        }
    }
}
