//! What processes save, and P8: a planned change loses none of it, and a crash only what is recent.
//!
//! Whatever must not be lost is marked as acknowledged, and the next start of its shard is held to that.

use std::collections::{BTreeMap, HashMap, HashSet};

use elastic_cluster::{
    agent::{Change, Part, Request},
    engine::RosterShard,
    protocol::{Checkpoint, Duty, Event, ShardId, ShardRef, Token},
};

use super::{Node, PodId, World, api::Ledger, checks::Source};

#[derive(Default)]
pub(super) struct Saves {
    /// By ledger and shard.
    newest: BTreeMap<(u64, ShardRef), Save>,
    /// The shard that made each, and its token at the time.
    pub authors: HashMap<u64, (ShardRef, Token)>,
    /// The last grant that each ledger has stored.
    granted: HashMap<(u64, ShardId), Token>,
    /// The grants whose holder was killed, or is without a lease.
    crashed: HashSet<(ShardId, Token)>,
    /// Those whose holder handed its checkpoint in too late.
    late: HashSet<(ShardId, Token)>,
    /// The saves that an agent has offered, and had an answer to.
    answered: HashSet<u64>,
}

#[derive(Clone, Copy)]
struct Save {
    source: Source,
    shard: ShardId,
    token: Token,
    number: u64,
}

/// Checkpoints are numbers that only rise. Those of a stored sample count as 0.
pub fn number(checkpoint: &Checkpoint) -> u64 {
    String::from_utf8_lossy(checkpoint.bytes()).parse().unwrap_or(0)
}

impl Saves {
    /// A grant can be made and taken back within one write, and so be in no ledger. A removed shard has none.
    pub fn note_event(&mut self, event: &Event) {
        if let Event::ShardGranted { shard, token, .. } = event {
            let of_shard = self.granted.iter_mut().filter(|((_, it), _)| it == shard);
            of_shard.for_each(|(_, last)| *last = (*last).max(*token));
        } else if let Event::Resharded { to, .. } = event {
            self.granted.retain(|(_, shard), _| shard.0 < *to);
        }
    }
}

impl World {
    /// Has a PerShard process write its checkpoint file. Returns what it wrote.
    pub fn save_file(&mut self, run: usize) -> Option<u64> {
        let (Part::Shard { shard, .. }, pod) = (self.runs[run].part.clone(), self.runs[run].pod) else { return None };
        let runs = self.runs[run].ended.is_none() && !self.is_frozen(Node::Pod(pod));
        let checkpoint = runs.then(|| self.save(pod, shard))?;
        self.tell_agent(run, Change::Saved(checkpoint.clone()));
        Some(number(&checkpoint))
    }

    pub fn saves_of(&self, shard: &ShardRef) -> impl Iterator<Item = u64> {
        self.saves.authors.iter().filter(move |(_, (author, _))| author == shard).map(|(number, _)| *number)
    }

    /// Has every PerShard process write its file four times a second, for so long.
    pub fn save_files_for(&mut self, time: f64) {
        for _ in 0..(time * 4.0) as u32 {
            (0..self.runs.len()).for_each(|run| _ = self.save_file(run));
            self.run_for(0.25);
        }
    }

    /// For a cluster at rest: kills a pod whose processes keep saving.
    pub fn check_loss_in_a_crash(&mut self) {
        let victim = self.alive().find(|run| matches!(run.part, Part::Shard { .. })).map(|run| run.pod);
        let (Some(victim), Some(sharding)) = (victim, self.settings().sharding()) else { return };
        let lead = self.between(0.5, 3.0).as_secs_f64();
        self.save_files_for(lead);
        let old = self.saves.newest.clone();
        self.save_files_for(sharding.checkpoint_interval().as_secs_f64() - 0.25);
        let held: HashSet<_> = self.alive().flat_map(|run| run.duties.clone()).collect();
        for it in old.into_values().filter(|it| held.contains(&(Duty::Shard(it.shard), it.token))) {
            self.checks.acknowledge(it.source, it.shard, it.token, it.number);
        }
        self.kill_pod(victim);
        self.run_for(10.0);
    }

    /// The next checkpoint of a shard that is held in this pod.
    pub(super) fn save(&mut self, pod: PodId, shard: ShardId) -> Checkpoint {
        let (number, stateful) = (self.unique(), self.stateful);
        let agent = self.agent(pod).expect("it runs");
        agent.disk.directories.entry(shard).and_modify(|it| it.0 = stateful.then_some(number));
        let token = agent.session.lease.grant(Duty::Shard(shard)).map(|grant| grant.token);
        if let Some((source, token)) = agent.source.zip(token) {
            self.log(|| format!("pod {pod} saves {number} for shard {shard}, token {token}"));
            let (save, who) = (Save { source, shard, token, number }, self.checks.identity(shard, token));
            self.saves.authors.insert(number, (who.clone(), token));
            let newest = self.saves.newest.entry((source.ledger, who)).or_insert(save);
            *newest = if token >= newest.token { save } else { *newest };
        }
        Checkpoint::new(number.to_string())
    }

    pub(super) fn note_grants(&mut self, before: &Ledger, ledger: &Ledger) {
        let [earlier, shards] = [before, ledger].map(|it| Vec::from_iter(it.record.iter().flat_map(|it| it.shards())));
        let granted = &mut self.saves.granted;
        granted.retain(|(of, shard), _| *of != ledger.lineage || shards.iter().any(|it| it.shard == *shard));
        let has_moved =
            |new: &&RosterShard| earlier.iter().any(|it| it.shard == new.shard && it.last_move != new.last_move);
        // If the answer to this write is lost, only the history tells of a grant that was made and taken back in it.
        for moved in shards.iter().filter(has_moved) {
            granted.remove(&(ledger.lineage, moved.shard));
        }
        // Nor does an event tell of a split then. It is a higher count that no grant has outlasted.
        let goes_on = |new: &RosterShard| new.token.is_some() && earlier.iter().any(|it| it.token == new.token);
        if shards.len() > earlier.len() && !shards.iter().any(|it| it.name.is_some() || goes_on(it)) {
            granted.retain(|(of, _), _| *of != ledger.lineage);
        }
        granted.extend(shards.iter().filter_map(|it| Some(((ledger.lineage, it.shard), it.token?))));
    }

    pub(super) fn note_crash(&mut self, pod: PodId, killed: bool) {
        let Some(agent) = self.machines.get(&pod).and_then(|machine| machine.agent.as_ref()) else { return };
        let (lease, crashed) = (&agent.session.lease, &mut self.saves.crashed);
        let over = killed || lease.ends().is_some_and(|end| end <= agent.clock.read(self.now));
        for grant in lease.grants().filter_map(|(duty, it)| Some((Option::from(duty)?, it.token))) {
            _ = if over { crashed.insert(grant) } else { crashed.remove(&grant) };
        }
    }

    /// What the operator has answered is stored, unless it comes from a lapsed holder after a new grant or a new count.
    pub(super) fn note_answered(&mut self, request: &Request, source: Source) {
        let offered: Vec<_> = match request {
            Request::Offer(it) => it.checkpoints.iter().map(|it| (it.shard, it.token, &it.checkpoint)).collect(),
            Request::Unregister(it) => it.checkpoints.iter().map(|it| (it.shard, it.token, &it.checkpoint)).collect(),
            _ => return,
        };
        for (shard, token, checkpoint) in offered {
            self.log(|| format!("{} is handed in for shard {shard}, token {token}", number(checkpoint)));
            self.saves.answered.insert(number(checkpoint));
            let is_remapped = self.checks.remapped.iter().any(|at| token.0 < at.0);
            if self.saves.granted.get(&(source.ledger, shard)) == Some(&token) && !is_remapped {
                self.checks.acknowledge(source, shard, token, number(checkpoint));
            } else {
                self.saves.late.insert((shard, token));
            }
        }
    }

    pub(super) fn check_handed_in(&self, pod: PodId) {
        let lease = &self.machines[&pod].agent.as_ref().expect("it runs").session.lease;
        let kept = lease.unstored().find(|it| !self.saves.answered.contains(&number(&it.checkpoint)));
        assert!(kept.is_none(), "P8: pod {pod} exits without handing in {kept:?}");
    }

    /// A shard starts under `token`. Unless its last holder crashed, it must do so from all that the holder saved.
    pub(super) fn owe_last_save(&mut self, source: Source, shard: ShardId, token: Token) {
        self.running_pods().into_iter().for_each(|pod| self.note_crash(pod, false));
        let last = self.saves.newest.get(&(source.ledger, self.checks.identity(shard, token))).copied();
        let Saves { crashed, late, .. } = &self.saves;
        let is_owed =
            |it: &Save| it.token < token && ![crashed, late].iter().any(|of| of.contains(&(it.shard, it.token)));
        if let Some(last) = last.filter(is_owed) {
            self.checks.acknowledge(source, last.shard, last.token, last.number);
        }
    }
}
