//! The shards' state directories, and P8 for their versions. A directory holds the number of its shard's last save, as
//! the checkpoint does, so that a start can tell whether the two agree.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use elastic_cluster::{
    agent::{Disk, Job, Label, Outcome, Progress},
    engine::{Record, RosterShard, RosterWorker, ShardState},
    protocol::{Duty, Peer, PeerKey, Recipient, ShardId, Token, VersionId, WorkerName, WorkerState},
};

use super::{Node, PodId, World, agent::Agent, checks::Source, seconds};

type Content = Option<u64>;

#[derive(Default)]
pub struct ShardDisk {
    pod: PodId,
    /// With the version that was last unpacked there.
    pub directories: BTreeMap<ShardId, (Content, Option<VersionId>)>,
    pub versions: BTreeMap<VersionId, Content>,
    /// It refuses every copy.
    pub is_full: bool,
    /// Each has a number, so that one which was ended and begun again is known.
    transfers: BTreeMap<(ShardId, u64), u64>,
    begun: u64,
    senders: Vec<(ShardId, PeerKey)>,
    work: Vec<(ShardId, Work)>,
}

#[derive(Clone)]
enum Work {
    /// With what the directory held at its beginning.
    Job(Job, Content),
    Transfer {
        number: u64,
        member: u64,
        to: PodId,
        label: Label,
        content: Content,
    },
}

/// By ledger, shard and token: the oldest that the ledger's newest version has been while that was the grant.
pub(super) type Floors = HashMap<(u64, ShardId, Token), Option<VersionId>>;

impl ShardDisk {
    pub fn new(pod: PodId) -> Self {
        Self { pod, ..Self::default() }
    }

    pub fn content(&self, shard: ShardId) -> Content {
        self.directories.get(&shard)?.0
    }
}

impl Disk for ShardDisk {
    fn has_files(&self, shard: ShardId) -> bool {
        self.content(shard).is_some()
    }

    fn clear(&mut self, shard: ShardId) {
        self.directories.insert(shard, (None, None));
    }

    fn remove(&mut self, shard: ShardId) {
        self.directories.remove(&shard);
    }

    fn begin(&mut self, shard: ShardId, job: Job) {
        let content = if let Job::Unpack { version, .. } = job { self.versions[&version] } else { self.content(shard) };
        self.work.push((shard, Work::Job(job, content)));
    }

    fn send(&mut self, shard: ShardId, to: &Recipient, label: &Label) {
        self.begun += 1;
        let (number, member, content) = (self.begun, to.id.member, self.versions[&label.id]);
        assert!(self.transfers.insert((shard, member), number).is_none(), "a second transfer to {to:?}");
        let to = to.peer.as_ref().expect("it listens").key.0 as PodId;
        self.work.push((shard, Work::Transfer { number, member, to, label: label.clone(), content }));
    }

    fn keep(
        &mut self,
        versions: &BTreeSet<VersionId>,
        transfers: &BTreeSet<(ShardId, u64)>,
        senders: &[(ShardId, PeerKey)],
    ) {
        self.versions.retain(|id, _| versions.contains(id));
        self.transfers.retain(|key, _| transfers.contains(key));
        self.senders = senders.into();
    }

    fn peer(&mut self) -> Option<Peer> {
        Some(Peer { port: 1, key: PeerKey(self.pod.into()) })
    }
}

impl World {
    pub fn shard_disk(&mut self, pod: PodId) -> &mut ShardDisk {
        &mut self.agent(pod).expect("it runs").disk
    }

    /// Has a run save each of its shards, and commit. Returns the versions that are to be made.
    pub fn commit_shards(&mut self, run: usize) -> Vec<VersionId> {
        let pod = self.runs[run].pod;
        let shards = self.runs[run].duties.keys().filter_map(|duty| Option::<ShardId>::from(*duty));
        let (shards, mut versions) = (Vec::from_iter(shards.filter(|_| !self.is_frozen(Node::Pod(pod)))), Vec::new());
        for shard in shards {
            let checkpoint = self.save(pod, shard);
            let Agent { session, directories, disk, .. } = self.agent(pod).expect("it runs");
            session.lease.grant_mut(Duty::Shard(shard)).into_iter().for_each(|grant| grant.keep(checkpoint.clone()));
            versions.extend(directories.commit(shard, session, disk).ok().flatten().map(|it| it.id));
            self.turn(pod);
        }
        versions
    }

    pub fn has_version_on(&self, pod: PodId) -> bool {
        self.machines[&pod].agent.as_ref().is_some_and(|agent| !agent.disk.versions.is_empty())
    }

    pub fn progress_of(&self, pod: PodId, version: VersionId) -> Progress {
        let agent = self.machines[&pod].agent.as_ref().expect("it runs");
        agent.directories.progress(version, &agent.session)
    }

    pub(super) fn carry_out_disk_work(&mut self, pod: PodId) {
        let Some(Agent { life, disk, .. }) = self.agent(pod) else { return };
        let life = *life;
        for (shard, work) in std::mem::take(&mut disk.work) {
            let time = if matches!(work, Work::Job(..)) { 0.2 } else { 1.0 } * self.copy_seconds;
            let delay = self.between(time / 2.0, time);
            self.on(Node::Pod(pod), delay, move |world| world.finish_disk_work((pod, life), shard, work, 0));
        }
    }

    fn finish_disk_work(&mut self, (pod, life): (PodId, u64), shard: ShardId, work: Work, tries: u32) {
        let Some(Agent { disk, .. }) = self.agent(pod).filter(|agent| agent.life == life) else { return };
        let outcome = match work.clone() {
            Work::Job(Job::Unpack { version, .. }, content) => {
                disk.directories.insert(shard, (content, Some(version)));
                Outcome::Done
            }
            Work::Job(Job::Pack(label), content) if label.id.is_draft() || content == disk.content(shard) => {
                disk.versions.insert(label.id, content.filter(|_| label.pairing.is_some()));
                Outcome::Done
            }
            Work::Job(..) => Outcome::Failed("it changed".into()),
            Work::Transfer { number, member, .. } if disk.transfers.get(&(shard, member)) != Some(&number) => return,
            Work::Transfer { member, to, label, content, .. } => {
                let is_away = |it| self.is_frozen(Node::Pod(it)) || self.network.isolated.contains(&Node::Pod(it));
                let is_reached = !is_away(pod) && !is_away(to);
                let is_expected =
                    |it: &&mut Agent| is_reached && it.disk.senders.contains(&(shard, PeerKey(pod.into())));
                let result = match self.agent(to).filter(is_expected) {
                    None if tries < 50 => {
                        let again = move |world: &mut Self| world.finish_disk_work((pod, life), shard, work, tries + 1);
                        return self.on(Node::Pod(pod), seconds(0.1), again);
                    }
                    None => Err("no answer".into()),
                    Some(agent) if agent.disk.is_full => Err("the disk is full".into()),
                    Some(agent) => {
                        agent.disk.versions.insert(label.id, content);
                        self.tell_directories(to, shard, Outcome::Received(label));
                        Ok(())
                    }
                };
                self.shard_disk(pod).transfers.remove(&(shard, member));
                Outcome::Sent { member, result }
            }
        };
        self.tell_directories(pod, shard, outcome);
    }

    fn tell_directories(&mut self, pod: PodId, shard: ShardId, outcome: Outcome) {
        self.log(|| format!("pod {pod}, directory of shard {shard}: {outcome:?}"));
        let time = self.now;
        let Agent { session, directories, clock, .. } = self.agent(pod).expect("it runs");
        directories.handle(shard, outcome, session, clock.read(time));
        self.turn(pod);
    }

    /// The newest version is never one from an earlier holder than the last, and is given up only with its pods.
    pub(super) fn check_versions(&mut self, ledger: u64, before: &Record, after: &Record) {
        let (earlier, later) = (before.shards(), after.shards());
        let is_staying = |state| matches!(state, WorkerState::Active | WorkerState::Spare);
        let stays = |name: &WorkerName| {
            let mut pods = before.workers().into_iter().filter(|it| it.name == *name);
            let is_same = |old: &RosterWorker, it: &RosterWorker| (&it.pod, it.joined_at) == (&old.pod, old.joined_at);
            pods.all(|old| after.workers().iter().any(|it| is_same(&old, it) && is_staying(it.state)))
        };
        let was_reset = self.checks.discards_due > 0 || self.checks.discarded.contains(&(ledger, after.revision()));
        for RosterShard { shard, name, token, version, state, .. } in &later {
            let floor = token.map(|token| self.floors.entry((ledger, *shard, token)).or_insert(*version));
            floor.into_iter().for_each(|floor| *floor = (*floor).min(*version));
            let Some(old) = earlier.iter().find(|it| it.shard == *shard && it.name == *name) else { continue };
            let may_have_returned = name.as_ref().is_some_and(|name| self.checks.removed.contains(name));
            // One that has succeeded is not done if a person has just set its checkpoint, but has let its state go.
            let has_succeeded = old.token.is_some_and(|it| self.checks.succeeded.contains(&(Duty::Shard(*shard), it)));
            let has_ended = has_succeeded || *state == ShardState::Succeeded;
            if *version > old.version {
                assert!(version.map(|it| it.token) >= old.token, "P8: {version:?} is recorded after a later grant");
            } else if *version < old.version && !has_ended && !was_reset && !may_have_returned {
                // Within one write, another worker may have got it and been lost.
                assert!(
                    !old.copies.iter().any(stays) || !old.worker.iter().chain(&old.to).chain(&old.standby).all(stays),
                    "P8: {:?} is given up, though {:?} had it",
                    old.version,
                    old.copies
                );
            }
        }
    }

    /// Returns whether the shard starts from a version. If so, `paired` must be the checkpoint that goes with it.
    pub(super) fn check_directory(
        &mut self,
        pod: PodId,
        source: Source,
        (shard, token): (ShardId, Token),
        paired: Option<u64>,
    ) -> bool {
        let (content, version) = self.shard_disk(pod).directories.get(&shard).copied().unwrap_or_default();
        let floor = self.floors.get(&(source.ledger, shard, token)).copied().flatten();
        assert!(version >= floor, "P8: shard {shard} starts from {version:?}, though the ledger has {floor:?}");
        assert!(!version.is_some_and(VersionId::is_draft), "P8: shard {shard} starts from a draft");
        if let Some((state, found)) = content.zip(paired) {
            assert!(state == found, "P8: shard {shard} has state {state} and checkpoint {found}");
        }
        assert!(content.is_none() || version.is_some(), "P8: shard {shard} starts from what is no version");
        content.is_some()
    }
}
