//! A leader's I/O around its host: its watches, its calls to the store, and its orders for pods.

use std::{
    rc::Rc,
    time::{Duration, Instant},
};

use anyhow::anyhow;
use elastic_cluster::{
    engine::{Loaded, Observation, Predecessor, Summary},
    host::{Extensions, Host, Step, TakeoverWait, WriteError, election::Leadership},
    protocol::{Code, Event, Heartbeat, Problem, Resharding},
};

use super::{
    Node, World,
    api::{Ledger, Watched},
    availability::FewestWanted,
    calls::{Calls, Waiter},
    seconds,
};

/// The seconds that a crowded leader may need for its first list of pods.
pub(super) const LONGEST_LISTING: f64 = 8.0;

pub(super) struct Leader {
    leadership: Leadership,
    watched: Option<Rc<Watched>>,
    watching_since: Duration,
    leases_end: Instant,
    /// When the first list of clusters is in, and what was given until then.
    listed: Instant,
    extensions: Extensions,
    cluster: Option<Cluster>,
}

pub(super) struct Cluster {
    pub host: Host<Waiter>,
    pub calls: Calls,
    pub resource: u64,
    /// The ledger as it was last read or written.
    pub known: Option<Ledger>,
    /// Tells this cluster from the replica's earlier ones.
    number: u64,
    timer: Option<Instant>,
    orders_due: Instant,
    /// When the first list of pods is in.
    listed: Instant,
    /// When the ledger's turn to be taken over comes, behind those of other clusters.
    turn: Instant,
    wanted: FewestWanted,
}

impl Leader {
    pub fn summary(&self) -> Option<Summary> {
        Some(self.cluster.as_ref()?.host.engine().ok()?.status().ok()?.summary())
    }

    pub fn longest_lease(&self, now: Instant) -> Duration {
        self.cluster.iter().map(|it| it.host.longest_lease(now)).fold(self.leases_end - now, Duration::max)
    }
}

impl World {
    pub(super) fn follow_election(&mut self, replica: usize) {
        let leadership = self.process(replica).election.leadership().cloned();
        if self.leading(replica).is_some_and(|it| Some(&it.leadership.term) != leadership.as_ref().map(|it| &it.term)) {
            self.close_cluster(replica);
            self.process(replica).leading = None;
        }
        let Some(leadership) = leadership else { return };
        let listing =
            if self.crowded && self.leading(replica).is_none() { self.between(0.0, 3.0) } else { seconds(0.0) };
        if !listing.is_zero() {
            self.later(replica, listing * 2, move |world| world.observe(replica));
        }
        let first = Leader {
            listed: leadership.term.since + listing,
            extensions: Extensions::default(),
            leases_end: leadership.term.since,
            leadership: leadership.clone(),
            watched: None,
            watching_since: self.now,
            cluster: None,
        };
        self.process(replica).leading.get_or_insert(first).leadership = leadership;
        self.catch_up(replica);
        self.observe(replica);
    }

    /// Brings a leader's caches up to date, unless its watch is stale. Its first list always is fresh.
    pub(super) fn catch_up(&mut self, replica: usize) {
        let (latest, stalled) = (self.api.watched.version, self.now < self.replicas[replica].watch_stalled_until);
        let Some(leader) = self.leading(replica) else { return };
        let since = leader.leadership.term.since;
        if leader.watched.as_ref().is_some_and(|watched| stalled || watched.version == latest) {
            return;
        }
        let list = |world: &mut Self| Some(world.api.watched.clone());
        self.call_api(replica, 10.0, list, move |world, listed| {
            let leader = world.leading(replica).filter(|it| it.leadership.term.since == since);
            let Some((leader, listed)) = leader.zip(listed) else { return };
            if leader.watched.as_ref().is_none_or(|known| known.version < listed.version) {
                leader.watched = Some(listed);
                world.observe(replica);
            }
        });
    }

    /// What the server does when a call on the host has panicked.
    pub fn panic_in(&mut self, replica: usize) {
        if self.cluster(replica).is_some() && !self.is_frozen(Node::Replica(replica)) {
            self.log(|| format!("the engine of replica {replica} panics"));
            let now = self.local_time(replica);
            self.cluster(replica).unwrap().host.handle_panic(now);
            self.drive(replica);
        }
    }

    /// Whether a leader goes on holding this heartbeat for the takeover of its ledger.
    pub(super) fn awaits_takeover(&mut self, replica: usize, heartbeat: &Heartbeat, arrived: Instant) -> bool {
        let now = self.local_time(replica);
        let Some(Leader { leadership, cluster, .. }) = self.leading(replica) else { return false };
        let is_taken_over = cluster.as_ref().is_some_and(|it| it.host.is_taken_over());
        let Some(wait) = TakeoverWait::of(heartbeat, arrived, &leadership.term).filter(|_| !is_taken_over) else {
            return false;
        };
        if wait.urgent {
            self.hurry_takeover(replica);
        }
        now < wait.until
    }

    pub(super) fn hurry_takeover(&mut self, replica: usize) {
        let now = self.local_time(replica);
        if let Some(cluster) = self.cluster(replica).filter(|it| it.turn > now) {
            cluster.turn = now;
            self.drive(replica);
        }
    }

    /// For a call to a leader that has no such cluster.
    pub(super) fn refuse_unknown(
        &mut self,
        replica: usize,
        heartbeat: Option<&Heartbeat>,
        arrived: Instant,
    ) -> Problem {
        let now = self.local_time(replica);
        let lease_extension =
            self.leading(replica).and_then(|Leader { leadership, extensions, leases_end, .. }| {
                let was_deleted = *leases_end > leadership.term.since;
                extensions.give(
                    heartbeat.filter(|_| !was_deleted)?,
                    arrived,
                    (&leadership.term, leadership.authority),
                    now,
                )
            });
        let mut problem = Code::Unavailable.because("there is no such cluster here");
        problem.lease_extension = lease_extension;
        problem
    }

    pub(super) fn cluster(&mut self, replica: usize) -> Option<&mut Cluster> {
        self.leading(replica)?.cluster.as_mut()
    }

    /// Answers the calls that the host has let go, and takes its next step if one is due.
    pub(super) fn follow_host(&mut self, replica: usize) {
        self.finish_woken_calls(replica);
        let now = self.local_time(replica);
        if self.cluster(replica).is_some_and(|cluster| cluster.host.is_due(now)) {
            self.drive(replica);
        }
    }

    pub(super) fn leading(&mut self, replica: usize) -> Option<&mut Leader> {
        self.replicas[replica].process.as_mut()?.leading.as_mut()
    }

    fn close_cluster(&mut self, replica: usize) {
        let Some(leases_end) = self.cluster(replica).map(|cluster| cluster.host.close()) else { return };
        self.finish_woken_calls(replica);
        let leader = self.leading(replica).unwrap();
        (leader.leases_end, leader.cluster) = (leases_end, None);
    }

    fn observe(&mut self, replica: usize) {
        let now = self.local_time(replica);
        let leader = self.leading(replica).filter(|it| now >= it.listed);
        let Some(watched) = leader.and_then(|leader| leader.watched.clone()) else { return };
        if self.cluster(replica).map(|it| it.resource) != watched.resource.as_ref().map(|(uid, _)| *uid) {
            self.close_cluster(replica);
        }
        let Some((resource, settings)) = watched.resource.clone() else { return };
        let workers = if self.crowded { 5_000 } else { 0 };
        let mut observation = Observation {
            settings,
            pods: None,
            refusal: None,
            submission: watched.submission.clone(),
            checkpoint: watched.checkpoint.clone(),
        };
        if self.cluster(replica).is_none() {
            self.start_cluster(replica, resource, observation.clone());
        }
        let Some(Leader { cluster: Some(cluster), leadership, .. }) = self.leading(replica) else { return };
        let own = watched.pods.iter().filter(|(_, (owner, _))| owner.is_none_or(|owner| owner == resource));
        let own = own.map(|(id, (_, pod))| (id.to_string().into(), pod.clone()));
        observation.pods = (now >= cluster.listed).then(|| own.collect());
        cluster.host.follow_leader(leadership.authority, workers);
        cluster.wanted.note(observation.settings.wanted);
        cluster.host.observe(observation, now);
        self.drive(replica);
        self.order_pods(replica);
    }

    fn start_cluster(&mut self, replica: usize, resource: u64, observation: Observation) {
        let (now, number) = (self.local_time(replica), self.unique());
        let listed = if self.crowded { now + self.between(0.0, LONGEST_LISTING) } else { now };
        let queue = if self.crowded { self.between(0.0, self.takeover_seconds) } else { seconds(0.0) };
        let Leader { leadership, leases_end, extensions, cluster, .. } = self.leading(replica).unwrap();
        let host = Host::new(leadership.term.clone(), leadership.authority, observation, *leases_end, *extensions);
        let (calls, known, timer, turn) = (Calls::default(), None, None, leadership.term.since + queue);
        let wanted = FewestWanted::default();
        *cluster = Some(Cluster { host, calls, resource, known, number, timer, orders_due: now, listed, turn, wanted });
        if turn > now {
            self.at(replica, turn, move |world| world.drive(replica));
        }
        self.at(replica, listed, move |world| world.observe(replica));
    }

    fn drive(&mut self, replica: usize) {
        let now = self.local_time(replica);
        let Some(Leader { cluster: Some(cluster), watched: Some(watched), watching_since, .. }) = self.leading(replica)
        else {
            return;
        };
        if now < cluster.turn {
            return;
        }
        let (number, resource, known, since) =
            (cluster.number, cluster.resource, cluster.known.clone(), *watching_since);
        if cluster.host.is_settled() && known.as_ref().is_some_and(|it| watched.deleted_ledgers.contains(&it.uid)) {
            cluster.host.handle_superseded(now);
        }
        match cluster.host.poll(now) {
            Step::Open => {
                let open =
                    move |world: &mut Self| Some((world.open_ledger(resource)?, world.predecessor(replica, since)));
                self.call_api(replica, 10.0, open, move |world, found| world.opened(replica, number, found));
            }
            Step::Write(record) => {
                let (known, wanted) = (known.expect("it has been opened"), cluster.wanted.in_write(record.revision()));
                let lineage = self.lineage(&known, &record);
                let next = Ledger { lineage, record: Some(record), owner: Some(resource), ..known.clone() };
                let sent = next.clone();
                let write = move |world: &mut Self| world.write_ledger(replica, &known, &sent, wanted);
                self.call_api(replica, 10.0, write, move |world, landed| world.written(replica, number, next, landed));
            }
            Step::Wait(Some(deadline)) if cluster.timer.is_none_or(|timer| deadline < timer) => {
                cluster.timer = Some(deadline);
                self.at(replica, deadline, move |world| {
                    if world.cluster(replica).is_some_and(|it| it.timer.take_if(|it| *it == deadline).is_some()) {
                        world.drive(replica);
                    }
                });
            }
            Step::Wait(_) => {}
        }
        self.finish_woken_calls(replica);
    }

    fn opened(&mut self, replica: usize, number: u64, found: Option<((Ledger, bool), Option<Predecessor>)>) {
        let (now, time, writer) = (self.local_time(replica), self.time(), self.unique().to_string());
        let Some(cluster) = self.cluster(replica).filter(|cluster| cluster.number == number) else { return };
        let loaded = found.map(|((ledger, replaces_lost), predecessor)| {
            let Ledger { uid, created, record, .. } = cluster.known.insert(ledger).clone();
            let home = format!("{}/{uid}", cluster.resource);
            let (record, predecessors) = (record.as_deref().cloned(), predecessor.into_iter().collect());
            Loaded { record, home, created, replaces_lost, predecessors, time, writer, ..Loaded::default() }
        });
        cluster.host.handle_opened(loaded.ok_or_else(|| anyhow!("no answer").into()), now);
        self.log(|| format!("replica {replica} opens the ledger"));
        self.drive(replica);
    }

    fn written(&mut self, replica: usize, number: u64, next: Ledger, landed: Option<bool>) {
        let now = self.local_time(replica);
        let Some(cluster) = self.cluster(replica).filter(|cluster| cluster.number == number) else { return };
        let result = match landed {
            Some(true) => Ok(0),
            Some(false) => Err(WriteError::Superseded),
            None => Err(anyhow!("no answer").into()),
        };
        if let Some((announcement, _)) = cluster.host.handle_written(result, now) {
            (cluster.known, cluster.orders_due) = (Some(next), now);
            for event in &announcement.events {
                self.log(|| format!("replica {replica} at {}: {event}", announcement.revision));
                self.saves.note_event(event);
            }
            let remaps =
                |event: &Event| matches!(event, Event::Resharded { resharding, .. } if *resharding != Resharding::Keep);
            self.checks.remapped.extend(announcement.events.iter().any(remaps).then_some(announcement.revision));
            self.events.extend(announcement.events);
        }
        self.finish_woken_calls(replica);
        self.drive(replica);
        self.order_pods(replica);
    }

    fn order_pods(&mut self, replica: usize) {
        let now = self.local_time(replica);
        let Some(Leader { cluster: Some(cluster), watched: Some(watched), .. }) = self.leading(replica) else { return };
        let due = cluster.host.engine().ok().filter(|_| now >= cluster.orders_due);
        let Some(orders) = due.map(|engine| engine.pod_orders(now)).filter(|it| *it != Default::default()) else {
            return;
        };
        cluster.orders_due = now + seconds(0.5);
        let (orders, watched) = (Rc::new(orders), watched.clone());
        self.send(Node::Replica(replica), Node::Api, move |world| world.carry_out(&orders, &watched));
    }
}
