//! From a directory to a version. All of this blocks.

use std::{
    collections::HashMap,
    fs::{self, File, Metadata},
    io::{self, Seek, SeekFrom},
    ops::Range,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    sync::Arc,
    thread,
};

use anyhow::{Context, Result, ensure};
use walkdir::WalkDir;

use super::{
    manifest::{self, Content, Entry, Hash, Hasher, Kind, MOST_ENTRIES},
    store::{Room, Stamp, Store, Version},
};

/// From so many bytes on, a second thread reads half of the files. A shard that moves stands idle meanwhile.
const WORTH_A_THREAD: u64 = 4 << 20;

/// What goes on in the directory while it is read.
#[derive(Clone, Copy, PartialEq)]
pub enum Writers {
    /// They wait for the version.
    Waiting,
    /// There will be none again, so files are linked and not copied.
    Gone,
    /// They go on. The version may be torn, and lacks what could not be read.
    Busy,
}

/// A directory at one moment.
pub struct Listing(Vec<Found>);

struct Found {
    /// In the version.
    path: PathBuf,
    source: PathBuf,
    metadata: Metadata,
}

struct Packer<'a> {
    store: &'a Store,
    earlier: &'a [Arc<Version>],
    writers: Writers,
    version: Version,
    room: Room<'a>,
    hasher: Hasher,
}

impl Listing {
    /// Sockets, pipes and devices hold nothing, and are left out.
    pub fn of(directory: &Path, writers: Writers) -> Result<Self> {
        let mut listing = Self(Vec::new());
        for found in WalkDir::new(directory).min_depth(1) {
            let added =
                found.map_err(Into::into).and_then(|it| listing.add(it.path().strip_prefix(directory)?, it.path()));
            added.or_else(|error| if writers == Writers::Busy && is_race(&error) { Ok(()) } else { Err(error) })?;
        }
        Ok(listing)
    }

    pub fn add(&mut self, path: &Path, source: &Path) -> Result<()> {
        let metadata = source.symlink_metadata()?;
        ensure!(self.0.len() < MOST_ENTRIES, "the directory has more than {MOST_ENTRIES} entries");
        ensure!(path.to_str().is_some(), "the name {path:?} is not UTF-8");
        if metadata.is_file() || metadata.is_dir() || metadata.is_symlink() {
            self.0.push(Found { path: path.into(), source: source.into(), metadata });
        }
        Ok(())
    }

    pub fn paths(&self) -> Vec<PathBuf> {
        self.0.iter().map(|it| it.path.clone()).collect()
    }

    /// Leaves out the files and links that are not `wanted`, which has one answer for each path.
    pub fn select(self, wanted: &[bool]) -> Self {
        Self(
            self.0
                .into_iter()
                .zip(wanted)
                .filter(|(it, wanted)| **wanted || it.metadata.is_dir())
                .map(|it| it.0)
                .collect(),
        )
    }

    /// Fails if a file has been seen to change since it was listed.
    pub fn check_unchanged(&self) -> Result<()> {
        for Found { path, source, metadata } in self.0.iter().filter(|it| it.metadata.is_file()) {
            let is_same = source.symlink_metadata().is_ok_and(|now| Stamp::of(&now) == Stamp::of(metadata));
            ensure!(is_same, "{path:?} changed while the version was made");
        }
        Ok(())
    }

    /// Only the pieces that no `earlier` version has take up room.
    pub fn pack(&self, store: &Store, earlier: &[Arc<Version>], writers: Writers) -> Result<Version> {
        let (version, room, hasher) = (Version::default(), store.room(), Hasher::default());
        let mut packer = Packer { store, earlier, writers, version, room, hasher };
        for (found, hashes) in self.0.iter().zip(self.hashes(earlier)) {
            match packer.add(found, hashes).with_context(|| format!("making a version of {:?}", found.path)) {
                Ok(kind) => packer.version.entries.push(Entry { path: found.path.clone(), kind }),
                Err(error) if writers == Writers::Busy && is_race(&error) => {}
                Err(error) => return Err(error),
            }
        }
        Ok(packer.version)
    }

    /// Every file that can be written is read, since its times do not show what is written through a mapping.
    fn hashes(&self, earlier: &[Arc<Version>]) -> Vec<io::Result<Vec<Hash>>> {
        let whole = earlier.iter().flat_map(|it| &it.pieces).filter(|((_, mode), _)| mode.is_some());
        let known: HashMap<_, _> = whole.filter_map(|((hash, _), piece)| Some((piece.stamp()?, *hash))).collect();
        let known = |it: &Found| known.get(&Stamp::of(&it.metadata)).filter(|_| it.content().is_fixed());
        let unknown = self.0.iter().enumerate().filter(|(_, it)| it.metadata.is_file() && known(it).is_none());
        let ranges = Vec::from_iter(unknown.flat_map(|(at, it)| it.content().ranges().map(move |range| (at, range))));
        let read = |ranges: &[(usize, Range<u64>)]| {
            let mut hasher = Hasher::default();
            let mut hash = |at: usize, range: &Range<u64>| {
                hasher.pass(&mut self.0[at].open(range.start)?, &mut io::sink(), range.end - range.start)
            };
            Vec::from_iter(ranges.iter().map(|(at, range)| (*at, hash(*at, range))))
        };
        let is_large = ranges.iter().map(|(_, it)| it.end - it.start).sum::<u64>() >= WORTH_A_THREAD;
        let (first, second) = ranges.split_at(if is_large { ranges.len() / 2 } else { 0 });
        let halves = thread::scope(|scope| {
            let other = is_large.then(|| thread::Builder::new().spawn_scoped(scope, || read(first)).ok()).flatten();
            let second = read(second);
            [other.and_then(|it| it.join().ok()).unwrap_or_else(|| read(first)), second]
        });
        let mut hashes = Vec::from_iter(self.0.iter().map(|it| Ok(Vec::from_iter(known(it).copied()))));
        for (at, hash) in halves.into_iter().flatten() {
            match (&mut hashes[at], hash) {
                (Ok(so_far), Ok(hash)) => so_far.push(hash),
                (file, Err(error)) => *file = Err(error),
                (Err(_), Ok(_)) => {}
            }
        }
        hashes
    }
}

impl Found {
    /// With no hashes yet.
    fn content(&self) -> Content {
        Content { mode: self.metadata.mode() & 0o777, size: self.metadata.len(), hashes: Vec::new() }
    }

    fn open(&self, offset: u64) -> io::Result<File> {
        let mut file = File::open(&self.source)?;
        if offset > 0 {
            file.seek(SeekFrom::Start(offset))?;
        }
        Ok(file)
    }
}

impl Packer<'_> {
    fn add(&mut self, found: &Found, hashes: io::Result<Vec<Hash>>) -> Result<Kind> {
        if found.metadata.is_dir() {
            return Ok(Kind::Directory { mode: found.content().mode });
        }
        if found.metadata.is_symlink() {
            let target = fs::read_link(&found.source)?;
            return manifest::check_link(&found.path, &target).map(|()| Kind::Link(target));
        }
        let mut content = Content { hashes: hashes?, ..found.content() };
        let all = content.pieces().enumerate();
        let new = Vec::from_iter(all.filter(|(_, (key, _))| !self.version.share(*key, self.earlier)));
        if new.is_empty() {
            return Ok(Kind::File(content));
        }
        if content.is_fixed() || self.writers == Writers::Gone {
            let file = self.store.link(&found.source)?;
            self.version.pieces.extend(new.into_iter().map(|(_, (key, range))| (key, file.at(range.start))));
            return Ok(Kind::File(content));
        }
        self.room.take(new.iter().map(|(_, (_, range))| range.end - range.start).sum())?;
        for (index, (key, Range { start, end })) in new {
            if !self.version.pieces.contains_key(&key) {
                let copy = |to: &mut File| Ok(self.hasher.pass(&mut found.open(start)?, to, end - start)?);
                let (piece, hash) = self.store.write(None, copy)?;
                content.hashes[index] = hash;
                self.version.pieces.insert(content.key(hash), piece);
            }
            self.room.spend(end - start);
        }
        Ok(Kind::File(content))
    }
}

/// Whether a file has gone or shrunk since it was listed.
fn is_race(error: &anyhow::Error) -> bool {
    let mut causes = error.chain().filter_map(|it| it.downcast_ref::<io::Error>());
    causes.any(|it| matches!(it.kind(), io::ErrorKind::NotFound | io::ErrorKind::UnexpectedEof))
}
