//! The ledger's property, for `scripts/fuzz`.

use std::time::{Duration, Instant};

use base64::prelude::{BASE64_STANDARD, Engine as _};
use jiff::Timestamp;
use serde_json::json;

use super::{Authority, Engine, LeaderTerm, Loaded, Observation, Pod, PodSlot, Record, Settings};
use crate::{
    protocol::{Heartbeat, Holding, PodUid, Register, Revision, RunId},
    resource,
};

/// When the samples were written.
const TIME: Timestamp = Timestamp::constant(1_800_000_000, 0);

/// What decodes is encoded as a payload that decodes to the same, and an engine runs on it. The input is tried as the
/// payload, as what is in the base64, and as the JSON, which gets it past the checksum.
pub fn ledger(input: &[u8]) {
    let packed = zstd::bulk::compress(input, 1).unwrap();
    let payloads =
        [String::from_utf8_lossy(input).into(), BASE64_STANDARD.encode(input), BASE64_STANDARD.encode(packed)];
    for record in payloads.iter().filter_map(|payload| Record::decode(payload).ok()) {
        assert_eq!(Record::decode(&record.encode()).as_ref(), Ok(&record));
        // In the object that it was written for, and as a copy that has been restored.
        run(&record, &record.home);
        run(&record, "another/home");
    }
}

/// The members go on for a while, and one joins. Then they fall silent, and their pods go.
fn run(record: &Record, home: &str) {
    let (start, settings, members) = (Instant::now(), settings(record), record.ledger.members.values());
    let mut workers = Vec::from_iter(members.map(|it| (it.pod_uid.clone(), it.run_id.clone(), &*it.pod)));
    workers.push(("new".into(), "new".into(), "demo-3-1"));
    let pod = |name: &str| Pod {
        name: name.into(),
        slot: PodSlot::from_pod_name("demo", name),
        address: Some("10.0.0.1".into()),
        node: Some(name.into()),
        running: true,
        ..Pod::default()
    };
    let loaded =
        Loaded { record: Some(record.clone()), home: home.into(), created: TIME, time: TIME, ..Loaded::default() };
    let (inherited_lease, outage_tolerance) = (Duration::ZERO, Duration::from_secs(120));
    let term = LeaderTerm { since: start, inherited_lease, outage_tolerance, operator_lease: None };
    let mut engine = Engine::open(loaded, settings.clone(), term, Authority::sole(start), start, start);
    let mut last = None;
    for seconds in [0, 2, 4, 30, 400, 200_000] {
        let now = start + Duration::from_secs(seconds);
        let pods = workers.iter().filter(|_| seconds < 400).map(|(uid, _, name)| (uid.clone(), pod(name)));
        let (settings, pods) = (settings.clone(), Some(pods.collect()));
        engine.observe(&Observation { settings, pods, refusal: None, submission: None, checkpoint: None }, now);
        for (uid, run_id, _) in workers.iter().filter(|_| seconds < 30) {
            call(&mut engine, uid, run_id, now);
        }
        engine.advance(now);
        if let Some(written) = engine.begin_write(now) {
            engine.finish_write(now);
            last = Some(written);
        }
        engine.pod_orders(now);
        if let Ok(status) = engine.status() {
            let _ = (status.cluster_state(0, 100), status.vitals(), status.routes(Revision(0)), status.route("7"));
        }
    }
    let last = last.expect("a takeover is always written");
    let _ = [record, &last].map(|it| (it.workers(), it.shards()));
    match Record::decode(&last.encode()) {
        Ok(decoded) => assert_eq!(decoded, *last),
        // A counter that was at the limit has passed it.
        Err(error) => assert!(error.to_string().contains("53 bits"), "the engine wrote what it cannot read: {error}"),
    }
}

/// Does as the worker is told, or registers if it is not known.
fn call(engine: &mut Engine, uid: &PodUid, run_id: &RunId, now: Instant) {
    let heartbeat = Heartbeat { run_id: run_id.clone(), ..Heartbeat::default() };
    let Ok(answer) = engine.handle_heartbeat(uid, heartbeat.clone(), now).and_then(|poll| engine.answer(poll, now))
    else {
        let _ = engine.handle_register(uid, Register { run_id: run_id.clone(), ..Register::default() }, now);
        return;
    };
    let grants = answer.assignment.grants.iter().filter(|it| !it.revoked);
    let holding = grants.map(|it| Holding::new(it.duty, it.token)).collect();
    let _ =
        engine.handle_heartbeat(uid, Heartbeat { revision: answer.revision, holding, sequence: 1, ..heartbeat }, now);
}

/// The revision's bits choose the spec, which need not be the one that the ledger was written under.
fn settings(record: &Record) -> Settings {
    let (ledger, bit) = (&record.ledger, |number: u32| record.revision.0 >> number & 1 == 1);
    let mode = json!(ledger.process.mode);
    let mut spec =
        json!({"minWorkers": 1, "maxWorkers": 4, "process": {"mode": mode}, "stability": {"windowSeconds": 0}});
    match bit(0) {
        true => spec["template"] = json!({"spec": {"containers": [{"name": "work"}]}}),
        false => spec["selector"] = json!({}),
    }
    if mode != "PerRank" {
        let count = if bit(1) { 3 } else { ledger.shards.len().max(1) };
        spec["shards"] = json!({"standbys": u8::from(bit(2)), "startPermits": bit(3).then(|| json!({}))});
        match ledger.sharding.is_some_and(|it| it.named) {
            true => spec["shards"]["names"] = (0..count).map(|number| format!("n{number}")).collect(),
            false => spec["shards"]["count"] = json!(count),
        }
        if ledger.sharding.is_some_and(|it| it.completes) {
            spec["shards"]["completion"] = json!("OnSuccess");
        }
    }
    resource::parse(&json!({"metadata": {"name": "demo"}, "spec": spec})).unwrap().settings()
}
