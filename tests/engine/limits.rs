//! The stated limits, reached all at once.

#[path = "../../benchmarks/scale/crowd.rs"]
mod crowd;

use std::time::Duration;

use crowd::Crowd;
use elastic_cluster::{
    engine::{Authority, Record},
    protocol::{Ended, Heartbeat, Holding, Peer, PeerKey, ProcessFailure, ShardDirectoryReport, VersionId, limits},
};
use fastrand::Rng;
use serde_json::json;

const ETCD_OBJECT_BYTES: usize = 1_536 * 1_024;

#[test]
fn the_ledger_fits_etcd_with_every_limit_reached() {
    let mut crowd = Crowd::new(limits::WORKERS, limits::SHARDS);
    (0..limits::WORKERS as usize).for_each(|worker| crowd.register(worker));
    crowd.store();
    let record = crowd.fill();
    let (summary, payload) = (crowd.engine.status().unwrap().summary(), record.encode());
    assert_eq!((summary.world_size, summary.shards.unwrap().starting), (limits::WORKERS, limits::SHARDS));
    assert!(payload.len() < ETCD_OBJECT_BYTES * 4 / 5, "{} bytes", payload.len());
    assert!(Record::decode(&payload).unwrap() == record);
}

fn joined(workers: u32, shards: serde_json::Value) -> Crowd {
    let mut crowd = Crowd::with(workers, shards);
    (0..workers as usize).for_each(|worker| crowd.register(worker));
    crowd.store();
    crowd.fill();
    crowd
}

/// Has every holder report a version of each shard, and then every standby. Returns the ledger's size.
fn size_with_state(mut crowd: Crowd) -> usize {
    let (mut rng, mut size) = (Rng::with_seed(0), 0);
    for _ in 0..2 {
        for worker in 0..crowd.workers.len() {
            let answer = crowd.heartbeat(worker, Heartbeat::default());
            let (orders, grants) = (&answer.assignment.shard_directories, &answer.assignment.grants);
            let own = grants.iter().filter(|_| orders.is_empty()).filter_map(|it| {
                Some(VersionId { token: it.token, number: rng.u64(1..1 << 20), shard: Option::from(it.duty)? })
            });
            let versions = own.chain(orders.iter().filter_map(|it| it.newest)).collect();
            let peer = Some(Peer { port: rng.u16(..), key: PeerKey(rng.u128(..)) });
            let shard_directories = Some(Box::new(ShardDirectoryReport { peer, versions, ..Default::default() }));
            let holding = grants.iter().map(|it| Holding::new(it.duty, it.token)).collect();
            crowd.heartbeat(
                worker,
                Heartbeat { revision: answer.revision, holding, shard_directories, ..Default::default() },
            );
        }
        let record = crowd.store().unwrap();
        assert!(record.shards().iter().all(|it| it.version.is_some()));
        size = record.encode().len();
    }
    size
}

#[test]
fn the_ledger_fits_etcd_at_4000_workers_with_state_for_the_most_shards_and_standbys_for_the_longest_names() {
    let mut rng = Rng::with_seed(0);
    let names = Vec::from_iter((0..limits::NAMED_SHARDS).map(|_| String::from_iter((0..63).map(|_| rng.lowercase()))));
    for shards in [json!({"count": limits::SHARDS}), json!({"names": names, "standbys": 1})] {
        let size = size_with_state(joined(4_000, shards));
        assert!(size < ETCD_OBJECT_BYTES, "{size} bytes");
    }
}

#[test]
fn histories_are_kept_only_where_they_leave_room_for_the_most_failures_and_moves() {
    let most = limits::WORKERS_WITH_HISTORY as u32;
    for (workers, count, is_kept) in [(most, 4_096, true), (most + 1, 1, false), (1, 4_097, false)] {
        let crowd = joined(workers, json!({"count": count, "standbys": u32::from(is_kept)}));
        let saved = crowd.engine.status().unwrap().record().shards().into_iter().map(|it| it.checkpoint_time);
        assert_eq!(saved.flatten().count(), if is_kept { count } else { 0 });
        if is_kept {
            assert!(size_with_state(crowd) < ETCD_OBJECT_BYTES * 2 / 3);
        }
    }
}

#[test]
fn the_most_items_fit_the_ledger_when_they_have_ended_with_their_checkpoints() {
    let mut crowd =
        joined(64, json!({"count": limits::SHARDS, "completion": "OnSuccess", "maxPerWorker": 256, "maxAttempts": 1}));
    let mut rng = Rng::with_seed(0);
    for worker in 0..64 {
        let answer = crowd.heartbeat(worker, Heartbeat::default());
        let ended = answer.assignment.grants.iter().filter_map(|it| {
            Some(Ended {
                shard: Option::from(it.duty)?,
                token: it.token,
                failure: rng.bool().then(ProcessFailure::default),
            })
        });
        crowd.heartbeat(worker, Heartbeat { revision: answer.revision, ended: ended.collect(), ..Default::default() });
    }
    let (size, summary) = (crowd.store().unwrap().encode().len(), crowd.engine.status().unwrap().summary());
    assert_eq!(summary.shards.map(|it| it.succeeded + it.failed), Some(limits::SHARDS));
    assert!(size < ETCD_OBJECT_BYTES / 3, "{size} bytes");
}

#[test]
fn a_burst_of_joins_shares_a_few_writes() {
    let mut crowd = Crowd::new(500, 1);
    let writes = (0..500).filter(|worker| {
        crowd.now += Duration::from_millis(4);
        crowd.register(*worker);
        crowd.store().is_some()
    });
    assert_eq!(writes.count(), 3);
    assert_eq!(crowd.engine.status().unwrap().summary().world_size, 500);
}

#[test]
fn a_worker_that_leaves_does_not_wait_for_a_burst_of_joins() {
    let mut crowd = Crowd::new(100, 1);
    crowd.register(0);
    crowd.store();
    crowd.now += Duration::from_millis(10);
    let revision = crowd.store().unwrap().revision();
    (1..50).for_each(|worker| crowd.register(worker));
    assert!(crowd.store().is_none());
    crowd.heartbeat(0, Heartbeat { revision, leaving: true, ..Heartbeat::default() });
    assert!(crowd.store().is_some());
}

#[test]
fn joins_are_not_held_a_second_time_by_a_pass_that_stores_nothing() {
    let mut crowd = Crowd::new(100, 1);
    (0..50).for_each(|worker| crowd.register(worker));
    assert!(crowd.store().is_none());
    crowd.now += Duration::from_millis(500);
    crowd.engine.advance(crowd.now);
    assert!(crowd.store().is_some());
}

#[test]
fn only_a_patient_heartbeat_among_many_workers_is_held_for_longer_and_loses_no_lease_by_it() {
    for (size, headcount, patient, held, lease) in [
        (999, 999, true, 1, 10_000),
        (1_000, 1, false, 1, 10_000),
        (1_000, 1, true, 2, 12_000),
        (10, 1_000, true, 2, 12_000),
    ] {
        let mut crowd = Crowd::new(size, 1);
        crowd.engine.follow_leader(Authority::sole(crowd.now), headcount);
        crowd.now += Duration::from_secs(1);
        crowd.register(0);
        crowd.store();
        crowd.now += Duration::from_millis(10);
        let revision = crowd.store().unwrap().revision();
        let (pod, run_id) = crowd.workers[0].clone();
        let heartbeat = Heartbeat { run_id, revision, patient, ..Heartbeat::default() };
        let poll = crowd.engine.handle_heartbeat(&pod, heartbeat, crowd.now).unwrap();
        let answer = crowd.engine.answer(poll, poll.until).unwrap();
        assert_eq!((poll.until - crowd.now, answer.lease_milliseconds), (Duration::from_secs(held), lease));
        assert_eq!(crowd.engine.leases_end(), crowd.now + Duration::from_millis(lease));
    }
}
