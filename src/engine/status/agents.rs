//! What an agent cannot do, in words: keep a shard's work, or follow a setting that is newer than it.

use super::{Note, Status};
use crate::{
    protocol::{Capability, CheckpointTrouble, Mode, is_default, limits},
    wording::counted,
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
            CheckpointTrouble::TooLarge => format!(" of {limit} bytes, and the shard is not moved unless it must be"),
            CheckpointTrouble::Unwritable => ", and the shard is not moved unless it must be".into(),
            CheckpointTrouble::Unwatched => ", so the file is stored only when its process exits".into(),
        };
        let worker = &ledger.members[&grant.holder].worker;
        Some(Note::new(
            format!("Checkpoint{trouble:?}"),
            format!("shard {shard} on {worker}{others}: {trouble}{detail}"),
        ))
    }

    /// A client of the user's own does what it likes. Only a template's pod is sure to run an agent.
    pub(super) fn outdated_agent(&self) -> Option<Note> {
        let ledger = self.view.ledger();
        let (needed, lack) = match ledger.process {
            it if it.launcher => (Capability::Launcher, "ignores process.launcher; delete its pod"),
            _ if !is_default(&ledger.routing) => {
                (Capability::Streaming, "ignores routing.keyHeader and routing.protocol; restart the cluster")
            }
            it if it.mode == Mode::PerShard => {
                let lack = "stores a checkpoint file only when its process ends; restart the cluster";
                (Capability::CheckpointFiles, lack)
            }
            _ => return None,
        };
        let mut lacking = ledger.members.values().filter(|it| it.is_staying() && !it.capabilities.contains(&needed));
        let agent = lacking.find(|it| self.cluster.pods.of(it).is_some_and(|pod| pod.slot.is_some()))?;
        Some(Note::new("AgentOutdated", format!("the agent of {} {lack} to replace it", agent.worker)))
    }
}
