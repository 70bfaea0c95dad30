//! A new count of shards.

use std::{collections::BTreeMap, time::Duration};

use elastic_cluster::{
    agent::Part,
    protocol::{Checkpoint, Event, Resharding},
};
use serde_json::json;

use crate::{
    shards::{holders, loads, service},
    status::condition,
    world::World,
};

/// Four shards, each of which has stored a checkpoint.
fn with_checkpoints() -> World {
    let mut world = World::settled_with(service(2, 4), |world| world.behaviour.saving = 1.0);
    (0..4).for_each(|run| world.store_checkpoints(run));
    world.settle();
    world
}

fn reshard(world: &mut World, count: u32, how: Option<&str>) -> BTreeMap<u32, Option<Checkpoint>> {
    let began = world.now;
    world.edit(json!({"shards": {"count": count, "resharding": how}}));
    world.run_for(20.0);
    starts_since(world, began)
}

/// What each shard that has started since then started from.
fn starts_since(world: &World, time: Duration) -> BTreeMap<u32, Option<Checkpoint>> {
    let start = |part: &Part| match part {
        Part::Shard { shard, checkpoint, .. } => (shard.0, checkpoint.clone()),
        _ => panic!("{part:?}"),
    };
    world.runs.iter().filter(|run| run.began > time).map(|run| start(&run.part)).collect()
}

fn refusal(world: &World) -> String {
    let stalled = condition(world, "Stalled");
    assert_eq!((&*stalled.status, &*stalled.reason), ("True", "ReshardingRefused"));
    stalled.message
}

#[test]
fn a_count_that_comes_without_a_meaning_stops_nothing_and_lost_shards_still_fail_over() {
    let mut world = with_checkpoints();
    assert!(reshard(&mut world, 5, None).is_empty());
    assert!(refusal(&world).contains("shards.resharding"));
    assert_eq!(
        (condition(&world, "Ready").status, condition(&world, "Reconciling").status),
        ("True".into(), "True".into())
    );

    let began = world.now;
    world.kill_pod(world.pod_of_rank(1));
    world.run_for(5.0);
    assert_eq!((holders(&world).len(), starts_since(&world, began).values().flatten().count()), (4, 2));

    world.edit(json!({"shards": {"count": 4}}));
    world.settle();
    assert_eq!(condition(&world, "Stalled").status, "False");
}

#[test]
fn keep_leaves_the_other_shards_running_and_a_removed_shard_returns_to_its_checkpoint() {
    let mut world = with_checkpoints();
    assert_eq!(reshard(&mut world, 6, Some("Keep")), [(4, None), (5, None)].into());
    assert!(reshard(&mut world, 2, Some("Keep")).is_empty());
    assert_eq!((holders(&world).len(), world.runs.iter().filter(|run| run.signalled.is_none()).count()), (2, 2));

    world.crash_replica(world.leader().unwrap());
    let started = reshard(&mut world, 7, Some("Keep"));
    let resumed: Vec<_> = started.into_iter().map(|(shard, checkpoint)| (shard, checkpoint.is_some())).collect();
    assert_eq!(resumed, [(2, true), (3, true), (4, true), (5, true), (6, false)]);
}

#[test]
fn removing_the_shards_keeps_their_checkpoints_until_the_spec_says_what_they_are_for() {
    let mut world = World::settled(json!({"replicas": 1, "shards": {"count": 2}}));
    world.store_checkpoints(0);
    world.settle();
    world.edit(json!({"shards": null}));
    world.settle();
    world.edit(json!({"shards": {"count": 2}}));
    world.run_for(5.0);
    assert!(holders(&world).is_empty() && refusal(&world).contains("shards.resharding"));
    world.edit(json!({"shards": {"resharding": "Keep"}}));
    world.settle();
    let shards = world.api.ledger.as_ref().unwrap().record.as_ref().unwrap().shards();
    assert_eq!(shards.iter().filter(|it| it.checkpoint_bytes.is_some()).count(), 2);
}

#[test]
fn split_stops_every_shard_and_starts_each_new_one_from_its_parents_last_checkpoint() {
    let mut world = with_checkpoints();
    assert!(reshard(&mut world, 6, Some("Split")).is_empty() && refusal(&world).contains("multiple"));
    let started = reshard(&mut world, 12, Some("Split"));
    let (old, new) = world.runs.split_at(4);
    assert!(old.iter().all(|old| old.ended.unwrap() < new[0].began));
    assert!((0..12).all(|shard| started[&shard].is_some() && started[&shard] == started[&(shard % 4)]));
    assert!((1..4).all(|shard| started[&shard] != started[&0]));
    assert_eq!(loads(&world), [6, 6]);
    assert!(world.events.contains(&Event::Resharded { from: 4, to: 12, resharding: Resharding::Split }));
}

#[test]
fn a_count_under_which_the_checkpoints_would_not_fit_stops_nothing() {
    let mut world = World::settled(json!({"replicas": 1, "shards": {"count": 2}}));
    let mut record = json!(world.api.ledger.as_ref().unwrap().record.as_deref().unwrap());
    record["ledger"]["shards"][1]["checkpoint"] = json!(Checkpoint::new("1".repeat(17)));
    world.api.ledger.as_mut().unwrap().record =
        Some(serde_json::from_str::<elastic_cluster::engine::Record>(&record.to_string()).unwrap().into());
    world.stop_replica(world.leader().unwrap());
    world.settle();
    let starts = world.starts.len();
    for how in ["Split", "Keep"] {
        world.edit(json!({"shards": {"count": 16_384, "resharding": how}}));
        world.run_for(5.0);
        assert!(refusal(&world).ends_with("shard 1 has 17 bytes, and the new count allows 16"));
        assert_eq!((world.starts.len(), holders(&world).len()), (starts, 2));
    }
}

#[test]
fn a_ledger_that_is_restored_under_a_standing_reset_keeps_its_checkpoints() {
    let mut world = with_checkpoints();
    let backup = world.api.ledger.clone().unwrap();
    reshard(&mut world, 3, Some("Reset"));
    let began = world.now;
    world.restore_ledger(&backup);
    world.run_for(200.0);
    assert!(refusal(&world).contains("set it again"));
    assert_eq!(starts_since(&world, began).values().flatten().count(), 4);
}

#[test]
fn reset_discards_every_checkpoint_and_counts_only_once() {
    let mut world = with_checkpoints();
    assert_eq!(reshard(&mut world, 3, Some("Reset")), [(0, None), (1, None), (2, None)].into());
    world.crash_replica(world.leader().unwrap());
    assert!(reshard(&mut world, 30, Some("Reset")).is_empty() && refusal(&world).contains("set it again"));
    assert!(reshard(&mut world, 30, None).is_empty());
    assert_eq!(reshard(&mut world, 30, Some("Reset")).len(), 30);
}
