//! What the spec says of single shards: which names there are, their variables, and which are paused.

use std::mem;

use foldhash::HashSet;
use indexmap::IndexSet;

use super::resharding::refusal;
use crate::{
    engine::{
        Note, ShardList, Tick,
        ledger::{Ledger, Removed, RemovedTable, Shard, ShardTable, Standing, checkpoint_size},
    },
    protocol::{Event, ShardId, ShardName, ShardRef, limits},
    wording::naming_shards,
};

pub(super) struct Names {
    removed: RemovedTable,
    /// Why the table does not get the spec's names.
    refusal: Option<Note>,
}

impl Names {
    pub fn open(ledger: &Ledger) -> Self {
        Self { removed: ledger.removed.clone(), refusal: None }
    }

    pub fn store(&self, ledger: &mut Ledger) {
        ledger.removed = self.removed.clone();
    }

    pub fn refusal(&self) -> Option<Note> {
        self.refusal.clone()
    }

    /// Gives each new name a number, stops those that are gone, and frees their numbers once they have let go.
    pub fn follow(&mut self, table: &mut ShardTable, names: &IndexSet<ShardName>, tick: &mut Tick) {
        if table.existing().any(|(_, shard)| shard.name.is_none()) {
            self.refusal = Some(refusal("the ledger has shards with no names: give shards.count in place of names"));
            return;
        }
        let gone = table.select(|_, shard| shard.name.as_ref().is_some_and(|name| !names.contains(name)));
        // A number stays free for one pass, in which the other parts forget its last shard.
        self.refusal = self.add(table, names).err().filter(|_| gone.is_empty()).map(refusal);
        let mut freed = Vec::new();
        for number in gone {
            let shard = table.edit(number);
            shard.stop(tick.revision());
            if shard.grant.is_none() {
                freed.push(mem::replace(shard, Shard { standing: Standing::Vacant, ..Shard::default() }));
            }
        }
        if !freed.is_empty() {
            while table.pop_if(|shard| shard.standing == Standing::Vacant).is_some() {}
            self.keep(freed, tick);
            tick.repeat();
        }
    }

    /// Fails with why the first name was left out, if any was.
    fn add(&mut self, table: &mut ShardTable, names: &IndexSet<ShardName>) -> Result<(), String> {
        let known = HashSet::from_iter(table.iter().filter_map(|shard| shard.name.as_ref()));
        let new = Vec::from_iter(names.iter().filter(|name| !known.contains(name)));
        let mut largest = table.iter().map(|shard| checkpoint_size(&shard.checkpoint)).max().unwrap_or(0);
        let vacant = table.select(|_, shard| shard.standing == Standing::Vacant).into_iter();
        let mut numbers = vacant.chain((table.len() as u32..limits::NAMED_SHARDS).map(ShardId)).peekable();
        let mut result = Ok(());
        for name in new {
            let Some(&number) = numbers.peek() else { return Err(format!("{name} waits for a number")) };
            let earlier = self.removed.iter().position(|it| it.name == *name);
            let bytes = largest.max(earlier.map_or(0, |at| checkpoint_size(&self.removed[at].checkpoint)));
            let length = table.len().max(number.0 as usize + 1);
            let limit = limits::checkpoint_bytes(length as u32);
            if bytes > limit {
                let why = format!("a checkpoint has {bytes} bytes, and the limit would be {limit}");
                result = result.and(Err(format!("{name} is not added: {why}")));
                continue;
            }
            let (checkpoint, standing) =
                earlier.map(|at| self.removed.remove(at)).map(|it| (it.checkpoint, it.standing)).unwrap_or_default();
            table.resize(length, Shard::default());
            *table.edit(number) = Shard { name: Some(name.clone()), checkpoint, standing, ..Shard::default() };
            (largest, _) = (bytes, numbers.next());
        }
        result
    }

    fn keep(&mut self, freed: Vec<Shard>, tick: &mut Tick) {
        let with_state = freed.iter().filter(|shard| shard.newest_version().is_some());
        super::directories::tell_loss(with_state.flat_map(|it| &it.name), "it was removed from shards.names", tick);
        let worth_keeping = freed.into_iter().filter(|it| it.checkpoint.is_some() || it.standing.has_ended());
        self.removed.extend(worth_keeping.filter_map(|Shard { name, checkpoint, standing, .. }| {
            Some(Removed { name: name?, checkpoint, standing })
        }));
        let size = |it: &Removed| it.name.as_str().len() + checkpoint_size(&it.checkpoint);
        let sums = self.removed.iter().rev().scan(0, |sum, it| {
            *sum += size(it);
            Some(*sum)
        });
        let fitting = sums.take_while(|sum| *sum <= limits::ALL_CHECKPOINT_BYTES).count();
        let surplus = self.removed.len() - fitting.min(limits::NAMED_SHARDS as usize);
        if surplus > 0 {
            let shards = naming_shards(self.removed.drain(..surplus).map(|it| it.name));
            tick.announce(Event::CheckpointDiscarded { shards });
        }
    }
}

/// Restarts each shard whose variables have changed. In a ledger that has just been read, it also puts them back.
pub(super) fn follow_env(table: &mut ShardTable, list: &ShardList, tick: &Tick) {
    let wanted = |shard: &Shard| shard.name.as_ref().and_then(|name| list.env.get(name));
    let is_hollow = |shard: &Shard| shard.env.as_ref().is_some_and(|it| it.variables.is_empty());
    for number in table.select(|_, shard| shard.env.as_ref() != wanted(shard) || is_hollow(shard)) {
        let shard = table.edit(number);
        let env = wanted(shard).cloned();
        if mem::replace(&mut shard.env, env) != shard.env {
            shard.revoke(tick.revision());
        }
    }
}

pub(super) fn follow_pauses(table: &mut ShardTable, list: &ShardList, tick: &Tick) {
    let is_listed = |number, shard: &Shard| {
        !list.paused.is_empty()
            && [ShardRef::Number(number), shard.label(number)].iter().any(|it| list.paused.contains(it))
    };
    let differs = |number, shard: &Shard| match shard.standing {
        Standing::Open => is_listed(number, shard),
        Standing::Paused => !is_listed(number, shard),
        Standing::Succeeded | Standing::Failed | Standing::Vacant => false,
    };
    for number in table.select(differs) {
        let shard = table.edit(number);
        shard.standing = if shard.is_open() { Standing::Paused } else { Standing::Open };
        shard.stop(tick.revision());
    }
}
