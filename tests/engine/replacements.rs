//! A checkpoint that a person sets, and what is remembered of each shard for people.

use elastic_cluster::{
    agent::Part,
    engine::{CheckpointRequest, Directive, Outcome, ShardState},
    protocol::{Checkpoint, Event, FailureReason, Revision, ShardId},
};
use serde_json::{Value, json};

use crate::world::{World, number};

/// The simulator takes a lower number for lost work.
const HIGH: u64 = 1 << 40;

fn service(shards: Value) -> Value {
    json!({"replicas": 2, "process": {"mode": "PerShard"}, "shards": shards})
}

fn revision(world: &World) -> Revision {
    world.api.ledger.as_ref().unwrap().record.as_ref().unwrap().revision()
}

fn request(world: &World, shard: &str, checkpoint: impl ToString) -> CheckpointRequest {
    let (after, checkpoint) = (revision(world), Some(Checkpoint::new(checkpoint.to_string())));
    CheckpointRequest { id: format!("{:?}", world.now), after, shard: shard.into(), checkpoint }
}

/// Returns the refusal.
fn set(world: &mut World, request: CheckpointRequest) -> Option<String> {
    let receipt = |world: &World| world.api.ledger.as_ref()?.record.as_ref()?.checkpoint_receipt().cloned();
    world.request_checkpoint(request.clone());
    world.run_until("it has a receipt", |world| receipt(world).is_some_and(|it| it.id == request.id));
    receipt(world)?.refusal
}

/// The shards that were started from this run on, each with its checkpoint.
fn starts(world: &World, first: usize) -> Vec<(u32, u64)> {
    let start = |part: &Part| match part {
        Part::Shard { shard, checkpoint, .. } => (shard.0, checkpoint.as_ref().map_or(0, number)),
        _ => panic!("it is no shard"),
    };
    world.runs[first..].iter().map(|run| start(&run.part)).collect()
}

fn run_of(world: &World, number: u32) -> usize {
    world.runs.iter().rposition(|run| matches!(run.part, Part::Shard { shard, .. } if shard.0 == number)).unwrap()
}

#[test]
fn the_shard_alone_starts_again_from_it_whatever_it_saves_meanwhile_and_whoever_leads() {
    for seed in 0..40 {
        let mut world = World::settled_with(service(json!({"count": 4})), |world| {
            world.rng.seed(seed);
            world.behaviour.saving = 2.0;
        });
        world.save_files_for(1.0);
        let (first, old, asked) = (world.runs.len(), run_of(&world, 2), request(&world, "2", HIGH));
        world.request_checkpoint(asked);
        let (delay, leader) = (world.between(0.0, 3.0), world.leader().unwrap());
        world.after(delay, move |world| (world.crash_replica(leader), world.start_replica(leader)).1);
        while world.save_file(old).is_some() {
            world.run_for(0.2);
        }
        world.run_for(20.0);
        world.settle();
        assert_eq!(starts(&world, first), [(2, HIGH)], "seed {seed}");
        assert_eq!(world.summary().failures.total, 0);
    }
}

#[test]
fn a_request_that_is_seen_again_after_a_later_one_does_nothing() {
    let mut world = World::settled(service(json!({"count": 2})));
    let earlier = request(&world, "0", HIGH);
    assert_eq!(set(&mut world, earlier.clone()), None);
    world.settle();
    let (first, later) = (world.runs.len(), request(&world, "0", HIGH + 1));
    assert_eq!(set(&mut world, later), None);
    world.settle();
    world.request_checkpoint(earlier);
    world.settle();
    assert_eq!(starts(&world, first), [(0, HIGH + 1)]);
    let told = Event::CheckpointReplaced { shards: "shard 0".into(), bytes: Some(13) };
    assert_eq!(world.events.iter().filter(|it| **it == told).count(), 2);
}

#[test]
fn one_that_is_too_large_or_for_no_shard_is_refused_and_stops_nothing() {
    let mut world = World::settled(service(json!({"count": 128})));
    let first = world.runs.len();
    for (shard, bytes, why) in [("128", 1, "numbered 0 to 127"), ("0", 2_049, "over the limit of 2048")] {
        let asked = request(&world, shard, "1".repeat(bytes));
        assert!(set(&mut world, asked).unwrap().ends_with(why));
        world.settle();
    }
    assert_eq!(starts(&world, first), []);
}

#[test]
fn a_cluster_that_has_failed_takes_one_for_its_restart() {
    let mut fields = service(json!({"count": 1}));
    fields["tolerance"] = json!({"fatalExitCodes": [7], "onExceeded": "Fail"});
    let mut world = World::settled(fields);
    world.exit_run(run_of(&world, 0), 7);
    world.run_until("it fails", |world| matches!(world.summary().outcome, Some(Outcome::Failed(_))));
    world.run_for(30.0);
    let (first, asked) = (world.runs.len(), request(&world, "0", HIGH));
    assert_eq!(set(&mut world, asked), None);
    world.request_restart();
    world.settle();
    assert_eq!(starts(&world, first), [(0, HIGH)]);
}

#[test]
fn an_item_runs_again_whether_it_ended_before_or_just_as_its_checkpoint_was_set() {
    for ends_first in [true, false] {
        let mut world = World::settled(service(json!({"count": 2, "completion": "OnSuccess"})));
        let (first, old) = (world.runs.len(), run_of(&world, 0));
        if ends_first {
            world.exit_run(old, 0);
            world.run_until("it is done", |world| world.shards()[0].state == ShardState::Succeeded);
        }
        let asked = request(&world, "0", HIGH);
        assert_eq!(set(&mut world, asked), None);
        if !ends_first {
            world.exit_run(old, 0);
        }
        world.run_for(30.0);
        assert_eq!(starts(&world, first), [(0, HIGH)]);
    }
}

#[test]
fn a_shard_remembers_its_failures_its_last_move_and_when_it_was_saved() {
    let mut world = World::settled(service(json!({"count": 2})));
    let fresh = world.shards();
    assert!(fresh.iter().all(|it| (it.restarts, &it.last_move, it.checkpoint_time) == (0, &None, None)));

    world.save_file(run_of(&world, 0));
    world.exit_run(run_of(&world, 0), 3);
    world.run_for(10.0);
    let [crashed, untouched] = &world.shards()[..] else { panic!("there are two") };
    assert_eq!((crashed.restarts, &crashed.last_move, crashed.checkpoint_time.is_some()), (1, &None, true));
    assert!(crashed.last_failure.as_ref().unwrap().message.ends_with("a process exited with code 3"));
    assert_eq!(untouched, &fresh[1]);

    world.submit(Directive::Move { shard: ShardId(0).into(), worker: untouched.worker.clone().unwrap() });
    world.settle();
    let moved = world.shards().remove(0);
    assert_eq!((moved.restarts, moved.last_move.map(|it| it.from)), (1, crashed.pod.clone()));

    world.kill_pod(world.runs[run_of(&world, 0)].pod);
    world.settle();
    let lost = world.shards().remove(0);
    assert_eq!((lost.restarts, lost.last_failure.unwrap().reason), (2, FailureReason::ContainerEnded));
}
