//! Where a running cluster falls short of its spec, in words: work that is not kept, and settings that are not followed.

use super::{Note, Status};
use crate::{
    engine::ledger::Member,
    protocol::{Capability, CheckpointTrouble, Mode, ShardRef, is_default, limits},
    wording::{counted, naming_shards},
};

impl Status<'_> {
    pub(super) fn unkept(&self) -> Option<Note> {
        let ledger = self.view.ledger();
        let grants = || ledger.shards.numbered().filter_map(|(shard, it)| Some((shard, it.grant?)));
        let trouble = grants().filter_map(|(_, grant)| grant.trouble).min()?;
        let mut troubled = grants().filter(|(_, grant)| grant.trouble == Some(trouble));
        let ((shard, grant), others) = (troubled.next()?, troubled.count());
        let others = if others > 0 { format!(", and {}", counted(others, "other", "others")) } else { String::new() };
        let limit = limits::checkpoint_bytes(ledger.shards.len() as u32);
        let detail = match trouble {
            CheckpointTrouble::TooLarge if ledger.members[&grant.holder].keeps_shard_state() => {
                format!(" of {limit} bytes, so it is kept through a planned move and not through a crash")
            }
            CheckpointTrouble::TooLarge => format!(" of {limit} bytes, and the shard is not moved unless it must be"),
            CheckpointTrouble::Unwritable => ", and the shard is not moved unless it must be".into(),
            CheckpointTrouble::Unwatched => ", so the file is stored only when its process exits".into(),
        };
        let (shard, worker) = (ledger.shards[shard.0 as usize].label(shard), &ledger.members[&grant.holder].worker);
        Some(Note::new(
            format!("Checkpoint{trouble:?}"),
            format!("shard {shard} on {worker}{others}: {trouble}{detail}"),
        ))
    }

    pub(super) fn unmet(&self) -> Option<Note> {
        self.unknown_shards()
            .or_else(|| self.unable_client())
            .or_else(|| self.outdated_agent())
            .or_else(|| self.no_standby())
    }

    /// The API server cannot afford to compare these lists.
    fn unknown_shards(&self) -> Option<Note> {
        let (list, shards) = (&self.cluster.settings.shard_list, &self.view.ledger().shards);
        let is_unknown = |shard: &ShardRef| match (shard, &list.names) {
            (ShardRef::Name(name), names) => !names.as_ref().is_some_and(|names| names.contains(name)),
            (ShardRef::Number(number), Some(_)) => shards.find(*number).is_none(),
            (ShardRef::Number(number), None) => number.0 >= self.cluster.settings.shard_count(),
        };
        let fields = [
            ("paused", Vec::from_iter(list.paused.iter().cloned())),
            ("env", list.env.keys().cloned().map(ShardRef::Name).collect()),
        ];
        let (field, named) = fields.into_iter().find(|(_, named)| named.iter().any(is_unknown))?;
        let unknown = naming_shards(named.into_iter().filter(is_unknown));
        Some(Note::new("UnknownShard", format!("shards.{field} has what the cluster does not: {unknown}")))
    }

    fn no_standby(&self) -> Option<Note> {
        let shards = self.view.ledger().shards.numbered().take_while(|_| self.cluster.settings.has_standbys());
        let mut bare = shards.filter(|(_, it)| it.runner().is_some() && it.standby.is_none()).peekable();
        bare.peek()?;
        let shards = naming_shards(bare.map(|(number, it)| it.label(number)));
        Some(Note::new("NoStandby", format!("there is no second worker to stand by for {shards}")))
    }

    /// Any client must say that it can follow these settings.
    fn unable_client(&self) -> Option<Note> {
        let settings = &self.cluster.settings;
        let needs = [
            (settings.shard_list.names.is_some(), Capability::Names, "names"),
            (settings.completes(), Capability::Completion, "completion"),
        ];
        needs.into_iter().filter(|it| it.0).find_map(|(_, needed, field)| {
            let worker = &self.lacking(needed).next()?.worker;
            Some(Note::new(
                "AgentOutdated",
                format!("{worker} lacks the capability {needed:?}, which shards.{field} needs"),
            ))
        })
    }

    fn lacking(&self, needed: Capability) -> impl Iterator<Item = &Member> {
        self.view.ledger().members.values().filter(move |it| it.is_staying() && !it.capabilities.contains(&needed))
    }

    /// A client of the user's own does what it likes. Only a template's pod is sure to run an agent.
    fn outdated_agent(&self) -> Option<Note> {
        let ledger = self.view.ledger();
        let (needed, lack) = match ledger.process {
            it if it.launcher => (Capability::Launcher, "ignores process.launcher; delete its pod"),
            _ if self.cluster.settings.has_standbys() => {
                (Capability::ShardDirectories, "keeps no state directories for shards; restart the cluster")
            }
            _ if !is_default(&ledger.routing) => {
                (Capability::Streaming, "ignores routing.keyHeader and routing.protocol; restart the cluster")
            }
            it if it.mode == Mode::PerShard => {
                let lack = "stores a checkpoint file only when its process ends; restart the cluster";
                (Capability::CheckpointFiles, lack)
            }
            _ => return None,
        };
        let agent = self.lacking(needed).find(|it| self.cluster.pods.of(it).is_some_and(|pod| pod.slot.is_some()))?;
        Some(Note::new("AgentOutdated", format!("the agent of {} {lack} to replace it", agent.worker)))
    }
}
