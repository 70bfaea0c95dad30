//! A leader's side of the workers' calls: handing each to the host, and replying when the host lets it go.

use std::{
    cell::{Cell, RefCell},
    collections::BTreeMap,
    rc::Rc,
    time::{Duration, Instant},
};

use elastic_cluster::{
    agent::{Reply, Request},
    engine::Engine,
    host::{Held, Pending},
    protocol::{Code, Permit, PodUid, Problem, PublishState, Revision, ShardId, StoreCheckpoint, TakePermit},
};

use super::{Node, PodId, World, checks::Source, leader::Cluster};

/// A real replica that holds a heartbeat for a takeover is woken. This one looks.
pub(super) const LOOK: Duration = Duration::from_millis(100);

#[derive(Clone)]
#[expect(clippy::large_enum_variant, reason = "nearly every message is the large one")]
pub(super) enum Message {
    Call(Request),
    Checkpoint(ShardId, StoreCheckpoint),
    State(PublishState),
    /// The answer is left in the cell, for the reply to find.
    Permit(TakePermit, Rc<Cell<Option<Permit>>>),
}

/// Sends a reply back the way that the request came.
pub(super) type Responder = Rc<dyn Fn(&mut World, Reply, Option<Source>)>;

#[derive(Default)]
pub(super) struct Calls {
    waiting: BTreeMap<u64, (Call, Responder)>,
    woken: Rc<RefCell<Vec<u64>>>,
}

enum Call {
    Heartbeat(PodId, Held),
    Change(Revision, Pending),
}

pub(super) struct Waiter(u64, Rc<RefCell<Vec<u64>>>);

impl Drop for Waiter {
    fn drop(&mut self) {
        self.1.borrow_mut().push(self.0);
    }
}

impl World {
    /// `arrived` is when a replica that has come to lead began to hold the call.
    pub(super) fn serve(
        &mut self,
        replica: usize,
        pod: PodId,
        message: Message,
        respond: Responder,
        arrived: Option<Instant>,
    ) {
        if self.leading(replica).is_none() {
            return respond(self, Err(Code::Unavailable.because("no leader here")), None);
        }
        let (now, number, uid) = (self.local_time(replica), self.unique(), PodUid::from(pod.to_string()));
        let arrived = arrived.unwrap_or(now);
        let heartbeat = if let Message::Call(Request::Heartbeat(it)) = &message { Some(it) } else { None };
        if heartbeat.is_none() {
            self.hurry_takeover(replica);
        }
        if heartbeat.is_some_and(|it| self.awaits_takeover(replica, it, arrived)) {
            return self.later(replica, LOOK, move |world| world.serve(replica, pod, message, respond, Some(arrived)));
        }
        if self.cluster(replica).is_none() {
            let problem = self.refuse_unknown(replica, heartbeat, arrived);
            return respond(self, Err(problem), None);
        }
        let Cluster { host, calls, .. } = self.cluster(replica).unwrap();
        let waiter = Waiter(number, calls.woken.clone());
        let taken = match message {
            Message::Call(Request::Heartbeat(heartbeat)) => {
                let held = host.heartbeat(&uid, heartbeat, arrived, waiter, now);
                held.map(|held| (held.until, Call::Heartbeat(pod, held)))
            }
            message => {
                let pending =
                    host.change(|engine, now| change(engine, &uid, message, now).map(|it| (it, it)), waiter, now);
                pending.map(|(revision, pending)| (pending.until, Call::Change(revision, pending)))
            }
        };
        match taken {
            Ok((until, call)) => {
                calls.waiting.insert(number, (call, respond));
                self.at(replica, until, move |world| world.finish_call(replica, number));
            }
            Err(problem) => respond(self, Err(problem), None),
        }
        self.follow_host(replica);
    }

    /// Closes a pod's connections, as its death does, or a proxy on the way.
    pub fn disconnect(&mut self, pod: PodId) {
        for replica in 0..self.replicas.len() {
            self.send(Node::Pod(pod), Node::Replica(replica), move |world| {
                let Some(now) = world.cluster(replica).is_some().then(|| world.local_time(replica)) else { return };
                let Cluster { host, calls, .. } = world.cluster(replica).unwrap();
                for (call, _) in calls.waiting.values() {
                    match call {
                        Call::Heartbeat(caller, held) if *caller == pod => host.disconnect(*held, now),
                        _ => {}
                    }
                }
                world.follow_host(replica);
            });
        }
    }

    pub(super) fn finish_woken_calls(&mut self, replica: usize) {
        let woken = self.cluster(replica).map(|cluster| cluster.calls.woken.take()).unwrap_or_default();
        woken.into_iter().for_each(|number| self.finish_call(replica, number));
    }

    fn finish_call(&mut self, replica: usize, number: u64) {
        let (now, count, deposed) = (self.local_time(replica), self.replicas.len(), self.leader() != Some(replica));
        let Some(Cluster { host, calls, resource, known: Some(known), .. }) = self.cluster(replica) else { return };
        let Some((call, respond)) = calls.waiting.remove(&number) else { return };
        let source = Source { resource: *resource, ledger: known.lineage, deposed };
        let reply = match call {
            Call::Heartbeat(_, held) => host.answer(held, now).map(|mut answer| {
                answer.replicas = (0..count).map(|offset| ((replica + offset) % count).to_string()).collect();
                Some(answer)
            }),
            Call::Change(revision, pending) => host.confirm(pending).map(|()| {
                self.check_stored(source, revision);
                None
            }),
        };
        respond(self, reply, Some(source));
    }
}

fn change(engine: &mut Engine, pod: &PodUid, message: Message, now: Instant) -> Result<Revision, Problem> {
    match message {
        Message::Call(Request::Register(it)) => engine.handle_register(pod, it, now).map(|(_, stored)| stored),
        Message::Call(Request::Unregister(it)) => engine.handle_unregister(pod, it, now),
        Message::Call(Request::Offer(it)) => engine.handle_offer(pod, it, now),
        Message::Call(Request::Heartbeat(_)) => unreachable!("a heartbeat is no change"),
        Message::Checkpoint(shard, it) => engine.handle_checkpoint(pod, shard, it, now),
        Message::State(it) => engine.handle_state(pod, it, now),
        Message::Permit(it, answer) => engine.handle_permit(pod, it, now).map(|(permit, stored)| {
            answer.update(|earlier| earlier.or(Some(permit)));
            stored
        }),
    }
}
