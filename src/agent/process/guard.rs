//! The guard: runs one command, and exits when the last of its descendants has.
//!
//! Its standard input is a socket to its parent. The first line is a [`Launch`]. A second line asks the command to
//! stop. The end of the input, for whatever reason, has everything killed.

use std::{
    io::{self, BufRead, BufReader, ErrorKind, Write},
    os::{
        fd::AsFd,
        unix::{net::UnixStream, process::CommandExt},
    },
    process::{Command, Stdio},
    sync::atomic::{AtomicBool, Ordering},
    thread,
    time::Duration,
};

use nix::{
    errno::Errno,
    sys::{
        signal::{Signal, kill, killpg},
        wait::{WaitStatus, wait},
    },
    unistd::Pid,
};
use serde::{Deserialize, Serialize};

use super::tree;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Launch {
    pub command: Vec<String>,
    /// Send SIGTERM to the command alone, as to a container, instead of to every descendant.
    pub signal_command_only: bool,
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
}

#[derive(Serialize, Deserialize)]
pub(super) enum Report {
    Started,
    Ended(Exit),
}

static ASKED: AtomicBool = AtomicBool::new(false);

impl Exit {
    pub(super) fn killed() -> Self {
        Self { code: 128 + Signal::SIGKILL as i32, start_error: None }
    }
}

/// The whole life of a guard process.
pub fn guard() -> io::Result<()> {
    let mut parent = UnixStream::from(io::stdin().as_fd().try_clone_to_owned()?);
    let mut orders = BufReader::new(parent.try_clone()?).lines();
    let launch: Launch = serde_json::from_str(&orders.next().ok_or(ErrorKind::UnexpectedEof)??)?;
    let (program, arguments) = launch.command.split_first().ok_or(ErrorKind::InvalidInput)?;
    // A parent that is gone hears nothing, and its end of the socket has everything killed.
    let mut report = |report| writeln!(parent, "{}", serde_json::json!(report)).unwrap_or(());
    tree::adopt_orphans()?;

    let exit = match Command::new(program).args(arguments).stdin(Stdio::null()).process_group(0).spawn() {
        Err(error) => {
            let code = if error.kind() == ErrorKind::NotFound { 127 } else { 126 };
            Exit { code, start_error: Some(format!("{program}: {error}")) }
        }
        Ok(child) => {
            let command = Pid::from_raw(child.id().cast_signed());
            report(Report::Started);
            let command_only = launch.signal_command_only;
            thread::spawn(move || {
                if let Some(Ok(_)) = orders.next() {
                    ASKED.store(true, Ordering::SeqCst);
                    if command_only {
                        kill(command, Signal::SIGTERM).unwrap_or(())
                    } else {
                        signal_all(command, Signal::SIGTERM)
                    }
                }
                orders.take_while(Result::is_ok).for_each(drop);
                kill_all(command)
            });
            Exit { code: outlive(command, &launch), start_error: None }
        }
    };
    report(Report::Ended(exit));
    Ok(())
}

/// Waits until no descendant is left, and returns the command's exit code.
fn outlive(command: Pid, launch: &Launch) -> i32 {
    let mut exit_code = Exit::killed().code;
    loop {
        exit_code = match wait() {
            Ok(WaitStatus::Exited(pid, code)) if pid == command => code,
            Ok(WaitStatus::Signaled(pid, signal, _)) if pid == command => 128 + signal as i32,
            Err(Errno::ECHILD) => return exit_code,
            _ => continue,
        };
        // A wrapper that was asked to stop may well die before the program that is still saving its work.
        if launch.signal_command_only || !ASKED.load(Ordering::SeqCst) {
            let grace = if exit_code == 0 { launch.grace_after_success } else { launch.grace_after_failure };
            thread::spawn(move || {
                signal_all(command, Signal::SIGTERM);
                thread::sleep(grace);
                kill_all(command)
            });
        }
    }
}

/// Goes on until the guard exits, since a descendant can fork between being listed and being killed.
fn kill_all(command: Pid) -> ! {
    // The command's own group needs no listing, so most work stops without that delay.
    let _ = killpg(command, Signal::SIGKILL);
    loop {
        signal_all(command, Signal::SIGKILL);
        thread::sleep(Duration::from_millis(10));
    }
}

fn signal_all(command: Pid, signal: Signal) {
    if cfg!(target_os = "linux") {
        tree::signal_descendants(signal, &[]);
    } else {
        let _ = killpg(command, signal);
    }
}
