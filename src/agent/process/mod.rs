//! Child processes that have ended only when all their descendants have.
//!
//! Each command runs under a guard: this same binary, which adopts the command's orphans. So a descendant is found
//! even if it left the session, and when the parent of the guards dies, they kill what they guard.

mod checkpoint_files;
mod environment;
#[cfg(feature = "fuzz")]
pub(crate) mod fuzz;
mod guard;
mod guarded;
mod memory;
mod meter;
mod output;
mod ports;
mod traceback;
mod tree;
mod watch;

use std::{
    collections::{BTreeMap, BTreeSet, VecDeque},
    io,
    net::Shutdown,
    os::{fd::OwnedFd, unix::net::UnixStream, unix::process::CommandExt},
    process::Command,
    time::{Duration, Instant},
};

use futures::{
    StreamExt,
    future::OptionFuture,
    stream::{self, BoxStream, SelectAll},
};
use nix::{
    sys::{
        resource::{Resource, getrlimit, rlim_t, setrlimit},
        signal::Signal,
    },
    unistd::Pid,
};
use tokio::{
    io::{AsyncBufReadExt, BufReader},
    signal::unix::{self, SignalKind},
    time::sleep_until,
};

pub use self::{
    checkpoint_files::{CheckpointFiles, CheckpointPaths},
    environment::{Environment, Variables},
    guard::{ServerId, guard},
    guarded::{Exit, Launch},
    meter::{CpuTimes, Meter},
    ports::Ports,
};
use self::{
    guard::{Order, Report, own_binary, uptime, write},
    tree::Spared,
};

/// Numbers the guards.
pub type ProcessId = u64;

pub struct Processes<K> {
    guards: BTreeMap<K, Guard>,
    /// Each guard's reports, and then `None` when it is gone.
    reports: SelectAll<BoxStream<'static, (K, Option<Report>)>>,
    child_exits: unix::Signal,
    expiry: Option<Instant>,
    untold: VecDeque<(K, News)>,
    oom_kills: memory::OomKills,
    /// The limit on open files that this process began with, and that its commands get back.
    open_files: (rlim_t, rlim_t),
}

struct Guard {
    /// Absent once it is gone.
    pid: Option<Pid>,
    control: UnixStream,
    run: Option<Run>,
    /// A guard that has any is kept for the next command.
    servers: BTreeSet<ServerId>,
}

#[derive(Default)]
struct Run {
    exit: Option<Exit>,
    asked: bool,
    kill_at: Option<Instant>,
}

pub enum News {
    Started,
    /// The last line of the Python traceback that it is ending with.
    Raised(String),
    /// One of its processes may have died while it wrote the [checkpoint file](Launch::checkpoint_file).
    Interrupted,
    /// `asked` says that it was stopped, or expired.
    Ended {
        exit: Exit,
        asked: bool,
    },
    ServerEnded(ServerId, Exit),
}

impl<K: Ord + Copy + Send + 'static> Processes<K> {
    /// There is one for the whole program: it reaps every child.
    pub fn new() -> io::Result<Self> {
        tree::adopt_orphans()?;
        // Each child takes two descriptors here. Where the limit cannot be raised, fewer fit.
        let open_files = getrlimit(Resource::RLIMIT_NOFILE)?;
        let _ = setrlimit(Resource::RLIMIT_NOFILE, open_files.1, open_files.1);
        Ok(Self {
            guards: BTreeMap::new(),
            reports: SelectAll::new(),
            child_exits: unix::signal(SignalKind::child())?,
            expiry: None,
            untold: VecDeque::new(),
            oom_kills: memory::OomKills::new(),
            open_files,
        })
    }

    /// `prepare` sets a new guard's environment, directory and output, which the command inherits. Whatever keeps the
    /// command from starting is told as its end, so that running out of something harms no other process.
    pub fn start(&mut self, key: K, launch: Launch, prepare: impl FnOnce(&mut Command) -> io::Result<()>) {
        match self.deliver(key, &Order::Run(launch), prepare) {
            Ok(guard) => guard.run = Some(Run::default()),
            Err(exit) => self.untold.push_back((key, News::Ended { exit, asked: false })),
        }
    }

    /// Starts a process that outlives the commands of this key. What it forks belongs to the command of that time.
    pub fn start_server(&mut self, key: K, id: ServerId, launch: Launch) {
        match self.deliver(key, &Order::Serve(id, launch), |_| Ok(())) {
            Ok(guard) => _ = guard.servers.insert(id),
            Err(exit) => self.untold.push_back((key, News::ServerEnded(id, exit))),
        }
    }

    pub fn kill_server(&mut self, key: K, id: ServerId) {
        self.guards.get_mut(&key).into_iter().for_each(|guard| guard.order(&Order::KillServer(id)));
    }

    fn deliver(
        &mut self,
        key: K,
        order: &Order,
        prepare: impl FnOnce(&mut Command) -> io::Result<()>,
    ) -> Result<&mut Guard, Exit> {
        match self.guards.get_mut(&key) {
            Some(guard) => guard.order(order),
            None => self.spawn(key, order, prepare).map_err(|error| Exit::unstarted(126, error.to_string()))?,
        }
        Ok(self.guards.get_mut(&key).expect("it was there, or has been made"))
    }

    fn spawn(&mut self, key: K, order: &Order, prepare: impl FnOnce(&mut Command) -> io::Result<()>) -> io::Result<()> {
        let (mut control, theirs) = UnixStream::pair()?;
        let reader = control.try_clone()?;
        let mut command = own_binary("guard")?;
        prepare(command.stdin(OwnedFd::from(theirs)).process_group(0))?;
        let pid = Pid::from_raw(command.spawn()?.id().cast_signed());
        drop(command);
        let limit = Order::LimitOpenFiles(self.open_files.0, self.open_files.1);
        [&limit, &expiry_order(self.expiry), order].into_iter().try_for_each(|it| write(&mut control, it))?;

        control.set_nonblocking(true)?;
        let lines = BufReader::new(tokio::net::UnixStream::from_std(reader)?).lines();
        let reports = stream::unfold(lines, async |mut lines| {
            Some((serde_json::from_str(&lines.next_line().await.ok()??).ok()?, lines))
        });
        self.reports.push(reports.map(Some).chain(stream::iter([None])).map(move |report| (key, report)).boxed());
        self.guards.insert(key, Guard { pid: Some(pid), control, run: None, servers: BTreeSet::new() });
        Ok(())
    }

    /// Sends SIGTERM, once, and SIGKILL at the earliest deadline that it is ever given.
    pub fn stop(&mut self, key: K, kill_at: Instant) {
        let Some(guard) = self.guards.get_mut(&key) else { return };
        let Some(run) = &mut guard.run else { return };
        run.kill_at = Some(run.kill_at.map_or(kill_at, |earlier| earlier.min(kill_at)));
        if !std::mem::replace(&mut run.asked, true) {
            guard.order(&Order::Terminate);
        }
    }

    /// Kills every command and server.
    pub fn kill_all(&mut self) {
        self.guards.values().for_each(Guard::dismiss);
    }

    /// Has the guards kill their commands at this time, even if this process is in no state to tell them then.
    pub fn expire_at(&mut self, expiry: Option<Instant>) {
        if std::mem::replace(&mut self.expiry, expiry) != expiry {
            let order = expiry_order(expiry);
            self.guards.values_mut().for_each(|guard| guard.order(&order));
        }
    }

    pub fn cpu_times(&self) -> BTreeMap<K, Duration> {
        let times = tree::cpu_times(self.guards.values().filter_map(|guard| guard.pid));
        self.guards.iter().filter_map(|(key, guard)| Some((*key, *times.get(&guard.pid?)?))).collect()
    }

    /// The arguments of every process that descends from this one.
    pub fn command_lines(&self) -> Vec<Vec<String>> {
        tree::command_lines()
    }

    pub fn is_empty(&self) -> bool {
        self.guards.is_empty() && self.untold.is_empty()
    }

    /// Waits for a process to start or end, killing those that are overdue meanwhile. It returns nothing for a guard
    /// that has gone with nothing to tell. Cancelling it loses nothing.
    pub async fn next(&mut self) -> Option<(K, News)> {
        while self.untold.is_empty() {
            let now = Instant::now();
            for guard in self.guards.values_mut() {
                if guard.run.as_mut().is_some_and(|run| run.kill_at.take_if(|at| *at <= now).is_some()) {
                    guard.order(&Order::Kill);
                }
            }
            let mut wake = self.guards.values().filter_map(|guard| guard.run.as_ref()?.kill_at).min();
            if let Some((&key, gone)) = self.guards.iter().find(|(_, guard)| guard.pid.is_none()) {
                // A guard that went without a report was killed, and what it guarded is ours now.
                if gone.run.as_ref().is_some_and(|run| run.exit.is_some()) || !self.kill_strays() {
                    let Guard { run, servers, .. } = self.guards.remove(&key).expect("it was just seen");
                    self.untold.extend(servers.into_iter().map(|id| (key, News::ServerEnded(id, Exit::killed()))));
                    run.into_iter().for_each(|run| self.tell_end(key, run));
                    break;
                }
                wake = Some(now + Duration::from_millis(10));
            }
            tokio::select! {
                Some((key, report)) = self.reports.next() => self.take_report(key, report),
                _ = self.child_exits.recv() => { tree::reap(|_, _| {}); }
                Some(()) = OptionFuture::from(wake.map(|at| sleep_until(at.into()))) => {}
            }
        }
        self.untold.pop_front()
    }

    /// Without a report, the guard is gone. If it was not to be kept, an end is told only then.
    fn take_report(&mut self, key: K, report: Option<Report>) {
        let guard = self.guards.get_mut(&key).expect("a guard is kept until it is gone");
        let news = match report {
            Some(Report::Started) => News::Started,
            Some(Report::Interrupted) => News::Interrupted,
            Some(Report::Raised(line)) => News::Raised(line),
            Some(Report::ServerEnded(id, exit)) => {
                guard.servers.remove(&id);
                News::ServerEnded(id, exit)
            }
            Some(Report::Ended { exit, ordered }) => {
                let asked = ordered || guard.run.take().is_some_and(|run| run.asked);
                guard.run = Some(Run { exit: Some(exit), asked, kill_at: None });
                return match guard.run.take_if(|_| !guard.servers.is_empty()) {
                    Some(run) => self.tell_end(key, run),
                    None => guard.dismiss(),
                };
            }
            None => {
                guard.pid = None;
                let Some(Run { exit: None, .. }) = guard.run else { return };
                News::Interrupted
            }
        };
        self.untold.push_back((key, news));
    }

    fn tell_end(&mut self, key: K, Run { exit, asked, .. }: Run) {
        let mut exit = exit.unwrap_or_else(Exit::killed);
        exit.out_of_memory = !asked && exit.code == Exit::killed().code && self.oom_kills.take();
        self.untold.push_back((key, News::Ended { exit, asked }));
    }

    /// Returns whether there were any.
    fn kill_strays(&self) -> bool {
        let guards: Vec<_> = self.guards.values().filter_map(|guard| guard.pid).collect();
        tree::signal_descendants(Signal::SIGKILL, Spared::WithDescendants(&guards), None)
    }
}

impl Guard {
    /// One that cannot be told has everything killed. If it is gone, its reports are about to say so.
    fn order(&mut self, order: &Order) {
        if write(&mut self.control, order).is_err() {
            self.dismiss();
        }
    }

    fn dismiss(&self) {
        let _ = self.control.shutdown(Shutdown::Write);
    }
}

/// The clocks are read in the order that errs towards an earlier time.
fn expiry_order(expiry: Option<Instant>) -> Order {
    Order::ExpireAt(expiry.map(|at| uptime() + at.saturating_duration_since(Instant::now())))
}
