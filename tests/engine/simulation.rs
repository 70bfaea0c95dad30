//! Random faults against the whole protocol. A failure names its seed, and replays from it:
//!
//! ```text
//! SIMULATOR_SEEDS=1234..1235 SIMULATOR_TRACE=1 cargo test --test engine simulation -- --nocapture
//! ```

use std::{
    env, iter, panic,
    sync::{
        Mutex,
        atomic::{AtomicU64, Ordering},
    },
    thread,
};

use elastic_cluster::{
    agent::Part,
    engine::{Outcome, ShardState},
    protocol::{Duty, Event, Mode},
};
use serde_json::{Value, json};

use crate::{
    faults,
    world::{Behaviour, Node, World, seconds, spec},
};

#[test]
fn the_promises_hold_under_any_faults_and_the_cluster_then_settles() {
    for_each_seed(under_any_faults);
}

pub fn under_any_faults(seed: u64) {
    let mut world = random_world(seed);
    world.run_for(15.0);
    faults::unleash(&mut world);
    faults::heal(&mut world);
    if world.settings().completes() {
        return finish_every_shard(&mut world);
    }
    let has_failed = |world: &World| world.try_summary().is_some_and(|it| it.outcome.is_some());
    let is_quiet = |world: &World| world.now > world.api.last_change + seconds(25.0);
    // What the faults have begun can end the cluster again, until the last of them has had its effect.
    for _ in 0..5 {
        world.run_until("P6: the cluster settles", |world| has_failed(world) || (is_quiet(world) && is_whole(world)));
        if !has_failed(&world) {
            check_loss_in_an_eviction(&mut world);
            return world.check_loss_in_a_crash();
        }
        world.request_restart();
        world.run_for(30.0);
    }
    panic!("P6: the cluster fails with no fault");
}

/// With no more faults, and a restart for those that have used up their attempts, every shard gets done.
fn finish_every_shard(world: &mut World) {
    for second in 1..900 {
        let alive = Vec::from_iter((0..world.runs.len()).filter(|run| world.runs[*run].ended.is_none()));
        alive.into_iter().for_each(|run| world.end_attempt(run, true));
        world.run_for(1.0);
        let (outcome, shards) = (world.try_summary().and_then(|it| it.outcome), world.shards());
        let is_done = shards.iter().all(|it| it.state == ShardState::Succeeded);
        if outcome == Some(Outcome::Succeeded) && is_done && shards.len() as u32 == world.settings().shard_count() {
            return;
        } else if outcome.is_some() && second % 30 == 0 {
            world.request_restart();
        }
    }
    panic!("P6: the shards do not end: {:?}", world.try_summary());
}

/// For a cluster at rest. Every shard must start again from all that it has saved, state and all.
fn check_loss_in_an_eviction(world: &mut World) {
    let victim = world.alive().find(|run| run.duties.keys().any(|duty| *duty != Duty::Coordinator)).map(|run| run.pod);
    let Behaviour { stubborn, saving, .. } = world.behaviour;
    // The stop has one grace period, and the copy after it has another.
    let needed = saving.max(world.copy_seconds) + 0.1;
    let stops_in_time = !stubborn && needed < world.settings().process.stop_grace().as_secs_f64();
    let Some(victim) = victim.filter(|_| world.stateful && stops_in_time && world.summary().world_size > 1) else {
        return;
    };
    let events = world.events.len();
    world.calm = true;
    world.delete_pod(victim);
    world.run_until("P6: the pod's work moves", |world| world.alive().all(|run| run.pod != victim) && is_whole(world));
    world.settle();
    world.calm = false;
    let loss = world.events[events..].iter().find(|it| matches!(it, Event::ShardStateLost { .. }));
    assert!(loss.is_none(), "P8: an eviction loses state: {loss:?}");
}

#[test]
fn an_outage_of_the_operator_or_the_api_server_stops_no_worker_and_is_charged_to_none() {
    for_each_seed(|seed| {
        let mut world =
            World::new(seed, spec(random_spec(seed, json!({"tolerance": {"heartbeatTimeoutSeconds": 10}}))));
        (world.drift, world.deployment) = (0.005, deployment(&world));
        world.crowded = seed.is_multiple_of(3);
        world.start(2);
        world.settle();
        world.takeover_seconds = 20.0;
        let (runs, epoch) = (world.runs.len(), world.epoch());
        let duties = |world: &World| world.alive().map(|run| run.duties.clone()).collect::<Vec<_>>();
        let before = duties(&world);
        for _ in 0..3 {
            let pause = world.between(0.0, 1.0).as_secs_f64();
            world.run_for(pause);
            let leader = world.leader().unwrap();
            let time = world.between(1.0, 30.0);
            let fault = world.rng.u8(..if world.crowded { 6 } else { 8 });
            world.log(|| format!("fault {fault} at replica {leader} for {time:?}"));
            match fault {
                0 => world.crash_replica(leader),
                1 => world.stop_replica(leader),
                2 => world.freeze(Node::Replica(leader), time),
                3 => world.freeze(Node::Api, time),
                4 => world.network.isolated.extend([Node::Replica(leader)]),
                5 => world.network.sever(Node::Replica(leader), Node::Api),
                6 => (0..2).for_each(|replica| world.stop_replica(replica)),
                _ => (0..2).for_each(|replica| world.lose_replica(replica)),
            }
            world.run_for(time.as_secs_f64());
            world.network.heal();
            (0..2).for_each(|replica| world.start_replica(replica));
            world.run_for(12.0);
            // An outage of the API server in the midst of a takeover does stop work.
            world.run_until("the ledger is taken over", |world| world.try_summary().is_some());
        }
        assert_eq!((world.runs.len(), duties(&world)), (runs, before), "P5: work was stopped");
        assert_eq!((world.epoch(), world.summary().failures.total), (epoch, 0), "P5: a worker was blamed");
    });
}

#[test]
fn a_seed_replays_exactly() {
    let history = || {
        let mut world = random_world(7);
        faults::unleash(&mut world);
        (world.events, world.runs.iter().map(|run| (run.pod, run.began, run.ended)).collect::<Vec<_>>())
    };
    let first = history();
    assert!(!first.1.is_empty());
    assert_eq!(first, history());
}

fn for_each_seed(simulate: fn(u64)) {
    let failed = failing_seeds("0..40", |seed| panic::catch_unwind(|| simulate(seed)).is_err());
    assert!(failed.is_empty(), "failed with the seeds {failed:?}");
}

/// Tries the seeds on all cores, until one `fails`.
pub fn failing_seeds(by_default: &str, fails: impl Fn(u64) -> bool + Sync) -> Vec<u64> {
    let seeds = env::var("SIMULATOR_SEEDS").unwrap_or(by_default.into());
    let (first, end) = seeds.split_once("..").expect("SIMULATOR_SEEDS is a range, such as 0..1000");
    let (next, failed) = (AtomicU64::new(first.parse().unwrap()), Mutex::new(Vec::new()));
    let seeds = iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed));
    let seeds = seeds.take_while(|seed| *seed < end.parse().unwrap() && failed.lock().unwrap().is_empty());
    thread::scope(|scope| {
        for _ in 0..thread::available_parallelism().unwrap().get() {
            scope.spawn(|| {
                let failure = seeds.clone().find(|seed| fails(*seed));
                failed.lock().unwrap().extend(failure);
            });
        }
    });
    failed.into_inner().unwrap()
}

/// Small clusters meet the rare cases sooner, so few are large.
fn largest(seed: u64) -> u32 {
    if seed % 16 == 5 { fastrand::Rng::with_seed(seed).u32(8..=32) } else { 4 }
}

pub fn random_world(seed: u64) -> World {
    let mut rng = fastrand::Rng::with_seed(!seed);
    let timeout = [2, 4, 10, 10][rng.usize(..4)];
    let on_exceeded = if rng.u8(..5) == 0 { "Fail" } else { "Degrade" };
    let fields =
        json!({"tolerance": {"heartbeatTimeoutSeconds": timeout, "onExceeded": on_exceeded, "resetAfterSeconds": 5}});
    let mut world = World::new(seed, spec(random_spec(seed, fields)));
    world.log(|| format!("{:?}", world.settings()));
    (world.deployment, world.largest) = (deployment(&world), largest(seed));
    world.outage_tolerance = seconds([6.0, 15.0][rng.usize(..2)]);
    (world.drift, world.crowded) = (0.008, seed.is_multiple_of(3));
    world.takeover_seconds = [0.0, 20.0][seed as usize / 3 % 2];
    world.no_api_tokens = rng.u8(..6) == 0;
    let collective = world.settings().process.mode == Mode::PerRank && rng.bool();
    let (stubborn, saving, preparing) = (rng.bool(), rng.f64() * rng.f64() * 3.0, rng.bool().then(|| rng.f64() * 4.0));
    world.behaviour = Behaviour { stubborn, saving, collective, preparing, ..Behaviour::default() };
    (world.stateful, world.copy_seconds) = (seed % 5 < 2, [0.02, 0.1, 1.0][seed as usize / 5 % 3]);
    world.start([1, 2, 2, 3][rng.usize(..4)]);
    world
}

fn random_spec(seed: u64, mut fields: Value) -> Value {
    let mut rng = fastrand::Rng::with_seed(seed.rotate_left(32));
    let mode = ["PerShard", "PerShard", "PerWorker", "PerRank"][rng.usize(..4)];
    fields["process"] = json!({"mode": mode, "stopGraceSeconds": rng.u32(1..6)});
    fields["stability"] =
        json!({"windowSeconds": rng.u32(..3), "replacementWaitSeconds": rng.u32(..4).saturating_sub(2) * 3});
    fields["succession"] = json!({"resumption": if rng.bool() { "Original" } else { "Never" }});
    (fields["minWorkers"], fields["maxWorkers"]) = (json!(rng.u32(1..3)), json!(largest(seed)));
    if mode != "PerRank" {
        fields["shards"] =
            json!({"count": rng.u32(1..2 * largest(seed)), "balance": {"maxConcurrentMoves": rng.u32(1..4)}});
        fields["shards"]["checkpointIntervalSeconds"] = json!([1, 5, 5][seed as usize / 3 % 3]);
        if rng.u8(..4) == 0 {
            (fields["shards"]["balance"]["by"], fields["shards"]["balance"]["cooldownSeconds"]) =
                (json!("Load"), json!(5));
        }
        if rng.u8(..4) == 0 {
            fields["shards"]["startPermits"] = json!({"intervalSeconds": rng.u32(1..4), "buckets": rng.u32(1..3)});
        }
        add_shard_features(seed, &mut fields["shards"]);
        fields["process"]["ready"] = json!(if rng.bool() { "Started" } else { "Reported" });
    } else if rng.bool() {
        fields["process"]["onLeaseLoss"] = json!("Stop");
    }
    // With a selector an exact size is maxWorkers, which the Deployment need not have.
    let exact = mode == "PerRank" && rng.u8(..3) == 0;
    if rng.u8(..5) == 0 {
        fields["allowedSizes"] = json!([2, 4]);
    }
    if rng.u8(..3) == 0 {
        (fields["template"], fields["selector"]) = (Value::Null, json!({"matchLabels": {"app": "demo"}}));
    } else {
        (fields["replicas"], fields["spares"]) = (json!(largest(seed) - 1), json!(rng.u32(..4) / 3));
        if exact {
            fields["minWorkers"] = Value::Null;
        }
        fields["rollout"] = json!({"maxSurge": rng.u32(..4), "minReadySeconds": rng.u32(..4)});
        if rng.u8(..5) == 0 {
            (fields["spares"], fields["rollout"]["maxSurge"]) = (json!(0), json!(0));
            fields["volumeClaimTemplates"] = json!([{"metadata": {"name": "data"}}]);
        }
    }
    fields
}

fn add_shard_features(seed: u64, shards: &mut Value) {
    let (mut rng, mut count) = (fastrand::Rng::with_seed(seed.rotate_left(16)), shards["count"].as_u64().unwrap());
    shards["standbys"] = json!(rng.u32(..3) / 2);
    if rng.u8(..5) == 0 {
        count += 6;
        (shards["completion"], shards["maxPerWorker"]) = (json!("OnSuccess"), json!(rng.u32(1..3)));
    }
    shards["count"] = json!(count);
    if rng.u8(..3) == 0 {
        (shards["count"], shards["names"]) = (Value::Null, (0..count).map(|number| format!("n{number}")).collect());
    }
}

fn deployment(world: &World) -> usize {
    if faults::has_template(world) { 0 } else { world.settings().max_workers as usize - 1 }
}

/// The summary says that all is as the spec asks, and the processes bear it out.
fn is_whole(world: &World) -> bool {
    let Some(summary) = world.try_summary().filter(|it| it.idle.is_none() && it.pending.is_none()) else {
        return false;
    };
    let settings = world.settings();
    let size = settings.size_for(if faults::has_template(world) { settings.wanted } else { world.deployment as u32 });
    let shards = world.alive().flat_map(|run| run.duties.keys()).filter(|duty| **duty != Duty::Coordinator);
    let ranks = world.alive().filter(|run| matches!(run.part, Part::Rank { .. }) && run.epoch == summary.epoch);
    summary.world_size == size
        && shards.count() as u32 == settings.shard_count()
        && (settings.process.mode != Mode::PerRank || ranks.count() as u32 == size)
}
