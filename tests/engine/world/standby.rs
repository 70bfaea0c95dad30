//! A standby forwards calls to the leader, and holds a patient heartbeat while there is none to answer it.

use std::{cell::Cell, rc::Rc, time::Instant};

use elastic_cluster::{
    agent::Request,
    protocol::{Code, TAKEOVER},
};

use super::{
    Node, PodId, World,
    calls::{LOOK, Message, Responder},
};

struct Held {
    pod: PodId,
    message: Message,
    respond: Responder,
    arrived: Instant,
    silent: Option<usize>,
    answered: Cell<bool>,
}

impl World {
    pub(super) fn receive(&mut self, replica: usize, pod: PodId, message: Message, respond: Responder) {
        let patient = matches!(&message, Message::Call(Request::Heartbeat(it)) if it.patient);
        if !patient || self.replicas[replica].process.is_none() || self.leading(replica).is_some() {
            return self.forward(replica, pod, message, respond);
        }
        let (arrived, silent) = (self.local_time(replica), self.process(replica).leader);
        let held = Rc::new(Held { pod, message, respond, arrived, silent, answered: Cell::new(false) });
        if silent.is_some() {
            let forwarded = held.clone();
            let relay: Responder = Rc::new(move |world, reply, source| {
                let refused = reply.is_err() && silent.is_some_and(|it| world.replicas[it].process.is_none());
                if !refused && !forwarded.answered.replace(true) {
                    (forwarded.respond)(world, reply, source);
                }
            });
            self.forward(replica, pod, held.message.clone(), relay);
        }
        self.hold(replica, held);
    }

    fn forward(&mut self, replica: usize, pod: PodId, message: Message, respond: Responder) {
        let Some(leader) = self.replicas[replica].process.as_ref().and_then(|process| process.leader) else {
            return self.serve(replica, pod, message, respond, None);
        };
        let (here, there) = (Node::Replica(replica), Node::Replica(leader));
        let back: Responder = Rc::new(move |world, reply, source| {
            let respond = respond.clone();
            world.send(there, here, move |world| respond(world, reply, source));
        });
        self.send(here, there, move |world| world.serve(leader, pod, message, back, None));
    }

    fn hold(&mut self, replica: usize, held: Rc<Held>) {
        if held.answered.get() {
            return;
        }
        let waited = self.local_time(replica) - held.arrived;
        let leader = self.process(replica).leader;
        if self.leading(replica).is_some() {
            self.serve(replica, held.pod, held.message.clone(), held.respond.clone(), Some(held.arrived));
        } else if waited >= TAKEOVER || (leader.is_some() && leader != held.silent) {
            (held.respond)(self, Err(Code::Unavailable.because("this replica has not come to lead")), None);
        } else {
            self.later(replica, LOOK, move |world| world.hold(replica, held));
        }
    }
}
