//! A ledger in a file: the spec of an ElasticClusterLedger, as JSON.

use std::{fs::File, path::PathBuf};

use anyhow::{Context, Result};
use jiff::Timestamp;
use tokio::{sync::Notify, task::spawn_blocking};
use uuid::Uuid;

use super::state_dir::{StateDir, read, replace};
use crate::{
    engine::{Loaded, Record},
    host::{OpenError, WriteError},
    resource::LedgerSpec,
    server::Store,
};

pub(super) struct FileStore {
    file: PathBuf,
    _lock: File,
}

impl FileStore {
    pub fn lock(state: &StateDir) -> Result<Self> {
        let store = Self { file: state.ledger(), _lock: state.lock()? };
        store.read().with_context(|| format!("{} (move it away to start afresh)", store.file.display()))?;
        Ok(store)
    }

    fn read(&self) -> Result<Option<Record>> {
        let ledger = read::<LedgerSpec>(&self.file).context("the ledger is damaged")?;
        Ok(ledger.map(|it| it.record()).transpose()?.flatten())
    }
}

impl Store for FileStore {
    /// No worker outlives a run, so each run opens the file as a restored copy: data is kept, and members are not.
    async fn open(&mut self, _: &Notify) -> Result<Loaded, OpenError> {
        let (home, time) = (Uuid::new_v4().to_string(), Timestamp::now());
        let writer = Uuid::new_v4().simple().to_string();
        Ok(Loaded { record: self.read()?, home, created: time, time, writer, is_rerun: true, ..Loaded::default() })
    }

    async fn write(&mut self, ledger: &LedgerSpec) -> Result<(), WriteError> {
        let (file, ledger) = (self.file.clone(), ledger.clone());
        Ok(spawn_blocking(move || replace(&file, &ledger)).await.context("the write was cancelled")??)
    }
}
