//! The shards' directories and versions as real files, and their copies over real connections.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    future::pending,
    net::IpAddr,
    path::{Path, PathBuf},
    sync::Arc,
};

use anyhow::{Context, Result};
use futures::{
    FutureExt, StreamExt,
    future::{AbortHandle, BoxFuture, OptionFuture, abortable},
    stream::FuturesUnordered,
};
use tokio::sync::Semaphore;
use tracing::warn;

use super::{Disk, Job, Label, Outcome};
use crate::{
    agent::{
        process::CheckpointPaths,
        state::{
            inbox::{Expected, Inbox},
            on_thread, outbox,
            pack::{Listing, Writers},
            store::{self, Store, Version},
            transfer::{self, Subject},
            unpack::{Damaged, Unpacked},
        },
    },
    protocol::{Peer, PeerKey, Recipient, ShardId, VersionId},
};

/// Of jobs, and again of transfers. Each has a thread and a buffer.
const AT_ONCE: usize = 16;
/// In a version, a checkpoint file that is too large for the ledger.
const CHECKPOINT: &str = ".elastic-cluster-checkpoint";

pub(super) struct Volume {
    store: Arc<Store>,
    checkpoints: CheckpointPaths,
    address: IpAddr,
    /// Opened when it is first needed, so that a service with no state has no port.
    inbox: Option<Inbox>,
    versions: BTreeMap<VersionId, Arc<Version>>,
    /// The last few that each shard has had, whose pieces its next can share.
    recent: BTreeMap<ShardId, BTreeSet<VersionId>>,
    unpacked: BTreeMap<ShardId, Unpacked>,
    work: FuturesUnordered<BoxFuture<'static, Option<(ShardId, Finished)>>>,
    transfers: BTreeMap<(ShardId, u64), AbortHandle>,
    turns: [Arc<Semaphore>; 2],
}

enum Finished {
    Packed(VersionId, Result<Version>),
    Unpacked(Result<Unpacked>),
    Sent(u64, Result<()>),
}

impl Volume {
    pub fn new(store: Arc<Store>, checkpoints: CheckpointPaths, address: IpAddr) -> Self {
        let (inbox, versions, recent, unpacked, work, transfers) = Default::default();
        let turns = [(); 2].map(|()| Arc::new(Semaphore::new(AT_ONCE)));
        Self { store, checkpoints, address, inbox, versions, recent, unpacked, work, transfers, turns }
    }

    /// Cancelling it loses nothing.
    pub async fn next(&mut self) -> (ShardId, Outcome) {
        let (shard, finished) = loop {
            tokio::select! {
                Some(finished) = self.work.next() => if let Some(finished) = finished { break finished },
                Some(Some((Subject::Shard(shard), label, version))) = OptionFuture::from(self.inbox.as_mut().map(|it| it.arrivals.recv())) => {
                    self.add(shard, label.id, version);
                    return (shard, Outcome::Received(label));
                }
                else => pending().await,
            }
        };
        let result = match finished {
            Finished::Packed(id, version) => version.map(|it| self.add(shard, id, it.into())),
            Finished::Unpacked(unpacked) => unpacked.map(|it| _ = self.unpacked.insert(shard, it)),
            Finished::Sent(member, result) => {
                self.transfers.remove(&(shard, member));
                return (shard, Outcome::Sent { member, result: result.map_err(|error| format!("{error:#}")) });
            }
        };
        let outcome = match result {
            Ok(()) => Outcome::Done,
            Err(error) if error.is::<Damaged>() => {
                // So that the next copy is not built on what is damaged.
                self.recent.remove(&shard);
                self.inbox.iter().for_each(|inbox| _ = inbox.take(Subject::Shard(shard)));
                Outcome::Damaged(format!("{error:#}"))
            }
            Err(error) => Outcome::Failed(format!("{error:#}")),
        };
        (shard, outcome)
    }

    fn add(&mut self, shard: ShardId, id: VersionId, version: Arc<Version>) {
        self.versions.insert(id, version);
        self.recent.entry(shard).or_default().insert(id);
    }

    fn earlier(&self, shard: ShardId) -> Vec<Arc<Version>> {
        self.recent.get(&shard).into_iter().flatten().rev().filter_map(|id| self.versions.get(id).cloned()).collect()
    }

    fn directory(&self, shard: ShardId) -> PathBuf {
        self.store.shards().join(shard.to_string())
    }
}

impl Disk for Volume {
    fn has_files(&self, shard: ShardId) -> bool {
        store::has_files(&self.directory(shard))
    }

    fn clear(&mut self, shard: ShardId) {
        self.remove(shard);
        // A process that has no use for it can run without.
        fs::create_dir(self.directory(shard))
            .unwrap_or_else(|error| warn!("shard {shard} has no state directory: {error}"));
    }

    fn remove(&mut self, shard: ShardId) {
        self.unpacked.remove(&shard);
        self.store.discard(&self.directory(shard));
        self.checkpoints.remove(shard);
    }

    fn begin(&mut self, shard: ShardId, job: Job) {
        let (store, directory) = (self.store.clone(), self.directory(shard));
        let work = match job {
            Job::Pack(label) => {
                let (earlier, file, id) = (self.earlier(shard), self.checkpoints.file(shard), label.id);
                on_thread(move || pack(&label, &directory, &file, &store, &earlier))
                    .map(move |it| Finished::Packed(id, it))
                    .boxed()
            }
            Job::Unpack { version: id, afresh } => {
                if afresh {
                    self.remove(shard);
                }
                self.recent.entry(shard).or_default().insert(id);
                let (version, earlier) =
                    (self.versions.get(&id).cloned(), self.unpacked.remove(&shard).unwrap_or_default());
                let file = self.checkpoints.oversized(shard);
                let unpack = move || unpack(&*version.ok_or(Damaged)?, &directory, &file, earlier, &store);
                on_thread(unpack).map(Finished::Unpacked).boxed()
            }
        };
        self.work.push(in_turn(self.turns[0].clone(), work).map(move |it| Some((shard, it))).boxed());
    }

    fn send(&mut self, shard: ShardId, to: &Recipient, label: &Label) {
        let (version, identity) =
            (self.versions.get(&label.id).cloned(), self.inbox.as_ref().map(|it| it.identity.clone()));
        let (member, address, peer, label) = (to.id.member, to.address.clone(), to.peer.clone(), label.clone());
        let sent = async move {
            let version = version.ok_or(Damaged)?;
            let (identity, peer) = identity.zip(peer).context("there is no port for copies")?;
            let transfer = move |stream| transfer::send_version(stream, Subject::Shard(shard), Some(label), &version);
            outbox::send((address, peer), identity, transfer).await
        };
        let (sent, handle) = abortable(in_turn(self.turns[1].clone(), sent));
        self.transfers.insert((shard, member), handle);
        self.work.push(sent.map(move |it| Some((shard, Finished::Sent(member, it.ok()?)))).boxed());
    }

    fn keep(
        &mut self,
        versions: &BTreeSet<VersionId>,
        transfers: &BTreeSet<(ShardId, u64)>,
        senders: &[(ShardId, PeerKey)],
    ) {
        self.versions.retain(|id, _| versions.contains(id));
        self.recent.values_mut().for_each(|recent| recent.retain(|id| versions.contains(id)));
        self.recent.retain(|_, recent| !recent.is_empty());
        self.transfers.extract_if(.., |key, _| !transfers.contains(key)).for_each(|(_, handle)| handle.abort());
        let expected =
            |&(shard, key)| (Subject::Shard(shard), Expected { sender: Some(key), earlier: self.earlier(shard) });
        self.inbox.iter().for_each(|inbox| inbox.expect(senders.iter().map(expected).collect()));
    }

    fn peer(&mut self) -> Option<Peer> {
        if self.inbox.is_none() {
            let opened = Inbox::open(self.address, self.store.clone());
            self.inbox = opened.inspect_err(|error| warn!("state directories cannot be copied: {error:#}")).ok();
        }
        self.inbox.as_ref().map(|inbox| inbox.peer.clone())
    }
}

async fn in_turn<T>(turns: Arc<Semaphore>, work: impl Future<Output = T>) -> T {
    let _turn = turns.acquire().await;
    work.await
}

fn pack(
    label: &Label,
    directory: &Path,
    checkpoint: &Path,
    store: &Store,
    earlier: &[Arc<Version>],
) -> Result<Version> {
    let Some(pairing) = &label.pairing else { return Ok(Version::default()) };
    let writers = if label.id.is_draft() { Writers::Busy } else { Writers::Waiting };
    let mut listing = Listing::of(directory, writers)?;
    if pairing.oversized.is_some() {
        listing.add(CHECKPOINT.as_ref(), checkpoint).context("the checkpoint file was not left whole")?;
    }
    let version = listing.pack(store, earlier, writers)?;
    if writers == Writers::Waiting {
        listing.check_unchanged()?;
    }
    Ok(version)
}

fn unpack(
    version: &Version,
    directory: &Path,
    checkpoint: &Path,
    earlier: Unpacked,
    store: &Store,
) -> Result<Unpacked> {
    let (oversized, entries): (Vec<_>, Vec<_>) =
        version.entries.iter().partition(|it| it.path == Path::new(CHECKPOINT));
    match oversized.first().and_then(|it| it.content()) {
        Some(content) => version.extract(content, checkpoint, store).context("unpacking the checkpoint file")?,
        None => _ = fs::remove_file(checkpoint),
    }
    version.unpack(&entries, directory, earlier, store)
}
