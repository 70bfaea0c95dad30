//! What the simulator does to a cluster.

use std::time::Duration;

use elastic_cluster::{
    engine::{Directive, Source},
    protocol::{Duty, Load, Mode, ShardId, ShardLoad},
};
use serde_json::json;

use crate::world::{Defect, Node, PodId, World, template};

type Fault = fn(&mut World);

const FAULTS: &[Fault] = &[
    bad_network,
    cut_a_link,
    cut_off_a_pod,
    split_brain,
    split_brain_on_a_write,
    split_brain_twice,
    crash_on_a_write,
    end_every_replica,
    end_a_replica,
    stall_a_takeover,
    panic_in_an_engine,
    freeze_something,
    stall_a_watch,
    end_a_pod,
    end_a_process,
    spoil_a_node,
    resize,
    edit_the_spec,
    edit_one_shard,
    roll_out_into_a_full_cluster,
    shift_the_load,
    give_a_directive,
    World::replace_a_checkpoint,
    change_the_timeout,
    delete_the_lease,
    lose_the_ledger,
    recreate_the_resource,
];

/// A minute of faults. Each run draws on a few kinds only, so that each kind gets to pile up and to meet each other.
pub fn unleash(world: &mut World) {
    let kinds: Vec<_> = (0..world.rng.usize(2..6)).map(|_| FAULTS[world.rng.usize(..FAULTS.len())]).collect();
    let (end, pace) = (world.now + Duration::from_secs(60), [1.0, 4.0, 12.0][world.rng.usize(..3)]);
    let completes = world.settings().completes();
    while world.now < end {
        kinds[world.rng.usize(..kinds.len())](world);
        if let Some(run) = some_run(world) {
            if world.stateful && world.rng.bool() {
                world.commit_shards(run);
            } else if world.rng.bool() || world.save_file(run).is_none() {
                world.store_checkpoints(run);
            }
            world.take_permits(run);
            if completes && world.rng.u8(..4) == 0 {
                let succeeds = world.rng.bool();
                world.end_attempt(run, succeeds);
            }
        }
        let pause = world.between(0.0, pace).as_secs_f64();
        world.run_for(pause);
    }
    // The faults that mend themselves do so, before the rest are mended.
    world.run_for(10.0);
}

pub fn heal(world: &mut World) {
    world.log(|| "healing".into());
    world.api.after_next_write = None;
    world.network.heal();
    world.nodes.defects.clear();
    // Every node may be avoided by now, and an autoscaler would add more.
    world.nodes.count += 4;
    world.edit(json!({"suspend": false}));
    if world.settings().shards.is_some() {
        world.edit(json!({"shards": {"resharding": (!has_names(world)).then_some("Keep"), "paused": null}}));
    }
    report_load(world, 0.0);
    (0..world.replica_count()).for_each(|replica| world.start_replica(replica));
}

pub fn has_template(world: &World) -> bool {
    world.settings().source != Source::Selector
}

fn has_names(world: &World) -> bool {
    world.spec()["shards"]["names"].is_array()
}

fn bad_network(world: &mut World) {
    let [loss, repetition, lateness] = [0.3, 0.3, 0.7].map(|most| most * world.rng.f64());
    world.log(|| format!("loss {loss:.2}, repetition {repetition:.2}, lateness {lateness:.2}"));
    (world.network.loss, world.network.repetition, world.network.lateness) = (loss, repetition, lateness);
    resize(world);
}

fn cut_a_link(world: &mut World) {
    let replica = Node::Replica(some_replica(world));
    let other = some_pod(world).filter(|_| world.rng.bool()).map_or(Node::Api, Node::Pod);
    let link = if world.rng.bool() { (replica, other) } else { (other, replica) };
    let time = world.between(0.0, 30.0);
    cut_for(world, link, time);
}

fn cut_off_a_pod(world: &mut World) {
    let Some(pod) = some_pod(world).map(Node::Pod) else { return };
    let time = world.between(0.0, 25.0);
    world.log(|| format!("cut off {pod:?} for {time:?}"));
    world.network.isolated.insert(pod);
    world.after(time, move |world| _ = world.network.isolated.remove(&pod));
}

fn split_brain(world: &mut World) {
    if let Some(leader) = world.leader() {
        strand(world, leader);
    }
}

/// The write lands, and its answer is lost. A worker that is cut off meanwhile gives it a grant to remove.
fn split_brain_on_a_write(world: &mut World) {
    let Some(pod) = some_pod(world).map(Node::Pod) else { return };
    let links: Vec<_> = (0..world.replica_count()).map(|replica| (pod, Node::Replica(replica))).collect();
    links.iter().for_each(|link| cut_for(world, *link, Duration::from_secs(25)));
    world.api.after_next_write = Some(Box::new(move |world, leader| {
        world.network.cut.remove(&(pod, Node::Replica(leader)));
        strand(world, leader);
    }));
}

/// A worker that one leader has left to its successor turns up there only when that is cut off too, or has ended.
fn split_brain_twice(world: &mut World) {
    let Some((pod, first)) = some_pod(world).map(Node::Pod).zip(world.leader()) else { return };
    let (time, keeps_first) = (world.between(25.0, 45.0), world.rng.bool());
    let others = (0..world.replica_count()).filter(|replica| *replica != first || !keeps_first);
    others.for_each(|replica| cut_for(world, (pod, Node::Replica(replica)), time));
    strand(world, first);
    let delay = world.between(5.0, 20.0);
    world.after(delay, move |world| {
        let Some(second) = world.leader() else { return };
        if keeps_first {
            end_somehow(world, second);
            return restart_later(world, second);
        }
        strand(world, second);
        world.network.cut.remove(&(pod, Node::Replica(second)));
    });
}

/// The leader loses the API server but not its workers, and each worker sees the other replicas come and go.
fn strand(world: &mut World, leader: usize) {
    let (leader, time) = (Node::Replica(leader), world.between(5.0, 45.0));
    let others: Vec<_> = (0..world.replica_count()).map(Node::Replica).filter(|other| *other != leader).collect();
    for other in others.iter().chain([&Node::Api]) {
        cut_for(world, (leader, *other), time);
        cut_for(world, (*other, leader), time);
    }
    for (pod, other) in
        world.running_pods().into_iter().flat_map(|pod| others.iter().map(move |it| (Node::Pod(pod), *it)))
    {
        for link in [(pod, other), (other, pod)] {
            let from = if world.rng.bool() { Duration::ZERO } else { world.between(4.0, 9.0) };
            if world.rng.u8(..3) > 0 {
                world.after(from, move |world| cut_for(world, link, time));
            }
        }
    }
}

fn crash_on_a_write(world: &mut World) {
    world.api.after_next_write = Some(Box::new(|world, leader| {
        world.crash_replica(leader);
        restart_later(world, leader);
    }));
    resize(world);
}

fn end_a_replica(world: &mut World) {
    let replica = some_replica(world);
    end_somehow(world, replica);
    restart_later(world, replica);
}

/// One worker has only the API server for a while, and so has nothing but the Lease to go by.
fn end_every_replica(world: &mut World) {
    if let Some(pod) = some_pod(world).map(Node::Pod).filter(|_| world.rng.bool()) {
        let time = world.between(10.0, 50.0);
        (0..world.replica_count()).for_each(|replica| cut_for(world, (pod, Node::Replica(replica)), time));
    }
    let (delay, absence) = (world.between(0.0, 15.0), world.between(0.0, 25.0));
    world.after(delay, move |world| {
        for replica in 0..world.replica_count() {
            end_somehow(world, replica);
            world.after(absence, move |world| world.start_replica(replica));
        }
    });
}

/// A worker is cut off just as the next leader gets to write, by when it may have another ledger or resource.
fn stall_a_takeover(world: &mut World) {
    let Some(leader) = world.leader() else { return };
    world.log(|| "refuse writes of the ledger".into());
    world.api.refuses_ledger_writes = true;
    end_somehow(world, leader);
    restart_later(world, leader);
    let time = world.between(0.0, 20.0).as_secs_f64();
    world.run_for(time);
    cut_off_a_pod(world);
    world.api.refuses_ledger_writes = false;
    let faults = [recreate_the_resource, lose_the_ledger, delete_the_lease, end_a_replica, resize];
    faults[world.rng.usize(..faults.len())](world);
}

fn end_somehow(world: &mut World, replica: usize) {
    let ways = [World::crash_replica, World::stop_replica, World::lose_replica];
    ways[world.rng.usize(..ways.len())](world, replica);
}

fn panic_in_an_engine(world: &mut World) {
    let replica = some_replica(world);
    world.panic_in(replica);
}

fn freeze_something(world: &mut World) {
    let nodes = [Node::Api, Node::Replica(some_replica(world)), some_pod(world).map_or(Node::Api, Node::Pod)];
    let (node, time) = (nodes[world.rng.usize(..3)], world.between(0.0, 25.0));
    world.freeze(node, time);
}

fn stall_a_watch(world: &mut World) {
    let (replica, time) = (some_replica(world), world.between(0.0, 20.0));
    world.log(|| format!("stall the watch of replica {replica} for {time:?}"));
    world.stall_watch(replica, time);
}

fn end_a_pod(world: &mut World) {
    let Some(pod) = some_pod(world) else { return };
    let way = world.rng.usize(..3);
    world.log(|| format!("{} pod {pod}", ["kill", "delete", "force-delete"][way]));
    [World::kill_pod, World::delete_pod, World::force_delete_pod][way](world, pod);
}

fn end_a_process(world: &mut World) {
    if let Some(run) = some_run(world) {
        world.exit_run(run, 1);
    }
}

fn spoil_a_node(world: &mut World) {
    let Some(pod) = some_pod(world) else { return };
    // A Deployment here would not replace a pod that cannot start.
    let defects = [Defect::Crashes, Defect::RejectsPods, Defect::FailsChecks];
    let (node, defect) = (world.node_of(pod), defects[world.rng.usize(..if has_template(world) { 3 } else { 1 })]);
    world.log(|| format!("{node}: {defect:?}"));
    world.nodes.defects.insert(node, defect);
    world.exit_processes(pod, 1);
}

fn resize(world: &mut World) {
    let size = world.rng.u32(2..=world.largest);
    if has_template(world) {
        world.edit(json!({"replicas": size}));
    } else if world.rng.bool() {
        world.edit(json!({"maxWorkers": size}));
    } else {
        world.deployment = size as usize;
    }
}

fn edit_the_spec(world: &mut World) {
    let number = world.rng.u32(1..7);
    match world.rng.u8(..4) {
        0 => world.edit(json!({"suspend": number < 4})),
        1 if has_template(world) => world.edit(json!({"template": template(&number.to_string())})),
        2 if has_names(world) => edit_one_shard(world),
        2 if world.settings().shards.is_some() => change_the_count(world, number),
        _ => world.request_restart(),
    }
}

/// Also in ways that the API server would refuse, as it cannot always see them.
fn change_the_count(world: &mut World, number: u32) {
    let how = [None, Some("Keep"), Some("Keep"), Some("Split"), Some("Reset")][world.rng.usize(..5)];
    let double = 2 * world.settings().shard_count();
    let count = if how == Some("Split") && double <= 16 { double } else { number };
    world.edit(json!({"shards": {"count": count, "resharding": how}}));
}

/// Adds, removes, pauses or resumes shards, or gives one new variables.
fn edit_one_shard(world: &mut World) {
    let (number, value) = (world.rng.u32(..6), world.rng.u8(..3).to_string());
    let (name, is_per_shard) = (format!("n{number}"), world.settings().process.mode == Mode::PerShard);
    let shards = match (world.spec()["shards"]["names"].as_array().cloned(), world.rng.u8(..4)) {
        (Some(mut names), 0 | 1) => {
            let other = format!("n{}", world.rng.u32(..6));
            names.retain(|it| *it != name && *it != other);
            names.push(json!(name));
            json!({"names": names})
        }
        (Some(_), 2) if is_per_shard => json!({"env": {name: [{"name": "RATE", "value": value}]}}),
        (Some(_), _) => json!({"paused": [name]}),
        (None, _) if world.settings().shards.is_some() => json!({"paused": [number]}),
        (None, _) => return,
    };
    world.edit(json!({"shards": shards}));
}

/// The template changes while no new pod finds room.
fn roll_out_into_a_full_cluster(world: &mut World) {
    if has_template(world) {
        let (number, time) = (world.rng.u32(1..7), world.between(0.0, 20.0));
        world.capacity = 0;
        world.edit(json!({"template": template(&number.to_string())}));
        world.after(time, |world| world.capacity = usize::MAX);
    }
}

fn shift_the_load(world: &mut World) {
    report_load(world, 0.9);
}

/// Every shard uses up to `most` cores, wherever it runs.
fn report_load(world: &mut World, most: f64) {
    let count = world.shards().last().map_or(0, |it| it.shard.0 + 1);
    let load = |shard| ShardLoad { shard: ShardId(shard), cores: most * world.rng.f64().powi(3), ..Default::default() };
    let shards: Vec<_> = (0..count).map(load).collect();
    for pod in world.running_pods().into_iter().filter(|pod| !world.is_frozen(Node::Pod(*pod))).collect::<Vec<_>>() {
        let holds = |shard| world.alive().any(|run| run.pod == pod && run.duties.contains_key(&Duty::Shard(shard)));
        let cores = shards.iter().filter(|it| holds(it.shard)).map(|it| it.cores).sum();
        world.in_agent(pod, |session, _| session.activity.load = Some(Load { cores, shards: shards.clone() }));
    }
}

fn give_a_directive(world: &mut World) {
    let line = world.try_summary().map(|summary| summary.succession).unwrap_or_default();
    let Some(worker) = world.rng.choice(line).map(|it| it.worker) else { return };
    let directive = match world.rng.u8(..4) {
        0 => Directive::Promote { worker: Some(worker) },
        // Only a template replaces the pod.
        1 if has_template(world) => Directive::Drain { worker },
        _ => Directive::Move { shard: ShardId(world.rng.u32(..4)).into(), worker },
    };
    world.submit(directive);
}

fn change_the_timeout(world: &mut World) {
    let timeout = [2, 2, 10, 40][world.rng.usize(..4)];
    world.edit(json!({"tolerance": {"heartbeatTimeoutSeconds": timeout}}));
}

fn delete_the_lease(world: &mut World) {
    world.log(|| "delete the Lease".into());
    world.api.lease = None;
}

fn lose_the_ledger(world: &mut World) {
    match world.api.ledger.clone().filter(|_| world.rng.bool()) {
        Some(backup) => {
            let age = world.between(0.0, 10.0);
            let restore = if world.rng.bool() { World::restore_ledger } else { World::apply_ledger };
            world.after(age, move |world| restore(world, &backup));
        }
        None => world.delete_ledger(),
    }
}

/// Often several times within a second, which is all that a creation time tells apart.
fn recreate_the_resource(world: &mut World) {
    for _ in 0..world.rng.u8(1..4) {
        world.delete_resource();
        world.create_resource();
        let pause = world.between(0.0, 1.5).as_secs_f64();
        world.run_for(pause);
    }
}

fn cut_for(world: &mut World, link: (Node, Node), time: Duration) {
    world.log(|| format!("cut {link:?} for {time:?}"));
    world.network.cut.insert(link);
    world.after(time, move |world| _ = world.network.cut.remove(&link));
}

fn restart_later(world: &mut World, replica: usize) {
    let pause = world.between(0.0, 8.0);
    world.after(pause, move |world| world.start_replica(replica));
}

/// The leader, more often than not.
fn some_replica(world: &mut World) -> usize {
    let any = world.rng.usize(..world.replica_count());
    world.leader().filter(|_| world.rng.bool()).unwrap_or(any)
}

fn some_pod(world: &mut World) -> Option<PodId> {
    let pods = world.running_pods();
    world.rng.choice(pods)
}

fn some_run(world: &mut World) -> Option<usize> {
    let alive: Vec<_> = (0..world.runs.len()).filter(|run| world.runs[*run].ended.is_none()).collect();
    world.rng.choice(alive)
}
