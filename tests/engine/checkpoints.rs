//! Checkpoint files: stored as they change, offered until they are, and never dropped in silence.

use std::time::Instant;

use elastic_cluster::{
    agent::{DirectoryUse, Part, Request, Session},
    engine::Directive,
    protocol::{Checkpoint, CheckpointTrouble, Code, Duty, Event, Register, ShardId},
};
use serde_json::json;

use crate::{
    shards::{holders, service},
    world::{Node, World, number, seconds, template},
};

/// What the latest process started from.
fn resumed_from(world: &World) -> u64 {
    let Part::Shard { checkpoint, .. } = &world.runs.last().unwrap().part else { panic!("it is no shard") };
    checkpoint.as_ref().map_or(0, number)
}

fn kill_and_restart(world: &mut World) {
    let runs = world.runs.len();
    world.kill_pod(world.runs[runs - 1].pod);
    world.run_until("it runs again", |world| world.runs.len() > runs);
}

fn cut_off_from_the_operator(world: &mut World, run: usize) {
    (0..2).for_each(|replica| world.network.sever(Node::Pod(world.runs[run].pod), Node::Replica(replica)));
}

fn outgrow(world: &mut World, run: usize) {
    let Part::Shard { shard, .. } = world.runs[run].part else { panic!("it is no shard") };
    world.in_agent(world.runs[run].pod, |session, _| {
        session.lease.grant_mut(Duty::Shard(shard)).unwrap().oversized = Some(Checkpoint::new([0; 4_097]));
    });
    world.run_for(0.1);
}

#[test]
fn a_killed_counter_loses_no_more_than_the_interval() {
    for (fields, interval) in [(json!({}), 5), (json!({"shards": {"checkpointIntervalSeconds": 1}}), 1)] {
        let mut world = World::settled(service(1, 1));
        world.edit(fields);
        let count = |_| (world.save_file(0).unwrap(), world.run_for(0.1)).0;
        let counts: Vec<_> = (0..250).map(count).collect();
        kill_and_restart(&mut world);
        let lost = counts.iter().filter(|count| **count > resumed_from(&world)).count();
        assert!(lost <= 10 * interval, "{lost} counts in an interval of {interval} s");
    }
}

#[test]
fn many_workers_share_few_writes_and_unchanged_files_cost_none() {
    let mut world = World::settled(service(8, 64));
    let before = world.api.ledger_writes;
    for run in (0..64).cycle().take(1_000) {
        world.save_file(run);
        world.run_for(0.06);
    }
    world.run_for(5.0);
    let after = world.api.ledger_writes;
    assert!((12..=52).contains(&(after - before)), "{} writes in a minute", after - before);
    world.run_for(600.0);
    assert_eq!(world.api.ledger_writes, after);
}

#[test]
fn what_is_saved_as_the_lease_runs_out_is_stored_when_the_operator_is_back() {
    let mut world = World::settled(service(1, 1));
    world.network.isolated.insert(Node::Pod(world.runs[0].pod));
    world.run_until("it has saved and stopped", |world| world.runs[0].ended.is_some());
    world.network.heal();
    world.run_until("it resumes", |world| world.runs.len() == 2);
    let saved = resumed_from(&world);
    assert!(saved > 0 && world.runs[1].pod == world.runs[0].pod);
    world.run_for(5.0);
    kill_and_restart(&mut world);
    assert_eq!(resumed_from(&world), saved);
}

#[test]
fn a_pod_that_is_deleted_while_no_operator_runs_hands_in_its_checkpoint_later() {
    for absence in [12.0, 55.0] {
        let mut world = World::settled(service(2, 1));
        (0..2).for_each(|replica| world.stop_replica(replica));
        world.run_for(0.1);
        let saved = world.save_file(0).unwrap();
        world.delete_pod(world.runs[0].pod);
        world.run_for(absence);
        (0..2).for_each(|replica| world.start_replica(replica));
        let took = world.run_until("it runs again", |world| world.runs.len() == 2);
        assert!(took < 10.0, "{took} s");
        assert!(resumed_from(&world) > saved, "it saves once more on SIGTERM");
    }
}

#[test]
fn a_worker_that_was_given_up_hands_in_its_checkpoint_until_the_shard_has_another_holder() {
    for replaced in [false, true] {
        let mut world = World::settled(service(1, 1));
        let first = world.runs[0].pod;
        world.gated = !replaced;
        cut_off_from_the_operator(&mut world, 0);
        world.run_for(30.0);
        assert_eq!(world.runs.len(), 1 + usize::from(replaced));
        world.network.heal();
        world.run_until("the first pod has gone", |world| !world.running_pods().contains(&first));
        world.gated = false;
        world.run_until("it runs again", |world| world.runs.len() == 2);
        world.run_for(5.0);
        kill_and_restart(&mut world);
        assert_eq!(resumed_from(&world) > 0, !replaced);
    }
}

#[test]
fn an_agent_whose_cluster_is_gone_does_not_wait_out_its_grace() {
    let (start, mut world) = (Instant::now(), World::settled(service(1, 1)));
    let mut session = Session::new(Register::default(), start);
    let mut now = start;
    world.in_agent(world.runs[0].pod, |real, at| (std::mem::swap(real, &mut session), now = at).0);
    session.lease.grant_mut(Duty::Shard(ShardId(0))).unwrap().keep(Checkpoint::new("1"));
    session.lease.stop_using_all(DirectoryUse::Unready);
    session.depart(Default::default(), now);
    let mut refuse_for = |time, code: Code| {
        for _ in 0..time * 10 {
            now += seconds(0.1);
            let Some(call) = session.poll_call(false, now) else { continue };
            assert!(matches!(&call.request, Request::Unregister(it) if it.checkpoints.len() == 1));
            session.handle_reply(&call, Err(code.because("no")), now);
        }
        session.exit_code()
    };
    assert_eq!(refuse_for(2, Code::UnknownCluster), None);
    assert_eq!(refuse_for(600, Code::Unavailable), None);
    assert_eq!(refuse_for(7, Code::UnknownCluster), Some(0));
}

#[test]
fn a_file_that_is_too_large_is_reported_and_under_an_old_agent_other_shards_move_in_its_place() {
    let mut world = World::settled_with(service(1, 4), |world| world.old_agents = true);
    outgrow(&mut world, 3);
    let note = world.summary().unkept.unwrap();
    assert_eq!(note.reason, "CheckpointTooLarge");
    assert!(note.message.starts_with("shard 3 on demo-0: the checkpoint file is over the limit of 4096 bytes"));
    assert!(world.events.contains(&Event::CheckpointDropped { shard: ShardId(3), limit: 4_096 }));

    world.edit(json!({"replicas": 2}));
    world.settle();
    assert_eq!((world.runs.len(), world.runs[3].ended), (4 + 2, None));
    world.submit(Directive::Move { shard: ShardId(3).into(), worker: "demo-1".into() });
    world.run_for(1.0);
    assert!(world.summary().receipt.unwrap().refusal.unwrap().contains("would lose work"));

    world.save_file(3);
    world.run_for(0.1);
    assert_eq!(world.summary().unkept, None);
}

#[test]
fn a_scale_down_or_a_rollout_waits_for_an_unwritable_directory_even_through_a_takeover() {
    for change in [json!({"replicas": 1}), json!({"template": template("v2")})] {
        let mut world = World::settled(service(2, 4));
        let (pod, before) = (world.pod_of_rank(1), holders(&world));
        world.in_agent(pod, |session, _| session.directory_trouble = Some(CheckpointTrouble::Unwritable));
        world.run_for(0.1);
        assert_eq!(world.summary().unkept.unwrap().reason, "CheckpointUnwritable");

        world.edit(change);
        world.run_for(60.0);
        world.stop_replica(world.leader().unwrap());
        world.run_for(120.0);
        assert!(world.runs.iter().all(|run| run.pod != pod || run.ended.is_none()), "{before:?}");

        world.in_agent(pod, |session, _| session.directory_trouble = None);
        world.settle();
        assert!(!world.running_pods().contains(&pod));
    }
}

#[test]
fn a_pod_that_is_deleted_gives_up_a_shard_that_was_held_back() {
    let mut world = World::settled(service(2, 1));
    let saved = world.save_file(0).unwrap();
    outgrow(&mut world, 0);
    world.delete_pod(world.runs[0].pod);
    world.run_until("it runs elsewhere", |world| world.runs.len() == 2);
    assert!(resumed_from(&world) >= saved);
}
