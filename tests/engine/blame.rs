//! Whether a failure follows the work or stays with the place.

use elastic_cluster::{
    engine::Outcome,
    protocol::{Event, FailureReason, ProcessFailure, ShardId, ToleranceRule},
};
use serde_json::{Value, json};

use crate::{
    shards::{holders, loads, service},
    status::condition,
    world::{Behaviour, Defect, World, spec, template},
};

fn exact_job(replicas: u32) -> Value {
    json!({"replicas": replicas, "process": {"mode": "PerRank"}})
}

fn avoided(world: &World) -> Vec<String> {
    world.try_summary().into_iter().flat_map(|it| it.avoided).map(|it| it.name).collect()
}

fn charges(world: &World) -> usize {
    world.events.iter().filter(|it| matches!(it, Event::FailureCharged(_))).count()
}

/// Every process on the node of this rank crashes from now on.
fn spoil(world: &mut World, rank: u32) -> String {
    let (pod, node) = (world.pod_of_rank(rank), world.node_of(world.pod_of_rank(rank)));
    world.nodes.defects.insert(node.clone(), Defect::Crashes);
    world.exit_processes(pod, 1);
    node
}

fn started_with(fields: Value, defects: &[(&str, Defect)]) -> World {
    let mut world = World::new(0, spec(fields));
    world.nodes.defects = defects.iter().map(|(node, defect)| (node.to_string(), *defect)).collect();
    world.start(2);
    world
}

#[test]
fn a_job_with_a_bad_node_trains_elsewhere_after_two_failures_which_then_no_longer_count() {
    let selected = json!({"template": null, "selector": {"matchLabels": {"app": "demo"}}, "maxWorkers": 3});
    for (extra, deployment) in [(json!({}), 0), (json!({"spares": 1}), 0), (json!({"minWorkers": 1}), 0), (selected, 4)]
    {
        let mut fields = exact_job(3);
        extra.as_object().unwrap().iter().for_each(|(name, value)| fields[name] = value.clone());
        let mut world = World::settled_with(fields, |it| (it.deployment, it.behaviour.collective) = (deployment, true));
        let node = spoil(&mut world, 1);
        let took = world.run_until("the node is avoided", |world| avoided(world) == [node.clone()]);
        world.settle();
        let summary = world.summary();
        assert_eq!((charges(&world), summary.failures.total, summary.world_size), (2, 0, 3), "{extra}");
        assert!(took > 60.0 && world.alive().all(|run| world.node_of(run.pod) != node), "{extra}");
    }
}

#[test]
fn avoidance_outlasts_the_leader_and_ends_after_an_hour() {
    let mut world = World::settled(exact_job(2));
    let node = spoil(&mut world, 0);
    world.run_until("the node is avoided", |world| !avoided(world).is_empty());
    world.crash_replica(world.leader().unwrap());
    world.edit(json!({"replicas": 4}));
    world.run_for(3_500.0);
    assert!(world.alive().count() == 4 && world.alive().all(|run| world.node_of(run.pod) != node));
    assert!((99.0..102.0).contains(&world.run_until("it is used again", |world| avoided(world).is_empty())));
}

#[test]
fn a_broken_program_fails_in_bounded_time_and_no_node_is_blamed() {
    for nodes in [1, 4] {
        let mut world = World::new(0, spec(exact_job(1)));
        (world.nodes.count, world.behaviour.crashes_after) = (nodes, Some(1.0));
        world.start(2);
        let took = world.run_until("it fails", |world| world.try_summary().is_some_and(|it| it.outcome.is_some()));
        let Some(Outcome::Failed(verdict)) = world.summary().outcome else { panic!() };
        assert_eq!((verdict.rule, charges(&world), avoided(&world)), (ToleranceRule::TooManyFailures, 5, vec![]));
        assert!(took < if nodes == 1 { 100.0 } else { 40.0 }, "{took}");
    }
}

#[test]
fn a_job_that_has_no_other_node_says_so_and_goes_back_and_the_node_is_not_blamed() {
    let mut world = World::settled_with(exact_job(4), |world| world.nodes.room = 1);
    let node = spoil(&mut world, 2);
    world.run_for(30.0);
    assert!(condition(&world, "Ready").message.contains(&format!("waits for a node other than {node}")));
    world.nodes.defects.clear();
    world.run_for(300.0);
    assert_eq!((world.alive().count(), avoided(&world)), (4, vec![]));
}

#[test]
fn a_node_on_which_pods_cannot_join_is_avoided_at_no_charge() {
    for defect in [Defect::RejectsPods, Defect::FailsChecks, Defect::NeverStarts] {
        let mut fields = exact_job(3);
        fields["tolerance"] = json!({"startTimeoutSeconds": 100});
        let mut world = started_with(fields, &[("node-0", defect)]);
        world.settle();
        assert_eq!(
            (avoided(&world), charges(&world), world.alive().count()),
            (vec!["node-0".into()], 0, 3),
            "{defect:?}"
        );
    }
}

#[test]
fn pods_that_can_join_nowhere_fail_the_job_and_no_node_is_blamed() {
    for (defect, nodes) in [(Defect::FailsChecks, 1), (Defect::FailsChecks, 4), (Defect::RejectsPods, 4)] {
        let mut world = started_with(exact_job(2), &["node-0", "node-1", "node-2", "node-3"].map(|it| (it, defect)));
        world.nodes.count = nodes;
        world.run_until("it fails", |world| world.try_summary().is_some_and(|it| it.outcome.is_some()));
        assert!(!world.events.iter().any(|it| matches!(it, Event::NodeAvoided(_))), "{defect:?}");
    }
}

#[test]
fn ranks_wait_for_the_check_of_the_worker_that_failed_first_and_a_failed_one_convicts_its_node() {
    let mut world = World::settled_with(exact_job(2), |world| world.with_checks = true);
    let (first, node) = (world.pod_of_rank(1), world.node_of(world.pod_of_rank(1)));
    let fail = |world: &mut World| {
        world.exit_processes(first, 1);
        world.run_for(20.0);
        assert_eq!((world.alive().count(), condition(world, "Ready").reason), (0, "Checking".into()));
    };
    fail(&mut world);
    world.in_agent(first, |session, _| session.activity.checked = session.lease.assignment().unwrap().check);
    world.run_for(100.0);
    assert_eq!(world.alive().count(), 2);

    fail(&mut world);
    let failure = ProcessFailure { reason: FailureReason::CheckFailed, ..ProcessFailure::default() };
    world.in_agent(first, |session, now| session.fail_check(failure, now));
    world.settle();
    assert_eq!((avoided(&world), world.summary().failures.total, world.alive().count()), (vec![node], 1, 2));
}

#[test]
fn shards_that_crash_on_one_new_worker_go_back_and_its_pod_is_replaced_on_another_node() {
    let mut world = World::settled(service(2, 6));
    world.nodes.defects.insert("node-2".into(), Defect::Crashes);
    let old = world.running_pods();
    world.edit(json!({"replicas": 3}));
    world.run_until("a shard has crashed", |world| charges(world) > 0);
    world.run_for(5.0);
    assert!(holders(&world).len() == 6 && holders(&world).values().all(|pod| old.contains(pod)));
    world.run_until("the node is avoided", |world| avoided(world) == ["node-2"]);
    world.settle();
    assert_eq!((loads(&world), world.summary().failures.total), (vec![2; 3], 0));
}

#[test]
fn the_shards_of_a_lone_worker_are_tried_on_a_spare() {
    let mut fields = service(1, 2);
    fields["spares"] = json!(1);
    let mut world = World::settled(fields);
    let node = spoil(&mut world, 0);
    world.run_until("the node is avoided", |world| avoided(world) == [node.clone()]);
    assert_eq!(world.summary().shards.unwrap().active, 2);
}

#[test]
fn an_outage_of_what_all_shards_need_blames_no_node() {
    for outage in [0.1, 0.5, 2.0, 20.0] {
        let mut world = World::settled(service(3, 9));
        let pods = world.running_pods();
        for pod in &pods {
            world.nodes.defects.insert(world.node_of(*pod), Defect::Crashes);
            world.exit_processes(*pod, 1);
            world.run_for(0.02);
        }
        world.run_for(outage);
        world.nodes.defects.clear();
        world.run_for(300.0);
        assert_eq!((avoided(&world), world.running_pods(), loads(&world)), (vec![], pods, vec![3; 3]), "{outage}");
    }
}

#[test]
fn a_shard_that_fails_everywhere_is_failing_and_holds_up_no_rollout() {
    for surge in [1, 0] {
        let mut fields = service(3, 6);
        fields["rollout"] = json!({"maxSurge": surge});
        let mut world = World::new(0, spec(fields));
        world.behaviour = Behaviour { broken_shard: Some(ShardId(0)), ..Behaviour::default() };
        world.start(2);
        world.run_for(200.0);
        world.crash_replica(world.leader().unwrap());
        world.run_for(10.0);
        let (shards, old) = (world.summary().shards.unwrap(), world.running_pods());
        assert_eq!((shards.failing, shards.active, avoided(&world)), (1, 5, vec![]));

        world.edit(json!({"template": template("v2")}));
        let took = world.run_until("it is done", |world| world.running_pods().iter().all(|pod| !old.contains(pod)));
        assert!(took < 55.0, "it paused: {took}");
    }
}

#[test]
fn no_node_is_blamed_for_an_image_that_cannot_be_pulled() {
    let mut fields = service(2, 2);
    fields["tolerance"] = json!({"startTimeoutSeconds": 100});
    let mut world = World::settled(fields);
    world.unpullable = true;
    world.edit(json!({"replicas": 3}));
    world.run_for(450.0);
    world.unpullable = false;
    world.run_for(300.0);
    assert_eq!(world.summary().world_size, 3);
    assert!(!world.events.iter().any(|it| matches!(it, Event::NodeAvoided(_))));
}

#[test]
fn a_job_that_is_pinned_to_its_node_goes_on_there() {
    let mut world = World::settled_with(exact_job(1), |world| world.nodes.pinned = Some("node-0".into()));
    spoil(&mut world, 0);
    world.run_until("it has failed twice", |world| charges(world) == 2);
    world.nodes.defects.clear();
    world.run_for(120.0);
    assert_eq!((world.alive().count(), avoided(&world)), (1, vec![]));
    assert!(world.summary().succession[0].pod.as_str() <= "demo-0-3");
}

#[test]
fn a_restart_ends_avoidance() {
    let mut world = World::settled(exact_job(2));
    spoil(&mut world, 0);
    world.run_until("the node is avoided", |world| !avoided(world).is_empty());
    world.request_restart();
    world.run_for(5.0);
    assert!(avoided(&world).is_empty());
}

#[test]
fn a_service_with_no_other_room_goes_back_to_a_node_that_only_rejected_a_pod() {
    let mut world = World::settled_with(service(3, 3), |world| world.nodes.room = 1);
    world.nodes.defects.insert("node-3".into(), Defect::RejectsPods);
    world.edit(json!({"replicas": 4}));
    world.run_until("the node is avoided", |world| avoided(world) == ["node-3"]);
    world.nodes.defects.clear();
    assert!(world.run_until("all four run", |world| world.summary().world_size == 4) < 120.0);
}

#[test]
fn a_suspicion_that_no_pod_is_left_to_settle_holds_up_no_rollout() {
    let mut fields = service(3, 3);
    fields["rollout"] = json!({"maxSurge": 0});
    let mut world = World::settled_with(fields, |world| world.nodes.room = 1);
    let old = world.running_pods();
    world.nodes.defects.insert("node-3".into(), Defect::RejectsPods);
    world.edit(json!({"replicas": 4, "template": template("v2")}));
    let is_suspected = |world: &World| world.events.iter().any(|it| matches!(it, Event::NodeSuspected { .. }));
    world.run_until("the node is suspected", is_suspected);

    world.edit(json!({"replicas": 3}));
    let took = world.run_until("it is done", |world| world.running_pods().iter().all(|pod| !old.contains(pod)));
    assert!(took < 120.0, "{took}");
}

#[test]
fn a_shard_that_hangs_at_its_start_everywhere_is_failing() {
    let mut fields = service(2, 1);
    (fields["tolerance"], fields["process"]["ready"]) = (json!({"startTimeoutSeconds": 100}), json!("Reported"));
    let mut world = World::new(0, spec(fields));
    world.behaviour.never_ready = true;
    world.start(2);
    world.run_for(280.0);
    assert_eq!((world.summary().shards.unwrap().failing, avoided(&world)), (1, vec![]));
}

#[test]
fn shards_that_had_no_other_worker_leave_the_bad_one_as_soon_as_there_is_one() {
    let mut world = World::settled(service(1, 4));
    spoil(&mut world, 0);
    world.run_until("they are failing", |world| world.summary().shards.unwrap().failing == 4);
    world.edit(json!({"replicas": 2}));
    world.run_until("they all run", |world| world.summary().shards.unwrap().failing == 0);
    world.run_until("the node is avoided", |world| !avoided(world).is_empty());
    world.settle();
    world.exit_processes(world.pod_of_rank(0), 1);
    world.run_until("they have stopped", |world| world.summary().shards.unwrap().active < 4);
    assert_eq!(world.summary().shards.unwrap().failing, 0, "they are cured");
}
