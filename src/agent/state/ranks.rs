//! The directory that a pod's ranks share: its commits, the pod that keeps its versions, and what it inherits.

use std::{
    collections::{BTreeMap, VecDeque},
    net::IpAddr,
    sync::Arc,
    time::Instant,
};

use anyhow::{Context, Result};
use futures::future::{BoxFuture, FutureExt, OptionFuture};
use tokio::sync::mpsc;
use tracing::warn;

use super::{
    Commit, ORDER_WAIT, SEND_AGAIN,
    inbox::{Expected, Inbox},
    on_thread, outbox,
    pack::{Listing, Writers},
    store::{self, Store, Version},
    transfer::{self, Subject},
};
use crate::{
    agent::{Session, session::earliest},
    protocol::{Code, Committed, CopyId, CopyOutcome, DirectoryOrders, DirectoryReport, ReceiveOrder, SendOrder},
};

pub struct StateDirectory {
    store: Arc<Store>,
    /// Opened when it is first needed, so that a job with no state has no port.
    inbox: Option<Inbox>,
    address: IpAddr,
    requests: mpsc::Receiver<Commit>,
    latest: Option<Latest>,
    /// How many versions have been made.
    versions: u64,
    /// One at a time, since each reads the directory, or changes it.
    making: Option<BoxFuture<'static, Made>>,
    sending: Option<Sending>,
    /// The commits that wait for their version, or a later one, to be copied.
    waiting: VecDeque<(u64, Instant, Commit)>,
    /// Of the orders to inherit. It is absent while one is carried out.
    inherited: BTreeMap<CopyId, Option<CopyOutcome>>,
    /// Whether the directory has anything in it. It is looked at while no ranks run.
    has_files: Option<bool>,
}

struct Latest {
    version: Arc<Version>,
    /// The agent made it by itself after an inheritance, to bridge the time until the ranks have read that.
    is_bridge: bool,
}

enum Made {
    Committed(Commit, Result<Version>),
    /// With a version of the directory, if that has gained anything.
    Inherited(CopyId, Result<Option<Version>>),
}

struct Sending {
    order: SendOrder,
    /// The number of the last version that was tried.
    version: u64,
    transfer: Option<BoxFuture<'static, Result<()>>>,
    /// How that went, and when. A refusal stands until a transfer succeeds.
    result: Option<(Result<(), String>, Instant)>,
}

impl StateDirectory {
    pub fn new(store: Arc<Store>, address: IpAddr, requests: mpsc::Receiver<Commit>) -> Self {
        let (inbox, latest, versions, making, sending, waiting, inherited, has_files) = Default::default();
        Self { store, inbox, address, requests, latest, versions, making, sending, waiting, inherited, has_files }
    }

    /// Begins what the assignment asks for, and keeps the session's report up to date. Returns when to call again.
    pub fn follow(&mut self, session: &mut Session, now: Instant) -> Option<Instant> {
        let orders = session.lease.assignment().and_then(|it| it.directories.as_deref().cloned()).unwrap_or_default();
        let ranks_run = session.activity.running_epoch.is_some();
        self.has_files =
            (!ranks_run).then(|| self.has_files.unwrap_or_else(|| store::has_files(&self.store.directory())));
        self.latest.take_if(|it| it.is_bridge && ranks_run && session.activity.ranks.has_stepped());
        let (has_files, has_version) = (self.has_files == Some(true), self.latest.is_some());
        if self.inbox.is_none() && (has_files || has_version || !orders.receive.is_empty()) {
            let opened = Inbox::open(self.address, self.store.clone());
            self.inbox = opened.inspect_err(|error| warn!("the state directory cannot be copied: {error:#}")).ok();
        }
        self.receive(&orders, ranks_run);
        let next = self.send(orders.send, now);
        let in_vain = orders.alone || self.inbox.is_none() || !has_version;
        let patience = self.answer_waiting(in_vain, now);

        let sent = self.sending.iter().filter_map(|Sending { order, result, .. }| {
            Some(CopyOutcome { copy: order.copy, last: order.last, refusal: result.as_ref()?.0.clone().err() })
        });
        let outcomes = sent.chain(self.inherited.values().flatten().cloned()).collect();
        let peer = self.inbox.as_ref().map(|it| it.peer.clone());
        session.activity.directory = DirectoryReport { peer, has_files, has_version, outcomes };
        let is_inheriting = !ranks_run && self.making.is_some();
        let was_inheriting = std::mem::replace(&mut session.activity.is_inheriting, is_inheriting);
        earliest([next, patience, (was_inheriting && !is_inheriting).then_some(now)])
    }

    /// Waits for a request, or for work to end, and takes it in. Cancelling it loses nothing.
    pub async fn next(&mut self) {
        let (is_free, transfer) = (self.making.is_none(), self.sending.as_mut().and_then(|it| it.transfer.as_mut()));
        tokio::select! {
            Some(made) = OptionFuture::from(self.making.as_mut()) => self.take_made(made),
            Some(result) = OptionFuture::from(transfer) => self.take_sent(result),
            Some(commit) = self.requests.recv(), if is_free => {
                let (store, latest) = (self.store.clone(), self.latest_version());
                let made = on_thread(move || pack(&store, latest.as_slice()));
                self.making = Some(made.map(|version| Made::Committed(commit, version)).boxed());
            }
            else => std::future::pending().await,
        }
    }

    fn receive(&mut self, orders: &DirectoryOrders, ranks_run: bool) {
        let Some(inbox) = &self.inbox else { return };
        let expected = |&ReceiveOrder { copy, key, last }| {
            (Subject::Pod(copy), Expected { sender: Some(key).filter(|_| !last), earlier: Vec::new() })
        };
        inbox.expect(orders.receive.iter().map(expected).collect());
        self.inherited.retain(|id, _| orders.receive.iter().any(|order| order.copy == *id));
        let due = orders.receive.iter().find(|it| it.last && !self.inherited.contains_key(&it.copy));
        let Some(id) = due.map(|it| it.copy).filter(|_| self.making.is_none() && !ranks_run) else { return };
        let (store, copy, latest) = (self.store.clone(), inbox.take(Subject::Pod(id)), self.latest_version());
        let inherited = on_thread(move || {
            let copy = copy.context("no version had arrived")?;
            let earlier = Vec::from_iter(latest.into_iter().chain([copy.clone()]));
            let bridge = copy.add_to(&store.directory(), &store)?.then(|| pack(&store, &earlier));
            Ok(bridge.and_then(|it| it.inspect_err(|error| warn!("what was inherited has no copy: {error:#}")).ok()))
        });
        self.inherited.insert(id, None);
        self.making = Some(inherited.map(move |result| Made::Inherited(id, result)).boxed());
    }

    /// Returns when a version that failed is to be sent again.
    fn send(&mut self, order: Option<SendOrder>, now: Instant) -> Option<Instant> {
        if self.sending.as_ref().map(|it| &it.order) != order.as_ref() {
            self.sending = order.map(|order| Sending { order, version: 0, transfer: None, result: None });
        }
        let (version, identity) = (self.latest_version(), self.inbox.as_ref()?.identity.clone());
        let sending = self.sending.as_mut().filter(|it| it.transfer.is_none())?;
        match &sending.result {
            _ if sending.order.last && (sending.result.is_some() || self.making.is_some()) => return None,
            _ if !sending.order.last && version.is_none() => return None,
            Some((Ok(()), _)) if sending.version == self.versions => return None,
            Some((Err(_), at)) if sending.version == self.versions && now < *at + SEND_AGAIN => {
                return Some(*at + SEND_AGAIN);
            }
            _ => {}
        }
        sending.version = self.versions;
        let (SendOrder { copy, address, peer, last }, store) = (sending.order.clone(), self.store.clone());
        let transfer = move |stream| match &version {
            Some(version) if !last => transfer::send_version(stream, Subject::Pod(copy), None, version),
            _ => transfer::send_directory(stream, copy, &store, version.as_slice()),
        };
        sending.transfer = Some(outbox::send((address, peer), identity, transfer).boxed());
        None
    }

    fn take_sent(&mut self, result: Result<()>) {
        let Some(sending) = &mut self.sending else { return };
        let result = result.map_err(|error| format!("{error:#}"));
        if let Err(why) = &result
            && sending.result.as_ref().is_none_or(|(earlier, _)| *earlier != result)
        {
            warn!("the state directory was not copied: {why}");
        }
        let (version, copied) = (sending.version, result.is_ok());
        (sending.transfer, sending.result) = (None, Some((result, Instant::now())));
        self.answer_up_to(version, copied);
    }

    fn take_made(&mut self, made: Made) {
        (self.making, self.has_files) = (None, None);
        match made {
            Made::Committed(commit, Err(error)) => {
                let _ = commit.answer.send(Err(Code::StateRefused.because(format!("{error:#}"))));
            }
            Made::Committed(commit, Ok(version)) => match self.publish(version, false) {
                Some(number) if commit.waits => self.waiting.push_back((number, Instant::now(), commit)),
                version => _ = commit.answer.send(Ok(Committed { version, copied: false })),
            },
            Made::Inherited(copy, result) => {
                let refusal = result.as_ref().err().map(|error| format!("{error:#}"));
                refusal.iter().for_each(|why| warn!("a state directory was not inherited: {why}"));
                let is_bridge = self.latest.as_ref().is_none_or(|it| it.is_bridge);
                result.ok().flatten().and_then(|version| self.publish(version, is_bridge));
                self.inherited.entry(copy).and_modify(|it| *it = Some(CopyOutcome { copy, last: true, refusal }));
            }
        }
    }

    /// Returns its number. An empty directory makes no version, and withdraws the last.
    fn publish(&mut self, version: Version, is_bridge: bool) -> Option<u64> {
        self.latest = (!version.entries.is_empty()).then(|| Latest { version: version.into(), is_bridge });
        self.versions += u64::from(self.latest.is_some());
        self.latest.as_ref().map(|_| self.versions)
    }

    /// Returns when to call again.
    fn answer_waiting(&mut self, in_vain: bool, now: Instant) -> Option<Instant> {
        self.waiting.retain(|(.., commit)| !commit.answer.is_closed());
        let deadline = self.waiting.front().filter(|_| self.sending.is_none()).map(|(_, since, _)| *since + ORDER_WAIT);
        if in_vain || deadline.is_some_and(|at| at <= now) {
            self.answer_up_to(u64::MAX, false);
        }
        deadline.filter(|_| !self.waiting.is_empty())
    }

    fn answer_up_to(&mut self, last: u64, copied: bool) {
        while let Some((version, _, commit)) = self.waiting.pop_front_if(|(version, ..)| *version <= last) {
            let _ = commit.answer.send(Ok(Committed { version: Some(version), copied }));
        }
    }

    fn latest_version(&self) -> Option<Arc<Version>> {
        self.latest.as_ref().map(|it| it.version.clone())
    }
}

fn pack(store: &Store, earlier: &[Arc<Version>]) -> Result<Version> {
    Listing::of(&store.directory(), Writers::Waiting)?.pack(store, earlier, Writers::Waiting)
}
