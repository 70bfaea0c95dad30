//! The one executor of moves: any state is copied ahead, the target prepares, the source is revoked and releases,
//! the target is granted and confirms.
//!
//! A move only says where a shard should go next. Who may act on it is the grant's business alone, so a move can be
//! dropped at any step. The source's deadline is that of any revocation; the target's two are kept here.

use std::{
    collections::{BTreeMap, BTreeSet},
    mem,
    time::{Duration, Instant},
};

use super::directories::Directories;
use crate::{
    engine::{
        Cluster, Map, MemberId, Tick,
        ledger::{Grant, MemberTable, Move, Shard, ShardTable},
    },
    protocol::{Assignment, Event, Heartbeat, Mode, Revision, ShardId},
};

/// Processes that start together in a pod share its CPU, and all their shards stand idle meanwhile. So each has this
/// long to itself, which is all that a quick one needs and costs a slow one little.
const HEAD_START: Duration = Duration::from_millis(250);

#[derive(Default)]
pub(super) struct Moves {
    /// Each move under way, by the revision that began it, and since when.
    began: Timers,
    /// The step that each is at, likewise.
    steps: Timers,
    /// The last shard that was sent to each member in turn, and when.
    last_sent: Map<MemberId, (ShardId, Instant)>,
    /// How many more may begin in this pass.
    turns: usize,
    /// How long each took, until the driver asks.
    times: Vec<Duration>,
}

type Timers = BTreeMap<(ShardId, Revision), Instant>;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Pace {
    AtOnce,
    /// Within `maxConcurrentMoves`.
    InTurn,
}

/// A move that was dropped because of its target.
pub(in crate::engine) struct Missed {
    pub shard: ShardId,
    pub target: MemberId,
    /// That whose deadline it let pass. Absent if the shard's state could not be copied to it.
    pub step: Option<&'static str>,
}

impl Moves {
    pub fn take_times(&mut self) -> Vec<Duration> {
        mem::take(&mut self.times)
    }

    /// Gives a free shard to its holder.
    pub fn grant(table: &mut ShardTable, shard: ShardId, to: MemberId, cluster: &Cluster, tick: &mut Tick) {
        table.note_grant(shard, &cluster.members[&to].pod, tick.time());
        let free = table.edit(shard);
        (free.lapsed, free.home, free.failed_on) = (None, None, None);
        let grant = *free.grant.insert(Grant::new(to, tick.revision()));
        free.next.iter_mut().for_each(|next| next.copying = false);
        free.copies.iter_mut().for_each(|copies| copies.token = grant.token);
        tick.announce(Event::ShardGranted { shard, worker: cluster.members[&to].worker.clone(), token: grant.token });
    }

    pub fn begin(table: &mut ShardTable, shard: ShardId, to: MemberId, tick: &Tick) {
        let shard = table.edit(shard);
        let copying = shard.copies.is_some() && shard.keeper() != Some(to) && !shard.awaits_state();
        shard.next = Some(Move { to, since: tick.revision(), copying });
    }

    /// Whether a move that is not forced would lose work.
    pub fn would_lose(shard: &Shard, to: MemberId, members: &MemberTable) -> bool {
        let is_staying = shard.keeper().is_some_and(|id| members[&id].is_staying());
        shard.is_held_back(members) || (shard.copies.is_some() && is_staying && !members[&to].keeps_shard_state())
    }

    pub fn count_turns(&mut self, table: &ShardTable, most: usize) {
        self.turns = most.saturating_sub(table.iter().filter(|shard| shard.next.is_some()).count());
    }

    /// Begins a move if it can be now. A shard that does not run loses nothing by going at once, and needs no turn.
    pub fn send(
        &mut self,
        table: &mut ShardTable,
        (shard, to): (ShardId, MemberId),
        pace: Pace,
        cluster: &Cluster,
        tick: &mut Tick,
    ) {
        let last = self.last_sent.get(&to).filter(|_| cluster.settings.process.mode == Mode::PerShard);
        let mut is_starting = |(shard, at): &(ShardId, Instant)| {
            table.find(*shard).and_then(|it| it.next).is_some_and(|next| next.to == to)
                && !tick.reached(*at + HEAD_START)
        };
        let has_turn = pace == Pace::AtOnce || (self.turns > 0 && !last.is_some_and(&mut is_starting));
        let Shard { grant: Some(grant), next: None, .. } = table[shard.0 as usize] else { return };
        if Self::would_lose(&table[shard.0 as usize], to, &cluster.members) {
            return;
        }
        if !grant.running {
            table.edit(shard).revoke(tick.revision());
        } else if has_turn && grant.holder != to && grant.revoked.is_none() {
            Self::begin(table, shard, to, tick);
            if pace == Pace::InTurn {
                self.turns -= 1;
                self.last_sent.insert(to, (shard, tick.now));
            }
        }
    }

    /// A target that has seen the order, and does not ask for more time, is prepared.
    pub fn take_preparations(
        table: &mut ShardTable,
        id: MemberId,
        heartbeat: &Heartbeat,
        told: &Assignment,
        tick: &mut Tick,
    ) {
        let preparing = BTreeSet::from_iter(&heartbeat.preparing);
        let orders = told.prepare.iter().map(|it| it.preparation);
        for order in orders.filter(|it| heartbeat.revision >= it.since && !preparing.contains(&it.shard)) {
            let ordered = Some(Move { to: id, since: order.since, copying: false });
            if table.find(order.shard).is_some_and(|it| it.incoming() == ordered && it.keeper().is_some()) {
                table.edit(order.shard).revoke(tick.revision());
                tick.repeat();
            }
        }
    }

    /// Carries each move a step on. Only active members and `canaries` may be targets.
    pub fn follow(
        &mut self,
        table: &mut ShardTable,
        canaries: &BTreeSet<MemberId>,
        directories: &Directories,
        cluster: &Cluster,
        tick: &mut Tick,
    ) -> Vec<Missed> {
        let moves: Vec<_> = table.numbered().filter_map(|(id, it)| Some((id, it.next?, it.grant))).collect();
        let (began, steps, now) = (mem::take(&mut self.began), mem::take(&mut self.steps), tick.now);
        let keep = |timers: &mut Timers, earlier: &Timers, key| {
            *timers.entry(key).or_insert(*earlier.get(&key).unwrap_or(&now))
        };
        self.last_sent.retain(|_, (_, at)| now < *at + HEAD_START);
        let mut missed = Vec::new();
        for (shard, Move { to, since, copying }, grant) in moves {
            let began = keep(&mut self.began, &began, (shard, since));
            if grant.is_some_and(|grant| grant.holder == to && grant.running) {
                self.times.push(now - began);
            }
            let step = match grant {
                _ if !cluster.members[&to].is_active() && !canaries.contains(&to) => None,
                None => {
                    Self::grant(table, shard, to, cluster, tick);
                    Some(tick.revision())
                }
                Some(it) if it.revoked.is_none() && directories.holds_up(to, shard, &table[shard.0 as usize]) => {
                    continue;
                }
                Some(it) if it.holder == to => {
                    let is_awaited = !it.running && it.revoked.is_none() && !cluster.blame.is_failing(shard);
                    is_awaited.then_some(Revision(it.token.0))
                }
                Some(it) if it.revoked.is_some() => continue,
                Some(it) if it.holds_back_moves(&cluster.members[&it.holder]) => None,
                Some(_) if copying && !cluster.members[&to].keeps_shard_state() => {
                    table.edit(shard).next = Some(Move { to, since: tick.revision(), copying: false });
                    Some(tick.revision())
                }
                // A copy takes as long as it takes, and its sender says if it fails.
                Some(it) if copying && [it.holder, to].iter().all(|id| cluster.members[id].peer.is_some()) => continue,
                Some(_) => Some(since),
            };
            if let Some(step) = step {
                if !tick.timed_out(keep(&mut self.steps, &steps, (shard, step)), cluster.settings.balance.move_timeout)
                {
                    continue;
                }
                let granted = table[shard.0 as usize].incoming().is_none();
                if granted {
                    table.edit(shard).revoke(tick.revision());
                }
                missed.push(Missed { shard, target: to, step: Some(if granted { "start" } else { "prepare" }) });
            }
            table.edit(shard).next = None;
        }
        missed
    }
}
