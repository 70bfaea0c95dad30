//! The pods' state directories, as sets of numbered files, and the copies between them.

use std::collections::{BTreeMap, BTreeSet};

use elastic_cluster::protocol::{CopyId, CopyOutcome, DirectoryOrders, DirectoryReport, Peer, PeerKey, SendOrder};

use super::{Node, PodId, World, seconds};

pub type Files = BTreeSet<u32>;

#[derive(Default)]
pub struct Disk {
    pub files: Files,
    pub version: Option<Files>,
    /// It refuses every copy.
    pub is_full: bool,
    pub copies: BTreeMap<CopyId, Files>,
    outcomes: Vec<CopyOutcome>,
    /// What is on its way, or has arrived.
    sent: Option<(SendOrder, Files)>,
}

impl World {
    pub fn disk(&mut self, pod: PodId) -> &mut Disk {
        self.disks.entry(pod).or_default()
    }

    /// As a rank that writes a file, and commits.
    pub fn commit(&mut self, pod: PodId, file: u32) {
        let disk = self.disk(pod);
        disk.files.insert(file);
        disk.version = Some(disk.files.clone());
        self.turn(pod);
    }

    /// What an agent does about its directory in one turn of its loop.
    pub(super) fn follow_directory(&mut self, pod: PodId) {
        let (orders, Some(agent)) = (self.orders(pod), self.machines.get_mut(&pod).and_then(|it| it.agent.as_mut()))
        else {
            return;
        };
        if !self.disks.contains_key(&pod) && orders.receive.is_empty() {
            return;
        }
        let (disk, activity) = (self.disks.entry(pod).or_default(), &mut agent.session.activity);
        let is_ordered = |id| orders.receive.iter().any(|it| it.copy == id);
        disk.copies.retain(|id, _| is_ordered(*id));
        disk.outcomes.retain(|it| is_ordered(it.copy) || orders.send.as_ref().is_some_and(|send| send.copy == it.copy));
        for order in orders.receive.iter().filter(|it| it.last) {
            assert!(activity.running_epoch.is_none(), "pod {pod} is to inherit while its ranks run");
            if disk.outcomes.iter().all(|it| it.copy != order.copy) {
                let refusal = (!disk.copies.contains_key(&order.copy)).then(|| "no version had arrived".into());
                disk.files.extend(disk.copies.remove(&order.copy).into_iter().flatten());
                disk.outcomes.push(CopyOutcome { copy: order.copy, last: true, refusal });
            }
        }
        activity.directory = DirectoryReport {
            peer: Some(Peer { port: 1, key: PeerKey(pod.into()) }),
            has_files: activity.running_epoch.is_none() && !disk.files.is_empty(),
            has_version: disk.version.is_some(),
            outcomes: disk.outcomes.clone(),
        };
        let what = orders
            .send
            .and_then(|it| Some((it.clone(), if it.last { disk.files.clone() } else { disk.version.clone()? })));
        if let Some((order, files)) = what.filter(|it| disk.sent.as_ref() != Some(it)) {
            disk.sent = Some((order.clone(), files.clone()));
            self.on(Node::Pod(pod), seconds(self.copy_seconds), move |world| world.deliver_copy(pod, &order, files));
        }
    }

    fn deliver_copy(&mut self, from: PodId, order: &SendOrder, files: Files) {
        if self.orders(from).send.as_ref() != Some(order) {
            return;
        }
        let (to, key) = (order.peer.key.0 as PodId, PeerKey(from.into()));
        if self.orders(to).receive.iter().any(|it| it.copy == order.copy && it.key == key && !it.last) {
            let refusal = self.disk(to).is_full.then(|| "the disk is full".to_owned());
            if refusal.is_none() {
                self.disk(to).copies.insert(order.copy, files);
            }
            let outcome = CopyOutcome { copy: order.copy, last: order.last, refusal };
            self.disk(from).outcomes.retain(|it| it.copy != order.copy);
            self.disk(from).outcomes.push(outcome);
        } else {
            self.disk(from).sent = None;
        }
        self.turn(from);
    }

    fn orders(&mut self, pod: PodId) -> DirectoryOrders {
        let assignment = self.agent(pod).and_then(|it| it.session.lease.assignment().cloned());
        assignment.and_then(|it| it.directories.as_deref().cloned()).unwrap_or_default()
    }
}
