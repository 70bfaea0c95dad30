//! One copy, over any stream. All of this blocks.
//!
//! 1. The sender names its order. For a pod's last copy it lists its paths, and the receiver says which it lacks.
//! 2. The sender gives the manifest. The receiver says which pieces its earlier copies do not have.
//! 3. The sender sends those. The receiver checks each against the manifest, and says that the version is whole.
//!
//! Each message is a line of JSON. In place of any answer there may be a refusal, which ends the exchange.

use std::{
    io::{self, BufRead, BufReader, Read, Write},
    path::{Path, PathBuf},
    sync::Arc,
};

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize, de::DeserializeOwned};

use super::{
    manifest::{self, Entry, Hasher, Key},
    pack::{Listing, Writers},
    shards::Label,
    store::{Store, Version},
    unpack::{Damaged, lacks},
};
use crate::protocol::{CopyId, ShardId};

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

/// What an order to copy is about.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Subject {
    Pod(CopyId),
    Shard(ShardId),
}

#[derive(Serialize, Deserialize)]
pub struct Offer {
    pub subject: Subject,
    /// Present for a shard.
    pub label: Option<Label>,
    paths: Vec<PathBuf>,
}

/// A piece to be sent: the first file that has it, its key and its length.
type Needed = (PathBuf, Key, u64);

struct Exchange<S>(BufReader<S>);

pub fn send_version(
    stream: impl Read + Write,
    subject: Subject,
    label: Option<Label>,
    version: &Version,
) -> Result<()> {
    let mut exchange = Exchange(BufReader::new(stream));
    exchange.ask::<Vec<bool>>(&Offer { subject, label, paths: Vec::new() })?;
    exchange.send(version)
}

/// Sends what the receiver's own directory lacks of ours, which nothing writes to any more.
pub fn send_directory(stream: impl Read + Write, copy: CopyId, store: &Store, earlier: &[Arc<Version>]) -> Result<()> {
    let mut exchange = Exchange(BufReader::new(stream));
    let listing = Listing::of(&store.directory(), Writers::Gone).map_err(unfit)?;
    let lacking: Vec<bool> =
        exchange.ask(&Offer { subject: Subject::Pod(copy), label: None, paths: listing.paths() })?;
    exchange.send(&listing.select(&lacking).pack(store, earlier, Writers::Gone).map_err(unfit)?)
}

/// `expect` gives the versions to build on, if the offer is one that was ordered. `keep` is given the version once it is
/// whole, before the sender is told so.
pub fn receive(
    stream: impl Read + Write,
    store: &Store,
    expect: impl FnOnce(Subject) -> Option<Vec<Arc<Version>>>,
    keep: impl FnOnce(Offer, Version),
) -> Result<()> {
    let mut exchange = Exchange(BufReader::new(stream));
    let offer: Offer = exchange.read()?;
    let earlier = expect(offer.subject);
    let lacking = |_| Vec::from_iter(offer.paths.iter().map(|path| lacks(&store.directory(), path)));
    exchange.answer(earlier.as_ref().map(lacking).ok_or(Refusal::Unexpected))?;

    let prepared = prepare(exchange.read()?, store, &earlier.unwrap_or_default());
    exchange.answer(prepared.as_ref().map(|(_, wanted)| wanted).map_err(unfit))?;
    let (mut version, wanted) = prepared?;

    let needed = needed(&version, &wanted);
    let mut pieces = (&mut exchange.0).take(needed.iter().map(|(.., length)| length).sum());
    let filled = fill(&mut version, needed, &mut pieces, store);
    // The sender listens only when it has sent everything.
    io::copy(&mut pieces, &mut io::sink())?;
    exchange.answer(filled.map(|()| keep(offer, version)).map_err(unfit))
}

/// What is said to a caller that has no order.
pub fn unexpected() -> Vec<u8> {
    line(&Err::<(), _>(Refusal::Unexpected)).expect("it is plain JSON")
}

impl<S: Read + Write> Exchange<S> {
    fn send(&mut self, version: &Version) -> Result<()> {
        let (wanted, mut buffer): (Vec<bool>, _) = (self.ask(&version.entries)?, Hasher::default());
        for (path, key, length) in needed(version, &wanted) {
            let mut piece = version.pieces[&key].open().with_context(|| format!("reading {path:?}"))?;
            buffer.each_chunk(&mut piece, length, |bytes| self.0.get_mut().write_all(bytes))?;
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

/// Makes the version, with all that the earlier ones have of it. Says of each distinct piece whether it is still wanted.
fn prepare(entries: Vec<Entry>, store: &Store, earlier: &[Arc<Version>]) -> Result<(Version, Vec<bool>)> {
    manifest::check(&entries)?;
    let mut version = Version { entries, pieces: Default::default() };
    let keys = Vec::from_iter(version.distinct_pieces().map(|(_, key, _)| key));
    let wanted = Vec::from_iter(keys.into_iter().map(|key| !version.share(key, earlier)));
    store.room().take(needed(&version, &wanted).iter().fold(0, |sum, (.., length)| length.saturating_add(sum)))?;
    Ok((version, wanted))
}

fn fill(version: &mut Version, needed: Vec<Needed>, from: &mut impl Read, store: &Store) -> Result<()> {
    let mut hasher = Hasher::default();
    for (path, key @ (hash, mode), length) in needed {
        let written = store.write(mode, |file| {
            ensure!(hasher.pass(from, file, length)? == hash, Damaged);
            Ok(())
        });
        version.pieces.insert(key, written.with_context(|| format!("receiving {path:?}"))?.0);
    }
    Ok(())
}

fn needed(version: &Version, wanted: &[bool]) -> Vec<Needed> {
    let pieces = version.distinct_pieces().zip(wanted).filter(|(_, wanted)| **wanted);
    pieces.map(|((path, key, range), _)| (Path::to_owned(path), key, range.end - range.start)).collect()
}
