//! The guard: runs a command, and reports its end when the last of its descendants has ended.
//!
//! Its standard input is a socket to its parent, with one [`Order`] to a line. It can run one command after another,
//! and keep servers beside them. The end of the input, for whatever reason, has everything killed.

use std::{
    collections::BTreeMap,
    io::{self, Write},
    os::{fd::AsFd, unix::net::UnixStream},
    path::Path,
    process::Command,
    time::{Duration, Instant},
};

use futures::future::OptionFuture;
use nix::{
    sys::{
        resource::{Resource, rlim_t, setrlimit},
        signal::{Signal, kill},
    },
    time::ClockId,
    unistd::Pid,
};
use serde::{Deserialize, Serialize};
use tokio::{
    io::{AsyncBufReadExt, BufReader},
    signal::unix::{SignalKind, signal},
    task::yield_now,
    time::{sleep, sleep_until},
};

use super::{
    guarded::{Exit, Guarded, KILL_AGAIN, Launch},
    tree::{self, Spared},
};

/// Numbers a guard's servers.
pub type ServerId = u64;

#[derive(Serialize, Deserialize)]
pub(super) enum Order {
    LimitOpenFiles(rlim_t, rlim_t),
    Run(Launch),
    Terminate,
    Kill,
    /// Kill the command when [`uptime`] reaches this, unless told otherwise first. So the lease holds even if the
    /// parent is frozen or stuck.
    ExpireAt(Option<Duration>),
    /// Start a process that outlives the commands. What it forks belongs to the command of that time.
    Serve(ServerId, Launch),
    KillServer(ServerId),
}

#[derive(Serialize, Deserialize)]
pub(super) enum Report {
    Started,
    Raised(String),
    Interrupted,
    Ended { exit: Exit, ordered: bool },
    ServerEnded(ServerId, Exit),
}

struct Guard {
    parent: UnixStream,
    guarded: Option<Guarded>,
    servers: BTreeMap<Pid, ServerId>,
    expiry: Option<Duration>,
}

/// The whole life of a guard process.
#[tokio::main(flavor = "current_thread")]
pub async fn guard() -> io::Result<()> {
    let parent = UnixStream::from(io::stdin().as_fd().try_clone_to_owned()?);
    parent.set_nonblocking(true)?;
    let mut orders = BufReader::new(tokio::net::UnixStream::from_std(parent.try_clone()?)?).lines();
    let mut child_exits = signal(SignalKind::child())?;
    tree::adopt_orphans()?;
    let mut guard = Guard { parent, guarded: None, servers: BTreeMap::new(), expiry: None };
    loop {
        let (_, next_look) = guard.look();
        let expiry = guard.expiry.filter(|_| guard.guarded.as_ref().is_some_and(|it| !it.is_killed()));
        let expired = expiry.map(async |at| {
            sleep(at.saturating_sub(uptime())).await;
            // Orders that are already there are read first, as one of them may put the expiry off.
            yield_now().await;
        });
        tokio::select! {
            biased;
            line = orders.next_line() => match line.ok().flatten().and_then(|it| serde_json::from_str(&it).ok()) {
                Some(order) => guard.obey(order)?,
                None => break,
            },
            Some(()) = OptionFuture::from(expired) => guard.obey(Order::Kill)?,
            _ = child_exits.recv() => {}
            Some(()) = OptionFuture::from(next_look.map(|at| sleep_until(at.into()))) => {}
        }
    }
    std::mem::take(&mut guard.servers).into_keys().for_each(|server| kill(server, Signal::SIGKILL).unwrap_or(()));
    guard.obey(Order::Kill)?;
    while guard.look().0 {
        if guard.guarded.is_none() {
            tree::signal_descendants(Signal::SIGKILL, Spared::Alone(&[]), None);
        }
        let _ = tokio::time::timeout(KILL_AGAIN, child_exits.recv()).await;
    }
    Ok(())
}

impl Guard {
    fn obey(&mut self, order: Order) -> io::Result<()> {
        let servers = Vec::from_iter(self.servers.keys().copied());
        match order {
            Order::LimitOpenFiles(soft, hard) => setrlimit(Resource::RLIMIT_NOFILE, soft, hard)?,
            // It has been on its way for so long, as on a starved node, that another may have the work by now.
            Order::Run(_) if self.expiry.is_some_and(|at| at <= uptime()) => {
                report(&self.parent, Report::Ended { exit: Exit::killed(), ordered: true });
            }
            Order::Run(launch) => match Guarded::start(launch, &self.parent) {
                Ok(guarded) => self.guarded = Some(guarded),
                Err(exit) => report(&self.parent, Report::Ended { exit, ordered: false }),
            },
            Order::Terminate => self.guarded.iter_mut().for_each(|it| it.terminate(&servers)),
            Order::Kill => self.guarded.iter_mut().for_each(Guarded::kill),
            Order::ExpireAt(at) => self.expiry = at,
            Order::Serve(id, launch) => match launch.spawn(|_| Ok(())) {
                Ok(pid) => _ = self.servers.insert(pid, id),
                Err(exit) => report(&self.parent, Report::ServerEnded(id, exit)),
            },
            Order::KillServer(id) => {
                let doomed = self.servers.iter().filter(|(_, other)| **other == id);
                doomed.for_each(|(pid, _)| kill(*pid, Signal::SIGKILL).unwrap_or(()));
            }
        }
        Ok(())
    }

    /// Takes in what has ended. Returns whether any child is left, and when to look again if none of them ends.
    fn look(&mut self) -> (bool, Option<Instant>) {
        let has_children = tree::reap(|pid, code| match self.servers.remove(&pid) {
            Some(id) => report(&self.parent, Report::ServerEnded(id, Exit::with(code))),
            None => self.guarded.iter_mut().for_each(|it| it.handle_exit(pid, code)),
        });
        let servers = Vec::from_iter(self.servers.keys().copied());
        if let Some(guarded) = self.guarded.take_if(|it| !has_children || it.leaves_only(&servers)) {
            guarded.finish(&self.parent);
        }
        (has_children, self.guarded.as_mut().and_then(|it| it.hasten(&servers)))
    }
}

/// A parent that is gone hears nothing, and its end of the socket has everything killed.
pub(super) fn report(mut parent: &UnixStream, report: Report) {
    write(&mut parent, &report).unwrap_or(());
}

pub(super) fn write(socket: &mut impl Write, message: &impl Serialize) -> io::Result<()> {
    socket.write_all((serde_json::to_string(message)? + "\n").as_bytes())
}

/// The clock that parent and guard share.
pub(super) fn uptime() -> Duration {
    ClockId::CLOCK_MONOTONIC.now().expect("every Unix has a monotonic clock").into()
}

/// Runs a subcommand of this binary, even if its file has since been replaced by a new build.
pub(super) fn own_binary(subcommand: &str) -> io::Result<Command> {
    let path = std::env::current_exe()?;
    let mut command = Command::new(if path.exists() { &path } else { Path::new("/proc/self/exe") });
    command.arg(subcommand);
    Ok(command)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn nothing_is_started_under_a_lease_that_has_run_out() {
        let (parent, reports) = UnixStream::pair().unwrap();
        let mut guard = Guard { parent, guarded: None, servers: BTreeMap::new(), expiry: Some(uptime()) };
        guard.obey(Order::Run(Launch { command: vec!["true".into()], ..Launch::default() })).unwrap();
        let first = serde_json::Deserializer::from_reader(reports).into_iter().next();
        assert!(matches!(first, Some(Ok(Report::Ended { ordered: true, .. }))));
    }
}
