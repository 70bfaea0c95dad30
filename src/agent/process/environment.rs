//! What every process is told.

use std::{path::PathBuf, sync::Arc};

use super::Ports;
use crate::protocol::Assignment;

pub type Variables = Vec<(&'static str, String)>;

pub struct Environment {
    pub cluster: String,
    pub agent_url: String,
    /// For the files that are shared with the processes.
    pub directory: PathBuf,
    /// For what the pod's ranks keep from one epoch to the next.
    pub state_directory: PathBuf,
    /// It has each shard's, under the shard's number.
    pub shard_directories: PathBuf,
    pub first_master_port: u16,
    pub ports: Arc<Ports>,
}

impl Environment {
    pub fn variables(&self, assignment: &Assignment) -> Variables {
        vec![
            ("EC_CLUSTER", self.cluster.clone()),
            ("EC_AGENT_URL", self.agent_url.clone()),
            ("EC_WORKER", assignment.worker.to_string()),
        ]
    }
}
