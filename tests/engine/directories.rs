//! PerRank: who keeps the versions of a pod's state directory, and who inherits it.

use elastic_cluster::protocol::Event;
use serde_json::json;

use crate::{
    ranks::job,
    world::{Files, PodId, World, template},
};

/// Each pod has one file, with its own number.
fn with_files(replicas: u32, prepare: impl FnOnce(&mut World)) -> World {
    let mut world = World::settled_with(job(replicas), prepare);
    world.running_pods().into_iter().for_each(|pod| _ = world.disk(pod).files.insert(pod));
    world
}

fn pods_that_run(world: &World) -> Vec<PodId> {
    world.alive().map(|run| run.pod).collect()
}

/// What the next ranks find between them, at the moment that they run.
fn found_by_next_ranks(world: &mut World) -> Files {
    let last = world.epoch();
    let all_run = |world: &World| {
        let first = world.alive().find(|run| run.epoch > last);
        first.is_some_and(|it| world.alive().filter(|run| run.epoch == it.epoch).count() == it.world_size as usize)
    };
    world.run_until("the next ranks run", all_run);
    pods_that_run(world).into_iter().flat_map(|pod| world.disk(pod).files.clone()).collect()
}

fn warnings(world: &World) -> Vec<String> {
    let is_warning = |event: &&Event| matches!(event, Event::StateLost { .. } | Event::StateRefused { .. });
    world.events.iter().filter(is_warning).map(Event::to_string).collect()
}

#[test]
fn no_planned_change_loses_a_file_whatever_befalls_the_operator() {
    for seed in 0..40 {
        let mut world = with_files(3, |world| world.rng.seed(seed));
        world.edit(json!({"stability": {"windowSeconds": 0}}));
        let mut written = Files::from_iter(world.running_pods());
        for round in 100..104 {
            let (pods, size) = (pods_that_run(&world), world.summary().world_size);
            let pod = pods[world.rng.usize(..pods.len())];
            written.insert(round);
            if world.rng.bool() {
                world.commit(pod, round)
            } else {
                _ = world.disk(pod).files.insert(round)
            }
            world.copy_seconds = world.rng.f64() * 2.0;
            match world.rng.u8(..4) {
                0 => world.edit(json!({"replicas": size % 4 + 1})),
                1 => world.edit(json!({"template": template(&round.to_string())})),
                2 => world.delete_pod(pod),
                _ => pods.into_iter().for_each(|pod| world.delete_pod(pod)),
            }
            let (delay, leader) = (world.between(0.0, 3.0), world.leader().unwrap());
            world.after(delay, move |world| (world.stop_replica(leader), world.start_replica(leader)).1);
            assert_eq!(found_by_next_ranks(&mut world), written, "seed {seed}, round {round}");
            world.run_for(4.0);
            world.settle();
        }
        assert_eq!(warnings(&world), [""; 0], "seed {seed}");
    }
}

#[test]
fn versions_are_kept_on_another_node_and_the_last_is_inherited_after_a_kill() {
    let mut world = World::settled_with(job(4), |world| world.nodes.count = 2);
    let pods = pods_that_run(&world);
    pods.iter().for_each(|pod| world.commit(*pod, *pod));
    world.run_for(2.0);
    for pod in &pods {
        let keepers = pods.iter().filter(|other| world.disks[other].copies.values().any(|it| it.contains(pod)));
        assert_eq!(Vec::from_iter(keepers.map(|it| world.node_of(*it) != world.node_of(*pod))), [true]);
    }
    world.disk(pods[0]).files.insert(99);

    world.kill_pod(pods[0]);

    assert_eq!((found_by_next_ranks(&mut world), warnings(&world)), (Files::from_iter(pods), Vec::new()));
}

#[test]
fn the_ranks_wait_for_a_slow_copy_and_status_says_so() {
    let mut world = with_files(2, |world| world.copy_seconds = 20.0);
    world.delete_pod(world.pod_of_rank(1));
    world.run_for(15.0);
    assert_eq!((world.alive().count(), &*world.summary().idle.unwrap().reason), (0, "CopyingState"));
}

#[test]
fn a_copy_that_outlasts_the_grace_is_given_up_for_the_last_version() {
    let mut world = with_files(2, |_| {});
    let leaving = world.pod_of_rank(1);
    world.commit(leaving, 98);
    world.run_for(2.0);
    (world.copy_seconds, _) = (600.0, world.disk(leaving).files.insert(99));

    world.delete_pod(leaving);

    let found = found_by_next_ranks(&mut world);
    assert_eq!((found.contains(&98), found.contains(&99), warnings(&world).len()), (true, false, 1));
}

#[test]
fn a_keeper_that_leaves_holds_on_to_its_copy_until_another_pod_has_one() {
    for new_template in [false, true] {
        let mut world = World::settled(job(3));
        let (owner, pods) = (world.pod_of_rank(0), pods_that_run(&world));
        world.commit(owner, 99);
        world.run_for(2.0);
        let keeper = pods.into_iter().find(|pod| !world.disk(*pod).copies.is_empty()).unwrap();
        world.copy_seconds = 10.0;
        if new_template {
            world.edit(json!({"template": template("v2")}))
        } else {
            world.delete_pod(keeper)
        }
        world.run_until("the ranks have stopped", |world| world.alive().all(|run| run.epoch.0 > 1));
        world.run_for(1.0);

        world.kill_pod(owner);

        world.run_for(40.0);
        assert!(pods_that_run(&world).iter().any(|pod| world.disk(*pod).files.contains(&99)), "{new_template}");
    }
}

#[test]
fn the_last_pod_of_a_selector_waits_for_its_successor() {
    let mut spec = job(1);
    (spec["template"], spec["replicas"], spec["selector"]) =
        (json!(null), json!(null), json!({"matchLabels": {"a": "b"}}));
    let mut world = World::settled_with(spec, |world| world.deployment = 1);
    let pod = world.pod_of_rank(0);
    (world.deployment, _) = (0, world.disk(pod).files.insert(99));
    world.delete_pod(pod);
    world.run_for(5.0);
    world.deployment = 1;
    assert_eq!(found_by_next_ranks(&mut world), Files::from([99]));
}

#[test]
fn an_heir_with_a_full_disk_is_passed_over() {
    for full in [0, 1] {
        let mut world = with_files(3, |_| {});
        let (all, full) = (Files::from_iter(world.running_pods()), world.pod_of_rank(full));
        world.disk(full).is_full = true;
        world.edit(json!({"replicas": 2}));
        assert_eq!(found_by_next_ranks(&mut world), all);
        assert!(warnings(&world).iter().all(|it| it.ends_with("the disk is full")));
    }
}

#[test]
fn a_directory_that_no_pod_can_take_is_lost_with_an_event_and_holds_nothing_up() {
    let mut world = with_files(1, |_| {});
    world.edit(json!({"suspend": true}));
    assert!(world.run_until("the pod has gone", |world| world.api.pods().count() == 0) < 3.0);
    assert_eq!(warnings(&world), ["the state directory of demo-0 is lost: no pod can take it"]);
}

#[test]
fn a_job_takes_its_last_missing_pod_in_without_the_window() {
    let mut world = World::settled(job(3));
    world.kill_pod(world.pod_of_rank(1));
    world.run_until("two run", |world| world.alive().all(|run| run.world_size == 2) && world.alive().count() == 2);
    assert!(world.run_until("three run", |world| world.alive().count() == 3) < 5.0);
}
