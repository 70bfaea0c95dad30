//! Pods: making them, running their containers, reporting how those end, and deleting them.

use std::collections::BTreeMap;

use elastic_cluster::{
    engine::{Ending, Note, Pod, PodOrders, Source},
    protocol::{CHECK_FAILED, FailureReason},
};

use super::{Node, PodId, World, agent::Agent, api::Watched, seconds};

/// How much longer than the stop grace a pod has to end.
const GRACE: f64 = 30.0;

/// A pod's life on its node, which can go on after its object is gone.
pub(super) struct Machine {
    pub name: String,
    pub agent: Option<Agent>,
    /// A Deployment's pod has its container started again.
    restarts: bool,
    pub node: Option<String>,
    terminating: bool,
    /// Its container has ended, and the pod stays until the kubelet has said so.
    unreported: bool,
}

/// A pod goes to the emptiest that it may.
pub struct Nodes {
    pub count: u32,
    /// How many pods each takes.
    pub room: usize,
    /// With it, pods are labelled with their zones.
    pub per_zone: Option<u32>,
    /// The template's `nodeName`.
    pub pinned: Option<String>,
    pub defects: BTreeMap<String, Defect>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Defect {
    /// Every process exits with 1 at once.
    Crashes,
    RejectsPods,
    FailsChecks,
    NeverStarts,
}

impl World {
    pub fn zone_of(&self, pod: PodId) -> Option<String> {
        let number: u32 = self.node_of(pod).strip_prefix("node-")?.parse().ok()?;
        Some(format!("zone-{}", number / self.nodes.per_zone?))
    }

    pub fn node_of(&self, pod: PodId) -> String {
        self.machines[&pod].node.clone().expect("it is scheduled")
    }

    pub(super) fn defect_of(&self, pod: PodId) -> Option<Defect> {
        self.nodes.defects.get(&self.node_of(pod)).copied()
    }

    /// The pods whose containers run.
    pub fn running_pods(&self) -> Vec<PodId> {
        self.machines.iter().filter(|(_, machine)| machine.agent.is_some()).map(|(id, _)| *id).collect()
    }

    pub fn delete_pod(&mut self, id: PodId) {
        self.report(id, |pod| pod.terminating = true);
        self.terminate(id);
    }

    /// The object goes at once, whether or not the container has stopped.
    pub fn force_delete_pod(&mut self, id: PodId) {
        self.change(|watched| drop(watched.pods.remove(&id)));
        self.terminate(id);
    }

    /// SIGKILL to the container's first process.
    pub fn kill_pod(&mut self, id: PodId) {
        self.end_container(id, 137);
    }

    pub fn report(&mut self, id: PodId, change: impl FnOnce(&mut Pod)) {
        self.change(|watched| watched.pods.get_mut(&id).into_iter().next().map(|(_, pod)| change(pod)).unwrap_or(()));
    }

    pub(super) fn carry_out(&mut self, orders: &PodOrders, seen: &Watched) {
        let Some((owner, settings)) = &seen.resource else { return };
        let Source::Template { hash } = &settings.source else { return };
        for (_, uid) in &orders.delete {
            self.delete_pod(uid.as_str().parse().unwrap());
        }
        for slot in &orders.create {
            let name = slot.pod_name(&settings.name);
            let avoids = if orders.anywhere.contains(slot) { [].into() } else { orders.avoid.clone() };
            if self.api.pods().all(|pod| pod.name != name) {
                self.create_pod(
                    Some(*owner),
                    Pod { name, slot: Some(*slot), template_hash: hash.clone(), avoids, ..Pod::default() },
                );
            }
        }
    }

    /// The scheduler, the garbage collector and the Deployment's controller.
    pub(super) fn keep_pods(&mut self) {
        let watched = self.api.watched.clone();
        let resource = watched.resource.as_ref().map(|(uid, _)| *uid);
        let staying = watched.pods.iter().filter(|(_, (_, pod))| !pod.terminating);
        let deployed: Vec<_> = staying.clone().filter(|(_, (owner, _))| owner.is_none()).map(|(id, _)| *id).collect();
        let orphans = staying.filter(|(_, (owner, _))| owner.is_some() && *owner != resource).map(|(id, _)| id);
        orphans.chain(deployed.iter().skip(self.deployment)).for_each(|id| self.delete_pod(*id));
        for _ in deployed.len()..self.deployment {
            let name = format!("app-{}", self.serial);
            self.create_pod(None, Pod { name, ..Pod::default() });
        }
        watched.pods.keys().for_each(|id| self.schedule(*id));
        self.after(seconds(1.0), Self::keep_pods);
    }

    pub(super) fn end_container(&mut self, id: PodId, code: i32) {
        self.note_crash(id, code == 137);
        if self.machines.get_mut(&id).and_then(|machine| machine.agent.take()).is_none() {
            return;
        }
        self.log(|| format!("pod {id}: the container ends with {code}"));
        self.end_runs_of(id);
        self.disconnect(id);
        let (witnessed, delay) = (Some(self.time()), self.between(0.2, 0.8) + self.kubelet_lag);
        let machine = self.machines.get_mut(&id).unwrap();
        machine.unreported = true;
        let for_good = !machine.restarts || machine.terminating;
        if !for_good {
            let pause = self.between(0.0, 3.0);
            self.after(pause, move |world| world.start_container(id));
        }
        self.tell_api(id, delay, move |world| {
            let ended = Ending { witnessed, for_good, exit_code: Some(code), ..Ending::default() };
            world.report(id, |pod| pod.ended = Some(ended));
            world.machines.entry(id).and_modify(|machine| machine.unreported = false);
            world.after(seconds(0.5), move |world| world.remove_if_done(id));
        });
    }

    fn create_pod(&mut self, owner: Option<u64>, pod: Pod) {
        let id = self.unique() as PodId;
        self.log(|| format!("pod {id} is made as {}", pod.name));
        let (name, restarts) = (pod.name.clone(), owner.is_none());
        self.machines
            .insert(id, Machine { name, agent: None, restarts, node: None, terminating: false, unreported: false });
        self.change(|watched| drop(watched.pods.insert(id, (owner, pod))));
        self.schedule(id);
    }

    fn schedule(&mut self, id: PodId) {
        let Some((_, pod)) = self.api.watched.pods.get(&id).filter(|_| self.machines[&id].node.is_none()) else {
            return;
        };
        let placed = self
            .api
            .watched
            .pods
            .iter()
            .filter(|(id, (_, pod))| self.machines[id].node.is_some() && pod.ended.is_none());
        let load = |node: &String| placed.clone().filter(|(_, (_, pod))| pod.node.as_ref() == Some(node)).count();
        let allowed =
            (0..self.nodes.count).map(|number| format!("node-{number}")).filter(|it| !pod.avoids.contains(it));
        let node = self.nodes.pinned.clone().or(allowed.filter(|node| load(node) < self.nodes.room).min_by_key(load));
        if self.gated {
            if !pod.gated {
                self.report(id, |pod| pod.gated = true);
            }
        } else if node.is_some() && placed.count() < self.capacity {
            self.machines.get_mut(&id).unwrap().node.clone_from(&node);
            let zone = self.zone_of(id);
            self.report(id, |pod| {
                pod.zone = zone;
                (pod.address, pod.node, pod.trouble, pod.gated) = (Some(format!("pod-{id}")), node, None, false)
            });
            let delay = self.between(0.3, 1.5);
            self.after(delay, move |world| world.start_container(id));
        } else if pod.trouble.is_none() {
            self.report(id, |pod| pod.trouble = Some(Note::new("Unschedulable", "0/2 nodes are available")));
        }
    }

    fn start_container(&mut self, id: PodId) {
        if self.machines.get(&id).is_none_or(|machine| machine.terminating) {
            return;
        }
        if self.unpullable {
            return self.report(id, |pod| pod.trouble = Some(Note::new("ErrImagePull", "no such image")));
        }
        let (cause, exit_code) = match self.defect_of(id) {
            Some(Defect::RejectsPods) => (Some(FailureReason::PodRejected), None),
            Some(Defect::FailsChecks) => (None, Some(CHECK_FAILED)),
            Some(Defect::NeverStarts) => return,
            Some(Defect::Crashes) | None => return self.start_agent(id),
        };
        self.report(id, |pod| pod.ended = Some(Ending { for_good: true, cause, exit_code, ..Ending::default() }));
    }

    fn terminate(&mut self, id: PodId) {
        let delay = self.between(0.01, 0.3);
        self.tell_api(id, delay, move |world| {
            let Some(machine) = world.machines.get_mut(&id).filter(|machine| !machine.terminating) else { return };
            machine.terminating = true;
            world.on(Node::Pod(id), seconds(0.0), move |world| world.signal_agent(id));
            world.after(seconds(GRACE) + world.settings().process.stop_grace(), move |world| world.kill_pod(id));
            world.after(seconds(1.0), move |world| world.remove_if_done(id));
        });
    }

    fn remove_if_done(&mut self, id: PodId) {
        if self
            .machines
            .get(&id)
            .is_some_and(|machine| machine.terminating && machine.agent.is_none() && !machine.unreported)
        {
            self.change(|watched| drop(watched.pods.remove(&id)));
            self.machines.remove(&id);
        }
    }

    /// What needs the kubelet and the API server to speak waits until they can.
    fn tell_api(&mut self, id: PodId, delay: std::time::Duration, task: impl FnOnce(&mut Self) + 'static) {
        fn when_connected(world: &mut World, id: PodId, task: super::Task) {
            if !world.network.isolated.contains(&Node::Pod(id)) {
                return task(world);
            }
            world.on(Node::Api, seconds(1.0), move |world| when_connected(world, id, task));
        }
        self.on(Node::Api, delay, move |world| when_connected(world, id, Box::new(task)));
    }
}
