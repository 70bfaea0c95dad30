//! A new count: what the spec says that it means, whether that can be done, and doing it.

use std::{collections::BTreeMap, iter, mem};

use super::directories::tell_loss;
use crate::{
    engine::{
        Note, Settings, ShardSettings, Tick,
        ledger::{KeptTable, Ledger, Shard, ShardTable},
    },
    protocol::{Checkpoint, Event, Resharding, ShardId, limits},
};

pub(super) struct Resharder {
    kept: KeptTable,
    reset_is_stale: bool,
    /// From which number on the shards have been told to stop.
    stopping_from: Option<usize>,
    /// A change that the shards' last checkpoints ruled out. It is not tried again, since each try stops them.
    abandoned: Option<(Option<ShardSettings>, Note)>,
}

impl Resharder {
    pub fn open(ledger: &Ledger) -> Self {
        Self { kept: ledger.kept.clone(), reset_is_stale: ledger.reset_is_stale, stopping_from: None, abandoned: None }
    }

    pub fn store(&self, ledger: &mut Ledger) {
        (ledger.kept, ledger.reset_is_stale) = (self.kept.clone(), self.reset_is_stale);
    }

    /// Whether the shard is to get no holder.
    pub fn is_stopping(&self, shard: ShardId) -> bool {
        self.stopping_from.is_some_and(|first| shard.0 as usize >= first)
    }

    /// How the table gets the count that the spec asks for, if it has another, or why it does not.
    pub fn plan(&self, table: &ShardTable, settings: &Settings) -> Result<Option<Resharding>, Note> {
        let (from, to) = (table.len(), settings.shard_count() as usize);
        if table.iter().any(|shard| shard.name.is_some()) {
            return Err(refusal("the ledger has shards with names: give shards.names in place of count"));
        } else if from == to {
            return Ok(None);
        }
        if let Some((_, refusal)) = self.abandoned.as_ref().filter(|(asked, _)| *asked == settings.shards) {
            return Err(refusal.clone());
        }
        let refusal = |why| refusal(format!("the ledger has {from} shards, not {to}: {why}"));
        // With no shards there is nothing to lose, and without `shards` nowhere to ask for a loss.
        let how =
            settings.shards.filter(|_| from + self.kept.len() > 0).map_or(Some(Resharding::Keep), |it| it.resharding);
        let fault = match how.ok_or_else(|| refusal("set shards.resharding to say what the new count means".into()))? {
            Resharding::Keep => self.misfit(table, to).or_else(|| self.overflow(table, to)),
            Resharding::Split if from == 0 || to % from != 0 => Some("Split needs a multiple of the count".into()),
            Resharding::Split if let Some((removed, _)) = self.kept.range(..ShardId(to as u32)).next() => {
                Some(format!("Split would replace the checkpoint that is kept for the removed shard {removed}"))
            }
            Resharding::Split => misfit(checkpoints(table), to),
            Resharding::Reset if self.reset_is_stale => Some(
                "Reset was set for an earlier change. To discard every checkpoint, remove it and set it again".into(),
            ),
            Resharding::Reset => None,
        };
        fault.map_or(Ok(how), |fault| Err(refusal(fault)))
    }

    /// Stops the shards that the new count ends, and changes the table once they have let go.
    pub fn follow(&mut self, table: &mut ShardTable, settings: &Settings, tick: &mut Tick) {
        self.abandoned.take_if(|(asked, _)| *asked != settings.shards);
        let (to, was_stopping) = (settings.shard_count() as usize, self.stopping_from.take().is_some());
        match self.plan(table, settings) {
            Ok(None) => {}
            Err(refusal) => {
                self.abandoned = self.abandoned.take().or(was_stopping.then_some((settings.shards, refusal)))
            }
            Ok(Some(how)) => {
                let first = if how == Resharding::Keep { to } else { 0 };
                table.iter_mut().skip(first).for_each(|shard| shard.stop(tick.revision()));
                match table.iter().skip(first).all(|shard| shard.grant.is_none()) {
                    true => self.change(table, how, to, tick),
                    false => self.stopping_from = Some(first),
                }
            }
        }
        let says_reset = settings.shards.is_some_and(|it| it.resharding == Some(Resharding::Reset));
        self.reset_is_stale = says_reset && (self.reset_is_stale || table.len() == to);
    }

    fn change(&mut self, table: &mut ShardTable, how: Resharding, to: usize, tick: &mut Tick) {
        if table.len() + self.kept.len() > 0 {
            tick.announce(Event::Resharded { from: table.len() as u32, to: to as u32, resharding: how });
        }
        let beyond = self.kept.split_off(&ShardId(to as u32));
        let mut returning = mem::replace(&mut *self.kept, beyond);
        match how {
            Resharding::Keep => {
                let with_state = table.numbered().skip(to).filter(|(_, it)| it.newest_version().is_some());
                tell_loss(with_state.map(|it| it.0), "a lower shards.count has removed it", tick);
                self.kept
                    .extend(checkpoints(table).filter(|(id, _)| id.0 as usize >= to).map(|(id, it)| (id, it.clone())));
                let added = (table.len() as u32..to as u32).map(|id| returning.remove(&ShardId(id)));
                table.truncate(to);
                table.extend(added.map(|checkpoint| Shard { checkpoint, ..Shard::default() }));
            }
            Resharding::Split => {
                let parents = table.iter().cycle().take(to);
                let child = |Shard { checkpoint, saved, copies, replaced, standing, .. }| Shard {
                    checkpoint,
                    saved,
                    copies,
                    replaced,
                    standing,
                    ..Shard::default()
                };
                **table = parents.cloned().map(child).collect();
            }
            Resharding::Reset => {
                (**table, *self.kept) = (iter::repeat_n(Shard::default(), to).collect(), BTreeMap::new())
            }
        }
    }

    /// The stored checkpoints of every shard, those that were removed included.
    fn all<'a>(&'a self, table: &'a ShardTable) -> impl Iterator<Item = (ShardId, &'a Checkpoint)> {
        checkpoints(table).chain(self.kept.iter().map(|(id, it)| (*id, it)))
    }

    fn misfit(&self, table: &ShardTable, to: usize) -> Option<String> {
        misfit(self.all(table).filter(|(id, _)| (id.0 as usize) < to), to)
    }

    fn overflow(&self, table: &ShardTable, to: usize) -> Option<String> {
        let bytes: usize = self.all(table).filter(|(id, _)| id.0 as usize >= to).map(|(_, it)| it.bytes().len()).sum();
        let limit = limits::ALL_CHECKPOINT_BYTES;
        (bytes > limit).then(|| format!("the removed shards' checkpoints have {bytes} bytes, and {limit} can be kept"))
    }
}

pub(super) fn refusal(why: impl AsRef<str>) -> Note {
    Note::new("ReshardingRefused", why)
}

fn checkpoints(table: &ShardTable) -> impl Iterator<Item = (ShardId, &Checkpoint)> {
    table.numbered().filter_map(|(id, shard)| Some((id, shard.checkpoint.as_ref()?)))
}

/// Names a checkpoint that is too large for one shard among `count`.
fn misfit<'a>(checkpoints: impl Iterator<Item = (ShardId, &'a Checkpoint)>, count: usize) -> Option<String> {
    let limit = limits::checkpoint_bytes(count as u32);
    let (shard, bytes) = checkpoints.map(|(id, it)| (id, it.bytes().len())).find(|(_, bytes)| *bytes > limit)?;
    Some(format!("the checkpoint of shard {shard} has {bytes} bytes, and the new count allows {limit}"))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::engine::fixture;

    #[test]
    fn a_split_is_refused_while_it_would_write_over_the_checkpoint_of_a_removed_shard() {
        let (mut resharder, mut table) = (Resharder::open(&Ledger::default()), ShardTable::default());
        let shards = |count, how| fixture::settings(json!({"shards": {"count": count, "resharding": how}}));
        resharder.follow(&mut table, &shards(3, "Keep"), &mut fixture::tick());
        table[2].checkpoint = Some(Checkpoint::new("saved"));
        resharder.follow(&mut table, &shards(2, "Keep"), &mut fixture::tick());
        let refusal = resharder.plan(&table, &shards(4, "Split")).unwrap_err();
        assert!(refusal.message.contains("removed shard 2"), "{refusal:?}");
    }
}
