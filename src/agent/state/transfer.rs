//! One copy, over any stream. All of this blocks.
//!
//! 1. The sender names its order. For a last copy it lists its paths, and the receiver says which of them it lacks.
//! 2. The sender gives the manifest. The receiver says which blocks its earlier copy does not have.
//! 3. The sender sends those. The receiver checks each against the manifest, and says that the version is whole.
//!
//! Each message is a line of JSON. In place of any answer there may be a refusal, which ends the exchange.

use std::{
    collections::HashMap,
    fs::{self, File, Permissions},
    io::{self, BufRead, BufReader, Read, Seek, SeekFrom, Write},
    os::unix::fs::{PermissionsExt, symlink},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, anyhow, ensure};
use serde::{Deserialize, Serialize, de::DeserializeOwned};

use super::{
    manifest::{self, Content, Entry, Hasher, Kind, blocks},
    store::{Known, Store, Version},
};
use crate::protocol::CopyId;

const MESSAGE_BYTES: u64 = 64 << 20;

/// The receiver's word, which is no fault of the connection.
#[derive(Debug, thiserror::Error, Serialize, Deserialize)]
pub enum Refusal {
    /// It may only be that the receiver has yet to hear from the operator.
    #[error("the operator has not vouched for the sender")]
    Unexpected,
    #[error("{0}")]
    Unfit(String),
}

#[derive(Serialize, Deserialize)]
struct Offer {
    copy: CopyId,
    paths: Vec<PathBuf>,
}

/// For each file, whether each block is.
type Needed = Vec<Vec<bool>>;

struct Exchange<S>(BufReader<S>);

pub fn send_version(stream: impl Read + Write, copy: CopyId, version: &Version) -> Result<()> {
    let mut exchange = Exchange(BufReader::new(stream));
    exchange.ask::<Vec<bool>>(&Offer { copy, paths: Vec::new() })?;
    exchange.send(version)
}

/// Sends what the receiver's own directory lacks of ours, which nothing writes to any more.
pub fn send_directory(stream: impl Read + Write, copy: CopyId, store: &Store, known: &Known) -> Result<()> {
    let mut exchange = Exchange(BufReader::new(stream));
    let listing = store.list().map_err(unfit)?;
    let lacking: Vec<bool> = exchange.ask(&Offer { copy, paths: listing.paths() })?;
    exchange.send(&store.make_version(listing.select(&lacking), known, true).map_err(unfit)?)
}

/// `keep` is given the version once it is whole, before the sender is told so.
pub fn receive(
    stream: impl Read + Write,
    expected: CopyId,
    store: &Store,
    earlier: Option<&Version>,
    keep: impl FnOnce(Version),
) -> Result<()> {
    let mut exchange = Exchange(BufReader::new(stream));
    let Offer { copy, paths } = exchange.read()?;
    let lacking = || Vec::from_iter(paths.iter().map(|path| store.lacks(path)));
    exchange.answer((copy == expected).then(lacking).ok_or(Refusal::Unexpected))?;

    let prepared = prepare(exchange.read()?, store, earlier);
    exchange.answer(prepared.as_ref().map(|(_, needed)| needed).map_err(unfit))?;
    let (version, needed) = prepared?;

    let total = needed_blocks(&version, &needed).flat_map(|(.., blocks)| blocks).map(|(_, it)| it.end - it.start).sum();
    let mut blocks = (&mut exchange.0).take(total);
    let filled = fill(&version, &needed, &mut blocks);
    // The sender listens only when it has sent everything.
    io::copy(&mut blocks, &mut io::sink())?;
    exchange.answer(filled.map(|()| keep(version)).map_err(unfit))
}

/// What is said to a caller that has no order.
pub fn unexpected() -> Vec<u8> {
    line(&Err::<(), _>(Refusal::Unexpected)).expect("it is plain JSON")
}

impl<S: Read + Write> Exchange<S> {
    fn send(&mut self, version: &Version) -> Result<()> {
        let (needed, mut buffer): (Needed, _) = (self.ask(&version.entries)?, Hasher::default());
        for (path, _, blocks) in needed_blocks(version, &needed) {
            let mut file = File::open(version.path(path)).with_context(|| format!("reading {path:?}"))?;
            for (_, block) in blocks {
                file.seek(SeekFrom::Start(block.start))?;
                buffer.each_piece(&mut file, block.end - block.start, |piece| self.0.get_mut().write_all(piece))?;
            }
        }
        self.0.get_mut().flush()?;
        Ok(self.read::<Result<(), Refusal>>()??)
    }

    fn ask<T: DeserializeOwned>(&mut self, message: &impl Serialize) -> Result<T> {
        self.write(message)?;
        Ok(self.read::<Result<T, Refusal>>()??)
    }

    /// Fails with a refusal, once it has been sent.
    fn answer(&mut self, answer: Result<impl Serialize, Refusal>) -> Result<()> {
        self.write(&answer)?;
        Ok(answer.map(drop)?)
    }

    fn write(&mut self, message: &impl Serialize) -> Result<()> {
        self.0.get_mut().write_all(&line(message)?)?;
        Ok(self.0.get_mut().flush()?)
    }

    fn read<T: DeserializeOwned>(&mut self) -> Result<T> {
        let mut line = Vec::new();
        (&mut self.0).take(MESSAGE_BYTES).read_until(b'\n', &mut line)?;
        ensure!(line.ends_with(b"\n"), "the other pod broke off, or sent a message of over {MESSAGE_BYTES} bytes");
        Ok(serde_json::from_slice(&line)?)
    }
}

fn line(message: &impl Serialize) -> serde_json::Result<Vec<u8>> {
    serde_json::to_vec(message).map(|text| [text, vec![b'\n']].concat())
}

fn unfit(error: impl std::borrow::Borrow<anyhow::Error>) -> Refusal {
    Refusal::Unfit(format!("{:#}", error.borrow()))
}

/// Makes the tree, with all that the earlier copy has of it.
fn prepare(entries: Vec<Entry>, store: &Store, earlier: Option<&Version>) -> Result<(Version, Needed)> {
    manifest::check(&entries)?;
    let old: HashMap<_, _> =
        earlier.iter().flat_map(|it| it.files().map(|(path, content)| (path, (it.path(path), content)))).collect();
    let version = store.draft(entries)?;
    let changed = version.files().filter(|(path, it)| old.get(path).is_none_or(|(_, old)| old != it));
    store.check_room(changed.fold(0, |sum, (_, it)| it.size.saturating_add(sum)))?;

    let (mut needed, mut hasher) = (Needed::new(), Hasher::default());
    for Entry { path, kind } in &version.entries {
        let (to, old) = (version.path(path), old.get(path.as_path()));
        let made = match kind {
            Kind::Directory => fs::create_dir(to),
            Kind::Link(target) => symlink(target, to),
            Kind::File(content) => begin_file(&to, content, old, &mut hasher).map(|blocks| needed.push(blocks)),
        };
        made.with_context(|| format!("writing {path:?}"))?;
    }
    Ok((version, needed))
}

/// Returns which blocks are still needed. A file is given its mode once none is.
fn begin_file(
    to: &Path,
    new: &Content,
    old: Option<&(PathBuf, &Content)>,
    hasher: &mut Hasher,
) -> io::Result<Vec<bool>> {
    if old.is_some_and(|(from, old)| *old == new && fs::hard_link(from, to).is_ok()) {
        return Ok(vec![false; new.hashes.len()]);
    }
    let (mut file, mut needed) = (File::create_new(to)?, vec![true; new.hashes.len()]);
    if let Some((mut from, old)) = old.and_then(|(from, old)| Some((File::open(from).ok()?, old))) {
        for (index, block) in blocks(new.size).enumerate().filter(|(at, _)| old.hashes.get(*at) == new.hashes.get(*at))
        {
            from.seek(SeekFrom::Start(block.start))?;
            file.seek(SeekFrom::Start(block.start))?;
            needed[index] = hasher.pass(&mut from, &mut file, block.end - block.start).ok() != Some(new.hashes[index]);
        }
    }
    if !needed.contains(&true) {
        set_mode(&file, new)?;
    }
    Ok(needed)
}

fn fill(version: &Version, needed: &Needed, from: &mut impl Read) -> Result<()> {
    let mut hasher = Hasher::default();
    for (path, content, blocks) in needed_blocks(version, needed) {
        let write = || {
            let mut file = File::options().write(true).open(version.path(path))?;
            for (index, block) in blocks {
                file.seek(SeekFrom::Start(block.start))?;
                let hash = hasher.pass(from, &mut file, block.end - block.start)?;
                (hash == content.hashes[index]).then_some(()).ok_or_else(|| anyhow!("the copy is damaged"))?;
            }
            anyhow::Ok(set_mode(&file, content)?)
        };
        write().with_context(|| format!("receiving {path:?}"))?;
    }
    Ok(())
}

fn set_mode(file: &File, content: &Content) -> io::Result<()> {
    file.set_permissions(Permissions::from_mode(content.mode & 0o777 | 0o400))
}

/// The files of which any blocks are needed, each with the numbers and places of those.
fn needed_blocks<'a>(
    version: &'a Version,
    needed: &'a Needed,
) -> impl Iterator<Item = (&'a Path, &'a Content, impl Iterator<Item = (usize, std::ops::Range<u64>)>)> {
    version.files().zip(needed).filter(|(_, needed)| needed.contains(&true)).map(|((path, content), needed)| {
        (path, content, blocks(content.size).enumerate().filter(|(index, _)| needed.get(*index) == Some(&true)))
    })
}
