//! This process's descendants. Only Linux can keep hold of one whose parent has died.

use std::{
    collections::{HashMap, HashSet},
    io,
    path::PathBuf,
    time::Duration,
};

use nix::{
    errno::Errno,
    sys::{
        signal::{Signal, kill},
        wait::{WaitPidFlag, WaitStatus, waitpid},
    },
    unistd::Pid,
};

pub(super) fn adopt_orphans() -> io::Result<()> {
    #[cfg(target_os = "linux")]
    nix::sys::prctl::set_child_subreaper(true)?;
    Ok(())
}

/// Collects every child that has exited, and tells `ended` its code as a shell would. Returns whether any is left.
pub(super) fn reap(mut ended: impl FnMut(Pid, i32)) -> bool {
    loop {
        match waitpid(None, Some(WaitPidFlag::WNOHANG)) {
            Ok(WaitStatus::Exited(pid, code)) => ended(pid, code),
            Ok(WaitStatus::Signaled(pid, signal, _)) => ended(pid, 128 + signal as i32),
            Ok(WaitStatus::StillAlive) => return true,
            Err(Errno::ECHILD) => return false,
            _ => {}
        }
    }
}

/// Children that are left out.
#[derive(Clone, Copy)]
pub(super) enum Spared<'a> {
    WithDescendants(&'a [Pid]),
    Alone(&'a [Pid]),
}

pub(super) fn has_descendants(spared: Spared) -> bool {
    !roots(&mut children_by_parent(), spared).is_empty()
}

fn roots(children: &mut HashMap<Pid, Vec<Process>>, spared: Spared) -> Vec<Process> {
    let (Spared::WithDescendants(pids) | Spared::Alone(pids)) = spared;
    let mut roots = children.remove(&Pid::this()).unwrap_or_default();
    roots.retain(|child| !pids.contains(&child.pid));
    if matches!(spared, Spared::Alone(_)) {
        roots.extend(pids.iter().filter_map(|pid| children.remove(pid)).flatten().filter(|it| !it.is_zombie));
    }
    roots
}

/// A file, and whom to tell if a signal is about to end a process that has it open for writing.
pub(super) struct Watched {
    pub path: PathBuf,
    pub tell: Box<dyn Fn()>,
}

/// Signals all descendants but the `spared`, parents first. Returns whether there were any.
///
/// PyTorch raises an exception in a script whose data loader dies, even in the middle of its checkpoint. So a loader
/// gets no SIGTERM until it is an orphan.
pub(super) fn signal_descendants(signal: Signal, spared: Spared, watched: Option<&Watched>) -> bool {
    let mut children = children_by_parent();
    let mut queue = roots(&mut children, spared);
    let any = !queue.is_empty();
    while let Some(Process { pid, survives_sigterm, .. }) = queue.pop() {
        // It may have exited since it was listed.
        let send = |signal| kill(pid, signal).unwrap_or(());
        if let Some(watched) = watched.filter(|_| signal == Signal::SIGKILL || !survives_sigterm) {
            // Or it could begin to write between the look and the signal.
            send(Signal::SIGSTOP);
            if is_writing(pid, watched) {
                (watched.tell)();
            }
            send(signal);
            send(Signal::SIGCONT);
        } else {
            send(signal);
        }
        let below = children.remove(&pid).unwrap_or_default();
        queue.extend(below.into_iter().filter(|child| signal != Signal::SIGTERM || !child.is_loader));
    }
    any
}

/// Left alone, they would take seconds to notice that their script has ended.
pub(super) fn end_orphaned_loaders() {
    for orphan in children_by_parent().remove(&Pid::this()).into_iter().flatten().filter(|it| it.is_loader) {
        let _ = kill(orphan.pid, Signal::SIGTERM);
    }
}

/// The CPU time that each of these children has used, with all its descendants, living or not.
pub(super) fn cpu_times(roots: impl Iterator<Item = Pid>) -> HashMap<Pid, Duration> {
    let (mut children, roots) = (children_by_parent(), HashSet::<Pid>::from_iter(roots));
    let own = children.remove(&Pid::this()).unwrap_or_default();
    let total = |root: Process| {
        let (pid, mut queue, mut time) = (root.pid, vec![root], Duration::ZERO);
        while let Some(process) = queue.pop() {
            time += process.cpu_time;
            queue.extend(children.remove(&process.pid).unwrap_or_default());
        }
        (pid, time)
    };
    own.into_iter().filter(|child| roots.contains(&child.pid)).map(total).collect()
}

pub(super) fn command_lines() -> Vec<Vec<String>> {
    let (mut children, mut queue, mut lines) = (children_by_parent(), vec![Pid::this()], Vec::new());
    while let Some(parent) = queue.pop() {
        for Process { pid, .. } in children.remove(&parent).unwrap_or_default() {
            let text = std::fs::read_to_string(format!("/proc/{pid}/cmdline")).unwrap_or_default();
            lines.push(text.split_terminator('\0').map(String::from).collect());
            queue.push(pid);
        }
    }
    lines
}

struct Process {
    pid: Pid,
    /// With that of the children that it has waited for.
    cpu_time: Duration,
    is_loader: bool,
    /// A server may never collect what its imports have started.
    is_zombie: bool,
    survives_sigterm: bool,
}

#[cfg(target_os = "linux")]
fn is_writing(pid: Pid, Watched { path, .. }: &Watched) -> bool {
    use procfs::process::{FDPermissions, FDTarget, Process};
    let mut files = Process::new(pid.as_raw()).and_then(|it| it.fd()).into_iter().flatten().flatten();
    files.any(|it| it.mode().contains(FDPermissions::WRITE) && matches!(&it.target, FDTarget::Path(to) if to == path))
}

#[cfg(not(target_os = "linux"))]
fn is_writing(_: Pid, _: &Watched) -> bool {
    true
}

fn children_by_parent() -> HashMap<Pid, Vec<Process>> {
    let mut children = HashMap::<_, Vec<_>>::new();
    #[cfg(target_os = "linux")]
    for stat in procfs::process::all_processes().into_iter().flatten().flatten().flat_map(|process| process.stat()) {
        let ticks = stat.utime + stat.stime + (stat.cutime + stat.cstime).unsigned_abs();
        let cpu_time = Duration::from_millis(1_000 * ticks / procfs::ticks_per_second());
        let survives_sigterm =
            (stat.sigcatch | stat.sigignore | stat.blocked) & (1 << (Signal::SIGTERM as u64 - 1)) != 0;
        let process = Process {
            pid: Pid::from_raw(stat.pid),
            cpu_time,
            is_loader: stat.comm == "pt_data_worker",
            is_zombie: stat.state == 'Z' && stat.num_threads <= 1,
            survives_sigterm,
        };
        children.entry(Pid::from_raw(stat.ppid)).or_default().push(process);
    }
    children
}
