//! This process's descendants. Only Linux can keep hold of one whose parent has died.

use std::{collections::HashMap, io};

use nix::{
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

/// Collects every child that has exited.
pub(super) fn reap() {
    while waitpid(None, Some(WaitPidFlag::WNOHANG)).is_ok_and(|status| status != WaitStatus::StillAlive) {}
}

/// Signals all descendants but those in and below `spared`, parents first. Returns whether there were any.
pub(super) fn signal_descendants(signal: Signal, spared: &[Pid]) -> bool {
    let mut children = children_by_parent();
    let mut queue = children.remove(&Pid::this()).unwrap_or_default();
    queue.retain(|child| !spared.contains(child));
    let any = !queue.is_empty();
    while let Some(pid) = queue.pop() {
        // It may have exited since it was listed.
        let _ = kill(pid, signal);
        queue.extend(children.remove(&pid).unwrap_or_default());
    }
    any
}

fn children_by_parent() -> HashMap<Pid, Vec<Pid>> {
    let mut children = HashMap::<_, Vec<_>>::new();
    #[cfg(target_os = "linux")]
    for stat in procfs::process::all_processes().into_iter().flatten().flatten().flat_map(|process| process.stat()) {
        children.entry(Pid::from_raw(stat.ppid)).or_default().push(Pid::from_raw(stat.pid));
    }
    children
}
