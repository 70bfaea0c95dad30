//! The coordinator, and who follows it.

use elastic_cluster::{
    engine::Ending,
    protocol::{Duty, Epoch, Token},
};
use serde_json::json;

use crate::world::{PodId, World};

fn acting(world: &World) -> Option<(PodId, Token)> {
    world.alive().find_map(|run| Some((run.pod, *run.duties.get(&Duty::Coordinator)?)))
}

fn state_at(world: &World, pod: PodId) -> String {
    world.global_state(pod).unwrap().value.text().into()
}

#[test]
fn position_two_takes_over_with_the_state_and_hands_both_back_to_the_original() {
    let mut world = World::settled(json!({"replicas": 3}));
    let (line, (first, term)) = (world.line(), acting(&world).unwrap());
    world.publish_state(first, &json!({"step": 1}));
    world.run_for(0.1);
    world.kill_pod(first);

    world.run_until("a successor acts", |world| acting(world).is_some());
    let (second, next_term) = acting(&world).unwrap();
    assert_eq!((&world.line()[..], world.pod_of_rank(0)), (&line[1..], second));
    assert!(next_term > term);
    assert_eq!(state_at(&world, second), r#"{"step":1}"#);
    world.publish_state(second, &json!({"step": 2}));

    world.settle();
    let (returned, last_term) = acting(&world).unwrap();
    assert_eq!((world.line(), world.pod_of_rank(0)), (line, returned));
    assert!(last_term > next_term);
    let state = world.global_state(returned).unwrap();
    assert_eq!((state.value.text(), state.term, state.active_workers), (r#"{"step":2}"#, next_term, 2));
}

#[test]
fn without_resumption_the_original_returns_to_the_end_of_the_line() {
    let mut world = World::settled(json!({"replicas": 3, "succession": {"resumption": "Never"}}));
    let mut line = world.line();
    world.kill_pod(world.pod_of_rank(0));
    world.settle();
    line.rotate_left(1);
    assert_eq!(world.line(), line);
}

#[test]
fn an_acting_coordinator_that_will_not_hand_back_is_killed_first() {
    let mut world = World::settled_with(json!({"replicas": 2}), |world| world.behaviour.stubborn = true);
    let second = world.pod_of_rank(1);
    world.kill_pod(world.pod_of_rank(0));
    world.run_until("the original is back", |world| world.epoch() == Epoch(3));
    let took = world.run_until("it acts", |world| acting(world).is_some_and(|(pod, _)| pod != second));
    assert!((30.0..30.1).contains(&took), "{took}");
    assert_eq!(world.alive().filter(|run| run.pod == second).count(), 1, "its process is started again");
}

#[test]
fn scaling_down_removes_the_coordinator_last() {
    let mut world = World::settled(json!({"replicas": 5}));
    let coordinator = acting(&world);
    world.edit(json!({"replicas": 1}));
    world.settle();
    assert_eq!((acting(&world), world.running_pods().len()), (coordinator, 1));
}

#[test]
fn a_container_that_restarts_in_its_pod_inherits_nothing_and_is_not_mistaken_for_the_one_that_ended() {
    let fields =
        json!({"template": null, "selector": {"matchLabels": {"app": "demo"}}, "succession": {"resumption": "Never"}});
    let mut world = World::settled_with(fields, |world| world.deployment = 2);
    let (first, _) = acting(&world).unwrap();
    world.kill_pod(first);
    assert!(world.run_until("a successor acts", |world| acting(world).is_some()) < 1.0);
    world.settle();
    assert_eq!((world.pod_of_rank(1), world.summary().failures.total), (first, 1));
}

#[test]
fn a_restart_of_a_sidecars_application_is_one_failure_and_no_proof() {
    let fields = json!({"template": null, "selector": {"matchLabels": {"app": "demo"}}});
    let mut world = World::settled_with(fields, |world| (world.deployment, world.sidecars) = (2, true));
    let term = |world: &World| world.summary().coordinator.and_then(|it| it.term);
    let (first, ending) =
        (term(&world), Ending { witnessed: Some(world.time()), exit_code: Some(1), ..Ending::default() });
    world.report(world.pod_of_rank(0), |pod| pod.ended = Some(ending));
    assert!(world.run_until("the next term", |world| term(world) > first) > 8.0);
    world.settle();
    assert_eq!((world.summary().world_size, world.summary().failures.total), (2, 1));
}
