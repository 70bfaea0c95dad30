use std::{
    fs,
    io::{self, Read, Write},
    net::{Ipv4Addr, SocketAddr},
    os::unix::{
        fs::{MetadataExt, PermissionsExt, symlink},
        net::UnixStream,
    },
    sync::Arc,
    thread,
};

use anyhow::Result;
use tempfile::TempDir;

use super::{
    inbox::{Expected, Inbox},
    manifest::{self, Content, Entry, Kind},
    on_thread,
    pack::{Listing, Writers},
    store::{Store, Version},
    tls::Identity,
    transfer::{self, Subject},
    unpack::{Damaged, Unpacked},
};
use crate::protocol::{CopyId, Revision};

const COPY: CopyId = CopyId { directory: 1, since: Revision(2) };
const SUBJECT: Subject = Subject::Pod(COPY);
const MIB: usize = 1 << 20;

/// Counts what is written to it, and breaks once that is over a limit.
struct Wire {
    socket: UnixStream,
    written: usize,
    limit: usize,
}

impl Read for Wire {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.socket.read(buffer)
    }
}

impl Write for Wire {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.written += bytes.len();
        if self.written > self.limit { Err(io::ErrorKind::BrokenPipe.into()) } else { self.socket.write_all(bytes) }?;
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

fn store() -> (Store, TempDir) {
    let root = TempDir::new().unwrap();
    (Store::new(root.path().into(), None).unwrap(), root)
}

fn commit(store: &Store, content: &[u8]) -> Version {
    fs::write(store.directory().join("data"), content).unwrap();
    pack(store, &[])
}

fn pack(store: &Store, earlier: &[Arc<Version>]) -> Version {
    Listing::of(&store.directory(), Writers::Waiting).unwrap().pack(store, earlier, Writers::Waiting).unwrap()
}

fn damage(version: &Version) {
    version.pieces.values().for_each(|piece| fs::write(piece.path(), vec![2; MIB]).unwrap());
}

fn content(version: &Version) -> Vec<u8> {
    let (to, _root) = store();
    version.add_to(&to.directory(), &to).unwrap();
    fs::read(to.directory().join("data")).unwrap()
}

/// Returns how the sender fared, and how many bytes it sent. `kept` is the receiver's copy.
fn copy(
    send: impl FnOnce(&mut Wire) -> Result<()>,
    to: &Store,
    kept: &mut Option<Arc<Version>>,
    limit: usize,
) -> (Result<(), String>, usize) {
    let ((socket, theirs), mut arrived) = (UnixStream::pair().unwrap(), None);
    let sent = thread::scope(|scope| {
        scope.spawn(|| {
            transfer::receive(theirs, to, |_| Some(kept.as_slice().into()), |_, it| arrived = Some(it.into()))
        });
        let mut wire = Wire { socket, written: 0, limit };
        (send(&mut wire).map_err(|error| format!("{error:#}")), wire.written)
    });
    *kept = arrived.or(kept.take());
    sent
}

fn send(version: &Version, to: &Store, kept: &mut Option<Arc<Version>>) -> (Result<(), String>, usize) {
    copy(|wire| transfer::send_version(wire, SUBJECT, None, version), to, kept, usize::MAX)
}

#[test]
fn only_what_differs_from_the_last_copy_is_sent_whatever_the_change() {
    let ((from, _a), (to, _b), mut kept, mut rng) = (store(), store(), None, fastrand::Rng::with_seed(0));
    let mut data = Vec::from_iter((0..2 * MIB).map(|_| rng.u8(..)));
    assert!(send(&commit(&from, &data), &to, &mut kept).1 > data.len());
    for round in 0..12 {
        let place = rng.usize(..data.len());
        match round % 4 {
            0 => data[place] ^= 1,
            1 => data.truncate(data.len() - rng.usize(..MIB / 4)),
            2 => data.extend([7; 1_000]),
            _ => {}
        }
        let (result, bytes) = send(&commit(&from, &data), &to, &mut kept);
        assert_eq!((result, content(kept.as_ref().unwrap()) == data), (Ok(()), true));
        assert!(bytes < MIB / 3, "{bytes} bytes in round {round}");
    }
}

#[test]
fn a_sender_that_dies_half_way_or_sends_a_damaged_block_leaves_the_last_good_copy() {
    let ((from, _a), (to, _b), mut kept) = (store(), store(), None);
    send(&commit(&from, b"good"), &to, &mut kept).0.unwrap();
    let next = commit(&from, &Vec::from_iter((0..4 * MIB).map(|at| (at >> 18) as u8)));

    assert!(copy(|wire| transfer::send_version(wire, SUBJECT, None, &next), &to, &mut kept, 2 * MIB).0.is_err());
    damage(&next);
    assert_eq!(send(&next, &to, &mut kept).0.unwrap_err(), "receiving \"data\": the copy is damaged");

    assert_eq!(content(&kept.unwrap()), b"good");
}

#[test]
fn a_block_that_was_damaged_in_the_last_copy_is_sent_again() {
    let ((from, _a), (to, _b), mut kept) = (store(), store(), None);
    send(&commit(&from, &vec![1; MIB]), &to, &mut kept).0.unwrap();
    damage(kept.as_ref().unwrap());

    send(&commit(&from, &vec![1; MIB + 1]), &to, &mut kept).0.unwrap();

    assert!(content(&kept.unwrap()) == vec![1; MIB + 1]);
}

#[test]
fn a_copy_that_the_disk_has_no_room_for_is_refused_before_any_of_it_is_sent() {
    let ((to, _root), huge) = (store(), Content { mode: 0o444, size: 1 << 60, hashes: vec![0] });
    let version = Version { entries: vec![Entry { path: "data".into(), kind: Kind::File(huge) }], pieces: [].into() };
    assert!(send(&version, &to, &mut None).0.unwrap_err().starts_with("the disk is full"));
}

#[test]
fn a_file_that_the_heir_has_is_not_sent() {
    let ((from, _a), (to, _b), mut kept) = (store(), store(), None);
    commit(&from, &vec![1; MIB]);
    commit(&to, b"its own");
    fs::write(from.directory().join("more"), "").unwrap();

    let (result, bytes) = copy(|wire| transfer::send_directory(wire, COPY, &from, &[]), &to, &mut kept, MIB);

    assert_eq!((result, bytes < 1_000, kept.unwrap().add_to(&to.directory(), &to).unwrap()), (Ok(()), true, true));
    assert_eq!(["data", "more"].map(|it| fs::read(to.directory().join(it)).unwrap().len()), [7, 0]);
}

#[test]
fn a_directory_that_is_patched_from_version_to_version_always_equals_its_source() {
    let ((from, _a), (to, _b), mut rng) = (store(), store(), fastrand::Rng::with_seed(1));
    let (mut last, mut unpacked) = (Vec::new(), Unpacked::default());
    for _ in 0..60 {
        // Whatever has been done to the copy meanwhile is undone.
        for root in [&from, &from, &to].map(Store::directory) {
            let path = root.join(["a", "b", "a/c"][rng.usize(..3)]);
            let mut bytes = fs::read(&path).unwrap_or_default();
            let _ = fs::remove_file(&path).or_else(|_| fs::remove_dir_all(&path));
            bytes.resize(rng.usize(..MIB), rng.u8(..));
            let mode = fs::Permissions::from_mode([0o644, 0o755, 0o444][rng.usize(..3)]);
            let _ = match rng.u8(..6) {
                0 => fs::create_dir(&path),
                1 => symlink("elsewhere", &path),
                2 => Ok(()),
                _ => fs::write(&path, bytes).and_then(|()| fs::set_permissions(&path, mode)),
            };
        }
        last = vec![Arc::new(pack(&from, &last))];
        unpacked = last[0].unpack(&Vec::from_iter(&last[0].entries), &to.directory(), unpacked, &to).unwrap();
        let sorted = |mut it: Vec<Entry>| (it.sort_by(|a, b| a.path.cmp(&b.path)), it).1;
        assert_eq!(sorted(pack(&to, &[]).entries.clone()), sorted(last[0].entries.clone()));
    }
}

#[test]
fn a_small_change_takes_one_block_of_room_and_is_patched_in_place() {
    let ((from, _a), to) = (store(), TempDir::new().unwrap());
    let mut data = Vec::from_iter((0..2 * MIB).map(|at| (at >> 18) as u8));
    let first = Arc::new(commit(&from, &data));
    let unpacked = first.unpack(&Vec::from_iter(&first.entries), to.path(), Unpacked::default(), &from).unwrap();
    let inode = to.path().join("data").metadata().unwrap().ino();
    data[MIB] = 99;
    fs::write(from.directory().join("data"), &data).unwrap();

    let second = pack(&from, std::slice::from_ref(&first));
    assert_eq!(second.pieces.values().filter(|it| first.pieces.values().all(|old| old.path() != it.path())).count(), 1);
    // What the directory has already is not read again.
    damage(&first);
    second.unpack(&Vec::from_iter(&second.entries), to.path(), unpacked, &from).unwrap();

    assert!(fs::read(to.path().join("data")).unwrap() == data);
    assert_eq!(to.path().join("data").metadata().unwrap().ino(), inode);
    assert!(
        second
            .unpack(&Vec::from_iter(&second.entries), to.path(), Unpacked::default(), &from)
            .is_err_and(|it| it.is::<Damaged>())
    );
}

#[test]
fn a_file_that_goes_while_it_is_read_fails_a_version_and_is_left_out_of_a_draft() {
    let (store, _root) = store();
    commit(&store, b"soon gone");
    let listing = Listing::of(&store.directory(), Writers::Busy).unwrap();
    fs::remove_file(store.directory().join("data")).unwrap();
    assert!(listing.pack(&store, &[], Writers::Waiting).is_err() && listing.check_unchanged().is_err());
    assert_eq!(listing.pack(&store, &[], Writers::Busy).unwrap().entries, []);
}

#[test]
fn a_manifest_can_reach_nothing_outside_its_directory() {
    let check = |entries: &[(&str, Option<&str>)]| {
        let kind = |target: Option<&str>| target.map_or(Kind::Directory { mode: 0o755 }, |it| Kind::Link(it.into()));
        manifest::check(&Vec::from_iter(entries.iter().map(|it| Entry { path: it.0.into(), kind: kind(it.1) }))).is_ok()
    };
    assert!(check(&[("a", None), ("a/up", Some("../b")), ("b", Some("./a/up/c")), ("here", Some("."))]));
    for outside in ["/etc", "..", "../a", "here/../x"] {
        assert!(!check(&[("here", Some(".")), ("link", Some(outside))]), "{outside}");
    }
    for path in ["/tmp", "..", "a/../..", "link/below", "absent/below", "", "a", "a/.", "./b"] {
        assert!(!check(&[("a", None), ("link", Some("a")), (path, None)]), "{path}");
    }
}

#[tokio::test]
async fn copies_pass_only_between_keys_that_the_operator_has_vouched_for() {
    let ((from, _a), (to, _b)) = (store(), store());
    let (version, inbox) =
        (Arc::new(commit(&from, b"good")), Inbox::open(Ipv4Addr::LOCALHOST.into(), to.into()).unwrap());
    let [friend, stranger] = [(); 2].map(|()| Arc::new(Identity::new().unwrap()));
    inbox.expect([(SUBJECT, Expected { sender: Some(friend.key()), earlier: Vec::new() })].into());
    let address = SocketAddr::new(Ipv4Addr::LOCALHOST.into(), inbox.peer.port);
    let send = async |sender: &Arc<Identity>, expected| {
        let (sender, version) = (sender.clone(), version.clone());
        let sent =
            on_thread(move || transfer::send_version(sender.connect(address, expected)?, SUBJECT, None, &version));
        (sent.await.map_err(|error| format!("{error:#}")), inbox.take(SUBJECT).is_some())
    };

    assert_eq!(
        send(&stranger, inbox.peer.key).await,
        (Err("the operator has not vouched for the sender".into()), false)
    );
    assert!(send(&friend, stranger.key()).await.0.unwrap_err().contains("not vouched for the pod that answers"));
    assert_eq!(send(&friend, inbox.peer.key).await, (Ok(()), true));
}
