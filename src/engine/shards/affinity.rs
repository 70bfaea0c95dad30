//! The free shards that may not go to just any worker: they have volumes, state or a standby, or have just failed.

use std::collections::BTreeMap;

use super::placement::Place;
use crate::{
    engine::{
        Cluster, Map, MemberId,
        ledger::{Shard, ShardTable},
    },
    protocol::ShardId,
};

/// Returns those that can have their way, and pins those that must wait for room. The others stay free.
pub(super) fn place(
    table: &ShardTable,
    places: &mut [Place],
    takers: &[MemberId],
    cluster: &Cluster,
) -> Vec<(ShardId, MemberId)> {
    let is_particular =
        |it: &Shard| it.home.is_some() || it.failed_on.is_some() || it.standby.is_some() || it.copies.is_some();
    let particular = table.select(|ShardId(at), shard| places[at as usize] == Place::Free && is_particular(shard));
    if particular.is_empty() {
        return Vec::new();
    }
    let homes = takers.iter().take_while(|_| cluster.settings.has_volumes);
    let homes: BTreeMap<_, _> = homes.filter_map(|id| Some((cluster.index_of(*id)?, *id))).collect();
    let mut room: Map<_, _> = takers.iter().map(|id| (*id, cluster.settings.shard_cap())).collect();
    let take = |room: &mut Map<MemberId, usize>, id| _ = room.entry(id).and_modify(|it| *it = it.saturating_sub(1));
    places.iter().filter_map(Place::worker).for_each(|id| take(&mut room, id));

    // How far a worker is from a failure, and for each worker with a failure, how far any is.
    let distance = |id, failed| (cluster.node_of(id) != cluster.node_of(failed), id != failed);
    let (mut farthest, mut grants) = (BTreeMap::new(), Vec::new());
    room.retain(|_, room| *room > 0);

    for number in particular {
        let shard = &table[number.0 as usize];
        let away = shard.failed_on.map(|failed| {
            (failed, *farthest.entry(failed).or_insert_with(|| takers.iter().map(|id| distance(*id, failed)).max()))
        });
        let suits = |id: &MemberId| {
            room.get(id).is_some_and(|room| *room > 0)
                && away.is_none_or(|(failed, most)| Some(distance(*id, failed)) == most)
        };
        let home = shard.home.and_then(|index| homes.get(&index).copied());
        let nearest = || shard.sources().chain(shard.standby.map(|it| it.to)).find(suits);
        let roomiest = || away.and_then(|_| room.iter().filter(|it| suits(it.0)).max_by_key(|it| it.1)).map(|it| *it.0);
        match home.or_else(nearest).or_else(roomiest) {
            Some(to) => {
                take(&mut room, to);
                places[number.0 as usize] = Place::Bound(to);
                grants.push((number, to));
            }
            None if away.is_some() => places[number.0 as usize] = Place::Pinned,
            None => {}
        }
    }
    grants
}
