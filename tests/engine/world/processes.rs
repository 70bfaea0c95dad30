//! The user's processes: when they start, what they act on, and how they take a signal.

use std::{
    collections::BTreeMap,
    time::{Duration, Instant},
};

use elastic_cluster::{
    agent::{Change, Exit, Part, Workload},
    protocol::{Assignment, Checkpoint, Duty, Epoch, OnLeaseLoss, ShardId, Token, WorkerName},
};

use super::{Defect, Node, PodId, World, seconds};

#[derive(Clone, Copy, Default)]
pub struct Behaviour {
    /// Ignores SIGTERM, and releases nothing.
    pub stubborn: bool,
    /// How many seconds it takes to stop.
    pub saving: f64,
    /// A rank fails soon after a peer has ended, as in a collective.
    pub collective: bool,
    /// PerWorker: how many seconds it takes to prepare for a shard. Absent: it does not take that step.
    pub preparing: Option<f64>,
    /// It exits with 1 this many seconds after its start.
    pub crashes_after: Option<f64>,
    /// This shard's process exits with 1 at once.
    pub broken_shard: Option<ShardId>,
    pub saves_nothing_at_exit: bool,
    /// It never reports that it is ready. Otherwise it does at once.
    pub never_ready: bool,
}

/// One process, from its start.
#[derive(Clone, Debug)]
pub struct Run {
    pub pod: PodId,
    pub worker: WorkerName,
    pub part: Part,
    pub epoch: Epoch,
    pub world_size: u32,
    pub exclusive: bool,
    pub began: Duration,
    pub signalled: Option<Duration>,
    pub ended: Option<Duration>,
    /// It exited with 0, unasked.
    pub finished: bool,
    pub duties: BTreeMap<Duty, Token>,
}

pub(super) struct Processes {
    pub behaviour: Behaviour,
    running: BTreeMap<u32, Process>,
    starts: Vec<(Part, Assignment)>,
}

#[derive(Default)]
struct Process {
    run: Option<usize>,
    kill_at: Option<Instant>,
    /// The deadline that the world has acted on.
    signalled: Option<Instant>,
}

impl Processes {
    pub fn new(behaviour: Behaviour) -> Self {
        Self { behaviour, running: BTreeMap::new(), starts: Vec::new() }
    }

    pub fn run(&self, key: u32) -> Option<usize> {
        self.running.get(&key)?.run
    }
}

impl Workload for Processes {
    fn start(&mut self, part: Part, assignment: &Assignment) {
        assert!(self.running.insert(part.key(), Process::default()).is_none(), "{part:?} is started twice");
        self.starts.push((part, assignment.clone()));
    }

    fn stop(&mut self, key: u32, kill_at: Instant) {
        self.running.entry(key).and_modify(|it| it.kill_at = Some(it.kill_at.map_or(kill_at, |at| at.min(kill_at))));
    }

    fn stop_all(&mut self, kill_at: Instant) {
        self.running.keys().copied().collect::<Vec<_>>().into_iter().for_each(|key| self.stop(key, kill_at));
    }

    /// An agent here is never stuck alone: it freezes together with its processes.
    fn expire_at(&mut self, _: Option<Instant>) {}

    fn contains(&self, key: u32) -> bool {
        self.running.contains_key(&key)
    }

    fn is_empty(&self) -> bool {
        self.running.is_empty()
    }
}

impl World {
    /// Changes how the processes of a pod that runs behave.
    pub fn behave(&mut self, pod: PodId, change: impl FnOnce(&mut Behaviour)) {
        change(&mut self.agent(pod).expect("it runs").processes.behaviour);
    }

    /// Has every process of a pod exit by itself.
    pub fn exit_processes(&mut self, pod: PodId, code: i32) {
        self.runs_of(pod).into_iter().for_each(|run| self.exit_run(run, code));
    }

    pub fn exit_run(&mut self, run: usize, code: i32) {
        self.end_run_after(run, Duration::ZERO, code);
    }

    pub(super) fn end_runs_of(&mut self, pod: PodId) {
        self.runs_of(pod).into_iter().for_each(|run| self.bury(run, 137));
    }

    pub(super) fn act_on(&mut self, run: usize, duty: Duty, token: Token, checkpoint: Option<&Checkpoint>) {
        self.log(|| format!("pod {} acts on {duty} with token {token}", self.runs[run].pod));
        self.runs[run].duties.insert(duty, token);
        self.starts.push((self.now, self.runs[run].pod, duty));
        self.check_sole_holder(run, duty);
        self.check_checkpoint(run, duty, token, checkpoint);
    }

    /// Does what the agent's last turn asked for.
    pub(super) fn carry_out_signals(&mut self, pod: PodId) {
        let now = self.now;
        let Some(agent) = self.agent(pod) else { return };
        for (part, assignment) in std::mem::take(&mut agent.processes.starts) {
            self.begin_run(pod, part, &assignment);
        }
        let agent = self.agent(pod).unwrap();
        let Behaviour { stubborn, saving, .. } = agent.processes.behaviour;
        let mut endings = Vec::new();
        for process in agent.processes.running.values_mut().filter(|it| it.kill_at != it.signalled) {
            let (run, first) = (process.run.unwrap(), process.signalled.is_none());
            process.signalled = process.kill_at;
            endings.extend((first && !stubborn).then_some((run, seconds(saving), 0)));
            endings.push((run, agent.clock.until(process.kill_at.unwrap(), now), 137));
        }
        endings.iter().for_each(|(run, ..)| _ = self.runs[*run].signalled.get_or_insert(now));
        endings.into_iter().for_each(|(run, delay, code)| self.end_run_after(run, delay + seconds(0.005), code));
    }

    fn begin_run(&mut self, pod: PodId, part: Part, assignment: &Assignment) {
        let (run, key) = (self.runs.len(), part.key());
        self.runs.push(Run {
            pod,
            worker: assignment.worker.clone(),
            part: part.clone(),
            epoch: assignment.epoch,
            world_size: assignment.world_size,
            exclusive: assignment.process.on_lease_loss == OnLeaseLoss::Stop,
            began: self.now,
            signalled: None,
            ended: None,
            finished: false,
            duties: BTreeMap::new(),
        });
        self.agent(pod).unwrap().processes.running.get_mut(&key).unwrap().run = Some(run);
        match (part, assignment.coordinator.as_ref().and_then(|it| it.term)) {
            (Part::Shard { shard, token, checkpoint, .. }, _) => {
                self.act_on(run, Duty::Shard(shard), token, checkpoint.as_ref())
            }
            (Part::Rank { rank: 0, local_rank: 0 }, Some(term)) => self.act_on(run, Duty::Coordinator, term, None),
            _ => {}
        }
        let Behaviour { crashes_after, never_ready, broken_shard, .. } = self.agent(pod).unwrap().processes.behaviour;
        let shard = if let Part::Shard { shard, .. } = self.runs[run].part { Some(shard) } else { None };
        self.on(Node::Pod(pod), seconds(0.002), move |world| {
            if world.runs[run].ended.is_none() && !never_ready {
                world.agent(pod).unwrap().session.mark_ready(shard);
            }
            world.tell_agent(run, Change::Started);
        });
        let is_doomed = self.defect_of(pod) == Some(Defect::Crashes) || (shard.is_some() && shard == broken_shard);
        crashes_after
            .or(is_doomed.then_some(0.005))
            .into_iter()
            .for_each(|time| self.end_run_after(run, seconds(time), 1));
    }

    fn end_run_after(&mut self, run: usize, delay: Duration, code: i32) {
        let (pod, key) = (self.runs[run].pod, self.runs[run].part.key());
        self.on(Node::Pod(pod), delay, move |world| {
            let Some(agent) = world.agent(pod).filter(|agent| agent.processes.run(key) == Some(run)) else { return };
            let asked = agent.processes.running[&key].kill_at.is_some();
            let saves = code == 0 && !agent.processes.behaviour.saves_nothing_at_exit;
            let checkpoint = match world.runs[run].part {
                Part::Shard { shard, .. } if saves => Some(world.save(pod, shard)),
                _ => None,
            };
            world.bury(run, if asked { 143 } else { code });
            world.tell_agent(
                run,
                Change::Ended { exit: Exit { code, start_error: None, out_of_memory: false }, asked, checkpoint },
            );
        });
    }

    fn bury(&mut self, run: usize, code: i32) {
        self.log(|| format!("pod {}: {:?} ends with {code}", self.runs[run].pod, self.runs[run].part));
        (self.runs[run].ended, self.runs[run].finished) = (Some(self.now), code == 0);
        let duties = self.runs[run].duties.iter().filter(|_| code == 0);
        self.checks.succeeded.extend(duties.map(|(duty, token)| (*duty, *token)));
        if self.behaviour.collective && code != 0 {
            let epoch = self.runs[run].epoch;
            let peers =
                (0..self.runs.len()).filter(|peer| self.runs[*peer].ended.is_none() && self.runs[*peer].epoch == epoch);
            for peer in peers.collect::<Vec<_>>() {
                let delay = self.between(0.01, 0.9);
                self.end_run_after(peer, delay, 1);
            }
        }
    }

    pub(super) fn tell_agent(&mut self, run: usize, change: Change) {
        let (time, pod, key) = (self.now, self.runs[run].pod, self.runs[run].part.key());
        let Some(agent) = self.agent(pod).filter(|agent| agent.processes.run(key) == Some(run)) else { return };
        if matches!(change, Change::Ended { .. }) {
            agent.processes.running.remove(&key);
        }
        agent.supervision.handle_change(key, change, &mut agent.session, agent.clock.read(time));
        self.turn(pod);
    }

    fn runs_of(&self, pod: PodId) -> Vec<usize> {
        (0..self.runs.len()).filter(|run| self.runs[*run].pod == pod && self.runs[*run].ended.is_none()).collect()
    }
}
