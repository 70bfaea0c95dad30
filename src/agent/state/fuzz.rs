//! The property of a transfer, for `scripts/fuzz`.

use std::{
    collections::{BTreeSet, HashMap},
    fs,
    io::{self, Read, Write},
    os::unix::fs::MetadataExt,
    path::{Component, Path},
    sync::Arc,
};

use bytesize::ByteSize;
use serde_json::json;
use tempfile::TempDir;
use walkdir::WalkDir;

use super::{
    manifest::{Entry, Hash, Kind, halve},
    store::{Store, Version},
    transfer::receive,
    unpack::Unpacked,
};

/// Room for a file of a few blocks, and its copy.
const LIMIT: u64 = 2 << 20;

/// A sender that says its part whatever the answers are.
struct Peer<'a>(&'a [u8]);

/// Whatever a peer sends, the receiver writes only what the manifest says, inside its directory and within its limit.
/// The input is tried as the whole stream. Then each line that is a manifest is sent with pieces that match it, which
/// gets it past the hashes, and is unpacked over the one before.
pub fn transfer(input: &[u8]) {
    let outer = TempDir::new().unwrap();
    let root = outer.path().canonicalize().unwrap().join("store");
    let store = Store::new(root.clone(), Some(ByteSize(LIMIT))).unwrap();
    let (own, heirs) = (store.directory(), store.shards());
    let (mut earlier, mut unpacked, mut pieces) = (Vec::new(), Unpacked::default(), HashMap::new());
    let manifests = input.split(|byte| *byte == b'\n').filter_map(|line| serde_json::from_slice(line).ok());
    for manifest in [None].into_iter().chain(manifests.take(4).map(Some)) {
        let stream = manifest.map_or_else(|| input.to_vec(), |entries| stream(entries, &earlier, &mut pieces));
        let mut kept = None;
        let _ = receive(Peer(&stream), &store, |_| Some(earlier.clone()), |_, it| kept = Some(Arc::new(it)));
        let Some(version) = kept else { continue };
        // Before it is unpacked, so that a fault cannot harm this machine.
        version.entries.iter().for_each(|entry| check_harmless(entry, &version));
        let result = version.unpack(&Vec::from_iter(&version.entries), &own, unpacked, &store);
        unpacked = result.inspect(|_| check_equal(&own, &version)).unwrap_or_default();
        let _ = version.add_to(&heirs, &store);
        [&own, &heirs].into_iter().for_each(|directory| check_links(directory));
        earlier = vec![version];

        assert_eq!([outer.path(), &root].map(|it| fs::read_dir(it).unwrap().count()), [1, 3], "something is outside");
        let files = WalkDir::new(&root).into_iter().filter_map(|it| it.ok()?.path().symlink_metadata().ok());
        let sizes = HashMap::<_, _>::from_iter(files.filter(|it| it.is_file()).map(|it| (it.ino(), it.len())));
        assert!(sizes.values().sum::<u64>() <= LIMIT, "the limit is passed");
    }
}

/// Takes each hash for the name of a piece, which is made as long as its first use asks for.
fn stream(mut entries: Vec<Entry>, earlier: &[Arc<Version>], pieces: &mut HashMap<Hash, (Hash, Vec<u8>)>) -> Vec<u8> {
    for entry in &mut entries {
        let Kind::File(content) = &mut entry.kind else { continue };
        let ranges = content.ranges();
        for (hash, range) in content.hashes.iter_mut().zip(ranges).filter(|(_, it)| it.end - it.start < LIMIT) {
            let piece = || vec![*hash as u8; (range.end - range.start) as usize];
            *hash = pieces.entry(*hash).or_insert_with(|| (halve(blake3::hash(&piece())), piece())).0;
        }
    }
    let offer = json!({"subject": {"Shard": 0}, "paths": []});
    let mut stream = format!("{offer}\n{}\n", serde_json::to_string(&entries).unwrap()).into_bytes();
    let version = Version { entries, pieces: HashMap::new() };
    for (_, key, _) in version.distinct_pieces().filter(|it| earlier.iter().all(|old| !old.pieces.contains_key(&it.1)))
    {
        stream.extend(pieces.values().find(|it| it.0 == key.0).map_or(&[][..], |it| &it.1));
    }
    stream
}

fn check_harmless(Entry { path, kind }: &Entry, version: &Version) {
    assert!(path.components().all(|it| matches!(it, Component::Normal(_))), "{path:?} was accepted");
    if let Kind::Link(target) = kind {
        let is_passed = version.entries.iter().any(|it| it.path != *path && it.path.starts_with(path));
        assert!(target.is_relative() && !is_passed, "the link {path:?} to {target:?} was accepted");
    }
}

fn check_equal(directory: &Path, version: &Version) {
    let found = BTreeSet::from_iter(WalkDir::new(directory).min_depth(1).into_iter().map(|it| it.unwrap().into_path()));
    assert_eq!(found, version.entries.iter().map(|it| directory.join(&it.path)).collect());
    for (path, content) in version.files() {
        let bytes = fs::read(directory.join(path)).unwrap();
        let hashes = content.ranges().map(|it| halve(blake3::hash(&bytes[it.start as usize..it.end as usize])));
        assert!(bytes.len() as u64 == content.size && hashes.eq(content.hashes.iter().copied()), "{path:?} differs");
    }
}

/// Asks the kernel where each step of each link leads.
fn check_links(directory: &Path) {
    for link in WalkDir::new(directory).into_iter().flatten().filter(|it| it.path_is_symlink()) {
        let (target, parent) = (fs::read_link(link.path()).unwrap(), link.path().parent().unwrap());
        let mut reached = target.ancestors().filter_map(|steps| parent.join(steps).canonicalize().ok());
        assert!(reached.all(|it| it.starts_with(directory)), "{link:?} leads outside");
    }
}

impl Read for Peer<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.read(buffer)
    }
}

impl Write for Peer<'_> {
    fn write(&mut self, answer: &[u8]) -> io::Result<usize> {
        Ok(answer.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
