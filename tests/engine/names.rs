//! Shards with names, their variables, and pauses.

use std::collections::BTreeMap;

use elastic_cluster::{
    agent::Part,
    protocol::{Checkpoint, Event, limits},
};
use serde_json::{Value, json};

use crate::{
    shards::loads,
    status::condition,
    world::{Run, World, number},
};

fn tenants(names: &[&str]) -> Value {
    json!({"replicas": 2, "process": {"mode": "PerShard"}, "shards": {"names": names}})
}

/// By name: the shard's number, the checkpoint that it started from, and its variables' values.
type Starts = BTreeMap<String, (u32, Option<u64>, String)>;

fn started<'a>(runs: impl IntoIterator<Item = &'a Run>) -> Starts {
    let start = |run: &Run| match &run.part {
        Part::Shard { shard, checkpoint, name: Some(name), env, .. } => {
            (name.to_string(), (shard.0, checkpoint.as_ref().map(number), env.iter().map(|it| &*it.value).collect()))
        }
        part => panic!("{part:?}"),
    };
    runs.into_iter().map(start).collect()
}

/// Returns what has started within a second of the edit, and how many runs have ended.
fn edit(world: &mut World, shards: Value) -> (Starts, usize) {
    let (runs, began) = (world.runs.len(), world.now);
    world.edit(json!({"shards": shards}));
    world.run_for(1.0);
    (started(&world.runs[runs..]), world.runs.iter().filter(|run| run.ended > Some(began)).count())
}

fn one(name: &str, number: u32, checkpoint: Option<u64>, env: &str) -> Starts {
    [(name.into(), (number, checkpoint, env.into()))].into()
}

fn last_save(world: &World, name: &str) -> Option<u64> {
    world.saves_of(&name.into()).max()
}

#[test]
fn a_newcomer_in_a_removed_names_place_starts_empty_and_that_name_returns_to_its_checkpoint() {
    let mut world = World::settled(tenants(&["acme", "globex", "initech"]));
    assert_eq!(edit(&mut world, json!({"names": ["acme", "initech"]})), ([].into(), 1));
    assert_eq!(edit(&mut world, json!({"names": ["umbrella", "initech", "acme"]})), (one("umbrella", 1, None, ""), 0));

    let (saved, all) = (last_save(&world, "globex"), json!({"names": ["acme", "globex", "initech", "umbrella"]}));
    world.stop_replica(world.leader().unwrap());
    world.settle();
    assert_eq!((saved.is_some(), edit(&mut world, all)), (true, (one("globex", 3, saved, ""), 0)));
    assert_eq!(condition(&world, "Ready").status, "True");
}

#[test]
fn new_variables_restart_their_shard_alone_even_if_they_came_while_no_leader_ran() {
    let mut world = World::settled(tenants(&["acme", "globex"]));
    let env = |value| json!({"env": {"acme": [{"name": "RATE", "value": value}]}});
    assert_eq!(edit(&mut world, env("10")), (one("acme", 0, last_save(&world, "acme"), "10"), 1));

    // The ledger has only their digest.
    world.stop_replica(world.leader().unwrap());
    world.settle();
    assert_eq!(world.runs.len(), 3);
    world.kill_pod(world.runs[2].pod);
    world.settle();
    assert_eq!(started(world.alive())["acme"].2, "10");

    (0..2).for_each(|replica| world.stop_replica(replica));
    world.edit(json!({"shards": env("20")}));
    (0..2).for_each(|replica| world.start_replica(replica));
    world.settle();
    assert_eq!(started(world.alive())["acme"].2, "20");
}

#[test]
fn a_paused_shard_stops_alone_keeps_the_cluster_ready_and_goes_on_where_it_was() {
    let mut world = World::settled(tenants(&["acme", "globex", "initech"]));
    assert_eq!(edit(&mut world, json!({"paused": ["globex", 2]})), ([].into(), 2));
    let counts = world.summary().shards.unwrap();
    assert_eq!((counts.active, counts.paused, &*condition(&world, "Ready").status), (1, 2, "True"));

    let resumed = edit(&mut world, json!({"paused": [2, "globx"]}));
    assert_eq!(resumed, (one("globex", 1, last_save(&world, "globex"), ""), 0));
    let degraded = condition(&world, "Degraded");
    assert_eq!((&*degraded.reason, degraded.message.ends_with("shard globx")), ("UnknownShard", true));
}

#[test]
fn a_name_is_not_added_while_it_would_put_a_checkpoint_over_the_limit_and_the_oldest_removed_one_makes_room() {
    let names = |range: std::ops::Range<u32>| json!({"names": Vec::from_iter(range.map(|it| format!("n{it}")))});
    let mut world = World::settled(json!({"replicas": 1, "process": {"mode": "PerWorker"}, "shards": names(0..64)}));
    let largest = Checkpoint::new(format!("{:04096}", 1 << 30));
    world.in_agent(world.runs[0].pod, |session, _| {
        let duties = Vec::from_iter(session.lease.grants().map(|it| it.0));
        duties.into_iter().for_each(|duty| session.lease.grant_mut(duty).unwrap().keep(largest.clone()));
    });
    world.run_for(10.0);
    assert!(world.shards().iter().all(|it| it.checkpoint_bytes == Some(limits::CHECKPOINT_BYTES)));

    world.edit(json!({"shards": names(0..65)}));
    world.run_for(1.0);
    assert!(condition(&world, "Stalled").message.starts_with("n64 is not added"));

    // A holder that is gone hands in no shorter checkpoint.
    world.allow_a_discard();
    world.kill_pod(world.runs[0].pod);
    world.edit(json!({"shards": names(64..65)}));
    world.settle();
    assert!(world.events.contains(&Event::CheckpointDiscarded { shards: "shard n0".into() }));
    assert_eq!(world.shards().len(), 1);
}

#[test]
fn a_new_worker_gets_its_share_of_the_names_though_the_leader_changes() {
    let mut world = World::settled(tenants(&["a", "b", "c", "d", "e", "f"]));
    world.edit(json!({"replicas": 3}));
    world.run_until("it joins", |world| world.summary().world_size == 3);
    world.crash_replica(world.leader().unwrap());
    world.settle();
    assert_eq!(loads(&world), [2, 2, 2]);
}

#[test]
fn a_ledger_of_the_other_kind_is_left_as_it_is() {
    let mut world = World::settled(tenants(&["acme"]));
    assert_eq!(edit(&mut world, json!({"names": null, "count": 1, "resharding": "Keep"})), ([].into(), 0));
    assert!(condition(&world, "Stalled").message.contains("give shards.names"));
}
