//! The files: the directory that the processes use, and the versions beside it. All of this blocks.

use std::{
    collections::{HashMap, HashSet},
    fs::{self, File, Metadata, Permissions},
    io::{self, ErrorKind},
    os::unix::fs::{MetadataExt, PermissionsExt, symlink},
    path::{Path, PathBuf},
    thread,
};

use anyhow::{Context, Result, ensure};
use bytesize::ByteSize;
use nix::sys::statvfs::statvfs;
use walkdir::WalkDir;

use super::manifest::{self, Content, Entry, Hash, Hasher, Kind, MOST_ENTRIES};

pub struct Store {
    root: PathBuf,
    /// For all that is below the root.
    limit: Option<ByteSize>,
}

/// A tree that does not change, and is deleted with this.
pub struct Version {
    root: PathBuf,
    pub entries: Vec<Entry>,
}

/// The hashes of files that do not change, by their inodes.
pub type Known = HashMap<u64, Vec<Hash>>;

/// The processes' directory at one moment.
pub struct Listing(Vec<(PathBuf, Metadata)>);

impl Store {
    pub fn new(root: PathBuf, limit: Option<ByteSize>) -> io::Result<Self> {
        let store = Self { root, limit };
        fs::create_dir_all(store.directory())?;
        Ok(store)
    }

    /// `EC_STATE_DIR`.
    pub fn directory(&self) -> PathBuf {
        self.root.join("state")
    }

    pub fn has_files(&self) -> bool {
        fs::read_dir(self.directory()).is_ok_and(|mut entries| entries.next().is_some())
    }

    /// Sockets, pipes and devices hold nothing, and are left out.
    pub fn list(&self) -> Result<Listing> {
        let (directory, mut listed) = (self.directory(), Vec::new());
        for found in WalkDir::new(&directory).min_depth(1) {
            let found = found?;
            let (path, metadata) = (found.path().strip_prefix(&directory)?, found.path().symlink_metadata()?);
            ensure!(listed.len() < MOST_ENTRIES, "the directory has more than {MOST_ENTRIES} entries");
            ensure!(path.to_str().is_some(), "the name {path:?} is not UTF-8");
            if metadata.is_file() || metadata.is_dir() || metadata.is_symlink() {
                listed.push((path.to_owned(), metadata));
            }
        }
        Ok(Listing(listed))
    }

    /// A file that cannot be written is linked and not copied, as is every file once the processes are `gone`.
    pub fn make_version(&self, Listing(listed): Listing, known: &Known, gone: bool) -> Result<Version> {
        let is_fixed = |it: &Metadata| gone || it.permissions().readonly();
        self.check_room(listed.iter().filter(|(_, it)| it.is_file() && !is_fixed(it)).map(|(_, it)| it.len()).sum())?;
        let (mut version, mut hasher) = (self.draft(Vec::new())?, Hasher::default());
        for (path, metadata) in listed {
            let (from, to, size) = (self.directory().join(&path), version.path(&path), metadata.len());
            let mut add = || {
                if metadata.is_dir() {
                    return anyhow::Ok(fs::create_dir(&to).map(|()| Kind::Directory)?);
                }
                if metadata.is_symlink() {
                    let target = fs::read_link(&from)?;
                    manifest::check_link(&path, &target)?;
                    return Ok(symlink(&target, &to).map(|()| Kind::Link(target))?);
                }
                let hashes = if is_fixed(&metadata) {
                    fs::hard_link(&from, &to)?;
                    let known = known.get(&metadata.ino()).filter(|_| metadata.permissions().readonly()).cloned();
                    known.map_or_else(|| hasher.hashes(File::open(&to)?, io::sink(), size), Ok)?
                } else {
                    hasher.hashes(File::open(&from)?, File::create_new(&to)?, size)?
                };
                Ok(Kind::File(Content { mode: metadata.mode(), size, hashes }))
            };
            let kind = add().with_context(|| format!("making a version of {path:?}"))?;
            version.entries.push(Entry { path, kind });
        }
        Ok(version)
    }

    /// An empty tree, for the caller to fill.
    pub fn draft(&self, entries: Vec<Entry>) -> io::Result<Version> {
        Ok(Version { root: tempfile::Builder::new().prefix("version-").tempdir_in(&self.root)?.keep(), entries })
    }

    pub fn check_room(&self, bytes: u64) -> Result<()> {
        let (needed, disk) = (ByteSize(bytes), statvfs(&self.root)?);
        let free = ByteSize((disk.blocks_available() as u128 * disk.fragment_size() as u128) as u64);
        ensure!(needed <= free, "the disk is full: {needed} more are needed, and {free} are free");
        if let Some(limit) = self.limit.filter(|_| bytes > 0) {
            let mut seen = HashSet::new();
            let files = WalkDir::new(&self.root).into_iter().filter_map(|it| it.ok()?.path().symlink_metadata().ok());
            let used = ByteSize(files.filter(|it| it.is_file() && seen.insert(it.ino())).map(|it| it.len()).sum());
            ensure!(
                used.0.saturating_add(bytes) <= limit.0,
                "process.state.maxSize is reached: {needed} more are needed, and {used} of {limit} are in use"
            );
        }
        Ok(())
    }

    /// Whether the processes' directory would gain by an entry with this path: it has nothing there, nor in the way.
    /// A directory that both have is not lacking.
    pub fn lacks(&self, path: &Path) -> bool {
        let found = |path: &Path| self.directory().join(path).symlink_metadata();
        found(path).is_err_and(|it| it.kind() == ErrorKind::NotFound)
            && path.ancestors().skip(1).all(|parent| found(parent).ok().is_none_or(|it| it.is_dir()))
    }

    /// Moves what the processes' directory lacks into it, unless some of that is damaged. Returns whether it gained.
    pub fn inherit(&self, copy: &Version) -> Result<bool> {
        let (lacking, mut hasher) =
            (Vec::from_iter(copy.entries.iter().filter(|it| self.lacks(&it.path))), Hasher::default());
        for (path, Content { size, hashes, .. }) in lacking.iter().filter_map(|it| Some((&it.path, it.content()?))) {
            let found = File::open(copy.path(path)).and_then(|file| hasher.hashes(file, io::sink(), *size));
            ensure!(found.is_ok_and(|found| found == *hashes), "the copy of {path:?} is damaged");
        }
        // A directory takes its entries along.
        for Entry { path, .. } in lacking.iter().filter(|it| self.lacks(&it.path)) {
            fs::rename(copy.path(path), self.directory().join(path)).with_context(|| format!("moving {path:?}"))?;
        }
        Ok(!lacking.is_empty())
    }
}

impl Listing {
    pub fn paths(&self) -> Vec<PathBuf> {
        self.0.iter().map(|(path, _)| path.clone()).collect()
    }

    /// Leaves out the files and links that are not `wanted`, which has one answer for each path.
    pub fn select(self, wanted: &[bool]) -> Self {
        Self(
            self.0.into_iter().zip(wanted).filter(|((_, it), wanted)| **wanted || it.is_dir()).map(|it| it.0).collect(),
        )
    }
}

impl Version {
    pub fn path(&self, path: &Path) -> PathBuf {
        self.root.join(path)
    }

    pub fn files(&self) -> impl Iterator<Item = (&Path, &Content)> {
        self.entries.iter().filter_map(|it| Some((it.path.as_path(), it.content()?)))
    }

    /// It holds only while these inodes are in use.
    pub fn known(&self) -> Known {
        let fixed = self.files().filter(|(_, it)| Permissions::from_mode(it.mode).readonly());
        fixed.filter_map(|(path, it)| Some((self.path(path).metadata().ok()?.ino(), it.hashes.clone()))).collect()
    }
}

impl Drop for Version {
    /// Deleting a large file takes long enough to delay a heartbeat. What is left goes with the store.
    fn drop(&mut self) {
        let root = std::mem::take(&mut self.root);
        let _ = thread::Builder::new().spawn(|| fs::remove_dir_all(root));
    }
}
