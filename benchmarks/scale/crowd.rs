//! An engine with many workers and no I/O, for the benchmark and for the tests of the limits.
//!
//! Everything that a client chooses is as long as it may be, and random, so that it does not compress.

use std::time::{Duration, Instant};

use elastic_cluster::{
    engine::{Authority, Engine, LeaderTerm, Loaded, Observation, Pod, Record},
    protocol::{
        Answer, Capability, Checkpoint, Duty, Heartbeat, PodUid, PublishState, Register, RunId, StoreCheckpoint, limits,
    },
    resource,
};
use fastrand::Rng;
use jiff::Timestamp;
use serde_json::{Value, json};

const CREATED: Timestamp = Timestamp::constant(1_800_000_000, 0);

pub struct Crowd {
    pub engine: Engine,
    pub workers: Vec<(PodUid, RunId)>,
    pub now: Instant,
    rng: Rng,
}

impl Crowd {
    /// The pods exist, and none has registered.
    pub fn new(workers: u32, shards: u32) -> Self {
        Self::with(workers, json!({"count": shards}))
    }

    pub fn with(workers: u32, shards: Value) -> Self {
        let (mut rng, start) = (Rng::with_seed(0), Instant::now());
        let spec = json!({"maxWorkers": workers, "selector": {}, "shards": shards});
        let settings = resource::parse(&json!({"metadata": {"name": "demo"}, "spec": spec})).unwrap().settings();
        let (home, writer) = (uuid(&mut rng), uuid(&mut rng));
        let loaded = Loaded { home, created: CREATED, time: CREATED, writer, ..Loaded::default() };
        let term = LeaderTerm {
            since: start,
            inherited_lease: Duration::ZERO,
            outage_tolerance: Duration::from_secs(120),
            operator_lease: None,
        };
        let mut engine = Engine::open(loaded, settings.clone(), term, Authority::sole(start), start, start);
        let identity = |_| (uuid(&mut rng).into(), text(&mut rng, limits::RUN_ID_BYTES, Rng::alphanumeric).into());
        let workers: Vec<(PodUid, _)> = (0..workers).map(identity).collect();
        let pod = |(uid, _): &(PodUid, _)| {
            let name = format!("{}-{}", "a".repeat(57), text(&mut rng, 5, Rng::lowercase));
            let address = format!("2001:db8:{:x}:{:x}::{:x}", rng.u16(..), rng.u16(..), rng.u16(..));
            (uid.clone(), Pod { name, address: Some(address), ..Pod::default() })
        };
        let pods = Some(workers.iter().map(pod).collect());
        engine.observe(&Observation { settings, pods, refusal: None, submission: None, checkpoint: None }, start);
        let mut crowd = Self { engine, workers, now: start + Duration::from_secs(2), rng };
        crowd.store().expect("a takeover is always written");
        crowd
    }

    pub fn register(&mut self, worker: usize) {
        let (rng, (uid, run_id)) = (&mut self.rng, self.workers[worker].clone());
        let value = text(rng, limits::attribute_bytes(self.workers.len() as u32), Rng::alphanumeric);
        let started_at = Some(CREATED - Duration::from_secs(rng.u64(..1_000_000)));
        let request = Register {
            run_id,
            started_at,
            sidecar: true,
            attributes: [(String::new(), value)].into(),
            capabilities: [
                Capability::Routing,
                Capability::Load,
                Capability::CheckpointFiles,
                Capability::ShardDirectories,
            ]
            .into(),
        };
        self.engine.handle_register(&uid, request, self.now).unwrap();
    }

    /// Makes a pass, and returns what it wrote.
    pub fn store(&mut self) -> Option<Record> {
        self.engine.advance(self.now);
        let record = self.engine.begin_write(self.now)?;
        self.engine.finish_write(self.now);
        Some(Record::clone(&record))
    }

    pub fn heartbeat(&mut self, worker: usize, report: Heartbeat) -> Answer {
        let (uid, run_id) = &self.workers[worker];
        let poll = self.engine.handle_heartbeat(uid, Heartbeat { run_id: run_id.clone(), ..report }, self.now);
        self.engine.answer(poll.unwrap(), self.now).unwrap()
    }

    /// Has every holder write the largest checkpoints, and the coordinator the largest state.
    pub fn fill(&mut self) -> Record {
        for worker in 0..self.workers.len() {
            let assignment = self.heartbeat(worker, Heartbeat::default()).assignment;
            let (rng, (uid, run_id)) = (&mut self.rng, &self.workers[worker]);
            for grant in &assignment.grants {
                let (run_id, token, sequence) = (run_id.clone(), grant.token, rng.u32(..1_000_000));
                let Duty::Shard(shard) = grant.duty else {
                    let value = format!("{:?}", text(rng, limits::GLOBAL_STATE_BYTES - 2, Rng::alphanumeric));
                    let request = PublishState::new(run_id, token, sequence, serde_json::from_str(&value).unwrap());
                    self.engine.handle_state(uid, request, self.now).unwrap();
                    continue;
                };
                let bytes: Vec<_> = (0..limits::checkpoint_bytes(assignment.shard_count)).map(|_| rng.u8(..)).collect();
                let request = StoreCheckpoint::new(run_id, token, sequence, Checkpoint::new(bytes));
                self.engine.handle_checkpoint(uid, shard, request, self.now).unwrap();
            }
        }
        self.store().expect("the checkpoints are new")
    }
}

fn text(rng: &mut Rng, length: usize, digit: fn(&mut Rng) -> char) -> String {
    (0..length).map(|_| digit(rng)).collect()
}

fn uuid(rng: &mut Rng) -> String {
    [8, 4, 4, 4, 12].map(|length| text(rng, length, |rng| rng.digit(16))).join("-")
}
