//! The user's command as real processes, with their variables and checkpoint files.

use std::{
    collections::HashMap,
    fs::{self, File},
    io::{self, Read},
    path::PathBuf,
    time::Instant,
};

use super::{
    Change, Part, Workload,
    process::{self, Launch, Processes},
    torchrun,
};
use crate::protocol::{Assignment, Checkpoint, limits};

/// What every process is told.
pub(super) struct Surroundings {
    pub cluster: String,
    pub agent_url: String,
    /// For the files that are shared with the processes.
    pub directory: PathBuf,
    pub first_master_port: u16,
}

pub(super) struct Commands {
    command: Vec<String>,
    surroundings: Surroundings,
    processes: Processes<u32>,
    files: HashMap<u32, CheckpointFile>,
}

struct CheckpointFile {
    path: PathBuf,
    filled: Vec<u8>,
    limit: usize,
}

impl Commands {
    pub fn new(command: Vec<String>, surroundings: Surroundings) -> io::Result<Self> {
        Ok(Self { command, surroundings, processes: Processes::new()?, files: HashMap::new() })
    }

    /// Cancelling it loses nothing.
    pub async fn next(&mut self) -> (u32, Change) {
        match self.processes.next().await {
            (key, process::Change::Started) => (key, Change::Started),
            (key, process::Change::Ended { exit, asked }) => {
                // If it never started, the file may not even have been filled to its end.
                let file = self.files.remove(&key).filter(|_| exit.start_error.is_none());
                (key, Change::Ended { exit, asked, checkpoint: file.and_then(CheckpointFile::collect) })
            }
        }
    }
}

impl Workload for Commands {
    fn start(&mut self, part: Part, assignment: &Assignment) {
        let key = part.key();
        let variables = match part {
            Part::Worker => Vec::new(),
            Part::Rank { rank, local_rank } => torchrun::variables(assignment, &self.surroundings, rank, local_rank),
            Part::Shard { shard, token, checkpoint } => {
                let path = self.surroundings.directory.join(format!("checkpoint-{shard}"));
                let filled = checkpoint.map(|checkpoint| checkpoint.bytes().to_vec()).unwrap_or_default();
                let variables = vec![
                    ("EC_SHARD", shard.to_string()),
                    ("EC_SHARD_COUNT", assignment.shard_count.to_string()),
                    ("EC_SHARD_TOKEN", token.to_string()),
                    ("EC_CHECKPOINT_FILE", path.display().to_string()),
                ];
                self.files.insert(
                    key,
                    CheckpointFile { path, filled, limit: limits::checkpoint_bytes(assignment.shard_count) },
                );
                variables
            }
        };
        let launch = Launch {
            command: self.command.clone(),
            container: false,
            grace_after_success: assignment.process.stop_grace(),
            grace_after_failure: assignment.process.failure_grace(),
        };
        self.processes.start(key, &launch, |command| {
            command.env("EC_CLUSTER", &self.surroundings.cluster).env("EC_AGENT_URL", &self.surroundings.agent_url);
            command.env("EC_WORKER", assignment.worker.as_str()).env("EC_EPOCH", assignment.epoch.to_string());
            command.envs(variables);
            self.files.get(&key).map_or(Ok(()), |file| fs::write(&file.path, &file.filled))
        });
    }

    fn stop(&mut self, key: u32, kill_at: Instant) {
        self.processes.stop(key, kill_at);
    }

    fn stop_all(&mut self, kill_at: Instant) {
        self.processes.stop_all(kill_at);
    }

    fn expire_at(&mut self, expiry: Option<Instant>) {
        self.processes.expire_at(expiry);
    }

    fn contains(&self, key: u32) -> bool {
        self.processes.contains(key)
    }

    fn is_empty(&self) -> bool {
        self.processes.is_empty()
    }
}

impl CheckpointFile {
    /// An empty file is no checkpoint: that is what a process leaves when it is killed between truncating and writing.
    fn collect(self) -> Option<Checkpoint> {
        let mut bytes = Vec::new();
        File::open(&self.path).ok()?.take(self.limit as u64 + 1).read_to_end(&mut bytes).ok()?;
        (!bytes.is_empty() && bytes != self.filled).then(|| Checkpoint::new(bytes))
    }
}
