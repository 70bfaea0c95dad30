//! An agent's loop, and the application behind it.

use std::{collections::BTreeSet, rc::Rc, time::Instant};

use elastic_cluster::{
    agent::{DirectoryUse, Part, Reply, Session, ShardDirectories, Sighting, Supervision, Usage, Workload},
    protocol::{
        Capability, Duty, GlobalState, Mode, Preparation, ProcessFailure, PublishState, Register, StoreCheckpoint,
    },
};
use serde_json::Value;

use super::{
    Node, PodId, World,
    calls::{Message, Responder},
    checks::Source,
    clock::Clock,
    number,
    processes::Processes,
    seconds,
    shard_disks::ShardDisk,
};

pub(super) struct Agent {
    /// Tells this run of the container from others.
    pub life: u64,
    pub clock: Clock,
    pub session: Session,
    pub supervision: Supervision,
    pub processes: Processes,
    pub directories: ShardDirectories,
    pub disk: ShardDisk,
    /// Who gave the last answer that was taken in.
    pub source: Option<Source>,
    /// Those that the application has begun.
    preparations: BTreeSet<Preparation>,
    timer: Option<Instant>,
}

impl World {
    pub fn global_state(&self, pod: PodId) -> Option<GlobalState> {
        self.machines[&pod].agent.as_ref()?.session.lease.global_state().cloned()
    }

    /// As the application does through the local API.
    pub fn publish_state(&mut self, pod: PodId, value: &Value) {
        let session = &mut self.agent(pod).expect("it runs").session;
        let run_id = session.run_id();
        let grant = session.lease.grant_mut(Duty::Coordinator).expect("it is the coordinator");
        let value = serde_json::from_str(&value.to_string()).unwrap();
        let request = PublishState::new(run_id, grant.token, grant.next_write(), value);
        let replica = session.replica();
        self.call_operator(pod, replica, Message::State(request), |_, _, _| {});
    }

    /// Does something through a pod's local API, or as its agent's loop would.
    pub fn in_agent(&mut self, pod: PodId, act: impl FnOnce(&mut Session, Instant)) {
        let now = self.now;
        let agent = self.agent(pod).expect("it runs");
        act(&mut agent.session, agent.clock.read(now));
        self.turn(pod);
    }

    /// Has a run store a checkpoint for each of its shards.
    pub fn store_checkpoints(&mut self, run: usize) {
        let (pod, duties) = (self.runs[run].pod, self.runs[run].duties.clone());
        for duty in duties.into_keys() {
            let Duty::Shard(shard) = duty else { continue };
            let checkpoint = self.save(pod, shard);
            let (number, session) = (number(&checkpoint), &mut self.agent(pod).expect("it runs").session);
            let (run_id, replica) = (session.run_id(), session.replica());
            let Some(grant) = session.lease.grant_mut(duty) else { continue };
            grant.keep(checkpoint.clone());
            let request = StoreCheckpoint::new(run_id, grant.token, grant.next_write(), checkpoint);
            let token = request.token;
            self.call_operator(pod, replica, Message::Checkpoint(shard, request), move |world, reply, source| {
                if let (Ok(_), Some(source)) = (reply, source) {
                    world.checks.acknowledge(source, shard, token, number);
                }
            });
        }
    }

    pub(super) fn agent(&mut self, pod: PodId) -> Option<&mut Agent> {
        self.machines.get_mut(&pod)?.agent.as_mut()
    }

    pub(super) fn start_agent(&mut self, pod: PodId) {
        let (life, clock) = (self.unique(), self.new_clock());
        let identity = Register {
            run_id: life.to_string().into(),
            started_at: Some(self.time()),
            sidecar: self.sidecars,
            capabilities: [Capability::SelfRenewal, Capability::CheckpointFiles, Capability::StateDirectory]
                .into_iter()
                .chain([Capability::Names, Capability::Completion])
                .chain((!self.sidecars && !self.old_agents).then_some(Capability::ShardDirectories))
                .chain(self.with_checks.then_some(Capability::Check))
                .collect(),
            ..Register::default()
        };
        let (mut session, processes) = (Session::new(identity, clock.read(self.now)), Processes::new(self.behaviour));
        session.notice_seconds = 20;
        let agent = Agent {
            life,
            clock,
            session,
            supervision: Supervision::new(self.sidecars),
            processes,
            directories: ShardDirectories::default(),
            disk: ShardDisk::new(pod),
            source: None,
            preparations: BTreeSet::new(),
            timer: None,
        };
        self.machines.get_mut(&pod).unwrap().agent = Some(agent);
        self.on(Node::Pod(pod), Default::default(), move |world| world.turn(pod));
    }

    pub fn signal_agent(&mut self, pod: PodId) {
        self.availability.signalled.insert(pod);
        let now = self.now;
        self.agent(pod).into_iter().for_each(|agent| agent.session.give_notice(agent.clock.read(now)));
        self.turn(pod);
    }

    /// One turn of the agent's loop.
    pub(super) fn turn(&mut self, pod: PodId) {
        self.note_crash(pod, false);
        let time = self.now;
        let Some(agent) = self.agent(pod) else { return };
        let (life, now) = (agent.life, agent.clock.read(time));
        let mut next_version = agent.directories.follow(&mut agent.session, &mut agent.disk, now);
        let has_released = self.use_grants(pod);
        let agent = self.agent(pod).expect("it was just there");
        if has_released {
            next_version = agent.directories.follow(&mut agent.session, &mut agent.disk, now);
        }
        let next_start = agent.supervision.supervise(&mut agent.session, &mut agent.processes, now).unwrap();
        self.follow_directory(pod);
        self.carry_out_disk_work(pod);
        let agent = self.agent(pod).expect("it was just there");
        let call = agent.session.poll_call(!agent.processes.is_empty(), now);
        let read = agent.session.poll_read(now);
        if let Some(code) = agent.session.exit_code() {
            self.check_handed_in(pod);
            return self.end_container(pod, code);
        }
        let deadline = next_start.into_iter().chain(next_version).chain(agent.session.deadline(now)).min();
        if let Some(deadline) = deadline.filter(|deadline| agent.timer.is_none_or(|timer| *deadline < timer)) {
            agent.timer = Some(deadline);
            let delay = agent.clock.until(deadline, time);
            self.on(Node::Pod(pod), delay, move |world| {
                if world.agent(pod).is_some_and(|agent| agent.timer.take_if(|it| *it == deadline).is_some()) {
                    world.turn(pod);
                }
            });
        }
        self.carry_out_signals(pod);
        if let Some(read) = read.filter(|_| !self.no_api_tokens) {
            self.read_lease(pod, move |world, sighting| {
                let time = world.now;
                let Some(agent) = world.agent(pod).filter(|agent| agent.life == life) else { return };
                agent.session.handle_sighting(&read, sighting, agent.clock.read(time));
                world.turn(pod);
            });
        }

        let Some(call) = call.map(Rc::new) else { return };
        let (replica, message) = (call.attempt.replica.clone(), Message::Call(call.request.clone()));
        self.call_operator(pod, replica, message, move |world, reply, source| {
            if let (Ok(Some(answer)), Some(source)) = (&reply, source) {
                world.check_answer(pod, answer, source);
            }
            source.filter(|_| reply.is_ok()).into_iter().for_each(|it| world.note_answered(&call.request, it));
            let time = world.now;
            let Some(agent) = world.agent(pod).filter(|agent| agent.life == life) else { return };
            let revision = reply.as_ref().ok().and_then(|answer| Some(answer.as_ref()?.revision));
            agent.session.handle_reply(&call, reply, agent.clock.read(time));
            if revision == Some(agent.session.lease.revision()) {
                let deposed =
                    agent.source.zip(source).is_some_and(|(old, new)| old.deposed && old.resource == new.resource);
                agent.source = source.map(|source| Source { deposed: source.deposed || deposed, ..source });
            }
            world.turn(pod);
        });
    }

    /// Under PerWorker the application confirms what it is granted, and releases what is revoked. Returns whether it did that.
    fn use_grants(&mut self, pod: PodId) -> bool {
        let time = self.now;
        let Some(agent) = self.agent(pod) else { return false };
        let mut orders = Vec::from_iter(agent.session.preparations().iter().map(|it| it.preparation));
        let (now, stubborn, lease) =
            (agent.clock.read(time), agent.processes.behaviour.stubborn, &mut agent.session.lease);
        let per_worker = lease.assignment().is_some_and(|it| it.process.mode == Mode::PerWorker);
        let Some(run) = agent.processes.run(0).filter(|_| per_worker) else { return false };
        let preparing = agent.processes.behaviour.preparing;
        agent.session.application.follow(preparing.is_some());
        orders.retain(|order| preparing.is_some() && agent.preparations.insert(*order));
        let (mut taken, mut released) = (Vec::new(), Vec::new());
        for (duty, usage, checkpoint) in
            lease.grants().map(|(duty, it)| (duty, it.usage, it.checkpoint.clone())).collect::<Vec<_>>()
        {
            if usage == Usage::Unused {
                taken.extend(lease.start_using(duty, Usage::Running, now).map(|token| (duty, token, checkpoint)));
            } else if lease.stop_by(duty, now).is_some() && !stubborn {
                lease.grant_mut(duty).unwrap().stop_using(DirectoryUse::Left);
                released.push(duty);
            }
        }
        for shard in released.iter().filter_map(|duty| Option::from(*duty)) {
            let checkpoint = self.save(pod, shard);
            self.agent(pod).unwrap().session.lease.grant_mut(Duty::Shard(shard)).unwrap().keep(checkpoint);
        }
        for order in orders {
            self.on(Node::Pod(pod), seconds(preparing.unwrap_or_default()), move |world| {
                let Some(Agent { session, .. }) = world.agent(pod) else { return };
                session.lease.assignment().inspect(|it| session.application.finish_preparing(order, it));
                world.turn(pod);
            });
        }
        self.runs[run].duties.retain(|duty, _| !released.contains(duty));
        taken.into_iter().for_each(|(duty, token, checkpoint)| self.act_on(run, duty, token, checkpoint.as_ref()));
        !released.is_empty()
    }

    /// Has a run end its attempt at one of its shards by itself.
    pub fn end_attempt(&mut self, run: usize, succeeds: bool) {
        let (pod, time) = (self.runs[run].pod, self.now);
        if self.runs[run].part != Part::Worker {
            return self.exit_run(run, i32::from(!succeeds));
        }
        let duty = self.runs[run].duties.keys().copied().find(|it| *it != Duty::Coordinator);
        let Some(duty) = duty.filter(|_| !self.is_frozen(Node::Pod(pod))) else { return };
        let token = self.runs[run].duties.remove(&duty).expect("it was just seen");
        self.checks.succeeded.extend(succeeds.then_some((duty, token)));
        let agent = self.agent(pod).expect("it runs");
        let grant = agent.session.lease.grant_mut(duty).expect("it is in use");
        grant.stop_using(DirectoryUse::Unready);
        grant.end((!succeeds).then(ProcessFailure::default), agent.clock.read(time));
        self.turn(pod);
    }

    fn read_lease(&mut self, pod: PodId, found: impl FnOnce(&mut Self, Sighting) + Clone + 'static) {
        self.send(Node::Pod(pod), Node::Api, move |world| {
            let Some(lease) = world.api.lease.clone() else { return };
            // Here a replica keeps its address, which every agent knows.
            let sighting =
                Sighting { uid: lease.uid, version: lease.version, held: lease.holder.is_some(), address: None };
            world.send(Node::Api, Node::Pod(pod), move |world| found(world, sighting));
        });
    }

    pub(super) fn call_operator(
        &mut self,
        pod: PodId,
        replica: Option<String>,
        message: Message,
        replied: impl FnOnce(&mut Self, Reply, Option<Source>) + Clone + 'static,
    ) {
        let replica = replica.map_or_else(|| self.rng.usize(..self.replicas.len()), |address| address.parse().unwrap());
        let (here, there) = (Node::Pod(pod), Node::Replica(replica));
        let respond: Responder = Rc::new(move |world, reply, source| {
            let replied = replied.clone();
            world.send(there, here, move |world| replied(world, reply, source));
        });
        self.send(here, there, move |world| world.receive(replica, pod, message, respond));
    }
}
