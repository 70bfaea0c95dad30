use std::{
    fs,
    io::{self, Read, Write},
    net::{Ipv4Addr, SocketAddr},
    os::unix::net::UnixStream,
    sync::Arc,
    thread,
};

use anyhow::Result;
use tempfile::TempDir;

use super::{
    inbox::Inbox,
    manifest::{self, Content, Entry, Kind},
    on_thread,
    store::{Known, Store, Version},
    tls::Identity,
    transfer,
};
use crate::protocol::{CopyId, ReceiveOrder, Revision};

const COPY: CopyId = CopyId { directory: 1, since: Revision(2) };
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
    store.make_version(store.list().unwrap(), &Known::new(), false).unwrap()
}

fn content(version: &Version) -> Vec<u8> {
    fs::read(version.path("data".as_ref())).unwrap()
}

/// Returns how the sender fared, and how many bytes it sent. `kept` is the receiver's copy.
fn copy(
    send: impl FnOnce(&mut Wire) -> Result<()>,
    to: &Store,
    kept: &mut Option<Version>,
    limit: usize,
) -> (Result<(), String>, usize) {
    let ((socket, theirs), mut arrived) = (UnixStream::pair().unwrap(), None);
    let sent = thread::scope(|scope| {
        scope.spawn(|| transfer::receive(theirs, COPY, to, kept.as_ref(), |version| arrived = Some(version)));
        let mut wire = Wire { socket, written: 0, limit };
        (send(&mut wire).map_err(|error| format!("{error:#}")), wire.written)
    });
    *kept = arrived.or(kept.take());
    sent
}

fn send(version: &Version, to: &Store, kept: &mut Option<Version>) -> (Result<(), String>, usize) {
    copy(|wire| transfer::send_version(wire, COPY, version), to, kept, usize::MAX)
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
    let next = commit(&from, &vec![1; 4 * MIB]);

    assert!(copy(|wire| transfer::send_version(wire, COPY, &next), &to, &mut kept, 2 * MIB).0.is_err());
    fs::write(next.path("data".as_ref()), vec![2; 4 * MIB]).unwrap();
    assert_eq!(send(&next, &to, &mut kept).0.unwrap_err(), "receiving \"data\": the copy is damaged");

    assert_eq!(content(&kept.unwrap()), b"good");
}

#[test]
fn a_block_that_was_damaged_in_the_last_copy_is_sent_again() {
    let ((from, _a), (to, _b), mut kept) = (store(), store(), None);
    send(&commit(&from, &vec![1; MIB]), &to, &mut kept).0.unwrap();
    fs::write(kept.as_ref().unwrap().path("data".as_ref()), vec![2; MIB]).unwrap();

    send(&commit(&from, &vec![1; MIB + 1]), &to, &mut kept).0.unwrap();

    assert!(content(&kept.unwrap()) == vec![1; MIB + 1]);
}

#[test]
fn a_copy_that_the_disk_has_no_room_for_is_refused_before_any_of_it_is_sent() {
    let ((from, _a), (to, _b), size) = (store(), store(), 1 << 60);
    let huge = Content { mode: 0o644, size, hashes: vec![0; manifest::blocks(size).count()] };
    let version = from.draft(vec![Entry { path: "data".into(), kind: Kind::File(huge) }]).unwrap();
    assert!(send(&version, &to, &mut None).0.unwrap_err().starts_with("the disk is full"));
}

#[test]
fn a_file_that_the_heir_has_is_not_sent() {
    let ((from, _a), (to, _b), mut kept) = (store(), store(), None);
    commit(&from, &vec![1; MIB]);
    commit(&to, b"its own");
    fs::write(from.directory().join("more"), "").unwrap();

    let (result, bytes) = copy(|wire| transfer::send_directory(wire, COPY, &from, &Known::new()), &to, &mut kept, MIB);

    assert_eq!((result, bytes < 1_000, to.inherit(&kept.unwrap()).unwrap()), (Ok(()), true, true));
    assert_eq!(["data", "more"].map(|it| fs::read(to.directory().join(it)).unwrap().len()), [7, 0]);
}

#[test]
fn a_manifest_can_reach_nothing_outside_its_directory() {
    let check = |entries: &[(&str, Option<&str>)]| {
        let kind = |target: Option<&str>| target.map_or(Kind::Directory, |it| Kind::Link(it.into()));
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
    inbox.follow(&[ReceiveOrder { copy: COPY, key: friend.key(), last: false }]);
    let address = SocketAddr::new(Ipv4Addr::LOCALHOST.into(), inbox.peer.port);
    let send = async |sender: &Arc<Identity>, expected| {
        let (sender, version) = (sender.clone(), version.clone());
        let sent = on_thread(move || transfer::send_version(sender.connect(address, expected)?, COPY, &version));
        (sent.await.map_err(|error| format!("{error:#}")), inbox.take(COPY).is_some())
    };

    assert_eq!(
        send(&stranger, inbox.peer.key).await,
        (Err("the operator has not vouched for the sender".into()), false)
    );
    assert!(send(&friend, stranger.key()).await.0.unwrap_err().contains("not vouched for the pod that answers"));
    assert_eq!(send(&friend, inbox.peer.key).await, (Ok(()), true));
}
