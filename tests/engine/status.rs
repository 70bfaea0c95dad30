//! What the conditions say while work does not run, and while the spec is not met.

use std::cell::Cell;

use elastic_cluster::resource::ClusterStatus;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use serde_json::json;

use crate::{
    ranks::job,
    shards::service,
    world::{Behaviour, Node, World, seconds, template},
};

pub fn condition(world: &World, kind: &str) -> Condition {
    let status = ClusterStatus::default().reporting(world.summary(), None, None, jiff::Timestamp::UNIX_EPOCH);
    status.conditions.into_iter().find(|it| it.type_ == kind).unwrap()
}

fn is_unready(world: &World) -> bool {
    world.try_summary().is_some_and(|it| it.idle.is_some())
}

#[test]
fn a_silent_worker_is_named_long_before_it_fails_and_its_shards_are_not_active() {
    for (mut fields, active) in [(service(3, 6), Some(4)), (job(3), None)] {
        fields["tolerance"] = json!({"heartbeatTimeoutSeconds": 60});
        let mut world = World::settled(fields);
        let (worker, writes) = (world.line()[1].clone(), world.api.ledger_writes);
        world.freeze(Node::Pod(world.pod_of_rank(1)), seconds(30.0));
        assert!(world.run_until("it is not ready", is_unready) < 5.1);
        let ready = condition(&world, "Ready");
        assert_eq!((&*ready.reason, ready.message), ("WorkerSilent", format!("{worker} is not heard from")));
        assert_eq!(world.summary().shards.map(|it| it.active), active);

        world.stop_replica(world.leader().unwrap());
        world.run_until("another leads", |world| world.try_summary().is_some());
        assert!(is_unready(&world), "the next leader has no reason to trust it");
        world.run_until("it is ready", |world| !is_unready(world));
        assert_eq!((world.summary().failures.total, world.api.ledger_writes - writes), (0, 3));
    }
}

#[test]
fn a_rank_whose_heartbeats_arrive_and_whose_answers_do_not_is_named_too() {
    let mut fields = job(3);
    fields["tolerance"] = json!({"heartbeatTimeoutSeconds": 60});
    let mut world = World::settled(fields);
    let (worker, pod) = (world.line()[1].clone(), world.pod_of_rank(1));
    world.network.cut.extend((0..2).map(|replica| (Node::Replica(replica), Node::Pod(pod))));
    world.delete_pod(world.pod_of_rank(2));
    let is_named = |world: &World| condition(world, "Ready").message.contains(&format!("{worker} is not heard from"));
    world.run_for(1.0);
    assert!(world.run_until("it is named", is_named) < 10.0);

    world.network.heal();
    world.run_until("it is ready", |world| !is_unready(world));
}

#[test]
fn a_worker_that_vanishes_with_the_leader_is_named_until_its_shards_run_again() {
    let mut world = World::settled(service(3, 6));
    let (worker, pod) = (world.line()[1].clone(), world.pod_of_rank(1));
    world.network.isolated.insert(Node::Pod(pod));
    world.crash_replica(world.leader().unwrap());
    world.force_delete_pod(pod);
    world.run_until("another leads", |world| world.try_summary().is_some());
    world.run_for(3.1);
    assert!(condition(&world, "Ready").message.contains(&format!("{worker} is not heard from")));
    world.run_until("it is ready", |world| !is_unready(world));
    assert_eq!(world.alive().filter(|run| run.pod != pod).count(), 6);
}

#[test]
fn a_healthy_cluster_stays_ready_through_a_takeover() {
    let freeze = |world: &mut World, leader| world.freeze(Node::Replica(leader), seconds(20.0));
    for end in [World::stop_replica, World::crash_replica, freeze] {
        let mut world = World::settled(service(3, 6));
        let (leader, until) = (world.leader().unwrap(), world.now + seconds(30.0));
        end(&mut world, leader);
        world.run_until("it is unready, or time is up", |world| is_unready(world) || world.now > until);
        assert_eq!(world.summary().idle, None);
    }
}

#[test]
fn a_shard_that_keeps_crashing_is_not_active_between_its_crashes() {
    let mut world = World::settled(service(1, 2));
    let crash = |world: &mut World| {
        let runs = world.runs.len();
        world.exit_run(runs - 1, 1);
        world.run_until("it starts again", |world| world.runs.len() > runs);
        world.run_for(2.0);
    };
    crash(&mut world);
    assert!(!is_unready(&world), "one crash is no loop");
    crash(&mut world);
    assert!(condition(&world, "Ready").message.contains("shard 1 keeps crashing on demo-0"));
    assert_eq!(world.summary().shards.unwrap().active, 1);
    assert!((7.9..8.1).contains(&world.run_until("it is ready", |world| !is_unready(world))));
}

#[test]
fn after_a_bad_template_is_reverted_it_is_reconciling_until_the_bad_pods_are_gone() {
    let mut world = World::settled(service(2, 4));
    world.behaviour = Behaviour { crashes_after: Some(1.0), ..Behaviour::default() };
    world.edit(json!({"template": template("crashes at once")}));
    world.run_until("it is stalled", |world| condition(world, "Stalled").status == "True");
    assert_eq!(condition(&world, "Reconciling").status, "True");

    let good = world.running_pods();
    world.behaviour = Behaviour { crashes_after: Some(20.0), saving: 3.0, ..Behaviour::default() };
    world.edit(json!({"template": template("passes its trial")}));
    world.run_until("it serves", |world| world.running_pods().iter().all(|pod| !good.contains(pod)));
    world.run_for(60.0);

    let (bad, stalled) = (world.running_pods(), Cell::new(false));
    world.behaviour = Behaviour::default();
    world.edit(json!({"template": template("v1")}));
    world.run_for(0.1);
    world.run_until("it is reconciled", |world| {
        stalled.set(stalled.get() || condition(world, "Stalled").status == "True");
        condition(world, "Reconciling").status == "False"
    });
    assert_eq!((world.alive().any(|run| bad.contains(&run.pod)), stalled.get()), (false, false));
}
