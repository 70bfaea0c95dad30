//! What a version is made of: paths, and for each file the hashes of its pieces.

use std::{
    collections::HashSet,
    io::{self, Read, Write},
    ops::Range,
    path::{Component, Path, PathBuf},
};

use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};

/// Files, directories and links together.
pub const MOST_ENTRIES: usize = 20_000;
const SMALLEST_BLOCK: u64 = 256 << 10;
/// In one file, so that a manifest does not grow with the size of its files.
const MOST_BLOCKS: u64 = 1_024;

/// The first half of a piece's BLAKE3 hash.
pub type Hash = u128;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Entry {
    /// Below the version's root. An entry comes after its parent.
    pub path: PathBuf,
    pub kind: Kind,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Kind {
    Directory { mode: u32 },
    File(Content),
    Link(PathBuf),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Content {
    pub mode: u32,
    pub size: u64,
    pub hashes: Vec<Hash>,
}

/// Versions share the pieces that have the same key. One that is a whole file is linked, and so has that file's mode.
pub type Key = (Hash, Option<u32>);

/// Passes pieces on through one buffer, and hashes them on the way.
pub struct Hasher(Vec<u8>);

impl Entry {
    pub fn content(&self) -> Option<&Content> {
        if let Kind::File(content) = &self.kind { Some(content) } else { None }
    }
}

impl Content {
    /// A file that cannot be written is taken never to change. It is one piece, and any other has one for each block.
    pub fn is_fixed(&self) -> bool {
        self.mode & 0o222 == 0
    }

    pub fn ranges(&self) -> impl Iterator<Item = Range<u64>> + use<> {
        let (size, block) = (self.size, self.size.div_ceil(MOST_BLOCKS).next_power_of_two().max(SMALLEST_BLOCK));
        let (count, length) = if self.is_fixed() { (1, size) } else { (size.div_ceil(block), block) };
        (0..count).map(move |index| index * length..size.min((index + 1).saturating_mul(length)))
    }

    pub fn key(&self, hash: Hash) -> Key {
        (hash, self.is_fixed().then_some(self.mode))
    }

    pub fn pieces(&self) -> impl Iterator<Item = (Key, Range<u64>)> {
        self.hashes.iter().map(|hash| self.key(*hash)).zip(self.ranges())
    }
}

/// Refuses a manifest by which anything could be written, or reached, outside its root.
pub fn check(entries: &[Entry]) -> Result<()> {
    ensure!(entries.len() <= MOST_ENTRIES, "the directory has more than {MOST_ENTRIES} entries");
    let (mut directories, mut seen) = (HashSet::from([Path::new("")]), HashSet::new());
    for Entry { path, kind } in entries {
        let is_placed = path.file_name().is_some() && path.parent().is_some_and(|it| directories.contains(it));
        ensure!(is_placed && seen.insert(path), "the path {path:?} has no place in the directory");
        match kind {
            Kind::Directory { .. } => _ = directories.insert(path),
            Kind::File(it) => {
                ensure!(it.hashes.len() == it.ranges().count(), "the manifest of {path:?} is damaged")
            }
            Kind::Link(target) => check_link(path, target)?,
        }
    }
    Ok(())
}

/// A link may go up before it goes down, and not after, since what it has gone down through may be a link too.
pub fn check_link(path: &Path, target: &Path) -> Result<()> {
    let parts = || target.components().filter(|it| *it != Component::CurDir);
    let up = parts().take_while(|it| *it == Component::ParentDir).count();
    let stays = up < path.components().count() && parts().skip(up).all(|it| matches!(it, Component::Normal(_)));
    ensure!(stays, "the link {path:?} points outside the directory, to {target:?}");
    Ok(())
}

impl Default for Hasher {
    fn default() -> Self {
        Self(vec![0; SMALLEST_BLOCK as usize])
    }
}

impl Hasher {
    pub fn pass(&mut self, from: &mut impl Read, to: &mut impl Write, length: u64) -> io::Result<Hash> {
        let mut hasher = blake3::Hasher::new();
        self.each_chunk(from, length, |chunk| {
            hasher.update(chunk);
            to.write_all(chunk)
        })?;
        Ok(halve(hasher.finalize()))
    }

    pub fn each_chunk(
        &mut self,
        from: &mut impl Read,
        mut length: u64,
        mut take: impl FnMut(&[u8]) -> io::Result<()>,
    ) -> io::Result<()> {
        while length > 0 {
            let chunk = &mut self.0[..length.min(SMALLEST_BLOCK) as usize];
            from.read_exact(chunk)?;
            take(chunk)?;
            length -= chunk.len() as u64;
        }
        Ok(())
    }
}

pub fn halve(hash: blake3::Hash) -> Hash {
    Hash::from_be_bytes(*hash.as_bytes().first_chunk().expect("a hash has 32 bytes"))
}
