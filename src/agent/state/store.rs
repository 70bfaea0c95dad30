//! The volume: its room, and the versions on it. A version is a manifest and its pieces, which it shares with others.

use std::{
    collections::{HashMap, HashSet},
    fs::{self, File, Metadata, Permissions},
    io::{self, Seek, SeekFrom},
    ops::Range,
    os::unix::fs::{MetadataExt, PermissionsExt},
    path::{Path, PathBuf},
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
    },
    thread,
    time::SystemTime,
};

use anyhow::{Result, ensure};
use bytesize::ByteSize;
use nix::sys::statvfs::statvfs;
use walkdir::WalkDir;

use super::manifest::{Content, Entry, Key};

pub struct Store {
    root: PathBuf,
    /// For all that is below the root.
    limit: Option<ByteSize>,
    names: AtomicU64,
}

/// A tree that does not change.
#[derive(Default)]
pub struct Version {
    pub entries: Vec<Entry>,
    pub pieces: Pieces,
}

pub type Pieces = HashMap<Key, Piece>;

#[derive(Clone)]
pub struct Piece {
    blob: Arc<Blob>,
    offset: u64,
}

/// A file in the store, which is deleted with this.
struct Blob {
    path: PathBuf,
    stamp: Option<Stamp>,
}

/// Differs once a file has been replaced or written to, unless that was through a mapping or within a clock tick.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Stamp(u64, u64, Option<SystemTime>);

/// What one piece of work may still take up.
pub struct Room<'a> {
    store: &'a Store,
    /// How much was free on the disk, and in use, at its first need.
    found: Option<(u64, u64)>,
    taken: u64,
}

impl Store {
    pub fn new(root: PathBuf, limit: Option<ByteSize>) -> io::Result<Self> {
        let store = Self { root, limit, names: AtomicU64::new(0) };
        [store.directory(), store.shards(), store.root.join("pieces")].iter().try_for_each(fs::create_dir_all)?;
        Ok(store)
    }

    /// `EC_STATE_DIR` for ranks.
    pub fn directory(&self) -> PathBuf {
        self.root.join("state")
    }

    /// It has each shard's, under the shard's number.
    pub fn shards(&self) -> PathBuf {
        self.root.join("shards")
    }

    /// A path that has not been used.
    pub fn spare_path(&self) -> PathBuf {
        self.root.join(format!("pieces/{}", self.names.fetch_add(1, Ordering::Relaxed)))
    }

    pub fn room(&self) -> Room<'_> {
        Room { store: self, found: None, taken: 0 }
    }

    /// Makes a piece that is `mode`, if it is a whole file, of what `fill` writes.
    pub fn write<T>(&self, mode: Option<u32>, fill: impl FnOnce(&mut File) -> Result<T>) -> Result<(Piece, T)> {
        let mut blob = Blob { path: self.spare_path(), stamp: None };
        let mut file = File::create_new(&blob.path)?;
        let filled = fill(&mut file)?;
        mode.map(|mode| set_mode(&file, mode)).transpose()?;
        blob.stamp = Some(Stamp::of(&file.metadata()?));
        Ok((Piece { blob: blob.into(), offset: 0 }, filled))
    }

    /// Makes a piece of a file that nothing will write to, without a copy.
    pub fn link(&self, file: &Path) -> io::Result<Piece> {
        let mut blob = Blob { path: self.spare_path(), stamp: None };
        fs::hard_link(file, &blob.path)?;
        blob.stamp = Some(Stamp::of(&blob.path.symlink_metadata()?));
        Ok(Piece { blob: blob.into(), offset: 0 })
    }

    /// Takes a directory away at once, however much it holds.
    pub fn discard(&self, directory: &Path) {
        let aside = self.spare_path();
        if fs::remove_dir(directory).is_err() && fs::rename(directory, &aside).is_ok() {
            let _ = thread::Builder::new().spawn(|| fs::remove_dir_all(aside));
        }
    }
}

impl Room<'_> {
    pub fn take(&mut self, bytes: u64) -> Result<()> {
        if bytes == 0 {
            return Ok(());
        }
        let (free, used) = if let Some(found) = self.found { found } else { self.measure()? };
        (self.found, self.taken) = (Some((free, used)), self.taken.saturating_add(bytes));
        let (needed, free, used) = (ByteSize(self.taken), ByteSize(free), ByteSize(used));
        ensure!(needed <= free, "the disk is full: {needed} more are needed, and {free} are free");
        if let Some(limit) = self.store.limit {
            ensure!(
                used.0.saturating_add(needed.0) <= limit.0,
                "process.state.maxSize is reached: {needed} more are needed, and {used} of {limit} are in use"
            );
        }
        Ok(())
    }

    fn measure(&self) -> Result<(u64, u64)> {
        let (Store { root, limit, .. }, mut seen) = (self.store, HashSet::new());
        let disk = statvfs(root)?;
        let files =
            limit.iter().flat_map(|_| WalkDir::new(root)).filter_map(|it| it.ok()?.path().symlink_metadata().ok());
        let used = files.filter(|it| it.is_file() && seen.insert(it.ino())).map(|it| it.len()).sum();
        Ok(((disk.blocks_available() as u128 * disk.fragment_size() as u128) as u64, used))
    }
}

impl Version {
    pub fn files(&self) -> impl Iterator<Item = (&Path, &Content)> {
        self.entries.iter().filter_map(|it| Some((it.path.as_path(), it.content()?)))
    }

    /// Each piece once, in the manifest's order, with the first file that has it.
    pub fn distinct_pieces(&self) -> impl Iterator<Item = (&Path, Key, Range<u64>)> {
        let mut seen = HashSet::new();
        let all = self.files().flat_map(|(path, it)| it.pieces().map(move |(key, range)| (path, key, range)));
        all.filter(move |(_, key, _)| seen.insert(*key))
    }

    /// Takes over a piece that one of the `earlier` versions has, unless something has touched it. Returns whether this
    /// one has it now.
    pub fn share(&mut self, key: Key, earlier: &[Arc<Self>]) -> bool {
        if !self.pieces.contains_key(&key) {
            let found = earlier.iter().filter_map(|it| it.pieces.get(&key)).find(|it| it.is_intact());
            self.pieces.extend(found.map(|piece| (key, piece.clone())));
        }
        self.pieces.contains_key(&key)
    }
}

impl Drop for Version {
    /// Deleting large files takes long enough to delay a heartbeat. What is left goes with the store.
    fn drop(&mut self) {
        let pieces = std::mem::take(&mut self.pieces);
        if !pieces.is_empty() {
            let _ = thread::Builder::new().spawn(|| drop(pieces));
        }
    }
}

impl Piece {
    pub fn at(&self, offset: u64) -> Self {
        Self { offset, ..self.clone() }
    }

    pub fn path(&self) -> &Path {
        &self.blob.path
    }

    pub fn stamp(&self) -> Option<Stamp> {
        self.blob.stamp
    }

    pub fn open(&self) -> io::Result<File> {
        let mut file = File::open(self.path())?;
        file.seek(SeekFrom::Start(self.offset))?;
        Ok(file)
    }

    fn is_intact(&self) -> bool {
        self.path().symlink_metadata().is_ok_and(|it| Some(Stamp::of(&it)) == self.stamp())
    }
}

impl Drop for Blob {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.path);
    }
}

impl Stamp {
    pub fn of(file: &Metadata) -> Self {
        Self(file.ino(), file.len(), file.modified().ok())
    }
}

pub fn set_mode(file: &File, mode: u32) -> io::Result<()> {
    file.set_permissions(Permissions::from_mode(mode & 0o777 | 0o400))
}

pub fn has_files(directory: &Path) -> bool {
    fs::read_dir(directory).is_ok_and(|mut entries| entries.next().is_some())
}
