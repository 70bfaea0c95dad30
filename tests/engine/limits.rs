//! The stated limits, reached all at once.

use std::time::{Duration, Instant};

use elastic_cluster::{
    engine::{Authority, Engine, Opening, Pod, Record},
    protocol::{Checkpoint, Duty, Heartbeat, PodUid, PublishState, Register, StoreCheckpoint, limits},
    resource,
};
use fastrand::Rng;
use jiff::Timestamp;
use serde_json::json;

const ETCD_OBJECT_BYTES: usize = 1_536 * 1_024;

fn text(rng: &mut Rng, length: usize, digit: fn(&mut Rng) -> char) -> String {
    (0..length).map(|_| digit(rng)).collect()
}

fn uuid(rng: &mut Rng) -> String {
    [8, 4, 4, 4, 12].map(|length| text(rng, length, |rng| rng.digit(16))).join("-")
}

fn store(engine: &mut Engine, now: Instant) -> Record {
    engine.advance(now);
    let record = engine.begin_write(now).unwrap();
    engine.finish_write(now);
    Record::clone(&record)
}

/// Everything that a client chooses is as long as it may be, and random, so that it does not compress.
#[test]
fn the_ledger_fits_etcd_with_every_limit_reached() {
    let (mut rng, start) = (Rng::with_seed(0), Instant::now());
    let spec = json!({"maxWorkers": limits::WORKERS, "selector": {}, "shards": {"count": limits::SHARDS}});
    let settings = resource::parse(&json!({"metadata": {"name": "demo"}, "spec": spec})).unwrap().settings();
    let time = Timestamp::from_second(1_800_000_000).unwrap();
    let opening = Opening {
        now: start,
        time,
        home: uuid(&mut rng),
        created: time,
        replaces_lost: false,
        writer: uuid(&mut rng),
        led_since: start,
        inherited_lease: Duration::ZERO,
        earlier_leases_end: start,
        outage_tolerance: Duration::from_secs(120),
    };
    let mut engine = Engine::open(None, settings, Authority::sole(start), opening);
    store(&mut engine, start);

    let now = start + Duration::from_secs(2);
    let workers: Vec<(PodUid, _)> = (0..limits::WORKERS)
        .map(|_| (uuid(&mut rng).into(), text(&mut rng, limits::RUN_ID_BYTES, Rng::alphanumeric)))
        .collect();
    let pod = |(uid, _): &(PodUid, _)| {
        let name = format!("{}-{}", "a".repeat(57), text(&mut rng, 5, Rng::lowercase));
        let address = format!("2001:db8:{:x}:{:x}::{:x}", rng.u16(..), rng.u16(..), rng.u16(..));
        (uid.clone(), Pod { name, address: Some(address), ..Pod::default() })
    };
    engine.handle_pods(workers.iter().map(pod).collect());
    for (uid, run_id) in &workers {
        let attributes = [(String::new(), text(&mut rng, limits::attribute_bytes(limits::WORKERS), Rng::alphanumeric))];
        let started_at = Some(time - Duration::from_secs(rng.u64(..1_000_000)));
        let request = Register { run_id: run_id.into(), started_at, sidecar: true, attributes: attributes.into() };
        engine.handle_register(uid, request, now).unwrap();
    }
    store(&mut engine, now);

    for (uid, run_id) in &workers {
        let poll =
            engine.handle_heartbeat(uid, Heartbeat { run_id: run_id.into(), ..Heartbeat::default() }, now).unwrap();
        for grant in &engine.answer(poll, now).unwrap().assignment.grants {
            let (run_id, token, sequence) = (run_id.into(), grant.token, rng.u32(..1_000_000));
            let Duty::Shard(shard) = grant.duty else {
                let value = format!("{:?}", text(&mut rng, limits::GLOBAL_STATE_BYTES - 2, Rng::alphanumeric));
                let value = serde_json::from_str(&value).unwrap();
                engine.handle_state(uid, PublishState { run_id, term: token, sequence, value }, now).unwrap();
                continue;
            };
            let bytes: Vec<_> = (0..limits::checkpoint_bytes(limits::SHARDS)).map(|_| rng.u8(..)).collect();
            let request = StoreCheckpoint { run_id, token, sequence, checkpoint: Checkpoint::new(bytes) };
            engine.handle_checkpoint(uid, shard, request, now).unwrap();
        }
    }
    let record = store(&mut engine, now);
    let (summary, payload) = (engine.summary().unwrap(), record.encode());
    assert_eq!((summary.world_size, summary.shards.unwrap().starting), (limits::WORKERS, limits::SHARDS));
    assert!(payload.len() < ETCD_OBJECT_BYTES * 4 / 5, "{} bytes", payload.len());
    assert!(Record::decode(&payload).unwrap() == record);
}
