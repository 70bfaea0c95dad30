//! Shards that end.

use std::collections::BTreeSet;

use elastic_cluster::{
    engine::{Outcome, ShardState},
    protocol::{Duty, Event, FailureReason, ShardId, ToleranceRule},
};
use serde_json::{Value, json};

use crate::{
    shards::holders,
    world::{Node, PodId, World, template},
};

fn job(replicas: u32, count: u32, each: u32) -> Value {
    let shards = json!({"count": count, "completion": "OnSuccess", "maxPerWorker": each});
    json!({"replicas": replicas, "process": {"mode": "PerShard"}, "shards": shards})
}

fn run_of(world: &World, shard: u32) -> usize {
    let is_its = |run: &crate::world::Run| run.ended.is_none() && run.duties.contains_key(&Duty::Shard(ShardId(shard)));
    world.runs.iter().position(is_its).expect("it runs")
}

fn pods_of(world: &World, shard: u32) -> Vec<PodId> {
    world.starts.iter().filter(|it| it.2 == Duty::Shard(ShardId(shard))).map(|it| it.1).collect()
}

/// Ends whatever runs, a few times a second, until the cluster has ended.
fn work_off(world: &mut World, succeeds: impl Fn(u32) -> bool) -> Outcome {
    for _ in 0..2_000 {
        if let Some(outcome) = world.try_summary().and_then(|it| it.outcome) {
            return outcome;
        }
        holders(world).into_keys().for_each(|shard| world.end_attempt(run_of(world, shard), succeeds(shard)));
        world.run_for(0.25);
    }
    panic!("{:?}", world.summary())
}

#[test]
fn each_of_many_items_runs_once_through_a_takeover_a_resize_and_a_suspension() {
    let mut world = World::settled(job(4, 200, 2));
    assert_eq!((world.alive().count(), world.summary().idle), (8, None));
    let upheavals: [fn(&mut World); 4] = [
        |world| world.crash_replica(world.leader().unwrap()),
        |world| world.edit(json!({"replicas": 2})),
        |world| world.edit(json!({"suspend": true})),
        |world| world.edit(json!({"suspend": false})),
    ];
    for upheaval in upheavals {
        holders(&world).into_keys().for_each(|shard| world.end_attempt(run_of(&world, shard), true));
        upheaval(&mut world);
        world.settle();
    }
    assert_eq!(work_off(&mut world, |_| true), Outcome::Succeeded);
    let finished = world.runs.iter().filter(|run| run.finished);
    assert_eq!(Vec::from_iter(finished.clone().map(|run| run.part.key())).len(), 200);
    assert_eq!(BTreeSet::from_iter(finished.map(|run| run.part.key())).len(), 200);
    assert!(world.shards().iter().all(|it| it.attempts == 0));
}

#[test]
fn a_failing_item_is_tried_on_other_nodes_and_named_at_the_end_and_a_restart_retries_it_alone() {
    let mut world = World::settled(job(3, 12, 1));
    let Outcome::Failed(verdict) = work_off(&mut world, |shard| shard != 1) else { panic!() };
    assert_eq!((verdict.rule, &*verdict.message), (ToleranceRule::ShardsFailed, "1 of 12 failed: shard 1"));
    let nodes = Vec::from_iter(pods_of(&world, 1).into_iter().map(|pod| world.node_of(pod)));
    assert!(nodes.len() == 3 && nodes[0] != nodes[1] && nodes[1] != nodes[2], "{nodes:?}");
    assert_eq!(world.summary().failures.total, 0);

    let runs = world.runs.len();
    world.request_restart();
    world.settle();
    assert_eq!(work_off(&mut world, |_| true), Outcome::Succeeded);
    assert_eq!(Vec::from_iter(world.runs[runs..].iter().map(|run| run.part.key())), [1]);
}

#[test]
fn an_eviction_is_no_attempt_and_a_killed_worker_is_one() {
    let mut world = World::settled(job(2, 2, 1));
    world.delete_pod(holders(&world)[&0]);
    world.kill_pod(holders(&world)[&1]);
    world.run_for(30.0);
    let shards = Vec::from_iter(world.shards().iter().map(|it| (it.state, it.attempts)));
    assert_eq!(shards, [(ShardState::Active, 0), (ShardState::Active, 1)]);
}

#[test]
fn items_that_are_starting_keep_the_cluster_ready_unless_none_gets_to_run() {
    let mut world = World::settled(job(1, 3, 1));
    world.edit(json!({"process": {"ready": "Reported"}}));
    world.run_for(1.0);
    world.behave(holders(&world)[&0], |it| it.never_ready = true);
    world.end_attempt(0, true);
    assert!(world.run_until("it is told", |world| world.summary().idle.is_some()) > 4.0);
}

#[test]
fn an_item_that_hangs_or_does_not_start_in_time_has_failed_an_attempt() {
    let mut world = World::settled(job(1, 1, 1));
    world.edit(
        json!({"process": {"ready": "Reported", "progressTimeoutSeconds": 2}, "tolerance": {"startTimeoutSeconds": 9}}),
    );
    world.run_for(1.0);
    world.behave(holders(&world)[&0], |it| it.never_ready = true);
    world.in_agent(holders(&world)[&0], |session, now| session.activity.progress.report(Some(ShardId(0)), 1, now));
    world.run_until("it is given up", |world| world.summary().outcome.is_some());
    let reason = |it: &Event| if let Event::AttemptFailed { failure, .. } = it { Some(failure.reason) } else { None };
    let (hung, late) = (FailureReason::ProgressStalled, FailureReason::StartTimedOut);
    assert_eq!(Vec::from_iter(world.events.iter().filter_map(reason)), [hung, late, late]);
}

#[test]
fn items_that_are_added_after_the_end_wait_for_a_restart() {
    let mut world = World::settled(job(1, 1, 1));
    assert_eq!(work_off(&mut world, |_| true), Outcome::Succeeded);
    world.edit(json!({"shards": {"count": 2, "resharding": "Keep"}}));
    world.run_for(5.0);
    assert_eq!((world.shards().len(), world.runs.len()), (1, 1));
    world.request_restart();
    world.settle();
    assert_eq!(
        (work_off(&mut world, |_| true), world.runs.len(), world.runs[1].part.key()),
        (Outcome::Succeeded, 2, 1)
    );
}

#[test]
fn a_fatal_exit_code_leaves_no_second_attempt() {
    let mut world =
        World::settled_with(job(2, 2, 1), |world| world.edit(json!({"tolerance": {"fatalExitCodes": [1]}})));
    world.end_attempt(run_of(&world, 0), false);
    world.run_for(5.0);
    assert_eq!((world.shards()[0].state, world.summary().exceeded.is_some()), (ShardState::Failed, true));
}

#[test]
fn idle_workers_are_shed_and_the_busy_one_runs_on_whatever_its_rank() {
    let mut world = World::settled(job(4, 4, 1));
    let (&last, &pod) = holders(&world).iter().find(|(_, pod)| **pod == world.pod_of_rank(3)).unwrap();
    (0..4).filter(|it| *it != last).for_each(|shard| world.end_attempt(run_of(&world, shard), true));
    world.run_for(20.0);
    assert_eq!((world.running_pods(), world.runs.len(), world.alive().count()), (vec![pod], 4, 1));
}

#[test]
fn an_item_that_ends_while_its_worker_is_cut_off_is_not_run_again() {
    let mut world = World::settled(job(1, 1, 1));
    let pod = holders(&world)[&0];
    world.network.isolated.insert(Node::Pod(pod));
    world.capacity = 0;
    world.end_attempt(0, true);
    world.run_for(20.0);
    world.network.heal();
    world.run_until("it ends", |world| world.summary().outcome == Some(Outcome::Succeeded));
    assert_eq!(world.runs.len(), 1);
}

#[test]
fn a_rollout_ends_though_no_item_lasts_as_long_as_a_trial_and_a_bad_version_uses_up_no_attempts() {
    let mut world = World::settled(job(2, 2_000, 2));
    world.behaviour.crashes_after = Some(0.01);
    world.edit(json!({"template": template("bad")}));
    world.run_until("it pauses", |world| world.summary().paused.is_some());
    assert!(!world.events.iter().any(|it| matches!(it, Event::AttemptFailed { .. })));

    world.behaviour.crashes_after = None;
    world.edit(json!({"template": template("good")}));
    for _ in 0..60 {
        holders(&world).into_keys().for_each(|shard| world.end_attempt(run_of(&world, shard), true));
        world.run_for(0.5);
    }
    assert!(!world.summary().rolling);
}
