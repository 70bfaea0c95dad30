//! An operator replica: its election, and its calls to the API server.

use std::{
    cell::Cell,
    rc::Rc,
    time::{Duration, Instant},
};

use elastic_cluster::{
    engine::Summary,
    host::election::{Claim, Election, Step},
};

use super::{Node, World, clock::Clock, leader::Leader, seconds};

#[derive(Default)]
pub(super) struct Replica {
    pub process: Option<Process>,
    pub watch_stalled_until: Duration,
}

pub(super) struct Process {
    /// Tells this process from the replica's earlier ones.
    pub life: u64,
    pub clock: Clock,
    pub election: Election,
    pub leading: Option<Leader>,
    /// Where a standby forwards to.
    pub leader: Option<usize>,
}

impl World {
    pub fn replica_count(&self) -> usize {
        self.replicas.len()
    }

    pub fn start_replica(&mut self, replica: usize) {
        if self.replicas[replica].process.is_some() {
            return;
        }
        let (life, clock) = (self.unique(), self.new_clock());
        let election =
            Election::new(format!("{replica}_{life}"), "operator".into(), self.outage_tolerance, clock.read(self.now));
        self.replicas[replica].process = Some(Process { life, clock, election, leading: None, leader: None });
        self.later(replica, Duration::ZERO, move |world| world.campaign(replica));
    }

    /// Its kubelet reports the end.
    pub fn crash_replica(&mut self, replica: usize) {
        let Some(process) = &self.replicas[replica].process else { return };
        let (identity, delay) = (format!("{replica}_{}", process.life), self.between(0.2, 2.0));
        self.on(Node::Api, delay, move |world| _ = world.api.stopped.insert(identity));
        self.lose_replica(replica);
    }

    /// As when its node dies: nothing proves that it has stopped.
    pub fn lose_replica(&mut self, replica: usize) {
        self.log(|| format!("replica {replica} ends"));
        self.replicas[replica].process = None;
    }

    /// A clean exit, which empties the Lease.
    pub fn stop_replica(&mut self, replica: usize) {
        let Some(process) = &self.replicas[replica].process else { return };
        let identity = Some(format!("{replica}_{}", process.life));
        self.lose_replica(replica);
        self.send(Node::Replica(replica), Node::Api, move |world| {
            if let Some(lease) = world.api.lease.clone().filter(|lease| lease.holder == identity) {
                let renewers =
                    lease.renewers.into_iter().flatten().filter(|(it, _)| Some(it) != identity.as_ref()).collect();
                world.write_lease(
                    None,
                    Claim { over: Some(lease.version), longest_lease: lease.longest_lease, renewers },
                );
            }
        });
    }

    /// As when the replica finds that it is behind with its calls.
    pub fn note_lag(&mut self, replica: usize) {
        let now = self.now;
        self.replicas[replica].process.iter_mut().for_each(|it| it.election.handle_lag(it.clock.read(now)));
    }

    pub fn stall_watch(&mut self, replica: usize, time: Duration) {
        self.replicas[replica].watch_stalled_until = self.now + time;
    }

    /// The replica that the Lease names, if that process is still there.
    pub fn leader(&self) -> Option<usize> {
        let (replica, life) = self.api.lease.as_ref()?.holder.as_ref()?.split_once('_')?;
        let replica: usize = replica.parse().ok()?;
        (self.replicas[replica].process.as_ref()?.life == life.parse::<u64>().ok()?).then_some(replica)
    }

    pub fn try_summary(&self) -> Option<Summary> {
        self.replicas[self.leader()?].process.as_ref()?.leading.as_ref()?.summary()
    }

    pub(super) fn process(&mut self, replica: usize) -> &mut Process {
        self.replicas[replica].process.as_mut().expect("only a running replica acts")
    }

    pub(super) fn local_time(&mut self, replica: usize) -> Instant {
        let now = self.now;
        self.process(replica).clock.read(now)
    }

    /// Has the replica's present process do something, unless it has ended by then.
    pub(super) fn later(&mut self, replica: usize, delay: Duration, task: impl FnOnce(&mut Self) + 'static) {
        let life = self.process(replica).life;
        self.on(Node::Replica(replica), delay, move |world| {
            if world.replicas[replica].process.as_ref().is_some_and(|process| process.life == life) {
                task(world);
            }
        });
    }

    pub(super) fn at(&mut self, replica: usize, deadline: Instant, task: impl FnOnce(&mut Self) + 'static) {
        let now = self.now;
        let delay = self.process(replica).clock.until(deadline, now);
        self.later(replica, delay, task);
    }

    /// `done` is called once: with the result, or with nothing at the deadline. The request may land after that.
    pub(super) fn call_api<T: Clone + 'static>(
        &mut self,
        replica: usize,
        deadline: f64,
        request: impl FnOnce(&mut Self) -> Option<T> + Clone + 'static,
        done: impl FnOnce(&mut Self, Option<T>) + 'static,
    ) {
        let (life, done) = (self.process(replica).life, Rc::new(Cell::new(Some(done))));
        let finish = move |world: &mut Self, result| {
            let same = world.replicas[replica].process.as_ref().is_some_and(|process| process.life == life);
            done.take().filter(|_| same).into_iter().for_each(|done| done(world, Option::clone(&result)));
        };
        let time_out = finish.clone();
        self.on(Node::Replica(replica), seconds(deadline), move |world| time_out(world, None));
        self.send(Node::Replica(replica), Node::Api, move |world| {
            let result = request(world);
            world.send(Node::Api, Node::Replica(replica), move |world| finish(world, result));
        });
    }

    fn campaign(&mut self, replica: usize) {
        let sent = self.local_time(replica);
        let process = self.process(replica);
        let needed = process.leading.as_ref().map(|leader| leader.longest_lease(sent)).unwrap_or_default();
        let identity = Some(format!("{replica}_{}", process.life));
        let step = process.election.step(needed, sent);
        let writing = step != Step::Read;
        let request = move |world: &mut Self| match step {
            Step::Read => Some(world.api.lease.clone()),
            Step::Write(claim) => world.write_lease(identity, claim).map(Some),
        };
        self.call_api(replica, 3.0, request, move |world, result| {
            let now = world.local_time(replica);
            let process = world.replicas[replica].process.as_mut().unwrap();
            if let Some(lease) = &result {
                process.election.handle_proof(|identity| world.api.stopped.contains(identity), now);
                let holder = lease.as_ref().and_then(|lease| lease.holder.as_ref()?.split_once('_')?.0.parse().ok());
                process.leader = holder.filter(|holder| *holder != replica);
            }
            match result {
                Some(Some(lease)) if writing => process.election.handle_written(lease, sent, now),
                Some(lease) => process.election.handle_read(lease, now),
                None => process.election.handle_failure(now),
            }
            let deadline = process.election.deadline();
            world.follow_election(replica);
            world.at(replica, deadline, move |world| world.campaign(replica));
        });
    }
}
