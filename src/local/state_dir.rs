//! The files that `local` keeps of one cluster.

use std::{
    fs::{self, File},
    io::{ErrorKind, Write},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, anyhow, ensure};
use jiff::Timestamp;
use serde::{Serialize, de::DeserializeOwned};
use tempfile::NamedTempFile;

use super::log_files;
use crate::{
    engine::Record,
    logs::{Lines, Source},
    protocol::{Checkpoint, ShardRef},
    resource::{Backup, LedgerSpec, Validator},
};

pub struct StateDir {
    pub(super) directory: PathBuf,
    cluster: String,
}

impl StateDir {
    pub(super) fn new(directory: &Path, cluster: &str) -> Self {
        Self { directory: directory.into(), cluster: cluster.into() }
    }

    /// The spec of an ElasticClusterLedger.
    pub(super) fn ledger(&self) -> PathBuf {
        self.file("ledger.json")
    }

    /// The resource as it last ran, for a backup.
    pub(super) fn resource(&self) -> PathBuf {
        self.file("resource.json")
    }

    /// Where the commands reach a run.
    pub(super) fn url(&self) -> PathBuf {
        self.file("url")
    }

    pub(super) fn logs(&self) -> PathBuf {
        self.file("logs")
    }

    /// Takes the place of compare-and-swap: nobody else can write while the file is open.
    pub(super) fn lock(&self) -> Result<File> {
        let Self { directory, cluster } = self;
        self.try_lock()?
            .with_context(|| format!("{cluster} is running already, with its state in {}", directory.display()))
    }

    fn try_lock(&self) -> Result<Option<File>> {
        let lock = fs::create_dir_all(&self.directory).and_then(|()| File::create(self.file("lock")));
        let lock = lock.with_context(|| format!("writing to {}", self.directory.display()))?;
        Ok(lock.try_lock().is_ok().then_some(lock))
    }

    pub fn backup(&self) -> Result<Backup> {
        let ledger = self.stored()?;
        let resource = read(&self.resource())?.context("its manifest is not known: run it once more")?;
        Backup::new(&resource, ledger)
    }

    pub fn record(&self) -> Result<Record> {
        self.stored()?.record()?.context("its ledger has not been written yet")
    }

    /// Returns false, with nothing done, while a run has the ledger.
    pub fn replace_checkpoint(&self, shard: &ShardRef, checkpoint: Option<Checkpoint>) -> Result<bool> {
        let Some(_lock) = self.stored().and_then(|_| self.try_lock())? else { return Ok(false) };
        let mut record = self.record()?;
        record.replace_checkpoint(shard, checkpoint, Timestamp::now()).map_err(|it| anyhow!("refused: {it}"))?;
        replace(&self.ledger(), &LedgerSpec::new(Some(&record))).map(|()| true)
    }

    pub fn log_sources(&self) -> Result<Vec<Source>> {
        let absent = || format!("{} has no logs of {}", self.directory.display(), self.cluster);
        log_files::sources(&self.logs()).with_context(absent)
    }

    pub fn log(&self, pod: &str, follow: bool) -> Result<Lines> {
        Ok(log_files::read(&self.logs(), pod, follow)?)
    }

    fn stored(&self) -> Result<LedgerSpec> {
        let absent = || format!("{} has no state of {}", self.directory.display(), self.cluster);
        read(&self.ledger()).context("the ledger is damaged")?.with_context(absent)
    }

    /// Returns the path of the manifest.
    pub fn restore(&self, backup: &Backup, overwrite: bool) -> Result<PathBuf> {
        Validator::default().check(backup.resource.clone(), None).context("the backup's resource")?;
        let mut record = backup.ledger.record()?;
        record.iter_mut().for_each(Record::disarm_reset);
        let (_lock, ledger) = (self.lock()?, self.ledger());
        ensure!(overwrite || !ledger.try_exists()?, "{} exists; see --overwrite", ledger.display());
        replace(&self.resource(), &backup.resource)?;
        replace(&ledger, &LedgerSpec::new(record.as_ref())).map(|()| self.resource())
    }

    fn file(&self, extension: &str) -> PathBuf {
        self.directory.join(format!("{}.{extension}", self.cluster))
    }
}

pub(super) fn read<T: DeserializeOwned>(file: &Path) -> Result<Option<T>> {
    match fs::read(file) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        bytes => Ok(Some(serde_json::from_slice(&bytes?)?)),
    }
}

pub(super) fn replace(file: &Path, content: &impl Serialize) -> Result<()> {
    let write = || {
        let directory = file.parent().context("the file has no directory")?;
        let mut draft = NamedTempFile::new_in(directory)?;
        draft.write_all(&serde_json::to_vec_pretty(content)?)?;
        draft.as_file().sync_all()?;
        draft.persist(file)?;
        anyhow::Ok(File::open(directory)?.sync_all()?)
    };
    write().with_context(|| format!("writing {}", file.display()))
}
