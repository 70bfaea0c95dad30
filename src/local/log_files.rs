//! Each pod's output in a file, as a kubelet keeps it, for the command `logs`. They last until the next run.

use std::{
    collections::VecDeque,
    fs::{self, DirBuilder, File},
    io::{self, BufRead, BufReader, ErrorKind, Write},
    os::unix::fs::{DirBuilderExt, MetadataExt},
    path::{Path, PathBuf},
    time::Duration,
};

use futures::{StreamExt, stream};
use jiff::Timestamp;
use tokio::time::sleep;

use crate::logs::{Lines, Source};

/// At this size a file takes the place of its pod's earlier one, and a new one is begun.
const FILE_BYTES: usize = 10 << 20;
/// How many pods that have ended keep their files.
const ENDED_PODS: usize = 64;
const POLL: Duration = Duration::from_millis(100);

pub(super) struct LogFiles {
    directory: PathBuf,
    ended: VecDeque<PathBuf>,
}

pub(super) struct LogFile {
    path: PathBuf,
    file: File,
    bytes: usize,
}

impl LogFiles {
    /// Only this user can read them.
    pub fn begin(directory: PathBuf) -> io::Result<Self> {
        unless_absent(fs::remove_dir_all(&directory))?;
        DirBuilder::new().mode(0o700).create(&directory)?;
        Ok(Self { directory, ended: VecDeque::new() })
    }

    pub fn create(&self, pod: &str) -> io::Result<LogFile> {
        let path = current(&self.directory, pod);
        Ok(LogFile { file: File::create(&path)?, path, bytes: 0 })
    }

    pub fn note_end(&mut self, pod: &str) {
        self.ended.push_back(current(&self.directory, pod));
        for path in self.ended.drain(..self.ended.len().saturating_sub(ENDED_PODS)) {
            let _ = [earlier(&path), path].map(fs::remove_file);
        }
    }
}

impl LogFile {
    pub fn append(&mut self, line: &[u8]) -> io::Result<()> {
        if self.bytes >= FILE_BYTES {
            fs::rename(&self.path, earlier(&self.path))?;
            (self.file, self.bytes) = (File::create(&self.path)?, 0);
        }
        let time = format!("{:.9} ", Timestamp::now());
        let line = [time.as_bytes(), line.strip_suffix(b"\n").unwrap_or(line), b"\n"].concat();
        self.bytes += line.len();
        self.file.write_all(&line)
    }
}

pub(super) fn sources(directory: &Path) -> io::Result<Vec<Source>> {
    let mut sources = Vec::new();
    for file in fs::read_dir(directory)? {
        let pod = file?.file_name().to_str().and_then(|it| it.strip_suffix(".log")).map(String::from);
        sources.extend(pod.map(|pod| Source { pod, is_running: true, ..Source::default() }));
    }
    Ok(sources)
}

/// With `follow`, it ends only once another file, or none, has taken the place of the current one.
pub(super) fn read(directory: &Path, pod: &str, follow: bool) -> io::Result<Lines> {
    let path = current(directory, pod);
    // In this order, a rotation between the two repeats a file, and loses none.
    let [last, first] = [&path, &earlier(&path)].map(|it| unless_absent(File::open(it)));
    let mut files = Vec::from_iter([last?, first?].into_iter().flatten().map(|it| (BufReader::new(it), path.clone())));
    files.dedup_by_key(|(it, _)| inode(it.get_ref().metadata()));
    let lines = stream::try_unfold(files, move |mut files| async move {
        let mut line = Vec::new();
        while let Some((reader, path)) = files.last_mut() {
            let may_grow = follow && inode(fs::metadata(path)) == inode(reader.get_ref().metadata());
            reader.read_until(b'\n', &mut line)?;
            match line.ends_with(b"\n") {
                true => return Ok(Some((line, files))),
                false if may_grow => sleep(POLL).await,
                false => (_, line) = (files.pop(), Vec::new()),
            }
        }
        Ok(None)
    });
    Ok(lines.boxed())
}

fn inode(metadata: io::Result<fs::Metadata>) -> Option<u64> {
    metadata.ok().map(|it| it.ino())
}

fn current(directory: &Path, pod: &str) -> PathBuf {
    directory.join(format!("{pod}.log"))
}

fn earlier(current: &Path) -> PathBuf {
    current.with_extension("log.1")
}

fn unless_absent<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    result.map(Some).or_else(|error| if error.kind() == ErrorKind::NotFound { Ok(None) } else { Err(error) })
}
