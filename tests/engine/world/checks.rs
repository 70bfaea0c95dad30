//! The promises that must hold at every step, judged by what workers are told and what their processes do.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use elastic_cluster::{
    engine::{Record, RosterShard, ShardState},
    protocol::{Answer, Checkpoint, Duty, Epoch, Revision, ShardId, ShardName, ShardRef, Token},
};

use super::{Node, PodId, Run, World, api::Ledger, number, seconds};

/// Where an answer came from.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Source {
    pub resource: u64,
    pub ledger: u64,
    /// The Lease named another replica at the time.
    pub deposed: bool,
}

#[derive(Default)]
pub(super) struct Checks {
    /// Numbers all writes, by ledger and revision, in the order in which they landed.
    landed: HashMap<(u64, Revision), usize>,
    /// Each token that was announced: the write that stored it, and its holder.
    tokens: BTreeMap<(Duty, Token), (usize, PodId)>,
    epochs: HashMap<(u64, Epoch), Membership>,
    /// The newest acknowledged checkpoint, by ledger and shard, and the token that it was written under.
    acknowledged: HashMap<(u64, ShardRef), (u64, Token)>,
    /// How many more writes may discard checkpoints: one for each `Reset`, and for each restored copy.
    pub discards_due: u32,
    /// The ledgers and revisions that did.
    pub discarded: HashSet<(u64, Revision)>,
    /// The revisions from which keys map anew.
    pub remapped: Vec<Revision>,
    /// The names that an edit has taken out.
    pub removed: HashSet<ShardName>,
    /// The name that each grant was for.
    names: HashMap<(ShardId, Token), ShardName>,
    /// The grants under which work has ended well by itself.
    pub succeeded: HashSet<(Duty, Token)>,
    /// Each ledger's grants, by whom they were for.
    granted: HashMap<(u64, ShardRef), BTreeSet<(ShardId, Token)>>,
}

struct Membership {
    world_size: u32,
    coordinator: Option<String>,
    ranks: HashMap<u32, PodId>,
}

impl Checks {
    /// A name can pass its number on, and can come back under another.
    pub fn identity(&self, shard: ShardId, token: Token) -> ShardRef {
        ShardRef::of(shard, self.names.get(&(shard, token)))
    }

    /// The holder of a lapsed grant can still tell a restored ledger that its shard is done.
    pub fn inherit_grants(&mut self, from: u64, to: u64) {
        let earlier = self.granted.iter().filter(|((ledger, _), _)| *ledger == from);
        let inherited = Vec::from_iter(earlier.map(|((_, who), grants)| ((to, who.clone()), grants.clone())));
        self.granted.extend(inherited);
    }

    /// Whether the ledger discarded its checkpoints after a revision, and before or with a grant.
    pub fn is_discarded(&self, ledger: u64, after: u64, token: Token) -> bool {
        self.discarded.iter().any(|(of, at)| *of == ledger && after < at.0 && at.0 <= token.0)
    }

    pub fn acknowledge(&mut self, source: Source, shard: ShardId, token: Token, checkpoint: u64) {
        let newest = self.acknowledged.entry((source.ledger, self.identity(shard, token))).or_default();
        *newest = (checkpoint, token).max(*newest);
    }
}

impl World {
    pub fn allow_a_discard(&mut self) {
        self.checks.discards_due += 1;
    }

    pub(super) fn check_write(&mut self, before: &Ledger, ledger: &Ledger) {
        let (revision, order) = (ledger.record.as_ref().unwrap().revision(), self.checks.landed.len());
        assert!(
            self.checks.landed.insert((ledger.lineage, revision), order).is_none(),
            "P2: revision {revision} is written twice"
        );
        let checkpoints = |ledger: &Ledger| -> BTreeSet<_> {
            let shards = ledger.record.iter().flat_map(|record| record.shards());
            let removed = ledger.record.iter().flat_map(|record| record.removed_shards());
            shards.filter(|it| it.checkpoint_bytes.is_some()).map(|it| identity(&it)).chain(removed).collect()
        };
        let replaced = self.replacements.note_write(ledger.lineage, ledger.record.as_ref().unwrap());
        if checkpoints(before).difference(&checkpoints(ledger)).any(|it| Some(it) != replaced.as_ref()) {
            assert!(self.checks.discards_due > 0, "P3: revision {revision} discards a checkpoint unasked");
            self.checks.discards_due -= 1;
            self.checks.discarded.insert((ledger.lineage, revision));
        }
        // A first checkpoint can come with the very release that a reset waits for, and so never be stored.
        let count = |ledger: &Ledger| ledger.record.iter().flat_map(|record| record.shards()).count();
        if self.checks.discards_due > 0 && count(before) != count(ledger) && checkpoints(ledger).is_empty() {
            self.checks.discarded.insert((ledger.lineage, revision));
        }
        if let Some((earlier, later)) = before.record.as_ref().zip(ledger.record.as_ref()) {
            self.replacements.note_count(ledger.lineage, earlier, later);
            self.check_versions(ledger.lineage, earlier, later);
            self.check_shards(ledger.lineage, earlier, later, replaced);
        }
    }

    /// A name keeps its number. A shard is done only if it has succeeded, and then for good.
    fn check_shards(&mut self, ledger: u64, before: &Record, after: &Record, replaced: Option<ShardRef>) {
        let (earlier, later) = (before.shards(), after.shards());
        let is_resharded = earlier.len() != later.len() && later.iter().all(|it| it.name.is_none());
        for shard in &later {
            let (who, is_done) = (identity(shard), shard.state == ShardState::Succeeded);
            let Checks { granted, succeeded, .. } = &mut self.checks;
            let grants = granted.entry((ledger, who.clone())).or_default();
            grants.extend(shard.token.map(|token| (shard.shard, token)));
            let Some(old) = earlier.iter().find(|it| identity(it) == who && !is_resharded) else { continue };
            assert!(
                old.token.is_none() || old.token != shard.token || old.shard == shard.shard,
                "P4: {who} has a new number"
            );
            if old.state == ShardState::Succeeded {
                let was_asked = self.checks.discards_due > 0 || replaced.as_ref() == Some(&who);
                assert!(is_done || was_asked, "P8: {who} was done, and is {:?}", shard.state);
            } else if is_done {
                let has_succeeded =
                    grants.iter().any(|(number, token)| succeeded.contains(&(Duty::Shard(*number), *token)));
                assert!(has_succeeded, "P10: {who} is done, and has not succeeded");
            }
        }
    }

    /// Returns the number of the write.
    pub(super) fn check_stored(&self, source: Source, revision: Revision) -> usize {
        let landed = self.checks.landed.get(&(source.ledger, revision));
        *landed.unwrap_or_else(|| panic!("P3: revision {revision} is announced and not stored"))
    }

    pub(super) fn check_answer(&mut self, pod: PodId, answer: &Answer, source: Source) {
        self.check_stored(source, answer.revision);
        let assignment = &answer.assignment;
        for grant in &assignment.grants {
            let (duty, token) = (grant.duty, grant.token);
            let write = self.check_stored(source, Revision(token.0));
            self.checks
                .names
                .extend(Option::from(duty).zip(grant.name.clone()).map(|(shard, name)| ((shard, token), name)));
            let tokens = &mut self.checks.tokens;
            assert!(token.0 < 1 << 53, "P2: {token} does not fit in 53 bits");
            assert!(
                *tokens.entry((duty, token)).or_insert((write, pod)) == (write, pod),
                "P2: {duty} has {token} twice"
            );
            let below = tokens.range((duty, Token(0))..(duty, token)).next_back();
            let above = tokens.range((duty, Token(token.0 + 1))..=(duty, Token(u64::MAX))).next();
            let rising = below.is_none_or(|(_, it)| it.0 < write) && above.is_none_or(|(_, it)| it.0 > write);
            assert!(rising, "P2: the tokens of {duty} fall, around {token}");
        }

        // At its end a cluster has no members, in the epoch that it had.
        let (epoch, world_size) = (assignment.epoch, assignment.world_size);
        let Some(rank) = assignment.rank else { return };
        let coordinator = assignment.coordinator.as_ref().map(|it| it.pod.clone());
        let first = Membership { world_size, coordinator: coordinator.clone(), ranks: HashMap::new() };
        let seen = self.checks.epochs.entry((source.ledger, epoch)).or_insert(first);
        assert!(
            seen.world_size == world_size && seen.coordinator == coordinator,
            "P4: epoch {epoch} is seen in two ways"
        );
        assert!(rank < world_size, "P4: rank {rank} of {world_size}");
        assert!(*seen.ranks.entry(rank).or_insert(pod) == pod, "P4: rank {rank} has two pods in epoch {epoch}");
        assert!(
            seen.ranks.values().filter(|it| **it == pod).count() == 1,
            "P4: pod {pod} has two ranks in epoch {epoch}"
        );
        assert!((rank == 0) == (assignment.position == Some(1)), "P4: the coordinator does not have rank 0");
    }

    pub(super) fn check_sole_holder(&mut self, run: usize, duty: Duty) {
        let new = &self.runs[run];
        let who = |duty: Duty, token: &Token| Option::from(duty).map(|shard| self.checks.identity(shard, *token));
        let same_keys = |other: &Run| {
            let remapped =
                |old: &Token| self.checks.remapped.iter().any(|at| old.0 < at.0 && at.0 <= new.duties[&duty].0);
            other.duties.iter().any(|(it, token)| {
                *it == duty
                    || who(*it, token) == who(duty, &new.duties[&duty])
                    || (![*it, duty].contains(&Duty::Coordinator) && remapped(token))
            })
        };
        let rivals =
            self.alive().filter(|other| other.pod != new.pod && other.exclusive && new.exclusive && same_keys(other));
        let Some(rival) = rivals.into_iter().find(|rival| !self.is_excused(rival, new) && !self.is_excused(new, rival))
        else {
            return;
        };
        let (one, other) = (new.pod, rival.pod);
        panic!("P1: at {:?} pods {one} and {other} both act on {duty}", self.now);
    }

    pub(super) fn check_checkpoint(&mut self, run: usize, duty: Duty, token: Token, checkpoint: Option<&Checkpoint>) {
        let (Duty::Shard(shard), Some(source)) = (duty, self.source_of(&self.runs[run])) else { return };
        self.owe_last_save(source, shard, token);
        let (found, who) = (checkpoint.map_or(0, number), self.checks.identity(shard, token));
        let author =
            self.saves.authors.get(&found).map(|(author, _)| author).filter(|_| matches!(who, ShardRef::Name(_)));
        assert!(author.is_none_or(|it| *it == who), "P8: {who} starts from the checkpoint of {author:?}");
        let replaced = self.check_replacement(source.ledger, &who, token, found);
        // A version brings the checkpoint of its own moment, unless a person has set another.
        let paired = Some(found).filter(|found| replaced.is_none_or(|(_, set)| set != *found));
        if self.check_directory(self.runs[run].pod, source, (shard, token), paired) && !self.calm {
            return;
        }
        let Some((newest, under)) = self.checks.acknowledged.get(&(source.ledger, who)) else { return };
        let discarded =
            self.checks.is_discarded(source.ledger, under.0, token) || replaced.is_some_and(|(at, _)| under.0 < at.0);
        assert!(
            found >= *newest || token < *under || discarded,
            "P8: {duty} starts from {found}, though {newest} had to be kept"
        );
    }

    /// The two stated limits: a process that is frozen, or has just thawed and is being killed; and a resource that
    /// was recreated behind a leader that is cut off.
    fn is_excused(&self, run: &Run, other: &Run) -> bool {
        let thaw = self.network.frozen_until.get(&Node::Pod(run.pod));
        let recreated = self
            .source_of(run)
            .zip(self.source_of(other))
            .is_some_and(|(old, new)| old.deposed && old.resource < new.resource);
        recreated || thaw.is_some_and(|thaw| self.now < *thaw + seconds(0.02))
    }

    fn source_of(&self, run: &Run) -> Option<Source> {
        self.machines[&run.pod].agent.as_ref()?.source
    }
}

fn identity(shard: &RosterShard) -> ShardRef {
    ShardRef::of(shard.shard, shard.name.as_ref())
}
