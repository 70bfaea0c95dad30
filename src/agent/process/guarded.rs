//! One run of a command inside its guard, with all that it starts.

use std::{
    fs::File,
    io::{self, ErrorKind},
    os::{
        fd::AsFd,
        unix::{net::UnixStream, process::CommandExt},
    },
    path::PathBuf,
    process::{Command, Stdio},
    time::{Duration, Instant},
};

use nix::{
    sys::signal::{Signal, kill, killpg},
    unistd::Pid,
};
use serde::{Deserialize, Serialize};

use super::{
    guard::{Report, own_binary, report},
    output::Relay,
    traceback::Scanner,
    tree::{self, Spared, Watched},
};
use crate::logs::Label;

/// A descendant can fork between being listed and being killed.
pub(super) const KILL_AGAIN: Duration = Duration::from_millis(10);
/// The least and the most time between two looks for what a server has forked, whose end wakes nobody here.
const LOOK: (Duration, Duration) = (Duration::from_millis(1), Duration::from_millis(100));

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Launch {
    pub command: Vec<String>,
    /// Beside those of the guard.
    pub variables: Vec<(String, String)>,
    /// The command is this binary's arguments, and stands for a container: SIGTERM goes to it alone.
    pub container: bool,
    pub reads_tracebacks: bool,
    /// Its output goes through the guard, which marks each line.
    pub label: Option<Label>,
    /// The parent is told if a process may have died while it wrote this.
    pub checkpoint_file: Option<PathBuf>,
    /// From SIGTERM to SIGKILL for what the command leaves behind when it exits unasked with 0.
    pub grace_after_success: Duration,
    /// The same when it fails.
    pub grace_after_failure: Duration,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Exit {
    /// As a shell reports it.
    pub code: i32,
    /// Why the command could not be started.
    pub start_error: Option<String>,
    /// The kernel killed it, as the container had reached its limit.
    pub out_of_memory: bool,
}

pub(super) struct Guarded {
    launch: Launch,
    command: Pid,
    /// The command's own exit code, and since when.
    exit: Option<(i32, Instant)>,
    /// It is being stopped on the parent's orders.
    ordered: bool,
    kill_at: Option<Instant>,
    /// SIGKILL has been sent from here.
    killed: bool,
    checkpoint_file: Option<Watched>,
    output: Option<Relay<()>>,
    errors: Option<Relay<Scanner>>,
}

impl Exit {
    pub(crate) fn with(code: i32) -> Self {
        Self { code, start_error: None, out_of_memory: false }
    }

    pub(crate) fn killed() -> Self {
        Self::with(128 + Signal::SIGKILL as i32)
    }

    pub(super) fn unstarted(code: i32, cause: String) -> Self {
        Self { start_error: Some(cause), ..Self::with(code) }
    }
}

impl Launch {
    pub(super) fn spawn(&self, prepare: impl FnOnce(&mut Command) -> io::Result<()>) -> Result<Pid, Exit> {
        let program = self.command.first().map_or("", String::as_str);
        let spawn = || {
            let mut command = if self.container { own_binary(program)? } else { Command::new(program) };
            command.args(self.command.iter().skip(1)).envs(self.variables.iter().cloned());
            prepare(command.stdin(Stdio::null()).process_group(0))?;
            command.spawn()
        };
        spawn().map(|child| Pid::from_raw(child.id().cast_signed())).map_err(|error| {
            Exit::unstarted(if error.kind() == ErrorKind::NotFound { 127 } else { 126 }, format!("{program}: {error}"))
        })
    }
}

impl Guarded {
    pub fn start(launch: Launch, parent: &UnixStream) -> Result<Self, Exit> {
        let (mut output, mut errors, mut checkpoint_file) = (None, None, None);
        let command = launch.spawn(|command| {
            if let Some(path) = &launch.checkpoint_file {
                let (path, parent) = (path.canonicalize()?, parent.try_clone()?);
                checkpoint_file = Some(Watched { path, tell: Box::new(move || report(&parent, Report::Interrupted)) });
            }
            if launch.label.is_some() {
                let (ours, theirs) = io::pipe()?;
                command.stdout(theirs);
                // Not through the standard library's buffer, which would cut a write in two.
                let stdout = File::from(io::stdout().as_fd().try_clone_to_owned()?);
                output = Some(Relay::start(ours, stdout, launch.label.clone(), |(), _| {}));
            }
            if launch.reads_tracebacks || launch.label.is_some() {
                let (ours, theirs) = io::pipe()?;
                command.stderr(theirs);
                errors = Some(Relay::start(ours, io::stderr(), launch.label.clone(), Scanner::feed));
            }
            Ok(())
        })?;
        report(parent, Report::Started);
        let (exit, ordered, kill_at, killed) = Default::default();
        Ok(Self { launch, command, exit, ordered, kill_at, killed, checkpoint_file, output, errors })
    }

    pub fn terminate(&mut self, servers: &[Pid]) {
        self.ordered = true;
        match self.launch.container {
            true if self.exit.is_none() => kill(self.command, Signal::SIGTERM).unwrap_or(()),
            true => {}
            false => self.signal_all(Signal::SIGTERM, servers),
        }
    }

    pub fn kill(&mut self) {
        (self.ordered, self.kill_at) = (true, Some(Instant::now()));
    }

    pub fn is_killed(&self) -> bool {
        self.killed
    }

    /// A child of the guard has ended.
    pub fn handle_exit(&mut self, pid: Pid, code: i32) {
        if self.ordered && self.launch.reads_tracebacks {
            tree::end_orphaned_loaders();
        }
        if pid == self.command {
            self.exit = Some((code, Instant::now()));
            self.checkpoint_file.iter().filter(|_| self.is_unforeseen_death(code)).for_each(|it| (it.tell)());
        }
    }

    pub fn leaves_only(&self, servers: &[Pid]) -> bool {
        self.exit.is_some() && !servers.is_empty() && !tree::has_descendants(Spared::Alone(servers))
    }

    /// Sends the signals that are due. Returns when to call again.
    pub fn hasten(&mut self, servers: &[Pid]) -> Option<Instant> {
        let (now, Launch { container, grace_after_success, grace_after_failure, .. }) = (Instant::now(), &self.launch);
        // A wrapper that was asked to stop may well die before the program that is still saving its work.
        if let Some((code, _)) = self.exit.filter(|_| self.kill_at.is_none() && (*container || !self.ordered)) {
            self.kill_at = Some(now + if code == 0 { *grace_after_success } else { *grace_after_failure });
            self.signal_all(Signal::SIGTERM, servers);
        }
        if self.kill_at.is_some_and(|at| at <= now) {
            if !std::mem::replace(&mut self.killed, true) {
                // The command's own group needs no listing, so most work stops without that delay.
                let _ =
                    killpg(self.command, self.checkpoint_file.as_ref().map_or(Signal::SIGKILL, |_| Signal::SIGSTOP));
            }
            self.signal_all(Signal::SIGKILL, servers);
            self.kill_at = Some(now + KILL_AGAIN);
        }
        let waited = self.exit.filter(|_| !servers.is_empty()).map(|(_, since)| now - since);
        waited.map(|it| now + (it / 4).clamp(LOOK.0, LOOK.1)).into_iter().chain(self.kill_at).min()
    }

    /// Reports the end, once nothing of it is left.
    pub fn finish(self, parent: &UnixStream) {
        let exit = self.exit.map_or_else(Exit::killed, |(code, _)| Exit::with(code));
        // How long a reader that has stopped reading may hold up the news of the end.
        let patience = Duration::from_secs(if exit.code == 0 && !self.ordered { 30 } else { 1 });
        self.output.and_then(|it| it.drain(patience)).unwrap_or(());
        let exception = self.errors.and_then(|it| it.drain(patience)?.exception());
        if let Some(line) = exception.filter(|_| self.launch.reads_tracebacks) {
            report(parent, Report::Raised(line));
        }
        report(parent, Report::Ended { exit, ordered: self.ordered });
    }

    /// Whether an exit code tells of a signal that was not sent from here, where a look would have come first.
    fn is_unforeseen_death(&self, code: i32) -> bool {
        let sent = |signal: Signal, was_sent: bool| code == 128 + signal as i32 && was_sent;
        (129..=192).contains(&code) && !sent(Signal::SIGTERM, self.ordered) && !sent(Signal::SIGKILL, self.killed)
    }

    fn signal_all(&self, signal: Signal, servers: &[Pid]) {
        if cfg!(target_os = "linux") {
            tree::signal_descendants(signal, Spared::Alone(servers), self.checkpoint_file.as_ref());
        } else {
            self.checkpoint_file.iter().filter(|_| signal == Signal::SIGKILL).for_each(|it| (it.tell)());
            let _ = killpg(self.command, signal);
        }
    }
}
