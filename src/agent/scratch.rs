//! A directory that is deleted when the agent exits, or else by the next agent there.

use std::{
    fs::{self, File},
    io,
    path::Path,
};

use tempfile::{NamedTempFile, TempDir};

const PREFIX: &str = "elastic-cluster-";
const LOCK: &str = "agent.lock";

pub(super) struct Scratch {
    directory: TempDir,
    _lock: File,
}

impl Scratch {
    pub fn new(parent: &Path) -> io::Result<Self> {
        // A container that was killed and is started again finds its volumes as it left them.
        let others = fs::read_dir(parent).into_iter().flatten().flatten();
        for other in others.filter(|it| it.file_name().to_string_lossy().starts_with(PREFIX)).map(|it| it.path()) {
            if File::open(other.join(LOCK)).is_ok_and(|lock| lock.try_lock().is_ok()) {
                std::thread::spawn(|| fs::remove_dir_all(other));
            }
        }
        let directory = tempfile::Builder::new().prefix(PREFIX).tempdir_in(parent)?;
        let lock = NamedTempFile::new_in(&directory)?;
        // Where files cannot be locked, nothing is ever taken for left over.
        let _ = lock.as_file().try_lock();
        Ok(Self { _lock: lock.persist(directory.path().join(LOCK))?, directory })
    }

    pub fn path(&self) -> &Path {
        self.directory.path()
    }
}
