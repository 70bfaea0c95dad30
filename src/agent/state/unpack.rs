//! From a version to a directory. Every piece is checked on the way. All of this blocks.

use std::{
    collections::HashMap,
    fs::{self, DirBuilder, File},
    io::{self, ErrorKind, Seek, SeekFrom, Write},
    ops::Range,
    os::unix::fs::{DirBuilderExt, symlink},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};
use walkdir::WalkDir;

use super::{
    manifest::{Content, Entry, Hasher, Key, Kind},
    store::{Room, Stamp, Store, Version, set_mode},
};

/// The files that have been written to a directory, so that the next version needs only the difference.
#[derive(Default)]
pub struct Unpacked(HashMap<PathBuf, (Content, Stamp)>);

/// The fault is the version's, and not the directory's.
#[derive(Debug, thiserror::Error)]
#[error("the copy is damaged")]
pub struct Damaged;

struct Unpacker<'a> {
    version: &'a Version,
    room: Room<'a>,
    hasher: Hasher,
}

impl Version {
    /// Leaves the directory with these of its `entries`, and nothing else.
    pub fn unpack(&self, entries: &[&Entry], directory: &Path, earlier: Unpacked, store: &Store) -> Result<Unpacked> {
        fs::create_dir_all(directory)?;
        let (mut standing, mut unpacked) = (sweep(directory, entries, earlier)?, Unpacked::default());
        let mut unpacker = Unpacker { version: self, room: store.room(), hasher: Hasher::default() };
        for Entry { path, kind } in entries {
            let to = directory.join(path);
            let written = match kind {
                Kind::Directory { mode } => {
                    DirBuilder::new().recursive(true).mode(mode & 0o777 | 0o700).create(to).map_err(Into::into)
                }
                Kind::Link(target) => symlink(target, to).map_err(Into::into),
                Kind::File(content) => unpacker.write(content, &to, standing.0.remove(path)).map(|stamp| {
                    unpacked.0.insert(path.clone(), (content.clone(), stamp));
                }),
            };
            written.with_context(|| format!("unpacking {path:?}"))?;
        }
        Ok(unpacked)
    }

    /// Writes one file, which may be on another volume.
    pub fn extract(&self, content: &Content, to: &Path, store: &Store) -> Result<()> {
        Unpacker { version: self, room: store.room(), hasher: Hasher::default() }.patch(
            content,
            &mut File::create(to)?,
            None,
        )
    }

    /// Adds what the directory lacks to it, unless some of that is damaged. Returns whether it gained.
    pub fn add_to(&self, directory: &Path, store: &Store) -> Result<bool> {
        let is_needed = |it: &&Entry| matches!(it.kind, Kind::Directory { .. }) || lacks(directory, &it.path);
        let (entries, aside) = (Vec::from_iter(self.entries.iter().filter(is_needed)), store.spare_path());
        let aside = scopeguard::guard(aside, |it| store.discard(&it));
        self.unpack(&entries, &aside, Unpacked::default(), store)?;
        let mut gained = false;
        // A directory takes its entries along.
        for Entry { path, .. } in entries.into_iter().filter(|it| lacks(directory, &it.path)) {
            fs::rename(aside.join(path), directory.join(path)).with_context(|| format!("moving {path:?}"))?;
            gained = true;
        }
        Ok(gained)
    }
}

impl Unpacker<'_> {
    fn write(&mut self, content: &Content, to: &Path, standing: Option<(Content, Stamp)>) -> Result<Stamp> {
        match (&standing, content.pieces().next()) {
            (Some((standing, stamp)), _) if standing == content => return Ok(*stamp),
            (_, Some((key, range))) if content.is_fixed() => {
                self.copy(key, range, &mut io::sink())?;
                fs::hard_link(self.version.pieces[&key].path(), to)?;
            }
            _ => {
                self.room.take(content.size.saturating_sub(standing.as_ref().map_or(0, |it| it.0.size)))?;
                let mut file = File::options().write(true).create(true).truncate(false).open(to)?;
                self.patch(content, &mut file, standing.as_ref().map(|it| &it.0))?;
                self.room.spend(content.size);
                set_mode(&file, content.mode)?;
            }
        }
        Ok(Stamp::of(&to.symlink_metadata()?))
    }

    fn patch(&mut self, content: &Content, file: &mut File, standing: Option<&Content>) -> Result<()> {
        let mut standing = standing.into_iter().flat_map(Content::pieces);
        for (key, range) in content.pieces().filter(|piece| standing.next().as_ref() != Some(piece)) {
            file.seek(SeekFrom::Start(range.start))?;
            self.copy(key, range, file)?;
        }
        Ok(file.set_len(content.size)?)
    }

    fn copy(&mut self, key: Key, range: Range<u64>, to: &mut impl Write) -> Result<()> {
        let passed =
            self.version.pieces[&key].open().and_then(|mut it| self.hasher.pass(&mut it, to, range.end - range.start));
        let is_missing =
            passed.as_ref().is_err_and(|it| matches!(it.kind(), ErrorKind::NotFound | ErrorKind::UnexpectedEof));
        ensure!(!is_missing && passed? == key.0, Damaged);
        Ok(())
    }
}

/// Deletes all but the directories that are to stay, and the files that can be built on. Returns what those hold.
fn sweep(directory: &Path, entries: &[&Entry], Unpacked(mut earlier): Unpacked) -> Result<Unpacked> {
    let (wanted, mut standing) =
        (HashMap::<_, _>::from_iter(entries.iter().map(|it| (&*it.path, &it.kind))), HashMap::new());
    for found in WalkDir::new(directory).min_depth(1).contents_first(true) {
        let found = found?;
        let (path, metadata) = (found.path().strip_prefix(directory)?, found.path().symlink_metadata()?);
        let untouched = earlier.remove(path).filter(|(_, stamp)| *stamp == Stamp::of(&metadata));
        match (wanted.get(path), untouched) {
            (Some(Kind::Directory { .. }), _) if metadata.is_dir() => {}
            // A fixed file is a link to its piece, which must not be written.
            (Some(Kind::File(new)), Some((old, stamp))) if old == *new || !(old.is_fixed() || new.is_fixed()) => {
                standing.insert(path.into(), (old, stamp));
            }
            _ if metadata.is_dir() => fs::remove_dir(found.path())?,
            _ => fs::remove_file(found.path())?,
        }
    }
    Ok(Unpacked(standing))
}

/// Whether a directory would gain by an entry with this path: it has nothing there, nor in the way.
pub fn lacks(directory: &Path, path: &Path) -> bool {
    let found = |path: &Path| directory.join(path).symlink_metadata();
    found(path).is_err_and(|it| it.kind() == ErrorKind::NotFound)
        && path.ancestors().skip(1).all(|parent| found(parent).ok().is_none_or(|it| it.is_dir()))
}
