//! A whole deployment on a virtual clock: an API server, operator replicas, kubelets and agents.
//!
//! The engine, the host, the election, and the agent's session and supervision are the production code. What stands in for
//! the rest is here. All chance comes from one seed, and [`checks`] watches the promises at every step.

mod agent;
mod api;
mod availability;
mod calls;
mod checks;
mod clock;
mod disks;
mod kubelet;
mod leader;
mod network;
mod permits;
mod processes;
mod replacements;
mod replica;
mod saves;
mod shard_disks;
mod standby;

use std::{collections::BTreeMap, time::Duration};

use elastic_cluster::{
    engine::{RosterShard, Settings, Summary},
    protocol::{Duty, Epoch, Event, ShardId, WorkerName},
    resource,
};
use fastrand::Rng;
use serde_json::{Value, json};

use self::{
    api::Api, availability::Availability, checks::Checks, clock::Clock, kubelet::Machine, replacements::Replacements,
    replica::Replica, saves::Saves,
};
pub use self::{
    disks::{Disk, Files},
    kubelet::{Defect, Nodes},
    network::{Network, Node},
    processes::{Behaviour, Run},
    saves::number,
};

type Task = Box<dyn FnOnce(&mut World)>;

/// Numbers pods in the order in which they are made. It is also their UID.
pub type PodId = u32;

pub struct World {
    pub now: Duration,
    pub rng: Rng,
    pub network: Network,
    /// How the processes of pods that start from now on behave.
    pub behaviour: Behaviour,
    /// How far each new clock's rate may be from the true one.
    pub drift: f64,
    pub outage_tolerance: Duration,
    /// How many pods the nodes have room for.
    pub capacity: usize,
    pub nodes: Nodes,
    /// Agents have a check, which only a test can pass for them.
    pub with_checks: bool,
    /// No pod is scheduled while this holds.
    pub gated: bool,
    /// No container starts while this holds.
    pub unpullable: bool,
    /// How much later than usual the kubelet reports an end.
    pub kubelet_lag: Duration,
    /// How many pods a Deployment keeps, for a cluster with a selector.
    pub deployment: usize,
    /// The most workers that a fault asks for.
    pub largest: u32,
    /// Agents run beside an application that takes up no grant.
    pub sidecars: bool,
    /// Agents that start from now on keep no state directories for shards.
    pub old_agents: bool,
    /// Pods may not read the operator's Lease.
    pub no_api_tokens: bool,
    pub api: Api,
    /// Of the pods that have used their state directories.
    pub disks: BTreeMap<PodId, Disk>,
    /// Shards keep their saves in their state directories too.
    pub stateful: bool,
    /// Nothing goes wrong, so a shard must start from its last save even if it has an earlier version.
    pub calm: bool,
    /// How long a copy of a directory takes.
    pub copy_seconds: f64,
    /// As in a cluster of thousands: heartbeats are held for longer, and a new leader waits for its list of pods.
    pub crowded: bool,
    /// In a crowd: the longest that a ledger waits for its turn to be taken over.
    pub takeover_seconds: f64,
    /// Every process that was ever started.
    pub runs: Vec<Run>,
    /// Each time that a pod began to act on a duty.
    pub starts: Vec<(Duration, PodId, Duty)>,
    /// Each start permit that was used.
    pub permits: Vec<(Duration, ShardId)>,
    permits_asked: usize,
    /// Everything that any leader announced.
    pub events: Vec<Event>,
    spec: Value,
    restart: Option<String>,
    replicas: Vec<Replica>,
    machines: BTreeMap<PodId, Machine>,
    checks: Checks,
    saves: Saves,
    replacements: Replacements,
    floors: shard_disks::Floors,
    availability: Availability,
    origin: Clock,
    queue: BTreeMap<(Duration, u64), Task>,
    serial: u64,
    trace: bool,
}

pub fn seconds(seconds: f64) -> Duration {
    Duration::from_secs_f64(seconds)
}

/// A spec with a template, and `fields` laid over it.
pub fn spec(fields: Value) -> Value {
    let mut spec = json!({"maxWorkers": 8, "template": template("v1")});
    merge(&mut spec, fields);
    spec
}

pub fn template(image: &str) -> Value {
    json!({"spec": {"containers": [{"name": "work", "image": image, "command": ["work"]}]}})
}

impl World {
    /// Nothing runs until [`Self::start`].
    pub fn new(seed: u64, spec: Value) -> Self {
        Self {
            now: Duration::ZERO,
            rng: Rng::with_seed(seed),
            network: Network::default(),
            behaviour: Behaviour::default(),
            drift: 0.0,
            outage_tolerance: seconds(120.0),
            capacity: usize::MAX,
            nodes: Nodes { count: 4, per_zone: None, pinned: None, room: usize::MAX, defects: BTreeMap::new() },
            with_checks: false,
            gated: false,
            unpullable: false,
            kubelet_lag: Duration::ZERO,
            deployment: 0,
            largest: 4,
            sidecars: false,
            old_agents: false,
            no_api_tokens: false,
            disks: BTreeMap::new(),
            stateful: false,
            calm: false,
            copy_seconds: 0.1,
            crowded: false,
            takeover_seconds: 0.0,
            api: Api::default(),
            runs: Vec::new(),
            starts: Vec::new(),
            permits: Vec::new(),
            permits_asked: 0,
            events: Vec::new(),
            spec,
            restart: None,
            replicas: Vec::new(),
            machines: BTreeMap::new(),
            checks: Checks::default(),
            saves: Saves::default(),
            replacements: Replacements::default(),
            floors: Default::default(),
            availability: Availability::default(),
            origin: Clock::origin(),
            queue: BTreeMap::new(),
            serial: 0,
            trace: std::env::var_os("SIMULATOR_TRACE").is_some(),
        }
    }

    pub fn start(&mut self, replicas: usize) {
        self.replicas = (0..replicas).map(|_| Replica::default()).collect();
        (0..replicas).for_each(|replica| self.start_replica(replica));
        self.create_resource();
        self.keep_pods();
        self.watch_readiness();
    }

    /// Two replicas and a cluster that has come to rest.
    pub fn settled(fields: Value) -> Self {
        Self::settled_with(fields, |_| {})
    }

    pub fn settled_with(fields: Value, prepare: impl FnOnce(&mut Self)) -> Self {
        let mut world = Self::new(0, spec(fields));
        prepare(&mut world);
        world.start(2);
        world.settle();
        world
    }

    /// Lays `fields` over the spec, as a merge patch does.
    pub fn edit(&mut self, fields: Value) {
        self.log(|| format!("edit {fields}"));
        self.checks.discards_due += u32::from(fields["shards"]["resharding"] == "Reset");
        if let Some((old, new)) = self.spec["shards"]["names"].as_array().zip(fields["shards"]["names"].as_array()) {
            self.checks
                .removed
                .extend(old.iter().filter(|it| !new.contains(it)).filter_map(|it| Some(it.as_str()?.into())));
        }
        merge(&mut self.spec, fields);
        self.apply_spec();
    }

    pub fn spec(&self) -> &Value {
        &self.spec
    }

    pub fn request_restart(&mut self) {
        self.restart = Some(self.unique().to_string());
        self.apply_spec();
    }

    pub fn settings(&self) -> Settings {
        let annotations: BTreeMap<_, _> = self.restart.iter().map(|id| (resource::RESTART_ANNOTATION, id)).collect();
        let object = json!({"metadata": {"name": "demo", "annotations": annotations}, "spec": self.spec});
        resource::parse(&object).unwrap().settings()
    }

    pub fn run_for(&mut self, time: f64) {
        let end = self.now + seconds(time);
        while self.step(end) {}
    }

    /// Runs until the condition holds, and returns how many seconds that took.
    #[track_caller]
    pub fn run_until(&mut self, what: &str, condition: impl Fn(&Self) -> bool) -> f64 {
        let (start, end) = (self.now, self.now + seconds(900.0));
        while !condition(self) {
            assert!(self.step(end), "never came about: {what}\n{:?}", self.try_summary());
        }
        (self.now - start).as_secs_f64()
    }

    /// Runs until the cluster matches its spec or has ended, and has been left alone for a while.
    #[track_caller]
    pub fn settle(&mut self) {
        let at_rest = |world: &Self| {
            let resting = |it: Summary| it.pending.is_none() && (it.idle.is_none() || world.api.is_suspended());
            world.now > world.api.last_change + seconds(3.0) && world.try_summary().is_some_and(resting)
        };
        self.run_for(3.0);
        self.run_until("the cluster settles", at_rest);
    }

    #[track_caller]
    pub fn summary(&self) -> Summary {
        self.try_summary().expect("a leader has the ledger open")
    }

    pub fn epoch(&self) -> Epoch {
        self.summary().epoch
    }

    /// The workers in order of succession.
    pub fn line(&self) -> Vec<WorkerName> {
        self.summary().succession.into_iter().map(|it| it.worker).collect()
    }

    /// The pod of the member that has this rank.
    #[track_caller]
    pub fn pod_of_rank(&self, rank: u32) -> PodId {
        let name = self.summary().succession.into_iter().find(|it| it.rank == rank).expect("the rank exists").pod;
        *self.machines.iter().rev().find(|(_, machine)| machine.name == name).expect("its pod exists").0
    }

    /// As the ledger has them.
    pub fn shards(&self) -> Vec<RosterShard> {
        self.api.ledger.iter().flat_map(|it| &it.record).flat_map(|record| record.shards()).collect()
    }

    pub fn alive(&self) -> impl Iterator<Item = &Run> {
        self.runs.iter().filter(|run| run.ended.is_none())
    }

    pub fn after(&mut self, delay: Duration, task: impl FnOnce(&mut Self) + 'static) {
        let key = (self.now + delay, self.unique());
        self.queue.insert(key, Box::new(task));
    }

    pub fn between(&mut self, least: f64, most: f64) -> Duration {
        seconds(least + self.rng.f64() * (most - least))
    }

    pub fn log(&self, what: impl FnOnce() -> String) {
        if self.trace {
            println!("{:9.3} {}", self.now.as_secs_f64(), what());
        }
    }

    fn unique(&mut self) -> u64 {
        self.serial += 1;
        self.serial
    }

    fn step(&mut self, end: Duration) -> bool {
        let Some(next) = self.queue.first_entry().filter(|entry| entry.key().0 <= end) else {
            self.now = end;
            return false;
        };
        self.now = next.key().0;
        next.remove()(self);
        true
    }
}

fn merge(target: &mut Value, patch: Value) {
    let (Value::Object(fields), Value::Object(patch)) = (&mut *target, &patch) else { return *target = patch };
    for (name, value) in patch {
        match value {
            Value::Null => drop(fields.remove(name)),
            _ => merge(fields.entry(name).or_insert(json!({})), value.clone()),
        }
    }
}
