//! Shards' state directories, and standbys. That state and checkpoint agree is checked at every start.

use std::{collections::BTreeSet, time::Duration};

use elastic_cluster::{
    agent::Progress,
    engine::Directive,
    protocol::{Checkpoint, Duty, Event, ShardId},
};
use serde_json::json;

use crate::{
    shards::{holders, service},
    status::condition,
    world::{Node, PodId, World, seconds, template},
};

/// Each shard has saved, and none has committed.
fn stateful(replicas: u32, count: u32, standbys: u32) -> World {
    let mut spec = service(replicas, count);
    spec["shards"]["standbys"] = json!(standbys);
    let mut world = World::settled_with(spec, |world| world.stateful = true);
    world.save_files_for(3.0);
    world
}

fn run_of(world: &World, shard: u32) -> usize {
    world.runs.iter().rposition(|run| run.part.key() == shard).unwrap()
}

fn state(world: &mut World, shard: u32) -> Option<u64> {
    world.shard_disk(holders(world)[&shard]).content(ShardId(shard))
}

fn last_save(world: &World, shard: u32) -> Option<u64> {
    world.saves_of(&ShardId(shard).into()).max()
}

/// Returns what was committed, and whether the standby has it.
fn commit(world: &mut World, shard: u32) -> (Option<u64>, bool) {
    let (pod, version) = (holders(world)[&shard], world.commit_shards(run_of(world, shard))[0]);
    world.run_until("it is settled", |world| matches!(world.progress_of(pod, version), Progress::Settled { .. }));
    (last_save(world, shard), world.progress_of(pod, version) == Progress::Settled { copied: true })
}

fn losses(world: &World) -> Vec<&String> {
    world
        .events
        .iter()
        .filter_map(|it| if let Event::ShardStateLost { reason, .. } = it { Some(reason) } else { None })
        .collect()
}

fn move_away(world: &mut World, shard: u32) -> PodId {
    let rank = u32::from(world.pod_of_rank(0) == holders(world)[&shard]);
    let worker = world.summary().succession.into_iter().find(|it| it.rank == rank).unwrap().worker;
    world.submit(Directive::Move { shard: ShardId(shard).into(), worker });
    world.pod_of_rank(rank)
}

#[test]
fn no_planned_change_loses_what_was_never_committed() {
    let changes: [fn(&mut World); 5] = [
        |world| world.edit(json!({"template": template("v2")})),
        |world| world.delete_pod(holders(world)[&0]),
        |world| world.edit(json!({"replicas": 1})),
        |world| world.delete_pod(holders(world)[&0]),
        |world| world.edit(json!({"replicas": 3})),
    ];
    let mut world = stateful(3, 6, 0);
    (world.calm, world.copy_seconds) = (true, 1.0);
    for change in changes {
        let runs = world.runs.len();
        change(&mut world);
        world.settle();
        assert!(world.runs.len() > runs);
        (0..6).for_each(|shard| assert_eq!(state(&mut world, shard), last_save(&world, shard)));
    }
    assert_eq!(losses(&world), Vec::<&String>::new());
    // Each version is kept once, when it is at rest.
    assert_eq!(world.running_pods().into_iter().map(|pod| world.shard_disk(pod).versions.len()).sum::<usize>(), 6);
}

#[test]
fn a_shard_that_does_not_run_when_its_turn_in_a_rollout_comes_goes_to_the_new_pod_with_its_state() {
    let mut world = stateful(1, 2, 0);
    let ((committed, _), old) = (commit(&mut world, 1), holders(&world)[&1]);
    world.behave(old, |it| it.broken_shard = Some(ShardId(1)));
    world.exit_run(run_of(&world, 1), 1);
    world.edit(json!({"template": template("v2")}));
    world.settle();
    assert_eq!((state(&mut world, 1), holders(&world)[&1] == old), (committed, false));
}

#[test]
fn a_full_standby_that_refuses_many_shards_hides_no_refused_move() {
    let mut world = stateful(2, 40, 1);
    let (source, shard) = (holders(&world)[&39], 39);
    let target = world.running_pods().into_iter().find(|pod| *pod != source).unwrap();
    world.shard_disk(target).is_full = true;
    (0..40).for_each(|run| _ = world.commit_shards(run));
    move_away(&mut world, shard);
    world.run_for(5.0);
    assert_eq!((world.shards()[39].to.clone(), holders(&world)[&shard]), (None, source));
}

#[test]
fn the_source_runs_on_while_its_state_is_copied_ahead_however_long_that_takes() {
    let mut world = stateful(2, 1, 0);
    world.copy_seconds = 200.0;
    let target = move_away(&mut world, 0);
    world.run_until("the draft is there", |world| world.has_version_on(target));
    assert!(world.now > seconds(100.0) && world.runs[0].signalled.is_none());
    world.copy_seconds = 0.01;
    world.settle();
    assert!(world.runs[1].began - world.runs[0].ended.unwrap() < Duration::from_millis(100));
    assert_eq!((world.runs[1].pod, state(&mut world, 0)), (target, last_save(&world, 0)));
}

#[test]
fn a_wait_for_state_is_told_and_counts_against_no_deadline() {
    let mut world = stateful(2, 1, 0);
    world.edit(json!({"tolerance": {"startTimeoutSeconds": 2}, "shards": {"balance": {"moveTimeoutSeconds": 2}}}));
    world.copy_seconds = 20.0;
    let target = move_away(&mut world, 0);
    world.run_until("it is told", |world| world.summary().idle.is_some_and(|it| it.reason == "CopyingState"));
    world.copy_seconds = 0.1;
    world.settle();
    assert_eq!((holders(&world)[&0], world.runs.len(), world.summary().failures.total), (target, 2, 0));
}

#[test]
fn a_target_that_refuses_the_copy_does_not_get_the_shard() {
    let mut world = stateful(2, 1, 0);
    let target = move_away(&mut world, 0);
    world.shard_disk(target).is_full = true;
    world.settle();
    let is_told =
        |it: &Event| matches!(it, Event::ShardStateRefused { reason, .. } if reason.ends_with("disk is full"));
    assert_eq!((world.runs.len(), world.events.iter().filter(|it| is_told(it)).count()), (1, 1));
}

#[test]
fn a_crash_goes_back_to_the_last_version_and_the_loss_of_its_only_pod_to_the_last_checkpoint() {
    let mut world = stateful(2, 1, 0);
    let (committed, copied) = commit(&mut world, 0);
    world.save_files_for(1.0);
    world.exit_run(0, 1);
    world.settle();
    assert_eq!((state(&mut world, 0), copied, losses(&world).len()), (committed, false, 0));

    world.kill_pod(holders(&world)[&0]);
    world.settle();
    assert_eq!(state(&mut world, 0), None);
    assert!(matches!(losses(&world)[..], [reason] if reason.contains("last checkpoint alone")));
}

#[test]
fn a_process_that_has_to_be_killed_leaves_no_version_and_that_is_told() {
    let mut world = stateful(2, 1, 0);
    let (committed, _) = commit(&mut world, 0);
    world.save_files_for(1.0);
    world.behave(holders(&world)[&0], |it| it.stubborn = true);
    move_away(&mut world, 0);
    world.settle();
    assert_eq!((world.runs.len(), state(&mut world, 0)), (2, committed));
    assert!(matches!(losses(&world)[..], [reason] if reason.ends_with("was killed")));
}

#[test]
fn a_standby_is_on_another_node_and_takes_over_with_the_last_version_that_it_was_known_to_have() {
    let mut world = stateful(4, 8, 1);
    let (holder, standby) = (holders(&world)[&0], world.shards()[0].standby.clone().unwrap());
    let standbys_of_holder = world.shards().into_iter().filter(|it| holders(&world)[&it.shard.0] == holder);
    assert_eq!(BTreeSet::from_iter(standbys_of_holder.map(|it| it.standby.unwrap())).len(), 2);
    let (committed, copied) = commit(&mut world, 0);
    world.save_files_for(1.0);

    world.kill_pod(holder);
    world.run_until("it runs again", |world| holders(world).get(&0).is_some_and(|pod| *pod != holder));
    let run = world.runs[run_of(&world, 0)].clone();
    assert!(run.worker == standby && world.node_of(run.pod) != world.node_of(holder));
    assert_eq!((state(&mut world, 0), copied, losses(&world).len()), (committed, true, 0));
    world.settle();
    assert_eq!(world.shards()[0].copies.len(), 2);
}

#[test]
fn a_standby_is_in_another_zone_if_there_is_one_and_its_lack_is_told() {
    let mut spec = service(4, 8);
    spec["shards"]["standbys"] = json!(1);
    let mut world = World::settled_with(spec, |world| world.nodes.per_zone = Some(2));
    let zone = |world: &World, name| world.zone_of(world.alive().find(|run| run.worker == name).unwrap().pod);
    assert!(world.shards().into_iter().all(|it| zone(&world, it.worker.unwrap()) != zone(&world, it.standby.unwrap())));

    world.edit(json!({"replicas": 1}));
    world.settle();
    assert_eq!(condition(&world, "Degraded").reason, "NoStandby");
}

#[test]
fn a_version_that_reaches_the_standby_from_a_holder_that_has_been_replaced_never_counts() {
    let mut world = stateful(3, 1, 1);
    let ((committed, _), holder) = (commit(&mut world, 0), holders(&world)[&0]);
    // The two still reach each other.
    for (pod, replica) in world.running_pods().into_iter().flat_map(|pod| [(pod, 0), (pod, 1)]) {
        if world.shard_disk(pod).versions.len() == 1 {
            world.network.sever(Node::Pod(pod), Node::Replica(replica));
        }
    }
    world.commit_shards(0);
    world.run_until("another has it", |world| holders(world).get(&0).is_some_and(|pod| *pod != holder));
    world.network.heal();
    world.settle();
    assert!(committed.is_some() && world.shards()[0].version.is_none() && losses(&world).len() == 1);
}

#[test]
fn while_the_operator_is_away_commits_go_on_and_few_versions_are_kept() {
    let mut world = stateful(2, 1, 1);
    (0..2).for_each(|replica| world.stop_replica(replica));
    for _ in 0..20 {
        world.commit_shards(0);
        world.run_for(0.5);
        assert!(world.running_pods().into_iter().all(|pod| world.shard_disk(pod).versions.len() <= 3));
    }
    world.start_replica(0);
    world.settle();
    assert_eq!((world.shards()[0].version.map(|it| it.number), world.shards()[0].copies.len()), (Some(20), 2));
}

#[test]
fn a_paused_shards_state_outlasts_its_pods_and_a_split_gives_it_to_each_child() {
    let mut world = stateful(2, 1, 0);
    world.edit(json!({"shards": {"paused": [0]}}));
    world.settle();
    let first = last_save(&world, 0);
    world.edit(json!({"template": template("v2")}));
    world.settle();
    world.edit(json!({"shards": {"paused": null, "count": 4, "resharding": "Split"}}));
    world.run_until("all run", |world| holders(world).len() == 4);
    assert_eq!((0..4).map(|shard| state(&mut world, shard)).collect::<Vec<_>>(), [first; 4]);
    assert!(first.is_some() && losses(&world).is_empty());

    world.edit(json!({"shards": {"count": 2, "resharding": "Reset"}}));
    world.settle();
    assert_eq!((state(&mut world, 0), world.shards()[0].version), (None, None));
}

#[test]
fn a_suspension_says_that_the_state_is_lost_and_no_pod_waits_for_an_heir() {
    let mut world = stateful(2, 2, 1);
    world.edit(json!({"suspend": true}));
    assert!(world.run_until("the pods are gone", |world| world.running_pods().is_empty()) < 5.0);
    world.run_for(1.0);
    assert!(losses(&world).iter().any(|it| it.contains("last checkpoint alone")));
}

#[test]
fn a_shard_with_state_is_not_moved_to_an_old_agent_for_balance() {
    let mut world = stateful(1, 2, 0);
    world.old_agents = true;
    world.edit(json!({"replicas": 2}));
    world.settle();
    assert_eq!((world.runs.len(), world.summary().world_size), (2, 2));
}

#[test]
fn a_checkpoint_that_is_too_large_for_the_ledger_travels_in_a_version_until_one_fits() {
    let mut world = World::settled_with(service(2, 1), |world| world.behaviour.saves_nothing_at_exit = true);
    let (large, duty) = (Checkpoint::new([b'1'; 4_097]), Duty::Shard(ShardId(0)));
    world.in_agent(holders(&world)[&0], |session, _| {
        session.lease.grant_mut(duty).unwrap().oversized = Some(large.clone())
    });
    let target = move_away(&mut world, 0);
    world.settle();
    world.in_agent(target, |session, _| assert_eq!(session.lease.grant(duty).unwrap().oversized, Some(large)));

    let saved = world.save_file(1);
    world.run_for(1.0);
    world.exit_run(1, 1);
    world.settle();
    world.in_agent(target, |session, _| {
        assert_eq!(session.lease.grant(duty).unwrap().checkpoint.as_ref().map(crate::world::number), saved)
    });
}
