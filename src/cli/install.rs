//! Puts the agent where a container of any image can run it.

use std::{env, fs, path::Path};

use anyhow::{Context, Result};

pub(super) fn run(directory: &Path) -> Result<()> {
    // An init container can run again while the old copy is in use, and a running binary cannot be overwritten.
    let (draft, target) = (directory.join("elastic-cluster.new"), directory.join("elastic-cluster"));
    let copied = fs::copy(env::current_exe()?, &draft).and_then(|_| fs::rename(&draft, &target));
    copied.with_context(|| format!("writing {}", target.display()))
}
