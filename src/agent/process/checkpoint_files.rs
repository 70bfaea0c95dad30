//! The files through which PerShard processes get their checkpoints, and leave the next.
//!
//! Only a whole version is taken: one that was renamed into place, or closed by a writer that was not dying. The kernel
//! closes a dying process's files too, so a closed version is held until it is clear that its writer went on.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs::{self, File},
    io::{self, Read, Write},
    mem,
    path::PathBuf,
    time::{Duration, Instant},
};

use futures::future::OptionFuture;
use tokio::time::sleep_until;
use tracing::warn;

use super::watch::{Change, Watch};
use crate::protocol::{Checkpoint, CheckpointTrouble, ShardId, limits};

/// The least time between two looks, however fast the files change.
const LOOK: Duration = Duration::from_millis(40);
/// How many looks a closed version waits for news of its writer's death. Looks are counted and not time, so that a
/// stall of the whole container does not count.
const LOOKS_TO_TRUST: u8 = 5;
/// How often to try whether the directory can be written.
const PROBE: Duration = Duration::from_secs(1);
const PREFIX: &str = "checkpoint-";

/// The directory that has the files.
#[derive(Clone)]
pub struct CheckpointPaths(pub PathBuf);

pub struct CheckpointFiles {
    paths: CheckpointPaths,
    /// Made for the first shard, as a node allows few of them.
    watch: Option<Watch>,
    files: BTreeMap<ShardId, Versions>,
    last_look: Instant,
    next_probe: Instant,
    trouble: Option<CheckpointTrouble>,
}

#[derive(Default)]
struct Versions {
    /// The last thing that happened to the file, if it has not been read since.
    change: Option<Change>,
    /// With the number of looks since it was read.
    closed: Option<(Vec<u8>, u8)>,
    /// The newest whole one, until it is handed on.
    whole: Option<Vec<u8>>,
    handed_on: Vec<u8>,
    /// A writer may have died with the file open, so only renames count from here on.
    interrupted: bool,
}

impl CheckpointPaths {
    pub fn file(&self, shard: ShardId) -> PathBuf {
        self.0.join(format!("{PREFIX}{shard}"))
    }

    /// Where a checkpoint that is too large for the ledger waits for the shard's next start.
    pub fn oversized(&self, shard: ShardId) -> PathBuf {
        self.file(shard).with_extension("oversized")
    }

    pub fn remove(&self, shard: ShardId) {
        [self.file(shard), self.oversized(shard)].into_iter().for_each(|path| _ = fs::remove_file(path));
    }
}

impl CheckpointFiles {
    pub fn new(directory: PathBuf) -> Self {
        let now = Instant::now();
        Self {
            paths: CheckpointPaths(directory),
            watch: None,
            files: BTreeMap::new(),
            last_look: now,
            next_probe: now,
            trouble: None,
        }
    }

    pub fn path(&self, shard: ShardId) -> PathBuf {
        self.paths.file(shard)
    }

    /// What is wrong with the directory.
    pub fn trouble(&self) -> Option<CheckpointTrouble> {
        self.trouble
    }

    /// Writes the file that a process starts from, and follows it from here on.
    pub fn fill(&mut self, shard: ShardId, checkpoint: Option<&Checkpoint>, is_oversized: bool) -> io::Result<()> {
        if self.files.is_empty() {
            self.probe();
        }
        match is_oversized.then(|| fs::rename(self.paths.oversized(shard), self.path(shard))) {
            Some(renamed) if renamed.as_ref().err().is_none_or(|it| it.kind() != io::ErrorKind::NotFound) => renamed?,
            _ => fs::write(self.path(shard), checkpoint.map_or(&[][..], Checkpoint::bytes))?,
        }
        self.take_changes();
        self.files.insert(shard, Versions { handed_on: self.read(shard).unwrap_or_default(), ..Versions::default() });
        Ok(())
    }

    /// The shard's process says that the file is whole now. Returns it, if it is a new version.
    pub fn take_now(&mut self, shard: ShardId) -> Option<Checkpoint> {
        self.take_changes();
        let (bytes, versions) = (self.read(shard), self.files.get_mut(&shard)?);
        (versions.whole, versions.closed, versions.change) = (bytes.or(versions.whole.take()), None, None);
        versions.hand_on()
    }

    /// Says that one of the shard's processes may have died while it wrote.
    pub fn interrupt(&mut self, shard: ShardId) {
        self.take_changes();
        self.files.entry(shard).and_modify(|it| (it.interrupted, it.closed) = (true, None));
    }

    /// Says that the shard's processes have all ended. Returns the last whole version, if it is a new one.
    pub fn finish(&mut self, shard: ShardId) -> Option<Checkpoint> {
        self.read_changed();
        let mut versions = self.files.remove(&shard)?;
        if versions.interrupted {
            // So that no version of the state directory takes it along.
            self.paths.remove(shard);
        } else {
            versions.whole = self.read(shard).or(versions.closed.take().map(|(bytes, _)| bytes)).or(versions.whole);
        }
        versions.hand_on()
    }

    /// Waits for a new whole version, or with `None`, for a change of [`Self::trouble`]. Cancelling it loses nothing.
    pub async fn next(&mut self) -> Option<(ShardId, Checkpoint)> {
        loop {
            if let Some(saved) = self.files.iter_mut().find_map(|(shard, it)| Some((*shard, it.hand_on()?))) {
                return Some(saved);
            }
            if self.files.is_empty() {
                return std::future::pending().await;
            }
            sleep_until((self.last_look + LOOK).into()).await;
            if !self.files.values().any(|it| it.closed.is_some() || it.is_readable()) {
                tokio::select! {
                    Some(()) = OptionFuture::from(self.watch.as_ref().map(Watch::changed)) => {}
                    () = sleep_until(self.next_probe.into()) => {}
                }
            }
            self.last_look = Instant::now();
            self.files.values_mut().for_each(Versions::age);
            self.read_changed();
            if self.last_look >= self.next_probe && self.probe() {
                return None;
            }
        }
    }

    /// A reading counts only if nothing was written during it. What is still unread is left for the next look.
    fn read_changed(&mut self) {
        self.take_changes();
        let readable = self.files.iter_mut().filter(|(_, it)| it.is_readable());
        let changed: Vec<_> = readable.filter_map(|(shard, it)| Some((*shard, it.change.take()?))).collect();
        let read: Vec<_> = changed.into_iter().filter_map(|(id, change)| Some((id, change, self.read(id)?))).collect();
        let written = self.take_changes();
        for (shard, change, bytes) in read.into_iter().filter(|(shard, ..)| !written.contains(shard)) {
            self.files.entry(shard).and_modify(|it| match change {
                Change::Renamed => (it.whole, it.closed) = (Some(bytes), None),
                _ => it.closed = Some((bytes, 0)),
            });
        }
    }

    /// Returns the shards whose files have been written to.
    fn take_changes(&mut self) -> BTreeSet<ShardId> {
        let mut written = BTreeSet::new();
        for (name, change) in self.watch.iter().flat_map(Watch::changes) {
            let Some(name) = name else {
                self.files.values_mut().for_each(|it| it.change = Some(Change::Written));
                written.extend(self.files.keys());
                continue;
            };
            let shard = name.to_str().and_then(|name| name.strip_prefix(PREFIX)?.parse().ok()).map(ShardId);
            let Some((shard, versions)) = shard.and_then(|it| Some((it, self.files.get_mut(&it)?))) else { continue };
            versions.note(change);
            written.extend((change == Change::Written).then_some(shard));
        }
        written
    }

    /// Up to one byte more than any checkpoint may have. An empty file is none.
    fn read(&self, shard: ShardId) -> Option<Vec<u8>> {
        let (path, mut bytes) = (Some(self.path(shard)).filter(|path| path.is_file())?, Vec::new());
        File::open(path).ok()?.take(limits::CHECKPOINT_BYTES as u64 + 1).read_to_end(&mut bytes).ok()?;
        (!bytes.is_empty()).then_some(bytes)
    }

    /// Returns whether the trouble has changed.
    fn probe(&mut self) -> bool {
        self.next_probe = Instant::now() + PROBE;
        let written =
            tempfile::tempfile_in(&self.paths.0).and_then(|mut it| it.write_all(&[0; limits::CHECKPOINT_BYTES]));
        let found = written.map_err(|error| (CheckpointTrouble::Unwritable, error)).and_then(|()| {
            if self.watch.is_none() {
                self.watch = Some(Watch::new(&self.paths.0).map_err(|error| (CheckpointTrouble::Unwatched, error))?);
            }
            Ok(())
        });
        let earlier = mem::replace(&mut self.trouble, found.as_ref().err().map(|(trouble, _)| *trouble));
        if let Some((trouble, error)) = found.err().filter(|_| earlier != self.trouble) {
            warn!("{trouble}: {}: {error}", self.paths.0.display());
        }
        earlier != self.trouble
    }
}

impl Versions {
    fn note(&mut self, change: Change) {
        if change == Change::Written {
            // Someone has lived to write the next.
            self.trust_closed();
        }
        if (self.change, change) != (Some(Change::Renamed), Change::Closed) {
            self.change = Some(change);
        }
    }

    fn is_readable(&self) -> bool {
        self.change == Some(Change::Renamed) || (self.change == Some(Change::Closed) && !self.interrupted)
    }

    fn age(&mut self) {
        match &mut self.closed {
            Some((_, looks)) if *looks < LOOKS_TO_TRUST => *looks += 1,
            _ => self.trust_closed(),
        }
    }

    fn trust_closed(&mut self) {
        self.whole = self.closed.take().map(|(bytes, _)| bytes).or(self.whole.take());
    }

    fn hand_on(&mut self) -> Option<Checkpoint> {
        self.handed_on = self.whole.take().filter(|whole| *whole != self.handed_on)?;
        Some(Checkpoint::new(&self.handed_on))
    }
}
