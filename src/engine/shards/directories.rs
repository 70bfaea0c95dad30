//! The shards' state directories: which versions count, which copies are still needed, and what has been lost.

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt::Display,
    mem,
};

use foldhash::HashMap;

use super::{drain::expects_newcomer, moves::Missed};
use crate::{
    engine::{
        Cluster, MemberId, Tick,
        ledger::{Copies, Link, Member, MemberTable, Move, Shard, ShardTable},
    },
    mutant::Mutant,
    protocol::{Assignment, Event, ShardDirectoryReport, ShardId, ShardRef, ShardRefusal, VersionId, limits},
    wording::naming_shards,
};

#[derive(Default)]
pub(super) struct Directories {
    /// The shards that have lost their newest version since the last pass, and whether an earlier one is left.
    lost: BTreeMap<ShardRef, bool>,
    /// Those in each member's last report, so that each is told once.
    refusals: BTreeMap<MemberId, BTreeSet<Refused>>,
    unpacking: BTreeMap<MemberId, BTreeSet<ShardId>>,
    /// The moves and grants that were taken back for a refusal since the last pass.
    missed: Vec<Missed>,
}

/// A shard, whom it was for, and whether it was the last version under a grant.
type Refused = (ShardId, Option<MemberId>, bool);

impl Directories {
    /// It must come before a release, which may bring the last version under its grant.
    pub fn take_report(
        &mut self,
        table: &mut ShardTable,
        id: MemberId,
        report: &ShardDirectoryReport,
        told: &Assignment,
        tick: &mut Tick,
    ) {
        if report.unpacking.iter().ne(self.unpacking.get(&id).into_iter().flatten()) {
            self.unpacking.insert(id, report.unpacking.clone());
            tick.repeat();
        }
        let made: HashMap<_, _> = report.versions.iter().map(|it| ((it.shard, it.token), *it)).collect();
        let held = told.grants.iter().filter_map(|it| Some((Option::from(it.duty)?, it.token)));
        let used = foldhash::HashSet::from_iter(&report.used);
        for (number, token) in held.filter(|it| used.contains(&it.0) || made.contains_key(it)) {
            if table.find(number).is_some_and(|it| it.copies.is_none() && it.grant.is_some_and(|it| it.token == token))
            {
                table.edit(number).copies = Some(Box::new(Copies { token, kept: BTreeMap::new() }));
                tick.repeat();
            }
        }
        let ordered = told.shard_directories.iter().map(|it| it.shard);
        for number in ordered.chain(report.versions.iter().map(|it| it.shard)) {
            let Some((shard, copies)) = table.find(number).and_then(|it| Some((it, it.copies.as_deref()?))) else {
                continue;
            };
            let counting = copies.kept.values().filter(|it| report.versions.contains(it));
            let all = report.versions.iter().take_while(|_| Mutant::CountStaleVersions.is_on());
            let stale = all.filter(|it| it.shard == number);
            let best = counting.chain(made.get(&(number, copies.token))).chain(stale).max().copied();
            let has_a_part = copies.kept.contains_key(&id) || shard.custodians().any(|it| it.to == id);
            if has_a_part && best != shard.version_at(id) {
                self.record(table, number, id, best);
                tick.repeat();
            }
        }
        for done in &report.copied_ahead {
            let is_awaited = |it: &Move| it.copying && it.since == done.since;
            if let Some(next) =
                table.find(done.shard).filter(|it| it.keeper() == Some(id)).and_then(|it| it.next.filter(is_awaited))
            {
                table.edit(done.shard).next = Some(Move { since: tick.revision(), copying: false, ..next });
                tick.repeat();
            }
        }
    }

    /// A target that cannot be sent the state does not get the shard. A standby stays, since it has the last good version.
    pub fn take_refusals(
        &mut self,
        table: &mut ShardTable,
        id: MemberId,
        refusals: &[ShardRefusal],
        members: &MemberTable,
        tick: &mut Tick,
    ) {
        let earlier = self.refusals.remove(&id).unwrap_or_default();
        let (mut refused, mut unsaved) = (Vec::new(), Vec::new());
        for ShardRefusal { shard: number, to, reason, last } in refusals {
            let Some(shard) = table.find(*number) else { continue };
            let target = shard.custodians().find(|it| Some(it.recipient()) == *to);
            let key = (*number, target.map(|it| it.to), *last);
            self.refusals.entry(id).or_default().insert(key);
            if !earlier.contains(&key) && to.is_some() == target.is_some() {
                let place = target.and_then(|it| members.get(&it.to)).map(|it| format!(" to {}", it.worker));
                let reason =
                    limits::clip(&format!("on {}{}: {reason}", members[&id].worker, place.unwrap_or_default()));
                if *last { &mut unsaved } else { &mut refused }.push((shard.label(*number), reason));
            }
            let Some(Link { to: target, .. }) = target else { continue };
            match shard.incoming() {
                Some(next) if next.to == target => table.edit(*number).next = None,
                _ if shard.keeper() == Some(target) && shard.awaits_state() => {
                    table.edit(*number).stop(tick.revision())
                }
                _ => continue,
            }
            self.missed.push(Missed { shard: *number, target, step: None });
            tick.repeat();
        }
        // Those of one report mostly have one cause.
        if let Some((_, reason)) = refused.first() {
            let shards = naming_shards(refused.iter().map(|it| &it.0));
            tick.announce(Event::ShardStateRefused { shards, reason: reason.clone() });
            tick.promise();
        }
        if let Some((_, reason)) = unsaved.first() {
            tell_loss(unsaved.iter().map(|it| &it.0), &format!("no version was made at the stop {reason}"), tick);
            tick.promise();
        }
    }

    /// Forgets the copies that are gone, or that nothing needs. It must come before any grant is made.
    pub fn follow(&mut self, table: &mut ShardTable, cluster: &Cluster, tick: &mut Tick) -> Vec<Missed> {
        let members = &cluster.members;
        let stateful = table.select(|_, shard| shard.newest_version().is_some());
        // A leaving pod stays only while another may still take its copies.
        let has_heirs = !stateful.is_empty()
            && (members.values().any(|it| it.is_staying() && it.keeps_shard_state())
                || (expects_newcomer(cluster) && !cluster.settings.has_volumes));
        for number in stateful {
            let shard = &table[number.0 as usize];
            let is_useful = shard.grant.is_none_or(|grant| members[&grant.holder].keeps_shard_state());
            let holder = shard.grant.map(|grant| grant.holder);
            let lasts =
                |id, it: &Member| it.is_alive() && is_useful && (has_heirs || it.is_staying() || Some(id) == holder);
            let gone = kept(shard).filter(|(id, _)| !members.get(id).is_some_and(|it| lasts(*id, it)));
            for (id, _) in Vec::from_iter(gone) {
                self.record(table, number, id, None);
            }
            for id in surplus(&table[number.0 as usize], members) {
                self.record(table, number, id, None);
            }
        }
        let lost = mem::take(&mut self.lost);
        let shards = |with_earlier| lost.iter().filter(move |it| *it.1 == with_earlier).map(|it| it.0);
        tell_loss(
            shards(false),
            "no pod is left with a version, so the next start is from the last checkpoint alone",
            tick,
        );
        tell_loss(
            shards(true),
            "no pod is left with the newest version, so the next start is from an earlier one",
            tick,
        );
        mem::take(&mut self.missed)
    }

    /// Whether a member waits for a shard's state to arrive or to be unpacked, which counts against no deadline.
    pub fn holds_up(&self, id: MemberId, number: ShardId, shard: &Shard) -> bool {
        (shard.keeper() == Some(id) && shard.awaits_state())
            || self.unpacking.get(&id).is_some_and(|it| it.contains(&number))
    }

    pub fn forget(&mut self, id: MemberId) {
        self.unpacking.remove(&id);
        self.refusals.remove(&id);
    }

    fn record(&mut self, table: &mut ShardTable, number: ShardId, id: MemberId, version: Option<VersionId>) {
        let shard = table.edit(number);
        let before = shard.newest_version();
        let Some(Copies { kept, .. }) = shard.copies.as_deref_mut() else { return };
        _ = if let Some(version) = version { kept.insert(id, version) } else { kept.remove(&id) };
        if shard.newest_version() < before {
            self.lost.insert(shard.label(number), shard.newest_version().is_some());
        }
    }
}

pub(super) fn tell_loss(shards: impl Iterator<Item: Display>, reason: &str, tick: &mut Tick) {
    let mut shards = shards.peekable();
    if shards.peek().is_some() {
        tick.announce(Event::ShardStateLost { shards: naming_shards(shards), reason: reason.into() });
    }
}

/// Whether no member of the group has the newest version.
pub(super) fn is_stranded(shard: &Shard, members: &MemberTable) -> bool {
    shard.newest_version().is_some() && !shard.sources().any(|id| members.get(&id).is_some_and(Member::is_active))
}

fn kept(shard: &Shard) -> impl Iterator<Item = (MemberId, VersionId)> {
    shard.copies.iter().flat_map(|it| &it.kept).map(|(id, version)| (*id, *version))
}

/// Of those that are not its custodians, the best copy is kept until the custodians have caught up with it.
fn surplus(shard: &Shard, members: &MemberTable) -> Vec<MemberId> {
    let mut others = Vec::from_iter(kept(shard).filter(|(id, _)| shard.custodians().all(|it| it.to != *id)));
    others.sort_by_key(|(id, version)| (*version, members[id].is_active()));
    let is_needed = |(id, version): &mut (MemberId, VersionId)| {
        let mut able = shard.custodians().filter(|it| members.get(&it.to).is_some_and(Member::keeps_shard_state));
        let is_last = shard.grant.is_none() && (members[&*id].is_active() || is_stranded(shard, members));
        (is_last || able.any(|it| shard.version_at(it.to) < Some(*version))) && !Mutant::DropTheLastCopy.is_on()
    };
    others.pop_if(is_needed);
    others.into_iter().map(|(id, _)| id).collect()
}
