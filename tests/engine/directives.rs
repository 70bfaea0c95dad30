//! What a person asks for: a promotion, a move, a drain.

use elastic_cluster::{
    engine::Directive,
    protocol::{ShardId, WorkerName},
};
use serde_json::json;

use crate::{
    moves::longest_gap,
    shards::{holders, loads, moves_since, service},
    world::World,
};

/// Returns the refusal.
fn direct(world: &mut World, directive: Directive) -> Option<String> {
    let id = world.submit(directive);
    world.run_until("it has a receipt", |world| world.summary().receipt.is_some_and(|it| it.id == id));
    world.summary().receipt?.refusal
}

fn promote(worker: &WorkerName) -> Directive {
    Directive::Promote { worker: Some(worker.clone()) }
}

#[test]
fn a_promoted_worker_takes_the_role_in_a_new_term_and_no_shard_moves() {
    let mut world = World::settled(service(3, 6));
    let (began, line, term) = (world.now, world.line(), world.summary().coordinator.unwrap().term);
    assert_eq!(direct(&mut world, promote(&line[2])), None);
    world.settle();
    assert_eq!(world.line(), [2, 0, 1].map(|place| line[place].clone()));
    let summary = world.summary();
    assert!(summary.coordinator.unwrap().term > term);
    assert_eq!(summary.rescales.last().unwrap().reason, format!("{} was promoted", line[2]));
    assert!(moves_since(&world, began).is_empty());
}

#[test]
fn the_earlier_original_does_not_take_a_promoted_workers_role_back() {
    let mut world = World::settled(service(3, 6));
    let (line, first) = (world.line(), world.pod_of_rank(0));
    assert_eq!(direct(&mut world, Directive::Promote { worker: None }), None);
    world.settle();
    world.kill_pod(first);
    world.settle();
    assert_eq!(world.line(), [1, 2, 0].map(|place| line[place].clone()));
}

#[test]
fn a_promotion_restarts_ranks_once_at_no_charge_even_across_a_change_of_leader() {
    let fields = json!({"replicas": 3, "process": {"mode": "PerRank"}});
    let mut world = World::settled_with(fields, |world| world.behaviour.saving = 3.0);
    let (epoch, promoted) = (world.epoch(), world.line()[2].clone());
    assert_eq!(direct(&mut world, promote(&promoted)), None);
    world.crash_replica(world.leader().unwrap());
    world.settle();
    let summary = world.summary();
    assert_eq!((summary.epoch.0, summary.failures.total), (epoch.0 + 1, 0));
    assert_eq!((&summary.succession[0].worker, summary.succession[0].rank), (&promoted, 0));
}

#[test]
fn a_shard_stays_where_it_was_sent_and_another_makes_way() {
    let mut fields = service(2, 6);
    fields["shards"]["balance"] = json!({"maxConcurrentMoves": 1});
    let mut world = World::settled(fields);
    let (began, last) = (world.now, 5);
    let rank = u32::from(holders(&world)[&last] == world.pod_of_rank(0));
    let worker = world.line()[rank as usize].clone();
    assert_eq!(direct(&mut world, Directive::Move { shard: ShardId(last).into(), worker }), None);
    world.settle();
    assert_eq!(holders(&world)[&last], world.pod_of_rank(rank));
    assert_eq!((loads(&world), moves_since(&world, began).len()), (vec![3, 3], 2));
}

#[test]
fn a_drained_worker_hands_its_shards_over_and_is_replaced_at_no_charge() {
    let mut world = World::settled(service(3, 6));
    let (worker, pod) = (world.line()[1].clone(), world.pod_of_rank(1));
    world.submit(Directive::Drain { worker });
    assert!(longest_gap(&mut world, "it holds nothing", |world| holders(world).values().all(|it| *it != pod)) < 0.1);
    world.settle();
    assert_eq!((loads(&world), world.summary().failures.total), (vec![2, 2, 2], 0));
}

#[test]
fn a_move_that_is_asked_for_during_a_takeover_is_not_refused_for_want_of_news() {
    let mut spec = service(2, 2);
    spec["process"] = json!({"mode": "PerWorker", "ready": "Reported"});
    let mut world = World::settled_with(spec, |world| (world.crowded, world.behaviour.preparing) = (true, Some(0.1)));
    // Each leader takes another time to list the pods.
    for worker in ["demo-1", "demo-0"].repeat(6) {
        let leader = world.leader().unwrap();
        world.stop_replica(leader);
        let id = world.submit(Directive::Move { shard: ShardId(0).into(), worker: worker.into() });
        let receipt = |world: &World| world.try_summary()?.receipt.filter(|it| it.id == id);
        world.run_until("it has a receipt", |world| receipt(world).is_some());
        assert_eq!(receipt(&world).unwrap().refusal, None);
        world.start_replica(leader);
        world.settle();
    }
}

#[test]
fn a_directive_is_carried_out_once_however_long_it_stands() {
    let mut world = World::settled(service(3, 6));
    assert_eq!(direct(&mut world, Directive::Promote { worker: None }), None);
    world.settle();
    let epoch = world.epoch();
    world.crash_replica(world.leader().unwrap());
    world.run_for(30.0);
    assert_eq!(world.epoch(), epoch);
}

#[test]
fn a_refusal_says_why_and_changes_nothing() {
    let mut fields = service(2, 4);
    (fields["spares"], fields["shards"]["maxPerWorker"]) = (json!(1), json!(2));
    let mut world = World::settled(fields);
    let (began, epoch, line) = (world.now, world.epoch(), world.line());
    let spare = (0..3).map(|it| WorkerName::from(format!("demo-{it}"))).find(|it| !line.contains(it)).unwrap();
    let foreign = *holders(&world).iter().find(|(_, pod)| **pod != world.pod_of_rank(0)).unwrap().0;
    let to_first = |shard| Directive::Move { shard: ShardId(shard).into(), worker: line[0].clone() };
    for (directive, refusal) in [
        (Directive::Drain { worker: "nobody".into() }, "there is no worker nobody".into()),
        (promote(&spare), format!("{spare} is Spare, not Active")),
        (to_first(4), "there is no shard 4: they are numbered 0 to 3".into()),
        (to_first(foreign), format!("{} has 2 shards, which is maxPerWorker", line[0])),
    ] {
        assert_eq!(direct(&mut world, directive), Some(refusal));
    }
    world.settle();
    assert_eq!((world.epoch(), moves_since(&world, began)), (epoch, vec![]));
}

#[test]
fn a_directive_does_not_hit_the_successor_of_the_pod_that_it_named() {
    let mut world = World::settled(service(2, 4));
    let meant = world.summary().succession.remove(1);
    world.kill_pod(world.pod_of_rank(1));
    world.settle();
    let pods = world.running_pods();
    world.submit_for(Directive::Drain { worker: meant.worker }, Some(meant.pod.clone()));
    world.settle();
    assert!(
        world.summary().receipt.unwrap().refusal.unwrap().starts_with(&format!("it was meant for pod {}", meant.pod))
    );
    assert_eq!(world.running_pods(), pods);
}

#[test]
fn a_directive_that_is_left_on_a_recreated_cluster_is_not_carried_out_again() {
    let mut world = World::settled(service(2, 4));
    assert_eq!(direct(&mut world, Directive::Drain { worker: "demo-1".into() }), None);
    world.delete_resource();
    world.run_for(5.0);
    world.create_resource();
    world.settle();
    assert_eq!((world.summary().receipt.unwrap().refusal.is_some(), world.epoch().0), (true, 1));
}
