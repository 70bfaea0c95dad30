//! PerRank: recovering soon, stopping in order, and what keeps a long run going.

use elastic_cluster::{
    engine::Outcome,
    protocol::{Epoch, FailureReason, ProcessFailure, RescaleKind},
};
use serde_json::json;

use crate::{
    ranks::{job, runs_at},
    status::condition,
    world::{PodId, World, seconds, spec, template},
};

fn fail_rank(world: &mut World, pod: PodId, message: &str) {
    let (epoch, message) = (Some(world.epoch()), Some(message.into()));
    let failure = ProcessFailure { epoch, exit_code: Some(1), message, ..Default::default() };
    world.in_agent(pod, |session, _| session.activity.report_failure(failure));
}

fn report_step(world: &mut World, step: u64) {
    for pod in world.alive().map(|run| run.pod).collect::<Vec<_>>() {
        world.in_agent(pod, |session, now| session.activity.progress.report(None, step, now));
    }
}

/// Three ranks, one killed and one that fails for it, with a kubelet that takes 5 s to tell.
fn killed_unseen() -> (World, PodId) {
    let mut world = World::settled(job(3));
    world.kubelet_lag = seconds(5.0);
    // Into the middle of a long poll.
    world.run_for(0.3);
    let (dead, peer) = (world.pod_of_rank(1), world.pod_of_rank(0));
    world.kill_pod(dead);
    world.exit_processes(peer, 1);
    (world, dead)
}

#[test]
fn a_dropped_connection_and_a_failing_peer_restart_the_ranks_before_the_kubelet_reports() {
    let (mut world, _) = killed_unseen();
    let name = world.summary().succession.iter().find(|it| it.rank == 1).unwrap().worker.clone();
    assert!(world.run_until("two ranks run", runs_at(2, 2)) < 0.3);
    assert_eq!(world.summary().failures.last.unwrap().reason, FailureReason::HeartbeatLost);

    world.run_for(7.0);
    let (failures, rescales) = (world.summary().failures, world.summary().rescales);
    let cause = failures.last.unwrap();
    assert_eq!((failures.total, rescales.iter().any(|it| it.kind == RescaleKind::Restart)), (1, false));
    assert_eq!((cause.worker, cause.reason, cause.exit_code), (name, FailureReason::ContainerEnded, Some(137)));
}

#[test]
fn a_presumed_death_that_turns_out_to_be_an_eviction_is_not_charged() {
    let (mut world, dead) = killed_unseen();
    world.run_until("two ranks run", runs_at(2, 2));
    world.report(dead, |pod| pod.disrupted = true);
    world.run_for(7.0);
    assert_eq!(world.summary().failures, Default::default());
}

#[test]
fn a_dropped_connection_alone_fails_nobody() {
    let mut world = World::settled(job(3));
    world.disconnect(world.pod_of_rank(1));
    world.run_for(30.0);
    assert_eq!((world.epoch(), world.summary().failures.total), (Epoch(1), 0));
}

#[test]
fn a_worker_that_dials_again_stays_in_the_restart() {
    let mut world = World::settled(job(3));
    world.disconnect(world.pod_of_rank(1));
    world.exit_processes(world.pod_of_rank(0), 1);
    world.run_until("three ranks run", runs_at(3, 2));
}

#[test]
fn the_exception_that_began_it_is_named_though_a_peer_reports_first() {
    let mut world = World::settled_with(job(2), |world| world.behaviour.saving = 0.5);
    let (peer, culprit) = (world.pod_of_rank(0), world.pod_of_rank(1));
    fail_rank(&mut world, peer, "RuntimeError: Connection closed by peer");
    world.run_for(0.1);
    fail_rank(&mut world, culprit, "ValueError: bad batch");
    world.run_until("the ranks run again", runs_at(2, 2));
    assert_eq!(world.summary().failures.last.unwrap().message.unwrap(), "ValueError: bad batch");
}

#[test]
fn a_checkpoint_of_40_s_finishes_in_a_grace_of_60_s_on_a_scale_up_and_on_an_eviction() {
    let fields = json!({"replicas": 2, "process": {"mode": "PerRank", "stopGraceSeconds": 60}});
    let mut world = World::settled_with(fields, |world| world.behaviour.saving = 40.0);
    world.edit(json!({"replicas": 3}));
    world.run_until("three ranks run", runs_at(3, 2));
    // The kubelet's signal comes before the operator has heard of anything.
    let evicted = world.pod_of_rank(0);
    world.signal_agent(evicted);
    assert!(world.alive().all(|run| run.signalled.is_none()));
    world.run_until("ranks run again", |world| world.epoch() == Epoch(3));

    for epoch in [Epoch(1), Epoch(2)] {
        let runs = || world.runs.iter().filter(|run| run.epoch == epoch);
        let signals = || runs().map(|run| run.signalled.unwrap());
        assert!(signals().max().unwrap() - signals().min().unwrap() < seconds(0.005));
        assert!(runs().all(|run| (40.0..40.1).contains(&(run.ended.unwrap() - run.signalled.unwrap()).as_secs_f64())));
    }
    assert_eq!(world.summary().failures.total, 0);
}

#[test]
fn a_rank_that_ignores_sigterm_dies_at_the_deadline() {
    let fields = json!({"replicas": 2, "process": {"mode": "PerRank", "stopGraceSeconds": 60}});
    let mut world = World::settled_with(fields, |world| world.behaviour.stubborn = true);
    world.delete_pod(world.pod_of_rank(1));
    let took = world.run_until("every rank has ended", |world| world.runs[..2].iter().all(|run| run.ended.is_some()));
    assert!((60.0..60.5).contains(&took), "{took}");
}

#[test]
fn a_step_that_stops_rising_is_a_hang_and_a_slow_first_step_is_none() {
    let mut world =
        World::settled(json!({"replicas": 2, "process": {"mode": "PerRank", "progressTimeoutSeconds": 30}}));
    world.run_for(300.0);
    for step in [1, 2, 3, 3] {
        report_step(&mut world, step);
        world.run_for(14.0);
    }
    assert_eq!(world.epoch(), Epoch(1));
    assert!((1.9..2.2).contains(&world.run_until("the ranks restart", runs_at(2, 2))));
    world.run_for(300.0);
    let failures = world.summary().failures;
    assert_eq!((world.epoch(), failures.total), (Epoch(2), 1));
    assert_eq!(failures.last.unwrap().reason, FailureReason::ProgressStalled);
}

#[test]
fn a_long_checkpoint_is_no_hang() {
    let fields = json!({"replicas": 2, "process": {"mode": "PerRank", "progressTimeoutSeconds": 5}});
    let mut world = World::settled_with(fields, |world| world.behaviour.saving = 20.0);
    report_step(&mut world, 1);
    world.request_restart();
    assert!(world.run_until("the ranks restart", runs_at(2, 2)) > 20.0);
}

#[test]
fn a_resize_waits_for_warm_interpreters_and_a_failure_does_not() {
    let mut world = World::settled(json!({"replicas": 3, "process": {"mode": "PerRank", "preload": ["torch"]}}));
    let first = world.pod_of_rank(0);
    world.in_agent(first, |session, _| session.activity.unready = true);
    world.edit(json!({"replicas": 2}));
    world.run_for(30.0);
    assert_eq!(world.epoch(), Epoch(1));
    world.in_agent(first, |session, _| session.activity.unready = false);
    assert!(world.run_until("two ranks run", runs_at(2, 2)) < 0.1);

    world.in_agent(first, |session, _| session.activity.unready = true);
    world.exit_processes(first, 1);
    assert!(world.run_until("they run again", runs_at(2, 3)) < 0.1);
    world.edit(json!({"replicas": 3}));
    assert!((60.0..62.0).contains(&world.run_until("three ranks run", runs_at(3, 4))));
}

#[test]
fn a_replacement_that_is_still_importing_does_not_hold_up_the_restart() {
    let fields = json!({"minWorkers": 1, "replicas": 3, "process": {"mode": "PerRank", "preload": ["torch"]}});
    let mut world = World::settled_with(fields, |world| world.behaviour.saving = 10.0);
    world.delete_pod(world.pod_of_rank(1));
    world.run_for(5.0);
    let newcomer = *world.running_pods().last().unwrap();
    world.in_agent(newcomer, |session, _| session.activity.unready = true);
    world.run_until("two ranks run", runs_at(2, 2));
    world.in_agent(newcomer, |session, _| session.activity.unready = false);
    world.run_until("three ranks run", runs_at(3, 3));
}

#[test]
fn a_spare_takes_a_lost_workers_place_at_once_and_is_itself_replaced_in_silence() {
    let mut world = World::settled(json!({"replicas": 3, "spares": 1, "process": {"mode": "PerRank"}}));
    assert_eq!((world.running_pods().len(), world.summary().pods, world.alive().count()), (4, 3, 3));
    world.kill_pod(world.pod_of_rank(0));
    assert!(world.run_until("three ranks run", runs_at(3, 2)) < 1.0);
    world.run_for(100.0);
    assert_eq!((world.running_pods().len(), world.epoch()), (4, Epoch(2)));
    assert_eq!(world.summary().rescales[1].kind, RescaleKind::Replace);

    for rank in 0..3 {
        world.exit_processes(world.pod_of_rank(rank), 0);
    }
    world.settle();
    assert_eq!((world.summary().outcome, world.api.pods().count()), (Some(Outcome::Succeeded), 3));
}

#[test]
fn the_group_takes_the_largest_allowed_size_that_fits() {
    for mode in ["PerRank", "PerWorker"] {
        let mut world = World::settled(json!({"replicas": 3, "allowedSizes": [2, 4, 8], "process": {"mode": mode}}));
        assert_eq!(world.running_pods().len(), 3);
        world.edit(json!({"replicas": 4}));
        world.settle();
        world.kill_pod(world.pod_of_rank(1));
        world.settle();
        world.edit(json!({"replicas": 1}));
        world.settle();
        let sizes: Vec<_> = world.summary().rescales.iter().map(|it| it.to).collect();
        assert_eq!((sizes, world.running_pods().len()), (vec![2, 4, 2, 4, 2], 2), "{mode}");
    }
}

#[test]
fn gated_pods_have_not_failed_and_status_says_what_they_wait_for() {
    let mut world = World::new(0, spec(job(2)));
    world.edit(json!({"tolerance": {"belowMinTimeoutSeconds": 0}}));
    world.gated = true;
    world.start(2);
    world.run_for(600.0);
    assert!(world.summary().idle.unwrap().message.ends_with("waits behind a scheduling gate"));
    world.gated = false;
    world.run_until("two ranks run", runs_at(2, 1));
    assert_eq!((world.summary().failures.total, world.api.pods().count()), (0, 2));
}

#[test]
fn a_template_that_cannot_start_leaves_the_ranks_running_and_reverting_recovers() {
    let mut world = World::settled(job(3));
    world.unpullable = true;
    world.edit(json!({"template": template("typo")}));
    world.run_for(600.0);
    assert!(world.summary().paused.unwrap().message.contains("ErrImagePull"));
    world.edit(json!({"template": template("v1")}));
    world.settle();
    assert_eq!((world.runs.len(), world.alive().count(), world.api.pods().count()), (3, 3, 3));
    assert_eq!(world.summary().paused, None);
}

#[test]
fn a_bad_template_that_comes_with_a_smaller_size_is_still_tried_first() {
    let mut world = World::settled(job(4));
    world.unpullable = true;
    world.edit(json!({"replicas": 2, "template": template("typo")}));
    world.run_for(100.0);
    assert!(runs_at(2, 2)(&world) && world.summary().paused.is_some());
}

#[test]
fn a_changed_template_is_one_restart_also_across_a_change_of_leader() {
    let mut world = World::settled_with(job(3), |world| world.behaviour.saving = 5.0);
    world.capacity = 4;
    world.edit(json!({"template": template("v2")}));
    world.run_until("the ranks are told to stop", |world| world.runs[0].signalled.is_some());
    world.stop_replica(world.leader().unwrap());
    world.run_until("three ranks run", runs_at(3, 2));
}

#[test]
fn ranks_run_on_until_a_new_pod_has_registered_and_without_a_surge_they_restart_once() {
    for gated in [false, true] {
        let mut world = World::settled(job(3));
        (world.capacity, world.gated) = (3, gated);
        world.edit(json!({"template": template("v2")}));
        world.run_for(600.0);
        assert!(world.runs.iter().all(|run| run.signalled.is_none()));
        let waits = condition(&world, if gated { "Reconciling" } else { "Stalled" });
        assert!(waits.message.contains(if gated { "scheduling gate" } else { "rollout.maxSurge" }), "{waits:?}");

        world.gated = false;
        world.edit(json!({"rollout": {"maxSurge": 0}}));
        world.settle();
        assert_eq!((world.epoch(), world.runs.len(), world.alive().count()), (Epoch(2), 6, 3));
    }
}

#[test]
fn without_min_workers_ranks_run_only_at_a_size_that_was_asked_for() {
    let mut world = World::new(0, spec(json!({"replicas": 2, "process": {"mode": "PerRank"}})));
    world.capacity = 1;
    world.start(2);
    world.run_for(100.0);
    world.capacity = 3;
    world.run_until("two ranks run", runs_at(2, 1));

    world.edit(json!({"replicas": 4}));
    world.run_for(100.0);
    world.crash_replica(world.leader().unwrap());
    world.run_for(100.0);
    assert!(runs_at(2, 1)(&world) && world.summary().idle.is_none());
    world.exit_processes(world.pod_of_rank(0), 1);
    world.run_until("two ranks run again", runs_at(2, 2));

    world.capacity = 4;
    world.run_until("four ranks run", runs_at(4, 3));
    world.kill_pod(world.pod_of_rank(1));
    world.settle();
    world.edit(json!({"replicas": 3}));
    world.settle();
    let mut sizes: Vec<_> = world.runs.iter().map(|run| (run.epoch, run.world_size)).collect();
    sizes.dedup();
    assert_eq!(sizes.into_iter().map(|(_, size)| size).collect::<Vec<_>>(), [2, 2, 4, 4, 3]);
}
